"""Keeps a finished run that could not be written, say to a full disk, until a later command stores it."""

import gzip
import json
import tempfile
from collections.abc import Container
from contextlib import suppress
from pathlib import Path

from ..errors import PreregError
from ..files import document_id
from ..paths import LOCAL
from ..plan.schema import Key
from ..project.study import Study
from ..storage.runs import StoredRun, write_run


def folder_of(study: Study, run_set: str) -> Path:
    return study.root / LOCAL / study.name / "unsaved" / run_set


def keep(study: Study, run_set: str, run: StoredRun, error: OSError) -> PreregError:
    """Save the run, compressed, wherever there is room, and give the error that says what to do."""
    # Latin-1 carries any bytes through JSON, and a long table is not text.
    tables = {name: content.decode("latin-1") for name, content in run.tables.items()}
    content = gzip.compress(json.dumps([run.path, run.manifest, tables]).encode())
    home = folder_of(study, run_set)
    problem = (
        f"{study.plan.name_of(*run.key)} ended, but cannot be written to {study.folder_of(run_set)}: "
        f"{error.strerror or error}."
    )
    for in_the_project in (True, False):
        with suppress(OSError):
            folder = home if in_the_project else Path(tempfile.mkdtemp(prefix="prereg-unsaved-"))
            folder.mkdir(parents=True, exist_ok=True)
            (draft := folder / f"{run.id}.draft").write_bytes(content)
            file = draft.rename(folder / f"{run.id}.json.gz")
            step = "Mend that" if in_the_project else f"Mend that, and move the file into {home}"
            return PreregError(
                f"{problem} Its result is kept in {file}. {step}. The same command then stores it."
            )
    return PreregError(f"{problem} There was no room to keep its result. Mend that, and make the run again.")


def store_kept(study: Study, run_set: str, claimed: Container[Key]) -> list[Key]:
    """Store the kept runs among those that this process has claimed, and give their keys."""
    stored = []
    for file in sorted(folder_of(study, run_set).glob("*.json.gz")):
        try:
            path, manifest, tables = json.loads(gzip.decompress(file.read_bytes()))
        except FileNotFoundError:
            continue  # another process has just stored it
        except (OSError, EOFError, ValueError):
            raise PreregError(f"{file} is damaged. Delete it, and its run is made again.") from None
        contents = {name: text.encode("latin-1") for name, text in tables.items()}
        run = StoredRun(document_id(manifest), path, manifest, contents)
        if run.key in claimed:
            if run.key not in study.attempts_at(run_set, run.key).runs:
                write_run(study.root / study.folder_of(run_set), run, sync=True)
                stored.append(run.key)
            file.unlink()
    return stored
