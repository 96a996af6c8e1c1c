"""Finds out, by trying an entry's rules, how its runs may be resampled.

Blends are the better calibrated, but they invent runs. They are used only where that can do no harm.
"""

import zlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from ..data import Level, Query, Source
from ..outcomes import Outcome, difference
from ..rules import Result
from ..trace import ACTIVE, Trace
from .layout import Layout, Units
from .sources import Blended, Blends, Picked, Relay, kept_groups, levels_by_unit

BLENDS, WHOLE_RUNS = "blends", "whole runs"
MOST_BLENDED = 100
"""Blends cost the square of the number of units, and with this many they gain nothing."""
ROTATIONS = {1.0: 3, 100.0: 9}
"""How many to try, by the factor on the runs' spread. A wide spread shows a threshold on single runs."""
Evaluate = Callable[[Source], list[Result]]


@dataclass(frozen=True)
class Method:
    layout: Layout
    queries: tuple[Query, ...]
    """The values and rows that the rules read on the real runs."""
    obstacle: str | None = None
    """Why the runs cannot be blended."""
    bounded: frozenset[Query] = frozenset()
    """Values that a rule looks at run by run, so that a blend must keep to their natural range."""

    @property
    def name(self) -> str:
        return WHOLE_RUNS if self.obstacle else BLENDS


class _Watched(Relay):
    """Notes what each criterion reads."""

    def __init__(self, base: Source) -> None:
        super().__init__(base)
        self.read: dict[Trace | None, dict[Query, None]] = defaultdict(dict)
        self.by_row = False

    def values(self, query: Query) -> np.ndarray:
        self.read[ACTIVE.get()][query] = None
        return self.base.values(query)

    def rows(self, query: Query) -> Sequence[np.ndarray]:
        self.read[ACTIVE.get()][query] = None
        self.by_row = True
        return self.base.rows(query)

    def levels(self, query: Query) -> tuple[Level, ...]:
        levels = self.base.levels(query)
        self.by_row |= any(len(own) < len(levels) for own in levels_by_unit(self.base, query))
        return levels


class _Relabelled(Picked):
    """Each unit has the run of the next one in its group."""

    def __init__(self, base: Source, layout: Layout) -> None:
        def places(arm: str) -> np.ndarray:
            moved = np.arange(len(layout.kept[arm]))
            for _, own in kept_groups(layout, arm):
                moved[own] = np.roll(own, 1)
            return moved

        super().__init__(base, places)

    def units(self, arm: str) -> Units:
        return self.base.units(arm)


def _rotations(base: Source, layout: Layout, number: int, stretch: float) -> list[Source]:
    """The runs with their spread stretched, and then `number` blends with the same means and covariances."""

    @cache
    def turns(units: Units) -> np.ndarray:
        size = len(units)
        rng = np.random.default_rng(zlib.crc32(repr(units).encode()))
        basis = np.linalg.svd(np.ones((1, size)))[2][1:]  # of the deviations from a mean
        q, r = np.linalg.qr(rng.standard_normal((number, size - 1, size - 1)))
        q = np.concatenate([[np.eye(size - 1)], q * np.sign(np.diagonal(r, axis1=1, axis2=2))[:, None]])
        return 1 / size + stretch * basis.T @ q @ basis

    @cache
    def weights(arm: str) -> np.ndarray:
        size = len(layout.kept[arm])
        whole = np.zeros((number + 1, size, size))
        for units, own in kept_groups(layout, arm):
            whole[:, own[:, None], own] = turns(units)
        return whole

    batch = Blends(base, base.units, weights)
    return [Blended(batch, index) for index in range(number + 1)]


def _alike(before: Result, now: Result) -> bool:
    if before.state != now.state or now.state not in ("met", "missed"):
        return False
    return difference(Outcome("", (before,)).to_json(), Outcome("", (now,)).to_json()) is None


def _discrete(values: np.ndarray) -> bool:
    return bool((values == values.round()).all() and (values != values[0]).any())


def _tests_equality(result: Result) -> bool:
    return any(check.figure is not None and check.op in ("==", "!=") for check in result.trace.checks)


def choose(evaluate: Evaluate, data: Source, layout: Layout) -> Method:
    """The method for the entry that `evaluate` calls, which must have a verdict on `data`."""
    watched = _Watched(data)
    real = evaluate(watched)
    queries = tuple({query: None for own in watched.read.values() for query in own})
    arms = sorted({arm for result in real for arm in result.trace.arms})

    def blind_to_names() -> bool:
        return all(map(_alike, real, evaluate(_Relabelled(data, layout))))

    if not blind_to_names():
        layout = layout.pairing(arms)
        if not blind_to_names():
            return Method(layout, queries, "its figures depend on which unit is which")
    if watched.by_row:
        return Method(layout, queries, "it reads single rows")
    if any(len(layout.real_families[arm].places) > MOST_BLENDED for arm in arms):
        return Method(layout, queries, f"it has over {MOST_BLENDED} units")
    for query in queries:
        if not np.isfinite(data.values(query)).all():
            return Method(layout, queries, f"{query.column} holds +inf")

    if all((data.values(query) == data.values(query)[0]).all() for query in queries):
        return Method(layout, queries, "the runs of each arm are all alike")

    by_moments = np.ones(len(real), bool)
    for stretch, number in ROTATIONS.items():
        first, *others = map(evaluate, _rotations(data, layout, number, stretch))
        for other in others:
            by_moments &= list(map(_alike, first, other))
    bounded: set[Query] = set()
    for result, smooth in zip(real, by_moments, strict=True):
        own = watched.read[result.trace]
        for query in own:
            values = data.values(query)
            if _discrete(values) and (not smooth or 0 in values or _tests_equality(result)):
                return Method(layout, queries, f"{query.column} is a flag or a count")
        if not smooth:
            if len({query._replace(arm="") for query in own}) > 1 or any(query.by for query in own):
                return Method(layout, queries, "it combines several values within a run")
            bounded |= set(own)
    return Method(layout, queries, bounded=frozenset(bounded))
