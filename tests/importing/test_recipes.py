"""The manual's recipes read what the real tools wrote. benchmarks/recipes.py makes those files again."""

import json
import re
import shlex
import shutil

import pytest

from benchmarks.recipes import ROOT, SCRIPTS, recipes, write_project
from pytest_prereg import Project

# In place of the tool, the command copies what the tool once wrote.
REPLAY = ["cp", "-R", "output/.", "{out}"]
TABLES = {
    "hydra": {"runs": "loss 0.23436424411240123"},
    "lightning": {
        "runs": "test_loss 0.07774938642978668",
        "curve": """step,train_loss,val_loss 1,0.36963221430778503, 3,0.15839894115924835,0.315393328666687
            5,0.03498562425374985, 7,0.03793952614068985,0.07774938642978668 8,,""",
    },
    "the-hugging-face-trainer": {
        "runs": "eval_loss 2.4305858612060547",
        "curve": """step,eval_loss,loss 2,,2.43007755279541 3,2.430729627609253, 4,,2.432097911834717
            6,2.4305858612060547,2.430500030517578""",
    },
    "stable-baselines3": {
        "episodes": "environment,episode,reward 0,1,12 0,2,46 0,3,34 1,1,29 1,2,37 1,3,18",
        "curve": "step,reward 64,20.5 128,29 192,29.333333333333332",
    },
    "tensorboard": {"curve": "step,accuracy,loss 1,,1 2,0.2,0.5 3,,0.33333334 4,0.4,0.25"},
    "lm-evaluation-harness": {
        "answers": "passage,question,acc p0,0,0 p0,1,0 p0,2,0 p0,3,1 p1,4,0 p1,5,1 p1,6,0 p1,7,0"
    },
    "inspect": {"answers": "epoch,question,score 1,q0,1 1,q1,0 1,q2,1"},
}


def replay(lab, name, edit=None):
    lines = recipes()[name] | {"command": REPLAY}
    shutil.rmtree(lab.root / "prereg")
    write_project(lab.root, name, lines)
    shutil.copytree(SCRIPTS / name / "output", lab.root / "output")
    if edit:
        [file] = (lab.root / "output").iterdir()
        file.write_bytes(edit(file.read_bytes()))
    lab.prereg("freeze", "recipe", status=0)
    return lab.prereg("run", "recipe")


@pytest.mark.parametrize("name", recipes())
def test_each_recipe_reads_its_tools_output(lab, name):
    done = replay(lab, name)
    assert done.status == 0, done.output
    run = Project(lab.root).study("recipe").run_set("confirmatory").counted[0]
    stored = {table: text.decode().split() for table, text in run.tables.items()}
    assert stored == {table: rows.split() for table, rows in TABLES[name].items()}


@pytest.mark.parametrize("scores", [{}, {"includes": {"value": float("nan")}}, {"includes": {"value": None}}])
def test_a_sample_with_no_score_is_a_missing_row(lab, scores):
    def unscore(content):
        log = json.loads(content)
        log["samples"][1]["scores"] = scores
        return json.dumps(log).encode()

    assert replay(lab, "inspect", unscore).status == 0
    scored = lab.score(study="recipe")
    assert not scored.faults
    assert scored.run_set.counted[0].tables["answers"].split()[1:] == [b"1,q0,1", b"1,q1,", b"1,q2,1"]


@pytest.mark.parametrize(
    ("name", "edit", "cause"),
    [
        ("inspect", lambda log: log.replace(b'"success"', b'"cancelled"'), "is no finished state"),
        ("inspect", lambda log: log.replace(b'"value": "I"', b'"value": "N"'), "`read: {words: {'n': 1}}`"),
        ("tensorboard", lambda events: events[:-5], "breaks off"),
        (
            "hydra",
            lambda _: b'{"val": {"los": 1}}',
            "Did you mean 'val.los'? Name yours with `columns: {loss:",
        ),
        ("hydra", lambda content: content * 2, "is there twice"),
    ],
)
def test_a_file_that_cannot_be_trusted_fails_the_run(lab, name, edit, cause):
    done = replay(lab, name, edit)
    assert done.status != 0
    assert cause in done.text


TRACK = """
import mlflow

mlflow.set_experiment("optimisers")
for seed, state in ((1, "FINISHED"), (2, "FAILED")):
    mlflow.start_run()
    mlflow.log_params({"optimizer": "base", "seed": seed})
    mlflow.log_metric("score", 0.5)
    for step in (0, 10):
        mlflow.log_metric("train/loss", step - 0.5, step=step)
    mlflow.end_run(state)
"""


def test_the_mlflow_recipe_in_a_new_process(desk, monkeypatch):
    section = (ROOT / "docs/how-to/importing.md").read_text().partition("## From MLflow")[2]
    script, command = re.findall(r"(?s)```\w+\n(.*?)```", section)[:2]
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (desk.lab.root / "mlruns").as_uri())
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    done = desk.lab.python("-c", TRACK + script.replace("exports", "in"))
    assert done.status == 0, done.output
    assert desk.imports(*shlex.split(command.replace("\\\n", ""))[7:]) == {
        ("base", 1, "runs"): "score\n0.5\n",
        ("base", 1, "curve"): "step,loss\n0,-0.5\n10,9.5\n",
    }
