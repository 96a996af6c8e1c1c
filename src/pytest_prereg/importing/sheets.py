"""Reads a file of any of the formats as a header and rows of cells, each row with its line."""

import csv
import io
import json
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from itertools import chain, islice
from pathlib import Path
from typing import Any

from ..errors import PreregError, count

MAX_BYTES = 250_000_000
MAX_ROWS = 2_000_000
MAX_CELLS = 20_000_000
MAX_TITLE_ROWS = 100
SEPARATORS = ",;\t| "
DELIMITED, JSON_LINES, PARQUET, WORKBOOKS = (
    (".csv", ".tsv", ".tab", ".txt"),
    (".jsonl", ".ndjson"),
    (".parquet", ".pq"),
    (".xlsx", ".xlsm"),
)
SUFFIXES = DELIMITED + JSON_LINES + PARQUET + WORKBOOKS
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)(\d+)"[^>]*(?<!/)>')

Row = Sequence[Any]
Known = Callable[[str], bool]
"""Whether a name is one that the import looks for. The header is the row that has such names."""


@dataclass(eq=False)
class Sheet:
    name: str
    header: list[str]
    rows: list[Row]
    lines: Sequence[int]
    header_line: int | None = None
    prefix: str = ":"
    """What stands between the name and a row's number."""
    from_program: bool = True
    """Whether the format is one in which a point is always a decimal point."""
    guessed_encoding: str | None = None
    notes: list[str] = field(default_factory=list)

    def at(self, row: int) -> str:
        return f"{self.name}{self.prefix}{self.lines[row]}"

    @property
    def top(self) -> str:
        return f"{self.name}{self.prefix}{self.header_line}" if self.header_line else self.name


class File:
    """One of the user's files. It is read once, so that its digest is that of what was imported."""

    def __init__(self, path: Path, name: str, encoding: str | None) -> None:
        self.path, self.name, self.encoding, self.suffix = path, name, encoding, path.suffix.lower()

    @cached_property
    def content(self) -> bytes:
        if self.suffix not in SUFFIXES:
            raise PreregError(f"{self.name}: save it as .csv, .tsv, .jsonl, .parquet or .xlsx.")
        _limit(self.name, self.path.stat().st_size, MAX_BYTES, "bytes")
        return self.path.read_bytes()

    @cached_property
    def _workbook(self) -> Any:
        calamine = _library("python_calamine", self.name)
        with _damage(self.name, "an Excel workbook"):
            with zipfile.ZipFile(io.BytesIO(self.content)) as book:
                _limit(self.name, sum(p.file_size for p in book.infolist()), MAX_BYTES, "bytes unpacked")
                # The reader allocates a sheet's whole rectangle, so one stray cell can exhaust the memory.
                for part in book.namelist():
                    if "worksheets/" in part and (cells := _FILLED_CELL.findall(book.read(part))):
                        letters = max({column for column, _ in cells}, key=lambda c: (len(c), c))
                        width = sum((letter - 64) * 26**i for i, letter in enumerate(reversed(letters)))
                        _check_size(self.name, max(int(row) for _, row in cells), width)
            return calamine.CalamineWorkbook.from_filelike(io.BytesIO(self.content))

    @cached_property
    def tabs(self) -> dict[str, list[Row]]:
        """A workbook's sheets, but for the empty ones."""
        book = self._workbook
        with _damage(self.name, "an Excel workbook"):
            read = (book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names)
            tabs = {tab.name: tab.to_python(skip_empty_area=False) for tab in read}
        return {name: rows for name, rows in tabs.items() if rows}

    def sheet(self, tab: str | None, known: Known) -> Sheet:
        if tab is not None:
            sheet = _below_header(f"{self.name}#{tab}", ", row ", enumerate(self.tabs[tab], 1), known)
            sheet.from_program = False
        elif self.suffix in PARQUET:
            sheet = _parquet(self.name, self.content)
        else:
            text, guessed = self._text()
            sheet = _json(self.name, text) if self.suffix in JSON_LINES else _csv(self.name, text, known)
            sheet.guessed_encoding = guessed
        if not sheet.rows:
            raise PreregError(f"{sheet.name} has no rows of data. Export it again, or remove it.")
        return sheet

    def _text(self) -> tuple[str, str | None]:
        from bs4 import UnicodeDammit

        # Valid UTF-8 wins over a Windows encoding, which may have been given for another of the files.
        given = (self.encoding or "cp1252").lower()
        read = UnicodeDammit(self.content, [given] * given.startswith("utf"), user_encodings=["utf-8", given])
        text, encoding = read.unicode_markup or "", str(read.original_encoding)
        if "\0" in text:
            raise PreregError(
                f"{self.name} is not text, or is UTF-16 with no byte-order mark. Give it the extension of "
                "its format, or use --encoding utf-16-le."
            )
        _limit(self.name, max(text.count("\n"), text.count("\r")) - 1, MAX_ROWS, "rows")
        sure = encoding.startswith("utf") or (bool(self.encoding) and encoding == given)
        return text.lstrip("\ufeff"), None if sure and not read.contains_replacement_characters else encoding


