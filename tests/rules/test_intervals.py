"""A figure's interval, against scipy and statsmodels, and through arithmetic."""

import numpy as np
import pytest
import scipy.stats
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

from pytest_prereg import Figure, Incomplete, figure
from pytest_prereg.errors import RuleError

RANDOM = np.random.default_rng(0)
A = RANDOM.normal(5, 1, 8)
B = A + RANDOM.normal(-0.3, 0.2, 8)


def ends(figure, level=0.95):
    return pytest.approx([end.value for end in figure.interval(level)])


def test_the_interval_pairs_shared_units_and_is_welchs_otherwise(runs_of):
    runs = runs_of(a=A, b=B, c=dict(enumerate(B[:5], 100)))
    assert ends(runs.mean("x", "a"), 0.9) == list(scipy.stats.ttest_1samp(A, 0).confidence_interval(0.9))
    assert ends(runs.compare("x", "a", "b")) == list(scipy.stats.ttest_rel(A, B).confidence_interval())
    for gain, other in [(runs.compare("x", "a", "b", paired=False), B), (runs.compare("x", "a", "c"), B[:5])]:
        assert ends(gain) == list(scipy.stats.ttest_ind(A, other, equal_var=False).confidence_interval())


def test_arms_that_share_some_units_lie_between(runs_of):
    runs = runs_of(a=A, b=B[:6])
    paired, partly, apart = (
        np.ptp(runs.compare("x", "a", "b", paired=p).ends()) for p in (True, None, False)
    )
    assert paired < partly < apart


def test_three_seeds_do_not_borrow_the_freedom_of_fifty(runs_of):
    a, b = [0.0, 0.1, 0.2], np.linspace(-1, 1, 50)
    low, high = runs_of(a=a, b=b).compare("x", "a", "b", paired=False).ends()
    variances = np.square([scipy.stats.sem(a), scipy.stats.sem(b)])
    quantile = np.average(scipy.stats.t.ppf(0.975, [2, 49]), weights=variances)
    assert (high - low) / 2 == pytest.approx(quantile * variances.sum() ** 0.5)


def test_above_below_and_between_hold_the_whole_interval(runs_of):
    gain = runs_of(a=A, b=B).compare("x", "a", "b")
    low, high = gain.ends()
    assert (gain.above(low - 1e-6), gain.above(low), gain.above(low, level=0.9)) == (True, False, True)
    assert (gain.below(high + 1e-6), gain.below(high)) == (True, False)
    assert [gain.between(0, 9), gain.between(gain.value, 9), gain.between(0, gain.value)] == [
        True,
        False,
        False,
    ]


def test_a_bound_that_is_a_figure_brings_its_error(runs_of):
    runs = runs_of(a=A, b=B, c=dict(enumerate(3 * A - 11.5, 100)))
    a, b, c = (runs.mean("x", arm) for arm in "abc")
    assert (a.above(b), a.above(b.value)) == (True, False)
    assert (a.above(c), a.above(c.value)) == (False, True)


def test_the_interval_survives_arithmetic(runs_of):
    runs = runs_of(a=A, b=B)
    a, b, gain = runs.mean("x", "a"), runs.mean("x", "b"), runs.compare("x", "a", "b")
    low, high = gain.ends()
    assert ends(a - b) == [low, high]
    assert ends(gain.named("g")) == [low, high]
    assert ends(1 - 100 * gain) == [1 - 100 * high, 1 - 100 * low]
    assert ends(-gain / 2) == [-high / 2, -low / 2]
    assert ends(abs(-gain)) == [low, high]
    assert ends(2 / gain) == [2 / high, 2 / low]
    assert ends(abs(gain - gain.value)) == [0, (high - low) / 2]
    assert ends((a + b) / 2) == list(scipy.stats.ttest_1samp((A + B) / 2, 0).confidence_interval())


@pytest.mark.parametrize("sign", [1, -1])
def test_a_ratio_has_fiellers_interval(runs_of, sign):
    for end in runs_of(a=A, b=sign * B).ratio("x", "a", "b").ends():
        assert scipy.stats.ttest_rel(A, end * sign * B).pvalue == pytest.approx(0.05, abs=0.002)


@pytest.mark.parametrize(("hits", "n"), [(1, 29), (0, 2000), (3, 3), (7, 20)])
def test_a_proportion_has_the_exact_interval(runs_of, hits, n):
    assert ends(runs_of(a=np.arange(n) < hits).mean("x", "a")) == list(
        proportion_confint(hits, n, method="beta")
    )


