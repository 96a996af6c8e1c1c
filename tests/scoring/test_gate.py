"""A gate: one frozen study, to which each new candidate is held."""

import json
import re
import shutil
import sys

import pytest
from ruamel.yaml import YAML

from pytest_prereg import PreregError, Project, load
from pytest_prereg.running.sweep import sweep_candidate
from pytest_prereg.scoring.view import view_of

PLAN = "hypotheses.yaml"
COMMAND = json.dumps([sys.executable, "-S", "evaluate.py", "{checkpoint}", "{seed}", "{out}"])
STUDY = f"""\
studies:
  release:
    command: {COMMAND}
    code: [evaluate.py]
    inputs: ["{{checkpoint}}"]
    frozen: [prereg/test_release.py]
    seeds: [1, 2, 3]
    arms:
      shipped: {{settings: {{checkpoint: models/v1}}}}
      next: {{candidate: [checkpoint]}}
    outputs:
      runs: {{from: runs.json, values: {{score: number}}}}
    hypotheses:
      H1: {{kind: hypothesis, claim: It gains., params: {{gain: 0}}}}
"""
EVALUATE = """\
import json, os, sys

def score(checkpoint, seed):
    with open(checkpoint + "/weights") as file:
        skill = float(file.read())
    return skill * (1 + seed / 100) + float(os.environ.get("LUCK", 0))

def run(run):
    return {"runs": {"score": score(run.settings["checkpoint"], run.seed)}}

if __name__ == "__main__":
    with open(sys.argv[3] + "/runs.json", "w") as file:
        json.dump({"score": score(sys.argv[1], int(sys.argv[2]))}, file)
"""
RULE = """\
import pytest

@pytest.mark.prereg("release", "H1")
def test_it_gains(runs, params):
    assert runs.compare("score", "next", "shipped").above(params.gain)
"""


@pytest.fixture
def draft(lab):
    shutil.rmtree(lab.root)
    files = {PLAN: STUDY, "evaluate.py": EVALUATE, "prereg/test_release.py": RULE}
    for path, text in (files | {"models/v1/weights": "10", ".gitignore": "models/\n__pycache__/\n"}).items():
        lab.write(path, text)
    return lab


@pytest.fixture
def gate(draft):
    draft.prereg("freeze", "release", status=0)
    draft.commit()
    return draft


def submit(lab, name, skill, path=None):
    """What `prereg run --candidate` does, in this process."""
    lab.write(f"{(path := path or f'models/{name}')}/weights", str(skill))
    done = sweep_candidate(lab.root, "release", name, texts={"checkpoint": path}, minutes=None)
    assert not done.failed and not done.broken


def run(lab, name, checkpoint, *more, status):
    return lab.prereg(
        "run", "release", "--candidate", name, "--set", f"checkpoint={checkpoint}", *more, status=status
    )


def entry(lab, name=None):
    score = lab.score(name, study="release")
    assert not score.faults
    return view_of(score).entry("H1")


def lines(lab):
    return [note for note in view_of(lab.score(study="release")).notes if "candidate" in note]


def stored(lab, name):
    return [run.key[:2] for run in Project(lab.root).study("release").sets[name].attempts]


