"""Templates in headers, lists of numbers, the plan's own `columns` and `read`, and the user's own reader."""

import io
import json
import sys

import openpyxl
import pandas as pd
import pytest

from pytest_prereg import Project
from tests.importing.test_shapes import SCORES

READER = """\
import pandas as pd


def read(path):
    rows = [dict(pair.split("=") for pair in line.split()) for line in path.read_text().splitlines()]
    return pd.DataFrame(rows).astype({"score": "float32"})


def as_dict(path):
    return {"score": [1]}
"""
FOLDS = "score=split{seed}_test"


@pytest.mark.parametrize(
    ("text", "column"),
    [
        (",arm,split1_test,split2_test,mean_test,split1_train\n0,base,0.5,0.25,9,9\n", FOLDS),
        ("A grid search\n\nArm;Split1_Test;Split2_Test\nbase;0,5;0,25\n", FOLDS),
        ("arm,Split1 Test,Split2 Test\nbase,0.5,0.25\n", FOLDS),
        ("base_1,base_2,n\n0.5,0.25,9\n", "score={arm}_{seed}"),
        ("seed,base,mean\n1,0.5,9\n2,0.25,9\n", "score={arm}"),
        ("arm,score,\n,1,2\nbase,0.5,0.25\n", "score=score.{seed}"),
    ],
)
def test_a_header_gives_arms_and_seeds(desk, text, column):
    assert desk.put("runs.csv", text).imports("--column", column) == SCORES


def test_a_filter_counts_the_rows_that_each_file_has_and_not_their_stacked_values(desk):
    for arm in ("base", "new"):
        desk.put(f"{arm}.csv", "rank,split1_test,split2_test\n2,9,9\n1,0.5,0.25\n3,9,9\n")
    options = ["--file", "runs={arm}.csv", "--column", FOLDS, "--where", "rank=1"]
    assert len(desk.imports(*options)) == 4
    assert "each of base.csv, new.csv: left out 2 rows, with rank" in desk.said
    desk.imports(*options, "--without", "seed=2", into="part")
    assert "left out values in 1 row, with seed '2'" in desk.said


def test_values_with_the_same_fields_share_a_row(desk):
    tasks = {"1": {"loss": 4, "acc,none": 0.5, "acc_stderr,none": 9}, "2": {"loss": 3}}
    desk.put("curve.json", json.dumps({"arm": "new", "seed": 1, "at": tasks}))
    assert desk.imports("--column", "loss=at.{step}.loss", "--column", "acc=at.{step}.acc,none") == {
        ("new", 1, "curve"): "step,loss,acc\n1,4,0.5\n2,3,\n"
    }


@pytest.mark.parametrize(
    ("text", "column", "cause"),
    [
        ("arm,split1_test,split01_test,split1_TEST\nbase,1,2,3\n", FOLDS, "mean the same"),
        ("arm,seed,split1_test\nbase,2,1\n", FOLDS, "both a template and a column"),
        ("arm,split1_test,split2_test,val_loss\nbase,1,2,3\n", FOLDS, "templates with the same fields"),
        ("arm,split1_test\nbase,1\n", "score=split{fold}_test", "cannot give 'fold'"),
        ("arm,fold1_test\nbase,1\n", FOLDS, "no header fits 'split{seed}_test'"),
        ("seed,x_base,x_nwe\n1,1,1\n", "score=x_{arm}", "Did you mean 'new'?"),
    ],
)
def test_a_template_that_would_misread_is_refused(desk, text, column, cause):
    assert cause in desk.put("runs.csv", text).refuses("--column", column)


def test_a_long_files_metrics_take_a_template(desk):
    desk.put("parts.csv", "arm,seed,tag,x\nnew,1,eval/a/size,1\nnew,1,eval/b/size,2\nnew,1,train/a/size,9\n")
    assert desk.imports("--long", "tag=x", "--column", "size=eval/{part}/size") == {
        ("new", 1, "parts"): "part,size\na,1\nb,2\n"
    }


def test_a_header_with_braces_may_be_meant_as_it_stands(desk):
    desk.put("runs.csv", "arm,seed,f_{1}\nbase,1,0.5\nbase,2,0.25\n")
    assert desk.imports("--column", "score=f_{1}") == SCORES


def test_a_header_of_two_rows_as_pandas_and_excel_write_it(desk):
    frame = pd.DataFrame({"arm": "base", "seed": [1, 1, 2], "x": [0.25, 0.75, 0.25]})
    frame = frame.groupby(["arm", "seed"]).agg(["max", "mean"])
    assert desk.put("runs.csv", frame.to_csv()).imports("--column", "score=x.mean") == SCORES
    frame.to_excel(content := io.BytesIO())
    desk.put("book.xlsx", content.getvalue())
    assert desk.imports("--column", "score=x.mean", path="book.xlsx", into="book") == SCORES
    desk.put("runs.csv", "arm,seed,test,,val,\n,,top5,top1,top5,top1\nbase,1,9,0.5,9,9\nbase,2,9,0.25,9,9\n")
    assert desk.imports("--column", "score=test.top1", into="typed") == SCORES


def test_an_error_in_a_workbook_is_no_empty_cell(desk):
    def save(cell):
        book = openpyxl.Workbook()
        for row in (["arm", "seed", "score", "x"], ["base", 1, 0.5, "#REF!"], ["base", 2, cell]):
            book.active.append(row)
        book.save(desk.folder / "runs.xlsx")

    save("#NUM!")
    assert "'#NUM!' in 'score' is not a number. It is a spreadsheet's error" in desk.refuses()
    save(0.25)
    assert desk.imports() == SCORES


