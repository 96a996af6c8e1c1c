"""Reads a stored file, and holds it to its digest.

An error's message goes on from the file's name, which the caller puts before it.
"""

import json
from pathlib import Path
from typing import Any

from ..errors import PreregError
from ..files import digest_bytes, document_id
from .format import FORMAT


class Unreadable(PreregError):
    """A stored file is sound, but cannot be read here. The message says how to make it readable."""


def refuse_pointer(content: bytes) -> None:
    if content.startswith(b"version https://git-lfs.github.com/spec/"):
        raise Unreadable("is a Git LFS pointer, not the file itself. Fetch it with `git lfs pull`")


def read_stored(path: str | Path) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError as error:
        raise PreregError(f"cannot be read ({error.strerror})") from None


def read_document(path: str | Path, expected_id: str) -> Any:
    return parse_document(read_stored(path), expected_id)


def read_checked(path: str, digest: str) -> bytes:
    if (found := digest_bytes(content := read_stored(path))) != digest:
        refuse_pointer(content)
        raise PreregError(f"was altered (digest {digest:.12} -> {found:.12})")
    return content


def parse_document(content: bytes, expected_id: str) -> Any:
    refuse_pointer(content)
    try:
        document = json.loads(content)
        intact = isinstance(document, dict) and document_id(document) == expected_id
    except (ValueError, RecursionError) as error:
        raise PreregError(f"was altered: it is no longer valid JSON ({error})") from None
    if not intact:
        raise PreregError("was altered: its content does not have the digest that names it")
    if document.get("format") not in range(1, FORMAT + 1):
        raise Unreadable(
            f"has format {document.get('format')!r}, and this release reads formats up to {FORMAT}: "
            "upgrade pytest-prereg"
        )
    return document
