"""From a pilot: the chance of each outcome of an experiment that is yet to be run."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from typing import Any, NamedTuple

from ..errors import PreregError, suggest
from ..plan.schema import CONFIRMATORY, StudyPlan
from ..progress import Progress
from ..project import trust
from ..scoring.verdicts import Score
from .axes import Axes
from .draws import Draws
from .effects import Effect, Stated
from .estimates import Event, Tally, fewest, interval
from .false_passes import false_passes_of
from .roster import evenly
from .shifts import gaps_in, shifted
from .simulation import FEWEST, Repeat, Simulation, TooFew, quietly, require
from .stopping import Stopping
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


class Replays(NamedTuple):
    """The same experiments, made in full and stopped by the study's looks."""

    in_full: list[Repeat]
    stopped: list[Repeat]
    expected_runs: float
    most_runs: int


def _all_met(trial: Repeat) -> bool:
    return trial.all_met


def _gives(verdict: str) -> Event:
    return lambda trial: trial.verdict == verdict


def _meets(criterion: int) -> Event:
    return lambda trial: trial.states[criterion] == "met"


class _Forecast:
    """An entry in experiments of any size.

    Each public method is a task of its own, which a worker can do without the others: `chances`, `doubts` and
    `replays` for a size, and `needed` for each thing that the entry varies. `design` puts the first three
    together.
    """

    def __init__(self, simulation: Simulation, plan: StudyPlan, effects: Sequence[Effect]) -> None:
        self.simulation, self.stated = simulation, Stated(simulation, effects)
        self._plan, axes, grid = plan, simulation.axes, simulation.data.plan.grid
        self._unit, self._seeds = plan.unit_name, plan.units_of(CONFIRMATORY)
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
            require(f"the pairing of {arm}", len(shared), self._unit)

    def _planned(self, noun: str) -> set[int]:
        if noun in self._levels:
            return {self._levels[noun]}
        return {len(self._seeds[arm]) for arm in self.simulation.seeded_arms}

    def _axes(self, size: Size) -> Axes:
        axes, seeds, levels = self.simulation.axes, self._seeds, dict(self._levels)
        if size and size[0] in levels:
            levels[size[0]] = size[1]
        elif size:
            seeds = dict(evenly(seeds, size[1]))
        as_in_the_pilot = {
            key
            for key, query in self.simulation.keys.items()
            if levels[key] == len(axes.data.panel(query).sizes)
        }
        sizes = {key: number for key, number in levels.items() if key not in as_in_the_pilot}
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

    def _tally(self, size: Size) -> Tally:
        return Tally(partial(self._simulate, self._axes(size)))

    def chances(self, size: Size) -> tuple[list[Repeat], list[dict[str, str]]]:
        """Trials under the pilot's own truth and, for the plan's size, the criteria that are stuck."""
        tally = self._tally(size)
        tally.settle(lambda: [_all_met, *map(_gives, {trial.verdict for trial in tally.trials})])
        return tally.trials, [] if size else list(self._stuck(tally.trials))

    def doubts(self, size: Size) -> list[list[Repeat]]:
        """Trials under each of the other truths that the pilot leaves plausible."""
        axes, trials = self._axes(size), list[Repeat]()
        step = UNDER_EACH * (1 if self.stated.reaching else 20)  # a stated effect is fitted to each truth
        for start in range(0, TRUTHS * UNDER_EACH, step):
            trials += self._simulate(axes, Draws(start, step, each=UNDER_EACH))
        return [trials[start : start + UNDER_EACH] for start in range(0, len(trials), UNDER_EACH)]

    def replays(self, size: Size) -> Replays | None:
        axes = self._axes(size)
        if not (stopping := Stopping.of(self.simulation, self._plan, axes.seeds.slots)):
            return None
        experiments = partial(self.stated.experiments, axes, Draws(0, REPLAYS, each=0))
        stopped = self.simulation.trials(experiments, stopping.trial)
        runs = sum(stopping.runs(trial.look) for trial in stopped) / REPLAYS
        return Replays(self.simulation.trials(experiments), stopped, runs, stopping.runs(None))

    def design(
        self, size: Size, trials: list[Repeat], doubts: list[list[Repeat]], replays: Replays | None
    ) -> dict[str, Any]:
        def estimate(event: Event) -> dict[str, Any]:
            chance = sum(map(event, trials)) / len(trials)
            if replays:
                change = sum(map(event, replays.stopped)) - sum(map(event, replays.in_full))
                chance = min(max(chance + change / REPLAYS, 0.0), 1.0)
            return {"chance": chance, "interval": interval(doubts, event, chance)}

        seen = {trial.verdict: trial.problem for batch in [*doubts, trials] for trial in reversed(batch)}
        outcomes: list[dict[str, Any]] = [
            {"outcome": verdict, **estimate(_gives(verdict))} | ({"example": problem} if problem else {})
            for verdict, problem in sorted(seen.items())
        ]
        units = {arm: len(self._seeds[arm]) for arm in self.simulation.arms}
        levels = dict(self._levels)
        if size and size[0] in levels:
            levels[size[0]] = size[1]
        elif size:
            units = dict.fromkeys(units, size[1])
        design = {
            "planned": size is None,
            "units": units,
            "experiments": len(trials),
            "replaced": sum(trial.replaced for trial in trials) / len(trials),
            "all_met": estimate(_all_met),
            "outcomes": sorted(outcomes, key=lambda outcome: -outcome["chance"]),
        }
        if replays:
            design["runs"] = {"expected": replays.expected_runs, "most": replays.most_runs}
        return design | {"levels": levels} if levels else design

    def needed(self, noun: str, chance: float) -> dict[str, Any]:
        """The fewest of `noun` with which all criteria are met that often."""
        most = max(MOST_NEEDED, 4 * max(self._planned(noun)))
        units = fewest(lambda size: self._tally((noun, size)).against(_all_met, chance), chance, FEWEST, most)
        return {"chance": chance, "units": units, "searched": most, "of": noun}

    def _shifted_states(self, criterion: int) -> Iterator[str]:
        simulation, pilot = self.simulation, self.simulation.data
        # Simulated runs, not the pilot's: a rank test that five seeds can pass may be out of reach for three.
        for seed, runs in enumerate(simulation.experiments(pilot, self._axes(None), Draws(0, 3, each=0))):
            result = simulation.evaluate(runs)[criterion]
            gaps = list(gaps_in(result))
            for arrays in shifted(runs, pilot, simulation.read[result.criterion], gaps, seed):
                yield simulation.evaluate(arrays)[criterion].state

    def _stuck(self, trials: list[Repeat]) -> Iterator[dict[str, str]]:
        """The criteria that were never met, or never missed, under any shift."""
        for i, result in enumerate(self.simulation.results):
            unseen = {"met": "pass", "missed": "fail"}
            for state in chain((trial.states[i] for trial in trials), self._shifted_states(i)):
                unseen.pop(state, None)
                if not unseen:
                    break
            yield from ({"criterion": result.criterion.name, "cannot": what} for what in unseen.values())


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
    axes_of = cache(Axes.of)
    for name in score.judgements if names is None else names:
        if name not in score.judgements:
            raise PreregError(f"{score.study.name} has no entry {name!r}. {suggest(name, score.judgements)}")
        judgement = score.judgements[name]
        found[name] = {"designs": [], "reason": judgement.outcome.reason}
        if judgement.outcome.reached:
            try:
                with quietly():
                    simulation = Simulation(score.rules, name, judgement.data, axes_of(judgement.data))
                    forecasts[name] = _Forecast(simulation, score.study.plan, effects)
            except TooFew as reason:
                found[name]["reason"] = str(reason)
    asked = {score.study.plan.unit_name: list(sizes)}
    for key, number in levels:
        asked.setdefault(key, []).append(number)
    _refuse_what_changes_nothing(list(forecasts.values()), effects, asked)

    tasks: dict[tuple[Any, ...], Callable[[], Any]] = {}
    # Entries that read the most take the longest, and go first so that no core waits at the end.
    for name in sorted(forecasts, key=lambda name: -len(forecasts[name].simulation.queries)):
        forecast = forecasts[name]
        for noun in forecast.simulation.varied:
            tasks[name, "needed", noun] = partial(forecast.needed, noun, chance)
        for size in forecast.sizes(asked):
            if score.study.plan.looks:
                tasks[name, "replays", size] = partial(forecast.replays, size)
            tasks[name, "chances", size] = partial(forecast.chances, size)
            tasks[name, "doubts", size] = partial(forecast.doubts, size)
    done = {}
    with progress(f"power of {score.study.name}", tasks, "step") as meter:
        for task, result in spread(tasks, jobs):
            done[task] = result
            meter.finish(task, "this machine")

    for name, forecast in forecasts.items():
        varied = forecast.simulation.varied
        needs = [done[name, "needed", noun] for noun in varied]
        found[name] = {
            "effects": list(map(str, forecast.stated.reaching)),
            "designs": [
                forecast.design(
                    size,
                    done[name, "chances", size][0],
                    done[name, "doubts", size],
                    done.get((name, "replays", size)),
                )
                for size in forecast.sizes(asked)
            ],
            "needed": needs[0],
            "warnings": done[name, "chances", None][1],
        } | forecast.simulation.remarks
        if needs[1:]:
            found[name]["also_needed"] = needs[1:]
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
