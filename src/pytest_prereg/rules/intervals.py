"""The basis of a figure: the samples behind it, and the interval that a weighted sum of their means has.

Nothing is worked out until a rule or a display asks, since firmness calls a rule thousands of times.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property, lru_cache, reduce
from operator import add
from typing import NamedTuple

import numpy as np

from .sample import Axis, Sample, independent, places_of
from .ties import TIE

LEVEL = 0.95
FREEDOM_FOR_SKEW = 9
"""That of 10 units. With fewer, an estimate of skew is mostly noise."""
FEW = 5
"""If no more units than this differ from the rest, they cannot show how far the next one may differ."""
RARE = 0.1
"""An outcome is rare if it makes up no more than this share of an arm's trials."""
SMALLEST_LOG_SHIFT = -60


class Reach(NamedTuple):
    """How far an interval goes below its estimate, and how far above."""

    down: float
    up: float

    def times(self, factor: float) -> "Reach":
        down, up = self if factor >= 0 else reversed(self)
        return Reach(down * abs(factor), up * abs(factor))

    def covering(self, other: "Reach") -> "Reach":
        return Reach(max(self.down, other.down), max(self.up, other.up))


POINT = Reach(0.0, 0.0)


@lru_cache(maxsize=1024)
def t_quantile(freedom: float, level: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, (1 + level) / 2))


def normal_quantile(level: float) -> float:
    from scipy.special import ndtri

    return float(ndtri((1 + level) / 2))


def hall(error: float, quantile: float, skew: float) -> Reach:
    """A t interval under Hall's (1992) transformation. `skew` is that of the mean, and not of one unit."""

    def untransformed(t: float) -> float:
        root = math.cbrt(1 + skew * (t - skew / 6))
        return 3 * (t - skew / 6) / (root * root + root + 1)  # 3 (root − 1) / skew, even where skew is 0

    return Reach(error * untransformed(quantile), -error * untransformed(-quantile))


def clopper_pearson(share: float, trials: float, level: float) -> Reach:
    """The exact interval of a share of successes. The number of trials need not be whole."""
    from scipy.special import betaincinv

    hits, misses, tail = share * trials, (1 - share) * trials, (1 - level) / 2
    low = float(betaincinv(hits, misses + 1, tail)) if share > 0 else 0.0
    high = float(betaincinv(hits + 1, misses, 1 - tail)) if share < 1 else 1.0
    return Reach(share - low, high - share)


def gaffke(values: np.ndarray, counts: np.ndarray, lowest: float, highest: float, level: float) -> Reach:
    """Gaffke's bounds on the mean of values that lie in a range. Each value stands for `counts` trials.

    One more trial is added at the end of the range, and the bound is a quantile of the mean of them all under
    weights from Dirichlet's distribution. No value can fall without taking both bounds down.
    """
    width = highest - lowest
    shares = ((values - lowest) / width).clip(0, 1)
    mean = float(counts @ shares / counts.sum())
    low, high = _low_end(shares, counts, level), 1 - _low_end(1 - shares, counts, level)
    return Reach(max(0.0, mean - low), max(0.0, high - mean)).times(width)


def _low_end(shares: np.ndarray, counts: np.ndarray, level: float) -> float:
    """The quantile, by Barndorff-Nielsen's saddlepoint approximation.

    The saddlepoint weighs each value by 1 / (value + shift), so one number is sought: the shift at which the
    tail has the right size. The mean under those weights is the quantile.
    """
    from scipy.optimize import brentq

    if not (top := float(shares.max())):
        return 0.0
    values, counts = np.append(shares / top, 0.0), np.append(counts, 1.0)
    total, wanted = float(counts.sum()), normal_quantile(level)

    def tilted_mean(shift: float) -> float:
        weights = counts / (values + shift)
        return float(weights @ values / weights.sum())

    def excess(log_shift: float) -> float:
        shift = math.exp(log_shift)
        ratios = (values + shift) / (tilted_mean(shift) + shift)
        root = math.sqrt(2 * float(counts @ np.log(ratios)))
        score = math.sqrt(float(counts @ (1 - 1 / ratios) ** 2))
        return root + math.log(score / root) / root - wanted

    if excess(SMALLEST_LOG_SHIFT) <= 0:  # as where only a small cluster lies above the end of the range
        return 0.0
    spread = math.sqrt(float(counts @ (values - counts @ values / total) ** 2))
    return top * tilted_mean(
        math.exp(brentq(excess, SMALLEST_LOG_SHIFT, math.log(1 + 10 * spread), xtol=1e-11))
    )


