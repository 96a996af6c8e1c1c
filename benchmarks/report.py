"""How long `prereg report` takes, beside nbconvert on the same notebook: `python -m benchmarks.report`."""

import json
import sys
import tempfile
from pathlib import Path
from statistics import median

import numpy as np

from pytest_prereg.files import untracked_folder
from pytest_prereg.paths import LOCAL

from .timing import PREREG, cost

NBCONVERT = [sys.executable, "-m", "nbconvert", "--execute", "--to=html", "--output=theirs", "report.ipynb"]
ROOT = Path(__file__).parents[1]
REPEATS = 3
RULE = """
@pytest.mark.prereg("made-up", "H{0}")
def test_arm_{0}_gains(runs, params):
    assert runs.compare("score", "arm-{0}", "arm-0") > params.gain
"""


def made_up(folder: Path, entries: int, seeds: int) -> Path:
    """A project of imported runs, with one comparison for each entry. Nothing is recorded."""
    arms = {f"arm-{i}": {"seeds": list(range(seeds))} for i in range(entries + 1)}
    entry = {"kind": "hypothesis", "claim": "The arm gains.", "params": {"gain": 0}}
    study = {"frozen": ["prereg/test_it.py"], "arms": arms, "outputs": {"runs": {"values": ["score"]}}}
    study |= {"preview": "old", "hypotheses": {f"H{i}": entry for i in range(1, entries + 1)}}
    rng = np.random.default_rng(0)
    rows = (f"{arm},{seed},{rng.normal()}\n" for arm in arms for seed in range(seeds))
    for path, text in {
        "hypotheses.yaml": json.dumps({"studies": {"made-up": study}}),
        "prereg/test_it.py": "import pytest\n" + "".join(map(RULE.format, range(1, entries + 1))),
        "old/runs.csv": "arm,seed,score\n" + "".join(rows),
    }.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    cost([*PREREG, "import", "made-up", "old", "--as", "old"], folder)
    return folder


def measure(name: str, root: Path) -> None:
    with tempfile.TemporaryDirectory(dir=untracked_folder(root / LOCAL)) as out:
        ours, theirs = [], []
        for _ in range(REPEATS):
            ours.append(cost([*PREREG, "report", "--out", out], root))
            theirs.append(cost(NBCONVERT, Path(out)))
        page = Path(out, "report.html").read_text(encoding="utf-8")
    cells = (
        f"{median(t.seconds for t in own):5.1f} s ({median(t.cpu_seconds for t in own):4.1f} CPU)"
        for own in (ours, theirs)
    )
    print(f"{name:26} {page.count('<img '):6} {len(page) / 1e6:5.1f}", *cells, sep="  ", flush=True)


def main() -> None:
    print(f"{'':26} panels    MB  {'prereg report':18}  nbconvert --execute")
    with tempfile.TemporaryDirectory() as scratch:
        measure("2 entries, 15 runs", made_up(Path(scratch, "small"), 2, 5))
        measure("anchoring and synergy", ROOT)
        measure("19 entries, 1,000 runs", made_up(Path(scratch, "large"), 19, 50))


if __name__ == "__main__":
    main()
