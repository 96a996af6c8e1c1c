import pytest

from pytest_prereg import Project
from pytest_prereg.project.audit import faults_of

PLAN = """\
studies:
  demo:
    frozen: [prereg/test_demo.py]
    arms:
      base: {seeds: [1, 2]}
      new: {seeds: [1, 2]}
      None: {seeds: [1]}
      NA: {seeds: [1]}
      "null": {seeds: [1]}
      "001": {seeds: [1]}
      "1": {seeds: [1]}
      "0.10": {seeds: [1]}
      café: {seeds: [1]}
    outputs:
      runs: {values: [score, val_loss, extra], only: {extra: [new]}, infinite: [val_loss]}
      curve: {keys: {step: number}, values: [loss, acc]}
      parts: {keys: {part: text}, values: [size]}
    sets:
      fixed: {standing: retrospective, arms: {base: {seeds: [8, 9]}}}
      again: {standing: replication, seeds: [20]}
    hypotheses:
      H1: {kind: hypothesis, claim: New is better., params: {gain: 0.1}}
      H2: {kind: hypothesis, claim: The loss falls., params: {most: 1}}
"""
RULES = """\
import pytest


@pytest.mark.prereg("demo", "H1")
def test_gain(runs, params):
    assert runs.compare("score", "new", "base") > params.gain


@pytest.mark.prereg("demo", "H2")
def test_loss(runs, params):
    assert runs.mean("loss", "new") < params.most
"""


class Desk:
    """A project, and a folder of files to import into it."""

    def __init__(self, lab):
        self.lab, self.folder = lab, lab.root / "in"
        lab.write("hypotheses.yaml", PLAN)
        lab.write("prereg/test_demo.py", RULES)
        self.folder.mkdir()

    def put(self, name, content):
        (self.folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return self

    def run(self, *options, into="pilot", path=""):
        return self.lab.prereg("import", "demo", self.folder / path, "--as", into, *options)

    def stored(self, into="pilot"):
        """The text of each stored table, by arm, unit and table."""
        study = Project(self.lab.root).study("demo")
        assert not faults_of(study)
        runs = study.run_set(into).runs
        return {
            (key.arm, key.unit, name): text.decode()
            for key in runs
            for name, text in runs[key].tables.items()
        }

    def imports(self, *options, into="pilot", path=""):
        done = self.run(*options, into=into, path=path)
        assert done.status == 0, done.output
        self.said = done.text
        return self.stored(into)

    def refuses(self, *options, **more):
        """The message of a refusal, which must leave the project as it was."""
        runs = self.lab.root / "experiments"
        before = set(runs.rglob("*"))
        done = self.run(*options, **more)
        assert done.status == 10, done.output
        assert set(runs.rglob("*")) == before
        return done.text


@pytest.fixture
def desk(lab):
    return Desk(lab)
