"""The export's CSV files. Each row about an entry has the entry's standing."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from ..errors import Incomplete
from ..report.blocks import Number, Table, Text
from ..report.spreadsheet import as_csv
from ..rules.rulebook import Result
from ..scoring.load import arms_with, as_made, tidy
from ..scoring.verdicts import Score
from .figures import checks_of, figures_of, verdict_of, weight_of
from .macros import Macro

DIGITS = 10
"""Of a computed number. The last few differ between machines, and would make an export look stale."""
_ENTRY = ["study", "set", "entry", "standing"]


def _cell(value: Any) -> Text:
    if value is None or value != value:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        # A spreadsheet would take `+inf` for a formula. Python and R both read `inf`.
        return Number(value) if math.isfinite(value) else str(value)
    return str(value)


def _computed(value: Any) -> Any:
    return float(f"{value:.{DIGITS}g}") if isinstance(value, float) else value


def _csv(header: Sequence[str], rows: Iterable[Iterable[Any]]) -> bytes:
    return as_csv(Table("", header, [list(map(_cell, row)) for row in rows]))


def verdicts(scores: list[Score]) -> bytes:
    rows: list[list[Any]] = []
    for score in scores:
        place = [score.study.name, score.run_set.name]
        for name, one in score.judgements.items():
            firmness = one.firmness["agreement"] if one.firmness else None
            facts = [one.entry.kind, one.entry.claim, verdict_of(one), score.confirms(one), firmness]
            rows.append([*place, name, score.standing_of(one), *facts, "; ".join(one.standing.remarks)])
        for name, gone in score.withdrawn.items():
            remark = f"under its rule: {gone.original_text}"
            rows.append([*place, name, gone.label, None, None, None, False, None, remark])
        for run_set, outcomes in score.withdrawn_sets.items():
            for name, outcome in outcomes.items():
                facts = [None, None, str(outcome), False, None, None]
                rows.append([score.study.name, run_set, name, "withdrawn after results", *facts])
    return _csv([*_ENTRY, "kind", "claim", "verdict", "confirms", "firmness", "remarks"], rows)


def _criteria(scores: list[Score]) -> Iterator[tuple[list[str], Result]]:
    for score in scores:
        for name, judgement in score.judgements.items():
            place = [score.study.name, score.run_set.name, name, weight_of(score, judgement)]
            yield from (([*place, result.criterion.name], result) for result in judgement.outcome.results)


def figures(scores: list[Score]) -> bytes:
    rows = []
    for place, result in _criteria(scores):
        for quoted in figures_of(result):
            numbers = [quoted.figure.value, *(quoted.ends or (None, None)), quoted.figure.band_or_none]
            over = quoted.basis.words if quoted.basis else ""
            rows.append([*place, quoted.figure.label, *map(_computed, numbers), quoted.n, over])
    return _csv([*_ENTRY, "criterion", "label", "value", "low", "high", "band", "n", "over"], rows)


def checks(scores: list[Score]) -> bytes:
    rows = []
    for place, result in _criteria(scores):
        for check in checks_of(result):
            op = {"==": "equals", "!=": "differs from"}.get(check.op, check.op)  # `==` would start a formula
            asked = map(_computed, [check.value, op, check.bound, check.center, check.level])
            rows.append([*place, check.label, *asked, check.met, check.asserted])
    header = ["criterion", "label", "value", "op", "bound", "center", "level", "met", "decides"]
    return _csv([*_ENTRY, *header], rows)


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
