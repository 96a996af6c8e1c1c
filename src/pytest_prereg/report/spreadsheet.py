"""A table as a CSV file in which a spreadsheet finds no formula."""

import csv
import io
import math

from ..storage.tables import FORMULA_STARTS
from .blocks import Number, Table, Text, plain, visible
from .words import NO_BREAK


def _cell(cell: Text) -> str:
    if isinstance(cell, Number) and math.isfinite(cell.value):
        return str(cell.value)
    text = visible(plain(cell)).replace(NO_BREAK, " ")
    if text.lstrip().startswith(FORMULA_STARTS):
        return f"'{text}"
    return text


def as_csv(table: Table) -> bytes:
    text = io.StringIO()
    # With every cell quoted, a spreadsheet that splits at semicolons cannot start a cell within one.
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(map(_cell, row) for row in (table.header, *table.rows))
    return text.getvalue().encode("utf-8-sig")  # without the mark, Excel misreads non-Latin text
