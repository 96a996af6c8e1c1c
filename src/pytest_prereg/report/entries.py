"""Each entry: what was expected, what was seen, and the rule that judged it."""

import ast
from collections.abc import Iterator, Sequence
from itertools import groupby

from ..display.checks import main_checks
from ..display.firmness import remarks as firmness_remarks
from ..plan.schema import Entry
from ..rules.outcome import Outcome
from ..scoring.verdicts import Judgement
from ..scoring.view import EntryView
from ..storage.slices import slice_of
from ..storage.snapshot import Snapshot
from . import criteria, findings
from .blocks import Block, Bullets, Code, Drawing, Fold, Heading, Mono, Paragraph, Strong, joined
from .subject import PARTS, Subject
from .words import anchor, assignments, badge, entry_anchor, prose, sentence


def part(subject: Subject, name: str) -> Iterator[Block | Drawing]:
    if not (judgements := subject.members(name)):
        return
    yield Heading(3, subject.part_title(name), anchor(subject.study, name))
    if name == "confirmatory" and not subject.run_set.registered:
        yield Paragraph(f"Scored here on {subject.run_set.standing} runs, which confirm nothing.", "notice")
    elif name != "confirmatory" or subject.run_set.attempts:
        yield Paragraph(PARTS[name])
    for judgement in judgements:
        if subject.has_results:
            yield from _entry(subject, judgement)
        else:
            yield Heading(
                4, f"{judgement.name} ({kind_of(judgement)})", entry_anchor(subject.study, judgement.name)
            )
            yield from _expected(judgement.entry, "Expected.")
            yield Paragraph("Its criteria:")
            yield Bullets([one.name for one in subject.score.rules.criteria[judgement.name]])
        addresses = [criterion.address for criterion in subject.score.rules.criteria[judgement.name]]
        yield Fold(f"The rule of {judgement.name}", list(_rule(subject.snapshot, addresses)))


def kind_of(judgement: Judgement) -> str:
    """An entry's kind, with whatever keeps it from confirming."""
    words: list[str] = [judgement.entry.kind]
    if judgement.selects:
        words.append("selection")
    return ", ".join(words + judgement.standing.labels)


def _rule(snapshot: Snapshot, addresses: Sequence[str]) -> Iterator[Block]:
    """The functions, and after them all that they use of the frozen files."""
    pieces = {}
    for (path, _), node in slice_of(snapshot.sources, addresses).items():
        if not isinstance(node, ast.Import | ast.ImportFrom):
            first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
            foreign = not any(address.startswith(f"{path}::") for address in addresses)
            helper = f"{path}::{getattr(node, 'name', '')}" not in addresses
            lines = snapshot.sources[path].split("\n")
            pieces[foreign, path, helper, first] = "\n".join(lines[first - 1 : node.end_lineno])
    for path, keys in groupby(sorted(pieces), lambda key: key[1]):
        yield Paragraph(Mono(path), "aside")
        yield Code("\n\n".join(pieces[key] for key in keys), "python")


def particulars(entry: Entry) -> Iterator[Block]:
    """What the plan says of an entry, beyond its claim."""
    if entry.notes:
        yield Paragraph(prose(entry.notes))
    if entry.options:
        yield Paragraph(("The options are ", *joined(map(Mono, entry.options)), "."))
    if entry.params:
        yield Paragraph(("Params: ", *assignments(entry.params)), "aside")


def _expected(entry: Entry, lead: str) -> Iterator[Block]:
    yield Paragraph((Strong(lead), " ", *prose(entry.claim)))
    yield from particulars(entry)


def _seen(judgement: Judgement) -> str:
    outcome = judgement.outcome
    if judgement.selects:
        return f"The decision is {outcome.decision}. No option was expected."
    if not outcome.reached:
        return f"It is {outcome.verdict}."
    met = sum(result.state == "met" for result in outcome.results)
    if len(outcome.results) > 1:
        tally = f"{met} of {len(outcome.results)} criteria met."
    else:
        tally = f"Its criterion is {'met' if met else 'missed'}."
    return tally if outcome.decision is None else f"The decision is {outcome.decision}. {tally}"


