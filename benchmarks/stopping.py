"""Sets early stopping against making every run: how often the verdicts agree, and how many runs it saves.

python -m benchmarks.stopping halfcheetah HALFCHEETAH_CSV [--trials N] [--every-seed]
python -m benchmarks.stopping rules [--trials N]
python -m benchmarks.stopping ucr UCR_CSV [--trials N]
python -m benchmarks.stopping intervals [--trials N]

benchmarks/replications.py describes the two files. Each look is taken by the function that `prereg run`
calls, at the default thresholds. `intervals` needs more trials than that allows, so it works the same
predictive distribution out on arrays, for the gains of paired normal runs.
"""

import argparse
import json
import tempfile
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from benchmarks.replications import read_ucr
from benchmarks.timing import PREREG, cost
from pytest_prereg import Project
from pytest_prereg.plan.schema import SetPlan, Settle
from pytest_prereg.resampling.curtailment import settling
from pytest_prereg.resampling.simulation import quietly
from pytest_prereg.rules.arguments import Params
from pytest_prereg.rules.data import Data
from pytest_prereg.rules.outcome import outcome_on
from pytest_prereg.scoring.verdicts import score

LOOKS = [4, 8, 12, 16, 20]
WELCH = "stats.welch(runs, 'y', 'new', 'base', alternative='two-sided').p < 0.05"
GAIN = "(gain := runs.compare('y', 'new', 'base'))"
RULES = {
    "mean > bound": ("runs.mean('y', 'new') > 0", 0.0),
    "difference > bound": (f"{GAIN} > 0", 0.0),
    "difference above a bound": (f"{GAIN}.above(0)", 0.64),
    "within the band": (f"{GAIN}.within_band()", 0.64),
    "worst seed > bound": ("figure('worst', runs.values('y', 'new').min()) > 0", 1.8),
}
"""Each with the true mean at which 20 normal runs meet it about half of the time."""
RULE = """\
import pytest
from pytest_prereg import figure, stats

@pytest.mark.prereg("made", "H1")
def test_it(runs, params):
    runs = runs.where(trial=params.trial)
    assert {claim}
"""
Row = dict[str, Any]


def trials(claim: str, values: np.ndarray, looks: Sequence[int]) -> Iterator[Row]:
    """Each experiment's verdict in full and when stopped. `values` are (experiment, arm, seed)."""
    trial, arm, seed = np.indices(values.shape).reshape(3, -1)
    size = values.shape[2]
    study = {
        "frozen": ["prereg/test_made.py"],
        "arms": {"new": {"seeds": list(range(size))}, "base": {"seeds": list(range(size, 2 * size))}},
        "looks": list(looks),
        "outputs": {"runs": {"keys": {"trial": "number"}, "values": ["y"]}},
        "hypotheses": {"H1": {"kind": "hypothesis", "claim": "It holds.", "params": {"trial": 0}}},
    }
    rows = {
        "arm": np.array(["new", "base"])[arm],
        "seed": seed + size * arm,
        "trial": trial,
        "y": values.ravel(),
    }
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        (folder / "prereg").mkdir()
        (folder / "hypotheses.yaml").write_text(json.dumps({"studies": {"made": study}}))
        (folder / "prereg/test_made.py").write_text(RULE.format(claim=claim))
        pd.DataFrame(rows).to_csv(folder / "runs.csv", index=False)
        cost([*PREREG, "import", "made", "runs.csv", "--as", "all"], folder)
        scored = score(Project(folder).study("made"), "all")
        plan, rules = scored.study.plan, scored.rules
        data = {}
        for look in looks:  # the imported runs stand in for the confirmatory ones, and are cut as those are
            arms = {arm: {"seeds": spec.seeds[:look]} for arm, spec in plan.arms.items()}
            sets = {"all": SetPlan.model_validate({"standing": "retrospective", "arms": arms})}
            data[look] = Data(scored.run_set, plan.model_copy(update={"sets": sets}))
        for number in range(len(values)):
            rules.params["H1"] = Params({"trial": number}, "the trial")
            outcomes = {look: outcome_on(rules, "H1", data[look]) for look in looks}
            for look, outcome in outcomes.items():
                if look == size or (outcome.reached and settling(rules, "H1", data[look], plan).settled):
                    yield {
                        "full": outcomes[size].verdict,
                        "stopped": outcome.verdict,
                        "seeds": look,
                        "of": size,
                    }
                    break


def halfcheetah(given: argparse.Namespace, rng: np.random.Generator) -> Iterator[tuple[str, Iterator[Row]]]:
    scores = {arm: rows["score"].to_numpy() for arm, rows in pd.read_csv(given.file).groupby("arm")}
    sac, td3 = (rng.permuted(np.tile(scores[arm], (given.trials, 1)), axis=1) for arm in ("sac", "td3"))
    cases = {
        "SAC against TD3": (sac[:, :20], td3[:, :20]),
        "SAC against SAC": (sac[:, :20], sac[:, 20:40]),
        "SAC + 1,500 against TD3": (sac[:, :20] + 1500, td3[:, :20]),
    }
    for name, arms in cases.items():
        yield name, trials(WELCH, np.stack(arms, axis=1), range(4, 21) if given.every_seed else LOOKS)


