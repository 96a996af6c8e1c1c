"""A short statement for a paper's checklist, and its appendix. Nothing is said in both.

Each sentence is read off the project's files. Git and this machine play no part, so that every copy of the
project gives the same texts.
"""

from collections.abc import ItemsView, Iterable, Iterator

from ..errors import count
from ..plan.schema import CONFIRMATORY, REPLICATION
from ..project import disclosures, timestamps
from ..project.project import Project
from ..project.study import Study
from ..report.blocks import UNADJUSTED, with_stop
from ..report.history import plan_name, set_name
from ..report.registration import search_rule, stopping_rule
from ..resampling.firmness import FIRM
from ..rules.outcome import PENDING
from ..scoring.search import is_search
from ..scoring.verdicts import Score
from ..scoring.view import SetView


def _grouped(pairs: Iterable[tuple[str, str]], separator: str = ", ") -> ItemsView[str, str]:
    """Each different fact with all the names that it holds of, so that none is said twice."""
    groups: dict[str, list[str]] = {}
    for fact, name in pairs:
        groups.setdefault(fact, []).append(name)
    return {fact: separator.join(names) for fact, names in groups.items()}.items()


def _registration(study: Study) -> Iterator[str]:
    if not study.frozen:
        yield f"The study {study.name} is not preregistered: its plan is a draft, and has not been frozen."
        return
    first, *later = study.ledger.versions
    since = f"has had {count(len(later), 'amendment')}" if later else "has not been amended"
    held = "claims, thresholds and rules of analysis" if study.plan.hypotheses else "search"
    yield (
        f"The plan of the study {study.name}, with its {held}, was frozen with pytest-prereg on "
        f"{first.date}, and {since}."
    )
    if any(timestamps.order(study)):
        yield "The appendix says what a third party's timestamps show."
    else:
        yield "The dates are those of the authors' clock, with no timestamp from a third party."


def _design(score: Score) -> str:
    run_set, unit = score.run_set, score.study.plan.unit_name
    title = f"The {set_name(run_set)}"
    if not run_set.runs:
        return f"{title} has no runs."
    sizes = sorted({len(units) for units in run_set.units.values()})
    each = count(sizes[0], unit) if len(sizes) == 1 else f"{sizes[0]} to {count(sizes[-1], unit)}"
    design = f"{count(len(run_set.units), 'arm')}, each with {each}"
    if run_set.grid:
        levels = (f"{count(len(run_set.grid[factor]), 'level')} of {factor}" for factor in run_set.grid)
        design += f" at {' and '.join(levels)}"
    return f"{title} has {len(run_set.runs)} of its {count(len(run_set.planned), 'run')} ({design})."


def _tuning(score: Score) -> Iterator[str]:
    """What a search chooses by, and which arms have their settings from one."""
    study = score.study
    if study.plan.search:
        yield search_rule(study.plan.search)
    if lacking := [selection.arm for selection in score.selections if not selection.best]:
        yield f"Nothing is chosen for {', '.join(lacking)}."
    sources = {name: arm.settings_from for name, arm in study.plan.arms.items() if arm.settings_from}
    tuned = ((source.partition(".")[0], arm) for arm, source in sources.items() if is_search(study, source))
    yield from (f"The settings of {arms} are tuned by the search {name}." for name, arms in _grouped(tuned))


def _fragile(view: SetView) -> Iterator[str]:
    fragile = [
        (f" (by release {firmness['release']})" if "release" in firmness else "", entry.name)
        for entry in view.entries
        if (firmness := entry.firmness) and firmness["agreement"] is not None and not firmness["firm"]
    ]
    if groups := "; ".join(names + release for release, names in _grouped(fragile)):
        yield f"Fewer than {FIRM:.0%} of simulated repeats give the same outcome for {groups}."


def _findings(view: SetView) -> Iterator[str]:
    yield _design(view.score)
    verdicts = _grouped(((entry.standing, f"{entry.name} {entry.verdict}") for entry in view.entries), "; ")
    yield from (f"{standing[0].upper()}{standing[1:]}: {listed}." for standing, listed in verdicts)
    passes = (entry for entry in view.entries if entry.verdict.clear is not None and not entry.verdict.missed)
    rates = _grouped((entry.false_pass_text, entry.name) for entry in passes)
    if listed := "; ".join(f"{rate} for {names}" for rate, names in rates):
        yield f"The simulated rate of false passes is {listed}."
    yield from (f"For {entry.name} this is {entry.which_try}." for entry in view.entries if entry.which_try)
    yield from _fragile(view)


