"""Scores a published benchmark, beside rliable: python benchmarks/published.py PATH/ucr-85.csv

The file has the accuracy of 9 classifiers on 85 data sets, with 10 runs each, from Ismail Fawaz and others,
"Deep learning for time series classification: a review" (hfawaz/dl-4-tsc). It needs rliable installed.
"""

import argparse
import csv
import json
import subprocess
import tempfile
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from timing import PREREG

from pytest_prereg import Project, Runs, stats
from pytest_prereg.rules.data import Data
from pytest_prereg.stats import designs

RULE = """import pytest


@pytest.mark.prereg("ucr", "H1")
def test_resnet_leads(runs):
    assert runs.over("data").compare("accuracy", "resnet", "fcn").above(0)
"""


def imported(path: Path, root: Path) -> Runs:
    """The file's runs, as a rule of a study with a grid gets them."""
    with path.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    study = {
        "frozen": ["prereg/test_ucr.py"],
        "grid": {"data": sorted({row["dataset_name"] for row in rows})},
        "seeds": list(range(10)),
        "arms": {row["classifier_name"]: {} for row in rows},
        "outputs": {"runs": {"values": ["accuracy"]}},
        "hypotheses": {"H1": {"kind": "hypothesis", "claim": "ResNet leads."}},
    }
    (root / "hypotheses.yaml").write_text(json.dumps({"studies": {"ucr": study}}))
    (root / "prereg").mkdir()
    (root / "prereg" / "test_ucr.py").write_text(RULE)
    names = ("arm=classifier_name", "data=dataset_name", "seed=iteration")
    columns = [word for name in names for word in ("--column", name)]
    subprocess.run(
        [*PREREG, "import", "ucr", str(path.resolve()), "--as", "paper", *columns], cwd=root, check=True
    )
    return Runs(Data(Project(root).study("ucr").run_set("paper")))


def show_figures(runs: Runs) -> None:
    over = runs.over("data")
    for arm in runs.arms:
        print(
            f"mean rank of {arm}: "
            f"{stats.mean_rank(over, 'accuracy', arm, among=runs.arms, best='highest'):.6f}"
        )
    gain = over.compare("accuracy", "resnet", "fcn")
    iqm = stats.bootstrap(runs, "accuracy", "resnet", statistic="iqm", strata="data", method="percentile")
    chance = stats.improvement(runs, "accuracy", "resnet", "fcn", strata="data")
    for figure in (
        stats.friedman(over, "accuracy", among=runs.arms).statistic,
        stats.wilcoxon(over, "accuracy", "resnet", "fcn", alternative="two-sided").p,
        *(gain, *gain.interval()),
        *(iqm.low.estimate, *iqm),
        *(chance, *chance.interval()),
    ):
        print(f"{figure.label}: {figure:.10g}")


def seconds(call: Callable[[], Any]) -> float:
    """CPU time, with no resamples kept from an earlier call."""
    designs.stratified.cache_clear()
    designs.redraws.cache_clear()
    began = time.process_time()
    call()
    return time.process_time() - began


def show_speed(runs: Runs) -> None:
    library, metrics = import_module("rliable.library"), import_module("rliable.metrics")
    resnet, fcn = (runs.values("accuracy", arm, by="data") for arm in ("resnet", "fcn"))
    calls = {
        "stratified IQM, 10,000 resamples": (
            lambda: stats.bootstrap(
                runs, "accuracy", "resnet", statistic="iqm", strata="data", resamples=10_000
            ),
            lambda: library.get_interval_estimates({"": resnet}, metrics.aggregate_iqm, reps=10_000),
        ),
        "probability of improvement, rliable with 200 resamples": (
            lambda: stats.improvement(runs, "accuracy", "resnet", "fcn", strata="data").interval(),
            lambda: library.get_interval_estimates(
                {"": (resnet, fcn)}, metrics.probability_of_improvement, reps=200
            ),
        ),
    }
    for name, pair in calls.items():
        ours, theirs = map(seconds, pair)
        print(f"{name}: {ours * 1000:.1f} ms, rliable {theirs:.1f} s, {theirs / ours:,.0f} times as fast")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path)
    with tempfile.TemporaryDirectory() as folder:
        paper = imported(parser.parse_args().path, Path(folder))
        show_figures(paper)
        show_speed(paper)