def _limit(name: str, size: int, most: int, what: str) -> None:
    if size > most:
        raise PreregError(
            f"{name} has {size:,} {what}, over the limit of {most:,}. Export only the rows and columns that "
            "the plan needs, or import the runs in parts."
        )


def _check_size(name: str, rows: int, width: int) -> None:
    _limit(name, rows, MAX_ROWS, "rows")
    _limit(name, rows * width, MAX_CELLS, f"cells ({rows:,} rows by {width:,} columns)")


def _library(module: str, name: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        package = module.partition(".")[0].replace("_", "-")
        raise PreregError(f"reading {name} needs {package}. Run: pip install {package}") from None


@contextmanager
def _damage(name: str, kind: str) -> Iterator[None]:
    try:
        yield
    except PreregError:
        raise
    except Exception as error:  # each reader has its own kinds, and its decompressor has more
        raise PreregError(
            f"{name} cannot be read as {kind} ({error!s:.120}). It may be cut short, locked with a "
            "password, or of another format. Export it again."
        ) from None


def _is_blank(row: Row) -> bool:
    return not any(not isinstance(cell, str) or cell.strip() for cell in row)


def _names(row: Row) -> list[str]:
    return [str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell).strip() for cell in row]


def find_header(rows: Iterable[Row], known: Known) -> tuple[int, int]:
    """How many known names the header has, and which row it is.

    It is the first that has two. A later row with more would turn the data above it into a title.
    """
    scores = [
        -1 if _is_blank(row) else sum(map(known, _names(row))) for row in islice(rows, MAX_TITLE_ROWS)
    ] or [-1]
    place = next((i for i, score in enumerate(scores) if score > 1), scores.index(max(scores)))
    return scores[place], place


def _below_header(name: str, prefix: str, numbered: Iterator[tuple[int, Row]], known: Known) -> Sheet:
    start = list(islice(numbered, MAX_TITLE_ROWS))
    score, place = find_header((row for _, row in start), known)
    if score < 0:
        raise PreregError(f"{name} is empty, or its first {MAX_TITLE_ROWS} rows are. Export it again.")
    header_line, header = start[place]
    lines: list[int] = []
    sheet = Sheet(name, _names(header), [], lines, header_line, prefix)
    if titles := sum(not _is_blank(row) for _, row in start[:place]):
        sheet.notes.append(f"{sheet.top}: ignored {count(titles, 'row')} above this header")
    most = MAX_CELLS // len(header)
    names = set(filter(None, sheet.header))
    for line, row in chain(start[place + 1 :], numbered):
        if row != header and not _is_blank(row):  # files joined end to end repeat their header
            if len(names.intersection(row)) > max(1, min(len(names), len(row)) // 2):
                raise PreregError(
                    f"{name}{prefix}{line}: this is a header, unlike the one above it, so the rows below "
                    "would be misread. Put them in a file of their own."
                )
            sheet.rows.append(row)
            lines.append(line)
            if len(lines) > most:
                _check_size(name, len(lines), len(header))
    return sheet


def _records(name: str, text: str, separator: str) -> Iterator[tuple[int, Row]]:
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True
    )
    line = 1
    try:
        for row in reader:
            # A space at the end of a line separates nothing.
            yield line, row[:-1] if separator == " " and row[-1:] == [""] else row
            line = reader.line_num + 1
    except csv.Error as error:
        raise PreregError(
            f"{name}:{line}: this row cannot be read ({error}). A quote may be left open, or followed by "
            'more text. Inside a quoted cell, write " as "".'
        ) from None


