"""The export's CSV files. Each row about an entry has the entry's standing."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from ..errors import Incomplete
from ..report.blocks import Table
from ..report.spreadsheet import ENTRY, as_csv, cell, computed, op_text
from ..report.words import UNADJUSTED
from ..rules.rulebook import Result
from ..scoring.load import arms_with, as_made, tidy
from ..scoring.verdicts import Score
from ..scoring.view import SetView
from .figures import checks_of, figures_of
from .macros import Macro


def _csv(header: Sequence[str], rows: Iterable[Iterable[Any]]) -> bytes:
    return as_csv(Table("", header, [list(map(cell, row)) for row in rows]))


def _criteria(views: list[SetView]) -> Iterator[tuple[list[str], Result]]:
    for view in views:
        for entry in view.entries:
            # Runs that stop when they look clear tend to overstate.
            standing = f"{entry.standing}, {UNADJUSTED}" if entry.verdict.settled else entry.standing
            place = [view.score.study.name, entry.run_set, entry.name, standing]
            for result in entry.judgement.outcome.results if entry.judgement else ():
                yield [*place, result.criterion.name], result


def figures(views: list[SetView]) -> bytes:
    rows = []
    for place, result in _criteria(views):
        for quoted in figures_of(result):
            numbers = [quoted.figure.value, *(quoted.ends or (None, None)), quoted.figure.band_or_none]
            over = quoted.basis.words if quoted.basis else ""
            rows.append([*place, quoted.figure.label, *map(computed, numbers), quoted.n, over])
    return _csv([*ENTRY, "criterion", "label", "value", "low", "high", "band", "n", "over"], rows)


def checks(views: list[SetView]) -> bytes:
    rows = []
    for place, result in _criteria(views):
        for check in checks_of(result):
            asked = map(computed, [check.value, op_text(check), check.bound, check.center, check.level])
            rows.append([*place, check.label, *asked, check.met, check.asserted])
    header = ["criterion", "label", "value", "op", "bound", "center", "level", "met", "decides"]
    return _csv([*ENTRY, *header], rows)


def rows_of(score: Score, table: str) -> bytes | None:
    """A table's rows as the rules have them, so none of an arm that lacks runs. None if there are none."""
    data, parts = as_made(score.data), []
    for arm in arms_with(data, table):
        with suppress(Incomplete):
            parts.append(tidy(data, table, arm))
    if not parts:
        return None
    rows = (row for part in parts for row in zip(*(cells.tolist() for cells in part.values()), strict=True))
    return _csv(list(parts[0]), rows)


def calls(macros: list[Macro]) -> bytes:
    """Each macro with what it prints. One that names its criterion is listed only if it has to."""
    short = {macro[:4] for macro in macros if not macro.criterion and macro.shown is not None}
    listed = (
        macro for macro in macros if macro.shown is not None and not (macro.criterion and macro[:4] in short)
    )
    return _csv(["macro", "prints"], ([macro.call, macro.shown] for macro in listed))
