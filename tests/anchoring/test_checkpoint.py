"""A model that an independent implementation trained must measure here as it did there."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from experiments.anchoring.data import grammar_of
from experiments.anchoring.grammar import OPS, Lines
from experiments.anchoring.measure import Contexts, tables
from experiments.anchoring.model import Model, Shape
from experiments.anchoring.planned import arm_settings
from experiments.anchoring.runner import best_device

FOLDER = Path(__file__).with_name("checkpoint")
SETTINGS = arm_settings("anchor-hinge")


@pytest.fixture(scope="module")
def measured():
    shape, saved, device = Shape.of(SETTINGS), np.load(FOLDER / "weights.npz"), best_device()
    matrices, gains = [saved["embed"], saved["readout"]], [saved["s_z"].item()]
    for block in range(shape.blocks):
        qkv, out, up, down, s_qk, s_u = (
            saved[f"{block}.{name}"] for name in ("qkv", "out", "up", "down", "s_qk", "s_u")
        )
        matrices += [qkv, out.T, up, down.T]
        gains += [s_qk.item(), s_u.item()]
    weights = np.concatenate(matrices), np.divide(gains, shape.gain_scales)
    model = Model(shape, *(torch.tensor(w, dtype=torch.float32, device=device)[None] for w in weights))

    rows = pd.read_csv(FOLDER / "lines.csv")
    tokens = np.array([line.split() for line in rows["tokens"]], dtype=np.uint8)
    lines = Lines(np.array([OPS.index(op) for op in rows["op"]]), tokens)
    found = tables(model, Contexts(grammar_of(SETTINGS), lines, device), edits=True)
    return {name: pd.DataFrame(table) for name, table in found.items()}


def test_the_summary_is_reproduced(measured):
    wanted = pd.read_csv(FOLDER / "expected-run.csv").iloc[0]
    found = measured["runs"].iloc[0]
    assert found[wanted.index].to_dict() == pytest.approx(wanted.to_dict(), abs=1e-4)
    assert found.skill == pytest.approx(
        (wanted.eem - wanted.floor) / (wanted.ceiling - wanted.floor), abs=1e-3
    )


@pytest.mark.parametrize(
    ("operator", "tolerance"), [("projection", 1e-4), ("reflection", 1e-4), ("repulsion", 1e-2)]
)
def test_every_edit_is_reproduced(measured, operator, tolerance):
    found, wanted = (
        table[table.operator == operator].set_index(["site", "operator", "dose", "op"]).sort_index()
        for table in (measured["edits"], pd.read_csv(FOLDER / "expected-edits.csv"))
    )
    assert len(wanted) >= 4 * len(OPS)
    pd.testing.assert_frame_equal(found, wanted, rtol=0, atol=tolerance)


def test_the_answer_matrices_have_the_eems_on_their_diagonal(measured):
    own = measured["answers"].query("op == answer_op").set_index("op")
    wanted = pd.read_csv(FOLDER / "expected-edits.csv").query("site == 'every-position' and dose == 1")
    assert list(own.index) == list(wanted.op)
    np.testing.assert_allclose(
        own[["clean", "projected", "target_null"]], wanted[["eem_clean", "eem_edited", "eem_null"]], atol=1e-4
    )
    assert own.ceiling.mean() == pytest.approx(measured["runs"].ceiling[0])


def test_the_alignment_table_gives_the_margin_and_the_lean(measured):
    table, wanted = measured["alignment"], pd.read_csv(FOLDER / "expected-run.csv").iloc[0]
    everyone = (table.difference + 6 * table.other_ops) / 7
    margin = (table.difference - everyone).groupby(table.slice).max().mean()
    assert margin == pytest.approx(wanted.op_margin, abs=1e-4)
    assert everyone[(table.slice == 4) & (table.role == 0)].item() == pytest.approx(
        wanted.first_operand_lean, abs=1e-4
    )


def test_the_evidence_bins_add_up_to_the_alignment_table(measured):
    alignment = measured["alignment"].set_index(["slice", "role"])
    groups = measured["evidence"].groupby(["contexts", "slice", "role"])
    assert len(groups) == 2 * 5 * 2
    for (contexts, index, role), bins in groups:
        assert bins["count"].sum() == (50 if contexts == "difference" else 300)
        mean = np.average(bins.alignment, weights=bins["count"])
        assert mean == pytest.approx(alignment.loc[(index, role), contexts])
