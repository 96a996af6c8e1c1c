"""The study's five rules: on the reference runs, on the source report's figures, and at each bound."""

import json
import math
import shutil
from copy import deepcopy
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pytest_prereg import Project
from pytest_prereg.plan.schema import Key
from pytest_prereg.rules.data import Data
from pytest_prereg.rules.outcome import conclude
from pytest_prereg.storage.runs import new_run
from pytest_prereg.storage.runsets import RunSet
from pytest_prereg.storage.tables import encode

ROOT = Path(__file__).parents[2]
WHOLE, HINGE = "anchor-whole", "anchor-hinge"
DOSES = {"projection": [0.25, 0.5, 0.75, 1], "repulsion": [0.25, 0], "reflection": [2]}
OTHERS = ["mix", "lighten", "darken", "hue-hsv", "sat-hsv", "value-hsv"]
CLEAN, NULL, CONTROL_DROP = 0.7, 0.1, 0.03


@pytest.fixture(scope="module")
def study():
    return Project(ROOT).study("anchoring")


def close(expected):
    return pytest.approx(expected, abs=1e-5, rel=0)


def test_the_reference_runs_give_the_independent_verdicts(lab):
    out = lab.root / "reference.json"
    done = lab.at(ROOT).python(
        "-m", "pytest", "prereg", "--prereg-runs=reference", f"--prereg-json={out}", "-pno:cacheprovider"
    )
    assert done.status == 0, done.output
    ours = json.loads(out.read_text())["studies"]["anchoring"]["hypotheses"]
    theirs = json.loads(Path(__file__).with_name("reference-verdicts.json").read_text())

    def checks(entry):
        return {
            check["label"]: check for criterion in ours[entry]["criteria"] for check in criterion["checks"]
        }

    def same(check, expected, sign=1):
        assert (sign * check["value"], check["band"]) == close((expected["difference"], expected["band"]))
        assert check["met"] == expected.get("met", False)

    assert [ours[name]["verdict"] for name in ("H1", "H2")] == [
        theirs[name]["verdict"] for name in ("H1", "H2")
    ]
    assert [ours[name]["decision"] for name in ("S1", "S2")] == [
        theirs[name]["decision"] for name in ("S1", "S2")
    ]
    assert checks("H1")["eem: control"]["value"] == close(theirs["H1"]["criteria"]["a"]["mean"])
    same(checks("H1")[f"eem: control - {WHOLE}"], theirs["H1"]["criteria"]["b"], sign=-1)
    for arm, expected in theirs["S1"]["candidates"].items():
        same(checks("S1")[f"eem: {arm} - {WHOLE}"], expected)
        assert checks("S1")[f"op_margin: {arm} / {WHOLE}"]["value"] == close(expected["margin_share"])
    for arm, plain in (("control-verify", "control"), ("anchor-verify", WHOLE)):
        same(checks("S2")[f"eem: {arm} - {plain}"], theirs["S2"]["pairs"][arm])
    for lean, expected in theirs["H2"]["criteria"].items():
        same(checks("H2")[f"{lean}: {WHOLE} - control"], expected)

    assert ours["E2"]["found"] == {"cells that meet both": theirs["E2"]["meet_both"]}
    notes = ours["E2"]["criteria"][0]["notes"]
    assert len(theirs["E2"]["cells"]) == len(notes) / 3 == 30
    for cell in theirs["E2"]["cells"]:
        name = f"{cell['arm']} / {cell['site']} / {cell['operator']}"
        # The shares are given to four places.
        assert np.round(notes[f"{name}: share of the way to the null"], 4) == close(cell["share_to_null"])
        assert checks("E2")[f"{name}: worst other op"]["value"] == close(cell["worst_other"])
        assert (notes[f"{name}: grades"], notes[f"{name}: selective"]) == (cell["grades"], cell["selective"])


def spread(band, other_sd, n):
    """The standard deviation that gives n seeds this band against five with `other_sd`."""
    pooled = (band / 2) ** 2 / (1 / 5 + 1 / n)
    return math.sqrt(((n + 3) * pooled - 4 * other_sd**2) / (n - 1))


