"""Files in the shapes that W&B and MLflow export, with the options that docs/how-to/importing.md gives."""

import shlex

import pytest

WANDB_RUNS = """\
"Name","State","Notes","User","Tags","Created","Runtime","Sweep","optimizer","seed","eval/score","val/loss"
"calm-sun-4","finished","-","","a, b","2025-03-01T10:00:00.000Z","61","","sgd","1","0.5","1.25"
"deep - sky-3","finished","-","","","2025-03-01T09:00:00.000Z","64","","adam","1","0.75","1.125"
"odd-fog-2","crashed","-","","","2025-03-01T08:00:00.000Z","7","","adam","1","0.1","NaN"
"""
NAMES = ["calm-sun-4", "deep - sky-3", "odd-fog-2"]
WANDB_CHART = (
    ",".join(['"Step"', *(f'"{name} - train/loss{end}"' for name in NAMES for end in ("", "__MIN", "__MAX"))])
    + '\n"0","3","3","3","2.5","2.5","2.5","NaN","NaN","NaN"'
    + '\n"10","2","2","2","","","","","",""\n"11","","","","1.5","1.5","1.5","","",""\n'
)
WANDB = shlex.split(
    "--file runs=wandb_runs.csv --file curve=wandb_chart.csv --run-id Name --column arm=optimizer "
    "--column score=eval/score --column loss=train/loss --arm base=sgd --arm new=adam"
)
MLFLOW_PAGE = """\
Start Time,Duration,Run ID,Name,Source Type,Source Name,User,Status,lr,score,lr
2025-03-01 10:00:00,1.2min,25921e05,base-seed1,LOCAL,train.py,me,FINISHED,0.1,0.5,0.01
2025-03-01 09:00:00,1.3min,0123456,new-seed12,LOCAL,train.py,me,FINISHED,0.1,0.75,0.01
2025-03-01 08:00:00,2.0s,ab12,new-seed12,LOCAL,train.py,me,FAILED,0.1,,
"""
MLFLOW_SEARCH = """\
,run_id,experiment_id,status,metrics.score,params.arm,params.seed,tags.mlflow.runName
0,25921e05,1,FINISHED,0.5,base,1,able-ox-1
1,0123456,1,FINISHED,0.75,new,12,shy-owl-2
2,ab12,1,FAILED,,,,sad-eel-3
"""
HISTORY = """\
run_id,key,value,step,timestamp
25921e05,loss,3,0,1740823200000
25921e05,loss,2,10,1740823200001
25921e05,lr,0.1,0,1740823200000
0123456,loss,2.5,0,1740823200000
ab12,loss,NaN,0,1740823200000
"""
ACCURACY = (
    "run_id,key,value,step,timestamp\n25921e05,acc,0.9,10,1\n25921e05,acc,0.1,0,1\n0123456,acc,0.2,0,1\n"
)
MLFLOW = shlex.split("--file 'curve=metrics*.csv' --long key=value --run-id run_id --where status=finished")
CURVES = {
    ("base", 1, "curve"): "step,loss,acc\n0,3,0.1\n10,2,0.9\n",
    ("new", 12, "curve"): "step,loss,acc\n0,2.5,0.2\n",
}
SCORES = {("base", 1, "runs"): "score\n0.5\n", ("new", 12, "runs"): "score\n0.75\n"}


@pytest.fixture
def wandb(desk):
    return desk.put("wandb_runs.csv", WANDB_RUNS).put("wandb_chart.csv", WANDB_CHART)


@pytest.fixture
def mlflow(desk):
    return desk.put("runs.csv", MLFLOW_SEARCH).put("metrics.csv", HISTORY).put("metrics (1).csv", ACCURACY)


def test_a_wandb_table_and_chart(wandb):
    assert wandb.imports(*WANDB, "--where", "State=finished") == {
        ("base", 1, "runs"): "score,val_loss\n0.5,1.25\n",
        ("base", 1, "curve"): "step,loss\n0,3\n10,2\n",
        ("new", 1, "runs"): "score,val_loss\n0.75,1.125\n",
        ("new", 1, "curve"): "step,loss\n0,2.5\n11,1.5\n",
    }
    assert "left out 1 row, with State 'crashed'" in wandb.said


@pytest.mark.parametrize("more", [[], ["--without", "State=finished"]])
def test_a_crashed_run_is_not_taken_for_a_result(wandb, more):
    assert "wandb_runs.csv:4: 'crashed' in 'State' is no finished state" in wandb.refuses(*WANDB, *more)


