"""`prereg run`, as a process of its own."""

import shutil
import subprocess
import sys

import pytest

from pytest_prereg import Project

PLAN, RUNNER = "hypotheses.yaml", "experiments/demo.py"
STEPWISE = """
import os, signal
from pathlib import Path
from pytest_prereg import Paused

def run(run):
    state = run.scratch / "step"
    for step in range(int(state.read_text()) if state.exists() else 0, 3):
        if (run.arm, run.seed, step) == ("new", 2, 2) and Path("stop").exists():
            if Path("stop").read_text() == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            raise Paused
        with open("steps.log", "a") as log:
            print(run.arm, run.seed, step, file=log)
        state.write_text(str(step + 1))
        run.progress((step + 1) / 3)
    return {"runs": {"score": run.settings["level"] + run.seed / 100}}
"""
PACKED = """
from pytest_prereg import Failed, packed

@packed
def run(runs):
    for run in reversed(runs):
        diverged = (run.arm, run.seed) == ("other", 2)
        yield run, Failed("diverged") if diverged else {"runs": {"score": len(runs)}}
"""


def run_set(lab, name="confirmatory"):
    return Project(lab.root).study("demo").run_set(name)


def tables(lab):
    return {key: run.tables for key, run in run_set(lab).runs.items()}


def test_it_makes_stamps_and_stores_only_what_is_missing(frozen):
    frozen.prereg("run", "demo", "--only", "new", "base", status=0)
    assert "Stored 3 runs" in frozen.prereg("run", "demo", status=0).text
    study = Project(frozen.root).study("demo")
    run = study.run_set().runs["new", 2, ()]
    assert (run.manifest["plan"], run.manifest["ledger"]) == (study.snapshot.digest, study.ledger.current.id)
    assert (run.manifest["settings"], run.manifest["device"]) == ({"rate": 0.1, "level": 0.7}, "cpu")
    assert (
        run.manifest["runner"]
        and run.manifest["versions"]["python"]
        and run.tables == {"runs": b"score\n0.72\n"}
    )
    assert len(study.run_set().attempts) == 9
    assert frozen.score().status(strict=True) == 0


def test_confirmatory_runs_need_an_undrifted_freeze_and_pilots_do_not(lab):
    lab.append(PLAN, "    sets: {pilot: {standing: retrospective, seeds: [7, 8]}}\n")
    assert "prereg freeze demo" in lab.prereg("run", "demo", status=10).text
    lab.prereg("run", "demo", "--as", "pilot", status=0)
    lab.prereg("freeze", "demo", status=0)
    lab.edit(PLAN, "floor: 0.35", "floor: 0.1")
    assert "drifted" in lab.prereg("run", "demo", status=10).text
    assert (len(run_set(lab).attempts), len(run_set(lab, "pilot").attempts)) == (0, 6)


def test_a_rehearsal_gives_verdicts_on_other_seeds_and_is_not_kept(lab):
    lab.append(PLAN, "    rehearsal: {settings: {level: 0.1}}\n")
    lab.edit(RUNNER, "run.seed", "run.seed % 10")
    lab.commit()
    text = lab.prereg("run", "demo", "--rehearse", status=0).text
    assert "H2 fail rehearsal" in text
    assert {seed for _, seed, _ in run_set(lab, "rehearsal").runs} == {1_000_003, 1_000_004, 1_000_005}
    assert lab.git("status", "--porcelain") == ""
    lab.edit(RUNNER, "/ 100", "/ 10")
    assert "pass rehearsal" in lab.prereg("run", "demo", "--rehearse", status=0).text


@pytest.mark.parametrize(("how", "status"), [("kill", 1), ("pause", 0)])
def test_it_goes_on_where_it_stopped_within_a_run_too(frozen, how, status):
    frozen.write(RUNNER, STEPWISE)
    frozen.write("stop", how)
    frozen.prereg("run", "demo", status=status)
    frozen.prereg("verify", status=0)
    (frozen.root / "stop").unlink()
    frozen.prereg("run", "demo", status=0)
    steps = (frozen.root / "steps.log").read_text().splitlines()
    assert len(steps) == len(set(steps)) == 27
    assert frozen.score().status(strict=True) == 0


