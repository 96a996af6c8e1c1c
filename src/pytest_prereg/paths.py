"""Where things are in a project. The plugin imports this in every pytest run, so it stays light."""

import glob
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path

PLAN_FILE = "hypotheses.yaml"
RULES = "prereg"
LOCAL = ".prereg"
"""Locks, rehearsals and the saved state of unfinished runs. Git ignores it."""
LEDGERS = f"{RULES}/ledger"
TIMESTAMPS = "timestamps"
"""The folder of tokens in a study's ledger."""
MANIFEST = "run.json"
ID_LENGTH = 16
ID_PATTERN = f"[0-9a-f]{{{ID_LENGTH}}}"
EVENT_FILE = re.compile(rf"(\d{{4,}})-(freeze|amend|record|retract|retire|look)-({ID_PATTERN})\.json")
LAUNCH_FILE = re.compile(rf"begun-({ID_PATTERN})\.json")
RECORD = re.compile(rf"({LEDGERS}|experiments/[^/]+/runs)/")
"""Matches the start of each path at which the harness stores what gets committed."""
RESERVED = re.compile(r"con|prn|aux|nul|(com|lpt)\d", re.IGNORECASE)
"""Names that Windows allows no file or folder, even before a dot."""


def runs_folder(study: str) -> str:
    return f"experiments/{study}/runs"


def files_matching(root: Path, *patterns: str) -> list[str]:
    """The files that some paths, folders or glob patterns name, as sorted paths from `root`.

    Folders and patterns pass over hidden files, Python's caches and the harness's record.
    """
    return sorted({path for pattern in patterns for path in _matches(root, pattern.removesuffix("/"))})


def _matches(root: Path, pattern: str) -> Iterator[str]:
    if (root / pattern).is_file():
        yield pattern
        return
    if (root / pattern).is_dir():
        pattern = glob.escape(pattern)
    for form in (pattern, f"{pattern}/**"):
        for found in glob.iglob(form, root_dir=root, recursive=True):
            path = Path(found).as_posix()
            if "__pycache__" not in path and not RECORD.match(path) and (root / path).is_file():
                yield path


def paths_in(argument: str) -> tuple[str, str]:
    """The files that a command's argument could name: as a path, or as a module after `python -m`."""
    path = posixpath.normpath(argument.rpartition("=")[2].replace("\\", "/"))
    return path, f"{path.replace('.', '/')}.py"


def texts_in(value: object) -> Iterator[str]:
    """The texts in some settings, any of which could be a path."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from texts_in(item)
    elif isinstance(value, str):
        yield value


def find_root(start: Path) -> Path | None:
    start = start.resolve()
    return next((folder for folder in (start, *start.parents) if (folder / PLAN_FILE).is_file()), None)
