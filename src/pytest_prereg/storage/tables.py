"""A run's tables: checked against the plan, and turned into the bytes that are stored."""

import csv
import io
import math
import re
from collections.abc import Mapping, Sequence
from itertools import chain, pairwise
from typing import Any, NamedTuple

from ..errors import PreregError, listing, suggest
from ..files import digest_bytes
from ..plan.kinds import guess_kind
from ..plan.schema import StudyPlan, Table
from .format import TableSummary

MAX_ROWS = 1_000_000
MAX_KEY_LENGTH = 1000
LONG = 10_000
"""A table with this many rows is stored as a matrix, since parsing it would be most of a verdict's time."""
MOST_LEVELS = 1000
"""Of a text key in a matrix. They stand in the manifest, which every command reads."""
CONTROL = re.compile("[\x00-\x1f\x7f\ud800-\udfff]")
FORMULA_STARTS = ("=", "+", "-", "@")
"""A spreadsheet takes a cell that starts with one of these for a formula."""


class Output(NamedTuple):
    content: bytes
    summary: TableSummary
    """What the run's manifest says of the table."""


def number_text(number: float) -> str:
    """The shortest text that reads back as the same number."""
    return "+inf" if number == math.inf else repr(number).removesuffix(".0")


def _is_column(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0


def as_columns(data: Any) -> dict[str, list[Any]]:
    """One row as a mapping, a list of rows, a mapping of columns or a DataFrame, as columns."""
    # A table is measured before it is copied, so that one far too large is refused at once.
    parts = data.values() if isinstance(data, Mapping) else [data]
    if (rows := max(map(len, filter(_is_column, parts)), default=0)) > MAX_ROWS:
        raise PreregError(f"has {rows:,} rows, over the limit of {MAX_ROWS:,} a run. Store a summary")
    if hasattr(data, "to_dict") and hasattr(data, "columns"):
        named = [name for name in data.index.names if name and name not in data.columns]
        data = (data.reset_index(named) if named else data).to_dict("list")
    if isinstance(data, Mapping):
        if not any(map(_is_column, data.values())):
            return {name: [value] for name, value in data.items()}
        columns = {n: v.tolist() if hasattr(v, "tolist") else v for n, v in data.items()}
        lengths = {name: len(value) for name, value in columns.items() if _is_column(value)}
        if len(set(lengths.values())) > 1:
            raise PreregError(f"has columns of different lengths: {lengths}")
        rows = max(lengths.values())
        return {name: list(value) if name in lengths else [value] * rows for name, value in columns.items()}
    if isinstance(data, Sequence) and all(isinstance(row, Mapping) for row in data):
        return {name: [row.get(name) for row in data] for name in {name: 0 for row in data for name in row}}
    raise PreregError(f"must be a row, a list of rows, a mapping of columns or a DataFrame, not {data!r:.60}")


def as_number(value: Any, column: str) -> float:
    """A Python, numpy or torch scalar as a float."""
    if type(value) is float:
        return value
    try:
        if not isinstance(value, str | bytes):
            return float(value.item() if hasattr(value, "item") else value)
    except (TypeError, ValueError, RuntimeError, OverflowError):
        pass
    raise PreregError(f"has {value!r:.60} in the column {column!r}, where one number belongs")


def _key(value: Any, column: str, kind: str) -> str | float:
    if kind == "number":
        if math.isfinite(number := as_number(value, column)):
            return number + 0.0
    elif isinstance(value, str) and len(value) <= MAX_KEY_LENGTH and not CONTROL.search(value):
        return str(value)
    wanted = (
        "a finite number" if kind == "number" else f"a line of text of at most {MAX_KEY_LENGTH} characters"
    )
    raise PreregError(f"has {value!r:.60} in the key column {column!r}, where {wanted} belongs")


def may_be_unscored(plan: StudyPlan, spec: Table, column: str, cells: Sequence[Any]) -> bool:
    """Whether a NaN or a None among these cells is a trial that got no score, and no fault of the run."""
    if column in spec.missing:
        return True
    scored = [cell for cell in cells if type(cell) is float and cell == cell]
    if not (spec.keys and 0 < len(scored) < len(cells)):
        return False
    if kind := spec.kind_of(column):
        return kind.is_trial
    return plan.divergence_rule is None and guess_kind(scored).is_trial


def contradiction(spec: Table, column: str, cells: Sequence[Any]) -> tuple[int, str] | None:
    """The place of the first cell that cannot be of its column's kind, and what is wrong with it."""
    kind = spec.kind_of(column)
    if kind and math.isfinite(kind.lowest):
        for place, cell in enumerate(cells):
            if type(cell) is float and kind.contradicts(cell):
                return place, f"has {number_text(cell)} in {column!r}, which the plan declares {kind.words}"
    return None


def _values(plan: StudyPlan, spec: Table, column: str, given: Sequence[Any], *, gaps: bool) -> list[Any]:
    """A value column as floats, with an empty text in each row that has no value."""
    cells = [None if cell is None else as_number(cell, column) for cell in given]
    if found := contradiction(spec, column, cells):
        raise PreregError(f"{found[1]}. That is in row {found[0] + 1:,}")
    if may_be_unscored(plan, spec, column, cells):
        return ["" if cell is None or cell != cell else cell for cell in cells]
    if gaps and any(cell is not None for cell in cells):
        return ["" if cell is None else cell for cell in cells]
    return [as_number(cell, column) for cell in cells]


def _quote(text: str) -> str:
    return f"'{text}" if text.lstrip().startswith((*FORMULA_STARTS, "'")) else text


def is_matrix(summary: TableSummary) -> bool:
    return "csv_digest" in summary


def file_name(table: str, summary: TableSummary) -> str:
    return f"{table}.npy" if is_matrix(summary) else f"{table}.csv"


def _checked_columns(spec: Table, arm: str, data: Any, *, whole: bool) -> dict[str, list[Any]]:
    """A table's columns, provided that they are those of the plan. Unless `whole`, values may be absent."""
    columns, declared = as_columns(data), spec.values_of(arm)
    for name, cells in columns.items():
        if name not in spec.keys and name not in declared and any(cell is not None for cell in cells):
            hint = suggest(name, [*spec.keys, *declared])
            raise PreregError(f"has the column {name!r}, which the plan does not give this arm. {hint}"[:-1])
    if not next(iter(columns.values()), []):
        raise PreregError("has no rows")
    required = [*spec.keys, *declared] if whole else list(spec.keys)
    if missing := [name for name in required if name not in columns]:
        raise PreregError(f"lacks the column {listing(missing)}")
    return columns


def _sorted_rows(keys: Mapping[str, list[Any]], values: Mapping[str, list[Any]]) -> list[tuple[Any, ...]]:
    """The rows in the order of their keys, which must tell them apart."""
    width = len(keys)
    rows = sorted(zip(*keys.values(), *values.values(), strict=True), key=lambda row: row[:width])
    if not keys and len(rows) > 1:
        raise PreregError(f"has {len(rows)} rows, and the plan gives it no `keys` to tell them apart")
    for row, following in pairwise(rows):
        if row[:width] == following[:width]:
            cells = (f"{name}={cell!r}" for name, cell in zip(keys, row[:width], strict=True))
            raise PreregError(f"has two rows for {listing(cells)}")
    return rows


def _encode(plan: StudyPlan, spec: Table, arm: str, data: Any, *, whole: bool, gaps: bool) -> Output:
    columns = _checked_columns(spec, arm, data, whole=whole)
    keys = {
        name: [_key(cell, name, kind) for cell in columns[name]] for name, kind in sorted(spec.keys.items())
    }
    values = {
        name: _values(plan, spec, name, columns[name], gaps=gaps)
        for name in spec.values_of(arm)
        if name in columns
    }
    rows, header = _sorted_rows(keys, values), [*keys, *values]
    # Only a table that needs it is quoted, so that all others keep the digests of format 1.
    texts = chain(header, *(cells for name, cells in keys.items() if spec.keys[name] == "text"))
    quoted = any(str(cell).lstrip().startswith(FORMULA_STARTS) for cell in texts)
    write_text = _quote if quoted else str
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(write_text, header))
    writer.writerows(
        [write_text(cell) if isinstance(cell, str) else number_text(cell) for cell in row] for row in rows
    )
    content = text.getvalue().encode()
    summary: TableSummary = {"digest": digest_bytes(content), "rows": len(rows), "columns": header}
    if quoted:
        summary["quoted"] = True
    if values and (unscored := list(zip(*values.values(), strict=True)).count(("",) * len(values))):
        summary["unscored"] = unscored
    for name, cells in values.items():
        if found := {
            number_text(cell) for cell in cells if isinstance(cell, float) and not math.isfinite(cell)
        }:
            summary.setdefault("not_finite", {})[name] = sorted(found)
    table = Output(content, summary)
    return _as_matrix(table, spec, rows) if len(rows) >= LONG else table


