"""Which runs an import stores, and what it says of the rest."""

import json
import shutil
from pathlib import Path

import pytest

from pytest_prereg import Project
from pytest_prereg.importing import owners
from pytest_prereg.importing.options import Options
from pytest_prereg.importing.run_sets import import_runs
from pytest_prereg.storage import runs

RUNS = "arm,seed,score\nbase,1,0.5\nbase,2,0.6\nnew,1,0.8\nnew,2,0.9\n"
CURVE = "arm,seed,step,loss,acc\nnew,1,10,0.5,0.1\nnew,1,20,0.4,0.2\n"
REPOSITORY = Path(__file__).parents[2]


def verdicts(desk, into="pilot"):
    return {name: verdict.outcome.verdict for name, verdict in desk.lab.score(into).judgements.items()}


def test_only_the_entries_that_need_a_missing_table_lack_a_verdict(desk):
    desk.put("runs.csv", RUNS).imports()
    assert verdicts(desk) == {"H1": "pass", "H2": "incomplete"}
    assert "no file has the table curve, parts" in desk.said
    assert "no value of runs.val_loss for any run" in desk.said


@pytest.mark.parametrize("cell", ["", "NA", "null"])
def test_a_run_with_no_value_stays_in_the_set_and_blocks_the_verdict(desk, cell):
    desk.put("runs.csv", RUNS + f"new,3,{cell}\n").imports()
    assert "no value of runs.score for new seed 3" in desk.said
    assert verdicts(desk)["H1"] == "incomplete"


def test_a_gap_in_a_column_is_refused_unless_it_is_said_to_be_unlogged(desk):
    desk.put("curve.csv", CURVE + "new,1,30,,0.3\n")
    assert "curve.csv:4: new seed 1 has no 'loss' here" in desk.refuses()
    assert desk.imports("--drop-empty") == {
        ("new", 1, "curve"): "step,loss,acc\n10,0.5,0.1\n20,0.4,0.2\n30,,0.3\n"
    }


def test_a_run_that_was_cut_short_is_pointed_out(desk):
    desk.put("curve.csv", CURVE + "new,2,10,1,1\n").imports()
    assert "new seed 2 has 1 row, and new seed 1 has 2 rows" in desk.said


@pytest.mark.parametrize("cell", ["inf", "+inf", "Infinity", "∞"])
def test_infinity_is_stored_where_the_plan_allows_it(desk, cell):
    desk.put("runs.csv", f"arm,seed,val_loss\nbase,1,{cell}\n")
    assert desk.imports() == {("base", 1, "runs"): "val_loss\n+inf\n"}


@pytest.mark.parametrize(("column", "cell"), [("score", "inf"), ("val_loss", "-inf"), ("val_loss", "NaN")])
def test_other_values_that_are_not_finite_are_refused(desk, column, cell):
    desk.put("runs.csv", f"arm,seed,{column}\nbase,1,1\nbase,2,{cell}\n")
    assert f"runs.csv:3: base seed 2 has {cell.lower()} in runs.{column}" in desk.refuses("--drop-empty")


def test_a_column_is_kept_only_for_the_arms_that_the_plan_gives_it(desk):
    stored = desk.put("runs.csv", "arm,seed,score,extra\nbase,1,1,NaN\nbase,2,1,7\nnew,1,2,3\n").imports()
    assert list(stored.values()) == ["score\n1\n", "score\n1\n", "score,extra\n2,3\n"]
    assert "ignored runs.extra of base" in desk.said


@pytest.mark.parametrize("again", ["base,1,0.5", "BASE,1.0,0.7", "base,01,"])
def test_a_seed_twice_is_refused_by_name(desk, again):
    message = desk.put("runs.csv", RUNS + again).refuses()
    assert "runs.csv:6: base seed 1 is there twice, here and at runs.csv:2" in message


def test_a_key_twice_is_refused_by_name(desk):
    assert "curve.csv:4: new seed 1 is there twice with step 10" in (
        desk.put("curve.csv", CURVE + "new,1,1e1,1,1\n").refuses()
    )


