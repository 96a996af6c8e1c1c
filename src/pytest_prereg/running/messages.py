"""What passes between the process that stores runs and those that make them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from ..plan.schema import Key, StudyPlan
from ..storage.format import Code
from ..storage.tables import Output


@dataclass(frozen=True)
class Job:
    """What all the runs of one `prereg run` share."""

    study: str
    plan: StudyPlan
    run_set: str
    deadline: float | None
    frozen: list[str]
    """The study's frozen data files."""
    recipes: dict[str, str]
    """By arm: the name under which its runs keep their saved state."""


@dataclass(frozen=True)
class Ready:
    """The runner is loaded."""

    code: Code
    packed: bool


@dataclass(frozen=True)
class Advanced:
    shares: dict[Key, float]
    device: str


@dataclass
class Finished:
    """An attempt has ended, well or badly."""

    key: Key
    code: Code
    device: str = "cpu"
    versions: dict[str, str] = field(default_factory=dict)
    tables: dict[str, Output] = field(default_factory=dict)
    error: str | None = None
    crashed: bool = False
    """Unlike a run that the runner gave up on, a crashed one keeps its scratch folder."""
    reads_arm: bool = False
    """Whether the code that was watched mentions the arm."""
    has_scratch: bool = True
    out: Path | None = None
    """The folder of what the attempt left, if it has one."""
    artifacts: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Broken:
    """No further run can be made."""

    reason: str


@dataclass(frozen=True)
class Idle:
    """A worker has done what it will of the runs that it was given."""

    paused: bool = False


Message = Advanced | Finished | Broken
Send = Callable[[Message], None]
