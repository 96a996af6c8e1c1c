"""An evaluation's long tables, with question ids as text, beside pandas: python -m benchmarks.long_tables

It stores the runs, scores them and imports a tenth of them. Each line gives the best of some rounds.
"""

import argparse
import json
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.scale import commit
from benchmarks.timing import PREREG, PYTEST, Command, Cost, cost

RUNNER = """
import numpy as np

def answers(arm, seed, rows):
    random, gain = np.random.default_rng([seed, len(arm)]), 0.02 * (arm == "new")
    return {
        "question": [f"question-{row}" for row in range(rows)],
        "right": (random.random(rows) < 0.6 + gain).astype(float),
        "loss": random.gamma(2, 0.5 - gain, rows),
        "seconds": random.gamma(9, 0.1, rows).round(3),
    }

def run(run):
    return {"answers": answers(run.arm, run.seed, run.settings["rows"])}
"""
RULES = """
import pytest

@pytest.mark.prereg("quiz", "H1")
def test_more_are_right(runs):
    assert {runs}.compare("right", "new", "base") > 0
"""
WRITE = """
import os, sys, pandas as pd
from experiments.quiz import answers

kind, seeds, rows = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
os.makedirs(f"../{kind}", exist_ok=True)
for arm in ("base", "new"):
    for seed in range(seeds):
        frame = pd.DataFrame(answers(arm, seed, rows))
        getattr(frame, f"to_{kind}")(f"../{kind}/{arm}-{seed}.{kind}", index=False)
"""
COMPARE = """
import glob, sys, pandas as pd

def means(arm):
    frames = map(pd.read_csv, glob.glob(f"../csv/{arm}-*.csv"))
    if sys.argv[1] == "seeds":
        return pd.Series([frame["right"].mean() for frame in frames])
    return pd.concat(frame[["question", "right"]] for frame in frames).groupby("question")["right"].mean()

assert (means("new") - means("base")).mean() > 0
"""
CONVERT = """
import glob, pandas as pd

for file in glob.glob("../some/*.csv"):
    pd.read_csv(file).to_parquet(file.replace(".csv", ".parquet"), index=False)
"""


def write_project(folder: Path, seeds: int, rows: int, runs: str) -> Path:
    study = {
        "runner": "experiments.quiz:run",
        "frozen": ["prereg/test_quiz.py"],
        "settings": {"rows": rows},
        "seeds": {"first": 0, "last": seeds - 1},
        "arms": {"base": {}, "new": {}},
        "outputs": {
            "answers": {
                "keys": {"question": "text"},
                "values": {"right": "flag", "loss": "number", "seconds": "time"},
            }
        },
        "hypotheses": {"H1": {"kind": "hypothesis", "claim": "The new model is right more often."}},
    }
    for path, text in {
        "hypotheses.yaml": json.dumps({"studies": {"quiz": study}}, indent=1),
        "prereg/test_quiz.py": RULES.format(runs=runs),
        "experiments/quiz.py": RUNNER,
    }.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    cost([*PREREG, "freeze", "quiz"], folder)
    commit(folder)
    return folder


def show(work: str, ours: Cost, theirs: Cost) -> None:
    cells = (f"{one.cpu_seconds:6.2f} {one.seconds:6.2f} {one.megabytes:5.0f}" for one in (ours, theirs))
    print(f"{work:28}{'   '.join(cells)}   {ours.cpu_seconds / theirs.cpu_seconds:5.2f}", flush=True)


def compare(work: str, ours: Command, theirs: Command, project: Path, rounds: int) -> None:
    """They take turns. In our command, `{}` stands for the number of the round."""
    pairs = [
        (cost([str(part).replace("{}", str(turn)) for part in ours], project), cost(theirs, project))
        for turn in range(rounds)
    ]
    show(work, *(min(side, key=lambda one: one.cpu_seconds) for side in zip(*pairs, strict=True)))


def measure(scratch: Path, seeds: int, rows: int, rounds: int) -> None:
    python = [sys.executable, "-c"]
    print(f"{'':28}{'here: CPU  clock    MB':22}{'pandas: CPU clock  MB':22} ratio of CPU")
    for over, runs in (("seeds", "runs"), ("questions", 'runs.over("question")')):
        project = write_project(scratch / over, seeds, rows, runs)
        stored = cost([*PREREG, "run", "quiz"], project)
        commit(project)
        if over == "seeds":
            peer = cost([*python, WRITE, "parquet", str(seeds), str(rows)], project)
            show(f"storing {2 * seeds} runs", stored, peer)
            cost([*python, WRITE, "csv", str(seeds), str(rows)], project)
        compare(f"a verdict over {over}", [*PYTEST, "prereg/"], [*python, COMPARE, over], project, rounds)

    (scratch / "some").mkdir()
    for seed in range(some := max(1, seeds // 10)):
        for arm in ("base", "new"):
            shutil.copy(scratch / f"csv/{arm}-{seed}.csv", scratch / "some")
    importing = [*PREREG, "import", "quiz", "../some", "--as", "old{}", "--file", "answers={arm}-{seed}.csv"]
    project = write_project(scratch / "importing", seeds, rows, "runs")
    compare(f"importing {2 * some} runs", importing, [*python, CONVERT], project, rounds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--rows", type=int, default=50_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="An empty folder in which to leave the projects.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        measure(options.keep or Path(temporary), options.runs // 2, options.rows, options.rounds)
