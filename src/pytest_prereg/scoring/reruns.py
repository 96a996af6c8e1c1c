"""Runs that finished, and were then set aside, lost or left elsewhere, and made again."""

from collections.abc import Iterator

from ..plan.schema import Key
from ..project import launches
from ..storage.launches import key_of
from .history import PlanHistory


def _absent_results(history: PlanHistory) -> Iterator[tuple[Key, str, str, str]]:
    """The key, id, result and start of each finished attempt at this set whose tables are not here."""
    run_set = history.run_set
    names = {run_set.name, *run_set.draws_on}
    others = (other for name, other in history.study.sets.items() if name in run_set.draws_on)
    here = {run.id for one in (run_set, *others) for run in one.attempts}
    for found, _ in history.on_record:
        if found["set"] in names and launches.is_of(history.study, found):
            for run in found["finished"]:
                if run["id"] not in here:
                    yield key_of(found["arm"], run), run["id"], run["result"], found["started"]


def awaited(history: PlanHistory) -> list[Key]:
    """The runs that are yet to be made, though an attempt that is not here had finished."""
    return [key for key, *_ in _absent_results(history) if key not in history.run_set.runs]


def unaccounted(history: PlanHistory) -> list[Key]:
    """The runs with an earlier finished attempt that cannot be scored, and may have differed."""
    run_set, keys, known = history.run_set, [], set()
    for key, run_id, result, started in _absent_results(history):
        known.add(run_id)
        if (run := run_set.runs.get(key)) and started < run.manifest["stored"] and result != run.result:
            keys.append(key)
    known.update(run.id for run in run_set.attempts)
    for event in history.ledger.retractions:
        lost = [event.body["runs"].get(run) for run in event.body.get("lost", ()) if run not in known]
        names = {name for name in lost if name and "/begun-" not in name and "/import-" not in name}
        if names and event.body["set"] in (run_set.name, *run_set.draws_on):
            by_name = {run_set.plan.name_of(*key): key for key in run_set.planned}
            # A loss that could not be put down to one run may have been any.
            keys += [by_name[name] for name in names] if names <= by_name.keys() else run_set.planned
    return list(dict.fromkeys(keys))
