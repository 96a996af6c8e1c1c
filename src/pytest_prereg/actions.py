"""The things that write to a ledger. Each takes a study that was read under the project's lock."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from .errors import PreregError, listing, one_line, suggest
from .paths import RESERVED
from .plan.schema import CONFIRMATORY, REHEARSAL, Key, web_address
from .plan.selection import select
from .progress import Progress
from .project import audit, code, inputs, sightings, trust
from .project.foresight import refuse_foreseen
from .project.gitignore import keep_in_git
from .project.study import Study
from .scoring.tryout import objections
from .scoring.verdicts import Judgement, Score, further_scores, score
from .storage.essence import essence
from .storage.format import Sighting
from .storage.ledger import Event, Version
from .storage.runs import StoredRun, place_of
from .storage.snapshot import Snapshot


class Written(NamedTuple):
    event: Event[Any]
    notes: list[str]
    """What the user should be told besides."""


def _reason(text: str) -> str:
    if not (reason := one_line(text)):
        raise PreregError("--reason is empty. Say why: it stays on record.")
    return reason


def _append(study: Study, kind: Any, *, dry_run: bool = False, **content: Any) -> Written:
    notes = [] if dry_run else keep_in_git(study)
    notes += sightings.told(study, content.get("elsewhere", ()))
    return Written(study.ledger.append(kind, dry_run=dry_run, **content), notes)


def _require_frozen(study: Study) -> Version:
    if study.ledger.current is None:
        raise PreregError(f"{study.name} is a draft. Edit it freely, then run `prereg freeze {study.name}`.")
    return study.ledger.current


def _new_version(study: Study) -> dict[str, Any]:
    """What a freeze or an amendment holds, provided that what is new in it may be registered."""
    plan, before = study.plan, study.ledger.current
    rules = {entry: study.rules.addresses(entry) for entry in plan.hypotheses}
    new_entries = [
        entry
        for entry in rules
        if not (before and _written_alike(before, study.snapshot, entry, rules[entry]))
    ]
    if reasons := [reason for entry in new_entries for reason in objections(study, entry)]:
        raise PreregError("\n".join(reasons))
    old_names = [study.name, *before.snapshot.plan.sets, *before.snapshot.plan.outputs] if before else []
    for name in (study.name, *plan.sets, *plan.outputs):
        if RESERVED.fullmatch(name) and name not in old_names:
            raise PreregError(
                f"{name!r} would name a file that Windows forbids, so nobody could clone the project there. "
                "Rename it."
            )
    content = study.snapshot.to_event() | {"rules": rules}
    if elsewhere := sightings.find_elsewhere(study) + sightings.find_beside(study):
        content["elsewhere"] = elsewhere
    if digests := inputs.digests(study):
        content["inputs"] = digests
    if before and plan.draws and (kept := _kept_draws(study, before, elsewhere)):
        content["draws"] = kept
    return content | {"authority": plan.timestamp}


def _kept_draws(study: Study, before: Version, elsewhere: list[Sighting]) -> dict[str, str]:
    """Once any registered run has begun, each set keeps its seeds.

    Until then an amendment draws them anew.
    """
    ledger = study.ledger
    seen = [*(found for found, _ in sightings.on_record(study)), *elsewhere]
    begun = {
        found["set"]: ledger.version(found["ledger"]) for found in seen if found["ledger"] in ledger.events
    }
    if not begun:
        return {}
    return {
        name: ledger.drawn_from(begun.get(name) or before, name).id
        for name in before.snapshot.plan.registered_sets
    }


def _written_alike(before: Version, now: Snapshot, entry: str, rules: list[str]) -> bool:
    old = before.snapshot
    if (
        entry not in old.plan.hypotheses
        or old.plan.hypotheses[entry].params != now.plan.hypotheses[entry].params
    ):
        return False
    if old.sources == now.sources:
        return True
    return essence(old.sources, before.body["rules"][entry]) == essence(now.sources, rules)


def _refuse_foreseen(study: Study) -> None:
    for name, run_set in study.sets.items():
        if not run_set.registered:
            pilots = (run for run in run_set.attempts if not run.manifest["ledger"])
            refuse_foreseen(study, name, ((run.key, run.manifest["settings"]) for run in pilots))


def freeze(study: Study) -> Written:
    if study.frozen:
        raise PreregError(
            f"{study.name} was frozen on {study.ledger.versions[0].date}, and there is no second freeze. "
            f"Disclose a change with `prereg amend {study.name} --reason ...`."
        )
    # Scoring tries the rules, on made-up numbers, the preview and like pilots, so that a slip is not frozen.
    for run_set in (None, *_full_size_pilots(study)):
        trust.require("freeze", score(study, run_set).faults)
    _refuse_foreseen(study)
    if study.plan.rehearsal:
        refuse_foreseen(study, REHEARSAL, ((key, None) for key in study.plan.keys_of(REHEARSAL)))
    return _append(study, "freeze", **_new_version(study))


def _full_size_pilots(study: Study) -> list[str]:
    """The sets whose runs all had the registered settings: a rule that errs on them would err again."""
    settings = {arm: study.plan.settings_of(CONFIRMATORY, arm) for arm in study.plan.arms}
    return [
        name
        for name, run_set in study.sets.items()
        if run_set.runs
        and all(run.manifest["settings"] == settings.get(run.key.arm) for run in run_set.counted)
    ]


def amend(study: Study, reason: str, *, dry_run: bool = False) -> tuple[Written, list[str]]:
    """Record the plan as it is now, join a fork, and accept changed code. It also gives what changed."""
    reason = _reason(reason)
    respelt = repr(study.plan) != repr(study.typed_plan)
    study.plan = study.resolved(study.typed_plan)  # here alone, 20.0 for 20 is meant
    trust.require("amend", audit.faults_of(study))
    changes = study.snapshot.changes_since(_require_frozen(study).snapshot)
    if changes:
        _refuse_foreseen(study)
    if respelt:
        changes.append("a whole number is now written with a point, or without one")
    if len(heads := study.ledger.heads) > 1:
        changes.append(f"joins {listing(head.path for head in heads)}")
    changes += [f"the input {pattern} has changed" for pattern in inputs.changed(study)]
    accepted = _changed_code(study)
    changes += [f"accepts, in {name}, changed code in {listing(files)}" for name, files in accepted.items()]
    if not changes:
        raise PreregError(f"nothing to amend: {study.name} is as it was frozen.")
    content = {"reason": reason, "runners": {}, "code": accepted, **_new_version(study)}
    return _append(study, "amend", dry_run=dry_run, **content), changes


def _changed_code(study: Study) -> dict[str, dict[str, list[str]]]:
    """By set and file.

    The digests among its runs and, if it still lacks runs, those that these would have.
    """
    changed = {}
    for name, run_set in study.sets.items():
        coming: dict[str, str | None] = {}
        if run_set.missing:
            with suppress(PreregError):  # a runner that does not parse makes no run
                coming = code.on_disk(study, run_set) | code.last_refused(study, run_set)
                coming |= inputs.as_facts(inputs.digests(study))
        if files := code.unaccepted(study, run_set, coming):
            changed[name] = {path: sorted(digests) for path, digests in files.items()}
    return changed


def cost_of(study: Study) -> tuple[dict[str, list[str]], list[str]]:
    """By label, what does not have its plain standing, whatever faults are still to mend.

    It also gives the entries of which that cannot be told yet, since runs have begun and they have no
    verdict.
    """
    scored = score(study, CONFIRMATORY, faults=[])
    labelled: dict[str, list[str]] = {}
    for name, judgement in scored.judgements.items():
        for label in judgement.standing.labels:
            labelled.setdefault(label, []).append(name)
    if withdrawn := [*scored.withdrawn, *(f"the set {name}" for name in scored.withdrawn_sets)]:
        labelled["withdrawn after results"] = withdrawn
    unscored = [
        name for name, one in scored.judgements.items() if not one.outcome.reached and not one.standing.labels
    ]
    return labelled, unscored if study.marks or scored.run_set.attempts else []


def record(
    study: Study,
    run_set: str | None = None,
    reason: str | None = None,
    *,
    progress: type[Progress] = Progress,
) -> tuple[Written | None, Score]:
    """Write down the verdicts that are not on record yet and, given a reason, those that have moved."""
    from .resampling import each_firmness

    if run_set == REHEARSAL:
        raise PreregError("a rehearsal is not kept, so its verdicts cannot be recorded.")
    scored = score(study, run_set)
    trust.require("record" if reason is None else "record --reason", scored.faults)
    version = _require_frozen(study)
    reached = [judgement for judgement in scored.judgements.values() if judgement.outcome.reached]
    if not reached:
        reasons = dict.fromkeys(judgement.outcome.reason for judgement in scored.judgements.values())
        raise PreregError(f"no entry of {study.name} has a verdict to record: {listing(reasons, 3)}.")
    if not (new := [judgement for judgement in reached if judgement.record is None or judgement.mismatch]):
        return None, scored
    reason = None if reason is None else _reason(reason)
    done: list[Judgement] = []
    try:
        for name, firmness in each_firmness(scored, [judgement.name for judgement in new], progress=progress):
            judgement = scored.judgements[name]
            outcome: Any = judgement.outcome.to_json()
            judgement.record = outcome | {"arms": sorted(judgement.outcome.arms), "firmness": firmness}
            judgement.mismatch = None
            done.append(judgement)
    except KeyboardInterrupt:
        if done:  # the same command then goes on with the rest
            _write_record(scored, version, done, reason)
        raise
    return _write_record(scored, version, new, reason), scored


def _write_record(
    scored: Score, version: Version, judgements: list[Judgement], reason: str | None
) -> Written:
    study, run_set = scored.study, scored.run_set
    arms = {arm for judgement in judgements for arm in judgement.outcome.arms}
    return _append(
        study,
        "record",
        set=run_set.name,
        plan=version.id,
        reason=reason,
        entries={judgement.name: judgement.record for judgement in judgements},
        runs=_names(study, [run for run in run_set.counted if run.key.arm in arms]),
    )


def _names(study: Study, runs: Sequence[StoredRun]) -> dict[str, str]:
    return {run.id: study.plan.name_of(*run.key) for run in runs}


def retract(
    study: Study,
    reason: str,
    *,
    run_set: str = CONFIRMATORY,
    only: Sequence[str] = (),
    ids: Sequence[str] = (),
    runner: str | None = None,
    lost: bool = False,
) -> Written:
    """Set runs aside. Their files stay, and every verdict table says that they were retracted.

    Runs whose files are damaged or gone are taken with `lost`, by their ids, or with the whole set.
    """
    reason = _reason(reason)
    if run_set == REHEARSAL:
        raise PreregError("a rehearsal is not on record, so there is nothing to retract. Rehearse again.")
    trust.require("retract", audit.faults_of(study))
    if len(study.ledger.heads) > 1:  # this event would join the fork, and only an amendment may
        trust.require("score", audit.plan_faults(study))
    losses = {loss.id: loss for loss in audit.losses(study) if loss.run_set == run_set}
    if lost and not losses:
        raise PreregError(f"no run of {run_set} is damaged or lost.")
    if not lost and (only or ids or runner is not None):
        losses = {run_id: loss for run_id, loss in losses.items() if run_id in ids}
    sound_ids = [run_id for run_id in ids if run_id not in losses]
    runs = []
    if not lost and (sound_ids or not ids):
        runs = _chosen(study, run_set, only, sound_ids, runner)
    if not runs and not losses:
        hint = ""
        if others := [name for name, other in study.sets.items() if other.counted]:
            hint = f" Name a set with --runs: {listing(others)}."
        raise PreregError(f"{run_set} has no runs to retract.{hint}")
    content: dict[str, Any] = {"set": run_set, "reason": reason, "runs": _names(study, runs)}
    if losses:
        content["runs"] |= _names_of_lost(study, run_set, list(losses.values()))
        content |= {"lost": list(losses), "elsewhere": sightings.find_elsewhere(study, lost=losses)}
    return _append(study, "retract", **content)


def _chosen(
    study: Study, run_set: str, only: Sequence[str], ids: Sequence[str], runner: str | None
) -> list[StoredRun]:
    runs = study.run_set(run_set).counted
    if runs and only:
        keys = set(select(study.plan, [run.key for run in runs], only, f"the set {run_set}"))
        runs = [run for run in runs if run.key in keys]
    choices: list[tuple[str, Sequence[str], Callable[[StoredRun], str]]] = [("id", ids, lambda run: run.id)]
    if runner is not None:
        choices.append(("runner", [runner[:8]], lambda run: (run.manifest["runner"] or "")[:8]))
    for what, wanted, value_of in choices:
        known = set(map(value_of, runs))
        if runs and (unknown := [value for value in wanted if value not in known]):
            raise PreregError(
                f"no such run of {run_set} has the {what} {unknown[0]!r}. "
                f"{suggest(unknown[0], sorted(known))}"
            )
        runs = [run for run in runs if not wanted or value_of(run) in wanted]
    return runs


def _names_of_lost(study: Study, run_set: str, losses: list[audit.Loss]) -> dict[str, str]:
    """A run whose manifest is lost is known by its folder, if no other run has the same."""
    by_place: dict[str, list[Key]] = {}
    for key in study.plan.keys_of(run_set):
        by_place.setdefault(place_of(key), []).append(key)
    names = {}
    for loss in losses:
        keys = [loss.run.key] if loss.run else by_place.get(PurePosixPath(loss.name).parent.name, [])
        names[loss.id] = study.plan.name_of(*keys[0]) if len(keys) == 1 else loss.name
    return names


def timestamp(study: Study, authority: str | None) -> list[Event[Any]]:
    """Get a token for each event that has none."""
    trust.require("timestamp", audit.faults_of(study))
    _require_frozen(study)
    try:
        url = web_address(authority or study.plan.timestamp or "")
    except ValueError as error:
        raise PreregError(f"name a timestamp authority with --authority URL: {error}.") from None
    bare = [event for event in study.ledger.events.values() if not study.ledger.token_files(event)]
    keep_in_git(study)
    for event in bare:
        study.ledger.add_token(event, url)
    return bare


def retire(study: Study, reason: str) -> Written:
    """End a study. `study` is as its ledger has it, so that it may have left the plan already."""
    reason = _reason(reason)
    faults = [fault for fault in audit.faults_of(study) if fault.kind != trust.Kind.UNLISTED]
    trust.require("retire", faults)
    if not study.frozen and not faults:
        raise PreregError(f"{study.name} is a draft, and has nothing to retire. Remove it from the plan.")
    first = score(study, CONFIRMATORY, faults=faults)
    verdicts = {}
    for scored in (first, *further_scores(first)):
        if scored.run_set.attempts or scored.faults:
            verdicts[scored.run_set.name] = "; ".join([scored.in_brief, *_earlier_verdicts(scored)])
    for name, outcomes in first.withdrawn_sets.items():
        verdicts[f"{name}, withdrawn"] = "; ".join(
            f"{entry} {outcome}" for entry, outcome in outcomes.items()
        )
    # Its runs may now be deleted, and a later study that repeats them must still be known for that.
    seen = [
        *map(study.archive.with_columns, study.archive.sightings(study.name)),
        *(found for found, _ in sightings.noted(study)),
    ]
    event = study.ledger.append(
        "retire", reason=reason, verdicts=verdicts, elsewhere=seen + sightings.find_elsewhere(study)
    )
    return Written(event, [])


def _earlier_verdicts(scored: Score) -> list[str]:
    """What a retraction, an amendment or damage would otherwise keep out of a retired study's line."""
    earlier = [f"{name} had {gone.original_text}" for name, gone in scored.withdrawn.items()]
    records = [
        event.body["entries"]
        for event in scored.study.ledger.records
        if event.body["set"] == scored.run_set.name
    ]
    for name, judgement in scored.judgements.items():
        standing = judgement.standing
        outcomes = [standing.on_first_attempts, standing.hindsight and standing.hindsight.original]
        verdicts = [outcome.verdict for outcome in outcomes if outcome and outcome.reached]
        verdicts += [entries[name]["verdict"] for entries in records if name in entries]
        earlier += [
            f"{name} had {verdict}"
            for verdict in dict.fromkeys(verdicts)
            if verdict != judgement.outcome.verdict
        ]
    return earlier