def test_saved_state_does_not_serve_another_runner(frozen):
    frozen.write(RUNNER, STEPWISE)
    frozen.write("stop", "pause")
    frozen.prereg("run", "demo", "--only", "new", status=0)
    (frozen.root / "stop").unlink()
    frozen.edit(RUNNER, "/ 100", "/ 200")
    frozen.prereg("amend", "demo", "--reason", "a new runner", status=0)
    frozen.prereg("run", "demo", "--only", "new")
    assert (frozen.root / "steps.log").read_text().count("new 2 0") == 2


def test_a_spent_time_budget_starts_nothing(frozen):
    assert "9 missing" in frozen.prereg("run", "demo", "--minutes", "0", status=0).text


def test_pieces_from_a_machine_with_no_git_merge_by_copying(frozen, tmp_path):
    elsewhere = frozen.at(shutil.copytree(frozen.root, tmp_path / "elsewhere"))
    frozen.commit()
    elsewhere.prereg("run", "demo", "--only", "new", status=0)
    frozen.prereg("run", "demo", "--only", "base", "other", status=0)
    shutil.copytree(elsewhere.root / "experiments", frozen.root / "experiments", dirs_exist_ok=True)
    frozen.commit()
    assert "git order checked" in frozen.prereg("verify", status=0).text
    assert frozen.score().status(strict=True) == 0


@pytest.mark.parametrize("way_out", ["retract", "amend"])
def test_a_runner_changed_halfway_needs_a_retraction_or_an_amendment(frozen, way_out):
    frozen.write("experiments/shift.py", "SHIFT = 0\n")
    frozen.append(RUNNER, "from experiments import shift\n")
    frozen.prereg("run", "demo", "--only", "new", status=0)
    frozen.write("experiments/shift.py", "SHIFT = 1\n")
    refusal = frozen.prereg("run", "demo", status=10).text
    assert "experiments/shift.py" in refusal
    assert len(run_set(frozen).attempts) == 3
    *_, advice = [part for part in refusal.split("`") if f"prereg {way_out}" in part]
    frozen.prereg(*advice.split()[1:], status=0)
    frozen.prereg("run", "demo", status=0)
    labels = {name: one.standing.labels for name, one in frozen.score().judgements.items()}
    assert labels == {"H1": ["mixed code"] if way_out == "amend" else [], "H2": []}


def test_a_reformatted_runner_is_the_same_runner(frozen):
    frozen.prereg("run", "demo", "--only", "new", status=0)
    frozen.append(RUNNER, "# a comment\n")
    frozen.prereg("run", "demo", status=0)


def test_a_failed_run_does_not_harm_its_pack(frozen):
    frozen.write(RUNNER, PACKED)
    assert "other seed 2 failed: diverged" in frozen.prereg("run", "demo", status=1).text
    assert run_set(frozen).missing == [("other", 2, ())]
    assert tables(frozen)["new", 1, ()] == {"runs": b"score\n9\n"}


def test_a_broken_runner_is_given_up_on(frozen):
    frozen.write(RUNNER, "def run(run):\n    return 1 / 0\n")
    assert "crashed on 3 runs in a row" in frozen.prereg("run", "demo", status=1).text
    frozen.write(RUNNER, "import no_such_library\n")
    done = frozen.prereg("run", "demo", status=10)
    assert "no_such_library" in done.text and "Traceback" not in done.text


def test_a_runners_own_refusal_has_no_traceback(frozen):
    frozen.write(
        RUNNER, "import pytest_prereg as p\n@p.packed\ndef run(runs):\n    raise p.PreregError('bad rate')"
    )
    done = frozen.prereg("run", "demo", status=1)
    assert "the runner stopped: bad rate" in done.text and "Traceback" not in done.text
    assert not run_set(frozen).attempts


def test_jobs_give_the_same_outputs_from_other_processes(frozen, tmp_path):
    frozen.append(RUNNER, "import os\nprint('runner loaded in', os.getpid())\n")
    serial = frozen.at(shutil.copytree(frozen.root, tmp_path / "serial"))
    serial.prereg("run", "demo", status=0)
    output = frozen.prereg("run", "demo", "--jobs", "2", status=0).output
    assert len({line for line in output.splitlines() if "runner loaded in" in line}) == 2
    assert tables(frozen) == tables(serial)


def test_commands_at_the_same_time_store_each_thing_once(lab):
    def together(*arguments):
        command = [sys.executable, "-m", "pytest_prereg", *arguments]
        return sorted(p.wait() for p in [subprocess.Popen(command, cwd=lab.root) for _ in range(3)])

    assert together("freeze", "demo") == [0, 10, 10]
    lab.edit(RUNNER, "    return", "    import time; time.sleep(0.05)\n    return")
    assert 0 in together("run", "demo")
    assert len(run_set(lab).attempts) == 9
    lab.prereg("verify", status=0)


