"""What a reader must be told of a study, though it is no fault."""

from collections.abc import Iterator
from contextlib import suppress

from ..errors import PreregError, count, listing, opening
from ..plan.commands import arguments_of
from ..plan.schema import CONFIRMATORY, REGISTERED, REHEARSAL
from ..storage.git import GitError
from ..storage.runsets import RunSet
from . import audit, code, launches
from .project import Project
from .study import Study


def of_project(project: Project) -> Iterator[str]:
    """A line for each study that has ended."""
    for name, event in project.retired.items():
        verdicts = "; ".join(f"{run_set}: {line}" for run_set, line in event.body["verdicts"].items())
        yield (
            f"{name} was retired on {event.date} ({verdicts or 'it had no results'}): {event.body['reason']}"
        )
    with suppress(GitError):  # which is a fault
        for name in audit.vanished(project.archive, project.document, with_runs=False):
            yield f"{name} was frozen, and then deleted with no run on record. Git's history has its plan."


def of_study(study: Study) -> Iterator[str]:
    """What happened beside the plan's plain course: amendments, retractions, failures and repeats."""
    yield from of_ledger(study).values()
    yield from launches.told(study, launches.still_elsewhere(study))
    earlier = _earlier_candidates(study)
    registered = [one for one in study.sets.values() if one.registered and one.name not in earlier]
    for run_set in study.sets.values():
        yield from of_set(study, run_set)
        if run_set.standing in REGISTERED:
            continue
        yield from _of_import(study, run_set)
        made = {run.key for run in run_set.attempts}
        for other in registered:
            if shared := made.intersection(other.planned):
                yield (
                    f"the retrospective set {run_set.name} uses the same arms and {study.plan.unit_name}s as "
                    f"{count(len(shared), f'{other.standing} run')}."
                )
    first, *replications = (run_set for run_set in registered if run_set.name not in study.candidates)
    for run_set in replications:
        within = code.differences(first.counted).keys() | code.differences(run_set.counted).keys()
        if changed := sorted(code.differences(first.counted + run_set.counted).keys() - within):
            yield (
                f"the replication {run_set.name} had other code than the confirmatory set: "
                f"{listing(changed)}."
            )


def _earlier_candidates(study: Study) -> set[str]:
    """What holds of the newest would be said again for each of these."""
    return set(list(study.candidates)[:-1])


def _of_import(study: Study, run_set: RunSet) -> Iterator[str]:
    """What was tried elsewhere before the freeze, such as the trials of a search."""
    if not study.frozen:
        return
    frozen_at = study.ledger.versions[0].body["time"]
    imported = (run for run in run_set.attempts if run.manifest["plan"] is None)
    if arms := [run.key.arm for run in imported if run.manifest["stored"] < frozen_at]:
        yield (
            f"{count(len(arms), 'run')} of {listing(dict.fromkeys(arms), 3)} had been made elsewhere before "
            f"the freeze: the imported set {run_set.name}."
        )


def of_ledger(study: Study) -> dict[str, str]:
    """By event, oldest first: each amendment, retraction and record that has a reason."""
    ledger, notes = study.ledger, {}
    for amendment in ledger.amendments:
        body, accepting = amendment.body, ""
        if mixed := [*body["runners"], *body.get("code", {})]:
            accepting = f", accepting changed code in {listing(mixed)}"
        if remade := sum(len(shown["runs"]) for shown in body.get("same_results", {}).values()):
            accepting += f", under which {count(remade, 'run')} came out the same"
        notes[amendment.id] = f"amended on {amendment.date}{accepting}: {body['reason']}"
    for event in ledger.retractions:
        how = "retracted as lost" if event.body.get("lost") else "retracted"
        names = listing(event.body["runs"].values(), 4)
        notes[event.id] = f"{how} on {event.date} from {event.body['set']} ({names}): {event.body['reason']}"
    for record in ledger.records:
        if record.body["reason"]:
            how = "recorded" if "searched" in record.body else "recorded again"
            notes[record.id] = f"{how} on {record.date} for {record.body['set']}: {record.body['reason']}"
    return {event: notes[event] for event in ledger.events if event in notes}


