"""Allows for a question or a passage, not yet met, that goes wrong or right at every attempt.

Slips that are spread over many questions do not show that there is no such one. A data set of many questions
does not fail as a whole, though. So the unseen unit lies at the end of the range only if units often have all
their rows alike, and nearer the mean otherwise.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from .arrays import Panel, group_sums

OFTEN = 0.25
"""The share of units with all their rows alike, from which the units are taken to behave as questions do."""


class Span(NamedTuple):
    """The range of a number that comes from zeros and ones, and how much of it an unseen one may use."""

    lowest: float
    highest: float
    part_for_a_unit: float
    part_for_a_cluster: float

    @classmethod
    def of_flags(cls, panels: Iterable[Panel], lowest: float = 0, highest: float = 1) -> "Span":
        for_a_unit = for_a_cluster = 0.0
        for panel in panels:
            shares = panel.values.mean(axis=(0, *range(2, panel.values.ndim)))
            for_a_unit = max(for_a_unit, _part(shares))
            if len(panel.sizes) < len(shares):
                for_a_cluster = max(for_a_cluster, _part(group_sums(shares, panel.sizes) / panel.sizes))
        return cls(lowest, highest, for_a_unit, for_a_cluster)

    def less(self, other: "Span") -> "Span":
        """The span of a difference."""
        return Span(
            self.lowest - other.highest,
            self.highest - other.lowest,
            max(self.part_for_a_unit, other.part_for_a_unit),
            max(self.part_for_a_cluster, other.part_for_a_cluster),
        )

    def reach(self, values: np.ndarray, sizes: np.ndarray, level: float) -> tuple[float, float]:
        """How far the truth may lie below the mean of some units, and how far above."""
        mean = float(values.mean())
        kinds = [(values - mean, self.part_for_a_unit)]
        if self.part_for_a_cluster:
            kinds.append((group_sums(values - mean, sizes) / sizes.mean(), self.part_for_a_cluster))
        down = up = 0.0
        for deviations, part in kinds:
            if part:
                down = max(down, _reach_with_unseen(-deviations, part * (mean - self.lowest), level))
                up = max(up, _reach_with_unseen(deviations, part * (self.highest - mean), level))
        return down, up


def _part(shares: np.ndarray) -> float:
    alike = np.count_nonzero((shares == 0) | (shares == 1))
    # One alone may be a data set that is easy.
    return min(1.0, alike / len(shares) / OFTEN) if alike > 1 else 0.0


def _reach_with_unseen(deviations: np.ndarray, unseen: float, level: float) -> float:
    """How far above their mean the truth may lie, if a unit that none showed deviates by `unseen`.

    It is Gaffke's bound: a quantile of the mean of the units and the unseen one, under random weights. On
    zeros and ones that is Clopper and Pearson's. The quantile is Wilson and Hilferty's, from three moments.
    """
    from scipy.special import ndtri

    n = len(deviations) + 1
    centred = np.append(deviations, unseen) - unseen / n
    squares = centred * centred
    if not (variance := float(squares.sum()) / n / (n + 1)):
        return 0.0
    skew = 2 * float(squares @ centred) / n / (n + 1) / (n + 2) / variance**1.5
    step = float(ndtri((1 + level) / 2)) / 6 - skew / 36
    return unseen / n + math.sqrt(variance) * 2 * step * (3 + 3 * skew * step + (skew * step) ** 2)
