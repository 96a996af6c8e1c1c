"""What a study's looks mean for an entry's verdict."""

from collections.abc import Iterator

from ..rules.outcome import INCOMPLETE, Outcome, conclude
from ..rules.rulebook import Rulebook
from .editions import Editions
from .standing import gist


def held_to_looks(editions: Editions, entry: str, outcome: Outcome) -> Outcome:
    """An entry that is not settled has no verdict before the last look, even if all its runs are there.

    Otherwise an author could pass over a look that would have settled it as a miss.
    """
    schedule = editions.run_set.schedule
    if not schedule or schedule.settled_at(entry) or not schedule.has_a_look_to_take:
        return outcome
    if not (outcome.reached or outcome.verdict == INCOMPLETE):
        return outcome
    if editions.run_set.look_is_due:
        reason = f"the look at {schedule.size} seeds is due: run `{editions.study.command('look')}`"
    else:
        reason = f"it is not settled, and the next look is at {schedule.size} seeds"
    return Outcome(INCOMPLETE, reason=reason, arms=outcome.arms)


def stopping_remarks(editions: Editions, rules: Rulebook, entry: str, outcome: Outcome) -> Iterator[str]:
    schedule = editions.run_set.schedule
    if not schedule or entry not in schedule.latest:
        return
    size, state = schedule.latest[entry]
    if not state["settled"]:
        if "reason" in state:
            yield f"it could not settle at {size} seeds: {state['reason']}"
        return
    yield (
        f"it settled at {size} of {schedule.plan.looks[-1]} seeds. Its figures and intervals are not "
        "adjusted for that, "
        "and may overstate"
    )
    for later in reversed([look for look in schedule.plan.looks if look > size]):
        data = editions.data_of(entry, look=later)
        if (beyond := conclude(data.plan.hypotheses[entry], rules.evaluate(entry, data))).reached:
            if outcome.reached and gist(beyond) != gist(outcome):
                yield f"on {later} seeds it would come out otherwise: {beyond}"
            return
