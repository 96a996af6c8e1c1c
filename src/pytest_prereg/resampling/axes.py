"""What a new experiment would draw anew: the plan's units and, under `over`, the levels of a key."""

import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from ..errors import PreregError
from ..rules.arrays import Arrays, Data, Query, all_flags, group_sums, table_of
from .roster import Roster, evenly

MOST_BLENDED = 100
"""Blends cost the square of the number of units, and with this many they gain little."""
MOST_WEIGHTS = 50_000
"""In one arm of one experiment: its new units times its real ones. More would take too much memory."""
RARE = 30
"""With fewer zeros or ones than this, a blend of seeds could take a proportion past 0 or 1."""


def by_unit(arrays: Arrays, query: Query) -> np.ndarray:
    """What a query reads, with the units or the levels that it is over as the first axis."""
    if query.over is None:
        return arrays.values(query)
    return arrays.panel(query).values.swapaxes(0, 1)


def cluster_means(arrays: Arrays, query: Query) -> np.ndarray:
    """One number for each unit of a query's roster."""
    values = by_unit(arrays, query)
    means = values.reshape(len(values), -1).mean(axis=1)
    if query.over is None:
        return means
    sizes = arrays.panel(query).sizes
    return group_sums(means, sizes) / sizes


@dataclass(frozen=True, eq=False)
class Axes:
    """The rosters of one entry's experiments, and the kinds of value that its queries read.

    A query is over the plan's units, for which there is one roster, or over the levels of a key. These have a
    roster for each selection of rows, in which a unit is a cluster, or a level where there are no clusters.
    Selections with the same clusters share a roster, and so are drawn together. Everything here is judged
    on the real runs, so it is the same whichever branch of a rule asks.
    """

    data: Data
    seeds: Roster
    sizes: Mapping[str, int] = field(default_factory=dict)
    """How many levels or clusters to draw, by their key, if not as many as there are."""
    _rosters: dict[Any, Roster] = field(default_factory=dict, init=False)
    _kinds: dict[Any, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, data: Data) -> Self:
        made, kept = {}, {}
        for arm, units in data.run_set.units.items():
            with suppress(PreregError):  # a rule that reads this arm hears of it from `data`
                kept[arm] = data.units(arm)
                # At a look, `data` has only the first of the set's units.
                counted = {*kept[arm], *(excluded.key.unit for excluded in data.excluded(arm))}
                made[arm] = tuple(unit for unit in units if unit in counted)
        return cls(data, Roster.repeating("", made, kept))

    def without_exclusions(self) -> Self:
        """The axes of an experiment that has only the kept runs, and loses none."""
        roster = Roster.repeating("", self.seeds.kept, self.seeds.kept)
        return replace(self, seeds=roster.pairing(self.seeds.paired) if self.seeds.paired else roster)

    def noun(self, query: Query) -> str:
        """What a query's roster counts."""
        if query.over is None:
            return self.data.plan.unit_name
        return query.over.clusters or query.over.key

    def roster(self, query: Query) -> Roster:
        if query.over is None:
            return self.seeds
        if query not in self._rosters:
            self._rosters[query] = self._level_roster(query)
        return self._rosters[query]

    def _level_roster(self, query: Query) -> Roster:
        self.data.panel(query)  # refuses what the query's own arm cannot answer
        clusters = {}
        for arm in self.data.run_set.units:
            with suppress(PreregError):
                clusters[arm] = self.data.panel(query._replace(arm=arm)).clusters
        noun = self.noun(query)
        identity = noun, tuple(clusters.items())
        if identity not in self._rosters:
            every = sorted(set().union(*clusters.values()))
            roster = Roster.repeating(f"{noun} {zlib.crc32(repr(every).encode())}", clusters, clusters)
            if len(set(clusters.values())) > 1:
                roster = roster.pairing(clusters)
            if noun in self.sizes:
                roster = roster.resized(evenly(clusters, self.sizes[noun]))
            self._rosters[identity] = roster
        return self._rosters[identity]

    def is_binary(self, query: Query) -> bool:
        """Whether the query's column holds only 0 and 1, in every row of every arm."""
        if query.over and not self.data.panel(query).trials:
            return False
        table = table_of(self.data.plan, query, keys=True)
        if (table, query.column) not in self._kinds:
            binary = query.column in self.data.plan.outputs[table].values
            for arm in self.seeds.kept:
                if not binary:
                    break
                with suppress(PreregError):
                    rows = self.data.rows(Query(table, (), query.column, arm))
                    binary = all_flags(rows[0]) and all_flags(np.concatenate(rows))
            self._kinds[table, query.column] = binary
        return bool(self._kinds[table, query.column])

    def is_flag(self, query: Query) -> bool:
        """Whether each unit gives a 0 or a 1, so that an arm's mean is a proportion."""
        if query not in self._kinds:
            flag = self.is_binary(query) and all_flags(values := by_unit(self.data, query))
            if flag and query.over and query.over.seeds:
                flag = min(values.sum(), values.size - values.sum()) < RARE
            self._kinds[query] = flag
        return bool(self._kinds[query])

    def why_whole(self, query: Query, roster: Roster) -> str | None:
        """Why a query's units along `roster` cannot be blended, whatever a rule does with them."""
        if self.is_flag(query):
            return f"{query.column} is 0 or 1"
        if not np.isfinite(by_unit(self.data, query)).all():
            return f"{query.column} holds +inf"
        if len(roster.real_families[query.arm].units) > MOST_BLENDED:
            return f"it has over {MOST_BLENDED} units"
        if len(roster.real_families[query.arm].units) * len(roster.slots[query.arm]) > MOST_WEIGHTS:
            return "the experiment is too large to blend"
        if query.over and roster is not self.seeds:
            if query.over.clusters:
                return f"each {query.over.clusters} is a cluster"
            if self.is_binary(query):
                return f"{query.column} is 0 or 1"
        return None
