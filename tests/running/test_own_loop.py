"""`start_run`, for people who keep their own training loop."""

import pickle

import numpy as np
import pytest

from pytest_prereg import PreregError, Project, start_run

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
    assert frozen.python("train.py", "new", "2").status == 0
    assert "the code changed partway" in frozen.prereg("verify", status=10).text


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
    for _ in range(2):
        assert frozen.python("experiments/train.py").status == 0
    made = {(run.manifest["runner"], run.tables["runs"]) for run in attempts(frozen)}
    assert (len(attempts(frozen)), len(made), len(dict(made))) == (4, 2, 2)


def test_settings_come_in_one_order_whatever_the_plans(lab):
    lab.edit(PLAN, "{rate: 0.1}", "{rate: 0.1, grid: {b: 1, a: 2}}")
    lab.prereg("freeze", "demo", status=0)
    with begin(lab) as run:
        assert [*run.settings, *run.settings["grid"]] == ["grid", "level", "rate", "a", "b"]
        run.log(score=1)
