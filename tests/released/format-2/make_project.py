"""Stores a project with release 0.2.0 (commit 5c1e28e). ../making.py says how to run this.

sweep    a command on a grid, a token, drawn seeds, a failed attempt, and a replication of two arms in three
tune     a decision
confirm  an arm with that decision's settings, and looks
quiz     flags that are right or wrong, with a missing row; a long table; a retraction
script   a command with no `code` key, whose replication is half run
dropped  retired, and then deleted but for its ledger

The authority that signed the tokens is gone. roots.pem is its root certificate.
"""

import os
import shutil
import sys
import tempfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

from pytest_prereg.storage.format import FORMAT
from tests.authority import Authority
from tests.released.making import edit, new_project, prereg, write

HERE = Path(__file__).resolve().parent
SETS = ("confirmatory", "pilot", "again", "half")

PLAN = """\
studies:
  sweep:
    command: python train.py --level {level} --arm {arm} --data {data} --seed {seed} --out {out}
    code: [train.py]
    inputs: [data/hardness.json]
    artifacts: [model.txt]
    frozen: [prereg/test_sweep.py]
    timestamp: AUTHORITY
    grid: {data: [iris, wine, digits]}
    seeds: {draw: 3}
    arms:
      ours: {settings: {level: 0.8}}
      forest: {settings: {level: 0.7}}
      linear: {settings: {level: 0.79}}
    outputs:
      runs: {from: metrics.json, values: [accuracy]}
      curve: {from: log.csv, columns: {loss: val_loss}, keys: {step: number}, values: [loss]}
    sets:
      again: {standing: replication, seeds: {draw: 3}, arms: {ours: {}, forest: {}}}
    hypotheses:
      H1: {kind: hypothesis, claim: Ours beats the forest., params: {min_gain: 0.02}}
      H2: {kind: hypothesis, claim: Ours beats the linear model by far., params: {min_gain: 0.1}}
      H3: {kind: hypothesis, claim: Ours beats the forest on other data., params: {min_gain: 0}}
      H4: {kind: hypothesis, claim: Our loss on wine falls and ends tiny., params: {ceiling: 0.01}}
  tune:
    runner: experiments.fit:run
    frozen: [prereg/test_tune.py]
    seeds: {first: 1, last: 4}
    arms:
      light: {settings: {penalty: 1}}
      medium: {settings: {penalty: 10}}
      heavy: {settings: {penalty: 1000}}
    outputs:
      runs: {values: [error]}
    hypotheses:
      T1: {kind: decision, claim: Take the penalty with the lowest error., options: [light, medium, heavy]}
  confirm:
    runner: experiments.fit:run
    frozen: [prereg/test_confirm.py]
    seeds: {first: 101, last: 112}
    looks: [6, 9, 12]
    arms:
      plain: {settings: {penalty: 0.1}}
      tuned: {settings_from: tune.T1}
      rival: {settings: {penalty: 12}}
    outputs:
      runs: {values: [error]}
    hypotheses:
      H1: {kind: hypothesis, claim: The tuned penalty lowers the error., params: {min_gain: 0.1}}
      H2: {kind: hypothesis, claim: The tuned penalty beats its neighbour., params: {min_gain: 0}}
  quiz:
    runner: experiments.answer:run
    frozen: [prereg/test_quiz.py]
    seeds: [0]
    arms:
      base: {settings: {skill: 0.5}}
      tuned: {settings: {skill: 0.8}}
      hasty: {seeds: [0, 1, 2], settings: {skill: 0.6}}
    outputs:
      answers: {keys: {passage: number, question: number}, values: [correct]}
      tokens: {keys: {split: text, position: number}, values: [surprise], arms: [base, tuned]}
    hypotheses:
      H1: {kind: hypothesis, claim: Tuning gets more right., params: {alpha: 0.05, min_gain: 0.02}}
      H2: {kind: hypothesis, claim: The hasty model is nearly always right., params: {floor: 0.9}}
      H3: {kind: hypothesis, claim: Tuning lowers the surprise., params: {min_gain: 0.1}}
      H4: {kind: hypothesis, claim: The hasty model beats guessing., params: {floor: 0.25}}
  script:
    command: python score.py {arm} {seed} {out}
    frozen: [prereg/test_script.py]
    seeds: [1, 2, 3, 4]
    arms: {old: {}, new: {}}
    outputs:
      runs: {from: score.json, values: [score]}
    sets:
      pilot: {standing: retrospective, seeds: [101, 102, 103]}
      half: {standing: replication, seeds: [21, 22, 23]}
    hypotheses:
      H1: {kind: hypothesis, claim: The new script scores higher., params: {min_gain: 0.5}}
      H2: {kind: hypothesis, claim: The old script scores above one on average., params: {floor: 1}}
"""
DROPPED_PLAN = """\
  dropped:
    runner: experiments.fit:run
    frozen: [prereg/test_dropped.py]
    arms:
      huge: {seeds: [201, 202, 203], settings: {penalty: 100000}}
    outputs:
      runs: {values: [error]}
    hypotheses:
      D1: {kind: hypothesis, claim: A huge penalty does no harm., params: {ceiling: 1}}
"""
FILES = {}
FILES["data/hardness.json"] = '{"iris": 0.0, "wine": 0.05, "digits": 0.2}\n'
FILES["train.py"] = """\
import argparse
import json
import os
import random
import sys
from pathlib import Path

parser = argparse.ArgumentParser()
for name in ("level", "arm", "data", "seed", "out"):
    parser.add_argument(f"--{name}")
given = parser.parse_args()
if os.environ.get("DISK_IS_FULL") and given.data == "wine":
    sys.exit("the disk is full")
hardness = json.loads(Path("data/hardness.json").read_text())[given.data]
noise = random.Random(f"{given.arm} {given.data} {given.seed}")
accuracy = float(given.level) - hardness + noise.uniform(-0.02, 0.02)
log = [f"{step},{1 - accuracy + noise.uniform(0.9, 1.1) / step}" for step in (1, 2, 4)]
Path(given.out, "metrics.json").write_text(json.dumps({"accuracy": accuracy}))
Path(given.out, "log.csv").write_text("\\n".join(["step,val_loss", *log]))
Path(given.out, "model.txt").write_text(given.arm)
"""
FILES["prereg/test_sweep.py"] = """\
import pytest

from pytest_prereg import stats


@pytest.mark.prereg("sweep", "H1")
def test_beats_the_forest(runs, params):
    assert runs.compare("accuracy", "ours", "forest").above(params.min_gain)


@pytest.mark.prereg("sweep", "H2")
def test_beats_the_linear_model(runs, params):
    assert runs.compare("accuracy", "ours", "linear").above(params.min_gain)


@pytest.mark.prereg("sweep", "H3")
def test_on_other_data(runs, params):
    assert runs.over("data").compare("accuracy", "ours", "forest").above(params.min_gain)


@pytest.mark.prereg("sweep", "H4")
def test_the_loss_falls(runs):
    assert runs.where(data="wine").mean(stats.slope("loss", along="step"), "ours").below(0)


@pytest.mark.prereg("sweep", "H4")
def test_the_loss_ends_tiny(runs, params):
    assert runs.table("curve").where(data="wine", step=4).mean("loss", "ours").below(params.ceiling)
"""
FILES["experiments/fit.py"] = """\
import math
import random


def run(run):
    penalty = run.settings["penalty"]
    noise = random.Random(f"{penalty} {run.seed}")
    return {"runs": {"error": 1 + (math.log10(penalty) - 1) ** 2 / 2 + noise.uniform(-0.1, 0.1)}}
"""
FILES["prereg/test_tune.py"] = """\
import pytest

from pytest_prereg import decide


@pytest.mark.prereg("tune", "T1")
def test_the_best_penalty(runs):
    errors = {arm: runs.mean("error", arm).value for arm in runs.arms}
    decide(min(errors, key=errors.get), because="it has the lowest mean error")
"""
FILES["prereg/test_confirm.py"] = """\
import pytest


@pytest.mark.prereg("confirm", "H1")
def test_tuning_helps(runs, params):
    assert runs.compare("error", "plain", "tuned").above(params.min_gain)


@pytest.mark.prereg("confirm", "H2")
def test_beats_its_neighbour(runs, params):
    assert runs.compare("error", "rival", "tuned") > params.min_gain
"""
FILES["experiments/answer.py"] = """\
import random


def run(run):
    skill = run.settings["skill"]
    luck = random.Random(f"{run.arm} {run.seed}")
    answers = [
        {"passage": question // 4, "question": question, "correct": luck.random() < skill}
        for question in range(120)
    ]
    if run.arm == "hasty":
        return {"answers": answers[:-1] if run.seed == 1 else answers}  # one question timed out
    tokens = [
        {"split": split, "position": position, "surprise": (position % 8 + offset) * (1 - skill)}
        for split, offset in [("train", 0), ("test", 1)]
        for position in range(5000)
    ]
    return {"answers": answers, "tokens": tokens}
"""
FILES["prereg/test_quiz.py"] = """\
import pytest

from pytest_prereg import stats


@pytest.mark.prereg("quiz", "H1")
def test_mcnemar(runs, params):
    questions = runs.over("question")
    assert stats.mcnemar(questions, "correct", "tuned", "base", alternative="greater").p < params.alpha


@pytest.mark.prereg("quiz", "H1")
def test_paired_t(runs, params):
    questions = runs.over("question")
    assert stats.paired(questions, "correct", "tuned", "base", alternative="greater").p < params.alpha


@pytest.mark.prereg("quiz", "H1")
def test_on_other_passages(runs, params):
    anew = runs.over("question", clusters="passage")
    assert anew.compare("correct", "tuned", "base").above(params.min_gain)


@pytest.mark.prereg("quiz", "H2")
def test_hasty_is_right(runs, params):
    assert runs.over("question").mean("correct", "hasty").above(params.floor)


@pytest.mark.prereg("quiz", "H3")
def test_less_surprise(runs, params):
    assert runs.table("tokens").where(split="test").compare("surprise", "base", "tuned") > params.min_gain


@pytest.mark.prereg("quiz", "H4")
def test_hasty_beats_guessing(runs, params):
    assert runs.mean("correct", "hasty").above(params.floor)
"""
FILES["score.py"] = """\
import json
import random
import sys
from pathlib import Path

arm, seed, out = sys.argv[1:]
score = {"old": 1, "new": 3}[arm] + random.Random(f"{arm} {seed}").uniform(-0.2, 0.3)
Path(out, "score.json").write_text(json.dumps({"score": score}))
"""
FILES["prereg/test_script.py"] = """\
import pytest


@pytest.mark.prereg("script", "H1")
def test_new_is_higher(runs, params):
    assert runs.compare("score", "new", "old").above(params.min_gain)


@pytest.mark.prereg("script", "H2")
def test_old_is_above_one(runs, params):
    assert runs.mean("score", "old") > params.floor
"""
FILES["prereg/test_dropped.py"] = """\
import pytest


@pytest.mark.prereg("dropped", "D1")
def test_no_harm(runs, params):
    assert runs.mean("error", "huge").below(params.ceiling)
"""


