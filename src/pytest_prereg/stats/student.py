"""Tests and intervals on Student's t. They call scipy.special, which loads far sooner than scipy.stats."""

from collections.abc import Sequence

from ..rules.arguments import Measure, Runs
from ..rules.figure import Figure, Interval, confidence, finite, interval_of
from ..rules.intervals import LEVEL, t_quantile
from ..rules.trace import refuse
from .samples import Alternative, Samples, Test, one_or_two


class TTest(Test):
    """The result of a t test. Assert on its `p`, or on an end of its `interval()`."""

    t: Figure
    """The t statistic, which is also its `statistic`."""
    df: float
    """The degrees of freedom."""

    def __init__(self, samples: Samples, null: float) -> None:
        self._samples, self._null = samples, finite("null", null)
        samples.require_numbers()
        self._error, self.df = samples.spread
        self.estimate = samples.estimate
        self.t = self.statistic = samples.figure("t", (self.estimate.value - self._null) / self._error)

    # It is lazy, since a rule that uses only the interval needs no `alternative`.
    @property
    def p(self) -> Figure:  # type: ignore[override]
        """The p-value, for which the test must name its `alternative`."""
        against = f", against {self._null:g}" if self._null else ""
        return self._samples.p(*self._samples.t_tails(self._null), against)

    def interval(self, level: float = LEVEL) -> Interval:
        """The two-sided t interval of the estimate, whatever the test's alternative."""
        value, reach = self.estimate.value, t_quantile(self.df, confidence(level)) * self._error
        return interval_of(self.estimate, "t interval", level, value - reach, value + reach)


def welch(
    runs: Runs,
    column: Measure,
    arm: str,
    other: str,
    *,
    alternative: Alternative | None = None,
    null: float = 0,
) -> TTest:
    """Welch's t test of whether the mean of `arm` less that of `other` differs from `null`.

    The arms' spreads may differ, and no units are paired. It is refused on declared flags.
    """
    return TTest(Samples("Welch test", runs, column, [arm, other], False, alternative), null)


def paired(
    runs: Runs,
    column: Measure,
    arm: str,
    other: str,
    *,
    alternative: Alternative | None = None,
    null: float = 0,
) -> TTest:
    """The paired t test of whether `arm` less `other` differs from `null`, on the units that both have.

    It is refused on declared flags, for which there is `mcnemar`.
    """
    return TTest(Samples("t test", runs, column, [arm, other], True, alternative), null)


def one_sample(
    runs: Runs, column: Measure, arm: str, *, alternative: Alternative | None = None, null: float = 0
) -> TTest:
    """The t test of whether the mean of `arm` differs from `null`.

    It is refused on flags and grades, for which there is `runs.mean(...).above`.
    """
    return TTest(Samples("t test", runs, column, [arm], False, alternative), null)


def tost(
    runs: Runs,
    column: Measure,
    arm: str,
    other: str | None = None,
    *,
    margin: float | Sequence[float],
    paired: bool = False,
) -> Figure:
    """The p-value of two one-sided t tests. A small one shows that a difference is too small to matter.

    `margin` is a distance from zero, or a pair such as `[-0.01, 0.03]`. Unless `paired`, the tests are
    Welch's. Without `other`, the margin holds the arm's own mean::

        assert stats.tost(runs, "loss", "adam", "sgd", margin=params.margin, paired=True) < params.alpha
    """
    ends = margin if isinstance(margin, tuple | list) else (-finite("margin", margin), margin)
    if len(ends) != 2 or not (low := finite("margin", ends[0])) < (high := finite("margin", ends[1])):
        raise refuse(f"margin is a distance above zero, or a pair (low, high), not {margin!r:.60}.")
    samples = Samples("equivalence test", runs, column, one_or_two(arm, other), paired)
    samples.require_numbers()
    p = max(samples.t_tails(low)[1], samples.t_tails(high)[0])
    return samples.p_value(f"TOST, inside {low:g} to {high:g}", p)
