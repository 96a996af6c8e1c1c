"""A paper's tables: its verdicts and checks in LaTeX, and its figures, checks and rows as CSV."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from ..display.checks import MOST_DETAILS, consulted, deciding, digits_for
from ..display.verdict_table import cells_of
from ..errors import Incomplete, count
from ..plan.schema import level_text
from ..report.blocks import UNADJUSTED, Numeric, Strong, Text, prose
from ..report.entries import bound_of, check_row, value_of
from ..report.spreadsheet import CHECK, ENTRY, as_csv, check_cells, computed
from ..rules.figure import Figure
from ..rules.rulebook import Result
from ..rules.trace import Check, sizes_of
from ..scoring.load import arms_with, as_made, tidy
from ..scoring.verdicts import Score
from ..scoring.view import EntryView, SetView
from . import latex


def _checks_of(result: Result) -> list[Check]:
    """Sorted, since a rule that loops over a set makes its comparisons in another order in each process."""
    return sorted(
        deciding(result) + consulted(result),
        key=lambda check: (not check.asserted, check.label, check.op, str(check.bound)),
    )


class Quoted(NamedTuple):
    """What a paper may quote of a figure. Two figures that agree in all of this are quoted as one."""

    label: str
    value: float
    low: float | None
    high: float | None
    """With `low`, the ends of its 95% interval."""
    band: float | None
    n: str
    over: str

    @classmethod
    def of(cls, figure: Figure) -> "Quoted":
        low, high = ends if isinstance(ends := figure.ends(), tuple) else (None, None)
        # A p-value has no interval, but it has the samples of the estimate that it is about.
        n, over = (sizes_of(basis), basis.words) if (basis := figure.estimate.basis) else ("", "")
        return cls(figure.label, figure.value, low, high, figure.band_or_none, n, over)


def figures_of(results: Iterable[Result]) -> dict[Quoted, int]:
    """The figures that some criteria compared or noted, each with the digits that its checks need.

    They go by label, and then in the order in which they were made.
    """
    made: list[tuple[Figure, Check | None]] = []
    for trace in (result.trace for result in results):
        made += [(check.figure, check) for check in (*trace.checks, *trace.bare) if check.figure is not None]
        made += [(noted, None) for noted in trace.notes.values() if isinstance(noted, Figure)]
    digits: dict[Quoted, int] = {}
    for figure, check in made:
        for one, own_check in ((figure, check), (figure.estimate, None)):
            quoted = Quoted.of(one)
            digits[quoted] = max(digits.get(quoted, 0), digits_for(one, own_check))
    return dict(sorted(digits.items(), key=lambda item: item[0].label))


def _verdict_rows(view: SetView, entry: EntryView) -> Iterator[Sequence[Text]]:
    replications = f". Replications: {entry.replications_text}" if entry.replications else ""
    yield [entry.name, str(entry.verdict), entry.standing + replications]
    yield [prose(entry.claim)]
    if check := entry.deciding:
        value = value_of(check) + ("" if check.estimate else f", n = {entry.n}")
        yield [(f"{check.label}: ", Numeric(f"{value}; {bound_of(check, entry.between)}"))]
    cells, further = cells_of(view, entry), ("false pass", "firmness")
    said = " ".join(f"{column.capitalize()}: {cells[column]}." for column in further if cells[column])
    yield from ([prose(note)] for note in (said, *entry.caveats) if note)


def verdicts_tex(view: SetView) -> str:
    groups = [list(_verdict_rows(view, entry)) for entry in view.entries]
    groups += [[[prose(note)]] for note in (*view.chosen, *view.notes)]
    return latex.table(view.heading, {"Entry": 0.18, "Verdict": 0.41, "Standing": 0.41}, groups)


def _criterion_rows(result: Result) -> list[Sequence[Text]]:
    criterion, every = result.criterion, _checks_of(result)
    name = f"{criterion.function.__name__.removeprefix('test_').replace('_', ' ')} {criterion.case}".strip()
    shown = every if len(every) <= MOST_DETAILS else [check for check in every if check.asserted]
    rows: list[Sequence[Text]] = [[(Strong(name), f": {result.state}")], *map(check_row, shown)]
    if hidden := len(every) - len(shown):
        rows.append([f"The rule consulted {count(hidden, 'more comparison')} on the way."])
    return rows


def checks_tex(entry: EntryView) -> str:
    assert entry.judgement
    groups = list(map(_criterion_rows, entry.judgement.outcome.results))
    groups.append([[prose(caveat)] for caveat in entry.caveats])
    title = f"{entry.name}: {entry.verdict} ({entry.standing})"
    if entry.replications:
        title += f"; {entry.replications_text}"
    columns = {"Figure": 0.34, "Value": 0.34, "Bound": 0.22, "Met": 0.1}
    return rf"{{\small{latex.table(title, columns, groups)}}}"


def _criteria(views: list[SetView]) -> Iterator[tuple[list[str], Result]]:
    """Each criterion, after the cells that name it. Those include its entry's standing."""
    for view in views:
        for entry in view.entries:
            # Runs that stop when they look clear tend to overstate.
            standing = f"{entry.standing}, {UNADJUSTED}" if entry.verdict.settled else entry.standing
            place = [view.score.study.name, entry.run_set, entry.name, standing]
            for result in entry.judgement.outcome.results if entry.judgement else ():
                yield [*place, result.criterion.name], result


def figures_csv(views: list[SetView]) -> bytes:
    rows = (computed(*place, *one) for place, result in _criteria(views) for one in figures_of([result]))
    return as_csv([*ENTRY, "criterion", *Quoted._fields], rows)


def checks_csv(views: list[SetView]) -> bytes:
    checks = ((place, check) for place, result in _criteria(views) for check in _checks_of(result))
    rows = ([*place, *check_cells(check), check.asserted] for place, check in checks)
    return as_csv([*ENTRY, "criterion", *CHECK, "decides"], rows)


def rows_csv(score: Score, table: str) -> bytes | None:
    """A table's rows as the rules have them, so none of an arm that lacks runs. None if there are none."""
    data, plan, parts = as_made(score.data), score.study.plan, []
    for arm in arms_with(data, table):
        with suppress(Incomplete):
            part = {name: cells.tolist() for name, cells in tidy(data, table, arm).items()}
            # A level that is a number is held as a float, and is written as the plan spells it.
            parts.append(
                part | {key: map(level_text, part[key]) for key in (*plan.grid, *plan.outputs[table].keys)}
            )
    rows = (row for part in parts for row in zip(*part.values(), strict=True))
    return as_csv(list(parts[0]), rows) if parts else None
