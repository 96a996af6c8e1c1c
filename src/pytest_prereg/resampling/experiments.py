"""Simulated experiments, as arrays that a rule reads in place of the stored runs."""

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from functools import lru_cache
from itertools import compress
from typing import Any, cast

import numpy as np

from ..errors import Incomplete, RuleError
from ..rules.arrays import Arrays, Level, Panel, Query, Relay, table_of
from ..rules.columns import read_only
from ..rules.data import remembered
from .axes import Axes
from .draws import Draws
from .pseudo_runs import PseudoRun
from .roster import Roster, Units

BLOCK = 2**12
"""A query is answered for several experiments at once, as many as have about this many values together."""
_NO_BLOCK = (0, np.empty(0))
Which = int | slice
"""One of a batch's experiments, or several. An array for several has them as one more axis, the first."""


class Method(Enum):
    """How an entry's new units are made."""

    PREDICTIVE = "predictive"
    """From the normal predictive distribution, in the columns whose kind allows it."""
    BOOTSTRAP = "bootstrap"
    """They are real units, taken whole."""
    BY_NAME = "bootstrap by name"
    """They also keep their real names, in place of their slots'."""


@lru_cache(maxsize=256)
def levels_by_unit(arrays: Any, query: Query) -> list[set[Level]]:
    """What `levels` would give for each unit alone."""
    table = table_of(arrays.plan, query, keys=True, values=False)
    return [set(rows.tolist()) for rows in arrays.rows(query._replace(table=table))]


class Picked(Relay):
    """Some of the runs of `base`, under their own names. `places` gives an arm's indices."""

    def __init__(self, base: Arrays, places: Callable[[str], np.ndarray]) -> None:
        super().__init__(base)
        self._find = places

    def _places(self, arm: str) -> np.ndarray:
        if not (places := self._find(arm)).size:
            raise Incomplete(f"no run of {arm} is left")
        return places

    def units(self, arm: str) -> Units:
        return tuple(map(self.base.units(arm).__getitem__, self._places(arm).tolist()))

    def values(self, query: Query) -> np.ndarray:
        return self.base.values(query)[self._places(query.arm)]

    def rows(self, query: Query) -> Sequence[np.ndarray]:
        return tuple(map(self.base.rows(query).__getitem__, self._places(query.arm).tolist()))

    def levels(self, query: Query) -> tuple[Level, ...]:
        of_units = levels_by_unit(cast(Hashable, self.base), query)
        held = set().union(*(of_units[place] for place in set(self._places(query.arm).tolist())))
        return tuple(level for level in self.base.levels(query) if level in held)

    def panel(self, query: Query) -> Panel:
        panel = self.base.panel(query)
        if query.over and query.over.seeds:
            return panel._replace(values=panel.values[self._places(query.arm)], seeds=self.units(query.arm))
        return panel


