"""What a report and a summary open with: the table of verdicts, the key to its terms, and the disclosures."""

from collections.abc import Callable, Collection, Iterable, Iterator

from ..display.checks import deciding_text
from ..display.verdict_table import cells_of
from ..resampling.firmness import FIRM
from ..rules.outcome import PARTIAL
from ..scoring import standing
from ..scoring.soundness import LIMIT
from ..scoring.verdicts import Score
from ..scoring.view import EntryView, SetView
from . import spreadsheet, svg
from .blocks import (
    NO_BREAK,
    Badge,
    Block,
    Bullets,
    Heading,
    Link,
    Paragraph,
    Remark,
    Sparkline,
    Strong,
    Table,
    Text,
    anchor,
    entry_link,
    prose,
    sentences,
    with_stop,
)

HEADER = ["Entry and claim", "Verdict", "Standing", "False pass", "Firmness", "Estimate [interval], n; bound"]
_LABELS = {
    "added after results": "the entry was written when its results could already be known",
    "changed after results": "the entry, or something that it rests on, was amended after runs began",
    standing.SPENT: "a decision or a search had chosen among runs of the same code on the entry's units",
    standing.RERUN: "finished runs were made again, and the first ones do not give this outcome",
    standing.MIXED_CODE: "the entry's runs were not all made by the same code",
    standing.TOO_MANY_EXCLUDED: "the exclusion rules took more of an arm than the plan allows",
    standing.MISSING_ROWS: "some rows have no value, and at their worst they would undo the pass",
    standing.DECISION_CHANGED: "an arm took its settings from a decision that no longer comes out the same",
    standing.LATER_RUNS_DISAGREE: "runs that were made beyond the entry's look give another outcome",
    standing.OUTSIDE: "the entry's rules read something that the freeze does not hold",
    "selection": "a decision chose an option and expected none, so it confirms nothing",
    "settled": "the entry stopped at a planned look, since the missing seeds would hardly have changed its "
    "verdict. Its figures and intervals are not adjusted for that",
}
_TERMS = {
    "Verdict": "An entry of the plan makes a claim, and its criteria test that on the runs. It is a pass if "
    "all are met, partial if some are, and a fail if none is. A decision picks one of its options.",
    "Weak, inconclusive": "A pass is clear (✓) if it holds of the whole intervals that it rests on, and weak "
    "(○) otherwise. A miss is inconclusive unless some interval lies wholly on the wrong side.",
    "Standing": "Only a confirmatory entry, or its replication, was frozen before its results could be "
    "known. Its clear pass is green, unless a replication missed. A weak, exploratory or post hoc pass is "
    "uncoloured and confirms nothing. A miss is red.",
    "False pass": "How often the entry's rule gives a clear pass in simulated experiments where its claim is "
    f"just false. Where that is over {LIMIT} beyond doubt, its pass is weak.",
    "Firmness": "The share of experiments, simulated from these runs, that come out the same. A verdict is "
    f"firm at {FIRM} or more, and fragile below that.",
    "Estimate": "The figure that says most about the verdict. Its interval has the true values that the runs "
    "allow, at 95% confidence, over n seeds or whatever else the claim is about.",
    "Plots": "A dashed line is the bound, and a comparison holds on its shaded side. The figure is a diamond "
    "if it holds and a cross if not, with its interval to either side. A ring is one unit, such as a seed, "
    "and an upright stroke is its arm's mean. A unit that lies far from the others is named.",
}
_BAND = "Two standard errors of a mean, or of a difference of means: about how far other seeds would move it."


def key(scores: Iterable[Score]) -> Bullets:
    """The terms of every report, and those labels of a verdict or a standing that this one uses."""
    terms, used = dict(_TERMS), set()
    for judgement in (one for score in scores for one in score.judgements.values()):
        used.update(judgement.standing.labels)
        if any(check.against_band for result in judgement.outcome.results for check in result.trace.checks):
            terms["Seed band"] = _BAND
        if judgement.selects:
            used.add("selection")
        if judgement.settled_at:
            used.add("settled")
    items: list[Text] = [(Strong(f"{term}."), f" {meaning}") for term, meaning in terms.items()]
    items += [("“", Strong(label), f"” means that {_LABELS[label]}.") for label in _LABELS if label in used]
    return Bullets(items, "aside")


def badge(entry: EntryView) -> Badge:
    """A verdict, with a mark if it is a pass or a miss."""
    verdict = entry.verdict
    if verdict.missed:
        mark = "◐" if verdict.word == PARTIAL else "✗"
    else:
        mark = {True: "✓", False: "○", None: ""}[verdict.clear]
    return Badge(f"{mark}{NO_BREAK}{verdict}" if mark else str(verdict), entry.tone)


def _row(view: SetView, entry: EntryView) -> list[Text]:
    cells = cells_of(view, entry)
    # An entry that was withdrawn has no section to link to.
    link = entry_link(view.score.study, entry.name) if entry.judgement else None
    replications = cells["replications"]
    return [
        (link or Strong(entry.name), " ", *prose(entry.claim), *map(Remark, entry.caveats)),
        badge(entry),
        cells["standing"],
        cells["false pass"],
        cells["firmness"].replace(" ", NO_BREAK, 1),
        Sparkline(deciding_text(entry), svg.sparkline(entry.deciding, entry.between))
        if entry.deciding
        else "",
        Link(replications, f"{link.anchor}.sets") if link and entry.replicated else replications,
    ]


def _verdict_table(view: SetView) -> Iterator[Block]:
    yield Paragraph(prose(with_stop(view.heading)), "aside")
    if view.notice:
        yield Paragraph(view.notice, "notice")
    yield from sentences(view.chosen)
    if view.entries:
        header = [*HEADER, "Replications"] if any(entry.replications for entry in view.entries) else HEADER
        rows = [_row(view, entry)[: len(header)] for entry in view.entries]
        name = f"{view.score.study.name} verdicts"
        yield Table(name, header, rows, download=spreadsheet.verdicts([view]), of_verdicts=True)


def _by_study(views: Collection[SetView], part: Callable[[SetView], Iterable[Block]]) -> Iterator[Block]:
    for view in views:
        study, blocks = view.score.study, list(part(view))
        if blocks and len(views) > 1:
            yield Heading(3, Link(study.plan.title or study.name, anchor(study)))
        yield from blocks


def verdicts(views: Collection[SetView]) -> list[Block]:
    return list(_by_study(views, _verdict_table))


def disclosures(views: Collection[SetView], ended: Collection[str]) -> list[Block]:
    """`ended` has a line for each study that has ended."""
    blocks = list(_by_study(views, lambda view: sentences(view.disclosures)))
    if ended:
        blocks += [Heading(3, "Studies that have ended"), *sentences(ended)]
    return [Heading(2, "Disclosures"), *blocks] if blocks else []
