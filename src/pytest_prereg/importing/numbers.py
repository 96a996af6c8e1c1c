"""Reads numbers as people write them, and refuses those that could be read two ways."""

import datetime
import math
import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from ..errors import PreregError
from .sheets import Sheet

MARKS = {"point": ".", "comma": ","}
_WORDS: dict[str, float | None] = {
    **dict.fromkeys(["", "-", "–", "—", "na", "n/a", "#n/a", "<na>", "null", "none"]),
    **dict.fromkeys(["nan", "+nan", "-nan"], math.nan),
    **{sign + word: float(f"{sign}inf") for sign in ("", "+", "-") for word in ("inf", "infinity", "∞")},
    "true": 1.0,
    "false": 0.0,
}
_SPACES = " \u00a0\u202f\u2009'’"
_FORMS = {
    mark: re.compile(
        rf"[-+]?(?:\d+|[1-9]\d{{0,2}}(?P<group>[{other}{_SPACES}])\d{{3}}(?:(?P=group)\d{{3}})*|(?=[{mark}]\d))"
        rf"(?:[{mark}]\d*)?(?:e[-+]?\d+)?",
        re.ASCII,
    )
    for mark, other in (".,", ",.")
}
_DIGITS = {mark: str.maketrans(mark, ".", other + _SPACES) for mark, other in (".,", ",.")}
_PLAIN = re.compile(r"[-+]?\d{1,100}(?:\.\d*)?(?:[eE][-+]?\d\d?)?", re.ASCII).fullmatch
_TWO_WAYS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII).fullmatch
_DATE = re.compile(
    r"\d{1,4}([-./])\d\d?\1\d{1,4}.*|\d\d?[-. ]+[^\W\d]{3,4}\.?|[^\W\d]{3,4}[-. ]+\d\d"
).fullmatch
DATES = (datetime.date, datetime.time, datetime.timedelta)
AS_TEXT = "A spreadsheet may have turned what was typed into a date. Mend the cell, or export it again."


class Column(NamedTuple):
    """Some of the cells under one header."""

    name: str
    rows: Sequence[int]
    cells: Sequence[Any]


def _tidy(text: str) -> str:
    return text.strip().lower().replace("−", "-")


class Numbers:
    """The numbers in some columns of one file, which has one decimal mark."""

    def __init__(self, sheet: Sheet, columns: Sequence[Column], decimal: str | None) -> None:
        self.sheet, self.columns, self.told = sheet, columns, decimal is not None
        self.mark = MARKS[decimal] if decimal else self._mark()

    def _refuse(self, column: Column, cell: Any, problem: str) -> PreregError:
        return PreregError(f"{self._place(column, cell)} {problem}")

    def _place(self, column: Column, cell: Any) -> str:
        shown = repr(cell) if isinstance(cell, str) else str(cell)
        return f"{self.sheet.at(column.rows[column.cells.index(cell)])}: {shown:.60} in {column.name!r}"

    def _witnesses(self, mark: str) -> Iterator[tuple[Column, str]]:
        """The cells that are numbers under this decimal mark alone."""
        other = ".,".replace(mark, "")
        for column in self.columns:
            for cell in column.cells:
                if isinstance(cell, str) and (mark in cell or cell.count(other) > 1):
                    text = _tidy(cell)
                    if _FORMS[mark].fullmatch(text) and not _FORMS[other].fullmatch(text):
                        yield column, cell

    def _mark(self) -> str | None:
        point, comma = (next(self._witnesses(mark), None) for mark in ".,")
        if point and comma:
            raise PreregError(
                f"{self._place(*point)} fits only a decimal point, and {self._place(*comma)} only a decimal "
                "comma. Use one of them throughout the file."
            )
        return "," if comma else "." if point or self.sheet.from_program else None

    def read(self, column: Column) -> list[float | None]:
        """The cells as numbers, with None for those that are empty."""
        point = self.mark == "."
        grouped: bool | None = None
        numbers: list[float | None] = []
        for cell in column.cells:
            if type(cell) is float or cell is None:
                numbers.append(cell)
            elif not isinstance(cell, str):
                numbers.append(self._typed(column, cell))
            elif point and _PLAIN(cell):
                numbers.append(float(cell))
            elif (text := _tidy(cell)) in _WORDS:
                numbers.append(_WORDS[text])
            else:
                if not self.told and _TWO_WAYS(text) and text[-4] != self.mark:
                    grouped = grouped or self._groups_by(text[-4], column)
                    if not grouped:
                        raise self._two_ways(column, cell, text)
                numbers.append(self._written(column, cell, text))
        return numbers

    def _groups_by(self, sign: str, column: Column) -> bool:
        """Whether the column itself shows that this sign marks thousands, as 1,234.5 or 1,234,567 does."""
        texts = (_tidy(cell) for cell in column.cells if isinstance(cell, str) and sign in cell)
        return bool(self.mark) and any(
            _FORMS[str(self.mark)].fullmatch(t) and not _TWO_WAYS(t) for t in texts
        )

    def _two_ways(self, column: Column, cell: str, text: str) -> PreregError:
        small, large = ("point", "comma") if "." in text else ("comma", "point")
        return self._refuse(
            column,
            cell,
            f"is ambiguous: its {small} may mark decimals or thousands. Give --decimal {small} for decimals, "
            f"or --decimal {large} to read it as {text[:-4]}{text[-3:]}.",
        )

    def _written(self, column: Column, cell: str, text: str) -> float:
        mark = self.mark or "."
        if _FORMS[mark].fullmatch(text):
            if math.isfinite(number := float(text.translate(_DIGITS[mark]))):
                return number
            raise self._refuse(column, cell, "is too large to store. If it is infinite, write inf.")
        if text.endswith("%"):
            way_out = "A percentage may mean 55 or 0.55: write the plain number that the plan expects."
        elif any(form.fullmatch(text) for form in _FORMS.values()):
            way_out = "Its decimal mark is not the one that --decimal gives."
        elif text.startswith("#"):
            way_out = "It is a spreadsheet's error. Mend the formula, or widen the column."
        else:
            way_out = AS_TEXT if _DATE(text) else "Write the number alone, with no unit or remark."
        raise self._refuse(column, cell, f"is not a number. {way_out}")

    def _typed(self, column: Column, cell: Any) -> float:
        if isinstance(cell, int | Decimal) and -1e308 < cell < 1e308:
            return float(cell)
        way_out = AS_TEXT if isinstance(cell, DATES) else "Each cell holds one number."
        raise self._refuse(column, cell, f"is not a number. {way_out}")


def looks_like_a_date(text: str) -> bool:
    """Whether this is how a spreadsheet writes the date that it made of a name such as SEPT2 or 1-2."""
    return bool(re.fullmatch(r"\d\d?-(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)", text))
