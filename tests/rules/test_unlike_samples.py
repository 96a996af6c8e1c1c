"""Figures that join samples of different kinds, or of different rows, do not pass for more than they are."""

import json

import pandas as pd
import pytest
from statsmodels.stats.proportion import proportion_confint

from pytest_prereg import load

SCORES = [0.70, 0.71, 0.69, 0.70, 0.705]


@pytest.fixture(scope="module")
def study(new_lab, tmp_path_factory):
    """Arm a always succeeds, and has every answer right. Its seed 3 lacks the last two questions."""
    lab = new_lab(tmp_path_factory.mktemp("unlike"))
    plan = {
        "frozen": ["prereg/test_demo.py"],
        "seeds": {"first": 0, "last": 4},
        "arms": {"a": {}, "b": {}},
        "outputs": {
            "runs": {"values": ["ok", "score"]},
            "answers": {"keys": {"question": "number"}, "values": ["right"]},
        },
        "hypotheses": {"H1": {"kind": "hypothesis", "claim": "A claim."}},
    }
    lab.write("hypotheses.yaml", json.dumps({"studies": {"demo": plan}}))
    write_rule(lab, "runs.mean('ok', 'a') > 0")
    runs = {"arm": [*"aaaaabbbbb"], "seed": [*range(5)] * 2, "ok": 1, "score": [1] * 5 + SCORES}
    answers = [
        {"arm": arm, "seed": seed, "question": question, "right": int(arm == "a" or question < seed)}
        for arm in "ab"
        for seed in range(5)
        for question in range(4 if (arm, seed) == ("a", 3) else 6)
    ]
    lab.write("tables/runs.csv", pd.DataFrame(runs).to_csv(index=False))
    lab.write("tables/answers.csv", pd.DataFrame(answers).to_csv(index=False))
    lab.prereg("import", "demo", "tables", "--as", "pilot", status=0)
    return lab


def write_rule(lab, claim):
    rule = f'@pytest.mark.prereg("demo", "H1")\ndef test_it(runs):\n    assert {claim}\n'
    lab.write("prereg/test_demo.py", f"import pytest\n{rule}")


def test_five_successes_do_not_beat_a_mean_of_seven_in_ten(study):
    runs = load("demo", runs="pilot", root=study.root)
    gain = runs.mean("ok", "a") - runs.mean("score", "b")
    lowest_rate, _ = proportion_confint(5, 5, method="beta")
    assert gain.interval().low.value == pytest.approx(lowest_rate - sum(SCORES) / 5, abs=0.001)
    assert not runs.mean("ok", "a").above(runs.mean("score", "b"))
    assert not runs.mean("score", "b").below(runs.mean(lambda runs, arm: runs.values("ok", arm) > 0, "a"))


def test_a_score_at_its_ceiling_is_no_proportion(study):
    assert load("demo", runs="pilot", root=study.root).compare("score", "a", "b").above(0.25)


@pytest.mark.parametrize(
    "claim, uneven",
    [
        ("runs.compare('right', 'a', 'b').above(0)", True),
        ("runs.compare('right', 'a', 'b', paired=True) > 0", True),
        ("stats.welch(runs, 'right', 'a', 'b', alternative='greater').p < 0.05", True),
        ("runs.where(question=[0, 1, 2, 3]).compare('right', 'a', 'b').above(0)", False),
        ("runs.over('question').compare('right', 'a', 'b').above(0)", False),
        ("runs.mean('right', 'b') < runs.mean('score', 'b')", False),
    ],
)
def test_means_over_different_rows_are_pointed_out(study, claim, uneven):
    write_rule(study, claim)
    study.append("prereg/test_demo.py", "from pytest_prereg import stats\n")
    entry = study.score("pilot").to_json()["hypotheses"]["H1"]
    remark = "its means of right are not over the same rows: one seed has 4 and another 6"
    assert (entry["verdict"], entry.get("remarks")) == ("pass", [remark] if uneven else None)
