"""`prereg run`: makes the runs that a set lacks."""

import shutil
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from time import time

from ..errors import PreregError, count, listing
from ..plan.commands import arguments_of
from ..plan.schema import CONFIRMATORY, REHEARSAL, Key
from ..plan.selection import select
from ..progress import Progress
from ..project import audit, code, trust
from ..project.candidates import Candidate, require_comparable
from ..project.code import Used
from ..project.project import Project
from ..project.provenance import maker_facts, stamp
from ..project.study import Study
from ..storage.runsets import RunSet
from ..storage.tables import illegal_values
from . import command, lookup, unsaved
from .attempts import Attempts, planned_units
from .claims import Claims
from .messages import Advanced, Broken, Job, Message
from .pool import Pool


@dataclass
class Sweep:
    """What came of one `prereg run`."""

    study: Study
    wanted: list[Key] = field(default_factory=list)
    stored: set[Key] = field(default_factory=set)
    failed: dict[Key, str] = field(default_factory=dict)
    broken: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    ahead: bool = False
    """Whether the one run that was asked for belongs to a look that has not come."""


def _clear_stale_rehearsal(study: Study) -> None:
    rehearsal = study.run_set(REHEARSAL)
    is_edited = code.differences(rehearsal.counted, code.on_disk(study, rehearsal))
    if (
        rehearsal.damage
        or is_edited
        or any(
            run.manifest["plan"] != study.snapshot.digest
            or "code" not in run.manifest
            or run.manifest["settings"] != study.plan.settings_of(REHEARSAL, run.key.arm)
            or run.failed
            or illegal_values(study.plan, run.manifest["tables"])
            for run in rehearsal.attempts
        )
    ):
        shutil.rmtree(study.root / study.folder_of(REHEARSAL))


def _chosen(study: Study, run_set: str, only: Sequence[str], index: int | None) -> list[Key]:
    plan = study.plan
    if not plan.makes_its_runs:
        raise PreregError(
            f"{study.name} has no `runner` and no `command`. Name one in the plan, or use `start_run` in "
            "your own loop."
        )
    planned_units(study, run_set)
    keys = plan.keys_run_in(run_set)
    if only:
        keys = select(plan, keys, only, f"the set {run_set}")
    if index is None:
        return keys
    if not 0 <= index < len(keys):
        raise PreregError(f"--index is {index}, and the runs of {run_set} go from 0 to {len(keys) - 1}.")
    return [keys[index]]


def existing_runs(study: Study, run_set: str, key: Key | None) -> RunSet:
    """The set, checked. For one run, only what bears on it is read, so that an array job starts quickly."""
    existing = lookup.attempts_at(study, run_set, key) if key else study.run_set(run_set)
    if run_set != REHEARSAL:
        faults = audit.faults_of_one_run(study, existing) if key else audit.faults_of(study, existing)
        trust.require("run" if existing.registered else "run a pilot", faults)
    return existing


def sweep(
    start: Path | str,
    name: str,
    run_set: str,
    *,
    candidate: Candidate | None = None,
    only: Sequence[str] = (),
    index: int | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    minutes: float | None = None,
    progress: type[Progress] = Progress,
    say: Callable[[str], None] | None = None,
    announce: Callable[[Study], None] | None = None,
) -> Sweep:
    """`say` is given each note for the user at once. Without it, the notes are in the result.

    `announce` is called before the first run, if there is one to make.
    """
    deadline = None if minutes is None else time() + 60 * minutes
    study = Project(start).study(name)
    if candidate:
        study.add_candidate(candidate)
    if run_set in study.candidates:
        require_comparable(study, run_set)
    plan, result = study.plan, Sweep(study)
    chosen = _chosen(study, run_set, only, index)
    unmade = [arm for arm in plan.arms if not plan.runner and not arguments_of(plan, arm)]
    if left_out := [arm for arm in unmade if any(key.arm == arm for key in chosen)]:
        result.notes.append(f"The plan has no command for {listing(left_out)}: use `start_run` for those.")
        chosen = [key for key in chosen if key.arm not in unmade]
    if run_set == CONFIRMATORY and (schedule := study.schedule):
        # An arm that is named is run though no entry needs it, as far as the present look allows.
        chosen = list(filter(schedule.allows if only else schedule.wants, chosen))
        if index is not None and not chosen:
            result.ahead = True
            result.notes.append(
                "That run is not due: it belongs to a later look, or its entries are settled."
            )
    if not chosen:
        return result
    with ExitStack() as held:
        # The set is read once its runs are claimed, so that none can be finished by another in between.
        claimed = held.enter_context(Claims(study.root, name, run_set).hold(chosen))
        if run_set == REHEARSAL and index is None and len(claimed) == len(chosen):
            _clear_stale_rehearsal(study)
        result.stored.update(unsaved.store_kept(study, run_set, set(claimed)))
        existing = existing_runs(study, run_set, None if index is None else chosen[0])
        # A run that crashes every time must not keep the others from ever being tried.
        failed = {run.key for run in existing.attempts if run.failed}
        result.wanted = sorted((key for key in claimed if key not in existing.runs), key=failed.__contains__)
        if busy := set(chosen) - set(claimed) - existing.runs.keys():
            result.notes.append(f"Left {count(len(busy), 'run')} to another process, which has claimed them.")
        if not result.wanted or (deadline is not None and time() >= deadline):
            return result
        if announce:
            announce(study)
        meter = held.enter_context(progress(f"{name}, {run_set}", result.wanted))
        earlier = existing if index is None else lookup.sample_of(study, run_set)
        making = _Making(study, earlier, result, meter, say or result.notes.append, alone=index is not None)
        job = Job(name, plan, run_set, deadline, making.attempts.code.scope, making.attempts.recipes)
        pool = held.enter_context(Pool(study.root, job, jobs))
        making.admit(pool)
        if scheduler:
            making.on_cluster(pool, scheduler)
        else:
            pool.make(result.wanted, making.before, making.receive)
    return result


