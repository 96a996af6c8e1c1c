"""The statistics agree with scipy and statsmodels, count units, and give no verdict on degenerate input."""

import math

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.weightstats import ttost_ind, ttost_paired

from benchmarks import intervals
from pytest_prereg import Incomplete, Params, stats
from pytest_prereg.errors import RuleError
from pytest_prereg.stats import designs
from tests.stored import pilot, write_rule

SIDES = ["two-sided", "greater", "less"]


def runs_of(**arms):
    """Runs with one value for each seed, and seeds from 0."""
    return intervals.runs_of(**{arm: np.array(values, float) for arm, values in arms.items()})


def drawn(n, m, seed=0):
    random = np.random.default_rng([seed, n, m])
    a, b = random.gamma(2, 1, n) + 0.5, random.normal(2, 0.7, m)
    return a, b, runs_of(a=a, b=b)


def values(figures):
    return [figure.value for figure in figures]


@pytest.mark.parametrize("alternative", SIDES)
@pytest.mark.parametrize(("n", "m"), [(2, 2), (3, 8), (200, 40)])
def test_t_tests_agree_with_scipy(n, m, alternative):
    a, b, runs = drawn(n, m)
    both, options = min(n, m), {"alternative": alternative}
    for ours, theirs, first, second in [
        (stats.welch, lambda *ab, **more: scipy.stats.ttest_ind(*ab, equal_var=False, **more), a, b),
        (stats.paired, scipy.stats.ttest_rel, a[:both], b[:both]),
    ]:
        test, right = ours(runs, "x", "a", "b", null=0.2, **options), theirs(first - 0.2, second, **options)
        assert [test.p.value, test.t.value, test.df] == pytest.approx(
            [right.pvalue, right.statistic, right.df]
        )
        assert values(test.interval(0.9)) == pytest.approx(
            list(theirs(first, second).confidence_interval(0.9))
        )
    right = scipy.stats.ttest_1samp(a, 2, **options).pvalue
    assert stats.one_sample(runs, "x", "a", null=2, **options).p.value == pytest.approx(right)


@pytest.mark.parametrize(
    ("margin", "low", "high"), [(1.5, -1.5, 1.5), ((-0.1, 3), -0.1, 3), ((-3, 0.1), -3, 0.1)]
)
def test_equivalence_agrees_with_statsmodels(margin, low, high):
    a, b, runs = drawn(9, 9)
    apart = ttost_ind(a, b, low, high, usevar="unequal")[0]
    assert stats.tost(runs, "x", "a", "b", margin=margin).value == pytest.approx(apart)
    paired = ttost_paired(a, b, low, high)[0]
    assert stats.tost(runs, "x", "a", "b", margin=margin, paired=True).value == pytest.approx(paired)
    assert stats.tost(runs_of(d=a - b), "x", "d", margin=margin).value == pytest.approx(paired)


def difference(a, b, axis):
    return a.mean(axis) - b.mean(axis)


def welch_t(a, b, axis):
    return difference(a, b, axis) / np.hypot(scipy.stats.sem(a, axis), scipy.stats.sem(b, axis))


def scipy_permutation(a, b, paired, **options):
    statistic, kind = (difference, "samples") if paired else (welch_t, "independent")
    p = scipy.stats.permutation_test((a, b), statistic, permutation_type=kind, rng=0, **options).pvalue
    return p if len(a) == len(b) else max(p, scipy.stats.ttest_ind(a, b, equal_var=False, **options).pvalue)


def test_a_small_noisy_arm_is_not_taken_for_one_whose_mean_differs():
    random = np.random.default_rng(0)
    experiments = (runs_of(a=random.normal(0, 4, 5), b=random.normal(size=20)) for _ in range(1000))
    rejected = sum(stats.permutation(runs, "x", "a", "b", resamples=999).value < 0.05 for runs in experiments)
    assert 30 < rejected < 70


@pytest.mark.parametrize("alternative", SIDES)
@pytest.mark.parametrize(("n", "m", "paired"), [(3, 3, False), (4, 7, False), (7, 4, False), (8, 8, True)])
@pytest.mark.parametrize("seed", [0, 1, 2])
def test_an_exact_permutation_test_agrees_with_scipy_even_on_ties(n, m, paired, alternative, seed):
    a, b = (arm.round(1) for arm in drawn(n, m, seed)[:2])
    # Whole numbers have exact ties, where tenths have only near ones, and far from zero the worse.
    right = scipy_permutation((a * 10).round(), (b * 10).round(), paired, alternative=alternative)
    runs = runs_of(a=a + 1000, b=b + 1000)
    assert stats.permutation(
        runs, "x", "a", "b", paired=paired, alternative=alternative
    ).value == pytest.approx(right)


