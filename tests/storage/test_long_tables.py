"""A long table is stored as a matrix and left on disk, and gives what the same table gives as CSV."""

import math
import zipfile

import numpy as np
import pytest

from pytest_prereg import PreregError, Project, Runs, start_run
from pytest_prereg.rules.data import Data
from pytest_prereg.running import unsaved
from pytest_prereg.storage import tables
from pytest_prereg.storage.cells import decode

STEPS = tables.LONG // 2
CURVE = "{keys: {split: text, step: number}, values: [score, rare], infinite: [rare]}"


def curve(**changes):
    """Two splits, of which one looks like a formula, with a column that is logged at every tenth step."""
    rare = [None if step % 10 else step / 7 for step in range(2 * STEPS - 10)] + [math.inf] + [None] * 9
    columns = {"split": ["test"] * STEPS + ["=学习"] * STEPS, "step": [*range(STEPS)] * 2, "rare": rare}
    return columns | {"score": np.random.default_rng(0).normal(size=2 * STEPS)} | changes


@pytest.fixture
def long(lab):
    lab.edit("hypotheses.yaml", "{values: [score]}", CURVE)
    lab.append("hypotheses.yaml", "    sets: {pilot: {standing: retrospective, seeds: [7]}}\n")
    return lab


def encoded(lab, columns):
    return tables.encode(Project(lab.root).study("demo").plan, "new", {"runs": columns}, gaps=True)["runs"]


def stored(lab):
    with start_run("demo", "new", seed=7, runs="pilot", root=lab.root) as run:
        run.log("runs", curve(rare=[0.5] * 2 * STEPS))
    return Project(lab.root).study("demo").run_set("pilot")


def test_a_matrix_holds_the_same_cells_as_csv(long, monkeypatch):
    matrix = encoded(long, curve())
    monkeypatch.setattr(tables, "LONG", 10**9)
    text = encoded(long, curve())
    assert matrix.content.startswith(b"\x93NUMPY")
    assert text.content.startswith(b"split,step,")
    assert decode(*matrix) == decode(*text)
    assert matrix.summary["csv_digest"] == text.summary["digest"]


@pytest.mark.parametrize(
    "changes", [{"score": [math.nan] * 2 * STEPS}, {"split": [str(row) for row in range(2 * STEPS)]}]
)
def test_what_a_matrix_cannot_hold_stays_csv(long, changes):
    assert encoded(long, curve(**changes)).content.startswith(b"split,step,")


def test_rules_and_numpy_read_a_stored_matrix(long):
    runs, scores = Runs(Data(stored(long))), curve()["score"]
    assert runs.values("score", "new") == pytest.approx([scores.mean()])
    assert runs.where(split="=学习", step=3).values("score", "new").tolist() == [scores[STEPS + 3]]
    [file] = long.root.rglob("runs.npy")
    assert np.load(file)[2].tolist() == [*scores[STEPS:], *scores[:STEPS]]


def test_a_mean_passes_over_the_gaps_of_a_matrix(long):
    rows = (f"new,7,a,{step},1,{'' if step % 10 else 3}\n" for step in range(tables.LONG))
    long.write("runs.csv", "arm,seed,split,step,score,rare\n" + "".join(rows))
    long.prereg("import", "demo", "runs.csv", "--as", "logs", "--drop-empty", status=0)
    runs = Runs(Data(Project(long.root).study("demo").run_set("logs")))
    assert (runs.values("rare", "new").tolist(), len(runs.rows("rare", "new")[0])) == ([3], tables.LONG / 10)
    assert any(long.root.rglob("runs.npy"))


def test_a_table_that_changes_after_the_set_was_opened_is_refused(long):
    runs = Runs(Data(stored(long)))
    [file] = long.root.rglob("runs.npy")
    file.write_bytes(file.read_bytes()[:-8] + bytes(8))
    with pytest.raises(PreregError, match=r"runs\.npy was altered"):
        runs.mean("score", "new")
    assert "runs.npy was altered" in long.prereg("verify", status=10).text


def test_a_matrix_that_could_not_be_written_is_stored_later(long):
    [run] = stored(long).attempts
    study, [file] = Project(long.root).study("demo"), long.root.rglob("runs.npy")
    content = file.read_bytes()
    run.path = run.path.removeprefix(f"{study.folder_of('pilot')}/")
    unsaved.keep(study, "pilot", run, OSError("no room"))
    file.parent.rename(long.root / "aside")
    assert unsaved.store_kept(Project(long.root).study("demo"), "pilot", [run.key]) == [run.key]
    assert file.read_bytes() == content


def test_git_takes_a_matrix_though_the_project_ignores_its_kind(long):
    long.write(".gitignore", "*.npy\n")
    long.commit()
    long.prereg("freeze", "demo", status=0)
    stored(long)
    long.commit()
    assert "runs.npy" in long.git("ls-files")


def test_a_bundle_holds_the_matrices(long):
    stored(long)
    long.prereg("freeze", "demo", status=0)
    long.commit()
    long.prereg("bundle", "--out", "all.zip", status=0)
    with zipfile.ZipFile(long.root / "all.zip") as bundle:
        assert any(name.endswith("/runs.npy") for name in bundle.namelist())
