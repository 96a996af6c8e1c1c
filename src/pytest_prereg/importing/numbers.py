"""Reads numbers as people write them, and refuses those that could be read two ways."""

import datetime
import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from .options import Options
from .sheets import UNLOGGED, ArrowCells, Column, Worksheet, group_rows, text_of

MEASURED, EMPTY, NOT_LOGGED = range(3)
"""The states of a cell, from that which says most. An empty cell may stand for a NaN."""
DATES = (datetime.date, datetime.time, datetime.timedelta)
AS_TEXT = "A spreadsheet may have turned what was typed into a date. Mend the cell, or export it again."
_WORDS: dict[str, float | None] = {
    **dict.fromkeys(["", "-", "–", "—", "na", "n/a", "#n/a", "<na>", "null", "none"]),
    **{sign + word: float(f"{sign}inf") for sign in ("", "+", "-") for word in ("inf", "infinity", "∞")},
    **{"nan": math.nan, "+nan": math.nan, "-nan": math.nan, "true": 1.0, "false": 0.0},
}
_OTHER = {".": ",", ",": "."}
_SPACES = " \u00a0\u202f\u2009'’"
# By decimal mark: a number. Unless it has an exponent, the other sign or spaces may mark its thousands.
_FORMS = {
    mark: re.compile(
        rf"(?a)[-+]?(?:\d+|(?!.*e)[1-9]\d{{0,2}}([{other}{_SPACES}])\d{{3}}(?:\1\d{{3}})*|(?=[{mark}]\d))"
        rf"(?:[{mark}]\d*)?(?:e[-+]?\d+)?"
    ).fullmatch
    for mark, other in _OTHER.items()
}
_DIGITS = {mark: str.maketrans(mark, ".", other + _SPACES) for mark, other in _OTHER.items()}
_TWO_WAYS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII).fullmatch
_CAUSES = {
    r".*%": "A percentage may mean 55 or 0.55: write the plain number that the plan expects.",
    r"#.*": "It is a spreadsheet's error. Mend the formula, or widen the column.",
    r"\[.*": "Each cell holds one number. A list in JSON needs a key, such as #row, or --number-seeds.",
    r".*\ufffd.*": "It is in another encoding than the file was read in. State the right one.",
    r"\d{1,4}([-./])\d\d?\1\d{1,4}.*|\d\d?[-. ]+[^\W\d]{3,4}\.?|[^\W\d]{3,4}[-. ]+\d\d": AS_TEXT,
}


def _tidy(cell: Any) -> str:
    # MLflow's downloads put a quote before a minus, so that no spreadsheet takes it for a formula.
    return re.sub("^'(?=-)", "", text_of(cell).lower().replace("−", "-"))


def _plain(cell: Any) -> float:
    if type(cell) in (int, float) or (type(cell) is str and cell.isascii() and "_" not in cell):
        with suppress(ValueError, OverflowError):
            return float(cell)
    return math.nan


def _plain_numbers(column: Column) -> np.ndarray:
    """Each distinct cell as a float if it is a number as programs write one, and else as NaN."""
    if isinstance(column.distinct, ArrowCells):
        from ..storage import arrow

        with suppress(ValueError):
            return arrow.to_numpy(column.distinct.array.cast("double"))
    return np.array(list(map(_plain, column.distinct)))


def _witness(rows: Iterable[tuple[Column, np.ndarray]], mark: str) -> tuple[Column, int] | None:
    """The first cell, in some rows of each column, that is a number under this decimal mark alone."""
    for column, some in rows:
        for row in group_rows([column], some)[0]:
            cell = column[row]
            if type(cell) is str and _FORMS[mark](_tidy(cell)) and not _FORMS[_OTHER[mark]](_tidy(cell)):
                return column, row
    return None


