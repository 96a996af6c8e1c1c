"""No entry looks fragile, or errs, only because a resample holds runs that could not be."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import betabinom

from pytest_prereg.resampling import experiments
from pytest_prereg.resampling.draws import Draws
from pytest_prereg.resampling.experiments import Experiments
from pytest_prereg.resampling.simulation import Simulation

Y = np.array([0.9, 0.2, 1.6, 0.5, 0.05])
Z = np.array([2.0, 3.0, 2.5, 4.0, 3.5])
COLUMNS = {
    "y": Y,
    "z": Z,
    "sum": Y + Z,
    "ratio": Y / Z,
    "larger": Z + np.array([0.3, 0.5, 0.4, 0.35, 0.45]),
    "share": [0.99, 0.7, 1.0, 0.85, 0.95],
    "perfect": [1.0, 1.0, 0.98, 1.0, 0.9],
    "flag": [0, 0, 1, 0, 0],
    "ok": [1] * 5,
    "steps": [900, 1200, 1000, 1400, 1100],
    "small": [2, 3, 4, 3, 3],
    "entropy": [np.inf, 1.0, 2.0, np.inf, 3.0],
}
CURVE = pd.DataFrame(
    {"arm": arm, "seed": seed, "step": step, "loss": Y[seed - 1] + offset}
    for arm in "ab"
    for seed in range(1, 6)
    for step, offset in enumerate([0.5, -0.5, 0.0][: 2 + (seed == 2)])
)
READ = "y, z, total, ratio, larger = (runs.values(c, 'a') for c in ('y', 'z', 'sum', 'ratio', 'larger'))\n"


@pytest.fixture(scope="module")
def study(trial):
    return trial({"a": COLUMNS, "b": COLUMNS | {"y": Y - 0.01}}, tables={"curve": CURVE})


@pytest.mark.parametrize(
    "rule",
    [
        (READ + "assert figure('error', abs(y + z - total).max()) < 1e-9"),
        (READ + "assert figure('error', abs(y + z - total).max()) == 0"),
        (READ + "assert figure('error', abs(y / z - ratio).max()) < 1e-12"),
        (READ + "assert figure('breaches', int((larger < z).sum())) == 0"),
        ("assert figure('largest share', runs.values('share', 'a').max()) <= 1"),
        ("assert figure('odd', int((runs.values('flag', 'a') % 1 != 0).sum())) == 0"),
        ("assert figure('odd', int((runs.values('steps', 'a') % 100 != 0).sum())) == 0"),
        ("assert figure('NaN', int(np.isnan(runs.values('entropy', 'a')).sum())) == 0"),
        (
            "means = [rows.mean() for rows in runs.rows('loss', 'a')]\n"
            "assert figure('error', abs(means - runs.values('y', 'a')).max()) < 1e-12"
        ),
        (
            f"known = dict(enumerate({Y.tolist()}, 1))\n"
            "errors = [known[seed] for seed in runs.units('a')] - runs.values('y', 'a')\n"
            "assert figure('error', abs(errors).max()) < 1e-12"
        ),
    ],
)
def test_what_holds_of_every_real_run_is_broken_by_a_pseudo_run_alone(study, rule):
    scored = study.write(rule).lab.score("pilot")
    simulation = Simulation(scored.rules, "H1", scored.judgements["H1"].data)
    made = Experiments(simulation.data, simulation.axes, Draws(0, 200, each=1), simulation.method)
    assert {simulation.trial(arrays).verdict for arrays in made} == {"pass"}
    found = study.firmness(rule, resamples=200)
    assert found["agreement"] == 1 or found["pseudo_runs"]


@pytest.mark.parametrize("column", ["y", "flag"])
def test_an_experiment_is_the_same_however_many_are_made_with_it(study, monkeypatch, column):
    scored = study.write(f"assert runs.mean('{column}', 'a') > 0.1").lab.score("pilot")
    simulation = Simulation(scored.rules, "H1", scored.judgements["H1"].data)
    answers = []
    for block in (0, 30, 10_000):
        monkeypatch.setattr(experiments, "BLOCK", block)
        made = simulation.experiments(simulation.data, simulation.axes, Draws(0, 20, each=1))
        answers.append([arrays.values(simulation.queries[0]) for arrays in made])
    assert np.array_equal(answers[0], answers[1]) and np.array_equal(answers[0], answers[2])
    assert not answers[2][0].flags.writeable  # or one criterion could change what the next reads


def test_a_rule_that_cannot_take_a_predicted_run_gets_real_runs_and_says_so(study):
    done = study.write("assert figure('log', np.log(runs.values('y', 'a')).mean()) < 100").command("firmness")
    assert done.entry("H1")["agreement"] == 1 and done.entry("H1")["firmness"]["replaced"] > 0.1
    assert "whole runs stood in" in done.text


def test_a_rule_that_errs_on_real_runs_has_that_as_an_outcome(study):
    found = study.firmness("assert figure('runs to a fault', 5 / int(runs.values('flag', 'a').sum())) > 0")
    [other] = found["others"]
    assert other["outcome"] == "rule error" and "ZeroDivisionError" in other["example"]
    assert other["share"] == pytest.approx(betabinom.pmf(0, 5, 1.5, 4.5), abs=0.06)
    assert found["deciding"] == [{"unit": 3, "outcome": "rule error"}]


def test_a_flag_stays_a_flag(study):
    """With one run in five flagged, the next five follow the beta-binomial of Jeffreys' prior."""
    found = study.firmness("assert runs.mean('flag', 'a') == 0")
    assert found["agreement"] == pytest.approx(betabinom.sf(0, 5, 1.5, 4.5), abs=0.04)


