"""`missing_runs`, for a researcher's own loop, which takes a study's looks as they fall due."""

from pathlib import Path

from ..plan.schema import CONFIRMATORY
from ..project.project import Project
from ..rules.hook import unwatched
from ..running import own_loop


def missing_runs(study: str, *, runs: str = CONFIRMATORY, root: Path | str = ".") -> list[own_loop.Listed]:
    """The runs that a set still lacks. Loops over it in several processes share them out.

    With looks, they are those of the present look. A look that has all its runs is taken first.
    """
    with unwatched():
        if runs == CONFIRMATORY and Project(root).study(study).plan.looks:
            from .taking import take_due_looks

            take_due_looks(root, study)
    return own_loop.missing_runs(study, runs=runs, root=root)
