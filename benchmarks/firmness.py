"""Times firmness and power at real sizes, and sets power against its closed form.

python -m benchmarks.firmness [WORK...] [--beside FOLDER]

Each time is that of one whole command, start-up included. FOLDER is a checkout of another version, with a
.venv of its own. It then takes a turn at each command that it has.
"""

import argparse
import json
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from benchmarks import scale
from benchmarks.timing import PREREG, cost
from pytest_prereg import Project
from pytest_prereg.resampling import Effect, power_of
from pytest_prereg.scoring.verdicts import score

ROOT = Path(__file__).resolve().parents[1]
METHODS = ["ours", "forest", "linear", "nearest"]
BENCHMARK_RUNNER = f"""\
import random

def run(run):
    data = run.settings["data"]
    suits = random.Random(f"{{run.arm}} {{data}}").gauss(0, 0.015)
    noise = random.Random(f"{{run.arm}} {{data}} {{run.seed}}").gauss(0, 0.01)
    level = 0.7 + 0.04 * int(data[1]) - 0.02 * {METHODS}.index(run.arm)
    return {{"runs": {{"accuracy": level + suits + noise}}}}
"""
BENCHMARK_RULES = [
    "stats.wilcoxon(runs.over('data'), 'accuracy', 'ours', 'forest', alternative='greater').p < 0.05",
    f"stats.friedman(runs.over('data'), 'accuracy', among={METHODS}).p < 0.05",
    f"stats.mean_rank(runs.over('data'), 'accuracy', 'ours', among={METHODS}, best='highest') < 1.6",
    "stats.bootstrap(runs, 'accuracy', 'ours', statistic='iqm', strata='data').low > 0.785",
]
QUESTIONS_RUNNER = """\
import random

def run(run):
    skill, rng = 0.62 if run.arm == "ours" else 0.6, random.Random(f"{run.arm} {run.seed}")
    chances = [skill + random.Random(question // 20).gauss(0, 0.15) for question in range(2000)]
    right = [int(rng.random() < chance) for chance in chances]
    return {"answers": [{"passage": i // 20, "question": i, "correct": right[i]} for i in range(2000)]}
"""


class Work(NamedTuple):
    what: str
    command: str
    folder: Path
    other_folder: Path | None = None
    """Where another version can do the same."""


def write_study(folder: Path, claims: list[str], runner: str | None = None, **plan: Any) -> None:
    entries = {f"H{i}": {"kind": "hypothesis", "claim": "It gains."} for i in range(len(claims))}
    study = plan | {"frozen": ["prereg/test_made.py"], "hypotheses": entries}
    files = {"prereg/test_made.py": "import pytest\nfrom pytest_prereg import stats\n"}
    for name, claim in zip(entries, claims, strict=True):
        rule = f'@pytest.mark.prereg("made", "{name}")\ndef test_{name}(runs):\n    assert {claim}\n'
        files["prereg/test_made.py"] += rule
    if runner:
        study["runner"], files["experiments/made.py"] = "experiments.made:run", runner
    for path, text in (files | {"hypotheses.yaml": json.dumps({"studies": {"made": study}})}).items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    if runner:
        for step in ("freeze", "run"):
            cost([*PREREG, step, "made"], folder)


def studies(scratch: Path, beside: Path | None) -> Iterator[Work]:
    for command in ("firmness anchoring", "firmness synergy", "firmness latch"):
        yield Work(f"`prereg {command}`", command, ROOT, beside)
    for study in ("anchoring", "synergy"):
        command = f"power {study} --pilot confirmatory"
        yield Work(f"`prereg {command}`", command, ROOT, beside)


def benchmark(scratch: Path, beside: Path | None) -> Iterator[Work]:
    plan = {"grid": {"data": [f"d{i}" for i in range(6)]}, "seeds": list(range(5))}
    arms: dict[str, Any] = {method: {} for method in METHODS}
    outputs = {"runs": {"values": ["accuracy"]}}
    write_study(scratch, BENCHMARK_RULES, BENCHMARK_RUNNER, arms=arms, outputs=outputs, **plan)
    yield Work(
        "`record` of 120 runs, with three rank tests and a stratified bootstrap", "record made", scratch
    )
    power = "power made --pilot confirmatory --entry"
    yield Work("`power` of its Wilcoxon test", f"{power} H0", scratch)
    yield Work("`power` of its bootstrap", f"{power} H3", scratch)


