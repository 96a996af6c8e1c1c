"""Tries rules on made-up numbers, so that a mistake shows before the freeze and not after the runs."""

import warnings
import zlib
from collections.abc import Sequence

import numpy as np

from .data import Level, Query, require_arm, table_of
from .errors import Incomplete, RuleError, Undefined
from .outcomes import NO_VERDICT, Outcome, conclude, difference
from .rules import Result
from .schema import StudyPlan, Unit
from .study import Study

TRIES = 8
"""A miss ends a rule, so it takes a few draws to reach the lines after an assert."""


class MadeUp:
    """Random values for whatever the plan declares. It makes up no key, as a rule may look one up."""

    def __init__(self, plan: StudyPlan, draw: int) -> None:
        self.plan, self.draw = plan, draw

    def units(self, arm: str) -> tuple[Unit, ...]:
        require_arm(self.plan.arms, arm)
        return self.plan.arms[arm].units

    def values(self, query: Query) -> np.ndarray:
        table_of(self.plan, query)
        shape = [len(self.units(query.arm)), *(len(levels) for _, levels in query.by)]
        random = np.random.default_rng([self.draw, zlib.crc32(ascii(query).encode())])
        return random.normal(random.normal(0, 10), 1, shape)

    def rows(self, query: Query) -> Sequence[np.ndarray]:
        if query.column in self.plan.outputs[table_of(self.plan, query, keys=True)].keys:
            raise Incomplete("no keys are made up")
        return list(self.values(query)[:, None])

    def levels(self, query: Query) -> tuple[Level, ...]:
        table_of(self.plan, query, keys=True, values=False)
        raise Incomplete("no keys are made up")


def _incurable(tries: Sequence[Result]) -> str | None:
    """An error of one criterion that real runs would not cure. Any other may come from made-up numbers."""
    never_met = all(result.state != "met" for result in tries)
    for result in tries:
        certain = isinstance(result.error, RuleError | NameError)
        likely = result.state == "error" and isinstance(result.error, TypeError | AttributeError | None)
        if (certain or (likely and never_met)) and not isinstance(
            result.error, Undefined | UnboundLocalError
        ):
            return result.message
    return None


def first_mistake(study: Study, name: str, outcome: Outcome) -> str | None:
    """`outcome` is the entry's on the real runs that there are, which have the last word on its errors."""
    if outcome.verdict == NO_VERDICT:
        return None
    plan, used = study.plan, study.load_rules()
    with warnings.catch_warnings(action="ignore"):
        tries = [used.evaluate(name, MadeUp(plan, draw)) for draw in range(TRIES)]
        afresh = study.load_rules().evaluate(name, MadeUp(plan, TRIES - 1))
    if not outcome.reached and (error := next(filter(None, map(_incurable, zip(*tries, strict=True))), None)):
        return error
    if difference(*(conclude(plan.hypotheses[name], own).to_json() for own in (tries[-1], afresh))):
        return (
            "its rules give other figures when they are called again on the same runs. Keep nothing from "
            "one call to the next, and make any random generator inside the rule, with a seed."
        )
    return None
