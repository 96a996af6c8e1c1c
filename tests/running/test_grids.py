"""A grid, by each way of making runs."""

import pytest

from pytest_prereg import PreregError, missing_runs, planned_runs, start_run

PLAN, RUNNER = "hypotheses.yaml", "experiments/demo.py"
SINGLY = 'def run(run):\n    return {"runs": {"score": run.settings["size"] + len(run.levels["data"])}}\n'
IN_PACKS = f"""
{SINGLY.replace("def run", "def one")}
@__import__("pytest_prereg").packed
def run(runs):
    return [(run, one(run)) for run in runs]
"""


@pytest.fixture
def grid(lab):
    lab.edit(PLAN, "    arms:", "    grid: {data: [iris, digits], size: [0.5, 1.0]}\n    arms:")
    lab.prereg("freeze", "demo", status=0)
    return lab


def assert_complete(run_set):
    assert len(run_set.attempts) == len(run_set.runs) == 36
    for key, run in run_set.runs.items():
        levels = dict(key.levels)
        assert float(run.tables["runs"].split()[1]) == levels["size"] + len(levels["data"])


@pytest.mark.parametrize("runner", [SINGLY, IN_PACKS], ids=["singly", "in packs"])
def test_prereg_run(grid, stored, runner):
    grid.write(RUNNER, runner)
    assert "Stored 6 runs" in grid.prereg("run", "demo", "--only", "new", "data=iris", status=0).text
    grid.prereg("run", "demo", "--jobs", "2", status=0)
    assert_complete(stored(grid))


def test_a_loop(grid, stored):
    for arm, seed, levels in missing_runs("demo", root=grid.root):
        with start_run("demo", arm, seed=seed, levels=levels, root=grid.root) as run:
            run.log(score=run.settings["size"] + len(run.levels["data"]))
    assert_complete(stored(grid))


def test_the_index_counts_the_planned_runs_whatever_is_finished(grid, stored, monkeypatch):
    grid.write(RUNNER, SINGLY)
    planned = planned_runs("demo", root=grid.root)
    for index in (0, 17):
        grid.prereg("run", "demo", "--index", index, status=0)
    assert "nothing to do" in grid.prereg("run", "demo", "--index", "17", status=0).text
    assert "from 0 to 35" in grid.prereg("run", "demo", "--index", "36", status=10).text
    assert [(arm, seed, dict(levels)) for arm, seed, levels in stored(grid).runs] == [planned[0], planned[17]]
    assert planned_runs("demo", root=grid.root) == planned
    monkeypatch.setenv("SLURM_ARRAY_TASK_ID", "5")
    with pytest.warns(UserWarning, match="planned_runs"):
        missing_runs("demo", root=grid.root)[5]


@pytest.mark.parametrize(
    ("levels", "message"),
    [(None, "a level for each factor"), ({"data": "irs", "size": 1}, "Did you mean 'iris'")],
)
def test_start_run_needs_levels_that_the_plan_has(grid, levels, message):
    with (
        pytest.raises(PreregError, match=message),
        start_run("demo", "new", seed=1, levels=levels, root=grid.root),
    ):
        pytest.fail("the loop ran")
