"""`prereg report`: the page, the notebook and the Markdown files, from one reading of the project.

Each cell of the notebook holds the outputs of the call that it shows, made in this process. So it has what it
gives when a reviewer runs it, and making it needs no Jupyter.
"""

import gc
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Any

from ..errors import PreregError
from ..files import write_whole
from ..paths import RECORD
from ..project.project import Project
from . import html
from .document import Report, Section

NAMES = ("report.html", "report.ipynb", "verdicts.md", "registration.md")
PREFACE = (
    "Each cell below checks or reads the project's ledger and runs, and none holds a result. To run them "
    "again, keep this notebook anywhere in a clone of the project, and use a kernel that has "
    "pytest-prereg with its `report` extra.",
    "To look further, add a cell: `report[STUDY].runs` is what the rules were given.",
)


def require_room(project: Project, targets: Iterable[Path]) -> None:
    """Refuse to write files in the record, over a frozen file, or where no file can be."""
    frozen = {
        (project.root / path).resolve() for study in project.studies.values() for path in study.snapshot.paths
    }
    for target in (target.resolve() for target in targets):
        inner = target.relative_to(project.root).as_posix() if target.is_relative_to(project.root) else ""
        if target in frozen:
            raise PreregError(f"it would replace {inner or target}, which is frozen. Give another --out.")
        if RECORD.match(inner):
            raise PreregError(f"{inner} would lie in the record. Give another --out.")
        if target.is_dir():
            raise PreregError(f"{target} is a folder. Move it away, or give another --out.")
        if not (nearest := next(path for path in target.parents if path.exists())).is_dir():
            raise PreregError(f"{nearest} is a file, where a folder must be. Give another --out.")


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
    """Runs and panels are very many objects that last, and to search them for cycles is slow."""
    usual = gc.get_threshold()
    gc.set_threshold(2_000_000)
    try:
        yield
    finally:
        # These two move every object to the oldest generation. Or else the next allocation would search all.
        gc.freeze()
        gc.unfreeze()
        gc.set_threshold(*usual)


def _notebook(title: str, cells: Mapping[str, Section]) -> str:
    """`cells` are by their source."""
    from nbformat import from_dict, v4, writes

    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    notebook = v4.new_notebook(
        metadata={"kernelspec": kernel, "language_info": {"name": "python"}, "title": title}
    )
    # The ids stand in place of random ones, so that two reports are alike.
    notebook.cells.append(v4.new_markdown_cell("\n\n".join(PREFACE), id="preface"))
    for index, (source, section) in enumerate(cells.items(), 1):
        cell = v4.new_code_cell(source, id=f"cell-{index}", execution_count=index)
        # `writes` validates the whole, so each output need not be.
        cell.outputs = [from_dict({"output_type": "display_data", **output}) for output in section.outputs()]
        notebook.cells.append(cell)
    return f"{writes(notebook, split_lines=False)}\n"


def _files(arguments: Mapping[str, Any]) -> dict[str, str]:
    """No text of the plan is in a cell's source but a study's name, as a literal."""
    report = Report(**arguments)
    given = ", ".join(f"{name}={value!a}" for name, value in arguments.items())
    findings, chapters = report.findings(), {}
    cells = {f"from pytest_prereg.report import Report\n\nreport = Report({given})": Section()}
    cells["report.findings()"] = findings
    for name, study in report.studies.items():
        cells |= {f"report[{name!a}].{call}": section for call, section in study.cells.items()}
        chapters[name] = [fragment for section in study.cells.values() for fragment in section.fragments]
    page = html.page(report.title, findings.fragments, chapters)
    return report.texts() | {"report.html": page, "report.ipynb": _notebook(report.title, cells)}


def build(folder: Path, study: str | None, run_set: str | None, show: Sequence[str]) -> None:
    """Everything is made first, and only then does it replace an earlier report."""
    project, folder = Project("."), folder.resolve()
    require_room(project, [folder / name for name in NAMES])
    arguments = {
        "study": study,
        "runs": run_set,
        "show": list(show),
        "elsewhere": _way_back(project.root, folder),
    }
    with chdir(project.root), _collecting_seldom():
        texts = _files({name: value for name, value in arguments.items() if value})
    write_whole({folder / name: texts[name].encode() for name in NAMES})
