"""Checks a table's columns against the plan, and turns them into the bytes that are stored.

Equal tables give equal CSV, whose digest therefore tells whether two results are the same. The bytes of
Parquet differ between releases of pyarrow, so a long table keeps the digest that it would have as CSV too.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from types import NoneType
from typing import Any, NamedTuple

import numpy as np

from ..errors import PreregError, listing, suggest
from ..files import digest_bytes
from ..plan.kinds import Kind, guess_kind
from ..plan.schema import StudyPlan, Table
from .format import TableSummary
from .tables import FORMULA_STARTS, LONG, Output, number_text

MAX_KEY_LENGTH = 1000
CONTROL = re.compile("[\x00-\x1f\x7f\ud800-\udfff]")
_FORMULA = re.compile(rf"^\s*[{re.escape(''.join(FORMULA_STARTS))}]", re.MULTILINE)
_NEEDS_QUOTES = re.compile('[,"\r\n]')


class _Numbers(NamedTuple):
    values: np.ndarray
    gaps: np.ndarray
    """Which rows have no value. Their `values` are NaN, as are those of rows that logged a NaN."""

    def fields(self, order: np.ndarray, quoted: bool) -> list[str]:
        """Its cells as CSV has them."""
        pairs = zip(self.values[order].tolist(), self.gaps[order].tolist(), strict=True)
        return ["" if gap else number_text(value) for value, gap in pairs]

    def in_arrow(self, order: np.ndarray, quoted: bool) -> tuple[Any, Any]:
        """Its cells and its `fields`, as arrays of pyarrow's."""
        from .arrow import from_numpy, number_texts

        values, gaps = self.values[order], self.gaps[order]
        return from_numpy(values, gaps), number_texts(values, gaps)


class _Texts:
    """A column of text keys, as its sorted levels and each row's place among them."""

    def __init__(self, cells: tuple[str, ...]) -> None:
        self.levels = sorted(dict.fromkeys(cells))
        places = {level: place for place, level in enumerate(self.levels)}
        self.values = np.fromiter(map(places.__getitem__, cells), int, len(cells))
        self._lines = "\n".join(self.levels)  # one search through them all is quicker than one through each
        self.has_formula = bool(_FORMULA.search(self._lines))
        self._arrays: dict[bool, tuple[Any, Any]] = {}

    def fields(self, order: np.ndarray, quoted: bool) -> list[str]:
        return [_field(self.levels[place], quoted) for place in self.values[order].tolist()]

    def in_arrow(self, order: np.ndarray, quoted: bool) -> tuple[Any, Any]:
        from .arrow import from_numpy, from_texts

        if quoted not in self._arrays:
            levels = fields = from_texts(self.levels)
            if quoted or "," in self._lines or '"' in self._lines:
                fields = from_texts([_field(level, quoted) for level in self.levels])
            self._arrays[quoted] = levels, fields
        return tuple(array.take(from_numpy(self.values[order])) for array in self._arrays[quoted])


@lru_cache(maxsize=4)  # run after run has the same questions
def _texts(cells: tuple[str, ...]) -> _Texts | None:
    """None if one of them cannot be a key."""
    return None if max(map(len, cells)) > MAX_KEY_LENGTH or CONTROL.search("".join(cells)) else _Texts(cells)


def _field(text: str, quoted: bool) -> str:
    """A text in CSV. If the table is `quoted`, an apostrophe keeps a spreadsheet from computing it."""
    if quoted and text.lstrip().startswith((*FORMULA_STARTS, "'")):
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _number(cell: Any, column: str) -> float:
    """A Python, numpy or torch scalar as a float."""
    with suppress(TypeError, ValueError, RuntimeError, OverflowError):
        if not isinstance(cell, str | bytes):
            return float(cell.item() if hasattr(cell, "item") else cell)
    raise PreregError(f"has {cell!r:.60} in the column {column!r}, where one number belongs")


def _numbers(cells: Any, column: str) -> _Numbers:
    types = set(map(type, cells)) if isinstance(cells, list) else set()
    if types - {float, int, bool, NoneType}:
        cells = [None if cell is None else _number(cell, column) for cell in cells]
    gaps = np.array([cell is None for cell in cells]) if NoneType in types else np.zeros(len(cells), bool)
    try:
        return _Numbers(np.asarray(cells, float), gaps)
    except OverflowError:
        raise PreregError(f"has a whole number in the column {column!r} that is too large to store") from None


def _key(cells: Any, column: str, kind: str) -> _Numbers | _Texts:
    if kind == "number":
        values, gaps = _numbers(cells, column)
        if (finite := np.isfinite(values)).all():
            return _Numbers(values + 0.0, gaps)  # -0 is 0
        misfit, wanted = cells[finite.argmin()], "a finite number"
    else:
        wanted = f"a line of text of at most {MAX_KEY_LENGTH} characters"
        types = set(map(type, cells))
        if types != {str} and all(issubclass(one, str) for one in types):
            cells, types = list(map(str, cells)), {str}
        if types == {str} and (texts := _texts(tuple(cells))):
            return texts
        misfit = next(cell for cell in cells if not (isinstance(cell, str) and _texts((cell,))))
    misfit = misfit.item() if isinstance(misfit, np.generic) else misfit
    raise PreregError(f"has {misfit!r:.60} in the key column {column!r}, where {wanted} belongs")


