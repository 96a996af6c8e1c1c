"""Preregistered computational experiments. This file is the whole public API.

Names load on first use, because pytest imports this package in every project that has it installed.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .runner import Failed, Outputs, Paused, Run, packed

_HOMES = {
    "Failed": "runner",
    "Outputs": "runner",
    "Paused": "runner",
    "Run": "runner",
    "packed": "runner",
}
__all__ = ["Failed", "Outputs", "Paused", "Run", "packed"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)
