"""`start_run`, for people who keep their own training loop."""

import pickle

import numpy as np
import pytest

from pytest_prereg import PreregError, Project, missing_runs, start_run
from pytest_prereg.storage.cells import decode

PLAN = "hypotheses.yaml"
SCRIPT = """
import sys
from pytest_prereg import start_run

with start_run("demo", sys.argv[1], seed=int(sys.argv[2])) as run:
    run.log(score=run.settings["level"])
"""


def begin(lab, arm="new", seed=1):
    return start_run("demo", arm, seed=seed, root=lab.root)


def attempts(lab):
    return Project(lab.root).study("demo").run_set().attempts


def test_numpy_and_torch_scalars_are_taken_as_they_come(lab):
    import torch

    lab.edit(PLAN, "[score]}", "[score, time]}\n      curve: {keys: {step: number}, values: [loss]}")
    lab.prereg("freeze", "demo", status=0)
    with begin(lab, seed=np.int64(1)) as run:
        loss = torch.tensor(1.0, requires_grad=True) * 2
        for step in np.arange(2):
            run.log("curve", step=step, loss=loss)
            loss /= 2  # in place: what was logged must not move
        run.log("curve", step=torch.arange(2, 4), loss=torch.tensor([0.5, 0.25], dtype=torch.bfloat16))
        run.log(score=np.float32(0.75))
        run.log(time=torch.tensor([3]))
    [stored] = attempts(lab)
    assert stored.tables == {
        "runs": b"score,time\n0.75,3\n",
        "curve": b"step,loss\n0,2\n1,1\n2,0.5\n3,0.25\n",
    }
    assert (stored.manifest["standing"], stored.manifest["versions"]["torch"]) == (
        "confirmatory",
        torch.__version__,
    )


def test_the_freeze_is_checked_before_the_loop_starts(lab):
    with pytest.raises(PreregError, match="is not frozen"), begin(lab):
        pytest.fail("the loop ran")
    lab.prereg("freeze", "demo", status=0)
    lab.edit(PLAN, "floor: 0.35", "floor: 0.1")
    with pytest.raises(PreregError, match="drifted"), begin(lab):
        pytest.fail("the loop ran")
    assert not attempts(lab)


def test_a_finished_run_is_never_replaced(finished):
    with pytest.raises(PreregError, match="prereg retract demo"), begin(finished):
        pytest.fail("the loop ran")


def test_outputs_that_do_not_fit_are_kept(frozen):
    with pytest.raises(PreregError, match="Did you mean 'score'"), begin(frozen) as run:
        run.log(scroe=0.5)
    assert attempts(frozen)[0].failed
    assert pickle.loads((run.scratch / "outputs.pickle").read_bytes()) == {"runs": [{"scroe": 0.5}]}


def test_logging_a_result_twice_is_refused(frozen):
    with pytest.raises(PreregError, match="has 2 rows"), begin(frozen) as run:
        run.log(score=0.5)
        run.log(score=0.9)


def test_the_calling_script_is_the_runner(frozen):
    frozen.write("train.py", SCRIPT)
    assert frozen.python("train.py", "new", "1").status == 0
    frozen.edit("train.py", '["level"]', '["level"] * 2')
    refusal = frozen.python("train.py", "new", "2")
    assert refusal.status == 1 and "earlier runs of confirmatory: train.py." in refusal.text
    assert len(attempts(frozen)) == 1


def test_a_script_counts_the_modules_beside_it_as_they_were_when_it_began(frozen):
    loop = """
    from pathlib import Path
    import model
    from pytest_prereg import missing_runs, start_run

    for arm, seed in missing_runs("demo")[:2]:
        with start_run("demo", arm, seed=seed) as run:
            run.log(score=model.SCORE)
        Path(model.__file__).write_text("SCORE = 0.25")
    """
    for path, text in {"__init__.py": "", "model.py": "SCORE = 1", "train.py": loop}.items():
        frozen.write(f"experiments/{path}", text)
    assert frozen.python("experiments/train.py").status == 0
    assert [run.tables["runs"] for run in attempts(frozen)] == [b"score\n1\n"] * 2
    assert len({run.manifest["code"]["experiments/model.py"] for run in attempts(frozen)}) == 1
    assert "confirmatory: experiments/model.py." in frozen.python("experiments/train.py").text


