"""Run sets that are incomplete, unplanned or unusable, and the tables that a run may hold."""

import math
import shutil
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_prereg import Failed, PreregError, missing_runs, start_run
from pytest_prereg.plan.schema import StudyPlan
from pytest_prereg.scoring.view import view_of
from pytest_prereg.storage import tables

PLAN = "hypotheses.yaml"
TABLES = StudyPlan.model_validate(
    {
        "frozen": ["prereg/test_demo.py"],
        "arms": {"a": {"seeds": [1]}},
        "outputs": {"t": {"keys": {"name": "text", "step": "number"}, "values": ["x"]}},
        "hypotheses": {"H": {"kind": "hypothesis", "claim": "c"}},
    }
)


def stored(table):
    return tables.encode(TABLES, "a", {"t": table})["t"].content


def test_a_missing_run_stops_only_the_entries_that_need_it(frozen):
    frozen.fill(skip=[("new", 2)])
    done = frozen.pytest()
    assert (done.status, done.verdicts()) == (0, {"H1": "incomplete", "H2": "pass"})
    assert "lacks new seed 2" in done.text
    assert done.entry("H1")["criteria"] == []


def test_a_crashed_run_is_on_record_and_gives_no_verdict(frozen):
    with pytest.raises(MemoryError), start_run("demo", "new", seed=2, root=frozen.root):
        raise MemoryError("too big")
    frozen.fill(skip=[("new", 2)])
    assert "new seed 2" in frozen.score().judgements["H1"].outcome.reason
    frozen.fill()
    assert frozen.score().status() == 0
    assert "1 failed attempt in confirmatory: new seed 2 (crashed)" in frozen.score().disclosures


def test_a_seed_that_the_plan_lacks_is_refused_by_name(finished):
    with (
        pytest.raises(PreregError, match="new seed 6 is not in the set"),
        start_run("demo", "new", seed=6, root=finished.root),
    ):
        pass
    finished.edit(PLAN, "new: {seeds: [1, 2, 3]", "new: {seeds: [1, 2]")
    finished.prereg("amend", "demo", "--reason", "an awkward seed", status=0)
    assert "new seed 3: not in the plan" in finished.prereg("verify", status=10).text


def test_one_seed_from_two_machines_is_refused_until_one_is_retracted(frozen, tmp_path):
    elsewhere = frozen.at(shutil.copytree(frozen.root, tmp_path / "elsewhere"))
    frozen.fill()
    with start_run("demo", "new", seed=2, root=elsewhere.root) as run:
        run.log(score=0.9)
    shutil.copytree(elsewhere.root / "experiments", frozen.root / "experiments", dirs_exist_ok=True)
    text = frozen.prereg("verify", status=10).text
    assert "new seed 2: there twice" in text
    frozen.prereg(*text.partition("`prereg ")[2].partition("`")[0].split(), status=0)
    assert frozen.score().status() == 0


@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf])
def test_a_value_that_is_not_finite_is_never_a_pass(frozen, value):
    with (
        pytest.raises(PreregError, match=r"in runs\.score"),
        start_run("demo", "new", seed=2, root=frozen.root) as run,
    ):
        run.log(score=value)
    frozen.fill()
    score = frozen.score()
    assert (score.status(), score.judgements["H1"].outcome.verdict) == (10, "untrusted")
    assert "new seed 2: " in score.faults[0].text


@pytest.mark.parametrize("name", ["None", "null", "NA", "nan", "lr=1e-3/β", "NEW"])
def test_any_arm_name_is_kept(lab, name):
    lab.edit(PLAN, "other:", f"{name}:")
    lab.edit("prereg/test_demo.py", '"other"', repr(name))
    lab.prereg("freeze", "demo", status=0)
    lab.fill()
    assert lab.score().judgements["H2"].outcome.results[0].trace.checks[0].value == pytest.approx(0.42)


def test_an_exclusion_rule_is_disclosed_only_when_it_bites(lab):
    lab.append(PLAN, "    exclusions: {stalled: {column: score, below: 0.415, reason: It never learned.}}\n")
    lab.prereg("freeze", "demo", status=0)
    lab.fill()
    score = lab.score()
    assert score.judgements["H2"].outcome.results[0].trace.checks[0].value == pytest.approx(0.425)
    assert score.disclosures == [
        "excluded by the rule 'stalled': other seed 1, with score 0.41. It never learned."
    ]


def test_an_arm_that_is_all_excluded_has_no_verdict(lab):
    lab.append(PLAN, "    exclusions: {stalled: {column: score, below: 0.45, reason: It never learned.}}\n")
    lab.prereg("freeze", "demo", status=0)
    lab.fill()
    assert lab.score().judgements["H2"].outcome.verdict == "incomplete"


DIVERGED = "    exclusions:\n      blew-up: {diverged: true, reason: Unstable.}\n"


def diverge(lab):
    with pytest.raises(Failed), start_run("demo", "other", seed=1, root=lab.root):
        raise Failed("overflow")
    with suppress(PreregError), start_run("demo", "new", seed=1, root=lab.root) as run:
        run.log(score=math.nan)


