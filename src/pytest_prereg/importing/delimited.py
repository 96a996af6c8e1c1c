"""Reads delimited text and a workbook's sheets, in which the header may stand below a title."""

import csv
import io
from collections.abc import Iterator, Sequence
from itertools import chain, islice, pairwise, product, zip_longest
from typing import Any

import numpy as np

from ..errors import PreregError, count
from ..storage.tables import LONG
from .names import loose
from .sheets import Column, Wanted, Worksheet, from_arrow, limit, text_of

MAX_TITLE_ROWS = 100
SEPARATORS = ",;\t| "

NumberedRows = Iterator[tuple[int, Sequence[Any]]]
"""The cells of each row, after its line."""


def read_delimited(name: str, text: bytes, wanted: Wanted) -> Worksheet:
    """`text` is UTF-8."""
    ends = text.count(b"\n")
    rows = (ends or text.count(b"\r")) - 1
    limit(name, rows=rows)
    csv.field_size_limit(2**30)  # trackers export whole histograms in one cell
    lines = io.TextIOWrapper(io.BytesIO(text), "utf-8", errors="replace", newline="")
    start = list(islice(lines, MAX_TITLE_ROWS)) or ["\n"]
    best = (-1, False, False, False)
    for (i, line), mark in product(enumerate(start), SEPARATORS):
        cells = next(csv.reader([line], delimiter=mark, skipinitialspace=True))
        # Comments and spaces come last, since the words of a title may be the wanted names.
        rank = (wanted.score(cells), any(cells), mark != " " and line[0] != "#", len(cells) > 1)
        if rank > best:
            best, place, separator, header = rank, i, mark, cells
        if best == (2, True, True, True):
            break
    limit(name, cells=rows * len(header))
    joined: list[str] = []
    if found := _two_rows([next(csv.reader([line], delimiter=separator)) for line in start], wanted):
        place, joined = found
    elif not wanted.score(header[:1]):
        start[place] = start[place].removeprefix("# ") or "\n"  # numpy writes its header as a comment
    titles = [(i, [line.strip(SEPARATORS)]) for i, line in enumerate(start[:place], 1)]
    sheet = Worksheet(name, [], np.arange(0), from_program=separator == ",")
    parsed = chain(titles, _parse(sheet, chain(start[place:], lines), place + 1, separator))
    names = _take_header(sheet, parsed, place, joined)
    below = np.arange(place + 1, ends + (not text.endswith(b"\n")), dtype=np.int32) + 1
    if rows >= LONG and (columns := _plain_columns(text, separator, place + 1, names, len(below))):
        sheet.columns, sheet.lines = columns, below
    else:
        _take_rows(sheet, parsed, names)
    return sheet


def read_tab(name: str, rows: Sequence[Sequence[Any]], wanted: Wanted) -> Worksheet:
    """One sheet of a workbook."""
    sheet, start = Worksheet.numbered(name, "row", [], 0), rows[:MAX_TITLE_ROWS]
    sheet.from_program = False
    ranks = [(wanted.score(row), any(row)) for row in start]
    place, joined = _two_rows(start, wanted) or (ranks.index(max(ranks)), [])
    numbered = enumerate(rows, 1)
    _take_rows(sheet, numbered, _take_header(sheet, numbered, place, joined))
    return sheet


def _plain_columns(
    text: bytes, separator: str, top: int, header: Sequence[str], lines: int
) -> list[Column] | None:
    """The columns below line `top`, if each of the `lines` there is one whole row, as programs write them.

    pyarrow parses those ten times as fast as Python does, but it cannot tell on which line a row stands.
    """
    import pyarrow
    from pyarrow import compute
    from pyarrow import csv as arrow_csv

    from ..storage.arrow import from_texts

    names, places = list(map(text_of, header)), list(map(str, range(len(header))))
    # pyarrow would close a quote that the last line leaves open.
    if separator == " " or not names[-1] or (b'"' in text and text.count(b'"') % 2):
        return None
    try:
        table = arrow_csv.read_csv(
            pyarrow.BufferReader(text),
            arrow_csv.ReadOptions(
                use_threads=False, block_size=len(text) + 1, skip_rows=top, column_names=places
            ),
            arrow_csv.ParseOptions(delimiter=separator, newlines_in_values=b'"' in text),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(places, "string"), null_values=[""], strings_can_be_null=True
            ),
        )
    except pyarrow.ArrowInvalid:
        return None
    if len(table) != lines:
        return None
    columns = list(map(from_arrow, names, table))
    cells = [column.distinct.array for column in columns]  # type: ignore[attr-defined]

    def any_cell(test: Any, column: Any, *arguments: Any) -> bool:
        return bool(compute.any(test(column, *arguments)).as_py())

    headers = from_texts(list(filter(None, names))).cast("string")
    empty_row = all(one.null_count or any_cell(compute.utf8_is_space, one) for one in cells)
    another_header = any(any_cell(compute.is_in, one, headers) for one in cells)
    late_quote = b'"' in text and any(any_cell(compute.match_substring_regex, one, '^ +"') for one in cells)
    return None if empty_row or another_header or late_quote else columns