def _as_matrix(table: Output, spec: Table, rows: list[tuple[Any, ...]]) -> Output:
    """The table as an .npy file of columns × rows, unless that cannot hold it."""
    import numpy as np

    summary = table.summary.copy()
    if any("nan" in found for found in summary.get("not_finite", {}).values()):
        return table  # in a matrix, NaN is a gap
    matrix, levels = np.empty((len(summary["columns"]), len(rows)), "<f8"), {}
    for place, name in enumerate(summary["columns"]):
        cells = [row[place] for row in rows]
        if spec.keys.get(name) == "text":
            levels[name] = sorted(set(cells))
            if len(levels[name]) > MOST_LEVELS:
                return table
            codes = {level: code for code, level in enumerate(levels[name])}
            matrix[place] = [codes[cell] for cell in cells]
        else:
            matrix[place] = [math.nan if cell == "" else cell for cell in cells]
    file = io.BytesIO()
    np.save(file, matrix)
    summary.pop("quoted", None)
    summary["csv_digest"], summary["digest"] = summary["digest"], digest_bytes(file.getvalue())
    if levels:
        summary["levels"] = levels
    return Output(file.getvalue(), summary)


def encode(
    plan: StudyPlan, arm: str, outputs: Any, *, whole: bool = True, gaps: bool = False
) -> dict[str, Output]:
    """A run's outputs as stored.

    Unless `whole`, they may lack tables and value columns. With `gaps`, a value may be None in some rows.
    """
    expected = [name for name, spec in plan.outputs.items() if spec.values_of(arm)]
    if not isinstance(outputs, Mapping):
        raise PreregError(
            f"outputs must map table names ({listing(expected)}) to tables, not be {outputs!r:.60}."
        )
    for name in outputs:
        if name not in expected:
            raise PreregError(f"the plan gives the arm {arm} no table {name!r}. {suggest(name, expected)}")
    if whole and (missing := [name for name in expected if name not in outputs]):
        raise PreregError(f"the outputs lack the table {listing(missing)}.")
    encoded = {}
    for name, data in outputs.items():
        try:
            encoded[name] = _encode(plan, plan.outputs[name], arm, data, whole=whole, gaps=gaps)
        except PreregError as error:
            raise PreregError(f"the table {name!r} {error}.") from None
    return encoded


def illegal_values(
    plan: StudyPlan, summaries: Mapping[str, TableSummary], *, declared_only: bool = False
) -> list[str]:
    """Each NaN, and each infinity where the plan allows none, as `nan in table.column`."""
    illegal = []
    for table, summary in summaries.items():
        for column, found in summary.get("not_finite", {}).items():
            spec = plan.outputs.get(table)
            if not declared_only or (spec and column in spec.values):
                allowed = ["+inf"] if spec and column in spec.infinite else []
                illegal += [f"{value} in {table}.{column}" for value in found if value not in allowed]
    return illegal
