"""Statistics of whole rows, such as an AUC, as one pseudo-value for each unit.

The pseudo-values have the statistic as their mean, and the jackknife's error as the error of that mean. So
a statistic goes wherever a column does: into comparisons, arithmetic, t tests and simulated experiments.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from numbers import Real
from types import FunctionType
from typing import Any, Self

import numpy as np

from ..errors import Incomplete, RuleError


class Statistic(str):
    """A function of some columns. It stands in a query as a column's name does, and its text is its label."""

    function: Callable[..., Any]
    columns: tuple[str, ...]
    _makeup: object

    def __new__(cls, function: Callable[..., Any], columns: tuple[str, ...]) -> Self:
        name = getattr(getattr(function, "func", function), "__name__", "<lambda>")
        self = super().__new__(cls, f"{'statistic' if name == '<lambda>' else name}({', '.join(columns)})")
        self.function, self.columns, self._makeup = function, columns, (_makeup(function, ()), columns)
        return self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Statistic) and self._makeup == other._makeup

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__

    def of(self, inputs: Sequence[np.ndarray]) -> float:
        """Its value on some rows, or NaN where they give none, as an AUC with one class."""
        try:
            value = self.function(*(column.copy() for column in inputs))
        except (ZeroDivisionError, np.linalg.LinAlgError):
            return math.nan
        if isinstance(value, np.ndarray) and value.size == 1:
            value = value.item()
        if not isinstance(value, Real):
            raise RuleError(f"{self} must give one number, not {value!r:.60}.")
        return float(value)


def _makeup(thing: Any, within: tuple[int, ...]) -> object:
    """What a function is made of. A rule makes its lambda anew at each call, and the jackknife is costly."""
    if thing is None or isinstance(thing, str | int | float):
        return repr(thing)
    if id(thing) in within:  # a function that calls itself
        return within.index(id(thing))
    of = partial(_makeup, within=(*within, id(thing)))
    if isinstance(thing, FunctionType):
        captured = [cell.cell_contents for cell in thing.__closure__ or ()]
        return thing.__code__, id(thing.__globals__), of([thing.__defaults__, thing.__kwdefaults__, captured])
    if isinstance(thing, partial):
        return of([thing.func, thing.args, thing.keywords])
    if isinstance(thing, np.ndarray):
        return thing.dtype.str, of(thing.tolist())
    if isinstance(thing, list | tuple | set | dict):
        return type(thing), tuple(map(of, thing.items() if isinstance(thing, dict) else thing))
    return id(thing), thing  # equal only for the same object, which is kept so that its id stays taken


def inputs_of(column: str) -> tuple[str, ...]:
    """The stored columns behind a query's column."""
    return column.columns if isinstance(column, Statistic) else (column,)


def pseudo_values(
    statistic: Statistic,
    arm: str,
    inputs: Sequence[np.ndarray],
    unit_of_row: np.ndarray,
    sizes: np.ndarray | None = None,
) -> np.ndarray:
    """One for each unit. With `sizes`, the units lie in clusters of those sizes, which are left out whole."""
    if not math.isfinite(whole := statistic.of(inputs)):
        raise Incomplete(f"{statistic} is {whole} on the rows of {arm}")
    if sizes is None:
        sizes = np.ones(unit_of_row.max() + 1, int)
    if len(sizes) < 2:
        return np.full(sizes.sum(), whole)
    cluster_of_row = np.repeat(np.arange(len(sizes)), sizes)[unit_of_row]
    known: dict[tuple[Any, ...], float] = {}  # an F1 of 10,000 answers has four kinds of row to leave out
    without = np.empty(len(sizes))
    for cluster in range(len(sizes)):
        inside = cluster_of_row == cluster
        rows = tuple(tuple(column[inside].tolist()) for column in inputs)
        if rows not in known:
            known[rows] = statistic.of([column[~inside] for column in inputs])
        without[cluster] = known[rows]
    if not np.isfinite(without).all():
        raise Incomplete(f"{statistic} of {arm} has no value without one of its units, so they are too few")
    others = sizes.sum() - sizes
    deviations = (np.average(without, weights=others) - without) * others / sizes
    return whole + np.repeat(deviations, sizes)
