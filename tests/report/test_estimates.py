"""Estimates with their intervals, claims over other things than seeds, and arms by factor."""

import json

import numpy as np
import pytest
from scipy import stats

from pytest_prereg import start_run
from pytest_prereg.scoring.view import view_of
from tests.stored import pilot, rows_of, write_rule

DATA = ["iris", "wine", "digits", "cancer", "=1+1", "faces"]
ARMS, SEEDS = {"ours": 0.05, "forest": 0.0, "unread": 0.0}, [1, 2, 3]
RULES = {
    "H1": 'runs.over("data").compare("accuracy", "ours", "forest").above(0)',
    "H2": 'stats.wilcoxon(runs.over("data"), "accuracy", "ours", "forest", alternative="greater").p < 0.05',
    "H3": 'runs.where(data="wine").mean("accuracy", "ours") > 0.61',
    "H4": 'runs.where(data="iris").over("question", clusters="passage").mean("right", "ours").below(0.99)',
    "H5": 'not runs.where(data="wine").mean("accuracy", "ours").below(0.61)',
}
NOISE = np.random.default_rng(0).normal(0, 0.01, (len(ARMS), len(DATA), len(SEEDS)))


def accuracies(arm, data):
    return 0.5 + DATA.index(data) / 15 + ARMS[arm] + NOISE[list(ARMS).index(arm), DATA.index(data)]


@pytest.fixture(scope="module")
def benchmark(new_lab, tmp_path_factory):
    lab = new_lab(tmp_path_factory.mktemp("benchmark") / "project")
    answers = {"keys": {"passage": "number", "question": "number"}, "values": ["right"]}
    study = {
        "frozen": ["prereg/test_demo.py"],
        "seeds": SEEDS,
        "grid": {"data": DATA},
        "arms": {arm: {} for arm in ARMS},
        "outputs": {"runs": {"values": ["accuracy"]}, "answers": answers},
        "hypotheses": {name: {"kind": "hypothesis", "claim": "It holds."} for name in RULES},
    }
    lab.write("hypotheses.yaml", json.dumps({"studies": {"demo": study}}))
    lab.write("prereg/test_demo.py", "import pytest\nfrom pytest_prereg import stats\n")
    for name, rule in RULES.items():
        marker = f'@pytest.mark.prereg("demo", "{name}")'
        lab.append("prereg/test_demo.py", f"{marker}\ndef test_{name}(runs):\n    assert {rule}\n")
    lab.prereg("freeze", "demo", status=0)
    passages, questions = np.divmod(np.arange(24), 3)  # each passage numbers its questions from 0
    for arm, data in ((arm, data) for arm in ARMS for data in DATA):
        for seed, accuracy in zip(SEEDS, accuracies(arm, data), strict=True):
            with start_run("demo", arm, seed=seed, levels={"data": data}, root=lab.root) as run:
                run.log(accuracy=accuracy)
                run.log("answers", passage=passages, question=questions, right=(passages + questions) % 2)
    lab.prereg("report", "--out", "out", status=0)
    return lab.root / "out/report.html"


@pytest.fixture(scope="module")
def page(benchmark, visit):
    return visit(benchmark, unfolded=False)


def row(page, text):
    cells = page.locator("tbody tr:not(.verdicts *)", has_text=text).first.locator("td").all_inner_texts()
    return [" ".join(cell.split()) for cell in cells]


def interval(values):
    ends = stats.t.interval(0.95, len(values) - 1, np.mean(values), stats.sem(values))
    return "{:.4g} to {:.4g}".format(*ends)


@pytest.mark.parametrize("medium", [390, "Letter"])
def test_nothing_overflows_and_nothing_is_missing(benchmark, assert_whole, medium):
    assert_whole(benchmark, medium)


def test_a_row_has_its_estimate_interval_and_what_it_is_over(page):
    gains = [np.mean(accuracies("ours", data) - accuracies("forest", data)) for data in DATA]
    estimate = f"{np.mean(gains):.4g} (95%: {interval(gains)}) over 6 paired levels of data"
    assert row(page, "accuracy: ours - forest, over data")[1:] == [estimate, "wholly above 0", "yes"]
    assert row(page, "< 0.05")[1].endswith("over 6 paired levels of data")
    assert row(page, "below 0.99")[1].endswith("over 24 questions in 8 passages")


def test_a_plot_has_the_units_that_its_claim_is_over(page):
    alts = page.locator("svg.plot").evaluate_all("all => all.map(plot => plot.ariaLabel)")
    assert ["ours: 6 levels of data from" in alt for alt in alts] == [True, True, False, False, False, False]
    assert "ours: 24 questions from 0 to 1" in alts[-2]


def test_a_check_that_is_met_while_its_interval_crosses_the_bound_says_so(page):
    verdicts = page.locator(".verdicts td:nth-child(2)").all_inner_texts()[:5]
    assert ["weak" in verdict for verdict in verdicts] == [False, False, True, False, True]
    assert row(page, "> 0.61")[0].endswith("its interval crosses the bound")


def test_the_arms_that_the_rules_read_are_tabled_by_factor(page):
    table = page.locator("table", has_text="forest (n = 3)")
    assert table.locator("th").all_inner_texts() == ["data", "ours (n = 3)", "forest (n = 3)"]
    for data in DATA:
        values = [accuracies(arm, data) for arm in ("ours", "forest")]
        assert row(table, data) == [data, *(f"{np.mean(each):.4g} {interval(each)}" for each in values)]


def test_unscored_rows_and_a_statistic_are_told_as_they_are(lab, opened, shown):
    y = 1.0 * (np.arange(2 * 3 * 40).reshape(2, 3, 40) % 3 > 0)
    z = y.copy()
    z[0, 0, :2] = np.nan
    table = {"keys": {"question": "number"}, "values": {"y": "flag", "z": "flag"}, "missing": {"y": 0}}
    pilot(lab, rows_of(y=y, z=z), table)
    spread = "runs.over('question').mean(stats.of(np.std, 'y'), 'a') > 0"
    write_rule(lab, f"runs.over('question').compare('z', 'a', 'b') > -1 and {spread}")
    report = opened(lab.root, runs="pilot")
    [study] = report.studies
    [caveat] = view_of(lab.score("pilot")).entry("H1").caveats
    assert caveat.startswith("2 rows missing")
    assert "a missing y instead counts as 0" in report.texts()["registration.md"]
    blocks = report[study].entries("confirmatory").blocks
    folds = (block for block in blocks if getattr(block, "title", "").startswith("The values"))
    columns = {row[0] for fold in folds for row in fold.blocks[0].rows}
    assert columns and not any("std" in column for column in columns)
