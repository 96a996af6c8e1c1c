"""The median of one arm and Hodges and Lehmann's shift between two, with their exact intervals.

Each is the middle of some numbers, and each end of its interval is one of those numbers. Which one follows
from the law of a rank test, so it holds whatever the shape of the values.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from ..errors import Incomplete
from .figure import Figure
from .intervals import POINT, Basis, Linear, NoInterval, Reach, Term, normal_quantile
from .sample import Sample
from .selection import Sampler
from .trace import refuse

MOST_PAIRS = 25_000_000
MOST_EXACT = 2500
"""Pairs of units. With more, the law of a rank sum is as good as normal."""


def median_of(sampler: Sampler, arm: str, other: str | None, paired: bool | None) -> Figure:
    """One arm's median, or how far it lies above another."""
    if other is None:
        return _middle(f"median of {sampler.label(arm)}", sampler.each(arm), apart=False)
    first, second = sampler.two(arm, other, paired)
    if paired is None:
        first, second = first.shared_with(second) or (first, second)
        paired = first.has_levels_of(second)
    return _middle(f"median shift of {sampler.label(f'{arm} - {other}')}", [first, second], apart=not paired)


def _middle(label: str, samples: Sequence[Sample], *, apart: bool) -> Figure:
    first = samples[0]
    if first.clustered or first.crossed or first.is_jackknifed:
        raise refuse(
            f"there is no {label}: its interval needs units that are independent, each with a value of "
            f"its own. Give a column, over the {first.axes[0].noun} alone."
        )
    sizes = tuple(len(sample.values) for sample in samples)
    if len(samples) == 2 and sizes[0] * sizes[1] > MOST_PAIRS:
        raise refuse(f"the {label} has over {MOST_PAIRS:,} pairs. Use `runs.compare`.")
    with np.errstate(invalid="ignore"):
        if len(samples) == 1:
            numbers = first.values
        elif apart:
            numbers = np.subtract.outer(first.values, samples[1].values).ravel()
        else:
            differences = first.values - samples[1].values
            numbers = np.add.outer(differences, differences)[np.triu_indices(sizes[0])] / 2
    if np.isnan(numbers).any():
        raise refuse(f"there is no {label}: both arms have infinite values", Incomplete)
    numbers = np.sort(numbers)
    value = float(numbers[(len(numbers) - 1) // 2 : len(numbers) // 2 + 1].mean())

    def reach(level: float) -> Reach:
        if all(sample.is_constant for sample in samples):
            return POINT
        if len(samples) == 1:
            outside = _sign_test_rank(sizes[0], level)
        else:
            outside = _rank_sum_rank(sizes if apart else sizes[:1], level)
        if not outside:
            raise NoInterval(f"{basis.words} are too few for even their whole range to reach {level:.0%}")
        return Reach(value - float(numbers[outside - 1]), float(numbers[-outside]) - value)

    basis = Basis(Linear(*(Term(1, sample, apart) for sample in samples)), reach)
    return Figure(label, value, slack=sum(sample.slack for sample in samples), basis=basis)


@lru_cache(maxsize=64)
def _sign_test_rank(size: int, level: float) -> int:
    """How many of the smallest values of a test's statistic it rejects, which is the rank of the low end."""
    from scipy.special import bdtr

    return int(np.count_nonzero(bdtr(np.arange(size), size, 0.5) <= (1 - level) / 2))


@lru_cache(maxsize=64)
def _rank_sum_rank(sizes: tuple[int, ...], level: float) -> int:
    """The same for Wilcoxon's signed ranks of some pairs or, with two sizes, for Mann and Whitney's U."""
    n, m = sizes[0], sizes[-1]
    paired = len(sizes) == 1
    most = n * (n + 1) // 2 if paired else n * m
    if most > MOST_EXACT:
        variance = most * (2 * n + 1) / 12 if paired else most * (n + m + 1) / 12
        return max(0, math.floor(most / 2 + 0.5 - normal_quantile(level) * math.sqrt(variance)))
    # ways[s] counts the arrangements with the statistic s: the coefficients of its generating function.
    ways = np.array([1] + [0] * most, dtype=object)
    for i in range(1, min(n, m) + 1):
        if paired:
            ways[i:] = ways[i:] + ways[:-i]
        else:
            step = max(n, m) + i
            ways[step:] = ways[step:] - ways[: max(0, len(ways) - step)]
            for start in range(i):
                ways[start::i] = ways[start::i].cumsum()
    return int(np.count_nonzero(ways.cumsum() / ways.sum() <= (1 - level) / 2 + 1e-12))
