"""`prereg reproduce` makes stored runs again, says how they compare, and leaves the record alone."""

import json
import sys

import pytest

from pytest_prereg import PreregError, Project
from pytest_prereg.plan.schema import Key
from pytest_prereg.progress import Progress
from pytest_prereg.running.remake import remake

# The environment stands for all that differs between machines, since it is no part of a run's code.
RUNNER = """\
import os

from pytest_prereg import Failed


def run(run):
    assert not any(run.scratch.iterdir())
    (run.scratch / "state").write_text("saved")
    run.device = os.environ.get("DEVICE", "cpu")
    score = run.settings["level"] + run.seed / 100
    if run.seed == 3 and run.settings["level"] == 0.7:
        match os.environ.get("TROUBLE"):
            case "crash":
                raise OSError("no such device")
            case "diverge":
                raise Failed("it diverged")
        score += float(os.environ.get("SHIFT", 0))
    return {"runs": {"score": score}}
"""
PACKED = """\
import os

from pytest_prereg import packed


@packed
def run(runs):
    for run in runs:
        losses = [1.0, 1.0, 1e-9 + float(os.environ.get("SHIFT", 0))][: int(os.environ.get("STEPS", 3))]
        curve = {"step": list(range(len(losses))), "loss": losses}
        yield run, {"runs": {"score": run.settings["level"] + run.seed / 100}, "curve": curve}
"""
SCRIPT = """\
import json, pathlib, sys

level, seed, out = float(sys.argv[1]), int(sys.argv[2]), pathlib.Path(sys.argv[3])
(out / "metrics.json").write_text(json.dumps({"score": level + seed / 100}))
(out / "model.bin").write_text(str(seed))
"""


def reproduce(lab, *arguments, status):
    answer = lab.root.parent / "answer.json"
    done = lab.prereg("reproduce", "demo", *arguments, "--json", answer, status=status)
    done.json = json.loads(answer.read_text()) if status != 10 else None
    return done


def results(done):
    return {(run["arm"], run["unit"]): run["result"] for run in done.json["runs"]}


def files(lab):
    paths = (path for path in lab.root.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path: path.read_bytes() for path in paths}


def make(lab):
    lab.prereg("freeze", "demo", status=0)
    lab.prereg("run", "demo", status=0)
    return lab


@pytest.fixture(scope="module")
def stored(tmp_path_factory, new_lab):
    lab = new_lab(tmp_path_factory.mktemp("reproduce") / "project")
    lab.write("experiments/demo.py", RUNNER)
    return make(lab)


def test_the_same_runs_are_identical_and_no_file_changes(stored):
    before = files(stored)
    done = reproduce(stored, "--jobs", 2, status=0)
    assert list(results(done).values()) == ["identical"] * 9
    assert "new seed 3 identical same same" in done.text
    assert "H1 stays pass (confirmatory)" in done.text
    assert "9 identical; no verdict would change" in done.text
    assert files(stored) == before


def test_rounding_is_within_the_tolerance_and_more_is_not(stored, monkeypatch):
    monkeypatch.setenv("SHIFT", "7.3e-6")
    monkeypatch.setenv("DEVICE", "cuda")
    done = reproduce(stored, "--only", "new", status=0)
    assert "new seed 3 within tolerance 1e-05 same other" in done.text
    assert "runs.score was 0.73, and is now 0.7300073" in done.text
    assert "device cpu -> cuda" in done.text
    assert list(done.json["entries"]) == ["H1"]
    done = reproduce(stored, "--only", "new", "--tolerance", 1e-6, status=1)
    assert "2 identical, 1 different; no verdict would change" in done.text


@pytest.mark.parametrize(("kind", "status"), [("time", 0), ("number", 1)])
def test_a_time_need_not_repeat(lab, monkeypatch, kind, status):
    lab.edit("hypotheses.yaml", "[score]", f"{{score: number, seconds: {kind}}}")
    lab.edit("experiments/demo.py", '{"score"', '{"seconds": int(os.environ.get("TOOK", 1)), "score"')
    lab.append("experiments/demo.py", "import os\n")
    make(lab)
    monkeypatch.setenv("TOOK", "2")
    reproduce(lab, "--sample", 1, status=status)


def test_a_verdict_that_would_change_fails_whatever_the_tolerance(stored, monkeypatch):
    monkeypatch.setenv("SHIFT", "-0.4")
    done = reproduce(stored, "--only", "new", "--tolerance", 1, status=1)
    assert results(done)["new", 3] == "within tolerance"
    assert "H1 would change from pass (confirmatory) to partial" in done.text
    assert str(stored.score().judgements["H1"].outcome) == "pass"


@pytest.mark.parametrize(
    ("variable", "value", "result", "said"),
    [
        ("TROUBLE", "crash", "not made", "OSError: no such device"),
        ("TROUBLE", "diverge", "different", "to incomplete: confirmatory lacks new seed 3"),
        ("SHIFT", "nan", "different", "was 0.73, and is now nan"),
    ],
)
def test_a_run_that_goes_wrong_is_no_reproduction(stored, monkeypatch, variable, value, result, said):
    monkeypatch.setenv(variable, value)
    before = files(stored)
    done = reproduce(stored, "--only", "new", status=1)
    assert results(done)["new", 3] == result
    assert said in done.text
    assert files(stored) == before


