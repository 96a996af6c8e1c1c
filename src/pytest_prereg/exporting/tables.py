"""What a paper may quote of its entries, and their tables in LaTeX and CSV."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from ..display.checks import MOST_DETAILS, consulted, deciding, digits_for, firmness_text, number
from ..errors import Incomplete, count
from ..plan.schema import level_text
from ..report.blocks import UNADJUSTED, Numeric, Strong, Text, prose
from ..report.criteria import bound_of, check_row, value_of
from ..report.spreadsheet import CHECK, ENTRY, as_csv, check_cells, computed
from ..rules.figure import Figure
from ..rules.intervals import Basis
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


@dataclass
class Quoted:
    """One figure of one criterion, however many checks were made on it."""

    figure: Figure
    checks: list[Check] = field(default_factory=list)

    @property
    def ends(self) -> tuple[float, float] | None:
        """Those of its 95% interval."""
        return ends if isinstance(ends := self.figure.ends(), tuple) else None

    @property
    def basis(self) -> Basis | None:
        """A p-value has no interval, but it has the samples of the estimate that it is about."""
        return self.figure.estimate.basis

    @property
    def n(self) -> str:
        return sizes_of(self.basis) if self.basis else ""

    @property
    def over(self) -> str:
        return self.basis.words if self.basis else ""

    @property
    def facts(self) -> tuple[object, ...]:
        """Two figures that agree in these may be quoted as one."""
        return self.figure.label, self.figure.value, self.ends, self.over

    def rounded(self, value: float) -> str:
        return number(value, digits_for(self.figure, self.checks))


def figures_of(result: Result) -> list[Quoted]:
    """Each that a criterion compared or noted, by label and then in the order in which it made them."""
    trace = result.trace
    made = [(check.figure, [check]) for check in (*trace.checks, *trace.bare) if check.figure is not None]
    made += [(noted, []) for noted in trace.notes.values() if isinstance(noted, Figure)]
    found: dict[tuple[object, ...], Quoted] = {}
    for figure, checks in made:
        found.setdefault(Quoted(figure).facts, Quoted(figure)).checks += checks
        found.setdefault(Quoted(figure.estimate).facts, Quoted(figure.estimate))
    return sorted(found.values(), key=lambda quoted: quoted.figure.label)


def _verdict_rows(entry: EntryView) -> Iterator[Sequence[Text]]:
    yield [entry.name, str(entry.verdict), entry.standing]
    yield [prose(entry.claim)]
    if check := entry.deciding:
        value = value_of(check) + ("" if check.estimate else f", n = {entry.n}")
        yield [(f"{check.label}: ", Numeric(f"{value}; {bound_of(check)}"))]
    facts = {
        "False pass": entry.false_pass_text,
        "Firmness": firmness_text(entry.firmness),
        "Replications": entry.replications_text,
    }
    said = " ".join(f"{name}: {text}." for name, text in facts.items() if text)
    yield from ([prose(note)] for note in (said, *entry.caveats) if note)


def verdicts_tex(view: SetView) -> str:
    groups = [list(_verdict_rows(entry)) for entry in view.entries]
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
    title = "; ".join(
        filter(None, [f"{entry.name}: {entry.verdict} ({entry.standing})", entry.replications_text])
    )
    return (
        rf"{{\small{latex.table(title, {'Figure': 0.34, 'Value': 0.34, 'Bound': 0.22, 'Met': 0.1}, groups)}}}"
    )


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
    rows = []
    for place, result in _criteria(views):
        for quoted in figures_of(result):
            numbers = computed(
                quoted.figure.value, *(quoted.ends or (None, None)), quoted.figure.band_or_none
            )
            rows.append([*place, quoted.figure.label, *numbers, quoted.n, quoted.over])
    return as_csv([*ENTRY, "criterion", "label", "value", "low", "high", "band", "n", "over"], rows)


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
