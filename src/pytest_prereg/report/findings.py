"""The verdicts as a table, and an entry's figures on several run sets side by side."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from ..display.checks import deciding_text, estimate_text, firmness_text, number
from ..errors import count
from ..rules.outcome import Outcome
from ..rules.trace import Check, counterparts
from ..scoring.view import EntryView, SetView, pooled
from . import spreadsheet, strips
from .blocks import Block, Bullets, Fold, Heading, Link, Paragraph, Remark, Strong, Table, Text
from .subject import Subject
from .words import NO_BREAK, anchor, badge, entry_anchor, prose, sentence

HEADER = [
    "Entry and claim",
    "Verdict",
    "Standing",
    "False pass",
    "Firmness",
    "Estimate [interval], n; bound",
    "Replications",
]


def _row(view: SetView, entry: EntryView) -> list[Text]:
    study = view.score.study
    name = Link(entry.name, entry_anchor(study, entry.name)) if entry.judgement else Strong(entry.name)
    replications: Text = entry.replications_text
    if entry.judgement and entry.replicated:
        replications = Link(entry.replications_text, f"{entry_anchor(study, entry.name)}.replications")
    has_rates = any(one.false_pass is not None for one in view.entries)  # or a note or a caveat says why
    return [
        (name, " ", *prose(entry.claim), *map(Remark, entry.caveats)),
        badge(entry),
        entry.standing,
        entry.false_pass_text if has_rates else "",
        firmness_text(entry.firmness).replace(" ", NO_BREAK, 1),
        (strips.in_a_row(entry.deciding), deciding_text(entry)) if entry.deciding else "",
        replications,
    ]


def verdict_table(view: SetView) -> Iterator[Block]:
    yield Paragraph(sentence(view.heading), "aside")
    if view.notice:
        yield Paragraph(view.notice, "notice")
    if view.chosen:
        yield Bullets([sentence(line) for line in view.chosen])
    if not view.entries:
        return
    columns = len(HEADER) if any(entry.replications for entry in view.entries) else len(HEADER) - 1
    rows = [_row(view, entry)[:columns] for entry in view.entries]
    name = f"{view.score.study.name} verdicts"
    yield Table(name, HEADER[:columns], rows, download=spreadsheet.verdicts([view]), of_verdicts=True)


def disclosures(view: SetView) -> Iterator[Block]:
    if notes := view.disclosures:
        yield Bullets([sentence(note) for note in notes])


def _figure_cell(check: Check) -> Text:
    if (estimate := check.estimate) is None:
        return number(check.value)
    if estimate.figure is check.figure:
        return estimate_text(check)
    return number(check.value), Remark(f"estimate {estimate_text(check)}")


def _figures(name: str, outcomes: Mapping[str, Outcome]) -> Table:
    """A row for each comparison that the rules make on any of some sets, with its figure on each of them."""
    by_set = [
        {result.criterion.name: result.trace.comparisons for result in outcome.results}
        for outcome in outcomes.values()
    ]
    criteria_of: dict[str, set[str]] = defaultdict(set)
    for criterion, checks in (pair for made in by_set for pair in made.items()):
        for check in checks:
            criteria_of[check.label].add(criterion)
    rows: list[list[Text]] = []
    numbers: list[list[Text]] = []
    for criterion in dict.fromkeys(criterion for checks in by_set for criterion in checks):
        alike: dict[Check, dict[str, Check]] = {}
        for run_set, made in zip(outcomes, by_set, strict=True):
            checks = made.get(criterion, [])
            earlier = {check: first for first, check in counterparts(list(alike), checks).items()}
            for check in checks:
                alike.setdefault(earlier.get(check, check), {})[run_set] = check
        for first, found in alike.items():
            if first.asserted or first.estimate:
                shared = len(criteria_of[first.label]) > 1
                label: Text = (first.label, Remark(criterion)) if shared else first.label
                rows.append([label, *(_figure_cell(found[one]) if one in found else "" for one in outcomes)])
                numbers += [[criterion, one, *spreadsheet.check_cells(found[one])] for one in found]
    download = Table("", ["criterion", "set", *spreadsheet.CHECK], numbers)
    return Table(name, ["Figure", *outcomes], rows, download=download)


def replications(subject: Subject, entry: EntryView) -> Iterator[Block]:
    """An entry's estimates on its own set, on each replication, and on all their runs together."""
    if not entry.replicated:
        return
    yield Heading(5, "Replications", f"{entry_anchor(subject.study, entry.name)}.replications")
    yield Bullets([(f"{one.run_set}: ", badge(one), f" · {one.standing}") for one in entry.replicated])
    outcomes = {
        one.run_set: one.judgement.outcome
        for one in (entry, *entry.replicated)
        if one.judgement and one.judgement.outcome.reached
    }
    if together := pooled(subject.score, entry):
        outcomes["pooled runs"] = together
        yield Paragraph("The last column is the same rule on all these runs. It gives no verdict.", "aside")
    if len(outcomes) > 1:
        yield _figures(f"{subject.study.name} {entry.name} replications", outcomes)


def _verdict_cell(view: SetView, name: str) -> Text:
    for entry in view.entries:
        if entry.name == name:
            return badge(entry), Remark(entry.standing), *map(Remark, entry.own_caveats)
    return ""


def side_by_side(subject: Subject) -> Iterator[Block]:
    if not subject.others:
        return
    study = subject.study
    views = subject.views if subject.run_set.attempts else subject.views[1:]
    run_sets = [view.score.run_set for view in views]
    yield Heading(3, "The run sets side by side", anchor(study, "sets"))
    yield Paragraph(
        "The same rules, on each set that has runs or is registered to have them. Only a confirmatory set or "
        "a replication can confirm a claim."
    )
    rows: list[list[Text]] = [
        [Strong("The set's standing"), *(run_set.standing for run_set in run_sets)],
        [Strong("Size"), *(count(len(run_set.runs), "run") for run_set in run_sets)],
    ]
    for name, kind in {entry.name: entry.kind for view in views for entry in view.entries}.items():
        label = Link(name, entry_anchor(study, name)) if name in study.plan.hypotheses else Strong(name)
        rows.append([(label, f" {kind}"), *(_verdict_cell(view, name) for view in views)])
    header = ["Entry", *(run_set.name for run_set in run_sets)]
    yield Table(f"{study.name} verdicts by set", header, rows, download=spreadsheet.verdicts(views))
    for name in study.plan.hypotheses:
        outcomes = {view.score.run_set.name: view.score.judgements[name].outcome for view in views}
        outcomes = {run_set: outcome for run_set, outcome in outcomes.items() if outcome.reached}
        if (table := _figures(f"{study.name} {name} by set", outcomes)).rows:
            yield Fold(f"The figures of {name} side by side", [table])
