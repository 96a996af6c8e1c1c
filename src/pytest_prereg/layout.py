"""Where things are in a project. The plugin imports this in every pytest run, so it stays light."""

from pathlib import Path

PLAN_FILE = "hypotheses.yaml"
RULES = "prereg"
LOCAL = ".prereg"
"""Locks, rehearsals and the saved state of unfinished runs. Git ignores it."""


def find_root(start: Path) -> Path | None:
    start = start.resolve()
    return next((folder for folder in (start, *start.parents) if (folder / PLAN_FILE).is_file()), None)
