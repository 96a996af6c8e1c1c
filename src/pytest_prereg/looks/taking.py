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


def _agree(one: EntryAtLook, other: EntryAtLook) -> bool:
    return (one["outcome"], one["settled"]) == (other["outcome"], other["settled"])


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
            if not _agree(state, earlier):
                state["settled"], state["reason"] = False, "its first attempts do not settle it alike"
    return states


def _entry_at_look(
    history: PlanHistory, version: Version, runs: RunSet, entry: str, size: int
) -> EntryAtLook:
    from ..resampling.curtailment import settling

    plan, rules = history.plan_of(version), history.rules_of(version)
    data = history.data_of(entry, version, runs, size)
    outcome = outcome_on(rules, entry, data)
    state = EntryAtLook(outcome=str(outcome), arms=sorted(plan.arms), agreement=None, settled=False)
    if not outcome.reached:
        state["reason"] = outcome.reason
        return state
    found = settling(rules, entry, data, history.data_of(entry, version, runs, plan.looks[-1]).plan)
    state["arms"] = sorted(found.arms | outcome.arms)
    state["agreement"], state["settled"] = found.agreement, found.settled
    if found.agreement is None:
        state["reason"] = found.reason
    return state


def _take_look(study: Study) -> Event[LookBody] | None:
    """Write the present look into the ledger, if it has all its runs."""
    run_set, version, schedule = study.sets[CONFIRMATORY], study.ledger.current, study.schedule
    if not (version and schedule and run_set.look_is_due):
        return None
    trust.require("look", audit.faults_of(study))
    size = schedule.size
    entries = _entries_at_look(PlanHistory(study, run_set), version, schedule.open_entries, size)
    runs = {run.id: study.plan.name_of(*run.key) for run in run_set.counted if schedule.wants(run.key)}
    return study.ledger.append(
        "look", set=CONFIRMATORY, plan=version.id, methods=METHODS, size=size, entries=entries, runs=runs
    )


def take_due_looks(start: Path | str, name: str) -> list[str]:
    """Take each look that has all its runs, and say how it went. Any number of processes may ask at once."""
    lines: list[str] = []
    while True:
        with editing(start) as project:
            if not (event := _take_look(project.study(name))):
                return lines
        # An entry that is not settled shows no outcome, since it has no verdict yet.
        for entry, state in event.body["entries"].items():
            said = f"settled as {state['outcome']}" if state["settled"] else "not settled"
            why = f" ({state['reason']})" if "reason" in state else ""
            lines.append(f"At {event.body['size']} seeds, {entry} is {said}{why}.")


def check_looks(study: Study) -> Iterator[tuple[bool, str]]:
    """For each entry of each look: whether the runs still give what the ledger has, and that in words."""
    trust.require("score", audit.faults_of(study))
    if not study.schedule:
        raise PreregError(f"{study.name} has no `looks`.")
    history = PlanHistory(study, study.sets[CONFIRMATORY])
    for event in study.schedule.taken:
        version, size = study.ledger.version(event.body["plan"]), event.body["size"]
        assert version
        for entry, again in _entries_at_look(history, version, event.body["entries"], size).items():
            stored, finding = event.body["entries"][entry], "as the ledger has it"
            if not (same := _agree(stored, again)):
                finding = f"NOT {finding}, but {again['outcome']}, settled: {again['settled']}"
            agreements = f"agreement {again['agreement']}, stored {stored['agreement']}"
            yield same, f"At {size} seeds, {entry} comes out {finding} ({agreements})."


def check_settled(study: Study) -> tuple[list[Fault], list[str]]:
    """Whether the runs that each look names do settle what it says that they settle: faults, and notes."""
    faults, notes, run_set = [], [], study.sets[CONFIRMATORY]
    history, here = PlanHistory(study, run_set), {run.id: run for run in run_set.attempts}
    for event in study.schedule.taken if study.schedule else ():
        version = study.ledger.version(event.body["plan"])
        size, named = event.body["size"], event.body["runs"]
        if not (version and here.keys() >= named.keys()):
            continue  # they were disclosed as lost, which costs the entries their standing
        # Runs that an earlier look wanted and this one did not are read as they are now.
        theirs = {run.key: run for run in (*run_set.counted, *map(here.__getitem__, named))}
        runs = RunSet(history.plan_of(version), CONFIRMATORY, run_set.folder, list(theirs.values()), ())
        for entry, state in event.body["entries"].items():
            if not state["settled"]:
                continue
            if _agree(state, _entry_at_look(history, version, runs, entry, size)):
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
