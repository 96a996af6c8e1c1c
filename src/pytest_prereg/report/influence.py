"""The runs behind a figure: their values or, where the rule computed it, what it read and each run's pull."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..plan.schema import Unit
from ..resampling.simulated import Picked
from ..resampling.simulation import quietly
from ..rules.arrays import Panel, Query, filtered
from ..rules.data import Data
from ..rules.jackknife import Statistic
from ..rules.trace import Check, counterparts
from ..scoring.verdicts import Judgement, Score

MOST_RUNS = 200
"""An entry that reads more is not called again for each."""
MOST_INPUTS, MOST_ARMS = 3, 8


class Spread(NamedTuple):
    """A number for each unit of some arms."""

    noun: str
    """What a unit is: the plan's seed or item, or the key that a claim is over."""
    by_arm: dict[str, dict[Any, float]]

    @property
    def values(self) -> list[float]:
        return [value for by_unit in self.by_arm.values() for value in by_unit.values()]


def _without(data: Data, arm: str, unit: Unit) -> Picked:
    def places(name: str) -> np.ndarray:
        return np.flatnonzero([(name, other) != (arm, unit) for other in data.units(name)])

    return Picked(data, places)


def left_out(score: Score, judgement: Judgement) -> dict[Check, Spread]:
    """Each comparison's value when the frozen rule is called with one unit left out, for each in turn."""
    data = judgement.data
    by_arm = {arm: data.units(arm) for arm in data.plan.arms if arm in judgement.outcome.arms}
    spreads: dict[Check, Spread] = defaultdict(lambda: Spread(data.plan.unit_name, {}))
    if sum(map(len, by_arm.values())) > MOST_RUNS:
        return {}
    for arm, units in by_arm.items():
        if len(units) == 1:
            continue
        for unit in units:
            with quietly():
                results = score.rules.evaluate(judgement.name, _without(data, arm, unit))
            for real, result in zip(judgement.outcome.results, results, strict=True):
                if arm not in result.trace.arms:
                    continue
                checks, others = (trace.checks + trace.bare for trace in (real.trace, result.trace))
                for check, moved in counterparts(checks, others).items():
                    spreads[check].by_arm.setdefault(arm, {})[unit] = moved.value
    return dict(spreads)


def label_of(query: Query) -> str:
    label = filtered(query.column, query.where)
    return f"{query.table}.{label}" if query.table else label


def _level_names(panel: Panel) -> Sequence[Any]:
    if len(set(panel.levels)) == len(panel.levels):
        return panel.levels
    clusters = (name for name, size in zip(panel.clusters, panel.sizes, strict=True) for _ in range(size))
    return [f"{level} of {cluster}" for level, cluster in zip(panel.levels, clusters, strict=True)]


def inputs(data: Data, asked: Sequence[Query]) -> list[tuple[str, Spread]]:
    """The columns that gave a criterion one number a unit, by label, if they are few enough to plot."""
    by_column: dict[tuple[str, str], list[Query]] = defaultdict(list)
    for query in asked:
        # A statistic's values by unit are the jackknife's pseudo-values, which no run measured.
        if not query.by and not isinstance(query.column, Statistic):
            by_column[label_of(query), query.over.key if query.over else data.plan.unit_name].append(query)
    if len(by_column) > MOST_INPUTS or any(len(arms) > MOST_ARMS for arms in by_column.values()):
        return []

    def by_unit(query: Query) -> dict[Any, float]:
        if query.over is None:
            return dict(zip(data.units(query.arm), data.values(query).tolist(), strict=True))
        panel = data.panel(query)
        return dict(zip(_level_names(panel), panel.values.mean(axis=0).tolist(), strict=True))

    return [
        (label, Spread(noun, {query.arm: by_unit(query) for query in arms}))
        for (label, noun), arms in by_column.items()
    ]


def sample_of(check: Check) -> Spread | None:
    """The value of each unit behind a mean, or behind the difference or the ratio of two."""
    if check.figure is None or not check.figure.samples or check.figure.basis is None:
        return None
    samples = check.figure.basis.samples
    if samples[0].is_jackknifed:
        return None
    by_arm = {}
    for sample in samples:
        names = _level_names(sample.panel) if sample.panel else sample.units
        by_arm[sample.arm] = dict(zip(names, sample.values.tolist(), strict=True))
    return Spread(samples[0].noun, by_arm)
