"""Reads delimited text and a workbook's sheets, in which the header may stand below a title."""

import csv
import io
from collections.abc import Iterator, Sequence
from itertools import chain, islice, product
from typing import Any

from ..errors import PreregError, count
from .sheets import Column, Sheet, Wanted, limit, text_of

MAX_TITLE_ROWS = 100
SEPARATORS = ",;\t| "

Rows = Iterator[tuple[int, Sequence[Any]]]
"""The cells of each row, after its line."""


def read_delimited(name: str, text: str, wanted: Wanted) -> Sheet:
    rows = max(text.count("\n"), text.count("\r")) - 1
    limit(name, rows=rows)
    csv.field_size_limit(2**30)  # trackers export whole histograms in one cell
    lines = io.StringIO(text, newline="")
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
    if not wanted.score(header[:1]):
        start[place] = start[place].removeprefix("# ") or "\n"  # numpy writes its header as a comment
    titles = [(i, [line.strip(SEPARATORS)]) for i, line in enumerate(start[:place], 1)]
    sheet = Sheet(name, [], [], from_program=separator == ",")
    return fill(sheet, chain(titles, _parse(sheet, chain(start[place:], lines), place + 1, separator)), place)


def _parse(sheet: Sheet, lines: Iterator[str], first: int, separator: str) -> Rows:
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


def fill(sheet: Sheet, rows: Rows, place: int) -> Sheet:
    """Give a sheet the header that is at this place among the rows, and the cells below it."""
    if titles := sum(any(map(text_of, row)) for _, row in islice(rows, place)):
        sheet.notes.append(f"ignored {count(titles, 'row')} above the header")
    line, header = next(rows)
    if not (names := set(map(text_of, header)) - {""}):
        raise PreregError(f"{sheet.name} is empty, or its first {MAX_TITLE_ROWS} rows are.")
    sheet.top, width = f"{sheet.prefix}{line}", max(i for i, cell in enumerate(header, 1) if text_of(cell))
    cells: list[Any] = []
    sheet.lines = lines = []
    for line, row in rows:
        if row == header or not any(map(text_of, row)):  # files joined end to end repeat their header
            continue
        lines.append(line)
        if not names.isdisjoint(row) and len(names & set(row)) > max(1, min(len(names), len(row)) // 2):
            raise PreregError(f"{sheet.at(-1)}: this is a header, unlike the first. Split the file here.")
        # Spreadsheets save notes beside a table. Digits there are rather the rest of a split number.
        beyond = len(row) > width and [text for text in map(text_of, row[width:]) if text]
        if len(row) < width or (
            beyond and (len(row) != len(header) or (sheet.prefix == ":" and any(map(str.isdigit, beyond))))
        ):
            raise PreregError(
                f"{sheet.at(-1)}: this row has {count(len(row), 'cell')}, and the header names {width}. Give "
                "it all of them, and quote any that holds the separator, such as a decimal comma."
            )
        cells += row[:width]
    sheet.columns = [Column(text_of(name), cells[i::width]) for i, name in enumerate(header[:width])]
    return sheet
