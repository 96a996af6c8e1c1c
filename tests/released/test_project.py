"""A project that release 0.1.0 stored opens with the same results, and can be carried on.

make_project.py says what the project holds. `git clone tests/released/project.bundle` gives a copy.
"""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent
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
    subprocess.run(["git", "clone", "-q", HERE / "project.bundle", tmp_path / "stored"], check=True)
    return lab.at(tmp_path / "stored")


def released_results(run_set):
    """What 0.1.0's pytest gave for a set, without the parts that a later release is free to change."""
    results = json.loads((HERE / "verdicts" / f"{run_set}.json").read_text(encoding="utf-8"))
    for name, study in results["studies"].items():
        del study["disclosures"]
        for entry in study["hypotheses"].values():
            if entry["verdict"] == "incomplete":
                del entry["reason"]
            # These runs were made again with another outcome, and by two runners: labels may get stricter.
            if (name, run_set) == ("redone", "confirmatory"):
                del entry["standing"], entry["confirms"]
    return results


def assert_holds(found, released, place="JSON"):
    """Everything in `released` is in `found`, whose mappings may have more keys."""
    if isinstance(released, dict):
        for key, value in released.items():
            assert key in found, f"{place} lacks {key}"
            assert_holds(found[key], value, f"{place}.{key}")
    elif isinstance(released, list):
        assert len(found) == len(released), place
        for index, value in enumerate(released):
            assert_holds(found[index], value, f"{place}[{index}]")
    elif isinstance(released, float):
        assert found == pytest.approx(released, rel=1e-9, abs=0), place
    else:
        assert found == released, place


def assert_as_released(project, run_set):
    done = project.pytest("--prereg-runs", run_set)
    assert done.status == 0, done.output
    assert_holds(done.json, released_results(run_set))
    return done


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
    studies = assert_as_released(stored, "confirmatory").json["studies"]
    for name, texts in DISCLOSED.items():
        for text in texts:
            assert text in json.dumps(studies[name]["disclosures"])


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
    assert_holds(entry, {"verdict": "pass", "standing": "replication", "confirms": True})
