"""Tables as CSV files, in which a number is a number and a spreadsheet finds no formula."""

import csv
import io
import re
from collections.abc import Iterable
from typing import Any

from ..rules.trace import Check
from ..scoring.view import SetView
from ..storage.tables import FORMULA_STARTS
from .blocks import Number, Table, Text, plain, visible
from .words import NO_BREAK

DIGITS = 10
"""Of a computed number. The last few differ between machines, and would make an export look stale."""
ENTRY = ["study", "set", "entry", "standing"]
CHECK = ["label", "value", "op", "bound", "center", "met", "estimate", "low", "high", "level", "n", "over"]
_NEGATIVE = re.compile(r"-\d+\.?\d*(e[-+]?\d+)?")


def cell(value: Any) -> Text:
    if value is None or value != value:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    return Number(value) if isinstance(value, int | float) else str(value)


def computed(value: Any) -> Any:
    return float(f"{value:.{DIGITS}g}") if isinstance(value, float) else value


def op_text(check: Check) -> str:
    return {"==": "equals", "!=": "differs from"}.get(check.op, check.op)  # `==` would start a formula


def check_cells(check: Check | None, n: str = "") -> list[Text]:
    """A comparison under the headings `CHECK`. `n` is for a number of the rule's own."""
    if check is None:
        return [""] * len(CHECK)
    cells = [check.label, check.value, op_text(check), check.bound, check.center, check.met]
    if estimate := check.estimate:
        cells += [estimate.figure.value, *(estimate.ends or (None, None)), estimate.level]
        cells += [estimate.sizes, estimate.basis.words]
    else:
        cells += [None, None, None, None, n, None]
    return [cell(computed(value)) for value in cells]


def verdicts(views: Iterable[SetView]) -> Table:
    rows: list[list[Text]] = []
    for view in views:
        study = view.score.study.name
        for entry in view.entries:
            firmness = entry.firmness or {}
            facts = [entry.kind, entry.claim, entry.verdict, entry.confirms, firmness.get("agreement")]
            facts += ["; ".join(entry.caveats), entry.verdict.clear, firmness.get("release")]
            facts = [study, entry.run_set, entry.name, entry.standing, *facts, entry.replications_text]
            facts.append(entry.false_pass)
            rows.append([*map(cell, facts), *check_cells(entry.deciding, entry.n)])
        for run_set, outcomes in view.score.withdrawn_sets.items():
            for name, outcome in outcomes.items():
                facts = [study, run_set, name, "withdrawn after results", None, None, outcome, False]
                rows.append(list(map(cell, facts)))
    header = [*ENTRY, "kind", "claim", "verdict", "confirms", "firmness", "remarks", "clear"]
    header += ["firmness_release", "replications", "false_pass", *CHECK]
    return Table("", header, [[*row, *[""] * (len(header) - len(row))] for row in rows])


def _written(cell: Text) -> str:
    # A number is written in full. Python and R both read `inf`, and a spreadsheet takes `+inf` for a formula.
    text = str(cell.value) if isinstance(cell, Number) else visible(plain(cell)).replace(NO_BREAK, " ")
    if text.lstrip().startswith(FORMULA_STARTS) and not _NEGATIVE.fullmatch(text):
        return f"'{text}"
    return text


def as_csv(table: Table) -> bytes:
    table = table.download or table
    text = io.StringIO()
    # With every cell quoted, a spreadsheet that splits at semicolons cannot start a cell within one.
    rows = (map(_written, row) for row in (table.header, *table.rows))
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(rows)
    return text.getvalue().encode("utf-8-sig")  # without the mark, Excel misreads non-Latin text
