"""The basis of a figure: the samples behind it, and the interval that they give.

Nothing is worked out until a rule or a display asks, since firmness calls a rule thousands of times.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from . import proportions
from .proportions import Reach as Reach
from .sample import Axis, Origin, Sample, places_of
from .ties import TIE

LEVEL = 0.95
WIDEST_QUANTILE = 12.71
"""Of Student's t at that level, which it has with one degree of freedom."""


class NoInterval(Exception):
    """The samples cannot support an interval. The message says why."""


class NoSpread(NoInterval):
    pass


def no_spread(noun: str) -> str:
    return (
        f"every {noun} gives the same, so there is no spread to judge it by. If what varies is the "
        "question or the data set, say so with `runs.over(...)`"
    )


@lru_cache(maxsize=1024)
def t_quantile(freedom: float, level: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, (1 + level) / 2))


def counted(sizes: Sequence[int], noun: str, *, paired: bool = False) -> str:
    """Such as "5 paired seeds", "3 and 8 seeds" or "85 levels of data"."""
    numbers = (
        " and ".join(f"{size:,}" for size in sizes[:2])
        if len(sizes) < 3
        else f"{min(sizes):,} to {max(sizes):,}"
    )
    if paired:
        numbers += " paired"
    if list(sizes) == [1]:
        return f"1 {noun}"
    # A column's name has no plural that can be relied on, unless it ends as a regular noun does.
    if noun.isalpha() and not noun.endswith(("a", "s", "x", "y", "z", "ch", "sh")):
        return f"{numbers} {noun}s"
    return f"{numbers} levels of {noun}"


class Term(NamedTuple):
    weight: float
    sample: Sample
    apart: bool = False
    """Whether its units pair with no other arm's, whatever their names."""


class Product(NamedTuple):
    """Two figures that were multiplied. Near zero, the product of their errors outweighs the first order."""

    weight: float
    first: "Basis"
    second: "Basis"

    def reach(self, level: float) -> float:
        first, second = (max(_reach_or_zero(basis, level)) for basis in (self.first, self.second))
        return abs(self.weight) * first * second


class Basis:
    """What every kind of basis can tell. A kind gives its `samples` and its `reach`."""

    samples: tuple[Sample, ...]
    paired = False
    remark = ""
    """More for a reader, such as which of several figures this is."""

    def reach(self, level: float) -> Reach:
        """Raises `NoInterval` if there is none."""
        raise NotImplementedError

    @property
    def linear(self) -> "Linear | None":
        """The weighted means that move as the figure does, by which it combines with other figures."""
        return None

    @property
    def proportion(self) -> bool:
        return all(sample.from_flags for sample in self.samples)

    def surely_stays_within(self, distance: float) -> bool:
        """Whether its 95% interval plainly reaches less far, which can be told without loading scipy."""
        return False

    def _spread(self) -> tuple[float, float] | tuple[None, None]:
        try:
            return self.linear.spread if self.linear else (None, None)
        except NoInterval:
            return None, None

    @property
    def standard_error(self) -> float | None:
        return self._spread()[0]

    @property
    def freedom(self) -> float | None:
        return self._spread()[1]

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


