"""Whether the runs that a look still lacks could change an entry's outcome: stochastic curtailment."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..errors import Incomplete
from ..plan.schema import CONFIRMATORY, StudyPlan
from ..rules.arrays import Arrays, Panel, Query
from ..rules.data import Data
from ..rules.rulebook import Rulebook
from .draws import Draws
from .experiments import Experiments, Method
from .roster import ByArm, Roster, Units
from .simulated import Relay
from .simulation import EXTREMES, Repeat, Simulation, TooFew, quietly, require

COMPLETIONS, BATCH, CLEAR = 1024, 64, 3
"""Completions stop early once their agreement lies `CLEAR` standard errors from what settles an entry."""
FEW = 10
"""So few units, drawn whole, understate how far a new one can lie."""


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
        self._draws: dict[tuple[int, int], Draws] = {}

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

    def completions(
        self, runs: Arrays, start: int, size: int, read: set[str] | None = None
    ) -> Iterator[Repeat]:
        """How the entry comes out on `runs` once they are completed.

        The arms that it reads are added to `read`.
        """
        simulation = self._simulation
        draws = self._draws.setdefault((start, size), Draws(start, size, each=1))
        batch = simulation.experiments(runs, self._axes, draws)
        for index, new in enumerate(batch):
            # An error on predicted runs counts against settling, since whole runs would agree too readily.
            yield simulation.at_a_look(_Completed(runs, batch, new, index), read)

    def agreement(self, runs: Arrays, now: Repeat, goal: float, read: set[str] | None = None) -> float:
        """The share of completions that come out as `now`. It is precise only where it is near `goal`."""
        agreed = 0
        for total in range(BATCH, COMPLETIONS + 1, BATCH):
            trials = self.completions(runs, total - BATCH, BATCH, read)
            agreed += sum(trial.outcome == now.outcome for trial in trials)
            if abs(agreed / total - goal) > CLEAR * math.sqrt(goal * (1 - goal) / total):
                break
        return agreed / total


def threshold(plan: StudyPlan, trial: Repeat) -> float:
    """The agreement that settles an entry with this outcome.

    A criterion that is met, or an option that is taken, is something that readers will act on. Only giving up
    on the whole entry may be less sure.
    """
    return plan.settle.met if "met" in trial.states or trial.decides else plan.settle.missed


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
        read, now = set(simulation.arms), simulation.at_a_look(data)
        goal = threshold(full, now)
        agreement = look.agreement(data, now, goal, read)
    return Settling(agreement, "", frozenset(read), agreement >= goal)
