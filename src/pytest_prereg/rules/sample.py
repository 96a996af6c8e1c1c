"""One arm's values behind a figure, and the ways in which another experiment would differ from them."""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .arrays import NUMBERS, Filters, Over, Panel, Scale, group_sums
from .jackknife import Statistic
from .ties import rounding

_FEW = 256
"""Up to this many values are summed exactly. Beyond, numpy's pairwise sum is quicker, and close enough."""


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


class Origin(NamedTuple):
    """Where a sample's numbers come from."""

    measure: str | Callable[..., Any] | None = None
    """A column, or a rule's function. None if a method of `stats` derived them."""
    where: Filters = ()


@dataclass(eq=False)
class Sample:
    """One number for each unit of an arm.

    A unit is one of the plan's seeds or items, unless the claim is `over` a key. Then it is a level of that
    key, and `panel` tells its cluster and, if the seeds vary too, its value under each seed.
    """

    arm: str
    cells: np.ndarray
    """Seeds × levels where both vary, and otherwise the same as `values`."""
    units: tuple[Any, ...]
    unit_name: str
    """What the plan calls its seeds or items."""
    over: Over | None
    panel: Panel | None
    origin: Origin
    find_scale: Callable[[], Scale]
    most_freedom: float = math.inf
    """A limit on its degrees of freedom, where its values were made from fewer than its units."""

    def __post_init__(self) -> None:
        self.crossed = self.cells.ndim > 1
        self.values: np.ndarray = self.cells.mean(axis=0) if self.crossed else self.cells
        # The size of the largest value sets how much of a spread may be only rounding.
        if len(self.values) <= _FEW:
            numbers = self.values.tolist()
            self.mean, self.size = math.fsum(numbers) / len(numbers), float(max(max(numbers), -min(numbers)))
        else:
            self.mean, self.size = float(self.values.mean()), float(np.abs(self.values).max())

    def holding(self, cells: np.ndarray, scale: Scale = NUMBERS) -> "Sample":
        """The same units with other numbers, such as their ranks."""
        panel = self.panel and self.panel._replace(values=np.atleast_2d(cells), trials=0)
        return Sample(self.arm, cells, self.units, self.unit_name, self.over, panel, Origin(), lambda: scale)

    @property
    def noun(self) -> str:
        """What one unit is."""
        return self.over.key if self.over else self.unit_name

    @property
    def clustered(self) -> bool:
        return self.panel is not None and len(self.panel.clusters) < len(self.units)

    @property
    def slack(self) -> float:
        """The most that rounding can have moved the mean."""
        return rounding(self.size)

    @cached_property
    def scale(self) -> Scale:
        return self.find_scale()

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
        return group_sums(values, self.panel.sizes) if self.panel and self.clustered else values

    @property
    def cluster_values(self) -> np.ndarray:
        """One independent value for each cluster. Together they have the sample's mean, and its error."""
        if not self.clustered:
            return self.values
        pulls = self.axes[0].pulls
        return self.mean + (pulls - pulls.mean()) * math.sqrt(len(pulls) * (len(pulls) - 1))

    @cached_property
    def axes(self) -> list[Axis]:
        """That of its units or their clusters and, if they vary too, that of its seeds."""
        if not (self.over and self.panel):
            return [self._axis(self.unit_name, self.units, self.values)]
        axes = [self._axis(self.over.clusters or self.over.key, self.panel.clusters, self.values)]
        if self.crossed:
            axes.append(self._axis(self.unit_name, self.panel.seeds, self.cells.mean(axis=1)))
        return axes

    def _axis(self, noun: str, names: tuple[Hashable, ...], values: np.ndarray) -> Axis:
        n, deviations = len(names), values - self.mean
        if n < 2:
            return Axis(noun, names, np.zeros(n), 0)
        if n == len(values) or not self.panel:
            return Axis(noun, names, deviations / math.sqrt(n * (n - 1)), min(n - 1, self.most_freedom))
        # The jackknife: how far the mean moves without each cluster. A few large clusters leave less freedom
        # than their number says, so that goes by Kish's effective number.
        sizes = self.panel.sizes
        moves = group_sums(deviations, sizes) / (len(values) - sizes)
        freedom = max(1.0, len(values) ** 2 / float(sizes @ sizes) - 1)
        return Axis(noun, names, moves * math.sqrt((n - 1) / n), min(freedom, self.most_freedom))

    @property
    def cell_pulls(self) -> np.ndarray:
        """Clusters × seeds: the pulls that are left once those of each cluster and each seed are gone."""
        assert self.panel
        seeds, clusters = len(self.cells), len(self.panel.sizes)
        left = self.cells - self.values - self.cells.mean(axis=1, keepdims=True) + self.mean
        moves = self.by_cluster(left.T) / (len(self.values) - self.panel.sizes[:, None])
        return moves * math.sqrt((clusters - 1) / clusters / (seeds * (seeds - 1)))

    @property
    def _seeds(self) -> tuple[Any, ...]:
        """The seeds or items along the first axis of its cells. It has none if they were averaged."""
        return self.panel.seeds if self.panel else self.units

    def has_levels_of(self, other: "Sample") -> bool:
        """Whether two samples have the same units, in the same order and clusters."""
        if self.panel is None or other.panel is None:
            return self.units == other.units
        return self.panel.has_levels_of(other.panel)

    def lines_up_with(self, other: "Sample") -> bool:
        """Whether two samples pair cell by cell."""
        return self.has_levels_of(other) and self._seeds == other._seeds

    def shared_with(self, other: "Sample") -> tuple["Sample", "Sample"] | None:
        """Both samples on the seeds or items that both have, or None if there are none.

        The levels of a key need no such step, since the arrays gave only those that both have.
        """
        if self.lines_up_with(other):
            return self, other
        places, other_places = shared_places(self._seeds, other._seeds)
        if not places or (self.panel and not self.has_levels_of(other)):
            return None
        return self._part(places), other._part(other_places)

    def _part(self, places: list[int]) -> "Sample":
        cells, seeds = self.cells[places], tuple(self._seeds[place] for place in places)
        if self.panel is None:
            return replace(self, cells=cells, units=seeds)
        return replace(self, cells=cells, panel=self.panel._replace(values=cells, seeds=seeds))


def independent(samples: Sequence[Sample], *, paired: bool) -> dict[str, Sample]:
    """By name, the samples that vary independently: each arm's, or that of the pairs' differences."""
    if paired:
        return {"the pairing": samples[0].holding(samples[0].cells - samples[1].cells)}
    return {sample.arm: sample for sample in samples}
