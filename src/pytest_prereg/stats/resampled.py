"""Bootstrap intervals and the interquartile mean.

Values are sorted first, so that no result depends on the order of rows or the names of units.
"""

import math
from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from ..errors import Incomplete, RuleError
from ..rules.arguments import Measure, Runs
from ..rules.figure import Figure, Interval, confidence
from ..rules.intervals import LEVEL, Derived, Linear, NoInterval, Term, counted, no_spread
from ..rules.reach import Reach, t_quantile
from ..rules.sample import shared_places
from ..rules.ties import TIE, rounding
from ..rules.trace import refuse
from . import designs
from .samples import Samples, one_of, one_or_two, require_own_values, require_runs
from .strata import by_stratum

TRIMS: dict[str, Callable[[int], int]] = {
    "mean": lambda size: 0,
    "iqm": lambda size: size // 4,
    "median": lambda size: (size - 1) // 2,
}
"""Each statistic is a mean with this many values cut from either end."""
METHODS = ("expanded", "percentile", "bca")


def _trimmed(values: np.ndarray, trim: int) -> float:
    kept = values[trim : len(values) - trim].tolist()
    return math.fsum(kept) / len(kept)


def iqm(runs: Runs, column: Measure, arm: str) -> Figure:
    """The interquartile mean: that of the units left when a quarter, rounded down, is cut from either end."""
    require_runs(runs, column)
    sample, label = runs._sample(column, arm), runs._label(column, arm)
    require_own_values("interquartile mean", sample)
    values = np.sort(sample.values)
    if not (trim := TRIMS["iqm"](len(values))):
        reason = f"it needs {counted([4], sample.noun)}, and {arm} has {len(values)}"
        raise refuse(Incomplete(f"no interquartile mean for {label}: {reason}"))
    kept = len(values) - 2 * trim
    # Tukey and McLaughlin's error: that of the mean once the cut values are moved in to the nearest kept.
    moved_in = sample.holding(sample.values.clip(values[trim], values[-1 - trim]))
    moved_in.most_freedom = kept - 1  # on the sample, so that arithmetic on the figure keeps to it
    linear = Linear(Term(math.sqrt(len(values) * (len(values) - 1) / (kept * (kept - 1))), moved_in))

    def reach(level: float) -> Reach:
        if np.ptp(moved_in.values) <= TIE * moved_in.size and (
            sample.is_of_trials or np.ptp(values) > TIE * moved_in.size
        ):
            raise NoInterval(
                "the values that it keeps are all the same, so there is no spread to judge it by"
            )
        return linear.t_reach(level)

    return Figure(
        f"IQM of {label}", _trimmed(values, trim), slack=moved_in.slack, basis=Derived(linear, reach, linear)
    )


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
    """An interval for an arm's statistic, its lead over another's or, paired, that of the differences.

    With `strata`, the statistic is of the runs at all levels of that key, and each level's are drawn apart.
    `expanded` is the percentile interval, widened as Student's t widens the normal one.
    """
    one_of("statistic", statistic, list(TRIMS))
    one_of("method", method, METHODS)
    arms = one_or_two(arm, other)
    samples = Samples("bootstrap interval", runs, column, arms, paired=paired)
    require_own_values(samples.method, samples.each[0])
    if samples.each[0].scale.kind.name == "flag" or (statistic == "mean" and strata is None):
        samples.require_numbers()
    if strata is None:
        groups = _groups(samples, statistic)
    elif method == "bca":
        raise refuse(RuleError("a stratified bootstrap takes the method 'expanded' or 'percentile'."))
    else:
        groups = _stratified_groups(samples, runs, by_stratum(runs, column, arms, strata))
    designs.require_room(sum(values.size for values in groups), resamples)
    if (1 - confidence(level)) / 2 * (resamples + 1) < 10:
        raise refuse(
            RuleError(f"a level of {level:g} needs {math.ceil(20 / (1 - level)):,} resamples or more.")
        )

    resampled = _Resampled(samples, groups, TRIMS[statistic], method, resamples)
    try:
        down, up = resampled.reach(level)
    except NoInterval as reason:
        raise samples.none(str(reason)) from None
    name = statistic.replace("iqm", "IQM")
    if strata is not None:
        name += f" within {strata}"
    assert samples.estimate.basis
    basis = Derived(samples.estimate.basis, resampled.reach)
    estimate = Figure(
        f"the {name} of {samples.estimate.label}",
        resampled.estimate,
        slack=samples.estimate.slack,
        basis=basis,
    )
    kind = "bootstrap interval" if method == "expanded" else f"bootstrap interval ({method})"
    return estimate.with_ends(kind, level, estimate.value - down, estimate.value + up)


