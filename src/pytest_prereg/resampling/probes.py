"""Rearrangements of an experiment's units, which show what a rule's figures depend on."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ..rules.arrays import Arrays, Level, Panel, Query
from ..rules.rulebook import Result
from ..rules.trace import ACTIVE, Check, Trace, counterparts
from .axes import Axes, cluster_means
from .experiments import Experiments, Recipe
from .roster import Roster, Units
from .sequences import contrasts, generator
from .simulated import Relay, is_measured, levels_by_unit

Evaluate = Callable[[Arrays], list[Result]]
"""Calls an entry's criteria, and lets each go on past a miss."""
WHOLE, BLENDED = Recipe(whole=True), Recipe()


def in_order(queries: Iterable[Query]) -> list[Query]:
    """Queries in an order that owes nothing to that of a rule's lines."""
    return sorted(queries, key=repr)


class _Watched(Relay):
    """Notes what each criterion reads."""

    def __init__(self, base: Arrays, real: Arrays) -> None:
        super().__init__(base)
        self._real = real
        self.read: dict[Trace | None, set[Query]] = defaultdict(set)
        self.by_row = False

    def values(self, query: Query) -> np.ndarray:
        values = self.base.values(query)
        self.read[ACTIVE.get()].add(query)
        return values

    def panel(self, query: Query) -> Panel:
        panel = self.base.panel(query)
        self.read[ACTIVE.get()].add(query)
        return panel

    def rows(self, query: Query) -> Sequence[np.ndarray]:
        self._real.rows(query)
        self.by_row = True
        if is_measured(self.plan, query.column):
            self.read[ACTIVE.get()].add(query)
        return self.base.rows(query)

    def levels(self, query: Query) -> tuple[Level, ...]:
        every = self._real.levels(query)
        if not query.over:
            self.by_row |= any(len(held) < len(every) for held in levels_by_unit(self._real, query))
        return self.base.levels(query)


class Path(NamedTuple):
    """The way that an entry's criteria took through their branches on one experiment."""

    arrays: Arrays
    results: list[Result]
    read: list[set[Query]]
    """By criterion."""
    by_row: bool

    @classmethod
    def taken(cls, evaluate: Evaluate, arrays: Arrays, real: Arrays) -> "Path":
        results = evaluate(watched := _Watched(arrays, real))
        return cls(arrays, results, [watched.read[r.trace] for r in results], watched.by_row)


def numeric(result: Result) -> list[Check]:
    """A criterion's comparisons of numbers."""
    return [check for check in result.trace.checks if check.figure is not None]


def may_count(check: Check) -> bool:
    """Whether a figure could count or pick units: the rule made it, or it is a proportion."""
    assert check.figure is not None
    basis = check.figure.estimate.basis
    return basis is None or (basis.proportion and check.figure.role != "p-value")


def has_a_basis(check: Check) -> bool:
    """Whether a figure comes from `runs` or `stats`, and not from the rule's own arithmetic on arrays."""
    return check.figure is not None and check.figure.estimate.basis is not None


def divides(check: Check) -> bool:
    """Whether a figure is divided by another."""
    basis = check.figure.estimate.basis if check.figure is not None else None
    return bool(basis and basis.curve and basis.curve.divisors)


def again(result: Result, other: Result) -> dict[Check, Check]:
    """Each comparison of numbers that was also made on other runs, with that other."""
    return counterparts(numeric(result), numeric(other))


class _Moves(NamedTuple):
    """A mixer of one experiment, in which each unit takes the values of the one that `places` gives."""

    places: Callable[[Roster, str], np.ndarray]
    size: int = 1

    def picks(self, roster: Roster, arm: str) -> np.ndarray:
        return self.places(roster, arm)[None]

    def blends(self, roster: Roster, arm: str) -> np.ndarray:
        raise NotImplementedError("moves take units whole")


in_place = _Moves(lambda roster, arm: np.arange(len(roster.kept[arm])))


def relabelled(base: Arrays, axes: Axes) -> Arrays:
    """Each unit has the values of the one before it in its group."""

    def places(roster: Roster, arm: str) -> np.ndarray:
        moved = np.arange(len(roster.kept[arm]))
        for group in roster.places(arm):
            moved[group.members] = np.roll(group.members, 1)
        return moved

    return Experiments(base, axes, _Moves(places), WHOLE)[0]


def copies(base: Arrays, axes: Axes, queries: Sequence[Query], recipe: Recipe) -> list[Arrays]:
    """Experiments in which one unit is a copy of its neighbour: the lowest, the highest, or a middle one.

    Arms that share their units change the same one, so that pairs stay pairs. As the middle of one arm may be
    the worst of another, there is a fourth experiment in which each arm changes its middle unit.
    """
    ranked: dict[tuple[Units, str | None], np.ndarray] = {}
    for query in queries:
        if len(distinct := np.unique(cluster_means(base, query), return_index=True)[1]) > 1:
            for arm in (None, query.arm):
                ranked.setdefault((axes.roster(query).kept[query.arm], arm), distinct)

    def copy(share: float, *, together: bool = True) -> Arrays:
        def places(roster: Roster, arm: str) -> np.ndarray:
            moved = np.arange(len(roster.kept[arm]))
            if (order := ranked.get((roster.kept[arm], None if together else arm))) is not None:
                rank = round(share * (len(order) - 1))
                moved[order[rank]] = order[rank - 1 if rank else 1]
            return moved

        return Experiments(base, axes, _Moves(places), recipe)[0]

    return [copy(0), copy(1), copy(0.5), copy(0.5, together=False)]


class _Turns:
    """A mixer that stretches the units' deviations from their mean and, but for its first, rotates them."""

    def __init__(self, size: int, stretch: float) -> None:
        self.size, self._stretch = size, stretch
        self._weights: dict[tuple[Roster, str], np.ndarray] = {}

    def picks(self, roster: Roster, arm: str) -> np.ndarray:
        return np.broadcast_to(np.arange(len(roster.kept[arm])), (self.size, len(roster.kept[arm])))

    def blends(self, roster: Roster, arm: str) -> np.ndarray:
        if (roster, arm) not in self._weights:
            kept = roster.kept[arm]
            weights = self._weights[roster, arm] = np.zeros((self.size, len(kept), len(kept)))
            for group in roster.places(arm):
                places = group.members
                weights[:, places[:, None], places] = self._turns(tuple(kept[place] for place in places))
        return self._weights[roster, arm]

    def _turns(self, units: Units) -> np.ndarray:
        basis = contrasts(len(units))
        q, r = np.linalg.qr(generator(repr(units)).standard_normal((self.size, len(basis), len(basis))))
        q *= np.sign(np.diagonal(r, axis1=1, axis2=2))[:, None]
        q[0] = np.eye(len(basis))
        return 1 / len(units) + self._stretch * basis.T @ q @ basis


def rotations(
    base: Arrays, axes: Axes, number: int, stretch: float, recipe: Recipe = BLENDED
) -> list[Arrays]:
    """The units with their spread stretched, and then `number` blends with the same means and covariances."""
    return list(Experiments(base, axes, _Turns(number + 1, stretch), recipe))
