"""`prereg export`: a folder that a paper inputs, and whether that folder is still true."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ..errors import PreregError, listing
from ..files import digest_bytes, to_json, write_whole
from ..paths import RECORD
from ..plan.schema import CONFIRMATORY
from ..project import audit, trust
from ..project.project import Project
from ..report import canvas, markdown, registration, shown, spreadsheet, trials
from ..report.blocks import visible
from ..report.plots import Plot
from ..report.subject import Subject
from ..scoring.view import view_of
from . import latex, macros, results, sheets, statement, tables
from .results import Exhibits

INDEX = "export.json"
"""It has the digest of each file as written, by which a later export tells its own files from the user's."""
_OUR_NAME = re.compile(r"\w[\w.-]*\.(tex|csv|md|txt|pdf)")


class _Index(NamedTuple):
    """What an export remembers."""

    files: dict[str, str]
    show: list[str]
    plots: dict[str, str]
    """For each plot's file, the digest of what it shows."""


def contents(project: Project, name: str, show: Sequence[str]) -> tuple[dict[str, bytes], Exhibits]:
    """The export's files by name, and its exhibits, whose plots are not drawn yet."""
    study = project.study(name)
    shows = shown.parse(show, project, [study])
    trust.require(
        "score", [*audit.project_faults(project.archive, project.document), *audit.faults_of(study)]
    )
    subject = Subject(study, CONFIRMATORY)
    scores = subject.scores
    trust.require("score", (fault for score in scores if score.preview for fault in score.faults))
    # Each set has a table of its own, and the first is the confirmatory one.
    views = [view_of(subject.score, subject.others), *map(view_of, subject.others)]
    exhibits = results.exhibits(views, shows)
    defined = [*(macro for view in views for macro in macros.macros_of(view)), *exhibits.captions]
    texts = {"macros.tex": macros.document(defined), **exhibits.tables}
    found = {
        "registration.md": markdown.document(registration.forms(subject)).encode(),
        "macros.csv": sheets.calls(defined),
        "verdicts.csv": spreadsheet.as_csv(spreadsheet.verdicts(views)),
        "figures.csv": sheets.figures(views),
        "checks.csv": sheets.checks(views),
    }
    if trials.sources(subject):
        found["tuned.csv"] = spreadsheet.as_csv(trials.tuned_and_confirmed(subject))
    prose = {"statement": statement.statement(views), "appendix": statement.appendix(project, views)}
    for stem, paragraphs in prose.items():
        texts[f"{stem}.tex"] = latex.paragraphs(paragraphs)
        found[f"{stem}.txt"] = visible("\n\n".join(paragraphs) + "\n").encode()
    for view in views:
        score, ending = view.score, results.ending(view, ".tex")
        texts[f"verdicts{ending}"] = tables.verdicts(view)
        calls = [
            macro.call
            for macro in defined
            if macro.kind == "checks" and macro.study == macros.study_part(score)
        ]
        texts[f"checks{ending}"] = "".join(f"{call}\\medskip\n" for call in calls)
        for table in study.plan.outputs:
            if rows := sheets.rows_of(score, table):
                found[f"rows.{score.run_set.name}.{table}.csv"] = rows
    heading = f"% Written by `prereg export {name}`. Run that again in place of editing this file.\n"
    return found | {file: (heading + text).encode() for file, text in texts.items()}, exhibits


def _written_before(folder: Path, study: str) -> _Index:
    if not (folder / INDEX).exists():
        return _Index({}, [], {})
    try:
        index = json.loads((folder / INDEX).read_bytes())
        earlier_study, digests = index["study"], dict(index["files"])
        show, plots = list(map(str, index.get("show", []))), dict(index.get("plots", {}))
    except (ValueError, KeyError, TypeError):
        raise PreregError(
            f"{folder / INDEX} is not as an export wrote it. Delete the export, and make it again."
        ) from None
    if earlier_study != study:
        raise PreregError(
            f"{folder} holds the export of {earlier_study}. Give each study a folder of its own."
        )
    return _Index({name: one for name, one in digests.items() if _OUR_NAME.fullmatch(name)}, show, plots)


def _digest_of(file: Path) -> str | None:
    """Line ends do not count, since git may have changed them."""
    return digest_bytes(file.read_bytes()) if file.exists() else None


def stale(project: Project, name: str, folder: Path, show: Sequence[str] | None = None) -> Iterator[str]:
    """A line for each file in the folder that a new export would change."""
    before = _written_before(folder, name)
    files, exhibits = contents(project, name, before.show if show is None else show)
    fresh: dict[str, str | None] = {file: digest_bytes(content) for file, content in files.items()}
    for file, plot in exhibits.plots.items():  # one that still shows the same need not be drawn to tell
        fresh[file] = before.files.get(file) if before.plots.get(file) == results.digest_of(plot) else None
    for file in sorted(fresh.keys() | before.files.keys()):
        found = _digest_of(folder / file)
        if file not in fresh:
            if found:
                yield f"{folder / file} is no longer part of the export"
        elif found is None:
            yield f"{folder / file} is missing"
        elif found != fresh[file]:
            yield f"{folder / file} {'is out of date' if found == before.files.get(file) else 'was edited'}"


def _require_room(project: Project, folder: Path, names: list[str]) -> None:
    if not (place := folder.resolve()).is_relative_to(project.root):
        return
    frozen = {path for study in project.studies.values() for path in study.snapshot.paths}
    for path in ((place / name).relative_to(project.root).as_posix() for name in names):
        if RECORD.match(path) or path in frozen:
            raise PreregError(
                f"{path} would lie in the record, or replace a frozen file. Give another --out."
            )


def _drawn(plot: Plot) -> bytes:
    canvas.require_matplotlib("--show")
    with canvas.styled():
        return canvas.pdf(plot.figure())


def export(project: Project, name: str, folder: Path, show: Sequence[str] | None = None) -> list[str]:
    """Write the files, and give the lines that tell the author so.

    No file is replaced or removed unless an export wrote it so.
    With no `show`, it shows what the folder's last export did.
    """
    before, shown_before, _ = _written_before(folder, name)
    show = shown_before if show is None else list(show)
    fresh, exhibits = contents(project, name, show)
    plots = exhibits.plots
    fresh |= {file: _drawn(plot) for file, plot in plots.items()}
    digests = {file: digest_bytes(fresh[file]) for file in sorted(fresh)}
    index = _Index(digests, show, {file: results.digest_of(plot) for file, plot in plots.items()})
    fresh[INDEX] = to_json({"study": name, **index._asdict()})
    _require_room(project, folder, list(fresh))
    ours = before.items() | {(file, digest_bytes(content)) for file, content in fresh.items()}
    found = {file: _digest_of(folder / file) for file in sorted((fresh.keys() | before.keys()) - {INDEX})}
    if foreign := [folder / file for file, digest in found.items() if digest and (file, digest) not in ours]:
        raise PreregError(
            f"an export would replace {listing(foreign)}, which no export wrote as it is now. Move that "
            "away, or "
            "give another --out."
        )
    for file in before.keys() - fresh.keys():
        (folder / file).unlink(missing_ok=True)
    # The index comes last, so that after a kill it still vouches for the old files.
    write_whole({folder / file: content for file, content in fresh.items()}, sync=False)
    return [*(f"Wrote {folder / file}" for file in sorted(fresh)), *exhibits.not_drawn]
