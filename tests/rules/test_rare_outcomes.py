"""A few rare outcomes among zeros and ones make no method surer than the exact interval would be."""

from functools import partial

import numpy as np
import pytest
import scipy.stats

from benchmarks import intervals
from pytest_prereg import Incomplete, stats
from pytest_prereg.errors import RuleError
from pytest_prereg.plan.kinds import FLAG, GRADE, NUMBER


def questions(**arms):
    return intervals.runs_of(np.ones(arms["a"].shape[1], int), **arms).over("question")


def with_slips(slips, seeds=10, n=50):
    """Seeds × questions, with one wrong answer on each of some questions."""
    answers = np.ones((seeds, n))
    answers[0, :slips] = 0
    return answers


def wrong(runs, arm):
    return 1 - runs.values("x", arm)


@pytest.mark.parametrize("slips", [1, 2, 5, 10, 25])
def test_wrong_answers_do_not_raise_the_low_end(slips):
    lowest = scipy.stats.beta.ppf(0.025, 50, 1)  # of 50 questions that are always right
    runs = questions(a=with_slips(slips), b=with_slips(0))
    assert runs.mean("x", "b").interval().low.value == pytest.approx(lowest, abs=0.001)
    for figure in (runs.mean("x", "a"), 1 - runs.mean(wrong, "a"), 1 + runs.compare("x", "a", "b")):
        assert lowest - 0.06 < figure.interval().low.value < lowest + 0.002


@pytest.mark.parametrize("keys", [["question"], ["seed", "question"]])
@pytest.mark.parametrize(("shift", "factor"), [(0, 100), (-1 / 3, 4 / 3), (1, -1)])
def test_a_function_that_rescales_flags_keeps_their_caution_and_their_range(keys, shift, factor):
    runs = intervals.runs_of(np.ones(50, int), a=with_slips(3)).over(*keys)
    rescaled = (runs.mean(lambda runs, arm: shift + factor * runs.values("x", arm), "a") - shift) / factor
    low, high = (end.value for end in rescaled.interval())
    assert low == pytest.approx(runs.mean("x", "a").interval().low.value) and high <= 1 + 1e-12


def test_a_gain_that_no_question_has_lost_may_still_be_a_loss():
    runs = questions(a=with_slips(0, seeds=1), b=with_slips(1, seeds=1))
    gain = runs.mean(lambda runs, arm: runs.values("x", arm) - runs.values("x", "b"), "a")
    assert gain.interval().low.value == pytest.approx(
        runs.compare("x", "a", "b").interval().low.value, abs=0.01
    )


def test_a_function_need_not_be_defined_at_the_ends():
    answers = 1.0 * (np.arange(10)[:, None] < np.arange(2, 8))
    odds = questions(a=answers).mean(lambda runs, arm: np.log(runs.values("x", arm)), "a")
    expected = scipy.stats.ttest_1samp(np.log(answers.mean(axis=0)), 0).confidence_interval()
    assert [end.value for end in odds.interval()] == pytest.approx(expected)


def test_a_passage_may_fail_as_a_whole():
    runs = intervals.runs_of(np.full(50, 5), a=with_slips(10, n=250)).over("question", clusters="passage")
    assert runs.mean("x", "a").interval().low < scipy.stats.beta.ppf(0.025, 50, 1)


def test_many_slips_do_not_outvote_a_question_that_may_always_fail():
    runs = questions(a=with_slips(0), b=with_slips(10))
    assert not runs.compare("x", "a", "b").above(0)
    for test in (stats.mcnemar, partial(stats.permutation, paired=True)):
        with pytest.raises(Incomplete, match="differ too seldom"):
            test(runs, "x", "a", "b", alternative="greater")


def test_the_low_end_is_gaffkes():
    answers = with_slips(10)
    weights = np.random.default_rng(0).dirichlet(np.ones(51), 100_000)
    expected = np.quantile(weights @ [*answers.mean(axis=0), 0], 0.025)
    assert questions(a=answers).mean("x", "a").interval().low.value == pytest.approx(expected, abs=0.002)


def test_pass_at_k_is_a_proportion():
    answers = with_slips(0, seeds=5, n=30)
    answers[:2, 0] = 0
    low, high = questions(a=answers).mean(stats.pass_at("x", k=2), "a").interval()
    assert 0.87 < low.value < scipy.stats.beta.ppf(0.025, 30, 1) + 0.002 and high.value <= 1


