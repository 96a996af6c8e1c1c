"""Runs survive crashes, other processes, full disks and their own side effects."""

import os
import signal
import sys
from unittest.mock import Mock

import pytest

from pytest_prereg import missing_runs, start_run
from pytest_prereg.running.processes import allowed_cores

PLAN, RUNNER = "hypotheses.yaml", "experiments/demo.py"
RUN = ("-m", "pytest_prereg", "run", "demo")
LOOP = """
import time
from pytest_prereg import missing_runs, start_run
for arm, seed in missing_runs("demo"):
    with start_run("demo", arm, seed=seed) as run:
        print("making", arm, seed, flush=True)
        time.sleep(0.1)
        run.log(score=1)
"""
RANKS = """
import os, time
from pathlib import Path
from pytest_prereg import missing_runs, start_run
rank = os.environ["RANK"]
for step, (arm, seed) in enumerate([("base", 1), ("base", 2)]):
    with start_run("demo", arm, seed=seed) as run:
        Path(f".prereg/in{step}{rank}").touch()
        while len(list(Path(".prereg").glob(f"in{step}?"))) < 2:
            time.sleep(0.01)
        run.log(score=run.settings["level"] + int(rank))
"""


def before_the_result(lab, *lines):
    lab.edit(RUNNER, "    return", "".join(f"    {line}\n" for line in lines) + "    return")


def errors(run_set):
    return {run.key[:2]: run.manifest["error"] for run in run_set.attempts if run.failed}


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_a_run_that_kills_its_process_is_named_and_holds_up_no_other(frozen, stored, jobs):
    before_the_result(frozen, "if (run.arm, run.seed) == ('base', 2): __import__('ctypes').string_at(0)")
    said = frozen.prereg("run", "demo", "--jobs", jobs, status=1).text
    assert "base seed 2 failed: its process died of SIGSEGV" in said
    assert errors(stored(frozen)) == {("base", 2): "crashed"}
    assert stored(frozen).missing == [("base", 2, ())]


def test_the_run_that_kills_a_pack_is_found(frozen, stored):
    frozen.write(
        RUNNER,
        """
        import os, pytest_prereg
        @pytest_prereg.packed
        def run(runs):
            if any(run.seed == 2 for run in runs):
                os._exit(3)
            return [(run, {"runs": {"score": 1}}) for run in runs]
        """,
    )
    frozen.prereg("run", "demo", "--only", "base", status=1)
    assert errors(stored(frozen)) == {("base", 2): "crashed"}
    assert len(stored(frozen).runs) == 2


def test_runs_that_always_crash_go_last(frozen, stored):
    before_the_result(frozen, "assert run.arm != 'base'")
    frozen.prereg("run", "demo", status=1)
    frozen.prereg("run", "demo", status=1)
    assert {key.arm for key in stored(frozen).missing} == {"base"}


def test_a_dead_workers_children_hang_nothing_and_are_stopped(frozen, stored, is_running, wait_until):
    before_the_result(
        frozen,
        "import os, time",
        "if (run.arm, run.seed) == ('base', 1):",
        "    child = os.fork() or time.sleep(600)",
        "    open('.prereg/child', 'w').write(str(child)) and os.kill(os.getpid(), 9)",
    )
    frozen.prereg("run", "demo", "--jobs", "2", status=1)
    assert len(stored(frozen).runs) == 8
    wait_until(lambda: not is_running((frozen.root / ".prereg/child").read_text()))


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_no_worker_outlives_the_command(frozen, stored, launch, wait_until, is_running, stop):
    before_the_result(frozen, "import os, time", "print(os.getpid())", "time.sleep(600)")
    sweep = launch(frozen, *RUN)
    worker = int(sweep.stdout.readline())
    sweep.send_signal(stop)
    assert sweep.wait() == (130 if stop == signal.SIGINT else -9)
    wait_until(lambda: not is_running(worker))
    assert not stored(frozen).attempts


def test_each_run_starts_in_the_root(frozen):
    before_the_result(frozen, "open('hypotheses.yaml').close()", "__import__('os').chdir(run.scratch)")
    frozen.prereg("run", "demo", status=0)


@pytest.mark.parametrize("error", ["OSError", "Failed"])
def test_an_errors_text_is_shown_and_logged_and_never_stored(frozen, monkeypatch, error):
    monkeypatch.setenv("KEY", "made-up-key")
    raising = f"raise {error}(os.environ['KEY'] + os.getcwd())"
    before_the_result(frozen, "import os", "from pytest_prereg import Failed", raising)
    assert "made-up-key" in frozen.prereg("run", "demo", "--index", "0", status=1).text
    assert "made-up-key" in (frozen.root / ".prereg/demo/failures.log").read_text()
    frozen.commit()
    committed = frozen.git("show", "HEAD")
    assert "run.json" in committed and "made-up-key" not in committed and str(frozen.root) not in committed


