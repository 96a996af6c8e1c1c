"""Digests, and writes that a kill cannot leave half done."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from .errors import PreregError
from .paths import ID_LENGTH, PLAN_FILE, RECORD, find_root


def digest_bytes(content: bytes) -> str:
    """SHA-256, with CRLF read as LF in text. As for git, text is whatever holds no NUL."""
    if b"\0" not in content:
        content = content.replace(b"\r\n", b"\n")
    return hashlib.sha256(content).hexdigest()


_compact = json.JSONEncoder(sort_keys=True, separators=(",", ":"), allow_nan=False).encode


def canonical(document: Any) -> bytes:
    """A JSON document in the one form that its digests are of, whatever its layout on disk."""
    return _compact(document).encode()


def document_id(document: Any) -> str:
    return hashlib.sha256(canonical(document)).hexdigest()[:ID_LENGTH]


def to_json(document: Any) -> bytes:
    return (json.dumps(document, indent=1, ensure_ascii=False, allow_nan=False) + "\n").encode()


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


@contextmanager
def naming(path: Path | str) -> Iterator[None]:
    """Put a file's name on the errors of a block. The system gives none when a write finds the disk full."""
    try:
        yield
    except OSError as error:
        error.filename = str(path)
        raise


def write(path: Path | str, content: bytes, *, sync: bool = True) -> None:
    with naming(path), open(path, "wb") as file:
        file.write(content)
        if sync:
            file.flush()
            os.fsync(file.fileno())


def untracked_folder(path: Path) -> Path:
    """Make a folder that git ignores, whatever the project's own .gitignore says."""
    with suppress(OSError):
        if os.stat(f"{path}/.gitignore").st_size:
            return path
    path.mkdir(parents=True, exist_ok=True)
    write(path / ".gitignore", b"*\n", sync=False)
    return path


@contextmanager
def staged(target: Path, within: Path) -> Iterator[Path]:
    """A path at which to build a file or folder, which then becomes `target` in one rename.

    `within` is a folder on the same file system, where a kill leaves only hidden, ignored debris.
    """
    stage = untracked_folder(within / ".staging") / os.urandom(16).hex()
    try:
        with naming(target):
            yield stage
            target.parent.mkdir(parents=True, exist_ok=True)
            os.replace(stage, target)
    except BaseException:
        if stage.is_dir():
            shutil.rmtree(stage, ignore_errors=True)
        else:
            stage.unlink(missing_ok=True)
        raise


def write_json(path: Path, document: Any) -> None:
    """Write a result for the user, where they asked for it."""
    content, path = to_json(document), path.resolve()
    if path.is_file() and (root := find_root(path.parent)):
        inner = path.relative_to(root).as_posix()
        named = inner.encode() in (root / PLAN_FILE).read_bytes()
        if inner == PLAN_FILE or inner.endswith(".py") or RECORD.match(inner) or named:
            raise PreregError(f"{inner} is part of the study, and would be overwritten. Name another file.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise PreregError(f"cannot write {path}: {error.strerror}") from None
