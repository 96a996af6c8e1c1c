"""`stats.of` agrees with scikit-learn, statsmodels and DeLong's variance."""

from functools import partial

import numpy as np
import pytest
import scipy.stats
import statsmodels.api as sm
from sklearn.metrics import f1_score, roc_auc_score

from pytest_prereg import Incomplete, stats
from pytest_prereg.errors import RuleError
from tests.stored import pilot, rows_of, write_rule

N = 120


@pytest.fixture(scope="module")
def rows():
    random = np.random.default_rng(0)
    label = 1 * (random.random(N) < 0.4)
    score = (
        label * np.array([1.5, 0.7])[:, None, None] + random.normal(size=N) + random.normal(0, 0.5, (2, 3, N))
    )
    return rows_of(score=score, label=label, guess=1 * (score > 0.5), passage=np.arange(N) // 6)


@pytest.fixture(scope="module")
def lab(tmp_path_factory, new_lab):
    return new_lab(tmp_path_factory.mktemp("of"))


@pytest.fixture(scope="module")
def runs(lab, rows):
    values = {"score": "number", "label": "flag", "guess": "flag"}
    return pilot(lab, rows, {"keys": {"passage": "number", "question": "number"}, "values": values})


def placements(part):
    """DeLong's: for each positive the share of negatives that it beats, and the reverse."""
    part = part.pivot(index=["label", "question"], columns="seed", values="score")
    wins = (part.loc[1].to_numpy()[:, None, :, None] > part.loc[0].to_numpy()[None, :, None, :]).mean(
        axis=(2, 3)
    )
    return wins.mean(axis=1), wins.mean(axis=0)


def test_an_auc_has_delongs_error(runs, rows):
    auc, over = stats.of(roc_auc_score, "label", "score"), runs.over("question")
    a, b = (rows[rows.arm == arm] for arm in "ab")
    one, gain = over.mean(auc, "a"), over.compare(auc, "a", "b")
    assert one.label == "roc_auc_score(label, score): a, over question"
    assert one.value == pytest.approx(roc_auc_score(a.label, a.score))
    assert gain.value == pytest.approx(one.value - roc_auc_score(b.label, b.score))
    assert one.basis.standard_error == pytest.approx(np.hypot(*map(scipy.stats.sem, placements(a))), rel=0.02)
    paired = (
        scipy.stats.sem(ours - theirs) for ours, theirs in zip(placements(a), placements(b), strict=True)
    )
    assert gain.basis.standard_error == pytest.approx(np.hypot(*paired), rel=0.02)


def test_an_f1_over_seeds_leaves_out_one_seed_at_a_time(runs, rows):
    a = rows[rows.arm == "a"]
    without = [f1_score(a.label[a.seed != seed], a.guess[a.seed != seed]) for seed in range(3)]
    f1 = runs.mean(stats.of(f1_score, "label", "guess"), "a")
    assert (f1.value, f1.basis.words) == (pytest.approx(f1_score(a.label, a.guess)), "3 seeds")
    assert f1.basis.standard_error == pytest.approx(np.std(without) * 2**0.5)


def slope(x, y):
    return np.polyfit(x, y, 1)[0]


def test_a_coefficient_has_the_cluster_jackknifes_error(runs, rows):
    a = rows[rows.arm == "a"]
    model = sm.OLS(a.score, sm.add_constant(a.question))
    fit = model.fit(cov_type="cluster", cov_kwds={"groups": a.passage})
    without = [
        sm.OLS(model.endog[k], model.exog[k]).fit().params[1] for k in (a.passage != p for p in range(20))
    ]
    ours = runs.over("question", clusters="passage").mean(stats.of(slope, "question", "score"), "a")
    assert ours.value == pytest.approx(fit.params.question)
    assert ours.basis.standard_error == pytest.approx(np.std(without) * 19**0.5)
    assert 1 < ours.basis.standard_error / fit.bse.question < 1.2


def test_a_correlation_goes_into_a_t_test_and_over_seeds_too(runs, rows):
    r, b = stats.of(lambda x, y: np.corrcoef(x, y)[0, 1], "label", "score"), rows[rows.arm == "b"]
    test = stats.one_sample(runs.over("question"), r, "b", alternative="greater")
    assert test.estimate.value == pytest.approx(scipy.stats.pearsonr(b.label, b.score).statistic)
    errors = [over.mean(r, "b").basis.standard_error for over in (runs, runs.over("question"))]
    assert runs.over("seed", "question").mean(r, "b").basis.standard_error == pytest.approx(np.hypot(*errors))


def test_a_function_is_called_anew_only_if_it_is_another(runs):
    calls = []

    def shifted(amount):
        return stats.of(lambda x, note=calls.append: note(1) or x.mean() + amount, "score")

    def value(statistic):
        return runs.mean(statistic, "a").value

    assert value(shifted(1)) == pytest.approx(value(shifted(0)) + 1)
    quartiles = [value(stats.of(partial(np.quantile, q=q), "score")) for q in (0.25, 0.75)]
    assert quartiles[0] < quartiles[1]
    statistics = [stats.of(lambda x: x.std(), "score") for _ in range(2)]
    assert statistics[0] == statistics[1] != stats.of(lambda x: x.var(), "score")


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda runs: stats.of("score", np.mean), RuleError, "of takes a function"),
        (lambda runs: runs.mean(stats.of(slope, "question", "scor"), "a"), RuleError, "Did you mean 'score'"),
        (lambda runs: runs.mean(stats.of(np.sort, "score"), "a"), RuleError, "one number"),
        (lambda runs: runs.values(stats.of(np.std, "score"), "a"), RuleError, "no value for one unit"),
        (lambda runs: runs.median(stats.of(np.std, "score"), "a"), RuleError, "a value of its own"),
        (lambda runs: stats.wilcoxon(runs, stats.of(np.std, "score"), "a", "b"), RuleError, "Use `compare`"),
        (lambda runs: runs.mean(stats.of(lambda x: np.nan, "score"), "a"), Incomplete, "is nan"),
        (
            lambda runs: runs.mean(stats.of(f1_score, "label", "label"), "a").above(0.9),
            Incomplete,
            "the same",
        ),
    ],
)
def test_what_has_no_jackknife_says_why(runs, call, error, cause):
    with pytest.raises(error, match=cause):
        call(runs)


@pytest.mark.parametrize(
    "claim",
    [
        "runs.over('question').compare(stats.of(lambda *xy: np.cov(xy)[0, 1], 'label', 'score'), 'a', 'b')",
        "runs.over('question').median('score', 'a', 'b')",
    ],
)
def test_a_rule_that_uses_one_is_scored_resampled_and_reported(lab, runs, claim):
    write_rule(lab, f"{claim}.above(0)")
    assert lab.score("pilot").judgements["H1"].outcome.verdict == "pass"
    for command in (["firmness", "demo"], ["report", "demo", "--out", "page"]):
        lab.prereg(*command, "--runs", "pilot", status=0)
