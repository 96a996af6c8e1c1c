"""Where things are in a project. The plugin imports this in every pytest run, so it stays light."""

import re
from pathlib import Path

PLAN_FILE = "hypotheses.yaml"
RULES = "prereg"
LOCAL = ".prereg"
"""Locks, rehearsals and the saved state of unfinished runs. Git ignores it."""
LEDGERS = f"{RULES}/ledger"
MANIFEST = "run.json"
ID_LENGTH = 16
ID_PATTERN = f"[0-9a-f]{{{ID_LENGTH}}}"
EVENT_FILE = re.compile(rf"(\d{{4,}})-(freeze|amend|record|retract)-({ID_PATTERN})\.json")


def find_root(start: Path) -> Path | None:
    start = start.resolve()
    return next((folder for folder in (start, *start.parents) if (folder / PLAN_FILE).is_file()), None)