def test_lists_of_numbers_are_columns(desk):
    runs = [
        {"arm": "new", "seed": seed, "xs": [10, 20], "ys": [4, seed], "size": [1, 2, 3]} for seed in (1, 2)
    ]
    desk.put("curve.json", json.dumps(runs))
    assert (
        desk.imports("--column", "step=xs", "--column", "loss=ys")["new", 2, "curve"]
        == "step,loss\n10,4\n20,2\n"
    )
    numbered = desk.imports("--column", "step=#row", "--column", "loss=ys", into="numbered")
    assert numbered["new", 2, "curve"] == "step,loss\n1,4\n2,2\n"
    assert "'xs' has 2, 'size' has 3" in desk.refuses(
        "--column", "step=xs", "--column", "loss=size", into="x"
    )


def test_repeats_in_a_list_are_runs_and_a_number_beside_them_is_not_repeated(desk):
    desk.put("runs.json", json.dumps({"results": [{"arm": "base", "mean": 0.4, "times": [0.5, 0.25]}]}))
    options = ["--number-seeds", "--column", "score=times"]
    assert "the lengths differ" in desk.refuses(*options, "--column", "val_loss=mean")
    assert desk.imports(*options) == SCORES


def test_records_names_a_list_within_a_list(desk):
    outer = {"score": 9, "repeats": [{"score": 0.5}, {"score": 0.25}]}
    desk.put("runs.json", json.dumps({"arm": "base", "scores": {"test": [outer]}}))
    assert "no file has the column 'repeat'" in desk.refuses("--number-seeds", "--records", "repeat")
    assert desk.imports("--number-seeds", "--records", "repeats") == SCORES


@pytest.fixture
def planned(desk):
    read = "from: m.csv, columns: {score: test.top1}, read: {where: {split: test}, words: {half: 0.5}}"
    desk.lab.edit("hypotheses.yaml", "runs: {values", f"runs: {{{read}, values")
    return desk


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("split,test.top1,score\nbase,1,test,half,9\nbase,1,val,9,9\nbase,2,test,0.25,9\n", []),
        ("score\nbase,1,0.5\nbase,2,0.25\n", []),  # from elsewhere, with the plan's own names
        ("test.top1,mine\nbase,1,9,0.5\nbase,2,9,0.25\n", ["--column", "score=mine"]),
        ("split,score\nbase,1,test,9\nbase,1,val,0.5\nbase,2,val,0.25\n", ["--where", "runs:split=val"]),
    ],
)
def test_an_import_starts_from_the_plans_columns_and_read(planned, text, options):
    assert planned.put("runs.csv", f"arm,seed,{text}").imports(*options) == SCORES


def test_a_function_reads_any_file(desk):
    desk.lab.write("tools/readers.py", READER)
    desk.put("runs.log", "arm=base seed=1 score=0.1\n")
    for function, cause in {
        "tools.readers:as_dict": "must give a pandas DataFrame",
        "tools.readers:raed": "no attribute 'raed'",
        "readers:read": "readers.py, which the project lacks",
        "tools/readers.py": "takes module:function",
    }.items():
        assert cause in desk.refuses("--with", function)
    assert desk.imports("--with", "tools.readers:read") == {("base", 1, "runs"): "score\n0.1\n"}
    desk.put("runs.log", "arm=base seed=2 score=high\n")
    assert "runs.log: tools.readers:read raised ValueError" in desk.refuses("--with", "tools.readers:read")


def test_an_import_may_do_without_the_plans_function(planned):
    planned.lab.edit("hypotheses.yaml", "read: {", "read: {with: 'readers:as_dict', ")
    planned.lab.edit("hypotheses.yaml", "frozen: [", "frozen: [readers.py, ")
    planned.lab.write("readers.py", READER)
    assert "readers:as_dict" in planned.put("runs.csv", "arm,seed,score\nbase,1,0.5\nbase,2,0.25\n").refuses()
    assert planned.imports("--with", "#none") == SCORES


def test_a_commands_reader_is_frozen_and_counts_as_its_code(lab):
    command = json.dumps(
        [sys.executable, "fit.py", "{level}", "{rate}", "{seed}", "{out}", "prereg/helpers.py"]
    )
    lab.edit("hypotheses.yaml", "runner: experiments.demo:run", f"command: {command}\n    code: [fit.py]")
    lab.edit("hypotheses.yaml", "runs: {", "runs: {from: out.log, read: {with: 'readers:read'}, ")
    lab.write("fit.py", "import sys\nopen(sys.argv[4] + '/out.log', 'w').write('score=' + sys.argv[1])")
    lab.write("readers.py", READER)
    assert "readers.py reads a command's files" in lab.prereg("freeze", "demo", status=10).text
    lab.edit("hypotheses.yaml", "frozen: [", "frozen: [readers.py, ")
    lab.prereg("freeze", "demo", status=0)
    lab.prereg("run", "demo", "--index", "0", status=0)
    [run] = Project(lab.root).study("demo").run_set("confirmatory").counted
    assert run.tables["runs"] == b"score\n0.5\n" and "readers.py" in run.manifest["code"]
    lab.edit("readers.py", '"float32"})', '"float32"}) * 2')
    assert "readers.py" in lab.prereg("run", "demo", status=10).text
