"""For a study with a grid: what its rules read, in a table of arms by the levels of each factor."""

from collections.abc import Iterator

from ..display.checks import number
from ..errors import PreregError
from ..rules.arguments import Runs
from ..rules.arrays import Query
from ..rules.data import Data
from ..rules.figure import Figure
from ..rules.jackknife import Statistic
from ..rules.selection import Selection
from . import spreadsheet
from .blocks import MOST_RUNS_LISTED, Block, Heading, Number, Paragraph, Remark, Table, Text
from .influence import label_of
from .subject import Subject
from .words import anchor


def _measures(subject: Subject) -> dict[tuple[Data, Query], dict[str, set[str]]]:
    """Each column that an entry with a verdict reads, whatever the factors, with the arms read by entry."""
    grid = subject.plan.grid
    found: dict[tuple[Data, Query], dict[str, set[str]]] = {}
    for name, by_criterion in subject.queries.items():
        for query in (query for queries in by_criterion.values() for query in queries):
            # A mean across the steps of a curve, say, is no number that the rule looked at.
            # A statistic has no value for one unit.
            if all(key in grid for key, _ in query.by) and not isinstance(query.column, Statistic):
                where = tuple((key, wanted) for key, wanted in query.where if key not in grid)
                measure = subject.score.judgements[name].data, Query(query.table, where, query.column, "")
                found.setdefault(measure, {}).setdefault(name, set()).add(query.arm)
    return found


def _numbers(mean: Figure) -> tuple[float, ...]:
    """A mean and, if it has an interval, the ends."""
    return (mean.value, *ends) if isinstance(ends := mean.ends(), tuple) else (mean.value,)


def _cell(value: float, *ends: float) -> Text:
    return (Number(value), Remark(" to ".join(map(number, ends)))) if ends else Number(value)


def _table(study: str, data: Data, measure: Query, arms: list[str], factor: str) -> Iterator[Block]:
    runs = Runs(Selection(data, table=measure.table, where=measure.where))
    columns: dict[str, dict[object, Text]] = {}
    numbers: list[list[Text]] = []
    for arm in arms:
        try:
            levels, values = runs.levels(factor, arm), runs.values(measure.column, arm, by=factor)
            means = [_numbers(runs.mean(lambda *_, of=of: of, arm)) for of in values.T]
        except PreregError as error:  # as where the exclusion rules leave no unit with all its runs
            yield Paragraph(f"{arm} is left out: {error}", "aside")
            continue
        cells = columns[f"{arm} (n = {len(values)})"] = {}
        for level, mean in zip(levels, means, strict=True):
            cells[level] = _cell(*mean)
            numbers.append(list(map(spreadsheet.cell, (level, arm, len(values), *mean, None, None)[:6])))
    if columns:
        rows: list[list[Text]] = [
            [str(level), *(cells.get(level, "") for cells in columns.values())]
            for level in data.plan.grid_of(data.run_set.name)[factor]
        ]
        name, numeric = f"{study} {measure.column} by {factor}", range(1, 1 + len(columns))
        download = Table("", [factor, "arm", "n", "mean", "low", "high"], numbers)
        yield Table(name, [factor, *columns], rows, numeric, MOST_RUNS_LISTED, download=download)


def has_tables(subject: Subject) -> bool:
    return bool(subject.plan.grid and _measures(subject))


def section(subject: Subject) -> Iterator[Block]:
    if not has_tables(subject):
        return
    plan = subject.plan
    yield Heading(3, "Arms by factor", anchor(subject.study, "factors"))
    yield Paragraph(
        f"Each cell is an arm's mean at one level of a factor, with any other factors averaged. Under it is "
        f"the 95% interval over the arm's {plan.unit_name}s, of which it has n. These tables decide nothing."
    )
    for (data, measure), by_entry in _measures(subject).items():
        arms = [arm for arm in plan.arms if any(arm in read for read in by_entry.values())]
        for factor in plan.grid:
            yield Heading(5, f"{label_of(measure)} by {factor}, as read by {', '.join(by_entry)}")
            yield from _table(subject.study.name, data, measure, arms, factor)
