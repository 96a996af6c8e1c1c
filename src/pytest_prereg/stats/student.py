"""Tests and intervals on Student's t. They call scipy.special, which loads far sooner than scipy.stats."""

import math
from collections.abc import Sequence

from ..errors import RuleError
from ..rules.arguments import Runs
from ..rules.figure import Figure
from ..rules.trace import refuse
from .samples import ALTERNATIVES, Alternative, Interval, Measure, Samples, confidence, number, one_of, sided


def standard_error(samples: Samples) -> tuple[float, float]:
    """Of the estimate, with its degrees of freedom by Welch and Satterthwaite."""
    samples.require_spread()
    sizes = [len(values) for values in samples.groups.values()]
    errors = [
        math.hypot(*(values - math.fsum(values.tolist()) / n).tolist()) / math.sqrt(n * (n - 1))
        for values, n in zip(samples.groups.values(), sizes, strict=True)
    ]
    error = math.hypot(*errors)
    return error, 1 / sum((own / error) ** 4 / (n - 1) for own, n in zip(errors, sizes, strict=True))


def _tails(samples: Samples, null: float, error: float, freedom: float) -> tuple[float, float]:
    from scipy.special import stdtr

    t = (samples.estimate.value - null) / error
    return float(stdtr(freedom, t)), float(stdtr(freedom, -t))


class TTest:
    """Assert on its `p`, or on an end of its `interval()`."""

    def __init__(self, samples: Samples, null: float, alternative: Alternative) -> None:
        one_of("alternative", alternative, ALTERNATIVES)
        null = number("null", null)
        self._samples = samples
        self._error, self.df = standard_error(samples)
        self.estimate: Figure = samples.estimate
        self.t = samples.figure("t", (self.estimate.value - null) / self._error)
        question = f"{samples.method}, {alternative}" + f", against {null:g}" * bool(null)
        self.p = samples.figure(
            f"p ({question})", sided(alternative, *_tails(samples, null, self._error, self.df))
        )

    def interval(self, level: float = 0.95) -> Interval:
        """The two-sided confidence interval of the estimate, whatever the test's alternative."""
        from scipy.special import stdtrit

        reach = float(stdtrit(self.df, (1 + confidence(level)) / 2)) * self._error
        return self._samples.interval(
            "t interval", level, self.estimate.value - reach, self.estimate.value + reach
        )

    def __bool__(self) -> bool:
        raise refuse(RuleError("a test is not true or false. Compare its `.p` with a bound."))

    def __repr__(self) -> str:
        return repr(self.p)


def welch(
    runs: Runs,
    column: Measure,
    arm: str,
    other: str,
    *,
    alternative: Alternative = "two-sided",
    null: float = 0,
) -> TTest:
    """Whether the mean of `arm` less that of `other` differs from `null`. Their spreads may differ."""
    return TTest(Samples("Welch test", runs, column, arm, other), null, alternative)


def paired(
    runs: Runs,
    column: Measure,
    arm: str,
    other: str,
    *,
    alternative: Alternative = "two-sided",
    null: float = 0,
) -> TTest:
    """Whether `arm` less `other`, on the units that both have, differs from `null` on average."""
    return TTest(Samples("t test", runs, column, arm, other, paired=True), null, alternative)


def one_sample(
    runs: Runs, column: Measure, arm: str, *, alternative: Alternative = "two-sided", null: float = 0
) -> TTest:
    """Whether the mean of `arm` differs from `null`."""
    return TTest(Samples("t test", runs, column, arm, None), null, alternative)


def tost(
    runs: Runs,
    column: Measure,
    arm: str,
    other: str | None = None,
    *,
    margin: float | Sequence[float],
    paired: bool = False,
) -> Figure:
    """The p-value of two one-sided tests. A small one says that the estimate lies inside the margin.

    `margin` is a distance from zero, or a pair (low, high).
    """
    ends = margin if isinstance(margin, tuple | list) else (-number("margin", margin), margin)
    if len(ends) != 2 or not (low := number("margin", ends[0])) < (high := number("margin", ends[1])):
        raise refuse(
            RuleError(f"margin is a distance above zero, or a pair (low, high), not {margin!r:.60}.")
        )
    samples = Samples("equivalence test", runs, column, arm, other, paired=paired)
    spread = standard_error(samples)
    p = max(_tails(samples, low, *spread)[1], _tails(samples, high, *spread)[0])
    return samples.figure(f"p (TOST, inside {low:g} to {high:g})", p)
