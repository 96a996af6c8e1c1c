"""The four things that write to a ledger. Each takes a study that was read under the project's lock."""

from collections.abc import Sequence
from typing import Any

from .errors import PreregError, listing, one_line, suggest
from .plan.schema import CONFIRMATORY, REHEARSAL
from .project import audit
from .project.study import Study, refuse_on
from .scoring.verdicts import Score, score
from .storage.ledger import Event
from .storage.runs import StoredRun


def _reason(text: str) -> str:
    if not (reason := one_line(text)):
        raise PreregError("--reason is empty. Say why: it stays on record.")
    return reason


def _version(study: Study) -> dict[str, Any]:
    rules = {entry: sorted({c.address for c in criteria}) for entry, criteria in study.rules.criteria.items()}
    return study.snapshot.to_event() | {"rules": rules}


def _require_frozen(study: Study) -> Event:
    refuse_on(audit.record_faults(study))
    if study.ledger.current is None:
        raise PreregError(f"{study.name} is a draft. Edit it freely, then run `prereg freeze {study.name}`.")
    return study.ledger.current


def freeze(study: Study) -> Event:
    if study.frozen:
        raise PreregError(
            f"{study.name} was frozen on {study.ledger.versions[0].date}, and there is no second freeze. "
            f"Disclose a change with `prereg amend {study.name} --reason ...`."
        )
    # Scoring tries the rules, on made-up numbers, the preview and like pilots, so that a slip is not frozen.
    for run_set in (None, *_pilots(study)):
        refuse_on(score(study, run_set).all_faults)
    refuse_on(_foreseen(study))
    return study.ledger.append("freeze", **_version(study))


def _pilots(study: Study) -> list[str]:
    """The sets whose runs all had the registered settings: a rule that errs on them would err again."""
    settings = {arm: study.plan.settings_of(CONFIRMATORY, arm) for arm in study.plan.arms}
    return [
        name
        for name, own in study.sets.items()
        if own.runs and all(run["settings"] == settings.get(run["arm"]) for run in own.standing_runs)
    ]


def _foreseen(study: Study) -> list[str]:
    unregistered = (own for own in study.sets.values() if not own.registered)
    made = {own.name: [(run.key, run["settings"]) for run in own.attempts] for own in unregistered}
    return [fault for name, runs in made.items() for fault in audit.foreseen(study, name, runs)]


def amend(study: Study, reason: str, *, dry_run: bool = False) -> tuple[Event, list[str]]:
    """Record the plan as it is now, and join a fork. With neither to do, accept a set's several runners."""
    reason = _reason(reason)
    changes = study.snapshot.changes_since(_require_frozen(study).snapshot)
    refuse_on(_foreseen(study) if changes else [])
    if len(heads := study.ledger.heads) > 1:
        changes.append(f"joins {listing(head.path for head in heads)}")
    mixed = {name: sorted(audit.unaccepted_runners(study, run_set)) for name, run_set in study.sets.items()}
    runners = {name: digests for name, digests in mixed.items() if digests and not changes}
    changes += [
        f"accepts, in {name}, the runners {listing(d[:8] for d in own)}" for name, own in runners.items()
    ]
    if not changes:
        raise PreregError(f"nothing to amend: {study.name} is as it was frozen.")
    content = {"reason": reason, "runners": runners, **_version(study)}
    return study.ledger.append("amend", dry_run=dry_run, **content), changes


def record(study: Study, run_set: str | None = None, reason: str | None = None) -> tuple[Event | None, Score]:
    """Write down the verdicts that are not on record yet and, given a reason, those that have moved."""
    from .resampling import firmness_of

    plan = _require_frozen(study)
    if run_set == REHEARSAL:
        raise PreregError("a rehearsal is not kept, so its verdicts cannot be recorded.")
    scored = score(study, run_set)
    reached = [verdict for verdict in scored.verdicts.values() if verdict.outcome.reached]
    refuse_on(scored.faults if reason is not None else scored.all_faults)
    if not reached:
        reasons = {verdict.outcome.reason: 0 for verdict in scored.verdicts.values()}
        raise PreregError(f"no entry of {study.name} has a verdict to record: {listing(reasons, 3)}.")
    if not (new := [verdict for verdict in reached if verdict.record is None or verdict.mismatch]):
        return None, scored
    reason = None if reason is None else _reason(reason)
    firmness = firmness_of(scored, [verdict.name for verdict in new])
    entries = {
        v.name: v.outcome.to_json() | {"arms": sorted(v.outcome.arms), "firmness": firmness[v.name]}
        for v in new
    }
    arms = {arm for verdict in new for arm in verdict.outcome.arms}
    runs = _names(study, [run for run in scored.run_set.standing_runs if run["arm"] in arms])
    content: dict[str, Any] = {
        "set": scored.run_set.name,
        "plan": plan.id,
        "reason": reason,
        "entries": entries,
        "runs": runs,
    }
    return study.ledger.append("record", **content), scored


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
) -> Event:
    """Set runs aside. Their files stay, and every verdict table says that they were retracted."""
    reason = _reason(reason)
    if run_set == REHEARSAL:
        raise PreregError("a rehearsal is not on record, so there is nothing to retract. Rehearse again.")
    refuse_on(audit.record_faults(study))
    if len(study.ledger.heads) > 1:
        refuse_on(audit.plan_faults(study))
    runs = study.run_set(run_set).standing_runs
    if not runs:
        others = [name for name, other in study.sets.items() if other.standing_runs]
        raise PreregError(
            f"{run_set} has no runs to retract."
            + f" Name a set with --runs: {listing(others)}." * bool(others)
        )
    for what, wanted, field in (
        ("arm", only, lambda run: run["arm"]),
        ("id", ids, lambda run: run.id),
        ("runner", [runner[:8]] if runner is not None else [], lambda run: (run["runner"] or "")[:8]),
    ):
        known = {field(run) for run in runs}
        for value in wanted:
            if value not in known:
                raise PreregError(
                    f"no such run of {run_set} has the {what} {value!r}. {suggest(value, sorted(known))}"
                )
        runs = [run for run in runs if not wanted or field(run) in wanted]
    return study.ledger.append("retract", set=run_set, reason=reason, runs=_names(study, runs))
