"""Every command, and `load`, on three kinds of study: training curves, a benchmark suite and an evaluation.

python -m benchmarks.commands [SHAPE...] [--keep FOLDER]

Each study goes once through its life, in a git repository. Its runner only makes up numbers.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.scale import commit
from benchmarks.timing import PREREG, PYTEST, Command, cost


class Shape(NamedTuple):
    plan: dict[str, Any]
    runner: str
    """The body of the runner, which has the arm's `skill` and a generator `random`."""
    claims: list[str]
    column: str
    """The column to export, which is in the first table."""


CURVES = Shape(
    {
        "seeds": {"first": 1, "last": 10},
        "arms": {f"arm{i}": {} for i in range(4)},
        "outputs": {"curve": {"keys": {"step": "number"}, "values": ["loss", "norm", "rate"]}},
    },
    """
    step = np.arange(1, 20_001)
    loss = 3 * step ** -(0.1 + 0.01 * skill) + random.normal(0, 0.01) + random.normal(0, 0.05, step.size)
    return {"curve": {"step": step, "loss": loss, "norm": random.gamma(2, 1, step.size), "rate": 1 / step}}
    """,
    [
        'runs.where(step=20_000).compare("loss", "arm0", "arm3").above(0)',
        'runs.compare("loss", "arm0", "arm1").above(0)',
        'runs.mean(stats.slope("loss", along="step"), "arm2").below(0)',
    ],
    "loss=lowest",
)
SUITE = Shape(
    {
        "seeds": {"first": 1, "last": 5},
        "grid": {"data": [f"set-{i}" for i in range(60)]},
        "arms": {f"arm{i}": {} for i in range(8)},
        "outputs": {"runs": {"values": {"accuracy": "number", "seconds": "time"}}},
    },
    """
    ease = np.random.default_rng(list(run.settings["data"].encode())).uniform(0.5, 0.8)
    accuracy = ease + 0.01 * skill + random.normal(0, 0.02)
    return {"runs": {"accuracy": accuracy, "seconds": random.gamma(9, 1)}}
    """,
    [
        'runs.over("data").compare("accuracy", "arm7", "arm6").above(0)',
        'stats.wilcoxon(runs.over("data"), "accuracy", "arm7", "arm5", alternative="greater").p < 0.025',
        'stats.improvement(runs, "accuracy", "arm7", "arm0", strata="data").above(0.5)',
    ],
    "accuracy=highest",
)
EVALUATION = Shape(
    {
        "seeds": [1, 2, 3],
        "arms": {f"arm{i}": {} for i in range(5)},
        "outputs": {
            "answers": {
                "keys": {"subject": "text", "question": "text"},
                "values": {"right": "flag", "confidence": "number"},
                "rows": 14_000,
            }
        },
    },
    """
    rows = np.arange(14_000)
    margin = 0.2 * skill + np.random.default_rng(0).normal(size=rows.size)
    answers = {"right": margin + random.logistic(size=rows.size) > 0, "confidence": margin}
    keys = {"subject": [f"subject-{row % 57}" for row in rows], "question": [f"q-{row}" for row in rows]}
    return {"answers": keys | answers}
    """,
    [
        'runs.over("question", clusters="subject").compare("right", "arm4", "arm3").above(0)',
        'runs.over("seed", "question").compare("right", "arm4", "arm0").above(0.02)',
        'runs.over("question").compare(stats.pass_at("right", k=2), "arm2", "arm1").above(0)',
    ],
    "right=highest",
)
SHAPES = {"curves": CURVES, "suite": SUITE, "evaluation": EVALUATION}
RUNNER = """\
import numpy as np

def run(run):
    skill = int(run.arm[3:])
    random = np.random.default_rng([run.seed, skill, *str(run.settings.get("data")).encode()])"""
RULE = """
@pytest.mark.prereg("big", "H{i}")
def test_{i}(runs):
    assert {claim}
"""


def write_study(folder: Path, shape: Shape) -> None:
    entries = {f"H{i}": {"kind": "hypothesis", "claim": "It gains."} for i in range(len(shape.claims))}
    study = {"runner": "experiments.big:run", "frozen": ["prereg/test_big.py"], "hypotheses": entries}
    rules = "".join(RULE.format(i=i, claim=claim) for i, claim in enumerate(shape.claims))
    for path, text in {
        "hypotheses.yaml": json.dumps({"studies": {"big": study | shape.plan}}, indent=1),
        "prereg/test_big.py": "import pytest\nfrom pytest_prereg import stats\n" + rules,
        "experiments/big.py": RUNNER + shape.runner,
    }.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)


def life_of_a_study(folder: Path, shape: Shape) -> Iterator[tuple[str, Command]]:
    def prereg(*steps: str) -> Iterator[tuple[str, Command]]:
        return ((f"prereg {step.split()[0]}", PREREG + step.split()) for step in steps)

    for step in prereg("freeze big", "run big", "record big"):
        yield step
        commit(folder)
    yield "pytest prereg/", [*PYTEST, "prereg/"]
    table = next(iter(shape.plan["outputs"]))
    frame = f"import pytest_prereg; frame = pytest_prereg.load('big').frame({table!r})"
    yield "load, as a frame", [sys.executable, "-c", frame]
    yield from prereg(
        "verify",
        "status",
        "summary",
        "firmness big",
        "reproduce big --only arm0",
        "report --out ../report",
        f"export big --out ../paper --show {shape.column}",
        "bundle --out ../review.zip",
    )
    cost([sys.executable, "-c", f"{frame}; frame.to_csv('../{table}.csv', index=False)"], folder)
    plan = folder / "hypotheses.yaml"
    plan.write_text(plan.read_text().replace("It gains.", "It is better.", 1))
    yield from prereg(
        "amend big --reason why",
        "retract big --only arm0 --reason why",
        f"import big ../{table}.csv --as old",
        "power big --pilot old",
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", metavar="SHAPE", help=f"Of {', '.join(SHAPES)}.")
    parser.add_argument("--keep", type=Path, help="An empty folder in which to leave the studies.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        for name in options.shapes or SHAPES:
            write_study(project := (options.keep or Path(temporary)) / name / "project", SHAPES[name])
            for label, command in life_of_a_study(project, SHAPES[name]):
                seconds, cpu, megabytes = cost(command, project)
                print(
                    f"{name:12}{label:18}{seconds:7.2f} s{cpu:7.2f} s of CPU{megabytes:6.0f} MB", flush=True
                )