class _Making:
    """The part of a sweep that stands between its pool and the record."""

    def __init__(
        self,
        study: Study,
        earlier: RunSet,
        result: Sweep,
        meter: Progress,
        say: Callable[[str], None],
        *,
        alone: bool,
    ) -> None:
        self.study, self.result, self.meter, self.alone = study, result, meter, alone
        self.firsts = {key.arm: key for key in reversed(result.wanted)}
        stamps = {arm: stamp(study, earlier.name, arm) for arm in self.firsts}
        for arm, known in stamps.items():
            known["code"] = maker_facts(study.plan, arm)
        self.attempts = Attempts(study, earlier, stamps, say)

    def admit(self, pool: Pool) -> None:
        """Refuse the whole sweep if any arm's code differs, and say what may not be as the user meant it."""
        coming = {arm: pool.used_before(key) for arm, key in self.firsts.items()}
        for arm, used in coming.items():
            self.attempts.admit(arm, used)
        with_commands = [arm for arm, key in self.firsts.items() if pool.has_command(key)]
        for note in command.notes_on(self.study.plan, self.attempts.run_set, with_commands):
            self.attempts.say(note)
        if any(used.presumes for used in coming.values()) and not self.study.plan.code:
            self.attempts.say(
                "The plan has no `code`, so every file that git does not ignore counts as code: edit none "
                "until the set is complete."
            )
        if with_commands and (unwatched := pool.commands.unwatched()):
            self.attempts.say(
                f"The command names {listing(unwatched)}, which git ignores or is outside the project, so an "
                "edit would go unseen. If the runs read it, list it under `inputs`."
            )

    def before(self, keys: list[Key], used: Used) -> None:
        if self.attempts.inputs_now() != self.attempts.inputs:
            raise PreregError("an input was changed while the runs were being made. Restore it, and go on.")
        self.attempts.begin(keys, used, alone=self.alone)

    def receive(self, message: Message) -> None:
        result = self.result
        if isinstance(message, Broken):
            if message.reason:
                result.broken.append(message.reason)
        elif isinstance(message, Advanced):
            self.meter.update(message.shares, message.device)
        # A cluster's worker may die between sending a run and noting it. The first result stands.
        elif message.key not in result.stored and message.key not in result.failed:
            run = self.attempts.store(message)
            if not run.failed or (run.given_up and self.study.plan.divergence_rule is not None):
                result.stored.add(message.key)
            else:
                result.failed[message.key] = message.reason
            self.meter.finish(message.key, message.device)
            self.attempts.code.after(run, message.used)

    def on_cluster(self, pool: Pool, address: str) -> None:
        from .cluster import on_cluster

        study, wanted = self.study, self.result.wanted
        coming = {key: pool.used_before(key) for key in self.firsts.values()}
        paths = {*study.snapshot.paths, *(path for used in coming.values() for path in used.code)}
        paths.update(path for key in wanted if pool.has_command(key) for path in pool.commands.named_by(key))
        if any(used.presumes for used in coming.values()):
            paths.update(pool.job.scope.presumed)
        if study.plan.runner:
            paths.update(study.runner_sources)

        def begin() -> None:
            for key, used in coming.items():
                self.before([key], used)

        on_cluster(address, pool, paths, wanted, begin, self.receive, self.meter.say)