def questions(scratch: Path, beside: Path | None) -> Iterator[Work]:
    table = {"keys": {"passage": "number", "question": "number"}, "values": ["correct"]}
    overs = {
        "2,000 questions": "'question'",
        "2,000 questions in 100 passages": "'question', clusters='passage'",
        "3 seeds and those passages": "'seed', 'question', clusters='passage'",
    }
    for i, (what, over) in enumerate(overs.items()):
        claim, folder = f"runs.over({over}).compare('correct', 'ours', 'base').above(0)", scratch / str(i)
        arms = {"ours": {"seeds": [0, 1, 2]}, "base": {"seeds": [0, 1, 2]}}
        write_study(folder, [claim], QUESTIONS_RUNNER, arms=arms, outputs={"answers": table})
        yield Work(f"`firmness` over {what}", "firmness made", folder)
        yield Work(f"`power` over {what}", "power made --pilot confirmatory", folder)


def runs(scratch: Path, beside: Path | None) -> Iterator[Work]:
    scale.write_study(ours := scratch / "ours", 20_000)
    folders = {ours: PREREG}
    if beside:
        folders[shutil.copytree(ours, scratch / "other")] = prereg_of(beside)
    for folder, prereg in folders.items():
        for step in ("freeze big", "import big runs.csv --as all"):
            cost(prereg + step.split(), folder)
    yield Work(
        "`record` of 20,000 runs", "record big --runs all", ours, scratch / "other" if beside else None
    )


def prereg_of(checkout: Path) -> list[str]:
    return [str(checkout / ".venv/bin/python"), "-E", "-m", "pytest_prereg"]


def accuracy(scratch: Path) -> None:
    """With equal spreads, beating the band is a t statistic above 2. A pilot's spreads are exactly 1."""
    errors = []
    for size in (3, 5, 10):
        values = stats.zscore(np.random.default_rng(size).normal(size=(2, size)), axis=1, ddof=1)
        seeds, folder = np.arange(2 * size).reshape(2, size), scratch / str(size)
        arms = {"new": {"seeds": seeds[0].tolist()}, "base": {"seeds": seeds[1].tolist()}}
        claim = "(gain := runs.compare('y', 'new', 'base')) > gain.band"
        write_study(folder, [claim], arms=arms, outputs={"runs": {"values": ["y"]}})
        rows = {"arm": np.repeat(list(arms), size), "seed": seeds.ravel(), "y": values.ravel()}
        pd.DataFrame(rows).to_csv(folder / "runs.csv", index=False)
        cost([*PREREG, "import", "made", "runs.csv", "--as", "pilot"], folder)
        scored = score(Project(folder).study("made"), "pilot")
        for effect in (0.0, 0.5, 1.0, 2.0):
            found = power_of(scored, effects=[Effect("y", "new", "base", effect)], sizes=(3, 5, 10, 20))
            for design in found["H0"]["designs"]:
                n = design["units"]["new"]
                errors.append(
                    design["all_met"]["chance"] - stats.nct.sf(2, 2 * n - 2, effect * np.sqrt(n / 2))
                )
    typical, worst = np.sqrt(np.mean(np.square(errors))), np.abs(errors).max()
    print(
        f"\nIn {len(errors)} cases, power's root mean square error is {typical:.4f}, and its worst "
        f"{worst:.3f}."
    )


WORK: dict[str, Callable[[Path, Path | None], Iterator[Work]]] = {
    function.__name__: function for function in (studies, benchmark, questions, runs)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("work", nargs="*", help=f"some of {', '.join(WORK)} and accuracy")
    parser.add_argument("--beside", type=Path, metavar="FOLDER")
    given = parser.parse_args()
    print("| work | wall | CPU | other version, wall | CPU |\n| --- | --- | --- | --- | --- |")
    for name in given.work or [*WORK, "accuracy"]:
        with tempfile.TemporaryDirectory() as scratch:
            if name == "accuracy":
                accuracy(Path(scratch).resolve())
                continue
            for work in WORK[name](Path(scratch).resolve(), given.beside):
                costs = [cost(PREREG + work.command.split(), work.folder)]
                if work.other_folder:
                    costs.append(cost(prereg_of(given.beside) + work.command.split(), work.other_folder))
                cells = "".join(f" {one.seconds:.1f} s | {one.cpu_seconds:.1f} s |" for one in costs)
                print(f"| {work.what} |{cells}", flush=True)


if __name__ == "__main__":
    main()