def test_a_declared_set_takes_only_its_own_seeds(desk):
    desk.put("runs.csv", "arm,seed,score\nbase,8,1\nbase,6,1\n")
    assert "runs.csv:3: base seed 6 is not in the plan's set fixed" in desk.refuses(into="fixed")
    assert list(desk.imports("--without", "seed=6", into="fixed")) == [("base", 8, "runs")]
    assert "fixed still lacks base seed 9" in desk.said


def test_a_second_import_adds_runs_and_replaces_none(desk):
    desk.lab.prereg("freeze", "demo", status=0)
    first = desk.put("runs.csv", RUNS).imports()
    desk.put("runs.csv", "arm,seed,score\nnew,3,1\nnew,2,0.1\n")
    assert "runs.csv:3: pilot already has new seed 2" in desk.refuses()
    assert desk.imports("--where", "seed=3") == first | {("new", 3, "runs"): "score\n1\n"}
    desk.lab.prereg("retract", "demo", "--runs", "pilot", "--only", "new", "--reason", "a bug", status=0)
    assert desk.imports()["new", 2, "runs"] == "score\n0.1\n"


@pytest.mark.parametrize("name", ["confirmatory", "Confirmatory", "rehearsal", "again", "FIXED", "../up", ""])
def test_an_import_is_only_ever_retrospective(desk, name):
    assert repr(name) in desk.put("runs.csv", RUNS).refuses(into=name)


def test_a_fault_in_the_last_file_stores_nothing_of_the_first(desk):
    assert (
        "parts.csv:2"
        in desk.put("runs.csv", RUNS).put("parts.csv", "arm,seed,part,size\nnew,1,a,x").refuses()
    )


def test_a_full_disk_stores_nothing(desk, monkeypatch):
    write, written = runs.write, []

    def fill(path, *arguments, **options):
        written.append(path)
        if len(written) > 3:
            raise OSError(28, "No space left on device")
        write(path, *arguments, **options)

    monkeypatch.setattr(runs, "write", fill)
    assert "No space left" in desk.put("runs.csv", RUNS).run().text
    assert not list(desk.lab.root.glob("experiments/**/*.json"))


def test_a_dry_run_stores_nothing(desk):
    assert "Would import 4 runs: 2 of base, 2 of new." in desk.put("runs.csv", RUNS).run("--dry-run").text
    assert not (desk.lab.root / "experiments/demo").exists()


def test_too_many_runs_are_refused(desk, monkeypatch):
    monkeypatch.setattr(owners, "MAX_RUNS", 3)
    assert "over the limit of 3" in desk.put("runs.csv", RUNS).refuses()


def test_what_was_ignored_is_said_and_kept_on_record(desk):
    desk.put("runs.csv", "Trial 7\nArm,seed,score,hours\nbase,1,1,2\nnew,1,1,2\n").put("plot.png", b"\0")
    desk.put(".DS_Store", "").put("~$runs.xlsx", "").imports("--without", "arm=new")
    [manifest] = desk.lab.root.glob("experiments/demo/runs/pilot/*/import.json")
    origin = json.loads(manifest.read_text(encoding="utf-8"))
    assert origin["notes"][:5] == [
        "ignored plot.png",
        "runs.csv: ignored 1 row above the header",
        "runs.csv: left out 1 row, with arm 'new'",
        "runs.csv: read 'Arm' as arm",
        "runs.csv: ignored the column 'hours'",
    ]
    assert all(note in desk.said for note in origin["notes"])
    assert (list(origin["files"]), origin["options"]) == (["runs.csv"], {"without": [["arm", "new"]]})


def test_two_files_for_one_table_need_a_choice(desk):
    desk.put("runs.csv", RUNS).put("runs.tsv", "arm\tseed\tscore\nbase\t7\t1\n")
    assert "runs.csv, runs.tsv could each be the table 'runs'" in desk.refuses()
    assert list(desk.imports("--file", "runs=runs.tsv")) == [("base", 7, "runs")]