class NoInterval(Exception):
    """The samples cannot support an interval. The message says why."""


class NoSpread(NoInterval):
    """The units all agree, so they have no standard error."""


def no_spread(noun: str) -> str:
    return (
        f"every {noun} gives the same, so there is no spread to judge it by. If what varies is the "
        "question or the data set, say so with `runs.over(...)`"
    )


def counted(sizes: Sequence[int], noun: str, *, paired: bool = False) -> str:
    """Such as "5 paired seeds", "3 and 8 seeds" or "85 levels of data"."""
    if list(sizes) == [1]:
        return f"1 {noun}"
    numbers = f"{min(sizes):,} to {max(sizes):,}" if len(sizes) > 2 else " and ".join(f"{n:,}" for n in sizes)
    if paired:
        numbers += " paired"
    # A column's name has no plural that can be relied on, unless it ends as a regular noun does.
    if noun.isalpha() and not noun.endswith(("a", "s", "x", "y", "z", "ch", "sh")):
        return f"{numbers} {noun}s"
    return f"{numbers} levels of {noun}"


class Term(NamedTuple):
    weight: float
    sample: Sample
    apart: bool = False
    """Whether its units pair with no other arm's, whatever their names."""


class _Part(NamedTuple):
    """An independent part of the variance of a sum of means."""

    variance: float
    freedom: float
    third_moment: float

    @classmethod
    def of(cls, pulls: np.ndarray, freedom: float) -> "_Part":
        third_moment = float((pulls * pulls).dot(pulls)) if freedom >= FREEDOM_FOR_SKEW else 0
        return cls(float(pulls.dot(pulls)), freedom, third_moment)


class _Trials:
    """Terms of flags or grades that have the same units, added up cluster by cluster."""

    def __init__(self, terms: list[Term]) -> None:
        self.terms, first = terms, terms[0].sample
        ends = [sorted(weight * end for end in sample.scale.ends) for weight, sample, _ in terms]
        self.lowest, self.highest = (sum(side) for side in zip(*ends, strict=True))
        sizes = first.panel.sizes if first.panel else np.ones(len(first.values))
        sums = first.by_cluster(reduce(add, [weight * sample.values for weight, sample, _ in terms]))
        self.values = sums / sizes
        # Clusters of unequal size count as fewer, by Kish's effective number.
        trials = min(term.sample.scale.trials for term in terms)
        self.counts = sizes * (trials * float(sizes.sum()) / float(sizes @ sizes))
        self.mean = float(sums.sum() / sizes.sum())

    @property
    def few_differ(self) -> bool:
        """Whether most units agree, or every arm's rare outcomes would fill only a few of them."""
        units = len(self.values)
        rounded = (self.values / (self.highest - self.lowest)).round(9)
        if units - np.unique(rounded, return_counts=True)[1].max() <= min(FEW, units / 3):
            return True
        return all(_rarer_share(term.sample) <= min(RARE, FEW / self.counts.sum()) for term in self.terms)

    def reach(self, level: float) -> Reach:
        weight, sample, _ = self.terms[0]
        if len(self.terms) == 1 and sample.is_of_single_flags:
            return clopper_pearson(min(max(sample.mean, 0), 1), len(self.values), level).times(weight)
        values, places = np.unique(self.values, return_inverse=True)
        return gaffke(values, np.bincount(places, self.counts), self.lowest, self.highest, level)


def _rarer_share(sample: Sample) -> float:
    """How far a mean lies from the nearer end of its range. A guessed grade may well be an accuracy."""
    if not (sample.scale.declared or sample.scale.kind.name == "flag"):
        return math.inf
    lowest, highest = sample.scale.ends
    return min(sample.mean - lowest, highest - sample.mean) / (highest - lowest)


