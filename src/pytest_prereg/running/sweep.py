"""Makes the runs that a set lacks."""

import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from time import time

from ..errors import PreregError
from ..files import digest_bytes, document_id
from ..plan.schema import REHEARSAL, Key
from ..plan.selection import select
from ..progress import Progress
from ..project import audit, trust
from ..project.project import Project, locked
from ..project.study import Study
from ..storage.tables import illegal_values
from . import pools
from .attempts import Attempts, planned_units
from .worker import Broken, Finished, Job, Message, load_runner, work


@dataclass
class Sweep:
    """What came of one `prereg run`."""

    wanted: list[Key]
    stored: set[Key] = field(default_factory=set)
    failed: dict[Key, str] = field(default_factory=dict)
    broken: list[str] = field(default_factory=list)


def _clear_stale_rehearsal(study: Study) -> None:
    rehearsal, now = study.run_set(REHEARSAL), (study.snapshot.digest, study.runner_digest)
    if rehearsal.damage or any(
        (run.manifest["plan"], run.manifest["runner"]) != now
        or run.failed
        or illegal_values(study.plan, run.manifest["tables"])
        for run in rehearsal.attempts
    ):
        shutil.rmtree(study.root / study.folder_of(REHEARSAL))


def sweep(
    start: Path | str,
    name: str,
    run_set: str,
    *,
    only: Sequence[str] = (),
    jobs: int = 1,
    scheduler: str | None = None,
    minutes: float | None = None,
    progress: type[Progress] = Progress,
) -> Sweep:
    deadline = None if minutes is None else time() + 60 * minutes
    study = Project(start).study(name)
    plan = study.plan
    if plan.runner is None:
        raise PreregError(
            f"{name} has no `runner`. Name one in the plan, or use `start_run` in your own loop."
        )
    planned_units(study, run_set)
    chosen = set(select(plan, plan.keys_of(run_set), only, f"the set {run_set}"))
    arms = sorted({key.arm for key in chosen})
    runner = study.runner_digest
    files = {
        path: (study.root / path).read_bytes() for path in (*study.runner_sources, *study.snapshot.files)
    }
    with ExitStack() as held:
        for arm in arms:  # other commands may make other arms meanwhile
            held.enter_context(locked(study.root, f"run-{document_id([name, run_set, arm])}", wait=0))
        if run_set == REHEARSAL:
            _clear_stale_rehearsal(study)
        existing = study.run_set(run_set)
        if run_set != REHEARSAL:
            trust.require("run" if existing.registered else "run a pilot", audit.faults_of(study, existing))
        result = Sweep([key for key in existing.missing if key in chosen])
        if not result.wanted:
            return result

        packed = getattr(load_runner(study.root, plan.runner), "takes_a_pack", False)
        attempts = Attempts(study, run_set, runner)
        if run_set != REHEARSAL:
            attempts.require_same_code(existing)
        attempts.begin(result.wanted)
        job = Job(
            name,
            plan,
            run_set,
            {key: attempts.scratch(key) for key in result.wanted},
            deadline,
            {path: digest_bytes(content) for path, content in files.items()},
        )
        meter = held.enter_context(progress(f"{name}, {run_set}", result.wanted))
        for note in attempts.notes:
            meter.say(note)

        def receive(message: Message) -> None:
            if isinstance(message, Broken):
                result.broken.append(message.reason)
            elif not isinstance(message, Finished):
                meter.update(message.shares, message.device)
            # A piece that lost its worker is done again in full: the first result of each run stands.
            elif message.key not in result.stored and message.key not in result.failed:
                run = attempts.store(message)
                if message.error is None or (run.given_up and plan.divergence_rule is not None):
                    result.stored.add(message.key)
                else:
                    result.failed[message.key] = message.error
                meter.finish(message.key, message.device)

        if scheduler:
            files |= {path: (study.root / path).read_bytes() for path in study.snapshot.sources}
            pools.on_cluster(files, job, receive, scheduler, packed=packed)
        elif jobs > 1:
            pools.on_processes(study.root, job, receive, jobs, packed=packed)
        else:
            work(study.root, job, receive)
    return result