def _csv(name: str, text: str, known: Known) -> Sheet:
    csv.field_size_limit(2**30)  # trackers export whole histograms in one cell
    start = text[:1_000_000]

    def fit(separator: str) -> tuple[bool, int]:
        rows = []
        with suppress(PreregError):
            for _, row in islice(_records(name, start, separator), MAX_TITLE_ROWS):
                rows.append(row)
        score, place = find_header(rows, known)
        # Spaces come last, since they also split a title into words that may be the plan's names.
        if separator == " ":
            return False, score if score > 1 else -1
        return score > 1, score if score > 0 else min(len(rows[place]) - 2, 0) if rows else -1

    separator = max(SEPARATORS, key=fit)
    sheet = _below_header(name, ":", _records(name, text, separator), known)
    sheet.from_program = separator == ","
    width = max(i for i, own in enumerate(sheet.header) if own) + 1
    for i, row in enumerate(sheet.rows):
        if len(row) != width:
            # Spreadsheets save notes beside a table. Digits there are rather the rest of a split number.
            beyond = [cell.strip() for cell in row[width:]]
            noted = len(row) == len(sheet.header) and not any(map(str.isdigit, beyond))
            if len(row) < width or (any(beyond) and not noted):
                cause = (
                    "Fill it in, with a separator for each empty cell, or remove it"
                    if len(row) < width
                    else f"Quote any cell that holds {separator!r}"
                    + ", such as a number with a decimal comma" * (separator == ",")
                )
                raise PreregError(
                    f"{sheet.at(i)}: this row has {count(len(row), 'cell')}, and the header on line "
                    f"{sheet.header_line} names {width}. {cause}."
                )
    del sheet.header[width:]
    return sheet


def _flat(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A JSON object, with the keys of those inside it joined by dots."""
    flat: dict[str, Any] = {}
    for key, value in pairs:
        for name, cell in value.items() if isinstance(value, dict) else [(None, value)]:
            if (name := key.strip() if name is None else f"{key}.{name}") in flat:
                raise PreregError(f"{name!r} is given twice. Keep one.")
            flat[name] = cell
    return flat


def _json(name: str, text: str) -> Sheet:
    # 1e999 and NaN stay as they are written, for the checks that every number gets.
    decode = json.JSONDecoder(
        object_pairs_hook=_flat, parse_float=lambda t: x if (x := float(t)) - x == 0 else t
    ).decode
    records, lines = [], []
    for line, source in enumerate(io.StringIO(text, newline=None), 1):
        if source.strip():
            try:
                records.append(decode(source))
                if not isinstance(records[-1], dict):
                    raise ValueError("it is no object")
            except PreregError as error:
                raise PreregError(f"{name}:{line}: {error}") from None
            except (ValueError, RecursionError) as error:
                raise PreregError(
                    f"{name}:{line}: this line cannot be read ({getattr(error, 'msg', error)}). "
                    "JSON Lines has one whole {...} on each line."
                ) from None
            lines.append(line)
    header = list(dict.fromkeys(chain.from_iterable(records)))
    _check_size(name, len(records), len(header))
    return Sheet(name, header, [list(map(record.get, header)) for record in records], lines)


def _parquet(name: str, content: bytes) -> Sheet:
    parquet, arrow = _library("pyarrow.parquet", name), _library("pyarrow", name)
    with _damage(name, "Parquet"):
        file = parquet.ParquetFile(arrow.BufferReader(content))
        meta = file.metadata
        _check_size(name, meta.num_rows, meta.num_columns)
        size = sum(meta.row_group(i).total_byte_size for i in range(meta.num_row_groups))
        _limit(name, size, MAX_BYTES, "bytes unpacked")
        table = file.read(use_threads=False)
        while any(map(arrow.types.is_struct, table.schema.types)):
            table = table.flatten()
        columns = []
        for column in table.columns:
            if arrow.types.is_float32(column.type):  # by way of text, so that 0.1 stays 0.1, as in a CSV
                column = column.cast("string").cast("float64")
            elif arrow.types.is_temporal(column.type):  # nanoseconds have no Python type
                column = column.cast("string")
            columns.append(column.to_pylist())
    rows: list[Row] = list(zip(*columns, strict=True))
    return Sheet(name, _names(table.column_names), rows, range(1, len(rows) + 1), prefix=", row ")
