"""Data that runs read, and that need not be committed: the plan's `inputs`, and files that git ignores.

A file that a run writes, such as a cache, gets a note on this machine of what it was made from. A run that
reads the file also has the inputs behind it. If the same code makes it again from the same inputs, it counts
as the same file, though a date in it may differ.
"""

from __future__ import annotations

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

from ..errors import PreregError, listing
from ..files import document_id, untracked_folder, write_whole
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


def state_of(file: Path | str) -> tuple[int, int, int]:
    """What changes whenever a file does, even if its time of last change is then set back."""
    state = os.stat(file)
    return state.st_size, state.st_mtime_ns, state.st_ctime_ns


def _file(root: Path, subject: object) -> Path:
    return root / LOCAL / "digests" / document_id(subject)


def _remember(root: Path, subject: object, content: object) -> None:
    with suppress(OSError):
        file = {_file(root, subject): json.dumps(content).encode()}
        write_whole(file, within=untracked_folder(root / LOCAL), sync=False)


def _recall(root: Path, subject: object) -> Any:
    with suppress(OSError, ValueError):
        return json.loads(_file(root, subject).read_bytes())
    return None


def digest(root: Path, paths: list[str], *, named: bool = True) -> str:
    """One digest for some files and, if `named`, their paths.

    If they are large or many, it is remembered until one is touched.
    """
    states = [state_of(root / path) for path in paths]
    if found := _recall(root, [paths, states, named]):
        return found
    by_path = {path: sha256(root / path) for path in paths}
    found = document_id(by_path if named else sorted(by_path.values()))
    if len(paths) > 1 or states[0][0] > REMEMBERED_ABOVE:
        _remember(root, [paths, states, named], found)
    return found


class Note(TypedDict):
    recipe: str | None
    """A digest of the code and the settings that wrote the file, unless more may have gone into it."""
    sources: Code
    """The inputs that its run had read."""
    state: list[int] | None
    """The file's size and time when that run ended. Until then, the note holds while its process lives."""
    process: int


def _state(root: Path, path: str) -> list[int]:
    state = os.stat(root / path)
    return [state.st_size, state.st_mtime_ns]


def write_note(root: Path, path: str, recipe: str | None, sources: Code, *, is_whole: bool) -> None:
    try:
        state = _state(root, path) if is_whole else None
    except OSError:  # it was a temporary file
        _file(root, path).unlink(missing_ok=True)
    else:
        _remember(root, path, Note(recipe=recipe, sources=sources, state=state, process=os.getpid()))


def was_written_by_a_run(root: Path, path: str) -> bool:
    return _file(root, path).exists()


def note_on(root: Path, path: str) -> Note | None:
    """A file's note, unless something else has written to the file since."""
    if not (note := _recall(root, path)):
        return None
    import psutil

    holds = note["state"] == _state(root, path) if note["state"] else psutil.pid_exists(note["process"])
    return note if holds else None


def first_digest(root: Path, path: str) -> str:
    """The digest that stands for a file: that of the first one made in the same way, or else its own."""
    if not (note := note_on(root, path)) or not note["recipe"]:
        return digest(root, [path])
    way = [path, note["recipe"], note["sources"]]
    if not (first := _recall(root, way)):
        _remember(root, way, first := digest(root, [path]))
    return first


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
