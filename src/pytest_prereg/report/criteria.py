"""An entry's criteria: each comparison as a row and a plot, and the numbers behind the plots."""

from collections.abc import Iterator, Sequence

from ..display.checks import consulted, deciding, estimate_text, main_checks, number, remarks
from ..errors import count
from ..rules.arrays import filtered
from ..rules.figure import Figure
from ..rules.rulebook import Result
from ..rules.trace import Check
from ..scoring.verdicts import Judgement
from . import spreadsheet, strips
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


def check_table(name: str, checks: Sequence[Check]) -> Table:
    header = ["Figure", "Value", "Bound", "Holds"]
    rows: list[list[Text]] = []
    for check in checks:
        value, bound = compared(check)
        figure: Text = (check.label, *map(Remark, remarks(check)))
        cell = value if check.figure is None else Number(check.value, value)
        rows.append([figure, cell, bound.replace(" ", NO_BREAK, 1), "yes" if check.met else "no"])
    if any(estimates := [estimate_text(check) for check in checks]):
        header.append("Estimate, interval and n")
        for row, estimate in zip(rows, estimates, strict=True):
            row.append(estimate)
    # A decision is compared by the names of its options, which may be too long for one line.
    numeric = [1] if all(check.figure is not None for check in checks) else []
    download = Table("", spreadsheet.CHECK, [spreadsheet.check_cells(check) for check in checks])
    return Table(f"{name} comparisons", header, rows, numeric, download=download)


def _merged(spreads: Sequence[tuple[str, Spread]]) -> list[tuple[str, Spread]]:
    """The spreads, with those of one label joined where they agree on every arm that they share."""
    merged: list[tuple[str, Spread]] = []
    for label, (noun, by_arm) in spreads:
        for earlier_label, earlier in merged:
            agree = all(earlier.by_arm.get(arm, by_arm[arm]) == by_arm[arm] for arm in by_arm)
            if (earlier_label, earlier.noun) == (label, noun) and agree:
                earlier.by_arm.update(by_arm)
                break
        else:
            merged.append((label, Spread(noun, dict(by_arm))))
    return merged


def _level(unit: str | float) -> Text:
    if isinstance(unit, str):
        return unit
    return Number(int(unit) if float(unit).is_integer() else unit, number(unit, 15))


def _by_unit(name: str, lead: str, spreads: Sequence[tuple[str, Spread]]) -> Iterator[Block]:
    """For each kind of unit, a table with a row for each unit of each arm, and a column for each label."""
    merged = _merged(spreads)
    for noun in dict.fromkeys(spread.noun for _, spread in merged):
        columns = [(label, spread) for label, spread in merged if spread.noun == noun]
        rows: dict[tuple[str, object], list[Text]] = {}
        for column, (_, spread) in enumerate(columns, 2):
            for arm, by_unit in spread.by_arm.items():
                for unit, value in by_unit.items():
                    if (arm, unit) not in rows:
                        cell = _level(unit)
                        rows[arm, unit] = [arm, cell, *[""] * len(columns)]
                    rows[arm, unit][column] = Number(value)
        title, header = f"{lead} {noun}", ["Arm", noun, *(label for label, _ in columns)]
        numeric = range(2, len(header))
        yield Fold(title, [Table(f"{name} {title}", header, [*rows.values()], numeric, MOST_RUNS_LISTED, 2)])


def _measure(check: Check) -> str:
    """What a figure's units have values of: a column, or else whatever the figure is called."""
    assert check.estimate
    origin = check.estimate.basis.samples[0].origin
    return filtered(origin.measure, origin.where) if isinstance(origin.measure, str) else check.label


def _comparisons(name: str, result: Result, shown: Sequence[Check]) -> Iterator[Block]:
    """What decides a criterion, and apart from that what its rule only consulted."""
    if asserted := [check for check in shown if check.asserted]:
        yield check_table(name, asserted)
    if result.state == "met" and not all(check.met for check in asserted):
        yield Paragraph("This rule does not ask that every comparison holds.", "aside")
    others = consulted(result)
    if others and others[0] in shown:
        yield Paragraph("On the way there, the rule consulted these. It does not assert them.", "aside")
        yield check_table(f"{name} consulted", others)


def _note_rows(label: str, noted: object) -> list[list[Text]]:
    """A row for each number of a note."""
    values = noted if isinstance(noted, list) else [noted.value if isinstance(noted, Figure) else noted]
    return [[label, spreadsheet.cell(value)] for value in values]


def _criterion(
    subject: Subject, judgement: Judgement, result: Result, without: dict[Check, Spread]
) -> Iterator[Block | Drawing]:
    shown, name = main_checks(result), f"{subject.study.name} {judgement.name} {result.criterion.name}"
    state = Badge(f"✓{NO_BREAK}met") if result.state == "met" else Badge(f"✗{NO_BREAK}missed", "bad")
    yield Heading(5, (result.criterion.name, " ", state))
    if result.message:
        yield Paragraph(result.message)
    yield from _comparisons(name, result, shown)
    samples = {check: sample_of(check) for check in shown if check.figure is not None}
    values, pulls = [], []
    if not all(samples.values()):  # a mean or a comparison shows its units itself
        values = inputs(judgement.data, subject.queries[judgement.name][result.criterion])
        yield from (strips.of_input(label, spread) for label, spread in values)
    for check, sample in samples.items():
        yield strips.of_check(check, sample, without.get(check))
        if sample:
            values.append((_measure(check), sample))
        elif check in without:
            pulls.append((check.label, without[check]))
    yield from _by_unit(name, "The values by", values)
    yield from _by_unit(name, "The figures without one", pulls)
    if len(shown) < len(every := deciding(result) + consulted(result)):
        yield Fold(f"All {len(every)} comparisons", [check_table(f"{name} all", every)])
    if notes := result.trace.notes:
        rows: list[list[Text]] = [[label, number(value)] for label, value in notes.items()]
        download = Table("", ["note", "value"], [row for note in notes.items() for row in _note_rows(*note)])
        table = Table(f"{name} notes", ["Note", "Value"], rows, download=download)
        yield Fold(f"{count(len(rows), 'note')} that the rule made", [table])


def _needs_squares(subject: Subject, judgement: Judgement) -> bool:
    """Whether the entry has a figure with no value per unit, and is over the plan's seeds or items alone."""
    figures = (check.figure for result in judgement.outcome.results for check in main_checks(result))
    if all(figure is None or figure.samples for figure in figures):
        return False
    return not any(query.over for asked in subject.queries[judgement.name].values() for query in asked)


def of_entry(subject: Subject, judgement: Judgement) -> Iterator[Block | Drawing]:
    without = left_out(subject.score, judgement) if _needs_squares(subject, judgement) else {}
    if without:
        unit = subject.plan.unit_name
        yield Paragraph(
            f"A figure that the rule computes itself has no value per {unit}. In its plot, each square is "
            f"that figure with one {unit} left out. The squares show whether one {unit} decides it, and are "
            "no interval.",
            "aside",
        )
    for result in judgement.outcome.results:
        yield from _criterion(subject, judgement, result, without)
