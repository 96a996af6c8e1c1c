"""Stored cells come back as they were logged."""

from pytest_prereg import Project, Runs, start_run
from pytest_prereg.rules.data import Data

KEYS = sorted(
    ["", " padded ", "a,b", 'say "x"', "'quoted", "=1+1", "#1", "nan", "学习", "a\x85b", "a\u2028b"]
)
NUMBERS = [0.1 + 0.2, -1e-320, 1.7976931348623157e308, -0.5, 1 / 3, 5e-324, 2.0**53, 1e22, 1e23, -7.0, 0.0]


def test_awkward_keys_and_numbers_are_read_back_exactly(lab):
    lab.edit("hypotheses.yaml", "{values: [score]}", "{keys: {name: text}, values: [score]}")
    lab.append("hypotheses.yaml", "    sets: {pilot: {standing: retrospective, seeds: [7]}}\n")
    with start_run("demo", "new", seed=7, runs="pilot", root=lab.root) as run:
        run.log("runs", {"name": KEYS, "score": NUMBERS})
    runs = Runs(Data(Project(lab.root).study("demo").run_set("pilot")))
    assert runs.levels("name", "new") == tuple(KEYS)
    assert runs.values("score", "new", by="name").tolist() == [NUMBERS]
