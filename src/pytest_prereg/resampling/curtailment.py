"""Whether the runs that a look still lacks could change an entry's outcome: stochastic curtailment.

`settling` answers that for a real look. `Stopping` replays a study's looks on simulated experiments.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property, partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from ..errors import Incomplete
from ..plan.schema import CONFIRMATORY, StudyPlan, combinations
from ..rules.arrays import Arrays, Level, Panel, Query, Relay
from ..rules.data import Data
from ..rules.rulebook import Rulebook
from .draws import Draws
from .experiments import Experiments, Method, Picked
from .roster import ByArm, Roster, Units
from .simulation import EXTREMES, Repeat, Simulation, TooFew, quietly, require

COMPLETIONS, BATCH, CLEAR = 1024, 64, 3
"""Completions stop early once their agreement lies `CLEAR` standard errors from what settles an entry."""
FEW = 10
"""So few units, drawn whole, understate how far a new one can lie."""
FEWEST_REPLAYED, MOST_REPLAYED, DISSENT = 32, 320, 1.6
"""A replayed look takes enough completions that `DISSENT` of them would disagree at the threshold."""
ROUNDS = 8
"""Experiments take turns among so many sets of completions, so that the luck of one set decides little."""


class Settling(NamedTuple):
    agreement: float | None
    """The share of completed experiments that have the present outcome.

    None if there is no sound way to tell.
    """
    reason: str
    """Why there is none."""
    arms: frozenset[str]
    """Those that any completion read."""
    settled: bool = False


class _Completed(Relay):
    """The runs of `base`, followed by those of one experiment of `batch`. Levels stay the real ones."""

    def __init__(self, base: Arrays, batch: Experiments, new: Arrays, index: int) -> None:
        super().__init__(base)
        self._batch, self._new, self._index = batch, new, index

    def _grows(self, arm: str) -> bool:
        if not self._batch.axes.seeds.slots.get(arm):
            return False
        with suppress(Incomplete):  # every missing run may turn out to be excluded
            self._batch.present(arm, self._index)
            return True
        return False

    def units(self, arm: str) -> Units:
        units = self.base.units(arm)
        return units + self._new.units(arm) if self._grows(arm) else units

    def values(self, query: Query) -> np.ndarray:
        values = self.base.values(query)
        return np.concatenate([values, self._new.values(query)]) if self._grows(query.arm) else values

    def rows(self, query: Query) -> Sequence[np.ndarray]:
        rows = self.base.rows(query)
        return (*rows, *self._new.rows(query)) if self._grows(query.arm) else rows

    def panel(self, query: Query) -> Panel:
        panel, batch = self.base.panel(query), self._batch
        if not self._grows(query.arm):
            return panel
        assert query.over
        by_seed = self.base.panel(query._replace(over=query.over._replace(seeds=True))).values
        # A claim over levels sees the seeds through their means, so predicted ones serve any rule.
        new = batch.predicted(query, by_seed, batch.axes.seeds, self._index)
        new = new[batch.present(query.arm, self._index)]
        if query.over.seeds:
            values = np.concatenate([by_seed, new])
            return panel._replace(
                values=values, seeds=self.units(query.arm), trials=0 if new.var() else panel.trials
            )
        share = len(new) / (len(new) + len(by_seed))
        values = panel.values + share * (new.mean(axis=0) - panel.values)
        return panel._replace(values=values, trials=round(panel.trials / (1 - share)))


class Curtailment:
    """An entry at one look: the units that it has `made` and `kept`, of those that are `planned`.

    `completions` keeps the runs that it is given and adds the missing ones, each time under another truth
    that those runs leave plausible. The new runs are made as for firmness, by the method that `simulation`
    chose. The same draws serve any runs with these units, so power can replay a look on each of its
    experiments.
    """

    def __init__(self, simulation: Simulation, made: ByArm, kept: ByArm, planned: ByArm) -> None:
        self._simulation, self._kept = simulation, kept
        missing = {arm: tuple(sorted(set(planned.get(arm, ())) - set(made[arm]))) for arm in made}
        # A pair can only be added where both arms still lack a run.
        paired = frozenset(arm for arm in simulation.axes.seeds.paired if missing.get(arm))
        roster = replace(
            Roster.repeating("", made, kept), paired=paired, copies=simulation.axes.seeds.copies
        ).resized(missing)
        self._axes = replace(simulation.axes, seeds=roster)
        self._growing = [arm for arm in simulation.arms if missing.get(arm)]
        self._draws = cache(partial(Draws, each=1))

    @cached_property
    def obstacle(self) -> str | None:
        """Why the missing runs cannot be simulated soundly."""
        simulation = self._simulation
        unit = simulation.data.plan.unit_name
        try:
            for arm in self._growing:
                require(arm, len(self._kept[arm]), unit)
        except TooFew as reason:
            return str(reason)
        if simulation.method is Method.BY_NAME and self._growing and simulation.seeded_arms:
            return simulation.reason
        for query in simulation.queries:
            if query.arm not in self._growing or query.over or self._axes.is_flag(query):
                continue
            why = simulation.reason or self._axes.why_whole(query, self._axes.seeds)
            if why and why != EXTREMES and len(self._kept[query.arm]) <= FEW:
                return f"{why}, so its runs are drawn whole, and that takes over {FEW} {unit}s"
        return None

    def completions(self, runs: Arrays, start: int, size: int) -> Iterator[Repeat]:
        """How the entry comes out on `runs` once they are completed."""
        batch = self._simulation.experiments(runs, self._axes, self._draws(start, size))
        for index, new in enumerate(batch):
            # An error on predicted runs counts against settling, since whole runs would agree too readily.
            yield self._simulation.trial(_Completed(runs, batch, new, index), at_a_look=True)

    def threshold(self, plan: StudyPlan, now: Repeat) -> float:
        """The agreement that settles the entry with this outcome.

        A criterion that is met, or an option that is taken, is something that readers will act on. Only
        giving up on the whole entry may be less sure.
        """
        acted_on = "met" in now.states or self._simulation.entry.kind == "decision"
        return plan.settle.met if acted_on else plan.settle.missed


def settling(rules: Rulebook, name: str, data: Data, full: StudyPlan) -> Settling:
    """How often an entry, which has a verdict on `data`, keeps its outcome at the size of `full`."""
    with quietly():
        try:
            simulation = Simulation(rules, name, data)
        except TooFew as reason:
            return Settling(None, str(reason), frozenset(full.arms))
        seeds = simulation.axes.seeds
        look = Curtailment(simulation, seeds.made, seeds.kept, full.units_of(CONFIRMATORY))
        if look.obstacle:
            return Settling(None, look.obstacle, frozenset(full.arms))
        now, trials = simulation.trial(data, at_a_look=True), list[Repeat]()
        goal = look.threshold(full, now)
        for start in range(0, COMPLETIONS, BATCH):
            trials += look.completions(data, start, BATCH)
            agreement = sum(trial.outcome == now.outcome for trial in trials) / len(trials)
            if abs(agreement - goal) > CLEAR * math.sqrt(goal * (1 - goal) / len(trials)):
                break
    read = frozenset(simulation.arms).union(*(trial.arms for trial in trials))
    return Settling(agreement, "", read, agreement >= goal)


class _AtLook(Picked):
    """A simulated experiment's first runs."""

    def levels(self, query: Query) -> tuple[Level, ...]:
        return self.base.levels(query)