def test_one_file_of_any_name_is_the_one_row_table(desk):
    assert len(desk.put("export (1).csv", RUNS).put("curve.csv", CURVE).imports(path="export (1).csv")) == 4


def test_a_study_of_items_with_one_arm_needs_no_arm_column(desk):
    desk.lab.write(
        "hypotheses.yaml",
        """
        studies:
          demo:
            frozen: [prereg/test_demo.py]
            unit: phrase
            arms: {only: {items: [break the ice]}}
            outputs: {runs: {values: [score]}}
            hypotheses: {H1: {kind: hypothesis, claim: It works.}}
        """,
    )
    stored = desk.put("runs.csv", "Phrase,score\nBreak the ice,1\n007,2\nNA,3\n../../up,4\n").imports()
    assert {key[1]: text.split()[1] for key, text in stored.items()} == {
        "break the ice": "1",
        "007": "2",
        "NA": "3",
        "../../up": "4",
    }


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--column points=score", "takes the plan's name first"),
        ("--column val_loss=valloss2", "no file has 'valloss2'"),
        ("--column val_loss=score", "would be both 'score' and 'val_loss'"),
        ("--column score=a --column score=b", "names 'score' twice"),
        ("--arm adam=base", "it has no arm 'adam'"),
        ("--arm base=x --arm new=x", "gives 'x' to base, new"),
        ("--file rnus=runs.csv", "Did you mean 'runs'?"),
        ("--file runs=rnus.csv", "Did you mean 'runs.csv'?"),
        ("--where colour=red", "no file has the column 'colour'"),
        ("--where arm=new --without arm=new", "leave no row"),
        ("--without arm=nwe", "no row has 'nwe'"),
        ("--where arm=new --where arm=bsae", "no row has 'bsae'"),
        ("--split arm={name}", "is no template"),
        ("--split name={arm}", "no file has the column 'name'"),
        ("--split arm={arm}-{seed}", "runs.csv:2: 'base' in 'arm' does not fit"),
        ("--long key=value", "no file has the column 'key'"),
        ("--run-id uuid", "no file has the column 'uuid'"),
        ("--encoding zip", "is not known"),
    ],
)
def test_an_option_that_fits_nothing_is_refused(desk, options, cause):
    assert cause in desk.put("runs.csv", RUNS).refuses(*options.split())


def test_the_reference_runs_come_back_from_flat_files_in_another_order(tmp_path):
    study = Project(REPOSITORY).study("anchoring")
    runs = {run.key: run for run in study.sets["reference"].attempts}
    files = {}
    for (arm, seed, _), run in runs.items():
        for table, content in run.tables.items():
            header, *rows = content.decode().splitlines()
            lines = files.setdefault((table, header), [])
            lines += [f"{arm},{seed},{row}" for row in rows]
    for i, ((table, header), lines) in enumerate(files.items()):
        (tmp_path / f"{table}-{i}.csv").write_text("\n".join([f"arm,seed,{header}", *reversed(lines)]))
    shutil.copy(REPOSITORY / "hypotheses.yaml", tmp_path)
    options = Options(files=[(table, f"{table}-*.csv") for table, _ in files])
    again = import_runs(Project(tmp_path).study("anchoring"), tmp_path, "x", options, store=False)
    assert len(again.runs) == 40
    assert {run.key: run.manifest["tables"] for run in again.runs} == {
        key: run.manifest["tables"] for key, run in runs.items()
    }


def test_a_runs_folder_that_lacks_its_file_is_named(desk):
    for seed in (1, 2):
        (desk.folder / f"base/seed{seed}/logs").mkdir(parents=True)
    desk.put("base/seed1/logs/m.json", '{"score": 1}').imports("--file", "runs={arm}/seed{seed}/logs/m.json")
    assert "no logs/m.json in base/seed2: a run may have failed" in desk.said
