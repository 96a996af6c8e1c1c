"""Reads one column of a stored table, and makes no objects of the others."""

import io
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from .format import TableSummary
from .tables import csv_columns, file_type, number_text

_parse = partial(
    np.loadtxt, delimiter=",", quotechar='"', comments=None, encoding="utf-8", skiprows=1, ndmin=1
)


def _stored(content: bytes, summary: TableSummary, column: str, *, as_text: bool) -> Any:
    """A column as the file has it: floats in a numpy array, or texts in a list or an array of pyarrow's."""
    place = summary["columns"].index(column)
    if file_type(summary) == "parquet":
        from . import arrow

        cells = arrow.read_column(content, column)
        return arrow.to_numpy(cells) if cells.type == "double" else cells
    if file_type(summary) == "npy":
        values = np.load(io.BytesIO(content))[place]
        levels = summary.get("levels", {}).get(column)
        return [levels[code] for code in values.astype(int).tolist()] if levels else values
    if summary["rows"] == 1 and b'"' not in content:  # the commonest table, where a parser is slow to start
        cells = [content.splitlines()[1].split(b",")[place].decode()]
    else:
        with suppress(ValueError):  # as it is raised for a gap
            if not as_text:
                return _parse(io.BytesIO(content), float, usecols=place)
        cells = _parse(io.BytesIO(content), object, usecols=place).tolist()
    return [cell.removeprefix("'") for cell in cells] if summary.get("quoted") else cells


def _as_texts(cells: Any) -> list[str]:
    if isinstance(cells, np.ndarray):
        return [number_text(number) if number == number else "" for number in cells.tolist()]
    return cells if isinstance(cells, list) else cells.to_pylist()


def _as_numbers(cells: Any) -> np.ndarray:
    if isinstance(cells, np.ndarray):
        return cells
    return np.array([float(cell or "nan") for cell in _as_texts(cells)])


def texts(content: bytes, summary: TableSummary, column: str) -> np.ndarray:
    """A column as an array of `str`, in which a gap is empty."""
    return np.array(_as_texts(_stored(content, summary, column, as_text=True)), dtype=object)


def numbers(content: bytes, summary: TableSummary, column: str) -> np.ndarray:
    """A column as floats, in which a gap is NaN. Raises ValueError if it holds other text."""
    return _as_numbers(_stored(content, summary, column, as_text=False))


def as_bytes(content: bytes, summary: TableSummary, column: str) -> bytes:
    """A column of a long table, in a form that depends only on its cells."""
    cells = _stored(content, summary, column, as_text=True)
    return cells.tobytes() if isinstance(cells, np.ndarray) else ",".join(_as_texts(cells)).encode()


def key_codes(
    tables: Iterable[tuple[bytes, TableSummary]], key: str, *, as_text: bool
) -> tuple[list[Any], np.ndarray]:
    """The sorted levels of a key in some tables, and for each of their rows the place of its level."""
    found: dict[Any, int] = defaultdict(count().__next__)
    parts, last = [], None
    for content, summary in tables:
        cells = _stored(content, summary, key, as_text=as_text)
        # Most runs have the keys of the one before, and to compare them is far quicker than to look them up.
        if type(cells) is not type(last) or not _same(cells, last):
            levels = _as_texts(cells) if as_text else _as_numbers(cells).tolist()
            codes, last = np.fromiter(map(found.__getitem__, levels), np.int32, len(levels)), cells
        parts.append(codes)
    levels = sorted(found)
    ranks = np.argsort([found[level] for level in levels]).astype(np.int32)
    return levels, np.concatenate([ranks[codes] for codes in parts])


def _same(cells: Any, others: Any) -> bool:
    return np.array_equal(cells, others) if isinstance(cells, np.ndarray) else cells == others


def decode(content: bytes, summary: TableSummary) -> dict[str, Sequence[str]]:
    """The text of each column."""
    if file_type(summary) == "csv":
        return csv_columns(content, summary)  # one pass, however wide it is
    return {column: tuple(texts(content, summary, column).tolist()) for column in summary["columns"]}