@pytest.mark.parametrize("paired", [False, True])
def test_a_sampled_permutation_test_agrees_with_scipy_and_with_itself(paired):
    a, b, runs = drawn(20, 20)
    p = stats.permutation(runs, "x", "a", "b", paired=paired, alternative="greater").value
    assert p == pytest.approx(scipy_permutation(a, b, paired, alternative="greater"), abs=0.015)
    assert p == stats.permutation(runs, "x", "b", "a", paired=paired, alternative="less").value
    assert stats.permutation(runs_of(a=a + 99, b=b), "x", "a", "b", paired=paired).value == 2 / 10_000


STATISTICS = {
    "mean": np.mean,
    "median": np.median,
    "iqm": lambda x, axis: scipy.stats.trim_mean(x, 0.25, axis),
}


@pytest.mark.parametrize("method", ["percentile", "bca"])
@pytest.mark.parametrize("statistic", STATISTICS)
@pytest.mark.parametrize("design", ["one", "paired", "apart"])
def test_bootstrap_intervals_agree_with_scipy(design, statistic, method):
    a, b, runs = drawn(41, 24)
    of = STATISTICS[statistic]
    data = {"one": (a,), "paired": (a[:24] - b,), "apart": (a, b)}[design]
    right = scipy.stats.bootstrap(
        data, lambda a, *b, axis: of(a, axis=axis) - sum(of(x, axis=axis) for x in b), method=method, rng=0
    )
    arms = ("a",) if design == "one" else ("a", "b")
    ours = stats.bootstrap(runs, "x", *arms, paired=design == "paired", statistic=statistic, method=method)
    # Each end stands at the same share of scipy's resamples as scipy's own does, but for sampling error.
    draws = right.bootstrap_distribution
    for end, theirs in zip(values(ours), right.confidence_interval, strict=True):
        assert ((draws > min(end, theirs) + 1e-9) & (draws < max(end, theirs) - 1e-9)).mean() < 0.012


def test_the_default_interval_keeps_its_level_where_the_plain_one_does_not():
    random, covered = np.random.default_rng(0), {"expanded": 0, "percentile": 0}
    for _ in range(1500):
        runs = runs_of(a=random.normal(size=8))
        for method in covered:
            low, high = stats.bootstrap(runs, "x", "a", method=method, resamples=1999)
            covered[method] += (low.value < 0 < high.value) / 1500
    assert covered["percentile"] < 0.905
    assert 0.925 < covered["expanded"] < 0.965


def test_the_default_interval_keeps_its_level_where_one_small_arm_has_all_the_noise():
    random, covered = np.random.default_rng(0), 0
    for _ in range(1500):
        runs = runs_of(a=random.normal(size=4), b=random.normal(0, 0.01, 5))
        low, high = stats.bootstrap(runs, "x", "a", "b", resamples=1999)
        covered += (low.value < 0 < high.value) / 1500
    assert 0.935 < covered < 0.97


@pytest.mark.parametrize("n", [4, 7, 8, 31])
def test_the_interquartile_mean_agrees_with_scipy(n):
    a, _, runs = drawn(n, 2)
    assert stats.iqm(runs, "x", "a").value == pytest.approx(scipy.stats.trim_mean(a, 0.25))
    assert stats.iqm(runs_of(a=[1, math.inf, 2, 3]), "x", "a").value == 2.5


def test_holm_agrees_with_statsmodels():
    raw = {"a": 0.01, "b": 0.04, "c": 0.03, "d": 0.005, "e": 0.6, "f": 0.03, "g": 0.7}
    right = pytest.approx(list(multipletests(list(raw.values()), method="holm")[1]))
    assert values(stats.holm(Params({"f": list(raw)}, ""), "f", raw.get).values()) == right
    assert values(stats.holm(Params({"f": raw}, ""), "f", float).values()) == right


CALLS = {
    "welch": lambda runs: stats.welch(runs, "x", "a", "b").p,
    "paired": lambda runs: stats.paired(runs, "x", "a", "b").p,
    "one sample": lambda runs: stats.one_sample(runs, "x", "a").p,
    "tost": lambda runs: stats.tost(runs, "x", "a", "b", margin=1),
    "permutation": lambda runs: stats.permutation(runs, "x", "a", "b"),
    "paired permutation": lambda runs: stats.permutation(runs, "x", "a", "b", paired=True),
    "bootstrap": lambda runs: stats.bootstrap(runs, "x", "a", "b").low,
    "bca": lambda runs: stats.bootstrap(runs, "x", "a", "b", statistic="iqm", method="bca").low,
}


