"""Checks firmness on real replications: does a verdict recur as often as its agreement says?

    python benchmarks/replications.py [--ucr CSV] [--halfcheetah CSV] [--bert CSV] [--cases N]

--ucr has ten runs of nine classifiers on 85 data sets, from Ismail Fawaz and others (hfawaz/dl-4-tsc), with
the columns classifier_name, dataset_name, iteration, accuracy, precision and recall. The first five runs of
each cell are one experiment and the last five another, and each is the other's replication. A rule sets a
classifier against its neighbour in rank.

--halfcheetah has the final scores of SAC and TD3, from Colas and others (flowersteam/rl_stats), with the
columns arm, seed and score. --bert has 100 fine-tunings of BERT, from McCoy, Min and Linzen (tommccoy1/hans),
with a column for each accuracy; two halves of one column are the arms. An experiment on either is a sample of
3, 5 or 10 runs of each arm, and its replications are samples of the other runs.

Each kind of rule is an entry of a draft study, and each case gives it other params. Verdicts and firmness
come from the package itself. A bound or a rival is chosen near the first experiment's result, since a verdict
far from its bound tests nothing.
"""

import argparse
import io
import json
import tempfile
from collections.abc import Iterator
from contextlib import chdir, redirect_stdout
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from pytest_prereg import Project, cli
from pytest_prereg.project import trust
from pytest_prereg.resampling import firmness_of
from pytest_prereg.rules.arguments import Params
from pytest_prereg.rules.outcome import Outcome, outcome_on
from pytest_prereg.scoring.verdicts import Score, score

GOAL = 0.9
REPLICATIONS, RESAMPLES = 12, 300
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
    with chdir(folder), redirect_stdout(io.StringIO()):
        cli.main(["import", "real", "tables", "--as", "all"], standalone_mode=False)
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
                stated = firmness_of(study, [one.kind], RESAMPLES)[one.kind]["agreement"]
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
            choices = [([rng.choice(means.index)], rng.choice(ranks)) for _ in range(number // 2)]
        cases = []
        for cells, rank in choices:
            ranked = means.loc[cells].mean().sort_values()
            a, b = ranked.index[[rank + 1, rank]][:: rng.choice([1, 1, 1, -1])]
            cases.append(Case(kind, cells, a, b, ranked[b], floors[cells[0]]))
        yield from outcomes(cases, rows[rows["case"].isin({cell for one in cases for cell in one.cells})])


def sampled(
    pools: list[tuple[np.ndarray, np.ndarray]], kind: str, number: int, rng: np.random.Generator
) -> Iterator[dict[str, object]]:
    """Each case takes its two arms' runs from one of the `pools`, and shifts the first."""
    for size in (3, 5, 10) if kind in ONE_CELL else ():
        cases, rows = [], []
        for i in range(number // 3):
            first, second = pools[rng.integers(len(pools))]
            error = np.hypot(first.std(), second.std()) / np.sqrt(size)
            first = first + error * rng.uniform(-3, 5) - (first.mean() - second.mean())
            floor = np.quantile(first, rng.uniform() ** 2)
            cases.append(Case(kind, [f"c{i}"], "a", "b", first.mean() + error * rng.uniform(-3, 3), floor))
            experiments = min(REPLICATIONS + 1, len(first) // size, len(second) // size)
            for offset, (arm, values) in enumerate({"a": first, "b": second}.items()):
                # No run is in two experiments of one case.
                samples = rng.permutation(values)[: size * experiments].reshape(-1, size)
                for (experiment, seed), y in np.ndenumerate(samples):
                    measured = y, int(y > floor), round(10 * y / second.std())
                    rows.append((experiment, arm, seed + size * offset, f"c{i}", *measured))
        columns = ["experiment", "arm", "seed", "case", "y", "success", "count"]
        yield from outcomes(cases, pd.DataFrame(rows, columns=columns))


def halfcheetah(path: Path, kind: str, number: int, rng: np.random.Generator) -> Iterator[dict[str, object]]:
    first, second = (rows["score"].to_numpy() for _, rows in pd.read_csv(path).groupby("arm"))
    return sampled([(first, second)], kind, number, rng)


def bert(path: Path, kind: str, number: int, rng: np.random.Generator) -> Iterator[dict[str, object]]:
    columns = pd.read_csv(path).to_numpy().T
    return sampled([(runs[::2], runs[1::2]) for runs in columns], kind, number, rng)


def row(name: str, results: pd.DataFrame) -> float:
    """Print a table's row, and give how often its firm verdicts recur."""
    stated, recurs = results["stated"], results["recurs"]
    brier = (recurs * (1 - stated) ** 2 + (1 - recurs) * stated**2).mean()
    firm = recurs[stated >= 0.8].to_numpy(float)
    error = firm.std(ddof=1) / np.sqrt(len(firm))
    cells = [len(results), len(firm), f"{firm.mean():.3f} ± {error:.3f}", f"{brier:.4f}"]
    print(
        f"| {name} | {' | '.join(map(str, cells))} | {stated.mean():.2f} / {recurs.mean():.2f} |", flush=True
    )
    return float(firm.mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    sources = {source.__name__: source for source in (ucr, halfcheetah, bert)}
    for name in sources:
        parser.add_argument(f"--{name}", type=Path, metavar="CSV")
    parser.add_argument("--cases", type=int, default=48, help="for each kind of rule")
    parser.add_argument("--seed", type=int, default=0, help="draws other cases")
    parser.add_argument("--kind", action="append", choices=RULES, help="only this kind of rule")
    parser.add_argument("--save", type=Path, metavar="CSV", help="write each case's result")
    given = parser.parse_args()
    print("| rule | cases | firm | of which recur | Brier score | stated / recurred |")
    print("| --- | --- | --- | --- | --- | --- |")
    found = []
    for name, source in sources.items():
        for kind in (given.kind or RULES) if (path := getattr(given, name)) else ():
            rng = np.random.default_rng([given.seed, list(RULES).index(kind)])
            found += [{"file": name, "kind": kind} | one for one in source(path, kind, given.cases, rng)]
    results = pd.DataFrame(found)
    if given.save:
        results.to_csv(given.save, index=False)
    for column in ("kind", "file"):
        for group, part in results.groupby(column, sort=False):
            row(str(group), part)
    if row("all", results) < GOAL:
        raise SystemExit(f"Firm verdicts recurred less often than {GOAL}.")


if __name__ == "__main__":
    main()
