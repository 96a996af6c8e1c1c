"""What this repository's verdicts cost: `python -m benchmarks.verdicts`."""

import tempfile
from pathlib import Path
from statistics import median
from timeit import repeat

from benchmarks.timing import PYTEST, Command, side_by_side
from pytest_prereg import Project
from pytest_prereg.rules.data import Data

ROOT = Path(__file__).parents[1]
FIVE = ("H1", "S1", "S2", "E2", "H2")


def whole_runs(scratch: Path) -> None:
    (scratch / "test_empty.py").write_text("import pandas\n\n\ndef test_nothing():\n    pass\n")
    commands: dict[str, tuple[Command, Path]] = {
        "one empty test that imports pandas": (PYTEST, scratch),
        "pytest prereg/": ([*PYTEST, "prereg/"], ROOT),
        "pytest prereg/test_anchoring.py": ([*PYTEST, "prereg/test_anchoring.py"], ROOT),
    }
    times = side_by_side(commands, rounds=11)
    for name, seconds in times.items():
        print(f"{name:40} {seconds:.2f} s   {seconds / next(iter(times.values())):.2f} x")


def rules_alone() -> None:
    study = Project(ROOT).study("anchoring")
    run_set = study.run_set("reference")
    data = Data(run_set)

    def five(source: Data) -> None:
        for entry in FIVE:
            study.rules.evaluate(entry, source)

    for name, call in (
        ("with the tables parsed", lambda: five(data)),
        ("from text", lambda: five(Data(run_set))),
    ):
        print(f"{f'the five rules, {name}':40} {1000 * median(repeat(call, number=1, repeat=31)):.1f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        whole_runs(Path(folder))
    rules_alone()
