"""Freezes and amendments: the events that hold a version of the plan."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ..errors import PreregError, count, listing
from ..paths import RESERVED
from ..plan.schema import CONFIRMATORY, REHEARSAL, combinations, web_address
from ..progress import Progress
from ..project import audit, code, inputs, launches, trust
from ..project.gitignore import keep_in_git
from ..project.launches import refuse_overlap
from ..project.provenance import maker_facts
from ..project.study import Study
from ..rules.outcome import RELATIVE
from ..running.remake import CLOSE, IDENTICAL, obstacle, remake
from ..scoring.reads import planned_reads
from ..scoring.tryout import objections
from ..scoring.verdicts import score
from ..storage.format import SameResults
from ..storage.ledger import Event, Version, dated_part, draws_from_the_file
from ..storage.runs import StoredRun
from ..storage.runsets import RunSet
from ..storage.slices import logic_digests
from ..storage.snapshot import Snapshot
from .writing import Written, append, checked_reason, names_by_id, require_frozen

RUNS_OF_AN_ARM = 2
"""That --same-results makes again. With a grid, one is made at each combination of its levels."""


def _new_version(study: Study, progress: type[Progress]) -> dict[str, Any]:
    """What a freeze or an amendment holds, provided that what is new in it may be registered."""
    from ..resampling import false_passes_of

    plan, before = study.plan, study.ledger.current
    rules = {entry: study.rules.addresses(entry) for entry in plan.hypotheses}
    new = [
        name for name in rules if not (before and _written_alike(before, study.snapshot, name, rules[name]))
    ]
    if reasons := [reason for entry in new for reason in objections(study, entry)]:
        raise PreregError("\n".join(reasons))
    old_names = [study.name, *before.snapshot.plan.sets, *before.snapshot.plan.outputs] if before else []
    for name in (study.name, *plan.sets, *plan.outputs):
        if RESERVED.fullmatch(name) and name not in old_names:
            raise PreregError(
                f"{name!r} would name a file that Windows forbids, so nobody could clone the project there. "
                "Rename it."
            )
    content = study.snapshot.to_event() | {"rules": rules}
    content["false_passes"] = false_passes_of(study, progress=progress)
    optional = {
        "elsewhere": launches.find_elsewhere(study) + launches.find_beside(study),
        "inputs": inputs.digests(study),
        "trials": plan.trials,
    }
    content |= {key: value for key, value in optional.items() if value}
    if plan.looks:
        foreseen = {entry: planned_reads(study.rules, entry, plan) for entry in rules}
        content["reads"] = {entry: sorted(one.arms) for entry, one in foreseen.items() if one.outcome.reached}
    if before and plan.draws and (kept := _kept_draws(study, before, content)):
        content["draws"] = kept
    return content | {"authority": plan.timestamp}


def _kept_draws(study: Study, before: Version, content: dict[str, Any]) -> dict[str, str]:
    """The sets that keep their drawn seeds, each with the version that drew them.

    All do once any registered run has begun. Until then, those do of which the amendment changes neither
    what is run nor what is claimed, since their runs may be under way in another clone.
    """
    ledger = study.ledger
    seen = [*(found for found, _ in launches.on_record(study)), *content.get("elsewhere", ())]
    begun = {
        found["set"]: ledger.version(found["ledger"]) for found in seen if found["ledger"] in ledger.events
    }
    return {
        name: ledger.drawn_from(begun.get(name) or before, name).id
        for name in before.snapshot.plan.registered_sets
        if begun
        or _substance(before.snapshot, before.body, name) == _substance(study.snapshot, content, name)
    }


def _substance(snapshot: Snapshot, content: Mapping[str, Any], run_set: str) -> list[Any]:
    """What a version of the plan runs and claims in one set, less all that only explains."""
    plan, described = snapshot.plan, {"__all__": {"description"}}
    aside: dict[str, Any] = dict.fromkeys(("title", "description", "sets", "rehearsal", "preview"), True)
    aside |= {"arms": described, "outputs": described, "exclusions": {"__all__": {"reason"}}}
    aside["hypotheses"] = {"__all__": {"notes", "known"}}
    return [
        plan.model_dump(exclude=aside),
        {arm: len(units) for arm, units in plan.units_of(run_set).items()},
        {entry: logic_digests(snapshot.sources, rules) for entry, rules in content["rules"].items()},
        snapshot.files,
        content.get("inputs"),
    ]


def _written_alike(before: Version, now: Snapshot, entry: str, rules: list[str]) -> bool:
    old, was = before.snapshot, before.snapshot.plan.hypotheses.get(entry)
    if not was or was.params != now.plan.hypotheses[entry].params:
        return False
    if old.sources == now.sources:
        return True
    return logic_digests(old.sources, before.body["rules"][entry]) == logic_digests(now.sources, rules)


def _refuse_overlap(study: Study) -> None:
    for name, run_set in study.sets.items():
        if not run_set.registered:
            pilots = (run for run in run_set.attempts if not run.manifest["ledger"])
            refuse_overlap(study, name, ((run.key, run.manifest["settings"]) for run in pilots))


def freeze(study: Study, *, progress: type[Progress] = Progress) -> Written:
    if study.frozen:
        raise PreregError(
            f"{study.name} was frozen on {study.ledger.versions[0].date}, and there is no second freeze. "
            f"Disclose a change with `prereg amend {study.name} --reason ...`."
        )
    # Scoring tries the rules, on made-up numbers, the preview and like pilots, so that a slip is not frozen.
    for run_set in (None, *_full_size_pilots(study)):
        trust.require("freeze", score(study, run_set).faults)
    _refuse_overlap(study)
    if study.plan.rehearsal:
        refuse_overlap(study, REHEARSAL, ((key, None) for key in study.plan.keys_of(REHEARSAL)))
    return append(study, "freeze", **_new_version(study, progress))


def _full_size_pilots(study: Study) -> list[str]:
    """The sets whose runs all had the registered settings: a rule that errs on them would err again."""
    settings = {arm: study.plan.settings_of(CONFIRMATORY, arm) for arm in study.plan.arms}
    return [
        name
        for name, run_set in study.sets.items()
        if run_set.runs
        and all(run.manifest["settings"] == settings.get(run.key.arm) for run in run_set.counted)
    ]


def amend(
    study: Study,
    reason: str,
    *,
    dry_run: bool = False,
    same_results: bool = False,
    progress: type[Progress] = Progress,
) -> tuple[Written, list[str]]:
    """Record the plan as it is now, join a fork, and accept changed code. It also gives what changed.

    With `same_results`, the new code must give the results of earlier runs, and then counts as the old.
    """
    reason = checked_reason(reason)
    as_typed = study.resolved(study.typed_plan)  # here alone, 20.0 for 20 is meant
    respelt, study.plan = repr(as_typed) != repr(study.plan), as_typed
    trust.require("amend", audit.faults_of(study))
    changes = study.snapshot.changes_since(require_frozen(study).snapshot)
    if changes:
        _refuse_overlap(study)
    if respelt:
        changes.append("a whole number is now written with a point, or without one")
    if len(heads := study.ledger.heads) > 1:
        changes.append(f"joins {listing(head.path for head in heads)}")
    changes += [f"the input {pattern} has changed" for pattern in inputs.changed(study)]
    to_check = [one for one in study.sets.values() if same_results and one.registered and one.counted]
    if same_results and not to_check:
        raise PreregError("there is no registered run to make again. Amend without --same-results.")
    accepted = {name: _changed_code(study, one, one in to_check) for name, one in study.sets.items()}
    accepted = {name: files for name, files in accepted.items() if files}
    changes += [f"accepts, in {name}, changed code in {listing(files)}" for name, files in accepted.items()]
    if not changes:
        raise PreregError(f"nothing to amend: {study.name} is as it was frozen.")
    content = {"reason": reason, "runners": {}, "code": accepted, **_new_version(study, progress)}
    if shown := {run_set.name: _show_same_results(study, run_set, progress) for run_set in to_check}:
        content["same_results"] = shown
        changes += [
            f"{count(len(one['runs']), 'run')} of {name} came out the same" for name, one in shown.items()
        ]
    return append(study, "amend", dry_run=dry_run, **content), changes


def _changed_code(study: Study, run_set: RunSet, same_results: bool) -> dict[str, list[str]]:
    """By file: the digests among a set's runs and, if it still lacks runs, those that these would have."""
    coming: dict[str, str | None] = {}
    if run_set.missing or same_results:
        with suppress(PreregError):  # a runner that does not parse makes no run
            coming = code.to_come(study, run_set)
        old, new = require_frozen(study).snapshot.plan, study.plan
        for arm in old.arms.keys() & new.arms.keys():
            coming |= maker_facts(new, arm).items() - maker_facts(old, arm).items()
    if not same_results:
        return {path: sorted(forms) for path, forms in code.unaccepted(study, run_set, coming).items()}
    return {
        path: sorted(forms)
        for path, forms in code.differences(run_set.counted, coming).items()
        if not code.is_shown_harmless(study, run_set.name, path, forms)
    }


