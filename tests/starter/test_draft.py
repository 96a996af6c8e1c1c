"""`prereg init` for a project that has its script."""

import pytest

from pytest_prereg import Project

COMMAND = "python train.py --method {arm} --seed {seed} --out {out}"


def draft(lab, sample, content, *options, command=COMMAND, status=0):
    (lab.root / "hypotheses.yaml").unlink()
    lab.write(sample, content)
    done = lab.prereg("init", "mine", "--command", command, "--sample", sample, *options, status=status)
    return done.text if status else Project(lab.root).study("mine").plan


def test_a_log_of_steps_becomes_a_keyed_table(lab):
    log = "epoch,step,seed,val/loss,note\n0,10,1,0.9,a\n0,20,1,0.8,a\n1,30,1,0.7,b\n"
    plan = draft(lab, "old/logs/version_0/metrics.csv", log)
    table = plan.outputs["runs"]
    assert (table.from_, table.keys, table.values) == (
        "**/metrics.csv",
        {"step": "number"},
        {"val/loss": "number"},
    )
    assert plan.hypotheses["H1"].claim == "ours has a lower val/loss than baseline."
    assert 'compare("val/loss", "baseline", "ours")' in (lab.root / "prereg/test_mine.py").read_text()
    lab.prereg("freeze", "mine", status=0)


@pytest.mark.parametrize(
    ("content", "kinds"),
    [
        ("n_params,accuracy,train_time\n4810,1,2.5\n", {"n_params": "constant", "train_time": "time"}),
        ("id,accuracy,harm\n1,1,0\n2,0,0.5\n3,1,0\n", {"accuracy": "flag", "harm": "grade"}),
    ],
)
def test_each_column_is_drafted_with_its_kind(lab, content, kinds):
    plan = draft(lab, "sample.csv", content)
    assert plan.outputs["runs"].values == {"accuracy": "number"} | kinds
    assert "higher accuracy" in plan.hypotheses["H1"].claim
    lab.prereg("freeze", "mine", status=0)


def test_what_is_typed_stays_as_it_is_typed(lab):
    command = "run --to {out}/r.json --seed {seed} {rate} {tag} {size} # @name@: '\"'"
    options = ["--set=rate=1e-3,0.1", "--set=tag=no", "--set=size=8,16", "--arm=a: b", '--arm="']
    plan = draft(lab, "x.json", '{"score": 1}', *options, command=command)
    assert (plan.command, list(plan.arms), plan.outputs["runs"].from_) == (command, ["a: b", '"'], "r.json")
    assert (plan.grid, plan.settings) == ({"rate": ["1e-3", "0.1"], "size": [8, 16]}, {"tag": "no"})


@pytest.mark.parametrize(
    ("command", "content", "message"),
    [
        (f"{COMMAND} {{data}}", "score\n1\n", "--set data=A,B"),
        ("python train.py", "score\n1\n", "where the seed goes"),
        (f"{COMMAND} > log", "score\n1\n", "no shell runs it"),
        (COMMAND, "name\nfirst\n", "no column of numbers"),
        (COMMAND, "score\n1\n2\n", "tells them apart"),
    ],
)
def test_what_cannot_be_drafted_writes_nothing(lab, command, content, message):
    assert message in draft(lab, "sample.csv", content, command=command, status=10)
    assert not list(lab.root.glob("hypotheses*"))


@pytest.mark.parametrize(("question", "kind"), [("question", "text"), ("id", "number")])
def test_what_groups_the_questions_is_a_key_and_what_is_left_out_is_named(lab, question, kind):
    mark = "q" if kind == "text" else ""
    rows = f"{mark}1,law,A,1\n{mark}2,law,A,0\n{mark}3,art,B,1\n"
    plan = draft(lab, "results.csv", f"{question},subject,answer,right\n{rows}")
    assert plan.outputs["runs"].keys == {"subject": "text", question: kind}
    assert "# Left out: [answer]." in (lab.root / "hypotheses.yaml").read_text()
