"""Simple changes to the stored runs, as a rule reads them."""

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from typing import Any, cast

import numpy as np

from ..errors import Incomplete
from ..plan.schema import StudyPlan
from ..rules.arrays import Arrays, Level, Panel, Query, table_of
from ..rules.arrays import Relay as Relay
from .roster import Units


class Changed(Relay):
    """The runs with `change` applied to what a query gives. The last axes are always those of `query.by`."""

    def __init__(self, base: Arrays, change: Callable[[Query, np.ndarray], np.ndarray]) -> None:
        super().__init__(base)
        self._change = change

    def values(self, query: Query) -> np.ndarray:
        return self._change(query, self.base.values(query))

    def rows(self, query: Query) -> Sequence[np.ndarray]:
        return [self._change(query, run) for run in self.base.rows(query)]

    def panel(self, query: Query) -> Panel:
        panel = self.base.panel(query)
        return with_values(panel, self._change(query, panel.values))


def with_values(panel: Panel, values: np.ndarray) -> Panel:
    """A panel with other values, which no longer count successes."""
    return panel if values is panel.values else panel._replace(values=values, trials=0)


def levels_by_unit(arrays: Arrays, query: Query) -> list[set[Level]]:
    """What `levels` would give for each unit alone."""
    return _levels_by_unit(cast(Hashable, arrays), query)


@lru_cache(maxsize=256)
def _levels_by_unit(arrays: Any, query: Query) -> list[set[Level]]:
    table = table_of(arrays.plan, query, keys=True, values=False)
    return [set(rows.tolist()) for rows in arrays.rows(query._replace(table=table))]


def levels_of_drawn(arrays: Arrays, query: Query, places: np.ndarray) -> tuple[Level, ...]:
    by_unit = levels_by_unit(arrays, query)
    drawn = set().union(*(by_unit[place] for place in set(places.tolist())))
    return tuple(level for level in arrays.levels(query) if level in drawn)


class Picked(Relay):
    """Some of the real runs, under their own names. `places` gives an arm's indices."""

    def __init__(self, base: Arrays, places: Callable[[str], np.ndarray]) -> None:
        super().__init__(base)
        self._find = places
        self._found: dict[str, np.ndarray] = {}

    def _places(self, arm: str) -> np.ndarray:
        if arm not in self._found:
            if not (places := self._find(arm)).size:
                raise Incomplete(f"no run of {arm} is left")
            self._found[arm] = places
        return self._found[arm]

    def units(self, arm: str) -> Units:
        return tuple(map(self.base.units(arm).__getitem__, self._places(arm).tolist()))

    def values(self, query: Query) -> np.ndarray:
        return self.base.values(query)[self._places(query.arm)]

    def rows(self, query: Query) -> Sequence[np.ndarray]:
        return tuple(map(self.base.rows(query).__getitem__, self._places(query.arm).tolist()))

    def levels(self, query: Query) -> tuple[Level, ...]:
        if query.over:
            return self.base.levels(query)
        return levels_of_drawn(self.base, query, self._places(query.arm))

    def panel(self, query: Query) -> Panel:
        panel = self.base.panel(query)
        if query.over and query.over.seeds:
            return panel._replace(values=panel.values[self._places(query.arm)], seeds=self.units(query.arm))
        return panel


def without(base: Arrays, unit: Any) -> Arrays:
    """The real runs, but for one of the plan's units in every arm."""

    def places(arm: str) -> np.ndarray:
        units = base.units(arm)
        return np.delete(np.arange(len(units)), [units.index(unit)] if unit in units else [])

    return Picked(base, places)


class WithoutCluster(Relay):
    """The real runs, but for one level or cluster of `key`, in the queries that are over it."""

    def __init__(self, base: Arrays, key: str, cluster: Any) -> None:
        super().__init__(base)
        self._key, self._cluster = key, cluster

    def panel(self, query: Query) -> Panel:
        panel = self.base.panel(query)
        assert query.over
        if (query.over.clusters or query.over.key) != self._key or self._cluster not in panel.clusters:
            return panel
        place = panel.clusters.index(self._cluster)
        rest = panel.take(np.delete(np.arange(len(panel.clusters)), place))
        return rest._replace(clusters=panel.clusters[:place] + panel.clusters[place + 1 :])


def is_measured(plan: StudyPlan, column: str) -> bool:
    """Whether a column holds values, and is no key."""
    return any(column in table.values for table in plan.outputs.values())


def far_out(values: np.ndarray) -> np.ndarray | None:
    """Of (unit, column), the values that lie far from the rest of their column. None if there are none.

    The rest are the two thirds that are nearest to the median, and far is three times their range.
    """
    if len(values) < 4:
        return None
    distances = np.abs(values - np.median(values, axis=0))
    nearest = distances.argsort(axis=0)[: len(values) - (len(values) - 1) // 3]
    width = np.ptp(np.take_along_axis(values, nearest, axis=0), axis=0)
    far = (distances > 3 * width) & (width > 0)
    return far if far.any() else None


def natural_range(values: np.ndarray) -> tuple[float, float]:
    """What is never negative is taken to stay so, and what is always a share to stay at most 1."""
    if values.min() < 0:
        return -np.inf, np.inf
    return 0.0, 1.0 if values.max() <= 1 else np.inf