def test_five_candidates_are_held_to_one_freeze(gate):
    assert entry(gate).verdict.word == "pending"
    gate.prereg("gate", status=0)
    gate.prereg("gate", "release", status=10)
    gate.write("models/v2/weights", "9")
    run(gate, "v2", "./models/v2/", status=0)
    shutil.rmtree(gate.root / "models")  # neither is needed again
    for name, skill in {"v3": 11, "v4": 8, "v5": 12, "v6": 13}.items():
        submit(gate, name, skill)
    gate.commit()
    assert stored(gate, "confirmatory") == [("shipped", seed) for seed in (1, 2, 3)]
    assert stored(gate, "v4") == [("next", seed) for seed in (1, 2, 3)]

    done = gate.pytest("--prereg-strict")
    study, found = done.json["studies"]["release"], done.entry("H1", "release")
    assert (done.status, study["runs"], found["confirms"]) == (0, "v6", True)
    assert found["standing"] == "confirmatory, given shipped"
    assert found["deciding"]["estimate"]["value"] == pytest.approx(3 * 1.02)
    assert found["try"] == {"number": 5, "of": 5, "missed": 2, "unscored": 0, "rerun_of": None}
    verdicts = [one["hypotheses"]["H1"]["verdict"] for one in study["candidates"]]
    assert verdicts == ["fail", "pass", "fail", "pass", "pass"]
    assert len({one["inputs"][0] for one in study["candidates"]}) == 5
    assert "v2 (checkpoint=models/v2), try 1: H1 fail" in done.text and "try 5 of 5" in done.text
    done = gate.pytest("--prereg-strict", "--prereg-runs", "v4")
    assert (done.status, done.entry("H1", "release")["try"]["number"]) == (1, 3)

    assert list(load("release", root=gate.root).frame("runs")["arm"]) == ["shipped"] * 3 + ["next"] * 3
    assert "next: prereg record release --runs v6" in gate.prereg("status", status=0).text
    for command in ("verify", "record release", "reproduce release --runs v6", "export release --out paper"):
        gate.prereg(*command.split(), status=0)
    assert "try 5 of 5" in (gate.root / "paper/statement.txt").read_text()
    appendix = (gate.root / "paper/appendix.txt").read_text()
    assert "try 1: H1 fail" in appendix and "confirm nothing" not in appendix
    assert (gate.root / "paper/verdicts.tex").exists()
    gate.commit()
    gate.prereg("bundle", "--out", gate.root.parent / "all.zip", status=0)
    gate.prereg("report", "--out", "report", status=0)
    [plot] = re.findall(
        r'aria-label="H1: test_it_gains\..*?</svg>', (gate.root / "report/report.html").read_text()
    )
    marks = re.findall(r'class="(cross|diamond)"', plot)
    assert marks == ["cross", "diamond", "cross", "diamond", "diamond"] and plot.count('class="bound"') == 5
    assert "try 1: H1 fail" in gate.prereg("retire", "release", "--reason", "Done.", status=0).text


def test_the_workflow_fails_on_a_miss_whether_or_not_it_is_recorded(gate):
    gate.prereg("init", "--source", "./x.whl", status=0)
    steps = YAML(typ="safe").load(gate.root / ".github/workflows/prereg.yml")["jobs"]["verdicts"]["steps"]
    assert {"run": "prereg gate"} in steps
    submit(gate, "v2", 9)
    gate.prereg("gate", status=1)
    gate.prereg("record", "release", status=0)
    assert gate.score(study="release").status() == 0
    gate.prereg("gate", status=1)
    submit(gate, "v3", 11)
    gate.prereg("gate", status=0)
    gate.write("models/v4/weights", "12")
    run(gate, "v4", "models/v4", "--index", 0, status=0)
    gate.prereg("gate", status=1)  # a half-made candidate hides behind no earlier pass
    assert gate.prereg("status", "release", "--array", "--runs", "v4").text == "1-2"
    gate.prereg("run", "release", "--as", "v4", status=0)
    gate.prereg("gate", status=0)


@pytest.mark.parametrize(("skill", "confirms"), [(9, False), (11, True)], ids=["a miss", "a pass"])
def test_a_copy_under_a_new_name_is_a_rerun(gate, monkeypatch, skill, confirms):
    submit(gate, "v2", skill)
    monkeypatch.setenv("LUCK", "3")
    submit(gate, "again", skill)
    found = entry(gate)
    assert (found.verdict.word, found.confirms) == ("pass", confirms)
    assert ("rerun after results" in found.labels) is not confirms
    assert found.which_try == (1, 1, 0, 0, "v2")
    assert entry(gate, "v2").labels == ()


def test_a_weak_pass_cannot_be_run_again_until_it_is_clear(draft, monkeypatch):
    draft.edit("prereg/test_release.py", ".above(params.gain)", " > params.gain + 1")
    draft.prereg("freeze", "release", status=0)
    submit(draft, "v2", 10.99)
    assert entry(draft).verdict.clear is False
    monkeypatch.setenv("LUCK", "3")
    submit(draft, "again", 10.99)
    assert entry(draft).labels == ("rerun after results",)


def test_other_weights_at_the_same_path_are_a_new_try(gate):
    submit(gate, "v2", 9, "models/latest")
    gate.write("models/latest/weights", "11")
    assert "new name" in run(gate, "v2", "models/latest", status=10).text
    submit(gate, "v3", 11, "models/latest")
    assert entry(gate).confirms and entry(gate).which_try == (2, 2, 1, 0, None)