def test_a_difference_of_proportions_is_a_little_wider_than_newcombes(runs_of):
    low, high = (
        runs_of(a=np.arange(80) < 56, b=np.arange(70) < 30).compare("x", "a", "b", paired=False).ends()
    )
    their_low, their_high = confint_proportions_2indep(56, 80, 30, 70, method="newcomb")
    assert their_low - 0.015 < low < their_low
    assert their_high < high < their_high + 0.015


@pytest.mark.parametrize(("won", "clears"), [(0, False), (1, False), (4, False), (6, True)])
def test_pairs_of_flags_go_by_those_that_differ(runs_of, won, clears):
    runs = runs_of(a=np.arange(2000) < 1000 + won, b=np.arange(2000) < 1000)
    assert runs.compare("x", "a", "b").above(0) == clears
    assert runs.compare("x", "a", "b").between(-0.002, 0.007)


@pytest.mark.parametrize(
    ("a", "b", "call", "reason"),
    [
        ([0.5], [0.4, 0.3], "compare", "a has one seed. For a claim over questions"),
        ([0.5, np.inf], [0.4, 0.3], "compare", "a has an infinite value"),
        ([0.5, 0.6, 0.7], [0.4, -0.3, 0.1], "ratio", "divided by a figure that may be zero"),
    ],
)
def test_a_sample_that_supports_no_interval_says_why(runs_of, a, b, call, reason):
    with pytest.raises(Incomplete, match=reason):
        getattr(runs_of(a=a, b=b), call)("x", "a", "b").above(0)


def test_seeds_that_all_agree_have_no_band_to_beat(runs_of):
    gap = runs_of(a=[0.7005] * 3, b=[0.7] * 3).compare("x", "a", "b")
    for scaled in (gap, 1e9 * gap):
        with pytest.raises(Incomplete, match=r"no spread.*runs\.over"):
            _ = scaled > scaled.band


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda mean: figure("mine", 3).above(0), "has no interval"),
        (lambda mean: (mean - figure("mine", 3)).above(0), "has no interval"),
        (lambda mean: mean.above(0, level=0.05), "such as 0.95"),
        (lambda mean: mean.between(1, 0), "lower bound first"),
        (lambda mean: mean.above("0"), "must be one number"),
    ],
)
def test_a_misuse_of_an_interval_is_refused(runs_of, call, cause):
    with pytest.raises(RuleError, match=cause):
        call(runs_of(a=A).mean("x", "a"))


def test_a_huge_value_excuses_no_gap(runs_of):
    tie = runs_of(a=[0.5, 1e15], b=[0.5, 1e15]).compare("x", "a", "b")
    assert (tie >= 0.05, tie - 0.05 >= 0, tie == 0) == (False, False, True)
    assert runs_of(a=[0.58, 1e15], b=[0.5, 1e15]).compare("x", "a", "b").value == pytest.approx(0.04)
    assert not Figure("gap", -0.5, slack=2) >= 0


def test_a_product_near_zero_keeps_the_error_of_its_factors(runs_of):
    runs = runs_of(a=[10, -10, 10, -10, 10, -9.99], b=A)
    noisy, steady = runs.mean("x", "a"), runs.mean("x", "b")
    square, high = noisy * noisy, noisy.ends()[1]
    assert square.ends()[0] < 0 and high**2 < square.ends()[1] < 1.4 * high**2
    assert (2 * square + steady).ends()[1] > 2 * high**2
    assert (square / steady).ends()[1] > high**2 / steady.value


def test_from_ten_units_the_interval_allows_for_skew(runs_of):
    values = np.random.default_rng(1).exponential(size=12) + 2
    low, high = runs_of(a=values).mean("x", "a").ends()
    assert low == pytest.approx(scipy.stats.ttest_1samp(values, 0).confidence_interval().low)
    # Hall's transformation takes the t of the high end to Student's quantile.
    t, skew = (values.mean() - high) / scipy.stats.sem(values), scipy.stats.skew(values) / 12**0.5
    assert t + skew * t**2 / 3 + skew**2 * t**3 / 27 + skew / 6 == pytest.approx(scipy.stats.t.ppf(0.025, 11))
    nine = scipy.stats.ttest_1samp(values[:9], 0).confidence_interval()
    assert ends(runs_of(a=values[:9]).mean("x", "a")) == list(nine)


def test_a_ratio_inside_a_sum_keeps_the_long_side_of_its_interval(runs_of):
    runs = runs_of(a=A, b=[1, 3, 0.5, 2, 0.2, 4, 1, 0.3], c=1e-6 * B)
    ratio = runs.ratio("x", "a", "b")
    low, high = ratio.ends()
    assert high - ratio.value > 3 * (ratio.value - low)
    assert (ratio + runs.mean("x", "c")).ends() == pytest.approx((low, high), rel=0.04)
