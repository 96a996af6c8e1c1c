"""The report, section by section, and `prereg report`, which writes it as a page, a notebook and Markdown.

Each cell of the notebook calls one method here, and holds the outputs of that call, made in this process. So
it has what it gives when a reviewer runs it, and making it needs no Jupyter.
"""

import os
from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import chdir
from functools import cached_property
from importlib.metadata import version
from itertools import groupby
from pathlib import Path
from typing import Any

from ..errors import PreregError, suggest
from ..files import write_whole
from ..paths import PLAN_FILE, RECORD, find_root
from ..project import audit, disclosures, trust
from ..project.project import Project
from ..rules.arguments import Runs
from ..scoring.load import as_made
from . import appendices, entries, findings, history, html, markdown, registration, shown
from .blocks import Block, Bullets, Heading, Image, Link, Paragraph, Text, anchor, joined, plain, prose
from .subject import Subject

NAMES = ("report.html", "report.ipynb", "verdicts.md", "registration.md")
PREFACE = (
    "Each cell below checks or reads the project's ledger and runs, and none holds a result. To run them "
    "again, keep this notebook anywhere in a clone of the project, and use a kernel that has "
    "pytest-prereg with its `report` extra.",
    "To look further, add a cell: `report[STUDY].runs` is what the rules were given.",
)
SHORT_FORM = (
    "On paper this report has a short form, without the plots of single comparisons, the folded parts and "
    "the appendices. To print those too, tick the box at the end of this list in report.html."
)


class Section:
    """What one cell shows. If it is `styled`, it brings the style sheet for all the cells.

    The short form on paper leaves it out if it is `long_form`.
    """

    def __init__(self, *parts: Iterable[Block], styled: bool = False, long_form: bool = False) -> None:
        self.blocks = [block for part in parts for block in part]
        self._styled, self._long_form = styled, long_form
        self._stretches = [
            list(one) for _, one in groupby(self.blocks, lambda block: isinstance(block, Image))
        ]

    @cached_property
    def fragments(self) -> list[str]:
        """Each stretch of text or of images, as HTML."""
        return [html.fragment(stretch, long_form=self._long_form) for stretch in self._stretches]

    def outputs(self) -> Iterator[dict[str, Any]]:
        """The cell's outputs. Each image is one, since Jupyter drops SVG from HTML that it does not trust."""
        for stretch, markup in zip(self._stretches, self.fragments, strict=True):
            if images := [block for block in stretch if isinstance(block, Image)]:
                yield from map(_output, images)
            else:
                markup = html.style() + markup if self._styled else markup
                yield {
                    "data": {"text/html": markup, "text/plain": markdown.document(stretch)},
                    "metadata": {},
                }

    def _ipython_display_(self) -> None:
        from IPython.display import publish_display_data

        for output in self.outputs():
            publish_display_data(**output)


def _output(image: Image) -> dict[str, Any]:
    content, about = image.content, {}
    if image.size and image.media_type == "image/png":
        content = b64encode(content)
        about["image/png"] = {"alt": image.alt, "width": image.size[0], "height": image.size[1]}
    return {"data": {image.media_type: content.decode(), "text/plain": image.alt}, "metadata": about}


class StudyReport:
    """The sections of one study. Saved notebooks call them by these names."""

    def __init__(self, subject: Subject, *, alone: bool) -> None:
        self._subject, self._alone = subject, alone
        self.runs = Runs(as_made(subject.score.data))
        """The runs behind the report, as a rule has them."""

    def summary(self) -> Section:
        subject = self._subject
        heading = Heading(2, "The study" if self._alone else prose(subject.title), anchor(subject.study))
        description = [Paragraph(prose(subject.plan.description))] if subject.plan.description else []
        return Section([heading], history.state(subject.study), description)

    def entries(self, part: str) -> Section:
        """The entries of one part: confirmatory, selection, changed, exploratory or post-hoc."""
        if part not in entries.PARTS:
            raise PreregError(f"a report has no part {part!r}. {suggest(part, entries.PARTS)}")
        return Section(entries.part(self._subject, part))

    def trials(self) -> Section:
        """Those of a search, or the candidates of a gate."""
        return Section(appendices.trials(self._subject), appendices.candidates(self._subject))

    def factors(self) -> Section:
        return Section(appendices.factors(self._subject), long_form=True)

    def run_sets(self) -> Section:
        """Nothing: each entry shows its other sets. Notebooks that earlier releases wrote call this."""
        return Section()

    def figures(self) -> Section:
        """The exhibits of the study's figures.py, and those of the columns to show."""
        subject = self._subject
        if not subject.exhibits:
            return Section()
        lead = f"These are drawn from the set {subject.score.run_set.name!r}, and are no part of the freeze."
        opening: list[Block] = [Heading(3, "Exhibits", anchor(subject.study, "exhibits")), Paragraph(lead)]
        every = ([Heading(4, link.text, link.anchor), *one.blocks] for link, one in subject.exhibits.items())
        return Section(opening, *every, long_form=True)

    def design(self) -> Section:
        return Section(registration.design(self._subject), long_form=self._subject.has_results)

    def provenance(self) -> Section:
        subject = self._subject
        events = [*history.timeline(subject.study), *history.amendments(subject, 3)]
        return Section(events, history.mishaps(subject), history.digests(subject), long_form=True)

    @cached_property
    def cells(self) -> dict[str, Section]:
        """The sections that hold anything, in order, each under the call that gives it."""
        cells = {"summary()": self.summary()} | {
            f"entries({part!r})": self.entries(part) for part in entries.PARTS
        }
        for method in (self.trials, self.factors, self.figures, self.design, self.provenance):
            cells[f"{method.__name__}()"] = method()
        return {call: section for call, section in cells.items() if section.blocks}

    def contents(self) -> Text:
        blocks = (block for section in self.cells.values() for block in section.blocks)
        links = (
            Link(plain(one.text), one.anchor) for one in blocks if isinstance(one, Heading) and one.level == 3
        )
        return Link(self._subject.title, anchor(self._subject.study)), ": ", *joined(links, " · ")


