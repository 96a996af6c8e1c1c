"""Times `prereg import` on small and large studies in each format: python -m benchmarks.importing

Beside it stands a pandas script that checks nothing, and only splits the same CSV files into a file per run.
It also times the reading of what one run of a command wrote, for each of the manual's recipes.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from pytest_prereg.importing.one_run import read_table
from pytest_prereg.plan.schema import Key, StudyPlan

from .recipes import SCRIPTS, recipes
from .timing import PREREG, Command, Cost, cost

ARMS, STEPS = 10, 10
FORMATS = ("csv", "jsonl", "parquet", "xlsx")
PLAN = {
    "frozen": ["rules.py"],
    "arms": {f"arm-{i}": {"seeds": [0]} for i in range(ARMS)},
    "outputs": {
        "runs": {"values": list("abcde")},
        "curve": {"keys": {"step": "number"}, "values": list("fg")},
    },
    "hypotheses": {"H1": {"kind": "hypothesis", "claim": "None."}},
}
# A process of its own, since a child's peak memory counts that of the parent that it was forked from.
MAKE = f"""
import os, sys, numpy as np, pandas as pd
runs, suffix = int(sys.argv[1]), sys.argv[2]
random = np.random.default_rng(runs)
keys = pd.DataFrame([dict(arm=f"arm-{{i % {ARMS}}}", seed=i // {ARMS}) for i in range(runs)])
steps = keys.merge(pd.DataFrame({{"step": np.arange({STEPS}) * 100}}), how="cross")
os.mkdir(suffix)
for name, frame, columns in (("runs", keys, "abcde"), ("curve", steps, "fg")):
    frame = frame.assign(**{{column: random.normal(size=len(frame)) for column in columns}})
    if suffix == "jsonl":
        frame.to_json(f"jsonl/{{name}}.jsonl", orient="records", lines=True, double_precision=15)
    else:
        write = getattr(frame, "to_" + suffix.replace("xlsx", "excel"))
        write(f"{{suffix}}/{{name}}.{{suffix}}", index=False)
"""
SPLIT = """
import os, pandas as pd
for name in ("runs", "curve"):
    frame = pd.read_csv(f"csv/{name}.csv")
    for (arm, seed), rows in frame.groupby(["arm", "seed"]):
        os.makedirs(f"experiments/{arm}.{seed}", exist_ok=True)
        rows.to_csv(f"experiments/{arm}.{seed}/{name}.csv", index=False)
"""


def measure(root: Path, command: Command) -> Cost:
    shutil.rmtree(root / "experiments", ignore_errors=True)
    return cost(command, root)


def time_recipes() -> None:
    for name, lines in recipes().items():
        study = PLAN | lines | {"arms": {"only": {"seeds": [0]}}}
        plan, out = StudyPlan.model_validate(study), SCRIPTS / name / "output"
        files = {}
        for table, spec in plan.outputs.items():
            paths = sorted(out.glob(str(spec.from_).replace("{environment}", "*")))
            keyed = "{environment}" in str(spec.from_)
            files[table] = [(path, {"environment": path.name[0]} if keyed else {}) for path in paths]
        seconds = []
        for _ in range(21):
            began = time.process_time()
            for table in files:
                read_table(Path(), plan, table, Key("only", 1), files[table])
            seconds.append(time.process_time() - began)
        print(f"{name:<26}{1000 * median(seconds):>7.1f} ms a run, {1000 * seconds[0]:.0f} ms for the first")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, nargs="+", default=[20, 2000, 20_000])
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=FORMATS)
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    time_recipes()
    print(f"{'runs':>6}  {'what':<18}{'CPU s':>7}{'clock s':>9}{'MB':>6}")
    for runs in options.runs:
        with tempfile.TemporaryDirectory() as folder:
            root = Path(folder)
            (root / "hypotheses.yaml").write_text(json.dumps({"studies": {"large": PLAN}}))
            commands = {"pandas, csv": [sys.executable, "-c", SPLIT]}
            for suffix in dict.fromkeys(["csv", *options.formats]):
                subprocess.run([sys.executable, "-c", MAKE, str(runs), suffix], cwd=root, check=True)
                commands[f"import, {suffix}"] = [*PREREG, "import", "large", suffix, "--as", "x"]
            rounds = [
                [measure(root, command) for command in commands.values()] for _ in range(options.repeats)
            ]
            for name, results in zip(commands, zip(*rounds, strict=True), strict=True):
                clock, cpu, memory = min(results, key=lambda result: result.cpu_seconds)
                print(f"{runs:>6}  {name:<18}{cpu:>7.2f}{clock:>9.2f}{memory:>6.0f}", flush=True)


if __name__ == "__main__":
    main()