def test_a_deleted_candidate_still_counts_and_its_inputs_are_still_known(gate, monkeypatch):
    submit(gate, "v2", 11)
    gate.commit()
    submit(gate, "v3", 9)
    gate.git("clean", "-fdq")
    submit(gate, "v4", 12)
    assert entry(gate).confirms and entry(gate).which_try == (3, 3, 0, 1, None)
    assert "try 2: its runs are not in the project" in lines(gate)[1]
    monkeypatch.setenv("LUCK", "3")
    submit(gate, "v5", 9)
    assert entry(gate).labels == ("rerun after results",)


def test_a_candidate_whose_mark_is_gone_is_known_by_its_runs(gate):
    submit(gate, "v2", 9)
    for mark in gate.root.glob("experiments/release/runs/begun-*"):
        mark.unlink()
    assert entry(gate).verdict.word == "fail"


def test_neither_a_retraction_nor_a_lower_bar_takes_a_miss_off_the_count(gate):
    submit(gate, "v2", 9)
    submit(gate, "v3", 8)
    gate.prereg("retract", "release", "--runs", "v2", "--reason", "Hm.", status=0)
    gate.edit(PLAN, "gain: 0", "gain: -5")
    assert "changed after results" in gate.prereg("amend", "release", "--reason", "Lower.", status=0).text
    assert (entry(gate).verdict.word, entry(gate).labels) == ("pass", ("changed after results",))
    gate.write("models/copy/weights", "8")
    assert "changed after results" in run(gate, "v3-again", "models/copy", status=0).text
    assert not entry(gate).confirms
    submit(gate, "v4", 7)
    assert entry(gate).confirms and entry(gate).which_try == (3, 3, 2, 0, None)


def test_the_plan_may_be_amended_freely_until_the_first_candidate(gate):
    gate.prereg("run", "release", status=0)
    gate.edit(PLAN, "gain: 0", "gain: 0.5")
    assert "after results" not in gate.prereg("amend", "release", "--reason", "Higher.", status=0).text
    submit(gate, "v2", 11)
    assert entry(gate).confirms


def test_a_shipped_candidate_becomes_the_baseline(gate):
    submit(gate, "v2", 11)
    gate.prereg("record", "release", status=0)
    gate.edit(PLAN, "checkpoint: models/v1", "checkpoint: models/v2")
    gate.edit(PLAN, "seeds: [1, 2, 3]", "seeds: [2, 3, 4]")
    gate.prereg("retract", "release", "--reason", "v2 is shipped.", status=0)
    gate.prereg("amend", "release", "--reason", "v2 is shipped.", status=0)
    submit(gate, "v3", 10.5)
    assert entry(gate).verdict.word == "fail"
    submit(gate, "v4", 12)
    assert entry(gate).confirms
    assert [line.rpartition(" ")[2] for line in lines(gate)] == ["pass", "fail"]


def test_a_baseline_that_is_made_again_after_a_miss_confirms_nothing(gate, monkeypatch):
    submit(gate, "v2", 9)
    gate.prereg("retract", "release", "--reason", "Too high.", status=0)
    monkeypatch.setenv("LUCK", "-3")
    gate.prereg("run", "release", status=0)
    assert (entry(gate).verdict.word, entry(gate).labels) == ("pass", ("rerun after results",))


def test_a_candidate_is_compared_only_with_runs_of_the_same_code(gate):
    submit(gate, "v2", 9)
    gate.write("notes.txt", "This is no code.")
    submit(gate, "v3", 9.5)
    gate.edit("evaluate.py", "return skill", "return 5 + skill")
    with pytest.raises(PreregError, match=r"changed since shipped ran: evaluate\.py"):
        submit(gate, "v4", 9.9)
    assert list(Project(gate.root).study("release").candidates) == ["v2", "v3"]
    gate.prereg("retract", "release", "--reason", "A new scale.", status=0)
    submit(gate, "v4", 11)
    assert entry(gate).confirms and entry(gate).which_try == (3, 3, 2, 0, None)


