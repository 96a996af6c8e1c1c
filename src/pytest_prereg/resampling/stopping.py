"""Replays a study's looks on simulated experiments, for the power of its real design."""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np

from ..errors import Incomplete
from ..plan.schema import CONFIRMATORY, StudyPlan, combinations
from ..rules.arrays import Arrays, Level, Query
from .curtailment import Curtailment, threshold
from .experiments import Method
from .roster import ByArm, Units
from .simulated import Picked
from .simulation import Repeat, Simulation

FEWEST_COMPLETIONS, MOST_COMPLETIONS = 32, 320
DISSENT = 1.6
"""A replayed look takes enough completions that this many would disagree at the threshold."""
ROUNDS = 8
"""Experiments take turns among so many sets of completions, so that the luck of one set decides little."""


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

    @classmethod
    def of(cls, simulation: Simulation, plan: StudyPlan, planned: ByArm) -> Self | None:
        """None without looks, and for an entry whose experiments have no new seeds to stop among."""
        by_name = simulation.method is Method.BY_NAME
        if not plan.looks or by_name or any(q.over and not q.over.seeds for q in simulation.queries):
            return None
        return cls(simulation, plan, planned)

    def runs(self, look: int | None) -> int:
        """How many runs of the entry's arms have been made by a look, or by the end."""
        levels = len(combinations(self._simulation.data.plan.grid_of(CONFIRMATORY)))
        return levels * sum(len(units[:look]) for units in self._planned.values())

    def _settles(self, curtailment: Curtailment, runs: Arrays, now: Repeat) -> bool:
        room = 1 - threshold(self._plan, now)
        size = min(max(math.ceil(DISSENT / max(room, 1e-9)), FEWEST_COMPLETIONS), MOST_COMPLETIONS)
        dissent = 0
        for trial in curtailment.completions(runs, self._turn % ROUNDS * MOST_COMPLETIONS, size):
            dissent += trial.outcome != now.outcome
            if dissent > room * size:
                return False
        return True

    def _at(self, experiment: Arrays, look: int) -> tuple[Curtailment, Arrays]:
        made = {arm: units[:look] for arm, units in self._planned.items()}
        kept = {arm: _among(experiment.units(arm), units) for arm, units in made.items()}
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
            now = self._simulation.at_a_look(runs)
            if not now.problem and self._settles(curtailment, runs, now):
                return now._replace(look=look)
        return self._simulation.trial(experiment)


def _among(units: Units, wanted: Sequence[object]) -> Units:
    return tuple(unit for unit in units if unit in wanted)
