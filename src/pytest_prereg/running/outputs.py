"""Turns what a run gave, or the error that ended it, into an attempt that can be stored."""

import glob
import os
import pickle
import shutil
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..errors import PreregError, listing, one_line
from ..paths import files_matching
from ..plan import commands
from ..plan.schema import StudyPlan
from ..project.inputs import sha256
from ..project.provenance import versions
from ..storage.format import Code
from ..storage.tables import Output, as_columns, encode
from .api import Failed, Run
from .folders import new_out_folder
from .messages import Finished

MOST_ERROR_LENGTH = 700


def describe(error: BaseException) -> str:
    if isinstance(error, Failed | PreregError) and str(error):
        return one_line(str(error))
    if isinstance(error, SystemExit) and not error.code:
        return "it called sys.exit before it had returned its outputs"
    return one_line(f"{type(error).__name__}: {error}" if str(error) else type(error).__name__)


def portable(root: Path, text: str) -> str:
    """An error's text as it is stored for good, and published: short, and with no path of this machine."""
    text = text.replace(sys.executable, "python").replace(f"{root}{os.sep}", "").replace(str(root), ".")
    if len(home := os.path.expanduser("~")) > 1:
        text = text.replace(f"{home}{os.sep}", f"~{os.sep}")
    return text[:MOST_ERROR_LENGTH]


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


def if_a_result(plan: StudyPlan, arm: str, tables: dict[str, Output]) -> dict[str, Output]:
    """A failed attempt's tables, if they show a result, so that trying again cannot replace it unseen."""
    whole = all(name in tables for name, spec in plan.outputs.items() if spec.values_of(arm))
    # A log of steps is valid however early it ends, but a one-row table is a final result.
    return tables if whole or any(not plan.outputs[name].keys for name in tables) else {}


def tables_seen(plan: StudyPlan, arm: str, outputs: Any, *, gaps: bool) -> dict[str, Output]:
    """The tables that are to be stored with a failed attempt, from what Python code gave for it."""
    tables: dict[str, Output] = {}
    for name, spec in plan.outputs.items():
        with suppress(Exception):  # the outputs may be anything
            columns = as_columns(outputs[name])
            planned = {column: columns[column] for column in (*spec.keys, *spec.values_of(arm))}
            tables |= encode(plan, arm, {name: planned}, whole=False, gaps=gaps)
    return if_a_result(plan, arm, tables)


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


def finish(
    root: Path, plan: StudyPlan, run_set: str, run: Run, outputs: Any, code: Code, *, gaps: bool = False
) -> Finished:
    """`outputs` is what Python code gave for a run: its tables, or an exception."""
    finished = Finished(run.key, code, str(run.device), versions())
    if isinstance(outputs, BaseException):
        finished.error, finished.crashed = describe(outputs), not isinstance(outputs, Failed)
        return finished
    try:
        planned, ignored = _planned_part(plan, run.arm, outputs)
        tables = encode(plan, run.arm, planned, gaps=gaps)
        if plan.artifacts:
            paths = _artifacts_in_scratch(plan, run_set, run)
            finished.out = out = new_out_folder(root, run.study, run_set, run.key)
            finished.artifacts = keep_artifacts(root, run.scratch, paths, out)
    except Exception as error:  # whatever the outputs are, they may have cost hours
        finished.error = (
            f"its outputs do not fit the plan: {describe(error):.400}{keep_outputs(run, outputs)}"
        )
        finished.crashed = True
        finished.tables = tables_seen(plan, run.arm, outputs, gaps=gaps)
        return finished
    finished.tables = tables
    if ignored:
        finished.notes.append(f"Ignored what the plan does not list: {listing(ignored)}.")
    return finished
