"""The verdict table, and the verdicts of a study's run sets side by side."""

from collections.abc import Iterator

from ..display.checks import number
from ..display.verdict_table import heading
from ..errors import count
from ..project import witness
from ..rules.trace import Check
from ..scoring.verdicts import Score
from .blocks import Badge, Block, Bullets, Fold, Heading, Link, Paragraph, Remark, Strong, Table, Text
from .subject import Subject
from .words import anchor, badge, entry_anchor


def sentence(text: str) -> str:
    return text + "." * (not text.endswith((".", "!", "?")))


def verdict_table(subject: Subject) -> Iterator[Block]:
    score, study, run_set = subject.score, subject.study, subject.run_set
    yield Paragraph(sentence(heading(score)), "aside")
    if not run_set.registered:
        yield Paragraph(f"These are {run_set.standing} runs. They never count as confirmation.", "notice")
    rows: list[list[Text]] = []
    for judgement in subject.judgements:
        name = judgement.name
        before = judgement.hindsight and judgement.hindsight.original and judgement.hindsight.original_text
        rows.append(
            [
                (Link(name, entry_anchor(study, name)), " ", judgement.entry.claim),
                (badge(score, judgement), Remark(f"under the original rule: {before}"))
                if before
                else badge(score, judgement),
                score.standing_of(judgement) + ", miss not recorded yet" * score.needs_record(judgement),
                subject.firmness_text(judgement),
            ]
        )
    for name, gone in score.withdrawn.items():
        under = Remark(f"under its rule: {gone.original_text}")
        claim = gone.version.snapshot.plan.hypotheses[name].claim
        rows.append([(Strong(name), " ", claim), (Badge("withdrawn", "bad"), under), gone.label, ""])
    yield Table(["Entry and claim", "Verdict", "Standing", "Firmness"], rows, stacks=True, prose=True)
    notes = [
        f"the {other.run_set.standing} set {other.run_set.name} gives "
        + "; ".join(f"{name} {v.outcome} ({other.standing_of(v)})" for name, v in other.judgements.items())
        for other in subject.others
        if other.run_set.registered
    ]
    notes += [note for other in subject.others if other.run_set.registered for note in other.exclusions]
    if notes := notes + score.disclosures + [witness.order(study)] * study.frozen:
        yield Bullets([sentence(note) for note in notes])


def _checks(score: Score, entry: str) -> dict[tuple[str, str, int], Check]:
    """By criterion, label, and how often that label came before with another value."""
    values: dict[tuple[str, str], dict[object, Check]] = {}
    for result in score.judgements[entry].outcome.results:
        for check in result.trace.checks:
            if check.asserted or check.band:
                values.setdefault((result.criterion.name, check.label), {})[check.value] = check
    return {(*key, i): check for key, own in values.items() for i, check in enumerate(own.values())}


def side_by_side(subject: Subject) -> Iterator[Block]:
    if not subject.others:
        return
    study = subject.study
    scores = [subject.score] * bool(subject.run_set.attempts) + subject.others
    names = [score.run_set.name for score in scores]
    yield Heading(3, "The run sets side by side", anchor(study, "sets"))
    yield Paragraph(
        "The same rules, on each set that has runs. Only a confirmatory set or a replication can confirm a "
        "claim."
    )
    rows: list[list[Text]] = [
        [Strong("Standing"), *(score.run_set.standing for score in scores)],
        [Strong("Size"), *(count(len(score.run_set.runs), "run") for score in scores)],
    ]
    figures: list[list[Text]] = []
    for entry, spec in ((judgement.name, judgement.entry) for judgement in subject.judgements):
        cells: list[Text] = []
        for score in scores:
            judgement = score.judgements[entry]
            cells.append(
                (
                    badge(score, judgement),
                    *([Remark(judgement.hindsight.label)] if judgement.hindsight else []),
                )
            )
        rows.append([(Link(entry, entry_anchor(study, entry)), f" {spec.kind}"), *cells])
        checks = [_checks(score, entry) for score in scores]
        for key in {key: 0 for own in checks for key in own}:
            values = (_with_band(own[key]) if key in own else "" for own in checks)
            figures.append([(Strong(entry), " ", key[1]), *values])
    yield Table(["Entry", *names], rows, stacks=len(names) > 2)
    if figures:
        table = Table(["Figure ± seed band", *names], figures, range(1, len(names) + 1), stacks=True)
        yield Fold("The figures side by side", [table])
    unreached = [
        sentence(f"{entry} on {score.run_set.name}: {judgement.outcome.reason}")
        for score in subject.others
        for entry, judgement in score.judgements.items()
        if not judgement.outcome.reached
    ]
    if unreached:
        yield Fold("Why some have no verdict", [Bullets(unreached)])


def _with_band(check: Check) -> str:
    return number(check.value) + ("" if check.band is None else f" ± {number(check.band)}")
