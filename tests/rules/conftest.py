import pytest

from pytest_prereg import Project, Runs, start_run
from pytest_prereg.rules.data import Data

PLAN = """\
studies:
  demo:
    frozen: [prereg/test_demo.py]
    arms: {arms}
    sets: {{trial: {{standing: retrospective, settings: {{small: 1}}, arms: {arms}}}}}
    outputs:
      runs: {{values: [score, entropy], infinite: [entropy]}}
      curve: {{keys: {{split: text, step: number}}, values: [loss]}}
    hypotheses:
      H1: {{claim: A claim., params: {{bound: 0.01}}, {entry}}}
"""
RULE = """\
import numpy as np
import pytest
from pytest_prereg import decide, figure, found, note
{head}
@pytest.mark.prereg("demo", "H1")
def test_it({arguments}):
{body}
"""


class Bench:
    """A draft study with chosen scores, on which any rule can be tried."""

    def __init__(self, lab, scores):
        self.lab, self.scores = lab, scores
        self.write("assert runs.mean('score', runs.arms[0]) > 0")

    def write(self, body, *, head="", arguments="runs, params", entry="kind: hypothesis"):
        arms = {arm: {"seeds": list(values)} for arm, values in self.scores.items()}
        self.lab.write("hypotheses.yaml", PLAN.format(arms=arms, entry=entry))
        body = "\n".join(f"    {line}" for line in body.split("\n"))
        self.lab.write("prereg/test_demo.py", RULE.format(head=head, arguments=arguments, body=body))

    def fill(self):
        for arm, values in self.scores.items():
            for seed, value in values.items():
                with start_run("demo", arm, seed=seed, runs="trial", root=self.lab.root) as run:
                    run.log(score=value, entropy=float("inf") if seed == 1 else 1.0)
                    for split, offset in (("train", 0), ("test", 1000)):
                        run.log(
                            "curve",
                            {"step": range(50), "loss": [value + offset + i for i in range(50)]},
                            split=split,
                        )
        return self

    def judge(self, body, **parts):
        """The score of a rule with this body."""
        self.write(body, **parts)
        return self.lab.score("trial")

    def runs(self):
        return Runs(Data(Project(self.lab.root).study("demo").run_set("trial")))


SCORES = {
    "a": {1: 0.50, 2: 0.56, 3: 0.59, 4: 0.51, 5: 0.59},
    "b": {2: 0.55, 1: 0.48, 3: 0.59},
    "None": {9: 0.25},
}


@pytest.fixture(scope="module")
def bench(tmp_path_factory, new_lab):
    return Bench(new_lab(tmp_path_factory.mktemp("bench")), SCORES).fill()
