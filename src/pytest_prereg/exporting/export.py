"""`prereg export`: a folder that a paper inputs, and whether that folder is still true."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from ..errors import Incomplete, PreregError, listing
from ..files import digest_bytes, to_json, write_whole
from ..plan.schema import CONFIRMATORY
from ..project import trust
from ..project.project import Project
from ..report import appendices, markdown, plots, registration, shown, spreadsheet
from ..report.blocks import visible
from ..report.document import require_room
from ..report.subject import Subject
from ..scoring.view import SetView, view_of
from . import latex, macros, statement, tables

INDEX = "export.json"
"""It has the digest of each file as written, by which a later export tells its own files from the user's."""
_OUR_NAME = re.compile(r"\w[\w.-]*\.(tex|csv|md|txt|pdf)")


class _Index(BaseModel):
    """What an export remembers."""

    study: str
    files: dict[str, str]
    show: list[str] = []
    plots: dict[str, str] = {}
    """For each plot's file, the digest of what it shows."""


def _ending(view: SetView, suffix: str) -> str:
    """That of a set's file. Only the confirmatory set, or a gate's newest candidate, goes unnamed."""
    run_set = view.score.run_set
    return suffix if run_set.standing == CONFIRMATORY else f".{run_set.name}{suffix}"


def _rounded(facts: Any) -> Any:
    """The last digits differ between machines, and would make a plot look out of date."""
    if isinstance(facts, dict):
        return _rounded(list(facts.items()))
    if isinstance(facts, list | tuple):
        return list(map(_rounded, facts))
    return f"{facts:z.6g}" if isinstance(facts, float) else facts


class _Contents:
    """An export's files by name. Its plots are not drawn yet."""

    def __init__(self, project: Project, name: str, show: Sequence[str]) -> None:
        study = project.study(name)
        shows, subject = shown.parse(show, project, [study]), Subject(study, CONFIRMATORY)
        trust.require("score", (fault for score in subject.scores if score.preview for fault in score.faults))
        # Each set has a table of its own, and the first is the confirmatory one.
        first = view_of(subject.score, subject.others)
        views = [first, *first.others]
        self._heading = (
            f"% Written by `prereg export {name}`. Run that again in place of editing this file.\n"
        )
        self._macros: list[macros.Macro] = []
        self.plots: dict[str, plots.Plot] = {}
        self.not_drawn: list[str] = []
        """For the author: why a table has no ranks or profile beside it."""
        self.files = {
            "registration.md": markdown.document(registration.forms(subject)).encode(),
            "verdicts.csv": spreadsheet.verdicts(views),
            "figures.csv": tables.figures_csv(views),
            "checks.csv": tables.checks_csv(views),
        }
        if tuned := appendices.tuned_and_confirmed(subject):
            self.files["tuned.csv"] = tuned.download
        prose = {"statement": statement.statement(views), "appendix": statement.appendix(project, views)}
        for stem, paragraphs in prose.items():
            self._add_tex(f"{stem}.tex", latex.paragraphs(paragraphs))
            self.files[f"{stem}.txt"] = visible("\n\n".join(paragraphs) + "\n").encode()
        for view in views:
            self._add_set(view)
            for plot in plots.of_entries(view) if shows else ():
                self._add_plot(view, plot.kind, plot)
        for one in shows:
            self._add_column(views, one)
        self._add_tex("macros.tex", macros.document(self._macros))
        self.files["macros.csv"] = macros.listed(self._macros)

    def _add_tex(self, file: str, text: str) -> None:
        self.files[file] = (self._heading + text).encode()

    def _add_set(self, view: SetView) -> None:
        self._macros += (own := list(macros.macros_of(view)))
        self._add_tex(f"verdicts{_ending(view, '.tex')}", tables.verdicts_tex(view))
        calls = (f"{macro.call}\\medskip\n" for macro in own if macro.kind == "checks")
        self._add_tex(f"checks{_ending(view, '.tex')}", "".join(calls))
        for table in view.score.study.plan.outputs:
            if rows := tables.rows_csv(view.score, table):
                self.files[f"rows.{view.score.run_set.name}.{table}.csv"] = rows

    def _add_plot(self, view: SetView, name: str, plot: plots.Plot) -> None:
        self.plots[name + _ending(view, ".pdf")] = plot
        study, body = macros.study_part(view.score), latex.text(plot.caption)
        self._macros.append(macros.Macro("caption", body, plot.caption, study, name))

    def _add_column(self, views: list[SetView], show: shown.Show) -> None:
        """Its table and plots for each set that has the runs, under a name that LaTeX and every disk take."""
        stem, before = re.sub(r"\W+", "_", show.name, flags=re.ASCII)[:80], len(self.files)
        taken = {"macros", *(file.partition(".")[0].lower() for file in self.files if file.endswith(".tex"))}
        while stem.lower() in taken:
            stem += "_"
        for view in views:
            with suppress(Incomplete):
                column, file = shown.Shown(view, show), stem + _ending(view, ".tex")
                self._add_tex(file, latex.results_table(column.table, column.table_note))
                if column.not_drawn:
                    self.not_drawn.append(f"{file}: {' '.join(column.not_drawn)}")
                for plot in plots.of_column(column):
                    self._add_plot(view, f"{stem}-{plot.kind}", plot)
        if len(self.files) == before:
            raise PreregError(f"--show {show.name}: no arm of any set has all its runs, with that column.")

    @property
    def plot_digests(self) -> dict[str, str]:
        """Of what each plot shows. Its file differs with each release of matplotlib."""
        facts = {file: _rounded([plot.notice, plot.facts]) for file, plot in self.plots.items()}
        return {file: digest_bytes(ascii(facts[file]).encode()) for file in facts}


