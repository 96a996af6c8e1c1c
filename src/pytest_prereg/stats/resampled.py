"""Permutation tests, bootstrap intervals and the interquartile mean.

Values are sorted first, so that no result depends on the order of rows or the names of units.
"""

import math
from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from ..errors import Incomplete, RuleError
from ..rules.arguments import Runs
from ..rules.figure import Figure, rounding
from ..rules.trace import refuse
from . import designs
from .samples import ALTERNATIVES, Alternative, Interval, Measure, Samples, checked, confidence, one_of, sided
from .student import standard_error

RESAMPLES = 9999
TRIMS: dict[str, Callable[[int], int]] = {
    "mean": lambda size: 0,
    "iqm": lambda size: size // 4,
    "median": lambda size: (size - 1) // 2,
}
"""Each statistic is a mean with this many values cut from either end."""
METHODS = ("expanded", "percentile", "bca")


def _sorted(samples: Samples, resamples: int) -> list[np.ndarray]:
    if type(resamples) is not int or not 999 <= resamples <= 1_000_000:
        raise refuse(RuleError(f"resamples is a whole number from 999 to 1,000,000, not {resamples!r:.60}."))
    groups = [np.sort(values) for values in samples.groups.values()]
    if (units := sum(map(len, groups))) * resamples > designs.MAX_WEIGHTS:
        raise refuse(
            RuleError(
                f"{resamples:,} resamples of {units:,} units are over the limit of {designs.MAX_WEIGHTS:,} "
                "values. Take fewer, or a t test, which is accurate with this many units."
            )
        )
    return groups


