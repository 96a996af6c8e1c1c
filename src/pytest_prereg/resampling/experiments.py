"""Simulated experiments, as arrays that a rule reads in place of the stored runs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, compress
from typing import Any, Protocol, TypeVar, cast

import numpy as np

from ..errors import Incomplete, RuleError
from ..rules.arrays import Arrays, Level, Panel, Query
from .axes import Axes
from .roster import Roster, Units
from .simulated import Relay, far_out, is_measured, levels_of_drawn, natural_range

_Kept = TypeVar("_Kept")
CHUNK = 32
"""Experiments that are blended in one product. More would only take more memory."""
MOST_ROWS = 2000
"""Of a run whose rows are blended. More would take far longer than the rule does."""
Ends = Callable[[Query], np.ndarray | None]
"""For a query, (experiment, slot): the value of a unit unlike any real one, and NaN for every other."""


class Mixer(Protocol):
    """What says how `size` experiments are made from the real units: `Draws`, or a probe."""

    @property
    def size(self) -> int: ...

    def blends(self, roster: Roster, arm: str) -> np.ndarray: ...

    def picks(self, roster: Roster, arm: str) -> np.ndarray: ...


@dataclass(frozen=True)
class Recipe:
    """How new units are made for an entry."""

    whole: bool = False
    """Whether all are real units, taken whole. Otherwise those of a query are blends, if they can be."""
    by_name: bool = False
    """Whether a unit keeps its real name, in place of its slot's."""
    by_row: bool = False
    """Whether a rule may see which rows a unit has."""
    bounded: frozenset[Query] = frozenset()
    """Queries that a rule divides by or looks at unit by unit. Their blends keep to the natural range."""
    smears: bool = False
    """Whether their blends draw on a unit that lies far from all the rest. Otherwise it is drawn whole."""


class Experiments:
    """A batch of experiments that `mixer` makes from the runs of `base`.

    Nothing is made until a rule asks, since only the rule knows what it reads. The first time that a query is
    asked for, `is_whole` settles whether its units are blends or picks. Blends
    are then computed for a chunk of experiments at once, so that most reads cost one lookup.
    """

    def __init__(
        self, base: Arrays, axes: Axes, mixer: Mixer, recipe: Recipe, ends: Ends = lambda query: None
    ) -> None:
        self.base, self.axes, self.mixer, self.recipe, self._ends = base, axes, mixer, recipe, ends
        self._kept: dict[Any, Any] = {}

    def __iter__(self) -> Iterator[Arrays]:
        for start in range(0, self.mixer.size, CHUNK):
            chunk: dict[Query, Sequence[np.ndarray]] = {}
            for index in range(start, min(start + CHUNK, self.mixer.size)):
                yield _Experiment(self, index, chunk)

    def __getitem__(self, index: int) -> Arrays:
        return _Experiment(self, index, {})

    def _keep(self, name: Any, make: Callable[[], _Kept]) -> _Kept:
        if name not in self._kept:
            self._kept[name] = make()
        return cast(_Kept, self._kept[name])

    def is_whole(self, query: Query, roster: Roster) -> bool:
        return self.recipe.whole or self._keep(
            (query, roster), lambda: bool(self.axes.why_whole(query, roster))
        )

    def ends(self, query: Query) -> np.ndarray | None:
        return self._keep(("ends", query), lambda: self._ends(query))

    def levels_by_cluster(self, query: Query) -> list[tuple[Level, ...]]:
        """Queries whose clusters hold the same levels get the same list."""

        def split() -> Any:
            panel = self.base.panel(query)
            ends = panel.sizes.cumsum().tolist()
            parts = [panel.levels[start:end] for start, end in zip([0, *ends], ends, strict=False)]
            return self._kept.setdefault(tuple(parts), parts)

        return self._keep(("levels", query), split)

    def present(self, arm: str, index: int) -> np.ndarray | None:
        """Which of an arm's slots hold a run that is not excluded. None if all always do."""
        seeds = self.axes.seeds
        if len(seeds.kept[arm]) == len(seeds.made[arm]):
            return None
        present = self.mixer.picks(seeds, arm)[index] >= 0
        if not present.any():
            raise Incomplete(f"the exclusion rules leave no run of {arm}")
        return present

    def blend(self, query: Query, real: np.ndarray, roster: Roster, which: slice) -> np.ndarray:
        """Blends (experiment, slot, ...) of `real`, whose first axis is the units of `roster`."""
        weights, flat = self.mixer.blends(roster, query.arm)[which], real.reshape(len(real), -1)
        bounded = query in self.recipe.bounded
        far = far_out(flat) if bounded and not self.recipe.smears else None
        # One run that collapsed would widen every blend, and so move a median that it leaves alone.
        bulk = flat if far is None else np.where(far, np.median(flat, axis=0), flat)
        # Weights add up to 1. Taken from the first unit, a value that all units share stays exact.
        new = weights.reshape(-1, len(real)) @ (bulk - bulk[0])
        new += bulk[0]
        if far is not None:
            picks = self.mixer.picks(roster, query.arm)[which].ravel()
            new = np.where(far[picks], flat[picks], new)
        if bounded:
            new = new.clip(*natural_range(real))
        return new.reshape(weights.shape[:2] + real.shape[1:])

    def mix(self, query: Query, real: np.ndarray, roster: Roster, index: int) -> np.ndarray:
        """One experiment's (slot, ...), with any value in a slot that drew an excluded run."""
        if self.is_whole(query, roster):
            return real[self.mixer.picks(roster, query.arm)[index]]
        return self.blend(query, real, roster, slice(index, index + 1))[0]


