"""Grids and `over`, on stored runs: which rows make a unit, and the error that follows."""

import json
from itertools import product

import numpy as np
import pandas as pd
import pytest
import scipy.stats
import statsmodels.api as sm
from statsmodels.stats.contingency_tables import mcnemar

from pytest_prereg import Incomplete, Project, Runs, start_run, stats
from pytest_prereg.errors import RuleError
from pytest_prereg.rules.data import Data

ARMS, DATA, SEEDS = ["a", "b"], ["iris", "moons", "wine"], [0, 1, 2]
RULES = """\
import pytest

@pytest.mark.prereg("demo", "H1")
def test_it(runs):
    assert runs.over("seed", "question", clusters="passage").compare("right", "a", "b").above(-0.9)
"""


@pytest.fixture(scope="module")
def rows():
    """Six passages of four questions, which are numbered within their passage."""
    frame = pd.DataFrame(
        product(ARMS, DATA, SEEDS, "pqrstu", range(4)), columns=["arm", "data", "seed", "passage", "question"]
    )
    random = np.random.default_rng(0)
    return frame.assign(right=1.0 * (random.random(len(frame)) < 0.6), time=random.normal(frame.question))


@pytest.fixture(scope="module")
def study(tmp_path_factory, new_lab, rows):
    lab = new_lab(tmp_path_factory.mktemp("grid"))
    plan = {
        "frozen": ["prereg/test_demo.py"],
        "grid": {"data": DATA},
        "seeds": SEEDS,
        "arms": {arm: {} for arm in ARMS},
        "outputs": {
            "runs": {"values": ["score"]},
            "answers": {"keys": {"passage": "text", "question": "number"}, "values": ["right", "time"]},
        },
        "hypotheses": {"H1": {"kind": "hypothesis", "claim": "A claim."}},
    }
    lab.write("hypotheses.yaml", json.dumps({"studies": {"demo": plan}}))
    lab.write("prereg/test_demo.py", RULES)
    lab.prereg("freeze", "demo", status=0)
    for (arm, data, seed), run_rows in rows.groupby(["arm", "data", "seed"]):
        with start_run("demo", arm, seed=int(seed), levels={"data": data}, root=lab.root) as run:
            run.log(score=10 * DATA.index(data) + seed + ARMS.index(arm) / 2)
            run.log("answers", run_rows[["passage", "question", "right", "time"]])
    return lab


def runs_under(lab, **changes):
    run_set = Project(lab.root).study("demo").run_set()
    return Runs(
        Data(
            run_set, type(run_set.plan).model_validate(run_set.plan.model_dump(exclude_unset=True) | changes)
        )
    )


@pytest.fixture(scope="module")
def runs(study):
    return runs_under(study)


def test_a_factor_is_a_key_of_every_table(runs, rows):
    assert runs.levels("data", "a") == tuple(DATA)
    assert runs.values("score", "a").tolist() == [10, 11, 12]
    assert runs.where(data="wine").values("score", "b").tolist() == [20.5, 21.5, 22.5]
    right = rows[rows.arm == "b"].pivot_table("time", "seed", "data").to_numpy()
    assert runs.values("time", "b", by="data") == pytest.approx(right)


def test_an_entry_reads_only_the_levels_of_its_plan(study):
    assert runs_under(study, grid={"data": ["iris", "moons"]}).values("score", "a").tolist() == [5, 6, 7]
    with pytest.raises(Incomplete, match="lacks a data=new seed 0"):
        runs_under(study, grid={"data": ["iris", "new"]}).values("score", "a")


def test_an_excluded_run_takes_its_seed_out_only_where_seeds_are_the_units(study):
    rule = {"reason": "r", "column": "score", "above": 21.9}
    runs = runs_under(study, exclusions={"high": rule})
    assert [excluded.key for excluded in runs._selection.arrays.excluded("a")] == [
        ("a", 2, (("data", "wine"),))
    ]
    assert (runs.units("a"), runs.values("score", "a").tolist()) == ((0, 1), [10, 11])
    assert runs.over("data").values("score", "a").tolist() == [1, 11, 20.5]


def test_over_a_factor_each_level_is_a_unit(runs, rows):
    means = rows.pivot_table("time", "data", "arm")
    gain = runs.over("data").compare("time", "a", "b")
    assert gain.ends() == pytest.approx(scipy.stats.ttest_rel(means.a, means.b).confidence_interval())
    assert (gain.label, gain.basis.words) == ("time: a - b, over data", "3 paired levels of data")
    assert runs.over("data").units("a") == tuple(DATA)
    assert runs.over("seed").mean("score", "a").ends() == runs.mean("score", "a").ends()


def test_clusters_give_the_cluster_robust_error(runs, rows):
    means = rows.pivot_table("time", ["passage", "question"], "arm").reset_index()
    fit = sm.OLS(means.a - means.b, np.ones(24)).fit(
        cov_type="cluster", cov_kwds={"groups": pd.factorize(means.passage)[0]}, use_t=True
    )
    over = runs.over("question", clusters="passage")
    assert over.compare("time", "a", "b").ends() == pytest.approx(fit.conf_int().to_numpy()[0])
    assert stats.paired(over, "time", "a", "b").p.value == pytest.approx(fit.pvalues.iloc[0])
    by_passage = stats.permutation(runs.over("passage"), "time", "a", "b", paired=True)
    assert stats.permutation(over, "time", "a", "b", paired=True).value == by_passage.value


