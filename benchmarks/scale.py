"""Every command on studies of growing size, and the verdicts against a peer's.

python -m benchmarks.scale commands [RUNS...]
python -m benchmarks.scale peer PATH/TO/preregister      installed in a venv of its own
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import cycle, islice
from pathlib import Path
from runpy import run_path

from benchmarks.timing import PREREG, PYTEST, Command, cost, side_by_side

COMPARISONS = 5
RUNNER = """\
import random

def score(arm, seed):
    return int(arm[3:]) * 2 + random.Random(f"{arm} {seed}").gauss(0, 1)

def run(run):
    return {"runs": {"score": score(run.arm, run.seed)}}
"""
RULE = """
@pytest.mark.prereg("big", "H{i}")
def test_{i}(runs, params):
    assert {measure} > params.gain
"""
MEASURES = {  # by the peer's name for the same test
    "means": "runs.compare('score', {0!r}, {1!r})",
    "welch": "stats.welch(runs, 'score', {0!r}, {1!r}).interval(0.9).low",
    "bootstrap": "stats.bootstrap(runs, 'score', {0!r}, {1!r}, level=0.9, resamples=10_000).low",
}


def pairs_of(arms: list[str]) -> list[tuple[str, str]]:
    return list(islice(cycle(zip(arms[1::2], arms[::2], strict=True)), COMPARISONS))


def write_study(folder: Path, runs: int, n_arms: int = 10, test: str = "means") -> None:
    """A study of five comparisons, with the same runs as a table to import."""
    arms, seeds = [f"arm{i}" for i in range(n_arms)], range(runs // n_arms)
    study = {
        "runner": "experiments.big:run",
        "frozen": ["prereg/test_big.py"],
        "arms": {arm: {"seeds": {"first": 0, "last": seeds[-1]}} for arm in arms},
        "outputs": {"runs": {"values": ["score"]}},
        "hypotheses": {
            f"H{i}": {"kind": "hypothesis", "claim": "It gains.", "params": {"gain": 0.1}}
            for i in range(COMPARISONS)
        },
    }
    rules = (RULE.format(i=i, measure=MEASURES[test].format(*pair)) for i, pair in enumerate(pairs_of(arms)))
    files = {
        "hypotheses.yaml": json.dumps({"studies": {"big": study}}),
        "prereg/test_big.py": "import pytest\n"
        + ("" if test == "means" else "from pytest_prereg import stats\n")
        + "".join(rules),
        "experiments/big.py": RUNNER,
    }
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    score = run_path(str(folder / "experiments/big.py"))["score"]
    rows = (f"{arm},{seed},{score(arm, seed)}\n" for arm in arms for seed in seeds)
    (folder / "runs.csv").write_text("arm,seed,score\n" + "".join(rows))


def commit(folder: Path) -> None:
    identity = ["-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.org", "-c", "gc.auto=0"]
    for step in (["init", "-q"], ["add", "-A"], ["commit", "-q", "--allow-empty", "-m", "work"]):
        subprocess.run(["git", *identity, *step], cwd=folder, check=True)


def life_of_a_study(folder: Path) -> Iterator[Command]:
    for step in ("freeze big", "run big"):
        yield PREREG + step.split()
        commit(folder)
    yield [*PYTEST, "prereg/"]
    for step in ("verify", "status", "firmness big", "record big", "report --out report"):
        yield PREREG + step.split()
    plan = folder / "hypotheses.yaml"
    plan.write_text(plan.read_text().replace("0.1", "0.2", 1))
    for step in (
        "amend big --reason why",
        "retract big --only arm0 --reason why",
        "import big . --as old",
        "power big --pilot old",
    ):
        yield PREREG + step.split()


def commands(scratch: Path, sizes: list[int]) -> None:
    rows: dict[str, str] = {}
    for runs in sizes:
        write_study(folder := scratch / str(runs), runs)
        for command in life_of_a_study(folder):
            name = "pytest prereg/" if command[2] == "pytest" else f"prereg {command[3]}"
            seconds, _, megabytes = cost(command, folder)
            rows[name] = rows.get(name, "") + f"{seconds:10.2f} s {megabytes:5.0f} MB"
    print(" " * 16 + "".join(f"{runs:16,} runs" for runs in sizes))
    for name, row in rows.items():
        print(f"{name:16}{row}")


def write_peer_study(folder: Path, peer: str, table: Path, test: str) -> None:
    rows = [line.split(",") for line in table.read_text().splitlines()[1:]]
    arms = list(dict.fromkeys(arm for arm, _, _ in rows))
    analysis = {"test": test, "n_seeds": len(rows) // len(arms)}
    spec = {
        "study": "big",
        "conditions": {
            arm: {"role": "treatment" if i % 2 else "control", "config": {"i": i}}
            for i, arm in enumerate(arms)
        },
        "metrics": {"score": {"version": "1"}},
        "predictions": [
            {"id": f"H{i}", "hypothesis": "It gains.", "metric": "score", "comparison": f"{a} - {b} > 0.1"}
            | {"min_effect": 0.1, "stopping_rule": "all seeds", "analysis": analysis}
            for i, (a, b) in enumerate(pairs_of(arms))
        ],
    }
    folder.mkdir()
    cost([peer, "init"], folder)
    (folder / "prereg.yaml").write_text(json.dumps(spec))
    for step in ("register", "gate"):
        cost([peer, step], folder)
    now = datetime.now(UTC).isoformat()
    runs = [
        {
            "run_id": f"{arm}-{seed}",
            "condition": arm,
            "seed": int(seed),
            "metrics": {"score": float(score)},
            "started_at": now,
        }
        for arm, seed, score in rows
    ]
    (folder / "runs.json").write_text(json.dumps(runs))
    cost([peer, "link", "--json", "runs.json"], folder)
    shown = subprocess.run([peer, "analyze"], cwd=folder, capture_output=True, text=True).stdout
    if shown.count("CONFIRMED") < COMPARISONS:
        raise SystemExit(f"the peer did not do the five comparisons:\n{shown}")


def against_peer(scratch: Path, peer: str, n_arms: int) -> None:
    timed: dict[str, tuple[Command, Path]] = {}
    for test in MEASURES:
        write_study(ours := scratch / test, 2000, n_arms, test)
        for step in ("freeze", "run"):
            cost([*PREREG, step, "big"], ours)
            commit(ours)
        timed[f"pytest prereg/, {test}"] = ([*PYTEST, "prereg/", "--prereg-strict"], ours)
        if test != "means":
            write_peer_study(theirs := scratch / f"peer-{test}", peer, ours / "runs.csv", test)
            timed[f"preregister analyze, {test}"] = ([peer, "analyze"], theirs)
    for name, seconds in side_by_side(timed, rounds=5).items():
        print(f"{n_arms:2} arms of {2000 // n_arms:4} seeds   {name:32} {seconds:.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        match sys.argv[1:]:
            case ["commands", *sizes]:
                commands(Path(temporary), [int(size) for size in sizes] or [50, 2000, 20000])
            case ["peer", path]:
                for n_arms in (2, 10):
                    against_peer(Path(temporary, str(n_arms)), str(Path(path).absolute()), n_arms)
            case _:
                raise SystemExit(__doc__)