def test_a_runner_with_drawn_seeds_a_grid_and_a_rehearsal(draft):
    draft.edit(
        PLAN, f"command: {COMMAND}\n    code: [evaluate.py]", "runner: evaluate:run\n    rehearsal: {}"
    )
    draft.edit(PLAN, "seeds: [1, 2, 3]", "seeds: {draw: 3}\n    grid: {data: [a, b]}")
    draft.edit("evaluate.py", "(1 + seed / 100)", "(1 + seed % 97 / 10000)")
    assert "H1 fail" in draft.prereg("run", "release", "--rehearse", status=0).text
    draft.prereg("freeze", "release", status=0)
    for name, skill in {"v2": 9, "v3": 11}.items():
        submit(draft, name, skill)
    assert entry(draft).confirms and len(stored(draft, "v3")) == 6
    assert {unit for _, unit in stored(draft, "v3")} == {unit for _, unit in stored(draft, "confirmatory")}


def test_candidates_with_no_inputs_are_told_apart_by_their_settings(draft):
    draft.edit(PLAN, f"command: {COMMAND}", "runner: evaluate:run")
    draft.edit(PLAN, '    inputs: ["{checkpoint}"]\n', "")
    draft.edit(PLAN, "checkpoint: models/v1", "checkpoint: 10")
    draft.write(
        "evaluate.py",
        "def run(run):\n    return {'runs': {'score': run.settings['checkpoint'] * (9 + run.seed)}}",
    )
    draft.prereg("freeze", "release", status=0)
    for name, value in {"a": "9.5", "b": "11", "c": "11"}.items():
        sweep_candidate(draft.root, "release", name, texts={"checkpoint": value}, minutes=None)
    assert entry(draft).confirms and entry(draft).which_try == (2, 2, 1, 0, "b")


def test_a_command_at_fault_is_refused_before_any_run(gate):
    gate.write("models/v2/weights", "11")
    good = "--set checkpoint=models/v2"
    refused = {
        f"--candidate v2 {good} --set seed=3": (10, "does not open"),
        "--candidate v2 --set checkpiont=models/v2": (10, "Did you mean 'checkpoint'?"),
        "--candidate v2": (10, "needs --set checkpoint"),
        "--candidate v2 --set checkpoint=models/v9": (10, "names no file"),
        f"--candidate ../v2 {good}": (10, "cannot name"),
        f"--candidate Confirmatory {good}": (10, "new name"),
        f"--candidate v2 {good} {good}": (2, "twice"),
        "--candidate v2 --set checkpoint=": (2, "SETTING=VALUE"),
        good: (2, "needs --candidate"),
    }
    for options, (status, says) in refused.items():
        assert says in gate.prereg("run", "release", *options.split(), status=status).text
    assert not (gate.root / "experiments").exists()

    submit(gate, "v2", 11)
    gate.write("models/v3/weights", "12")
    for name in ("v2", "V2"):
        assert "new name" in run(gate, name, "models/v3", status=10).text
    assert "Stored 0 runs" in run(gate, "v2", "models/v2", status=0).text


def test_only_a_frozen_gate_takes_candidates(draft, new_lab, tmp_path):
    assert "not frozen" in run(draft, "v2", "models/v1", status=10).text
    plain = new_lab(tmp_path / "plain")
    assert (
        "no arm of demo has `candidate`" in plain.prereg("run", "demo", "--candidate", "v2", status=10).text
    )


@pytest.mark.parametrize(
    ("old", "new", "says"),
    [
        ("candidate: [checkpoint]", "candidate: [checkpoint, heat]", "never names {heat}"),
        ("{settings: {checkpoint: models/v1}}", "{candidate: [checkpoint]}", "only one arm"),
        ('["{checkpoint}"]', '["{checkpoints}"]', "no arm has one called 'checkpoints'"),
        ('["{checkpoint}"]', '["data/{seed}"]', "only settings"),
        ("    arms:", "    looks: [3]\n    arms:", "no `looks`"),
        ("    arms:", "    sets: {again: {standing: replication, seeds: [9]}}\n    arms:", "no replications"),
        (f"    command: {COMMAND}\n", "", "needs a `runner` or a `command`"),
    ],
)
def test_a_plan_at_fault_is_refused_with_its_line(draft, old, new, says):
    draft.edit(PLAN, old, new)
    with pytest.raises(PreregError, match=r"hypotheses\.yaml:\d+") as refused:
        Project(draft.root)
    assert says in str(refused.value)
