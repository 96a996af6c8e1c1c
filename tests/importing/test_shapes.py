"""Files that are not one plain table: a file for each run, wide tables, nested JSON and sparse logs."""

import io
import json

import openpyxl
import pytest

from pytest_prereg import Project

SCORES = {("base", 1, "runs"): "score\n0.5\n", ("base", 2, "runs"): "score\n0.25\n"}
ROWS = [{"arm": "base", "seed": 1, "score": 0.5}, {"arm": "base", "seed": 2, "score": 0.25}]


def put_tree(desk, files):
    for path, text in files.items():
        (desk.folder / path).parent.mkdir(parents=True, exist_ok=True)
        desk.put(path, text)
    return desk


@pytest.fixture
def grid(desk):
    desk.lab.edit(
        "hypotheses.yaml", "    arms:", "    grid: {data: [iris, breast_cancer], lr: [0.001]}\n    arms:"
    )
    return desk


def keys_of(desk):
    return [
        (arm, seed, dict(levels))
        for arm, seed, levels in sorted(Project(desk.lab.root).study("demo").run_set("pilot").runs)
    ]


def test_a_path_gives_the_arm_the_seed_and_a_key(desk):
    put_tree(desk, {"base/seed01/x/head.csv": "size\n3\n", "base/seed01/x/y/tail.csv": "size\n4\n"})
    assert desk.imports("--file", "parts={arm}/seed{seed}/**/{part}.csv") == {
        ("base", 1, "parts"): "part,size\nhead,3\ntail,4\n"
    }


@pytest.mark.parametrize(
    ("path", "text", "cause"),
    [
        (
            "base/seed1/r.csv",
            "seed,score\n2,1\n",
            "r.csv:2: '2' in 'seed' differs from '1' in the file's path",
        ),
        ("base/seed1-old/r.csv", "score\n1\n", "does not fit"),
        ("bsae/seed1/r.csv", "score\n1\n", "Did you mean 'base'?"),
    ],
)
def test_a_path_that_does_not_fit_is_refused(desk, path, text, cause):
    assert cause in put_tree(desk, {path: text}).refuses("--file", "runs={arm}/seed{seed}/r.csv")


def test_a_path_gives_a_run_id(desk):
    put_tree(desk, {"runs.csv": "id,arm,seed,score\nab,base,1,1\n", "ab/log.csv": "step,loss\n1,2\n"})
    assert (
        desk.imports("--run-id", "id", "--file", "curve={id}/log.csv")["base", 1, "curve"]
        == "step,loss\n1,2\n"
    )


def test_a_grid_is_filled_from_columns_or_from_a_path(grid):
    grid.put("runs.csv", "arm;seed;data;lr;score\nbase;1;IRIS;0,001;1\n").imports()
    grid.put("new_breast_cancer_1e-3_2.json", '{"score": 2}').imports(
        "--file", "runs={arm}_{data}_{lr}_{seed}.json"
    )
    assert keys_of(grid) == [
        ("base", 1, {"data": "iris", "lr": 0.001}),
        ("new", 2, {"data": "breast_cancer", "lr": 0.001}),
    ]


def test_a_grid_needs_each_factor_at_one_of_its_levels(grid):
    assert "there is no column 'lr'" in grid.put("runs.csv", "arm,seed,data,score\nbase,1,iris,1\n").refuses()
    assert "'wine' in 'data' is no data of the plan" in (
        grid.put("runs.csv", "arm,seed,data,lr,score\nbase,1,wine,0.001,1\n").refuses()
    )


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(ROWS, indent=1),
        "# made in March\n" + "\n".join(map(json.dumps, ROWS)),
        json.dumps({"tags": [{"a": 1}], "results": {"runs": ROWS}}),
        json.dumps({"arm": "base", "runs": [{"seed": 1, "score": 0.5}, {"seed": 2, "score": 0.25}]}),
    ],
)
def test_json_in_any_shape(desk, text):
    assert desk.put("runs.json", text).imports() == SCORES


def test_a_value_beside_a_nested_list_is_not_given_to_its_rows(desk):
    run = {"arm": "base", "seed": 1, "acc": 0.9, "log": [{"step": 1, "loss": 3}, {"step": 2, "loss": 2}]}
    assert desk.put("curve.json", json.dumps(run)).imports() == {
        ("base", 1, "curve"): "step,loss\n1,3\n2,2\n"
    }


def test_two_nested_lists_need_a_choice(desk):
    desk.put("runs.json", json.dumps({"old": ROWS[:1], "new": ROWS}))
    assert "Choose with --records old" in desk.refuses()
    assert desk.imports("--records", "new") == SCORES


def test_rows_of_one_step_are_merged_and_no_measured_value_is_lost(desk):
    desk.put("curve.csv", "arm,seed,step,loss,acc\nnew,1,1,4,\nnew,1,2,1,\nnew,1,2,,0.5\nnew,1,3,,0.7\n")
    assert "say --drop-empty" in desk.refuses()
    assert desk.imports("--drop-empty") == {("new", 1, "curve"): "step,loss,acc\n1,4,\n2,1,0.5\n3,,0.7\n"}
    desk.lab.edit("prereg/test_demo.py", '"new") < params.most', '"new").within(1e-9, of=2.5 * params.most)')
    assert desk.lab.score("pilot").judgements["H2"].outcome.verdict == "pass"


