"""Takes a study's looks: each settles the entries whose outcome the missing runs would hardly change."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from ..errors import PreregError
from ..plan.schema import CONFIRMATORY
from ..project import audit, trust
from ..project.project import editing
from ..project.study import Study
from ..project.trust import Fault, Kind
from ..rules.outcome import METHODS, outcome_on
from ..scoring.history import PlanHistory, first_attempts
from ..storage.format import EntryAtLook, LookBody
from ..storage.ledger import Event, Version
from ..storage.runsets import RunSet


def _entries_at_look(
    history: PlanHistory, version: Version, entries: Iterable[str], size: int
) -> dict[str, EntryAtLook]:
    """An entry settles only if both the runs that it reads and their first attempts settle it alike.

    So neither an attempt that was cut short nor making runs again can bring on a stop.
    """
    first = first_attempts(history.run_set, history.plan_of(version))
    states = {}
    for entry in entries:
        states[entry] = state = _entry_at_look(history, version, history.run_set, entry, size)
        if first and state["settled"]:
            earlier = _entry_at_look(history, version, first, entry, size)
            if (earlier["settled"], earlier["outcome"]) != (True, state["outcome"]):
                state["settled"], state["reason"] = False, "its first attempts do not settle it alike"
    return states


def _entry_at_look(
    history: PlanHistory, version: Version, runs: RunSet, entry: str, size: int
) -> EntryAtLook:
    from ..resampling.curtailment import settling

    plan, rules = history.plan_of(version), history.rules_of(version)
    data = history.data_of(entry, plan, runs, look=size)
    outcome = outcome_on(rules, entry, data)
    state: EntryAtLook = {
        "outcome": str(outcome),
        "arms": sorted(plan.arms),
        "agreement": None,
        "settled": False,
    }
    if not outcome.reached:
        state["reason"] = outcome.reason
        return state
    found = settling(rules, entry, data, history.data_of(entry, plan, runs, look=plan.looks[-1]).plan)
    state["arms"] = sorted(found.arms | outcome.arms)
    state["agreement"], state["settled"] = found.agreement, found.settled
    if found.agreement is None:
        state["reason"] = found.reason
    return state


def _take_look(start: Path | str, name: str) -> Event[LookBody] | None:
    """Write the present look into the ledger, if it has all its runs.

    Any number of processes may ask at once.
    """
    with editing(start) as project:
        study = project.study(name)
        run_set, version = study.sets[CONFIRMATORY], study.ledger.current
        if not (version and study.schedule and run_set.look_is_due):
            return None
        trust.require("look", audit.faults_of(study))
        history, size = PlanHistory(study, run_set), study.schedule.size
        entries = _entries_at_look(history, version, study.schedule.open_entries, size)
        runs = {
            run.id: study.plan.name_of(*run.key) for run in run_set.counted if study.schedule.wants(run.key)
        }
        return study.ledger.append(
            "look", set=CONFIRMATORY, plan=version.id, methods=METHODS, size=size, entries=entries, runs=runs
        )


def take_due_looks(start: Path | str, name: str) -> list[Event[LookBody]]:
    return list(iter(lambda: _take_look(start, name), None))


def recompute(study: Study) -> Iterator[tuple[Event[LookBody], str, EntryAtLook]]:
    """Each entry of each look that was taken, as it comes out when it is worked out again from the runs."""
    trust.require("score", audit.faults_of(study))
    if not study.schedule:
        raise PreregError(f"{study.name} has no `looks`.")
    history = PlanHistory(study, study.sets[CONFIRMATORY])
    for event in study.schedule.taken:
        version = study.ledger.version(event.body["plan"])
        assert version
        afresh = _entries_at_look(history, version, event.body["entries"], event.body["size"])
        yield from ((event, entry, state) for entry, state in afresh.items())


def check_settled(study: Study) -> tuple[list[Fault], list[str]]:
    """Whether the runs that each look names do settle what it says that they settle: faults, and notes."""
    faults, notes, run_set = [], [], study.sets[CONFIRMATORY]
    history, here = PlanHistory(study, run_set), {run.id: run for run in run_set.attempts}
    for event in study.schedule.taken if study.schedule else ():
        version, size, named = (
            study.ledger.version(event.body["plan"]),
            event.body["size"],
            event.body["runs"],
        )
        if not (version and here.keys() >= named.keys()):
            continue  # they were disclosed as lost, which costs the entries their standing
        # Runs that an earlier look wanted and this one did not are read as they are now.
        theirs = {run.key: run for run in (*run_set.counted, *map(here.__getitem__, named))}
        runs = RunSet(history.plan_of(version), CONFIRMATORY, run_set.folder, list(theirs.values()), ())
        for entry, state in event.body["entries"].items():
            if not state["settled"]:
                continue
            afresh = _entry_at_look(history, version, runs, entry, size)
            if afresh["settled"] and afresh["outcome"] == state["outcome"]:
                notes.append(f"the runs of the look at {size} seeds do settle {entry}.")
            elif event.body.get("methods") != METHODS or version.body["files"] != study.snapshot.files:
                notes.append(
                    f"{entry} was settled at {size} seeds by other methods or frozen files, and today its "
                    "runs would not settle it."
                )
            else:
                text = (
                    f"{event.path} has {entry} settled as {state['outcome']}, and its runs do not settle it "
                    f"so. If the event cannot be restored, end the study with `{study.command('retire')} "
                    "--reason ...`."
                )
                faults.append(Fault(Kind.LEDGER, text))
    return faults, notes


def describe(event: Event[LookBody]) -> Iterator[str]:
    """A look in words. An entry that is not settled shows no outcome, since it has no verdict yet."""
    for entry, state in event.body["entries"].items():
        said = f"settled as {state['outcome']}" if state["settled"] else "not settled"
        why = f" ({state['reason']})" if "reason" in state else ""
        yield f"At {event.body['size']} seeds, {entry} is {said}{why}."
