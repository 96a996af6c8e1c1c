"""A frozen study: what counts as a change, and what is only layout."""

import json
import shutil

import pytest

PLAN, RULES, HELPERS = "hypotheses.yaml", "prereg/test_demo.py", "prereg/helpers.py"


def one(lab, pattern):
    return sorted(lab.root.glob(pattern))[0]


@pytest.mark.parametrize(
    ("path", "old", "new", "shown"),
    [
        (PLAN, "min_gain: 0.1", "min_gain: 0.05", "hypotheses.H1.params.min_gain: 0.1 -> 0.05"),
        (RULES, ">= params.min_gain", "> params.min_gain", "+ assert gain(runs) > params.min_gain"),
        (HELPERS, '"new", "base"', '"new", "other"', "+ return runs.compare('score', 'new', 'other')"),
    ],
    ids=["threshold", "rule", "helper"],
)
def test_an_edit_gives_status_10_and_is_shown(finished, path, old, new, shown):
    finished.edit(path, old, new)
    done = finished.pytest()
    assert done.status == 10
    assert shown in done.text
    assert set(done.verdicts().values()) == {"untrusted"}
    assert shown in finished.prereg("verify", status=10).text


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("The other arm is good", "The other arm is fine"),
        ("other: {seeds: [1, 2, 3]", "other: {seeds: [1, 2]"),
        ("rate: 0.1", "rate: 0.2"),
        ("rate: 0.1", "rate: '0.1'"),
        ("experiments.demo:run", "experiments.demo:walk"),
        ("kind: hypothesis", "kind: exploratory"),
        (", prereg/helpers.py", ""),
    ],
)
def test_any_other_change_to_the_plan_is_drift(frozen, old, new):
    frozen.edit(PLAN, old, new)
    assert "drifted" in frozen.prereg("verify", status=10).text
    assert "prereg amend" in frozen.prereg("freeze", "demo", status=10).text
    frozen.prereg("record", "demo", status=10)


def test_one_is_not_true(lab):
    lab.edit(PLAN, "rate: 0.1", "rate: 1")
    lab.prereg("freeze", "demo", status=0)
    lab.edit(PLAN, "rate: 1", "rate: 1.0")
    lab.prereg("verify", status=0)
    lab.edit(PLAN, "rate: 1.0", "rate: true")
    lab.prereg("verify", status=10)


def test_reformatting_is_no_drift(finished):
    finished.edit(PLAN, "min_gain: 0.1, floor: 0.3", "floor: 3e-1,   min_gain: 0.10")
    finished.edit(
        RULES, "assert gain(runs) >= params.min_gain", "# why\n    assert (\n gain(runs)>=params.min_gain\n)"
    )
    finished.edit(HELPERS, '"score"', "'score'")
    for file in finished.root.rglob("*.*"):
        if file.suffix == ".json":
            file.write_text(json.dumps(json.loads(file.read_text()), indent=4, sort_keys=True))
        if file.suffix in (".py", ".yaml", ".csv", ".json"):
            file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    done = finished.pytest()
    assert (done.status, done.verdicts()) == (0, {"H1": "pass", "H2": "pass"})


def test_an_edited_output_is_named(finished):
    table = one(finished, "experiments/demo/runs/confirmatory/new.2/*/runs.csv")
    table.write_text("score\n0.99\n")
    done = finished.pytest()
    assert done.status == 10
    assert f"{table.relative_to(finished.root)} was altered" in done.text


def test_an_edited_manifest_is_named(finished):
    manifest = one(finished, "experiments/demo/runs/confirmatory/new.2/*/run.json")
    manifest.write_text(manifest.read_text().replace('"new"', '"base"'))
    assert "run.json was altered" in finished.prereg("verify", status=10).text


def test_a_ledger_edited_to_match_the_plan_is_named(finished):
    event = one(finished, "prereg/ledger/demo/*.json")
    event.write_text(event.read_text().replace('"min_gain": 0.1', '"min_gain": 0.05'))
    finished.edit(PLAN, "min_gain: 0.1", "min_gain: 0.05")
    done = finished.pytest()
    assert done.status == 10
    assert f"{event.name} was altered" in done.text
    finished.prereg("amend", "demo", "--reason", "past it", status=10)


def test_an_event_cannot_be_taken_from_the_middle(finished):
    finished.prereg("retract", "demo", "--only", "other", "--reason", "a bug", status=0)
    finished.prereg("record", "demo", status=0)
    one(finished, "prereg/ledger/demo/0002-*").unlink()
    assert "which is gone" in finished.prereg("verify", status=10).text


def test_runs_outlive_a_new_freeze_even_with_no_git(finished):
    shutil.rmtree(finished.root / "prereg/ledger")
    finished.edit(PLAN, "min_gain: 0.1", "min_gain: 0.05")
    assert "which is gone" in finished.prereg("freeze", "demo", status=10).text


def test_a_study_cannot_be_renamed_away(finished):
    finished.edit(PLAN, "  demo:", "  fresh:")
    assert "'demo' has a ledger, but is not in" in finished.prereg("verify", status=10).text


def test_frozen_data_is_held_by_its_digest(lab):
    lab.write("stimuli.txt", "one\ntwo\n")
    lab.edit(PLAN, "prereg/helpers.py", "prereg/helpers.py, stimuli.txt")
    lab.prereg("freeze", "demo", status=0)
    (lab.root / "stimuli.txt").write_bytes(b"one\r\ntwo\r\n")
    lab.prereg("verify", status=0)
    lab.write("stimuli.txt", "one\n")
    assert "stimuli.txt: content changed" in lab.prereg("verify", status=10).text
    (lab.root / "stimuli.txt").unlink()
    assert "stimuli.txt is listed under `frozen`" in lab.prereg("verify", status=10).text


def test_a_pilot_cannot_be_moved_in_as_confirmatory(lab):
    lab.append(PLAN, "    sets: {pilot: {standing: retrospective, seeds: [1, 2, 3], settings: {rate: 1}}}\n")
    lab.fill("pilot")
    lab.prereg("freeze", "demo", status=0)
    assert "same arms and seeds as 9 confirmatory runs" in lab.prereg("verify", status=0).text
    runs = lab.root / "experiments/demo/runs"
    (runs / "pilot").rename(runs / "confirmatory")
    assert "was moved here from the set pilot" in lab.prereg("verify", status=10).text


def test_a_later_format_asks_for_an_upgrade(frozen):
    from pytest_prereg.files import document_id

    event = one(frozen, "prereg/ledger/demo/*.json")
    body = json.loads(event.read_text()) | {"format": 99}
    event.unlink()
    event.with_name(f"0001-freeze-{document_id(body)}.json").write_text(json.dumps(body))
    assert "upgrade pytest-prereg" in frozen.prereg("verify", status=10).text


def test_a_long_text_is_shown_only_where_it_differs(lab):
    filler = "and so on " * 30
    lab.edit(
        "hypotheses.yaml", "    runner:", f"    description: First {filler}old {filler}last\n    runner:"
    )
    lab.prereg("freeze", "demo", status=0)
    lab.edit("hypotheses.yaml", " old ", " new ")
    said = lab.prereg("amend", "demo", "--reason", "why", status=0).output
    [line] = (line for line in said.splitlines() if "description:" in line)
    assert " old " in line and " new " in line and "First" not in line and len(line) < 170
