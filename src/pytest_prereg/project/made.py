"""Notes on the ignored files that runs wrote, such as a cache: what each was made from.

A run that reads such a file also has the inputs behind it. If the same code makes the file again from the
same inputs, it counts as the same file, though a date in it may differ. The notes stay on this machine.
"""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import TypedDict

from ..files import document_id, staged, untracked_folder
from ..paths import LOCAL
from ..storage.format import Code


class Note(TypedDict):
    recipe: str | None
    """A digest of the code and the settings that wrote the file, unless more may have gone into it."""
    sources: Code
    """The inputs that its run had read."""
    state: list[int] | None
    """The file's size and time when that run ended. Until then, the note holds while its process lives."""
    process: int


def _file(root: Path, subject: object) -> Path:
    return root / LOCAL / "made" / document_id(subject)


def _keep(root: Path, subject: object, content: object) -> None:
    with suppress(OSError), staged(_file(root, subject), within=untracked_folder(root / LOCAL)) as stage:
        stage.write_text(json.dumps(content))


def _state(root: Path, path: str) -> list[int]:
    state = os.stat(root / path)
    return [state.st_size, state.st_mtime_ns]


def write_note(root: Path, path: str, recipe: str | None, sources: Code, *, is_whole: bool) -> None:
    try:
        state = _state(root, path) if is_whole else None
    except OSError:  # it was a temporary file
        _file(root, path).unlink(missing_ok=True)
    else:
        _keep(root, path, Note(recipe=recipe, sources=sources, state=state, process=os.getpid()))


def note_on(root: Path, path: str) -> Note | None:
    """A file's note, unless something else has written to the file since."""
    with suppress(OSError, ValueError):
        note: Note = json.loads(_file(root, path).read_bytes())
        if note["state"]:
            return note if note["state"] == _state(root, path) else None
        import psutil

        return note if psutil.pid_exists(note["process"]) else None
    return None


def first_digest(root: Path, path: str, digest: str) -> str:
    """The digest that stands for a file: that of the first one made in the same way, or else its own."""
    if not (note := note_on(root, path)) or not note["recipe"]:
        return digest
    way = [path, note["recipe"], note["sources"]]
    with suppress(OSError, ValueError):
        return json.loads(_file(root, way).read_bytes())
    _keep(root, way, digest)
    return digest
