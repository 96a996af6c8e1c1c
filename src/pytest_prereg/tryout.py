"""Tries rules on made-up numbers, so that a misspelt name shows before the freeze and not after the runs."""

import warnings
from collections.abc import Sequence

import numpy as np

from .data import Level, Query, require_arm, table_of
from .errors import Incomplete, Misnamed
from .rules import Rulebook
from .schema import StudyPlan, Unit

TRIES = 8
"""A miss ends a rule, so it takes a few draws to reach the lines after an assert."""


class MadeUp:
    """Random values for whatever the plan declares. It makes up no key, as a rule may look one up."""

    def __init__(self, plan: StudyPlan) -> None:
        self.plan = plan
        self._random = np.random.default_rng(0)

    def units(self, arm: str) -> tuple[Unit, ...]:
        require_arm(self.plan, arm)
        return self.plan.arms[arm].units

    def values(self, query: Query) -> np.ndarray:
        table_of(self.plan, query)
        shape = [len(self.units(query.arm)), *(len(levels) for _, levels in query.by)]
        return self._random.normal(self._random.normal(0, 10), 1, shape)

    def rows(self, query: Query) -> Sequence[np.ndarray]:
        if query.column in self.plan.outputs[table_of(self.plan, query, keys=True)].keys:
            raise Incomplete("no keys are made up")
        return list(self.values(query)[:, None])

    def levels(self, query: Query) -> tuple[Level, ...]:
        table_of(self.plan, query, keys=True, values=False)
        raise Incomplete("no keys are made up")


def first_typo(rules: Rulebook, entry: str) -> str | None:
    """An error that no results could cure. Any other may come from the made-up numbers."""
    source = MadeUp(rules.snapshot.plan)
    with warnings.catch_warnings(action="ignore"):
        results = (result for _ in range(TRIES) for result in rules.evaluate(entry, source))
        return next(
            (r.message for r in results if isinstance(r.error, Misnamed) or type(r.error) is NameError), None
        )
