"""Each entry: what was expected, what was seen, and the rule that judged it."""

import ast
from collections.abc import Iterator, Sequence
from itertools import groupby

from ..display.checks import firmness_text, main_checks
from ..display.firmness import remarks as firmness_remarks
from ..plan.schema import CONFIRMATORY, REPLICATION, Entry
from ..rules.outcome import Outcome
from ..scoring.verdicts import Judgement
from ..scoring.view import EntryView, pooled
from ..storage.slices import slice_of
from ..storage.snapshot import Snapshot
from . import criteria
from .blocks import (
    Block,
    Bullets,
    Code,
    Fold,
    Heading,
    Mono,
    Paragraph,
    Remark,
    Strong,
    anchor,
    assignments,
    entry_link,
    joined,
    prose,
    sentences,
)
from .findings import badge
from .subject import Subject

PARTS = {
    "confirmatory": ("Confirmatory entries", "Their rules were fixed before these runs were made."),
    "selection": ("Selections", "These decisions choose an option and expect none, so they confirm nothing."),
    "changed": ("Entries that no longer confirm", "The standing of each gives the reason."),
    "exploratory": ("Exploratory entries", "These have rules too, and never count as confirmation."),
    "post-hoc": ("Post hoc entries", "These were thought of after results were seen, and confirm nothing."),
}
"""The parts that a report keeps apart, each with its title and its opening line."""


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
    if name == "confirmatory" and not run_set.registered:
        yield Paragraph(f"Scored here on {run_set.standing} runs, which confirm nothing.", "notice")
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
        yield criteria.check_table(name, checks)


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
        yield from criteria.criterion(name, judgement.data, result)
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
        yield from criteria.side_by_side(f"{subject.study.name} {entry.name} by set", outcomes)
