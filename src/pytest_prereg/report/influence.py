"""The runs behind a figure: their values or, where the rule computed it, what it read and each run's pull."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ..plan.schema import Unit
from ..resampling.simulated import Picked, Relay
from ..resampling.simulation import quietly
from ..rules.arrays import Data, Query, filtered
from ..rules.rulebook import Criterion
from ..rules.trace import Check, Trace, counterparts, current
from ..scoring.verdicts import Judgement, Score

MOST_RUNS = 200
"""An entry that reads more is not called again for each."""
MOST_INPUTS, MOST_ARMS = 3, 8
Spread = dict[str, dict[Unit, float]]
"""A number for each run, by arm and unit."""


def _without(data: Data, arm: str, unit: Unit) -> Picked:
    def places(name: str) -> np.ndarray:
        return np.flatnonzero([(name, other) != (arm, unit) for other in data.units(name)])

    return Picked(data, places)


def left_out(score: Score, judgement: Judgement) -> dict[Check, Spread]:
    """Each comparison's value when the frozen rule is called with one run left out, for each run in turn."""
    data = judgement.data
    by_arm = {arm: data.units(arm) for arm in data.plan.arms if arm in judgement.outcome.arms}
    spreads: dict[Check, Spread] = defaultdict(dict)
    if sum(map(len, by_arm.values())) > MOST_RUNS:
        return spreads
    for arm, units in by_arm.items():
        if len(units) == 1:
            continue
        for unit in units:
            with quietly():
                results = score.rules.evaluate(judgement.name, _without(data, arm, unit))
            for real, result in zip(judgement.outcome.results, results, strict=True):
                if arm in result.trace.arms:
                    for check, moved in counterparts(real.trace.checks, result.trace.checks).items():
                        spreads[check].setdefault(arm, {})[unit] = moved.value
    return spreads


class _Watched(Relay):
    """The runs, with a note for each criterion's trace of the queries that give one number a run."""

    def __init__(self, data: Data) -> None:
        super().__init__(data)
        self.asked: dict[Trace, dict[str, Spread]] = defaultdict(dict)

    def values(self, query: Query) -> np.ndarray:
        values = super().values(query)
        if not query.by:
            label = filtered(query.column, query.where)
            if query.table:
                label = f"{query.table}.{label}"
            by_unit = dict(zip(self.units(query.arm), values.tolist(), strict=True))
            self.asked[current()].setdefault(label, {})[query.arm] = by_unit
        return values


def inputs(score: Score, judgement: Judgement) -> dict[Criterion, dict[str, Spread]]:
    """By criterion, the columns that it read, where they are few enough to plot."""
    watched = _Watched(judgement.data)
    results = score.rules.evaluate(judgement.name, watched)
    read = {result.criterion: watched.asked[result.trace] for result in results}
    return {
        criterion: columns
        for criterion, columns in read.items()
        if len(columns) <= MOST_INPUTS and all(len(spread) <= MOST_ARMS for spread in columns.values())
    }


def sample_of(data: Data, check: Check) -> Spread:
    """The value of each run behind a mean or a comparison. A paired one has the units of both arms."""
    samples = check.figure.samples if check.figure is not None else {}
    spread = {}
    for arm, values in samples.items():
        units: Sequence[Unit] = data.units(arm)
        if len(units) != len(values):
            shared = set.intersection(*(set(data.units(name)) for name in samples))
            units = [unit for unit in units if unit in shared]
        spread[arm] = dict(zip(units, values.tolist(), strict=True))
    return spread
