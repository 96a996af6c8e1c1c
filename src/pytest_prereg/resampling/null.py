"""Experiments in which the arms that an entry compares do not truly differ."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ..rules.arrays import Arrays, Panel, Query, table_of
from .axes import Axes, by_unit
from .draws import Draws
from .sequences import generator
from .simulated import Changed, Relay
from .simulation import Simulation

Rivals = Mapping[Query, tuple[str, ...]]
"""For a query, the arms of which the entry reads the same selection."""


class _Exchanged(Relay):
    """An experiment whose units are dealt anew among rival arms: within each unit, if all arms have it."""

    def __init__(self, base: Arrays, rivals: Rivals, index: int) -> None:
        super().__init__(base)
        self._rivals, self._index = rivals, index

    def _of_each(self, query: Query) -> list[Query]:
        return [query._replace(arm=arm) for arm in self._rivals[query]]

    def _donors(self, query: Query, size: int) -> np.ndarray:
        """For each of the units that the rivals share, the rival whose values the query's arm gets."""
        arms = self._rivals[query]
        lots = generator("exchange", self._index, *arms).random((len(arms), size))
        return lots.argsort(axis=0)[arms.index(query.arm)]

    def _places(self, query: Query) -> np.ndarray:
        """What the query's arm gets of all the rivals' units, laid end to end."""
        arms = self._rivals[query]
        units = [self.base.units(arm) for arm in arms]
        if len(set(units)) == 1:
            return self._donors(query, size := len(units[0])) * size + np.arange(size)
        ends = np.cumsum([len(arm_units) for arm_units in units])
        order = generator("exchange", self._index, *arms).permutation(ends[-1])
        return np.split(order, ends)[arms.index(query.arm)]

    def values(self, query: Query) -> np.ndarray:
        if query not in self._rivals:
            return self.base.values(query)
        return np.concatenate(list(map(self.base.values, self._of_each(query))))[self._places(query)]

    def rows(self, query: Query) -> Sequence[np.ndarray]:
        if query not in self._rivals:
            return self.base.rows(query)
        runs = [run for rival in self._of_each(query) for run in self.base.rows(rival)]
        return [runs[place] for place in self._places(query)]

    def panel(self, query: Query) -> Panel:
        panel = self.base.panel(query)
        if query not in self._rivals:
            return panel
        every = np.stack([self.base.panel(rival).values.swapaxes(0, 1) for rival in self._of_each(query)])
        donors = self._donors(query, len(panel.sizes)).repeat(panel.sizes)
        return panel._replace(values=every[donors, np.arange(len(donors))].swapaxes(0, 1))


class NoEffect:
    """An entry's pilot with the differences between arms taken out, and their noise left in.

    Arms are rivals where the entry reads the same rows of each. Rivals are shifted to a common mean, which is
    all that blends need. Units that are drawn whole would still show their arm by their shape, so they are
    also exchanged among the rivals. Flags, and values that an identity may tie together, are only exchanged.
    """

    def __init__(self, simulation: Simulation, axes: Axes) -> None:
        self._simulation, self._axes = simulation, axes
        plan, method = simulation.data.plan, simulation.method

        def selection(query: Query) -> Query:
            return query._replace(table=table_of(plan, query), arm="")

        self.criteria = [
            i
            for i, read in enumerate(method.read)
            if len({selection(query) for query in read}) < len({(selection(q), q.arm) for q in read})
        ]
        """Those that compare arms. For any other, having no effect means nothing."""
        alike: dict[Query, list[Query]] = {}
        for query in method.queries:
            alike.setdefault(selection(query), []).append(query)
        self._amounts: dict[Query, np.ndarray] = {}
        self._rivals: dict[Query, tuple[str, ...]] = {}
        for queries in alike.values():
            if len(arms := tuple(sorted({query.arm for query in queries}))) < 2:
                continue
            exchanged = self._can_exchange(queries)
            if exchanged:
                self._rivals |= dict.fromkeys(queries, arms)
            if not (exchanged and self._must_keep_its_values(queries[0])):
                self._level(queries)

    def _can_exchange(self, queries: Sequence[Query]) -> bool:
        axes, first = self._axes, queries[0]
        whole = self._simulation.method.recipe.whole
        if not (whole or any(axes.why_whole(query, axes.roster(query)) for query in queries)):
            return False
        if first.over is None:
            return True
        panels = [axes.data.panel(query) for query in queries]
        if len({(panel.clusters, panel.sizes.tobytes()) for panel in panels}) > 1:
            return False
        if not first.over.seeds:
            return True
        # An exchange of levels would halve what the seeds add, so it is kept for flags that are nearly
        # constant.
        seeds = {(axes.seeds.slots[q.arm], axes.seeds.made[q.arm] == axes.seeds.kept[q.arm]) for q in queries}
        return len(seeds) == 1 and all(kept for _, kept in seeds) and all(map(axes.is_flag, queries))

    def _must_keep_its_values(self, query: Query) -> bool:
        method = self._simulation.method
        if self._axes.is_flag(query) or (query.over and self._axes.is_binary(query)):
            return True
        return method.recipe.whole and len({read.column for read in method.queries}) > 1

    def _level(self, queries: Sequence[Query]) -> None:
        means = {}
        for query in queries:
            values = by_unit(self._axes.data, query)
            means[query] = values.mean(axis=(0, 1) if query.over else 0)
        common = np.mean(list(means.values()), axis=0)
        if np.isfinite(common).all():
            self._amounts |= {query: common - mean for query, mean in means.items()}

    def _shift(self, query: Query, values: np.ndarray) -> np.ndarray:
        return values + self._amounts[query] if query in self._amounts else values

    def experiments(self, draws: Draws, whole: bool) -> Iterator[Arrays]:
        levelled = Changed(self._axes.data, self._shift)
        batch = self._simulation.experiments(levelled, self._axes, draws, whole)
        for index, arrays in enumerate(batch, draws.start):
            yield _Exchanged(arrays, self._rivals, index) if self._rivals else arrays
