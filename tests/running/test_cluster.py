"""`prereg run --scheduler` on a real Dask scheduler and two workers, all on loopback."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

from pytest_prereg.running.sweep import sweep

PLAN = "hypotheses.yaml"
# The runner's parent is its Dask worker. That is killed in the second run of a piece, with the run half done.
RUNNER = """
import os, signal, time
from pathlib import Path
from experiments.scale import DIVISOR

def run(run):
    notes = Path(os.environ["NOTES"])
    (notes / f"worker-{os.getppid()}").write_text(os.getcwd())
    with (notes / "made").open("a") as made:
        print(run.key, file=made)
    run.progress(0.5)
    if (run.arm, run.levels["size"], run.seed % 2) == ("base", 1, 0) and not (notes / "killed").exists():
        (notes / "killed").touch()
        time.sleep(0.5)  # for the run before this one to be sent
        os.kill(os.getppid(), signal.SIGKILL)
        time.sleep(60)
    offset = float(Path("stimuli.txt").read_text())
    return {"runs": {"score": run.settings["level"] + run.seed / DIVISOR + offset}}
"""


@contextmanager
def cluster(folder, size, **variables):
    """Gives the scheduler's address, and the processes of the workers."""
    contact = folder / "scheduler.json"
    with ExitStack() as running:

        def start(role, *options):
            command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *options]
            command += ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
            process = subprocess.Popen(
                [*command, f"--scheduler-file={contact}"], cwd=folder, env=os.environ | variables
            )
            running.enter_context(process)
            running.callback(process.kill)
            return process

        scheduler = start("scheduler", "--port=0")
        options = ["--nthreads=1", "--no-nanny", f"--local-directory={folder / 'disks'}"]
        workers = [start("worker", *options) for _ in range(size)]
        while not (contact.exists() and contact.read_text().endswith("}")):
            assert scheduler.poll() is None
            time.sleep(0.05)
        yield json.loads(contact.read_text())["address"], workers


def test_a_cluster_that_loses_one_worker_and_then_the_other(lab, tmp_path, stored, monkeypatch):
    lab.write("experiments/demo.py", RUNNER)
    lab.write("experiments/scale.py", "DIVISOR = 100\n")
    lab.write("stimuli.txt", "1\n")
    lab.write("other.sh", """echo "{\\"score\\": $1}" > "$2/out.json"\n""")
    lab.edit(PLAN, "prereg/helpers.py", "prereg/helpers.py, stimuli.txt")
    lab.edit(PLAN, "    arms:", "    grid: {size: [1, 2, 3]}\n    arms:")
    lab.edit(PLAN, "settings: {level: 0.4}", "command: 'sh other.sh {size} {out}'")
    lab.edit(PLAN, "values:", "from: out.json, values:")
    lab.append(PLAN, "    sets: {again: {standing: replication, seeds: [4]}}\n")
    lab.prereg("freeze", "demo", status=0)
    (notes := tmp_path / "notes").mkdir()

    with cluster(tmp_path, 2, NOTES=str(notes)) as (address, workers):
        lab.prereg("run", "demo", "--only", "base", "new", "--scheduler", address, status=0)
        assert sorted(str(worker.poll()) for worker in workers) == ["-9", "None"]
        made = (notes / "made").read_text().splitlines()
        assert len(set(made)) == 18 and len(made) == 19  # only the run that was cut short is made again
        lab.prereg("run", "demo", "--scheduler", address, status=0)
        (notes / "killed").unlink()
        monkeypatch.setattr("pytest_prereg.running.cluster.PATIENCE", 0)
        done = sweep(lab.root, "demo", "again", only=["base"], scheduler=address)
        assert "no worker left" in done.broken[0]
        waited = sweep(lab.root, "demo", "again", only=["other"], scheduler=address, minutes=0.05)
        assert "no worker joined" in waited.broken[0]

    folders = [note.read_text() for note in notes.glob("worker-*")]
    assert len(set(folders)) == 2
    assert all(folder.startswith(str(tmp_path / "disks")) for folder in folders)
    run_set = stored(lab)
    assert sorted(run.key for run in run_set.attempts) == sorted(run_set.planned)
    assert run_set.runs["new", 1, (("size", 2),)].tables == {"runs": b"score\n1.71\n"}
    assert run_set.runs["other", 1, (("size", 2),)].tables == {"runs": b"score\n2\n"}
    assert lab.score().status() == 0


def test_a_stop_or_a_kill_of_the_command_reaches_the_workers_runs(
    frozen, tmp_path, stored, launch, wait_until, is_running
):
    wait = "    if run.seed == 2: open(os.environ['NOTE'], 'w').write(str(os.getpid())); time.sleep(600)\n"
    frozen.edit("experiments/demo.py", "    return", f"{wait}    return")
    frozen.append("experiments/demo.py", "import os, time\n")
    note = tmp_path / "note"
    with cluster(tmp_path, 1, NOTE=str(note)) as (address, _):
        for number in (signal.SIGINT, signal.SIGKILL):
            note.write_text("")
            options = ["--only", "base", "--scheduler", address]
            process = launch(frozen, "-m", "pytest_prereg", "run", "demo", *options)
            wait_until(note.read_text)
            process.send_signal(number)
            process.wait()
            wait_until(lambda: not is_running(note.read_text()))
            assert {run.key.unit for run in stored(frozen).attempts if not run.failed} <= {1, 3}
