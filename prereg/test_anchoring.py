"""The rules of the anchoring study. Each entry's claim and thresholds are in hypotheses.yaml."""

import numpy as np
import pytest

from pytest_prereg import decide, figure, found, note


@pytest.mark.prereg("anchoring", "H1")
def test_the_control_reproduces_the_recipe(runs, params):
    assert runs.mean("eem", "control").within(params.tolerance, of=params.reference_eem)


@pytest.mark.prereg("anchoring", "H1")
def test_the_anchor_costs_the_task_nothing(runs, params):
    shortfall = runs.compare("eem", "control", "anchor-whole")
    assert shortfall <= params.max_cost


@pytest.mark.prereg("anchoring", "S1")
def test_the_whole_line_label_stays(runs, params):
    margins = {}
    for arm in params.candidates:
        gain = runs.compare("eem", arm, params.default)
        margin = runs.ratio("op_margin", arm, params.default)
        if all([gain > gain.band, margin >= params.min_margin_share]):
            margins[arm] = runs.mean("op_margin", arm).value
    for arm in params.reported_only:
        for reported in (
            runs.compare("eem", arm, params.default),
            runs.ratio("op_margin", arm, params.default),
        ):
            note(reported.label, reported)
    why = f"the highest op margin among {', '.join(margins)}" if margins else "no candidate qualifies"
    choice = decide(max(margins, key=margins.get, default=params.default), because=why)
    assert choice == params.expected


@pytest.mark.prereg("anchoring", "S2")
def test_the_verification_lines_stay(runs, params):
    moved = [arm for arm, plain in params.pairs if not runs.compare("eem", arm, plain).within_band()]
    why = f"they move the eem of {' and '.join(moved) or 'neither arm'} by more than the seed band"
    choice = decide("drop" if moved else "keep", because=why)
    assert choice == params.expected


def judge_edit(runs, params, arm, site, operator):
    """Whether one cell grades, and whether it is selective."""
    cell = f"{arm} / {site} / {operator}"
    edits = runs.table("edits").where(site=site, operator=operator)
    axes = {"dose": params.doses[operator], "op": (params.target, *params.other_ops)}

    def mean(column, of):  # dose x op
        return edits.values(column, of, by=axes).mean(axis=0)

    clean = mean("eem_clean", arm)
    net_drop = (
        clean - mean("eem_edited", arm) - (mean("eem_clean", "control") - mean("eem_edited", "control"))
    )
    on_target = net_drop[:, 0]
    share = on_target / (clean - mean("eem_null", arm))[:, 0]
    note(f"{cell}: share of the way to the null", share)
    grades = len(on_target) > 1 and all(
        [
            figure(f"{cell}: largest dip", (on_target[:-1] - on_target[1:]).max()) <= params.max_dip,
            figure(f"{cell}: share at the last dose", share[-1]) >= params.min_share,
        ]
    )
    selective = figure(f"{cell}: worst other op", net_drop[:, 1:].max()) <= params.max_spill
    note(f"{cell}: grades", grades)
    note(f"{cell}: selective", selective)
    return grades, selective


@pytest.mark.prereg("anchoring", "E2")
def test_no_edit_of_a_candidate_meets_both(runs, params):
    arms = params.candidates + params.references
    cells = [(arm, site, operator) for arm in arms for site in params.sites for operator in params.doses]
    both = [cell for cell in cells if all(judge_edit(runs, params, *cell))]
    found("cells that meet both", both)
    assert (
        figure("candidates' cells that meet both", sum(arm in params.candidates for arm, _, _ in both)) == 0
    )


@pytest.mark.prereg("anchoring", "E2")
@pytest.mark.parametrize("arm", ["anchor-query-eq", "anchor-every-eq"])
def test_the_projection_at_query_eq_meets_both(runs, params, arm):
    assert all(judge_edit(runs, params, arm, "query-eq", "projection"))


@pytest.mark.prereg("anchoring", "H2")
@pytest.mark.parametrize("lean", ["first_operand_lean", "trailing_fragment_lean"])
def test_the_lean_stays_with_the_control(runs, lean):
    assert runs.compare(lean, "anchor-whole", "control").within_band()


def last_slice(runs, params, roles):
    return (
        runs.table("alignment").where(slice=params.last_slice, role=roles).mean("difference", "anchor-whole")
    )


@pytest.mark.prereg("anchoring", "E1")
def test_the_anchor_sits_on_the_answers(runs, params):
    query, examples = (
        last_slice(runs, params, params.query_answer),
        last_slice(runs, params, params.example_answers),
    )
    assert all(
        [
            query.named("alignment at the query's answer") >= params.min_query_answer,
            examples.named("alignment at the examples' answers") >= params.min_example_answers,
        ]
    )


@pytest.mark.prereg("anchoring", "E1")
def test_the_anchor_is_not_at_query_eq(runs, params):
    assert (
        last_slice(runs, params, params.query_eq)
        .named("alignment at the query's =")
        .within(params.max_query_eq)
    )


@pytest.mark.prereg("anchoring", "E1")
def test_no_emb_keeps_the_syntax_embeddings_off_the_axis(runs, params):
    embeddings = runs.table("alignment").where(slice=0)
    syntax = embeddings.values("difference", "anchor-no-emb", by={"role": params.syntax_roles}).mean(axis=0)
    assert figure("largest alignment of a syntax embedding", np.abs(syntax).max()) <= params.max_syntax


@pytest.mark.prereg("anchoring", "P1")
@pytest.mark.parametrize("arm", ["anchor-whole", "anchor-hinge"])
def test_the_edited_model_answers_as_the_target_null_does(runs, params, arm):
    answers = runs.table("answers").where(op=params.target)
    edited, null = (
        answers.values(column, arm, by="answer_op").mean(axis=0) for column in ("projected", "target_null")
    )
    assert figure(f"{arm}: largest gap to the null's mass", np.abs(edited - null).max()) <= params.max_gap


@pytest.mark.prereg("anchoring", "P2")
def test_editing_no_emb_grades_but_spills(runs, params):
    assert judge_edit(runs, params, "anchor-no-emb", "every-position", "projection") == (True, False)
