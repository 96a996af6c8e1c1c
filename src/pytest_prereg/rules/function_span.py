"""The range of a rule's function that reads only flags, such as pass@k, a percentage or a gain.

The runs need not show it: a gain on which no question was lost may still be −1 on the next.
"""

from collections.abc import Callable, Mapping
from itertools import product
from typing import Any

import numpy as np

from .arrays import Arrays, Panel, Query
from .trace import ACTIVE
from .unseen import Span

MOST_FLAGS = 4
"""Selections of flags that a function may read, for its range to be worked out."""


class _Constant:
    """The same arrays, but with one value throughout each of some panels."""

    def __init__(self, arrays: Arrays, values: Mapping[Query, int]) -> None:
        self._arrays, self._values = arrays, values

    def __getattr__(self, name: str) -> Any:
        return getattr(self._arrays, name)

    def panel(self, query: Query) -> Panel:
        panel = self._arrays.panel(query)
        if query not in self._values:
            return panel
        return panel._replace(values=np.full(panel.values.shape, float(self._values[query])))


def span_of_function(
    function: Callable[[Any], Any], arrays: Arrays, read: Mapping[Query, Panel], cells: np.ndarray
) -> Span | None:
    """What it gives where each panel that it `read` is always 0 or always 1, and its real `cells`."""
    if not 0 < len(read) <= MOST_FLAGS or not all(panel.trials for panel in read.values()):
        return None
    corners = [dict(zip(read, corner, strict=True)) for corner in product((0, 1), repeat=len(read))]
    token = ACTIVE.set(None)  # these calls are no part of the rule
    try:
        with np.errstate(all="ignore"):
            ends = np.array([function(_Constant(arrays, corner)) for corner in corners], float)
    except Exception:  # it need not be defined there
        return None
    finally:
        ACTIVE.reset(token)
    if not np.isfinite(ends).all() or not np.ptp(ends):
        return None
    possible = np.append(ends, cells)
    return Span.of_flags(read.values(), float(possible.min()), float(possible.max()))