def rules(given: argparse.Namespace, rng: np.random.Generator) -> Iterator[tuple[str, Iterator[Row]]]:
    """True effects are uniform within 1.5 standard deviations of a run of where the verdict turns."""
    shape = given.trials, 2, LOOKS[-1]
    for noise in ("normal", "skewed"):
        for name, (claim, edge) in RULES.items():
            values = rng.standard_normal(shape) if noise == "normal" else 1 - rng.exponential(size=shape)
            values[:, 0] += edge + rng.uniform(-1.5, 1.5, (given.trials, 1))
            yield f"{name}, {noise}", trials(claim, values, LOOKS)


def _outcome(t: np.ndarray, size: int, plain: bool) -> np.ndarray:
    """0 for a miss. A `plain` comparison has 1 for a weak pass and 2 for a clear one."""
    return (t > stats.t.ppf(0.975, size - 1)) + plain * (t > 0).astype(int)


def _stops(gains: np.ndarray, looks: Sequence[int], plain: bool, rng: np.random.Generator) -> np.ndarray:
    """The size at which each experiment stops."""
    full, shape = looks[-1], (len(gains), 200)
    stops = np.full(len(gains), full)
    for n in reversed(looks[:-1]):
        mean, variance = gains[:, :n].mean(axis=1)[:, None], gains[:, :n].var(axis=1, ddof=1)[:, None]
        true_variance = variance * (n - 1) / rng.chisquare(n - 1, shape)
        gap = rng.standard_normal(shape) * np.sqrt(true_variance * (1 / n + 1 / (full - n)))
        squares = (n - 1) * variance + true_variance * rng.gamma((full - n - 1) / 2, 2, shape)
        squares += gap**2 * n * (full - n) / full
        t = (mean + gap * (full - n) / full) / np.sqrt(squares / (full - 1) / full)
        now = _outcome(mean / np.sqrt(variance / n), n, plain)
        agreement = (_outcome(t, full, plain) == now).mean(axis=1)
        stops[agreement >= np.where(now[:, 0], Settle().met, Settle().missed)] = n
    return stops


def intervals(number: int) -> None:
    """How often a gain's 95% t interval holds the truth, how often it lies above 0, and the agreement."""
    print("| rule | looks | true gain | the interval holds it | clear passes | in full | agreement |")
    print("| --- | --- | --- | --- | --- | --- | --- |")
    rng = np.random.default_rng(0)
    cases = [(LOOKS, 0.0), (LOOKS, 0.45), (LOOKS, 0.9), (list(range(4, 21)), 0.0)]
    for (claim, plain), (looks, gain) in product({"gain.above(0)": False, "gain > 0": True}.items(), cases):
        gains = gain + rng.standard_normal((number, looks[-1]))
        shares, verdicts = [], []
        for sizes in (_stops(gains, looks, plain, rng), np.full(number, looks[-1])):
            made = np.where(np.arange(looks[-1]) < sizes[:, None], gains, np.nan)
            mean = np.nanmean(made, axis=1)
            reach = stats.t.ppf(0.975, sizes - 1) * np.nanstd(made, axis=1, ddof=1) / np.sqrt(sizes)
            shares += [np.mean(abs(mean - gain) <= reach), np.mean(mean > reach)]
            verdicts.append(mean > (0 if plain else reach))
        cells = (f"{share:.3f}" for share in (shares[0], shares[1], shares[3], np.equal(*verdicts).mean()))
        print(f"| `{claim}` | {len(looks)} | {gain} | {' | '.join(cells)} |", flush=True)


def ucr(given: argparse.Namespace, rng: np.random.Generator) -> Iterator[tuple[str, Iterator[Row]]]:
    """That one classifier beats another on one data set, both drawn at random."""
    cells = read_ucr(given.file).groupby(["case", "arm"])["y"].apply(list).unstack()
    rows = cells.to_numpy()[rng.integers(len(cells), size=given.trials)]
    values = np.array([rng.choice(row, 2, replace=False).tolist() for row in rows])
    claim = "runs.compare('y', 'new', 'base').above(0)"
    for looks in ([4, 6, 8, 10], [3, 4, 5, 6, 7, 8, 9, 10]):
        yield f"looks at {', '.join(map(str, looks))}", trials(claim, values, looks)


def main() -> None:
    kinds = {function.__name__: function for function in (halfcheetah, rules, ucr)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("kind", choices=[*kinds, "intervals"])
    parser.add_argument("file", nargs="?", type=Path)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument(
        "--every-seed", action="store_true", help="take a look after each seed from the fourth"
    )
    given = parser.parse_args()
    if given.kind == "intervals":
        intervals(given.trials)
        return
    print("| case | agreement | passes in full | passes when stopped | mean seeds | runs saved |")
    print("| --- | --- | --- | --- | --- | --- |")
    with quietly():
        for name, rows in kinds[given.kind](given, np.random.default_rng(0)):
            table = pd.DataFrame(rows)
            shares = [table["full"] == table["stopped"], table["full"] == "pass", table["stopped"] == "pass"]
            cells = [f"{share.mean():.3f}" for share in shares]
            cells += [f"{table['seeds'].mean():.1f}", f"{1 - table['seeds'].sum() / table['of'].sum():.0%}"]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
