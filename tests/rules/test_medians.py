"""The median and Hodges and Lehmann's shift: each end is where scipy's rank test begins to reject."""

import numpy as np
import pytest
import scipy.stats

from benchmarks import intervals
from pytest_prereg import Incomplete
from pytest_prereg.errors import RuleError


def drawn(n, m):
    random = np.random.default_rng([n, m])
    return random.exponential(size=n) + 2, random.normal(2, 1, m)


@pytest.mark.parametrize(("n", "level"), [(6, 0.95), (11, 0.95), (11, 0.8), (200, 0.99)])
def test_one_arm_agrees_with_scipy(runs_of, n, level):
    a, _ = drawn(n, 0)
    median = runs_of(a=a).median("x", "a")
    assert median.value == pytest.approx(np.median(a))
    assert median.ends(level) == pytest.approx(tuple(scipy.stats.quantile_test(a).confidence_interval(level)))


def turns_at(ends, p_of):
    (low, high), step = ends, 1e-9
    return max(p_of(low - step), p_of(high + step)) <= 0.05 < min(p_of(low + step), p_of(high - step))


@pytest.mark.parametrize(("n", "method"), [(6, "exact"), (25, "exact"), (90, "asymptotic")])
def test_pairs_invert_wilcoxons_test(runs_of, n, method):
    a, b = drawn(n, n)
    shift = runs_of(a=a, b=b).median("x", "a", "b")
    assert shift.value == pytest.approx(
        np.median([(x + y) / 2 for i, x in enumerate(a - b) for y in (a - b)[i:]])
    )
    assert turns_at(
        shift.ends(), lambda d: scipy.stats.wilcoxon(a - b - d, method=method, correction=True).pvalue
    )


@pytest.mark.parametrize(("n", "m", "method"), [(4, 4, "exact"), (30, 7, "exact"), (60, 70, "asymptotic")])
def test_separate_arms_invert_mann_and_whitneys(runs_of, n, m, method):
    a, b = drawn(n, m)
    shift = runs_of(a=a, b=dict(enumerate(b, 1000))).median("x", "a", "b")
    assert shift.value == pytest.approx(np.median(a[:, None] - b))
    assert turns_at(shift.ends(), lambda d: scipy.stats.mannwhitneyu(a - d, b, method=method).pvalue)
    assert runs_of(a=a, b=b).median("x", "a", "b", paired=False).ends() == shift.ends()


def test_a_run_that_collapses_leaves_the_median_alone(runs_of):
    runs = runs_of(a=[-1000, *range(90, 99), np.inf])
    assert runs.median("x", "a").above(89) and (runs.median("x", "a") / 10).below(10)


def test_too_few_units_give_no_interval(runs_of):
    with pytest.raises(Incomplete, match="5 seeds are too few"):
        runs_of(a=[1, 2, 3, 4, 5]).median("x", "a").above(0)


def test_units_in_clusters_are_refused():
    runs = intervals.runs_of(np.full(10, 2), a=np.arange(20.0)[None])
    with pytest.raises(RuleError, match="over the passage alone"):
        runs.over("question", clusters="passage").median("x", "a")
