"""What a study's looks mean for an entry's verdict."""

from ..rules.outcome import INCOMPLETE, Outcome
from .history import PlanHistory


def held_to_looks(history: PlanHistory, entry: str, outcome: Outcome) -> Outcome:
    """An entry that is not settled has no verdict before the last look, even if all its runs are there.

    Otherwise an author could pass over a look that would have settled it as a miss.
    """
    schedule = history.run_set.schedule
    if not schedule or schedule.settled_at(entry) or not schedule.has_a_look_to_take:
        return outcome
    if not (outcome.reached or outcome.verdict == INCOMPLETE):
        return outcome
    if history.run_set.look_is_due:
        reason = f"the look at {schedule.size} seeds is due: run `{history.study.command('look')}`"
    else:
        reason = f"it is not settled, and the next look is at {schedule.size} seeds"
    return Outcome(INCOMPLETE, reason=reason, arms=outcome.arms)
