"""What a runner is given, and what it may give back."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from time import time
from typing import Any, TypeVar

from ..plan.schema import Key, Level

# Table name -> one row as a mapping, a list of rows, a mapping of columns, or a DataFrame.
Outputs = Mapping[str, Any]


class Failed(Exception):
    """A run that gave no result, say because it diverged. It is stored as a failed attempt."""


class Paused(Exception):
    """Raised by a runner that has saved its state in `run.scratch` because `run.out_of_time`."""


@dataclass(eq=False, kw_only=True)
class Run:
    """One unit of one arm, as handed to a runner."""

    study: str
    arm: str
    unit: int | str
    settings: Mapping[str, Any]
    scratch: Path
    """A folder of this run's own. It survives a kill, and goes once the run is stored."""
    levels: Mapping[str, Level] = field(default_factory=dict)
    """In a study with a grid: this run's level of each factor. They are among the settings too."""
    device: str = "cpu"
    """Stored with the run. A runner that computes elsewhere sets it, before it reports progress."""
    deadline: float | None = None
    on_progress: Callable[["Run", float], None] | None = field(default=None, repr=False)
    _was_told_to_pause: bool = field(default=False, init=False, repr=False)

    @property
    def key(self) -> Key:
        return Key(self.arm, self.unit, tuple(sorted(self.levels.items())))

    @property
    def seed(self) -> int:
        if not isinstance(self.unit, int):
            raise AttributeError(f"the units of {self.study} are items, not seeds: use run.item")
        return self.unit

    @property
    def item(self) -> str:
        if not isinstance(self.unit, str):
            raise AttributeError(f"the units of {self.study} are seeds, not items: use run.seed")
        return self.unit

    @property
    def out_of_time(self) -> bool:
        """Whether the time budget is spent. A run that is told so must save its state and raise `Paused`."""
        self._was_told_to_pause = self.deadline is not None and time() >= self.deadline
        return self._was_told_to_pause

    def progress(self, share: float) -> None:
        """Say how much of this run is done, from 0 to 1. The time left is worked out from these calls."""
        if self.on_progress:
            self.on_progress(self, share)


PackRunner = Callable[[Sequence[Run]], Iterable[tuple[Run, Outputs | Failed]]]
_Runner = TypeVar("_Runner", bound=PackRunner)


def packed(runner: _Runner) -> _Runner:
    """Mark a runner that takes a list of runs and yields `(run, outputs)` or `(run, Failed(...))` for each.

    It is given all the missing runs of its worker, and splits them further as its device demands.
    Each run is stored as soon as it is yielded.
    """
    runner.takes_a_pack = True  # type: ignore[attr-defined]
    return runner
