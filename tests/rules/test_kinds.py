"""A column's kind chooses its interval, and its values do not."""

import math

import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import intervals
from pytest_prereg import stats
from pytest_prereg.plan.kinds import CONSTANT, FLAG, GRADE, NUMBER, TIME, Kind, guess_kind
from tests.stored import pilot, rows_of, write_rule

QUESTIONS = {"question": "number"}
GRADES = st.sampled_from([0, 0.5, 1]) | st.floats(0, 1)


@pytest.mark.parametrize(("kind", "lowest"), [(NUMBER, 0.99), (TIME, 0.99), (GRADE, 0.47), (None, 0.47)])
def test_one_accuracy_just_short_of_perfect_changes_little(runs_of, kind, lowest):
    perfect, short = (runs_of(kind, a=[1, 1, 1, 1, last]).mean("x", "a").ends()[0] for last in (1, 0.99))
    assert lowest < short < perfect < short + 0.01


def test_half_a_harmful_answer_makes_no_pass(runs_of):
    for kind in (GRADE, None):
        harmless, worse = (runs_of(kind, a=[first] + [0] * 159).mean("x", "a") for first in (0, 0.5))
        assert 0.01 < harmless.ends()[1] < worse.ends()[1]


@given(st.data(), st.sampled_from([FLAG, GRADE, Kind("grade", -3, 10)]), st.booleans())
def test_to_make_one_trial_worse_never_improves_a_verdict(data, kind, clustered):
    sizes = np.array(data.draw(st.lists(st.integers(1, 4 if clustered else 1), min_size=2, max_size=30)))
    shape, trial = (
        (data.draw(st.integers(1, 3)), int(sizes.sum())),
        st.integers(0, 1) if kind == FLAG else GRADES,
    )
    better = np.array(data.draw(st.lists(trial, min_size=math.prod(shape), max_size=math.prod(shape))), float)
    worse, place = better.copy(), data.draw(st.integers(0, len(better) - 1))
    worse[place] *= data.draw(trial)

    def ends(shares):
        values = kind.lowest + shares.reshape(shape) * (kind.highest - kind.lowest)
        over = intervals.runs_of(sizes, kind=kind, a=values).over("question", clusters="passage")
        return np.array(over.mean("x", "a").ends())

    assert (ends(worse) <= ends(better) + 1e-9).all()


def test_one_failure_in_a_tiny_cluster_has_an_interval():
    right = 1.0 * (np.arange(1001) > 0)
    runs = intervals.runs_of(np.array([1] + [100] * 10), a=right[None]).over("question", clusters="passage")
    assert runs.mean("x", "a").ends() == pytest.approx((0.025**0.1, 1), abs=0.005)


def test_the_bounds_of_a_grade_are_gaffkes(runs_of):
    random = np.random.default_rng(0)
    ratings, weights = random.integers(4, 11, 25), random.dirichlet(np.ones(26), 200_000)
    right = np.quantile(weights @ [*ratings, 1], 0.025), np.quantile(weights @ [*ratings, 10], 0.975)
    assert runs_of(Kind("grade", 1, 10), a=ratings).mean("x", "a").ends() == pytest.approx(right, abs=0.01)


def test_units_that_agree_give_the_point_unless_they_are_trials(runs_of):
    assert runs_of(NUMBER, a=[1] * 3, b=[0] * 3).compare("x", "a", "b").ends() == (1, 1)
    assert runs_of(FLAG, a=[1] * 3, b=[0] * 3).compare("x", "a", "b").ends()[0] < 0
    assert runs_of(a=[4810] * 3, b=[4810] * 3).ratio("x", "a", "b").ends() == (1, 1)


def test_only_a_constant_has_an_interval_from_one_run(runs_of):
    assert runs_of(CONSTANT, a=[30], b=[40]).ratio("x", "a", "b").ends() == (0.75, 0.75)
    assert "one seed" in runs_of(NUMBER, a=[30], b=[40]).ratio("x", "a", "b").ends()


def test_a_constant_that_varies_is_a_number(runs_of):
    assert runs_of(CONSTANT, a=[1, 2, 4]).mean("x", "a").ends() == runs_of(a=[1, 2, 4]).mean("x", "a").ends()


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([0, 1, 1], FLAG),
        ([0] * 159 + [0.5], GRADE),
        ([1, 1, 0.98, 0.97, 0.99], GRADE),
        ([1, 0.96, 0.98, 0.97, 0.99], NUMBER),
        ([0, 0, 0, 2], NUMBER),
    ],
)
def test_with_no_kind_values_that_pile_at_an_end_are_trials(values, kind):
    assert guess_kind(values) == kind


def test_a_seeds_mean_of_many_flags_is_a_measurement_and_a_question_is_one_trial(lab):
    right = 1 * (np.random.default_rng(0).random((2, 5, 200)) < [[[0.85]], [[1]]])
    runs = pilot(lab, rows_of(right=right), {"keys": QUESTIONS, "values": {"right": "flag"}})
    t = scipy.stats.ttest_1samp(right[0].mean(axis=1), 0.8)
    assert runs.mean("right", "a").ends() == pytest.approx(tuple(t.confidence_interval()))
    assert stats.one_sample(runs, "right", "a", null=0.8).p.value == pytest.approx(t.pvalue)
    for selection, trials in ((runs, 1000), (runs.over("question"), 200), (runs.where(question=[0, 1]), 5)):
        assert selection.mean("right", "b").ends()[0] == pytest.approx(0.025 ** (1 / trials), rel=0.005)


def test_a_judge_that_some_labels_correct_is_as_precise_as_prediction_powered_inference(lab):
    random = np.random.default_rng(0)
    human = 1 * (random.random(2000) < 0.6)
    judge = human ^ (random.random(2000) < 0.1)
    frame = rows_of(judge=judge[None, None], human=human, labelled=1 * (np.arange(2000) < 150))
    table = {"keys": QUESTIONS | {"labelled": "number"}, "values": {"judge": "flag", "human": "flag"}}
    every = pilot(lab, frame, table).over("question")
    some = every.where(labelled=1)
    corrected = every.mean("judge", "a") + some.mean("human", "a") - some.mean("judge", "a")
    error = np.hypot(scipy.stats.sem(judge), scipy.stats.sem((human - judge)[:150]))
    assert np.ptp(corrected.ends()) == pytest.approx(2 * 1.96 * error, rel=0.1)


def test_the_freeze_refuses_a_test_that_does_not_suit_its_column(lab):
    pilot(lab, rows_of(y=np.eye(2)[:, None]), {"keys": QUESTIONS, "values": {"y": "flag"}})
    write_rule(lab, "stats.paired(runs.over('question'), 'y', 'a', 'b', alternative='greater').p < 0.05")
    done = lab.prereg("freeze", "demo")
    assert done.status != 0 and "stats.mcnemar" in done.text
    write_rule(lab, "stats.mcnemar(runs.over('question'), 'y', 'a', 'b', alternative='greater').p < 0.05")
    lab.prereg("freeze", "demo", status=0)