def test_rows_of_one_step_that_disagree_are_refused(desk):
    desk.put("curve.csv", "arm,seed,step,loss,acc\nnew,1,1,4,\nnew,1,1,3,0.5\n")
    assert "curve.csv:3: new seed 1 is there twice with step 1" in desk.refuses("--drop-empty")


def test_a_long_file_may_log_at_different_rates_and_leave_a_value_empty(desk):
    desk.put("curve.csv", "arm,seed,step,key,value\nnew,1,1,loss,4\nnew,1,2,loss,3\nnew,1,2,acc,1\n")
    desk.put("runs.csv", "arm,seed,key,value\nnew,1,score,4\nnew,1,extra,\n")
    assert desk.imports("--long", "key=value") == {
        ("new", 1, "curve"): "step,loss,acc\n1,4,\n2,3,1\n",
        ("new", 1, "runs"): "score\n4\n",
    }


@pytest.mark.parametrize(
    "text",
    [
        '#{"t_start": 1.5, "seed": "x"}\narm,seed,score\nbase,1,0.5\n# then, "later"\nbase,2,0.25\n',
        "# arm seed score\nbase 1 0.5\nbase 2 0.25\n",
        "# columns: arm, seed, score\narm,seed,score\nbase,1,0.5\nbase,2,0.25\n",
        'note,arm,seed,score\n#1,base,1,0.5\n"a\n# heading",base,2,0.25\n',
    ],
)
def test_comment_lines(desk, text):
    assert desk.put("runs.csv", text).imports() == SCORES


@pytest.mark.parametrize(
    ("text", "option"),
    [
        ("seed,base,mean\n1,0.5,9\n2,0.25,9\n", "arm=score"),
        ("arm,1,2,mean\nbase,0.5,0.25,9\n", "seed=score"),
        ("arm,Seed 1,seed_2,top5\nbase,0.5,0.25,9\n", "seed=score"),
    ],
)
def test_a_wide_table(desk, text, option):
    assert desk.put("runs.csv", text).imports("--wide", option) == SCORES
    assert "ignored the column" in desk.said


def test_a_chart_whose_names_hold_arm_and_seed(desk):
    desk.put("curve.csv", "Step,base-1 - loss,base-2 - loss\n1,2,\n2,1,4\n")
    assert desk.imports("--split", "Name={arm}-{seed}") == {
        ("base", 1, "curve"): "step,loss\n1,2\n2,1\n",
        ("base", 2, "curve"): "step,loss\n2,4\n",
    }


def test_merged_cells(desk):
    book = openpyxl.Workbook()
    for row in (["arm", "seed", "score"], ["base", 1, 0.5], [None, 2, 0.25]):
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.save(content := io.BytesIO())
    assert desk.put("runs.xlsx", content.getvalue()).imports() == SCORES


def test_numbered_seeds_pair_no_runs(desk):
    desk.put("runs.csv", "arm,score\nbase,1\nbase,1\nnew,3\n")
    assert "use --number-seeds" in desk.refuses()
    assert [key[:2] for key in desk.imports("--number-seeds")] == [("base", 1), ("base", 2), ("new", 3)]


def test_numbered_seeds_take_a_file_of_a_curve_for_one_run(desk):
    put_tree(desk, {"base/a.csv": "step,loss\n1,2\n2,1\n", "base/b.csv": "step,loss\n1,3\n"})
    assert list(desk.imports("--number-seeds", "--file", "curve={arm}/*.csv").values()) == [
        "step,loss\n1,2\n2,1\n",
        "step,loss\n1,3\n",
    ]


@pytest.mark.parametrize("state", ["PRUNED", "FAIL", "INTERRUPTED", "terminated", "paused"])
def test_only_a_known_finished_state_is_taken(desk, state):
    desk.put("runs.csv", f"arm,seed,score,state\nbase,1,0.5,COMPLETE\nbase,2,0.25,{state}\n")
    assert f"runs.csv:3: {state!r} in 'state' is no finished state" in desk.refuses()
    assert desk.imports("--finished", state) == SCORES


@pytest.mark.parametrize("cell", ["1.7976931348623157e+308", "1.79769e+308", "3.4028235e38"])
def test_a_stand_in_for_infinity_is_refused_until_it_is_explained(desk, cell):
    desk.put("runs.csv", f"arm,seed,val_loss\nbase,1,{cell}\n")
    assert f"say --word {cell}=inf" in desk.refuses()
    assert desk.imports("--word", f"{cell}=inf") == {("base", 1, "runs"): "val_loss\n+inf\n"}


def test_the_quote_that_mlflow_puts_before_a_minus(desk):
    assert desk.put("runs.csv", 'arm,seed,score\nbase,1,"\'-0.5"\n').imports() == {
        ("base", 1, "runs"): "score\n-0.5\n"
    }
