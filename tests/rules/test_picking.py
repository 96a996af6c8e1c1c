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


ROWS = """\
from pytest_prereg import stats
def hard(steps, arm):
    return [step for step, value in zip(steps.units(arm), steps.values('loss', arm)) if value < 0.5]
def wrong(steps, arm):
    return [step for step, value in zip(steps.units(arm), steps.values('loss', arm)) if value == 0]
def won(runs):
    return [step for step in runs.levels('step', 'a') if runs.where(step=step).compare('loss', 'a', 'b') < 0]
def by_rows(runs, arm):
    test = runs.where(split='test')
    return np.array(test.levels('step', arm))[np.mean(test.rows('loss', arm), axis=0) < 0.5].tolist()
def hardest(steps, arm):
    return np.array(steps.units(arm))[np.argsort(steps.values('loss', arm))[:5]].tolist()
def curves(runs, arm, split='test'):
    return runs.where(split=split).values('loss', arm, by='step')
def pooled_best(runs, arm):
    return curves(runs, arm)[:, curves(runs, arm).mean(axis=0).argmin()]
def pooled_best_read_again(runs, arm):
    step = runs.levels('step', arm)[curves(runs, arm).mean(axis=0).argmin()]
    return runs.where(split='test', step=step).values('loss', arm)
def best_in_training(runs, arm):
    return curves(runs, arm)[:, curves(runs, arm, 'train').mean(axis=0).argmin()]
def own_best(runs, arm):
    return curves(runs, arm).min(axis=1)
def scaled(runs, arm):
    return runs.values('score', arm) / runs.values('score', arm).max()
"""


@pytest.mark.parametrize(
    ("claim", "refused"),
    [
        ("steps.where(step=hard(steps, 'b')).compare('loss', 'a', 'b').above(bound)", True),
        ("steps.where(step=wrong(steps, 'b')).compare('loss', 'a', 'b').above(bound)", True),
        ("runs.where(step=wrong(steps, 'b')).compare('loss', 'a', 'b').above(bound)", True),
        ("stats.tost(steps.where(step=wrong(steps, 'b')), 'loss', 'a', 'b', margin=1) < bound", True),
        ("runs.where(step=won(runs) or [0]).compare('loss', 'a', 'b').below(bound)", True),
        ("steps.where(step=wrong(steps, 'b')).compare(stats.pass_at('loss', k=2), 'a', 'b').above(0)", True),
        ("steps.where(step=by_rows(runs, 'b')).compare('loss', 'a', 'b').above(bound)", True),
        ("steps.where(step=hardest(steps, 'None')).compare('loss', 'a', 'b').above(bound)", False),
        ("runs.mean(pooled_best, 'a').below(bound)", True),
        ("runs.mean(pooled_best_read_again, 'a').below(bound)", True),
        ("steps.where(step=wrong(steps, 'None')).compare('loss', 'a', 'b').above(bound)", False),
        ("steps.where(step=wrong(steps, 'b')).mean('loss', 'a').above(bound)", False),
        ("steps.where(step=wrong(steps, 'b')).compare('loss', 'a', 'b') > bound", False),
        ("runs.mean(best_in_training, 'a').below(bound)", False),
        ("runs.mean(own_best, 'a').below(bound)", False),
        ("runs.mean(scaled, 'a').below(bound)", False),
        ("runs.compare(stats.slope('loss', along='step'), 'a', 'b').below(bound)", False),
        ("steps.compare(stats.pass_at('loss', k=2), 'a', 'b').above(bound)", False),
    ],
)
def test_picked_rows(bench, claim, refused):
    bench.write(
        f"steps, bound = runs.where(split='test').over('step'), params.bound\nassert {claim}", head=ROWS
    )
    found = objections(Project(bench.lab.root).study("demo"), "H1")
    assert ["a rule picks rows by loss" in objection for objection in found] == [True] * refused


def test_a_sort_by_an_arm_of_the_claim_is_a_pick(bench):
    claim = "steps.where(step=hardest(steps, 'b')).compare('loss', 'a', 'b').above(params.bound)"
    bench.write(f"steps = runs.over('step')\nassert {claim}", head=ROWS)
    assert objections(Project(bench.lab.root).study("demo"), "H1") == [f"H1: {PICKED}"]
