"""Reads numbers as people write them, and refuses those that could be read two ways."""

import datetime
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from .options import Options
from .sheets import UNLOGGED, Column, Sheet, text_of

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


def _witness(columns: Sequence[Column], mark: str) -> tuple[Column, int] | None:
    """The first cell that is a number under this decimal mark alone."""
    other = _OTHER[mark]
    for column in columns:
        for row, cell in enumerate(column.cells):
            marked = type(cell) is str and (mark in cell or cell.count(other) > 1)
            if marked and _FORMS[mark](_tidy(cell)) and not _FORMS[other](_tidy(cell)):
                return column, row
    return None


class Numbers:
    """The numbers in some columns of one sheet, which has one decimal mark.

    Unless the user gives the mark, it is shown by any cell that is a number under that mark alone. A cell
    such as 1,234 shows nothing, and is 1234 only if its column shows that commas mark thousands.
    """

    def __init__(self, sheet: Sheet, columns: Sequence[Column], options: Options) -> None:
        self.sheet, self.options = sheet, options
        self.words = {_tidy(word): float(number) for word, number in options.words}
        if any(type(cell) is str for column in columns for cell in column.cells):
            options.effects.add("--decimal")
        self.mark, self.mark_is_known = "," if options.decimal == "comma" else ".", True
        if not options.decimal:
            point, comma = _witness(columns, "."), _witness(columns, ",")
            if point and comma:
                other = sheet.refusal(*comma, "only a decimal comma. Use one of them throughout the file.")
                raise sheet.refusal(*point, f"fits only a decimal point, and {other}")
            self.mark, self.mark_is_known = "," if comma else ".", bool(comma or point or sheet.from_program)

    def read(self, column: Column) -> list[Any]:
        """The cells as floats, with None for those that are empty. UNLOGGED stays as it is."""
        with suppress(TypeError, ValueError):  # plain numbers, as programs write, skip the checks below
            text, numbers = "".join(column.cells), [float(cell) if cell else None for cell in column.cells]
            plain = text.isascii() and "_" not in text and not self.options.words
            if (
                plain
                and self.mark == "."
                and self.mark_is_known
                and sum(map(abs, filter(None, numbers))) < 1e38
            ):
                return numbers
        texts = (_tidy(cell) for cell in column.cells if type(cell) is str and _OTHER[self.mark] in cell)
        grouped = any(_FORMS[self.mark](text) and not _TWO_WAYS(text) for text in texts)
        cells = list(column.cells)
        for row, cell in enumerate(cells):
            if type(cell) in (int, float) and abs(cell) < 1e38 and not self.options.words:
                cells[row] = float(cell)
            elif cell is not UNLOGGED:
                cells[row] = self.cell(column, row, grouped)
        return cells

    def cell(self, column: Column, row: int, grouped: bool = False) -> float | None:
        text, spell = _tidy(column.cells[row]), self.options.spell
        if text in self.words:
            self.options.effects.add("--word")
            return self.words[text]
        if text in _WORDS:
            return _WORDS[text]
        mark, known = (self.mark, self.mark_is_known) if isinstance(column.cells[row], str) else (".", True)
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
