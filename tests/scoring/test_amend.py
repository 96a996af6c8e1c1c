"""Amendments: disclosed for good, and tainting only the entries that they touch."""

import shutil

import pytest

from pytest_prereg import PreregError
from pytest_prereg.scoring.results import set_json
from pytest_prereg.scoring.view import view_of

PLAN, RULES, HELPERS = "hypotheses.yaml", "prereg/test_demo.py", "prereg/helpers.py"
H3 = "      H3: {kind: hypothesis, claim: The new arm works., params: {floor: 0.1}}\n"
H3_RULE = """

@pytest.mark.prereg("demo", "H3")
def test_new_works(runs, params):
    assert runs.mean("score", "new") > params.floor
"""


def amend(lab, reason="a reason"):
    return lab.prereg("amend", "demo", "--reason", reason, status=0)


def standings(lab):
    entries = set_json(view_of(lab.score()))["hypotheses"]
    return {name: entry["standing"] for name, entry in entries.items()}


def test_an_amendment_before_any_run_taints_nothing(frozen):
    frozen.edit(PLAN, "min_gain: 0.1", "min_gain: 0.15")
    assert "min_gain: 0.1 -> 0.15" in amend(frozen, "a typo").output
    frozen.fill()
    assert standings(frozen) == {"H1": "confirmatory", "H2": "confirmatory"}
    assert frozen.score().status(strict=True) == 0
    assert any("a typo" in line for line in frozen.score().disclosures)


def test_a_threshold_lowered_after_a_miss_shows_the_original_verdict(frozen):
    frozen.fill(levels={"other": 0.2})
    frozen.prereg("record", "demo", status=0)
    frozen.edit(PLAN, "floor: 0.35", "floor: 0.1")
    amend(frozen, "too strict")
    done = frozen.pytest("--prereg-strict")
    entry = done.entry("H2")
    assert (entry["verdict"], entry["original"]["verdict"], entry["confirms"]) == ("pass", "fail", False)
    assert done.entry("H1")["confirms"]
    for text in (
        "changed after results",
        "under the original rule: fail",
        "too strict",
        "recorded earlier as: fail",
    ):
        assert text in done.text
    assert done.status == 1


def test_changing_it_back_does_not_wash_it_clean(finished):
    for old, new in (("floor: 0.35", "floor: 0.1"), ("{floor: 0.1}", "{floor: 0.35}")):
        finished.edit(PLAN, old, new)
        amend(finished)
    assert standings(finished)["H2"] == "changed after results"


def test_nor_does_making_the_runs_again(finished):
    finished.edit(PLAN, "floor: 0.35", "floor: 0.1")
    amend(finished)
    finished.prereg("retract", "demo", "--reason", "start again", status=0)
    finished.fill()
    assert standings(finished)["H2"] == "changed after results"


def test_runs_made_under_the_old_plan_came_first_whenever_they_arrive(frozen, tmp_path):
    elsewhere = frozen.at(shutil.copytree(frozen.root, tmp_path / "elsewhere"))
    frozen.edit(PLAN, "floor: 0.35", "floor: 0.1")
    amend(frozen)
    elsewhere.fill()
    shutil.copytree(elsewhere.root / "experiments", frozen.root / "experiments", dirs_exist_ok=True)
    assert standings(frozen) == {"H1": "confirmatory", "H2": "changed after results"}


def test_a_changed_helper_taints_only_the_entries_that_reach_it(finished):
    finished.edit(HELPERS, '"new", "base"', '"new", "other"')
    amend(finished)
    assert standings(finished) == {"H1": "changed after results", "H2": "confirmatory"}


@pytest.mark.parametrize(
    "addition",
    [
        "\ngain = lambda runs: runs.mean('score', 'new')\n",
        "\nglobals()['gain'] = lambda r: r.mean('score', 'new')\n",
    ],
)
def test_rebinding_a_helper_taints_its_users(finished, addition):
    finished.append(RULES, addition)
    amend(finished)
    assert standings(finished)["H1"] == "changed after results"


def test_a_line_that_is_appended_to_the_last_rule_is_a_change(finished):
    finished.append(RULES, "    assert runs.mean('score', 'other').value > 0\n")
    assert "changed after results: H2 Way out" in amend(finished).text


def test_an_added_entry_table_or_set_taints_no_other(finished):
    finished.prereg("record", "demo", status=0)
    finished.append(PLAN, H3 + "    sets: {again: {standing: replication, seeds: [7, 8]}}\n")
    finished.edit(PLAN, "    hypotheses:", "      extra: {values: [time]}\n    hypotheses:")
    finished.append(RULES, H3_RULE)
    amend(finished)
    assert standings(finished) == {"H1": "confirmatory", "H2": "confirmatory", "H3": "added after results"}
    assert finished.score().judgements["H1"].recorded


def test_an_entry_added_before_its_replication_counts_there(finished):
    finished.append(PLAN, H3 + "    sets: {again: {standing: replication, seeds: [7, 8]}}\n")
    finished.append(RULES, H3_RULE)
    amend(finished)
    finished.fill("again")
    assert set_json(view_of(finished.score("again")))["hypotheses"]["H3"]["standing"] == "replication"


