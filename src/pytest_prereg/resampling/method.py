"""Finds out, by trying an entry's rules, how its runs may be resampled.

Blends are the better calibrated, but they invent runs. They are used only where that can do no harm.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from ..rules.arrays import Query, Source
from ..rules.outcome import Outcome, close, same_figures
from ..rules.rulebook import Result
from ..rules.trace import Check
from .probes import Watched, relabelled, rotations
from .roster import Roster
from .simulated import natural_range

BLENDS, WHOLE_RUNS = "blends", "whole runs"
MOST_BLENDED = 100
"""Blends cost the square of the number of units, and with this many they gain little."""
ROTATIONS, STRETCH = 9, 100.0
"""Rotations are tried at the runs' spread and at this multiple, which shows a threshold on single runs."""
SHAPELESS, SHAPE_ROTATIONS = 10, 99
"""Runs beyond this many can show that they are not normal: by a figure outside that many rotations' range."""
Evaluate = Callable[[Source], list[Result]]


@dataclass(frozen=True)
class Method:
    roster: Roster
    read: tuple[tuple[Query, ...], ...]
    """By criterion: the values and rows that it read on the real runs."""
    obstacle: str | None = None
    """Why the runs cannot be blended."""
    bounded: frozenset[Query] = frozenset()
    """Values that a rule looks at run by run, so that a blend must keep to their natural range."""
    by_name: bool = False
    """Whether a run must keep the name of its unit."""

    @property
    def queries(self) -> tuple[Query, ...]:
        return tuple(dict.fromkeys(chain(*self.read)))

    @property
    def name(self) -> str:
        return WHOLE_RUNS if self.obstacle else BLENDS


def _alike(before: Result, now: Result) -> bool:
    if before.state != now.state or now.state not in ("met", "missed"):
        return False
    return same_figures(Outcome("", (before,)), Outcome("", (now,)))


def _counterparts(real: Result, others: Sequence[Result]) -> Iterator[tuple[Check, list[Check]]]:
    """Each comparison of numbers, with the same one as it was made on other runs."""
    for i, check in enumerate(real.trace.checks):
        if check.figure is not None:
            yield (
                check,
                [c for other in others for c in other.trace.checks[i : i + 1] if c.label == check.label],
            )


def _rounding_decides(real: Result, others: Sequence[Result]) -> bool:
    return any(
        again.met != check.met and close(again.value, check.value) and close(again.bound, check.bound)
        for check, same in _counterparts(real, others)
        for again in same
    )


def _outlying(real: Result, others: Sequence[Result]) -> bool:
    return any(
        not any(close(again.value, check.value) for again in same)
        and len({again.value > check.value for again in same}) == 1
        for check, same in _counterparts(real, others)
    )


def _lumpy(values: np.ndarray, result: Result, *, by_moments: bool) -> bool:
    """Whether runs land on exact values, as flags and counts do, in a way that matters to the rule."""
    if (values == values[0]).all():
        return False
    whole = bool((values == values.round()).all())
    if not by_moments:
        return whole or any((values == edge).sum() > 1 for edge in natural_range(values))
    equality = any(check.figure is not None and check.op in ("==", "!=") for check in result.trace.checks)
    return whole and (equality or 0 in values)


def too_many(roster: Roster, arm: str) -> bool:
    return len(roster.real_families[arm].places) > MOST_BLENDED


def _obstacle_in_values(data: Source, queries: Collection[Query]) -> str | None:
    read = {query: data.values(query) for query in queries}
    for query, values in read.items():
        if not np.isfinite(values).all():
            return f"{query.column} holds +inf"
    return "the runs of each arm are all alike" if all((v == v[0]).all() for v in read.values()) else None


def choose(evaluate: Evaluate, data: Source, roster: Roster) -> Method:
    """The method for the entry that `evaluate` calls, which must have a verdict on `data`."""
    watched = Watched(data)
    real = evaluate(watched)
    read = tuple(tuple(watched.read[result.trace]) for result in real)
    arms = sorted({arm for result in real for arm in result.trace.arms})

    def blind_to_names() -> bool:
        return all(map(_alike, real, evaluate(relabelled(data, roster))))

    def rotated(number: int, stretch: float) -> list[tuple[Result, ...]]:
        """By criterion."""
        return list(zip(*map(evaluate, rotations(data, roster, number, stretch)), strict=True))

    if not blind_to_names():
        roster = roster.pairing(arms)
        if not blind_to_names():
            return Method(roster, read, "its figures depend on which unit is which", by_name=True)
    if watched.by_row:
        return Method(roster, read, "it reads single rows")
    if any(too_many(roster, arm) for arm in arms):
        return Method(roster, read, f"it has over {MOST_BLENDED} units")
    if obstacle := _obstacle_in_values(data, list(chain(*read))):
        return Method(roster, read, obstacle)

    bounded: set[Query] = set()
    for i, (near, far) in enumerate(zip(rotated(ROTATIONS, 1), rotated(ROTATIONS, STRETCH), strict=True)):
        result, queries = real[i], read[i]
        # A rotation keeps each mean and covariance. Figures that it cannot move see nothing of single runs.
        by_moments = all(_alike(result, other) for other in near) and all(
            _alike(far[0], other) for other in far
        )
        if _rounding_decides(result, near + far):
            return Method(roster, read, "it checks an identity to the last digit")
        for query in queries:
            if _lumpy(data.values(query), result, by_moments=by_moments):
                return Method(roster, read, f"{query.column} takes exact values, as a flag or a count does")
        if by_moments:
            continue
        # Between two values of a run there may be an identity. Of one value there is only its range.
        if len({query._replace(arm="") for query in queries}) > 1 or any(query.by for query in queries):
            return Method(roster, read, "it combines several values within a run")
        shaped = any(len(roster.kept[query.arm]) > SHAPELESS for query in queries)
        if shaped and _outlying(result, rotated(SHAPE_ROTATIONS, 1)[i][1:]):
            return Method(roster, read, "the runs are not normally distributed, and its figures show that")
        bounded |= set(queries)
    return Method(roster, read, bounded=frozenset(bounded))