def _entry(subject: Subject, judgement: Judgement) -> Iterator[Block | Drawing]:
    study, name = subject.study, judgement.name
    entry = subject.view.entry(name)
    yield Heading(4, (name, " ", badge(entry)), entry_anchor(study, name))
    facts = [entry.standing]
    if judgement.entry.confirms:  # any other kind is part of the standing
        facts.insert(0, judgement.entry.kind)
    if entry.recorded:
        facts.append("recorded in the ledger")
    yield Paragraph(" · ".join(facts), "aside")
    if judgement.hindsight:
        yield from _expected(judgement.entry, f"Expected, {judgement.hindsight.label}.")
        yield from _original(subject, judgement)
    elif judgement.selects:
        yield from _expected(judgement.entry, "To decide.")
    else:
        yield from _expected(
            judgement.entry, "Expected, as frozen." if study.frozen else "Expected, in the draft."
        )
    yield Paragraph((Strong("Seen."), f" {_seen(judgement)}"))
    if notes := [sentence(note) for note in (*entry.findings, *entry.caveats)]:
        yield Bullets(notes)
    yield from _first_attempts(subject, judgement)
    yield from _firmness(subject, entry)
    exhibits = [drawn for drawn in subject.exhibits if name in drawn.about]
    for drawn in exhibits:
        for text in drawn.highlights:
            yield Paragraph(("From ", drawn.link, ", which is no part of the freeze: ", *prose(text)))
    yield from criteria.of_entry(subject, judgement)
    yield from findings.replications(subject, entry)
    if exhibits:
        yield Paragraph(("See also ", *joined((drawn.link for drawn in exhibits), "; "), "."), "aside")


def _firmness(subject: Subject, entry: EntryView) -> Iterator[Block]:
    if not (firmness := entry.firmness):
        return
    details = [sentence(detail) for detail in firmness_remarks(firmness, subject.plan.unit_name)]
    if firmness["agreement"] is None:
        yield Paragraph((Strong("Firmness."), " Not known: ", *details.pop(0)))
    else:
        total = firmness["resamples"]
        recurs = f"the outcome recurs in {round(firmness['agreement'] * total):,} of {total:,} resamples"
        if "release" in firmness:
            recurs += f", by the method of release {firmness['release']}, which is not today's"
        yield Paragraph((Strong("Firmness."), f" {'Firm' if firmness['firm'] else 'Fragile'}: {recurs}."))
    if details:
        yield Bullets(details, "aside")


def _earlier_checks(name: str, lead: str, outcome: Outcome) -> Iterator[Block]:
    if checks := [check for result in outcome.results for check in main_checks(result)]:
        yield Paragraph(lead, "aside")
        yield criteria.check_table(name, checks)


def _first_attempts(subject: Subject, judgement: Judgement) -> Iterator[Block]:
    if first := judgement.standing.on_first_attempts:
        name = f"{subject.study.name} {judgement.name} first attempts"
        yield from _earlier_checks(name, "On each run's first finished attempt, the rule gives:", first)


def _original(subject: Subject, judgement: Judgement) -> Iterator[Block]:
    """An entry that was changed after results, as the first runs found it."""
    if not (judgement.hindsight and (original := judgement.hindsight.original)):
        return
    base = judgement.hindsight.version
    entry = base.snapshot.plan.hypotheses[judgement.name]
    yield from _expected(entry, f"Expected before the results, as frozen on {base.date} ({entry.kind}).")
    name = f"{subject.study.name} {judgement.name} original"
    yield from _earlier_checks(name, "On these runs, the original rule gives:", original)
    yield Fold("The original rule", list(_rule(base.snapshot, base.body["rules"][judgement.name])))
