"""`prereg run --scheduler` on a real Dask scheduler and two workers, all on loopback."""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack

from pytest_prereg import Project

# The runner's parent is its Dask worker. The first to reach this run is killed, with the run half done.
RUNNER = """
import os, signal, time
from pathlib import Path
from experiments.scale import DIVISOR

def run(run):
    marks = Path(os.environ["MARKS"])
    (marks / f"worker-{os.getppid()}").write_text(os.getcwd())
    run.progress(0.5)
    if (run.arm, run.seed) == ("new", 1) and not (marks / "killed").exists():
        (marks / "killed").touch()
        os.kill(os.getppid(), signal.SIGKILL)
        time.sleep(60)
    offset = float(Path("stimuli.txt").read_text())
    return {"runs": {"score": run.settings["level"] + run.seed / DIVISOR + offset}}
"""


def test_every_run_is_stored_once_though_a_worker_is_killed(lab, tmp_path):
    lab.write("experiments/demo.py", RUNNER)
    lab.write("experiments/scale.py", "DIVISOR = 100\n")
    lab.write("stimuli.txt", "1\n")
    lab.edit("hypotheses.yaml", "prereg/helpers.py", "prereg/helpers.py, stimuli.txt")
    lab.prereg("freeze", "demo", status=0)
    (marks := tmp_path / "marks").mkdir()
    contact = tmp_path / "scheduler.json"

    with ExitStack() as cluster:

        def start(role, *options):
            command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *options]
            command += ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
            process = subprocess.Popen(
                [*command, f"--scheduler-file={contact}"],
                cwd=tmp_path,
                env=os.environ | {"MARKS": str(marks)},
            )
            cluster.enter_context(process)
            cluster.callback(process.kill)
            return process

        scheduler = start("scheduler", "--port=0")
        options = ["--nthreads=1", "--no-nanny", f"--local-directory={tmp_path / 'disks'}"]
        workers = [start("worker", *options) for _ in range(2)]
        while not (contact.exists() and contact.read_text().endswith("}")):
            assert scheduler.poll() is None
            time.sleep(0.05)
        address = json.loads(contact.read_text())["address"]
        lab.prereg("run", "demo", "--scheduler", address, status=0)
        assert sorted(str(worker.poll()) for worker in workers) == ["-9", "None"]

    folders = [mark.read_text() for mark in marks.glob("worker-*")]
    assert len(set(folders)) == 2
    assert all(folder.startswith(str(tmp_path / "disks")) for folder in folders)
    run_set = Project(lab.root).study("demo").run_set()
    assert sorted(run.key for run in run_set.attempts) == sorted(run_set.planned)
    assert run_set.runs["new", 1, ()].tables == {"runs": b"score\n1.71\n"}
    assert lab.score().status(strict=True) == 0
