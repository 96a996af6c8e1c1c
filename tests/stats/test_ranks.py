"""The methods for benchmarks agree with scipy and statsmodels."""

import numpy as np
import pytest
import scipy.stats
from statsmodels.stats.contingency_tables import mcnemar

from pytest_prereg import Incomplete, stats
from pytest_prereg.errors import RuleError

SIDES = ["two-sided", "greater", "less"]


def scores(*shape, places=9):
    return np.random.default_rng(shape).normal(size=shape).round(places)


@pytest.mark.parametrize("alternative", SIDES)
@pytest.mark.parametrize(("n", "places"), [(6, 9), (50, 9), (8, 0), (51, 9), (200, 1)])
def test_wilcoxon_agrees_with_scipy_and_ties_what_differs_by_rounding(runs_of, n, places, alternative):
    a, b = scores(2, n, places=places)
    test = stats.wilcoxon(runs_of(a=a + 7.1, b=b + 7.1), "x", "a", "b", alternative=alternative)
    assert test.p.value == pytest.approx(
        scipy.stats.wilcoxon((a - b).round(9), alternative=alternative).pvalue
    )


@pytest.mark.parametrize(("won", "lost"), [(6, 0), (3, 3), (80, 110)])
def test_mcnemar_agrees_with_statsmodels(runs_of, won, lost):
    runs = runs_of(a=[1] * won + [0] * lost + [1, 0], b=[0] * won + [1] * lost + [1, 0])
    assert stats.mcnemar(runs, "x", "a", "b").p.value == pytest.approx(mcnemar([[1, won], [lost, 1]]).pvalue)


def test_mean_ranks_and_friedman_agree_with_scipy(runs_of):
    table = scores(4, 30, places=0)
    runs = runs_of(**dict(zip("abcd", table, strict=True)))
    test, right = stats.friedman(runs, "x", among=list("abcd")), scipy.stats.friedmanchisquare(*table)
    assert (test.statistic.value, test.p.value) == pytest.approx(tuple(right))
    for best, sign in [("highest", -1), ("lowest", 1)]:
        places = scipy.stats.rankdata(sign * table, axis=0)[1]
        rank = stats.mean_rank(runs, "x", "b", among=list("abcd"), best=best)
        (low, high), t = rank.ends(), scipy.stats.ttest_1samp(places, 0).confidence_interval()
        assert rank.value == pytest.approx(places.mean())
        assert t.low - 0.1 < low < t.low + 0.02 and t.high - 0.02 < high < t.high + 0.1


def test_improvement_is_the_mean_of_mann_whitneys_statistics(runs_of):
    a, b = scores(9, 5, places=0), scores(7, 5, places=0)
    chance = stats.improvement(runs_of(a=a, b=b), "x", "a", "b", strata="data")
    assert chance.value == pytest.approx(scipy.stats.mannwhitneyu(a, b).statistic.mean() / 63)
    one = stats.improvement(runs_of(a=a[:, 0], b=b[:, 0]), "x", "a", "b")
    z = scipy.stats.brunnermunzel(b[:, 0], a[:, 0]).statistic
    assert one.basis.samples[0].values.mean() == pytest.approx(one.value)
    assert (one.value - 0.5) / one.basis.design.standard_error == pytest.approx(z)


def test_an_arm_that_always_wins_is_sure_only_with_runs_enough(runs_of):
    for n, sure in [(3, False), (6, True)]:
        runs = runs_of(a=np.arange(n) + 99, b=np.arange(n))
        assert stats.improvement(runs, "x", "a", "b").above(0.5) == sure
        assert stats.mean_rank(runs, "x", "a", among=["a", "b"], best="highest").below(1.5) == sure


