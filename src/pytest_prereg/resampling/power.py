"""From a pilot: the chance of each outcome of an experiment that is yet to be run."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from ..errors import PreregError, suggest
from ..plan.schema import CONFIRMATORY, StudyPlan
from ..progress import Progress
from ..project import trust
from ..scoring.verdicts import Score
from .axes import Axes
from .curtailment import Stopping
from .draws import Draws
from .effects import Effect, Stated
from .estimates import Event, Tally, fewest, interval
from .experiments import Method
from .false_passes import false_passes_of
from .roster import ByArm, evenly
from .shifts import stuck
from .simulation import FEWEST, Repeat, Simulation, TooFew, quietly, require
from .workers import spread

TRUTHS, UNDER_EACH = 100, 6
"""An interval rests on so many truths, with so many experiments under each."""
REPLAYS = 256
"""Of a study's looks. They need only show where stopping early changes an outcome, which is rare."""
ROUND_SIZES = (3, 5, 10, 20, 50, 100, 200, 500, 1000)
MOST_NEEDED = 200
Size = tuple[str, int] | None
"""What is counted, such as seeds or questions, and how many of those. None is the plan's own size."""
Power = dict[str, Any]


def _all_met(trial: Repeat) -> bool:
    return trial.all_met


def _gives(verdict: str) -> Event:
    return lambda trial: trial.verdict == verdict


class _Forecast:
    """An entry in experiments of any size.

    A worker can do each of these without the others: `design` for a size, and `needed` for each thing that
    the entry varies.
    """

    def __init__(self, simulation: Simulation, plan: StudyPlan, effects: Sequence[Effect]) -> None:
        self.simulation, self.stated = simulation, Stated(simulation, effects)
        self._plan, axes, grid = plan, simulation.axes, simulation.data.plan.grid
        self._seeds = plan.units_of(CONFIRMATORY)
        self._levels = {}
        for key, query in simulation.keys.items():
            whole_factor = key in grid and key not in dict(query.where)
            levels = len(grid[key] if whole_factor else axes.roster(query).kept[query.arm])
            pilot = simulation.data.columns_of(query)
            if key not in grid and (rows := plan.outputs[pilot.table].rows):
                # The planned runs have more levels, each with as many rows as in the pilot.
                levels = max(FEWEST, round(levels * rows / pilot.rows_of_run.mean()))
            self._levels[key] = levels
        planned = self._axes(None).seeds
        for arm in simulation.seeded_arms:
            shared = set(planned.groups[arm][0].donors) & set(planned.kept[arm])
            require(f"the pairing of {arm}", len(shared), plan.unit_name)

    def _planned(self, noun: str) -> set[int]:
        if noun in self._levels:
            return {self._levels[noun]}
        return {len(self._seeds[arm]) for arm in self.simulation.seeded_arms}

    def _counts(self, size: Size) -> tuple[ByArm, dict[str, int]]:
        """Each arm's seeds or items, and the number of each key's levels."""
        if size is None:
            return self._seeds, self._levels
        noun, number = size
        if noun in self._levels:
            return self._seeds, self._levels | {noun: number}
        return evenly(self._seeds, number), self._levels

    def _axes(self, size: Size) -> Axes:
        axes, (seeds, levels) = self.simulation.axes, self._counts(size)
        piloted = {key: len(axes.data.panel(query).sizes) for key, query in self.simulation.keys.items()}
        sizes = {key: number for key, number in levels.items() if number != piloted[key]}
        return replace(axes, seeds=axes.seeds.resized(seeds), sizes=sizes)

    def sizes(self, asked: Mapping[str, Sequence[int]]) -> list[Size]:
        """The plan's size, and those asked for or else the next two round numbers well above the plan's."""
        varied, sizes = self.simulation.varied, list[Size]([None])
        for noun in varied:
            planned = self._planned(noun)
            numbers = sorted(set(asked.get(noun, ())))
            if not any(map(asked.get, varied)):
                numbers = [number for number in ROUND_SIZES if number >= 1.5 * max(planned)][:2]
            sizes += [(noun, number) for number in numbers if planned != {number}]
        return sizes

    def _simulate(self, axes: Axes, draws: Draws) -> list[Repeat]:
        return self.simulation.trials(partial(self.stated.experiments, axes, draws))

    def _doubts(self, axes: Axes) -> list[list[Repeat]]:
        """Trials under each of the other truths that the pilot leaves plausible."""
        trials: list[Repeat] = []
        step = UNDER_EACH * (1 if self.stated.reaching else 20)  # a stated effect is fitted to each truth
        for start in range(0, TRUTHS * UNDER_EACH, step):
            trials += self._simulate(axes, Draws(start, step, each=UNDER_EACH))
        return [trials[start : start + UNDER_EACH] for start in range(0, len(trials), UNDER_EACH)]

    def _replays(self, axes: Axes) -> tuple[list[Repeat], list[Repeat], dict[str, float] | None]:
        """The same experiments, made in full and stopped by the study's looks, and the runs that this takes.

        There are none without looks, or if the entry's experiments have no new seeds to stop among.
        """
        simulation = self.simulation
        averages_seeds = any(query.over and not query.over.seeds for query in simulation.queries)
        if not self._plan.looks or averages_seeds or simulation.method is Method.BY_NAME:
            return [], [], None
        stopping = Stopping(simulation, self._plan, axes.seeds.slots)
        experiments = partial(self.stated.experiments, axes, Draws(0, REPLAYS, each=0))
        stopped = simulation.trials(experiments, stopping.trial)
        expected = sum(stopping.runs(trial.look) for trial in stopped) / REPLAYS
        return simulation.trials(experiments), stopped, {"expected": expected, "most": stopping.runs(None)}

    def design(self, size: Size) -> tuple[dict[str, Any], list[dict[str, str]]]:
        """The chance of each outcome at one size and, if that is the plan's, the criteria that are stuck."""
        simulation, axes, (seeds, levels) = self.simulation, self._axes(size), self._counts(size)
        tally = Tally(partial(self._simulate, axes))
        tally.settle(lambda: [_all_met, *map(_gives, {trial.verdict for trial in tally.trials})])
        trials, doubts, (in_full, stopped, runs) = tally.trials, self._doubts(axes), self._replays(axes)

        def estimate(event: Event) -> dict[str, Any]:
            by_stopping = (sum(map(event, stopped)) - sum(map(event, in_full))) / REPLAYS
            chance = min(max(tally.share(event) + by_stopping, 0.0), 1.0)
            return {"chance": chance, "interval": interval(doubts, event, chance)}

        seen = {trial.verdict: trial.problem for batch in [*doubts, trials] for trial in reversed(batch)}
        outcomes: list[dict[str, Any]] = [
            {"outcome": verdict, **estimate(_gives(verdict))} | ({"example": problem} if problem else {})
            for verdict, problem in sorted(seen.items())
        ]
        design = {
            "planned": size is None,
            "units": {arm: len(seeds[arm]) for arm in simulation.arms},
            "experiments": len(trials),
            "replaced": tally.share(lambda trial: trial.replaced),
            "all_met": estimate(_all_met),
            "outcomes": sorted(outcomes, key=lambda outcome: -outcome["chance"]),
        }
        design |= {key: value for key, value in {"runs": runs, "levels": levels}.items() if value}
        # Simulated runs, not the pilot's: a rank test that five seeds can pass may be out of reach for three.
        few = list(simulation.experiments(simulation.data, axes, Draws(0, 3, each=0)))
        return design, [] if size else list(stuck(simulation, trials, few))

    def needed(self, noun: str, chance: float) -> dict[str, Any]:
        """The fewest of `noun` with which all criteria are met that often."""

        def chance_at(number: int) -> float:
            return Tally(partial(self._simulate, self._axes((noun, number)))).against(_all_met, chance)

        most = max(MOST_NEEDED, 4 * max(self._planned(noun)))
        units = fewest(chance_at, chance, FEWEST, most)
        return {"chance": chance, "units": units, "searched": most, "of": noun}


