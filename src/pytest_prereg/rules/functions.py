"""What kind of number a rule's own function gives, going by the kinds of the columns that it reads.

The runs need not show its range: a score that counts only if the run converged may still be 0 in the next.
So the function is called again, with the flags and grades that it reads at the ends of theirs.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..plan.kinds import CONSTANT, FLAG, GRADE, Kind, guess_kind
from .arrays import Arrays, Panel, Query, Relay, Scale, all_flags
from .trace import ACTIVE

MOST_FLIPPED = 8
"""Of the selections that a function reads: so many are each set against all the others."""


class _Fixed(Relay):
    """The same arrays, but with one value throughout what each of some queries gives."""

    def __init__(self, base: Arrays, values: Mapping[Query, float]) -> None:
        super().__init__(base)
        self._values = values

    def _fixed(self, query: Query, real: np.ndarray) -> np.ndarray:
        return np.full(real.shape, self._values[query]) if query in self._values else real

    def values(self, query: Query) -> np.ndarray:
        return self._fixed(query, self.base.values(query))

    def rows(self, query: Query) -> Sequence[np.ndarray]:
        return [self._fixed(query, run) for run in self.base.rows(query)]

    def panel(self, query: Query) -> Panel:
        panel = self.base.panel(query)
        return panel._replace(values=self._fixed(query, panel.values))


def scale_of_function(
    function: Callable[[Arrays], Any], arrays: Arrays, read: Sequence[Query], cells: np.ndarray
) -> Scale:
    """`read` are the queries of value columns that it asked, and `cells` is what it gave."""
    scales = {query: arrays.scale(query) for query in read}
    if scales and all(scale.kind == CONSTANT for scale in scales.values()):
        return Scale(CONSTANT)
    bounded = {query: scale for query, scale in scales.items() if scale.kind.is_trial}
    possible = _at_the_ends(function, arrays, bounded, cells) if bounded else None
    if possible is None:
        return Scale(guess_kind(cells), single=True)
    kind, open_ended = Kind("grade", float(possible.min()), float(possible.max())), len(bounded) < len(scales)
    if kind == GRADE and not open_ended and all(scale.kind == FLAG for scale in bounded.values()):
        kind = FLAG  # a share of successes, such as pass@k
    single = all(scale.single for scale in bounded.values()) and all_flags(possible)
    trials = min(scale.trials for scale in bounded.values())
    return Scale(kind, single=single, trials=trials, open_ended=open_ended)


def _at_the_ends(
    function: Callable[[Arrays], Any], arrays: Arrays, bounded: Mapping[Query, Scale], cells: np.ndarray
) -> np.ndarray | None:
    """Its real values, and those with its trials at their ends. None if that shows no finite range."""
    lows, highs = ({query: scale.ends[side] for query, scale in bounded.items()} for side in (0, 1))
    corners = [lows, highs]
    for query in list(bounded)[:MOST_FLIPPED] if len(bounded) > 1 else ():
        corners += [lows | {query: highs[query]}, highs | {query: lows[query]}]
    token = ACTIVE.set(None)  # these calls are no part of the rule
    try:
        with np.errstate(all="ignore"):
            ends = np.array([function(_Fixed(arrays, corner)) for corner in corners], float)
    except Exception:  # it need not be defined there
        return None
    finally:
        ACTIVE.reset(token)
    possible = np.append(ends, cells)
    return possible if np.isfinite(possible).all() and np.ptp(possible) else None
