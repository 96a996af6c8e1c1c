"""Sets ways of resampling against known truth: does a verdict recur as often as its agreement says?

    python benchmarks/calibration.py [--experiments N]

Each experiment has two arms and a true effect drawn uniformly within 5, or 1.5, standard errors of the bound.
The two shipped methods take their weights from the package, in the batches that `prereg firmness` uses.
The rules are written again here, for arrays. tests/resampling/test_calibration.py holds them to the command.
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from pytest_prereg.resampling.draws import Draws
from pytest_prereg.resampling.firmness import BATCH, FIRM, RESAMPLES
from pytest_prereg.resampling.roster import Roster

Arms = tuple[np.ndarray, np.ndarray]
"""Something for the arm `new` and for the arm `base`."""


class Design(NamedTuple):
    new: int
    base: int
    shared: float = 0.0
    """The share of the variance that a seed has in both arms."""

    def __str__(self) -> str:
        return (
            str(self.new)
            if self.new == self.base and not self.shared
            else f"{self.new} v {self.base}, linked"
        )

    @property
    def roster(self) -> Roster:
        seeds = {"new": tuple(range(self.new)), "base": tuple(range(self.base))}
        return Roster.repeating("", seeds, seeds)


class Figures(NamedTuple):
    mean: np.ndarray
    worst: np.ndarray
    difference: np.ndarray
    band: np.ndarray


class Rule(NamedTuple):
    arms: int
    margin: Callable[[Figures, np.ndarray | float], np.ndarray]
    """How far it is met once an effect is added to `new`."""


RULES = {
    "mean > bound": Rule(1, lambda f, effect: f.mean + effect),
    "difference > bound": Rule(2, lambda f, effect: f.difference + effect),
    "difference > band": Rule(2, lambda f, effect: f.difference + effect - f.band),
    "worst seed > bound": Rule(1, lambda f, effect: f.worst + effect),
    "within the band": Rule(2, lambda f, effect: f.band - np.abs(f.difference + effect)),
}
DESIGNS = [Design(3, 3), Design(5, 5), Design(10, 10), Design(3, 5, 0.6)]


def figures(new: np.ndarray, base: np.ndarray) -> Figures:
    """Of experiments whose seeds are the first axis."""
    n, m = len(new), len(base)
    pooled = (n * new.var(axis=0) + m * base.var(axis=0)) / (n + m - 2)
    mean = new.mean(axis=0)
    return Figures(mean, new.min(axis=0), mean - base.mean(axis=0), 2 * np.sqrt(pooled * (1 / n + 1 / m)))


def experiments(rng: np.random.Generator, design: Design, noise: str, number: int) -> Arms:
    """(seed, experiment), with no effect. Under skewed noise one seed in five lags by 4 SD of the others."""
    parts = rng.standard_normal((3, max(design.new, design.base), number))
    if noise == "skewed":
        parts -= 4 * ((rng.random(parts.shape) < 0.2) - 0.2)
    new, base = np.sqrt(design.shared) * parts[0] + np.sqrt(1 - design.shared) * parts[1:]
    return new[: design.new], base[: design.base]


def batches(*, doubt: bool = True, wary: bool = True) -> list[Draws]:
    return [Draws(start, BATCH, each=int(doubt), wary=wary) for start in range(0, RESAMPLES, BATCH)]


def shipped(
    design: Design, *, whole: bool, doubt: bool = True, wary: bool = True, copies: bool = False
) -> Arms:
    roster = replace(design.roster, copies=copies)

    def weights(draws: Draws, arm: str) -> np.ndarray:
        return np.eye(len(roster.made[arm]))[draws.picks(roster, arm)] if whole else draws.blends(roster, arm)

    new, base = (
        np.concatenate([weights(draws, arm) for draws in batches(doubt=doubt, wary=wary)])
        for arm in roster.made
    )
    return new, base


def strayed(design: Design) -> np.ndarray:
    """Whether each resample has a stray in `new`, as a passing rule on the worst seed gets."""
    kinds = np.concatenate([draws.strays(design.roster, "new", design.new, 1) for draws in batches()])
    return (kinds == 0).any(axis=1, keepdims=True)


def methods(design: Design) -> Iterator[tuple[str, Arms]]:
    """Each way's weights: (resample, new seed, real seed)."""
    # One stream of seeds, of which each arm takes the first that it has, keeps a seed's runs together.
    stream = np.random.default_rng(0).integers(max(design[:2]), size=(RESAMPLES, 200))
    new, base = (np.eye(n)[[seeds[seeds < n][:n] for seeds in stream]] for n in design[:2])
    yield "plain bootstrap", (new, base)
    new, base = (
        1 / n + (w - 1 / n) * np.sqrt(n / (n - 1)) for w, n in ((new, design.new), (base, design.base))
    )
    yield "bootstrap, spread widened", (new, base)
    yield "whole runs (shipped)", shipped(design, whole=True)
    yield "normal, at the runs' mean and spread", shipped(design, whole=False, doubt=False, wary=False)
    yield "blends, at face value", shipped(design, whole=False, wary=False)
    yield "blends (shipped)", shipped(design, whole=False)