def power_of(
    score: Score,
    names: Iterable[str] | None = None,
    *,
    effects: Sequence[Effect] = (),
    sizes: Sequence[int] = (),
    levels: Sequence[tuple[str, int]] = (),
    chance: float = 0.8,
    progress: type[Progress] = Progress,
    jobs: int | None = None,
) -> dict[str, Power]:
    """For each entry, or those named: its chances in the planned experiment, going by the runs of `score`.

    `sizes` are further numbers of seeds to try, and `levels` further numbers of a key's levels or clusters.
    """
    trust.require("record --reason", score.faults)
    found: dict[str, Power] = {}
    forecasts = {}
    for name in score.judgements if names is None else names:
        if name not in score.judgements:
            raise PreregError(f"{score.study.name} has no entry {name!r}. {suggest(name, score.judgements)}")
        judgement = score.judgements[name]
        found[name] = {"designs": [], "reason": judgement.outcome.reason}
        if judgement.outcome.reached:
            try:
                with quietly():
                    simulation = Simulation(score.rules, name, judgement.data)
                    forecasts[name] = _Forecast(simulation, score.study.plan, effects)
            except TooFew as reason:
                found[name]["reason"] = str(reason)
    asked = {score.study.plan.unit_name: list(sizes)}
    for key, number in levels:
        asked.setdefault(key, []).append(number)
    _refuse_what_changes_nothing(list(forecasts.values()), effects, asked)

    tasks: dict[tuple[str, Size | str], Callable[[], Any]] = {}
    # Entries that read the most take the longest, and go first so that no core waits at the end.
    for name, forecast in sorted(forecasts.items(), key=lambda item: -len(item[1].simulation.queries)):
        tasks |= {(name, size): partial(forecast.design, size) for size in forecast.sizes(asked)}
        tasks |= {(name, noun): partial(forecast.needed, noun, chance) for noun in forecast.simulation.varied}
    done = {}
    with progress(f"power of {score.study.name}", tasks, "step") as meter:
        for task, result in spread(tasks, jobs):
            done[task] = result
            meter.finish(task, "this machine")

    for name, forecast in forecasts.items():
        needed, *also_needed = (done[name, noun] for noun in forecast.simulation.varied)
        found[name] = {
            "effects": list(map(str, forecast.stated.reaching)),
            "designs": [done[name, size][0] for size in forecast.sizes(asked)],
            "needed": needed,
            "warnings": done[name, None][1],
        } | forecast.simulation.remarks
        if also_needed:
            found[name]["also_needed"] = also_needed
    for name, measured in false_passes_of(score.study, found, progress=progress, jobs=jobs).items():
        found[name]["false_pass"] = measured
    return found


def _refuse_what_changes_nothing(
    forecasts: Sequence[_Forecast], effects: Sequence[Effect], asked: Mapping[str, Sequence[int]]
) -> None:
    for effect in effects:
        if not any(effect in forecast.stated.reaching for forecast in forecasts):
            raise PreregError(
                f"{effect} would change nothing: no rule here reads those values of {effect.arm}."
            )
    varied = dict.fromkeys(noun for forecast in forecasts for noun in forecast.simulation.varied)
    for noun, numbers in asked.items():
        if numbers and forecasts and noun not in varied:
            raise PreregError(
                f"no claim here is over {noun!r}, so its number would change nothing. {suggest(noun, varied)}"
            )