def _later_code(study: Study, run_set: RunSet) -> dict[StoredRun, list[tuple[str, str]]]:
    """For each run: the files that it had in another form than the set's first, with their digests.

    A form that an earlier amendment showed to be harmless counts as the first.
    """
    later = defaultdict(list)
    for path, forms in code.differences(run_set.counted).items():
        first, *others = forms
        for digest in others:
            if not code.is_shown_harmless(study, run_set.name, path, [first, digest]):
                for run in forms[digest]:
                    later[run].append((path, digest))
    return later


def _picked(run_set: RunSet, later: dict[StoredRun, list[tuple[str, str]]]) -> list[StoredRun]:
    """From each arm, level and version of the code. Ids pick them, so trying again picks the same."""
    groups = defaultdict(list)
    for run in sorted(run_set.counted, key=lambda run: (run.failed, run.id)):
        groups[run.key.arm, run.key.levels, *later.get(run, ())].append(run)
    size = 1 if len(combinations(run_set.grid)) > 1 else RUNS_OF_AN_ARM
    return [run for group in groups.values() for run in group[:size]]


def _show_same_results(study: Study, run_set: RunSet, progress: type[Progress]) -> SameResults:
    """Show that changed code gives a set's results, by making some of its runs again.

    It refuses unless each run that is made again gives its stored values, but for its times.
    """
    name_of, later = study.plan.name_of, _later_code(study, run_set)
    runs = _picked(run_set, later)
    way_out = "Nothing was written. Undo the change, or amend without --same-results."
    for run in runs:
        if why := obstacle(study, run_set, run):
            raise PreregError(f"runs such as {name_of(*run.key)} cannot be made again: they {why}. {way_out}")
    remade = remake(study, run_set, [run.key for run in runs], RELATIVE, progress)
    if differing := [one for one in remade.comparisons.values() if one.state not in (IDENTICAL, CLOSE)]:
        problems = [f"{name_of(*one.run.key)} ({one.difference or one.state})" for one in differing]
        raise PreregError(
            f"the new code does not give the same results in {run_set.name}: "
            f"{listing([*remade.broken, *problems], 3)}. {way_out} If a column is a duration, "
            "give it the kind `time`."
        )
    checked = {(run.key.arm, run.key.levels) for run in run_set.counted if run not in later}
    planned = dict.fromkeys((key.arm, key.levels) for key in run_set.planned)
    return {
        "runs": names_by_id(study, runs),
        "seen": sorted({run.key.arm for run in run_set.counted}),
        "unchecked": [(arm, dict(levels)) for arm, levels in planned if (arm, levels) not in checked],
    }


def timestamp(study: Study, authority: str | None) -> list[Event[Any]]:
    """Get a token for each event that has none."""
    from ..storage.tokens import request_token

    trust.require("timestamp", audit.faults_of(study))
    require_frozen(study)
    try:
        url = web_address(authority or study.plan.timestamp or "")
    except ValueError as error:
        raise PreregError(f"name a timestamp authority with --authority URL: {error}.") from None
    retire = study.command("retire")
    bare = [event for event in study.ledger.events.values() if not study.ledger.token_files(event)]
    for version in study.ledger.versions:
        if version in bare and draws_from_the_file(version) and version.snapshot.plan.draws:
            raise PreregError(
                f"seeds were drawn from the token of {version.path}, and a new one would give others. "
                f"Restore it. If there is no copy, end the study with `{retire} --reason ...`."
            )
    keep_in_git(study)
    for event in bare:
        study.ledger.add_token(event, request_token(url, dated_part(event.body)))
    return bare