def test_a_sample_takes_each_arm_and_can_be_drawn_again(stored):
    first = reproduce(stored, "--sample", 3, status=0)
    assert [arm for arm, _ in results(first)] == ["base", "new", "other"]
    seed = first.json["notes"][0].removesuffix(".").split()[-1]
    assert results(reproduce(stored, "--sample", 3, "--sample-seed", seed, status=0)) == results(first)


def test_a_pack_with_a_value_near_zero_and_with_other_rows(lab, monkeypatch):
    lab.write("experiments/demo.py", PACKED)
    lab.edit(
        "hypotheses.yaml",
        "    hypotheses:",
        "      curve: {keys: {step: number}, values: [loss]}\n    hypotheses:",
    )
    make(lab)
    monkeypatch.setenv("SHIFT", "1e-7")  # a hundred times the value, and the rounding of its column
    assert "curve.loss [step=2] was 1e-09" in reproduce(lab, status=0).text
    monkeypatch.setenv("STEPS", "2")
    assert "the rows of curve have other keys: 3 were stored, and 2 came" in reproduce(lab, status=1).text


def test_a_command_is_made_again_and_its_artifacts_stay(lab):
    lab.write("train.py", SCRIPT)
    lab.write("data.txt", "1")
    command = json.dumps([sys.executable, "-S", "train.py", "{level}", "{seed}", "{out}"])
    more = "code: [train.py]\n    inputs: [data.txt]\n    artifacts: [model.bin]"
    lab.edit("hypotheses.yaml", "runner: experiments.demo:run", f"command: {command}\n    {more}")
    lab.edit("hypotheses.yaml", "{values:", "{from: metrics.json, values:")
    before = files(make(lab))
    done = reproduce(lab, "--jobs", 2, status=0)
    assert "base seed 1 identical same not known" in done.text
    assert all(run["same_artifacts"] for run in done.json["runs"])
    assert files(lab) == before
    lab.write("data.txt", "2")
    lab.edit("train.py", "str(seed)", "'other'")
    done = reproduce(lab, "--sample", 1, status=0)
    assert done.json["runs"][0]["changed_code"] == ["train.py", "(the input data.txt)"]
    assert "The artifacts of 1 run have other digests" in done.text
    (lab.root / "data.txt").unlink()
    assert "Fetch it first" in reproduce(lab, status=10).text


def test_it_makes_no_run_that_is_not_stored(frozen):
    assert "has no stored run" in reproduce(frozen, status=10).text
    frozen.fill(skip=[("new", 3)])
    frozen.prereg("retract", "demo", "--only", "other", "--reason", "a bug", status=0)
    done = reproduce(frozen, status=0)
    assert list(results(done)) == [("base", 1), ("base", 2), ("base", 3), ("new", 1), ("new", 2)]
    assert "no verdict was put to the test" in done.text
    assert "has no arm 'other'" in reproduce(frozen, "--only", "other", status=10).text
    study = Project(frozen.root).study("demo")
    with pytest.raises(PreregError, match="new seed 3 would be no stored run"):
        remake(study, study.run_set(), [Key("new", 3)], 0, Progress)


def test_an_import_or_a_pilot_is_no_way_to_see_a_registered_run(lab):
    pilot = "    sets: {pilot: {standing: retrospective, seeds: [1], settings: {rate: 0.5}}}\n    outputs:"
    lab.edit("hypotheses.yaml", "    outputs:", pilot)
    lab.fill("pilot")
    lab.write("old.csv", "arm,seed,score\nbase,1,0.1\nnew,1,0.2\n")
    lab.prereg("import", "demo", "old.csv", "--as", "old", status=0)
    assert "came from an import" in reproduce(lab, "--runs", "old", status=10).text
    lab.edit("hypotheses.yaml", "{rate: 0.5}", "{rate: 0.1}")
    assert "had other settings than the plan" in reproduce(lab, "--runs", "pilot", status=10).text
    lab.edit("hypotheses.yaml", "{rate: 0.1}}}", "{rate: 0.5}}}")
    lab.edit("hypotheses.yaml", "{rate: 0.1}", "{rate: 0.5}")
    assert "has the very runs that are registered" in reproduce(lab, "--runs", "pilot", status=10).text


def test_what_other_code_showed_counts_as_seen(lab):
    make(lab).edit("experiments/demo.py", "/ 100", "/ 50")
    done = reproduce(lab, status=1)
    assert "The code is not that of the stored runs: experiments/demo.py" in done.text
    assert lab.score().status(strict=True) == 0
    # A second study with the edited runner was written with its results in view.
    plan = (lab.root / "hypotheses.yaml").read_text().partition("\n")[2]
    lab.append("hypotheses.yaml", plan.replace("  demo:", "  later:").replace("test_demo", "test_later"))
    lab.write("prereg/test_later.py", (lab.root / "prereg/test_demo.py").read_text().replace("demo", "later"))
    lab.prereg("freeze", "later", status=0)
    lab.prereg("run", "later", status=0)
    assert lab.score(study="later").judgements["H1"].standing.labels == ["added after results"]


def test_labels_stay_and_faults_stop_it(finished):
    finished.edit("hypotheses.yaml", "min_gain: 0.1", "min_gain: 0.05")
    assert "min_gain: 0.1 -> 0.05" in reproduce(finished, status=10).text
    finished.prereg("amend", "demo", "--reason", "easier", status=0)
    assert "H1 stays pass (changed after results)" in reproduce(finished, "--only", "new", status=0).text
    finished.write("experiments/demo.py", "import a_library_that_is_missing")
    assert "cannot be loaded" in reproduce(finished, status=10).text
    finished.prereg("reproduce", "demo", "--tolerance", "nan", status=2)