class Linear:
    """A weighted sum of means: one mean, a difference, or any smooth function of means to first order.

    Along each axis, the pulls that one unit has on all the terms are added before they are squared. So arms
    with the same units give the paired t interval, arms with none in common give Welch's, and arms that
    share some give what lies between. Where seeds are crossed with a key, the two axes' variances are added,
    less what both count.
    """

    def __init__(self, *terms: Term) -> None:
        self.terms = terms

    @property
    def samples(self) -> tuple[Sample, ...]:
        return tuple([term.sample for term in self.terms])

    def times(self, factor: float) -> "Linear":
        if factor == 1:
            return self
        return Linear(*[Term(weight * factor, sample, apart) for weight, sample, apart in self.terms])

    def plus(self, other: "Linear") -> "Linear":
        return Linear(*self.terms, *other.terms)

    @cached_property
    def paired(self) -> bool:
        """Whether it has several arms, which have the same units and are matched by them."""
        if len({sample.arm for sample in self.samples}) < 2 or any(term.apart for term in self.terms):
            return False
        return all(sample.has_levels_of(self.samples[0]) for sample in self.samples[1:])

    @cached_property
    def _noisy(self) -> list[Term]:
        """The terms that another experiment would change. Each must have units enough to show how much."""
        terms = [term for term in self.terms if not term.sample.is_constant]
        if len({term.sample.over for term in terms}) > 1:
            raise NoInterval("its parts are over different things")
        for _, sample, _ in terms:
            _require_units(sample)
        return terms

    @cached_property
    def _parts(self) -> tuple[float, list[_Part]]:
        """The standard error, and the parts of the variance in units of that."""
        terms = self._noisy
        # In units of the largest value, so that no square overflows.
        size = max((abs(term.weight) * term.sample.size for term in terms), default=0) or 1.0
        parts: list[_Part] = []
        for place in range(len(terms[0].sample.axes) if terms else 0):
            streams: dict[str | None, list[Axis]] = {}
            for weight, sample, apart in terms:
                axis = sample.axes[place]
                scaled = Axis(axis.noun, axis.names, axis.pulls * (weight / size), axis.freedom)
                streams.setdefault(sample.arm if apart else None, []).append(scaled)
            parts += [part for axes in streams.values() for part in _variances(axes)]
        if len(parts) == 2 and terms[0].sample.crossed:  # so all terms have the same levels and seeds
            # The luck of one seed on one cluster, which both axes count.
            pulls = reduce(add, [sample.cell_pulls * (weight / size) for weight, sample, _ in terms])
            twice = min(parts[1].variance, float((pulls**2).sum()))
            parts[0] = parts[0]._replace(variance=max(0.0, parts[0].variance - twice))
        variance = sum(part.variance for part in parts)
        if variance * len(self.samples[0].values) <= TIE**2:
            raise NoSpread(no_spread(self.samples[0].axes[0].noun))
        shares = [_Part(part / variance, freedom, third / variance**1.5) for part, freedom, third in parts]
        return math.sqrt(variance) * size, shares

    @property
    def spread(self) -> tuple[float, float]:
        """The standard error, and its degrees of freedom by Welch and Satterthwaite."""
        error, parts = self._parts
        return error, 1 / sum(part.variance**2 / part.freedom for part in parts)

    @property
    def standard_error(self) -> float | None:
        try:
            return self._parts[0]
        except NoInterval:
            return None

    def t_reach(self, level: float, *, skewed: bool = False) -> Reach:
        """The t interval or, with `skewed`, the wider of that and Hall's on each side."""
        try:
            error, parts = self._parts
        except NoSpread:
            return POINT
        freedoms = [axis.freedom for _, sample, _ in self._noisy for axis in sample.axes]
        # Three seeds that happen to agree borrow the freedom of a larger sample, and Welch's interval then
        # passes a false claim 4% of the time. Cochran and Cox's quantile lends none.
        if min(freedoms) <= 2 and max(freedoms) > 2 * min(freedoms):
            quantile = sum(part.variance * t_quantile(part.freedom, level) for part in parts)
        else:
            quantile = t_quantile(self.spread[1], level)
        plain = Reach(error * quantile, error * quantile)
        if not skewed:
            return plain
        return plain.covering(hall(error, quantile, sum(part.third_moment for part in parts)))

    @cached_property
    def _trials(self) -> list[_Trials]:
        """Its flags and grades. One arm at its ceiling does not make trials of a column that has numbers."""
        terms = [term for term in self._noisy if term.weight]
        numbers = {term.sample.origin for term in terms if not term.sample.scale.kind.is_trial}
        groups: list[list[Term]] = []
        for term in (term for term in terms if term.sample.origin not in numbers):
            if group := next((group for group in groups if _pair(group[0], term)), None):
                group.append(term)
            else:
                groups.append([term])
        return list(map(_Trials, groups))

    @cached_property
    def scarce(self) -> list[_Trials]:
        """Those of its flags and grades that vary too seldom for a t interval."""
        return [trials for trials in self._trials if trials.few_differ]

    def reach(self, level: float) -> Reach:
        if len(self._noisy) == len(self._trials) == 1:
            sample, exact = self._noisy[0].sample, self._trials[0].reach(level)
            if sample.is_of_trials and not (sample.crossed or sample.scale.open_ended):
                return exact
            return self._within_range(exact.covering(self.t_reach(level, skewed=not sample.is_of_trials)))
        if not self.scarce:
            reach = self.t_reach(level, skewed=True)
            if reach == POINT and any(sample.is_jackknifed for sample in self.samples):
                raise NoInterval(f"leaving out any one {self.samples[0].axes[0].noun} gives the same")
            return self._within_range(reach)
        exact_terms = [term for trials in self.scarce for term in trials.terms]
        reaches = [trials.reach(level) for trials in self.scarce]
        if rest := [term for term in self._noisy if term not in exact_terms]:
            reaches.append(Linear(*rest).t_reach(level, skewed=True))
        # Adding squares takes the parts for independent. Where they share units, the t interval knows better.
        downs, ups = zip(*reaches, strict=True)
        return self._within_range(Reach(math.hypot(*downs), math.hypot(*ups)).covering(self.t_reach(level)))

    def _within_range(self, reach: Reach) -> Reach:
        bounded = sum(not term.sample.scale.open_ended for trials in self._trials for term in trials.terms)
        if not bounded or bounded < len(self._noisy):
            return reach
        down = sum(trials.mean - trials.lowest for trials in self._trials)
        up = sum(trials.highest - trials.mean for trials in self._trials)
        return Reach(min(reach.down, max(down, 0.0)), min(reach.up, max(up, 0.0)))


