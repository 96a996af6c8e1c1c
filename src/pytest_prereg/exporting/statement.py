"""A short statement for a paper's checklist, and its appendix. Nothing is said in both.

Each sentence is read off the project's files. Git and this machine play no part, so that every copy of the
project gives the same texts.
"""

from collections.abc import Iterable, Iterator

from ..errors import count, listing
from ..plan.schema import CONFIRMATORY, REPLICATION
from ..project import disclosures, timestamps
from ..project.project import Project
from ..project.study import Study
from ..report.design import stopping_rule
from ..report.timeline import plan_name
from ..report.words import UNADJUSTED
from ..rules.outcome import PENDING
from ..scoring.search import is_search
from ..scoring.verdicts import Score
from ..scoring.view import EntryView, SetView
from .figures import figures_of

ALL = 10**6
"""For `listing`: a statement leaves nothing out."""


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
    title = f"The {run_set.standing} set" + ("" if run_set.name == CONFIRMATORY else f" {run_set.name}")
    if not run_set.runs:
        return f"{title} has no runs."
    sizes = sorted({len(units) for units in run_set.units.values()})
    each = count(sizes[0], unit) if len(sizes) == 1 else f"{sizes[0]} to {count(sizes[-1], unit)}"
    design = f"{count(len(run_set.units), 'arm')}, each with {each}"
    if run_set.grid:
        design += " at " + " and ".join(
            f"{count(len(ls), 'level')} of {factor}" for factor, ls in run_set.grid.items()
        )
    return f"{title} has {len(run_set.runs)} of its {count(len(run_set.planned), 'run')} ({design})."


def _tuning(score: Score) -> Iterator[str]:
    """What a search chooses by, and which arms have their settings from one."""
    study, by_search = score.study, dict[str, list[str]]()
    if search := study.plan.search:
        apart = f" at each level of {search.per}" if search.per else ""
        yield f"Of each arm's {count(search.trials, 'trial')}, that with the {search.goal}{apart} is chosen."
    if lacking := [selection.arm for selection in score.selections if not selection.best]:
        yield f"Nothing is chosen for {listing(lacking, ALL)}."
    for name, arm in study.plan.arms.items():
        if arm.settings_from and is_search(study, arm.settings_from):
            by_search.setdefault(arm.settings_from.partition(".")[0], []).append(name)
    for source, arms in by_search.items():
        which = (
            "Every arm is"
            if len(arms) == len(study.plan.arms)
            else f"The settings of {listing(arms, ALL)} are"
        )
        yield f"{which} tuned by the search {source}."


def _verdicts(entries: Iterable[EntryView]) -> Iterator[str]:
    """A sentence for each standing, so that none is said twice."""
    by_standing: dict[str, list[str]] = {}
    for entry in entries:
        by_standing.setdefault(entry.standing, []).append(f"{entry.name} {entry.verdict}")
    for standing, verdicts in by_standing.items():
        yield f"{standing[0].upper()}{standing[1:]}: {'; '.join(verdicts)}."


def _false_passes(view: SetView) -> Iterator[str]:
    by_rate: dict[str, list[str]] = {}
    for entry in view.entries:
        if entry.verdict.clear is not None and not entry.verdict.missed:
            by_rate.setdefault(entry.false_pass_text, []).append(entry.name)
    if by_rate:
        rates = (f"{rate} for {listing(names, ALL)}" for rate, names in by_rate.items())
        yield f"The simulated rate of false passes is {'; '.join(rates)}."


def _fragile(view: SetView) -> Iterator[str]:
    by_release: dict[str, list[str]] = {}
    for entry in view.entries:
        if (firmness := entry.firmness) and firmness["agreement"] is not None and not firmness["firm"]:
            by_release.setdefault(firmness.get("release", ""), []).append(entry.name)
    if by_release:
        groups = (
            listing(names, ALL) + (f" (by release {release})" if release else "")
            for release, names in by_release.items()
        )
        yield f"Fewer than 80% of simulated repeats give the same outcome for {'; '.join(groups)}."


def _is_replication(view: SetView) -> bool:
    return view.score.run_set.standing == REPLICATION


def _findings(view: SetView) -> Iterator[str]:
    yield _design(view.score)
    yield from _verdicts(view.entries)
    yield from _false_passes(view)
    yield from (f"For {entry.name} this is {entry.which_try}." for entry in view.entries if entry.which_try)
    yield from _fragile(view)