def may_be_unscored(plan: StudyPlan, spec: Table, column: str, values: np.ndarray) -> bool:
    """Whether a NaN among these values is a trial that got no score, and no fault of the run."""
    if column in spec.missing:
        return True
    if not (spec.keys and 0 < len(scored := values[values == values]) < len(values)):
        return False
    if kind := spec.kind_of(column):
        return kind.is_trial
    return plan.divergence_rule is None and guess_kind(scored).is_trial


def contradiction(kind: Kind, values: np.ndarray) -> int | None:
    """The place of the first value that cannot be of this kind."""
    misfits = kind.contradicts(values)
    return int(misfits.argmax()) if misfits.any() else None


def _value(plan: StudyPlan, spec: Table, column: str, cells: Any, *, gaps: bool) -> _Numbers:
    numbers, kind = _numbers(cells, column), spec.kind_of(column)
    if kind and (row := contradiction(kind, numbers.values)) is not None:
        raise PreregError(
            f"has {number_text(numbers.values[row].item())} in {column!r}, which the plan declares "
            f"{kind.words}. That is in row {row + 1:,}"
        )
    if may_be_unscored(plan, spec, column, numbers.values):
        return _Numbers(numbers.values, np.isnan(numbers.values))
    if numbers.gaps.all() if gaps else numbers.gaps.any():
        raise PreregError(f"has None in the column {column!r}, where one number belongs")
    return numbers


def _require_planned(spec: Table, arm: str, columns: Mapping[str, Any], *, whole: bool) -> None:
    planned = [*spec.keys, *spec.values_of(arm)]
    for name in sorted(columns.keys() - set(planned), key=str):
        if any(cell is not None for cell in columns[name]):
            hint = suggest(name, planned)[:-1]
            raise PreregError(f"has the column {name!r}, which the plan does not give this arm. {hint}")
    if not len(next(iter(columns.values()), [])):
        raise PreregError("has no rows")
    if missing := [name for name in (planned if whole else spec.keys) if name not in columns]:
        raise PreregError(f"lacks the column {listing(missing)}")


def _order(keys: Mapping[str, _Numbers | _Texts], rows: int) -> np.ndarray:
    """The rows in the order of their keys, which must tell them apart."""
    if rows == 1:
        return np.arange(1)
    if not keys:
        raise PreregError(f"has {rows} rows, and the plan gives it no `keys` to tell them apart")
    order = np.lexsort([key.values for key in reversed(list(keys.values()))])
    repeats = np.all([np.diff(key.values[order]) == 0 for key in keys.values()], axis=0)
    if repeats.any():
        cells = []
        for name, key in keys.items():
            value = key.values[order[repeats.argmax()]].item()
            cells.append(f"{name}={key.levels[value] if isinstance(key, _Texts) else value!r}")
        raise PreregError(f"has two rows for {listing(cells)}")
    return order


def encode_table(
    plan: StudyPlan, table: str, arm: str, given: Mapping[str, Any], *, whole: bool, gaps: bool
) -> Output:
    """An error's message goes on from the table's name, which the caller puts before it."""
    spec = plan.outputs[table]
    _require_planned(spec, arm, given, whole=whole)
    keys = {name: _key(given[name], name, kind) for name, kind in sorted(spec.keys.items())}
    measured = (name for name in spec.values_of(arm) if name in given)
    values = {name: _value(plan, spec, name, given[name], gaps=gaps) for name in measured}
    order, columns = _order(keys, len(next(iter(given.values())))), {**keys, **values}
    summary: TableSummary = {"digest": "", "rows": len(order), "columns": list(columns)}
    # Only a table that needs it is quoted, so that all others keep the digests of format 1.
    texts = (key for key in keys.values() if isinstance(key, _Texts))
    quoted = any(map(_FORMULA.match, columns)) or any(key.has_formula for key in texts)
    header = ",".join(_field(name, quoted) for name in columns)
    if len(order) >= LONG:
        from . import arrow

        cells, fields = zip(*(column.in_arrow(order, quoted) for column in columns.values()), strict=True)
        content = arrow.write_parquet(dict(zip(columns, cells, strict=True)))
        summary |= {"csv_digest": arrow.digest_of_csv(header, fields), "file_type": "parquet"}
    else:
        rows = zip(*(column.fields(order, quoted) for column in columns.values()), strict=True)
        content = "\n".join([header, *(",".join(row) or '""' for row in rows), ""]).encode()
        if quoted:
            summary["quoted"] = True
    summary["digest"] = digest_bytes(content)
    if values and (unscored := int(np.all([one.gaps for one in values.values()], axis=0).sum())):
        summary["unscored"] = unscored
    for name, (numbers, empty) in values.items():
        if len(odd := numbers[~(np.isfinite(numbers) | empty)]):
            summary.setdefault("not_finite", {})[name] = sorted(set(map(number_text, odd.tolist())))
    return Output(content, summary)
