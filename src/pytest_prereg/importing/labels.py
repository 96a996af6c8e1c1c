"""Reads the cells that say whose a row is: its arm, its seed or item, and its text keys."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal
from typing import Any

from ..errors import PreregError, listing, suggest
from ..plan.schema import CONFIRMATORY, StudyPlan, Unit
from ..storage.tables import CONTROL, MAX_KEY_LENGTH, number_text
from .names import folded
from .numbers import AS_TEXT, DATES, Column, Numbers
from .options import Options
from .sheets import Sheet

_ROUNDED = re.compile(r"[.,]\d{1,6}e", re.IGNORECASE)
EMPTY = "is empty. Each row needs its own: fill down any merged cells, and remove rows of totals or notes."


def text_of(cell: Any) -> str:
    """A cell as the text that a CSV would hold."""
    if isinstance(cell, str):
        return cell.strip()
    return "" if cell is None else number_text(cell) if isinstance(cell, float) else str(cell)


def value_of(text: str) -> str | Decimal:
    """What tells whether two cells say the same: 3 and 3.0 do, and so do `done` and `DONE`."""
    with suppress(ArithmeticError):
        if (number := Decimal(text)).is_finite():
            return number
    return folded(text)


def label(sheet: Sheet, row: int, name: str, cell: Any, *, most: int = MAX_KEY_LENGTH) -> str:
    """Text that is stored as it stands, with nothing in the plan to check it against."""
    text = text_of(cell)
    if isinstance(cell, DATES):
        problem = f"is a date. {AS_TEXT}"
    elif isinstance(cell, list | dict | bytes) or len(text) > most or CONTROL.search(text):
        problem = f"is not one line of text of at most {most} characters."
    elif sheet.guessed_encoding and not text.isascii():
        problem = (
            f"may be misread: the file is not UTF-8, and was read as {sheet.guessed_encoding}. If it looks "
            f"right, confirm with --encoding {sheet.guessed_encoding}; if not, give the right encoding."
        )
    elif not text:
        raise PreregError(f"{sheet.at(row)}: {name!r} {EMPTY}")
    else:
        return unicodedata.normalize("NFC", text)
    raise PreregError(f"{sheet.at(row)}: {text!r:.60} in {name!r} {problem}")


class Vocabulary:
    """The plan's arms or items, to be found by the cells that name them."""

    def __init__(self, names: Iterable[str], aliases: Iterable[tuple[str, str]] = ()) -> None:
        self.exact = {name: name for name in names} | {theirs: own for own, theirs in aliases}
        self.aliases = {theirs for _, theirs in aliases}
        self.spelt: dict[str, set[str]] = defaultdict(set)
        self.valued: dict[Any, set[str]] = defaultdict(set)
        for text, name in self.exact.items():
            self.spelt[folded(text)].add(name)
            self.valued[value_of(text)].add(name)

    def find(self, cell: Any) -> set[str]:
        text = text_of(cell)
        # A cell that holds a number has lost its spelling: 1 may have been typed as 001.
        if isinstance(cell, int | float) and text not in self.aliases:
            return self.valued.get(value_of(text), set())
        return {self.exact[text]} if text in self.exact else self.spelt.get(folded(text), set())


class Labels:
    def __init__(self, plan: StudyPlan, run_set: str, options: Options) -> None:
        self.plan, self.options = plan, options
        self.arms = Vocabulary(plan.arms, options.arms)
        units = [*plan.units_of(CONFIRMATORY).values(), *plan.units_of(run_set).values()]
        self.items = Vocabulary({unit for own in units for unit in own if isinstance(unit, str)})

    def _one(self, sheet: Sheet, row: int, cell: Any, found: set[str]) -> str:
        if len(found) > 1:
            raise PreregError(
                f"{sheet.at(row)}: {text_of(cell)!r} could be any of {listing(sorted(found))}. "
                "Spell it as the plan does, in a cell that holds text."
            )
        return next(iter(found))

    def arm(self, sheet: Sheet, row: int, name: str, cell: Any) -> str:
        if found := self.arms.find(cell):
            return self._one(sheet, row, cell, found)
        text = label(sheet, row, name, cell)
        raise PreregError(
            f"{sheet.at(row)}: the plan has no arm {text!r}. {suggest(text, self.plan.arms)} Map it with "
            f"--arm 'ARM={text}', or leave its rows out with --without."
        )

    def unit(self, sheet: Sheet, row: int, name: str, cell: Any) -> Unit:
        if not self.plan.seeded:
            if found := self.items.find(cell):
                return self._one(sheet, row, cell, found)
            return label(sheet, row, name, cell, most=200)
        text = text_of(cell)
        if not text:
            raise PreregError(f"{sheet.at(row)}: {name!r} {EMPTY}")
        if text.isascii() and text.isdigit() and len(text) < 16:
            return int(text)
        column = Column(name, [row], [cell])
        number = Numbers(sheet, [column], self.options.decimal).read(column)[0]
        if number is None or not number.is_integer() or text.lower() in ("true", "false"):
            problem = "is not a whole number."
        elif abs(number) >= 2**53:
            problem = "is too large to store exactly. Seeds stay below 2^53."
        elif _ROUNDED.search(text) and abs(number) >= 1e11:
            problem = "has been rounded, as spreadsheets do to long numbers. Export it with all its digits."
        else:
            return int(number)
        raise PreregError(f"{sheet.at(row)}: {text!r:.60} in {name!r} {problem}")
