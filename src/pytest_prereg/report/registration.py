"""The plan in words: the report's section on the design, and the registration, which holds no result."""

import shlex
from collections.abc import Iterable, Iterator, Sequence

from ..display.checks import number
from ..errors import count, listing
from ..plan.schema import CONFIRMATORY, Arm, Exclusion, Search, StudyPlan, Unit, combinations
from ..project import timestamps
from ..project.study import Study
from ..scoring.history import PlanHistory
from ..scoring.verdicts import Judgement
from . import entries, history
from .blocks import (
    Block,
    Bullets,
    Code,
    Fold,
    Heading,
    Mono,
    Paragraph,
    Strong,
    Table,
    Text,
    anchor,
    assignments,
    joined,
    prose,
    sentences,
    value_text,
)
from .subject import Subject

MOST_UNITS_NAMED = 200
NOT_IN_THE_PLAN = "The plan has no key for this. Answer it in the form, if it applies."
INFERENCE = (
    "Each criterion is a function of the runs and of the entry's params. A hypothesis passes if all its "
    "criteria are met, is partial if some are, and fails if none is. A decision takes one of its options, "
    "and its criteria say which was expected. The tests above, below and between hold a whole two-sided "
    "interval to a bound, at 95% unless the rule gives a level. A seed band is two standard errors of a "
    "mean or of a difference of means, with the variance pooled over the arms."
)
MISSING = (
    "An entry that lacks one of its runs has no verdict. A run that fails is kept on record, and may be made "
    "again. A row that has no value is left out, and a pass then confirms only if it also holds with such "
    "rows at their worst."
)


def _units(units: Sequence[Unit]) -> str:
    if not units:
        return "none yet"
    first, last = units[0], units[-1]
    if isinstance(first, int) and len(units) > 5 and last == first + len(units) - 1:
        return f"{first} to {last}"
    if isinstance(first, int) or len(units) > MOST_UNITS_NAMED:
        return listing(units, MOST_UNITS_NAMED)
    return "; ".join(map(str, units))  # an item may hold a comma


def _procedure(study: Study) -> Iterator[Block]:
    """How the runs are made."""
    plan = study.plan
    yield Paragraph(
        f"The unit of replication is the {plan.unit_name}: each counts once, however many rows it has."
    )
    if plan.draws:
        drawn = "Some or all seeds are drawn: they derive from the frozen plan, and were not known before it."
        yield Paragraph(drawn if study.frozen else f"{drawn} In this draft, stand-ins take their place.")
    if plan.search:
        points = "The trials' settings are scrambled Sobol points that the freeze fixes."
        yield Paragraph(f"This study is a search. {search_rule(plan.search)} {points}")
    if gated := plan.candidate_arm:
        yield Paragraph(
            f"This study is a gate. Each candidate gives the arm {gated} its own "
            f"{listing(plan.arms[gated].candidate)}, and is held to the same rules. The other arms run once, "
            "and count as known."
        )
    commands = {"Each run": plan.command} | {
        f"Each run of {name}": arm.command for name, arm in plan.arms.items()
    }
    for which, command in commands.items():
        if command:
            line = command if isinstance(command, str) else shlex.join(command)
            yield Paragraph((f"{which} is made by the command ", Mono(line), "."))
    if plan.timeout_minutes:
        yield Paragraph(f"A command is stopped after {number(plan.timeout_minutes)} minutes.")
    named = {
        "Runs are made by ": [plan.runner] if plan.runner else [],
        "Each freeze and amendment is dated by the authority ": [plan.timestamp] if plan.timestamp else [],
        "The code of a run includes the files ": plan.code,
        "Runs read these inputs, of which the project keeps only the digests: ": plan.inputs,
        "These files of keys are said to bear on no result, and are not compared: ": plan.secrets,
        "Each run leaves these artifacts outside git, and keeps their digests: ": plan.artifacts,
    }
    for lead, names in named.items():
        if names:
            yield Paragraph((lead, *joined(map(Mono, names)), "."))


def search_rule(search: Search) -> str:
    apart = f" at each level of {search.per}" if search.per else ""
    return f"Of each arm's {count(search.trials, 'trial')}, that with the {search.goal}{apart} is chosen."


