"""How often another experiment, with other units, would come out as this one did."""

from collections import Counter
from collections.abc import Iterable
from itertools import product
from typing import Any

from ..errors import listing
from ..plan.schema import Unit
from ..progress import Progress
from ..scoring.verdicts import Score
from .bands import allowed
from .simulated import without
from .simulation import Simulation, TooFew, Trial, quietly, roster_of

FIRM = 0.8
RESAMPLES = 1000
BATCH = 100
MOST_OTHERS = 6
"""Sets of findings can differ in hundreds of ways. The rarest are added up, so that a record stays small."""


def _change(real: Trial, other: Trial) -> str:
    """An outcome in words, with its findings as a change from the real ones."""
    if other.problem:
        return other.verdict
    changes = []
    before, now = dict(real.found), dict(other.found)
    for label in sorted(before.keys() | now.keys()):
        old, new = set(before.get(label, ())), set(now.get(label, ()))
        steps = {"gains": new - old, "loses": old - new}
        if words := " and ".join(
            f"{verb} {listing(sorted(those), 3)}" for verb, those in steps.items() if those
        ):
            changes.append(f"{label!r} {words}")
    return ", where ".join([other.verdict, "; ".join(changes)] if changes else [other.verdict])


def _others(real: Trial, trials: list[Trial]) -> list[dict[str, Any]]:
    unlike = [trial for trial in trials if trial.outcome != real.outcome]
    example = {trial.outcome: trial for trial in reversed(unlike)}
    counts = Counter(trial.outcome for trial in unlike).most_common()
    counts.sort(key=lambda item: not example[item[0]].problem)  # so that an error is never among the rest
    rest = counts[MOST_OTHERS - 1 :] if len(counts) > MOST_OTHERS else []
    others = [
        {"outcome": _change(real, example[outcome]), "share": times / len(trials)}
        | ({"example": problem} if (problem := example[outcome].problem) else {})
        for outcome, times in sorted(counts[: len(counts) - len(rest)], key=lambda item: -item[1])
    ]
    if rest:
        share = sum(times for _, times in rest) / len(trials)
        others.append({"outcome": f"{len(rest)} rarer outcomes", "share": share})
    return others


class _Tally:
    """What one entry gave so far: on resamples, and without each unit."""

    def __init__(self, simulation: Simulation) -> None:
        self.simulation = simulation
        self.units = sorted({unit for arm in simulation.arms for unit in simulation.data.units(arm)})
        self.trials: list[Trial] = []
        self.removals: dict[Unit, Trial] = {}

    def extend(self, size: int, resamples: int) -> None:
        """Add `size` resamples, and the same share of the removals."""
        simulation, data = self.simulation, self.simulation.data
        draws = simulation.draws(simulation.method.roster, len(self.trials), size, truths=size)
        self.trials += simulation.trials(data, draws)
        due = self.units[len(self.removals) : len(self.units) * len(self.trials) // resamples]
        self.removals |= {unit: simulation.trial(without(data, unit)) for unit in due}


def _summary(tally: _Tally) -> dict[str, Any]:
    simulation, trials = tally.simulation, tally.trials
    real, method = simulation.real, simulation.method

    def share(flags: Iterable[bool]) -> float:
        return sum(flags) / len(trials)

    agreement = share(trial.outcome == real.outcome for trial in trials)
    summary = {
        "agreement": agreement,
        "firm": agreement >= FIRM,
        "method": method.name,
        "resamples": len(trials),
    }
    if method.obstacle:
        summary["reason"] = method.obstacle
    if replaced := share(trial.replaced for trial in trials):
        summary["replaced"] = replaced
    if any(trial.verdict == real.verdict and trial.found != real.found for trial in trials):
        summary["verdict_agreement"] = share(trial.verdict == real.verdict for trial in trials)
    return summary | {
        "others": _others(real, trials),
        "met": {
            result.criterion.name: share(trial.states[i] == "met" for trial in trials)
            for i, result in enumerate(simulation.results)
        },
        "deciding": [
            {"unit": unit, "outcome": _change(real, trial)}
            for unit, trial in tally.removals.items()
            if trial.outcome != real.outcome
        ],
    }


def firmness_of(
    score: Score,
    names: Iterable[str] | None = None,
    resamples: int = RESAMPLES,
    *,
    progress: type[Progress] = Progress,
) -> dict[str, dict[str, Any]]:
    """For each entry with a verdict, or those named: its firmness, as plain data that a record stores."""
    roster = roster_of(score)
    outcomes = {
        name: score.judgements[name].outcome for name in (score.judgements if names is None else names)
    }
    found: dict[str, dict[str, Any]] = {name: {} for name, outcome in outcomes.items() if outcome.reached}
    tallies = {}
    with quietly():
        for name in found:
            try:
                tallies[name] = _Tally(Simulation(score, name, roster))
            except TooFew as reason:
                found[name] = {"agreement": None, "firm": False, "reason": str(reason)}
        # Entries take turns, so that the pace of the first steps is a guide to the rest.
        steps = list(product(range(0, resamples, BATCH), tallies))
        with progress(f"firmness of {score.study.name}", steps, "step") as meter:
            for start, name in steps:
                tallies[name].extend(min(BATCH, resamples - start), resamples)
                meter.finish((start, name), "one core")
    found |= {name: _summary(tally) for name, tally in tallies.items()}
    for name, firmness in found.items():
        smallest = min(len(roster.kept[arm]) for arm in outcomes[name].arms)
        firmness["allowed"] = allowed(outcomes[name], smallest)
    return found
