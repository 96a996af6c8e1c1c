"""Times `prereg firmness` and `prereg power`, and sets power against its closed form.

    python benchmarks/firmness.py

Each time is the best of three calls of the whole command, start-up included. `power` is called once.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from pytest_prereg import Project
from pytest_prereg.resampling import Effect, firmness_of, power_of
from pytest_prereg.scoring.verdicts import score

ROOT = Path(__file__).resolve().parents[1]
RULES = """\
import pytest

@pytest.mark.prereg("made", "H1")
def test_new_beats_the_band(runs):
    gain = runs.compare("y", "new", "base")
    assert gain > gain.band
"""


def prereg(folder: Path, *arguments: str) -> None:
    subprocess.run(
        [sys.executable, "-m", "pytest_prereg", *arguments], cwd=folder, check=True, capture_output=True
    )


def timed(what: str, call: Callable[[], object], repeats: int = 3) -> None:
    def clocks() -> np.ndarray:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return np.array([time.perf_counter(), time.process_time() + children.ru_utime + children.ru_stime])

    times = []
    for _ in range(repeats):
        start = clocks()
        call()
        times.append(clocks() - start)
    wall, cpu = np.min(times, axis=0)
    print(f"| {what} | {wall:.1f} s | {cpu:.1f} s |", flush=True)


def made_study(folder: Path, size: int) -> Path:
    """Two arms with no seed in common. The pilot's arms have a spread of exactly 1."""
    values = stats.zscore(np.random.default_rng(size).normal(size=(2, size)), axis=1, ddof=1)
    seeds = np.arange(2 * size).reshape(2, size)
    study = {
        "frozen": ["prereg/test_made.py"],
        "arms": {"new": {"seeds": seeds[0].tolist()}, "base": {"seeds": seeds[1].tolist()}},
        "outputs": {"runs": {"values": ["y"]}},
        "hypotheses": {"H1": {"kind": "hypothesis", "claim": "The new arm is better."}},
    }
    for name in ("prereg", "tables"):
        (folder / name).mkdir(parents=True)
    (folder / "hypotheses.yaml").write_text(json.dumps({"studies": {"made": study}}))
    (folder / "prereg/test_made.py").write_text(RULES)
    runs = {"arm": np.repeat(["new", "base"], size), "seed": seeds.ravel(), "y": values.ravel()}
    pd.DataFrame(runs).to_csv(folder / "tables/runs.csv", index=False)
    prereg(folder, "import", "made", "tables", "--as", "pilot")
    return folder


def power_errors(folder: Path) -> list[float]:
    """With equal spreads, beating the band is a t statistic above 2."""
    scored, errors = score(Project(folder).study("made"), "pilot"), []
    for size in (0.0, 0.5, 1.0, 2.0):
        found = power_of(scored, effects=[Effect("y", "new", "base", size)], sizes=(3, 5, 10, 20))
        for design in found["H1"]["designs"]:
            n = design["units"]["new"]
            errors.append(
                abs(design["all_met"]["chance"] - stats.nct.sf(2, 2 * n - 2, size * np.sqrt(n / 2)))
            )
    return errors


def main() -> None:
    print("| work | wall | CPU |\n| --- | --- | --- |")
    reference = score(Project(ROOT).study("anchoring"), "reference")
    five = partial(firmness_of, reference, ["H1", "S1", "S2", "E2", "H2"])
    timed("1,000 resamples of H1, S1, S2, E2 and H2 of anchoring, as a library call", five)
    for command in ("firmness anchoring --runs reference", "firmness synergy"):
        timed(f"`prereg {command}`", partial(prereg, ROOT, *command.split()))
    for command in ("power anchoring --pilot reference", "power synergy --pilot confirmatory"):
        timed(f"`prereg {command}`", partial(prereg, ROOT, *command.split()), 1)
    with tempfile.TemporaryDirectory() as scratch:
        folders = {size: made_study(Path(scratch, str(size)), size) for size in (3, 5, 10, 100, 2000)}
        for size, command in product(
            (5, 100, 2000), ("firmness made --runs pilot", "power made --pilot pilot")
        ):
            what = f"`prereg {command.split()[0]}`, one rule on two arms of {size:,} seeds"
            timed(what, partial(prereg, folders[size], *command.split()), 1 if "power" in command else 3)
        errors = [error for size in (3, 5, 10) for error in power_errors(folders[size])]
    print(f"\nIn {len(errors)} cases, power is off its closed form by {np.mean(errors):.3f} on average,")
    print(f"and by {max(errors):.3f} at most.")


if __name__ == "__main__":
    main()
