"""Reads the cells that say whose a row is: its arm, its seed or item, its levels, and its text keys."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from decimal import Decimal
from typing import Any

from ..errors import listing, suggest
from ..plan.schema import CONFIRMATORY, Level, StudyPlan
from ..storage.tables import CONTROL, MAX_KEY_LENGTH
from .names import folded, meaning
from .numbers import AS_TEXT, DATES, Numbers
from .options import Options
from .sheets import Column, Sheet, text_of

EMPTY = "is empty. Fill it in for each row, and remove rows of totals or notes."
_ROUNDED = re.compile(r"[.,]\d{1,6}e", re.IGNORECASE)


def label(sheet: Sheet, column: Column, row: int, options: Options, most: int = MAX_KEY_LENGTH) -> str:
    """Text that is stored as it stands, with nothing in the plan to check it against."""
    cell = column.cells[row]
    text = text_of(cell)
    if isinstance(cell, DATES):
        problem = f"is a date. {AS_TEXT}"
    elif isinstance(cell, list | dict | bytes) or len(text) > most or CONTROL.search(text):
        problem = f"is not one line of text of at most {most} characters."
    elif "\ufffd" in text:
        problem = (
            f"is not {options.encoding or 'UTF-8'} text. Give the file's encoding, as in "
            f"{options.spell('encoding', 'cp1252')}."
        )
    elif not text:
        problem = EMPTY
    else:
        return unicodedata.normalize("NFC", text)
    raise sheet.refusal(column, row, problem)


class Vocabulary:
    """The plan's arms, its items or a factor's levels, to be found by the cells that name them."""

    def __init__(self, names: Iterable[Level], aliases: Iterable[tuple[str, str]] = ()) -> None:
        self.aliases = {text: name for name, text in aliases}
        self.exact: dict[str, Level] = {str(name): name for name in names} | self.aliases
        self.by_spelling: dict[str, set[Level]] = defaultdict(set)
        self.by_meaning: dict[str | Decimal, set[Level]] = defaultdict(set)
        for text, name in self.exact.items():
            self.by_spelling[folded(text)].add(name)
            self.by_meaning[meaning(text)].add(name)
        self.numeric = not any(isinstance(name, str) for name in self.exact.values())

    def find(self, cell: Any) -> set[Level]:
        text = text_of(cell)
        # A cell that holds a number has lost its spelling: 1 may have been typed as 001.
        if self.numeric or (isinstance(cell, int | float) and text not in self.aliases):
            return self.by_meaning.get(meaning(text), set())
        return {self.exact[text]} if text in self.exact else self.by_spelling.get(folded(text), set())


class Labels:
    def __init__(self, plan: StudyPlan, run_set: str, options: Options) -> None:
        self.plan, self.options = plan, options
        self.known = {factor: Vocabulary(levels) for factor, levels in plan.grid_of(run_set).items()}
        self.known["arm"] = Vocabulary(plan.arms, options.arms)
        if not plan.seeded:
            by_arm = [*plan.units_of(CONFIRMATORY).values(), *plan.units_of(run_set).values()]
            self.known[plan.unit_name] = Vocabulary({item for items in by_arm for item in items})

    def read(self, name: str, sheet: Sheet, column: Column, row: int) -> Any:
        """The plan's arm, unit or level that a cell names."""
        if name not in self.known:
            return self._seed(sheet, column, row)
        found = self.known[name].find(column.cells[row])
        if len(found) == 1:
            return next(iter(found))
        if found:
            problem = f"could be any of {listing(sorted(found))}. Spell it as the plan does, in a text cell."
            raise sheet.refusal(column, row, problem)
        text = label(sheet, column, row, self.options, most=200)
        if name == self.plan.unit_name:
            return text
        # A factor's level may be written with a decimal comma.
        if self.known[name].numeric and (found := self.known[name].find(self._number(sheet, column, row))):
            return next(iter(found))
        mapping = f"Map it with --arm 'ARM={text}', or leave" if name == "arm" else "Leave"
        raise sheet.refusal(
            column,
            row,
            f"is no {name} of the plan. {suggest(text, self.known[name].exact)} {mapping} its rows out with "
            "--without.",
        )

    def _number(self, sheet: Sheet, column: Column, row: int) -> float | None:
        alone = replace(sheet, lines=[sheet.lines[row]], notes=[])
        cell = Column(column.header, [column.cells[row]])
        return Numbers(alone, [cell], Options(decimal=self.options.decimal)).read(cell)[0]

    def _seed(self, sheet: Sheet, column: Column, row: int) -> int:
        text = label(sheet, column, row, self.options)
        if text.isascii() and text.isdigit() and len(text) < 16:
            return int(text)
        number = self._number(sheet, column, row) if re.search(r"\d", text) else None
        if number is None or not number.is_integer():
            problem = "is not a whole number."
        elif abs(number) >= 2**53:
            problem = "is too large to store exactly. Seeds stay below 2^53."
        elif _ROUNDED.search(text) and abs(number) >= 1e11:
            problem = "has been rounded, as spreadsheets do to long numbers. Export it with all its digits."
        else:
            return int(number)
        raise sheet.refusal(column, row, problem)