@dataclass(eq=False)
class Experiments:
    """A batch of experiments, drawn from the runs of `base`. Nothing is made until a rule asks for it."""

    base: Arrays
    axes: Axes
    draws: Draws
    method: Method
    pseudo_runs: Mapping[Query, PseudoRun] | None = None
    """Those of the queries that are counted or ranked. With None, not even flags get any."""
    stated: Collection[tuple[str, str]] = ()
    """Each (arm, column) whose mean is taken as known, so that its flags need no pseudo-runs."""
    _answers: dict[Any, Any] = field(default_factory=dict, init=False)
    _blocks: dict[Query, tuple[int, np.ndarray]] = field(default_factory=dict, init=False)

    def __iter__(self) -> Iterator[Arrays]:
        return (_Experiment(self, index) for index in range(self.draws.size))

    def is_whole(self, query: Query, roster: Roster) -> bool:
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

    def predicted(self, query: Query, real: np.ndarray, roster: Roster, which: Which) -> np.ndarray:
        """New units from `real`, whose first axis is the units of `roster`."""
        flat = real.reshape(len(real), -1)
        # Weights add up to 1. Taken from the first unit, a value that all units share stays exact.
        new = flat[0] + self.draws.weights(roster, query.arm)[which] @ (flat - flat[0])
        new = new.reshape(new.shape[:-1] + real.shape[1:])
        # A claim over levels averages many cells, and a cut to each would move that mean.
        return new if query.over else self.axes.within_range(query, new)

    def drawn(self, query: Query, real: np.ndarray, roster: Roster, which: Which) -> np.ndarray:
        """A new unit for each slot, with any value in a slot that drew an excluded run."""
        if self.is_whole(query, roster):
            return real[self.draws.picks(roster, query.arm)[which]]
        return self.predicted(query, real, roster, which)

    @remembered
    def shifts(self, query: Query) -> np.ndarray | None:
        """(experiment, slot): how far each unit is moved, which is 0 unless it is a pseudo-run."""
        if self.pseudo_runs is None:
            return None
        roster, arm = self.axes.roster(query), query.arm
        if run := self.pseudo_runs.get(query):
            return np.array([run.shift, 0])[self.draws.pseudo_runs(roster, arm, run.seen, 1)]
        if (arm, query.column) in self.stated or not self.axes.is_flag(query):
            return None
        return np.array([-1, 1, 0])[self.draws.pseudo_runs(roster, arm, len(roster.kept[arm]), 2)]

    def with_pseudo_runs(
        self, query: Query, values: np.ndarray, which: Which, sizes: np.ndarray | int = 1
    ) -> np.ndarray:
        """`sizes` are those of the clusters, if a slot holds several of the values."""
        if (shifts := self.shifts(query)) is None:
            return values
        shift = shifts[which].repeat(sizes, axis=-1)
        shift = shift.reshape(shift.shape + (1,) * (values.ndim - shift.ndim))
        return self.axes.within_range(query, values + shift)

    def values(self, query: Query, index: int) -> np.ndarray:
        """One experiment's answer. To make it alone would cost more than most rules do with it."""
        first, block = self._blocks.get(query, _NO_BLOCK)
        if not first <= index < first + len(block):
            real, seeds = self.base.values(query), self.axes.seeds
            which = slice(index, index + 1 + BLOCK // (len(seeds.slots[query.arm]) * real[0].size))
            made = self.with_pseudo_runs(query, self.drawn(query, real, seeds, which), which)
            first, block = self._blocks[query] = index, read_only(made)
        return block[index - first, self.present(query.arm, index)]


class _Experiment(Relay):
    def __init__(self, batch: Experiments, index: int) -> None:
        super().__init__(batch.base)
        self._batch, self._index, self._seeds = batch, index, batch.axes.seeds

    def _present(self, by_slot: np.ndarray, arm: str) -> np.ndarray:
        return by_slot[self._batch.present(arm, self._index)]

    def _picks(self, arm: str) -> np.ndarray:
        return self._present(self._batch.draws.picks(self._seeds, arm)[self._index], arm)

    def units(self, arm: str) -> Units:
        if self._batch.method is Method.BY_NAME:
            return Picked(self.base, self._picks).units(arm)
        self.base.units(arm)  # refuses an arm that the set lacks
        slots, present = self._seeds.slots[arm], self._batch.present(arm, self._index)
        return slots if isinstance(present, slice) else tuple(compress(slots, present))

    def values(self, query: Query) -> np.ndarray:
        return self._batch.values(query, self._index)

    def rows(self, query: Query) -> Sequence[np.ndarray]:
        if self._batch.method is Method.PREDICTIVE:
            raise RuleError("only whole runs have rows")
        runs = Picked(self.base, self._picks).rows(query)
        if (shifts := self._batch.shifts(query)) is None:
            return runs
        pairs = zip(runs, self._present(shifts[self._index], query.arm), strict=True)
        return [self._batch.axes.within_range(query, run + shift) for run, shift in pairs]

    def levels(self, query: Query) -> tuple[Level, ...]:
        if self._batch.method is Method.PREDICTIVE:
            return self.base.levels(query)
        return Picked(self._batch.axes.data, self._picks).levels(query)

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
        by_level = batch.with_pseudo_runs(query, panel.values.swapaxes(0, 1), self._index, panel.sizes)
        return panel._replace(values=by_level.swapaxes(0, 1))
