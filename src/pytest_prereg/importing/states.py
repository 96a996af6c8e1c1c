"""What a file's other columns say of its values: that a run did not finish, a row failed, or units differ."""

import re
import unicodedata
from collections.abc import Collection, Iterator
from decimal import Decimal

import numpy as np

from .names import loose, meaning
from .options import Options
from .sheets import Column, Worksheet, group_rows, text_of

FINISHED = ("finished", "complete", "completed", "success", "succeeded", "done", "ok", "trialstate.complete")
STATES = {"state", "status"}
_FAILURES = {"erroroccurred", "iserror", "exitcode", "exitcodes", "returncode", "timedout"}
_MESSAGES = {"error", "error.message", "errormessage", "exception", "traceback", "failed", "skipped"}
"""A number in one of these is a measurement, such as the test error, and marks nothing."""
_UNITS = {"unit", "units", "timeunit", "scoreunit"}
MARKS = STATES | _FAILURES | _MESSAGES | _UNITS
"""The loose names of all such columns."""
_NOTHING = {"", "-", "false", "no", "none", "null", "nan", "na", "n/a", "ok", "[]", 0}
FirstUnits = dict[str, tuple[str, str]]
"""By column: the first unit that a file gave it, and the place."""


def _others(sheet: Worksheet, names: Collection[str], own: Collection[Column]) -> Iterator[Column]:
    """The columns with such a name, unless the plan reads them."""
    for column in sheet.columns:
        if loose(column.header) in names and column not in own:
            sheet.used.add(column.header)
            yield column


def require_finished(sheet: Worksheet, rows: np.ndarray, own: Collection[Column], options: Options) -> None:
    for states in _others(sheet, STATES, own):
        asked = [text for name, text in options.where if loose(name).endswith(loose(states.header))]
        allowed = set(map(meaning, ["", *FINISHED, *asked]))
        for row in group_rows([states], rows)[0]:
            state = states.text(row)[:60]
            if meaning(state) not in allowed and not options.takes_as_finished(state):
                way_out = f"If that state is a finished one, say {options.spell('finished', state)}."
                if not options.in_plan:
                    way_out += f" If not, leave the run out with --without {states.header}={state}."
                raise sheet.refusal(states, row, f"is no finished state. {way_out}")


def _is_error(header: str, cell: object) -> bool:
    if isinstance(cell, list) and cell:
        return any(_is_error(header, item) for item in cell)
    said = meaning(text_of(cell))
    return said not in _NOTHING and (loose(header) in _FAILURES or not isinstance(said, Decimal))


def require_no_error(
    sheet: Worksheet, rows: np.ndarray, own: Collection[Column], options: Options, table: str
) -> None:
    """Of rows that have a value. Benchmarks give one that failed a time of 0, with which it would win."""
    for column in _others(sheet, _FAILURES | _MESSAGES, own):
        firsts = group_rows([column], rows)[0]
        failed = next((row for row in firsts if _is_error(column.header, column[row])), None)
        if failed is not None and not options.takes_as_finished(column.header):
            name = column.header if options.in_plan else f"{table}:{column.header}"
            raise sheet.refusal(
                column,
                failed,
                "marks the row as an error, and yet it has a value. Leave such rows out with "
                f"{options.spell('without', name, column.text(failed)[:60])}. If their values "
                f"count, say {options.spell('finished', column.header)}.",
            )


def require_one_unit(
    firsts: FirstUnits, name: str, header: str, sheet: Worksheet, rows: np.ndarray, own: Collection[Column]
) -> None:
    """`rows` are those that have a value of the column `name`, which stands under `header`."""
    beside = re.sub(r"[^.]*$", "", loose(header))  # as `metric.unit` is beside `metric.score`
    names = {*_UNITS, *(beside + unit for unit in _UNITS), f"{loose(header)}unit"}
    for column in _others(sheet, names, own):
        for row in group_rows([column], rows)[0]:
            unit = unicodedata.normalize("NFKC", column.text(row))
            if not isinstance(meaning(unit), str) or not unit:
                continue  # a number counts units, as those of a layer
            first, place = firsts.setdefault(f"{name} {loose(column.header)}", (unit, sheet.at(row)))
            if unit != first:
                problem = f"is another unit of {name} than {first!r}, at {place}. Convert to one unit."
                raise sheet.refusal(column, row, problem)