@pytest.mark.parametrize("name", CALLS)
def test_the_order_of_units_and_the_global_seed_change_nothing(name):
    a, b, runs = drawn(30, 30)
    first = CALLS[name](runs).value
    for cached in (designs.splits, designs.flips, designs.redraws):
        cached.cache_clear()
    np.random.seed(5)
    assert CALLS[name](runs_of(a=a[::-1], b=b[::-1])).value == pytest.approx(first, rel=1e-12)


def test_the_resamples_are_the_same_in_every_release():
    """Recorded verdicts rest on these draws. A change here would make them stop coming out."""
    runs = runs_of(a=np.arange(20) ** 1.5 / 10, b=np.arange(20.0) % 7)
    found = [CALLS[name](runs).value for name in ("permutation", "paired permutation", "bootstrap")]
    assert found == pytest.approx([0.4924, 0.456, -1.00914717896], rel=1e-9)


def test_a_design_kept_as_bytes_gives_the_same(monkeypatch):
    runs = drawn(15, 15)[2]
    names = ("permutation", "paired permutation", "bca")
    before = [CALLS[name](runs).value for name in names]
    monkeypatch.setattr(designs, "_CHUNK", 5000)
    for cached in (designs.splits, designs.flips, designs.redraws):
        cached.cache_clear()
    assert [CALLS[name](runs).value for name in names] == pytest.approx(before, rel=1e-12)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
@pytest.mark.parametrize("name", ["welch", "permutation", "bootstrap", "bca"])
def test_the_scale_of_the_values_changes_nothing(name, scale):
    a, b, runs = drawn(6, 6)
    found = CALLS[name](runs_of(a=a * scale, b=b * scale)).value / (scale if name[0] == "b" else 1)
    assert found == pytest.approx(CALLS[name](runs).value)


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize(
    ("a", "reason"),
    [([1], "needs 2 seeds"), ([0.3] * 7 + [0.1 + 0.2], "no spread"), ([1, 2, 3, 4, 5, math.inf], "infinite")],
)
def test_degenerate_samples_give_no_figure(name, a, reason):
    with pytest.raises(Incomplete, match=reason):
        CALLS[name](runs_of(a=a, b=[0.3] * 8))


def test_samples_too_small_or_too_alike_for_one_method_give_no_figure():
    with pytest.raises(Incomplete, match="no spread"):
        stats.paired(runs_of(a=[1000.3, 0.4, 0.5], b=[1000.1, 0.2, 0.3]), "x", "a", "b")
    with pytest.raises(Incomplete, match="5 seeds are too few"):
        stats.bootstrap(drawn(5, 2)[2], "x", "a")
    with pytest.raises(Incomplete, match="it needs 4 seeds, and a has 3"):
        stats.bootstrap(drawn(3, 3)[2], "x", "a", "b")
    with pytest.raises(Incomplete, match="resamples show no spread"):
        stats.bootstrap(runs_of(a=[3] * 30 + [2]), "x", "a", statistic="median")
    with pytest.raises(Incomplete, match="needs 4 seeds"):
        stats.iqm(drawn(3, 3)[2], "x", "a")