class Linear(Basis):
    """A weighted sum of means: one mean, a difference, or any smooth function of means to first order.

    Along each axis, the pulls that one unit has on all the terms are added before they are squared. So arms
    with the same units give the paired t interval, arms with none in common give Welch's, and arms that
    share some give what lies between. Where seeds are crossed with a key, the two axes' variances are added,
    less what both count.
    """

    def __init__(
        self, *terms: Term, divisors: tuple[tuple[Basis, float], ...] = (), products: tuple[Product, ...] = ()
    ) -> None:
        self.terms, self.products = terms, products
        self.samples = tuple(term.sample for term in terms)
        self.divisors = divisors
        """Figures that it was divided by, with their values. Near zero, a first order is not enough."""

    @property
    def linear(self) -> "Linear":
        return self

    def times(self, factor: float) -> "Linear":
        terms = (Term(weight * factor, sample, apart) for weight, sample, apart in self.terms)
        products = tuple(product._replace(weight=product.weight * factor) for product in self.products)
        return Linear(*terms, divisors=self.divisors, products=products)

    def plus(self, other: "Linear") -> "Linear":
        divisors, products = self.divisors + other.divisors, self.products + other.products
        return Linear(*self.terms, *other.terms, divisors=divisors, products=products)

    @cached_property
    def paired(self) -> bool:  # type: ignore[override]
        """Whether it has several arms, which have the same units and are matched by them."""
        if len({sample.arm for sample in self.samples}) < 2 or any(term.apart for term in self.terms):
            return False
        return all(sample.has_levels_of(self.samples[0]) for sample in self.samples[1:])

    def _require_the_same_levels(self) -> None:
        """An arm that lacks the hard questions would look better, and no interval would show it."""
        first_of: dict[Origin, Sample] = {}
        for _, sample, apart in self.terms:
            if apart or not (sample.over and sample.origin.measure):
                continue
            first = first_of.setdefault(sample.origin, sample)
            if first.arm != sample.arm and not first.has_levels_of(sample):
                raise NoInterval(f"{first.arm} and {sample.arm} differ in their levels of {sample.noun}")

    def _require_units(self) -> None:
        if len({sample.over for sample in self.samples}) > 1:
            raise NoInterval("its parts are over different things")
        self._require_the_same_levels()
        for sample in self.samples:
            if not math.isfinite(sample.size):
                raise NoInterval(f"{sample.arm} has an infinite value")
            for axis in sample.axes:
                if len(axis.names) < 2:
                    reason = f"{sample.arm} has one {axis.noun}"
                    if sample.crossed and axis.noun == sample.unit_name:
                        reason += f". `runs.over({sample.noun!r})` claims nothing of other {axis.noun}s"
                    elif sample.over is None:
                        reason += ". For a claim over questions or data sets, use `runs.over(...)`"
                    raise NoInterval(reason)

    @cached_property
    def _parts(self) -> tuple[float, list[tuple[float, float]]]:
        """The standard error, and for each independent part of its variance, the share and the freedom."""
        self._require_units()
        # In units of the largest value, so that no square overflows.
        size = max(abs(term.weight) * term.sample.size for term in self.terms) or 1.0
        parts: list[tuple[float, float]] = []
        for place in range(len(self.samples[0].axes)):
            streams: dict[str | None, list[Axis]] = {}
            for weight, sample, apart in self.terms:
                axis = sample.axes[place]
                scaled = Axis(axis.noun, axis.names, axis.pulls * (weight / size), axis.freedom)
                streams.setdefault(sample.arm if apart else None, []).append(scaled)
            parts += [part for axes in streams.values() for part in _variances(axes)]
        if self.samples[0].crossed and len(parts) == 2:  # so all terms have the same levels and seeds
            parts[0] = (max(0.0, parts[0][0] - min(parts[1][0], self._cell_variance(size))), parts[0][1])
        variance = sum(part for part, _ in parts)
        if variance * len(self.samples[0].values) <= TIE**2:
            raise NoSpread(no_spread(self.samples[0].axes[0].noun))
        return math.sqrt(variance) * size, [(part / variance, freedom) for part, freedom in parts]

    def _cell_variance(self, size: float) -> float:
        """The variance from the luck of one seed on one cluster, which both axes count."""
        pulls = np.sum([term.sample.cell_pulls * (term.weight / size) for term in self.terms], axis=0)
        return float((pulls**2).sum())

    @property
    def spread(self) -> tuple[float, float]:
        """The standard error, and its degrees of freedom by Welch and Satterthwaite."""
        error, parts = self._parts
        return error, 1 / sum(share**2 / freedom for share, freedom in parts)

    def t_reach(self, level: float) -> float:
        error, parts = self._parts
        freedoms = [axis.freedom for sample in self.samples for axis in sample.axes]
        # Three seeds that happen to agree borrow the freedom of a larger sample, and Welch's interval then
        # passes a false claim 4% of the time. Cochran and Cox's quantile lends none.
        if min(freedoms) <= 2 and max(freedoms) > 2 * min(freedoms):
            return error * sum(share * t_quantile(freedom, level) for share, freedom in parts)
        return error * t_quantile(self.spread[1], level)

    def surely_stays_within(self, distance: float) -> bool:
        if self.products or self.proportion or self._proportion_terms():
            return False
        error = self.standard_error
        return error is not None and distance > WIDEST_QUANTILE * error

    def t_reach_or_zero(self, level: float) -> float:
        try:
            return self.t_reach(level)
        except NoSpread:
            return 0.0

    def reach(self, level: float) -> Reach:
        for divisor, value in self.divisors:
            _reach_of_divisor(divisor, value, level)
        if self.products and (more := sum(product.reach(level) for product in self.products)):
            down, up = _reach_or_zero(Linear(*self.terms), level)
            return Reach(down + more, up + more)
        if self.proportion and any(term.weight for term in self.terms):
            return self._reach_of_proportions(level)
        if shares := self._proportion_terms():
            # A few successes in a row have no spread, and are no sure thing for that.
            down, up = Linear(*shares).reach(level)
            rest = Linear(*(term for term in self.terms if term not in shares)).t_reach_or_zero(level)
            return Reach(math.hypot(down, rest), math.hypot(up, rest)).at_least(self.t_reach_or_zero(level))
        reach = self.t_reach(level)
        return Reach(reach, reach)

    def _proportion_terms(self) -> list[Term]:
        """The proportions in a sum that has other means too.

        An arm whose accuracy is always 1 is no proportion, as another arm's values in that column show.
        """
        if len({sample.origin.measure for sample in self.samples}) < 2:
            return []
        measured = {sample.origin.measure for sample in self.samples if not sample.from_flags}
        return [
            term
            for term in self.terms
            if measured and term.weight and term.sample.origin.measure not in measured
        ]

    def _reach_of_proportions(self, level: float) -> Reach:
        t_reach = self.t_reach_or_zero(level)
        first, last = self.terms[0], self.terms[-1]
        if len(self.terms) == 1:
            return proportions.of_mean(first.sample, t_reach, level).times(first.weight)
        if len(self.terms) == 2 and first.weight == -last.weight and self.paired:
            t_reach /= abs(first.weight)
            return proportions.of_pairs(first.sample, last.sample, t_reach, level).times(first.weight)
        reaches = [Linear(Term(1, term.sample)).reach(level).times(term.weight) for term in self.terms]
        downs, ups = zip(*reaches, strict=True)
        reach = Reach(math.hypot(*downs), math.hypot(*ups))
        # That took the terms for independent. Where they share units, the t interval knows better.
        if len({term.sample.arm for term in self.terms if term.apart}) == len(self.terms):
            return reach
        return reach if _disjoint([sample.axes[0] for sample in self.samples]) else reach.at_least(t_reach)


