"""Simple changes to the stored runs, as a rule reads them."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import lru_cache
from typing import Any, cast

import numpy as np

from ..errors import Incomplete
from ..rules.arrays import Arrays, Level, Panel, Query, table_of
from ..rules.arrays import Relay as Relay
from .roster import Units


class Changed(Relay):
    """The runs, with an amount added to what some queries give. Its shape is that of `by_unit`, or less."""

    def __init__(self, base: Arrays, amounts: Mapping[Query, Any]) -> None:
        super().__init__(base)
        self._amounts = amounts

    def _changed(self, query: Query, values: np.ndarray, amount: Any) -> np.ndarray:
        return values + amount

    def values(self, query: Query) -> np.ndarray:
        values = self.base.values(query)
        return self._changed(query, values, self._amounts[query]) if query in self._amounts else values

    def rows(self, query: Query) -> Sequence[np.ndarray]:
        runs = self.base.rows(query)
        if query not in self._amounts:
            return runs
        amounts = np.broadcast_to(self._amounts[query], len(runs))
        return [self._changed(query, run, amount) for run, amount in zip(runs, amounts, strict=True)]

    def panel(self, query: Query) -> Panel:
        panel = self.base.panel(query)
        if query not in self._amounts:
            return panel
        by_level = self._changed(query, panel.values.swapaxes(0, 1), self._amounts[query])
        return panel._replace(values=by_level.swapaxes(0, 1), trials=0)


class Watched(Relay):
    """Notes what a rule reads."""

    def __init__(self, base: Arrays, real: Arrays) -> None:
        super().__init__(base)
        self._real = real
        self.read: set[Query] = set()
        self.by_row = False
        """Whether it can tell which rows a unit has."""

    def values(self, query: Query) -> np.ndarray:
        values = self.base.values(query)
        self.read.add(query)
        return values

    def panel(self, query: Query) -> Panel:
        panel = self.base.panel(query)
        self.read.add(query)
        return panel

    def rows(self, query: Query) -> Sequence[np.ndarray]:
        self.by_row = True
        rows = self.base.rows(query)
        if any(query.column in table.values for table in self.plan.outputs.values()):
            self.read.add(query)
        return rows

    def levels(self, query: Query) -> tuple[Level, ...]:
        every = self._real.levels(query)
        self.by_row |= any(len(held) < len(every) for held in levels_by_unit(self._real, query))
        return self.base.levels(query)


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
