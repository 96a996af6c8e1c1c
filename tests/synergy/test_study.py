"""The registered study: its runner, and its rules on the committed runs. No model is downloaded."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

from experiments.synergy import runner
from experiments.synergy.metrics import SCORES, metrics_table
from experiments.synergy.scorer import Scorer
from pytest_prereg import Paused, Project, Run
from pytest_prereg.rules.data import Data
from pytest_prereg.storage.tables import encode

ROOT = Path(__file__).parents[2]
CONFIGURATION = ["model", "extent", "length"]


@pytest.fixture(scope="module")
def study():
    return Project(ROOT).study("synergy")


def stored(table):
    files = sorted((ROOT / "experiments/synergy/runs/confirmatory").glob(f"*/*/{table}.csv"))
    names = [file.parents[1].name for file in files]
    return pd.concat([pd.read_csv(file) for file in files], keys=names, names=["phrase"]).reset_index(0)


def test_the_stored_metrics_and_intervals_follow_from_the_stored_scores():
    keys = ["phrase", *CONFIGURATION]
    expected = metrics_table(stored("scores")).astype({"bound_ok": int}).set_index(keys).sort_index()
    assert len(expected) == 36 * 8
    found = stored("metrics").set_index(keys).sort_index()
    pd.testing.assert_frame_equal(found, expected, check_like=True, check_dtype=False, rtol=1e-9)


def test_the_rules_figures_are_those_of_statsmodels_and_scipy(study):
    scores = stored("scores").query("extent == 'medial' and length == 'geo'")
    s = scores.log_p - np.maximum(scores.log_q, scores.log_r)
    contexts = scores.assign(H=-scores.log_p, L=s.clip(0), always=s > 0, idiom=scores.phrase.str[0] == "i")
    phrases = contexts.groupby(["model", "phrase"])[["H", "L", "always", "idiom"]].mean()
    data = Data(study.run_set())
    for entry in ("I1", "I2", "I3", "I4"):
        for result in study.rules.evaluate(entry, data):
            own = phrases.loc[result.criterion.literals["model"]]
            a, b = own[own.idiom == 1], own[own.idiom == 0]
            fit = smf.ols("L ~ idiom + H", own).fit()
            gap = a.L.mean() / a.H.mean() - b.L.mean() / b.H.mean()
            numerator = (a.L.mean() - b.L.mean()) * np.mean([1 / a.H.mean(), 1 / b.H.mean()])
            expected = {
                "I1": [fit.params.idiom, fit.pvalues.idiom],
                "I2": [a.H.mean() - b.H.mean(), stats.ttest_ind(a.H, b.H, equal_var=False).pvalue],
                "I3": [gap, numerator / gap],
                "I4": [(a.always == 1).sum()],
            }
            assert [check.value for check in result.trace.checks] == pytest.approx(expected[entry], rel=1e-8)


@pytest.mark.parametrize("column", ["H", "H_u", "H_s", "H_s_log", "ratio_u", "bound_ok"])
def test_v1_misses_if_one_phrases_stored_metric_is_slightly_off(study, column):
    class Altered(Data):
        def values(self, query):
            values = super().values(query).copy()
            if query.column == column:
                values[0] = min(values[0], 1e6) * (1 + 1e-9)
            return values

    assert {result.state for result in study.rules.evaluate("V1", Altered(study.run_set()))} == {"missed"}


@pytest.fixture
def rehearsal_run(study, tiny_model, tmp_path):
    settings = study.plan.settings_of("rehearsal", "idiom")
    settings |= {"models": [{"name": tiny_model, "revision": None}]}
    return Run(study="synergy", arm="idiom", unit="steal the show", settings=settings, scratch=tmp_path)


def test_a_paused_run_carries_on_and_gives_the_plans_tables(study, rehearsal_run, tiny_model, example):
    rehearsal_run.deadline = 0
    with pytest.raises(Paused):
        list(runner.run([rehearsal_run]))
    shares = []
    rehearsal_run.deadline, rehearsal_run.on_progress = None, lambda _, share: shares.append(share)
    ((_, outputs),) = runner.run([rehearsal_run])
    assert shares == pytest.approx([1 / 3, 2 / 3, 1])
    assert set(encode(study.plan, "idiom", outputs)) == {"scores", "metrics"}
    expected = Scorer.load(tiny_model).score([c for c in example if c.phrase == "steal the show"])
    np.testing.assert_allclose(outputs["scores"][list(SCORES)], expected[list(SCORES)], atol=1e-4)


def test_a_phrase_in_the_wrong_arm_is_refused(rehearsal_run):
    rehearsal_run.arm = "literal"
    with pytest.raises(ValueError, match="no contexts for the literal phrase 'steal the show'"):
        list(runner.run([rehearsal_run]))
