"""Power replays a study's looks, and the replay stops where a real look would."""

import numpy as np
import pytest
from scipy import stats

from benchmarks import stopping
from pytest_prereg.resampling import firmness_of

Y = stats.zscore(np.array([0.52, 0.61, 0.47, 0.58, 0.55]), ddof=1)


def test_power_gives_the_runs_that_the_looks_take_on_average(trial):
    planned = {"a": range(12), "b": range(12)}
    study = trial({"a": {"y": Y + 1}, "b": {"y": Y}}, planned=planned, looks=[4, 12])
    done = study.write("assert figure('m', runs.values('y', 'a').mean()) > 0").command("power", "--seeds", 12)
    [design] = done.entry("H1")["power"]["designs"]
    # The first look settles if the mean of four is far enough from 0, by its predictive distribution.
    reach = np.sqrt(1 / 4 + 1 / 8) * 8 / 12 * np.sqrt(4)
    stops = stats.nct.sf(reach * stats.t.ppf(0.975, 3), 3, 2) + stats.nct.cdf(
        -reach * stats.t.ppf(0.9, 3), 3, 2
    )
    assert design["runs"] == {"expected": pytest.approx(12 - 8 * stops, abs=0.7), "most": 12}
    assert design["all_met"]["chance"] > 0.98 and f"{design['runs']['expected']:.1f} of 12" in done.text


def test_the_firmness_of_a_settled_entry_is_that_of_a_new_experiment_of_the_full_size(lab):
    plan = (lab.root / "hypotheses.yaml").read_text().replace("[1, 2, 3]", "{first: 1, last: 12}")
    lab.write("hypotheses.yaml", plan + "    looks: [4, 12]\n")
    for step in ("freeze", "run"):
        lab.prereg(step, "demo", status=0)
    scored = lab.score()
    found = firmness_of(scored, ["H1"])["H1"]
    assert scored.judgements["H1"].settled_at == 4 and found["firm"]


def test_a_clear_difference_stops_at_the_first_look_and_a_close_one_goes_on():
    noise = np.tile([-1.0, 1.0], (2, 2, 10))
    values = noise + np.array([[20, 0], [0.01, 0]])[..., None]
    rows = list(stopping.trials(stopping.RULES["difference > bound"][0], values, stopping.LOOKS))
    assert [(row["stopped"], row["seeds"]) for row in rows] == [("pass", 4), ("pass", 20)]
