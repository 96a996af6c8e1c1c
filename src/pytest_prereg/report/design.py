"""The plan's design in words and tables, which the report and the registration share."""

import shlex
from collections.abc import Iterator, Mapping, Sequence

from ..display.checks import number
from ..errors import count, listing
from ..plan.schema import CONFIRMATORY, Arm, Exclusion, Level, StudyPlan, Unit, combinations
from ..project.study import Study
from .blocks import Block, Bullets, Code, Fold, Heading, Mono, Number, Paragraph, Strong, Table, Text, joined
from .subject import Subject
from .words import anchor, assignments, prose, value_text

MOST_UNITS_NAMED = 200


def _units(units: Sequence[Unit]) -> str:
    if not units:
        return "none yet"
    first, last = units[0], units[-1]
    if isinstance(first, int) and len(units) > 5 and last == first + len(units) - 1:
        return f"{first} to {last}"
    if isinstance(first, int) or len(units) > MOST_UNITS_NAMED:
        return listing(units, MOST_UNITS_NAMED)
    return "; ".join(map(str, units))  # an item may hold a comma


def _factors(grid: Mapping[str, Sequence[Level]]) -> str:
    return "; ".join(f"{factor} at {', '.join(map(str, levels))}" for factor, levels in grid.items())


def _command(command: str | list[str]) -> Mono:
    return Mono(command if isinstance(command, str) else shlex.join(command))


def procedure(study: Study) -> Iterator[Block]:
    """How the runs are made."""
    plan = study.plan
    yield Paragraph(
        f"The unit of replication is the {plan.unit_name}: each counts once, however many rows it has."
    )
    if plan.draws:
        drawn = "Some or all seeds are drawn: they derive from the frozen plan, and were not known before it."
        yield Paragraph(drawn if study.frozen else f"{drawn} In this draft, stand-ins take their place.")
    if search := plan.search:
        apart = f" at each level of {search.per}" if search.per else ""
        yield Paragraph(
            f"This study is a search. Each arm has {search.trials} trials, whose settings are scrambled "
            f"Sobol points that the freeze fixes. The trial with the {search.goal}{apart} is chosen."
        )
    if gated := plan.candidate_arm:
        yield Paragraph(
            f"This study is a gate. Each candidate gives the arm {gated} its own "
            f"{listing(plan.arms[gated].candidate)}, and is held to the same rules. The other arms run once, "
            "and count as known."
        )
    if plan.timestamp:
        yield Paragraph(("Each freeze and amendment is dated by the authority ", Mono(plan.timestamp), "."))
    if plan.runner:
        yield Paragraph(("Runs are made by ", Mono(plan.runner), "."))
    if plan.command:
        yield Paragraph(("Each run is made by the command ", _command(plan.command), "."))
    for name, arm in plan.arms.items():
        if arm.command:
            yield Paragraph((f"Each run of {name} is made by the command ", _command(arm.command), "."))
    if plan.timeout_minutes:
        yield Paragraph(f"A command is stopped after {number(plan.timeout_minutes)} minutes.")
    patterns = {
        "The code of a run includes the files ": plan.code,
        "Runs read these inputs, of which the project keeps only the digests: ": plan.inputs,
        "These files of keys are said to bear on no result, and are not compared: ": plan.secrets,
        "Each run leaves these artifacts outside git, and keeps their digests: ": plan.artifacts,
    }
    for lead, paths in patterns.items():
        if paths:
            yield Paragraph((lead, *joined(map(Mono, paths)), "."))


def stopping_rule(plan: StudyPlan) -> str:
    if not plan.looks:
        return f"The {CONFIRMATORY} set ends when each of its planned runs is made."
    return (
        f"The {CONFIRMATORY} set has looks at {', '.join(map(str, plan.looks))} seeds of each arm. At each "
        "but the last, the missing runs are simulated many times. An entry is settled, and keeps that look's "
        f"verdict, if at least {100 * plan.settle.met:g}% of the completed experiments give its outcome, or "
        f"{100 * plan.settle.missed:g}% for a fail. An arm that only settled "
        "entries read is due no more runs."
    )


def _settings_of(arm: Arm) -> Text:
    own = assignments(arm.settings | {name: span.written for name, span in arm.space.items()})
    if not arm.settings_from:
        return own
    taken = ("those that the search or the decision ", Mono(arm.settings_from), " chooses")
    return (*taken, ", and over them ", *own) if own else taken


def _choices(plan: StudyPlan) -> Iterator[Block]:
    """These are results of other studies, so a registration leaves them out."""
    for decision, choice in plan.chosen.items():
        chosen = assignments(choice["settings"]) or ["none"]
        if "per" not in choice:
            yield Paragraph(("The settings that ", Mono(decision), " chose: ", *chosen, "."))
            continue
        yield Paragraph(("The settings that ", Mono(decision), f" chose, for each {choice['per']}:"))
        by_level = choice["by_level"].items()
        yield Bullets([(f"{level}: ", *assignments(own | choice["settings"])) for level, own in by_level])