class Report:
    """The report of one study or of all, in the project around the current folder, or else `elsewhere`."""

    def __init__(
        self,
        study: str | None = None,
        *,
        runs: str | None = None,
        show: Sequence[str] = (),
        elsewhere: str = ".",
    ) -> None:
        if not (root := find_root(Path()) or find_root(Path(elsewhere))):
            raise PreregError(
                f"there is no {PLAN_FILE} here or above. Put this notebook in the project's folder."
            )
        project = Project(root)
        studies = list(project.studies.values()) if study is None else [project.study(study)]
        if not studies:  # or else each checks the project as it is scored
            trust.require("score", audit.project_faults(project.archive, project.document))
        # If no study has the set, scoring the first says why not.
        studies = [one for one in studies if runs is None or one.has_set(runs)] or studies[:1]
        shows = shown.parse(show, project, studies)
        self._subjects = [Subject(one, runs, shows) for one in studies]
        self._ended = list(disclosures.of_project(project))
        self.studies = {one.study.name: StudyReport(one, alone=len(studies) == 1) for one in self._subjects}

    def __getitem__(self, study: str) -> StudyReport:
        if study not in self.studies:
            raise PreregError(f"the report has no study {study!r}. {suggest(study, self.studies)}")
        return self.studies[study]

    @property
    def title(self) -> str:
        if not self.studies:
            return "Report: no study is under way"
        names = ", ".join(self.studies) if len(self.studies) > 1 else self._subjects[0].title
        return f"{'Report' if any(one.has_results for one in self._subjects) else 'Registration'}: {names}"

    @cached_property
    def _opening(self) -> tuple[list[Block], list[Block]]:
        """The verdicts and the disclosures."""
        views = [subject.view for subject in self._subjects]
        return findings.verdicts(views), findings.disclosures(views, self._ended)

    def findings(self) -> Section:
        made = (
            f"Made by pytest-prereg {version('pytest-prereg')} from the ledger and the runs, once their "
            "digests were checked. To check it, run `prereg verify` and `pytest prereg/` in the project, or "
            "run `report.ipynb` again."
        )
        contents = Bullets([study.contents() for study in self.studies.values()], "aside")
        verdicts, disclosed = self._opening
        key = findings.key(score for subject in self._subjects for score in subject.scores)
        notes = [Paragraph(SHORT_FORM, "aside"), Paragraph(prose(made), "aside")]
        return Section(
            [Heading(1, prose(self.title)), *verdicts, Heading(2, "Key"), key, *disclosed],
            [Heading(2, "Contents"), contents, *notes],
            styled=True,
        )

    def texts(self) -> dict[str, str]:
        """The Markdown files, by name."""
        verdicts, disclosed = self._opening
        forms = [block for subject in self._subjects for block in registration.forms(subject)]
        return {
            "verdicts.md": markdown.document([Heading(2, prose(self.title)), *verdicts, *disclosed]),
            "registration.md": markdown.document(forms or [Paragraph("No study is under way.")]),
        }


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
    opening, chapters = report.findings(), {}
    cells = {f"from pytest_prereg.report import Report\n\nreport = Report({given})": Section()}
    cells["report.findings()"] = opening
    for name, study in report.studies.items():
        cells |= {f"report[{name!a}].{call}": section for call, section in study.cells.items()}
        chapters[name] = [fragment for section in study.cells.values() for fragment in section.fragments]
    page = html.page(report.title, opening.fragments, chapters)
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
    with chdir(project.root):
        texts = _files({name: value for name, value in arguments.items() if value})
    write_whole({folder / name: texts[name].encode() for name in NAMES})
