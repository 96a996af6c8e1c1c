"""`prereg report`: everything is made first, and only then does it replace an earlier report."""

import gc
import os
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager
from pathlib import Path

from ..errors import PreregError
from ..files import write_whole
from ..paths import LEDGERS
from ..project.project import Project
from . import notebook

NAMES = ("report.html", "report.ipynb", "verdicts.md", "registration.md")


def _require_room(project: Project, folder: Path) -> None:
    if folder.is_relative_to(project.root / LEDGERS):
        raise PreregError(f"{LEDGERS} holds ledger events only. Give another --out.")
    frozen = {
        (project.root / path).resolve(): path for s in project.studies.values() for path in s.snapshot.paths
    }
    for target in (folder / name for name in NAMES):
        if target in frozen:
            raise PreregError(
                f"the report would replace {frozen[target]}, which is frozen. Give another --out."
            )
        if target.is_dir():
            raise PreregError(f"{target} is a folder. Move it away, or give another --out.")
    if not (nearest := next(path for path in (folder, *folder.parents) if path.exists())).is_dir():
        raise PreregError(f"{nearest} is a file, and --out must be a folder.")


def _way_back(root: Path, folder: Path) -> str | None:
    """From a folder outside the project to its root, unless that would spell out the root's whole path."""
    shared = next((parent for parent in folder.parents if root.is_relative_to(parent)), None)
    if folder.is_relative_to(root) or (
        not root.is_relative_to(folder) and (not shared or shared == shared.parent)
    ):
        return None
    return Path(os.path.relpath(root, folder)).as_posix()


@contextmanager
def _collecting_seldom() -> Iterator[None]:
    """Runs and panels are very many objects that last.

    Searching them for cycles takes a fifth of the time.
    """
    usual = gc.get_threshold()
    gc.set_threshold(500_000)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def build(
    start: Path | str,
    folder: Path,
    study: str | None = None,
    run_set: str | None = None,
    show: Sequence[str] = (),
) -> None:
    project, folder = Project(start), folder.resolve()
    _require_room(project, folder)
    arguments = {
        "study": study,
        "runs": run_set,
        "show": list(show) or None,
        "elsewhere": _way_back(project.root, folder),
    }
    with chdir(project.root), _collecting_seldom():
        texts = notebook.execute({name: value for name, value in arguments.items() if value is not None})
    write_whole({folder / name: texts[name].encode() for name in NAMES})
