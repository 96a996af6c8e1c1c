"""Stores a small project with release 0.1.0 (commit 1eb543d). ../making.py says how to run this.

The study `smoothing` is run by the book, apart from its last amendment. The study `redone` is not.
"""

from importlib.metadata import version
from pathlib import Path

from tests.released.making import edit, new_project, prereg, write

HERE = Path(__file__).resolve().parent
SETS = ("confirmatory", "pilot", "again", "half", "earlier")

PLAN = """\
studies:
  redone:
    runner: experiments.redone:run
    frozen: [prereg/test_redone.py]
    unit: word
    arms:
      short: {items: [fig, "crème brûlée", pear], settings: {scale: 1}}
      long: {items: [fig, "crème brûlée", pear], settings: {scale: 3}}
    outputs:
      runs: {values: [score]}
    sets:
      pilot: {standing: retrospective, items: [plum, apricot]}
    hypotheses:
      R1: {kind: hypothesis, claim: Long scores higher., params: {min_gain: 1}}
  smoothing:
    title: Does smoothing help?
    runner: experiments.smoothing:run
    frozen: [prereg/test_smoothing.py, prereg/helpers.py, data/steps.txt]
    settings: {width: 20.0, repeats: 3, rate: 1e-3}
    arms:
      base: {seeds: {first: 1, last: 6}, settings: {level: 1.0}}
      smooth: {seeds: {first: 1, last: 6}, settings: {level: 0.7}}
      aux: {seeds: [1, 2, 3, 4, 5, 6], settings: {level: 0.98}}
    outputs:
      runs: {values: [loss]}
      curve: {keys: {step: number, split: text}, values: [loss]}
    exclusions:
      stalled: {table: runs, column: loss, above: 5, reason: The run never left its start.}
    sets:
      pilot: {standing: retrospective, seeds: [101, 102, 103]}
      again: {standing: replication, seeds: [11, 12, 13, 14]}
      half: {standing: replication, seeds: [21, 22, 23]}
    hypotheses:
      H1: {kind: hypothesis, claim: Smoothing lowers the loss., params: {min_gain: 0.15, max_ratio: 0.9}}
      H2: {kind: hypothesis, claim: The tests agree., params: {alpha: 0.05, level: 0.9, rivals: [base, aux]}}
      H3: {kind: hypothesis, claim: The aux arm is like base and good., params: {margin: 0.2, ceiling: 0.5}}
      H4: {kind: hypothesis, claim: The late test loss is tiny., params: {ceiling: 0.1, unread: 1}}
      H5: {kind: hypothesis, claim: The base loss is low., params: {ceiling: 0.55}}
      H6: {kind: hypothesis, claim: The base loss is high., params: {floor: 2}}
      E1: {kind: exploratory, claim: The median loss is below one., params: {ceiling: 1}}
      S1:
        kind: decision
        claim: Keep base unless an arm beats it.
        options: [base, smooth, aux]
        params: {candidates: [smooth, aux], expected: smooth}
"""
HELPERS = '''\
from pathlib import Path


def late_steps():
    """The last two steps of the frozen list."""
    return [int(step) for step in Path("data/steps.txt").read_text().split()][-2:]
'''
RULES = """\
import statistics

import pytest

from prereg.helpers import late_steps
from pytest_prereg import decide, figure, found, note, stats

WIDTH = 1

@pytest.mark.prereg("smoothing", "H1")
def test_gain(runs, params):
    gain = runs.compare("loss", "base", "smooth")
    assert all([gain >= params.min_gain, gain > gain.band, 100 * gain / 4 > 1])


@pytest.mark.prereg("smoothing", "H1")
def test_paired_gain_and_ratio(runs, params):
    assert runs.compare("loss", "base", "smooth", paired=True) >= params.min_gain
    assert runs.ratio("loss", "smooth", "base") < params.max_ratio


@pytest.mark.prereg("smoothing", "H2")
def test_t_tests(runs, params):
    assert stats.welch(runs, "loss", "smooth", "base").p < params.alpha
    assert stats.paired(runs, "loss", "base", "smooth").interval(params.level).low > 0
    assert stats.one_sample(runs, "loss", "smooth", null=1, alternative="less").p < params.alpha


@pytest.mark.prereg("smoothing", "H2")
def test_resampling(runs, params):
    note("interquartile mean", stats.iqm(runs, "loss", "smooth"))
    assert stats.bootstrap(runs, "loss", "base", "smooth", level=params.level).low > 0
    assert stats.permutation(runs, "loss", "smooth", "aux", alternative="less") <= params.alpha


@pytest.mark.prereg("smoothing", "H2")
@pytest.mark.parametrize("rival", ["base", "aux"])
def test_beats(runs, params, rival):
    family = stats.holm(params, "rivals", lambda arm: stats.welch(runs, "loss", "smooth", arm).p)
    assert family[rival] < params.alpha


@pytest.mark.prereg("smoothing", "H3")
def test_aux_is_like_base(runs, params):
    gap = runs.compare("loss", "aux", "base")
    assert all([gap.within(params.margin), gap.within_band()])
    assert stats.tost(runs, "loss", "aux", "base", margin=params.margin) < 0.05


@pytest.mark.prereg("smoothing", "H3")
def test_aux_is_good(runs, params):
    assert runs.mean("loss", "aux") < params.ceiling


@pytest.mark.prereg("smoothing", "H4")
def test_late_loss(runs, params):
    late = runs.table("curve").where(step=late_steps(), split="test")
    assert late.mean("loss", "smooth") < params.ceiling


@pytest.mark.prereg("smoothing", "H5")
def test_base_is_low(runs, params):
    assert runs.mean("loss", "base") < params.ceiling


@pytest.mark.prereg("smoothing", "E1")
def test_median(runs, params):
    assert figure("median loss", statistics.median(runs.values("loss", "smooth"))) < params.ceiling


@pytest.mark.prereg("smoothing", "S1")
def test_choice(runs, params):
    gains = {arm: runs.compare("loss", "base", arm) for arm in params.candidates}
    better = [arm for arm, gain in gains.items() if gain > gain.band]
    found("arms that beat base", better)
    choice = decide(better[0] if better else "base", because=f"{len(better):>{WIDTH}} beat it")
    assert choice == params.expected
"""
WITHDRAWN_RULE = """

@pytest.mark.prereg("smoothing", "H6")
def test_base_is_high(runs, params):
    assert runs.mean("loss", "base") > params.floor
"""
ADDED_RULE = WITHDRAWN_RULE.replace("H6", "H7").replace("base", "smooth")
RUNNER = """\
import os
import random
from pathlib import Path


def run(run):
    if os.environ.get("DISK_IS_FULL") and run.seed == 2:
        raise OSError("the disk is full")
    assert type(run.settings["width"]) is float and type(run.settings["repeats"]) is int
    noise = random.Random(f"{run.arm} {run.seed}")
    loss = run.settings["level"] + noise.uniform(-1, 1) * 2 / run.settings["width"]
    if (run.arm, run.seed) == ("aux", 4):
        loss = 9.0
    curve = [
        {"step": int(step), "split": split, "loss": loss + gap + 1 / int(step)}
        for step in Path("data/steps.txt").read_text().split()
        for split, gap in [("train", 0), ("test", noise.random() / 10)]
    ]
    return {"runs": {"loss": loss}, "curve": curve}
"""
REDONE_RULES = """\
import pytest


@pytest.mark.prereg("redone", "R1")
def test_long_is_higher(runs, params):
    assert runs.compare("score", "long", "short", paired=True) > params.min_gain
"""
REDONE_RUNNER = """\
def run(run):
    return {"runs": {"score": len(run.item) / run.settings["scale"]}}
"""
# A record is superseded only when an upgrade moves a figure, so the first is made with another median.
BEFORE_AN_UPGRADE = """\
import statistics
from pytest_prereg.cli import main
statistics.median = statistics.median_low
main()
"""


