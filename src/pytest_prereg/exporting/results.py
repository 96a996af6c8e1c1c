"""What `--show` adds to an export: a LaTeX table of each column, and plots with their captions."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from ..errors import Incomplete, PreregError
from ..files import digest_bytes
from ..plan.schema import CONFIRMATORY
from ..report import plots
from ..report.plots import Plot
from ..report.shown import Level, Show, Shown, level_text
from ..scoring.view import SetView
from . import latex
from .macros import Macro, study_part

_OTHER_FILES = ("macros", "verdicts", "checks", "statement", "appendix")


def ending(view: SetView, suffix: str) -> str:
    """That of a set's file. Only the confirmatory set, or a gate's newest candidate, goes unnamed."""
    run_set = view.score.run_set
    return suffix if run_set.standing == CONFIRMATORY else f".{run_set.name}{suffix}"


def _cell(shown: Shown, level: Level, arm: str) -> str:
    if (cell := shown.cells[level].get(arm)) is None:
        return "--"
    mean = shown.rounded(cell.mean).replace("inf", r"\infty")
    if arm in shown.best(level):
        mean = rf"\mathbf{{{mean}}}"
    if cell.sd is None:
        return f"${mean}$"
    sd = shown.rounded(cell.sd)
    widest = max(len(shown.rounded(row[arm].sd or 0)) for row in shown.cells.values() if arm in row)
    room = r"\phantom{0}" * (widest - len(sd))  # so that the means stand under each other
    return rf"${mean}\,{{\scriptstyle\pm\,{sd}{room}}}$"


def table(shown: Shown) -> str:
    """Of the arms and the levels, those that are more run down the page."""
    names = [level_text(level) if level else shown.label for level in shown.cells]
    rows = [[latex.text(", ".join(shown.by)), *map(latex.text, shown.arms)]]
    for name, level in zip(names, shown.cells, strict=True):
        rows.append([latex.text(name), *(_cell(shown, level, arm) for arm in shown.arms)])
    if ranks := shown.ranks:
        rows.append([r"\emph{mean rank}", *(f"${ranks.means[arm]:.2f}$" for arm in shown.arms)])
    if len(names) < len(shown.arms):
        rows = [list(column) for column in zip(*rows, strict=True)]
        rows[0][0] = ""
    return latex.numbers_table(rows, latex.text(shown.table_note))


def _rounded(facts: Any) -> Any:
    """The last digits differ between machines, and would make a plot look out of date."""
    if isinstance(facts, dict):
        return _rounded(list(facts.items()))
    if isinstance(facts, list | tuple):
        return list(map(_rounded, facts))
    return f"{facts:z.6g}" if isinstance(facts, float) else facts


def digest_of(plot: Plot) -> str:
    """Of what a plot shows. Its file differs with each release of matplotlib."""
    return digest_bytes(ascii(_rounded([plot.notice, plot.facts])).encode())


@dataclass
class Exhibits:
    tables: dict[str, str] = field(default_factory=dict)
    plots: dict[str, Plot] = field(default_factory=dict)
    """Both are by the names of their files."""
    captions: list[Macro] = field(default_factory=list)
    not_drawn: list[str] = field(default_factory=list)
    """For the author: why a table has no ranks or profile beside it."""

    def add(self, view: SetView, name: str, plot: Plot) -> None:
        self.plots[name + ending(view, ".pdf")] = plot
        body = latex.text(plot.caption)
        self.captions.append(Macro("caption", study_part(view.score), name, "", "", body, plot.caption))


def _stems(shows: Sequence[Show]) -> Iterator[str]:
    """What each column's files are called: names that LaTeX and every disk take, and no two the same."""
    taken = set(_OTHER_FILES)
    for show in shows:
        stem = re.sub(r"\W+", "_", show.name, flags=re.ASCII)[:80]
        while stem.lower() in taken:
            stem += "_"
        taken.add(stem.lower())
        yield stem


def exhibits(views: Sequence[SetView], shows: Sequence[Show]) -> Exhibits:
    """Those of each set that has the runs for them."""
    found = Exhibits()
    for show, stem in zip(shows, _stems(shows), strict=True):
        before = len(found.tables)
        for view in views:
            with suppress(Incomplete):
                shown = Shown(view.score, show)
                file = stem + ending(view, ".tex")
                found.tables[file] = table(shown)
                if shown.not_drawn:
                    found.not_drawn.append(f"{file}: {' '.join(shown.not_drawn)}")
                for plot in plots.of_column(shown):
                    found.add(view, f"{stem}-{plot.kind}", plot)
        if len(found.tables) == before:
            raise PreregError(f"--show {show.name}: no arm of any set has all its runs, with that column.")
    for view in views if shows else ():
        for plot in plots.of_entries(view):
            found.add(view, plot.kind, plot)
    return found
