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
from ..storage.format import Code

if TYPE_CHECKING:  # a worker process needs no rules, and starts sooner without them
    from .study import Study

REMEMBERED_ABOVE = 10_000_000
"""Bytes."""
_OPENING = "(the input "


def sha256(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def digest(root: Path, paths: list[str]) -> str:
    """One digest for some files. If they are large or many, it is remembered until one is touched."""
    states = [(one.st_size, one.st_mtime_ns, one.st_ctime_ns) for one in (os.stat(root / p) for p in paths)]
    remembered = root / LOCAL / "inputs" / document_id([paths, states])
    with suppress(FileNotFoundError):
        return remembered.read_text()
    found = document_id({path: sha256(root / path) for path in paths})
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
    for pattern in study.plan.inputs:
        if paths := files_matching(study.root, pattern.removesuffix("/")):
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


def facts(study: Study, *, registered: bool) -> Code:
    """The inputs as part of a run's code. Each must be here and, for a registered run, as it was frozen."""
    found = {}
    for pattern in study.plan.inputs:
        if not (paths := files_matching(study.root, pattern.removesuffix("/"))):
            raise PreregError(f"{pattern} is listed under `inputs` but names no file. Fetch it first.")
        found[pattern] = digest(study.root, paths)
    frozen = _frozen(study) if registered else {}
    if other := [pattern for pattern, now in found.items() if frozen.get(pattern, now) != now]:
        raise PreregError(
            f"the input {listing(other)} is not as it was frozen. Restore it, or disclose the change with "
            f"`{study.command('amend')} --reason ...`. If the runs write there, first take it out of the "
            "plan's `inputs`."
        )
    return as_facts(found)


def as_facts(by_pattern: dict[str, str]) -> Code:
    return {name_of(pattern): found for pattern, found in by_pattern.items()}