def _disjoint(axes: list[Axis]) -> bool:
    names = [set(axis.names) for axis in axes]
    return len(set().union(*names)) == sum(map(len, names))


def _variances(axes: list[Axis]) -> list[tuple[float, float]]:
    """The variance that some terms have along one axis, in independent parts with their freedom."""
    if all(axis.names == axes[0].names for axis in axes[1:]):
        pulls = np.sum([axis.pulls for axis in axes], axis=0)
        return [(float(pulls @ pulls), min(axis.freedom for axis in axes))]
    if _disjoint(axes):
        return [(float(axis.pulls @ axis.pulls), axis.freedom) for axis in axes]
    pull_of: dict[tuple[Hashable, int], float] = {}
    holders: dict[tuple[Hashable, int], tuple[int, ...]] = {}
    for number, axis in enumerate(axes):
        for unit, pull in zip(places_of(axis.names), axis.pulls.tolist(), strict=True):
            pull_of[unit] = pull_of.get(unit, 0.0) + pull
            holders[unit] = (*holders.get(unit, ()), number)
    squares: dict[tuple[int, ...], list[float]] = {}
    for unit, pull in pull_of.items():
        squares.setdefault(holders[unit], []).append(pull**2)
    parts = []
    for numbers, part in squares.items():
        freedom = min(axes[number].freedom for number in numbers)
        if len(numbers) > 1:
            freedom = min(freedom, max(1, len(part) - 1))
        parts.append((sum(part), freedom))
    return parts


def _reach_or_zero(basis: Basis, level: float) -> Reach:
    try:
        return basis.reach(level)
    except NoSpread:
        return Reach(0.0, 0.0)


def _reach_of_divisor(basis: Basis, value: float, level: float) -> Reach:
    reach = _reach_or_zero(basis, level)
    if value - reach.down <= 0 <= value + reach.up:
        raise NoInterval("it is divided by a figure that may be zero")
    return reach


