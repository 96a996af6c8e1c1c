"""What the export, the report, `load` and `reproduce` say of looks, selections and `settings_from`."""

import csv
import json
import shutil

import pytest

from pytest_prereg import Incomplete, PreregError, load

OUTPUTS = {"runs": {"values": ["score"]}}
PLAN = {
    "tune": {
        "runner": "fit:run",
        "frozen": ["prereg/test_tune.py"],
        "seeds": [101, 102, 103],
        "arms": {"low": {"settings": {"level": 1}}, "high": {"settings": {"level": 5}}},
        "outputs": OUTPUTS,
        "hypotheses": {"T1": {"kind": "decision", "claim": "Take the best.", "options": ["low", "high"]}},
    },
    "confirm": {
        "runner": "fit:run",
        "frozen": ["prereg/test_confirm.py"],
        "seeds": {"first": 1, "last": 12},
        "looks": [4, 8, 12],
        "arms": {"plain": {"settings": {"level": 0}}, "tuned": {"settings_from": "tune.T1"}},
        "outputs": OUTPUTS,
        "hypotheses": {"H1": {"kind": "hypothesis", "claim": "Tuning helps."}},
    },
}
# The gain turns into a loss on the seeds beyond the first look.
RUNNER = """
import random

def run(run):
    level = run.settings["level"] * (-1 if 4 < run.seed <= 12 else 1)
    return {"runs": {"score": level + random.Random(f"{run.seed} {level}").gauss(0, 0.1)}}
"""
SELECTION = """
import pytest
from pytest_prereg import decide

@pytest.mark.prereg("tune", "T1")
def test_the_best(runs):
    decide(max(runs.arms, key=lambda arm: runs.mean("score", arm).value), because="it is highest")
"""
CLAIM = """
import pytest

@pytest.mark.prereg("confirm", "H1")
def test_it_helps(runs):
    assert runs.compare("score", "tuned", "plain").above(1)
"""
EXHIBIT = """
from pytest_prereg.report import exhibit

@exhibit("Seeds")
def seeds(sheet):
    for arm in sheet.arms_with("runs", "score"):
        sheet.say(f"{arm} has {len(sheet.runs.units(arm))} seeds")
"""
SETTLED = "pass, settled at 4 of 12 seeds"


@pytest.fixture(scope="module")
def settled(new_lab, tmp_path_factory):
    lab = new_lab(tmp_path_factory.mktemp("settled") / "project")
    shutil.rmtree(lab.root)
    lab.write("hypotheses.yaml", json.dumps({"studies": PLAN}, indent=1))
    lab.write("fit.py", RUNNER)
    lab.write("prereg/test_tune.py", SELECTION)
    lab.write("prereg/test_confirm.py", CLAIM)
    lab.write("experiments/confirm/figures.py", EXHIBIT)
    for command in ("freeze tune", "freeze confirm", "run tune", "record tune", "run confirm"):
        lab.prereg(*command.split(), status=0)
    return lab


@pytest.fixture(scope="module")
def further(settled, tmp_path_factory):
    lab = settled.at(shutil.copytree(settled.root, tmp_path_factory.mktemp("further") / "project"))
    lab.prereg("run", "confirm", "--only", "plain", "tuned", status=0)
    return lab


def exported(lab, out):
    lab.prereg("export", "confirm", "--out", str(out), status=0)
    files = {path.name: path.read_text("utf-8-sig") for path in out.iterdir()}
    return files, dict(csv.reader(files["macros.csv"].splitlines()))


def test_an_export_tells_of_the_early_stop(settled, tmp_path):
    files, macros = exported(settled, tmp_path / "out")
    assert macros[r"\preregverdict{confirm}{H1}"] == SETTLED
    for kind in ("value", "interval", "low", "high"):
        shown = macros[rf"\prereg{kind}{{confirm}}{{H1}}{{score: tuned - plain}}"]
        assert shown.endswith(" (unadjusted for stopping early)")
    assert "unadjusted" in files["figures.csv"] and SETTLED in files["verdicts.csv"]
    assert len(files["rows.confirmatory.runs.csv"].splitlines()) == 1 + 8
    assert "looks at 4, 8, 12 seeds" in files["appendix.txt"] and SETTLED in files["statement.txt"]
    registration = files["registration.md"]
    assert registration.count("looks at 4, 8, 12 seeds") == 2 and "ends when each" not in registration
    assert "the decision `tune.T1` chooses" in registration and "level = 5" not in registration


def test_a_verdict_that_further_runs_contradict_is_not_quoted_alone(further, tmp_path):
    files, macros = exported(further, tmp_path / "out")
    verdict = macros[r"\preregverdict{confirm}{H1}"]
    assert verdict == f"{SETTLED} (later runs disagree)"
    assert len(files["rows.confirmatory.runs.csv"].splitlines()) == 1 + 24


@pytest.mark.filterwarnings("error::UserWarning")
def test_load_gives_the_runs_that_were_made_or_those_of_an_entry(settled, further):
    assert len(load("confirm", root=settled.root).frame("runs")) == 8
    with pytest.warns(UserWarning, match="give entry='H1'"):
        assert len(load("confirm", root=further.root).frame("runs")) == 24
    behind = load("confirm", entry="H1", root=further.root)
    assert len(behind.frame("runs")) == 8 and behind.compare("score", "tuned", "plain").value > 4
    with pytest.raises(PreregError, match="no entry 'H2'"):
        load("confirm", entry="H2", root=further.root)


def test_load_refuses_an_arm_that_lacks_the_runs_of_its_look(settled, tmp_path):
    lab = settled.at(shutil.copytree(settled.root, tmp_path / "project"))
    lab.prereg("retract", "confirm", "--only", "plain", "--reason", "why", status=0)
    with pytest.raises(Incomplete, match=r"lacks plain seed 1, 2, 3, 4$"):
        load("confirm", root=lab.root).frame("runs")


def test_reproduce_goes_by_the_runs_of_the_look(further):
    said = further.prereg("reproduce", "confirm", "--sample", "8", "--json", "out.json", status=0).text
    assert f"H1 stays {SETTLED}" in said
    assert {run["unit"] for run in json.loads((further.root / "out.json").read_text())["runs"]} == {
        1,
        2,
        3,
        4,
    }


def test_the_report_shows_looks_and_keeps_a_selection_apart(settled, further, tmp_path):
    pages = []
    for lab in (settled, further):
        lab.prereg("report", "--out", str(tmp_path / "out"), status=0)
        pages.append((tmp_path / "out/report.html").read_text("utf-8"))
    page, contradicted = pages
    wanted = [SETTLED, "looks at 4, 8, 12 seeds", "at 4 seeds: H1 settled as pass", "look confirm --check"]
    wanted += ["Selections", "No option was expected", "tuned has 4 seeds"]
    assert [text for text in wanted if text not in page] == []
    assert 'id="tune.confirmatory"' not in page and 'id="confirm.confirmatory"' in page
    assert "✓\N{NO-BREAK SPACE}decided" not in page
    assert "beyond the entry" in contradicted and "beyond the entry" not in page
    assert contradicted.index(">8 runs<") < contradicted.index(">Look<") < contradicted.index(">16 runs<")
