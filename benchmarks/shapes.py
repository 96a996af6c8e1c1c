"""The verdicts of studies that are large in other ways than their number of runs.

python -m benchmarks.shapes [SHAPE...]
"""

import json
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.scale import commit
from benchmarks.timing import PREREG, PYTEST, Command, cost, side_by_side
from pytest_prereg.running.sweep import sweep_candidate

RULE = """
@pytest.mark.prereg("big", "H{i}")
def test_{i}(runs, params):
    assert runs.compare("c{column}", "arm1", "arm0") > params.gain
"""
RUNNER = """
import numpy as np

def run(run):
    random = np.random.default_rng([run.seed, int(run.arm[3:])])
    rows, columns = run.settings["rows"], run.settings["columns"]
    values = {f"c{i}": random.normal(int(run.arm[3:]) * 10, 1, rows) for i in range(columns)}
    return {"curve": {"step": np.arange(rows)} | values}
"""
VERDICTS = [*PYTEST, "prereg/"]
Timed = dict[str, tuple[Command, Path]]


def write(
    folder: Path,
    *,
    entries: int = 1,
    arms: int = 2,
    seeds: int = 5,
    rows: int = 1,
    columns: int = 1,
    **more: Any,
) -> None:
    study = {
        "runner": "experiments.big:run",
        "frozen": ["prereg/test_big.py"],
        "settings": {"rows": rows, "columns": columns},
        "arms": {f"arm{i}": {"seeds": {"first": 0, "last": seeds - 1}} for i in range(arms)},
        "outputs": {"curve": {"keys": {"step": "number"}, "values": [f"c{i}" for i in range(columns)]}},
        "hypotheses": {
            f"H{i}": {"kind": "hypothesis", "claim": "It gains.", "params": {"gain": 0.1}}
            for i in range(entries)
        },
        **more,
    }
    files = {
        "hypotheses.yaml": json.dumps({"studies": {"big": study}}, indent=1),
        "prereg/test_big.py": "import pytest\n"
        + "".join(RULE.format(i=i, column=i % columns) for i in range(entries)),
        "experiments/big.py": RUNNER,
    }
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)


def finished(folder: Path, **shape: Any) -> Path:
    write(folder, **shape)
    for step in ("freeze", "run"):
        cost([*PREREG, step, "big"], folder)
        commit(folder)
    return folder


def amended(folder: Path, entries: int, times: int) -> Path:
    """One more entry is added by each amendment."""
    finished(folder, entries=entries)
    for added in range(1, times + 1):
        write(folder, entries=entries + added)
        cost([*PREREG, "amend", "big", "--reason", "why"], folder)
    return folder


def many_entries(scratch: Path) -> Timed:
    return {
        "200 entries": (VERDICTS, finished(scratch / "before", entries=200)),
        "200 entries, after an amendment adds one": (VERDICTS, amended(scratch / "after", 200, 1)),
    }


def other_shapes(scratch: Path) -> Timed:
    grid = {"data": [f"set{i}" for i in range(100)]}
    return {
        "20 entries, after 20 amendments": (VERDICTS, amended(scratch / "amended", 20, 20)),
        "500 arms": (VERDICTS, finished(scratch / "arms", arms=500)),
        "1,000 columns of 20 rows": (VERDICTS, finished(scratch / "wide", entries=5, columns=1000, rows=20)),
        "a grid of 2,000 runs": (VERDICTS, finished(scratch / "grid", arms=4, grid=grid)),
    }


def search(scratch: Path) -> Timed:
    """A search and the study that confirms it, beside a study that has as many runs as the two."""
    data = [f"set{i}" for i in range(10)]
    write(project := scratch / "search", arms=3, grid={"data": data})
    plan = json.loads((project / "hypotheses.yaml").read_text())
    later = plan["studies"]["big"]
    space = {"rate": {"log": [0.0001, 0.1]}, "depth": {"whole": [2, 12]}}
    plan["studies"]["tune"] = {key: later[key] for key in ("runner", "settings", "grid", "outputs")} | {
        "seeds": [101],
        "search": {"trials": 100, "highest": "c0", "per": "data"},
        "arms": {arm: {"space": space} for arm in later["arms"]},
    }
    for name, arm in later["arms"].items():
        arm["settings_from"] = f"tune.{name}"
    (project / "hypotheses.yaml").write_text(json.dumps(plan))
    for step in ("freeze tune", "freeze big", "run tune", "record tune", "run big"):
        cost([*PREREG, *step.split()], project)
        commit(project)
    plain = finished(scratch / "plain", arms=3, seeds=105, grid={"data": data})
    return {
        "100 trials × 10 data sets × 3 arms, then 150 runs": (VERDICTS, project),
        "a plain study of 3,150 runs": (VERDICTS, plain),
    }


def gate(scratch: Path) -> Timed:
    """Each run has 200 rows, so that reading the baseline again for each candidate would show."""
    arms = {"arm0": {"settings": {"version": 0}}, "arm1": {"candidate": ["version"]}}
    write(project := scratch / "gate", rows=200)
    plan = json.loads((project / "hypotheses.yaml").read_text())
    plan["studies"]["big"] |= {"arms": arms, "seeds": list(range(5))}
    (project / "hypotheses.yaml").write_text(json.dumps(plan))
    cost([*PREREG, "freeze", "big"], project)
    commit(project)
    for version in range(1, 101):
        sweep_candidate(project, "big", f"v{version}", texts={"version": str(version)}, minutes=None)
    commit(project)
    return {
        "a gate with 100 candidates of 5 runs": (VERDICTS, project),
        "a plain study of 504 runs": (VERDICTS, finished(scratch / "plain", seeds=252, rows=200)),
    }


SHAPES: dict[str, Callable[[Path], Timed]] = {
    "entries": many_entries,
    "others": other_shapes,
    "search": search,
    "gate": gate,
}

if __name__ == "__main__":
    for shape in sys.argv[1:] or SHAPES:
        with tempfile.TemporaryDirectory() as temporary:
            timed = SHAPES[shape](Path(temporary))
            for name, seconds in side_by_side(timed, rounds=3).items():
                _, cpu, megabytes = cost(*timed[name])
                print(f"{name:50} {seconds:6.2f} s {cpu:6.2f} s of CPU {megabytes:5.0f} MB", flush=True)
