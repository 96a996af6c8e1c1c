"""Each entry: what was expected, what its criteria saw on each set, and the rule that judged it."""

import ast
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

from ..display.checks import (
    bound_text,
    compared_text,
    consulted,
    deciding,
    estimate_text,
    firmness_text,
    main_checks,
    number,
    remarks,
)
from ..display.firmness import remarks as firmness_remarks
from ..errors import count
from ..plan.schema import CONFIRMATORY, REPLICATION, Entry, level_text
from ..rules.arrays import Panel, Query, filtered
from ..rules.data import Data
from ..rules.figure import Figure
from ..rules.jackknife import Statistic
from ..rules.outcome import Outcome
from ..rules.rulebook import Result
from ..rules.trace import Check, counterparts
from ..scoring.verdicts import Judgement
from ..scoring.view import EntryView, pooled
from ..storage.slices import slice_of
from ..storage.snapshot import Snapshot
from . import svg
from .blocks import (
    MOST_RUNS_LISTED,
    NO_BREAK,
    Badge,
    Block,
    Bullets,
    Code,
    Fold,
    Heading,
    Mono,
    Numeric,
    Paragraph,
    Remark,
    Strong,
    Table,
    Text,
    anchor,
    assignments,
    entry_link,
    joined,
    prose,
    sentences,
)
from .findings import badge
from .spreadsheet import CHECK, as_csv, check_cells
from .subject import Subject
from .svg import Spread

PARTS = {
    "confirmatory": ("Confirmatory entries", "Their rules were fixed before these runs were made."),
    "selection": ("Selections", "These decisions choose an option and expect none, so they confirm nothing."),
    "changed": ("Entries that no longer confirm", "The standing of each gives the reason."),
    "exploratory": ("Exploratory entries", "These have rules too, and never count as confirmation."),
    "post-hoc": ("Post hoc entries", "These were thought of after results were seen, and confirm nothing."),
}
"""The parts that a report keeps apart, each with its title and its opening line."""
MOST_COLUMNS, MOST_ARMS = 3, 8
"""A criterion that reads more has no plots of what it read."""
_SIGNS = {"<=": "≤", ">=": "≥", "==": "=", "!=": "≠"}


def _part_of(judgement: Judgement) -> str:
    if not judgement.entry.confirms:
        return judgement.entry.kind
    if judgement.standing.labels:
        return "changed"
    return "selection" if judgement.selects else "confirmatory"


def part(subject: Subject, name: str) -> Iterator[Block]:
    study, score, run_set = subject.study, subject.score, subject.score.run_set
    if not (judgements := [one for one in score.judgements.values() if _part_of(one) == name]):
        return
    title, lead = PARTS[name]
    if name == "confirmatory" and not (study.frozen and run_set.standing == CONFIRMATORY):
        title = "Hypotheses and decisions"
    yield Heading(3, title, anchor(study, name))
    if name == "confirmatory" and subject.view.notice:
        yield Paragraph(subject.view.notice, "notice")
    elif name != "confirmatory" or run_set.attempts:
        yield Paragraph(lead)
    for judgement in judgements:
        entry, own = subject.view.entry(judgement.name), score.rules.criteria[judgement.name]
        yield Heading(4, (entry.name, " ", badge(entry)), entry_link(study, entry.name).anchor)
        facts = [entry.kind] if judgement.entry.confirms else []  # any other kind is part of the standing
        facts += [entry.standing, "recorded in the ledger"] if entry.recorded else [entry.standing]
        yield Paragraph(" · ".join(facts), "aside")
        yield from _expected(subject, judgement)
        if subject.has_results:
            yield from _seen(subject, entry, judgement)
        else:
            yield Paragraph(f"Its criteria: {'; '.join(one.name for one in own)}.")
        if any(one.run_set.attempts for one in subject.scores):
            yield from _other_sets(subject, entry)
        yield _rule(f"The rule of {entry.name}", subject.snapshot, [one.address for one in own])


def _rule(title: str, snapshot: Snapshot, addresses: Sequence[str]) -> Fold:
    """The functions, and after them all that they use of the frozen files."""
    pieces, blocks = {}, list[Block]()
    for (path, _), node in slice_of(snapshot.sources, addresses).items():
        if not isinstance(node, ast.Import | ast.ImportFrom):
            first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
            foreign = not any(address.startswith(f"{path}::") for address in addresses)
            helper = f"{path}::{getattr(node, 'name', '')}" not in addresses
            lines = snapshot.sources[path].split("\n")
            pieces[foreign, path, helper, first] = "\n".join(lines[first - 1 : node.end_lineno])
    for path, keys in groupby(sorted(pieces), lambda key: key[1]):
        blocks += [Paragraph(Mono(path), "aside"), Code("\n\n".join(pieces[key] for key in keys), "python")]
    return Fold(title, blocks)


def claim(lead: str, entry: Entry) -> Iterator[Block]:
    """All that the plan says of an entry."""
    yield Paragraph((Strong(lead), " ", *prose(entry.claim)))
    if entry.notes:
        yield Paragraph(prose(entry.notes))
    if entry.options:
        yield Paragraph(("The options are ", *joined(map(Mono, entry.options)), "."))
    if entry.params:
        yield Paragraph(("Params: ", *assignments(entry.params)), "aside")


def _earlier_checks(name: str, lead: str, outcome: Outcome) -> Iterator[Block]:
    if checks := [check for result in outcome.results for check in main_checks(result)]:
        yield Paragraph(lead, "aside")
        yield _check_table(name, checks)


