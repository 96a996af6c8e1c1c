"""Reads the cells that say whose a row is: its arm, its seed or item, its levels, and its text keys."""

import re
import unicodedata
from collections import defaultdict
from typing import Any

import numpy as np

from ..errors import listing, suggest
from ..plan.schema import CONFIRMATORY, StudyPlan
from ..storage.encoding import CONTROL, MAX_KEY_LENGTH
from .names import folded, meaning
from .numbers import AS_TEXT, DATES, Numbers
from .options import Options
from .sheets import Column, Worksheet, text_of

NEEDED = "is empty. Fill it in for each row, and remove rows of totals or notes."
_PLAIN = re.compile(r"(?! )[ -~]{0,200}[!-~]").fullmatch
"""Most labels are such text, which needs no closer look."""


def label(sheet: Worksheet, column: Column, row: int, options: Options, most: int = MAX_KEY_LENGTH) -> str:
    """Text that is stored as it stands, with nothing in the plan to check it against."""
    text = text_of(cell := column[row])
    if isinstance(cell, DATES):
        problem = f"is a date. {AS_TEXT}"
    elif isinstance(cell, list | dict | bytes) or len(text) > most or CONTROL.search(text):
        problem = f"is not one line of text of at most {most} characters."
    elif "\ufffd" in text:
        problem = f"is not {options.encoding or 'UTF-8'} text. Give {options.spell('encoding', 'NAME')}."
    elif not text:
        problem = NEEDED
    else:
        return unicodedata.normalize("NFC", text).replace("\u00a0", " ")
    raise sheet.refusal(column, row, problem)


def labels(sheet: Worksheet, column: Column, rows: list[int], options: Options) -> list[str]:
    """The `label` of each of these rows."""
    pairs = zip(rows, column.take(np.array(rows, int)).cells() if rows else [], strict=True)
    return [c if type(c) is str and _PLAIN(c) else label(sheet, column, row, options) for row, c in pairs]


class Labels:
    """The plan's arms, items and levels, to be found by the cells that name them."""

    def __init__(self, plan: StudyPlan, run_set: str, options: Options) -> None:
        self.plan, self.options = plan, options
        self.names: dict[str, Any] = {"arm": plan.arms, **plan.grid_of(run_set)}
        if not plan.seeded:
            units = [*plan.units_of(CONFIRMATORY).values(), *plan.units_of(run_set).values()]
            self.names[plan.unit_name] = set().union(*units)
        self._spellings: dict[Any, dict[str, Any]] = defaultdict(dict)
        for kind, names in self.names.items():
            for name in names:
                self._spellings[kind, meaning(str(name))][str(name)] = name
        for arm, text in options.arms:
            self._spellings["arm", meaning(text)][text] = arm

    def find(self, kind: str, cell: Any) -> set[Any]:
        text = text_of(cell)
        alike = self._spellings.get((kind, meaning(text)), {})
        # A cell that holds a number has lost its spelling: 1 may have been typed as 001.
        if isinstance(cell, int | float) and (alike.get(text), text) not in self.options.arms:
            return set(alike.values())
        if text in alike:
            return {alike[text]}
        return {
            name for spelt, name in alike.items() if folded(spelt) == folded(text) or type(name) is not str
        }

    def read(self, kind: str, sheet: Worksheet, column: Column, row: int) -> Any:
        if len(found := self.find(kind, column[row])) > 1:
            raise sheet.refusal(column, row, f"could be any of {listing(sorted(found))}. Spell it, as text.")
        if found:
            said = meaning(column.text(row))
            mapped = (pair for pair in self.options.arms if kind == "arm" and meaning(pair[1]) == said)
            self.options.effects.update(f"--arm {arm}={text}" for arm, text in mapped)
            return found.pop()
        text = label(sheet, column, row, self.options, most=200)
        if kind == self.plan.unit_name and not self.plan.seeded:
            return text
        number = None
        if kind != "arm" and re.fullmatch(r"[-+]?\d[\d\W_eE]*", text):
            number = Numbers(sheet, [Column.of("", [column[row]])], self.options).cell(column, row)
        if kind in self.names:
            if levels := [level for level in self.names[kind] if level == number]:
                return levels[0]
            mapping = f"Map it with --arm 'ARM={text}', or leave" if kind == "arm" else "Leave"
            known = suggest(text, self.names[kind])
            problem = f"is no {kind} of the plan. {known} {mapping} it out with --without."
        elif number is None or not number.is_integer():
            problem = "is not a whole number."
        elif abs(number) >= 2**53:
            problem = "is too large to store exactly. Seeds stay below 2^53."
        elif abs(number) >= 1e11 and re.search(r"[.,]\d{1,6}[eE]", text):
            problem = "has been rounded, as spreadsheets do to long numbers. Export it with all its digits."
        else:
            return int(number)
        raise sheet.refusal(column, row, problem)
