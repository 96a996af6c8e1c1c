"""The report, section by section. Each cell of the notebook calls one method here."""

from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from importlib.metadata import version
from itertools import groupby
from pathlib import Path
from typing import Any

from ..errors import PreregError, suggest
from ..paths import PLAN_FILE, find_root
from ..project import audit, disclosures, trust
from ..project.project import Project
from ..project.study import Study
from ..rules.arguments import Runs
from ..scoring.load import as_made
from ..scoring.view import SetView
from . import (
    amendments,
    candidates,
    design,
    entries,
    factors,
    findings,
    html,
    key,
    markdown,
    provenance,
    registration,
    shown,
    timeline,
    trials,
)
from .blocks import Block, Bullets, Drawing, Heading, Image, Link, Paragraph, Picture, Text, joined
from .subject import PARTS, Subject
from .words import anchor, prose, sentence

SHORT_FORM = (
    "On paper this report has a short form, without the plots of single comparisons, the folded parts and "
    "the appendices. To print those too, tick the box at the end of this list in report.html."
)


class Section:
    """What one cell shows. If it is `styled`, it brings the style sheet for all the cells.

    The short form on paper leaves it out if it is `long_form`.
    """

    def __init__(
        self, blocks: Iterable[Block | Image], *, styled: bool = False, long_form: bool = False
    ) -> None:
        self.blocks, self._styled, self._long_form = list(blocks), styled, long_form
        self._groups: list[list[Block] | Image] = []
        for is_image, group in groupby(self.blocks, lambda block: isinstance(block, Image)):
            members: list[Any] = list(group)
            self._groups += members if is_image else [members]

    @cached_property
    def parts(self) -> list[str | Image]:
        """The images, and as HTML the blocks between them."""
        return [
            html.fragment(group, long_form=self._long_form) if isinstance(group, list) else group
            for group in self._groups
        ]

    def outputs(self) -> Iterator[tuple[dict[str, str], dict[str, Any]]]:
        """The data and the metadata of each of the cell's outputs."""
        for group, part in zip(self._groups, self.parts, strict=True):
            if isinstance(group, Picture) and group.media_type == "image/png":
                about = {"alt": group.alt, "width": group.width, "height": group.height}
                data = {"image/png": b64encode(group.content).decode(), "text/plain": group.alt}
                yield data, {"image/png": about}
            elif isinstance(group, Picture):
                yield {"image/svg+xml": group.content.decode(), "text/plain": group.alt}, {}
            elif isinstance(group, Drawing):
                yield {"image/svg+xml": group.svg, "text/plain": group.alt}, {}
            else:
                markup = f"{html.style()}{part}" if self._styled else str(part)
                yield {"text/html": markup, "text/plain": markdown.document(group)}, {}

    def _ipython_display_(self) -> None:
        from IPython.display import publish_display_data

        for data, metadata in self.outputs():
            publish_display_data(data, metadata)


class StudyReport:
    def __init__(self, subject: Subject, *, alone: bool) -> None:
        self._subject, self._alone = subject, alone
        self.runs = Runs(as_made(subject.score.data))
        """The runs behind the report, as a rule has them."""

    def summary(self) -> Section:
        subject = self._subject
        blocks: list[Block] = [
            Heading(2, "The study" if self._alone else prose(subject.title), anchor(subject.study)),
            *timeline.state(subject.study),
        ]
        if subject.plan.description:
            blocks.append(Paragraph(prose(subject.plan.description)))
        return Section(blocks)

    def entries(self, part: str) -> Section:
        """The entries of one part: confirmatory, selection, changed, exploratory or post-hoc."""
        if part not in PARTS:
            raise PreregError(f"a report has no part {part!r}. {suggest(part, PARTS)}")
        return Section(entries.part(self._subject, part))

    def trials(self) -> Section:
        """A search's trials, and for a study that takes settings from one, how the chosen trials held up."""
        return Section([*trials.searched(self._subject), *trials.confirmed(self._subject)])

    def candidates(self) -> Section:
        return Section(candidates.section(self._subject))

    def factors(self) -> Section:
        return Section(factors.section(self._subject), long_form=True)

    def run_sets(self) -> Section:
        return Section(findings.side_by_side(self._subject), long_form=True)

    def figures(self) -> Section:
        """The exhibits of the study's figures.py, and those of the columns to show."""
        subject = self._subject
        if not subject.exhibits:
            return Section([])
        lead = (
            f"These are drawn from the set {subject.run_set.name!r}. They are no part of the freeze, and "
            "decide nothing."
        )
        return Section(
            [
                Heading(3, "Exhibits", anchor(subject.study, "exhibits")),
                Paragraph(lead),
                *(block for drawn in subject.exhibits for block in drawn.blocks),
            ],
            long_form=True,
        )

    def design(self) -> Section:
        return Section(design.section(self._subject), long_form=self._subject.has_results)

    def provenance(self) -> Section:
        subject = self._subject
        return Section(
            [
                *timeline.section(subject.study),
                *amendments.section(subject, 3),
                *provenance.mishaps(subject),
                *provenance.origins(subject),
            ],
            long_form=True,
        )


