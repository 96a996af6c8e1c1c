"""The rules of the anchoring study's entry P3. Its claim and thresholds are in hypotheses.yaml."""

import numpy as np
import pytest

from pytest_prereg import figure, note


def embeddings(runs, params):
    """The alignment of each syntax token's embedding: runs x tokens, with the line break first."""
    table = runs.table("alignment").where(slice=0)
    roles = {"role": (params.line_break_role, *params.other_syntax_roles)}
    return np.concatenate([table.values("difference", arm, by=roles) for arm in params.arms])


def worst_falls(runs, params):
    """Each run's largest fall in eem on another op under the edit, in the order of `embeddings`."""
    table = runs.table("edits").where(site=params.site, operator=params.operator, dose=params.dose)
    ops = {"op": params.other_ops}
    falls = [
        table.values("eem_clean", arm, by=ops) - table.values("eem_edited", arm, by=ops)
        for arm in params.arms
    ]
    return np.concatenate(falls).max(axis=1)


@pytest.mark.prereg("anchoring", "P3")
def test_one_syntax_embedding_ends_on_the_axis(runs, params):
    on_axis = (embeddings(runs, params) > params.on_axis_above).sum(axis=1)
    assert figure("runs without exactly one syntax embedding on the axis", (on_axis != 1).sum()) == 0


@pytest.mark.prereg("anchoring", "P3")
def test_the_edit_spills_less_where_it_is_the_line_break(runs, params):
    took_line_break = embeddings(runs, params).argmax(axis=1) == 0
    falls = worst_falls(runs, params)
    line_break, others = falls[took_line_break], falls[~took_line_break]
    note("worst falls with the line break", line_break)
    note("worst falls with another token", others)
    # Runs that all took one kind of token cannot bear the claim out.
    assert figure("runs in the smaller group", min(len(line_break), len(others))) > 0
    assert figure("median worst fall with the line break", np.median(line_break)) < figure(
        "median worst fall with another token", np.median(others)
    )