def _require_finite(sample: Sample) -> None:
    if not math.isfinite(sample.size):
        raise NoInterval(f"{sample.arm} has an infinite value")


def _require_units(sample: Sample) -> None:
    """Raises `NoInterval` unless a sample can show how much its mean varies."""
    _require_finite(sample)
    for axis in sample.axes:
        if len(axis.names) < 2:
            reason = f"{sample.arm} has one {axis.noun}"
            if sample.crossed and axis.noun == sample.unit_name:
                reason += f". `runs.over({sample.noun!r})` claims nothing of other {axis.noun}s"
            elif sample.over is None:
                reason += ". For a claim over questions or data sets, use `runs.over(...)`"
            raise NoInterval(reason)


def _pair(first: Term, second: Term) -> bool:
    kept_apart = (first.apart or second.apart) and first.sample.arm != second.sample.arm
    return not kept_apart and first.sample.has_levels_of(second.sample)


def _variances(axes: list[Axis]) -> list[_Part]:
    """The variance that some terms have along one axis."""
    if all(axis.names == axes[0].names for axis in axes[1:]):
        pulls = reduce(add, [axis.pulls for axis in axes])
        return [_Part.of(pulls, min(axis.freedom for axis in axes))]
    by_unit: dict[Hashable, dict[int, float]] = defaultdict(dict)
    for number, axis in enumerate(axes):
        for unit, pull in zip(places_of(axis.names), axis.pulls.tolist(), strict=True):
            by_unit[unit][number] = pull
    shared: dict[tuple[int, ...], list[float]] = defaultdict(list)  # by the terms that have the units
    for by_term in by_unit.values():
        shared[tuple(by_term)].append(sum(by_term.values()))
    parts = []
    for numbers, part in shared.items():
        freedom = min(axes[number].freedom for number in numbers)
        if len(numbers) > 1:
            freedom = min(freedom, max(1, len(part) - 1))
        parts.append(_Part.of(np.array(part), freedom))
    return parts


