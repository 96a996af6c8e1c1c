"""Each entry: what was expected, what was seen, and the rule that judged it."""

import ast
from collections.abc import Iterator, Sequence
from itertools import groupby

from ..display.checks import main_checks, number, remarks
from ..display.firmness import remarks as firmness_remarks
from ..display.verdict_table import entry_remarks
from ..errors import count
from ..plan.schema import Entry
from ..rules.rulebook import Result
from ..rules.trace import Check
from ..scoring.verdicts import Judgement
from ..storage.snapshot import Snapshot
from ..storage.syntax import reach
from . import exhibits, strips
from .blocks import (
    Badge,
    Block,
    Bullets,
    Code,
    Fold,
    Heading,
    Mono,
    Paragraph,
    Picture,
    Remark,
    Strong,
    Table,
    Text,
    joined,
)
from .findings import sentence
from .influence import Spread, inputs, left_out, own_values
from .subject import PARTS, Subject
from .words import anchor, assignments, badge, compared, entry_anchor


def part_title(subject: Subject, name: str) -> str:
    if name == "confirmatory" and not (subject.study.frozen and subject.run_set.registered):
        return "Hypotheses and decisions"
    return (
        "Entries changed after results"
        if name == "changed"
        else f"{name.replace('-', ' ').capitalize()} entries"
    )


def part(subject: Subject, name: str) -> Iterator[Block | Picture]:
    if not (judgements := subject.members(name)):
        return
    yield Heading(3, part_title(subject, name), anchor(subject.study, name))
    if name == "confirmatory" and not subject.run_set.registered:
        yield Paragraph(f"Scored here on {subject.run_set.standing} runs, which confirm nothing.", "notice")
    elif name != "confirmatory" or subject.run_set.attempts:
        yield Paragraph(PARTS[name])
    for judgement in judgements:
        if subject.has_results:
            yield from _entry(subject, judgement)
        else:
            yield from (*registered(subject, judgement.name, 4), _rule_now(subject, judgement.name))


def frozen_snapshot(subject: Subject) -> Snapshot:
    """The ledger's copy, with the comments that the rules had then. For a draft, the files as they are."""
    current = subject.study.ledger.current
    return current.snapshot if current else subject.study.snapshot


def _rule(snapshot: Snapshot, addresses: Sequence[str]) -> Iterator[Block]:
    """The functions, and after them all that they use of the frozen files."""
    pieces = {}
    for (path, _), node in reach(snapshot.sources, addresses).items():
        if not isinstance(node, ast.Import | ast.ImportFrom):
            first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
            foreign = not any(address.startswith(f"{path}::") for address in addresses)
            helper = f"{path}::{getattr(node, 'name', '')}" not in addresses
            pieces[foreign, path, helper, first] = snapshot.sources[path].split("\n")[
                first - 1 : node.end_lineno
            ]
    for path, keys in groupby(sorted(pieces), lambda key: key[1]):
        yield Paragraph(Mono(path), "aside")
        yield Code("\n\n".join("\n".join(pieces[key]) for key in keys), "python")


def _rule_now(subject: Subject, name: str) -> Fold:
    addresses = [criterion.address for criterion in subject.score.rules.criteria[name]]
    return Fold(f"The rule of {name}", list(_rule(frozen_snapshot(subject), addresses)))


def _expected(entry: Entry, lead: str) -> Iterator[Block]:
    yield Paragraph((Strong(lead), " ", entry.claim))
    if entry.notes:
        yield Paragraph(entry.notes)
    if entry.options:
        yield Paragraph(("The options are ", *joined([Mono(option) for option in entry.options]), "."))
    if entry.params:
        yield Paragraph(("Params: ", *assignments(entry.params)), "aside")


def registered(subject: Subject, name: str, level: int) -> Iterator[Block]:
    """An entry with no word of its results."""
    judgement = subject.score.judgements[name]
    entry, criteria = judgement.entry, subject.score.rules.criteria[name]
    late = f", {judgement.hindsight.label}" if judgement.hindsight else ""
    yield Heading(level, f"{name} ({entry.kind}{late})", entry_anchor(subject.study, name))
    yield from _expected(entry, "Expected.")
    yield Paragraph("Its criteria:")
    yield Bullets([(Mono(criterion.name), f" in {criterion.path}") for criterion in criteria])


