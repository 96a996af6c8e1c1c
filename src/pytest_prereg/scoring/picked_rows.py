"""Tells a rule that picks rows by an arm's results, and then holds those same results to an interval.

On the questions that one model got wrong, an equal model beats it every time. The step with the highest
mean is high partly by luck, too. A pick by another arm, another column or other rows is let through.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..rules.arguments import name_of
from ..rules.arrays import Query
from ..rules.rulebook import Result
from ..rules.sample import Sample
from .made_up import MOST_PROBED, Change, Probe, interval_claims, nudge, samples_of

Places = dict[tuple[int, str, str], list[Any]]
"""By criterion, arm and measure: something of each sample that is claimed."""


def picked_rows(probe: Probe) -> Iterator[str]:
    before = _first_units(probe.plain)
    for query in probe.queries[:MOST_PROBED]:
        if _steers(probe, query, before) and any(_is_tested(probe, query, other) for other in probe.queries):
            yield (
                f"a rule picks rows by {query.column} of {query.arm}, and then holds that same column to an "
                "interval or a test, which takes luck for an effect. Name the rows in the plan's params, or "
                "pick them by an arm that the claim does not use."
            )


def _steers(probe: Probe, query: Query, before: Places) -> bool:
    """Whether the rows that count for the first unit depend on the query's values for the other units.

    A pick jumps when those change much, and stays when they change a little. A scale moves with both.
    """

    def moves(change: Change) -> bool:
        after = _first_units(probe.call(query, partial(_but_for_the_first, query, change)))
        shared = [place for place in before if len(after.get(place, ())) == len(before[place])]
        return any(after[place] != before[place] for place in shared)

    return moves(_mirror) and not moves(nudge)


def _mirror(numbers: np.ndarray) -> np.ndarray:
    mirrored: np.ndarray = numbers.max() + numbers.min() - numbers
    return mirrored


def _but_for_the_first(query: Query, change: Change, numbers: np.ndarray) -> np.ndarray:
    first = np.s_[:, 0] if query.over else np.s_[0]
    changed = change(numbers)
    changed[first] = numbers[first]
    return changed


def _samples(results: Sequence[Result]) -> Iterator[tuple[int, Sample]]:
    for number, result in enumerate(results):
        for check in interval_claims(result.trace):
            yield from ((number, sample) for sample in samples_of(check))


def _first_units(results: Sequence[Result]) -> Places:
    """Each sample's filters and, since a function may filter unseen, its value for the first unit."""
    places: Places = {}
    for number, sample in _samples(results):
        if (measure := sample.origin.measure) is not None:
            first = float(sample.values[0]) if callable(measure) else None
            places.setdefault((number, sample.arm, name_of(measure)), []).append((sample.origin.where, first))
    return places


def _is_tested(probe: Probe, picking: Query, other: Query) -> bool:
    """Whether `other` may share rows with the query that picks, and a claim rests on its values."""
    if (other.arm, other.column) != (picking.arm, picking.column):
        return False
    levels = dict(picking.where + picking.by)
    if any(key in levels and set(wanted).isdisjoint(levels[key]) for key, wanted in other.where + other.by):
        return False
    # A large change to the query that picks would move the means by picking other rows.
    return _means(probe.plain) != _means(probe.call(other, nudge if other == picking else _mirror))


def _means(results: Sequence[Result]) -> list[float]:
    return [sample.mean for _, sample in _samples(results)]
