"""The verdict table, and the verdicts of a study's run sets side by side."""

from collections.abc import Iterator

from ..display.checks import deciding, estimate_text, firmness_text, number
from ..display.verdict_table import heading
from ..errors import count
from ..project import timestamps, witness
from ..rules.trace import Check, counterparts
from ..scoring.verdicts import Judgement, Score
from .blocks import Badge, Block, Bullets, Fold, Heading, Link, Paragraph, Remark, Strong, Table, Text
from .subject import Subject
from .words import NO_BREAK, anchor, badge, entry_anchor, prose, sentence


def _remarks(judgement: Judgement) -> list[Remark]:
    """What a reader needs beside a verdict in order to weigh it."""
    remarks = list(judgement.standing.remarks)
    if judgement.superseded:
        remarks.append(f"recorded earlier as: {'; '.join(judgement.superseded)}")
    return [Remark(remark) for remark in remarks]


def _doubts(judgement: Judgement) -> list[Remark]:
    met = [result for result in judgement.outcome.results if result.state == "met"]
    checks = [check for result in met for check in deciding(result)]
    doubts = []
    if any(check.interval_crosses for check in checks):
        doubts.append(Remark("an interval crosses its bound"))
    if any(check.why_inconclusive for check in checks):
        doubts.append(Remark("it rests on a lack of evidence"))
    return doubts


def _standing(score: Score, judgement: Judgement) -> str:
    if score.needs_record(judgement):
        return f"{score.standing_of(judgement)}, miss not recorded yet"
    return score.standing_of(judgement)


def _firmness(subject: Subject, entry: str) -> Text:
    """An entry's firmness, and the unit that its verdict turns on if there is just one."""
    firmness = subject.firmness.get(entry)
    text = firmness_text(firmness).replace(" ", NO_BREAK)
    if firmness and len(firmness.get("deciding", ())) == 1:
        [removal] = firmness["deciding"]
        return text, Remark(
            f"turns on {removal.get('of', subject.plan.unit_name)}{NO_BREAK}{removal['unit']}"
        )
    return text


def _rows(subject: Subject) -> Iterator[list[Text]]:
    score = subject.score
    for judgement in subject.judgements:
        name = judgement.name
        yield [
            (Link(name, entry_anchor(subject.study, name)), " ", *prose(judgement.entry.claim)),
            (badge(score, judgement), *_doubts(judgement)),
            (_standing(score, judgement), *_remarks(judgement)),
            _firmness(subject, name),
        ]
    for name, gone in score.withdrawn.items():
        claim = gone.version.snapshot.plan.hypotheses[name].claim
        standing = (gone.label, Remark(f"under its rule: {gone.original_text}"))
        yield [(Strong(name), " ", *prose(claim)), Badge("withdrawn", "bad"), standing, ""]


def _notes(subject: Subject) -> Iterator[str]:
    yield from subject.score.withdrawals
    for other in subject.others:
        if not other.run_set.registered:
            continue
        name = other.run_set.name
        yield f"the {other.run_set.standing} set {name}: {other.in_brief}"
        for entry, judgement in other.judgements.items():
            yield from (f"{entry} on {name}: {remark.text}" for remark in _remarks(judgement))
        yield from (f"on {name}: {line}" for line in other.withdrawals)
        yield from other.exclusions
    yield from subject.score.disclosures
    if subject.study.frozen:
        yield witness.order(subject.study)
        yield from timestamps.order(subject.study)


def verdict_table(subject: Subject) -> Iterator[Block]:
    run_set = subject.run_set
    yield Paragraph(sentence(heading(subject.score)), "aside")
    if not run_set.registered:
        yield Paragraph(f"These are {run_set.standing} runs. They never count as confirmation.", "notice")
    header = ["Entry and claim", "Verdict", "Standing", "Firmness"]
    yield Table(f"{subject.study.name} verdicts", header, list(_rows(subject)))
    if notes := [sentence(note) for note in _notes(subject)]:
        yield Bullets(notes)


def _figure_cell(check: Check) -> Text:
    if not (estimate := estimate_text(check)):
        return number(check.value)
    if check.figure is not None and check.figure.estimate is check.figure:
        return estimate
    return number(check.value), Remark(f"estimate {estimate}")


def _figure_rows(scores: list[Score], entry: str) -> Iterator[list[Text]]:
    """A row for each comparison that any of the sets makes, with its figure on each of them."""
    by_set = [
        {result.criterion.name: result.trace.checks for result in score.judgements[entry].outcome.results}
        for score in scores
    ]
    for criterion in dict.fromkeys(criterion for checks in by_set for criterion in checks):
        rows: dict[Check, list[Text]] = {}
        for column, checks in enumerate(made.get(criterion, []) for made in by_set):
            earlier = {check: first for first, check in counterparts(list(rows), checks).items()}
            for check in checks:
                rows.setdefault(earlier.get(check, check), [""] * len(scores))[column] = _figure_cell(check)
        for check, cells in rows.items():
            if check.asserted or estimate_text(check):
                yield [(Strong(entry), " ", check.label), *cells]


def _verdict_cell(score: Score, entry: str) -> Text:
    judgement = score.judgements[entry]
    return (
        badge(score, judgement),
        *_doubts(judgement),
        Remark(_standing(score, judgement)),
        *_remarks(judgement),
    )


def side_by_side(subject: Subject) -> Iterator[Block]:
    if not subject.others:
        return
    study = subject.study
    scores = subject.scores if subject.run_set.attempts else subject.others
    names = [score.run_set.name for score in scores]
    yield Heading(3, "The run sets side by side", anchor(study, "sets"))
    yield Paragraph(
        "The same rules, on each set that has runs or is registered to have them. Only a confirmatory set or "
        "a replication can confirm a claim."
    )
    rows: list[list[Text]] = [
        [Strong("The set's standing"), *(score.run_set.standing for score in scores)],
        [Strong("Size"), *(count(len(score.run_set.runs), "run") for score in scores)],
    ]
    figures: list[list[Text]] = []
    for judgement in subject.judgements:
        entry = judgement.name
        label = (Link(entry, entry_anchor(study, entry)), f" {judgement.entry.kind}")
        rows.append([label, *(_verdict_cell(score, entry) for score in scores)])
        figures += _figure_rows(scores, entry)
    for entry in dict.fromkeys(entry for score in scores for entry in score.withdrawn):
        rows.append([Strong(entry), *(_withdrawn_cell(score, entry) for score in scores)])
    yield Table(f"{study.name} verdicts by set", ["Entry", *names], rows)
    if figures:
        header = ["Figure", *names]
        table = Table(f"{study.name} figures by set", header, figures)
        yield Fold("The figures side by side", [table])
    unreached = [
        sentence(f"{entry} on {score.run_set.name}: {judgement.outcome.reason}")
        for score in subject.others
        for entry, judgement in score.judgements.items()
        if not judgement.outcome.reached
    ]
    if unreached:
        yield Fold("Why some have no verdict", [Bullets(unreached)])


def _withdrawn_cell(score: Score, entry: str) -> Text:
    if not (gone := score.withdrawn.get(entry)):
        return ""
    return Badge(gone.label, "bad"), Remark(f"under its rule: {gone.original_text}")
