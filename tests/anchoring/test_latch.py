"""The manual's account of the latch study and of the anchoring replication, against the committed runs."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import t

from experiments.latch.figures import spill_by_arm
from prereg.test_latch import shift
from pytest_prereg import Project, load
from pytest_prereg.display.checks import firmness_text
from pytest_prereg.report import Sheet, canvas
from pytest_prereg.scoring.verdicts import score

ROOT = Path(__file__).parents[2]
WHOLE, HINGE, MASKED = "anchor-whole", "anchor-hinge", "hinge-masked"
TOKENS = {1: "`,` or `?`", 3: "`=`", 5: "`,` or `?`", 23: "line break"}


@pytest.fixture(scope="module")
def loaded():
    return load("latch", root=ROOT)


@pytest.fixture(scope="module")
def falls(loaded):
    """By arm and seed: the fall in eem under the projection at every position, for each dose and op."""
    edits = loaded.where(site="every-position", operator="projection").frame("edits")
    edits = edits.assign(fall=edits.eem_clean - edits.eem_edited)
    return edits.pivot(index=["arm", "seed"], columns=["dose", "op"], values="fall")


@pytest.fixture(scope="module")
def runs(loaded, falls):
    embeddings = loaded.where(slice=0, role=list(TOKENS)).frame("alignment")
    embeddings = embeddings.pivot(index=["arm", "seed"], columns="role", values="difference")
    columns = {
        "token": embeddings.idxmax(axis=1).map(TOKENS).where(embeddings.max(axis=1) > 0.5, "none"),
        "along_axis": embeddings.abs().max(axis=1) > 0.5,
        "worst": falls[1].drop(columns="difference").max(axis=1),
    }
    return pd.DataFrame(columns)


def interval(values):
    return t.interval(0.95, len(values) - 1, np.mean(values), np.std(values, ddof=1) / len(values) ** 0.5)


def in_words(low, value, high):
    return f"{value:.3f} ({low:.3f} to {high:.3f})".replace("-", "\N{MINUS SIGN}")


def mean_in_words(values):
    low, high = interval(values)
    return in_words(low, np.mean(values), high)


def absent(page, texts):
    words = " ".join((ROOT / "docs" / "studies" / page).read_text(encoding="utf-8").split())
    return [text for text in texts if text not in words]


def test_the_registered_figures(loaded, falls, runs):
    expected = [mean_in_words(runs.worst[HINGE] - runs.worst[MASKED])]
    for arm in (WHOLE, HINGE):
        groups = (
            runs.loc[arm].query("token == @token").worst.to_numpy() for token in (TOKENS[5], TOKENS[23])
        )
        expected.append(f"{in_words(*shift(*groups, 0.95))} on {arm}")
    net = falls.loc[MASKED] - falls.loc["control"]
    others = net.drop(columns="difference", level="op")
    assert (others.mean() < 0).sum() == 24
    nearer, further = sorted(high for _, values in others.items() if (high := interval(values)[1]) >= 0.02)
    _, dip = interval(net[0.75, "difference"] - net[1, "difference"])
    expected += [f"at {further:.5f} and {nearer:.5f}", f"ends at {dip:.4f}"]
    null = loaded.where(site="every-position", operator="projection", dose=1, op="difference")
    way = null.mean("eem_clean", MASKED) - null.mean("eem_null", MASKED)
    expected.append(f"null is {net[1, 'difference'].mean() / way.value:.3f}")
    record = Project(ROOT).study("latch").ledger.records[-1]
    for entry in record.body["entries"].values():
        verdict = "pass" if entry["verdict"] == "pass" else f"**{entry['verdict']}**"
        expected.append(f"| {verdict} | {firmness_text(entry['firmness'])} |")
    assert absent("latch.md", expected) == []


def test_the_figures_that_only_describe(falls, runs):
    expected = [
        f"| {arm} | {token} | {len(group)} | {group.worst.median():.3f} |"
        for (arm, token), group in runs.drop("control").groupby(["arm", "token"])
    ]
    whole, control = runs.loc[WHOLE], runs.loc["control"]
    assert whole.worst[whole.token == TOKENS[23]].max() < whole.worst[whole.token == TOKENS[5]].min()
    odd, rest = control[control.along_axis], control[~control.along_axis]
    full = falls[1].drop(columns="difference")
    net = full.loc[MASKED].mean() - full.loc["control"].loc[rest.index].mean()
    expected += [
        f"still reaches {runs.worst[MASKED].max():.2f}",
        f"In {len(odd)} of the {len(control)} controls",
        f"are {odd.worst.min():.2f} to {odd.worst.max():.2f}, against a median of {rest.worst.median():.2f}",
        f"under the full projection is {net.max():.3f}",
        f"In {(falls[1, 'difference'][MASKED] < 0.1).sum()} runs of hinge-masked",
    ]
    assert absent("latch.md", expected) == []


def test_the_exhibit_draws_each_anchored_run(runs):
    sheet = Sheet(score(Project(ROOT).study("latch")))
    with canvas.styled():
        spill_by_arm.draw(sheet)
    (axes,) = sheet._panels[0][0].axes
    names = [label.get_text().partition("\n")[0] for label in axes.get_yticklabels()]
    rows = [{"question mark": TOKENS[1], "comma": TOKENS[5]}.get(name, name) for name in names]
    drawn = [
        (line.get_label(), rows[round(height)], fall)
        for line in axes.lines
        if line.get_label() in (WHOLE, HINGE, MASKED)
        for fall, height in line.get_xydata()
    ]
    anchored = runs.drop("control").reset_index()
    assert sorted(drawn) == sorted(zip(anchored.arm, anchored.token, anchored.worst, strict=True))


def test_the_replications_figures():
    again = load("anchoring", runs="new-seeds", root=ROOT)
    control = again.values("eem", "control")
    expected = [mean_in_words(control), mean_in_words(control - again.values("eem", WHOLE))]
    for lean in ("first_operand_lean", "trailing_fragment_lean"):
        gaps, band = (
            again.values(lean, WHOLE) - again.values(lean, "control"),
            again.compare(lean, WHOLE, "control").band,
        )
        expected.append(f"{mean_in_words(gaps)} | within the band, {band.value:.3f}")
    record = [
        r.body for r in Project(ROOT).study("anchoring").ledger.records if r.body["set"] == "new-seeds"
    ][-1]
    for entry in record["entries"].values():
        expected.append(f"**{entry['verdict']}** ({firmness_text(entry['firmness']).split()[-1]})")
    assert absent("anchoring.md", expected) == []
