"""Digests, and writes that a kill cannot leave half done."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from .errors import PreregError
from .paths import ID_LENGTH, PLAN_FILE, RECORD, find_root


def digest_bytes(content: bytes) -> str:
    """SHA-256, with CRLF read as LF in text. As for git, text is whatever holds no NUL."""
    if b"\0" not in content and b"\r" in content:  # to look is far quicker than to replace nothing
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


def write(path: Path | str, content: bytes, *, sync: bool = True) -> None:
    try:
        with open(path, "wb") as file:
            file.write(content)
            if sync:
                file.flush()
                os.fsync(file.fileno())
    except OSError as error:
        error.filename = str(path)  # the system names no file when the disk is full
        raise


def untracked_folder(path: Path) -> Path:
    """Make a folder that git ignores, whatever the project's own .gitignore says."""
    with suppress(OSError):
        if os.stat(f"{path}/.gitignore").st_size:
            return path
    path.mkdir(parents=True, exist_ok=True)
    write(path / ".gitignore", b"*\n", sync=False)
    return path


@contextmanager
def staged(target: Path, within: Path | None = None) -> Iterator[Path]:
    """A path at which to build a file or folder, which then becomes `target` in one rename.

    It is a hidden neighbour of the target. Where git must not see what a kill leaves, `within` names a folder
    on the same file system, which gets an ignored subfolder for it.
    """
    home = untracked_folder(within / ".staging") if within else target.parent
    stage = home / f".{os.urandom(16).hex()}"
    try:
        home.mkdir(parents=True, exist_ok=True)
        yield stage
        target.parent.mkdir(parents=True, exist_ok=True)
        os.replace(stage, target)
    except BaseException as error:
        # The stage's name would tell the user nothing.
        if isinstance(error, OSError) and str(error.filename or stage).startswith(str(stage)):
            error.filename = str(target)
        shutil.rmtree(stage, ignore_errors=True)
        with suppress(OSError):
            stage.unlink()
        raise


def write_whole(files: Mapping[Path, bytes], *, within: Path | None = None, sync: bool = True) -> None:
    """Write files so that each appears whole. They appear in their order, once all have been written."""
    with ExitStack() as stack:
        for path, content in reversed(list(files.items())):
            write(stack.enter_context(staged(path, within)), content, sync=sync)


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