class Stopping:
    """The stopping rule of one entry, for experiments with the seeds `planned`.

    `trial` goes through the looks of one full experiment, and gives the outcome at the first that settles. A
    real look takes up to a thousand completions. A replay takes a few dozen, and keeps the method that the
    real runs gave, so it is a close copy of the rule that costs about a hundred calls of the entry.
    """

    def __init__(self, simulation: Simulation, plan: StudyPlan, planned: ByArm) -> None:
        self._simulation, self._plan = simulation, plan
        self._planned = {arm: planned[arm] for arm in simulation.arms}
        full = max(map(len, self._planned.values()))
        self._looks = [size for size in plan.looks if size < full]
        self._curtailments: dict[tuple[int, tuple[Units, ...]], Curtailment] = {}
        self._turn = 0

    def runs(self, look: int | None) -> int:
        """How many runs of the entry's arms have been made by a look, or by the end."""
        levels = len(combinations(self._simulation.data.plan.grid_of(CONFIRMATORY)))
        return levels * sum(len(units[:look]) for units in self._planned.values())

    def _settles(self, curtailment: Curtailment, runs: Arrays, now: Repeat) -> bool:
        room = 1 - curtailment.threshold(self._plan, now)
        size = min(max(math.ceil(DISSENT / max(room, 1e-9)), FEWEST_REPLAYED), MOST_REPLAYED)
        trials = curtailment.completions(runs, self._turn % ROUNDS * MOST_REPLAYED, size)
        dissent = accumulate(trial.outcome != now.outcome for trial in trials)
        return all(so_far <= room * size for so_far in dissent)

    def _at(self, experiment: Arrays, look: int) -> tuple[Curtailment, Arrays]:
        made = {arm: units[:look] for arm, units in self._planned.items()}
        kept = {arm: tuple(unit for unit in experiment.units(arm) if unit in made[arm]) for arm in made}
        if (name := (look, tuple(kept.values()))) not in self._curtailments:
            self._curtailments[name] = Curtailment(self._simulation, made, kept, self._planned)
        return self._curtailments[name], _AtLook(experiment, lambda arm: np.arange(len(kept.get(arm, ()))))

    def trial(self, experiment: Arrays) -> Repeat:
        self._turn += 1
        for look in self._looks:
            try:
                curtailment, runs = self._at(experiment, look)
            except Incomplete:  # the exclusion rules leave no run of an arm
                break
            if curtailment.obstacle:
                continue
            now = self._simulation.trial(runs, at_a_look=True)
            if not now.problem and self._settles(curtailment, runs, now):
                return now._replace(look=look)
        return self._simulation.trial(experiment)