# Means and standard deviations that give the figures of "Ex 2.2.21" of z0u/sca2. Where it gives none, an arm
# has anchor-whole's, and an edit does nothing.
WHOLE_SD = spread(0.059, 0.031, 5)
FIVE_A_SIDE = 2 * math.sqrt(2 / 5)
REPORT = {
    "eem": {
        "control": (0.5435, 0.031),
        WHOLE: (0.5116, WHOLE_SD),
        "anchor-no-emb": (0.5116 + 0.050, spread(0.070, WHOLE_SD, 3)),
        "anchor-latter": (0.5116 + 0.033, spread(0.074, WHOLE_SD, 3)),
        "anchor-prefix": (0.5116 + 0.035, spread(0.073, WHOLE_SD, 3)),
        "anchor-sampled": (0.5116 + 0.012, WHOLE_SD),
        "control-verify": (0.5435 - 0.036, spread(0.073, 0.031, 3)),
        "anchor-verify": (0.5116 + 0.022, spread(0.072, WHOLE_SD, 3)),
    },
    "op_margin": {
        WHOLE: (0.481, 0.01),
        "anchor-no-emb": (0.481 * 1.02, 0.01),
        "anchor-prefix": (0.481 * 0.85, 0.01),
        "anchor-latter": (0.481 * 0.76, 0.01),
    },
    "first_operand_lean": {"control": (0.066, 0.053 / FIVE_A_SIDE), WHOLE: (0.020, 0.053 / FIVE_A_SIDE)},
    "trailing_fragment_lean": {"control": (0.028, 0.031 / FIVE_A_SIDE), WHOLE: (0.035, 0.031 / FIVE_A_SIDE)},
}
CELLS = {  # the shares of the way to the null, and the worst other op
    (HINGE, "every-position", "projection"): ([0.17, 0.54, 0.76, 0.81], 0.002),
    (HINGE, "every-position", "repulsion"): ([0.51, 0.61], -0.004),
    (WHOLE, "every-position", "projection"): ([0.18, 0.55, 0.76, 0.81], 0.026),
    ("anchor-query-eq", "query-eq", "projection"): ([0.2, 0.5, 0.8, 0.91], 0.59),
    ("anchor-every-eq", "query-eq", "projection"): ([0.2, 0.5, 0.8, 0.93], 0.63),
    ("anchor-prompt", "every-position", "projection"): ([0.2, 0.4, 0.5, 0.6], 0.27),
}


