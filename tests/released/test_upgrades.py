"""A record that other methods made stands, whatever today's give."""

from contextlib import contextmanager

import pytest

from pytest_prereg import Project
from pytest_prereg.actions import records
from pytest_prereg.errors import Incomplete, RuleError
from pytest_prereg.rules.figure import Figure
from pytest_prereg.rules.trace import refuse
from pytest_prereg.scoring.view import view_of


@contextmanager
def with_greater_than(comparison):
    """Stands in for a release whose methods answer `>` otherwise."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Figure, "__gt__", comparison)
        yield patch


def record_as_before(lab, comparison=Figure.__gt__):
    with with_greater_than(comparison) as patch:
        patch.setattr(records, "METHODS", records.METHODS - 1)
        lab.prereg("record", "demo", status=0)


@pytest.mark.parametrize(("level", "recorded", "today"), [(0.1, "pass", "fail"), (0.4, "fail", "pass")])
def test_a_verdict_that_todays_methods_reverse_stands_and_confirms_nothing(frozen, level, recorded, today):
    frozen.fill(levels={"other": level})
    record_as_before(frozen, Figure.__lt__)
    frozen.prereg("record", "demo", "--reason", "An upgrade.", status=0)  # which must not wash it out
    done = frozen.pytest()
    entry = done.entry("H2")
    assert (done.status, entry["verdict"], entry["today"]["verdict"]) == (0, recorded, today)
    assert not entry["confirms"] and not entry["clear"] and frozen.score().status(strict=True) == 1
    assert any(remark.endswith(today) for remark in entry["remarks"])


@pytest.mark.parametrize("error", [Incomplete, RuleError])
def test_a_rule_that_todays_methods_refuse_is_no_fault(finished, error):
    def refused(*_):
        raise refuse(error("not on this kind of column"))

    record_as_before(finished)
    with with_greater_than(refused):
        score = finished.score()
        entry = view_of(score).entry("H2")
    assert (score.status(), entry.verdict.word, entry.confirms) == (0, "pass", False)
    assert "not on this kind of column" in entry.caveats[0]


def test_a_pass_that_stays_one_confirms_though_its_figures_have_moved(finished):
    greater = Figure.__gt__
    record_as_before(finished, lambda figure, bound: greater(figure + 0.01, bound))
    score = finished.score()
    entry = view_of(score).entry("H2")
    assert (score.status(strict=True), entry.confirms, entry.caveats) == (0, True, [])


def test_figures_that_move_under_the_same_methods_are_still_a_fault(finished):
    greater = Figure.__gt__
    with with_greater_than(lambda figure, bound: greater(figure + 0.01, bound)):
        finished.prereg("record", "demo", status=0)
    assert finished.score().status() == 10


def test_an_earlier_firmness_is_marked_until_it_is_recorded_again(finished):
    record_as_before(finished)
    assert "release" in finished.pytest().entry("H1")["firmness"]
    finished.prereg("record", "demo", status=0)
    entry = finished.pytest().entry("H1")
    assert "release" not in entry["firmness"] and "remarks" not in entry


RESUMING = """\
from pytest_prereg import Paused


def run(run):
    if not (checkpoint := run.scratch / "checkpoint").exists():
        checkpoint.write_text("0.25")
        raise Paused
    return {"runs": {"score": float(checkpoint.read_text())}}
"""
SAVED_BY_0_2_0 = ".prereg/demo/scratch/confirmatory/base.1.1788f993.a0a52bf1cd666a84/checkpoint"


def test_a_run_that_the_release_paused_goes_on_from_its_checkpoint(lab):
    lab.write("experiments/demo.py", RESUMING)
    lab.prereg("freeze", "demo", status=0)
    lab.write(SAVED_BY_0_2_0, "0.75")
    lab.prereg("run", "demo", "--only", "base")
    [run] = Project(lab.root).study("demo").run_set("confirmatory").counted
    assert b"0.75" in run.tables["runs"]
