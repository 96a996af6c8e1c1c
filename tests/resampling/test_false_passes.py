"""The freeze measures how often each rule passes where its claim is just false."""

import numpy as np
import pytest
from scipy import stats

from benchmarks import false_passes
from pytest_prereg import Project
from pytest_prereg.resampling import false_passes_of
from pytest_prereg.rules.arguments import Runs
from pytest_prereg.scoring.made_up import Layout, MadeUp, Truth, effects_of
from tests.released.comparing import clone

OTHER = 'runs.mean("score", "other") > params.floor'
BARE = 'figure("score", runs.values("score", "other").mean()) > params.floor'
# Made-up numbers never lie on the runner's grid of hundredths.
ON_GRID = "{round(x / 100, 9): 0 for x in range(1, 100)}[round(runs.values('score', 'other')[0], 9)]"


def with_rule(lab, claim):
    lab.edit("prereg/test_demo.py", OTHER, claim)
    lab.edit("prereg/test_demo.py", "import pytest", "import pytest\nfrom pytest_prereg import figure")
    return lab


@pytest.mark.parametrize("name", false_passes.SOUND)
def test_a_sound_rule_is_under_the_limit(name):
    found = false_passes.measure(false_passes.SOUND[name])
    assert found["rate"] <= 0.05 and not found["unsound"]


@pytest.mark.parametrize("name", false_passes.UNSOUND)
def test_an_unsound_rule_is_over_it(name):
    assert false_passes.measure(false_passes.UNSOUND[name])["unsound"]


@pytest.mark.parametrize(
    "claim",
    [
        "runs.compare('y', 'new', 'base').above(7, level=0.5)",
        "runs.ratio('seconds', 'new', 'base').below(3, level=0.5)",
        "asked(runs).compare('rating', 'new', 'base').above(-2, level=0.5)",
    ],
)
def test_the_rate_is_that_of_the_interval_at_its_bound(claim):
    found = false_passes.measure(claim)
    low, high = stats.binom.interval(0.99, found["experiments"], 0.25)
    assert low <= found["rate"] * found["experiments"] <= high


def test_the_answers_of_an_experiment_agree_with_one_another(tmp_path):
    false_passes.write_study(tmp_path, "True")
    layout = Layout(Project(tmp_path).study("demo").plan)
    for _ in range(2):  # the first round names the levels
        runs = Runs(MadeUp(layout, Truth(effects=effects_of(None)), 0)).where(split="test")
        curves, steps = runs.values("loss", "new", by="step"), runs.levels("step", "new")
    assert np.allclose(curves, runs.rows("loss", "new"))
    assert np.allclose(curves[:, 3], runs.where(step=steps[3]).values("loss", "new"))
    assert np.allclose(curves.mean(axis=0), runs.over("step").values("loss", "new"))


def test_a_sound_pass_confirms_and_shows_its_rate(lab):
    frozen = lab.prereg("freeze", "demo", status=0)
    lab.fill()
    done = lab.pytest("--prereg-strict")
    rate = done.entry("H2")["false_pass"]
    assert 0 < rate < 0.05 and done.entry("H2")["confirms"] and done.status == 0
    assert f"H2 {rate:.2f}" in frozen.text and f"H2 pass {rate:.2f}" in done.text


def test_an_unsound_pass_is_weak_and_an_amendment_before_the_runs_mends_it(lab):
    frozen = with_rule(lab, BARE).prereg("freeze", "demo", status=0)
    assert "weak: test_other_is_good" in frozen.text and "prereg amend demo" in frozen.text
    assert lab.pytest().entry("H2")["false_pass"] > 0.3
    lab.edit("prereg/test_demo.py", BARE, OTHER)
    assert "weak" not in lab.prereg("amend", "demo", "--reason", "An interval.", status=0).text
    lab.fill()
    assert lab.pytest().entry("H2")["confirms"]