def _groups(samples: Samples, statistic: str) -> list[np.ndarray]:
    """The sorted values of each sample that is drawn apart."""
    if statistic != "mean" and any(sample.clustered for sample in samples.each):
        raise refuse(
            RuleError("with clusters, a bootstrap takes only the mean. `stats.iqm` has an interval.")
        )
    samples.require(4 if statistic == "iqm" or len(samples.groups) > 1 else 2)
    return [np.sort(sample.cluster_values) for sample in samples.groups.values()]


def _stratified_groups(samples: Samples, runs: Runs, groups: list[np.ndarray]) -> list[np.ndarray]:
    """For each sample that is drawn apart, units × strata, sorted within each stratum."""
    if samples.paired:
        first, second = shared_places(*(runs.units(sample.arm) for sample in samples.each))
        groups = [groups[0][first] - groups[1][second]]
    return [np.sort(values, axis=0) for values in groups]


class _Resampled:
    """A statistic, and its draws less the statistic itself, from which an interval of any level is read."""

    def __init__(
        self,
        samples: Samples,
        groups: list[np.ndarray],
        trim_of: Callable[[int], int],
        method: str,
        resamples: int,
    ) -> None:
        self.samples, self.groups, self.trim_of, self.method = samples, groups, trim_of, method
        self.size = max(samples.size, *(float(np.abs(values).max()) for values in groups)) or 1.0
        self.estimate, self.draws = 0.0, np.zeros(resamples)
        for stream, (sign, values) in enumerate(zip((1, -1), groups, strict=False)):
            trim = trim_of(values.size)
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
            raise NoInterval(
                f"{counted(sizes, noun)} are too few for any to reach {level:.0%}. Use a t interval"
            )
        if all(np.ptp(values, axis=0).max() <= TIE * self.size for values in self.groups):
            raise NoInterval(no_spread(noun))
        tie = rounding(self.size)
        deviations = self._deviations(level) if self.method == "expanded" else 0.0
        if self.method == "bca":
            shares = _bca(self.groups, self.trim_of, draws, tail, tie)
        else:
            tail = math.erfc(deviations / math.sqrt(2)) / 2 if deviations else tail
            shares = np.array([tail, 1 - tail])
        low, high = np.interp(shares * (len(draws) - 1), np.arange(len(draws)), draws).tolist()
        if not high - low > tie:
            raise NoInterval(
                f"the values are so often the same, from one {noun} to the next, that the resamples show no "
                "spread"
            )
        if not deviations:
            return Reach(-low, high)
        # Resamples of a few values have short tails, and may stop before the t interval does.
        least = deviations * float((draws / self.size).std()) * self.size
        return Reach(-low, high).covering(Reach(least, least))

    def _deviations(self, level: float) -> float:
        """How far the t interval reaches, in standard deviations of the resamples."""
        # A resample's spread divides by n, not n - 1, and so is too narrow.
        narrow = [
            np.ravel((values / self.size).var(axis=0)) * len(values) / values.size**2
            for values in self.groups
        ]
        freedoms = [len(values) - 1 for values in self.groups]
        right = [parts * (freedom + 1) / freedom for parts, freedom in zip(narrow, freedoms, strict=True)]
        variance = sum(float(parts.sum()) for parts in right)
        freedom = 1 / sum(
            float(((parts / variance) ** 2).sum()) / n for parts, n in zip(right, freedoms, strict=True)
        )
        if any(sample.clustered for sample in self.samples.each):
            freedom = min(freedom, self.samples.spread[1])
        return t_quantile(freedom, level) * math.sqrt(variance / sum(float(parts.sum()) for parts in narrow))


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