def test_a_run_that_was_made_again_is_not_merged_with_the_first(wandb):
    message = wandb.refuses(*WANDB, "--where", "State=finished", "--where", "State=crashed")
    assert "new seed 1 is there twice, as 'odd-fog-2' and, at wandb_runs.csv:3, as 'deep - sky-3'" in message


def test_one_name_for_two_runs_cannot_join_them(wandb):
    wandb.put("wandb_runs.csv", WANDB_RUNS.replace("deep - sky-3", "calm-sun-4"))
    assert "a column that tells the runs apart" in wandb.refuses(*WANDB, "--where", "State=finished")


def test_the_curve_of_a_crashed_run_is_not_given_to_its_namesake(wandb):
    wandb.put("wandb_runs.csv", WANDB_RUNS.replace("odd-fog-2", "calm-sun-4"))
    assert "also names a run that was left out" in wandb.refuses(*WANDB, "--where", "State=finished")


def test_a_chart_of_averages_is_refused(wandb):
    wandb.put("wandb_chart.csv", WANDB_CHART.replace('"2","2","2"', '"2","1","3"'))
    assert "wandb_chart.csv:3: '2' in 'calm-sun-4 - train/loss' is an average" in (
        wandb.refuses(*WANDB, "--where", "State=finished")
    )


def test_an_mlflow_search_with_a_history_for_each_metric(mlflow):
    assert mlflow.imports(*MLFLOW) == SCORES | CURVES
    assert "metrics.csv: ignored the metrics 'lr'" in mlflow.said
    assert "metrics.csv: left out 1 row of runs left out of another file" in mlflow.said


def test_an_mlflow_page_with_arm_and_seed_in_the_name(mlflow):
    assert mlflow.put("runs.csv", MLFLOW_PAGE).imports(*MLFLOW, "--split", "Name={arm}-seed{seed}") == (
        SCORES | CURVES
    )


def test_a_template_does_not_cut_a_number_in_two(desk):
    assert list(desk.put("runs.csv", "name,score\nnew12,1\n").imports("--split", "name={arm}{seed}")) == [
        ("new", 12, "runs")
    ]


def test_a_run_list_gives_only_arms_and_seeds(mlflow):
    assert mlflow.imports(*MLFLOW, "--run-list", "runs.csv") == CURVES


def test_a_history_of_an_unknown_run_is_refused(mlflow):
    assert "metrics.csv:7: no file gives the arm and seed of the run '123456'" in (
        mlflow.put("metrics.csv", HISTORY + "123456,loss,1,0,1\n").refuses(*MLFLOW)
    )


def test_a_step_logged_twice_is_refused(mlflow):
    assert "metrics.csv:7: base seed 1 is there twice with step 10" in (
        mlflow.put("metrics.csv", HISTORY + "25921e05,loss,1,10,2\n").refuses(*MLFLOW)
    )


def test_one_file_gives_a_curve_and_its_last_step(desk):
    desk.put("log.csv", "arm,seed,_step,loss\nbase,1,0,3\nbase,1,10,2\nnew,1,0,4\n")
    options = "--file curve=log.csv --file runs=log.csv --column runs:val_loss=loss --where runs:_step=10"
    assert desk.imports(*options.split()) == {
        ("base", 1, "runs"): "val_loss\n2\n",
        ("base", 1, "curve"): "step,loss\n0,3\n10,2\n",
        ("new", 1, "curve"): "step,loss\n0,4\n",
    }
    assert "no value of runs.val_loss for new seed 1" in desk.said


def test_a_run_that_never_reached_the_chosen_step_does_not_vanish(desk):
    desk.put("runs.csv", "arm,seed,step,score\nbase,1,10,0\nnew,1,10,1\nnew,2,5,-9\n")
    desk.imports("--where", "runs:step=10")
    assert desk.lab.score("pilot").judgements["H1"].outcome.verdict == "incomplete"
    desk.imports("--where", "step=10", into="chosen")
    assert "left out 1 whole run: new seed 2" in desk.said


def test_a_run_left_out_of_one_table_is_left_out_of_all(desk):
    desk.put("runs.csv", "arm,seed,score,state\nbase,1,1,finished\nbase,2,1,killed\n")
    desk.put("curve.csv", "arm,seed,step,loss\nbase,1,0,3\nbase,2,0,9\n")
    assert set(desk.imports("--without", "state=killed")) == {("base", 1, "runs"), ("base", 1, "curve")}


def test_the_curve_of_a_crashed_run_is_not_given_to_its_second_attempt(desk):
    desk.put("runs.csv", "arm,seed,score,state\nbase,1,1,finished\nbase,1,1,killed\n")
    desk.put("curve.csv", "arm,seed,step,loss\nbase,1,0,3\n")
    assert "also names a run that was left out" in desk.refuses("--without", "state=killed")
