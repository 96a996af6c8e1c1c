"""One arm's values behind a figure, and the ways in which another experiment would differ from them."""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..plan.schema import StudyPlan
from .arrays import NUMBERS, Filters, Over, Panel, Scale, group_sums
from .jackknife import Statistic
from .ties import rounding

_FEW = 256
"""Up to this many values are summed exactly.

Beyond, numpy's pairwise sum is far quicker, and close enough.
"""


def places_of(units: Iterable[Hashable]) -> dict[tuple[Hashable, int], int]:
    """Where each unit stands. A resample may hold a unit twice, and then it makes two pairs."""
    seen: dict[Hashable, int] = {}
    places = {}
    for place, unit in enumerate(units):
        seen[unit] = seen.get(unit, 0) + 1
        places[unit, seen[unit]] = place
    return places


def shared_places(units: Sequence[Hashable], others: Sequence[Hashable]) -> tuple[list[int], list[int]]:
    first, second = places_of(units), places_of(others)
    shared = [unit for unit in first if unit in second]
    return [first[unit] for unit in shared], [second[unit] for unit in shared]


class Axis(NamedTuple):
    """Things that another experiment would draw anew, each independently: seeds, data sets or passages."""

    noun: str
    names: tuple[Hashable, ...]
    pulls: np.ndarray
    """How far each moves the mean, scaled so that their squares add up to its variance."""
    freedom: float


def _axis(
    noun: str, names: tuple[Hashable, ...], deviations: np.ndarray, sizes: np.ndarray | None = None
) -> Axis:
    n = len(names)
    if n < 2:
        return Axis(noun, names, np.zeros(n), 0)
    if sizes is None or n == len(deviations):
        return Axis(noun, names, deviations / math.sqrt(n * (n - 1)), n - 1)
    # The jackknife: how far the mean moves without each cluster. A few large clusters leave less freedom
    # than their number says, so that goes by Kish's effective number.
    moves = group_sums(deviations, sizes) / (len(deviations) - sizes)
    return Axis(noun, names, moves * math.sqrt((n - 1) / n), max(1.0, _effective_number(sizes) - 1))


def _effective_number(sizes: np.ndarray) -> float:
    return float(sizes.sum()) ** 2 / float(sizes @ sizes)


class Origin(NamedTuple):
    """Where a sample's numbers come from."""

    measure: str | Callable[..., Any] | None
    """A column, or a rule's function. None if a method of `stats` derived them."""
    where: Filters = ()


DERIVED = Origin(None)


