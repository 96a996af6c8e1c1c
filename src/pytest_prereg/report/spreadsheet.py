"""CSV files, in which a number is a number and a spreadsheet finds no formula."""

import csv
import io
import math
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any

from ..rules.trace import Check
from ..scoring.view import SetView
from ..storage.tables import FORMULA_STARTS
from .blocks import NO_BREAK, Marked, plain, visible

DIGITS = 10
"""Of a computed number. The last few differ between machines, and would make an export look stale."""
ENTRY = ["study", "set", "entry", "standing"]
CHECK = ["label", "value", "op", "bound", "center", "met", "estimate", "low", "high", "level", "n", "over"]
_NEGATIVE = re.compile(r"-\d+\.?\d*(e[-+]?\d+)?")


@lru_cache(maxsize=2**16)  # a long table repeats its names and levels
def _as_text(text: str) -> str:
    text = visible(text).replace(NO_BREAK, " ")
    return f"'{text}" if text.lstrip().startswith(FORMULA_STARTS) and not _NEGATIVE.fullmatch(text) else text


def _written(cell: Any) -> Any:
    # A number is written in full. Python and R both read `inf`, and a spreadsheet takes `+inf` for a formula.
    if type(cell) in (int, float) and cell > -math.inf:
        return cell
    if cell is None or cell != cell:
        return ""
    if isinstance(cell, bool):
        return str(cell).lower()
    return _as_text(plain(cell) if isinstance(cell, tuple | Marked) else str(cell))


def as_csv(header: Sequence[str], rows: Iterable[Iterable[Any]]) -> bytes:
    text = io.StringIO()
    # With every cell quoted, a spreadsheet that splits at semicolons cannot start a cell within one.
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(map(_written, row) for row in chain([header], rows))
    return text.getvalue().encode("utf-8-sig")  # without the mark, Excel misreads non-Latin text


def computed(*values: Any) -> list[Any]:
    """Cells with only the digits that every machine agrees on."""
    return [float(f"{value:.{DIGITS}g}") if isinstance(value, float) else value for value in values]


def check_cells(check: Check | None, n: str = "") -> list[Any]:
    """A comparison under the headings `CHECK`. `n` is for a number of the rule's own."""
    if check is None:
        return [None] * len(CHECK)
    op = {"==": "equals", "!=": "differs from"}.get(check.op, check.op)  # `==` would start a formula
    cells = computed(check.label, check.value, op, check.bound, check.center, check.met)
    if (estimate := check.estimate) is None:
        return [*cells, None, None, None, None, n, None]
    numbers = computed(estimate.figure.value, *(estimate.ends or (None, None)), estimate.level)
    return [*cells, *numbers, estimate.sizes, estimate.basis.words]


def verdicts(views: Iterable[SetView]) -> bytes:
    header = [*ENTRY, "kind", "claim", "verdict", "confirms", "firmness", "remarks", "clear"]
    header += ["firmness_release", "replications", "false_pass", *CHECK]
    rows: list[list[Any]] = []
    for view in views:
        study = view.score.study.name
        for entry in view.entries:
            firmness = entry.firmness or {}
            row = [study, entry.run_set, entry.name, entry.standing, entry.kind, entry.claim, entry.verdict]
            row += [entry.confirms, firmness.get("agreement"), "; ".join(entry.caveats), entry.verdict.clear]
            row += [firmness.get("release"), entry.replications_text, entry.false_pass]
            rows.append([*row, *check_cells(entry.deciding, entry.n)])
        for run_set, outcomes in view.score.withdrawn_sets.items():
            for name, outcome in outcomes.items():
                rows.append([study, run_set, name, "withdrawn after results", None, None, outcome, False])
    return as_csv(header, (row + [None] * (len(header) - len(row)) for row in rows))
