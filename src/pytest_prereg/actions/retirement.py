"""Ends a study."""

from ..errors import PreregError
from ..plan.schema import CONFIRMATORY
from ..project import audit, launches, trust
from ..project.study import Study
from ..scoring.verdicts import Score, further_scores, score
from ..scoring.view import view_of
from .writing import Written, checked_reason


def retire(study: Study, reason: str) -> Written:
    """End a study. `study` is as its ledger has it, so that it may have left the plan already."""
    reason = checked_reason(reason)
    faults = [fault for fault in audit.faults_of(study) if fault.kind != trust.Kind.UNLISTED]
    trust.require("retire", faults)
    if not study.frozen and not faults:
        raise PreregError(f"{study.name} is a draft, and has nothing to retire. Remove it from the plan.")
    first = score(study, CONFIRMATORY, faults=faults)
    verdicts = {}
    for scored in (first, *further_scores(first)):
        if scored.run_set.attempts or scored.faults:
            verdicts[scored.run_set.name] = "; ".join([view_of(scored).in_brief, *_earlier_verdicts(scored)])
    for candidate in view_of(first).candidates:
        verdicts.setdefault(candidate.candidate.name, candidate.in_brief)
    for name, outcomes in first.withdrawn_sets.items():
        verdicts[f"{name}, withdrawn"] = "; ".join(
            f"{entry} {outcome}" for entry, outcome in outcomes.items()
        )
    # Its runs may now be deleted, and a later study that repeats them must still be known for that.
    seen = [
        *map(study.archive.with_columns, study.archive.launches(study.name)),
        *(found for found, _ in launches.noted(study)),
    ]
    event = study.ledger.append(
        "retire", reason=reason, verdicts=verdicts, elsewhere=seen + launches.find_elsewhere(study)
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
            if verdict != judgement.verdict.word
        ]
    return earlier
