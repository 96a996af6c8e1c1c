"""What passes between the process that stores runs and those that make them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from time import time

from ..plan.schema import Key, StudyPlan
from ..project.code import Scope, Used
from ..storage.runs import Failure
from ..storage.tables import Output


@dataclass(frozen=True)
class Job:
    """What all the runs of one `prereg run` share."""

    study: str
    plan: StudyPlan
    run_set: str
    deadline: float | None
    scope: Scope
    recipes: dict[str, str]
    """By arm: the name under which its runs keep their saved state."""

    @property
    def is_out_of_time(self) -> bool:
        return self.deadline is not None and time() >= self.deadline


@dataclass(frozen=True)
class Ready:
    """The runner is loaded."""

    used: Used
    packed: bool


@dataclass(frozen=True)
class Advanced:
    shares: dict[Key, float]
    device: str


@dataclass
class Attempt:
    """An attempt that has ended, well or badly."""

    key: Key
    used: Used
    device: str = "cpu"
    versions: dict[str, str] = field(default_factory=dict)
    tables: dict[str, Output] = field(default_factory=dict)
    failure: Failure | None = None
    reason: str = ""
    """The failure in words, which are shown and logged, and never stored."""
    has_scratch: bool = True
    out: Path | None = None
    """The folder of what the attempt left, if it has one."""
    artifacts: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def came_to_an_end(self) -> bool:
        """Whether it finished, or its runner gave up on it. Any other keeps its scratch folder."""
        return self.failure in (None, Failure.GAVE_UP)


@dataclass(frozen=True)
class Broken:
    """No further run can be made."""

    reason: str


@dataclass(frozen=True)
class Idle:
    """A worker has done what it will of the runs that it was given."""

    paused: bool = False


Message = Advanced | Attempt | Broken
Send = Callable[[Message], None]
