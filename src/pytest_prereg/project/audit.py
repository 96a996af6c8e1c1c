"""Checks that a study's ledger, plan and runs still agree."""

from __future__ import annotations

import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from ..errors import PreregError, listing
from ..plan.schema import CONFIRMATORY, REGISTERED, REHEARSAL, RETROSPECTIVE, Key
from ..storage.runs import StoredRun
from ..storage.runsets import RunSet
from ..storage.snapshot import data_changes
from ..storage.tables import illegal_values

if TYPE_CHECKING:
    from .study import Study

MOST_FAULTS = 20
MOST_IDS = 200


def shortened(faults: list[str]) -> list[str]:
    more = len(faults) - MOST_FAULTS
    return faults[:MOST_FAULTS] + [f"... and {more} more."] * (more > 0)


def record_faults(study: Study) -> list[str]:
    """Damage to what is on record. Only restoring files mends it, so no command writes past it."""
    study.witness.read_ahead()
    ledger, readers = study.ledger, study.readers.values()
    faults = ledger.faults + [fault for reader in readers for fault in reader.faults]
    ids = {path.rpartition("/")[2] for reader in readers for path in reader.paths}
    events = {file.name for file in (study.root / ledger.folder).glob("*")}
    if removed := study.witness.removed(study.name, ids | events):
        return faults + removed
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
        " With `--dry-run`, that says what it would cost."
    ]


def set_faults(study: Study) -> list[str]:
    return [fault for run_set in study.sets.values() for fault in run_faults(study, run_set)]


def run_faults(study: Study, run_set: RunSet) -> Iterator[str]:
    """What a retraction mends: runs that the plan does not describe, or that no verdict can rest on."""
    plan = study.plan
    planned = set(run_set.planned())
    seen: set[Key] = set()
    settings = {arm: plan.settings_of(run_set.name, arm) for arm in plan.arms}
    problems: dict[str, list[StoredRun]] = defaultdict(list)
    for run in sorted(run_set.standing_runs, key=lambda run: run["stored"]):
        problem = None
        if run.key not in planned:
            problem = "not in the plan"
        elif run.key in seen:
            problem = "there twice"
        elif plan.divergence_rule is None and (illegal := illegal_values(plan, run["tables"])):
            problem = f"{listing(illegal)}, which the plan neither allows nor excludes (`diverged: true`)"
        elif run["standing"] != run_set.standing:
            problem = f"made as {run['standing']}, and the plan now has the set as {run_set.standing}"
        elif run_set.registered and not run["ledger"]:
            problem = "not made under a frozen plan"
        elif run_set.standing != RETROSPECTIVE and run["settings"] != settings[run["arm"]]:
            changes = listing(data_changes(run["settings"], settings[run["arm"]], ""), 3)
            problem = f"made with other settings than the plan has now ({changes})"
        seen.add(run.key)
        if problem:
            problems[problem].append(run)
    retract = f"prereg retract {study.name}" + f" --runs {run_set.name}" * (run_set.name != CONFIRMATORY)
    for problem, runs in problems.items():
        way_out = f"To set that aside: `{retract} {_selecting(run_set, runs)} --reason ...`"
        if run_set.name == REHEARSAL:
            way_out = f"Run `prereg run {study.name} --rehearse` again"
        yield f"{run_set.name}: {listing(plan.name_of(*run.key) for run in runs)}: {problem}. {way_out}."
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


def _selecting(run_set: RunSet, runs: list[StoredRun]) -> str:
    """The options of `prereg retract` that pick these runs."""
    arms = {run["arm"] for run in runs}
    if len(runs) == sum(run["arm"] in arms for run in run_set.standing_runs):
        return shlex.join(["--only", *sorted(arms)])
    return " ".join(f"--id {run.id}" for run in runs[:MOST_IDS])


def foreseen(study: Study, name: str, made: Iterable[tuple[Key, Any]]) -> list[str]:
    """A fault if runs of an unregistered set, each a key and its settings, are also registered ones."""
    plan = study.plan
    registered = {
        key
        for own in (CONFIRMATORY, *plan.sets)
        if plan.standing_of(own) in REGISTERED
        for key in plan.keys_of(own)
    }
    settings = {arm: plan.settings_of(CONFIRMATORY, arm) for arm in plan.arms}
    same = [plan.name_of(*key) for key, given in made if key in registered and given == settings[key[0]]]
    return [
        f"the set {name} has the very runs that are registered ({listing(dict.fromkeys(same), 3)}), "
        f"so these could confirm nothing. Give one of the two other {plan.unit_name}s."
    ] * bool(same)


def unaccepted_runners(study: Study, run_set: RunSet) -> dict[str, list[StoredRun]]:
    """A set's runs by their runner, oldest first, if there are several and no amendment accepts them."""
    runners: dict[str, list[StoredRun]] = defaultdict(list)
    for run in sorted(run_set.standing_runs, key=lambda run: run["stored"]):
        if run["runner"]:
            runners[run["runner"]].append(run)
    accepted = (set(event["runners"].get(run_set.name, ())) for event in study.ledger.of_kind("amend"))
    return runners if len(runners) > 1 and not any(runners.keys() <= both for both in accepted) else {}
