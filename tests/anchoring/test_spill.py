"""The entry P3: its rules, its exhibit, and the manual's account of it, against the committed runs."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from experiments.anchoring.figures import spill_by_token
from pytest_prereg import Project, load
from pytest_prereg.report import Sheet, canvas
from pytest_prereg.rules.data import Data
from pytest_prereg.scoring.verdicts import score

ROOT = Path(__file__).parents[2]
SETS = ["confirmatory", "pilot", "reference"]
SYNTAX = {1: "?", 3: "=", 5: ",", 23: "line break"}


@pytest.fixture(scope="module")
def study():
    return Project(ROOT).study("anchoring")


def one_row_a_run(name):
    runs = load("anchoring", runs=name, root=ROOT)
    embeddings = runs.where(slice=0, role=list(SYNTAX)).frame("alignment")
    embeddings = embeddings.pivot(index=["arm", "seed"], columns="role", values="difference").rename(
        columns=SYNTAX
    )
    edits = runs.where(site="every-position", operator="projection", dose=1).frame("edits")
    falls = edits.assign(fall=edits.eem_clean - edits.eem_edited).pivot(
        index=["arm", "seed"], columns="op", values="fall"
    )
    others = falls.drop(columns="difference")
    columns = {
        "on_axis": (embeddings > 0.5).sum(axis=1),
        "token": embeddings.idxmax(axis=1),
        "target": falls.difference,
        "worst": others.max(axis=1),
        "worst_net": (others - others.loc["control"].mean()).max(axis=1),
    }
    return pd.DataFrame(columns).dropna().reset_index().assign(set=name)


@pytest.fixture(scope="module")
def edited():
    return pd.concat(map(one_row_a_run, SETS), ignore_index=True)


@pytest.fixture(scope="module")
def candidates(edited):
    return edited[edited.arm.isin(["anchor-whole", "anchor-hinge"])]


def groups(runs):
    return runs[runs.token == "line break"], runs[runs.token.isin([",", "?"])]


def test_the_manuals_figures_are_those_of_the_committed_runs(edited, candidates):
    assert set(candidates.on_axis) == {1} and "=" not in set(candidates.token)
    expected = []
    for name, runs in [*candidates.groupby("set"), ("pooled", candidates)]:
        cells = [f"{len(group)} | {group.worst.median():.3f}" for group in groups(runs)]
        expected.append(f"| {name} | {' | '.join(cells)} |")
    line_break, others = groups(candidates)
    no_emb = edited[edited.arm == "anchor-no-emb"]
    assert set(no_emb.on_axis) == {0}
    (failed_anchor,) = line_break.query("set == 'pilot' and seed == 904").target
    expected += [
        f"{(line_break.worst_net <= 0.02).sum()} of the {len(line_break)} runs with the line break stay",
        f"and {(others.worst_net <= 0.02).sum()} of the other {len(others)} do",
        f"reaches {line_break.worst.max():.2f} with the line break",
        f"as low as {others.worst.min():.2f} with another token",
        f"The {len(no_emb)} runs of anchor-no-emb",
        f"worst falls of {no_emb.worst.min():.2f} to {no_emb.worst.max():.2f}",
        f"takes only {failed_anchor:.2f} off `difference`",
    ]
    page = " ".join((ROOT / "docs/studies/anchoring.md").read_text(encoding="utf-8").split())
    assert [text for text in expected if text not in page] == []


@pytest.mark.parametrize("name", SETS)
def test_the_rule_compares_the_two_groups_medians(study, candidates, name):
    _, comparison = study.rules.evaluate("P3", Data(study.run_set(name)))
    medians = [group.worst.median() for group in groups(candidates[candidates.set == name])]
    check = comparison.trace.checks[-1]
    assert [check.value, check.bound] == pytest.approx(medians)


@pytest.mark.parametrize(
    ("change", "states"),
    [
        pytest.param(lambda tokens: tokens, ["met", "met"], id="as stored"),
        pytest.param(lambda tokens: tokens[:, ::-1], ["met", "missed"], id="comma and line break swapped"),
        pytest.param(lambda tokens: 0 * tokens + [1, 0, 0, 0], ["met", "missed"], id="always the line break"),
        pytest.param(lambda tokens: 0.4 * tokens, ["missed", "met"], id="no token on the axis"),
        pytest.param(lambda tokens: np.add(tokens, [0, 0, 0.6, 0]), ["missed", "met"], id="two on the axis"),
    ],
)
def test_each_criterion_can_miss(study, change, states):
    class Altered(Data):
        def values(self, query):
            values = super().values(query)
            return change(values) if query.column == "difference" else values

    assert [result.state for result in study.rules.evaluate("P3", Altered(study.run_set()))] == states


def test_the_exhibit_draws_each_run_in_its_tokens_row(study, candidates):
    sheet = Sheet(score(study))
    with canvas.styled():
        spill_by_token.draw(sheet)
    (axes,) = sheet._panels[0][0].axes
    signs = {"line break": "line break", "question mark": "?", "comma": ","}
    rows = [signs[label.get_text().partition("\n")[0]] for label in axes.get_yticklabels()]
    drawn = [
        (line.get_label(), rows[round(height)], fall)
        for line in axes.lines
        if line.get_label() in SETS
        for fall, height in line.get_xydata()
    ]
    assert sorted(drawn) == sorted(zip(candidates.set, candidates.token, candidates.worst, strict=True))
