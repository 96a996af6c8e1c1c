"""`prereg run`: makes the runs that a set lacks."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from time import monotonic, time
from typing import Any

from ..errors import PreregError, count, listing
from ..plan.commands import arguments_of
from ..plan.schema import CONFIRMATORY, REHEARSAL, Key
from ..plan.selection import select
from ..progress import Progress
from ..project import audit, candidates, code
from ..project.project import Project
from ..project.provenance import maker_facts, stamp
from ..project.study import Study
from . import unsaved
from .claims import Claims
from .pool import Pool, open_pool
from .recording import Recorder, checked_runs, planned_units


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
    is_stale = any(run.failed or run.manifest["plan"] != study.snapshot.digest for run in rehearsal.attempts)
    has_other_code = code.differences(rehearsal.counted, code.on_disk(study, rehearsal))
    if is_stale or has_other_code or any(audit.run_faults(study, rehearsal)):
        shutil.rmtree(study.root / study.folder_of(REHEARSAL))


def _chosen(result: Sweep, run_set: str, only: Sequence[str], index: int | None) -> list[Key]:
    """The runs that were asked for and may be made now. `result` is told why others may not."""
    study, plan = result.study, result.study.plan
    if not plan.makes_its_runs:
        raise PreregError(
            f"{study.name} has no `runner` and no `command`. Name one in the plan, or use `start_run` in "
            "your own loop."
        )
    planned_units(study, run_set)
    keys = plan.keys_run_in(run_set)
    if only:
        keys = select(plan, keys, only, f"the set {run_set}")
    if index is not None:
        if not 0 <= index < len(keys):
            raise PreregError(f"--index is {index}, and the runs of {run_set} go from 0 to {len(keys) - 1}.")
        keys = [keys[index]]
    arms = dict.fromkeys(key.arm for key in keys)
    if left_out := [arm for arm in arms if not plan.runner and not arguments_of(plan, arm)]:
        result.notes.append(f"The plan has no command for {listing(left_out)}: use `start_run` for those.")
        keys = [key for key in keys if key.arm not in left_out]
    if run_set == CONFIRMATORY and (schedule := study.schedule):
        # An arm that is named is run though no entry needs it, as far as the present look allows.
        keys = list(filter(schedule.allows if only else schedule.wants, keys))
        if index is not None and not keys:
            result.ahead = True
            result.notes.append(
                "That run is not due: it belongs to a later look, or its entries are settled."
            )
    return keys


def sweep(
    start: Path | str,
    name: str,
    run_set: str,
    *,
    candidate: candidates.Candidate | None = None,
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
    result = Sweep(study)
    if not (chosen := _chosen(result, run_set, only, index)):
        return result
    # The set is read once its runs are claimed, so that none can be finished by another in between.
    with Claims(study, run_set).hold(chosen) as claimed:
        if run_set == REHEARSAL and index is None and len(claimed) == len(chosen):
            _clear_stale_rehearsal(study)
        result.stored.update(unsaved.store_kept(study, run_set, set(claimed)))
        if run_set in study.candidates:
            candidates.require_comparable(study, run_set)
        existing = checked_runs(study, run_set, None if index is None else chosen[0])
        # A run that crashes every time must not keep the others from ever being tried.
        failed = {run.key for run in existing.attempts if run.failed}
        result.wanted = sorted((key for key in claimed if key not in existing.runs), key=failed.__contains__)
        if busy := set(chosen) - set(claimed) - existing.runs.keys():
            result.notes.append(f"Left {count(len(busy), 'run')} to another process, which has claimed them.")
        if not result.wanted or (deadline is not None and time() >= deadline):
            return result
        if announce:
            announce(study)
        stamps = {arm: stamp(study, run_set, arm) for arm in {key.arm for key in result.wanted}}
        for arm, known in stamps.items():  # the files are left to the watch
            known["code"] = maker_facts(study.plan, arm)
        whole = existing if index is None else None
        recorder = Recorder(study, run_set, stamps, say or result.notes.append, whole, deadline)
        with (
            progress(f"{name}, {run_set}", result.wanted) as meter,
            open_pool(recorder.job, recorder, meter, jobs) as pool,
        ):
            _admit(pool, recorder, result.wanted)
            if scheduler:
                from .cluster import on_cluster

                sources = [*study.snapshot.paths, *(study.runner_sources if study.plan.runner else ())]
                on_cluster(scheduler, pool, result.wanted, sources)
            else:
                pool.make(result.wanted)
    result.stored |= recorder.finished
    result.failed, result.broken = recorder.failed, pool.broken
    return result


def _admit(pool: Pool, recorder: Recorder, keys: list[Key]) -> None:
    """Refuse all the runs if any arm's code differs, and say what may not be as the user meant it."""
    coming = pool.used_before(keys)
    for key, used in coming.items():
        recorder.admit(key.arm, used)
    if arms := [key.arm for key in coming if pool.has_command(key)]:
        for note in pool.commands.notes_on(arms):
            recorder.say(note)
    if any(used.presumes for used in coming.values()) and not pool.job.plan.code:
        recorder.say(
            "The plan has no `code`, so every file that git does not ignore counts as code: edit none until "
            "the set is complete."
        )


def sweep_candidate(
    start: Path | str,
    name: str,
    candidate: str,
    *,
    texts: Mapping[str, str],
    minutes: float | None,
    make: Callable[..., Sweep] = sweep,
    **options: Any,
) -> Sweep:
    """`texts` are the values of `--set`. With `only` or an `index`, the other arms are left as they are."""
    began, study = monotonic(), Project(start).study(name)
    study.add_candidate(proposed := candidates.proposed(study, candidate, texts))
    candidates.require_comparable(study, candidate)
    if study.sets[CONFIRMATORY].missing and not options.get("only") and options.get("index") is None:
        others = make(start, name, CONFIRMATORY, minutes=minutes, **options)
        if others.failed or others.broken:  # the candidate's own runs would very likely fail too
            return others
    left = None if minutes is None else max(0.0, minutes - (monotonic() - began) / 60)
    return make(start, name, candidate, candidate=proposed, minutes=left, **options)
