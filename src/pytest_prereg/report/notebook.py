"""The report's notebook: its cells, what they show, and the page that is made of that.

The cells run in this process, one after the other in one namespace, as a kernel would run them. So the
notebook holds what it gives when a reviewer runs it, and making it needs no Jupyter.
"""

import ast
from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import Any

from . import html
from .document import Report, Section
from .subject import PARTS

PREFACE = (
    "Each cell below checks or reads the project's ledger and runs, and none holds a result. To run them "
    "again, keep this notebook anywhere in a clone of the project, and use a kernel that has "
    "pytest-prereg with its `report` extra.",
    "To look further, add a cell: `study.runs` is what the rules were given, as in "
    "`study.runs.values(COLUMN, ARM)`.",
)


def _later_cells(report: Report) -> Iterator[tuple[str | None, str]]:
    """The source of each cell, after its study. No text of the plan is in one but that name, as a literal."""
    yield None, "report.findings()"
    for name in report.studies:
        yield name, f"study = report[{name!a}]\nstudy.summary()"
        for part in PARTS:
            yield name, f"study.entries({part!r})"
        for section in ("trials", "candidates", "factors", "run_sets", "figures", "design", "provenance"):
            yield name, f"study.{section}()"


def _run(source: str, namespace: dict[str, Any]) -> Section:
    """Run a cell, and give the value of its last line."""
    *steps, last = ast.parse(source).body
    exec(compile(ast.Module(steps, []), "<cell>", "exec"), namespace)
    return eval(ast.unparse(last), namespace)


def _notebook(title: str, cells: list[tuple[str, Section]]) -> str:
    from nbformat import v4, writes

    code = [
        v4.new_code_cell(
            source,
            id=f"cell-{index}",  # in place of a random one, so that two reports are alike
            execution_count=index,
            outputs=[
                v4.new_output("display_data", data, metadata=about) for data, about in section.outputs()
            ],
        )
        for index, (source, section) in enumerate(cells, 1)
    ]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    metadata = {"kernelspec": kernel, "language_info": {"name": "python"}, "title": title}
    preface = v4.new_markdown_cell("\n\n".join(PREFACE), id="preface")
    return f"{writes(v4.new_notebook(cells=[preface, *code], metadata=metadata), split_lines=False)}\n"


def execute(arguments: Mapping[str, object]) -> dict[str, str]:
    """The report's files by name. All come from one reading of the project around the current folder."""
    given = ", ".join(f"{name}={value!a}" for name, value in arguments.items())
    opening = f"from pytest_prereg.report import Report\n\nreport = Report({given})"
    namespace: dict[str, Any] = {}
    exec(opening, namespace)
    report: Report = namespace["report"]
    cells = [(study, source, _run(source, namespace)) for study, source in _later_cells(report)]
    chapters = [
        (study, [part for _, _, section in group for part in section.parts])
        for study, group in groupby(cells, lambda cell: cell[0])
    ]
    return report.texts() | {
        "report.html": html.page(report.title, chapters),
        "report.ipynb": _notebook(report.title, [(opening, Section([])), *(cell[1:] for cell in cells)]),
    }
