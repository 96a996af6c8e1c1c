"""Checks that a study's ledger, plan and runs still agree, and lists what a reader must be told."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

from .errors import PreregError, count, listing
from .outputs import illegal_values
from .runsets import Key, RunSet
from .schema import CONFIRMATORY, REHEARSAL, RETROSPECTIVE
from .snapshot import data_changes
from .store import StoredRun

if TYPE_CHECKING:
    from .study import Study

MOST_FAULTS = 20


def shortened(faults: list[str]) -> list[str]:
    more = len(faults) - MOST_FAULTS
    return faults[:MOST_FAULTS] + [f"... and {more} more."] * (more > 0)


def record_faults(study: Study) -> list[str]:
    """Damage to what is on record. Only restoring files mends it, so no command writes past it."""
    ledger, readers = study.ledger, study.readers.values()
    faults = ledger.faults + [fault for reader in readers for fault in reader.faults]
    paths = {path for reader in readers for path in reader.paths}
    present = paths | {f"{ledger.folder}/{file.name}" for file in (study.root / ledger.folder).glob("*")}
    if removed := study.witness.removed(study.name, present):
        return faults + removed
    ids = {path.rpartition("/")[2] for path in paths}
    for event in ledger.of_kind("record", "retract"):
        if gone := [name for run, name in event["runs"].items() if run not in ids]:
            faults.append(f"{event.path} names runs that are gone: {listing(gone)}. Restore them.")
    if not ledger.faults:
        made_under = {run["ledger"]: run for s in study.sets.values() for run in s.attempts if run["ledger"]}
        faults += [
            f"{run.path} ran under the ledger event {event}, which is gone. Restore it to {ledger.folder}."
            for event, run in made_under.items()
            if event not in ledger.events
        ]
    return faults


def plan_faults(study: Study) -> list[str]:
    """What an amendment mends: a fork in the ledger, and drift."""
    amend = f"`prereg amend {study.name} --reason ...`"
    ledger = study.ledger
    if ledger.faults:
        return []
    if len(ledger.heads) > 1 and study.frozen:
        return [
            f"the ledger has a fork: {listing(head.path for head in ledger.heads)} were written on separate "
            f"branches. Check that the merged plan is the one you mean, then join them with {amend}."
        ]
    try:
        now = study.snapshot
        changes = now.changes_since(ledger.current.snapshot) if ledger.current else []
    except PreregError as error:
        return [str(error)]
    if not changes:
        return []
    diff = "\n".join(f"    {line}" for line in changes)
    return [
        f"the plan has drifted from what was frozen:\n{diff}\nUndo the change, or disclose it with {amend}."
    ]


def set_faults(study: Study) -> list[str]:
    return [fault for run_set in study.sets.values() for fault in run_faults(study, run_set)]


def run_faults(study: Study, run_set: RunSet) -> Iterator[str]:
    """What a retraction mends: runs that the plan does not describe, or that no verdict can rest on."""
    plan = study.plan
    planned = set(run_set.planned())
    seen: dict[Key, StoredRun] = {}
    retract = f"prereg retract {study.name}" + f" --runs {run_set.name}" * (run_set.name != CONFIRMATORY)
    settings = {arm: plan.settings_of(run_set.name, arm) for arm in plan.arms}
    for run in run_set.standing_runs:
        problem = None
        if run.key not in planned:
            problem = "is not in the plan"
        elif seen.setdefault(run.key, run) is not run:
            problem = f"is there twice (the other is {seen[run.key].id})"
        elif illegal := illegal_values(plan, run["tables"]):
            problem = f"has {listing(illegal)}, which the plan does not allow"
        elif run["standing"] != run_set.standing:
            problem = f"was made as a {run['standing']} run, and the plan now has it as {run_set.standing}"
        elif run_set.registered and not run["ledger"]:
            problem = "was not made under a frozen plan"
        elif run_set.standing != RETROSPECTIVE and run["settings"] != settings[run["arm"]]:
            changes = listing(data_changes(run["settings"], settings[run["arm"]], ""), 3)
            problem = f"was made with other settings than the plan has now ({changes})"
        if problem:
            yield (
                f"{run_set.name}: {plan.name_of(*run.key)} {problem}. "
                f"Set it aside with `{retract} --id {run.id} --reason ...`."
            )
    if runners := unaccepted_runners(study, run_set):
        made = (
            f"{digest:.8} made {listing((plan.name_of(*run.key) for run in runs), 3)}"
            for digest, runs in runners.items()
        )
        yield (
            f"{run_set.name}: the runner changed partway through the set ({'; '.join(made)}). Set the "
            f"earlier runs aside with `{retract} --runner {next(iter(runners)):.8} --reason ...`"
            + f", or accept both with `prereg amend {study.name} --reason ...`" * study.frozen
            + "."
        )


def unaccepted_runners(study: Study, run_set: RunSet) -> dict[str, list[StoredRun]]:
    """A set's runs by their runner, oldest first, if there are several and no amendment accepts them."""
    runners: dict[str, list[StoredRun]] = defaultdict(list)
    for run in sorted(run_set.standing_runs, key=lambda run: run["stored"]):
        if run["runner"]:
            runners[run["runner"]].append(run)
    accepted = (set(event["runners"].get(run_set.name, ())) for event in study.ledger.of_kind("amend"))
    return runners if len(runners) > 1 and not any(runners.keys() <= both for both in accepted) else {}


def order(study: Study) -> str:
    events = study.ledger.events
    pairs = (
        (events[run["ledger"]].path, run.path)
        for run_set in study.sets.values()
        for run in run_set.attempts
        if run_set.registered and run["ledger"] in events
    )
    return study.witness.order(study.name, pairs)


def disclosures(study: Study) -> Iterator[str]:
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
    registered = set(study.sets[CONFIRMATORY].planned())
    for run_set in study.sets.values():
        yield from set_disclosures(study, run_set)
        if not run_set.registered and (seen := registered & {run.key for run in run_set.attempts}):
            yield (
                f"the retrospective set {run_set.name} uses the same arms and {study.plan.unit_name}s as "
                f"{count(len(seen), 'confirmatory run')}."
            )


def set_disclosures(study: Study, run_set: RunSet) -> Iterator[str]:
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