def _contents(subject: Subject) -> Text:
    study = subject.study
    parts = [
        Link(f"{subject.part_title(part)} ({', '.join(one.name for one in members)})", anchor(study, part))
        for part in PARTS
        if (members := subject.members(part))
    ]
    appendices = {
        "trials": ("Trials", trials.has_trials(subject)),
        "tuned": ("Tuned and confirmed", trials.sources(subject)),
        "candidates": ("Candidates", subject.view.candidates),
        "factors": ("Arms by factor", factors.has_tables(subject)),
        "sets": ("Run sets", subject.others),
        "exhibits": ("Exhibits", subject.exhibits),
        "design": ("Design", True),
        "timeline": ("Timeline", timeline.has_history(study)),
        "amendments": ("Amendments", study.frozen),
        "mishaps": ("Failed runs", provenance.has_attempts(study)),
        "digests": ("Digests", True),
    }
    links = (Link(text, anchor(study, name)) for name, (text, there) in appendices.items() if there)
    return (
        Link(subject.title, anchor(study)),
        ": ",
        *joined(parts, " · "),
        ". Appendices: ",
        *joined(links, " · "),
    )


def _chosen(project: Project, study: str | None, run_set: str | None) -> list[Study]:
    """The studies of a report, provided that their plans and runs are as the ledger has them."""
    studies = list(project.studies.values()) if study is None else [project.study(study)]
    faults = [fault for one in studies for fault in audit.faults_of(one)]  # with the project's
    trust.require("score", faults if studies else audit.project_faults(project.archive, project.document))
    if run_set is not None and studies and not any(one.has_set(run_set) for one in studies):
        studies[0].run_set(run_set)  # says why not
    return [one for one in studies if run_set is None or one.has_set(run_set)]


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
        studies = _chosen(project, study, runs)
        shows = shown.parse(show, project, studies)
        self._subjects = {one.name: Subject(one, runs, shows) for one in studies}
        self._ended = list(disclosures.of_project(project))
        self.studies = list(self._subjects)

    def __getitem__(self, study: str) -> StudyReport:
        if study not in self._subjects:
            raise PreregError(f"the report has no study {study!r}. {suggest(study, self._subjects)}")
        return StudyReport(self._subjects[study], alone=len(self._subjects) == 1)

    @property
    def _has_results(self) -> bool:
        return any(subject.has_results for subject in self._subjects.values())

    @property
    def title(self) -> str:
        if not self.studies:
            return "Report: no study is under way"
        names = ", ".join(self.studies) if len(self.studies) > 1 else self._subjects[self.studies[0]].title
        return f"{'Report' if self._has_results else 'Registration'}: {names}"

    def _ended_studies(self, level: int) -> list[Block]:
        if not self._ended:
            return []
        return [Heading(level, "Studies that have ended"), Bullets([sentence(line) for line in self._ended])]

    def _by_study(self, part: Callable[[SetView], Iterable[Block]]) -> Iterator[Block]:
        for subject in self._subjects.values():
            if (blocks := list(part(subject.view))) and len(self._subjects) > 1:
                yield Heading(3, Link(subject.title, anchor(subject.study)))
            yield from blocks

    @cached_property
    def _verdicts(self) -> list[Block]:
        return list(self._by_study(findings.verdict_table))

    @cached_property
    def _disclosures(self) -> list[Block]:
        blocks = [*self._by_study(findings.disclosures), *self._ended_studies(3)]
        return [Heading(2, "Disclosures"), *blocks] if blocks else []

    def findings(self) -> Section:
        made = (
            f"Made by pytest-prereg {version('pytest-prereg')} from the ledger and the runs, once their "
            "digests were checked. To check it, run `prereg verify` and `pytest prereg/` in the project, or "
            "run `report.ipynb` again."
        )
        return Section(
            [
                Heading(1, prose(self.title)),
                *self._verdicts,
                Heading(2, "Key"),
                *key.terms(self._subjects.values()),
                *self._disclosures,
                Heading(2, "Contents"),
                Bullets([_contents(subject) for subject in self._subjects.values()], "aside"),
                Paragraph(SHORT_FORM, "aside"),
                Paragraph(prose(made), "aside"),
            ],
            styled=True,
        )

    def texts(self) -> dict[str, str]:
        """The Markdown files, by name."""
        forms = [block for subject in self._subjects.values() for block in registration.forms(subject)]
        return {
            "verdicts.md": markdown.document(
                [Heading(2, prose(self.title)), *self._verdicts, *self._disclosures]
            ),
            "registration.md": markdown.document(forms or [Paragraph("No study is under way.")]),
        }
