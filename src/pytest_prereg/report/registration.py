"""The registration: the plan under the headings of OSF's and AsPredicted's forms. It holds no result."""

from collections.abc import Iterable, Iterator

from ..errors import count
from ..plan.schema import CONFIRMATORY
from ..project import timestamps
from ..project.study import Study
from ..scoring.history import PlanHistory
from ..scoring.verdicts import Judgement
from . import amendments, design, entries, provenance, timeline
from .blocks import Block, Bullets, Heading, Mono, Paragraph, Strong, joined
from .subject import Subject
from .words import prose, sentence

NOT_IN_THE_PLAN = Paragraph("The plan has no key for this. Answer it in the form, if it applies.")
INFERENCE = Paragraph(
    "Each criterion is a function of the runs and of the entry's params. A hypothesis passes if all its "
    "criteria are met, is partial if some are, and fails if none is. A decision takes one of its options, "
    "and its criteria say which was expected. The tests above, below and between hold a whole two-sided "
    "interval to a bound, at 95% unless the rule gives a level. A seed band is two standard errors of a "
    "mean or of a "
    "difference of means, with the variance pooled over the arms."
)
MISSING = (
    "An entry that lacks one of its runs has no verdict. A run that fails is kept on record, and may be made "
    "again. A row that has no value is left out, and a pass then confirms only if it also holds with such "
    "rows at their worst."
)
Answers = dict[str, Iterable[Block]]


def _missing(study: Study) -> Block:
    defaults = (
        f" In the table {name}, a missing {column} instead counts as {value:g}."
        for name, table in study.plan.outputs.items()
        for column, value in table.missing.items()
    )
    return Paragraph(MISSING + "".join(defaults))


def _claims(judgements: Iterable[Judgement]) -> Block:
    items = [
        (Strong(judgement.name), f" ({entries.kind_of(judgement)}). ", *prose(judgement.entry.claim))
        for judgement in judgements
    ]
    return Bullets(items) if items else Paragraph("The plan has none.")


def _analyses(subject: Subject, judgements: Iterable[Judgement]) -> Iterator[Block]:
    for judgement in judgements:
        criteria = subject.score.rules.criteria[judgement.name]
        names = "; ".join(criterion.name for criterion in criteria)
        files = joined(map(Mono, dict.fromkeys(criterion.path for criterion in criteria)))
        yield Paragraph((Strong(judgement.name), " has these criteria, in ", *files, f": {names}."))
        yield from entries.particulars(judgement.entry)


def _sample_size(study: Study) -> Paragraph:
    plan = study.plan
    sizes = (
        f"{count(len(plan.keys_run_in(name)), 'run')} in the set {name}" for name in plan.registered_sets
    )
    text = f"The plan fixes {', and '.join(sizes)}, for {count(len(plan.arms), 'arm')}."
    if arm := plan.candidate_arm:
        runs = sum(key.arm == arm for key in plan.keys_of(CONFIRMATORY))
        text += f" Each candidate adds {count(runs, 'run')} of {arm}."
    if plan.looks:
        text += " Fewer may be made, under the stopping rule."
    return Paragraph(text)


def _existing_data(study: Study) -> Paragraph:
    """Whether there are data. As for standing, a run counts once it begins, here or on another branch."""
    if study.marks or PlanHistory(study, study.sets[CONFIRMATORY]).begun:
        return Paragraph("Yes. Registered runs had begun when this document was made.")
    if provenance.has_attempts(study):
        return Paragraph("No registered run is on record. Retrospective runs are, and they confirm nothing.")
    return Paragraph("No run is on record.")


def _randomization(study: Study) -> Paragraph:
    if not study.plan.seeded:
        return NOT_IN_THE_PLAN
    if study.plan.draws:
        return Paragraph("Each run is given one seed. Seeds that are drawn derive from the freeze.")
    return Paragraph(
        "Each run is given one seed. The plan fixes the seeds, which are listed under Variables."
    )


def _osf(subject: Subject, predictions: list[Judgement], others: list[Judgement]) -> dict[str, Answers]:
    study, plan = subject.study, subject.plan
    return {
        "Study Information": {
            "Title": [Paragraph(prose(subject.title))],
            "Description": [Paragraph(prose(plan.description or "The plan has none."))],
            "Hypotheses": [_claims(predictions)],
        },
        "Design Plan": {
            "Study type": [Paragraph("A computational experiment.")],
            "Blinding": [NOT_IN_THE_PLAN],
            "Study design": [_sample_size(study), *design.further_sets(study)],
            "Randomization": [_randomization(study)],
        },
        "Sampling Plan": {
            "Existing data": [_existing_data(study)],
            "Explanation of existing data": [timeline.on_record(study)],
            "Data collection procedures": [*design.procedure(study), *design.settings(study)],
            "Sample size": [_sample_size(study)],
            "Sample size rationale": [NOT_IN_THE_PLAN],
            "Stopping rule": [Paragraph(design.stopping_rule(plan))],
        },
        "Variables": {
            "Manipulated variables": design.conditions(study),
            "Measured variables": [design.outputs(study)],
            "Indices": [Paragraph("The rules compute any. They are given in full under Other.")],
        },
        "Analysis Plan": {
            "Statistical models": [*_analyses(subject, predictions)] or [Paragraph("The plan has none.")],
            "Transformations": [Paragraph("There are none but those in the rules.")],
            "Inference criteria": [INFERENCE],
            "Data exclusion": design.exclusions(study),
            "Missing data": [_missing(study)],
            "Exploratory analysis": [_claims(others), *_analyses(subject, others)],
        },
        "Other": {
            "Digests": provenance.plan_digests(subject),
            "The rules": design.sources(subject),
        },
    }


def _aspredicted(subject: Subject, predictions: list[Judgement], others: list[Judgement]) -> Answers:
    study = subject.study
    return {
        "Data collection": [_existing_data(study)],
        "Hypothesis": [_claims(predictions)],
        "Dependent variable": [design.outputs(study)],
        "Conditions": design.conditions(study),
        "Analyses": [INFERENCE, *_analyses(subject, predictions)],
        "Outliers and exclusions": [*design.exclusions(study), _missing(study)],
        "Sample size": [_sample_size(study), Paragraph(design.stopping_rule(study.plan))],
        "Other": [*timeline.state(study), _claims(others)] if others else timeline.state(study),
    }


def forms(subject: Subject) -> Iterator[Block]:
    judgements = subject.confirmatory.judgements.values()
    predictions = [judgement for judgement in judgements if judgement.entry.confirms]
    others = [judgement for judgement in judgements if not judgement.entry.confirms]
    yield Heading(1, prose(f"Registration: {subject.title}"))
    yield from timeline.state(subject.study)
    yield from (Paragraph(sentence(line)) for line in timestamps.order(subject.study))
    yield from amendments.section(subject, 2)
    yield Heading(2, "For the form OSF Preregistration")
    for page, answers in _osf(subject, predictions, others).items():
        yield Heading(3, page)
        for question, answer in answers.items():
            yield Heading(4, question)
            yield from answer
    yield Heading(2, "For the form of AsPredicted")
    for index, (question, answer) in enumerate(_aspredicted(subject, predictions, others).items(), 1):
        yield Heading(3, f"Question {index}: {question}")
        yield from answer
