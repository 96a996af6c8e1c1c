"""Values are held to their column's kind when they are stored, and a row with no score keeps its place."""

import math

import pytest

from pytest_prereg import PreregError, load, start_run
from pytest_prereg.errors import RuleError

TABLE = "{keys: {part: text}, values: [size]}"


def declare(desk, kind, more=""):
    desk.lab.edit("hypotheses.yaml", TABLE, f"{{keys: {{part: text}}, values: {{size: {kind}}}{more}}}")


def parts(desk, *cells):
    rows = "".join(f"base,1,p{place},{cell}\n" for place, cell in enumerate(cells))
    return desk.put("parts.csv", "arm,seed,part,size\n" + rows)


def loaded(desk):
    return load("demo", runs="pilot", root=desk.lab.root)


@pytest.mark.parametrize(
    ("kind", "good", "bad"),
    [
        ("flag", 1, 0.5),
        ("grade", 1.0000001, 1.01),
        ("{grade: [1, 10]}", 10, 0),
        ("time", 0.001, -1),
        ("grade", 0, "+inf"),
    ],
)
def test_a_value_that_contradicts_its_kind_is_refused_with_its_file_and_row(desk, kind, good, bad):
    declare(desk, kind)
    done = parts(desk, good, bad).run()
    assert done.status != 0
    assert "parts.csv:3" in done.text and f"has {bad} in 'size'" in done.text
    assert parts(desk, good, good).run().status == 0


def test_so_is_one_that_python_logs(desk):
    declare(desk, "flag")
    with (
        pytest.raises(PreregError, match=r"has 2 in 'size'.*row 2"),
        start_run("demo", "base", seed=8, runs="fixed", root=desk.lab.root) as run,
    ):
        run.log(score=1, val_loss=1)
        run.log("curve", step=1, loss=1, acc=1)
        run.log("parts", {"part": ["a", "b"], "size": [True, 2]})


def test_a_kind_that_is_declared_later_must_fit_what_was_stored(desk):
    assert parts(desk, 1, 7).run().status == 0
    declare(desk, "grade")
    with pytest.raises(RuleError, match="is 7 for base seed 1"):
        loaded(desk).mean("size", "base")


@pytest.mark.parametrize("cell", ["", "nan"])
def test_a_trial_with_no_score_is_kept_as_a_missing_row(desk, cell):
    declare(desk, "grade")
    assert parts(desk, 0.5, cell, 0.7).run().status == 0
    runs = loaded(desk)
    assert runs.mean("size", "base").value == pytest.approx(0.6)
    assert runs.levels("part", "base") == ("p0", "p2")
    assert math.isnan(runs.frame("parts")["size"][1])


def test_a_number_that_is_nan_is_still_refused(desk):
    declare(desk, "number")
    assert "has nan in parts.size" in parts(desk, 1, "nan", 0).run().text


def test_drop_empty_keeps_the_count_of_what_it_left_out(desk):
    assert parts(desk, 3, "", "", 5).run("--drop-empty").status == 0
    [run] = desk.lab.score("pilot").run_set.counted
    assert (run.manifest["tables"]["parts"]["rows"], run.manifest["tables"]["parts"]["unscored"]) == (4, 2)


def test_missing_gives_an_unscored_row_its_value(desk):
    declare(desk, "number", ", missing: {size: 10}")
    assert parts(desk, 3, "", "nan", 5).run().status == 0
    assert loaded(desk).mean("size", "base").value == 7
