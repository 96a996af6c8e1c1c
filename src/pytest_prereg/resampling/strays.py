"""Units unlike any that were seen, so that evidence with no counterexample does not pass for certain.

A new unit that is made from the real ones cannot fail where all of those succeeded. So a *stray* may take its
slot, with the chance that so many units without one leave plausible. For a flag the strays are a 0 and a 1.
For a rule that counts units or picks the worst, a stray is a value that was found to change its mind.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..plan.kinds import CONSTANT
from ..rules.arrays import Arrays, Query
from ..rules.ties import order
from ..rules.trace import Check
from .axes import Axes, by_unit
from .draws import Draws
from .experiments import Ends, Experiments, Recipe
from .probes import Evaluate, Path, again, copies, in_order, in_place, may_count, numeric, rotations
from .simulated import Changed, natural_range

MOST_TRIED = 8
"""Of an arm's queries. A rule that reads more has many that would serve."""
FAR = 10


class Counterexample(NamedTuple):
    query: Query
    value: float
    seen: int
    """How many real units, in all the arms concerned, were not one."""


def _far_values(values: np.ndarray, checks: Sequence[Check]) -> list[float]:
    """Values for a stray: first at the ends of the natural range, and only then outside it."""
    size = max(float(np.abs(values[np.isfinite(values)]).max(initial=0)), 1e-9)
    low, high = natural_range(values)
    beyond = FAR**3 * max(size, 1, *(abs(check.bound) for check in checks if np.isfinite(check.bound)))
    # A rule that takes a logarithm cannot bear an exact 0.
    far = [max(low, -FAR * size), min(high, FAR * size), size / FAR**3, beyond, -beyond]
    # Scores that are all 1 count as successes, until one falls just short.
    return [*far, 1 - 1 / FAR**3 if (values == 1).all() else far[0]]


def _mostly_tied(values: np.ndarray) -> bool:
    """Whether over half of the values equal the median of their stratum."""
    return bool((values == np.median(values, axis=0)).mean() > 0.5)


def _same(check: Check, pairs: Mapping[Check, Check]) -> bool:
    return check in pairs and order(pairs[check].value, check.value) == 0


