"""A true effect that the user states, put into the pilot's runs."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from ..errors import PreregError, RuleError
from ..rules.arrays import Data, Excluded, Level, Query, Source, table_of
from .simulated import Relay


class Effect(NamedTuple):
    """The true mean of `arm` is `size`, or that much above the mean of `other`."""

    column: str
    """`column`, `table.column` or `table.column[key=level,key=level]`."""
    arm: str
    other: str | None
    size: float

    def __str__(self) -> str:
        arms = self.arm if self.other is None else f"{self.arm} - {self.other}"
        return f"{self.column}: {arms} = {self.size:g}"


def _selection(data: Data, text: str, arm: str) -> Query:
    outputs = data.plan.outputs
    columns = {column for table in outputs.values() for column in table.values}
    filters = ""
    if text.endswith("]") and text not in columns:
        text, _, filters = text[:-1].partition("[")
    pairs = [
        [side.strip() for side in pair.partition("=")[::2]] for pair in filters.split(",") if pair.strip()
    ]
    table, dot, column = text.partition(".")
    query = Query(table, (), column, arm) if dot and text not in columns else Query(None, (), text, arm)
    name = table_of(data.plan, query._replace(where=tuple((key, ()) for key, _ in pairs)))
    keys, where = outputs[name].keys, dict[str, tuple[Level, ...]]()
    for key, level in pairs:
        try:
            where[key] = (*where.get(key, ()), float(level) if keys[key] == "number" else level)
        except ValueError:
            raise RuleError(f"{key} is a number, and {level!r} is not.") from None
    return query._replace(table=name, where=tuple(where.items()))


class _Marks(Data):
    """The runs with 1 for each value that `moved` selects, and 0 for every other."""

    def __init__(self, data: Data, moved: Query) -> None:
        super().__init__(data.run_set)
        self._data, self.moved = data, moved

    def excluded(self, arm: str) -> list[Excluded]:
        return self._data.excluded(arm)

    def _column(self, table: str, arm: str, column: str) -> np.ndarray:
        real = self._data._column(table, arm, column)
        if column in self.plan.outputs[table].keys:
            return real
        if (table, arm, column) != (self.moved.table, self.moved.arm, self.moved.column):
            return np.zeros(len(real))
        return self._data._select(table, self.moved)[0].astype(float)

    def may_mark(self, query: Query) -> bool:
        return (query.arm, query.column) == (self.moved.arm, self.moved.column)


class _Moved(Relay):
    def __init__(self, base: Source, marks: _Marks, amount: float) -> None:
        super().__init__(base)
        self._marks, self._amount = marks, amount

    def values(self, query: Query) -> np.ndarray:
        values = self.base.values(query)
        return values + self._amount * self._marks.values(query) if self._marks.may_mark(query) else values

    def rows(self, query: Query) -> Sequence[np.ndarray]:
        rows = self.base.rows(query)
        if not self._marks.may_mark(query):
            return rows
        return [run + self._amount * marks for run, marks in zip(rows, self._marks.rows(query), strict=True)]


class Stated:
    """Effects, checked against a pilot. Each moves its own arm by whatever makes it true."""

    def __init__(self, data: Data, effects: Sequence[Effect]) -> None:
        self.data = data
        # A difference is measured from where the other arm ends up, so the means come first.
        self.effects = sorted(effects, key=lambda effect: effect.other is not None)
        self._marks = list(map(self._checked, self.effects))
        moved = self.applied(lambda arm: np.full(size := len(data.units(arm)), 1 / size))
        for effect, marks in zip(self.effects, self._marks, strict=True):
            first, *others = (moved.values(query).mean() for query in _queries(effect, marks.moved))
            if abs(first - sum(others) - effect.size) > 1e-9 * max(map(abs, [first, *others, 1e-3])):
                raise PreregError(
                    f"another effect undoes {effect}. Each moves its first arm: "
                    "give an arm one effect, before any that is measured from it."
                )

    def _checked(self, effect: Effect) -> _Marks:
        try:
            if not np.isfinite(effect.size):
                raise RuleError("its size must be a finite number.")
            if effect.arm == effect.other:
                raise RuleError("it sets an arm against itself.")
            moved = _selection(self.data, effect.column, effect.arm)
            if not all(np.isfinite(self.data.values(query)).all() for query in _queries(effect, moved)):
                raise RuleError("the pilot holds +inf there, so it has no mean to move.")
            if np.isin(np.concatenate(self.data.rows(moved)), (0, 1)).all():
                raise RuleError("the pilot holds only 0 and 1 there, and a flag cannot be shifted.")
        except PreregError as error:
            raise PreregError(f"cannot apply {effect}: {error}") from None
        return _Marks(self.data, moved)

    def applied(self, truth: Callable[[str], np.ndarray]) -> Source:
        """The pilot with the effects, where `truth` gives the weights of an arm's runs in its true mean."""
        arrays: Source = self.data
        truth = cache(truth)
        for effect, marks in zip(self.effects, self._marks, strict=True):
            first, *others = (truth(q.arm) @ arrays.values(q) for q in _queries(effect, marks.moved))
            arrays = _Moved(arrays, marks, effect.size - (first - sum(others)))
        return arrays

    def reaching(self, queries: Sequence[Query]) -> list[Effect]:
        """The effects that move something that `queries` read."""
        return [
            effect
            for effect, marks in zip(self.effects, self._marks, strict=True)
            if any(marks.may_mark(query) and marks.values(query).any() for query in queries)
        ]


def _queries(effect: Effect, moved: Query) -> list[Query]:
    return [moved] if effect.other is None else [moved, moved._replace(arm=effect.other)]
