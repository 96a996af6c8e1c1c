"""The end of an attempt: what it gave, and whether it is a finished run."""

import glob
import pickle
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..errors import PreregError, count, listing, one_line
from ..paths import files_matching
from ..plan import commands
from ..plan.schema import REGISTERED, StudyPlan
from ..project.code import Used, not_code_hint
from ..project.inputs import sha256
from ..project.provenance import versions
from ..storage.runs import Failure
from ..storage.tables import Output, as_columns, encode
from .api import Failed, Run
from .folders import new_out_folder
from .messages import Attempt


def conclude(root: Path, plan: StudyPlan, run_set: str, attempt: Attempt, stop: Failure | None) -> None:
    """Decide whether an attempt is a finished run. Every attempt passes through here, however it was made.

    It comes with what went wrong in its own process, if anything did, and with the tables that it gave
    before any stop. How it exited after a stop says nothing.
    """
    miscounted = _miscounted(plan, attempt.tables) if plan.standing_of(run_set) in REGISTERED else []
    if stop:
        if attempt.failure is not stop:
            cause = "a stop signal reached it" if stop is Failure.STOPPED else "it was told that time was up"
            attempt.failure, attempt.reason = stop, f"{cause}, so it may have been cut short"
    elif changed := attempt.used.changed:
        attempt.failure = Failure.CODE_CHANGED
        attempt.reason = (
            f"{listing(changed)} was written to while it ran. If that was an edit, undo it, and the same "
            f"command goes on.{not_code_hint(root, plan, changed)}"
        )
    elif not attempt.failure and miscounted:
        attempt.failure, attempt.reason = Failure.MISCOUNTED, listing(miscounted)
    # A result that may have been seen stays with the failure, so that trying again cannot replace it unseen.
    # A log of steps is valid however early it ends, but a one-row table is a final result.
    if attempt.failure and all(plan.outputs[name].keys for name in attempt.tables):
        wanted = {name for name, spec in plan.outputs.items() if spec.values_of(attempt.key.arm)}
        if wanted - attempt.tables.keys() or miscounted:
            attempt.tables = {}


def _miscounted(plan: StudyPlan, tables: Mapping[str, Output]) -> list[str]:
    counts = {name: (table.summary["rows"], plan.outputs[name].rows) for name, table in tables.items()}
    return [
        f"the table {name} has {count(rows, 'row')}, where the plan has {planned}"
        for name, (rows, planned) in counts.items()
        if planned and rows != planned
    ]


def describe(error: BaseException) -> str:
    if isinstance(error, Failed | PreregError) and str(error):
        return one_line(str(error))
    if isinstance(error, SystemExit) and not error.code:
        return "it left by sys.exit, and so did not run to its end"
    return one_line(f"{type(error).__name__}: {error}" if str(error) else type(error).__name__)


def keep_outputs(run: Run, outputs: Any) -> str:
    """Save outputs that could not be stored, since they may have cost hours, and say where they are."""
    with suppress(Exception):
        content = pickle.dumps(outputs)
        (run.scratch / "outputs.pickle").write_bytes(content)
        return f" They are kept in {run.scratch / 'outputs.pickle'}."
    return ""


def _planned_part(plan: StudyPlan, arm: str, outputs: Any) -> tuple[Any, list[str]]:
    """Outputs less the tables and columns that the plan does not give the arm, and the names of those.

    Where something is missing too, the extra name may be a slip, so it stays for the error to point out.
    """
    tables = {name: spec for name, spec in plan.outputs.items() if spec.values_of(arm)}
    if not isinstance(outputs, Mapping) or tables.keys() - outputs.keys():
        return outputs, []
    kept, ignored = {}, [f"the table {name!r}" for name in outputs if name not in tables]
    for name, spec in tables.items():
        kept[name] = outputs[name]
        with suppress(PreregError):  # `encode` says what is wrong, and in which table
            columns, wanted = as_columns(outputs[name]), [*spec.keys, *spec.values_of(arm)]
            if columns.keys() >= set(wanted):
                kept[name] = {column: columns[column] for column in wanted}
                ignored += [
                    f"the column {column!r} of {name}"
                    for column, cells in columns.items()
                    if column not in wanted and any(cell is not None for cell in cells)
                ]
    return kept, ignored


def tables_seen(plan: StudyPlan, arm: str, outputs: Any, *, gaps: bool) -> dict[str, Output]:
    """Those tables that fit the plan, of what Python code gave for a failed attempt."""
    tables: dict[str, Output] = {}
    for name, spec in plan.outputs.items():
        with suppress(Exception):  # the outputs may be anything
            columns = as_columns(outputs[name])
            planned = {column: columns[column] for column in (*spec.keys, *spec.values_of(arm))}
            tables |= encode(plan, arm, {name: planned}, whole=False, gaps=gaps)
    return tables


def keep_artifacts(root: Path, base: Path, paths: list[str], out: Path) -> dict[str, str]:
    """The digests of the artifacts that a run left in `base`. They end up in `out`, where they stay."""
    digests = {}
    for path in paths:
        if base != out:
            (out / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(base / path, out / path)
        digests[(out / path).relative_to(root).as_posix()] = sha256(out / path)
    return digests


def _artifacts_in_scratch(plan: StudyPlan, run_set: str, run: Run) -> list[str]:
    values, paths = commands.values_of(plan, run_set, run.key), []
    for template in plan.artifacts:
        pattern = commands.fill(template.removesuffix("/"), lambda field: glob.escape(values[field]))
        if not (found := files_matching(run.scratch, pattern)):
            raise PreregError(f"it left no artifact {pattern} in `run.scratch`.")
        paths += found
    return paths


def attempt_from(
    root: Path, plan: StudyPlan, run_set: str, run: Run, outputs: Any, used: Used, *, gaps: bool = False
) -> Attempt:
    """`outputs` is what Python code gave for a run: its tables, or an exception."""
    attempt = Attempt(run.key, used, str(run.device), versions())
    if isinstance(outputs, BaseException):
        attempt.failure = Failure.GAVE_UP if isinstance(outputs, Failed) else Failure.CRASHED
        attempt.reason = describe(outputs)
        return attempt
    try:
        planned, ignored = _planned_part(plan, run.arm, outputs)
        attempt.tables = encode(plan, run.arm, planned, gaps=gaps)
        if plan.artifacts:
            paths = _artifacts_in_scratch(plan, run_set, run)
            attempt.out = out = new_out_folder(root, run.study, run_set, run.key)
            attempt.artifacts = keep_artifacts(root, run.scratch, paths, out)
    except Exception as error:  # whatever the outputs are, they may have cost hours
        attempt.failure = Failure.UNFIT
        attempt.reason = (
            f"its outputs do not fit the plan: {describe(error):.400}{keep_outputs(run, outputs)}"
        )
        attempt.tables = tables_seen(plan, run.arm, outputs, gaps=gaps)
        return attempt
    if ignored:
        attempt.notes.append(f"Ignored what the plan does not list: {listing(ignored)}.")
    return attempt