def test_an_unsound_pass_confirms_nothing_and_says_why(lab):
    with_rule(lab, BARE).prereg("freeze", "demo", status=0)
    lab.fill()
    entry = lab.pytest().entry("H2")
    assert (entry["verdict"], entry["clear"], entry["confirms"]) == ("pass", False, False)
    assert any("test_other_is_good" in remark for remark in entry["remarks"])


@pytest.mark.parametrize(("claim", "confirms"), [(BARE, False), (OTHER, True)])
def test_with_no_rate_only_a_pass_on_an_interval_confirms(lab, claim, confirms):
    assert "no false-pass rate" in with_rule(lab, f"{claim} + {ON_GRID}").prereg("freeze", "demo").text
    lab.fill()
    lab.prereg("record", "demo", status=0)
    done = lab.pytest()
    assert (done.entry("H2")["false_pass"], done.entry("H2")["confirms"]) == (None, confirms)
    assert "pass not measured" in done.text


@pytest.mark.parametrize(("bound", "unsound"), [(0, True), (0.09, False)])
def test_record_measures_on_the_real_runs_what_made_up_numbers_break(lab, bound, unsound):
    gain = f"figure('lead', (runs.values('score', 'base') - runs.values('score', 'other')).mean()) > {bound}"
    with_rule(lab, f"params.floor > {ON_GRID} and {gain}").prereg("freeze", "demo", status=0)
    lab.fill()
    assert not lab.pytest().entry("H2")["confirms"]
    lab.prereg("record", "demo", status=0)
    entry = lab.pytest().entry("H2")
    assert (entry["verdict"], entry["false_pass"] > 0.05, entry["confirms"]) == ("pass", unsound, not unsound)
    assert "on record already" in lab.prereg("record", "demo", status=0).text


def test_record_gives_a_rate_to_what_an_earlier_release_froze(lab, tmp_path):
    stored = lab.at(clone("format-1", tmp_path / "stored"))
    before = stored.pytest()
    assert before.entry("H1", "smoothing")["false_pass"] is None and "not measured" in before.text
    stored.prereg("record", "smoothing", status=0)
    entry = stored.pytest().entry("H1", "smoothing")
    assert entry["false_pass"] is not None and "release" not in entry["firmness"]


@pytest.mark.parametrize(
    ("claim", "limit_then", "confirms"), [(BARE, 1.0, False), (OTHER, 0.05, True), (OTHER, -1.0, False)]
)
def test_a_reason_measures_again_and_clears_no_rule(lab, monkeypatch, claim, limit_then, confirms):
    with monkeypatch.context() as patch:  # stands in for methods that judged the rule otherwise
        patch.setattr("pytest_prereg.resampling.false_passes.LIMIT", limit_then)
        with_rule(lab, claim).prereg("freeze", "demo", status=0)
    lab.fill()
    lab.prereg("record", "demo", status=0)
    assert lab.pytest().entry("H2")["confirms"] == (limit_then > 0)
    lab.prereg("record", "demo", "--reason", "An upgrade.", status=0)
    assert lab.pytest().entry("H2")["confirms"] == confirms
    for command in (["report"], ["export", "demo"]):  # such a record holds no verdict
        lab.prereg(*command, "--out", command[0], status=0)


def test_the_number_of_cores_changes_no_rate(lab):
    study = Project(lab.root).study("demo")
    assert false_passes_of(study, jobs=1) == false_passes_of(study, jobs=2)


@pytest.mark.parametrize(("level", "unsound"), [(0.7, True), (0.95, False)])
def test_a_cut_in_the_error_is_measured_at_its_bound(lab, level, unsound):
    cut = "runs.compare('score', 'other', 'base') / (1 - runs.mean('score', 'base'))"
    with_rule(lab, f"({cut}).above(params.floor, level={level})").prereg("freeze", "demo", status=0)
    assert (lab.pytest().entry("H2")["false_pass"] > 0.05) == unsound