def _written_before(folder: Path, study: str) -> _Index:
    if not (folder / INDEX).exists():
        return _Index(study=study, files={})
    try:
        index = _Index.model_validate_json((folder / INDEX).read_bytes())
    except ValidationError:
        problem = f"{folder / INDEX} is not as an export wrote it. Delete the export, and make it again."
        raise PreregError(problem) from None
    if index.study != study:
        raise PreregError(f"{folder} holds the export of {index.study}. Give each study a folder of its own.")
    index.files = {name: digest for name, digest in index.files.items() if _OUR_NAME.fullmatch(name)}
    return index


def _digest_of(file: Path) -> str | None:
    """Line ends do not count, since git may have changed them."""
    return digest_bytes(file.read_bytes()) if file.exists() else None


def stale(project: Project, name: str, folder: Path, show: Sequence[str] | None = None) -> Iterator[str]:
    """A line for each file in the folder that a new export would change."""
    before = _written_before(folder, name)
    contents = _Contents(project, name, before.show if show is None else show)
    fresh: dict[str, str | None] = {file: digest_bytes(content) for file, content in contents.files.items()}
    for file, digest in contents.plot_digests.items():  # one that still shows the same need not be drawn
        fresh[file] = before.files.get(file) if before.plots.get(file) == digest else None
    for file in sorted(fresh.keys() | before.files.keys()):
        found = _digest_of(folder / file)
        if file not in fresh:
            if found:
                yield f"{folder / file} is no longer part of the export"
        elif found is None:
            yield f"{folder / file} is missing"
        elif found != fresh[file]:
            yield f"{folder / file} {'is out of date' if found == before.files.get(file) else 'was edited'}"


def export(project: Project, name: str, folder: Path, show: Sequence[str] | None = None) -> list[str]:
    """Write the files, and give the lines that tell the author so.

    No file is replaced or removed unless an export wrote it so.
    With no `show`, it shows what the folder's last export did.
    """
    earlier = _written_before(folder, name)
    before, show = earlier.files, earlier.show if show is None else list(show)
    contents = _Contents(project, name, show)
    fresh = contents.files | {file: plot.pdf() for file, plot in contents.plots.items()}
    digests = {file: digest_bytes(fresh[file]) for file in sorted(fresh)}
    fresh[INDEX] = to_json(
        _Index(study=name, files=digests, show=show, plots=contents.plot_digests).model_dump()
    )
    require_room(project, [folder / file for file in fresh])
    ours = before.items() | {(file, digest_bytes(content)) for file, content in fresh.items()}
    found = {file: _digest_of(folder / file) for file in sorted((fresh.keys() | before.keys()) - {INDEX})}
    if foreign := [folder / file for file, digest in found.items() if digest and (file, digest) not in ours]:
        raise PreregError(
            f"an export would replace {listing(foreign)}, which no export wrote as it is now. Move that "
            "away, or give another --out."
        )
    for file in before.keys() - fresh.keys():
        (folder / file).unlink(missing_ok=True)
    # The index comes last, so that after a kill it still vouches for the old files.
    write_whole({folder / file: content for file, content in fresh.items()}, sync=False)
    return [*(f"Wrote {folder / file}" for file in sorted(fresh)), *contents.not_drawn]
