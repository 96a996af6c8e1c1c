"""An arm that takes its settings from another study's decision, by way of the manual's page."""

import json
import re
import shutil
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from pytest_prereg import Project

PAGE = (Path(__file__).parents[2] / "docs/how-to/tune.md").read_text()
PLAN = "hypotheses.yaml"


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


@pytest.fixture
def tuning(lab):
    shutil.rmtree(lab.root)
    paths = (PLAN, "fit.py", "prereg/test_tune.py", "prereg/test_confirm.py")
    for path, text in zip(paths, blocks("yaml") + blocks("python"), strict=True):
        lab.write(path, text)
    return lab


def test_the_page_holds_and_a_decision_that_changes_afterwards_is_shown(tuning):
    *commands, last = blocks("sh")[0].splitlines()
    for command in commands:
        if command == "prereg record tune":
            assert "tune.T1, which is not recorded" in tuning.prereg("run", "confirm", status=10).text
        tuning.prereg(*command.split()[1:], status=0)
    done = tuning.pytest(*last.split()[2:])
    assert done.status == 0 and all(line in done.text for line in blocks("text")[0].splitlines())
    assert (done.entry("T1", "tune")["standing"], done.entry("T1", "tune")["confirms"]) == (
        "selection",
        False,
    )
    tuned = [run.manifest for run in tuning.score(study="confirm").run_set.counted if run.key.arm == "tuned"]
    assert {run["settings"]["penalty"] for run in tuned} == {20}
    assert tuned[0]["chosen"]["tune.T1"]["option"] == "medium"

    tuning.edit("prereg/test_tune.py", "min(", "max(")
    tuning.prereg("amend", "tune", "--reason", "why", status=0)
    for recorded in (False, True):
        if recorded:
            tuning.prereg("record", "tune", status=0)
        score = tuning.score(study="confirm")
        standing = score.judgements["H1"].standing
        assert (score.status(), standing.labels) == (0, ["decision changed"])
        assert "which chose medium and now chooses" in standing.remarks[-1]


def test_imported_runs_do_not_rest_on_the_decision(tuning):
    plan = Project(tuning.root).study("confirm").plan
    [column] = plan.outputs["runs"].values
    rows = (
        f"{arm},{seed},{seed + place}\n" for place, arm in enumerate(plan.arms) for seed in (901, 902, 903)
    )
    tuning.write("old/runs.csv", f"arm,seed,{column}\n" + "".join(rows))
    tuning.prereg("import", "confirm", "old", "--as", "old", status=0)
    for command in ("freeze", "run", "record"):
        tuning.prereg(command, "tune", status=0)
    judgement = tuning.score("old", "confirm").judgements["H1"]
    assert judgement.outcome.reached and "tune.T1" not in " ".join(judgement.standing.remarks)


def test_a_rehearsal_takes_the_first_option_until_the_decision_is_recorded(tuning):
    tuning.edit(PLAN, "  confirm:\n", "  confirm:\n    rehearsal: {seeds: [901, 902, 903]}\n")

    def rehearsed():
        tuning.prereg("run", "confirm", "--rehearse")
        runs = tuning.score("rehearsal", "confirm").run_set.counted
        return {run.manifest["settings"]["penalty"] for run in runs if run.key.arm == "tuned"}

    assert rehearsed() == {0.1}
    for command in ("freeze", "run", "record"):
        tuning.prereg(command, "tune", status=0)
    assert rehearsed() == {20}


@pytest.mark.parametrize(("field", "status"), [("penalty", 0), ("penalti", 10)])
def test_a_command_may_name_a_setting_that_the_decision_will_give(tuning, field, status):
    plan = YAML(typ="safe").load((tuning.root / PLAN).read_text())
    study = plan["studies"]["confirm"]
    del study["runner"]
    study["command"] = f"python fit.py {{{field}}} {{seed}} {{out}}"
    study["outputs"]["runs"]["from"] = "metrics.json"
    tuning.write(PLAN, json.dumps(plan))
    tuning.prereg("freeze", "tune", status=status)


@pytest.mark.parametrize(
    ("old", "new", "says"),
    [
        ("tune.T1", "tune.T2", "tune has no decision 'T2'"),
        ("tune.T1", "tuen.T1", "Did you mean 'tune'?"),
        ("medium, heavy]", "medium, huge]", "'huge' names none"),
        ("{first: 101, last: 140}", "{first: 5, last: 44}", "chooses on the seeds 5"),
        ("{settings: {penalty: 0.1}}", "{settings_from: tune.T1}", "in a circle: tune -> tune"),
    ],
)
def test_a_bad_reference_is_refused_with_its_line(tuning, old, new, says):
    tuning.edit(PLAN, old, new)
    text = tuning.prereg("freeze", "confirm", status=10).text
    assert re.search(r"hypotheses.yaml:(7|21): ", text) and says in text
