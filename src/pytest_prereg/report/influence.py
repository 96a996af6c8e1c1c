"""The runs behind a figure: their values or, for one of the rule's own, what it read and each run's pull."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..plan.schema import Unit
from ..resampling.simulated import Picked, Relay
from ..resampling.simulation import quietly
from ..rules.arrays import Data, Query, filtered
from ..rules.rulebook import Criterion, Result
from ..rules.trace import Check, Trace, current
from ..scoring.verdicts import Judgement, Score

MOST_RUNS = 200
"""An entry that reads more is not called again for each."""
MOST_INPUTS, MOST_ARMS = 3, 8
Spread = dict[str, dict[Unit, float]]
"""By arm and unit."""


def _without(data: Data, arm: str, unit: Unit) -> Picked:
    return Picked(data, lambda own: np.flatnonzero([(own, u) != (arm, unit) for u in data.units(own)]))


def _keyed(results: Sequence[Result]) -> Iterator[tuple[Any, Check]]:
    """Each comparison, with a key by which it is found again when the rules are called on other runs."""
    seen: Counter[Any] = Counter()
    for result in results:
        for check in result.trace.checks:
            seen[key := (result.criterion, check.label, check.op)] += 1
            yield (key, seen[key]), check


def left_out(score: Score, judgement: Judgement) -> dict[Check, Spread]:
    """Each comparison's value when the frozen rule is called with one run left out, for each run in turn."""
    data = score.data
    units = {arm: data.units(arm) for arm in data.plan.arms if arm in judgement.outcome.arms}
    spreads: dict[Check, Spread] = defaultdict(dict)
    if sum(map(len, units.values())) > MOST_RUNS:
        return spreads
    checks = dict(_keyed(judgement.outcome.results))
    for arm, own in units.items():
        for unit in own if len(own) > 1 else ():
            with quietly():
                results = score.rules.evaluate(judgement.name, _without(data, arm, unit))
            for key, check in _keyed([result for result in results if arm in result.trace.arms]):
                if key in checks:
                    spreads[checks[key]].setdefault(arm, {})[unit] = check.value
    return spreads


class _Watched(Relay):
    """Notes, for each criterion's trace, the queries that give one number a run."""

    def __init__(self, data: Data) -> None:
        super().__init__(data)
        self.asked: dict[Trace, dict[str, Spread]] = defaultdict(dict)

    def values(self, query: Query) -> np.ndarray:
        values = super().values(query)
        if not query.by:
            label = f"{query.table}." * bool(query.table) + filtered(query.column, query.where)
            own = dict(zip(self.units(query.arm), values.tolist(), strict=True))
            self.asked[current()].setdefault(label, {})[query.arm] = own
        return values


def inputs(score: Score, judgement: Judgement) -> dict[Criterion, dict[str, Spread]]:
    """By criterion, the columns that it read, where they are few enough to plot."""
    watched = _Watched(score.data)
    results = score.rules.evaluate(judgement.name, watched)
    read = {result.criterion: watched.asked[result.trace] for result in results}
    return {
        c: own
        for c, own in read.items()
        if len(own) <= MOST_INPUTS and all(len(s) <= MOST_ARMS for s in own.values())
    }


def own_values(data: Data, check: Check) -> Spread:
    """The value of each run behind a mean or a comparison. A paired one has the units of both arms."""
    samples = check.figure.samples if check.figure is not None else {}
    shared = [set(data.units(arm)) for arm in samples]
    spread = {}
    for arm, values in samples.items():
        units: Sequence[Unit] = data.units(arm)
        if len(units) != len(values):
            units = [unit for unit in units if all(unit in own for own in shared)]
        spread[arm] = dict(zip(units, values.tolist(), strict=True))
    return spread