def _with_strays(values: np.ndarray, ends: np.ndarray) -> np.ndarray:
    ends = ends.reshape(ends.shape + (1,) * (values.ndim - 1))
    return np.where(np.isnan(ends), values, ends)


class _Experiment(Relay):
    """One experiment of a batch. `chunk` holds the blends that it shares with its neighbours."""

    def __init__(self, batch: Experiments, index: int, chunk: dict[Query, Sequence[np.ndarray]]) -> None:
        super().__init__(batch.base)
        self._batch, self._index, self._chunk, self._place = batch, index, chunk, index % CHUNK
        self._panels: dict[Query, Panel] = {}
        self._taken: dict[tuple[int, bytes], tuple[np.ndarray, tuple[Level, ...]]] = {}

    def _picks(self, arm: str) -> np.ndarray:
        picks = self._batch.mixer.picks(self._batch.axes.seeds, arm)[self._index]
        return self._present(picks, arm)

    def _present(self, by_slot: np.ndarray, arm: str) -> np.ndarray:
        present = self._batch.present(arm, self._index)
        return by_slot if present is None else by_slot[present]

    def units(self, arm: str) -> Units:
        real = self.base.units(arm)  # refuses an arm that the set lacks
        if self._batch.recipe.by_name:
            return tuple(map(real.__getitem__, self._picks(arm).tolist()))
        slots, present = self._batch.axes.seeds.slots[arm], self._batch.present(arm, self._index)
        return slots if present is None else tuple(compress(slots, present))

    def values(self, query: Query) -> np.ndarray:
        if (blends := self._chunk.get(query)) is not None:
            return blends[self._place]
        batch, real = self._batch, self.base.values(query)
        seeds, ends = batch.axes.seeds, batch.ends(query)
        if (
            ends is None
            and not batch.is_whole(query, seeds)
            and batch.present(query.arm, self._index) is None
        ):
            start = self._index - self._place
            self._chunk[query] = list(batch.blend(query, real, seeds, slice(start, start + CHUNK)))
            return self._chunk[query][self._place]
        values = batch.mix(query, real, seeds, self._index)
        if ends is not None:
            values = _with_strays(values, ends[self._index])
        return self._present(values, query.arm)

    def rows(self, query: Query) -> Sequence[np.ndarray]:
        if not self._batch.recipe.whole:
            return self._blended_rows(query)
        rows = list(map(self.base.rows(query).__getitem__, self._picks(query.arm).tolist()))
        if (ends := self._batch.ends(query)) is not None:
            of_runs = self._present(ends[self._index], query.arm)
            for place in np.flatnonzero(~np.isnan(of_runs)):
                rows[place] = np.full(len(rows[place]), of_runs[place])
        return tuple(rows)

    def _blended_rows(self, query: Query) -> Sequence[np.ndarray]:
        """Rows are blended place by place, so the runs must have the same ones."""
        batch, rows = self._batch, self.base.rows(query)
        if not batch.recipe.by_row or len({len(run) for run in rows}) > 1 or len(rows[0]) > MOST_ROWS:
            raise RuleError("these rows cannot be blended")
        if all(np.array_equal(run, rows[0]) for run in rows):
            return [rows[0]] * len(self.units(query.arm))
        if not is_measured(self.plan, query.column):
            raise RuleError("keys that differ from run to run cannot be blended")
        return list(self._present(batch.mix(query, np.array(rows), batch.axes.seeds, self._index), query.arm))

    def levels(self, query: Query) -> tuple[Level, ...]:
        if query.over or not self._batch.recipe.by_row:
            return self.base.levels(query)
        return levels_of_drawn(self._batch.axes.data, query, self._picks(query.arm))

    def panel(self, query: Query) -> Panel:
        if query not in self._panels:
            panel = self._with_new_levels(query, self.base.panel(query))
            assert query.over
            if query.over.seeds:
                panel = self._with_new_seeds(query, panel)
            self._panels[query] = panel
        return self._panels[query]

    def _take(self, query: Query, real: Panel, places: np.ndarray) -> Panel:
        """What `Panel.take` gives.

        Naming the levels is most of its cost, so arms that are alike share that.
        """
        by_cluster, sizes = self._batch.levels_by_cluster(query), real.sizes[places]
        name = id(by_cluster), places.tobytes()
        if name not in self._taken:
            columns = np.repeat(real.sizes.cumsum()[places] - sizes.cumsum(), sizes) + np.arange(sizes.sum())
            self._taken[name] = (
                columns,
                tuple(chain.from_iterable(map(by_cluster.__getitem__, places.tolist()))),
            )
        columns, levels = self._taken[name]
        return real._replace(values=real.values.take(columns, axis=1), levels=levels, sizes=sizes)

    def _with_new_levels(self, query: Query, real: Panel) -> Panel:
        batch, roster = self._batch, self._batch.axes.roster(query)
        slots = roster.slots[query.arm]
        assert query.over
        if batch.is_whole(query, roster):
            places = batch.mixer.picks(roster, query.arm)[self._index]
            if query.over.clusters or batch.recipe.by_name:
                panel = self._take(query, real, places)._replace(clusters=slots)
            else:
                values = real.values.take(places, axis=1)
                panel = real._replace(values=values, levels=slots, clusters=slots, sizes=np.ones_like(places))
        else:
            values = batch.mix(query, real.values.swapaxes(0, 1), roster, self._index).swapaxes(0, 1)
            panel = real._replace(
                values=values, levels=slots, clusters=slots, sizes=np.ones(len(slots), int), trials=0
            )
        if (ends := batch.ends(query)) is not None:
            by_level = _with_strays(panel.values.swapaxes(0, 1), ends[self._index].repeat(panel.sizes))
            panel = panel._replace(values=by_level.swapaxes(0, 1))
        return panel

    def _with_new_seeds(self, query: Query, panel: Panel) -> Panel:
        batch, seeds = self._batch, self._batch.axes.seeds
        values = self._present(batch.mix(query, panel.values, seeds, self._index), query.arm)
        trials = panel.trials if batch.is_whole(query, seeds) else 0
        return panel._replace(values=values, seeds=self.units(query.arm), trials=trials)