def test_a_count_is_predicted_for_its_mean_unless_a_tie_matters(study):
    assert study.firmness("assert runs.mean('steps', 'a') < 1200", resamples=100)["method"] == "predictive"
    assert 0.2 < study.firmness("assert runs.mean('small', 'a') == 3")["agreement"] < 0.5


def test_runs_that_pile_up_at_a_ceiling_still_reach_it(study):
    found = study.firmness("assert figure('perfect', int((runs.values('perfect', 'a') == 1).sum())) >= 3")
    assert found["agreement"] == pytest.approx(betabinom.sf(2, 5, 3, 2.5), abs=0.07)  # a pseudo-run fails


def test_the_median_of_skewed_runs_is_not_drawn_toward_their_mean(trial):
    values = np.random.default_rng(0).lognormal(sigma=2, size=40)
    study = trial({"a": {"y": values}, "b": {"y": values}})
    skewed = study.firmness("assert figure('median', np.median(runs.values('y', 'a'))) < 2.3", resamples=300)
    assert values.mean() > 2.3 and skewed["agreement"] > 0.95
    assert skewed["method"] == "bootstrap"


def test_a_rule_that_pairs_by_name_sees_as_many_pairs_as_there_are_seeds(study):
    rule = (
        "a, b = (dict(zip(runs.units(arm), runs.rows('y', arm))) for arm in 'ab')\n"
        "assert figure('pairs', len(a.keys() & b.keys())) == 5"
    )
    assert study.firmness(rule, resamples=200)["agreement"] == 1


def test_infinite_values_are_counted_as_they_are_drawn(study):
    found = study.firmness(
        "assert figure('finite', int(np.isfinite(runs.values('entropy', 'a')).sum())) >= 3"
    )
    assert found["reason"] == "entropy holds +inf"
    assert found["agreement"] == pytest.approx(betabinom.sf(2, 5, 3, 2), abs=0.05)


def test_levels_are_those_of_the_runs_drawn(study):
    found = study.firmness("assert figure('last step', max(runs.levels('step', 'a'))) == 2")
    assert found["agreement"] == pytest.approx(betabinom.sf(0, 5, 1, 4), abs=0.06)
    assert found["deciding"] == [{"unit": 2, "outcome": "fail"}]


