"""Simulated experiments, as arrays that a rule reads in place of the stored runs."""

from collections.abc import Callable, Iterator, Sequence
from enum import Enum
from functools import cache
from itertools import compress

import numpy as np

from ..errors import Incomplete, RuleError
from ..rules.arrays import Arrays, Level, Panel, Query, Relay
from .axes import Axes
from .draws import Draws
from .roster import Roster, Units
from .simulated import levels_of_drawn


class Method(Enum):
    """How an entry's new units are made."""

    PREDICTIVE = "predictive"
    """From the normal predictive distribution, in the columns whose kind allows it."""
    BOOTSTRAP = "bootstrap"
    """They are real units, taken whole."""
    BY_NAME = "bootstrap by name"
    """They also keep their real names, in place of their slots'."""


class Experiments:
    """A batch of experiments, drawn from the runs of `base`. Nothing is made until a rule asks for it."""

    def __init__(
        self,
        base: Arrays,
        axes: Axes,
        draws: Draws,
        method: Method,
        pseudo_runs: Callable[[Query], np.ndarray | None] = lambda query: None,
    ) -> None:
        self.base, self.axes, self.draws, self.method = base, axes, draws, method
        self.pseudo_runs = cache(pseudo_runs)
        self.is_whole = cache(self._is_whole)

    def __iter__(self) -> Iterator[Arrays]:
        return (_Experiment(self, index) for index in range(self.draws.size))

    def _is_whole(self, query: Query, roster: Roster) -> bool:
        return self.method is not Method.PREDICTIVE or bool(self.axes.why_whole(query, roster))

    def present(self, arm: str, index: int) -> np.ndarray | slice:
        """Which of an arm's slots hold a run that is not excluded."""
        seeds = self.axes.seeds
        if len(seeds.kept[arm]) == len(seeds.made[arm]):
            return slice(None)
        present = self.draws.picks(seeds, arm)[index] >= 0
        if not present.any():
            raise Incomplete(f"the exclusion rules leave no run of {arm}")
        return present

    def predicted(self, query: Query, real: np.ndarray, roster: Roster, index: int) -> np.ndarray:
        """New units from `real`, whose first axis is the units of `roster`."""
        flat = real.reshape(len(real), -1)
        # Weights add up to 1. Taken from the first unit, a value that all units share stays exact.
        new = flat[0] + self.draws.weights(roster, query.arm)[index] @ (flat - flat[0])
        new = new.reshape(-1, *real.shape[1:])
        # A claim over levels averages many cells, and a cut to each would move that mean.
        return new if query.over else self.axes.within_range(query, new)

    def drawn(self, query: Query, real: np.ndarray, roster: Roster, index: int) -> np.ndarray:
        """One experiment's (slot, ...), with any value in a slot that drew an excluded run."""
        if self.is_whole(query, roster):
            return real[self.draws.picks(roster, query.arm)[index]]
        return self.predicted(query, real, roster, index)


class _Experiment(Relay):
    def __init__(self, batch: Experiments, index: int) -> None:
        super().__init__(batch.base)
        self._batch, self._index, self._seeds = batch, index, batch.axes.seeds

    def _present(self, by_slot: np.ndarray, arm: str) -> np.ndarray:
        return by_slot[self._batch.present(arm, self._index)]

    def _picks(self, arm: str) -> np.ndarray:
        return self._present(self._batch.draws.picks(self._seeds, arm)[self._index], arm)

    def _with_pseudo_runs(self, query: Query, values: np.ndarray, sizes: np.ndarray | int = 1) -> np.ndarray:
        if (shifts := self._batch.pseudo_runs(query)) is None:
            return values
        shift = shifts[self._index].repeat(sizes).reshape(-1, *[1] * (values.ndim - 1))
        return self._batch.axes.within_range(query, values + shift)

    def units(self, arm: str) -> Units:
        real = self.base.units(arm)  # refuses an arm that the set lacks
        if self._batch.method is Method.BY_NAME:
            return tuple(map(real.__getitem__, self._picks(arm).tolist()))
        slots, present = self._seeds.slots[arm], self._batch.present(arm, self._index)
        return slots if isinstance(present, slice) else tuple(compress(slots, present))

    def values(self, query: Query) -> np.ndarray:
        values = self._batch.drawn(query, self.base.values(query), self._seeds, self._index)
        return self._present(self._with_pseudo_runs(query, values), query.arm)

    def rows(self, query: Query) -> Sequence[np.ndarray]:
        if self._batch.method is Method.PREDICTIVE:
            raise RuleError("only whole runs have rows")
        rows = list(map(self.base.rows(query).__getitem__, self._picks(query.arm).tolist()))
        if (shifts := self._batch.pseudo_runs(query)) is not None:
            for place, shift in enumerate(self._present(shifts[self._index], query.arm)):
                rows[place] = self._batch.axes.within_range(query, rows[place] + shift)
        return rows

    def levels(self, query: Query) -> tuple[Level, ...]:
        if self._batch.method is Method.PREDICTIVE:
            return self.base.levels(query)
        return levels_of_drawn(self._batch.axes.data, query, self._picks(query.arm))

    def panel(self, query: Query) -> Panel:
        batch, panel = self._batch, self._with_new_levels(query, self.base.panel(query))
        if not (query.over and query.over.seeds):
            return panel
        values = self._present(batch.drawn(query, panel.values, self._seeds, self._index), query.arm)
        trials = panel.trials if batch.is_whole(query, self._seeds) else 0
        return panel._replace(values=values, seeds=self.units(query.arm), trials=trials)

    def _with_new_levels(self, query: Query, real: Panel) -> Panel:
        batch, roster = self._batch, self._batch.axes.roster(query)
        slots = roster.slots[query.arm]
        if batch.method is Method.BY_NAME or (query.over and query.over.clusters):
            panel = real.take(batch.draws.picks(roster, query.arm)[self._index])._replace(clusters=slots)
        else:
            values = batch.drawn(query, real.values.swapaxes(0, 1), roster, self._index).swapaxes(0, 1)
            trials = real.trials if batch.is_whole(query, roster) else 0
            panel = Panel(values, real.seeds, slots, slots, np.ones(len(slots), int), trials, real.uneven)
        by_level = self._with_pseudo_runs(query, panel.values.swapaxes(0, 1), panel.sizes)
        return panel._replace(values=by_level.swapaxes(0, 1))
