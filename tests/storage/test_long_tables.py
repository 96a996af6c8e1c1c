"""A long table is stored as Parquet and left on disk, and gives what the same table gives as CSV."""

import math
import zipfile

import numpy as np
import pyarrow.parquet as pq
import pytest

from pytest_prereg import PreregError, Project, Runs, start_run
from pytest_prereg.rules.data import Data
from pytest_prereg.running import unsaved
from pytest_prereg.storage import arrow, encoding, tables
from pytest_prereg.storage.cells import decode, key_codes, numbers
from pytest_prereg.storage.runs import new_run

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


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"score": [math.nan, None, -math.inf, -0.0] * (STEPS // 2)},
        {"split": [f'q{row * 7919 % 10_007}, "a"' for row in range(2 * STEPS)]},
    ],
)
def test_parquet_holds_the_same_cells_as_csv(long, monkeypatch, changes):
    parquet = encoded(long, curve(**changes))
    monkeypatch.setattr(encoding, "LONG", 10**9)
    text = encoded(long, curve(**changes))
    assert (parquet.content[:4], text.content[:11]) == (b"PAR1", b"split,step,")
    assert parquet.summary["csv_digest"] == text.summary["digest"]
    assert parquet.summary.get("not_finite") == text.summary.get("not_finite")
    assert decode(*parquet)["split"] == decode(*text)["split"]
    for column in ("step", "score", "rare"):
        np.testing.assert_array_equal(numbers(*parquet, column), numbers(*text, column))


def test_pyarrow_and_python_spell_every_number_alike():
    random = np.random.default_rng(0)
    powers = np.append(2.0 ** np.arange(-40, 60), 10.0 ** np.arange(-9, 18))
    values = np.concatenate(
        [
            random.normal(size=50_000) * 10.0 ** random.integers(-7, 12, 50_000),
            random.random(20_000).astype(np.float32),
            random.integers(0, 2**40, 20_000) / 2.0 ** random.integers(0, 40, 20_000),
            *(powers, np.nextafter(powers, 0), np.nextafter(powers, np.inf)),
            [0.0, -0.0, math.nan, math.inf, -math.inf, 5e-324],
        ]
    )
    spelt = arrow.number_texts(values, np.zeros(len(values), bool)).to_pylist()
    assert spelt == list(map(tables.number_text, values.tolist()))


def test_a_result_is_the_same_whichever_bytes_pyarrow_writes(long, monkeypatch):
    [run] = stored(long).attempts
    write = pq.write_table
    monkeypatch.setattr(pq, "write_table", lambda table, file, **_: write(table, file, compression="gzip"))
    same, other = (
        new_run(run.manifest, run.key, {"runs": encoded(long, curve(rare=[rare] * 2 * STEPS))})
        for rare in (0.5, 0.25)
    )
    assert same.tables["runs"] != run.tables["runs"]
    assert same.result == run.result != other.result


def test_rules_and_pyarrow_read_a_stored_file(long):
    runs, scores = Runs(Data(stored(long))), curve()["score"]
    assert runs.values("score", "new") == pytest.approx([scores.mean()])
    assert runs.where(split="=学习", step=3).values("score", "new").tolist() == [scores[STEPS + 3]]
    [file] = long.root.rglob("runs.parquet")
    assert pq.read_table(file)["score"].to_pylist() == [*scores[STEPS:], *scores[:STEPS]]


def test_runs_with_other_keys_keep_their_own(long):
    splits = [["b", "c"], ["b", "c"], ["a", "c"], ["c", "d"]]
    outputs = [encoded(long, curve(split=[one] * STEPS + [other] * STEPS)) for one, other in splits]
    outputs.append(encoded(long, {"split": "e", "step": 1, "score": 1, "rare": 1}))
    levels, codes = key_codes(outputs, "split", as_text=True)
    assert [levels[code] for code in codes[::STEPS]] == list("bcbcaccde")


def test_a_mean_passes_over_the_gaps_of_a_long_table(long):
    rows = (f"new,7,a,{step},1,{'' if step % 10 else 3}\n" for step in range(tables.LONG))
    long.write("runs.csv", "arm,seed,split,step,score,rare\n" + "".join(rows))
    long.prereg("import", "demo", "runs.csv", "--as", "logs", "--drop-empty", status=0)
    runs = Runs(Data(Project(long.root).study("demo").run_set("logs")))
    assert (runs.values("rare", "new").tolist(), len(runs.rows("rare", "new")[0])) == ([3], tables.LONG / 10)
    assert any(long.root.rglob("runs.parquet"))


def test_a_table_that_changes_after_the_set_was_opened_is_refused(long):
    runs = Runs(Data(stored(long)))
    [file] = long.root.rglob("runs.parquet")
    file.write_bytes(file.read_bytes()[:-8] + bytes(8))
    with pytest.raises(PreregError, match=r"runs\.parquet was altered"):
        runs.mean("score", "new")
    assert "runs.parquet was altered" in long.prereg("verify", status=10).text


def test_a_long_table_that_could_not_be_written_is_stored_later(long):
    [run] = stored(long).attempts
    study, [file] = Project(long.root).study("demo"), long.root.rglob("runs.parquet")
    content = file.read_bytes()
    run.path = run.path.removeprefix(f"{study.folder_of('pilot')}/")
    unsaved.keep(study, "pilot", run, OSError("no room"))
    file.parent.rename(long.root / "aside")
    assert unsaved.store_kept(Project(long.root).study("demo"), "pilot", [run.key]) == [run.key]
    assert file.read_bytes() == content


def test_git_takes_parquet_though_the_project_ignores_its_kind(long):
    long.write(".gitignore", "*.parquet\n")
    long.commit()
    long.prereg("freeze", "demo", status=0)
    stored(long)
    long.commit()
    assert "runs.parquet" in long.git("ls-files")


def test_a_bundle_holds_long_tables(long):
    stored(long)
    long.prereg("freeze", "demo", status=0)
    long.commit()
    long.prereg("bundle", "--out", "all.zip", status=0)
    with zipfile.ZipFile(long.root / "all.zip") as bundle:
        assert any(name.endswith("/runs.parquet") for name in bundle.namelist())


def test_an_anonymous_bundle_finds_a_name_among_the_compressed_keys(long):
    with start_run("demo", "new", seed=7, runs="pilot", root=long.root) as run:
        run.log("runs", curve(split=["test"] * STEPS + ["zoe.quill@uni.edu"] * STEPS, rare=[0.5] * 2 * STEPS))
    long.prereg("freeze", "demo", status=0)
    long.commit()
    assert "runs.parquet" in long.prereg("bundle", "--anonymous", "--out", "all.zip", status=10).text
