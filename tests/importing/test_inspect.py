"""Inspect's `.eval` logs, as the real Inspect writes them with its mock model."""

import subprocess
import sys

import pytest

from pytest_prereg import Project

EVALUATE = """
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.log import write_eval_log
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import match

def answer(messages, *_):
    if messages[-1].text == "err":
        raise RuntimeError("timed out")
    output = ModelOutput.from_content("mockllm", messages[-1].text)
    output.usage = ModelUsage()  # or the mock would fetch a tokenizer
    return output

samples = [Sample(id=f"q{i}", input=said, target="yes") for i, said in enumerate(["yes", "err", "no"])]
model = get_model("mockllm/model", custom_outputs=answer)
[log] = eval(Task(dataset=samples, scorer=match(), epochs=2), model, fail_on_error=False, display="none")
write_eval_log(log, "whole.eval")
write_eval_log(log, "whole.json")
log.status = "cancelled"
write_eval_log(log, "cancelled.eval")
"""
OUTPUT = """\
      answers:
        from: "%s"
        keys: {question: text, epoch: number}
        values: {score: flag}
        columns: {question: id, score: scores.match.value}
        read: {words: {C: 1, I: 0}}
"""


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logs")
    subprocess.run([sys.executable, "-c", EVALUATE], cwd=folder, check=True)
    (folder / "short.eval").write_bytes((folder / "whole.eval").read_bytes()[:-100])
    return folder


def read(lab, log):
    """A pilot whose command copies the log, on two threads."""
    lab.edit("hypotheses.yaml", "runner: experiments.demo:run", f"command: [cp, {log}, '{{out}}']")
    lab.edit("hypotheses.yaml", "      runs: {values: [score]}\n", OUTPUT % log.name)
    lab.append("hypotheses.yaml", "    sets: {pilot: {standing: retrospective, seeds: [9]}}\n")
    return lab.prereg("run", "demo", "--as", "pilot", "--jobs", 2)


@pytest.mark.parametrize("name", ["whole.eval", "whole.json"])
def test_both_formats_give_one_table_in_which_a_sample_that_erred_is_missing(lab, logs, name):
    done = read(lab, logs / name)
    assert done.status == 0, done.output
    tables = {run.tables["answers"] for run in Project(lab.root).study("demo").run_set("pilot").counted}
    assert tables == {b"epoch,question,score\n1,q0,1\n1,q1,\n1,q2,0\n2,q0,1\n2,q1,\n2,q2,0\n"}


@pytest.mark.parametrize(
    ("name", "cause"), [("cancelled.eval", "no finished state"), ("short.eval", "cut short")]
)
def test_a_log_that_is_not_whole_gives_no_run(lab, logs, name, cause):
    assert cause in read(lab, logs / name).text
    assert not Project(lab.root).study("demo").run_set("pilot").counted
