"""A project that release 0.1.0 stored opens with the same results, and can be carried on.

format-1/make_project.py says what it holds. `git clone tests/released/format-1/project.bundle` gives a copy.
"""

import shutil

import pytest

from tests.released.comparing import assert_discloses, assert_holds, assert_scores, clone, released_results

SETS = ["confirmatory", "pilot", "again", "half", "earlier"]
# What the author or the runner wrote, which every table must go on disclosing.
DISCLOSED = {
    "smoothing": [
        "A smaller gain would matter too.",
        "An upgrade moved the median.",
        "H5 was too strict, and H7 replaces H6.",
        "the disk is full",
        "The run never left its start.",
    ],
    "redone": ["The runner divided by the scale.", "Both runners give the same numbers."],
}


@pytest.fixture
def stored(lab, tmp_path):
    return lab.at(clone("format-1", tmp_path / "stored"))


def assert_as_released(project, run_set):
    released = released_results("format-1", run_set)
    if run_set == "confirmatory":
        # These runs were made again with another outcome, and by two runners: labels may get stricter.
        redone = released["studies"]["redone"]["hypotheses"]["R1"]
        del redone["standing"], redone["confirms"]
    return assert_scores(project, run_set, released)


@pytest.mark.parametrize("run_set", SETS)
def test_each_set_gives_the_released_results(stored, run_set):
    assert_as_released(stored, run_set)
    assert stored.git("status", "--porcelain") == "?? verdicts.json\n"


def test_it_verifies_with_its_history(stored):
    done = stored.prereg("verify", status=0)
    assert done.text.count("git order checked") == 2


def test_it_opens_without_its_history_and_discloses_as_much(stored):
    shutil.rmtree(stored.root / ".git")
    stored.prereg("verify", status=0)
    assert_discloses(assert_as_released(stored, "confirmatory"), DISCLOSED)


def test_it_takes_an_amendment_more_runs_a_record_and_a_report(stored):
    later = "      later: {standing: replication, seeds: [31, 32, 33, 34]}\n"
    stored.edit("hypotheses.yaml", "      half:", later + "      half:")
    stored.prereg("amend", "smoothing", "--reason", "One more replication.", status=0)
    stored.commit()
    stored.prereg("run", "smoothing", "--as", "later", status=0)
    stored.prereg("record", "smoothing", "--runs", "later", status=0)
    stored.commit()
    stored.prereg("verify", status=0)

    entry = stored.pytest("--prereg-runs", "later").entry("H1", study="smoothing")
    assert_holds(entry, {"verdict": "pass", "standing": "replication", "confirms": True, "recorded": True})
    assert_as_released(stored, "confirmatory")

    stored.prereg("report", "--out", "report", status=0)
    page = (stored.root / "report/report.html").read_text(encoding="utf-8")
    for text in ("Smoothing lowers the loss.", "Long scores higher.", "One more replication."):
        assert text in page


def test_a_set_that_the_release_began_is_finished_by_the_same_runner(stored):
    stored.prereg("run", "smoothing", "--as", "half", status=0)
    stored.prereg("verify", status=0)
    entry = stored.pytest("--prereg-runs", "half").entry("H1", study="smoothing")
    assert_holds(entry, {"verdict": "pass", "standing": "replication"})
    assert entry["confirms"] == entry["clear"]
