"""The pilot's runs under many shifts, to find a criterion whose outcome no result could change."""

from collections.abc import Iterator, Sequence
from itertools import chain, combinations

import numpy as np

from ..rules.arrays import Arrays, Level, Panel, Query, Relay, Shift, Shifted
from ..rules.rulebook import Criterion, Result
from .axes import by_unit
from .roster import Units
from .simulation import Repeat, Simulation

SPREADS = (1, 2, 4, 8, 32)
SIZES = (0.1, 0.5, 1, 10)
"""Shifts are tried at these multiples of a value's standard deviation, and of its size."""
MIXTURES, SLICES = 100, 300


def _natural_range(values: np.ndarray) -> tuple[float, float]:
    """What is never negative is taken to stay so, and what is always a share to stay at most 1."""
    if values.min() < 0:
        return -np.inf, np.inf
    return 0.0, 1.0 if values.max() <= 1 else np.inf


class _Swapped(Relay):
    """The runs with two arms' names exchanged."""

    def __init__(self, base: Arrays, one: str, other: str) -> None:
        super().__init__(base)
        self._names = {one: other, other: one}

    def _swap(self, query: Query) -> Query:
        return query._replace(arm=self._names.get(query.arm, query.arm))

    def units(self, arm: str) -> Units:
        return self.base.units(self._names.get(arm, arm))

    def values(self, query: Query) -> np.ndarray:
        return self.base.values(self._swap(query))

    def rows(self, query: Query) -> Sequence[np.ndarray]:
        return self.base.rows(self._swap(query))

    def levels(self, query: Query) -> tuple[Level, ...]:
        return self.base.levels(self._swap(query))

    def panel(self, query: Query) -> Panel:
        return self.base.panel(self._swap(query))


def _gaps_in(result: Result) -> Iterator[float]:
    """The shifts that would carry a figure just past its bound, or onto the middle of a narrow target."""
    for check in [made for made in result.trace.checks if made.asserted and made.figure is not None][-4:]:
        yield check.gap if check.op in ("==", "!=") else check.gap * 1.001
        if check.center is not None:
            yield abs(check.value - check.center)


def _shifted(
    runs: Arrays, pilot: Arrays, queries: Sequence[Query], gaps: Sequence[float], seed: int
) -> Iterator[Arrays]:
    """`runs` with what `queries` read moved, at the scale of `pilot`. `gaps` are amounts worth a try."""
    seen = {q: by_unit(pilot, q).reshape(-1, *(len(levels) for _, levels in q.by)) for q in queries}
    ranges, ladders = {}, {}
    for column in dict.fromkeys(query.column for query in seen):
        of_column = [values.ravel() for query, values in seen.items() if query.column == column]
        finite = [values[np.isfinite(values)] for values in of_column]
        size = max(np.abs(values).max(initial=0) for values in finite) or 1.0
        spread = max((values.std() for values in finite if values.size), default=0)
        ranges[column] = _natural_range(np.concatenate(of_column))
        steps = [*np.multiply(SPREADS, spread), *np.multiply(SIZES, size)]
        steps += [gap for gap in gaps if gap <= max(steps)]
        ladders[column] = np.outer([step for step in dict.fromkeys(steps) if step], [1, -1]).ravel()
    for column, arm in dict.fromkeys((query.column, query.arm) for query in seen):
        together = [query for query in seen if (query.column, query.arm) == (column, arm)]
        for amount in ladders[column]:
            yield Shifted(runs, dict.fromkeys(together, Shift(amount, *ranges[column])))
    yield from (_Swapped(runs, *pair) for pair in combinations(sorted({query.arm for query in queries}), 2))
    rng = np.random.default_rng(seed)
    for mixture in range(MIXTURES):
        # About half of the queries move, each by its own amount. In every other mixture, so do their cells.
        shifts = {}
        for query, values in seen.items():
            shape = values.shape[1:] if mixture % 2 else ()
            amounts = rng.choice(ladders[query.column], shape) * (rng.random(shape) < 0.5)
            shifts[query] = Shift(amounts, *ranges[query.column])
        yield Shifted(runs, shifts)
    keyed = [query for query, values in seen.items() if values.ndim > 1]
    for _ in range(SLICES if keyed else 0):
        # One level of one key moves, as when an edit is to touch its target and nothing else.
        query = keyed[rng.integers(len(keyed))]
        cells = np.zeros(seen[query].shape[1:])
        along = np.moveaxis(cells, int(rng.integers(cells.ndim)), 0)
        along[rng.integers(len(along))] = rng.choice(ladders[query.column])
        yield Shifted(runs, {query: Shift(cells, *ranges[query.column])})


def _shifted_states(simulation: Simulation, criterion: Criterion, few: Sequence[Arrays]) -> Iterator[str]:
    for seed, runs in enumerate(few):
        gaps = list(_gaps_in(simulation.rules.call(criterion, runs)))
        for arrays in _shifted(runs, simulation.data, simulation.read[criterion], gaps, seed):
            yield simulation.rules.call(criterion, arrays).state


def stuck(simulation: Simulation, trials: list[Repeat], few: Sequence[Arrays]) -> Iterator[dict[str, str]]:
    """The criteria that were never met, or never missed, in `trials` or under any shift of a `few` more."""
    for i, criterion in enumerate(simulation.criteria):
        unseen = {"met": "pass", "missed": "fail"}
        for state in chain((one.states[i] for one in trials), _shifted_states(simulation, criterion, few)):
            unseen.pop(state, None)
            if not unseen:
                break
        yield from ({"criterion": criterion.name, "cannot": what} for what in unseen.values())
