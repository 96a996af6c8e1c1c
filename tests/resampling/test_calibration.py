"""The calibration benchmark measures what the command does, and finds it calibrated."""

import numpy as np
import pandas as pd
import pytest

from benchmarks import calibration
from benchmarks.stopping import RULES


@pytest.mark.parametrize("design", [calibration.Design(3, 3), calibration.Design(3, 5, 0.6)], ids=str)
def test_the_benchmarks_rules_give_the_agreement_that_the_command_gives(trial, design):
    runs = np.array([[-0.3], [1.1], [0.7]]), np.array([[-0.9], [-0.5], [0.4], [-1.2], [0.1]])[: design.base]
    study = trial({"new": {"y": runs[0][:, 0]}, "base": {"y": runs[1][:, 0]}})
    assert RULES.keys() == calibration.RULES.keys()
    weights = dict(calibration.methods(design))
    for name, rule in calibration.RULES.items():
        if "worst" in name:
            method, mixed = "whole runs", calibration.shipped(design, whole=True, copies=True)
        else:
            method, mixed = "blends", weights["blends (shipped)"]
        others = calibration.resampled(mixed, runs)
        [expected] = calibration.agreement(rule, calibration.figures(*runs), others, 0.0)
        found = study.firmness(f"assert {RULES[name]}")
        assert (found["method"], found["agreement"]) == (method, pytest.approx(expected, abs=0.0011))


def test_the_benchmark_gives_a_passing_worst_seed_the_strays_that_the_command_gives(trial):
    study = trial({"new": {"y": [0.3, 1.1, 0.7]}, "base": {"y": [0, 1, 2]}})
    found = study.firmness(f"assert {RULES['worst seed > bound']}")
    assert found["agreement"] == pytest.approx(1 - calibration.strayed(calibration.Design(3, 3)).mean())


@pytest.mark.parametrize("noise", ["normal", "skewed"])
@pytest.mark.parametrize("seeds", [3, 5, 10])
def test_most_verdicts_on_an_effect_are_called_firm_and_nine_in_ten_of_those_recur(seeds, noise):
    results = pd.DataFrame(calibration.simulate(calibration.Design(seeds, seeds), noise, 300))
    one = results.query("chosen and reach == 5").set_index("rule")
    # A pass of the worst seed is never firm, and a pass of "within the band" seldom.
    assert one["firm"].mean() >= 0.45 and (one.loc[list(RULES)[:3], "firm"] >= 0.5).all()
    for cells in (one, *(one.loc[[rule]] for rule in list(RULES)[:3])):
        assert cells["firm and recurs"].sum() / cells["firm"].sum() >= 0.9
    assert -0.08 < one["excess"].mean() < 0  # it errs low here, where no bound is near the truth
