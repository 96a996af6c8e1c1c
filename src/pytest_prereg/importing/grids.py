"""Reads delimited text and a workbook's sheets, in which the header may stand below a title."""

import csv
import io
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

from ..errors import PreregError, count
from .sheets import Column, Sheet, Wanted, limit, text_of

MAX_TITLE_ROWS = 100
SEPARATORS = ",;\t| "

Row = Sequence[Any]


def names_in(rows: Sequence[Row], wanted: Wanted) -> int:
    """How many wanted names the best of the first rows has, up to two.

    The header is the first row with two. A later row with more would turn the data above it into a title.
    """
    return min(2, max(map(wanted.count_in, rows[:MAX_TITLE_ROWS]), default=0))


def read_tab(name: str, rows: Sequence[Row], wanted: Wanted) -> Sheet:
    most = names_in(rows, wanted)
    filled = [i for i, row in enumerate(rows[:MAX_TITLE_ROWS]) if any(map(text_of, row))]
    if not filled:
        raise PreregError(f"{name} is empty, or its first {MAX_TITLE_ROWS} rows are.")
    place = next(i for i in filled if wanted.count_in(rows[i]) >= most)
    sheet = Sheet(name, [], [], place + 1, ", row ", from_program=False)
    return _fill(sheet, enumerate(rows[place:], place + 1), titles=filled.index(place))


def read_delimited(name: str, text: str, wanted: Wanted) -> Sheet:
    rows = max(text.count("\n"), text.count("\r")) - 1
    limit(name, rows=rows)
    csv.field_size_limit(2**30)  # trackers export whole histograms in one cell
    lines = io.StringIO(text, newline="")
    start = list(islice(lines, MAX_TITLE_ROWS))
    filled = [i for i, line in enumerate(start) if line.strip(SEPARATORS + '"\r\n')]
    if not filled:
        raise PreregError(f"{name} is empty, or its first {MAX_TITLE_ROWS} rows are.")
    best = (-1, False, False)
    for i, mark in ((i, mark) for i in filled for mark in SEPARATORS):
        cells = next(csv.reader([start[i]], delimiter=mark, skipinitialspace=True))
        # Comments and spaces come last, since the words of a title may be the wanted names.
        rank = (names_in([cells], wanted), mark != " " and start[i][0] != "#", len(cells) > 1)
        if rank > best:
            best, place, separator, header = rank, i, mark, cells
        if best == (2, True, True):
            break
    limit(name, cells=rows * len(header))
    if not wanted.count_in(header[:1]):
        start[place] = start[place].removeprefix("# ")  # numpy writes its header as a comment
    sheet = Sheet(name, [], [], place + 1, from_program=separator == ",")
    parsed = _parse(sheet, chain(start[place:], lines), separator)
    return _fill(sheet, parsed, titles=filled.index(place), separator=separator)


def _parse(sheet: Sheet, lines: Iterator[str], separator: str) -> Iterator[tuple[int, Row]]:
    """Each row with its line, from the header on. A `#` line that has the header's width is data."""
    first = line = sheet.header_line or 1
    width, comments = 0, []

    def uncommented() -> Iterator[str]:
        for number, text in enumerate(lines, first):
            # Inside a quoted cell, `line` is still that of the row's start.
            if text[0] == "#" and number == line > first and text.count(separator) + 1 != width:
                cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
                if len(cells) != width:
                    comments.append(number)
                    text = "\n"
            yield text

    reader = csv.reader(uncommented(), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for row in reader:
            if separator == " " and row[-1:] == [""]:  # a space at the end of a line separates nothing
                row.pop()
            width = width or len(row)
            yield line, row
            line = first + reader.line_num
    except csv.Error as error:
        raise PreregError(
            f"{sheet.name}:{line}: this row cannot be read ({error}). A quote may be left open, or followed "
            'by more text. Inside a quoted cell, write " as "".'
        ) from None
    if comments:
        sheet.notes.append(f"{sheet.name}:{comments[0]}: ignored {count(len(comments), 'comment line')}")


def _fill(sheet: Sheet, rows: Iterator[tuple[int, Row]], *, titles: int, separator: str = "") -> Sheet:
    """Give a sheet its header, which is the first of the rows, and the cells below it."""
    if titles:
        sheet.notes.append(f"{sheet.top}: ignored {count(titles, 'row')} above this header")
    _, header = next(rows)
    names = set(map(text_of, header)) - {""}
    width = max((i for i, cell in enumerate(header) if text_of(cell)), default=0) + 1
    cells: list[Any] = []
    sheet.lines = lines = []
    for line, row in rows:
        if row == header or not any(map(text_of, row)):  # files joined end to end repeat their header
            continue
        place = f"{sheet.name}{sheet.prefix}"
        if not names.isdisjoint(row) and len(names.intersection(row)) > max(
            1, min(len(names), len(row)) // 2
        ):
            raise PreregError(
                f"{place}{line}: this is a header, unlike the one above it, so the rows below would be "
                "misread. Put them in a file of their own."
            )
        if len(row) != width:
            # Spreadsheets save notes beside a table. Digits there are rather the rest of a split number.
            beyond = list(map(text_of, row[width:]))
            noted = len(row) == len(header) and not any(map(str.isdigit, beyond))
            if separator and (len(row) < width or (any(beyond) and not noted)):
                cure = f"Quote any cell that holds {separator!r}, such as a number with a decimal comma"
                if len(row) < width:
                    cure = "Fill it in, with a separator for each empty cell, or remove it"
                raise PreregError(
                    f"{place}{line}: this row has {count(len(row), 'cell')}, and the header on line "
                    f"{sheet.header_line} names {width}. {cure}."
                )
            row = row[:width]
        cells += row
        lines.append(line)
    sheet.columns = [Column(text_of(name), cells[i::width]) for i, name in enumerate(header[:width])]
    return sheet
