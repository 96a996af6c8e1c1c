"""Writes verdicts into the ledger."""

from typing import Any

from ..errors import PreregError, listing
from ..plan.schema import REHEARSAL
from ..progress import Progress
from ..project import trust
from ..project.study import Study
from ..rules.outcome import METHODS
from ..scoring.verdicts import Score, score
from ..storage.format import FalsePass
from ..storage.ledger import Version
from .writing import Written, append, checked_reason, names_by_id, require_frozen


def record(
    study: Study,
    run_set: str | None = None,
    reason: str | None = None,
    *,
    progress: type[Progress] = Progress,
) -> tuple[Written | None, Score]:
    """Write down the verdicts that today's methods have not recorded yet.

    Given a reason, also those whose figures or firmness no longer come out. It also measures the false passes
    that the freeze did not.
    """
    from ..resampling import each_firmness, false_passes_of

    if run_set == REHEARSAL:
        raise PreregError("a rehearsal is not kept, so its verdicts cannot be recorded.")
    scored = score(study, run_set)
    trust.require("record" if reason is None else "record --reason", scored.faults)
    version = require_frozen(study)
    judgements = scored.judgements.values()
    # An earlier release's record stands, so another verdict by today's methods is shown and not recorded.
    reached = [judgement for judgement in judgements if judgement.outcome.reached and not judgement.contested]
    if not reached and not any(judgement.contested for judgement in judgements):
        reasons = dict.fromkeys(judgement.outcome.reason for judgement in judgements)
        raise PreregError(f"no entry of {study.name} has a verdict to record: {listing(reasons, 3)}.")
    due = {judgement.name for judgement in reached if not judgement.records.current or judgement.mismatch}
    reason = None if reason is None else checked_reason(reason)
    if not any(judgement.recorded or judgement.records.superseded for judgement in reached):
        reason = None  # there is nothing to supersede
    names = [judgement.name for judgement in reached if reason or judgement.name in due]
    rates = false_passes_of(study, _without_a_rate(scored), progress=progress)
    rates = {name: rate for name, rate in rates.items() if rate != scored.judgements[name].soundness.measured}
    for name, rate in rates.items():
        scored.judgements[name].soundness = scored.judgements[name].soundness._replace(measured=rate)
    done: set[str] = set()
    try:
        for name, firmness in each_firmness(scored, names, progress=progress):
            judgement = scored.judgements[name]
            current = judgement.records.current
            if name in due or not current or current["firmness"]["agreement"] != firmness["agreement"]:
                outcome: Any = judgement.outcome.to_json()
                outcome |= {"arms": sorted(judgement.outcome.arms), "firmness": firmness}
                judgement.records = judgement.records._replace(current=outcome)
                judgement.mismatch = None
                done.add(name)
    except KeyboardInterrupt:
        _write_record(scored, version, done, rates, reason)  # the same command then goes on with the rest
        raise
    return _write_record(scored, version, done, rates, reason), scored


def _without_a_rate(scored: Score) -> list[str]:
    """The entries that an earlier release froze, and those that only real runs can measure."""
    return [
        name
        for name, judgement in scored.judgements.items()
        if judgement.outcome.reached and not judgement.selects
        if not (measured := judgement.soundness.measured) or "unmeasured" in measured
    ]


def _write_record(
    scored: Score, version: Version, names: set[str], rates: dict[str, FalsePass], reason: str | None
) -> Written | None:
    study, run_set = scored.study, scored.run_set
    judgements = [judgement for name, judgement in scored.judgements.items() if name in names]
    if not (judgements or rates):
        return None
    arms = {arm for judgement in judgements for arm in judgement.outcome.arms}
    return append(
        study,
        "record",
        set=run_set.name,
        plan=version.id,
        methods=METHODS,
        reason=reason,
        entries={judgement.name: judgement.records.current for judgement in judgements},
        false_passes=rates,
        runs=names_by_id(study, [run for run in run_set.counted if run.key.arm in arms]),
    )