class Numbers:
    """The numbers in some columns of one sheet, which has one decimal mark.

    Unless the user gives the mark, it is shown by any cell that is a number under that mark alone. A cell
    such as 1,234 shows nothing, and is 1234 only if its column shows that commas mark thousands.
    """

    def __init__(self, sheet: Worksheet, columns: Sequence[Column], options: Options) -> None:
        self.sheet, self.options = sheet, options
        self.words = {_tidy(word): float(number) for word, number in options.words}
        self._plain = {column: _plain_numbers(column)[column.codes] for column in columns}
        self.mark, self.mark_is_known = "," if options.decimal == "comma" else ".", True
        if not any(column.has(str) for column in columns):
            return
        options.effects.add("--decimal")
        if not options.decimal:
            comma = _witness(((one, np.flatnonzero(np.isnan(self._plain[one]))) for one in columns), ",")
            everywhere = ((one, sheet.rows) for one in columns)
            point = _witness(everywhere, ".") if comma or not sheet.from_program else None
            if point and comma:
                other = sheet.refusal(*comma, "only a decimal comma. Use one of them throughout the file.")
                raise sheet.refusal(*point, f"fits only a decimal point, and {other}")
            self.mark, self.mark_is_known = "," if comma else ".", bool(comma or point or sheet.from_program)

    def read(self, column: Column) -> tuple[np.ndarray, np.ndarray]:
        """Each row's number, and its state. The number is NaN unless the state is MEASURED."""
        values, states = self._plain[column].copy(), np.full(len(column.codes), MEASURED, np.int8)
        plain_is_meant = self.mark == "." and self.mark_is_known and not self.words
        rows = np.flatnonzero(~(np.abs(values) < 1e38) if plain_is_meant else states == MEASURED)
        firsts, groups = group_rows([column], rows)
        cells = [column[row] for row in firsts]
        texts = (_tidy(cell) for cell in cells if type(cell) is str and _OTHER[self.mark] in cell)
        grouped = any(_FORMS[self.mark](text) and not _TWO_WAYS(text) for text in texts)
        read = [None if column[row] is UNLOGGED else self.cell(column, row, grouped) for row in firsts]
        found = [
            NOT_LOGGED if cell is UNLOGGED else EMPTY if number is None else MEASURED
            for cell, number in zip(cells, read, strict=True)
        ]
        values[rows], states[rows] = np.array(read, float)[groups], np.array(found, np.int8)[groups]
        return values, states

    def cell(self, column: Column, row: int, grouped: bool = False) -> float | None:
        text, spell = _tidy(column[row]), self.options.spell
        if text in self.words:
            self.options.effects.add("--word")
            return self.words[text]
        if text in _WORDS:
            return _WORDS[text]
        mark, known = (self.mark, self.mark_is_known) if isinstance(column[row], str) else (".", True)
        if _TWO_WAYS(text) and not ((known and text[-4] == mark) or grouped or self.options.decimal):
            small, large = ("point", "comma") if "." in text else ("comma", "point")
            problem = (
                f"is ambiguous: its {small} may mark decimals or thousands. Give {spell('decimal', small)} "
                f"for decimals, or {spell('decimal', large)} to read it as {text[:-4]}{text[-3:]}."
            )
        elif text.isalpha():
            problem = f"is not a number. If it stands for one, say so, as in {spell('word', text[:20], '1')}."
        elif not _FORMS[mark](text):
            causes = (cause for form, cause in _CAUSES.items() if re.fullmatch(form, text))
            problem = "is not a number. " + next(causes, "Write the number alone, with no unit or remark.")
            if _FORMS[_OTHER[mark]](text):
                problem = "has another decimal mark than the one stated."
        elif math.isinf(number := float(text.translate(_DIGITS[mark]))):
            problem = "is too large to store. If it is infinite, write inf."
        elif any(math.isclose(abs(number), most, rel_tol=2e-3) for most in (1.797e308, 3.403e38)):
            meant = spell("word", text, "inf" if number > 0 else "-inf")
            problem = f"is the largest float, which trackers write for infinity. If it is that, say {meant}."
        else:
            return number
        raise self.sheet.refusal(column, row, problem)