def permutation(
    runs: Runs,
    column: Measure,
    arm: str,
    other: str,
    *,
    paired: bool = False,
    alternative: Alternative = "two-sided",
    resamples: int = RESAMPLES,
) -> Figure:
    """The p-value of a difference in means, by exchanging the arms' units: exact, if `resamples` allows."""
    one_of("alternative", alternative, ALTERNATIVES)
    samples = Samples("permutation test", runs, column, arm, other, paired=paired)
    groups = _sorted(samples, resamples)
    if abs(samples.estimate.value) <= samples.estimate.slack:
        samples.require_spread()
    # One of the arms always leads, so that naming them the other way round gives the same p-value.
    if paired:
        turned = samples.estimate.value < 0
        values = np.sort(-groups[0]) if turned else groups[0]
        (design, exact), seen = designs.flips(len(values), resamples), values.sum()
    else:
        turned = groups[1].tolist() < groups[0].tolist()
        values = np.sort(np.concatenate(groups))
        lead, middle = groups[turned], values[len(values) // 2]
        values, seen = values - middle, (lead - middle).sum()
        design, exact = designs.splits(len(values), len(lead), resamples)
    null = designs.sums(design, values)
    tie = rounding(samples.size) * len(values)
    own = 0 if exact else 1  # the real split is one of the ways, so no p-value is 0
    less, greater = (
        (np.count_nonzero(tail) + own) / (len(null) + own)
        for tail in (null <= seen + tie, null >= seen - tie)
    )
    p = sided(alternative, *((greater, less) if turned else (less, greater)))
    return samples.figure(f"p (permutation test, {alternative})", p)


def _trimmed(values: np.ndarray, trim: int) -> float:
    kept = values[trim : len(values) - trim].tolist()
    return math.fsum(kept) / len(kept)


def iqm(runs: Runs, column: Measure, arm: str) -> Figure:
    """The interquartile mean: that of the units left when a quarter, rounded down, is cut from either end."""
    runs, name = checked(runs, column)
    mean = runs.mean(name, arm)
    values = np.sort(mean.samples[arm])
    if not (trim := TRIMS["iqm"](len(values))):
        reason = f"it needs 4 {runs._source.plan.unit_name}s, and {arm} has {len(values)}"
        raise refuse(Incomplete(f"no interquartile mean for {mean.label}: {reason}"))
    slack = rounding(float(np.abs(values[trim:-trim]).max()))
    return Figure(f"IQM of {mean.label}", _trimmed(values, trim), slack=slack)


def bootstrap(
    runs: Runs,
    column: Measure,
    arm: str,
    other: str | None = None,
    *,
    paired: bool = False,
    statistic: Literal["mean", "iqm", "median"] = "mean",
    level: float = 0.95,
    method: Literal["expanded", "percentile", "bca"] = "expanded",
    resamples: int = RESAMPLES,
) -> Interval:
    """An interval for an arm's statistic, its lead over another's or, paired, that of the differences.

    `expanded` is the percentile interval, widened as Student's t widens the normal one.
    """
    one_of("statistic", statistic, list(TRIMS))
    one_of("method", method, METHODS)
    tail = (1 - confidence(level)) / 2
    samples = Samples("bootstrap interval", runs, column, arm, other, paired=paired)
    groups = _sorted(samples, resamples)
    if tail * (resamples + 1) < 10:
        raise refuse(RuleError(f"a level of {level:g} needs {math.ceil(10 / tail):,} resamples or more."))
    samples.require(4 if statistic == "iqm" or len(groups) > 1 else 2)
    # No resample leaves the range of the values, and the truth lies above that range one time in `ways`.
    sizes = [len(values) for values in groups]
    ways = 2 ** sizes[0] if len(sizes) == 1 else math.comb(sum(sizes), sizes[0])
    if ways < 1 / tail:
        counts = " and ".join(map(str, sizes))
        raise samples.none(
            f"{counts} {samples.unit}s are too few for any to reach {level:.0%}. Use a t interval"
        )
    samples.require_spread()

    trim_of = TRIMS[statistic]
    estimate, draws = 0.0, np.zeros(resamples)
    for stream, (sign, values) in enumerate(zip((1, -1), groups, strict=False)):
        trim = trim_of(size := len(values))
        centre = _trimmed(values, trim)
        estimate += sign * centre
        draws += designs.sums(designs.redraws(size, trim, resamples, stream), values - centre) * (
            sign / (size - 2 * trim)
        )
    draws.sort()
    tie = rounding(samples.size)
    reach = _reach(samples, tail) if method == "expanded" else 0.0
    if method == "bca":
        shares = _bca(groups, trim_of, draws, tail, tie)
    else:
        tail = math.erfc(reach / math.sqrt(2)) / 2 if reach else tail
        shares = np.array([tail, 1 - tail])
    low, high = np.interp(shares * (resamples - 1), np.arange(resamples), draws).tolist()
    if not high - low > tie:
        raise samples.none(f"too many {samples.unit}s give the same, so the resamples show no spread")
    # Resamples of a few values have short tails, and may stop before the t interval does.
    least = reach * float((draws / samples.size).std()) * samples.size
    low, high = (min(low, -least), max(high, least)) if reach else (low, high)
    kind = "bootstrap interval" + f" ({method})" * (method != "expanded")
    return samples.interval(
        f"{kind} of the {statistic.replace('iqm', 'IQM')}", level, estimate + low, estimate + high
    )


def _reach(samples: Samples, tail: float) -> float:
    """How far the t interval reaches, in standard deviations of the resamples."""
    from scipy.special import stdtrit

    error, freedom = standard_error(samples)
    # A resample's spread divides by n, not n - 1, and so is too narrow.
    narrow = math.sqrt(sum((values / error).var() / len(values) for values in samples.groups.values()))
    return float(-stdtrit(freedom, tail) / narrow)


def _bca(
    groups: Sequence[np.ndarray], trim_of: Callable[[int], int], draws: np.ndarray, tail: float, tie: float
) -> np.ndarray:
    """Efron's shares, corrected for bias and skew. `draws` are less the estimate."""
    from scipy.special import ndtr, ndtri

    influences = []
    for sign, values in zip((1, -1), groups, strict=False):
        trim = trim_of((size := len(values)) - 1)
        # Leaving a value out takes it, or the nearest that is not cut off, from a trimmed sum.
        taken = values.clip(values[trim], values[size - 1 - trim])
        influences.append(sign * (taken - taken.mean()) * (size - 1) / size / (size - 1 - 2 * trim))
    influence = np.concatenate(influences)
    if (scale := np.abs(influence).max()) <= tie:
        return np.zeros(2)
    influence /= scale
    skew = (influence**3).sum() / (6 * (influence**2).sum() ** 1.5)
    bias = ndtri((np.count_nonzero(draws < -tie) + np.count_nonzero(draws <= tie)) / (2 * len(draws)))
    ends = bias + np.array([1, -1]) * ndtri(tail)
    return ndtr(bias + ends / (1 - skew * ends))
