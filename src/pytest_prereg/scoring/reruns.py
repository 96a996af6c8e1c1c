"""Runs that finished, and were then set aside, lost or left elsewhere, and made again."""

from collections.abc import Iterator

from ..plan.schema import Key, StudyPlan
from ..project import sightings
from ..storage.marks import key_of
from ..storage.runs import Failure, StoredRun
from ..storage.runsets import RunSet, oldest_first
from .editions import Editions


def _gave_a_result(plan: StudyPlan, run: StoredRun) -> bool:
    """Whether a failed attempt had come to its end. A curve alone does not show that: it may be cut short.

    One that the plan's time limit stopped had not, and its author had no say in that.
    """
    if run.manifest["error"] == Failure.OUT_OF_TIME:
        return False
    return run.failed and any(name in plan.outputs and not plan.outputs[name].keys for name in run.tables)


def first_attempts(run_set: RunSet, plan: StudyPlan | None = None) -> RunSet | None:
    """The set with each run's first finished attempt. None if those are the attempts that count anyway."""
    plan = plan or run_set.plan
    # Whatever was retracted had finished, if only by the runner's giving up. So, in effect, had an attempt
    # that gave a one-row table and then failed.
    set_aside = {run for run in run_set.attempts if run.id in run_set.retracted or _gave_a_result(plan, run)}
    if not set_aside:
        return None
    settings = {arm: plan.settings_of(run_set.name, arm) for arm in plan.arms}
    counted = set(run_set.counted)
    first: dict[Key, StoredRun] = {}
    for run in oldest_first(run_set.attempts):
        finished = run in counted or run in set_aside
        if finished and (not run_set.registered or run.manifest["settings"] == settings.get(run.key.arm)):
            first.setdefault(run.key, run)
    if counted == set(first.values()):
        return None
    return RunSet(plan, run_set.name, run_set.folder, list(map(_as_finished, first.values())), ())


def _as_finished(run: StoredRun) -> StoredRun:
    if not (run.failed and run.tables) or run.given_up:
        return run
    return StoredRun(run.id, run.path, {**run.manifest, "error": None}, run.tables)


def _absent_results(editions: Editions) -> Iterator[tuple[Key, str, str, str]]:
    """The key, id, result and start of each finished attempt at this set whose tables are not here."""
    run_set = editions.run_set
    names = {run_set.name, *run_set.draws_on}
    others = (other for name, other in editions.study.sets.items() if name in run_set.draws_on)
    here = {run.id for one in (run_set, *others) for run in one.attempts}
    for found, _ in editions.on_record:
        if found["set"] in names and sightings.is_of(editions.study, found):
            for run in found["finished"]:
                if run["id"] not in here:
                    yield key_of(found["arm"], run), run["id"], run["result"], found["started"]


def awaited(editions: Editions) -> list[Key]:
    """The runs that are yet to be made, though an attempt that is not here had finished."""
    return [key for key, *_ in _absent_results(editions) if key not in editions.run_set.runs]


def unaccounted(editions: Editions) -> list[Key]:
    """The runs with an earlier finished attempt that cannot be scored, and may have differed."""
    run_set, keys, known = editions.run_set, [], set()
    for key, run_id, result, started in _absent_results(editions):
        known.add(run_id)
        if (run := run_set.runs.get(key)) and started < run.manifest["stored"] and result != run.result:
            keys.append(key)
    known.update(run.id for run in run_set.attempts)
    for event in editions.ledger.retractions:
        lost = [event.body["runs"].get(run) for run in event.body.get("lost", ()) if run not in known]
        names = {name for name in lost if name and "/begun-" not in name and "/import-" not in name}
        if names and event.body["set"] in (run_set.name, *run_set.draws_on):
            by_name = {run_set.plan.name_of(*key): key for key in run_set.planned}
            # A loss that could not be put down to one run may have been any.
            keys += [by_name[name] for name in names] if names <= by_name.keys() else run_set.planned
    return list(dict.fromkeys(keys))