def _expected(subject: Subject, judgement: Judgement) -> Iterator[Block]:
    """The claim and, if it was changed after results, the entry as the first runs found it."""
    name, hindsight = judgement.name, judgement.hindsight
    how = hindsight.label if hindsight else "as frozen" if subject.study.frozen else "in the draft"
    yield from claim(
        "To decide." if judgement.selects and not hindsight else f"Expected, {how}.", judgement.entry
    )
    if hindsight and hindsight.original:
        base = hindsight.version
        entry = base.snapshot.plan.hypotheses[name]
        yield from claim(f"Expected before the results, as frozen on {base.date} ({entry.kind}).", entry)
        download = f"{subject.study.name} {name} original"
        yield from _earlier_checks(download, "On these runs, the original rule gives:", hindsight.original)
        yield _rule("The original rule", base.snapshot, base.body["rules"][name])


def _tally(judgement: Judgement) -> str:
    outcome = judgement.outcome
    if not outcome.reached:
        return f"It is {outcome.verdict}."
    met = sum(result.state == "met" for result in outcome.results)
    tally = (
        "No option was expected." if judgement.selects else f"Criteria met: {met} of {len(outcome.results)}."
    )
    return tally if outcome.decision is None else f"The decision is {outcome.decision}. {tally}"


def _seen(subject: Subject, entry: EntryView, judgement: Judgement) -> Iterator[Block]:
    name = f"{subject.study.name} {entry.name}"
    yield Paragraph((Strong("Seen."), f" {_tally(judgement)}"))
    yield from sentences([*entry.findings, *entry.caveats])
    if first := judgement.standing.on_first_attempts:
        lead = "On each run's first finished attempt, the rule gives:"
        yield from _earlier_checks(f"{name} first attempts", lead, first)
    if entry.firmness:
        yield Paragraph((Strong("Firmness:"), f" {firmness_text(entry.firmness)}."))
        yield from sentences(firmness_remarks(entry.firmness, subject.plan.unit_name), "aside")
    exhibits = {link: drawn for link, drawn in subject.exhibits.items() if entry.name in drawn.about}
    for link, drawn in exhibits.items():
        for text in drawn.highlights:
            yield Paragraph(("From ", link, ", which is no part of the freeze: ", *prose(text)))
    for result in judgement.outcome.results:
        yield from criterion(name, judgement.data, result)
    if exhibits:
        yield Paragraph(("See also ", *joined(exhibits, "; "), "."), "aside")


def _other_sets(subject: Subject, entry: EntryView) -> Iterator[Block]:
    """An entry on each other set, with the figures side by side and pooled over its replications."""
    views = (view for view in subject.view.others if view.score.run_set.standing != REPLICATION)
    others = [*entry.replicated, *(view.entry(entry.name) for view in views)]
    if not others:
        return
    yield Heading(5, "On the other sets", f"{entry_link(subject.study, entry.name).anchor}.sets")
    yield Bullets(
        [
            (f"{one.run_set}: ", badge(one), f" · {one.standing}", *map(Remark, one.own_caveats))
            for one in others
        ]
    )
    judged = {one.run_set: one.judgement.outcome for one in (entry, *others) if one.judgement}
    outcomes = {name: outcome for name, outcome in judged.items() if outcome.reached}
    if together := pooled(subject.score, entry):
        outcomes["pooled runs"] = together
        yield Paragraph("The last column pools this set with its replications. It gives no verdict.", "aside")
    if outcomes.keys() - {entry.run_set}:
        yield from _side_by_side(f"{subject.study.name} {entry.name} by set", outcomes)


def bound_of(check: Check, between: tuple[float, float] | None = None) -> str:
    bound = bound_text(check, between)
    if check.op in _SIGNS:
        bound = _SIGNS[check.op] + NO_BREAK + bound.removeprefix(f"{check.op} ")
    return f"{bound} of 0" if check.center == 0 and not check.against_band else bound


def value_of(check: Check) -> str:
    """The value, with its interval and n. A p-value has those of its estimate, which is given too."""
    if check.estimate is None:
        return compared_text(check)
    if check.estimate.figure is check.figure:
        return estimate_text(check)
    return f"{compared_text(check)}; estimate {estimate_text(check)}"


def check_row(check: Check) -> list[Text]:
    """Its figure, value and bound, and whether it holds."""
    notes = [*remarks(check)] if check.asserted else ["only consulted", *remarks(check)]
    kind = str if check.figure is None else Numeric  # a decision is compared by the names of its options
    label: Text = (check.label, *map(Remark, notes))
    return [label, kind(value_of(check)), kind(bound_of(check)), "yes" if check.met else "no"]


def _check_table(name: str, checks: Sequence[Check]) -> Table:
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
    label = filtered(measure, where) if isinstance(measure, str) else check.label
    return label, Spread(samples[0].noun, by_arm)


def _plots(name: str, data: Data, result: Result, checks: Sequence[Check]) -> Iterator[Block]:
    """A plot of each comparison, and a table of the units that they show."""
    samples = {check: _sample_of(check) for check in checks if check.figure is not None}
    # A figure that is no mean, such as a p-value, has no units of its own to show.
    read = [] if all(samples.values()) else _columns_read(data, result)
    yield from (svg.of_column(*column) for column in read)
    for check, sample in samples.items():
        outcome = f"{compared_text(check)} {bound_of(check)} {'holds' if check.met else 'does not hold'}"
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
        yield _check_table(name, shown)
    if result.state == "met" and not all(check.met for check in shown if check.asserted):
        yield Paragraph("This rule does not ask that every comparison holds.", "aside")
    yield from _plots(name, data, result, shown)
    if len(shown) < len(every := deciding(result) + consulted(result)):
        yield Fold(f"All {len(every)} comparisons", [_check_table(f"{name} all", every)])
    if result.trace.notes:
        yield _notes(name, result.trace.notes)


def _side_by_side(name: str, outcomes: Mapping[str, Outcome]) -> Iterator[Block]:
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
