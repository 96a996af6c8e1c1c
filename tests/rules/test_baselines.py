"""A rule that takes a number from the runs for exact, beside an interval, is not frozen."""

import pytest

from pytest_prereg import Project
from pytest_prereg.scoring.tryout import objections

START = """\
from pytest_prereg import stats
a, b, bound = runs.mean('score', 'a'), runs.mean('score', 'b'), params.bound
def share(runs, arm):
    return runs.values('score', arm) / runs.values('score', 'b').mean()
def lead(runs, arm):
    return runs.values('score', arm)[[0, 1, 2, 0, 1]] - runs.values('score', 'b')[[0, 1, 2, 0, 1]]
"""


@pytest.mark.parametrize(
    ("claim", "refused"),
    [
        ("a.above(b.value)", True),
        ("a.above(runs.values('score', 'b').mean() + bound)", True),
        ("(a - b.value).above(bound)", True),
        ("a.interval().low > b", True),
        ("runs.mean(share, 'a').above(1)", True),
        ("stats.one_sample(runs, 'score', 'a', null=b.value, alternative='greater').p < bound", True),
        ("runs.where(step=9).mean('loss', 'a').below(runs.where(step=0).mean('loss', 'a').value)", True),
        ("a.above(b)", False),
        ("a > b.value", False),
        ("a.interval().low > b.interval().high", False),
        ("runs.mean(lead, 'a').above(bound)", False),
        ("stats.best([a, b], best='highest').interval().low > bound", False),
        ("stats.worst([a, b], best='highest').above(bound)", False),
        ("stats.bootstrap(runs, 'score', 'a', 'b').low > bound", False),
        ("runs.mean(stats.slope('loss', along='step'), 'a').above(bound)", False),
        ("b > -1 and a.above(bound)", False),
    ],
)
def test_a_baseline_that_is_taken_for_exact(bench, claim, refused):
    bench.write(f"{START}assert {claim}")
    found = objections(Project(bench.lab.root).study("demo"), "H1")
    assert ["as if that had no error" in objection for objection in found] == [True] * refused


@pytest.mark.parametrize("column", ["y", "x", "acc", "loss", "f1", "reward"])
def test_whatever_the_column_is_called(lab, column):
    plan = (lab.root / "hypotheses.yaml").read_text()
    lab.write(
        "hypotheses.yaml", plan.replace("[score]", f"[{column}]").replace("[1, 2, 3]", str([*range(40)]))
    )
    null = f"runs.values('{column}', 'base').mean() + params.floor"
    claim = f"stats.one_sample(runs, '{column}', 'other', null={null}, alternative='greater').p < 0.025"
    lab.edit("prereg/test_demo.py", 'runs.mean("score", "other") > params.floor', claim)
    lab.edit("prereg/test_demo.py", "import pytest", "import pytest\nfrom pytest_prereg import stats")
    [objection] = objections(Project(lab.root).study("demo"), "H2")
    assert "as if that had no error" in objection
