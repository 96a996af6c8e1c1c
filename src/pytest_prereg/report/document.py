"""The report, section by section. Each cell of the notebook calls one method here."""

import base64
from collections.abc import Iterable, Iterator
from importlib.metadata import version
from itertools import groupby
from pathlib import Path
from typing import Any

from ..errors import PreregError, suggest
from ..paths import PLAN_FILE, find_root
from ..project import audit, trust
from ..project.project import Project
from ..project.study import Study
from ..resampling.firmness import FIRM
from ..rules.arguments import Runs
from . import design, entries, exhibits, findings, html, markdown, provenance
from .blocks import Block, Bullets, Fold, Heading, Link, Mono, Paragraph, Picture, Strong, joined
from .subject import PARTS, Subject
from .words import anchor

KEY = [
    (Strong("Verdict."), f" {design.SCORING}"),
    (
        Strong("Standing."),
        " Only a confirmatory entry, or its replication, is a test of a claim that was frozen before the "
        "results. Retrospective runs, and entries that are exploratory, post hoc or changed after results, "
        "confirm nothing.",
    ),
    (
        Strong("Firmness."),
        " The share of resamples, which are experiments simulated from these runs, in which the same rule "
        f"gives the same outcome. Firm means {FIRM} or more. It changes no verdict.",
    ),
]
PLOT_KEY = (
    "In the plots, a ring is one run, and an upright stroke is its arm's mean. A dashed line is the bound, "
    "and a comparison holds on its shaded side. The figure is a diamond if it holds and a cross if not, with"
    " its seed band to either side."
)


class Section:
    """What one cell shows."""

    def __init__(self, blocks: Iterable[Block | Picture], *, styled: bool = False) -> None:
        self.blocks, self._styled = list(blocks), styled

    def _outputs(self) -> Iterator[tuple[dict[str, str], dict[str, Any]]]:
        for is_picture, group in groupby(self.blocks, lambda block: isinstance(block, Picture)):
            blocks: list[Any] = list(group)
            for p in blocks if is_picture else ():
                about = {"alt": p.alt, "width": p.width, "height": p.height}
                yield (
                    {"image/png": base64.b64encode(p.png).decode(), "text/plain": p.alt},
                    {"image/png": about},
                )
            if not is_picture:
                page = (html.style() if self._styled else "") + html.fragment(blocks)
                yield {"text/html": page, "text/plain": markdown.document(blocks)}, {}

    def _ipython_display_(self) -> None:
        from IPython.display import publish_display_data

        for data, metadata in self._outputs():
            publish_display_data(data, metadata | {"prereg": True})


class StudyReport:
    def __init__(self, subject: Subject, *, alone: bool) -> None:
        self._subject, self._alone = subject, alone
        self.runs = Runs(subject.score.data)
        """The runs behind the report, as a rule has them."""

    def _contents(self) -> Iterator[Link]:
        subject, study = self._subject, self._subject.study
        for name in PARTS:
            if subject.members(name):
                yield Link(entries.part_title(subject, name), anchor(study, name))
        sections = {
            "sets": ("Run sets", subject.others),
            "figures": ("Figures", subject.exhibits),
            "design": ("Design", True),
            "amendments": ("Amendments", study.frozen),
            "mishaps": ("Failed runs", any(run_set.attempts for run_set in study.sets.values())),
            "digests": ("Digests", True),
        }
        yield from (Link(text, anchor(study, name)) for name, (text, there) in sections.items() if there)

    def summary(self) -> Section:
        subject = self._subject
        return Section(
            [
                Heading(2, "The study" if self._alone else subject.title, anchor(subject.study)),
                *design.state(subject),
                *[Paragraph(subject.plan.description)] * bool(subject.plan.description),
                Paragraph(joined(list(self._contents()), " · "), "aside"),
                *[Paragraph(PLOT_KEY, "aside")] * bool(subject.run_set.attempts),
            ]
        )

    def entries(self, part: str) -> Section:
        """`part` is confirmatory, changed, exploratory or post-hoc."""
        if part not in PARTS:
            raise PreregError(f"a report has no part {part!r}. {suggest(part, PARTS)}")
        return Section(entries.part(self._subject, part))

    def run_sets(self) -> Section:
        return Section(findings.side_by_side(self._subject))

    def figures(self) -> Section:
        subject, drawn = self._subject, self._subject.exhibits
        lead = (
            f"These are drawn from the set {subject.run_set.name!r}. They are no part of the freeze, and "
            "decide nothing."
        )
        opening: list[Block] = [Heading(3, "Figures", anchor(subject.study, "figures")), Paragraph(lead)]
        return Section(
            [
                *opening * bool(drawn),
                *(b for one in drawn for b in exhibits.draw(subject.score, drawn, one)),
            ]
        )

    def design(self) -> Section:
        return Section([*design.design(self._subject, 3), *design.sources(self._subject)])

    def provenance(self) -> Section:
        subject = self._subject
        return Section(
            [*provenance.amendments(subject, 3), *provenance.mishaps(subject), *provenance.origins(subject)]
        )


