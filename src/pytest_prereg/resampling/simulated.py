"""What a rule reads in place of the stored runs."""

from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from itertools import compress

import numpy as np

from ..errors import Incomplete, RuleError
from ..plan.schema import Unit
from ..rules.arrays import Level, Panel, Query, Source, table_of
from .roster import ByArm, Units


class Relay:
    """Answers as `base` does. Each subclass changes some of the answers."""

    def __init__(self, base: Source) -> None:
        self.base, self.plan = base, base.plan

    def units(self, arm: str) -> Units:
        return self.base.units(arm)

    def values(self, query: Query) -> np.ndarray:
        return self.base.values(query)

    def rows(self, query: Query) -> Sequence[np.ndarray]:
        return self.base.rows(query)

    def levels(self, query: Query) -> tuple[Level, ...]:
        return self.base.levels(query)

    def panel(self, query: Query) -> Panel:
        return self.base.panel(query)


@lru_cache(maxsize=256)
def levels_by_unit(arrays: Source, query: Query) -> list[set[Level]]:
    """What `levels` would give for each unit alone."""
    table = table_of(arrays.plan, query, keys=True, values=False)
    return [set(rows.tolist()) for rows in arrays.rows(query._replace(table=table))]


class Picked(Relay):
    """Whole real runs under their own names. `places` gives an arm's indices, with -1 for no run."""

    def __init__(self, base: Source, places: Callable[[str], np.ndarray]) -> None:
        super().__init__(base)
        self._find = places
        self._found: dict[str, np.ndarray] = {}

    def _places(self, arm: str) -> np.ndarray:
        if arm not in self._found:
            places = self._find(arm)
            if not (places := places[places >= 0]).size:
                raise Incomplete(f"the exclusion rules leave no run of {arm}")
            self._found[arm] = places
        return self._found[arm]

    def units(self, arm: str) -> Units:
        return tuple(map(self.base.units(arm).__getitem__, self._places(arm).tolist()))

    def values(self, query: Query) -> np.ndarray:
        return self.base.values(query)[self._places(query.arm)]

    def rows(self, query: Query) -> Sequence[np.ndarray]:
        return tuple(map(self.base.rows(query).__getitem__, self._places(query.arm).tolist()))

    def levels(self, query: Query) -> tuple[Level, ...]:
        every, by_unit = self.base.levels(query), levels_by_unit(self.base, query)  # type: ignore[arg-type]
        drawn = set().union(*(by_unit[place] for place in self._places(query.arm)))
        return tuple(level for level in every if level in drawn)


class Renamed(Picked):
    """Whole real runs, each under the name of its slot, as new units would be."""

    def __init__(self, base: Source, places: Callable[[str], np.ndarray], slots: ByArm) -> None:
        super().__init__(base, places)
        self._slots = slots

    def units(self, arm: str) -> Units:
        self.base.units(arm)  # refuses an arm that the set lacks
        return tuple(compress(self._slots[arm], self._find(arm) >= 0))


def without(base: Source, unit: Unit) -> Picked:
    """The real runs, but for one unit in every arm."""

    def places(arm: str) -> np.ndarray:
        units = base.units(arm)
        return np.delete(np.arange(len(units)), [units.index(unit)] if unit in units else [])

    return Picked(base, places)


def natural_range(values: np.ndarray) -> tuple[float, float]:
    """What is never negative is taken to stay so, and what is always a share to stay at most 1."""
    if values.min() < 0:
        return -np.inf, np.inf
    return 0.0, 1.0 if values.max() <= 1 else np.inf


class Blends:
    """A batch of experiments whose runs are weighted sums of the real ones.

    `weights` gives an arm's (experiment, slot, run). `present` gives its (experiment, slot) that are not
    excluded, or None for all. The queries in `bounded` are held to their natural range.
    """

    def __init__(
        self,
        base: Source,
        slots: Callable[[str], Units],
        weights: Callable[[str], np.ndarray],
        present: Callable[[str], np.ndarray | None] = lambda arm: None,
        bounded: Collection[Query] = (),
    ) -> None:
        self.base, self.slots, self.weights, self.present, self.bounded = (
            base,
            slots,
            weights,
            present,
            bounded,
        )
        self.blended: dict[Query, Sequence[np.ndarray]] = {}

    def blend(self, query: Query) -> Sequence[np.ndarray]:
        real = self.base.values(query)
        if not np.isfinite(real).all():
            raise RuleError("infinite values cannot be blended")
        weights, flat = self.weights(query.arm), real.reshape(len(real), -1)
        # Weights add up to 1. Taken from the first run, a value that all runs share stays exact.
        new = flat[0] + weights.reshape(-1, len(real)) @ (flat - flat[0])
        if query in self.bounded:
            new = new.clip(*natural_range(real))
        new = new.reshape(weights.shape[:2] + real.shape[1:])
        present = self.present(query.arm)
        runs = (
            list(new)
            if present is None
            else [runs_of_one[here] for runs_of_one, here in zip(new, present, strict=True)]
        )
        self.blended[query] = runs
        return runs


class Blended(Relay):
    """One experiment of a batch."""

    def __init__(self, batch: Blends, index: int) -> None:
        super().__init__(batch.base)
        self._batch, self._index = batch, index

    def units(self, arm: str) -> Units:
        self.base.units(arm)  # refuses an arm that the set lacks
        slots, present = self._batch.slots(arm), self._batch.present(arm)
        if present is None:
            return slots
        return tuple(compress(slots, present[self._index]))

    def values(self, query: Query) -> np.ndarray:
        values = (self._batch.blended.get(query) or self._batch.blend(query))[self._index]
        if not len(values):
            raise Incomplete(f"the exclusion rules leave no run of {query.arm}")
        return values

    def rows(self, query: Query) -> Sequence[np.ndarray]:
        raise RuleError("rows cannot be blended")
