"""What the harness adds to a run.

python -m benchmarks.running sweep [PATH/TO/ANOTHER/prereg]    20,000 instant runs, beside another release
python -m benchmarks.running command                          each run of a command
python -m benchmarks.running tree [PATH/TO/ANOTHER/prereg]     a command with no `code`, among 20,000 files
python -m benchmarks.running index                            one job of an array, in a study of 20,000 runs
python -m benchmarks.running loop                             start_run, in loops of growing length
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.timing import PREREG, Command, cost

RUNS = 20_000
ROUNDS = 3
RULE = """import pytest

@pytest.mark.prereg("big", "H1")
def test_gain(runs, params):
    assert runs.compare("score", "a", "b") > params.gain
"""
RUNNER = 'def run(run):\n    return {"runs": {"score": run.seed / 7}}\n'
COMMAND = "sh train.sh {out} {seed}"
SCRIPT = """date +%s.%N > .prereg/started
echo '{"score": 0.5}' > "$1/metrics.json"
"""
LOOP = """from pytest_prereg import missing_runs, start_run
for arm, seed in missing_runs("big"):
    with start_run("big", arm, seed=seed) as run:
        run.log(score=seed / 7)
"""


def commit(folder: Path) -> None:
    git = ["git", "-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.org", "-c", "gc.auto=0"]
    for arguments in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "work"]):
        subprocess.run([*git, *arguments], cwd=folder, check=True)


def frozen_study(
    folder: Path, runs: int, *, command: bool = False, with_an_arm: Any = None, prereg: Command = PREREG
) -> Path:
    study: dict[str, Any] = {
        "frozen": ["prereg/test_big.py"],
        "arms": {arm: {"seeds": {"first": 1, "last": runs // 2}} for arm in "ab"},
        "outputs": {"runs": {"values": ["score"]}},
        "hypotheses": {"H1": {"kind": "hypothesis", "claim": "It gains.", "params": {"gain": 0.1}}},
    }
    study |= {"command": COMMAND} if command else {"runner": "runner:run"}
    if with_an_arm:
        study["arms"]["c"] = with_an_arm
    if command or with_an_arm:
        study["outputs"]["runs"]["from"] = "metrics.json"
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "prereg").mkdir(parents=True)
    files = {"prereg/test_big.py": RULE, "runner.py": RUNNER, "train.sh": SCRIPT, "loop.py": LOOP}
    files |= {"hypotheses.yaml": json.dumps({"studies": {"big": study}}), ".gitignore": "__pycache__/\n"}
    for path, text in files.items():
        (folder / path).write_text(text)
    cost([*prereg, "freeze", "big"], folder)
    commit(folder)
    return folder


def sweep(folder: Path, other: str | None = None) -> None:
    releases: dict[str, Command] = {"this": PREREG}
    if other:
        releases["other"] = ["env", "-u", "PYTHONPATH", other]
    costs: dict[str, list[Any]] = {name: [] for name in releases}
    for _ in range(ROUNDS):
        for name, prereg in releases.items():
            costs[name].append(cost([*prereg, "run", "big"], frozen_study(folder, RUNS, prereg=prereg)))
    for name, rounds in costs.items():
        wall, cpu, _ = map(median, zip(*rounds, strict=True))
        print(f"{name}: {wall:.1f} s, {cpu:.1f} s of CPU")


def command(folder: Path) -> None:
    runs = 400
    bare = ["sh", "-c", f"for run in $(seq {runs}); do sh train.sh .prereg; done"]
    added = []
    for _ in range(ROUNDS):
        ours, alone = (
            cost([*PREREG, "run", "big"], frozen_study(folder, runs, command=True)),
            cost(bare, folder),
        )
        added.append((ours.seconds - alone.seconds, ours.cpu_seconds - alone.cpu_seconds))
    wall, cpu = (1000 * median(seconds) / runs for seconds in zip(*added, strict=True))
    print(f"added to each of {runs} runs, start-up included: {wall:.1f} ms, {cpu:.1f} ms of CPU")


def tree(folder: Path, other: str | None = None) -> None:
    """A quarter of the other files are Python."""
    runs, prereg = 40, ["env", "-u", "PYTHONPATH", other] if other else PREREG
    for files in (0, 20_000):
        frozen_study(folder, runs, command=True, prereg=prereg)
        for number in range(files):
            file = folder / f"other/{number // 100}/file{number}.{'txt' if number % 4 else 'py'}"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(f"def value(x):\n    return x + {number}\n" * 20)
        if files:
            commit(folder)
        making = cost([*prereg, "run", "big"], folder).cpu_seconds
        commit(folder)
        record = folder / "experiments/big/runs"
        each = max(file.stat().st_size for file in record.rglob("run.json"))
        once = sum(file.stat().st_size for file in record.glob("*.json"))
        status = median(cost([*prereg, "status"], folder).cpu_seconds for _ in range(ROUNDS))
        print(
            f"{files} other files: {each:,} bytes a run, and {once:,} once; {making / runs:.2f} s of CPU "
            f"a run, and {status:.2f} s for status"
        )


def index(folder: Path) -> None:
    """A runner has made 20,000 runs, which are committed. An arm with a command is still to come."""
    jobs = 8
    frozen_study(folder, RUNS, with_an_arm={"seeds": list(range(jobs)), "command": COMMAND})
    cost([*PREREG, "run", "big", "--only", "a", "b"], folder)
    commit(folder)
    delays, cpu_times = [], []
    for number in range(RUNS, RUNS + jobs):
        began = time.time()
        cpu_times.append(cost([*PREREG, "run", "big", "--index", str(number)], folder).cpu_seconds)
        delays.append(float((folder / ".prereg/started").read_text()) - began)
    # An arm's first job also writes the launch record.
    for name, part in (("the first job", slice(1)), ("later jobs", slice(1, None))):
        delay, cpu = median(delays[part]), median(cpu_times[part])
        print(f"{name}: the command starts after {delay:.2f} s; the whole job takes {cpu:.2f} s of CPU")


def loop(folder: Path) -> None:
    for runs in (500, 2000, 8000):
        spent = cost([sys.executable, "loop.py"], frozen_study(folder, runs))
        print(f"{runs} runs: {1000 * spent.cpu_seconds / runs:.1f} ms of CPU each")


if __name__ == "__main__":
    benchmarks: dict[str, Any] = {
        "sweep": sweep,
        "command": command,
        "index": index,
        "loop": loop,
        "tree": tree,
    }
    if not sys.argv[1:] or sys.argv[1] not in benchmarks:
        raise SystemExit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        benchmarks[sys.argv[1]](Path(scratch) / "study", *sys.argv[2:])