Moves = Mapping[Linear, np.ndarray]
"""For each of some sums of means, how far it lies from its estimate in each draw."""


class Curve(NamedTuple):
    """How a product or a ratio depends on some sums of means."""

    parts: tuple[Linear, ...]
    move: Callable[[Moves], np.ndarray]
    divisors: tuple[tuple["Basis", float], ...] = ()
    """The figures that it was divided by, with their values."""
    multiplies: bool = False


class Basis(NamedTuple):
    """What a figure's interval rests on."""

    design: Linear
    """The samples behind it, and whether they pair."""
    reach: Callable[[float], Reach]
    """Gives its interval at a level, or raises `NoInterval`."""
    linear: Linear | None = None
    """The weighted means that move as the figure does, by which it combines with other figures."""
    curve: Curve | None = None
    """For a product or a ratio, how it departs from `linear`."""
    remark: str = ""
    """More for a reader, such as which of several figures this is."""

    @property
    def samples(self) -> tuple[Sample, ...]:
        return self.design.samples

    @property
    def paired(self) -> bool:
        return self.design.paired

    @property
    def proportion(self) -> bool:
        return all(sample.scale.kind.name == "flag" and sample.is_of_trials for sample in self.samples)

    @property
    def standard_error(self) -> float | None:
        return self.linear.standard_error if self.linear else None

    @property
    def fewest(self) -> int:
        """The fewest independent things behind it: seeds, pairs, levels or clusters."""
        return min(min(sizes) for sizes in self.n.values())

    @property
    def n(self) -> dict[str, list[int]]:
        """By each thing that it is over: how many its samples have. One number stands for pairs."""
        sizes: dict[str, dict[Hashable, int]] = {}
        for sample in self.samples:
            numbers = {sample.noun: len(sample.values)}
            if sample.over and sample.panel and sample.over.clusters:
                numbers[sample.over.clusters] = len(sample.panel.clusters)
            if sample.crossed:
                numbers[sample.unit_name] = len(sample.cells)
            for noun, number in numbers.items():
                # One arm is two samples where a rule sets some of its levels against others.
                levels = sample.units if noun != sample.unit_name else None
                sizes.setdefault(noun, {})[sample.arm, levels] = number
        return {
            noun: list(dict.fromkeys(by_arm.values()) if self.paired else by_arm.values())
            for noun, by_arm in sizes.items()
        }

    @property
    def words(self) -> str:
        """What it is over, such as "2,000 paired questions in 100 passages, and 3 seeds"."""
        n, first = self.n, self.samples[0]
        words = counted(n.pop(first.noun), first.noun, paired=self.paired)
        if first.over and first.over.clusters:
            words += f" in {counted(n.pop(first.over.clusters), first.over.clusters)}"
        return ", and ".join([words, *(counted(sizes, noun) for noun, sizes in n.items())])

    def seed_band(self, *, paired: bool) -> float:
        """Twice the standard error: 2σ·√(Σ 1/n), with σ² pooled by the samples' degrees of freedom."""
        samples = self.samples
        for sample in samples:
            _require_finite(sample)
        if any(sample.clustered or sample.crossed for sample in samples):
            if self.fewest < 2:
                raise NoInterval(f"it is over {self.words}")
            return 2 * (self.standard_error or 0.0)
        squares, freedom, weight = 0.0, 0, 0.0
        for name, sample in independent(samples, paired=paired).items():
            if len(sample.values) < 2:
                raise NoInterval(f"{name} has one {sample.noun}")
            deviations = sample.values - sample.mean
            squares += float(deviations.dot(deviations))
            freedom += len(deviations) - 1
            weight += 1 / len(deviations)
        return 2 * math.sqrt(squares / freedom * weight)