def _entry(subject: Subject, judgement: Judgement) -> Iterator[Block | Picture]:
    score, study, name, outcome = subject.score, subject.study, judgement.name, judgement.outcome
    yield Heading(4, (name, " ", badge(score, judgement)), entry_anchor(study, name))
    facts = [judgement.entry.kind] * judgement.entry.confirms + [score.standing_of(judgement)]
    facts += ["recorded in the ledger"] * (judgement.record is not None)
    yield Paragraph(" · ".join(facts), "aside")
    how = (
        judgement.hindsight.label if judgement.hindsight else "as frozen" if study.frozen else "in the draft"
    )
    yield from _expected(judgement.entry, f"Expected, {how}.")
    yield from _original(subject, judgement)
    met = sum(result.state == "met" for result in outcome.results)
    seen = f"{met} of {len(outcome.results)} criteria met" if len(outcome.results) > 1 else ""
    seen = seen or f"Its criterion is {'met' if met else 'missed'}"
    if outcome.decision is not None:
        seen = f"The decision is {outcome.decision}. {seen}"
    yield Paragraph((Strong("Seen."), f" {seen}." if outcome.reached else f" It is {outcome.verdict}."))
    if notes := list(entry_remarks(score, judgement)):
        yield Bullets([sentence(note[0].upper() + note[1:] if ": " in note else note) for note in notes])
    yield from _firmness(subject, judgement)
    shown = {result: main_checks(result) for result in outcome.results}
    derived = any(c.figure is not None and not c.figure.samples for own in shown.values() for c in own)
    without, read = (left_out(score, judgement), inputs(score, judgement)) if derived else ({}, {})
    if without:
        unit = subject.plan.unit_name
        yield Paragraph(
            f"A figure that the rule computes itself has no value per {unit}. In its plot, each square is "
            f"that figure with one run left out. The squares show whether one {unit} decides it, and are no "
            "interval.",
            "aside",
        )
    for result, checks in shown.items():
        yield from _criterion(subject, result, checks, without, read.get(result.criterion, {}))
    yield _rule_now(subject, name)
    if links := [
        exhibits.link(study, subject.exhibits, one) for one in subject.exhibits if name in one.about
    ]:
        yield Paragraph(("See also ", *joined(links, "; "), "."), "aside")


def _firmness(subject: Subject, judgement: Judgement) -> Iterator[Block]:
    if not (firmness := subject.firmness.get(judgement.name)):
        return
    details = list(firmness_remarks(firmness, subject.plan.unit_name))
    if firmness["agreement"] is None:
        yield Paragraph((Strong("Firmness."), f" Not known: {sentence(details.pop(0))}"))
    else:
        total = firmness["resamples"]
        recurs = f"the outcome recurs in {round(firmness['agreement'] * total):,} of {total:,} resamples"
        yield Paragraph((Strong("Firmness."), f" {'Firm' if firmness['firm'] else 'Fragile'}: {recurs}."))
    if details:
        yield Fold("How else it could have come out", [Bullets([sentence(detail) for detail in details])])


def _original(subject: Subject, judgement: Judgement) -> Iterator[Block]:
    """For an entry that was changed after results: the entry as the first runs found it."""
    if not (judgement.hindsight and (original := judgement.hindsight.original)):
        return
    base = judgement.hindsight.version
    entry = base.snapshot.plan.hypotheses[judgement.name]
    yield from _expected(entry, f"Expected before the results, as frozen on {base.date} ({entry.kind}).")
    checks = [check for result in original.results for check in main_checks(result)]
    blocks = [
        *([_check_table(checks)] if checks else []),
        *_rule(base.snapshot, base.body["rules"][judgement.name]),
    ]
    yield Fold("The original rule, and what it gives on these runs", blocks)


def _check_table(checks: Sequence[Check]) -> Table:
    bands = any(check.band is not None for check in checks)
    rows: list[list[Text]] = [
        [
            (check.label, *(Remark(remark) for remark in remarks(check))),
            *compared(check),
            *["" if check.band is None else number(check.band)] * bands,
            "yes" if check.met else "no",
        ]
        for check in checks
    ]
    return Table(
        ["Figure", "Value", "Bound", *["Seed band"] * bands, "Holds"], rows, (1, 2, 3, 4), stacks=True
    )


def _values(title: str, unit: str, spreads: Sequence[tuple[str, Spread]]) -> Iterator[Block]:
    rows = [
        [label, arm, str(name), number(value, 6)]
        for label, spread in spreads
        for arm, units in spread.items()
        for name, value in units.items()
    ]
    if rows:
        yield Fold(title, [Table(["Figure", "Arm", unit.capitalize(), "Value"], rows, [3])])


def _criterion(
    subject: Subject,
    result: Result,
    checks: list[Check],
    without: dict[Check, Spread],
    read: dict[str, Spread],
) -> Iterator[Block | Picture]:
    trace, unit, title = result.trace, subject.plan.unit_name, result.criterion.name
    state = (
        Badge("✓\N{NO-BREAK SPACE}met")
        if result.state == "met"
        else Badge("✗\N{NO-BREAK SPACE}missed", "bad")
    )
    yield Heading(5, (title[:1].upper() + title[1:], " ", state))
    if result.message:
        yield Paragraph(result.message)
    if checks:
        yield _check_table(checks)
    if result.state == "met" and not all(check.met for check in checks):
        yield Paragraph("This rule does not ask that every comparison holds.", "aside")
    own = {check: own_values(subject.score.data, check) for check in checks if check.figure is not None}
    read = {} if all(own.values()) else read  # a mean or a comparison shows its runs itself
    for label, spread in read.items():
        yield strips.plot_input(label, unit, spread)
    for check, spread in own.items():
        yield strips.plot(check, unit, spread, without.get(check, {}))
    yield from _values(
        f"The value of each {unit}", unit, [*read.items(), *((c.label, s) for c, s in own.items())]
    )
    yield from _values(
        f"The figures without each {unit}", unit, [(c.label, without.get(c, {})) for c in own if not own[c]]
    )
    if len(checks) < len(trace.checks):
        yield Fold(f"All {len(trace.checks)} comparisons", [_check_table(trace.checks)])
    if trace.notes:
        rows = [[label, number(value)] for label, value in trace.notes.items()]
        yield Fold(f"{count(len(rows), 'note')} that the rule made", [Table(["Note", "Value"], rows)])
