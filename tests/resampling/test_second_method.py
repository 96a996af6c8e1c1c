"""Where a few runs suit two methods, the verdict is as firm as the less favourable one makes it."""

import numpy as np
import pandas as pd
import pytest

Y = np.array([0.52, 0.61, 0.47, 0.58, 0.55])
CURVE = pd.DataFrame(
    {"arm": arm, "seed": seed, "step": step + seed * (arm == "b"), "loss": y + offset}
    for arm in "ab"
    for seed, y in enumerate(Y, 1)
    for step, offset in enumerate([0.2, -0.2])
)


@pytest.fixture(scope="module")
def study(trial):
    a = {"y": Y, "z": [1.001, 0.999, 1.0, 1.002, 0.998], "tied": [0.8, 0.7, 0.51, 0.51, 0.51]}
    return trial({"a": a, "b": a | {"tied": [0.51] * 5, "seed": range(1, 6)}}, tables={"curve": CURVE})


@pytest.mark.parametrize(
    "mean",
    [
        "figure('y', np.mean(runs.rows('loss', 'a')))",
        "figure('y', np.mean([loss[step < 2] for loss, step in zip(*(runs.rows(c, 'a') for c in COLUMNS))]))",
        "runs.mean(lambda runs, arm: runs.values('y', arm) / runs.values('z', arm), 'a')",
    ],
)
def test_a_mean_is_no_firmer_for_the_way_in_which_it_is_read(study, recurs, mean):
    """Every run clears the bound, so whole runs alone would make it certain."""
    found = study.firmness(f"COLUMNS = 'loss', 'step'\nassert {mean} > 0.46")
    assert found["method"] == "blends"
    assert found["agreement"] == pytest.approx(recurs(Y, 0.46), abs=0.03)


def test_runs_that_have_other_rows_are_not_blended(study):
    rule = "assert figure('y', np.mean(runs.rows('loss', 'b')) + 0 * np.sum(runs.rows('step', 'b'))) > 0.46"
    assert study.firmness(rule, resamples=100)["method"] == "whole runs"


def test_a_lead_in_rank_that_rests_on_two_runs_among_ties_is_fragile(study):
    """Blends break the ties, all in favour of the arm with the higher mean."""
    found = study.firmness("assert stats.improvement(runs, 'tied', 'a', 'b') > 0.65")
    assert found["method"] == "whole runs" and found["agreement"] < 0.65
    assert found["reason"] == "its figures depend on the shape of the distribution"


def test_a_median_among_tied_runs_is_not_taken_for_a_count(trial):
    study = trial({arm: {"y": [0.8, 0.816, 0.816, 0.816, 0.836]} for arm in "ab"})
    found = study.firmness("assert figure('median', np.median(runs.values('y', 'a'))) > 0.8144")
    assert found["method"] == "blends" and found["agreement"] < 0.65


def test_copies_that_leave_no_spread_do_not_count_against_a_clear_result(study):
    found = study.firmness("assert stats.iqm(runs, 'y', 'a').above(-100)", resamples=300)
    assert found["agreement"] == 1


def test_resamples_that_are_shared_among_cores_are_summed_for_each_method(study):
    rule = "assert figure('y', np.mean(runs.rows('loss', 'a'))) > 0.46"
    found = study.firmness(rule, resamples=1500)
    assert (found["method"], found["resamples"]) == ("blends", 1500)