FAMILIES = Params({"none": [], "twice": ["a", "a"], "text": "ab", "good": ["a", "b"]}, "plan")


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda runs: stats.welch([1, 2], [3, 4], "a", "b"), "a test takes `runs`"),
        (lambda runs: stats.welch(runs, "x", "a", "a"), "against itself"),
        (lambda runs: stats.welch(runs, "x", "a", None), "needs two arms"),
        (lambda runs: stats.welch(runs, "x", "a", "b", alternative="larger"), "alternative cannot be"),
        (lambda runs: stats.welch(runs, "x", "a", "b", null=math.nan), "finite number"),
        (lambda runs: stats.welch(runs, "x", "a", "b").interval(0.05), "such as 0.95"),
        (lambda runs: stats.bootstrap(runs, "x", "a", level=95), "such as 0.95"),
        (lambda runs: bool(stats.welch(runs, "x", "a", "b")), "not true or false"),
        (
            lambda runs: stats.welch(runs, lambda runs, arm: np.arange(80), "a", "b"),
            "one number for each unit",
        ),
        (lambda runs: stats.iqm(runs, lambda runs, arm: np.full(8, np.nan), "a"), "gave NaN"),
        (lambda runs: stats.tost(runs, "x", "a", "b", margin=-1), "above zero"),
        (lambda runs: stats.tost(runs, "x", "a", "b", margin=math.inf), "finite number"),
        (lambda runs: stats.bootstrap(runs, "x", "a", resamples=10), "from 999"),
        (lambda runs: stats.bootstrap(runs, "x", "a", level=0.99, resamples=999), "resamples or more"),
        (lambda runs: stats.bootstrap(drawn(300, 2)[2], "x", "a", resamples=10**6), "over the limit"),
        (lambda runs: stats.holm({"f": ["a"]}, "f", float), "holm takes `params`"),
        (lambda runs: stats.holm(FAMILIES, "none", float), "distinct members"),
        (lambda runs: stats.holm(FAMILIES, "twice", float), "distinct members"),
        (lambda runs: stats.holm(FAMILIES, "text", float), "distinct members"),
        (lambda runs: stats.holm(FAMILIES, "good", {"a": 0.01}.get), "must be one number"),
        (lambda runs: stats.holm(FAMILIES, "good", lambda arm: -1), "needs a p-value"),
    ],
)
def test_arguments_that_would_weaken_a_rule_are_refused(call, cause):
    with pytest.raises(RuleError, match=cause):
        call(drawn(8, 8)[2])


@pytest.mark.parametrize(("arms", "clear"), [("'other', 'new'", True), ("'twin', 'new'", False)])
def test_a_one_sided_test_is_a_clear_miss_if_the_opposite_one_rejects(lab, arms, clear):
    scores = {"new": [5, 6, 7], "other": [0, 1, 2], "twin": [4, 6, 7.5]}
    rows = [{"arm": arm, "seed": seed, "y": y} for arm in scores for seed, y in enumerate(scores[arm])]
    pilot(lab, pd.DataFrame(rows), {"values": {"y": "number"}})
    write_rule(lab, f"stats.welch(runs, 'y', {arms}, alternative='greater').p < 0.05")
    verdict = lab.score("pilot").judgements["H1"].verdict
    assert (verdict.missed, verdict.clear) == (True, clear)


HOLM = """\
import pytest
from pytest_prereg import stats

def doubled(runs, arm):
    return 2 * runs.values("score", arm)

@pytest.mark.prereg("demo", "H1")
def test_both_differ(runs, params):
    adjusted = stats.holm(
        params, "rivals", lambda arm: stats.welch(runs, doubled, arm, "base", alternative="two-sided")
    )
    assert adjusted["new"] < params.alpha

@pytest.mark.prereg("demo", "H2")
def test_nothing_else(runs, params):
    assert runs.mean("score", "base") > params.floor
"""


def test_a_frozen_family_counts_units_and_cannot_shrink(lab):
    lab.edit("hypotheses.yaml", "{min_gain: 0.1, floor: 0.3}", "{alpha: 0.05, rivals: [new, other]}")
    lab.edit("hypotheses.yaml", "{values: [score]}", "{keys: {row: number}, values: [score]}")
    lab.write("prereg/test_demo.py", HOLM)
    lab.prereg("freeze", "demo", status=0)
    means = {"base": [1, 2, 3], "new": [4, 5, 6.5], "other": [1, 2, 4]}
    rows = (
        f"{a},{s},{r},{m + (-1) ** r}\n" for a in means for s, m in enumerate(means[a]) for r in range(100)
    )
    lab.write("runs.csv", "arm,seed,row,score\n" + "".join(rows))
    lab.prereg("import", "demo", "runs.csv", "--as", "all", status=0)
    lab.prereg("import", "demo", "runs.csv", "--as", "part", "--without", "arm=other", status=0)

    [check] = lab.pytest("--prereg-runs", "all").entry("H1")["criteria"][0]["checks"]
    raw = scipy.stats.ttest_ind(means["new"], means["base"], equal_var=False).pvalue
    assert raw < 0.05
    assert (check["value"], check["met"]) == (pytest.approx(2 * raw), False)
    assert check["label"] == "p (Welch test, two-sided) of doubled: new - base, Holm over 2"
    assert lab.score("part").judgements["H1"].outcome.verdict == "incomplete"
    lab.edit("hypotheses.yaml", "[new, other]", "[new]")
    assert "rivals" in lab.prereg("verify", status=10).text


def test_scipy_loads_only_for_a_rule_that_needs_it(lab):
    code = "import sys; from pytest_prereg import stats; sys.exit('scipy' in sys.modules)"
    assert lab.python("-c", code).status == 0