def edit_rows(arm, wobble, cells):
    for site, (operator, doses) in product(["query-eq", "every-position"], DOSES.items()):
        shares, worst = cells.get((arm, site, operator), ([0] * len(doses), 0))
        for i, (dose, op) in enumerate(product(doses, ["difference", *OTHERS])):
            # The worst op is worst at the first dose, so a rule must look at them all.
            net = shares[i // 7] * (CLEAN - NULL) if op == "difference" else worst if i == 3 else -0.01
            edited = CLEAN - CONTROL_DROP - (0 if arm == "control" else net) + wobble / 100
            keys = {"site": site, "operator": operator, "dose": dose, "op": op}
            yield keys | {"eem_clean": CLEAN, "eem_edited": edited, "eem_null": NULL}


def built(plan, figures=REPORT, cells=CELLS):
    """By arm and seed: tables whose sample means and standard deviations are exactly those given."""
    for arm, own in plan.arms.items():
        steps = np.arange(len(own.seeds))
        for seed, z in zip(own.seeds, (steps - steps.mean()) / steps.std(ddof=1), strict=True):
            moments = {column: arms.get(arm, arms[WHOLE]) for column, arms in figures.items()}
            tables = {"runs": [{column: mean + z * sd for column, (mean, sd) in moments.items()}]}
            if cells and arm in plan.outputs["edits"].arms:
                tables["edits"] = list(edit_rows(arm, z, cells))
            yield arm, seed, tables


def test_the_source_reports_figures_give_its_verdicts(study, lab):
    for path in ("hypotheses.yaml", *study.plan.frozen):
        shutil.copy(ROOT / path, lab.root / path)
    (lab.root / "files").mkdir()
    for table in ("runs", "edits"):
        rows = [
            {"arm": arm, "seed": seed} | row
            for arm, seed, own in built(study.plan)
            for row in own.get(table, ())
        ]
        pd.DataFrame(rows).to_csv(lab.root / f"files/{table}.csv", index=False)
    lab.prereg("import", "anchoring", "files", "--as", "report", status=0)
    done = lab.pytest("--prereg-runs=report", "-v", target="prereg/test_anchoring.py")
    assert done.status == 0, done.output
    entries = done.json["studies"]["anchoring"]["hypotheses"]
    assert (entries["H1"]["verdict"], entries["H2"]["verdict"]) == ("partial", "pass")
    assert (entries["S1"]["decision"], entries["S2"]["decision"]) == (WHOLE, "keep")
    both = f"{HINGE} / every-position / projection; {HINGE} / every-position / repulsion"
    assert f"cells that meet both: {both}" in done.text
    deciding = entries["H1"]["deciding"]
    assert (deciding["value"], deciding["band"]) == pytest.approx((0.0319, 0.059), abs=5e-5)
    assert entries["H1"]["clear"] is False


def outcome(study, entry, means=(), cells=None):
    """An entry's outcome on the report's figures, with some means, by column and arm, replaced."""
    figures = deepcopy(REPORT)
    for (column, arm), mean in dict(means).items():
        figures[column][arm] = (mean, figures[column].get(arm, figures[column][WHOLE])[1])
    plan = study.plan
    runs = [
        new_run({}, Key(arm, seed), encode(plan, arm, tables, whole=False))
        for arm, seed, tables in built(plan, figures, cells)
    ]
    return conclude(
        plan.hypotheses[entry], study.rules.evaluate(entry, Data(RunSet(plan, "built", "", runs, ())))
    )


def met(found):
    return [result.state == "met" for result in found.results]


either_side = pytest.mark.parametrize(("past", "inside"), [(-1e-6, True), (0, True), (1e-6, False)])
either_way = pytest.mark.parametrize("sign", [1, -1])


@either_side
@either_way
def test_h1_a(study, sign, past, inside):
    assert met(outcome(study, "H1", {("eem", "control"): 0.5537 + sign * (0.015 + past)}))[0] == inside


@either_side
def test_h1_b(study, past, inside):
    found = outcome(study, "H1", {("eem", WHOLE): 0.5435 - 0.01 - past})
    assert found.verdict == ("pass" if inside else "partial")


def test_h1_b_is_one_sided_and_h1_can_fail(study):
    assert outcome(study, "H1", {("eem", WHOLE): 0.9}).verdict == "pass"
    assert outcome(study, "H1", {("eem", "control"): 0.6}).verdict == "fail"


@either_side
@pytest.mark.parametrize(
    ("arm", "band"), [("anchor-no-emb", 0.070), ("anchor-latter", 0.074), ("anchor-prefix", 0.073)]
)
def test_s1_needs_more_than_the_band(study, arm, band, past, inside):
    found = outcome(study, "S1", {("eem", arm): 0.5116 + band + past, ("op_margin", arm): 0.481})
    assert (found.decision, met(found)) == (WHOLE if inside else arm, [inside])


@either_side
def test_s1_needs_the_op_margin(study, past, inside):
    means = {("eem", "anchor-prefix"): 0.7, ("op_margin", "anchor-prefix"): 0.481 * (0.9 - past)}
    assert outcome(study, "S1", means).decision == ("anchor-prefix" if inside else WHOLE)


@pytest.mark.parametrize(("margin", "chosen"), [(0.45, "anchor-no-emb"), (0.55, "anchor-latter")])
def test_s1_takes_the_higher_op_margin_of_two_and_never_the_sampled_arm(study, margin, chosen):
    means = {
        ("eem", "anchor-latter"): 0.8,
        ("eem", "anchor-no-emb"): 0.7,
        ("op_margin", "anchor-latter"): margin,
    }
    means |= {("eem", "anchor-sampled"): 0.9, ("op_margin", "anchor-sampled"): 0.9}
    assert outcome(study, "S1", means).decision == chosen


@either_side
@either_way
@pytest.mark.parametrize(
    ("arm", "plain", "band"), [("control-verify", 0.5435, 0.073), ("anchor-verify", 0.5116, 0.072)]
)
def test_s2(study, arm, plain, band, sign, past, inside):
    found = outcome(study, "S2", {("eem", arm): plain + sign * (band + past)})
    assert (found.decision, met(found)) == ("keep" if inside else "drop", [inside])


@either_side
@either_way
@pytest.mark.parametrize(
    ("lean", "control", "band"),
    [("first_operand_lean", 0.066, 0.053), ("trailing_fragment_lean", 0.028, 0.031)],
)
def test_h2(study, lean, control, band, sign, past, inside):
    found = outcome(study, "H2", {(lean, WHOLE): control + sign * (band + past)})
    assert found.verdict == ("pass" if inside else "partial")


@either_side
@pytest.mark.parametrize("gate", ["dip", "share", "spill"])
def test_e2_gates(study, gate, past, inside):
    cell = {
        "dip": ([0.2, 0.7, 0.7 - (0.01 + past) / (CLEAN - NULL), 0.8], 0),
        "share": ([0.1, 0.2, 0.3, 0.5 - past], 0),
        "spill": ([0.1, 0.2, 0.3, 0.8], 0.02 + past),
    }[gate]
    arms = (WHOLE, "anchor-query-eq", "anchor-every-eq")
    found = outcome(study, "E2", cells={(arm, "query-eq", "projection"): cell for arm in arms})
    assert met(found) == [not inside, inside, inside]
    assert len(found.findings["cells that meet both"]) == 3 * inside


def test_e2_one_dose_cannot_grade_and_repulsion_is_strongest_at_zero(study):
    cells = {(WHOLE, "query-eq", "reflection"): ([0.9], 0), (WHOLE, "query-eq", "repulsion"): ([0.9, 0.6], 0)}
    cells[HINGE, "query-eq", "repulsion"] = ([0.3, 0.6], 0)
    assert outcome(study, "E2", cells=cells).findings == {
        "cells that meet both": (f"{HINGE} / query-eq / repulsion",)
    }


def test_e2_passes_when_only_the_references_meet_both(study):
    cells = {
        (arm, "query-eq", "projection"): ([0.2, 0.4, 0.6, 0.8], 0)
        for arm in ("anchor-query-eq", "anchor-every-eq")
    }
    assert outcome(study, "E2", cells=cells).verdict == "pass"
