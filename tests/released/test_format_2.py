"""A project that release 0.2.0 stored opens with the same results, and can be carried on.

format-2/make_project.py says what it holds. `git clone tests/released/format-2/project.bundle` gives a copy.
"""

import os
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from pytest_prereg import load
from tests.released.comparing import (
    HERE,
    assert_discloses,
    assert_holds,
    assert_scores,
    clone,
    released_results,
)

ROOTS = HERE / "format-2" / "roots.pem"
AMENDED = "Two points would not be worth the cost."
RETIRED = "Nobody would use such a penalty."
# The seeds that the release drew for the confirmatory runs of `sweep`.
DRAWN = (1600692740, 1800125591, 1860179588)
# For each set, what its table must go on disclosing. The runs on wine failed once under each drawn seed.
DISCLOSED = {
    "confirmatory": {
        "sweep": [AMENDED, "the disk is full", "wine", *map(str, DRAWN)],
        "quiz": ["The machine was overheating.", "base"],
    },
    "again": {"sweep": [AMENDED, "the disk is full"]},
    "half": {},
    "pilot": {},
}
CONFIRMS = {"verdict": "pass", "standing": "replication", "confirms": True, "recorded": True}


@pytest.fixture
def stored(lab, tmp_path, monkeypatch):
    # The plan's commands start with `python`.
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    return lab.at(clone("format-2", tmp_path / "stored"))


def assert_as_released(project, run_set):
    results = assert_scores(project, run_set, released_results("format-2", run_set))
    assert_discloses(results, DISCLOSED[run_set])
    [retired] = results["ended"]
    for fact in ("dropped", "D1", "fail", RETIRED):
        assert fact in retired


@pytest.mark.parametrize("run_set", DISCLOSED)
def test_each_set_gives_the_released_results(stored, run_set):
    assert_as_released(stored, run_set)
    assert stored.git("status", "--porcelain") == "?? verdicts.json\n"


def test_it_verifies_with_its_history(stored):
    done = stored.prereg("verify", status=0)
    assert done.text.count("git order checked") == 5


def test_it_opens_without_its_history(stored):
    shutil.rmtree(stored.root / ".git")
    stored.prereg("verify", status=0)
    assert_as_released(stored, "confirmatory")


def test_its_tokens_hold_under_their_own_root_and_no_other(stored, authority):
    done = stored.prereg("verify", "--roots", ROOTS, status=0)
    assert done.text.count("timestamp order shown only in part:") == 2
    stored.prereg("verify", "--roots", authority.roots, status=10)


def test_load_reads_the_long_table(stored):
    assert list(stored.root.glob("experiments/quiz/runs/confirmatory/tuned.0/*/tokens.npy"))
    runs = load("quiz", root=stored.root)
    frame = runs.frame("tokens", arms=["base", "tuned"])
    assert len(frame) == 20_000
    for arm, skill in [("base", 0.5), ("tuned", 0.8)]:
        for split, offset in [("train", 0), ("test", 1)]:
            [surprise] = runs.table("tokens").where(split=split).rows("surprise", arm)
            np.testing.assert_array_equal(surprise, (np.arange(5000) % 8 + offset) * (1 - skill))


def test_load_reads_the_drawn_seeds_a_missing_row_and_the_runs_of_a_look(stored):
    assert tuple(load("sweep", root=stored.root).units("ours")) == DRAWN
    answers = load("quiz", root=stored.root).rows("correct", "hasty")
    assert [len(rows) for rows in answers] == [120, 119, 120]
    assert list(load("confirm", entry="H1", root=stored.root).units("tuned")) == list(range(101, 107))


def test_a_set_that_the_release_began_is_finished_by_the_same_command(stored):
    stored.prereg("run", "script", "--as", "half", status=0)
    stored.prereg("record", "script", "--runs", "half", status=0)
    stored.commit()
    stored.prereg("verify", status=0)

    done = stored.pytest("--prereg-runs", "half")
    assert done.status == 0, done.output
    assert_holds(done.entry("H1", study="script"), CONFIRMS)
    assert_holds(done.entry("H2", study="script"), {"verdict": "fail", "recorded": True})


def test_it_takes_an_amendment_a_token_more_runs_and_a_record(stored, authority):
    plan = (stored.root / "hypotheses.yaml").read_text(encoding="utf-8")
    [old_authority] = re.findall(r"timestamp: (\S+)", plan)
    stored.edit("hypotheses.yaml", old_authority, authority.url)
    later = "      later: {standing: replication, seeds: [31, 32, 33], arms: {ours: {}, forest: {}}}\n"
    stored.edit("hypotheses.yaml", "      again:", later + "      again:")
    stored.prereg("amend", "sweep", "--reason", "One more replication.", status=0)
    stored.commit()
    stored.prereg("run", "sweep", "--as", "later", status=0)
    stored.prereg("record", "sweep", "--runs", "later", status=0)
    stored.commit()

    both = stored.root.parent / "roots.pem"
    both.write_bytes(ROOTS.read_bytes() + authority.roots.read_bytes())
    stored.prereg("verify", "--roots", both, status=0)
    assert_holds(stored.pytest("--prereg-runs", "later").entry("H1", study="sweep"), CONFIRMS)
    assert_as_released(stored, "confirmatory")


def test_it_takes_a_report_and_an_export(stored):
    stored.prereg("report", "--out", "report", status=0)
    page = (stored.root / "report/report.html").read_text(encoding="utf-8")
    for study in released_results("format-2", "confirmatory")["studies"].values():
        for entry in study["hypotheses"].values():
            assert entry["claim"] in page
    assert AMENDED in page
    assert RETIRED in page

    stored.prereg("export", "sweep", "--out", "paper", status=0)
    stored.prereg("export", "sweep", "--out", "paper", "--check", status=0)
    exported = "".join(path.read_text(encoding="utf-8") for path in (stored.root / "paper").glob("*.tex"))
    assert "Ours beats the forest." in exported
    assert AMENDED in exported
