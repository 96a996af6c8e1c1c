"""A project: its plan, and the studies that the plan describes."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from ..errors import PreregError, suggest
from ..files import untracked_folder
from ..paths import LEDGERS, LOCAL, PLAN_FILE, find_root
from ..plan.load import load_plan
from ..storage.git import Witness
from ..storage.runs import subfolders
from .gitignore import keep_in_git
from .study import Study

LOCK_WAIT = 120


class Project:
    """What is on disk, each part read once, when it is first needed."""

    def __init__(self, start: Path | str = ".", *, witness: Witness | None = None) -> None:
        self.root = root_of(start)
        self.plan, self.document = load_plan(self.root / PLAN_FILE)
        self.witness = witness or Witness(self.root)
        self.studies = {
            name: Study(self.root, name, plan, self.document, self.witness)
            for name, plan in self.plan.studies.items()
        }

    def study(self, name: str) -> Study:
        if name not in self.studies:
            raise PreregError(f"{PLAN_FILE} has no study {name!r}. {suggest(name, self.studies)}")
        return self.studies[name]

    @cached_property
    def faults(self) -> list[str]:
        """Those of no study in the plan: a study cannot be made to vanish by deleting or renaming it."""
        on_record = {name for name in subfolders(self.root / LEDGERS) if any(self._events(name))}
        committed = self.witness.committed.items()
        on_record |= {name for name, paths in committed if any(path.startswith(LEDGERS) for path in paths)}
        return [
            f"the study {name!r} has a ledger, but is not in {PLAN_FILE}. Put it back."
            for name in sorted(on_record - set(self.studies))
        ]

    def _events(self, study: str) -> Iterator[Path]:
        return (self.root / LEDGERS / study).glob("*.json")


def root_of(start: Path | str) -> Path:
    if root := find_root(Path(start)):
        return root
    raise PreregError(
        f"there is no {PLAN_FILE} in {Path(start).resolve()} or above. `prereg init` writes one."
    )


@contextmanager
def locked(root: Path, name: str = "project", *, wait: float = LOCK_WAIT) -> Iterator[None]:
    """Keep other commands from writing. The system frees the lock if the process dies."""
    from filelock import FileLock, Timeout

    lock = FileLock(untracked_folder(root / LOCAL) / f"{name}.lock", timeout=wait)
    try:
        lock.acquire()
    except Timeout:
        raise PreregError("another prereg command is doing this work. Wait for it, then try again.") from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def editing(start: Path | str, study: str, *sets: str) -> Iterator[Study]:
    """A study, read under the lock, so that what is written follows from what was read."""
    with locked(root_of(start)):
        opened = Project(start).study(study)
        keep_in_git(opened, *sets)
        yield opened
