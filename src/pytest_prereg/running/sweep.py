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
from ..progress import Meter
from ..project import audit
from ..project.project import Project, locked
from ..project.study import Study, refuse_on
from ..rules.arrays import require_arm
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
    reader, now = study.read(REHEARSAL), (study.snapshot.digest, study.runner_digest)
    if reader.faults or any(
        (run["plan"], run["runner"]) != now or run.failed or illegal_values(study.plan, run["tables"])
        for run in reader.runs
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
) -> Sweep:
    deadline = None if minutes is None else time() + 60 * minutes
    study = Project(start).study(name)
    plan = study.plan
    if plan.runner is None:
        raise PreregError(
            f"{name} has no `runner`. Name one in the plan, or use `start_run` in your own loop."
        )
    units = planned_units(study, run_set)
    for arm in only:
        require_arm(units, arm, f"the set {run_set}")
    arms = [arm for arm in units if not only or arm in only]
    runner = study.runner_digest
    files = {
        path: (study.root / path).read_bytes() for path in (*study.runner_sources, *study.snapshot.files)
    }
    with ExitStack() as held:
        for arm in arms:  # other commands may make other arms meanwhile
            held.enter_context(locked(study.root, f"run-{document_id([name, run_set, arm])}", wait=0))
        if run_set == REHEARSAL:
            _clear_stale_rehearsal(study)
        else:
            refuse_on(audit.record_faults(study))
        existing = study.run_set(run_set)
        if existing.registered:
            refuse_on(audit.plan_faults(study) + list(audit.run_faults(study, existing)))
        result = Sweep([key for key in existing.missing if key[0] in arms])
        if not result.wanted:
            return result

        packed = getattr(load_runner(study.root, plan.runner), "takes_a_pack", False)
        attempts = Attempts(study, run_set, runner)
        attempts.begin(result.wanted)
        job = Job(
            name,
            plan,
            run_set,
            {key: attempts.scratch(key) for key in result.wanted},
            deadline,
            {path: digest_bytes(content) for path, content in files.items()},
        )
        meter = held.enter_context(Meter(f"{name}, {run_set}", result.wanted))
        if {run["runner"] for run in existing.standing_runs} - {runner, None}:
            meter.say("Warning: the runner has changed since this set's earlier runs.")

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
