"""A statement for a paper's checklist. Each sentence is read off the project's files.

Git and this machine play no part, so that every copy of the project gives the same statement.
"""

from collections.abc import Iterator

from ..errors import count, listing
from ..plan.schema import CONFIRMATORY
from ..project import disclosures, timestamps
from ..project.project import Project
from ..project.study import Study
from ..report.design import stopping_rule
from ..report.timeline import plan_name
from ..report.words import UNADJUSTED
from ..scoring.verdicts import Score
from ..scoring.view import SetView
from .figures import figures_of

ALL = 10**6
"""For `listing`: a statement leaves nothing out."""


def _registration(study: Study) -> Iterator[str]:
    if not study.frozen:
        yield f"The study {study.name} is not preregistered: its plan is a draft, and has not been frozen."
        return
    first, *later = study.ledger.versions
    yield (
        f"The plan of the study {study.name}, with its claims, thresholds and rules of analysis, was frozen "
        "with "
        f"pytest-prereg on {first.date} (SHA-256 {first.body['digest']:.16}…)."
    )
    if later:
        yield (
            f"It has had {count(len(later), 'amendment')}, and now has the digest "
            f"{later[-1].body['digest']:.16}…."
        )
    else:
        yield "It has not been amended."
    if stamped := list(timestamps.order(study)):
        yield from (sentence[0].upper() + sentence[1:] for sentence in stamped)
    else:
        yield "The dates are those of the authors' clock, with no timestamp from a third party."


def _runs(view: SetView) -> Iterator[str]:
    study, run_set = view.score.study, view.score.run_set
    title = f"The {run_set.standing} set" + ("" if run_set.name == CONFIRMATORY else f" {run_set.name}")
    if not run_set.runs:
        yield f"{title} has no runs."
        return
    sizes = sorted({len(units) for units in run_set.units.values()})
    unit = study.plan.unit_name
    each = count(sizes[0], unit) if len(sizes) == 1 else f"{sizes[0]} to {count(sizes[-1], unit)}"
    design = f"{count(len(run_set.units), 'arm')}, each with {each}"
    if run_set.grid:
        design += " at " + " and ".join(
            f"{count(len(ls), 'level')} of {factor}" for factor, ls in run_set.grid.items()
        )
    yield f"{title} has {len(run_set.runs)} of its {count(len(run_set.planned), 'run')} ({design})."
    if run_set.registered:
        plans = sorted({plan_name(study, str(run.manifest["plan"])) for run in run_set.counted})
        yield f"They were made under the plan {' and '.join(plans)}."
    else:
        yield "Such runs confirm nothing."
    if run_set.schedule:
        yield stopping_rule(study.plan)
    verdicts = (f"{entry.name} {entry.verdict} ({entry.standing})" for entry in view.entries)
    yield f"The verdicts, each with its standing, are: {'; '.join(verdicts)}."
    for entry in view.entries:  # a replication's caveats stand in its own paragraph
        yield from (f"Of {entry.name}: {caveat}" for caveat in entry.own_caveats)
    fragile = [
        entry.name + (f" (by release {firmness['release']})" if "release" in firmness else "")
        for entry in view.entries
        if (firmness := entry.firmness) and firmness["agreement"] is not None and not firmness["firm"]
    ]
    if fragile:
        yield (
            "Fragile, in that fewer than 80% of simulated repeats give the same outcome: "
            f"{listing(fragile, ALL)}."
        )


def _uncertainty(score: Score) -> Iterator[str]:
    results = [result for judgement in score.judgements.values() for result in judgement.outcome.results]
    figures = {quoted.facts: quoted for result in results for quoted in figures_of(result)}.values()
    if not (estimates := [quoted for quoted in figures if quoted.figure.estimate is quoted.figure]):
        return
    with_interval = [quoted.basis for quoted in estimates if quoted.ends and quoted.basis]
    yield (
        f"Of the {count(len(estimates), 'estimate')} that the rules compare or note in the confirmatory set, "
        f"{len(with_interval) or 'none'} {'has' if len(with_interval) < 2 else 'have'} a 95% confidence "
        "interval."
    )
    if over := sorted({basis.words for basis in with_interval}):
        yield f"The intervals are over {'; '.join(over)}."
    if settled := [name for name, judgement in score.judgements.items() if judgement.settled_at]:
        yield f"The estimates of {listing(settled, ALL)} are {UNADJUSTED}."


def _record(project: Project, scores: list[Score]) -> Iterator[str]:
    study = scores[0].study
    notes = [*disclosures.of_study(study), *(note for score in scores for note in score.exclusions)]
    notes += [note for score in scores for note in score.withdrawn_set_notes]
    if notes:
        yield from (f"On record: {note}" for note in dict.fromkeys(notes))
    elif any(score.run_set.runs for score in scores):
        yield "The record holds no failed, repeated or retracted run, and no verdict leaves a run out."
    if others := [name for name in project.studies if name != study.name]:
        yield f"The project's other studies are: {listing(others, ALL)}."
    yield from (f"The study {note}" for note in disclosures.of_project(project))
    yield "The record cannot show what the authors ran or saw outside it."


def paragraphs(project: Project, views: list[SetView]) -> list[str]:
    """The first of `views` is that of the confirmatory set."""
    scores = [view.score for view in views]
    groups = [
        _registration(scores[0].study),
        *map(_runs, views),
        _uncertainty(scores[0]),
        _record(project, scores),
    ]
    texts = (
        " ".join(line if line.endswith((".", "!", "?")) else f"{line}." for line in group) for group in groups
    )
    return list(filter(None, texts))