def test_the_time_left_is_announced_before_long_work(monkeypatch, capsys):
    from pytest_prereg import progress

    clock = [0.0]
    monkeypatch.setattr(progress, "monotonic", lambda: clock[0])
    with progress.Meter("demo", ["a", "b"]) as shown:
        for clock[0], share in ((100, 0.0), (106, 0.02)):  # the first 100 s were spent compiling
            shown.update({"a": share}, "an abacus")
    assert "2 runs will take about 10 min on an abacus" in capsys.readouterr().err


def test_a_runner_edited_during_a_sweep_makes_no_run_under_the_old_digest(frozen):
    edit = (
        "    Path(__file__).write_text(Path(__file__).read_text().replace('/ ' + '100', '* 9'))\n    return"
    )
    frozen.edit(RUNNER, "    return", edit)
    frozen.append(RUNNER, "from pathlib import Path\n")
    frozen.prereg("run", "demo", "--only", "base", status=0)  # it goes on with what it has loaded
    assert "experiments/demo.py" in frozen.prereg("run", "demo", status=10).text
    assert {float(made["runs"].split()[1]) < 1 for made in tables(frozen).values()} == {True}


def test_a_retraction_elsewhere_keeps_saved_state(frozen):
    frozen.write(RUNNER, STEPWISE)
    frozen.write("stop", "pause")
    frozen.prereg("run", "demo", status=0)
    frozen.prereg("retract", "demo", "--only", "base", "--reason", "a bug", status=0)
    (frozen.root / "stop").unlink()
    frozen.prereg("run", "demo", status=0)
    assert (frozen.root / "steps.log").read_text().count("new 2 0") == 1


def test_a_runner_that_changed_after_its_runs_is_mentioned(frozen):
    frozen.prereg("run", "demo", status=0)
    frozen.edit(RUNNER, "/ 100", "/ 10")
    for command in (["status"], ["verify"], ["run", "demo"]):
        assert (
            "the code has changed since it made the runs of confirmatory"
            in frozen.prereg(*command, status=0).text
        )


def test_a_pilots_older_code_is_mentioned_until_the_study_is_amended(lab):
    lab.append(PLAN, "    sets: {pilot: {standing: retrospective, seeds: [7]}}\n")
    lab.prereg("freeze", "demo", status=0)
    lab.prereg("run", "demo", "--as", "pilot", status=0)
    lab.prereg("run", "demo", "--only", "base", status=0)
    lab.edit(RUNNER, "/ 100", "/ 10")
    assert lab.prereg("verify", status=0).text.count("the code has changed") == 2
    lab.prereg("amend", "demo", "--reason", "a fix", status=0)
    assert "the code has changed" not in lab.prereg("verify", status=0).text
    lab.edit(RUNNER, "/ 10", "/ 20")
    assert lab.prereg("verify", status=0).text.count("the code has changed") == 1


def test_a_failure_that_escapes_a_pack_excludes_none_of_its_runs(lab):
    lab.append(PLAN, "    exclusions: {blew-up: {diverged: true, reason: Unstable.}}\n")
    lab.write(
        RUNNER, PACKED.partition("        diverged")[0] + "        run.progress(0.5)\n    raise Failed('one')"
    )
    lab.prereg("freeze", "demo", status=0)
    lab.prereg("run", "demo", status=1)
    assert len(run_set(lab).attempts) == len(run_set(lab).missing) == 9


def test_the_runner_gets_a_number_as_it_was_frozen(lab):
    lab.edit(PLAN, "rate: 0.1", "steps: 20")
    lab.edit(RUNNER, "    return", "    range(run.settings['steps'])\n    return")
    lab.prereg("freeze", "demo", status=0)
    lab.edit(PLAN, "steps: 20", "steps: 20.0")
    lab.prereg("run", "demo", status=0)


def test_what_the_plan_does_not_list_is_ignored_with_one_note(frozen):
    frozen.edit(RUNNER, '{"runs": {', '{"plots": None, "runs": {"seconds": 3, ')
    assert frozen.prereg("run", "demo", status=0).text.count("the table 'plots', the column 'seconds'") == 1