def test_settings_come_in_one_order_whatever_the_plans(lab):
    lab.edit(PLAN, "{rate: 0.1}", "{rate: 0.1, grid: {b: 1, a: 2}}")
    lab.prereg("freeze", "demo", status=0)
    with begin(lab) as run:
        assert [*run.settings, *run.settings["grid"]] == ["grid", "level", "rate", "a", "b"]
        run.log(score=1)


def test_the_columns_of_one_step_may_come_in_several_calls(lab):
    lab.edit(PLAN, "[score]}", "[score]}\n      curve: {keys: {step: number}, values: [loss, accuracy]}")
    lab.prereg("freeze", "demo", status=0)
    with begin(lab) as run:
        for step in range(2):
            run.log("curve", step=step, loss=2 - step)
        run.log("curve", step=np.arange(2.0), accuracy=[0.5, 0.75])
        run.log(score=1)
    assert attempts(lab)[0].tables["curve"] == b"step,loss,accuracy\n0,2,0.5\n1,1,0.75\n"


def test_columns_that_the_plan_lacks_are_ignored_with_a_note(frozen, capsys):
    with begin(frozen) as run:
        run.log(score=1, optimiser="adam")
    assert attempts(frozen)[0].tables == {"runs": b"score\n1\n"}
    assert "does not list: the column 'optimiser' of runs" in capsys.readouterr().err


def test_a_run_that_an_import_has_stored_is_refused(lab):
    lab.append(PLAN, "    sets: {pilot: {standing: retrospective, seeds: [7]}}\n")
    lab.write("old/runs.csv", "arm,seed,score\nnew,7,0.5\n")
    lab.prereg("import", "demo", "old", "--as", "pilot", status=0)
    again = start_run("demo", "new", seed=7, runs="pilot", root=lab.root)
    with pytest.raises(PreregError, match="new seed 7 is finished"), again:
        pytest.fail("the loop ran")


def test_a_plan_that_drifts_in_the_middle_of_a_loop_stops_it(frozen):
    with begin(frozen) as run:
        run.log(score=1)
    frozen.edit("prereg/helpers.py", '"new", "base"', '"base", "new"')
    with pytest.raises(PreregError, match="drifted"), begin(frozen, seed=2):
        pytest.fail("the loop ran")


def test_the_list_of_missing_runs_is_a_list(frozen):
    missing = missing_runs("demo", root=frozen.root)
    assert missing[:2] == [("base", 1), ("base", 2)] and len(missing) == 9
    first_loop = list(missing)
    frozen.fill()
    assert list(missing) == first_loop == pickle.loads(pickle.dumps(missing))


def test_names_that_windows_or_a_spreadsheet_would_misread_are_safe(lab):
    lab.edit(PLAN, "    outputs:", "      aux: {seeds: [1]}\n      CON: {seeds: [1]}\n    outputs:")
    lab.edit(PLAN, "[score]}", "[score]}\n      words: {keys: {word: text}, values: [n], arms: [aux, CON]}")
    lab.prereg("freeze", "demo", status=0)
    words = ["'quoted", "=HYPERLINK(1)"]
    for arm in ("aux", "CON"):
        with begin(lab, arm) as run:
            run.log(score=1)
            run.log("words", word=words, n=-1)
    assert sorted(run.path.split("/")[-2] for run in attempts(lab)) == ["aux_.1", "con_.1"]
    for run in attempts(lab):
        assert run.tables["words"] == b"word,n\n''quoted,-1\n'=HYPERLINK(1),-1\n"
        assert list(decode(run.tables["words"], run.manifest["tables"]["words"])["word"]) == words


def test_a_block_that_is_stopped_after_its_result_keeps_that_result(frozen):
    with pytest.raises(KeyboardInterrupt), begin(frozen) as run:
        run.log(score=0.5)
        raise KeyboardInterrupt
    [stopped] = attempts(frozen)
    assert (stopped.manifest["error"], stopped.tables) == ("stopped", {"runs": b"score\n0.5\n"})


@pytest.mark.parametrize("crashes", [True, False])
def test_a_result_is_kept_though_another_table_is_missing(lab, crashes):
    curve = "values: [score]}\n      curve: {keys: {step: number}, values: [loss]"
    lab.edit("hypotheses.yaml", "values: [score]", curve)
    lab.prereg("freeze", "demo", status=0)
    with pytest.raises(OSError if crashes else PreregError), begin(lab) as run:
        run.log(score=0.5)
        if crashes:
            raise OSError
    [failed] = attempts(lab)
    assert failed.failed and failed.tables == {"runs": b"score\n0.5\n"}
