"""What rules are written in, against figures worked out apart."""

import json
import math
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from pytest_prereg import Figure, PreregError
from pytest_prereg.display import verdict_table
from pytest_prereg.files import to_json
from pytest_prereg.scoring.results import set_json
from pytest_prereg.scoring.view import view_of

A, B = [0.50, 0.56, 0.59, 0.51, 0.59], [0.48, 0.55, 0.59]


def shown(score):
    return " ".join(" ".join(line.text for line in verdict_table.details(view_of(score))).split())


def test_the_seed_band_is_two_pooled_standard_errors(bench):
    difference = bench.runs().compare("score", "a", "b")
    assert difference.value == pytest.approx(0.01)
    assert difference.band.value == pytest.approx(2 * 0.01 / stats.ttest_ind(A, B).statistic)
    assert bench.runs().mean("score", "a").band.value == pytest.approx(2 * stats.sem(A))


def test_pairing_is_by_seed_and_not_by_place(bench):
    difference = bench.runs().compare("score", "a", "b", paired=True)
    assert difference.value == pytest.approx(0.01)
    assert difference.band.value == pytest.approx(2 * stats.sem([0.02, 0.01, 0.0]))
    with pytest.raises(PreregError, match="no seed in common"):
        bench.runs().compare("score", "a", "None", paired=True)


def test_ratios_and_arithmetic(bench):
    runs = bench.runs()
    assert runs.ratio("score", "b", "a").value == pytest.approx(0.54 / 0.55)
    mean = runs.mean("score", "a")
    scaled = 1 - 100 * mean
    assert (scaled.value, scaled.band.value) == pytest.approx((-54, 100 * mean.band.value))
    with pytest.raises(PreregError, match="has no seed band"):
        _ = (mean / runs.mean("score", "b")).band


def test_rows_within_a_unit_never_inflate_n(bench):
    runs = bench.runs()
    loss = runs.mean("loss", "b")
    assert loss.value == pytest.approx(0.54 + 500 + 24.5)
    assert loss.band.value == pytest.approx(2 * stats.sem(B))
    assert [len(rows) for rows in runs.rows("loss", "b")] == [100] * 3


def test_selections_from_a_keyed_table(bench):
    curve = bench.runs().table("curve")
    assert curve.where(split="train", step=[10, 20]).values("loss", "b") == pytest.approx(np.add(B, 15))
    grid = curve.values("loss", "b", by={"step": [7, 3], "split": ["train", "test"]})
    assert grid == pytest.approx(np.add.outer(B, [[7, 1007], [3, 1003]]))
    assert curve.levels("split", "b") == ("test", "train")
    assert curve.where(split="test").rows("step", "b")[0].tolist() == list(range(50))


def test_a_rule_cannot_change_what_the_next_one_reads(bench):
    with pytest.raises(ValueError, match="read-only"):
        bench.runs().values("score", "a")[0] = 1


@pytest.mark.parametrize(("op", "verdict"), [("<=", "pass"), ("<", "fail"), (">=", "pass"), (">", "fail")])
def test_rounding_decides_no_verdict(bench, op, verdict):
    assert 0.55 - 0.54 > 0.01
    for measured in ("runs.compare('score', 'a', 'b')", "runs.mean('score', 'a') - 0.54"):
        assert bench.judge(f"assert {measured} {op} params.bound").judgements["H1"].outcome.verdict == verdict


@given(st.integers(-(10**6), 10**6), st.integers(0, 100), st.integers(-1, 1), st.integers(0, 9))
def test_decimal_figures_compare_as_decimals(start, gap, excess, places):
    a, b, bound = (float(Decimal(n).scaleb(-places)) for n in (start + gap + excess, start, gap))
    difference = Figure("a", a) - Figure("b", b)
    assert (difference <= bound, difference < bound) == (excess <= 0, excess < 0)
    assert Figure("a", a).within(bound, of=b) == (abs(gap + excess) <= gap)


def test_tiny_figures_are_not_taken_for_ties():
    assert Figure("p", 2e-300) > 1e-300
    assert not Figure("p", 1e-20) <= 0


def test_one_seed_has_no_band_and_says_why(bench):
    score = bench.judge("assert runs.compare('score', 'a', 'None') > params.bound")
    assert score.judgements["H1"].outcome.verdict == "pass"
    assert "None has one seed" in shown(score)
    outcome = bench.judge("assert runs.compare('score', 'a', 'None').within_band()").judgements["H1"].outcome
    assert outcome.verdict == "incomplete"
    assert "None has one seed" in outcome.reason


def test_only_a_miss_by_more_than_the_noise_is_clear(bench):
    for bound, clear in ((0.02, False), (0.5, True)):
        verdict = bench.judge(f"assert runs.compare('score', 'a', 'b') > {bound}").judgements["H1"].verdict
        assert (verdict.missed, verdict.clear) == (True, clear)


def test_a_near_miss_shows_digits_enough(bench):
    assert "0.55 > 0.5500001" in shown(bench.judge("assert runs.mean('score', 'a') > 0.5500001"))


def test_an_allowed_infinity_is_read_back_and_reported(bench):
    assert bench.runs().values("entropy", "b").tolist() == [math.inf, 1, 1]
    score = bench.judge("assert runs.mean('entropy', 'b') > params.bound")
    assert "+inf > 0.01" in shown(score)
    entry = json.loads(to_json(set_json(view_of(score))), parse_constant=pytest.fail)["hypotheses"]["H1"]
    assert entry["criteria"][0]["checks"][0]["value"] == "+inf"


def test_a_decision_gives_its_option_and_why(bench):
    rule = "choice = decide('b' if runs.compare('score', 'a', 'b').within_band() else 'a', because='a tie')"
    score = bench.judge(f"{rule}\nassert choice == 'a'", entry="kind: decision, options: [a, b]")
    entry = set_json(view_of(score))["hypotheses"]["H1"]
    assert (entry["verdict"], entry["decision"], entry["criteria"][0]["met"]) == ("decided", "b", False)
    assert "why: a tie" in shown(score)


def test_a_miss_that_the_rule_catches_is_still_a_miss(bench):
    rule = "try:\n    assert runs.mean('score', 'a') > 1\nexcept AssertionError:\n    pass"
    assert bench.judge(rule).judgements["H1"].outcome.verdict == "fail"
