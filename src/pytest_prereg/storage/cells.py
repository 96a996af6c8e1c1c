"""Reads one column of a stored table, and makes no objects of the others."""

import csv
import io
import sys
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from .format import TableSummary
from .tables import is_matrix, number_text


def _from_matrix(content: bytes, summary: TableSummary, column: str) -> np.ndarray:
    # Counted from the end, which spares reading the header.
    columns_left = len(summary["columns"]) - summary["columns"].index(column)
    return np.frombuffer(content, "<f8", summary["rows"], len(content) - 8 * summary["rows"] * columns_left)


def _from_csv(content: bytes, summary: TableSummary, column: str, dtype: type) -> np.ndarray:
    return np.loadtxt(
        io.BytesIO(content),
        dtype,
        delimiter=",",
        quotechar='"',
        comments=None,
        skiprows=1,
        usecols=summary["columns"].index(column),
        ndmin=1,
        encoding="utf-8",
    )


def texts(content: bytes, summary: TableSummary, column: str) -> np.ndarray:
    """A column as an array of `str`, in which a gap is empty."""
    if column in (levels := summary.get("levels", {})):
        return np.array(levels[column], dtype=object)[_from_matrix(content, summary, column).astype(int)]
    if is_matrix(summary):
        cells = [number_text(x) if x == x else "" for x in _from_matrix(content, summary, column).tolist()]
    else:
        cells = _from_csv(content, summary, column, object).tolist()
        if summary.get("quoted"):
            cells = [cell.removeprefix("'") for cell in cells]
    return np.array(list(map(sys.intern, cells)), dtype=object)  # a key has few levels and many rows


def numbers(content: bytes, summary: TableSummary, column: str) -> np.ndarray:
    """A column as floats, in which a gap is NaN. Raises ValueError if it holds other text."""
    if is_matrix(summary) and column not in summary.get("levels", {}):
        return _from_matrix(content, summary, column)
    if (
        summary["rows"] == 1 and b'"' not in content
    ):  # the commonest table, for which a parser is slow to start
        cell = content.splitlines()[1].split(b",")[summary["columns"].index(column)]
        return np.array([float(cell or "nan")])
    if not is_matrix(summary):
        with suppress(ValueError):  # as it is raised for a gap
            return _from_csv(content, summary, column, float)
    cells = texts(content, summary, column)
    return np.where(cells == "", "nan", cells).astype(float)


def decode(content: bytes, summary: TableSummary) -> dict[str, Sequence[str]]:
    """The text of each column."""
    if is_matrix(summary):
        return {column: tuple(texts(content, summary, column).tolist()) for column in summary["columns"]}
    _, *rows = csv.reader(line.decode() for line in content.splitlines())  # one pass, however wide it is
    if summary.get("quoted"):
        rows = [[cell.removeprefix("'") for cell in row] for row in rows]
    return dict(zip(summary["columns"], zip(*rows, strict=True), strict=True))