@pytest.mark.parametrize(("statistic", "trim"), [("iqm", 0.25), ("mean", 0)])
def test_a_stratified_bootstrap_agrees_with_scipy(runs_of, statistic, trim):
    table = scores(6, 12) + np.arange(12) / 2

    def of(*strata, axis):
        return scipy.stats.trim_mean(np.concatenate(strata, axis), trim, axis)

    right = scipy.stats.bootstrap(table.T, of, method="percentile", rng=0).confidence_interval
    options = {"statistic": statistic, "strata": "data"}
    low, high = stats.bootstrap(runs_of(a=table), "x", "a", method="percentile", **options)
    assert low.estimate.value == pytest.approx(scipy.stats.trim_mean(table, trim, None))
    assert (low.value, high.value) == pytest.approx(right, abs=0.012)
    assert stats.bootstrap(runs_of(a=table), "x", "a", **options).low.value < low.value - 0.015


def test_the_interval_of_the_interquartile_mean_is_yuens(runs_of):
    a = scores(16)
    # Against a constant arm of the same size, Yuen's test has the error and the freedom of one sample.
    right = scipy.stats.ttest_ind(a, np.arange(16) * 1e-9, equal_var=False, trim=0.25).confidence_interval()
    assert stats.iqm(runs_of(a=a), "x", "a").ends() == pytest.approx(right)


def test_best_and_worst_allow_for_the_picking(runs_of):
    runs = runs_of(**dict(zip("abc", scores(3, 8), strict=True)))
    means = [runs.mean("x", arm) for arm in "abc"]
    best, worst = stats.best(means, best="highest"), stats.worst(means, best="highest")
    assert (best.value, worst.value) == (max(map(float, means)), min(map(float, means)))
    assert worst.ends()[0] == pytest.approx(min(mean.ends()[0] for mean in means))
    assert best.ends()[0] == pytest.approx(max(mean.ends(1 - 0.05 / 3)[0] for mean in means))
    assert stats.best(dict(enumerate(means)), best="lowest").ends() == worst.ends()


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda runs: stats.wilcoxon(runs, "x", "a", "same"), Incomplete, "tied on all"),
        (lambda runs: stats.mcnemar(runs, "x", "a", "b"), Incomplete, "all 0 or 1"),
        (lambda runs: stats.friedman(runs, "x", among=["a", "b"]), Incomplete, "it needs 5"),
        (lambda runs: stats.friedman(runs, "x", among=["a", "short"]), Incomplete, "every arm on every seed"),
        (lambda runs: stats.friedman(runs, "x", among="ab"), RuleError, "two or more distinct arms"),
        (
            lambda runs: stats.mean_rank(runs, "x", "same", among=["a", "b"], best="lowest"),
            RuleError,
            "not among",
        ),
        (lambda runs: stats.mean_rank(runs, "x", "a", among=["a", "b"], best="high"), RuleError, "'highest'"),
        (lambda runs: stats.best([], best="highest"), RuleError, "one figure or more"),
    ],
)
def test_a_sample_or_an_argument_that_cannot_serve_says_why(runs_of, call, error, cause):
    with pytest.raises(error, match=cause):
        call(runs_of(a=[1, 2, 3], same=[1, 2, 3], b=[3, 1, 1], short=[1, 2]))


def test_an_interquartile_mean_of_equal_values_does_not_say_that_all_seeds_agree(runs_of):
    assert "that it keeps are all the same" in stats.iqm(runs_of(a=[1, 2, 2, 2, 5]), "x", "a").ends()


def test_a_difference_of_interquartile_means_has_yuens_interval(runs_of):
    a, b = np.random.default_rng(0).normal(0, [[1], [0.2]], (2, 8))
    runs = runs_of(a=a, b=dict(enumerate(b, 100)))
    yuen = scipy.stats.ttest_ind(a, b, equal_var=False, trim=0.25).confidence_interval()
    assert (stats.iqm(runs, "x", "a") - stats.iqm(runs, "x", "b")).ends() == pytest.approx(tuple(yuen))


def test_one_lost_run_in_twelve_leaves_an_improvement_above_a_half(runs_of):
    runs = runs_of(a=[-1, *range(100, 111)], b=range(12))
    assert stats.improvement(runs, "x", "a", "b").above(0.5)


def test_every_test_has_a_p(runs_of):
    p = stats.permutation(runs_of(a=[3, 4, 5, 6], b=[0, 1, 2, 2.5]), "x", "a", "b", alternative="greater")
    assert p.p.value == p.value == pytest.approx(1 / 70)
