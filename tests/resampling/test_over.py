"""Firmness and power draw anew what a claim is over.

Data sets, questions, clusters, or seeds and questions.
"""

import json
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from pytest_prereg.resampling import power_of
from tests.stored import pilot, rows_of, write_rule

GAINS = np.array([0.05, -0.01, 0.03, 0.07, 0.0, 0.04])
DATA = [f"d{i}" for i in range(6)]
PASSAGES, QUESTIONS = 120, 4


@pytest.fixture(scope="module")
def benchmark(trial):
    """Seeds hardly matter, and data sets do."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(product("ab", [1, 2, 3], DATA), columns=["arm", "seed", "data"])
    place = rows["data"].map(DATA.index)
    rows["score"] = 0.5 + 0.06 * place + GAINS[place] * (rows["arm"] == "a") + rng.normal(0, 1e-5, len(rows))
    return trial({arm: {"y": [0.1, 0.2, 0.4]} for arm in "ab"}, tables={"scores": rows})


@pytest.fixture(scope="module")
def answers():
    """Arm, seed, passage and question. A passage suits one arm or the other, and so does a seed."""
    rng = np.random.default_rng(0)
    suits = (
        rng.normal(0, 0.25, (2, 1, PASSAGES, 1))
        + np.array([[-0.03, 0.1, 0.05, 0.0], [0] * 4])[..., None, None]
    )
    return (rng.random((2, 1, PASSAGES, QUESTIONS)) < 0.5 + suits).astype(int)


def evaluation(trial, answers):
    arm, seed, passage, question = np.indices(answers.shape).reshape(4, -1)
    rows = {"arm": np.array(["a", "b"])[arm], "seed": seed + 1, "passage": passage}
    rows |= {"question": passage * QUESTIONS + question, "correct": answers.ravel()}
    runs = {"y": np.arange(answers.shape[1])}
    return trial({"a": runs, "b": runs}, tables={"answers": pd.DataFrame(rows)})


@pytest.fixture(scope="module")
def one_seed(trial, answers):
    return evaluation(trial, answers[:, :1])


def power(study, *options):
    return study.command("power", *options).entry("H1")["power"]


def test_a_gain_that_is_firm_over_seeds_may_be_less_so_over_data_sets(benchmark, recurs):
    assert benchmark.firmness("assert runs.compare('score', 'a', 'b') > 0.025")["agreement"] == 1
    found = benchmark.firmness("assert runs.over('data').compare('score', 'a', 'b') > 0.025", resamples=3000)
    expected = recurs(GAINS, 0.025)
    assert found["agreement"] == pytest.approx(expected, abs=0.025) and found["over"] == ["data"]
    assert found["deciding"] == [{"unit": "d3", "outcome": "fail", "of": "data"}]


def test_winning_on_every_data_set_is_only_a_lack_of_counterexamples(benchmark):
    gains = "runs.over('data').values('score', 'a') - runs.over('data').values('score', 'b')"
    found = benchmark.firmness(f"assert figure('losses', ({gains} < -0.1).sum()) == 0")
    assert 0.6 < found["agreement"] < 0.8 and found["pseudo_runs"] == ["score"]


def test_a_rule_that_looks_data_sets_up_keeps_their_names(benchmark):
    rule = (
        "over = runs.over('data')\n"
        "known = [0.5 + 0.06 * int(name[1]) for name in over.units('b')]\n"
        "assert figure('error', ((over.values('score', 'b') - known) ** 2).mean()) < 1e-6"
    )
    assert benchmark.firmness(rule, resamples=200)["agreement"] == 1


def test_a_stratified_statistic_on_a_few_seeds_is_predicted(benchmark):
    found = benchmark.firmness(
        "assert stats.improvement(runs, 'score', 'a', 'b', strata='data') > 0.5", resamples=100
    )
    assert (found["method"], found["agreement"]) == ("predictive", 1)


def test_power_plans_data_sets(benchmark):
    benchmark.write("assert runs.over('data').compare('score', 'a', 'b').above(0)")
    found = power(benchmark, "--levels", "data", 9)

    def exact(n):
        return stats.nct.sf(stats.t.ppf(0.975, n - 1), n - 1, GAINS.mean() / GAINS.std(ddof=1) * np.sqrt(n))

    chances = {design["levels"]["data"]: design["all_met"]["chance"] for design in found["designs"]}
    assert chances == pytest.approx({6: exact(6), 9: exact(9)}, abs=0.03)
    # From 10 units, the allowance for skew costs a little.
    assert 0 <= found["needed"]["units"] - next(n for n in range(3, 99) if exact(n) >= 0.8) <= 2
    assert found["needed"]["of"] == "data" and found["false_pass"]["rate"] < 0.05


@pytest.mark.parametrize("clusters", [None, "passage"])
def test_questions_are_drawn_with_their_passage_and_need_one_seed_only(one_seed, answers, clusters):
    gains = answers[0, 0] - answers[1, 0]
    error = stats.sem(gains.mean(axis=1) if clusters else gains.ravel())
    gain = f"runs.over('question', clusters={clusters!r}).compare('correct', 'a', 'b')"
    found = one_seed.firmness(f"assert {gain} > {gains.mean() - np.sqrt(2) * error}", resamples=2000)
    assert found["agreement"] == pytest.approx(stats.norm.cdf(1), abs=0.025)


def test_an_effect_on_answers_moves_the_chance_of_a_right_one(one_seed, answers):
    one_seed.write("assert runs.over('question').compare('correct', 'a', 'b') > 0.03")
    found = power(one_seed, "--effect", "correct", "a", "b", 0.08, "--levels", "question", 150)
    a, b = answers[0, 0].ravel(), answers[1, 0].ravel()
    turned = (b.mean() + 0.08 - a.mean()) / (1 - a.mean())
    variance = np.mean((1 - turned) * (a - b) ** 2 + turned * (1 - b) ** 2) - 0.08**2
    for design in found["designs"]:
        expected = stats.norm.cdf(0.05 / np.sqrt(variance / design["levels"]["question"]))
        assert design["all_met"]["chance"] == pytest.approx(expected, abs=0.03)


def test_seeds_that_are_crossed_with_questions_add_their_spread(trial, answers):
    study = evaluation(trial, answers)
    gains = answers[0] - answers[1]
    by_passage, by_seed = stats.sem(gains.mean(axis=(0, 2))), stats.sem(gains.mean(axis=(1, 2)))
    bound = gains.mean() - 1.5 * np.sqrt(2) * by_passage
    fixed, crossed = (
        study.firmness(f"assert runs.over({keys}, clusters='passage').compare('correct', 'a', 'b') > {bound}")
        for keys in ("'question'", "'seed', 'question'")
    )
    rng = np.random.default_rng(0)
    of_seeds = np.sqrt(2) * rng.standard_t(3, 100_000)
    noise = np.sqrt(2) * by_passage * rng.standard_normal(100_000) + by_seed * of_seeds
    assert crossed["agreement"] == pytest.approx((noise < gains.mean() - bound).mean(), abs=0.03)
    assert crossed["agreement"] < fixed["agreement"] - 0.03 and crossed["over"] == ["seed", "passage"]


def test_a_grid_is_planned_by_the_levels_of_the_plan(lab):
    study = {
        "runner": "experiments.bench:run",
        "frozen": ["prereg/test_demo.py"],
        "grid": {"data": [f"d{i}" for i in range(12)]},
        "seeds": [1, 2, 3],
        "arms": {"a": {}, "b": {}},
        "sets": {"pilot": {"standing": "retrospective", "seeds": [7, 8, 9], "grid": {"data": DATA}}},
        "outputs": {"runs": {"values": ["score"]}},
        "hypotheses": {name: {"kind": "hypothesis", "claim": "It gains."} for name in ("H1", "H2")},
    }
    lab.write("hypotheses.yaml", json.dumps({"studies": {"demo": study}}))
    lab.write(
        "experiments/bench.py",
        f"def run(run):\n    gain = {GAINS.tolist()}[int(run.settings['data'][1:])] + (run.seed - 8) / 1e4\n"
        "    return {'runs': {'score': gain if run.arm == 'a' else 0.0}}\n",
    )
    rule = (
        "@pytest.mark.prereg('demo', '{0}')\ndef test_{0}(runs):\n    assert {1}.compare('score', 'a', "
        "'b') > 0.02\n"
    )
    lab.write(
        "prereg/test_demo.py",
        "import pytest\n" + rule.format("H1", "runs.over('data')") + rule.format("H2", "runs"),
    )
    lab.prereg("run", "demo", "--as", "pilot", status=0)
    found = power_of(lab.score("pilot"), levels=[("data", 12)])
    [over_data], over_seeds = found["H1"]["designs"], found["H2"]["designs"][0]
    expected = stats.norm.cdf(0.01 / GAINS.std(ddof=1) * np.sqrt(12))
    assert over_data["levels"] == {"data": 12} and over_seeds["all_met"]["chance"] == 1
    assert over_data["all_met"]["chance"] == pytest.approx(expected, abs=0.025)


def test_a_p_value_at_its_floor_is_not_taken_for_a_count(trial):
    chances = np.array([0.94, 0.27]).reshape(2, 1, 1, 1)
    study = evaluation(trial, (np.random.default_rng(0).random((2, 1, 30, QUESTIONS)) < chances).astype(int))
    test = "stats.permutation(runs.over('passage'), 'correct', 'a', 'b', paired=True, alternative='greater')"
    found = study.firmness(f"assert {test} < 0.05", resamples=100)
    assert found["agreement"] == 1 and "pseudo_runs" not in found


def test_a_large_gain_on_flags_is_firm_with_several_seeds(trial):
    chances = np.array([0.8, 0.6]).reshape(2, 1, 1, 1)
    study = evaluation(trial, (np.random.default_rng(0).random((2, 3, 50, QUESTIONS)) < chances).astype(int))
    found = study.firmness(
        "assert runs.over('question').compare('correct', 'a', 'b').above(0)", resamples=250
    )
    assert found["agreement"] > 0.98 and "pseudo_runs" not in found


@pytest.mark.parametrize(("rows", "levels", "can_pass"), [({}, 100, False), ({"rows": 500}, 500, True)])
def test_power_goes_by_the_planned_rows(lab, rows, levels, can_pass):
    table = {"keys": {"question": "number"}, "values": {"harm": "flag"}} | rows
    pilot(lab, rows_of(harm=np.zeros((1, 1, 100))), table)
    write_rule(lab, "runs.over('question').mean('harm', 'a').below(0.02)")
    found = power_of(lab.score("pilot"), levels=[("question", levels)], jobs=1)["H1"]
    [design] = found["designs"]
    assert design["levels"] == {"question": levels}
    assert (design["all_met"]["chance"] > 0.3, not found["warnings"]) == (can_pass, can_pass)
