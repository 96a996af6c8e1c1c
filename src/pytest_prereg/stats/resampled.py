"""Permutation tests, bootstrap intervals and the interquartile mean.

Values are sorted first, so that no result depends on the order of rows or the names of units.
"""

import math
from collections.abc import Callable
from typing import Literal

import numpy as np

from ..errors import Incomplete
from ..rules.arguments import Measure, Runs, sampler_of
from ..rules.figure import Figure, Interval, confidence, interval_of
from ..rules.intervals import LEVEL, Basis, Linear, NoInterval, Reach, Term, counted, no_spread, t_quantile
from ..rules.sample import shared_places
from ..rules.ties import TIE, rounding
from ..rules.trace import refuse
from . import designs
from .samples import Alternative, Samples, by_stratum, one_of, one_or_two, require_own_values

TRIMS: dict[str, Callable[[int], int]] = {
    "mean": lambda size: 0,
    "iqm": lambda size: size // 4,
    "median": lambda size: (size - 1) // 2,
}
"""Each statistic is a mean with this many values cut from either end."""
METHODS = ("expanded", "percentile", "bca")


def permutation(
    runs: Runs,
    column: Measure,
    arm: str,
    other: str,
    *,
    paired: bool = False,
    alternative: Alternative | None = None,
    resamples: int = designs.RESAMPLES,
) -> Figure:
    """The p-value of a difference in means, by exchanging units between the arms.

    The statistic is Welch's t, and where the arms differ in size the p-value is never below Welch's. With
    `paired=True` units are exchanged within each pair, and it is the mean difference.

    It is exact if there are at most `resamples` ways, by default 9,999: up to 7 units an arm, or 13 pairs.
    Beyond that it samples. Two-sided, a p-value below 0.05 needs 4 units an arm, or 6 pairs.
    """
    samples = Samples("permutation test", runs, column, [arm, other], paired, alternative)
    require_own_values(samples.method, samples.each[0])
    samples.require_exchangeable()
    groups = [np.sort(one.by_cluster(one.values) if paired else one.cluster_values) for one in samples.groups]
    designs.require_room(sum(map(len, groups)), resamples)
    is_zero = abs(samples.estimate.value) <= samples.estimate.slack
    if is_zero and all(np.ptp(sample.values) <= TIE * samples.size for sample in samples.groups):
        raise samples.none(no_spread(samples.noun))
    tie = rounding(samples.size) * sum(len(sample.values) for sample in samples.groups)

    # With arms of one size, t orders the splits just as the sum does.
    studentised = not paired and len(groups[0]) != len(groups[1])

    # One of the arms always leads, so that naming them the other way round gives the same p-value.
    if paired:
        turned = samples.estimate.value < 0
        values = np.sort(-groups[0]) if turned else groups[0]
        design, exact = designs.flips(len(values), resamples)
        null, seen = designs.sums(design, values), values.sum()
    else:
        turned = groups[1].tolist() < groups[0].tolist()
        values = np.sort(np.concatenate(groups))
        middle = values[len(values) // 2]
        values, lead = values - middle, groups[turned] - middle
        design, exact = designs.splits(len(values), len(lead), resamples)
        if studentised:
            null, seen, tie = _studentised(design, values, lead, tie)
        else:
            null, seen = designs.sums(design, values), lead.sum()

    itself = 0 if exact else 1  # the real split is one of the ways, so no p-value is 0
    less, greater = (
        (np.count_nonzero(tail) + itself) / (len(null) + itself)
        for tail in (null <= seen + tie, null >= seen - tie)
    )
    tails = (greater, less) if turned else (less, greater)
    # Even by t, five noisy runs against twenty quiet ones would reject equal means one time in six.
    if studentised and any(np.ptp(group) > TIE * samples.size for group in groups):
        tails = np.maximum(tails, samples.t_tails(0)).tolist()
    return samples.p(*tails)


def _studentised(
    design: np.ndarray, values: np.ndarray, lead: np.ndarray, tie: float
) -> tuple[np.ndarray, float, float]:
    """Welch's t for each split and for the real one, and the margin within which two of them are tied.

    A bare difference in means would take a small, noisy arm for one whose mean differs.
    """
    scale = float(np.abs(values).max())
    values, lead = values / scale, lead / scale
    n, m = len(lead), len(values) - len(lead)
    sums = np.append(designs.sums(design, values), lead.sum())
    squares = np.append(designs.sums(design, values**2), lead @ lead)
    other_sums, other_squares = values.sum() - sums, values @ values - squares
    variance = (squares - sums**2 / n) / (n * (n - 1)) + (other_squares - other_sums**2 / m) / (m * (m - 1))
    errors = np.sqrt(variance.clip(min=1e-14))
    t = (sums / n - other_sums / m) / errors
    return t[:-1], t[-1], (tie / scale / errors[-1] + 1e-12) * (1 + abs(t[-1]))


def _trimmed(values: np.ndarray, trim: int) -> float:
    kept = values[trim : len(values) - trim].tolist()
    return math.fsum(kept) / len(kept)


def iqm(runs: Runs, column: Measure, arm: str) -> Figure:
    """The interquartile mean: that of the units left when a quarter, rounded down, is cut from either end.

    It needs four units, and can be finite where a few are infinite. Its interval is Tukey and McLaughlin's.
    """
    sampler = sampler_of(runs, column)
    sample, label = sampler.each(arm)[0], sampler.label(arm)
    require_own_values("interquartile mean", sample)
    values = np.sort(sample.values)
    if not (trim := TRIMS["iqm"](len(values))):
        reason = f"it needs {counted([4], sample.noun)}, and {arm} has {len(values)}"
        raise refuse(f"no interquartile mean for {label}: {reason}", Incomplete)
    kept = len(values) - 2 * trim
    # Tukey and McLaughlin's error: that of the mean once the cut values are moved in to the nearest kept.
    moved_in = sample.holding(sample.values.clip(values[trim], values[-1 - trim]))
    moved_in.most_freedom = kept - 1  # on the sample, so that arithmetic on the figure keeps to it
    linear = Linear(Term(math.sqrt(len(values) * (len(values) - 1) / (kept * (kept - 1))), moved_in))

    def reach(level: float) -> Reach:
        tie = TIE * moved_in.size
        if np.ptp(moved_in.values) <= tie and (sample.is_of_trials or np.ptp(values) > tie):
            raise NoInterval("the values that it keeps are all the same, so they show no spread")
        return linear.t_reach(level)

    basis = Basis(linear, reach, linear)
    return Figure(f"IQM of {label}", _trimmed(values, trim), slack=moved_in.slack, basis=basis)


def bootstrap(
    runs: Runs,
    column: Measure,
    arm: str,
    other: str | None = None,
    *,
    paired: bool = False,
    statistic: Literal["mean", "iqm", "median"] = "mean",
    strata: str | None = None,
    level: float = LEVEL,
    method: Literal["expanded", "percentile", "bca"] = "expanded",
    resamples: int = designs.RESAMPLES,
) -> Interval:
    """A bootstrap interval of an arm's statistic, or with `other` of the difference between the two arms'.

    With `paired=True` it is of the statistic of the differences. `statistic` is "mean", "median" or "iqm".
    With `strata`, a key or factor, it is taken over the runs at all levels, and each level's are drawn apart.

    `method` is "expanded", "percentile" or "bca", which takes no strata. With few units the last two are too
    narrow. The default is Hesterberg's: the percentile interval, widened as Student's t widens the normal
    one. `resamples` is from 999 to 1,000,000. At 95% it needs 6 units or pairs, or 4 an arm::

        assert stats.bootstrap(runs, "score", "ours", statistic="iqm", strata="data").low > params.floor
    """
    one_of("statistic", statistic, list(TRIMS))
    one_of("method", method, METHODS)
    samples = Samples("bootstrap interval", runs, column, one_or_two(arm, other), paired)
    require_own_values(samples.method, samples.each[0])
    if samples.each[0].scale.kind.name == "flag" or (statistic == "mean" and strata is None):
        samples.require_numbers()
    if strata is not None and method == "bca":
        raise refuse("a stratified bootstrap takes the method 'expanded' or 'percentile'.")
    groups = _groups(samples, statistic) if strata is None else _stratified(samples, runs, column, strata)
    designs.require_room(sum(values.size for values in groups), resamples)
    if (1 - confidence(level)) / 2 * (resamples + 1) < 10:
        raise refuse(f"a level of {level:g} needs {math.ceil(20 / (1 - level)):,} resamples or more.")

    resampled = _Resampled(samples, groups, statistic, method, resamples)
    name = statistic.replace("iqm", "IQM") + ("" if strata is None else f" within {strata}")
    label, basis = f"the {name} of {samples.estimate.label}", Basis(samples.design, resampled.reach)
    estimate = Figure(label, resampled.estimate, slack=samples.estimate.slack, basis=basis)
    if not isinstance(ends := estimate.ends(level), tuple):
        raise samples.none(str(ends))
    kind = "bootstrap interval" if method == "expanded" else f"bootstrap interval ({method})"
    return interval_of(estimate, kind, level, *ends)


def _groups(samples: Samples, statistic: str) -> list[np.ndarray]:
    """The sorted values of each sample that is drawn apart."""
    if statistic != "mean" and any(sample.clustered for sample in samples.each):
        raise refuse("with clusters, a bootstrap takes only the mean. `stats.iqm` has an interval.")
    samples.require(4 if statistic == "iqm" or len(samples.groups) > 1 else 2)
    return [np.sort(sample.cluster_values) for sample in samples.groups]


def _stratified(samples: Samples, runs: Runs, column: Measure, strata: str) -> list[np.ndarray]:
    """For each sample that is drawn apart, units × strata, sorted within each stratum."""
    groups = by_stratum(runs, column, [sample.arm for sample in samples.each], strata)
    if samples.paired:
        first, second = shared_places(*(runs.units(sample.arm) for sample in samples.each))
        groups = [groups[0][first] - groups[1][second]]
    return [np.sort(values, axis=0) for values in groups]


class _Resampled:
    """A statistic, and its draws less the statistic itself, from which an interval of any level is read."""

    def __init__(
        self, samples: Samples, groups: list[np.ndarray], statistic: str, method: str, resamples: int
    ) -> None:
        self.samples, self.groups, self.trim_of, self.method = samples, groups, TRIMS[statistic], method
        self.size = max(samples.size, *(float(np.abs(values).max()) for values in groups)) or 1.0
        self.estimate, self.draws = 0.0, np.zeros(resamples)
        for stream, (sign, values) in enumerate(zip((1, -1), groups, strict=False)):
            trim = self.trim_of(values.size)
            centre = _trimmed(np.sort(values, axis=None), trim)
            if values.ndim == 1:
                sums = designs.sums(designs.redraws(len(values), trim, resamples, stream), values - centre)
            else:
                design = designs.stratified(*values.shape, resamples, stream)
                sums = designs.trimmed_sums(design, values.T.ravel() - centre, trim)
            self.estimate += sign * centre
            self.draws += sums * (sign / (values.size - 2 * trim))
        self.draws.sort()

    def reach(self, level: float) -> Reach:
        tail, noun, draws = (1 - level) / 2, self.samples.noun, self.draws
        # No resample leaves the range of the values, and the truth lies above that range one time in `ways`.
        sizes = [values.size for values in self.groups]
        ways = 2 ** sizes[0] if len(sizes) == 1 else math.comb(sum(sizes), sizes[0])
        if ways < 1 / tail:
            raise NoInterval(f"{counted(sizes, noun)} are too few to reach {level:.0%}. Use a t interval")
        if all(np.ptp(values, axis=0).max() <= TIE * self.size for values in self.groups):
            raise NoInterval(no_spread(noun))
        tie = rounding(self.size)
        deviations = self._deviations(level) if self.method == "expanded" else 0.0
        if self.method == "bca":
            shares = self._bca(tail, tie)
        else:
            tail = math.erfc(deviations / math.sqrt(2)) / 2 if deviations else tail
            shares = np.array([tail, 1 - tail])
        low, high = np.interp(shares * (len(draws) - 1), np.arange(len(draws)), draws).tolist()
        if not high - low > tie:
            raise NoInterval(f"one {noun} is so often like the next that the resamples show no spread")
        if not deviations:
            return Reach(-low, high)
        # Resamples of a few values have short tails, and may stop before the t interval does.
        least = deviations * float((draws / self.size).std()) * self.size
        return Reach(-low, high).covering(Reach(least, least))

    def _deviations(self, level: float) -> float:
        """How far the t interval reaches, in standard deviations of the resamples."""
        # A resample's spread divides by n, not n - 1, and so is too narrow.
        narrow = np.hstack([(one / self.size).var(axis=0) * len(one) / one.size**2 for one in self.groups])
        freedoms = np.hstack([np.full(one.shape[1:], len(one) - 1) for one in self.groups])
        right = narrow * (freedoms + 1) / freedoms
        freedom = float(1 / ((right / right.sum()) ** 2 / freedoms).sum())
        if any(sample.clustered for sample in self.samples.each):
            freedom = min(freedom, self.samples.spread[1])
        return t_quantile(freedom, level) * math.sqrt(right.sum() / narrow.sum())

    def _bca(self, tail: float, tie: float) -> np.ndarray:
        """Efron's shares, corrected for bias and skew."""
        from scipy.special import ndtr, ndtri

        influences, draws = [], self.draws
        for sign, values in zip((1, -1), self.groups, strict=False):
            trim = self.trim_of((size := len(values)) - 1)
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
