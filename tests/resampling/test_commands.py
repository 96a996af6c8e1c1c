"""`firmness`, `power` and `record` on a study as it goes through its life."""

import json
import re

import pytest

COMMANDS = [("firmness", "demo"), ("power", "demo", "--pilot", "confirmatory", "--entry", "H2")]


@pytest.fixture
def close(frozen):
    """H1 passes by far, and H2 by a hair."""
    frozen.fill(levels={"other": 0.331})
    return frozen


def test_record_stores_the_firmness_and_the_verdict_table_shows_it(close):
    before = close.prereg("firmness", "demo", "--json", "firmness.json", status=0)
    document = json.loads((close.root / "firmness.json").read_text())
    close.prereg("record", "demo", status=0)
    after = close.pytest()
    for name, word in (("H1", "firm"), ("H2", "fragile")):
        firmness = document["studies"]["demo"]["hypotheses"][name]["firmness"]
        assert after.entry(name)["firmness"] == firmness
        assert all(re.search(f"{name} (weak )?pass (\\S+ )?{word} ", done.text) for done in (before, after))
    assert "without seed 3: fail" in before.text


def test_the_json_is_that_of_pytest_with_the_agreement_added(close):
    close.prereg("firmness", "demo", "--json", "out/firmness.json", "--resamples", "150", status=0)
    document = json.loads((close.root / "out/firmness.json").read_text())
    for entry in document["studies"]["demo"]["hypotheses"].values():
        firmness = entry.pop("firmness")
        assert 0 < entry.pop("agreement") == firmness["agreement"] <= 1 and firmness["resamples"] == 150
    assert document == close.pytest("--prereg-runs", "confirmatory").json


def test_an_entry_that_lacks_a_run_has_no_agreement_and_the_others_do(frozen):
    frozen.fill(skip=[("other", 3)])
    done = frozen.prereg("firmness", "demo", "--json", "out.json", status=0)
    done.json = json.loads((frozen.root / "out.json").read_text())
    assert done.entry("H1")["agreement"] > 0.95 and done.entry("H2")["agreement"] is None
    assert "no verdict: confirmatory lacks other seed 3" in done.text


def test_a_record_of_too_few_units_says_so(lab):
    lab.edit("hypotheses.yaml", "other: {seeds: [1, 2, 3]", "other: {seeds: [1, 2]")
    lab.prereg("freeze", "demo", status=0)
    lab.fill()
    lab.prereg("record", "demo", status=0)
    assert re.search(r"H2 pass \S+ too few units", lab.pytest().text)


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
class TestRefusals:
    def test_a_drifted_plan(self, finished, command):
        finished.edit("hypotheses.yaml", "floor: 0.35", "floor: 0.25")
        assert "amend" in finished.prereg(*command, "--json", "out.json", status=10).text
        assert not (finished.root / "out.json").exists()

    def test_an_altered_run(self, finished, command):
        table = next((finished.root / "experiments").rglob("runs.csv"))
        table.write_text("score\n0.99\n")
        assert "altered" in finished.prereg(*command, status=10).text

    def test_a_set_with_no_runs(self, frozen, command):
        assert "confirmatory has no runs yet" in frozen.prereg(*command, status=10).text


def test_a_mistyped_name_gets_the_nearest(finished):
    assert "'confirmatory'?" in finished.prereg("firmness", "demo", "--runs", "confirmatry", status=10).text
    assert "'demo'?" in finished.prereg("power", "dema", "--pilot", "confirmatory", status=10).text
    assert "'H2'?" in finished.prereg(*COMMANDS[1][:-1], "h2", status=10).text