def test_more_seeds_after_a_look_are_a_change(finished):
    finished.edit(PLAN, "other: {seeds: [1, 2, 3]", "other: {seeds: [1, 2, 3, 4]")
    amend(finished)
    finished.fill()
    assert standings(finished) == {"H1": "confirmatory", "H2": "changed after results"}


def test_an_exclusion_rule_added_later_is_a_change(finished):
    finished.append(PLAN, "    exclusions: {low: {column: score, below: 0.415, reason: It stalled.}}\n")
    amend(finished)
    assert standings(finished)["H2"] == "changed after results"


def test_a_withdrawn_entry_keeps_its_verdict_in_view(frozen):
    frozen.fill(levels={"other": 0.2})
    frozen.write(PLAN, (frozen.root / PLAN).read_text().partition("      H2:")[0])
    frozen.write(RULES, (frozen.root / RULES).read_text().partition('@pytest.mark.prereg("demo", "H2")')[0])
    amend(frozen)
    done = frozen.pytest("--prereg-strict")
    assert "withdrawn after results under its rule: fail" in done.text
    assert done.status == 1


def test_new_settings_call_for_new_runs_and_the_old_rule_is_scored_on_the_old_ones(finished):
    finished.edit(PLAN, "level: 0.4", "level: 0.9")
    amend(finished)
    assert "made with other settings" in finished.prereg("verify", status=10).text
    finished.prereg("retract", "demo", "--only", "other", "--reason", "new level", status=0)
    finished.fill()
    assert set_json(view_of(finished.score()))["hypotheses"]["H2"]["original"]["verdict"] == "pass"


def test_an_amendment_needs_a_freeze_a_change_a_reason_and_rules_that_load(lab):
    assert "is a draft" in lab.prereg("amend", "demo", "--reason", "x", status=10).text
    lab.prereg("freeze", "demo", status=0)
    assert "nothing to amend" in lab.prereg("amend", "demo", "--reason", "x", status=10).text
    lab.append(PLAN, H3)
    assert "--reason is empty" in lab.prereg("amend", "demo", "--reason", " ", status=10).text
    assert "H3 has no rule" in lab.prereg("amend", "demo", "--reason", "x", status=10).text
    assert len(list(lab.root.glob("prereg/ledger/demo/*.json"))) == 1


def test_a_dry_run_names_the_cost_and_writes_nothing(finished):
    finished.edit(PLAN, "floor: 0.35", "floor: 0.1")
    text = finished.prereg("amend", "demo", "--reason", "x", "--dry-run", status=0).text
    assert "Shown as changed after results: H2 Way out" in text
    finished.prereg("verify", status=10)


@pytest.mark.parametrize(
    "addition",
    ["from statistics import mean\n", "import typing\nif typing.TYPE_CHECKING:\n    import numpy\n"],
)
def test_an_addition_that_no_rule_reaches_taints_nothing(finished, addition):
    finished.append(HELPERS, addition)
    assert "Every entry keeps its standing" in amend(finished).text
    assert finished.score().status(strict=True) == 0


def test_a_helper_reached_through_its_module_is_followed(lab):
    lab.edit(RULES, "from prereg.helpers import gain", "import prereg.helpers")
    lab.edit(RULES, "assert gain(", "assert prereg.helpers.gain(")
    lab.prereg("freeze", "demo", status=0)
    lab.fill()
    lab.edit(HELPERS, "    return", "    unused = 1\n    return")
    assert "changed after results: H1 Way out" in amend(lab).text


def test_a_verdict_that_only_the_amendment_makes_possible_is_a_change(frozen):
    with pytest.raises(PreregError):
        frozen.fill(levels={"new": float("inf")}, skip=[("new", 1), ("new", 2)])
    frozen.fill(levels={"new": 0.1})
    frozen.edit(PLAN, "[score]}", "[score], infinite: [score]}")
    amend(frozen)
    assert standings(frozen) == {"H1": "changed after results", "H2": "confirmatory"}


def test_an_entry_added_and_then_removed_stays_in_view(finished):
    before = {path: (finished.root / path).read_text() for path in (PLAN, RULES)}
    finished.append(PLAN, H3)
    finished.append(RULES, H3_RULE)
    amend(finished)
    for path, text in before.items():
        finished.write(path, text)
    amend(finished)
    assert "H1 pass; H2 pass; H3 withdrawn after results" in finished.prereg("status").text


def test_a_record_lapses_when_its_rule_reads_a_new_arm(lab):
    lab.edit(
        RULES,
        'runs.mean("score", "other") > params.floor',
        "all([runs.mean('score', a) > params.floor for a in runs.arms])",
    )
    lab.prereg("freeze", "demo", status=0)
    lab.fill()
    lab.prereg("record", "demo", status=0)
    lab.edit(PLAN, "    outputs:", "      late: {seeds: [1], settings: {level: 1}}\n    outputs:")
    amend(lab)
    assert (lab.score().status(), lab.score().judgements["H2"].outcome.verdict) == (0, "incomplete")