def test_pairs_that_are_all_won_are_as_sure_as_a_proportion(runs_of):
    low = runs_of(a=[1] * 6, b=[0] * 6).compare("x", "a", "b").interval().low
    assert low.value == pytest.approx(2 * scipy.stats.beta.ppf(0.025, 6, 1) - 1, abs=0.005)


def test_a_function_that_subtracts_flags_needs_more_than_one_win(runs_of):
    runs = runs_of(a=[1] * 51 + [0] * 49, b=[1] * 50 + [0] * 50)
    assert not runs.mean(lambda runs, arm: runs.values("x", arm) - runs.values("x", "b"), "a").above(0)


@pytest.mark.parametrize("n", [6, 8, 10, 14])
def test_no_chances_of_winning_and_losing_a_pair_pass_a_false_claim_often(runs_of, n):
    counts = [(won, lost, n - won - lost) for won in range(n + 1) for lost in range(n + 1 - won)]
    pairs = (runs_of(a=np.arange(n) < won, b=np.arange(n) >= n - lost) for won, lost, _ in counts)
    lows = np.array([runs.compare("x", "a", "b").ends()[0] for runs in pairs])
    chances = [(p / 25, q / 25, 1 - p / 25 - q / 25) for p in range(1, 24) for q in range(1, 25 - p)]
    assert max(scipy.stats.multinomial.pmf(counts, n, p) @ (lows > p[0] - p[1]) for p in chances) < 0.04


ONE_LOSS = {"a": [1] * 79 + [0] * 21, "b": [1] * 80 + [0] * 20}


NAMED = {
    "paired": lambda runs: stats.paired(runs, "x", "a", "b", alternative="less").p,
    "welch": lambda runs: stats.welch(runs, "x", "a", "b", alternative="less").p,
    "tost": lambda runs: stats.tost(runs, "x", "a", "b", margin=0.03, paired=True),
    "bca": lambda runs: stats.bootstrap(runs, "x", "a", "b", paired=True, method="bca").low,
    "one sample": lambda runs: stats.one_sample(runs, "x", "a", null=0.5, alternative="less").p,
    "one bca": lambda runs: stats.bootstrap(runs, "x", "a", method="bca").low,
}


@pytest.mark.parametrize("name", NAMED)
def test_a_named_test_is_refused_on_flags_and_names_the_right_one(runs_of, name):
    right = {"welch": "stats.permutation", "one sample": "runs.mean", "one bca": "runs.mean"}
    with pytest.raises(RuleError, match=right.get(name, "stats.mcnemar")):
        NAMED[name](runs_of(FLAG, **ONE_LOSS))
    NAMED[name](runs_of(NUMBER, **ONE_LOSS))


@pytest.mark.parametrize("name", sorted(NAMED.keys() - {"welch"}))
@pytest.mark.parametrize("kind", [None, GRADE])
def test_nor_does_it_answer_where_few_trials_differ(runs_of, name, kind):
    with pytest.raises((Incomplete, RuleError), match=r"Use `runs\."):
        NAMED[name](runs_of(kind, **ONE_LOSS))


@pytest.mark.parametrize("kind", [None, GRADE])
def test_where_many_differ_it_gives_what_scipy_gives(runs_of, kind):
    a, b = np.random.default_rng(0).integers(0, 3, (2, 60)) / 2
    p = NAMED["paired"](runs_of(kind, a=a, b=b))
    assert p.value == pytest.approx(scipy.stats.ttest_rel(a, b, alternative="less").pvalue)


def test_mcnemar_is_refused_on_what_is_no_flag(runs_of):
    with pytest.raises(RuleError, match=r"stats\.wilcoxon"):
        stats.mcnemar(runs_of(GRADE, **ONE_LOSS), "x", "a", "b")


@pytest.mark.parametrize(
    "name",
    [
        "0.03 of 50 questions",
        "0.03 of 50 passages",
        "mostly tied",
        "6 pairs",
        "converged, 10",
        "a sum, 5",
        "a square",
    ],
)
def test_false_claims_seldom_pass(name):
    cases = [case for case in intervals.cases() if name in case[0]]
    assert cases
    for case in cases:
        above, below, power = intervals.rates(case, 300)
        assert max(above, below) <= 0.035 and power > 0.15, case[0]
