"""The digests of a study's `inputs`: data that runs read, and that need not be committed."""

from __future__ import annotations

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import PreregError, listing
from ..files import document_id, staged, untracked_folder
from ..paths import LOCAL, files_matching
from ..storage.format import Code

if TYPE_CHECKING:  # a worker process needs no rules, and starts sooner without them
    from .study import Study


def sha256(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def _digest(root: Path, paths: list[str]) -> str:
    """One digest for some files. It is remembered until one is touched, since they may be very large."""
    states = ((root / path).stat() for path in paths)
    state = document_id([paths, [(one.st_size, one.st_mtime_ns, one.st_ctime_ns) for one in states]])
    remembered = root / LOCAL / "inputs" / state
    with suppress(FileNotFoundError):
        return remembered.read_text()
    digest = document_id({path: sha256(root / path) for path in paths})
    with staged(remembered, within=untracked_folder(root / LOCAL)) as stage:
        stage.write_text(digest)
    return digest


def digests(study: Study) -> dict[str, str]:
    """By pattern, for a freeze or an amendment. One that is not on this machine keeps the digest it had."""
    found = {}
    for pattern in study.plan.inputs:
        if paths := files_matching(study.root, pattern.removesuffix("/")):
            found[pattern] = _digest(study.root, paths)
        elif pattern in _frozen(study):
            found[pattern] = _frozen(study)[pattern]
    return found


def _frozen(study: Study) -> dict[str, str]:
    return study.ledger.current.body.get("inputs", {}) if study.ledger.current else {}


def changed(study: Study) -> list[str]:
    """The inputs that differ from those of the freeze, or of the last amendment."""
    frozen = _frozen(study)
    return [pattern for pattern, digest in digests(study).items() if frozen.get(pattern, digest) != digest]


def facts(study: Study, *, registered: bool) -> Code:
    """The inputs as part of a run's code. Each must be here and, for a registered run, as it was frozen."""
    found = {}
    for pattern in study.plan.inputs:
        if not (paths := files_matching(study.root, pattern.removesuffix("/"))):
            raise PreregError(f"{pattern} is listed under `inputs` but names no file. Fetch it first.")
        found[pattern] = _digest(study.root, paths)
    frozen = _frozen(study) if registered else {}
    if other := [pattern for pattern, digest in found.items() if frozen.get(pattern, digest) != digest]:
        raise PreregError(
            f"the input {listing(other)} is not as it was frozen. Restore it, or disclose the change with "
            f"`{study.command('amend')} --reason ...`."
        )
    return as_facts(found)


def as_facts(by_pattern: dict[str, str]) -> Code:
    return {f"(the input {pattern})": digest for pattern, digest in by_pattern.items()}
