"""`load` gives a script the runs that a rule has, and no others."""

import math
import sys

import pytest

from pytest_prereg import Incomplete, PreregError, load, start_run

GRID = """\
studies:
  demo:
    frozen: [prereg/test_demo.py, prereg/helpers.py]
    seeds: [1, 2]
    grid: {data: [iris, "=1+1"]}
    arms: {base: {}, new: {}, other: {}}
    outputs:
      runs: {values: [score, cost], only: {cost: [new]}}
      curve: {keys: {step: number}, values: [loss, val], arms: [base, new]}
    hypotheses:
      H1: {kind: hypothesis, claim: c, params: {min_gain: 0.1, floor: 0.3}}
      H2: {kind: hypothesis, claim: c, params: {floor: 0.35}}
"""
EXCLUSION = "    exclusions:\n      high: {reason: r, column: score, above: 0.725}\n    hypotheses:"


def test_it_gives_a_rules_figures_and_the_rows(finished):
    runs = load("demo", root=finished.root / "prereg")
    check = finished.score().judgements["H1"].outcome.results[0].trace.checks[0]
    assert runs.compare("score", "new", "base").value == check.value
    assert runs.standing == "confirmatory"
    frame = runs.frame("runs")
    assert list(frame.columns) == ["arm", "seed", "score"]
    assert (frame.seed.dtype, frame.score.dtype) == ("int64", "float64")
    assert frame.query("arm == 'new'").score.tolist() == pytest.approx([0.71, 0.72, 0.73])


def test_excluded_and_retracted_runs_are_left_out(lab):
    lab.edit("hypotheses.yaml", "    hypotheses:", EXCLUSION)
    lab.prereg("freeze", "demo", status=0)
    lab.fill()
    lab.prereg("retract", "demo", "--only", "other", "--reason", "a bug", status=0)
    runs = load("demo", root=lab.root)
    assert runs.frame("runs", arms="new").seed.tolist() == list(runs.units("new")) == [1, 2]
    with pytest.raises(Incomplete, match="lacks other seed 1, 2, 3"):
        runs.frame("runs")
    lab.fill(levels={"other": 0.1})
    frame = load("demo", root=lab.root).frame("runs", arms=["other"])
    assert frame.score.tolist() == pytest.approx([0.11, 0.12, 0.13])


def test_a_frame_has_factors_keys_and_gaps_and_follows_where(lab):
    lab.write("hypotheses.yaml", GRID)
    lab.prereg("freeze", "demo", status=0)
    for arm, seed, levels in lab.score().run_set.missing:
        with start_run("demo", arm, seed=seed, levels=dict(levels), root=lab.root) as run:
            run.log(score=seed)
            if arm == "new":
                run.log(cost=7)
            if arm != "other":
                run.log("curve", step=0, loss=2.0)
                run.log("curve", step=1, loss=1.0, val=1.5)
    runs = load("demo", root=lab.root)
    assert runs.frame("runs").groupby("arm").cost.count().to_dict() == {"base": 0, "new": 4, "other": 0}
    assert len(runs.frame("curve")) == 16
    first, second = runs.table("curve").where(data="=1+1").frame("curve", arms="new").values.tolist()[:2]
    assert first[:5] == ["new", 1, "=1+1", 0, 2] and math.isnan(first[5])
    assert second == ["new", 1, "=1+1", 1, 1, 1.5]
    with pytest.raises(PreregError, match="has no key column 'step'"):
        runs.where(step=1).frame("runs")
    with pytest.raises(PreregError, match="has no arm 'other'"):
        runs.frame("curve", arms="other")
    with pytest.raises(PreregError, match="Did you mean 'curve'"):
        runs.frame("curves")


def test_a_fault_is_refused(finished):
    table = next(finished.root.glob("experiments/demo/runs/*/new.1/*/runs.csv"))
    table.write_text("score\n0.99\n")
    with pytest.raises(PreregError, match="was altered"):
        load("demo", root=finished.root)


def test_a_preview_is_never_taken_for_the_confirmatory_set(lab):
    pilot = "    preview: pilot\n    sets: {pilot: {standing: retrospective, seeds: [8, 9]}}\n    outputs:"
    lab.edit("hypotheses.yaml", "    outputs:", pilot)
    lab.fill("pilot")
    with pytest.raises(Incomplete, match=r"has no runs\. For a set that has some, give runs='pilot'"):
        load("demo", root=lab.root)
    assert load("demo", runs="pilot", root=lab.root).standing == "retrospective"


def test_a_rule_cannot_load_runs_for_itself(lab):
    lab.edit(
        "prereg/helpers.py",
        "    return runs.",
        "    from pytest_prereg import load\n    return load('demo').",
    )
    assert "cannot call `load`" in lab.prereg("freeze", "demo", status=10).text


def test_only_a_frame_needs_pandas(finished, monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    runs = load("demo", root=finished.root)
    assert runs.mean("score", "base").value == pytest.approx(0.52)
    with pytest.raises(PreregError, match="pip install pandas"):
        runs.frame("runs")