def _replications(first: SetView) -> Iterator[str]:
    every = [one for entry in first.entries for one in entry.replicated]
    begun = {one.run_set for one in every if one.verdict.word != PENDING}
    for name, listed in _grouped(((one.run_set, str(one)) for one in every), "; "):
        yield f"In the replication {name}: {listed if name in begun else PENDING}."
    if alone := [entry.name for entry in first.entries if entry.replications and not entry.replicated]:
        yield f"Not replicated: {', '.join(alone)}."


def _notes(views: list[SetView]) -> list[str]:
    scores = [view.score for view in views]
    notes = [*disclosures.of_study(scores[0].study), *(note for score in scores for note in score.exclusions)]
    return list(dict.fromkeys([*notes, *(note for score in scores for note in score.withdrawn_set_notes)]))


def _pointers(views: list[SetView]) -> Iterator[str]:
    """What the appendix holds that bears on the verdicts, so that a reader knows to turn to it."""
    held = []
    if names := [entry.name for entry in views[0].entries if entry.caveats]:
        held.append(f"caveats on {', '.join(names)}")
    selections = [selection for view in views for selection in view.score.selections]
    if any(selection.best for selection in selections):
        held.append("the chosen trials")
    if bad := sum(selection.bad for selection in selections):
        held.append(f"the {count(bad, 'trial')} that gave no result, by arm")
    if notes := _notes(views):
        held.append(f"{count(len(notes), 'disclosure')} from the record")
    elif any(view.score.run_set.runs for view in views) and not bad:
        yield "The record holds no failed, repeated or retracted run, and no verdict leaves a run out."
    if others := [view for view in views[1:] if view.score.run_set.standing != REPLICATION]:
        held.append(f"the verdicts of {count(len(others), 'other set')}")
    yield f"The appendix gives {'; '.join(held) or 'the details'}."
    yield "The record cannot show what the authors ran or saw outside it."


def _paragraphs(groups: Iterable[Iterable[str]]) -> list[str]:
    return list(filter(None, (" ".join(map(with_stop, group)) for group in groups)))


def statement(views: list[SetView]) -> list[str]:
    """Its paragraphs. The first of `views` is that of the confirmatory set."""
    first = views[0]
    findings = [*_findings(first), *_tuning(first.score), *_replications(first)]
    return _paragraphs([_registration(first.score.study), findings, _pointers(views)])


def _versions(study: Study) -> Iterator[str]:
    if not study.frozen:
        return
    first, *later = study.ledger.versions
    yield f"The frozen plan has the SHA-256 digest {first.body['digest']:.16}…."
    if later:
        yield f"As last amended, it has {later[-1].body['digest']:.16}…."
    yield from (sentence[0].upper() + sentence[1:] for sentence in timestamps.order(study))


def _of_set(view: SetView) -> Iterator[str]:
    """What the statement does not say of a set."""
    study, run_set = view.score.study, view.score.run_set
    if view.notice:
        yield from (*_findings(view), view.notice)
    elif run_set.standing == REPLICATION:
        yield from (_design(view.score), *_fragile(view))
    yield from (f"Of {line}" for line in view.chosen)
    if run_set.registered and run_set.counted:
        plans = sorted({plan_name(study, str(run.manifest["plan"])) for run in run_set.counted})
        yield f"The runs of the set {run_set.name} were made under the plan {' and '.join(plans)}."
    if run_set.schedule:
        yield stopping_rule(study.plan)
    yield from (f"On record: {candidate}" for candidate in view.candidates)
    where = "" if run_set.standing == CONFIRMATORY else f" on {run_set.name}"
    caveats = _grouped((caveat, entry.name) for entry in view.entries for caveat in entry.own_caveats)
    yield from (f"Of {names}{where}: {caveat}" for caveat, names in caveats)


def _uncertainty(view: SetView) -> Iterator[str]:
    estimates = (entry.deciding.estimate for entry in view.entries if entry.deciding)
    if over := sorted({estimate.basis.words for estimate in estimates if estimate and estimate.ends}):
        yield f"The confidence intervals of the deciding estimates are over {'; '.join(over)}."
    if settled := [entry.name for entry in view.entries if entry.verdict.settled]:
        yield f"The estimates of {', '.join(settled)} are {UNADJUSTED}."


def _record(project: Project, views: list[SetView]) -> Iterator[str]:
    yield from (f"On record: {note}" for note in _notes(views))
    if others := [name for name in project.studies if name != views[0].score.study.name]:
        yield f"The project's other studies are: {', '.join(others)}."
    yield from (f"The study {note}" for note in disclosures.of_project(project))


def appendix(project: Project, views: list[SetView]) -> list[str]:
    first = views[0]
    groups = [
        _versions(first.score.study),
        *map(_of_set, views),
        _uncertainty(first),
        _record(project, views),
    ]
    return _paragraphs(groups) or ["The record holds nothing more."]
