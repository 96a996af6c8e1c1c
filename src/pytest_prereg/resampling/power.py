"""From a pilot: the chance of each outcome of an experiment that is yet to be run."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from ..errors import PreregError, suggest
from ..plan.schema import CONFIRMATORY
from ..progress import Progress
from ..scoring.verdicts import Score
from .effects import Effect, Stated
from .roster import ByArm, evenly
from .shifts import gaps_in, shifted
from .simulation import FEWEST, Simulation, TooFew, Trial, quietly, roster_of

BATCH = 25
PRECISION = 0.008
LEAST, MOST = 200, 4000
"""Experiments are added, `LEAST` at a time, until each chance has a standard error of `PRECISION` at most."""
TRUTHS = 100
LEVEL = 0.8
"""An interval holds the chance under this share of `TRUTHS` truths that the pilot leaves plausible."""
ROUND_SIZES = (3, 5, 10, 20, 50, 100, 200, 500, 1000)
MOST_NEEDED = 200


def _error(hits: int, total: int) -> float:
    """The standard error of a share, which is not zero just because a few draws all agree."""
    share = (hits + 1) / (total + 2)
    return (share * (1 - share) / total) ** 0.5


def _interval(shares: np.ndarray, chance: float) -> list[float]:
    """The middle of the chances under the truths, less the scatter that comes of few experiments for each."""
    scatter = (shares * (1 - shares)).mean() / (BATCH - 1)
    keep = np.sqrt(max(0.0, 1 - scatter / shares.var(ddof=1))) if shares.var() else 0.0
    low, high = np.quantile(
        shares.mean() + keep * (shares - shares.mean()), [(1 - LEVEL) / 2, (1 + LEVEL) / 2]
    )
    return [min(float(low), chance), max(float(high), chance)]


class _Design:
    """An entry in experiments of one size."""

    def __init__(self, simulation: Simulation, stated: Stated, slots: ByArm) -> None:
        self.simulation, self.stated = simulation, stated
        self.roster = simulation.method.roster.resized(slots)
        self.trials: list[Trial] = []
        """At the pilot's own means and spreads."""
        self.doubted: list[list[Trial]] = []
        """Under each of the other truths."""

    def _batch(self, number: int, truths: int) -> list[Trial]:
        draws = self.simulation.draws(self.roster, number, BATCH, truths=truths)
        data = self.stated.applied(partial(draws.true_mean, whole=bool(self.simulation.method.obstacle)))
        return self.simulation.trials(data, draws)

    def _extend(self) -> None:
        for _ in range(LEAST // BATCH):
            self.trials += self._batch(len(self.trials), 0)

    def reaches(self, chance: float) -> bool:
        """Whether all criteria are met that often. It simulates no more than it takes to tell."""
        while True:
            hits, total = sum(trial.all_met for trial in self.trials), len(self.trials)
            if total and (
                (error := _error(hits, total)) <= PRECISION or abs(hits / total - chance) > 4 * error
            ):
                return hits / total >= chance
            self._extend()

    def _precise(self) -> bool:
        counts = [*Counter(t.verdict for t in self.trials).values(), sum(t.all_met for t in self.trials)]
        return bool(self.trials) and max(_error(hits, len(self.trials)) for hits in counts) <= PRECISION

    def step(self) -> None:
        """Do one of `TRUTHS` like parts of the work."""
        if len(self.doubted) % (TRUTHS * LEAST // MOST) == 0 and not self._precise():
            self._extend()
        self.doubted.append(self._batch(len(self.doubted), 1))

    def to_json(self) -> dict[str, Any]:
        doubted = self.doubted

        def estimate(counts: Callable[[Trial], bool]) -> dict[str, Any]:
            chance = sum(map(counts, self.trials)) / len(self.trials)
            shares = np.array([sum(map(counts, batch)) / BATCH for batch in doubted])
            return {"chance": chance, "interval": _interval(shares, chance)}

        seen = {
            trial.verdict: trial.problem for batch in [*doubted, self.trials] for trial in reversed(batch)
        }
        outcomes = [
            {"outcome": verdict, **estimate(partial(lambda verdict, t: t.verdict == verdict, verdict))}
            | ({"example": problem} if problem else {})
            for verdict, problem in sorted(seen.items())
        ]
        return {
            "units": {arm: len(self.roster.slots[arm]) for arm in self.simulation.arms},
            "experiments": len(self.trials),
            "replaced": sum(trial.replaced for trial in self.trials) / len(self.trials),
            "all_met": estimate(lambda trial: trial.all_met),
            "outcomes": sorted(outcomes, key=lambda outcome: -outcome["chance"]),
        }

    def _shifted_states(self, criterion: int) -> Iterator[str]:
        simulation, pilot = self.simulation, self.stated.data
        yield from (trial.states[criterion] for trial in self.trials)
        # Simulated runs, not the pilot's: a rank test that five seeds can pass may be out of reach for three.
        draws = simulation.draws(self.roster, 0, 3, truths=0)
        for seed, runs in enumerate(simulation.experiments(pilot, draws)):
            gaps = list(gaps_in(simulation.evaluate(runs)[criterion]))
            for arrays in shifted(runs, pilot, simulation.method.read[criterion], gaps, seed):
                yield simulation.trial(arrays).states[criterion]

    def stuck(self) -> Iterator[dict[str, str]]:
        """The criteria that were never met, or never missed, under any shift."""
        for i, result in enumerate(self.simulation.results):
            unseen = {"met": "pass", "missed": "fail"}
            for state in self._shifted_states(i):
                unseen.pop(state, None)
                if not unseen:
                    break
            yield from ({"criterion": result.criterion.name, "cannot": what} for what in unseen.values())


class _Forecast:
    """An entry in experiments of any size."""

    def __init__(self, simulation: Simulation, stated: Stated, planned: ByArm) -> None:
        self.simulation, self.stated, self.planned = simulation, stated, planned
        self.as_planned = _Design(simulation, stated, planned)
        self.planned_sizes = {len(planned[arm]) for arm in simulation.arms}
        self.most = max(MOST_NEEDED, 4 * max(self.planned_sizes))
        self._designs: dict[int, _Design] = {}
        roster = self.as_planned.roster
        for arm in simulation.arms:
            shared = set(roster.groups[arm][0].donors) & set(roster.kept[arm])
            simulation.require(f"the pairing of {arm}", len(shared))

    def at(self, size: int) -> _Design:
        if self.planned_sizes == {size}:
            return self.as_planned
        if size not in self._designs:
            self._designs[size] = _Design(self.simulation, self.stated, evenly(self.planned, size))
        return self._designs[size]

    def other_sizes(self, asked: Sequence[int]) -> list[int]:
        """Those asked for, or else the next two round numbers well above the plan's."""
        usual = [size for size in ROUND_SIZES if size >= 1.5 * max(self.planned_sizes)][:2]
        return [size for size in sorted(set(asked)) or usual if self.planned_sizes != {size}]

    def needed(self, chance: float) -> int | None:
        """The fewest units an arm with which all criteria are met that often."""
        low, high = FEWEST - 1, FEWEST
        while not self.at(high).reaches(chance):
            if high == self.most:
                return None
            low, high = high, min(self.most, max(high + 1, high * 3 // 2))
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if self.at(middle).reaches(chance) else (middle, high)
        return high


def power_of(
    score: Score,
    names: Iterable[str] | None = None,
    *,
    effects: Sequence[Effect] = (),
    sizes: Sequence[int] = (),
    chance: float = 0.8,
    progress: type[Progress] = Progress,
) -> dict[str, dict[str, Any]]:
    """For each entry, or those named: its chances in the planned experiment, going by the runs of `score`."""
    roster, plan = roster_of(score), score.study.plan
    stated, planned = Stated(next(iter(score.judgements.values())).data, effects), plan.units_of(CONFIRMATORY)
    found: dict[str, dict[str, Any]] = {}
    forecasts = {}
    with quietly():
        for name in score.judgements if names is None else names:
            if name not in score.judgements:
                raise PreregError(
                    f"{score.study.name} has no entry {name!r}. {suggest(name, score.judgements)}"
                )
            if not (outcome := score.judgements[name].outcome).reached:
                found[name] = {"designs": [], "reason": outcome.reason}
                continue
            try:
                forecasts[name] = _Forecast(simulation := Simulation(score, name, roster), stated, planned)
            except TooFew as reason:
                found[name] = {"designs": [], "reason": str(reason)}
                continue
            method = simulation.method
            found[name] = {"method": method.name} | ({"reason": method.obstacle} if method.obstacle else {})
            found[name] |= {"effects": list(map(str, stated.reaching(method.queries)))}
        reached = {effect for name in forecasts for effect in found[name]["effects"]}
        for effect in effects:
            if str(effect) not in reached:
                raise PreregError(
                    f"{effect} would change nothing: no rule here reads those values of {effect.arm}."
                )
        _fill(found, forecasts, sizes, chance, f"power of {score.study.name}", progress)
    return found


def _fill(
    found: dict[str, dict[str, Any]],
    forecasts: dict[str, _Forecast],
    sizes: Sequence[int],
    chance: float,
    title: str,
    progress: type[Progress],
) -> None:
    designs = {
        name: [forecast.as_planned, *map(forecast.at, forecast.other_sizes(sizes))]
        for name, forecast in forecasts.items()
    }
    with progress(title, range(TRUTHS + len(forecasts)), "step") as meter:
        for step in range(TRUTHS):
            for design in chain(*designs.values()):
                design.step()
            meter.finish(step, "one core")
        for step, (name, forecast) in enumerate(forecasts.items(), TRUTHS):
            found[name]["designs"] = [
                {"planned": d is forecast.as_planned} | d.to_json() for d in designs[name]
            ]
            found[name]["needed"] = {
                "chance": chance,
                "units": forecast.needed(chance),
                "searched": forecast.most,
            }
            found[name]["warnings"] = list(forecast.as_planned.stuck())
            meter.finish(step, "one core")
