"""Runs unlike any that were seen, so that evidence with no counterexample does not pass for certain.

A unit that is drawn from the real ones cannot fail where all of those succeeded. So a *pseudo-run* joins
them, with the weight of half a unit. For a flag there are two, a 0 and a 1. For a rule that counts runs or
takes the worst, it is a run far enough out to break the rule.
"""

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

import numpy as np

from ..plan.kinds import CONSTANT
from ..rules.arrays import Arrays, Query, Shift, Shifted
from ..rules.clarity import is_own
from ..rules.outcome import close
from ..rules.rulebook import Result
from ..rules.trace import Check, counterparts
from .axes import Axes, by_unit

MOST_TRIED = 12
"""Of a criterion's queries. A rule that reads more has many that would serve."""
STEPS = 2.0 ** np.arange(-1, 16)
"""A unit is moved by these multiples of its column's range."""


class PseudoRun(NamedTuple):
    shift: float
    """From a real run. It is 0 where the real runs have a counterexample already."""
    seen: int
    """How many real units, in all the arms concerned, were not one."""


def _may_count(check: Check) -> bool:
    """Whether a figure could count or pick units: the rule made it, or it is a share of them."""
    return is_own(check) or bool(
        check.estimate and check.estimate.basis.proportion and check.is_of_its_estimate
    )


def _unmoved(result: Result, other: Result) -> list[Check]:
    pairs = counterparts(result.trace.comparisons, other.trace.comparisons)
    return [check for check, again in pairs.items() if close(check.value, again.value)]


def extremes(call: Callable[[Arrays], Result], axes: Axes, queries: Collection[Query]) -> dict[Query, float]:
    """The queries whose single units a criterion counts or ranks, each with the shift that would break it.

    A worst run or a count stays as it is when the middle units move, unlike a median or a test. And it tells
    one unit that moves far from all that move a little, unlike anything that goes by means.
    """
    data = axes.data
    queries = [q for q in queries if not axes.is_flag(q) and data.scale(q).kind != CONSTANT]
    queries = [query for query in queries if np.isfinite(by_unit(data, query)).all()][:MOST_TRIED]

    def shifted(amounts: Mapping[Query, np.ndarray]) -> Result:
        return call(Shifted(data, {query: Shift(amount) for query, amount in amounts.items()}))

    inward = {}
    for query in queries:
        values = by_unit(data, query)
        inward[query] = np.where(values > values.min(axis=0), (values.max(axis=0) - values) / 1000, 0)
    real = call(data)
    if not any(map(_may_count, real.trace.comparisons)):
        return {}
    if not (flat := list(filter(_may_count, _unmoved(real, shifted(inward))))):
        return {}
    found = {}
    for query in queries:
        values = by_unit(data, query)
        size = float(np.ptp(values)) or max(float(np.abs(values).max()), 1.0) / 1000
        shifts = [side * step * size for step in STEPS for side in (-1, 1)]
        every = np.ones(values.shape)
        one = every * (np.arange(len(values)) == 0).reshape(-1, *[1] * (values.ndim - 1))
        for shift in [*shifts[2:8], *shifts[-2:]]:
            single, shared = shifted({query: shift * one}), shifted({query: shift * every / len(values)})
            pairs = counterparts(flat, single.trace.comparisons)
            if {pairs[check] for check in pairs} - set(_unmoved(single, shared)):
                breaking = (x for x in shifts if shifted({query: x * every}).state == "missed")
                found[query] = 2 * next(breaking, 0.0) if real.state == "met" else 0.0
                break
    return found
