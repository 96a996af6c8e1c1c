"""Preregistered computational experiments.

A rule gets `Runs` and `Params`, compares each `Figure` with a bound, and may call `figure`, `note`, `found`
and `decide`. A runner gets a `Run`, and a loop of your own calls `start_run`. For analysis there is `load`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .errors import Incomplete as Incomplete
    from .errors import PreregError as PreregError
    from .looks.loops import missing_runs as missing_runs
    from .project.project import Project as Project
    from .rules.arguments import Params as Params
    from .rules.arguments import Runs as Runs
    from .rules.figure import Figure as Figure
    from .rules.figure import decide as decide
    from .rules.figure import figure as figure
    from .rules.figure import found as found
    from .rules.figure import note as note
    from .running.api import Failed as Failed
    from .running.api import Outputs as Outputs
    from .running.api import Paused as Paused
    from .running.api import Run as Run
    from .running.api import packed as packed
    from .running.own_loop import planned_runs as planned_runs
    from .running.own_loop import start_run as start_run
    from .scoring.load import load as load

# Names load on first use, because pytest imports this package in every project that has it installed.
_NAMES = {
    "looks.loops": ["missing_runs"],
    "errors": ["Incomplete", "PreregError"],
    "rules.figure": ["Figure", "decide", "figure", "found", "note"],
    "running.own_loop": ["planned_runs", "start_run"],
    "project.project": ["Project"],
    "running.api": ["Failed", "Outputs", "Paused", "Run", "packed"],
    "rules.arguments": ["Params", "Runs"],
    "scoring.load": ["load"],
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)