def _two_rows(start: Sequence[Sequence[Any]], wanted: Wanted) -> tuple[int, list[str]] | None:
    """Where a header of two rows ends, and its names joined with dots, if a value is asked for so."""
    if not any("." in name for name in (*wanted.values, *wanted.templates)):
        return None
    rows = [list(map(text_of, row)) for row in start]
    for place, (upper, lower) in enumerate(pairwise(rows), 1):
        if any(map(wanted.is_value, filter(lambda text: "." in text, upper))):
            return None
        names, over = [], ""
        for top, bottom in zip_longest(upper, lower, fillvalue=""):
            over = (top or over) if bottom else ""  # a name may stand once over several columns
            names.append(f"{over}.{bottom}" if over not in ("", bottom) else bottom or top)
        if any(wanted.is_value(name) and name not in (*upper, *lower) for name in names):
            # pandas names its index in a third row, which is empty under the values.
            third = rows[place + 1] if place + 1 < len(rows) else []
            pairs = list(zip_longest(names, third, fillvalue=""))
            if any(third) and not any(
                below for name, below in pairs if loose(name) in wanted.names or wanted.is_value(name)
            ):
                return place + 1, [below or name for name, below in pairs]
            return place, names
    return None


def _parse(sheet: Worksheet, lines: Iterator[str], first: int, separator: str) -> NumberedRows:
    line, width = first, 0

    def uncommented() -> Iterator[str]:
        for number, text in enumerate(lines, first):
            # Inside a quoted cell, `line` is still where the row began. A row of full width is data.
            if text[0] == "#" and number == line > first and len(next(csv.reader([text], **form))) != width:
                sheet.notes.append("ignored the lines that start with #")
                text = "\n"
            yield text

    form: dict[str, Any] = {"delimiter": separator, "skipinitialspace": True}
    reader = csv.reader(uncommented(), strict=True, **form)
    try:
        for row in reader:
            if separator == " " and row[-1:] == [""]:  # a space at the end of a line separates nothing
                row.pop()
            width = width or len(row)
            yield line, row
            line = first + reader.line_num
    except csv.Error as error:
        problem = f"this row cannot be read ({error}). Mend its quotes."
        raise PreregError(f"{sheet.name}:{line}: {problem}") from None


def _take_header(sheet: Worksheet, rows: NumberedRows, place: int, joined: Sequence[str]) -> Sequence[Any]:
    """The header that ends at this place, or is `joined` from two rows. The rows go on below it."""
    if (titles := sum(any(map(text_of, row)) for _, row in islice(rows, place))) and not joined:
        sheet.notes.append(f"ignored {count(titles, 'row')} above the header")
    line, header = next(rows)
    header = joined or header
    if not any(map(text_of, header)):
        raise PreregError(f"{sheet.name} is empty, or its first {MAX_TITLE_ROWS} rows are.")
    sheet.top = f"{sheet.prefix}{line}"
    return header


def _take_rows(sheet: Worksheet, rows: NumberedRows, header: Sequence[Any]) -> None:
    names = set(map(text_of, header)) - {""}
    width = max(i for i, cell in enumerate(header, 1) if text_of(cell))
    cells: list[Any] = []
    lines = []
    for line, row in rows:
        if row == header or not any(map(text_of, row)):  # files joined end to end repeat their header
            continue
        lines.append(line)
        at = f"{sheet.name}{sheet.prefix}{line}"
        if not names.isdisjoint(row) and len(names & set(row)) > max(1, min(len(names), len(row)) // 2):
            raise PreregError(f"{at}: this is a header, unlike the first. Split the file here.")
        # Spreadsheets save notes beside a table. Digits there are rather the rest of a split number.
        beyond = len(row) > width and [text for text in map(text_of, row[width:]) if text]
        if len(row) < width or (
            beyond and (len(row) != len(header) or (sheet.prefix == ":" and any(map(str.isdigit, beyond))))
        ):
            raise PreregError(
                f"{at}: this row has {count(len(row), 'cell')}, and the header names {width}. Give "
                "it all of them, and quote any that holds the separator, such as a decimal comma."
            )
        cells += row[:width]
    sheet.columns = [Column.of(text_of(name), cells[i::width]) for i, name in enumerate(header[:width])]
    sheet.lines = np.array(lines)
