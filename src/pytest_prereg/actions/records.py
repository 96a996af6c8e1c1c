"""Writes verdicts into the ledger, or a search's best trials, so that a later study can take those."""

from collections.abc import Collection
from typing import Any

from ..errors import PreregError, listing
from ..plan.schema import CONFIRMATORY, REHEARSAL
from ..progress import Progress
from ..project import trust
from ..project.choices import recorded_search
from ..project.study import Study
from ..rules.outcome import METHODS
from ..scoring.search import MOST_CRASHED, as_recorded
from ..scoring.verdicts import Score, score
from .writing import Written, append, checked_reason, names_by_id, require_frozen


def record(
    study: Study,
    run_set: str | None = None,
    reason: str | None = None,
    *,
    progress: type[Progress] = Progress,
) -> tuple[Written | None, Score]:
    """Write down what is not on record yet. Nothing is written if all is."""
    if study.plan.search and run_set not in (None, CONFIRMATORY):
        raise PreregError(f"only the {CONFIRMATORY} set of a search chooses, so leave out --runs.")
    if run_set == REHEARSAL:
        raise PreregError("a rehearsal is not kept, so its verdicts cannot be recorded.")
    reason = None if reason is None else checked_reason(reason)
    scored = score(study, CONFIRMATORY if study.plan.search else run_set)
    trust.require("record" if reason is None else "record --reason", scored.faults)
    require_frozen(study)
    if study.plan.search:
        return _record_search(scored, reason), scored
    return _record_verdicts(scored, reason, progress), scored


def _record_verdicts(scored: Score, reason: str | None, progress: type[Progress]) -> Written | None:
    """Those that today's methods have not recorded and, given a reason, those that no longer come out.

    It also measures the false passes that the freeze did not.
    """
    from ..resampling import each_firmness, false_passes_of

    study, judgements = scored.study, scored.judgements
    # An earlier release's record stands, so another verdict by today's methods is shown and not recorded.
    reached = [one for one in judgements.values() if one.outcome.reached and not one.contested]
    if not reached and not any(one.contested for one in judgements.values()):
        reasons = dict.fromkeys(one.outcome.reason for one in judgements.values())
        raise PreregError(f"no entry of {study.name} has a verdict to record: {listing(reasons, 3)}.")
    if not any(one.recorded or one.records.superseded for one in reached):
        reason = None  # there is nothing to supersede
    rates = {}
    for name, rate in false_passes_of(study, _to_measure(scored, reason), progress=progress).items():
        if rate != (soundness := judgements[name].soundness).measured:
            rates[name], judgements[name].soundness = rate, soundness._replace(measured=rate)
    entries: dict[str, Any] = {}

    def write() -> Written | None:
        arms = {arm for entry in entries.values() for arm in entry["arms"]}
        in_order = {name: entries[name] for name in judgements if name in entries}
        if not (entries or rates):
            return None
        return _write(scored, arms, reason, entries=in_order, false_passes=rates)

    names = [one.name for one in reached if reason or one.mismatch or not one.records.current]
    try:
        for name, firmness in each_firmness(scored, names, progress=progress):
            one, current = judgements[name], judgements[name].records.current
            if one.mismatch or not current or current["firmness"]["agreement"] != firmness["agreement"]:
                entries[name] = dict(one.outcome.to_json(), arms=sorted(one.outcome.arms), firmness=firmness)
                one.records, one.mismatch = one.records._replace(current=entries[name]), None
    except KeyboardInterrupt:
        write()  # the same command then goes on with the rest
        raise
    return write()


def _to_measure(scored: Score, reason: str | None) -> list[str]:
    """The entries that an earlier release froze, and those that only real runs can measure.

    Given a reason, those that were found sound as well. No later measurement clears an unsound one.
    """
    return [
        name
        for name, judgement in scored.judgements.items()
        if judgement.outcome.reached and not judgement.selects
        if not (measured := judgement.soundness.measured)
        or "unmeasured" in measured
        or (reason and not measured["unsound"])
    ]


def _record_search(scored: Score, reason: str | None) -> Written | None:
    """Each arm whose choice is new. One that has many crashed trials needs a reason."""
    study, due = scored.study, {}
    if not (chosen := [selection for selection in scored.selections if selection.best]):
        reasons = dict.fromkeys(selection.reason for selection in scored.selections)
        raise PreregError(f"{study.name} has chosen nothing to record: {listing(reasons, 3)}.")
    for selection in chosen:
        arm, found = selection.arm, as_recorded(study, selection)
        if found == recorded_search(study.archive, f"{study.name}.{arm}"):
            continue
        if reason is None and found["crashed"] > MOST_CRASHED * found["trials"]:
            raise PreregError(
                f"{found['crashed']} of the {found['trials']} trials of {arm} crashed, so it may have had "
                f"less tuning than the other arms. `{study.command('run')}` tries them again. If those "
                "settings just cannot work, say so with --reason."
            )
        due[arm] = found
    return _write(scored, due, reason, entries={}, searched=due) if due else None


def _write(scored: Score, arms: Collection[str], reason: str | None, **content: Any) -> Written:
    study, run_set = scored.study, scored.run_set
    content |= {"set": run_set.name, "plan": require_frozen(study).id, "methods": METHODS, "reason": reason}
    runs = names_by_id(study, [run for run in run_set.counted if run.key.arm in arms])
    return append(study, "record", **content, runs=runs)