def store_smoothing():
    prereg("run", "smoothing", "--as", "pilot")
    prereg("freeze", "smoothing")
    edit("hypotheses.yaml", "min_gain: 0.15", "min_gain: 0.1")
    prereg("amend", "smoothing", "--reason", "A smaller gain would matter too.")
    prereg("run", "smoothing", "--only", "base", status=1, DISK_IS_FULL="1")
    prereg("run", "smoothing")
    prereg("record", "smoothing", program=("-c", BEFORE_AN_UPGRADE))
    prereg("record", "smoothing", "--reason", "An upgrade moved the median.")

    edit("hypotheses.yaml", "ceiling: 0.55", "ceiling: 1.5")
    edit("hypotheses.yaml", "H6: {kind: hypothesis, claim: The base", "H7: {kind: post-hoc, claim: Smooth's")
    edit("hypotheses.yaml", "floor: 2", "floor: 0.5")
    edit("prereg/test_smoothing.py", WITHDRAWN_RULE, ADDED_RULE)
    prereg("amend", "smoothing", "--reason", "H5 was too strict, and H7 replaces H6.")
    prereg("record", "smoothing")
    prereg("run", "smoothing", "--as", "again")
    prereg("record", "smoothing", "--runs", "again")
    prereg("run", "smoothing", "--as", "half", "--only", "base")

    runs, curve = ["arm,seed,loss"], ["arm,seed,step,split,loss"]
    for arm, level in [("base", 1.0), ("smooth", 0.75), ("aux", 0.99)]:
        for seed in range(201, 205):
            loss = level + (seed * len(arm)) % 7 / 100
            runs.append(f"{arm},{seed},{loss:.2f}")
            curve += [f"{arm},{seed},{step},test,{loss + 1 / step:.3f}" for step in (20, 40)]
    write("earlier/runs.csv", "\n".join(runs))
    write("earlier/curve.csv", "\n".join(curve))
    prereg("import", "smoothing", "earlier", "--as", "earlier")


def store_redone():
    prereg("run", "redone", "--as", "pilot")
    prereg("freeze", "redone")
    prereg("run", "redone")
    prereg("record", "redone")
    prereg("retract", "redone", "--reason", "The runner divided by the scale.")
    edit("experiments/redone.py", " / ", " * ")
    prereg("run", "redone", "--only", "short")
    edit("experiments/redone.py", "len(run.item)", "float(len(run.item))")
    prereg("run", "redone", status=10)
    prereg("amend", "redone", "--reason", "Both runners give the same numbers.")
    prereg("record", "redone")


def main():
    assert version("pytest-prereg") == "0.1.0"
    with new_project(HERE, SETS):
        write("hypotheses.yaml", PLAN)
        write("data/steps.txt", "10\n20\n40\n")
        write("prereg/helpers.py", HELPERS)
        write("prereg/test_smoothing.py", RULES + WITHDRAWN_RULE)
        write("prereg/test_redone.py", REDONE_RULES)
        write("experiments/smoothing.py", RUNNER)
        write("experiments/redone.py", REDONE_RUNNER)
        store_smoothing()
        store_redone()


if __name__ == "__main__":
    main()
