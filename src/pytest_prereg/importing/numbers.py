"""Reads numbers as people write them, and refuses those that could be read two ways."""

import datetime
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

from ..errors import PreregError
from .options import Options
from .sheets import UNLOGGED, Column, Sheet

DATES = (datetime.date, datetime.time, datetime.timedelta)
AS_TEXT = "A spreadsheet may have turned what was typed into a date. Mend the cell, or export it again."
_WORDS: dict[str, float | None] = {
    **dict.fromkeys(["", "-", "–", "—", "na", "n/a", "#n/a", "<na>", "null", "none"]),
    **dict.fromkeys(["nan", "+nan", "-nan"], math.nan),
    **{sign + word: float(f"{sign}inf") for sign in ("", "+", "-") for word in ("inf", "infinity", "∞")},
    "true": 1.0,
    "false": 0.0,
}
_OTHER = {".": ",", ",": "."}
_SPACES = " \u00a0\u202f\u2009'’"
# By decimal mark: a number, whose thousands may be marked by the other sign or by spaces.
_FORMS = {
    mark: re.compile(
        rf"[-+]?(?:\d+|[1-9]\d{{0,2}}(?P<group>[{other}{_SPACES}])\d{{3}}(?:(?P=group)\d{{3}})*|(?=[{mark}]\d))"
        rf"(?:[{mark}]\d*)?(?:e[-+]?\d+)?",
        re.ASCII,
    ).fullmatch
    for mark, other in _OTHER.items()
}
_DIGITS = {mark: str.maketrans(mark, ".", other + _SPACES) for mark, other in _OTHER.items()}
_TWO_WAYS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII).fullmatch
_DATE = re.compile(
    r"\d{1,4}([-./])\d\d?\1\d{1,4}.*|\d\d?[-. ]+[^\W\d]{3,4}\.?|[^\W\d]{3,4}[-. ]+\d\d"
).fullmatch
# The largest float64 and float32, which trackers write for an infinity, to as few as three digits.
_STAND_INS = (1.7976931348623157e308, 3.4028234663852886e38)


def _tidy(cell: str) -> str:
    # MLflow's downloads put a quote before a minus, so that no spreadsheet takes it for a formula.
    return cell.strip().lower().replace("−", "-").replace("'-", "-", 1)


class Numbers:
    """The numbers in some columns of one sheet, which has one decimal mark.

    Unless the user gives the mark, it is shown by any cell that is a number under that mark alone. A cell
    such as 1,234 shows nothing, and is read as 1234 only if its own column shows that commas mark thousands.
    """

    def __init__(self, sheet: Sheet, columns: Sequence[Column], options: Options) -> None:
        self.sheet, self.columns, self.options = sheet, columns, options
        self.mark = {"point": ".", "comma": ","}[options.decimal] if options.decimal else self._mark()
        if self.mark == ",":
            sheet.notes.append(f"{sheet.name}: read with decimal commas")
        self.words = dict(_WORDS)
        for word, number in options.words:
            try:
                self.words[_tidy(word)] = float(number)
            except ValueError:
                raise PreregError(f"{options.spell('word', word, number)}: that is no number.") from None

    def _witness(self, mark: str) -> str | None:
        """The first cell that is a number under this decimal mark alone."""
        other = _OTHER[mark]
        for column in self.columns:
            for row, cell in enumerate(column.cells):
                marked = type(cell) is str and (mark in cell or cell.count(other) > 1)
                if marked and _FORMS[mark](_tidy(cell)) and not _FORMS[other](_tidy(cell)):
                    return self.sheet.quote(column, row)
        return None

    def _mark(self) -> str | None:
        point, comma = self._witness("."), self._witness(",")
        if point and comma:
            raise PreregError(
                f"{point} fits only a decimal point, and {comma} only a decimal comma. Use one of them "
                "throughout the file."
            )
        if comma:
            return ","
        return "." if point or self.sheet.from_program else None

    def read(self, column: Column) -> list[Any]:
        """The cells as floats, with None for those that are empty. UNLOGGED stays as it is."""
        # A column of plain numbers, as programs write, takes no Python step for each cell.
        with suppress(TypeError, ValueError):
            text = "".join(column.cells)
            if self.mark == "." and text.isascii() and "_" not in text and not self.options.words:
                numbers = list(map(float, column.cells))
                if sum(map(abs, numbers)) < 1e38:
                    return numbers
        texts = (
            _tidy(cell) for cell in column.cells if type(cell) is str and _OTHER[self.mark or "."] in cell
        )
        grouped = bool(self.mark) and any(_FORMS[str(self.mark)](t) and not _TWO_WAYS(t) for t in texts)
        return [
            cell if type(cell) is float and abs(cell) < 1e38 else self._cell(column, row, grouped)
            for row, cell in enumerate(column.cells)
        ]

    def _cell(self, column: Column, row: int, grouped: bool) -> Any:
        cell = column.cells[row]
        if cell is None or cell is UNLOGGED:
            return cell
        if isinstance(cell, bool):
            return float(cell)
        if isinstance(cell, int | float | Decimal):
            text, mark = str(cell).lower(), "."
        elif isinstance(cell, str):
            text, mark = _tidy(cell), self.mark or "."
            if _TWO_WAYS(text) and not (text[-4] == self.mark or grouped or self.options.decimal):
                small, large = ("point", "comma") if "." in text else ("comma", "point")
                raise self.sheet.refusal(
                    column,
                    row,
                    f"is ambiguous: its {small} may mark decimals or thousands. Give "
                    f"{self.options.spell('decimal', small)} for decimals, or "
                    f"{self.options.spell('decimal', large)} to read it as {text[:-4]}{text[-3:]}.",
                )
        else:
            way_out = AS_TEXT if isinstance(cell, DATES) else "Each cell holds one number."
            raise self.sheet.refusal(column, row, f"is not a number. {way_out}")
        if text in self.words:
            return self.words[text]
        if not _FORMS[mark](text):
            raise self.sheet.refusal(column, row, f"is not a number. {self._way_out(cell.strip())}")
        number = float(text.translate(_DIGITS[mark]))
        if math.isinf(number):
            raise self.sheet.refusal(column, row, "is too large to store. If it is infinite, write inf.")
        if abs(number) > 1e38 and any(math.isclose(abs(number), most, rel_tol=1e-3) for most in _STAND_INS):
            meant = self.options.spell("word", text, "inf" if number > 0 else "-inf")
            raise self.sheet.refusal(
                column,
                row,
                f"is the largest float, which trackers write for infinity. If it is, say {meant}.",
            )
        return number

    def _way_out(self, text: str) -> str:
        if text.endswith("%"):
            return "A percentage may mean 55 or 0.55: write the plain number that the plan expects."
        if any(form(_tidy(text)) for form in _FORMS.values()):
            return (
                "Its decimal mark is not the one that "
                f"{self.options.spell('decimal', str(self.options.decimal))} gives."
            )
        if text.startswith("#"):
            return "It is a spreadsheet's error. Mend the formula, or widen the column."
        if "\ufffd" in text:
            return (
                f"The file is not UTF-8: give its encoding, as in {self.options.spell('encoding', 'cp1252')}."
            )
        if text.isalpha():
            return f"If it stands for one, say which, as in {self.options.spell('word', text[:20], '1')}."
        return AS_TEXT if _DATE(text) else "Write the number alone, with no unit or remark."
