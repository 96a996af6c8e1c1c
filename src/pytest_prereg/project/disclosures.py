"""What a reader must be told of a study, though it is no fault."""

from collections.abc import Iterator
from contextlib import suppress

from ..errors import PreregError, count, listing
from ..plan.schema import CONFIRMATORY, REHEARSAL
from ..storage.runsets import RunSet
from .study import Study


def git_order(study: Study) -> str:
    events = study.ledger.events
    pairs = (
        (events[run["ledger"]].path.rpartition("/")[2], run.id)
        for run_set in study.sets.values()
        for run in run_set.attempts
        if run_set.registered and run["ledger"] in events
    )
    return study.witness.order(study.name, pairs)


def of_study(study: Study) -> Iterator[str]:
    """What happened beside the plan's plain course: amendments, retractions, failures and repeats."""
    for event in study.ledger.events.values():
        if event.kind == "amend":
            mixed = listing(event["runners"])
            accepts = f", accepting several runners in {mixed}" * bool(event["runners"])
            yield f"amended on {event.date}{accepts}: {event['reason']}"
        elif event.kind == "retract":
            names = listing(event["runs"].values(), 4)
            yield f"retracted on {event.date} from {event['set']} ({names}): {event['reason']}"
        elif event.kind == "record" and event["reason"]:
            yield f"recorded again on {event.date} for {event['set']}: {event['reason']}"
    registered = [run_set for run_set in study.sets.values() if run_set.registered]
    for run_set in study.sets.values():
        yield from of_set(study, run_set)
        made = set() if run_set.registered else {run.key for run in run_set.attempts}
        for other in registered if made else ():
            if seen := made.intersection(other.planned()):
                yield (
                    f"the retrospective set {run_set.name} uses the same arms and {study.plan.unit_name}s as "
                    f"{count(len(seen), f'{other.standing} run')}."
                )
    first, *others = ({run["runner"] for run in run_set.standing_runs} for run_set in registered)
    for run_set, runners in zip(registered[1:], others, strict=True):
        if first and runners - first:
            yield f"the replication {run_set.name} was made by another runner than the confirmatory set."


def of_runner(study: Study) -> Iterator[str]:
    """The sets that an earlier version of the runner made. It reads the runner, so scoring leaves it out."""
    made = {name: {run["runner"] for run in own.standing_runs} - {None} for name, own in study.sets.items()}
    if study.plan.runner and any(made.values()):
        with suppress(PreregError):  # a runner that does not parse is `prereg run`'s to report
            now = study.runner_digest
            if older := [name for name, runners in made.items() if runners and now not in runners]:
                yield f"the runner has changed since it made the runs of {listing(older)}."


def of_set(study: Study, run_set: RunSet) -> Iterator[str]:
    plan = study.plan
    if failed := [f"{plan.name_of(*run.key)} ({run['error']:.80})" for run in run_set.attempts if run.failed]:
        yield f"{count(len(failed), 'failed attempt')} in {run_set.name}: {listing(failed, 4)}"
    earlier = {run.key for run in run_set.attempts if run_set.runs.get(run.key, run) is not run}
    if repeated := [plan.name_of(*key) for key in run_set.planned() if key in earlier]:
        yield f"{count(len(repeated), 'run')} in {run_set.name} took several attempts: {listing(repeated, 4)}"
    if not run_set.registered and run_set.name != REHEARSAL:
        settings = {arm: plan.settings_of(CONFIRMATORY, arm) for arm in plan.arms}
        made = [run for run in run_set.standing_runs if run["settings"] is not None]
        if other := [run for run in made if run["settings"] != settings.get(run["arm"])]:
            yield f"{count(len(other), 'run')} in {run_set.name} had other settings than the registered ones."