def test_a_run_that_cannot_be_written_is_named_and_stored_later(lab, stored):
    lab.edit(PLAN, "runs: {values", "runs: {keys: {q: number}, values")
    lab.write(
        RUNNER,
        "def run(run):\n    print('computed')\n    return {'runs': {'q': range(5000), 'score': 1 / 7}}",
    )
    lab.prereg("freeze", "demo", status=0)
    limited = (
        "import resource, pytest_prereg.cli as cli; resource.setrlimit(resource.RLIMIT_FSIZE, [30000] * 2)"
    )
    done = lab.python("-c", f"{limited}; cli.main()", "run", "demo")
    assert done.status == 1 and done.text.count("computed") == 1
    assert "base seed 1 ended, but cannot be written" in done.text and "Its result is kept" in done.text
    assert lab.prereg("run", "demo", status=0).text.count("computed") == 8
    assert len(stored(lab).attempts) == 9


def test_a_candidates_run_that_could_not_be_written_is_not_made_twice(lab, stored):
    lab.edit(PLAN, "settings: {level: 0.7}", "candidate: [level]")
    lab.prereg("freeze", "demo", status=0)
    command = ["run", "demo", "--candidate", "v2", "--set", "level=0.7", "--index", "0"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pytest_prereg.running.recording.write_run", Mock(side_effect=OSError("no room")))
        assert "Its result is kept" in lab.prereg(*command, status=1).text
    lab.prereg(*command[:-2], status=0)
    assert len(stored(lab, "v2").attempts) == 3


def test_loops_in_several_processes_share_out_the_runs(frozen, stored, launch):
    frozen.write("loop.py", LOOP)
    loops = [launch(frozen, "loop.py") for _ in range(3)]
    said = "".join(loop.communicate()[0] for loop in loops)
    assert [loop.returncode for loop in loops] == [0] * 3, said
    assert said.count("making") == len(stored(frozen).attempts) == 9


@pytest.mark.parametrize("method", ["fork", "spawn"])  # Windows and macOS spawn
def test_a_pool_of_processes_makes_runs_by_either_start_method(frozen, stored, method):
    script = f"""
    from pytest_prereg import missing_runs, start_run
    import multiprocessing

    def make(arm, seed):
        with start_run("demo", arm, seed=seed) as run:
            run.log(score=run.settings["level"] + seed / 100)

    if __name__ == "__main__":
        with multiprocessing.get_context("{method}").Pool(2) as pool:
            pool.starmap(make, list(missing_runs("demo")))
    """
    frozen.write("train.py", script)
    assert frozen.python("train.py").status == 0
    assert len(stored(frozen).attempts) == 9 and frozen.score().status(strict=True) == 0


def test_a_run_in_progress_is_left_to_its_process(frozen, stored):
    frozen.write("one.py", "import pytest_prereg as p\nwith p.start_run('demo', 'new', seed=1): pass")
    with start_run("demo", "new", seed=1, root=frozen.root) as run:
        assert "another process is making new seed 1" in frozen.python("one.py").text
        assert "to another process" in frozen.prereg("run", "demo", "--index", "3", status=0).text
        assert ("new", 1) not in list(missing_runs("demo", root=frozen.root))
        run.log(score=1)
    assert len(stored(frozen).attempts) == 1


def test_of_the_ranks_of_a_job_the_first_stores_the_run(frozen, stored, launch):
    frozen.write("train.py", RANKS)
    ranks = [launch(frozen, "train.py", RANK=rank, WORLD_SIZE="2") for rank in "10"]
    assert [rank.wait() for rank in ranks] == [0, 0]
    assert [run.tables["runs"] for run in stored(frozen).attempts] == [b"score\n0.5\n"] * 2


def test_a_later_rank_with_a_run_of_its_own_stores_it(frozen, stored, monkeypatch):
    monkeypatch.setattr("pytest_prereg.running.own_loop.WAIT_FOR_RANK_0", 0)
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("RANK", "1")
    with start_run("demo", "new", seed=1, root=frozen.root) as run:
        run.log(score=1)
    assert len(stored(frozen).runs) == 1


@pytest.mark.parametrize("status", [0, None, 3])
def test_a_block_that_is_left_by_sys_exit_is_not_finished_and_says_so(frozen, stored, capsys, status):
    with pytest.raises(SystemExit), start_run("demo", "new", seed=1, root=frozen.root) as run:
        run.log(score=1)
        sys.exit(status)
    assert (len(stored(frozen).attempts), len(stored(frozen).runs)) == (1, 0)
    assert "stored as failed" in capsys.readouterr().err


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="only Linux binds a process to cores")
def test_threads_are_for_the_cores_that_are_allowed(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: {3, 4, 5, 6})
    assert allowed_cores() == 4
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "2")
    assert allowed_cores() == 2