def _replications(first: SetView) -> Iterator[str]:
    by_set: dict[str, list[str]] = {}
    every = [one for entry in first.entries for one in entry.replicated]
    begun = {one.run_set for one in every if one.verdict.word != PENDING}
    for name in dict.fromkeys(one.run_set for one in every if one.run_set not in begun):
        yield f"The replication {name} is pending."
    for entry in first.entries:
        for one in (one for one in entry.replicated if one.run_set in begun):
            labels = [label for label in one.labels if label not in entry.labels]
            verdict = f"{entry.name} {one.verdict}" + (f" ({', '.join(labels)})" if labels else "")
            by_set.setdefault(one.run_set, []).append(verdict)
    for name, verdicts in by_set.items():
        yield f"In the replication {name}: {'; '.join(verdicts)}."
    if alone := [entry.name for entry in first.entries if entry.replications and not entry.replicated]:
        yield f"Not replicated: {listing(alone, ALL)}."


def _notes(views: list[SetView]) -> list[str]:
    scores = [view.score for view in views]
    notes = [*disclosures.of_study(scores[0].study), *(note for score in scores for note in score.exclusions)]
    return list(dict.fromkeys([*notes, *(note for score in scores for note in score.withdrawn_set_notes)]))


def _has_bad_trials(view: SetView) -> bool:
    return any(selection.bad for selection in view.score.selections)


def _pointers(views: list[SetView]) -> Iterator[str]:
    """What the appendix holds that bears on the verdicts, so that a reader knows to turn to it."""
    held = []
    if names := [entry.name for entry in views[0].entries if entry.caveats]:
        held.append(f"caveats on {listing(names, ALL)}")
    selections = views[0].score.selections
    if any(selection.best for selection in selections):
        held.append("the chosen trials")
    if bad := sum(selection.bad for selection in selections):
        held.append(f"the {count(bad, 'trial')} that gave no result, by arm")
    if notes := _notes(views):
        held.append(f"{count(len(notes), 'disclosure')} from the record")
    elif any(view.score.run_set.runs for view in views) and not any(map(_has_bad_trials, views)):
        yield "The record holds no failed, repeated or retracted run, and no verdict leaves a run out."
    if others := [view for view in views[1:] if not _is_replication(view)]:
        held.append(f"the verdicts of {count(len(others), 'other set')}")
    yield f"The appendix gives {'; '.join(held) or 'the details'}."
    yield "The record cannot show what the authors ran or saw outside it."


def _paragraphs(groups: Iterable[Iterable[str]]) -> list[str]:
    texts = (
        " ".join(line if line.endswith((".", "!", "?")) else f"{line}." for line in group) for group in groups
    )
    return list(filter(None, texts))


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
    if _is_replication(view):
        yield _design(view.score)
        yield from _fragile(view)
    elif run_set.standing != CONFIRMATORY:
        yield from _findings(view)
        yield "Such runs confirm nothing."
    yield from (f"Of {line}" for line in view.chosen)
    if run_set.registered and run_set.counted:
        plans = sorted({plan_name(study, str(run.manifest["plan"])) for run in run_set.counted})
        yield f"The runs of the set {run_set.name} were made under the plan {' and '.join(plans)}."
    if run_set.schedule:
        yield stopping_rule(study.plan)
    by_caveat: dict[str, list[str]] = {}
    for entry in view.entries:
        for caveat in entry.own_caveats:
            by_caveat.setdefault(caveat, []).append(entry.name)
    yield from (f"On record: {candidate}" for candidate in view.candidates)
    where = "" if run_set.standing == CONFIRMATORY else f" on {run_set.name}"
    yield from (f"Of {listing(names, ALL)}{where}: {caveat}" for caveat, names in by_caveat.items())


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


def _record(project: Project, views: list[SetView]) -> Iterator[str]:
    yield from (f"On record: {note}" for note in _notes(views))
    if others := [name for name in project.studies if name != views[0].score.study.name]:
        yield f"The project's other studies are: {listing(others, ALL)}."
    yield from (f"The study {note}" for note in disclosures.of_project(project))


def appendix(project: Project, views: list[SetView]) -> list[str]:
    score = views[0].score
    groups = [_versions(score.study), *map(_of_set, views), _uncertainty(score), _record(project, views)]
    return _paragraphs(groups) or ["The record holds nothing more."]
