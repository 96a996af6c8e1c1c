"""A rule that picks its claim by the results is not frozen, and one that allows for the picking is."""

import pytest

from pytest_prereg import Project
from pytest_prereg.scoring.picking import PICKED
from pytest_prereg.scoring.tryout import objections

START = """\
from pytest_prereg import stats
means = {arm: runs.mean('score', arm) for arm in 'ab'}
ps = [stats.one_sample(runs, 'score', arm, alternative='greater').p for arm in 'ab']
note('top', max(means.values()))
bound = params.bound
"""


@pytest.mark.parametrize(
    ("body", "refused"),
    [
        ("assert max(means.values()).above(bound)", True),
        ("assert min(means.values()).above(bound)", True),
        ("assert means[max(means, key=lambda arm: means[arm].value)].above(bound)", True),
        ("assert runs.mean('loss', 'a').above(0)\nassert sorted(means.values())[-1].above(bound)", True),
        ("assert min(ps) < bound", True),
        ("assert max(ps) < bound", False),
        ("assert max(means.values()) > bound", False),
        ("assert stats.best(means, best='highest').above(bound)", False),
        ("assert all(mean.above(bound) for mean in means.values())", False),
        ("assert all(m.above(bound) for m in means.values())\nassert all(p < bound for p in ps)", False),
    ],
)
def test_a_picked_claim(bench, body, refused):
    bench.write(START + body)
    assert objections(Project(bench.lab.root).study("demo"), "H1") == ([f"H1: {PICKED}"] if refused else [])
