"""A launch record is on disk before a registered run can show anything, and only then."""

import pytest

from pytest_prereg import PreregError, Project, start_run

PLAN, RUNNER = "hypotheses.yaml", "experiments/demo.py"
INTERRUPTED = """
import os, signal
from pytest_prereg import packed

@packed
def run(runs):
    print("the scores are", [run.settings["level"] for run in runs])
    os.kill(os.getpid(), signal.SIGINT)
"""


def launched_arms(lab):
    return sorted(begun["arm"] for begun in Project(lab.root).archive.begun("demo"))


@pytest.mark.parametrize("options", [[], ["--jobs", "2"], ["--index", "3"]])
def test_runs_that_were_watched_and_stopped_count_as_seen(frozen, stored, options):
    frozen.write(RUNNER, INTERRUPTED)
    assert "the scores are" in frozen.prereg("run", "demo", *options, status=130).text
    assert not stored(frozen).attempts
    frozen.edit(PLAN, "min_gain: 0.1", "min_gain: 0.01")
    frozen.prereg("amend", "demo", "--reason", "a typo", status=0)
    frozen.fill()
    assert frozen.score().judgements["H1"].standing.labels == ["changed after results"]


def test_the_launch_record_of_start_run_is_there_when_the_block_begins(frozen):
    with start_run("demo", "new", seed=1, root=frozen.root) as run:
        assert launched_arms(frozen) == ["new"]
        run.log(score=1)
    with start_run("demo", "new", seed=2, root=frozen.root) as run:
        run.log(score=1)
    assert launched_arms(frozen) == ["new"]


def test_nothing_is_on_record_that_did_not_start(frozen):
    frozen.prereg("run", "demo", "--minutes", "0", status=0)
    frozen.write(RUNNER, "import no_such_library\n")
    frozen.prereg("run", "demo", status=10)
    frozen.write(RUNNER, "import os; os.abort()\n")
    assert "cannot be loaded: its process died of SIGABRT" in frozen.prereg("run", "demo", status=10).text
    assert launched_arms(frozen) == []
    frozen.write(RUNNER, "import pytest_prereg\ndef run(run):\n    raise pytest_prereg.Paused\n")
    frozen.prereg("run", "demo", status=0)
    assert launched_arms(frozen) == ["base"]


def test_start_run_says_what_it_found_and_what_it_edited(frozen, capsys):
    frozen.commit()
    frozen.git("switch", "-qc", "first-try")
    frozen.fill()
    frozen.commit()
    frozen.git("switch", "-q", "main")
    frozen.write("experiments/demo/.gitignore", "/runs\n")
    frozen.fill()
    said = capsys.readouterr().err
    assert said.count("(on the branch first-try)") == said.count("Edited experiments/demo/.gitignore") == 1


def test_one_job_of_an_array_finds_its_run_on_another_branch(frozen):
    frozen.prereg("run", "demo", "--index", "0", status=0)
    frozen.commit()
    frozen.git("switch", "-qc", "first-try")
    frozen.prereg("run", "demo", "--index", "1", status=0)
    frozen.commit()
    frozen.git("switch", "-q", "main")
    assert "on the branch first-try" in frozen.prereg("run", "demo", "--index", "1", status=0).text


def test_a_rehearsal_cannot_have_a_registered_item(lab):
    plan = (lab.root / PLAN).read_text().replace("seeds: [1, 2, 3]", "items: [cat, dog]")
    lab.write(PLAN, plan + "    rehearsal: {items: [dog], settings: {rate: 1}}\n")
    assert "registered items 'dog'" in lab.prereg("run", "demo", "--rehearse", status=10).text
    rehearsal = start_run("demo", "new", item="dog", runs="rehearsal", root=lab.root)
    with pytest.raises(PreregError, match="registered items 'dog'"), rehearsal:
        pytest.fail("the loop ran")


def test_a_resumed_run_keeps_the_plan_that_it_began_under(frozen, stored):
    pause = """
    if (run.arm, run.seed) == ("base", 1) and not (run.scratch / "state").exists():
        (run.scratch / "state").touch()
        raise __import__("pytest_prereg").Paused
    return"""
    frozen.edit(RUNNER, "    return", pause)
    frozen.prereg("run", "demo", status=0)
    frozen.edit(PLAN, "floor: 0.35", "floor: 0.3")
    frozen.prereg("amend", "demo", "--reason", "a lower floor", status=0)
    frozen.prereg("run", "demo", status=0)
    freeze, amendment = Project(frozen.root).study("demo").ledger.versions
    runs = stored(frozen).runs
    assert [runs[arm, 1, ()].manifest["ledger"] for arm in ("base", "other")] == [freeze.id, amendment.id]


def test_the_jobs_of_an_array_share_one_launch_record(frozen, launch):
    frozen.commit()
    jobs = [launch(frozen, "-m", "pytest_prereg", "run", "demo", "--index", index) for index in "012"]
    assert [job.wait() for job in jobs] == [0, 0, 0]
    [record] = Project(frozen.root).study("demo").launch_records.values()
    assert record["elsewhere"] == []