class Search:
    """Looks for values that would change the answer of one criterion, if that counts or picks units.

    Such a criterion has a figure that stays the same when a unit is replaced by a copy of another. `_flat`
    finds those figures. `_flips` then sends a unit far away, and again with all units moved back so that the
    mean is as it was: a comparison of means is unmoved by that, and a worst case or a count is not. Where the
    units are all alike, or mostly tied within strata, they show no spread to go by, so any figure counts, and
    the mean is left to move.
    """

    def __init__(self, evaluate: Evaluate, path: Path, criterion: int, axes: Axes, *, by_name: bool) -> None:
        self._evaluate, self._arrays, self._criterion, self._axes = evaluate, path.arrays, criterion, axes
        self._result, self._recipe = path.results[criterion], Recipe(whole=True, by_name=by_name)
        self._queries = [query for query in in_order(path.read[criterion]) if not axes.is_flag(query)]
        self._queries = [query for query in self._queries if axes.data.scale(query).kind != CONSTANT]
        real = {query: by_unit(axes.data, query) for query in self._queries}
        self._all_alike = all((values == values[0]).all() for values in real.values())
        strata = [values for query, values in real.items() if query.by and not query.over]
        self._no_spread = self._all_alike or (bool(strata) and all(map(_mostly_tied, strata)))

    def _again(self, arrays: Arrays) -> dict[Check, Check]:
        return again(self._result, self._evaluate(arrays)[self._criterion])

    @cached_property
    def _unmoved(self) -> dict[Check, list[bool]]:
        """Whether each figure stays as it is in each of the `copies`."""
        if not (checks := list(filter(may_count, numeric(self._result)))) or not self._queries:
            return {}
        copied = list(map(self._again, copies(self._arrays, self._axes, self._queries, self._recipe)))
        return {check: [_same(check, pairs) for pairs in copied] for check in checks}

    def turns_on_the_tails(self) -> bool:
        """Whether a figure is a count or an extreme, which blends would give the tails of a normal curve."""
        if self._all_alike or not self._unmoved:
            return False
        nudged = self._again(rotations(self._arrays, self._axes, 0, 1.001)[0])
        return any(any(middles) or _same(c, nudged) for c, (_, _, *middles) in self._unmoved.items())

    def _flat(self) -> dict[float, list[Check]]:
        """By the share of units that stray, the figures to try. At 0, a single unit does."""
        if self._all_alike:
            return {0: numeric(self._result), 0.5: numeric(self._result)}
        # One stray can change a worst case, or a rank among ties. A count with room to spare takes several.
        flat = [check for check, unmoved in self._unmoved.items() if any(unmoved)]
        return {
            0: numeric(self._result) if self._no_spread else flat,
            0.5: [check for check, unmoved in self._unmoved.items() if all(unmoved[:3])],
        }

    def _flips(self, checks: Sequence[Check], query: Query, value: float, share: float) -> bool:
        ends = np.full((1, len(self._axes.roster(query).kept[query.arm])), np.nan)
        ends[0, : max(1, math.ceil(share * ends.size))] = value
        strayed = Experiments(self._arrays, self._axes, in_place, self._recipe, {query: ends}.get)[0]

        def changes(arrays: Arrays) -> bool:
            pairs = self._again(arrays)
            return any(check in pairs and pairs[check].met != check.met for check in checks)

        if not changes(strayed):
            return False
        with np.errstate(invalid="ignore"):
            moved = by_unit(self._arrays, query) - by_unit(strayed, query)
            back = np.nan_to_num(moved.mean(axis=(0, 1) if query.over else 0), posinf=0, neginf=0)
        balanced = Changed(strayed, lambda asked, values: values + back if asked == query else values)
        return self._no_spread or changes(balanced)

    def _first(
        self, queries: Sequence[Query], flat: Mapping[float, list[Check]]
    ) -> tuple[Query, float] | None:
        for share, checks in flat.items():
            ladders = [_far_values(by_unit(self._axes.data, query), checks) for query in queries]
            for rung in zip(*ladders, strict=True):
                for query, value in zip(queries, rung, strict=True):
                    if self._flips(checks, query, value, share):
                        return query, value
        return None

    def counterexamples(self, *, by_moments: bool) -> list[Counterexample]:
        """One for each arm that has any.

        `by_moments` says that the criterion is known to see no single unit.
        """
        if not self._queries or (by_moments and not self._no_spread):
            return []
        flat = {share: checks for share, checks in self._flat().items() if checks}
        by_arm: dict[tuple[str, str], list[Query]] = {}
        for query in self._queries:
            by_arm.setdefault((query.arm, self._axes.noun(query)), []).append(query)
        found = [hit for queries in by_arm.values() if (hit := self._first(queries[:MOST_TRIED], flat))]
        seen = sum(len(self._axes.roster(query).kept[query.arm]) for query, _ in found)
        return [Counterexample(query, value, seen) for query, value in found]


def strays(
    axes: Axes, draws: Draws, found: Sequence[Counterexample], stated: Collection[tuple[str, str]] = ()
) -> Ends:
    """The strays of a batch. A flag whose (arm, column) has a `stated` chance gets none."""
    by_query = {example.query: example for example in reversed(found)}

    def ends(query: Query) -> np.ndarray | None:
        roster = axes.roster(query)
        if example := by_query.get(query):
            return np.array([example.value, np.nan])[draws.strays(roster, query.arm, example.seen, 1)]
        if (query.arm, query.column) in stated or not axes.is_flag(query):
            return None
        # Strays pull a chance towards a half, and so would make a rare failure look sure to come again.
        # Where both values were seen, a wary truth leaves doubt enough.
        if draws.wary and np.ptp(by_unit(axes.data, query)):
            return None
        return np.array([0, 1, np.nan])[draws.strays(roster, query.arm, len(roster.kept[query.arm]), 2)]

    return ends