def store_sweep():
    prereg("freeze", "sweep")
    edit("hypotheses.yaml", "forest., params: {min_gain: 0.02}", "forest., params: {min_gain: 0.03}")
    prereg("amend", "sweep", "--reason", "Two points would not be worth the cost.")
    prereg("run", "sweep", "--only", "forest", status=1, DISK_IS_FULL="1")
    prereg("run", "sweep")
    prereg("record", "sweep")
    prereg("run", "sweep", "--as", "again")
    prereg("record", "sweep", "--runs", "again")


def store_tune_and_confirm():
    prereg("freeze", "tune")
    prereg("freeze", "confirm")
    for study in ("tune", "confirm"):
        prereg("run", study)
        prereg("record", study)


def store_quiz():
    prereg("freeze", "quiz")
    prereg("run", "quiz")
    prereg("retract", "quiz", "--only", "base", "--reason", "The machine was overheating.")
    prereg("run", "quiz")
    prereg("record", "quiz")


def store_script():
    prereg("run", "script", "--as", "pilot")
    prereg("freeze", "script")
    prereg("run", "script")
    prereg("record", "script")
    prereg("run", "script", "--as", "half", "--only", "old")
    prereg("record", "script", "--runs", "half")


def store_dropped():
    prereg("freeze", "dropped")
    prereg("run", "dropped")
    prereg("record", "dropped")
    prereg("retire", "dropped", "--reason", "Nobody would use such a penalty.")
    edit("hypotheses.yaml", DROPPED_PLAN, "")
    Path("prereg/test_dropped.py").unlink()
    shutil.rmtree("experiments/dropped")


def main():
    # The release's metadata still has the number of the one before it.
    assert (version("pytest-prereg"), FORMAT) == ("0.1.0", 2)
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with (
        tempfile.TemporaryDirectory() as keys,
        closing(Authority(keys)) as authority,
        new_project(HERE, SETS),
    ):
        shutil.copy(authority.roots, HERE / "roots.pem")
        write("hypotheses.yaml", PLAN.replace("AUTHORITY", authority.url) + DROPPED_PLAN)
        for path, text in FILES.items():
            write(path, text)
        store_quiz()
        store_script()
        store_tune_and_confirm()
        store_dropped()
        store_sweep()


if __name__ == "__main__":
    main()