class Derived(Basis):
    """A basis with the samples of another, and an interval that a function gives."""

    def __init__(
        self, like: Basis, reach: Callable[[float], Reach], linear: Linear | None = None, remark: str = ""
    ) -> None:
        self._like, self._reach, self._linear = like, reach, linear
        self.samples, self.remark = like.samples, remark or like.remark

    @property
    def paired(self) -> bool:  # type: ignore[override]
        return self._like.paired

    @property
    def linear(self) -> Linear | None:
        return self._linear

    def reach(self, level: float) -> Reach:
        return self._reach(level)


class Deferred(Basis):
    """A basis that is built when it is first asked for anything, as most that arithmetic makes never are."""

    def __init__(self, build: Callable[[], Basis]) -> None:
        self._build = build

    @cached_property
    def _built(self) -> Basis:
        return self._build()

    samples = property(lambda self: self._built.samples)  # type: ignore[assignment]
    paired = property(lambda self: self._built.paired)  # type: ignore[assignment]
    remark = property(lambda self: self._built.remark)  # type: ignore[assignment]

    @property
    def linear(self) -> Linear | None:
        return self._built.linear

    def reach(self, level: float) -> Reach:
        return self._built.reach(level)


def scaled(basis: Basis, factor: float) -> Basis:
    def build() -> Basis:
        linear = basis.linear.times(factor) if basis.linear else None
        return Derived(basis, lambda level: basis.reach(level).times(factor), linear)

    return basis if factor == 1 else Deferred(build)


def folded(basis: Basis, value: float) -> Basis:
    """The basis of an absolute value."""

    def reach(level: float) -> Reach:
        down, up = basis.reach(level).times(math.copysign(1, value))
        return Reach(min(down, abs(value)), max(up, down - 2 * abs(value)))

    return Derived(basis, reach)


def inverted(basis: Basis, value: float) -> Basis:
    """The basis of one over a figure."""

    def reach(level: float) -> Reach:
        _reach_of_divisor(basis, value, level)
        down, up = basis.reach(level)
        return Reach(1 / value - 1 / (value + up), 1 / (value - down) - 1 / value)

    linear = None
    if basis.linear:
        linear = basis.linear.times(-1 / value / value).plus(Linear(divisors=((basis, value),)))
    return Derived(basis, reach, linear)


def multiplied(first: Linear, first_value: float, second: Linear, second_value: float) -> Basis:
    """The basis of a product."""
    first_order = first.times(second_value).plus(second.times(first_value))
    return first_order.plus(Linear(products=(Product(1.0, first, second),)))


def quotient(top: Linear, numerator: float, bottom: Linear, denominator: float) -> Basis:
    """The basis of a ratio: Fieller's interval, which holds each r for which top − r·bottom may be zero."""
    ratio = numerator / denominator
    # Scaled so that the denominator is 1.
    top_part, bottom_part = top.times(1 / denominator), bottom.times(1 / denominator)
    linear = top_part.plus(bottom_part.times(-ratio)).plus(Linear(divisors=((bottom, denominator),)))

    def end(top_reach: float, bottom_reach: float, correlation: float, side: int) -> float:
        """A root of a·r² − 2b·r + c, in whichever form does not divide by a small number."""
        a, b, c = 1 - bottom_reach**2, ratio - correlation * top_reach * bottom_reach, ratio**2 - top_reach**2
        root = side * math.sqrt(max(0.0, b**2 - a * c))
        return (b + root) / a if b * root >= 0 else c / (b - root)

    def reach(level: float) -> Reach:
        linear.reach(level)  # which refuses what has no interval
        above = _reach_or_zero(Linear(*top.terms, products=top.products), level).times(1 / denominator)
        below = _reach_of_divisor(bottom, denominator, level).times(1 / denominator)
        correlation = _correlation(top_part, bottom_part)
        if linear.proportion:  # pairs that all agree would give no width at all
            correlation = min(correlation, 0.0)
        low = end(above.down, below.up if ratio >= above.down else below.down, correlation, -1)
        high = end(above.up, below.down if ratio >= -above.up else below.up, correlation, 1)
        return Reach(ratio - low, high - ratio)

    return Derived(linear, reach, linear)


def _correlation(first: Linear, second: Linear) -> float:
    if not (first.standard_error and second.standard_error):
        return 0.0
    both = first.times(1 / first.standard_error).plus(second.times(1 / second.standard_error))
    return (both.standard_error or 0.0) ** 2 / 2 - 1