def conditions(study: Study) -> Iterator[Block]:
    """The arms and the grid."""
    plan = study.plan
    cells, units = len(combinations(plan.grid)), plan.units_of(CONFIRMATORY)
    header = ["Arm", "Runs", f"Each {plan.unit_name}"]
    rows: list[list[Text]] = [
        [(Strong(name), " ", *prose(arm.description)), Number(cells * len(units[name])), _units(units[name])]
        for name, arm in plan.arms.items()
    ]
    if any(arm.settings or arm.settings_from or arm.space for arm in plan.arms.values()):
        header.append("Its settings")
        for row, arm in zip(rows, plan.arms.values(), strict=True):
            row.append(_settings_of(arm))
    yield Table(f"{study.name} arms", header, rows, [1])
    if plan.grid:
        yield Paragraph(
            f"Each arm runs each {plan.unit_name} in {count(cells, 'combination')} of these factors:"
        )
        factors: list[list[Text]] = [
            [Strong(factor), joined(Mono(str(level)) for level in levels)]
            for factor, levels in plan.grid.items()
        ]
        yield Table(f"{study.name} factors", ["Factor", "Levels"], factors)


def settings(study: Study) -> Iterator[Block]:
    if shared := study.plan.settings:
        rows: list[list[Text]] = [[Mono(name), Mono(value_text(value))] for name, value in shared.items()]
        yield Fold("The settings of every arm", [Table(f"{study.name} settings", ["Setting", "Value"], rows)])


def outputs(study: Study) -> Table:
    rows: list[list[Text]] = []
    for name, table in study.plan.outputs.items():
        kinds = {column: table.kind_of(column) for column in table.values}
        values = [", ".join(f"{column} ({kind.words})" if kind else column for column, kind in kinds.items())]
        if table.rows:
            values.append(f"{count(table.rows, 'row')} in each run")
        values += [f"a missing {column} counts as {value:g}" for column, value in table.missing.items()]
        if table.arms:
            values.append(f"only for {', '.join(table.arms)}")
        values += [f"{column} only for {', '.join(arms)}" for column, arms in table.only.items()]
        if table.infinite:
            values.append(f"+inf is legal in {', '.join(table.infinite)}")
        if table.from_:
            values.append(f"read from {table.from_}")
        values += [f"{column} is called {name_there} there" for column, name_there in table.columns.items()]
        if reading := table.read.model_dump(exclude_defaults=True):
            values.append(f"read with {value_text(reading)}")
        keys = ", ".join(table.keys) or "run"
        rows.append([(Strong(name), " ", *prose(table.description)), keys, "; ".join(values)])
    return Table(f"{study.name} tables", ["Table", "A row for each", "Values"], rows)


def further_sets(study: Study) -> Iterator[Block]:
    plan, items = study.plan, []
    for name, spec in plan.sets.items():
        by_units: dict[tuple[Unit, ...], list[str]] = {}
        for arm, units in plan.units_of(name).items():
            by_units.setdefault(units, []).append(arm)
        facts = [f" Each {plan.unit_name} of {', '.join(arms)}: {_units(u)}." for u, arms in by_units.items()]
        if spec.grid:
            facts.append(f" It has {_factors(spec.grid)}.")
        if spec.settings:
            facts.append(f" Its settings: {value_text(spec.settings)}.")
        items.append((Strong(name), f" ({spec.standing}). ", *prose(spec.description), *facts))
    if items:
        yield Paragraph("The plan declares these further run sets:")
        yield Bullets(items)


def _condition(rule: Exclusion) -> str:
    if rule.diverged:
        return "it diverges"
    value = f"its {rule.column}"
    if rule.table:
        value += f" in {rule.table}"
    if rule.where:
        value += f" at {value_text(rule.where)}"
    bounds = {"above": rule.above, "below": rule.below}
    limits = (f"{side} {number(bound, 15)}" for side, bound in bounds.items() if bound is not None)
    return f"{value} is {' or '.join(limits)}"


def _allowance(rule: Exclusion) -> str:
    if rule.at_most is None:
        return "one run or a fifth of an arm, whichever is more"
    if 0 < rule.at_most < 1:
        return f"{100 * rule.at_most:g}% of an arm"
    return f"{count(int(rule.at_most), 'run')} of an arm"


def exclusions(study: Study) -> Iterator[Block]:
    if study.plan.search:
        yield Paragraph("A trial of which a run diverges or crashes is a bad trial, and is never chosen.")
        return
    if not (rules := study.plan.exclusions):
        yield Paragraph("The plan has no rule that leaves a run out.")
        return
    yield Paragraph(
        "The plan leaves out runs by these rules. If one takes more than it may, the entries that read that "
        "arm do not confirm."
    )
    yield Bullets(
        [
            (
                Strong(name),
                f": a run is left out if {_condition(rule)}. It may take {_allowance(rule)}. ",
                *prose(rule.reason),
            )
            for name, rule in rules.items()
        ]
    )


def sources(subject: Subject) -> Iterator[Block]:
    for path, text in subject.snapshot.sources.items():
        yield Fold(f"The whole of {path}", [Code(text, "python")])


def section(subject: Subject) -> Iterator[Block]:
    study = subject.study
    yield Heading(3, "Design", anchor(study, "design"))
    yield from procedure(study)
    yield from conditions(study)
    yield from _choices(study.plan)
    if study.plan.looks:
        yield Paragraph(stopping_rule(study.plan))
    yield from settings(study)
    yield Fold("What each run measures", [outputs(study)])
    yield from further_sets(study)
    yield from exclusions(study)
    yield from sources(subject)
