"""Files whose values would be stored wrongly with no word, each beside the nearest honest one."""

import json

import pytest
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from tests.importing.test_shapes import SCORES, put_tree

PLAIN = "arm,seed,score\nbase,1,0.5\nbase,2,0.25\n"


def put_events(desk, path, *points):
    """A point is a step with its loss, or the step from which the run resumes."""
    (desk.folder / path).parent.mkdir(exist_ok=True)
    with (desk.folder / path).open("wb") as file:
        for point in points:
            if isinstance(point, int):
                event = Event(step=point, session_log=SessionLog(status=SessionLog.START))
            else:
                summary = Summary(value=[Summary.Value(tag="loss", simple_value=point[1])])
                event = Event(step=point[0], summary=summary)
            RecordWriter(file).write(event.SerializeToString())


def test_a_resumed_run_loses_the_steps_that_it_purged_and_no_other_run_does(desk):
    put_events(desk, "1/events.out.tfevents.100.a", (10, 1), (20, 9), (30, 9))
    put_events(desk, "1/events.out.tfevents.200.a", 20, (20, 2), (25, 9), 21, (22, 3))
    put_events(desk, "2/events.out.tfevents.100.a", 0, (10, 1), (30, 4))
    put_events(desk, "2/events.out.tfevents.200.a", (40, 5))
    (desk.folder / "new").symlink_to(".")
    assert desk.imports("--file", "curve={arm}/{seed}/*tfevents*") == {
        ("new", 1, "curve"): "step,loss\n10,1\n20,2\n22,3\n",
        ("new", 2, "curve"): "step,loss\n10,1\n30,4\n40,5\n",
    }
    assert "left out 2 scalars that the run purged" in desk.said


def put_parts(desk, *rows):
    return desk.put("parts.json", json.dumps({"arm": "new", "seed": 1, "benchmarks": rows}))


@pytest.mark.parametrize(
    "mark",
    [{"error_occurred": True}, {"error": {"message": "no input"}}, {"exit_codes": [0, 1]}, {"skipped": True}],
)
def test_a_row_that_is_marked_as_an_error_gives_no_value(desk, mark):
    put_parts(desk, {"part": "a", "size": 3}, {"part": "b", "size": 0, **mark})
    said = desk.refuses()
    assert "benchmarks no. 2" in said and "marks the row as an error" in said
    without, finished = said.partition("--without ")[2].split(". If their values count, say --finished ")
    assert desk.imports("--without", without) == {("new", 1, "parts"): "part,size\na,3\n"}
    assert desk.imports("--finished", finished[:-1], into="kept") == {
        ("new", 1, "parts"): "part,size\na,3\nb,0\n"
    }


def test_a_test_error_is_no_mark_and_a_failed_row_with_no_value_is_missing(desk):
    rows = [
        {"part": "a", "size": 3, "error": 0.25, "exit_codes": [0], "skipped": False},
        {"part": "b", "error": "!"},
    ]
    assert put_parts(desk, *rows).imports("--drop-empty") == {("new", 1, "parts"): "part,size\na,3\nb,\n"}


def test_mixed_units_are_refused_across_files_too(desk):
    files = {
        f"{seed}.csv": f"arm,seed,score,time_unit\nbase,{seed},1,{unit}\n"
        for seed, unit in enumerate(["ns", "ms"])
    }
    said = put_tree(desk, files).refuses("--file", "runs=*.csv")
    assert "1.csv:2: 'ms' in 'time_unit' is another unit of runs.score than 'ns', at 0.csv:2" in said


def test_each_metric_may_have_a_unit_of_its_own(desk):
    desk.put("runs.csv", "arm,seed,name,value,unit,units\nbase,1,score,1,ms,64\nbase,1,val_loss,2,nat,32\n")
    assert desk.imports("--long", "name=value") == {("base", 1, "runs"): "score,val_loss\n1,2\n"}


def test_checkpoints_are_no_seeds(desk):
    put_tree(desk, {f"new/{run}/step{step}.json": '{"loss": 1}' for run in "ab" for step in (1, 2)})
    options = ["--number-seeds", "--file"]
    assert desk.imports(*options, "curve={arm}/a/step{step}.json") == {
        ("new", 1, "curve"): "step,loss\n1,1\n2,1\n"
    }
    assert "is there twice" in desk.refuses(*options, "curve={arm}/*/step{step}.json", into="two")
    assert (
        len(desk.imports("--run-id", "run", *options, "curve={arm}/{run}/step{step}.json", into="two")) == 2
    )


@pytest.mark.parametrize(
    "option",
    [
        ["--arm", "new=ours"],
        ["--word", "C=1"],
        ["--finished", "killed"],
        ["--drop-empty"],
        ["--wide", "seed=score"],
    ],
)
def test_an_option_that_has_no_effect_is_an_error(desk, option):
    assert (
        f"{option[0]} " in (said := desk.put("runs.csv", PLAIN).refuses(*option)) and "has no effect" in said
    )


def test_options_for_text_have_no_effect_on_a_typed_file(desk):
    desk.put("runs.json", '{"arm": "base", "seed": 1, "score": 1.234}')
    assert "--decimal has no effect" in desk.refuses("--decimal", "comma")


@pytest.mark.parametrize("header", ["test.score", "eval/Score", "final_score", '"score,none"'])
def test_no_run_is_stored_without_a_column_that_its_file_holds(desk, header):
    desk.put("runs.csv", f"arm,seed,val_loss,{header}\nbase,1,3,0.5\n")
    assert "base seed 1 would be stored without 'score'" in desk.refuses()
    assert desk.imports("--column", "score=#none") == {("base", 1, "runs"): "val_loss\n3\n"}


def test_a_column_that_is_read_or_is_another_arms_is_not_missed(desk):
    desk.put("runs.csv", "arm,seed,score,train_score,my_extra\nbase,1,0.5,9,9\nbase,2,0.25,9,9\n")
    assert desk.imports() == SCORES


def test_the_way_out_of_a_nan_before_the_first_episode_keeps_the_run(desk):
    desk.put("curve.csv", "arm,seed,step,loss\nnew,1,1,nan\nnew,1,2,5\n")
    way_out = desk.refuses().rpartition("--without ")[2].removesuffix(".")
    assert desk.imports("--without", way_out) == {("new", 1, "curve"): "step,loss\n2,5\n"}
