"""Sets early stopping against making every run: how often the verdicts agree, and how many runs it saves.

python -m benchmarks.stopping halfcheetah HALFCHEETAH_CSV [--trials N] [--every-seed]
python -m benchmarks.stopping false-passes HALFCHEETAH_CSV [--trials N]
python -m benchmarks.stopping rules [--trials N]
python -m benchmarks.stopping ucr UCR_CSV [--trials N]
python -m benchmarks.stopping anchoring [--trials N]

benchmarks/replications.py describes the two files. But for anchoring, each look is taken by the function that
`prereg run` calls, at the default thresholds. Anchoring's experiments are simulated from its committed runs,
each under another plausible truth, so its looks are the replays that `prereg power` makes.
"""

import argparse
import json
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from benchmarks import calibration
from benchmarks.replications import read_ucr
from benchmarks.timing import PREREG, cost
from pytest_prereg import Project
from pytest_prereg.plan.schema import SetPlan
from pytest_prereg.resampling.curtailment import Curtailment, settling, threshold
from pytest_prereg.resampling.draws import Draws
from pytest_prereg.resampling.roster import evenly
from pytest_prereg.resampling.simulation import Simulation, Trial, quietly
from pytest_prereg.resampling.stopping import Stopping
from pytest_prereg.rules.arguments import Params
from pytest_prereg.rules.arrays import Arrays, Data
from pytest_prereg.rules.outcome import outcome_on
from pytest_prereg.scoring.verdicts import score

LOOKS = [4, 8, 12, 16, 20]
WELCH = "stats.welch(runs, 'y', 'new', 'base', alternative='two-sided').p < 0.05"
RULES = {
    "mean > bound": "runs.mean('y', 'new') > 0",
    "difference > bound": "runs.compare('y', 'new', 'base') > 0",
    "difference > band": "(gain := runs.compare('y', 'new', 'base')) > gain.band",
    "worst seed > bound": "figure('worst', runs.values('y', 'new').min()) > 0",
    "within the band": "runs.compare('y', 'new', 'base').within_band()",
}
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


def false_passes(path: Path, number: int) -> None:
    """SAC against SAC, on more trials. Stopping can only matter where the verdict differs between looks."""
    scores = pd.read_csv(path).query("arm == 'sac'")["score"].to_numpy()
    sac = np.random.default_rng(5).permuted(np.tile(scores, (number, 1)), axis=1)
    values = np.stack([sac[:, :20], sac[:, 20:40]], axis=1)
    tests = (stats.ttest_ind(values[:, 0, :k], values[:, 1, :k], axis=1, equal_var=False) for k in LOOKS)
    passes = np.array([test.pvalue < 0.05 for test in tests])
    rows = trials(WELCH, values[passes.any(axis=0) & ~passes.all(axis=0)], LOOKS)
    rise = sum((row["stopped"] == "pass") - (row["full"] == "pass") for row in rows) / number
    print(f"In full, {passes[-1].mean():.4f} pass. Stopping early adds {rise:.4f}.")


def rules(given: argparse.Namespace, rng: np.random.Generator) -> Iterator[tuple[str, Iterator[Row]]]:
    """True effects are uniform within 5 standard errors, at the full size, of the bound."""
    design = calibration.Design(20, 20)
    for noise in ("normal", "skewed"):
        typical = calibration.figures(*calibration.experiments(rng, design, noise, 4000))
        for name, claim in RULES.items():
            rule = calibration.RULES[name]
            error = (typical.mean if rule.arms == 1 else typical.difference).std()
            edge = typical.band.mean() if "band" in name else -rule.margin(typical, 0.0).mean()
            new, base = calibration.experiments(rng, design, noise, given.trials)
            new = new + edge + error * rng.uniform(-5, 5, given.trials)
            yield f"{name}, {noise}", trials(claim, np.stack([new.T, base.T], axis=1), LOOKS)


def ucr(given: argparse.Namespace, rng: np.random.Generator) -> Iterator[tuple[str, Iterator[Row]]]:
    """That one classifier beats another on one data set, both drawn at random."""
    cells = read_ucr(given.file).groupby(["case", "arm"])["y"].apply(list).unstack()
    rows = cells.to_numpy()[rng.integers(len(cells), size=given.trials)]
    values = np.array([rng.choice(row, 2, replace=False).tolist() for row in rows])
    claim = "runs.compare('y', 'new', 'base').above(0)"
    for looks in ([4, 6, 8, 10], [3, 4, 5, 6, 7, 8, 9, 10]):
        yield f"looks at {', '.join(map(str, looks))}", trials(claim, values, looks)


class RealLooks(Stopping):
    """Takes as many completions as a real look does, which is far slower than a replay."""

    def _settles(self, curtailment: Curtailment, runs: Arrays, now: Trial) -> bool:
        goal = threshold(self._plan, now)
        return curtailment.agreement(runs, now, goal) >= goal


def anchoring(given: argparse.Namespace, rng: np.random.Generator) -> Iterator[tuple[str, Iterator[Row]]]:
    scored = score(Project(Path(__file__).resolve().parents[1]).study("anchoring"), "confirmatory")
    plan = scored.study.plan.model_copy(update={"looks": LOOKS})
    planned = evenly(plan.units_of("confirmatory"), LOOKS[-1])

    def replays(name: str) -> Iterator[Row]:
        simulation = Simulation(scored.rules, name, scored.judgements[name].data)
        axes = replace(simulation.axes, seeds=simulation.axes.seeds.resized(planned))
        made = partial(simulation.experiments, simulation.data, axes, Draws(0, given.trials, each=1))
        stopping = RealLooks if given.real_looks else Stopping
        stopped = simulation.trials(made, stopping(simulation, plan, planned).trial)
        for full, early in zip(simulation.trials(made), stopped, strict=True):
            yield {
                "full": full.verdict,
                "stopped": early.verdict,
                "seeds": early.look or LOOKS[-1],
                "of": LOOKS[-1],
            }

    for name in given.real_looks or scored.judgements:
        yield name, replays(name)


def main() -> None:
    kinds = {function.__name__: function for function in (halfcheetah, rules, ucr, anchoring)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("kind", choices=[*kinds, "false-passes"])
    parser.add_argument("file", nargs="?", type=Path)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument(
        "--every-seed", action="store_true", help="take a look after each seed from the fourth"
    )
    parser.add_argument("--real-looks", nargs="+", metavar="ENTRY", help="of anchoring, in place of replays")
    given = parser.parse_args()
    if given.kind == "false-passes":
        false_passes(given.file, given.trials)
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