def test_a_branch_that_only_a_resample_takes_may_read_anything(study):
    rule = (
        "mean = runs.mean('y', 'a')\n"
        "if mean < 0.6:\n"
        "    assert figure('NaN', int(np.isnan(runs.values('entropy', 'b')).sum())) == 0\n"
        "assert mean < 1e6"
    )
    found = study.firmness(rule, resamples=300)
    assert found["agreement"] == 1 and "replaced" not in found


def test_whole_runs_keep_every_pair_in_arms_of_unequal_size(trial):
    study = trial({"a": {"y": Y, "z": Z}, "b": {"y": Y[:3] - 0.01, "z": Z[:3]}})
    rule = (
        "gain = runs.compare('y', 'a', 'b', paired=True)\n"
        "pairs = figure('pairs', len(gain.samples['a']))\n"
        "assert gain.within(1e-12, of=0.01) and pairs == 3 and figure('rows', len(runs.rows('z', 'a'))) == 5"
    )
    found = study.firmness(rule, resamples=300)
    assert (found["agreement"], found["method"]) == (1, "bootstrap")


@pytest.fixture(scope="module")
def excluding(trial):
    exclusions = {"diverged": {"reason": "It diverged.", "column": "y", "above": 100}}
    arms = {"a": {"y": [0.5, 0.52, 900, 0.48, 0.51, 0.49]}, "b": {"y": [0.4, 0.42, 0.3, 0.38, 0.41, 0.39]}}
    return trial(arms, exclusions=exclusions)


@pytest.mark.parametrize(
    "figure",
    [
        "runs.mean('y', 'a') - 0.4",
        "figure('y', np.mean(runs.rows('y', 'a')) - 0.4)",
        "runs.compare('y', 'a', 'b', paired=True)",
    ],
)
def test_an_excluded_run_reaches_no_figure(excluding, figure):
    found = excluding.firmness(f"assert ({figure}).within(0.08, of=0.1)")
    assert found["agreement"] > 0.98 and found["deciding"] == []


@pytest.mark.parametrize("how", ["values", "rows"])
def test_a_resample_loses_runs_to_the_exclusion_rules_as_a_new_experiment_would(excluding, how):
    found = excluding.firmness(f"assert figure('kept', len(runs.{how}('y', 'a'))) >= 5")
    assert found["agreement"] == pytest.approx(betabinom.cdf(1, 6, 1, 5), abs=0.05)  # at most one is lost


def test_many_units_are_drawn_whole_and_agree_with_the_closed_form(trial):
    values = np.random.default_rng(0).normal(size=120)
    bound = values.mean() - values.std(ddof=1) * np.sqrt(2 / 120)
    study = trial({"a": {"y": values}, "b": {"y": [0.0]}})
    found = study.firmness(f"assert runs.mean('y', 'a') > {bound}", resamples=2000)
    assert found["method"] == "bootstrap" and found["agreement"] == pytest.approx(0.841, abs=0.025)


def test_pairs_that_an_exclusion_breaks_make_a_verdict_no_firmer(trial, recurs):
    a, b = np.array([0.395, 0.42, 0.44, 0.425, 900, 0.41]), np.array([0.5, 0.501, 0.499, 0.5, 0.5, 900])
    exclusions = {"diverged": {"reason": "It diverged.", "column": "y", "above": 100}}
    study = trial({"a": {"y": a}, "b": {"y": b}}, exclusions=exclusions)
    found = study.firmness("assert runs.compare('y', 'a', 'b', paired=True) > -0.09", resamples=4000)
    gaps = (a - b)[:4]
    assert found["method"] == "predictive"
    assert found["agreement"] == pytest.approx(recurs(gaps, -0.09), abs=0.02)


def test_a_ratio_of_positive_means_is_about_as_firm_as_their_difference(trial):
    study = trial({"a": {"y": [3.3, 3.9, 3.5]}, "b": {"y": [3.2, 3.4, 6.5], "seed": [4, 5, 6]}})
    ratio, difference = (
        study.firmness(f"assert runs.{claim}")["agreement"]
        for claim in ("ratio('y', 'a', 'b') > 1", "compare('y', 'a', 'b') > 0")
    )
    assert ratio == pytest.approx(difference, abs=0.1)