def test_a_frozen_rule_can_exclude_runs_that_diverge_but_not_those_that_crash(lab):
    lab.append(PLAN, DIVERGED + "      high: {column: score, above: 9, reason: Too good.}\n")
    lab.write(PLAN, (lab.root / PLAN).read_text().replace("[1, 2, 3]", "[1, 2, 3, 4]"))
    lab.prereg("freeze", "demo", status=0)
    diverge(lab)
    with pytest.raises(KeyError), start_run("demo", "base", seed=1, root=lab.root):
        raise KeyError
    assert [key for key in missing_runs("demo", root=lab.root) if key[1] == 1] == [("base", 1)]
    lab.fill()
    score = lab.score()
    assert score.status(strict=True) == 0
    assert score.judgements["H2"].outcome.results[0].trace.checks[0].value == pytest.approx(0.43)
    assert score.disclosures[-2:] == [
        "excluded by the rule 'blew-up': new seed 1, with nan in runs.score. Unstable.",
        "excluded by the rule 'blew-up': other seed 1, which failed (gave up). Unstable.",
    ]
    assert "H2: pass (confirmatory, firm" in lab.prereg("record", "demo", status=0).text
    lab.prereg("retract", "demo", "--only", "other", "--reason", "a bug", status=0)
    assert ("other", 1) in missing_runs("demo", root=lab.root)


def test_excluding_them_afterwards_is_a_change(frozen):
    diverge(frozen)
    frozen.fill(skip=[("other", 1)])
    frozen.append(PLAN, DIVERGED)
    frozen.prereg("amend", "demo", "--reason", "two diverged", status=0)
    assert (
        view_of(frozen.score()).in_brief == "H1 pass, changed after results; H2 pass, changed after results"
    )


def test_a_column_added_later_cannot_exclude_a_run_unseen(lab):
    lab.append(PLAN, DIVERGED)
    lab.prereg("freeze", "demo", status=0)
    lab.fill()
    lab.edit(PLAN, "[score]}", "[score, log], only: {log: [other]}}")
    lab.prereg("amend", "demo", "--reason", "a diagnostic", status=0)
    lab.prereg("retract", "demo", "--only", "other", "--reason", "to log it", status=0)
    for seed in (1, 2, 3):
        with start_run("demo", "other", seed=seed, root=lab.root) as run:
            run.log(score=0.5 * (seed < 3), log=0 if seed < 3 else -math.inf)
    assert view_of(lab.score()).in_brief == "H1 pass; H2 pass, changed after results"


def test_a_replications_exclusions_are_shown_too(lab):
    lab.append(PLAN, DIVERGED + "    sets: {again: {standing: replication, seeds: [7, 8]}}\n")
    lab.prereg("freeze", "demo", status=0)
    lab.fill("again", levels={"new": math.nan}, skip=[("new", 8)])
    lab.fill("again")
    for done in (lab.pytest(), lab.prereg("status")):
        assert "excluded from again by the rule 'blew-up': new seed 7" in done.text


def test_a_pilot_or_rehearsal_may_not_be_the_registered_runs(lab):
    lab.append(PLAN, "    sets: {pilot: {standing: retrospective, seeds: [3, 4]}}\n")
    with pytest.raises(PreregError, match="the very runs that are registered"):
        lab.fill("pilot")
    lab.edit(PLAN, "[3, 4]", "[4, 5]")
    lab.fill("pilot")
    lab.edit(PLAN, "new: {seeds: [1, 2, 3]", "new: {seeds: [1, 2, 4]")
    assert "(new seed 4)" in lab.prereg("freeze", "demo", status=10).text
    lab.edit(PLAN, "[1, 2, 4]", "[1, 2, 3]")
    lab.prereg("freeze", "demo", status=0)
    lab.edit(PLAN, "{pilot:", "{again: {standing: replication, seeds: [5, 6]}, pilot:")
    assert "the very runs" in lab.prereg("amend", "demo", "--reason", "more", status=10).text
    lab.append(PLAN, "    rehearsal: {seeds: [1], settings: {rate: 1}}\n")
    assert "how the registered seeds 1 come out" in lab.prereg("verify", status=10).text


NAMES = st.text(st.characters(exclude_categories=["Cc", "Cs"]), max_size=6)
NUMBERS = st.floats(allow_nan=False, allow_infinity=False)


@given(st.dictionaries(st.tuples(NAMES, st.integers(-9, 9)), NUMBERS, min_size=1), st.randoms())
def test_the_order_and_the_container_of_rows_change_no_byte(cells, random):
    rows = [{"name": name, "step": step, "x": x} for (name, step), x in cells.items()]
    expected = stored(rows)
    random.shuffle(rows)
    frame = pd.DataFrame(rows)
    for table in (
        rows,
        frame,
        frame.set_index(["name", "step"]),
        frame.set_index("step", drop=False),
        {n: frame[n].to_numpy() for n in frame},
    ):
        assert stored(table) == expected


@pytest.mark.parametrize(
    ("table", "says"),
    [
        ([], "has no rows"),
        ({"name": "n", "step": 1}, "lacks the column x"),
        ({"name": "n", "step": 1, "x": 1, "xx": 2}, "Did you mean 'x'"),
        ({"name": "n", "step": 1, "x": "0.5"}, "where one number belongs"),
        ({"name": "n", "step": 1, "x": None}, "where one number belongs"),
        ({"name": "n", "step": math.nan, "x": 1}, "a finite number"),
        ({"name": "n", "step": [1, 1.0], "x": [1, 2]}, "two rows for name='n', step=1.0"),
        ({"name": "n", "step": [1, 2], "x": [1]}, "different lengths"),
        ({"name": "n", "step": np.arange(tables.MAX_ROWS + 1), "x": 0}, "over the limit"),
    ],
)
def test_a_table_that_does_not_fit_the_plan(table, says):
    with pytest.raises(PreregError, match=says):
        stored(table)
