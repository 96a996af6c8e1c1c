"""Checks firmness on real replications: does a verdict recur as often as its agreement says?

    python benchmarks/replications.py UCR_CSV HALFCHEETAH_CSV [--cases N] [--seed N] [--kind KIND]...

UCR_CSV has ten runs of nine classifiers on 85 data sets, from Ismail Fawaz and others (hfawaz/dl-4-tsc), with
the columns classifier_name, dataset_name, iteration, accuracy, precision and recall. The first five runs of
each cell are one experiment and the last five another, and each is the other's replication. A rule on one
data set is tried on each, with each pair of neighbours in rank. HALFCHEETAH_CSV has the final
scores of SAC and TD3, from Colas and others (flowersteam/rl_stats), with the columns arm, seed and score. An
experiment there is a sample of 3, 5 or 10 runs of each, and its replications are samples of the other runs.

Each kind of rule is an entry of a draft study, and each case gives it other params. Verdicts and firmness
come from the package itself. A bound or a rival is chosen near the first experiment's result, since a verdict
far from its bound tests nothing.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from pytest_prereg import Project
from pytest_prereg.project import trust
from pytest_prereg.resampling import firmness_of
from pytest_prereg.rules.arguments import Params
from pytest_prereg.rules.outcome import Outcome, outcome_on
from pytest_prereg.scoring.verdicts import Score, score

TOLERANCE = 0.05
REPLICATIONS = 12
ONE_CELL = {
    "mean > bound": "assert runs.mean('y', A) > BOUND",
    "difference > 0": "assert runs.compare('y', A, B) > 0",
    "difference > band": "assert (gain := runs.compare('y', A, B)) > gain.band",
    "within the band": "assert runs.compare('y', A, B).within_band()",
    "above": "assert runs.compare('y', A, B, paired=False).above(0)",
    "permutation test": "assert stats.permutation(runs, 'y', A, B, alternative='greater', resamples=999) "
    "<= 0.05",
    "median > bound": "assert figure('median', np.median(runs.values('y', A))) > BOUND",
    "worst run > bound": "assert figure('worst', runs.values('y', A).min()) > FLOOR",
    "every run succeeds": "assert runs.mean('success', A) == 1",
    "most runs succeed": "assert figure('share', (runs.values('y', A) > FLOOR).mean()) >= 0.8",
    "median of a count": "assert figure('A', np.median(runs.values('count', A))) "
    "> figure('B', np.median(runs.values('count', B)))",
    "difference of rows": "assert figure('A-B', np.mean(runs.rows('y', A)) - np.mean(runs.rows('y', B))) > 0",
}
TWO_COLUMNS = {"function of two columns": "assert runs.compare(f1, A, B) > 0"}
SEVERAL_CELLS = {
    "mean of data sets, over seeds": "assert runs.compare('y', A, B).above(0)",
    "above, over data sets": "assert runs.over('case').compare('y', A, B).above(0)",
    "Wilcoxon, over data sets": (
        "assert stats.wilcoxon(runs.over('case'), 'y', A, B, alternative='greater').p < 0.05"
    ),
    "probability of improvement": "assert stats.improvement(runs, 'y', A, B, strata='case') > 0.5",
}
RULES = ONE_CELL | TWO_COLUMNS | SEVERAL_CELLS
HEAD = """
import numpy as np
import pytest
from pytest_prereg import figure, stats

def f1(runs, arm):
    precision, recall = runs.values("precision", arm), runs.values("recall", arm)
    return 2 * precision * recall / (precision + recall)
"""
RULE = """
@pytest.mark.prereg("real", "{kind}")
def test_{i}(runs, params):
    runs = runs.where(experiment=params.experiment, case=params.cells)
    A, B, BOUND, FLOOR = params.a, params.b, params.bound, params.floor
    {claim}
