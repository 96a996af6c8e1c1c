"""`prereg run`: makes the runs that a set lacks."""

import shutil
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from time import time

from ..errors import PreregError, count, listing
from ..paths import files_matching
from ..plan.commands import arguments_of
from ..plan.schema import CONFIRMATORY, REHEARSAL, Key
from ..plan.selection import select
from ..progress import Progress
from ..project import audit, trust
from ..project.project import Project
from ..project.provenance import maker_facts, stamp
from ..project.study import Study
from ..storage.format import Code
from ..storage.runsets import RunSet
from ..storage.tables import illegal_values
from . import command, lookup, unsaved
from .attempts import Attempts, planned_units
from .claims import Claims
from .folders import edited
from .messages import Advanced, Broken, Job, Message
from .pool import Pool
from .processes import allowed_cores
from .worker import edit_message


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
    if rehearsal.damage or any(
        run.manifest["plan"] != study.snapshot.digest
        or "code" not in run.manifest
        or edited(study.root, run.manifest["code"])
        or run.failed
        or illegal_values(study.plan, run.manifest["tables"])
        for run in rehearsal.attempts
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
    keys = plan.keys_of(run_set)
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
    only: Sequence[str] = (),
    index: int | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    minutes: float | None = None,
    progress: type[Progress] = Progress,
    say: Callable[[str], None] | None = None,
) -> Sweep:
    """`say` is given each note for the user at once. Without it, the notes are in the result."""
    deadline = None if minutes is None else time() + 60 * minutes
    study = Project(start).study(name)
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
        meter = held.enter_context(progress(f"{name}, {run_set}", result.wanted))
        making = _Making(study, run_set, result, meter, say or result.notes.append, alone=index is not None)
        job = Job(name, plan, run_set, deadline, list(study.snapshot.files), making.attempts.recipes)
        threads = None if jobs == 1 else max(1, allowed_cores() // jobs)
        pool = held.enter_context(Pool(study.root, job, jobs, threads))
        making.admit(pool, existing if index is None else lookup.sample_of(study, run_set))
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
        run_set: str,
        result: Sweep,
        meter: Progress,
        say: Callable[[str], None],
        *,
        alone: bool,
    ) -> None:
        self.study, self.result, self.meter, self.alone = study, result, meter, alone
        self.firsts = {key.arm: key for key in reversed(result.wanted)}
        stamps = {arm: stamp(study, run_set, arm) for arm in self.firsts}
        for arm, known in stamps.items():
            known["code"] = maker_facts(study.plan, arm)
        self.attempts = Attempts(study, run_set, stamps, say)
        self.latest: dict[str, Code] = {}
        """By arm: the files of its last run, or those known before its first."""
        self.known: Code = {}
        """Every file that this sweep's runs have had."""

    def admit(self, pool: Pool, existing: RunSet) -> None:
        self.latest = {arm: pool.code_before(key) for arm, key in self.firsts.items()}
        self.attempts.admit(existing, self.latest)
        for files in self.latest.values():
            self.known |= files
        with_commands = [arm for arm, key in self.firsts.items() if pool.has_command(key)]
        for note in command.notes_on(self.study.plan, self.attempts.run_set, with_commands):
            self.attempts.say(note)
        if with_commands and (unwatched := pool.commands.unwatched()):
            self.attempts.say(
                f"The command names {listing(unwatched)}, which git ignores or is outside the project, so an "
                "edit would go unseen. If the runs read it, list it under `inputs`."
            )

    def before(self, keys: list[Key], files: Code) -> None:
        others = {path: digest for code in self.latest.values() for path, digest in code.items()}
        changed = [path for path, digest in files.items() if self.known.get(path, digest) != digest]
        changed += edited(self.study.root, {path: others[path] for path in others.keys() - files.keys()})
        changed += [
            name
            for name, digest in self.attempts.inputs_now().items()
            if self.attempts.inputs[name] != digest
        ]
        if changed:
            raise PreregError(edit_message(changed))
        self.attempts.begin(keys, files, alone=self.alone)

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
                result.failed[message.key] = str(run.manifest["error"])
            self.latest[message.key.arm] = message.code
            self.known.update(message.code)
            self.meter.finish(message.key, message.device)

    def on_cluster(self, pool: Pool, address: str) -> None:
        from .cluster import on_cluster

        study, wanted = self.study, self.result.wanted
        paths = {*self.known, *study.snapshot.paths}
        paths.update(path for key in wanted if pool.has_command(key) for path in pool.commands.named_by(key))
        paths.update(path for pattern in study.plan.code for path in files_matching(study.root, pattern))
        if study.plan.runner:
            paths.update(study.runner_sources)

        def begin() -> None:
            for key in self.firsts.values():
                self.before([key], pool.code_before(key))

        on_cluster(address, pool, paths, wanted, begin, self.receive, self.meter.say)