def stopping_rule(plan: StudyPlan) -> str:
    if not plan.looks:
        return f"The {CONFIRMATORY} set ends when each of its planned runs is made."
    return (
        f"The {CONFIRMATORY} set has looks at {', '.join(map(str, plan.looks))} seeds of each arm. At each "
        "but the last, the missing runs are simulated many times. An entry is settled, and keeps that look's "
        f"verdict, if at least {100 * plan.settle.met:g}% of the completed experiments give its outcome, or "
        f"{100 * plan.settle.missed:g}% for a fail. An arm that only settled entries read needs no more runs."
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


def _conditions(study: Study) -> Iterator[Block]:
    """The arms and the grid."""
    plan = study.plan
    cells, units = len(combinations(plan.grid)), plan.units_of(CONFIRMATORY)
    header = ["Arm", "Runs", f"Each {plan.unit_name}"]
    rows: list[list[Text]] = [
        [(Strong(name), " ", *prose(arm.description)), cells * len(units[name]), _units(units[name])]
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
        levels = {factor: joined(map(Mono, map(str, plan.grid[factor]))) for factor in plan.grid}
        yield Bullets([(Strong(factor), ": ", *levels[factor]) for factor in levels])


def _settings(study: Study) -> Iterator[Block]:
    if shared := study.plan.settings:
        rows: list[list[Text]] = [[Mono(name), Mono(value_text(value))] for name, value in shared.items()]
        yield Fold("The settings of every arm", [Table(f"{study.name} settings", ["Setting", "Value"], rows)])


def _outputs(subject: Subject) -> Table:
    """Each table's columns with their kinds, and its other keys as the plan has them."""
    rows: list[list[Text]] = []
    for name, table in subject.plan.outputs.items():
        kinds = {column: table.kind_of(column) for column in table.values}
        values = ", ".join(f"{column} ({kind.words})" if kind else column for column, kind in kinds.items())
        written = subject.snapshot.written["outputs"][name]
        rest = {key: written[key] for key in written if key not in ("description", "keys", "values")}
        title = (Strong(name), " ", *prose(table.description))
        rows.append([title, ", ".join(table.keys) or "run", (values, ". ", *assignments(rest))])
    return Table(f"{subject.study.name} tables", ["Table", "A row for each", "Values"], rows)


def _further_sets(study: Study) -> Iterator[Block]:
    plan, items = study.plan, []
    for name, spec in plan.sets.items():
        by_units: dict[tuple[Unit, ...], list[str]] = {}
        for arm, units in plan.units_of(name).items():
            by_units.setdefault(units, []).append(arm)
        facts = [f" Each {plan.unit_name} of {', '.join(arms)}: {_units(u)}." for u, arms in by_units.items()]
        if spec.grid:
            facts.append(f" Its levels: {value_text(spec.grid)}.")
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


def _exclusions(study: Study) -> Iterator[Block]:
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
    yield from sentences(
        f"`{name}`: a run is left out if {_condition(rule)}. It may take {_allowance(rule)}. {rule.reason}"
        for name, rule in rules.items()
    )


def _sources(subject: Subject) -> Iterator[Block]:
    for path, text in subject.snapshot.sources.items():
        yield Fold(f"The whole of {path}", [Code(text, "python")])


def design(subject: Subject) -> Iterator[Block]:
    study = subject.study
    yield Heading(3, "Design", anchor(study, "design"))
    yield from _procedure(study)
    yield from _conditions(study)
    yield from _choices(study.plan)
    if study.plan.looks:
        yield Paragraph(stopping_rule(study.plan))
    yield from _settings(study)
    yield Fold("What each run measures", [_outputs(subject)])
    yield from _further_sets(study)
    yield from _exclusions(study)
    yield from _sources(subject)


def _claims(subject: Subject, judgements: Iterable[Judgement]) -> Iterator[Block]:
    """Each entry with its kind, whatever keeps it from confirming, and the names of its criteria."""
    for judgement in judgements:
        kind: list[str] = [judgement.entry.kind, "selection"] if judgement.selects else [judgement.entry.kind]
        kind += judgement.standing.labels
        yield from entries.claim(f"{judgement.name} ({', '.join(kind)}).", judgement.entry)
        criteria = subject.score.rules.criteria[judgement.name]
        files = joined(map(Mono, dict.fromkeys(criterion.path for criterion in criteria)))
        yield Paragraph(("Its criteria, in ", *files, f": {'; '.join(one.name for one in criteria)}."))


def _missing(plan: StudyPlan) -> str:
    defaults = (
        f" In the table {name}, a missing {column} instead counts as {value:g}."
        for name, table in plan.outputs.items()
        for column, value in table.missing.items()
    )
    return MISSING + "".join(defaults)


def _sample_size(plan: StudyPlan) -> str:
    sizes = (
        f"{count(len(plan.keys_run_in(name)), 'run')} in the set {name}" for name in plan.registered_sets
    )
    text = f"The plan fixes {', and '.join(sizes)}, for {count(len(plan.arms), 'arm')}."
    if arm := plan.candidate_arm:
        runs = sum(key.arm == arm for key in plan.keys_of(CONFIRMATORY))
        text += f" Each candidate adds {count(runs, 'run')} of {arm}."
    return f"{text} Fewer may be made, under the stopping rule." if plan.looks else text


def _existing_data(study: Study) -> str:
    """Whether there are data. As for standing, a run counts once it begins, here or on another branch."""
    if study.launch_records or PlanHistory(study, study.sets[CONFIRMATORY]).begun:
        return "Yes. Registered runs had begun when this document was made."
    if history.has_attempts(study):
        return "No registered run is on record. Retrospective runs are, and they confirm nothing."
    return "No run is on record."


def _randomization(plan: StudyPlan) -> str:
    if not plan.seeded:
        return NOT_IN_THE_PLAN
    if plan.draws:
        return "Each run is given one seed. Seeds that are drawn derive from the freeze."
    return "Each run is given one seed. The plan fixes the seeds, which are listed under Variables."


def _osf(subject: Subject) -> dict[str, dict[str, list[Block | str]]]:
    """The answers to the form OSF Preregistration, by page and question."""
    study, plan, judgements = subject.study, subject.plan, subject.confirmatory.judgements.values()
    return {
        "Study Information": {
            "Title": [subject.title],
            "Description": [plan.description] if plan.description else [],
            "Hypotheses": [*_claims(subject, (one for one in judgements if one.entry.confirms))],
        },
        "Design Plan": {
            "Study type": ["A computational experiment."],
            "Blinding": [NOT_IN_THE_PLAN],
            "Study design": [_sample_size(plan), *_further_sets(study)],
            "Randomization": [_randomization(plan)],
        },
        "Sampling Plan": {
            "Existing data": [_existing_data(study)],
            "Explanation of existing data": [history.on_record(study)],
            "Data collection procedures": [*_procedure(study), *_settings(study)],
            "Sample size": [_sample_size(plan)],
            "Sample size rationale": [NOT_IN_THE_PLAN],
            "Stopping rule": [stopping_rule(plan)],
        },
        "Variables": {
            "Manipulated variables": [*_conditions(study)],
            "Measured variables": [_outputs(subject)],
            "Indices": ["The rules compute any. They are given in full under Other."],
        },
        "Analysis Plan": {
            "Statistical models": [
                "Each hypothesis names its criteria, which are given in full under Other."
            ],
            "Transformations": ["There are none but those in the rules."],
            "Inference criteria": [INFERENCE],
            "Data exclusion": [*_exclusions(study)],
            "Missing data": [_missing(plan)],
            "Exploratory analysis": [
                *_claims(subject, (one for one in judgements if not one.entry.confirms))
            ],
        },
        "Other": {"Digests": [*history.plan_digests(subject)], "The rules": [*_sources(subject)]},
    }


_ASPREDICTED = {  # each of its questions, with those of OSF's form that answer it
    "Data collection": ["Existing data"],
    "Hypothesis": ["Hypotheses"],
    "Dependent variable": ["Measured variables"],
    "Conditions": ["Manipulated variables"],
    "Analyses": ["Inference criteria"],
    "Outliers and exclusions": ["Data exclusion", "Missing data"],
    "Sample size": ["Sample size", "Stopping rule"],
    "Other": ["Explanation of existing data", "Exploratory analysis", "Digests"],
}


def _answer(parts: Sequence[Block | str]) -> list[Block]:
    return [
        Paragraph(prose(part)) if isinstance(part, str) else part for part in parts or ["The plan has none."]
    ]


def forms(subject: Subject) -> Iterator[Block]:
    yield Heading(1, prose(f"Registration: {subject.title}"))
    yield from history.state(subject.study)
    yield from sentences(timestamps.order(subject.study))
    yield from history.amendments(subject, 2)
    yield Heading(2, "For the form OSF Preregistration")
    answers: dict[str, list[Block | str]] = {}
    for page, questions in _osf(subject).items():
        answers |= questions
        yield Heading(3, page)
        for question, answer in questions.items():
            yield Heading(4, question)
            yield from _answer(answer)
    yield Heading(2, "For the form of AsPredicted")
    for index, (question, alike) in enumerate(_ASPREDICTED.items(), 1):
        yield Heading(3, f"Question {index}: {question}")
        yield from _answer([part for other in alike for part in answers[other]])
