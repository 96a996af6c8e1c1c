"""Preregistered computational experiments. This file and `pytest_prereg.stats` are the public API.

Names load on first use, because pytest imports this package in every project that has it installed.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .errors import Incomplete as Incomplete
    from .errors import PreregError as PreregError
    from .figures import Figure as Figure
    from .figures import decide as decide
    from .figures import figure as figure
    from .figures import found as found
    from .figures import note as note
    from .own_loop import missing_runs as missing_runs
    from .own_loop import start_run as start_run
    from .project import Project as Project
    from .runner import Failed as Failed
    from .runner import Outputs as Outputs
    from .runner import Paused as Paused
    from .runner import Run as Run
    from .runner import packed as packed
    from .views import Params as Params
    from .views import Runs as Runs

_NAMES = {
    "errors": ["Incomplete", "PreregError"],
    "figures": ["Figure", "decide", "figure", "found", "note"],
    "own_loop": ["missing_runs", "start_run"],
    "project": ["Project"],
    "runner": ["Failed", "Outputs", "Paused", "Run", "packed"],
    "views": ["Params", "Runs"],
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)