"""


class Case(NamedTuple):
    """A kind of rule, and its params."""

    kind: str
    cells: list[str]
    a: str
    b: str
    bound: float
    floor: float

    def params(self, experiment: int) -> dict[str, object]:
        return self._asdict() | {
            "bound": float(self.bound),
            "floor": float(self.floor),
            "experiment": experiment,
        }


def scored(folder: Path, cases: list[Case], rows: pd.DataFrame) -> Score:
    """A study with an entry for each kind.

    `rows` have an arm, a seed, a case, an experiment, and the values.
    """
    entries = {
        one.kind: {"kind": "hypothesis", "claim": "It holds.", "params": one.params(0)} for one in cases
    }
    keys = {"case": "text", "experiment": "number"}
    values = [column for column in rows if column not in ("arm", "seed", *keys)]
    study = {
        "frozen": ["prereg/test_cases.py"],
        "arms": {arm: {"seeds": sorted(set(part["seed"].tolist()))} for arm, part in rows.groupby("arm")},
        "outputs": {"runs": {"keys": keys, "values": values}},
        "hypotheses": entries,
    }
    rules = HEAD + "".join(RULE.format(i=i, kind=kind, claim=RULES[kind]) for i, kind in enumerate(entries))
    for name in ("prereg", "tables"):
        (folder / name).mkdir()
    (folder / "hypotheses.yaml").write_text(json.dumps({"studies": {"real": study}}))
    (folder / "prereg/test_cases.py").write_text(rules)
    rows.to_csv(folder / "tables/runs.csv", index=False)
    command = [sys.executable, "-m", "pytest_prereg", "import", "real", "tables", "--as", "all"]
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return score(Project(folder).study("real"), "all")


def outcomes(cases: list[Case], rows: pd.DataFrame) -> Iterator[dict[str, object]]:
    """For each case: the agreement that the first experiment states, and how often the others repeat it."""
    with tempfile.TemporaryDirectory() as scratch:
        study = scored(Path(scratch).resolve(), cases, rows)
        trust.require("score", study.faults)

        def judge(one: Case, experiment: int) -> Outcome:
            judgement = study.judgements[one.kind]
            study.rules.params[one.kind] = Params(one.params(experiment), "the case")
            judgement.outcome = outcome_on(study.rules, one.kind, judgement.data)
            return judgement.outcome

        for one in cases:
            others = [judge(one, other).verdict for other in range(1, rows["experiment"].max() + 1)]
            if (first := judge(one, 0)).reached:
                stated = firmness_of(study, [one.kind])[one.kind]["agreement"]
                yield {"stated": stated, "recurs": others.count(first.verdict) / len(others)}


def read_ucr(path: Path) -> pd.DataFrame:
    names = {"classifier_name": "arm", "dataset_name": "case", "accuracy": "y"}
    return pd.read_csv(path).rename(columns=names).sort_values(["arm", "case", "iteration"])


def ucr(path: Path, kind: str, number: int, rng: np.random.Generator) -> Iterator[dict[str, object]]:
    runs = read_ucr(path)
    place = runs.groupby(["arm", "case"]).cumcount()
    # A run succeeds if it has nine tenths of the accuracy that is typical of its data set.
    floors = 0.9 * runs.groupby("case")["y"].median()
    runs = runs.assign(success=(runs["y"] > runs["case"].map(floors)).astype(int), seed=place % 5)
    runs["count"] = (100 * runs["y"]).round()
    # Runs of two classifiers share nothing, so neither do their seeds.
    runs["seed"] += 5 * pd.factorize(runs["arm"])[0]
    for later in (place >= 5, place < 5):
        rows = runs[["arm", "seed", "case", "y", "success", "count", "precision", "recall"]]
        rows = rows.assign(experiment=later.astype(int))
        means = rows[~later].pivot_table("y", "case", "arm")
        ranks = range(len(means.columns) - 1)
        if kind in SEVERAL_CELLS:
            samples = (
                rng.choice(means.index, rng.choice([6, 12]), replace=False) for _ in range(number // 2)
            )
            choices = [(cells.tolist(), rng.choice(ranks)) for cells in samples]
        else:
            choices = [([cell], rank) for cell in means.index for rank in ranks]
        cases = []
        for cells, rank in choices:
            ranked = means.loc[cells].mean().sort_values()
            a, b = ranked.index[[rank + 1, rank]][:: rng.choice([1, 1, 1, -1])]
            cases.append(Case(kind, cells, a, b, ranked[b], floors[cells[0]]))
        yield from outcomes(cases, rows)


def halfcheetah(path: Path, kind: str, number: int, rng: np.random.Generator) -> Iterator[dict[str, object]]:
    if kind not in ONE_CELL:
        return
    scores = {str(arm): rows["score"].to_numpy() for arm, rows in pd.read_csv(path).groupby("arm")}
    (a, first), (b, second) = scores.items()
    spread, gap = np.hypot(first.std(), second.std()), first.mean() - second.mean()
    for size in (3, 5, 10):
        cases, rows = [], []
        for i in range(number // 3):
            error = spread / np.sqrt(size)
            shifts = {a: error * rng.uniform(-3, 5) - gap, b: 0}
            floor = np.quantile(first, rng.uniform() ** 2) + shifts[a]
            bound = first.mean() + shifts[a] + error * rng.uniform(-3, 3)
            cases.append(Case(kind, [f"c{i}"], a, b, bound, floor))
            for offset, (arm, values) in enumerate(scores.items()):
                # No run is in two experiments of one case.
                samples = rng.permutation(values)[: size * (REPLICATIONS + 1)].reshape(-1, size) + shifts[arm]
                for (experiment, seed), y in np.ndenumerate(samples):
                    measured = y, int(y > floor), round(y / 100)
                    rows.append((experiment, arm, seed + size * offset, f"c{i}", *measured))
        columns = ["experiment", "arm", "seed", "case", "y", "success", "count"]
        yield from outcomes(cases, pd.DataFrame(rows, columns=columns))


def row(name: str, results: pd.DataFrame) -> bool:
    """Print a table's row, and say whether each tenth above 0.8 recurs often enough."""
    cells, held = [], True
    for low, high in ((0, 0.8), (0.8, 0.9), (0.9, 1.1)):
        part = results[results["stated"].between(low, high, inclusive="left")]
        stated, recurs = part["stated"].mean(), part["recurs"].mean()
        cells.append(f"{stated:.2f} / {recurs:.2f} ({len(part):,})" if len(part) else "none")
        if low and recurs < stated - TOLERANCE:
            cells[-1], held = f"**{cells[-1]}**", False
    print(f"| {name} | {' | '.join(cells)} |", flush=True)
    return held


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("ucr", type=Path)
    parser.add_argument("halfcheetah", type=Path)
    parser.add_argument("--cases", type=int, default=3600, help="for each kind of rule whose cases are drawn")
    parser.add_argument("--seed", type=int, default=0, help="draws other cases")
    parser.add_argument("--kind", action="append", choices=RULES, help="only this kind of rule")
    given = parser.parse_args()
    held = []
    for title, cases, path in (("UCR", ucr, given.ucr), ("HalfCheetah", halfcheetah, given.halfcheetah)):
        print(f"\n{title}: stated / recurred (cases)\n")
        print("| rule | below 0.8 | 0.8 to 0.9 | 0.9 to 1 |\n| --- | --- | --- | --- |")
        tables = []
        for kind in given.kind or RULES:
            if results := list(cases(path, kind, given.cases, np.random.default_rng(given.seed))):
                tables.append(pd.DataFrame(results))
                held.append(row(kind, tables[-1]))
        if tables:
            held.append(row("all", pd.concat(tables)))
    if not all(held):
        raise SystemExit(f"\nA cell in bold recurred over {TOLERANCE} less often than was stated.")


if __name__ == "__main__":
    main()
