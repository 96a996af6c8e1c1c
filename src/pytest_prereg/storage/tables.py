"""A run's tables: the forms in which they are given, and what their summaries say. It needs no numpy."""

import csv
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ..errors import PreregError, listing, suggest
from ..plan.schema import StudyPlan
from .format import TableSummary

MAX_ROWS = 1_000_000
LONG = 10_000
"""A table with this many rows is stored as Parquet, since parsing CSV would be most of a verdict's time."""
FORMULA_STARTS = ("=", "+", "-", "@")
"""A spreadsheet takes a cell that starts with one of these for a formula."""


class Output(NamedTuple):
    content: bytes
    summary: TableSummary
    """What the run's manifest says of the table."""


def number_text(number: float) -> str:
    """The shortest text that reads back as the same number."""
    return "+inf" if number == math.inf else repr(number).removesuffix(".0")


def file_type(summary: TableSummary) -> str:
    """csv, parquet or, for a long table of format 2, npy."""
    return summary.get("file_type", "npy" if "csv_digest" in summary else "csv")


def file_name(table: str, summary: TableSummary) -> str:
    return f"{table}.{file_type(summary)}"


def csv_columns(content: bytes, summary: TableSummary) -> dict[str, Sequence[str]]:
    """The text of each column of a table that is stored as CSV."""
    _, *rows = csv.reader(line.decode() for line in content.splitlines())
    if summary.get("quoted"):
        rows = [[cell.removeprefix("'") for cell in row] for row in rows]
    return dict(zip(summary["columns"], zip(*rows, strict=True), strict=True))


def _is_column(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0


def _as_column(cells: Any) -> Any:
    """A numpy array of numbers as it is, and any other column as a list."""
    if type(cells).__name__ == "Series" and type(cells.dtype).__module__.startswith("numpy"):
        cells = cells.to_numpy() if cells.dtype.kind in "biuf" else cells
    if type(cells).__name__ == "ndarray" and cells.ndim == 1 and cells.dtype.kind in "biuf":
        return cells
    return cells.tolist() if hasattr(cells, "tolist") else list(cells)


def as_columns(data: Any) -> dict[str, Any]:
    """One row as a mapping, a list of rows, a mapping of columns or a DataFrame, as columns.

    Each is a list, or a numpy array of numbers.
    """
    # A table is measured before it is copied, so that one far too large is refused at once.
    parts = data.values() if isinstance(data, Mapping) else [data]
    if (rows := max(map(len, filter(_is_column, parts)), default=0)) > MAX_ROWS:
        raise PreregError(f"has {rows:,} rows, over the limit of {MAX_ROWS:,} a run. Store a summary")
    if hasattr(data, "to_dict") and hasattr(data, "columns"):
        named = [name for name in data.index.names if name and name not in data.columns]
        data = dict((data.reset_index(named) if named else data).items())
    if isinstance(data, Mapping):
        columns = {name: _as_column(value) for name, value in data.items() if _is_column(value)}
        lengths = {name: len(cells) for name, cells in columns.items()}
        if len(set(lengths.values())) > 1:
            raise PreregError(f"has columns of different lengths: {lengths}")
        rows = max(lengths.values(), default=1)
        return {name: columns[name] if name in columns else [value] * rows for name, value in data.items()}
    if isinstance(data, Sequence) and all(isinstance(row, Mapping) for row in data):
        return {name: [row.get(name) for row in data] for name in {name: 0 for row in data for name in row}}
    raise PreregError(f"must be a row, a list of rows, a mapping of columns or a DataFrame, not {data!r:.60}")


def encode(
    plan: StudyPlan, arm: str, outputs: Any, *, whole: bool = True, gaps: bool = False
) -> dict[str, Output]:
    """A run's outputs as stored.

    Unless `whole`, they may lack tables and value columns. With `gaps`, a value may be None in some rows.
    """
    # Not before a run has ended: a runner may set the number of threads before it imports numpy.
    from .encoding import encode_table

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
            encoded[name] = encode_table(plan, name, arm, as_columns(data), whole=whole, gaps=gaps)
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
