"""Figures that join samples of different kinds, or of different rows, do not pass for more than they are."""

import json

import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.proportion import proportion_confint

from pytest_prereg import load
from pytest_prereg.scoring.results import set_json
from pytest_prereg.scoring.view import view_of

SCORES = [0.70, 0.71, 0.69, 0.70, 0.705]


@pytest.fixture(scope="module")
def study(new_lab, tmp_path_factory):
    """Arm a always succeeds, and has every answer right. Its seed 3 lacks the last two questions.

    Arm c has as many questions as b, but one is another.
    """
    lab = new_lab(tmp_path_factory.mktemp("unlike"))
    plan = {
        "frozen": ["prereg/test_demo.py"],
        "seeds": {"first": 0, "last": 4},
        "arms": {"a": {}, "b": {}, "c": {}},
        "outputs": {
            "runs": {"values": ["ok", "score"]},
            "answers": {"keys": {"question": "number"}, "values": ["right"]},
        },
        "hypotheses": {"H1": {"kind": "hypothesis", "claim": "A claim."}},
    }
    lab.write("hypotheses.yaml", json.dumps({"studies": {"demo": plan}}))
    write_rule(lab, "runs.mean('ok', 'a') > 0")
    runs = {"arm": sorted("abc" * 5), "seed": [*range(5)] * 3, "ok": 1, "score": [1] * 5 + SCORES * 2}
    answers = [
        {
            "arm": arm,
            "seed": seed,
            "question": question + (arm == "c"),
            "right": int(arm == "a" or question < seed),
        }
        for arm in "abc"
        for seed in range(5)
        for question in range(4 if (arm, seed) == ("a", 3) else 6)
    ]
    lab.write("tables/runs.csv", pd.DataFrame(runs).to_csv(index=False))
    lab.write("tables/answers.csv", pd.DataFrame(answers).to_csv(index=False))
    lab.prereg("import", "demo", "tables", "--as", "pilot", status=0)
    return lab


def write_rule(lab, claim):
    rule = f'@pytest.mark.prereg("demo", "H1")\ndef test_it(runs):\n    assert {claim}\n'
    lab.write("prereg/test_demo.py", f"import pytest\nfrom pytest_prereg import stats\n{rule}")


def entry_of(lab, claim):
    write_rule(lab, claim)
    return set_json(view_of(lab.score("pilot")))["hypotheses"]["H1"]


def test_five_successes_do_not_beat_a_mean_of_seven_in_ten(study):
    runs = load("demo", runs="pilot", root=study.root)
    gain = runs.mean("ok", "a") - runs.mean("score", "b")
    lowest_rate, _ = proportion_confint(5, 5, method="beta")
    assert gain.interval().low.value == pytest.approx(lowest_rate - sum(SCORES) / 5, abs=0.001)
    assert not runs.mean("ok", "a").above(runs.mean("score", "b"))
    assert not runs.mean("score", "b").below(runs.mean(lambda runs, arm: runs.values("ok", arm) > 0, "a"))


def test_nor_do_they_when_both_columns_are_read_by_functions(study):
    runs = load("demo", runs="pilot", root=study.root)
    ok, score = (lambda runs, arm, column=column: runs.values(column, arm) for column in ("ok", "score"))
    assert not runs.mean(ok, "a").above(runs.mean(score, "b"))


def test_arms_are_compared_on_the_questions_that_both_have(study):
    gain = load("demo", runs="pilot", root=study.root).over("question").compare("right", "b", "c")
    assert (gain.basis.words, gain.value) == ("5 paired questions", pytest.approx(-0.16))


def test_a_seed_that_lacks_a_question_leaves_a_crossed_claim_incomplete(study):
    assert entry_of(study, "runs.over('seed', 'question').mean('right', 'a') > 0")["verdict"] == "incomplete"


def test_a_function_of_successes_in_a_row_keeps_their_caution(study):
    runs = load("demo", runs="pilot", root=study.root)
    low, _ = runs.mean(lambda runs, arm: runs.values("ok", arm) * runs.values("score", arm), "b").ends()
    assert low == pytest.approx(proportion_confint(5, 5, method="beta")[0] * np.mean(SCORES), abs=0.005)


def test_as_many_rows_with_other_keys_are_pointed_out(study):
    [remark] = entry_of(study, "runs.compare('right', 'b', 'c') > 0")["remarks"]
    assert remark.endswith("are not over the same rows: their keys differ")


def test_a_score_at_its_ceiling_is_no_proportion(study):
    assert load("demo", runs="pilot", root=study.root).compare("score", "a", "b").above(0.25)


@pytest.mark.parametrize(
    "claim, uneven",
    [
        ("runs.compare('right', 'a', 'b').above(0)", True),
        ("runs.compare('right', 'a', 'b', paired=True) > 0", True),
        ("stats.wilcoxon(runs, 'right', 'a', 'b', alternative='greater').p < 0.05", True),
        ("runs.compare(lambda runs, arm: runs.values('right', arm), 'a', 'b') > 0", True),
        ("runs.where(question=[0, 1, 2, 3]).compare('right', 'a', 'b').above(0)", False),
        ("runs.over('question').mean('right', 'b') > 0", False),
        ("runs.mean('right', 'b') < runs.mean('score', 'b')", False),
    ],
)
def test_means_over_different_rows_are_pointed_out(study, claim, uneven):
    entry = entry_of(study, claim)
    remark = "its means of right are not over the same rows: one seed has 4 and another 6"
    assert (entry["verdict"], entry.get("remarks")) == ("pass", [remark] if uneven else None)


def test_a_question_that_some_seeds_lack_is_pointed_out_over_questions(study):
    [remark] = entry_of(study, "runs.over('question').compare('right', 'a', 'b') > 0")["remarks"]
    assert remark.endswith("some runs of a lack a question that others have")


@pytest.mark.parametrize("over", ["'data'", "'seed', 'data'"])
@pytest.mark.parametrize(("arm", "uneven"), [("short", True), ("whole", False)])
def test_missing_questions_are_pointed_out_over_data_sets(lab, over, arm, uneven):
    plan = {
        "frozen": ["prereg/test_demo.py"],
        "seeds": [1, 2],
        "grid": {"data": ["small", "large"]},
        "arms": {"base": {}, "whole": {}, "short": {}},
        "outputs": {"answers": {"keys": {"question": "number"}, "values": ["right"]}},
        "hypotheses": {"H1": {"kind": "hypothesis", "claim": "A claim."}},
    }
    lab.write("hypotheses.yaml", json.dumps({"studies": {"demo": plan}}))
    answers = [
        {"arm": name, "seed": seed, "data": data, "question": question, "right": int(question < 3)}
        for name in plan["arms"]
        for seed in (1, 2)
        for data, size in (("small", 4), ("large", 7 if name == "short" else 9))
        for question in range(size)
    ]
    lab.write("tables/answers.csv", pd.DataFrame(answers).to_csv(index=False))
    lab.prereg("import", "demo", "tables", "--as", "pilot", status=0)
    remarks = entry_of(lab, f"runs.over({over}).compare('right', '{arm}', 'base') >= 0").get("remarks")
    how = "at one level of data, one seed has 7 and another 9"
    assert remarks == ([f"its means of right are not over the same rows: {how}"] if uneven else None)