def chosen(project: Project, study: str | None, run_set: str | None) -> list[Study]:
    """The studies of a report, provided that their plans and runs are as the ledger has them."""
    studies = list(project.studies.values()) if study is None else [project.study(study)]
    trust.require("score", (fault for one in studies for fault in audit.faults_of(one)))
    if run_set is not None and not any(one.has_set(run_set) for one in studies):
        studies[0].run_set(run_set)  # says why not
    return [one for one in studies if run_set is None or one.has_set(run_set)]


class Report:
    """The report of one study or of all, in the project around the current folder, or else `elsewhere`."""

    def __init__(self, study: str | None = None, *, runs: str | None = None, elsewhere: str = ".") -> None:
        if not (root := find_root(Path()) or find_root(Path(elsewhere))):
            raise PreregError(
                f"there is no {PLAN_FILE} here or above. Put this notebook in the project's folder."
            )
        self._subjects = {one.name: Subject(one, runs) for one in chosen(Project(root), study, runs)}

    def __getitem__(self, study: str) -> StudyReport:
        if study not in self._subjects:
            raise PreregError(f"the report has no study {study!r}. {suggest(study, self._subjects)}")
        return StudyReport(self._subjects[study], alone=len(self._subjects) == 1)

    @property
    def _has_results(self) -> bool:
        return any(subject.has_results for subject in self._subjects.values())

    @property
    def title(self) -> str:
        first, *more = self._subjects.values()
        names = ", ".join(self._subjects) if more else first.title
        return f"{'Report' if self._has_results else 'Registration'}: {names}"

    def _verdicts(self) -> Iterator[Block]:
        for subject in self._subjects.values():
            if len(self._subjects) > 1:
                yield Heading(3, Link(subject.title, anchor(subject.study)))
            yield from findings.verdict_table(subject)

    def findings(self) -> Section:
        made = (
            f"Made by pytest-prereg {version('pytest-prereg')} from the ledger and the runs, once their "
            "digests were checked. To check it, run ",
            *(Mono("prereg verify"), " and ", Mono("pytest prereg/"), " in the project, or run "),
            *(Mono("report.ipynb"), " again."),
        )
        return Section(
            [
                Heading(1, self.title),
                Paragraph(made, "aside"),
                Heading(2, "Findings" if self._has_results else "Claims"),
                *self._verdicts(),
                Fold("How to read this", [Bullets(KEY)]),
            ],
            styled=True,
        )

    def texts(self) -> dict[str, str]:
        """The Markdown files, by name."""
        return {
            "verdicts.md": markdown.document([Heading(2, self.title), *self._verdicts()]),
            "registration.md": markdown.document(
                b for s in self._subjects.values() for b in design.registration(s)
            ),
        }
