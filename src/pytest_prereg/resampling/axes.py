"""What a new experiment would draw anew: the plan's units and, under `over`, the levels of a key."""

import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from ..errors import PreregError
from ..plan.kinds import FLAG
from ..rules.arrays import Arrays, Query, all_flags
from ..rules.data import Data, remembered
from .roster import Roster, Units, evenly

MANY = 20
"""More units than this show the shape of their own distribution, which need not be normal."""
RARE = 30
"""With fewer zeros or ones than this, a normal distribution of seeds could take a share past 0 or 1."""


def by_unit(arrays: Arrays, query: Query) -> np.ndarray:
    """What a query reads, with the units or the levels that it is over as the first axis."""
    if query.over is None:
        return arrays.values(query)
    return arrays.panel(query).values.swapaxes(0, 1)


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
    _answers: dict[Any, Any] = field(default_factory=dict, init=False)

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

    def noun(self, query: Query) -> str:
        """What a query's roster counts."""
        if query.over is None:
            return self.data.plan.unit_name
        return query.over.clusters or query.over.key

    @remembered
    def roster(self, query: Query) -> Roster:
        if query.over is None:
            return self.seeds
        self.data.panel(query)  # refuses what the query's own arm cannot answer
        clusters = {}
        for arm in self.data.run_set.units:
            with suppress(PreregError):
                clusters[arm] = self.data.panel(query._replace(arm=arm)).clusters
        return self._level_roster(self.noun(query), tuple(clusters.items()))

    @remembered
    def _level_roster(self, noun: str, by_arm: tuple[tuple[str, Units], ...]) -> Roster:
        clusters = dict(by_arm)
        every = sorted(set().union(*clusters.values()))
        roster = Roster.repeating(f"{noun} {zlib.crc32(repr(every).encode())}", clusters, clusters)
        if len(set(clusters.values())) > 1:
            roster = roster.pairing(clusters)
        return roster.resized(evenly(clusters, self.sizes[noun])) if noun in self.sizes else roster

    def within_range(self, query: Query, values: np.ndarray) -> np.ndarray:
        """The values, kept to the range of a declared kind or of flags."""
        scale = self.data.scale(query)
        bounded = scale.kind.lowest > -np.inf and (scale.declared or self.is_flag(query))
        return values.clip(*scale.ends) if bounded else values

    def holds_flags(self, query: Query) -> bool:
        """Whether its column is one of flags. An arm at 0 or 1 makes it none, if another has other values."""
        kinds = set()
        for arm in self.seeds.kept:
            with suppress(PreregError):
                kinds.add(self.data.scale(query._replace(arm=arm, alongside=())).kind)
        return kinds == {FLAG}

    @remembered
    def is_flag(self, query: Query) -> bool:
        """Whether each unit gives a 0 or a 1, so that an arm's mean is a proportion."""
        if not (self.data.plan.tables_with(query.column, None) and self.holds_flags(query)):
            return False
        values = by_unit(self.data, query)
        crossed = query.over and query.over.seeds
        return all_flags(values) and (not crossed or min(values.sum(), values.size - values.sum()) < RARE)

    @remembered
    def why_whole(self, query: Query, roster: Roster) -> str | None:
        """Why a query's units along `roster` must be drawn whole, whatever a rule does with them."""
        of_levels = query.over if roster is not self.seeds else None
        if self.is_flag(query) or (of_levels and self.data.panel(query).trials):
            return f"{query.column} is 0 or 1"
        if of_levels and of_levels.clusters:
            return f"each {of_levels.clusters} is a cluster"
        if not np.isfinite(by_unit(self.data, query)).all():
            return f"{query.column} holds +inf"
        if len(roster.kept[query.arm]) > MANY:
            return f"it has over {MANY} units"
        return None