class Sample:
    """One number for each unit of an arm.

    A unit is one of the plan's seeds or items, unless the claim is `over` a key. Then it is a level of that
    key, and `panel` tells its cluster and, if the seeds vary too, its value under each seed.
    """

    most_freedom = math.inf
    """A limit on its degrees of freedom, where its values were made from fewer than its units."""

    def __init__(
        self,
        arm: str,
        cells: np.ndarray,
        plan: StudyPlan,
        seeds: Callable[[], tuple[Any, ...]],
        over: Over | None = None,
        panel: Panel | None = None,
        origin: Origin = DERIVED,
        scale: Callable[[], Scale] = lambda: NUMBERS,
    ) -> None:
        self.arm, self._plan, self._seeds, self.over, self.panel = arm, plan, seeds, over, panel
        self.origin, self._scale = origin, scale
        self.cells = cells
        """Seeds × levels where both vary, and otherwise the same as `values`."""
        self.values: np.ndarray = cells if cells.ndim == 1 else cells.mean(axis=0)
        self.size: float
        """Of the largest value, which sets how much of a spread may be only rounding."""
        if len(self.values) <= _FEW:
            numbers = self.values.tolist()
            self.mean, self.size = math.fsum(numbers) / len(numbers), max(map(abs, numbers))
        else:
            self.mean, self.size = float(self.values.mean()), float(np.abs(self.values).max())

    @classmethod
    def of_panel(
        cls,
        arm: str,
        plan: StudyPlan,
        over: Over,
        panel: Panel,
        origin: Origin = DERIVED,
        scale: Callable[[], Scale] = lambda: NUMBERS,
    ) -> "Sample":
        cells = panel.values if over.seeds else panel.values[0]
        return cls(arm, cells, plan, lambda: panel.seeds, over, panel, origin, scale)

    def holding(
        self, cells: np.ndarray, origin: Origin = DERIVED, scale: Callable[[], Scale] = lambda: NUMBERS
    ) -> "Sample":
        """The same units with other numbers, such as their ranks."""
        panel = self.panel and self.panel._replace(values=np.atleast_2d(cells), trials=0)
        return Sample(self.arm, cells, self._plan, self._seeds, self.over, panel, origin, scale)

    @property
    def unit_name(self) -> str:
        """What the plan calls its seeds or items."""
        return self._plan.unit_name

    @property
    def noun(self) -> str:
        """What one unit is."""
        return self.over.key if self.over else self.unit_name

    @property
    def units(self) -> tuple[Any, ...]:
        return self.panel.levels if self.panel else self._seeds()

    @property
    def crossed(self) -> bool:
        return self.cells.ndim > 1

    @property
    def clustered(self) -> bool:
        return self.panel is not None and len(self.panel.clusters) < len(self.panel.levels)

    @property
    def slack(self) -> float:
        """The most that rounding can have moved the mean."""
        return rounding(self.size)

    @cached_property
    def scale(self) -> Scale:
        return self._scale()

    @property
    def is_of_trials(self) -> bool:
        """Whether its values are flags or grades, and a unit may lie anywhere in their range."""
        return self.scale.kind.is_trial and self.scale.trials == 1

    @property
    def is_of_single_flags(self) -> bool:
        """Whether each independent unit is one 0 or 1."""
        return self.scale.kind.name == "flag" and self.scale.single and not (self.clustered or self.crossed)

    @property
    def is_constant(self) -> bool:
        """Whether it is free of noise. A constant that differs from unit to unit counts as a number."""
        if self.scale.kind.name != "constant" or not math.isfinite(self.size):
            return False
        return np.ptp(self.cells) == 0 and (self.over is None or len(self.values) > 1)

    @property
    def is_jackknifed(self) -> bool:
        """Whether its values are the pseudo-values of a statistic, of which only sums mean anything."""
        return isinstance(self.origin.measure, Statistic)

    def by_cluster(self, values: np.ndarray) -> np.ndarray:
        """Sums, within each cluster, of an array that has the units as its first axis."""
        if self.panel is None or not self.clustered:
            return values
        return group_sums(values, self.panel.sizes)

    @property
    def cluster_values(self) -> np.ndarray:
        """One independent value for each cluster. Together they have the sample's mean, and its error."""
        if not self.clustered:
            return self.values
        pulls = self.axes[0].pulls
        return self.mean + (pulls - pulls.mean()) * math.sqrt(len(pulls) * (len(pulls) - 1))

    @cached_property
    def axes(self) -> list[Axis]:
        axes = self._axes()
        if self.most_freedom == math.inf:
            return axes
        return [axis._replace(freedom=min(axis.freedom, self.most_freedom)) for axis in axes]

    def _axes(self) -> list[Axis]:
        deviations = self.values - self.mean
        if self.over is None or self.panel is None:
            return [_axis(self.unit_name, self.units, deviations)]
        axes = [_axis(self.over.clusters or self.over.key, self.panel.clusters, deviations, self.panel.sizes)]
        if self.crossed:
            axes.append(_axis(self.unit_name, self.panel.seeds, self.cells.mean(axis=1) - self.mean))
        return axes

    @property
    def cell_pulls(self) -> np.ndarray:
        """Clusters × seeds.

        The pulls that are left once those of each cluster and each seed are taken out.
        """
        assert self.panel
        seeds, clusters = len(self.cells), len(self.panel.sizes)
        left = self.cells - self.values - self.cells.mean(axis=1, keepdims=True) + self.mean
        moves = self.by_cluster(left.T) / (len(self.values) - self.panel.sizes[:, None])
        return moves * math.sqrt((clusters - 1) / clusters / (seeds * (seeds - 1)))

    def has_levels_of(self, other: "Sample") -> bool:
        """Whether two samples have the same units, in the same order and clusters."""
        if self.panel is None or other.panel is None:
            return self.units == other.units
        return self.panel.has_levels_of(other.panel)

    def lines_up_with(self, other: "Sample") -> bool:
        """Whether two samples pair cell by cell."""
        return self.has_levels_of(other) and (not self.crossed or self._seeds() == other._seeds())

    def shared_with(self, other: "Sample") -> tuple["Sample", "Sample"] | None:
        """Both samples on the units that both have, or None if there are none."""
        if self.lines_up_with(other):
            return self, other
        units, other_units = shared_places(self._full_names(), other._full_names())
        seeds, other_seeds = shared_places(self._seeds(), other._seeds()) if self.crossed else ([0], [0])
        if not units or not seeds:
            return None
        return self._part(seeds, units), other._part(other_seeds, other_units)

    def _full_names(self) -> Sequence[Hashable]:
        if self.panel is None:
            return self.units
        clusters = np.repeat(np.array(self.panel.clusters, dtype=object), self.panel.sizes)
        return list(zip(clusters.tolist(), self.panel.levels, strict=True))

    def _part(self, seeds: list[int], places: list[int]) -> "Sample":
        units = tuple(map(self.units.__getitem__, places))
        if self.over is None or (panel := self.panel) is None:
            return Sample(
                self.arm, self.cells[places], self._plan, lambda: units, None, None, self.origin, self._scale
            )
        cluster_of_unit = np.repeat(np.arange(len(panel.sizes)), panel.sizes)[places]
        starts = np.flatnonzero(np.diff(cluster_of_unit, prepend=-1))
        panel = panel._replace(
            values=panel.values[np.ix_(seeds, places)],
            seeds=tuple(panel.seeds[seed] for seed in seeds) if self.crossed else (),
            levels=units,
            clusters=tuple(panel.clusters[cluster] for cluster in cluster_of_unit[starts]),
            sizes=np.diff(starts, append=len(places)),
        )
        return Sample.of_panel(self.arm, self._plan, self.over, panel, self.origin, self._scale)