def test_crossed_seeds_and_questions_have_the_error_of_a_two_way_anova(runs, rows):
    cells = rows[rows.arm == "a"].groupby(["seed", "question"], as_index=False).time.mean()
    squares = sm.stats.anova_lm(sm.formula.ols("time ~ C(seed) + C(question)", cells).fit()).mean_sq
    seeds, questions, left = squares / len(cells)
    error = runs.over("seed", "question").mean("time", "a").basis.standard_error
    assert error**2 == pytest.approx(questions + max(0, seeds - left))


def test_the_table_and_the_json_say_what_a_figure_is_over(study):
    done = study.pytest("-v")
    assert done.status == 0
    assert "over 24 paired questions in 6 passages, and 3 seeds" in done.text
    estimate = done.entry("H1")["criteria"][0]["checks"][0]["estimate"]
    assert estimate["n"] == {"question": [24], "passage": [6], "seed": [3]}
    assert estimate["interval"][0] < estimate["value"] < estimate["interval"][1]


def test_a_slope_and_pass_at_k_are_numbers_for_each_unit(runs, rows):
    mine = rows[rows.arm == "a"]
    slopes = [scipy.stats.linregress(part.question, part.time).slope for _, part in mine.groupby("data")]
    slope = runs.over("data").mean(stats.slope("time", along="question"), "a")
    assert slope.ends() == pytest.approx(scipy.stats.ttest_1samp(slopes, 0).confidence_interval())
    hits = mine.groupby(["passage", "question"]).right.sum()
    over = runs.over("question", clusters="passage")
    right = scipy.stats.hypergeom.sf(0, 9, hits.astype(int), 2)
    assert over.mean(stats.pass_at("right", k=2), "a").samples["a"] == pytest.approx(right)
    with pytest.raises(Incomplete, match="needs 10 attempts"):
        over.mean(stats.pass_at("right", k=10), "a")


def test_mcnemar_counts_passages_once_they_are_clusters(study, rows):
    runs = runs_under(study, seeds=[0]).where(data="iris")
    answers = rows[(rows.seed == 0) & (rows.data == "iris")].pivot_table(
        "right", ["passage", "question"], "arm"
    )
    first = answers.xs(0, level="question")
    p = stats.mcnemar(runs.where(question=0).over("passage"), "right", "a", "b").p
    assert p.value == pytest.approx(
        mcnemar(pd.crosstab(first.a, first.b).reindex([0, 1], columns=[0, 1], fill_value=0)).pvalue
    )
    totals = (answers.a - answers.b).groupby("passage").sum()
    right = scipy.stats.permutation_test((totals,), np.sum, permutation_type="samples").pvalue
    assert stats.mcnemar(
        runs.over("question", clusters="passage"), "right", "a", "b"
    ).p.value == pytest.approx(right)


def test_one_seed_or_one_cluster_gives_no_interval(study, runs):
    single = runs_under(study, seeds=[0])
    assert single.over("question", clusters="passage").mean("right", "a").between(0, 1)
    with pytest.raises(Incomplete, match=r"a has one seed. `runs.over\('question'\)`"):
        single.over("seed", "question").mean("right", "a").above(0)
    with pytest.raises(Incomplete, match="a has one passage"):
        runs.where(passage="p").over("question", clusters="passage").mean("right", "a").above(0)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda runs: runs.over(), "over takes one key"),
        (lambda runs: runs.over("data", "question"), "over takes one key"),
        (lambda runs: runs.over("seed", clusters="passage"), "clusters names a second key"),
        (lambda runs: runs.over("questoin").mean("right", "a"), "Did you mean 'question'"),
        (lambda runs: runs.over("data").values("score", "a", by="data"), "cannot be held fixed"),
        (lambda runs: runs.over("data").rows("score", "a"), "no rows over data"),
        (lambda runs: stats.wilcoxon(runs.over("seed", "data"), "time", "a", "b"), "over both seed and data"),
        (
            lambda runs: stats.improvement(runs.over("data"), "time", "a", "b", strata="data"),
            "one of the two",
        ),
        (lambda runs: runs.mean(stats.pass_at("right", k=1), "a"), "Name them with"),
        (lambda runs: runs.mean(stats.slope("time", along="passage"), "a"), "needs a key of numbers"),
    ],
)
def test_a_claim_over_nothing_sound_is_refused(runs, call, cause):
    with pytest.raises(RuleError, match=cause):
        call(runs)


def test_two_selections_of_one_arm_each_show_their_size(runs):
    anew = runs.over("question", clusters="passage")
    few, many = (anew.where(passage=list(names)).mean("time", "a") for names in ("pq", "rstu"))
    assert (few - many).basis.words == "8 and 16 questions in 2 and 4 passages"
    iris, wine = (anew.where(data=data).mean("time", "a") for data in ("iris", "wine"))
    assert (iris - wine).basis.words == "24 questions in 6 passages"