def resampled(weights: Arms, runs: Arms) -> Figures:
    """(resample, experiment)."""
    return figures(*(w.transpose(1, 0, 2) @ arm for w, arm in zip(weights, runs, strict=True)))


def agreement(
    rule: Rule, real: Figures, others: Figures, effect: np.ndarray | float, strays: np.ndarray | bool = False
) -> np.ndarray:
    """For each experiment, the share of the `others` with its verdict. A stray turns a pass into a miss."""
    passed, again = rule.margin(real, effect) > 0, rule.margin(others, effect) > 0
    return np.where(passed, again & ~np.asarray(strays), ~again).mean(axis=0)


def simulate(design: Design, noise: str, number: int) -> Iterator[dict[str, object]]:
    rng = np.random.default_rng([design.new, design.base, noise == "skewed"])
    runs = experiments(rng, design, noise, number)
    real = figures(*runs)
    fresh = figures(*(arm[..., None] for arm in experiments(rng, design, noise, 4000)))
    cases = {}
    for (name, rule), reach in product(RULES.items(), (5, 1.5)):
        error = (fresh.mean if rule.arms == 1 else fresh.difference).std()
        # The effect that puts a typical experiment on the bound. Of the band's two edges, the upper.
        edge = fresh.band.mean() if "band" in name else -rule.margin(fresh, 0.0).mean()
        effect = edge + error * rng.uniform(-reach, reach, number)
        cases[name, reach] = effect, agreement(rule, real, fresh, effect)
    strays, with_copies = strayed(design), resampled(shipped(design, whole=True, copies=True), runs)
    for method, weights in methods(design):
        others = resampled(weights, runs)
        for (name, reach), (effect, recurs) in cases.items():
            gets_strays = "worst" in name and method == "whole runs (shipped)"
            said = agreement(
                RULES[name], real, with_copies if gets_strays else others, effect, gets_strays & strays
            )
            yield {
                "method": method,
                "chosen": method == ("whole runs (shipped)" if "worst" in name else "blends (shipped)"),
                "seeds": str(design),
                "noise": noise,
                "rule": name,
                "reach": reach,
                "firm": (said >= FIRM).mean(),
                "firm and recurs": (recurs * (said >= FIRM)).mean(),
                "excess": (said - recurs).mean(),
                "Brier": (recurs * (1 - said) ** 2 + (1 - recurs) * said**2).mean(),
            }


def table(results: pd.DataFrame, rows: list[str], columns: list[str], *, scores: bool = False) -> None:
    """Markdown. A cell is the share called firm / the share of those that recur."""

    def cell(some: pd.DataFrame) -> str:
        return f"{some['firm'].mean():.0%} / {some['firm and recurs'].sum() / some['firm'].sum():.1%}"

    def line(*cells: object) -> None:
        print("| " + " | ".join(map(str, cells)) + " |")

    heads = [", ".join(map(str, key)) for key, _ in results.groupby(columns, sort=False)]
    heads += ["excess", "Brier score"] if scores else []
    line(*rows, *heads)
    line(*["---"] * (len(rows) + len(heads)))
    for key, some in results.groupby(rows, sort=False):
        more = [f"{some['excess'].mean():+.3f}", f"{some['Brier'].mean():.4f}"] if scores else []
        line(*key, *(cell(part) for _, part in some.groupby(columns, sort=False)), *more)
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--experiments", type=int, default=3000, help="for each design, noise, rule and reach"
    )
    number = parser.parse_args().experiments
    results = pd.DataFrame(
        row for design in DESIGNS for noise in ("normal", "skewed") for row in simulate(design, noise, number)
    )
    for (reach,), some in results.groupby(["reach"], sort=False):
        print(f"Effects within {reach:g} standard errors, over all rules: called firm / recur\n")
        table(some, ["method"], ["seeds"], scores=True)
        print(f"Effects within {reach:g} standard errors, by the method that each rule gets\n")
        table(some[some["chosen"]], ["rule", "noise"], ["seeds"])
    rng = np.random.default_rng(0)
    for design in DESIGNS[:3]:
        null = figures(*experiments(rng, design, "normal", 1_000_000))
        exceeded = (np.abs(null.difference) > null.band).mean()
        print(f"With no true difference and {design} seeds an arm, the band is exceeded in {exceeded:.1%}.")


if __name__ == "__main__":
    main()
