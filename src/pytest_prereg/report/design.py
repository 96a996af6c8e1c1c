"""The plan in words and tables, and the registration document, which holds no result."""

from collections.abc import Iterator, Sequence

from ..display.checks import number
from ..errors import count
from ..plan.schema import CONFIRMATORY, StudyPlan, Unit
from . import entries, provenance
from .blocks import Block, Bullets, Code, Fold, Heading, Mono, Paragraph, Span, Strong, Table, Text
from .subject import PARTS, Subject
from .words import anchor, assignments, value_text, when


def state(subject: Subject) -> Iterator[Block]:
    """Whether the plan is frozen, and what runs there are: a reader must know what could be seen."""
    study = subject.study
    if current := study.ledger.current:
        first, *later = study.ledger.versions
        amended = f", with {count(len(later), 'amendment')} since" * bool(later)
        frozen = f"Frozen on {when(first.body['time'])}{amended}. The digest of the plan in force is "
        yield Paragraph((frozen, Mono(current.body["digest"]), "."), "aside")
    else:
        yield Paragraph("This plan is a draft: it is not frozen, and may still change.", "notice")
    held = [
        f"{count(len(own.runs), 'run')} in the {own.standing} set"
        + f" {name}" * (name != CONFIRMATORY)
        + f", and {len(own.attempts) - len(own.runs)} failed or retracted"
        * (len(own.attempts) > len(own.runs))
        for name, own in study.sets.items()
        if own.attempts
    ]
    yield Paragraph(f"On record: {'; '.join(held)}." if held else "No run is on record.", "aside")


def _units(units: Sequence[Unit]) -> str:
    first, last = units[0], units[-1]
    if isinstance(first, int) and len(units) > 5 and last == first + len(units) - 1:
        return f"{first} to {last}"
    return (", " if isinstance(first, int) else "; ").join(map(str, units))


def _arms(plan: StudyPlan) -> Table:
    own = any(arm.settings for arm in plan.arms.values())
    rows: list[list[Text]] = [
        [
            (Strong(name), f" {arm.description}"),
            str(len(arm.units)),
            _units(arm.units),
            *[assignments(arm.settings)] * own,
        ]
        for name, arm in plan.arms.items()
    ]
    header = ["Arm", "Runs", f"{plan.unit_name.capitalize()}s", *["Own settings"] * own]
    return Table(header, rows, [1], stacks=True)


def _outputs(plan: StudyPlan) -> Table:
    rows: list[list[Text]] = []
    for name, table in plan.outputs.items():
        limits = [f"only for {', '.join(table.arms)}"] * bool(table.arms)
        limits += [f"{column} only for {', '.join(arms)}" for column, arms in table.only.items()]
        limits += [f"+inf is legal in {', '.join(table.infinite)}"] * bool(table.infinite)
        values = "; ".join([", ".join(table.values), *limits])
        rows.append([(Strong(name), f" {table.description}"), ", ".join(table.keys) or "run", values])
    return Table(["Table", "A row for each", "Values"], rows, stacks=True)


def _sets(plan: StudyPlan) -> Iterator[Text]:
    for name, spec in plan.sets.items():
        by_units: dict[tuple[Unit, ...], list[str]] = {}
        for arm, units in plan.units_of(name).items():
            by_units.setdefault(units, []).append(arm)
        runs = "".join(
            f" {plan.unit_name.capitalize()}s of {', '.join(arms)}: {_units(units)}."
            for units, arms in by_units.items()
        )
        settings = f" Its own settings: {value_text(spec.settings)}." * bool(spec.settings)
        yield Strong(name), f" ({spec.standing}). {spec.description}{runs}{settings}"


def _exclusions(plan: StudyPlan) -> Iterator[Text]:
    for name, rule in plan.exclusions.items():
        if rule.diverged:
            yield Strong(name), f": a run is left out if it diverges. {rule.reason}"
            continue
        bounds = {"above": rule.above, "below": rule.below}
        limits = " or ".join(f"{side} {number(b, 15)}" for side, b in bounds.items() if b is not None)
        where = f" in {rule.table}" * bool(rule.table) + f" at {value_text(rule.where)}" * bool(rule.where)
        yield Strong(name), f": a run is left out if its {rule.column}{where} is {limits}. {rule.reason}"


def design(subject: Subject, level: int) -> Iterator[Block]:
    plan = subject.plan
    yield Heading(level, "Design", anchor(subject.study, "design"))
    runner: tuple[Span, ...] = (" Runs are made by ", Mono(plan.runner), ".") if plan.runner else ()
    yield Paragraph(
        (
            f"The unit of replication is the {plan.unit_name}: each counts once, however many rows it has.",
            *runner,
        )
    )
    yield _arms(plan)
    if plan.settings:
        yield Fold(
            "The settings of every arm",
            [Table(["Setting", "Value"], [[Mono(n), Mono(value_text(v))] for n, v in plan.settings.items()])],
        )
    yield Fold("What each run measures", [_outputs(plan)])
    if plan.sets:
        yield Paragraph("The plan declares these further run sets:")
        yield Bullets(list(_sets(plan)))
    if plan.exclusions:
        yield Paragraph("It leaves out runs by these rules:")
        yield Bullets(list(_exclusions(plan)))
    else:
        yield Paragraph("The plan has no rule that leaves a run out.")


def sources(subject: Subject) -> Iterator[Block]:
    for path, text in entries.frozen_snapshot(subject).sources.items():
        yield Fold(f"The whole of {path}", [Code(text, "python")])


def registration(subject: Subject) -> Iterator[Block]:
    yield Heading(1, f"Registration: {subject.title}")
    yield from state(subject)
    if subject.plan.description:
        yield Paragraph(subject.plan.description)
    yield from design(subject, 2)
    for name, text in PARTS.items():
        if judgements := subject.members(name):
            yield Heading(2, entries.part_title(subject, name))
            yield from [Paragraph(text)] * (name != "confirmatory")
        for judgement in judgements:
            yield from entries.registered(subject, judgement.name, 3)
    yield Heading(2, "How verdicts are reached")
    yield Paragraph(SCORING)
    yield from provenance.amendments(subject, 2)
    yield Heading(2, "Digests")
    yield from provenance.plan_digests(subject)
    yield Heading(2, "The rules")
    yield from sources(subject)


SCORING = (
    "Each criterion is a function of the runs and of the entry's params. A hypothesis passes if all its "
    "criteria are met, is partial if some are, and fails if none is. A decision takes one of its options, "
    "and its criteria say which was expected. An entry that lacks a run has no verdict. A seed band is two "
    "standard errors of a mean or of a difference of means, with the variance pooled over the arms."
)
