"""The digests of a study's `inputs`: data that runs read, and that need not be committed."""

from __future__ import annotations

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import PreregError, listing
from ..files import document_id, staged, untracked_folder
from ..paths import LOCAL, files_matching
from ..plan.gate import fixed_inputs, own_inputs
from ..plan.schema import CONFIRMATORY, StudyPlan
from ..storage.format import Code

if TYPE_CHECKING:  # a worker process needs no rules, and starts sooner without them
    from .study import Study

REMEMBERED_ABOVE = 10_000_000
"""Bytes."""
_OPENING, _OWN = "(the input ", "(the candidate's input "


def sha256(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def digest(root: Path, paths: list[str], *, named: bool = True) -> str:
    """One digest for some files and, if `named`, their paths.

    If they are large or many, it is remembered until one is touched.
    """
    states = [(one.st_size, one.st_mtime_ns, one.st_ctime_ns) for one in (os.stat(root / p) for p in paths)]
    remembered = root / LOCAL / "inputs" / document_id([paths, states, named])
    with suppress(FileNotFoundError):
        return remembered.read_text()
    by_path = {path: sha256(root / path) for path in paths}
    found = document_id(by_path if named else sorted(by_path.values()))
    if len(paths) > 1 or states[0][0] > REMEMBERED_ABOVE:
        with staged(remembered, within=untracked_folder(root / LOCAL)) as stage:
            stage.write_text(found)
    return found


def name_of(path: str) -> str:
    """What a run's code calls an input: one that the plan names, or an ignored file that the run read."""
    return f"{_OPENING}{path})"


def path_in(name: str) -> str | None:
    """The path or pattern, if a part of a run's code is an input."""
    return name[len(_OPENING) : -1] if name.startswith(_OPENING) else None


def digests(study: Study) -> dict[str, str]:
    """By pattern, for a freeze or an amendment. One that is not on this machine keeps the digest it had."""
    found = {}
    for pattern in fixed_inputs(study.plan):
        if paths := files_matching(study.root, pattern):
            found[pattern] = digest(study.root, paths)
        elif pattern in _frozen(study):
            found[pattern] = _frozen(study)[pattern]
    return found


def _frozen(study: Study) -> dict[str, str]:
    return study.ledger.current.body.get("inputs", {}) if study.ledger.current else {}


def changed(study: Study) -> list[str]:
    """The inputs that differ from those of the freeze, or of the last amendment."""
    frozen = _frozen(study)
    return [pattern for pattern, now in digests(study).items() if frozen.get(pattern, now) != now]


def facts(study: Study, run_set: str = CONFIRMATORY, *, registered: bool) -> Code:
    """The inputs as part of a run's code. Each must be here and, for a registered run, as it was frozen."""
    root, plan = study.root, study.plan
    found = {pattern: digest(root, _required(root, pattern)) for pattern in fixed_inputs(plan, run_set)}
    frozen = _frozen(study) if registered else {}
    if other := [pattern for pattern, now in found.items() if frozen.get(pattern, now) != now]:
        raise PreregError(
            f"the input {listing(other)} is not as it was frozen. Restore it, or disclose the change with "
            f"`{study.command('amend')} --reason ...`. If the runs write there, first take it out of the "
            "plan's `inputs`."
        )
    return as_facts(found) | own_facts(root, plan, run_set)


def _required(root: Path, pattern: str) -> list[str]:
    if not (paths := files_matching(root, pattern)):
        raise PreregError(f"{pattern} is listed under `inputs` but names no file. Fetch it first.")
    return paths


def own_facts(root: Path, plan: StudyPlan, run_set: str) -> Code:
    """A candidate's own inputs. They go by their content alone, so that a copy is the same input."""
    return {
        f"{_OWN}{template})": digest(root, _required(root, pattern), named=False)
        for template, pattern in own_inputs(plan, run_set).items()
    }


def own_among(code: Code) -> Code:
    return {name: found for name, found in code.items() if name.startswith(_OWN)}


def as_facts(by_pattern: dict[str, str]) -> Code:
    return {name_of(pattern): found for pattern, found in by_pattern.items()}
