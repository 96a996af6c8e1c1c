"""An evaluation's long tables, with question ids as text, beside pandas.

python -m benchmarks.long_tables verdict|store|import

The two sides take turns, and each line gives the best of some rounds.
"""

import argparse
import json
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.scale import commit
from benchmarks.timing import PREREG, PYTEST, Command, cost

PYTHON = [sys.executable, "-c"]
VALUES = {"right": "flag", "loss": "number", "seconds": "time"}
OVER = {"seeds": "runs", "questions": 'runs.over("question")'}
RUNNER = """
import numpy as np

def answers(arm, seed):
    random, gain, rows = np.random.default_rng([seed, len(arm)]), 0.02 * (arm == "new"), {rows}
    values = {{
        "right": (random.random(rows) < 0.6 + gain).astype(int),
        "loss": random.gamma(2, 0.5 - gain, rows),
        "seconds": random.gamma(9, 0.1, rows).round(3),
    }}
    questions = [f"question-{{row}}" for row in range(rows)]
    return {{"question": questions, **{{name: values[name] for name in {values}}}}}

def every_run():
    return ((f"{{arm}}-{{seed}}", answers(arm, seed)) for arm in ("base", "new") for seed in range({seeds}))

def run(run):
    return {{"answers": answers(run.arm, run.seed)}}
"""
RULES = """
import pytest

@pytest.mark.prereg("quiz", "H1")
def test_more_are_right(runs):
    assert {runs}.compare("right", "new", "base") > 0
"""
WRITE_CSV = """
import pyarrow, pyarrow.csv
from experiments.quiz import every_run

plain = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
for name, columns in every_run():
    with open(f"../{name}.csv", "wb") as file:
        file.write(",".join(columns).encode() + b"\\n")
        pyarrow.csv.write_csv(pyarrow.table(columns), file, plain)
"""
PANDAS_STORES = """
import pandas as pd
from experiments.quiz import every_run

for name, columns in every_run():
    pd.DataFrame(columns).to_parquet(f"../{name}.parquet", index=False)
"""
PANDAS_COMPARES = """
import glob, sys, pandas as pd

def means(arm):
    frames = map(pd.read_csv, glob.glob(f"../{arm}-*.csv"))
    if sys.argv[1] == "seeds":
        return pd.Series([frame["right"].mean() for frame in frames])
    return pd.concat(frame[["question", "right"]] for frame in frames).groupby("question")["right"].mean()

assert (means("new") - means("base")).mean() > 0
"""
PANDAS_CONVERTS = """
import glob, pandas as pd

for file in glob.glob("../*.csv"):
    pd.read_csv(file).to_parquet(file.replace(".csv", ".parquet"), index=False)
"""


def write_project(folder: Path, runs: int, rows: int, values: int, over: str) -> None:
    kinds = dict(list(VALUES.items())[:values])
    study = {
        "runner": "experiments.quiz:run",
        "frozen": ["prereg/test_quiz.py"],
        "seeds": {"first": 0, "last": runs // 2 - 1},
        "arms": {"base": {}, "new": {}},
        "outputs": {"answers": {"keys": {"question": "text"}, "values": kinds}},
        "hypotheses": {"H1": {"kind": "hypothesis", "claim": "The new model is right more often."}},
    }
    for path, text in {
        "hypotheses.yaml": json.dumps({"studies": {"quiz": study}}, indent=1),
        "prereg/test_quiz.py": RULES.format(runs=OVER[over]),
        "experiments/quiz.py": RUNNER.format(rows=rows, seeds=runs // 2, values=list(kinds)),
    }.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    cost([*PREREG, "freeze", "quiz"], folder)
    commit(folder)


def compare(work: str, ours: Command, theirs: Command, project: Path, rounds: int, *, fresh: bool) -> None:
    """If ours must start `fresh`, it gets a copy of the project in each round."""
    pairs = []
    for turn in range(rounds):
        folder = shutil.copytree(project, project.with_name(f"round-{turn}")) if fresh else project
        pairs.append((cost(ours, folder), cost(theirs, project)))
    here, pandas = (min(side, key=lambda one: one.cpu_seconds) for side in zip(*pairs, strict=True))
    cells = (f"{one.cpu_seconds:9.2f}{one.seconds:7.2f}{one.megabytes:6.0f}" for one in (here, pandas))
    print(f"{work:26}{'    '.join(cells)}{here.cpu_seconds / pandas.cpu_seconds:14.2f}", flush=True)


def verdict(project: Path, options: argparse.Namespace) -> None:
    cost([*PREREG, "run", "quiz"], project)
    commit(project)
    cost([*PYTHON, WRITE_CSV], project)
    theirs = [*PYTHON, PANDAS_COMPARES, options.over]
    compare(
        f"a verdict over {options.over}", [*PYTEST, "prereg/"], theirs, project, options.rounds, fresh=False
    )


def store(project: Path, options: argparse.Namespace) -> None:
    compare(
        "storing", [*PREREG, "run", "quiz"], [*PYTHON, PANDAS_STORES], project, options.rounds, fresh=True
    )


def import_(project: Path, options: argparse.Namespace) -> None:
    cost([*PYTHON, WRITE_CSV], project)
    ours = [*PREREG, "import", "quiz", "..", "--as", "old", "--file", "answers={arm}-{seed}.csv"]
    compare("importing", ours, [*PYTHON, PANDAS_CONVERTS], project, options.rounds, fresh=True)


WORK = {"verdict": (verdict, 200), "store": (store, 200), "import": (import_, 20)}
"""Each with its usual number of runs."""

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", choices=WORK)
    parser.add_argument("--runs", type=int)
    parser.add_argument("--rows", type=int, default=50_000)
    parser.add_argument("--values", type=int, choices=[1, 2, 3], default=3, help=f"Of {', '.join(VALUES)}.")
    parser.add_argument("--over", choices=OVER, default="seeds", help="What the claim is over.")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="An empty folder in which to leave the files.")
    options = parser.parse_args()
    measure, usual = WORK[options.work]
    with tempfile.TemporaryDirectory() as temporary:
        project = (options.keep or Path(temporary)) / "project"
        write_project(project, options.runs or usual, options.rows, options.values, options.over)
        print(f"{'':26}here: CPU  clock    MB  pandas: CPU  clock    MB  ratio of CPU")
        measure(project, options)
