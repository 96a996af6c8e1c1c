"""Opens a project that a release stored, and holds today's results against those that the release gave."""

import json
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent
# How a release labelled the figures whose values a better method may move.
P_VALUES_AND_ENDS = ("p (", "low end of", "high end of")


def clone(folder, to):
    subprocess.run(["git", "clone", "-q", HERE / folder / "project.bundle", to], check=True)
    return to


def released_results(folder, run_set):
    return json.loads((HERE / folder / "verdicts" / f"{run_set}.json").read_text(encoding="utf-8"))


def drop_interval_results(outcome):
    """Leaves an outcome's estimates, bounds and what was met, without the ends of intervals and p-values."""
    for criterion in outcome.get("criteria", []):
        for check in criterion["checks"]:
            check.pop("interval_crosses", None)
            check.pop("inconclusive", None)
            check.get("estimate", {}).pop("interval", None)
            check.get("estimate", {}).pop("no_interval", None)
            if check["label"].startswith(P_VALUES_AND_ENDS):
                del check["value"]


def drop_what_may_change(released, found):
    """Takes from a released entry what a later release is free to give otherwise. `found` is today's."""
    released.pop("remarks", None)
    if found.get("clear") is False:
        released.pop("confirms", None)
    if released["verdict"] == "incomplete":
        del released["reason"]
        if found["verdict"] == "not replicated":
            del released["verdict"]
    for outcome in (released, released.get("original", {}), released.get("first_attempts", {})):
        drop_interval_results(outcome)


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


def assert_scores(project, run_set, released):
    """Today's pytest gives the released results for a set, and returns its JSON.

    Disclosures are sentences, which may be worded anew: `assert_discloses` is for those.
    """
    done = project.pytest("--prereg-runs", run_set)
    assert done.status == 0, done.output
    released.pop("ended", None)
    for name, study in released["studies"].items():
        del study["disclosures"]
        for key, entry in study["hypotheses"].items():
            drop_what_may_change(entry, done.entry(key, study=name))
    assert_holds(done.json, released)
    return done.json


def assert_discloses(results, facts):
    """Each study's disclosures hold the texts that `facts` lists for it."""
    for name, texts in facts.items():
        for text in texts:
            assert text in "\n".join(results["studies"][name]["disclosures"]), name
