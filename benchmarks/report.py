"""`report` and `bundle` beside release 0.2.0's, in time and size: `python -m benchmarks.report [ROUNDS]`.

It needs a full clone, from which it checks that release out, and the extra `dev`.
"""

import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from statistics import median

from .scale import commit, write_study
from .timing import PREREG, Command, cost

ROOT = Path(__file__).parents[1]
RELEASE = "5c1e28e"


def prereg_of(checkout: Path) -> Command:
    return ["env", f"PYTHONPATH={checkout / 'src'}", *PREREG]


def compare(
    title: str, release: Path, projects: Mapping[Path, Path], rounds: int, command: str = "report"
) -> None:
    """`projects` has the project that each checkout reports on. The checkouts take turns."""
    out = release.with_name(command)
    written = out / "report.html" if command == "report" else out
    costs: dict[Path, list[tuple[float, float, float]]] = {checkout: [] for checkout in projects}
    for _ in range(rounds):
        for checkout, project in projects.items():
            seconds, cpu_seconds, _ = cost([*prereg_of(checkout), command, "--out", out], project)
            costs[checkout].append((seconds, cpu_seconds, written.stat().st_size / 1e6))
    before, now = (list(map(median, zip(*costs[one], strict=True))) for one in (release, ROOT))
    cells = (f"{old:6.2f} {new:6.2f} {new / old:5.2f}" for old, new in zip(before, now, strict=True))
    print(f"{title:26}", *cells, sep="   ", flush=True)


def main(scratch: Path, rounds: int) -> None:
    release = scratch / "release"
    subprocess.run(["git", "clone", "-q", "--no-checkout", ROOT, release], check=True)
    subprocess.run(["git", "checkout", "-q", "--detach", RELEASE], cwd=release, check=True)
    cost([sys.executable, "-m", "compileall", "-q", release / "src", ROOT / "src"], scratch)
    print(
        f"{'':26}", *(f"{title:>19}" for title in ("seconds", "CPU seconds", "page or zip in MB")), sep="   "
    )
    print(f"{'':26}", *[" 0.2.0    now ratio"] * 3, sep="   ")
    compare("this repository", release, {release: release, ROOT: ROOT}, rounds)
    compare("its bundle", release, {release: release, ROOT: ROOT}, rounds, "bundle")
    for runs in (50, 20_000):
        # The release makes the runs and the record, so that both checkouts can read the very same files.
        write_study(project := scratch / str(runs), runs)
        for step in ("freeze", "run", "record"):
            cost([*prereg_of(release), step, "big"], project)
            commit(project)
            if step != "freeze":
                title = f"{runs:,} runs, {'recorded' if step == 'record' else 'unrecorded'}"
                compare(title, release, {release: project, ROOT: project}, rounds)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), int(sys.argv[1]) if sys.argv[1:] else 3)
