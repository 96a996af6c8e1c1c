"""Rearrangements of the real runs, which show what a rule's figures depend on."""

import zlib
from collections import defaultdict
from collections.abc import Sequence
from functools import cache

import numpy as np

from ..rules.arrays import Level, Query, Source
from ..rules.trace import ACTIVE, Trace
from .roster import Roster, Units
from .simulated import Blended, Blends, Relay, Renamed, levels_by_unit


class Watched(Relay):
    """Notes what each criterion reads."""

    def __init__(self, base: Source) -> None:
        super().__init__(base)
        self.read: dict[Trace | None, dict[Query, None]] = defaultdict(dict)
        self.by_row = False

    def values(self, query: Query) -> np.ndarray:
        self.read[ACTIVE.get()][query] = None
        return self.base.values(query)

    def rows(self, query: Query) -> Sequence[np.ndarray]:
        self.read[ACTIVE.get()][query] = None
        self.by_row = True
        return self.base.rows(query)

    def levels(self, query: Query) -> tuple[Level, ...]:
        levels, by_unit = self.base.levels(query), levels_by_unit(self.base, query)  # type: ignore[arg-type]
        self.by_row |= any(len(held) < len(levels) for held in by_unit)
        return levels


def _kept_groups(roster: Roster, arm: str) -> list[tuple[Units, np.ndarray]]:
    """Each group's kept runs, and their places among the arm's."""
    places = {unit: i for i, unit in enumerate(roster.kept[arm])}
    groups = (tuple(unit for unit in group.members if unit in places) for group in roster.groups[arm])
    return [(units, np.array([places[unit] for unit in units])) for units in groups if units]


def relabelled(base: Source, roster: Roster) -> Source:
    """Each unit has the run of the one before it in its group."""

    def places(arm: str) -> np.ndarray:
        moved = np.arange(len(roster.kept[arm]))
        for _, group in _kept_groups(roster, arm):
            moved[group] = np.roll(group, 1)
        return moved

    return Renamed(base, places, roster.kept)


def rotations(base: Source, roster: Roster, number: int, stretch: float) -> list[Source]:
    """The runs with their spread stretched, and then `number` blends with the same means and covariances."""

    @cache
    def turns(units: Units) -> np.ndarray:
        size = len(units)
        rng = np.random.default_rng(zlib.crc32(repr(units).encode()))
        basis = np.linalg.svd(np.ones((1, size)))[2][1:]  # of the deviations from a mean
        q, r = np.linalg.qr(rng.standard_normal((number, size - 1, size - 1)))
        q = np.concatenate([[np.eye(size - 1)], q * np.sign(np.diagonal(r, axis1=1, axis2=2))[:, None]])
        return 1 / size + stretch * basis.T @ q @ basis

    @cache
    def weights(arm: str) -> np.ndarray:
        size = len(roster.kept[arm])
        whole = np.zeros((number + 1, size, size))
        for units, group in _kept_groups(roster, arm):
            whole[:, group[:, None], group] = turns(units)
        return whole

    batch = Blends(base, base.units, weights)
    return [Blended(batch, index) for index in range(number + 1)]
