"""An entry's criteria: each comparison as a row and a plot, the values behind them, and the other sets'."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..display.checks import (
    bound_text,
    comparison,
    consulted,
    deciding,
    estimate_text,
    main_checks,
    number,
    remarks,
)
from ..errors import count
from ..plan.schema import level_text
from ..rules.arrays import Panel, Query, filtered
from ..rules.data import Data
from ..rules.figure import Figure
from ..rules.jackknife import Statistic
from ..rules.outcome import Outcome
from ..rules.rulebook import Result
from ..rules.trace import Check, counterparts
from . import svg
from .blocks import (
    MOST_RUNS_LISTED,
    NO_BREAK,
    Badge,
    Block,
    Fold,
    Heading,
    Numeric,
    Paragraph,
    Remark,
    Table,
    Text,
)
from .spreadsheet import CHECK, as_csv, check_cells
from .svg import Spread

MOST_COLUMNS, MOST_ARMS = 3, 8
"""A criterion that reads more has no plots of what it read."""
_SIGNS = {"<=": "≤", ">=": "≥", "==": "=", "!=": "≠"}


def bound_of(check: Check) -> str:
    bound = bound_text(check)
    if check.op in _SIGNS:
        bound = _SIGNS[check.op] + NO_BREAK + bound.removeprefix(f"{check.op} ")
    return f"{bound} of 0" if check.center == 0 and not check.against_band else bound


def value_of(check: Check) -> str:
    """The value, with its interval and n. A p-value has those of its estimate, which is given too."""
    value, estimate = comparison(check)[0], check.estimate
    if estimate is None:
        return value
    return (
        estimate_text(check)
        if estimate.figure is check.figure
        else f"{value}; estimate {estimate_text(check)}"
    )


def check_row(check: Check) -> list[Text]:
    """Its figure, value and bound, and whether it holds."""
    notes = [*remarks(check)] if check.asserted else ["only consulted", *remarks(check)]
    kind = str if check.figure is None else Numeric  # a decision is compared by the names of its options
    label: Text = (check.label, *map(Remark, notes))
    return [label, kind(value_of(check)), kind(bound_of(check)), "yes" if check.met else "no"]


def check_table(name: str, checks: Sequence[Check]) -> Table:
    rows, download = list(map(check_row, checks)), as_csv(CHECK, map(check_cells, checks))
    return Table(f"{name} comparisons", ["Figure", "Value", "Bound", "Holds"], rows, download=download)


def label_of(query: Query) -> str:
    label = filtered(query.column, query.where)
    return f"{query.table}.{label}" if query.table else label


def _level_names(panel: Panel) -> Sequence[Any]:
    if len(set(panel.levels)) == len(panel.levels):
        return panel.levels
    clusters = (name for name, size in zip(panel.clusters, panel.sizes, strict=True) for _ in range(size))
    return [f"{level} of {cluster}" for level, cluster in zip(panel.levels, clusters, strict=True)]


def _columns_read(data: Data, result: Result) -> list[tuple[str, Spread]]:
    """The columns that gave a criterion one number a unit, by label, if they are few enough to plot."""
    by_column: dict[tuple[str, str], list[Query]] = defaultdict(list)
    for query in dict.fromkeys(result.trace.averaged):
        # A statistic's values by unit are the jackknife's pseudo-values, which no run measured.
        if not query.by and not isinstance(query.column, Statistic):
            by_column[label_of(query), query.over.key if query.over else data.plan.unit_name].append(query)
    if len(by_column) > MOST_COLUMNS or any(len(arms) > MOST_ARMS for arms in by_column.values()):
        return []

    def by_unit(query: Query) -> dict[Any, float]:
        if query.over is None:
            return dict(zip(data.units(query.arm), data.values(query).tolist(), strict=True))
        panel = data.panel(query)
        return dict(zip(_level_names(panel), panel.values.mean(axis=0).tolist(), strict=True))

    return [
        (label, Spread(noun, {query.arm: by_unit(query) for query in arms}))
        for (label, noun), arms in by_column.items()
    ]


def _sample_of(check: Check) -> tuple[str, Spread] | None:
    """The value of each unit behind a mean, or behind the difference or the ratio of two, after its label."""
    if check.figure is None or not check.figure.samples or check.figure.basis is None:
        return None
    samples, by_arm = check.figure.basis.samples, {}
    if samples[0].is_jackknifed:
        return None
    for sample in samples:
        names = _level_names(sample.panel) if sample.panel else sample.units
        by_arm[sample.arm] = dict(zip(names, sample.values.tolist(), strict=True))
    measure, where = samples[0].origin
    return filtered(measure, where) if isinstance(measure, str) else check.label, Spread(
        samples[0].noun, by_arm
    )


def _plots(name: str, data: Data, result: Result, checks: Sequence[Check]) -> Iterator[Block]:
    """A plot of each comparison, and a table of the units that they show."""
    samples = {check: _sample_of(check) for check in checks if check.figure is not None}
    # A figure that is no mean, such as a p-value, has no units of its own to show.
    read = [] if all(samples.values()) else _columns_read(data, result)
    yield from (svg.of_column(*column) for column in read)
    for check, sample in samples.items():
        outcome = f"{comparison(check)[0]} {bound_of(check)} {'holds' if check.met else 'does not hold'}"
        yield svg.of_check(check, outcome.replace(NO_BREAK, " "), sample[1] if sample else None)
    rows = dict.fromkeys(
        (label, arm, f"{noun} {level_text(unit) if isinstance(unit, float) else unit}", value)
        for label, (noun, by_arm) in (*read, *filter(None, samples.values()))
        for arm, by_unit in by_arm.items()
        for unit, value in by_unit.items()
    )
    if rows:
        table = Table(f"{name} values", ["Column", "Arm", "Unit", "Value"], list(rows), [3], MOST_RUNS_LISTED)
        yield Fold("The values in these plots", [table])


def _notes(name: str, notes: Mapping[str, Any]) -> Fold:
    numbers = []
    for label, noted in notes.items():
        values = noted if isinstance(noted, list) else [noted.value if isinstance(noted, Figure) else noted]
        numbers += [[label, value] for value in values]
    rows = [[label, number(noted)] for label, noted in notes.items()]
    table = Table(f"{name} notes", ["Note", "Value"], rows, download=as_csv(["note", "value"], numbers))
    return Fold(f"{count(len(rows), 'note')} that the rule made", [table])


def criterion(entry: str, data: Data, result: Result) -> Iterator[Block]:
    """`entry` is what the names of its downloads begin with."""
    shown, name = main_checks(result), f"{entry} {result.criterion.name}"
    state = Badge(f"✓{NO_BREAK}met") if result.state == "met" else Badge(f"✗{NO_BREAK}missed", "bad")
    yield Heading(5, (result.criterion.name, " ", state))
    if result.message:
        yield Paragraph(result.message)
    if shown:
        yield check_table(name, shown)
    if result.state == "met" and not all(check.met for check in shown if check.asserted):
        yield Paragraph("This rule does not ask that every comparison holds.", "aside")
    yield from _plots(name, data, result, shown)
    if len(shown) < len(every := deciding(result) + consulted(result)):
        yield Fold(f"All {len(every)} comparisons", [check_table(f"{name} all", every)])
    if result.trace.notes:
        yield _notes(name, result.trace.notes)


def side_by_side(name: str, outcomes: Mapping[str, Outcome]) -> Iterator[Block]:
    """For each criterion: its main comparisons in the first outcome, with their values in every outcome."""
    for first, *later in zip(*(outcome.results for outcome in outcomes.values()), strict=True):
        alike = [counterparts(first.trace.comparisons, result.trace.comparisons) for result in later]
        rows, numbers = [], []
        for check in (check for check in main_checks(first) if check.figure is not None):
            found = dict(zip(outcomes, [check, *(pairs.get(check) for pairs in alike)], strict=True))
            rows.append([check.label, *(value_of(one) if one else "" for one in found.values())])
            numbers += [[run_set, *check_cells(one)] for run_set, one in found.items() if one]
        if rows:
            yield Paragraph(first.criterion.name, "aside")
            yield Table(name, ["Figure", *outcomes], rows, download=as_csv(["set", *CHECK], numbers))
