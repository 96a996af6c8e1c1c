"""An entry's criteria: each comparison as a row and a plot, and the numbers behind the plots."""

import math
from collections.abc import Iterator, Sequence

from ..display.checks import main_checks, number, remarks
from ..errors import count
from ..rules.rulebook import Result
from ..rules.trace import Check
from ..scoring.verdicts import Judgement
from . import strips
from .blocks import (
    MOST_RUNS_LISTED,
    Badge,
    Block,
    Drawing,
    Fold,
    Heading,
    Number,
    Paragraph,
    Remark,
    Table,
    Text,
)
from .influence import Spread, inputs, left_out, sample_of
from .subject import Subject
from .words import NO_BREAK, compared

MOST_NEAR_MISSES = 3


def check_table(name: str, checks: Sequence[Check]) -> Table:
    columns: dict[str, list[Text]] = {"Figure": [], "Value": [], "Bound": [], "Seed band": [], "Holds": []}
    for check in checks:
        value, bound = compared(check)
        columns["Figure"].append((check.label, *map(Remark, remarks(check))))
        columns["Value"].append(value if check.figure is None else Number(check.value, value))
        columns["Bound"].append(bound)
        columns["Seed band"].append("" if check.band is None else Number(check.band))
        columns["Holds"].append("yes" if check.met else "no")
    header = [title for title, cells in columns.items() if any(cells)]
    rows = list(zip(*(columns[title] for title in header), strict=True))
    # A decision is compared by the names of its options, which may be too long for one line.
    numeric = range(1, len(header)) if all(check.figure is not None for check in checks) else ()
    return Table(f"{name} comparisons", header, rows, numeric)


def _near_misses(checks: Sequence[Check]) -> list[Check]:
    """The comparisons that failed by the least share of their bound, or of their value if that is larger."""
    missed = [c for c in checks if c.figure is not None and not c.met and math.isfinite(c.gap) and c.bound]
    missed.sort(key=lambda check: check.gap / max(abs(check.bound), abs(check.value)))
    return missed[:MOST_NEAR_MISSES]


def _by_run(name: str, title: str, unit: str, spreads: Sequence[tuple[str, Spread]]) -> Iterator[Block]:
    """A row for each run, and a column for each label. Spreads that agree on their runs share a column."""
    distinct: list[tuple[str, Spread]] = []
    for label, spread in spreads:
        for earlier_label, earlier in distinct:
            if earlier_label == label and all(earlier.get(arm, spread[arm]) == spread[arm] for arm in spread):
                earlier.update(spread)
                break
        else:
            if spread:
                distinct.append((label, dict(spread)))
    if not distinct:
        return
    rows: dict[tuple[str, object], list[Text]] = {}
    for column, (_, spread) in enumerate(distinct, 2):
        for arm, by_unit in spread.items():
            for run, value in by_unit.items():
                if (arm, run) not in rows:
                    rows[arm, run] = [
                        arm,
                        Number(run) if isinstance(run, int) else run,
                        *[""] * len(distinct),
                    ]
                rows[arm, run][column] = Number(value)
    header = ["Arm", unit, *(label for label, _ in distinct)]
    table = Table(f"{name} {title}", header, list(rows.values()), range(2, len(header)), MOST_RUNS_LISTED, 2)
    yield Fold(title, [table])


def _measure(check: Check, sample: Spread) -> str:
    """What a figure's runs have values of: its label, less the arms that end it."""
    measure, _, arms = check.label.rpartition(": ")
    return measure if measure and all(arm in arms for arm in sample) else check.label


def _comparisons(name: str, result: Result, shown: Sequence[Check]) -> Iterator[Block]:
    """What the rule asserted, and apart from that what it only consulted, which decides nothing alone."""
    if asserted := [check for check in shown if check.asserted]:
        yield check_table(name, asserted)
    if result.state == "met" and not all(check.met for check in asserted):
        yield Paragraph("This rule does not ask that every comparison holds.", "aside")
    consulted = [check for check in result.trace.checks if not check.asserted]
    if consulted and len(shown) == len(result.trace.checks):
        yield Paragraph("On the way there, the rule consulted these. It does not assert them.", "aside")
        yield check_table(name, consulted)
    elif nearest := _near_misses(consulted):
        yield Paragraph(
            f"On the way there, the rule consulted {count(len(consulted), 'comparison')}. Of those that do "
            "not hold, these came closest.",
            "aside",
        )
        yield check_table(name, nearest)


def _criterion(
    subject: Subject,
    judgement: Judgement,
    result: Result,
    without: dict[Check, Spread],
    read: dict[str, Spread],
) -> Iterator[Block | Drawing]:
    trace, unit, shown = result.trace, subject.plan.unit_name, main_checks(result)
    name = f"{subject.study.name} {judgement.name}"
    state = Badge(f"✓{NO_BREAK}met") if result.state == "met" else Badge(f"✗{NO_BREAK}missed", "bad")
    yield Heading(5, (result.criterion.name, " ", state))
    if result.message:
        yield Paragraph(result.message)
    yield from _comparisons(name, result, shown)
    samples = {check: sample_of(judgement.data, check) for check in shown if check.figure is not None}
    if all(samples.values()):  # a mean or a comparison shows its runs itself
        read = {}
    for label, spread in read.items():
        yield strips.of_input(label, unit, spread)
    for check, sample in samples.items():
        yield strips.of_check(check, unit, sample, without.get(check, {}))
    values = [*read.items(), *((_measure(check, sample), sample) for check, sample in samples.items())]
    yield from _by_run(name, f"The value of each {unit}", unit, values)
    pulls = [(check.label, without.get(check, {})) for check, sample in samples.items() if not sample]
    yield from _by_run(name, f"The figures without each {unit}", unit, pulls)
    if len(shown) < len(trace.checks):
        yield Fold(f"All {len(trace.checks)} comparisons", [check_table(name, trace.checks)])
    if trace.notes:
        rows: list[list[Text]] = [[label, number(value)] for label, value in trace.notes.items()]
        table = Table(f"{name} notes", ["Note", "Value"], rows)
        yield Fold(f"{count(len(rows), 'note')} that the rule made", [table])


def of_entry(subject: Subject, judgement: Judgement) -> Iterator[Block | Drawing]:
    results, without, read = judgement.outcome.results, {}, {}
    figures = (check.figure for result in results for check in main_checks(result))
    if any(figure is not None and not figure.samples for figure in figures):
        without, read = left_out(subject.score, judgement), inputs(subject.score, judgement)
    if without:
        unit = subject.plan.unit_name
        yield Paragraph(
            f"A figure that the rule computes itself has no value per {unit}. In its plot, each square is "
            f"that figure with one run left out. The squares show whether one {unit} decides it, and are no "
            "interval.",
            "aside",
        )
    for result in results:
        yield from _criterion(subject, judgement, result, without, read.get(result.criterion, {}))
