"""Tests and intervals on Student's t. They call scipy.special, which loads far sooner than scipy.stats."""

from collections.abc import Sequence

from ..errors import RuleError
from ..rules.arguments import Measure, Runs
from ..rules.figure import Figure, Interval, confidence, finite
from ..rules.intervals import LEVEL
from ..rules.reach import t_quantile
from ..rules.trace import refuse
from .samples import Alternative, Samples, Test, check_alternative, one_or_two


def t_tails(samples: Samples, null: float) -> tuple[float, float]:
    """The chances of a t at most the samples', and of one at least as large, if `null` is the truth."""
    from scipy.special import stdtr

    error, freedom = samples.spread
    t = (samples.estimate.value - null) / error
    return float(stdtr(freedom, t)), float(stdtr(freedom, -t))


class TTest(Test):
    """Assert on its `p`, or on an end of its `interval()`."""

    def __init__(self, samples: Samples, null: float, alternative: Alternative | None) -> None:
        check_alternative(alternative)
        self._samples, self._null, self._alternative = samples, finite("null", null), alternative
        samples.require_numbers()
        self._error, self.df = samples.spread
        self.estimate = samples.estimate
        self.t = self.statistic = samples.figure("t", (self.estimate.value - self._null) / self._error)

    @property
    def p(self) -> Figure:  # type: ignore[override]
        """The p-value. It is lazy, since a rule that uses only the interval needs no `alternative`."""
        against = f", against {self._null:g}" if self._null else ""
        return self._samples.p(self._alternative, *t_tails(self._samples, self._null), against)

    def interval(self, level: float = LEVEL) -> Interval:
        """The two-sided confidence interval of the estimate, whatever the test's alternative."""
        reach = t_quantile(self.df, confidence(level)) * self._error
        value = self.estimate.value
        return self.estimate.with_ends("t interval", level, value - reach, value + reach)


def welch(
    runs: Runs,
    column: Measure,
    arm: str,
    other: str,
    *,
    alternative: Alternative | None = None,
    null: float = 0,
) -> TTest:
    """Whether the mean of `arm` less that of `other` differs from `null`. Their spreads may differ."""
    return TTest(Samples("Welch test", runs, column, [arm, other]), null, alternative)


def paired(
    runs: Runs,
    column: Measure,
    arm: str,
    other: str,
    *,
    alternative: Alternative | None = None,
    null: float = 0,
) -> TTest:
    """Whether `arm` less `other`, on the units that both have, differs from `null` on average."""
    return TTest(Samples("t test", runs, column, [arm, other], paired=True), null, alternative)


def one_sample(
    runs: Runs, column: Measure, arm: str, *, alternative: Alternative | None = None, null: float = 0
) -> TTest:
    """Whether the mean of `arm` differs from `null`."""
    return TTest(Samples("t test", runs, column, [arm]), null, alternative)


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
    ends = margin if isinstance(margin, tuple | list) else (-finite("margin", margin), margin)
    if len(ends) != 2 or not (low := finite("margin", ends[0])) < (high := finite("margin", ends[1])):
        raise refuse(
            RuleError(f"margin is a distance above zero, or a pair (low, high), not {margin!r:.60}.")
        )
    samples = Samples("equivalence test", runs, column, one_or_two(arm, other), paired=paired)
    samples.require_numbers()
    p = max(t_tails(samples, low)[1], t_tails(samples, high)[0])
    return samples.p_value(f"TOST, inside {low:g} to {high:g}", p)
