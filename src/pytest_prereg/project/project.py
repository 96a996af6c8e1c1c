"""A project: its plan, and the studies that the plan describes."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from ..errors import PreregError, suggest
from ..files import untracked_folder
from ..paths import LEDGERS, LOCAL, PLAN_FILE, find_root
from ..plan.load import load_plan
from ..storage.git import Repository
from .archive import Archive
from .study import Study

LOCK_WAIT = 120


class Project:
    """What is on disk, each part read once, when it is first needed."""

    def __init__(self, start: Path | str = ".", *, repository: Repository | None = None) -> None:
        self.root = root_of(start)
        self.plan, self.document = load_plan(self.root / PLAN_FILE)
        self.archive = Archive(self.root, repository or Repository(self.root))
        self.retired = {
            name: event
            for name in self.archive.studies_with_ledgers
            if any((self.root / LEDGERS / name).glob("*-retire-*"))
            and (event := self.archive.ledger(name).retirement)
        }
        self.studies = {
            name: Study(self.archive, name, plan, self.document)
            for name, plan in self.plan.studies.items()
            if name not in self.retired
        }

    def study(self, name: str) -> Study:
        if name in self.retired:
            raise PreregError(
                f"{name} was retired on {self.retired[name].date}, for good. Give a new study another name."
            )
        if name not in self.studies:
            raise PreregError(f"{PLAN_FILE} has no study {name!r}. {suggest(name, self.studies)}")
        return self.studies[name]

    def as_frozen(self, name: str) -> Study:
        """A study as its ledger has it, whatever has become of its plan and rules since."""
        if name in self.retired or not (version := self.archive.ledger(name).current):
            return self.study(name)
        return Study.as_frozen(self.archive, version, self.document)


def root_of(start: Path | str) -> Path:
    if root := find_root(Path(start)):
        return root
    raise PreregError(
        f"there is no {PLAN_FILE} in {Path(start).resolve()} or above. `prereg init` writes one."
    )


def locked(root: Path, name: str = "project", *, wait: float = LOCK_WAIT) -> AbstractContextManager[object]:
    """Take a lock that keeps other commands from writing. The system frees it if the process dies."""
    from filelock import FileLock, Timeout

    try:
        return FileLock(untracked_folder(root / LOCAL) / f"{name}.lock").acquire(timeout=wait)
    except Timeout:
        raise PreregError("another prereg command is doing this work. Wait for it, then try again.") from None


@contextmanager
def editing(start: Path | str) -> Iterator[Project]:
    """A project, read under the lock, so that what is written follows from what was read."""
    with locked(root_of(start)):
        yield Project(start)