def of_code(study: Study) -> Iterator[str]:
    """The files that have changed since they made a set's runs. It reads them, so scoring leaves it out."""
    earlier = _earlier_candidates(study)
    amended_at = max((event.body["time"] for event in study.ledger.amendments), default="")
    for name, run_set in study.sets.items():
        # A pilot confirms nothing, and a study that was amended since has moved on from it.
        is_past = not run_set.registered and all(
            run.manifest["stored"] < amended_at for run in run_set.counted
        )
        if name in earlier or is_past:
            continue
        with suppress(PreregError):  # a runner that does not parse is `prereg run`'s to report
            found = code.unaccepted(study, run_set, code.on_disk(study, run_set))
            if changed := [path for path, forms in found.items() if not all(forms.values())]:
                yield f"the code has changed since it made the runs of {name}: {listing(changed, 4)}."


def of_set(study: Study, run_set: RunSet) -> Iterator[str]:
    plan, name = study.plan, run_set.name
    failed = [
        f"{plan.name_of(*run.key)} ({opening(str(run.manifest['error']))})"
        for run in run_set.attempts
        if run.failed
    ]
    if failed:
        yield f"{count(len(failed), 'failed attempt')} in {name}: {listing(failed, 4)}"
    if copies := sum("in_place_of" in run.manifest for run in run_set.attempts):
        yield (
            f"{count(copies, 'failed attempt')} in {name} lost the error's text for an anonymous bundle, and "
            "so cannot be checked against the ledger."
        )
    if earlier := {run.key for run in run_set.attempts if run_set.runs.get(run.key, run) is not run}:
        repeated = [plan.name_of(*key) for key in run_set.planned if key in earlier]
        yield f"{count(len(repeated), 'run')} in {name} took several attempts: {listing(repeated, 4)}"
    if run_set.registered:
        yield from _of_launches(study, run_set)
        unfiled = [run for run in run_set.counted if not run.manifest["runner"] and run.key.arm in plan.arms]
        unfiled = [run for run in unfiled if not arguments_of(plan, run.key.arm)]
        if unfiled := [run for run in unfiled if not code.has_an_outside_script(run)]:
            yield (
                f"{count(len(unfiled), 'run')} in {name} came from a notebook or a prompt, whose own code "
                "may not be on record."
            )
    elif name != REHEARSAL:
        settings = {arm: plan.settings_of(CONFIRMATORY, arm) for arm in plan.arms}
        made = [run for run in run_set.counted if run.manifest["settings"] is not None]
        if other := [run for run in made if run.manifest["settings"] != settings.get(run.key.arm)]:
            yield f"{count(len(other), 'run')} in {name} had other settings than the registered ones."
        if names := sorted({run.manifest["study"] for run in run_set.attempts} - {study.name}):
            yield f"runs in {name} were made when the study was called {listing(names)}."


def _of_launches(study: Study, run_set: RunSet) -> Iterator[str]:
    """Runs that were stopped may have shown something, for which the code was then changed."""
    arms, changed = {}, set[str]()
    for begun in (one for one in study.archive.begun(study.name) if one["set"] == run_set.name):
        attempts = [run for run in run_set.attempts if run.key.arm == begun["arm"]]
        had_this_code = (begun["code"].items() <= run.manifest.get("code", {}).items() for run in attempts)
        if not any(had_this_code) and (found := code.differences(attempts, begun["code"])):
            arms[begun["arm"]] = True
            changed.update(found)
    if arms:
        yield (
            f"{run_set.name} runs of {listing(arms)} began with other code, and none of those was stored: "
            f"{listing(sorted(changed), 4)} changed afterwards."
        )
