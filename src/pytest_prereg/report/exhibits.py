"""A study's exhibits: those of `--show`, and the functions marked `@exhibit` in its figures.py."""

from __future__ import annotations

import inspect
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import TYPE_CHECKING, Any

from ..display.checks import number
from ..errors import Incomplete, PreregError, listing, suggest
from ..project.study import Study
from ..resampling.workers import spread
from ..rules.arguments import Params, Runs
from ..rules.trace import Trace
from ..scoring.load import as_made
from ..scoring.verdicts import Score
from ..scoring.view import SetView
from ..storage.syntax import read_source
from . import canvas, plots
from .blocks import Block, Fold, Link, Paragraph, Table, anchor, entry_link, joined, prose, sentences
from .shown import Show, Shown

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Sheet:
    """What an exhibit is given: the runs to draw, and the panels and tables to draw them on."""

    series = staticmethod(canvas.series)

    def __init__(self, score: Score) -> None:
        self._score = score
        self.runs = Runs(as_made(score.data))
        """As a rule has them, after the plan's exclusions."""
        self._panels: list[tuple[Figure, str]] = []
        self._below: list[Block] = []
        self._highlights: list[str] = []

    def params(self, entry: str) -> Params:
        return self._score.rules.params[_known(self._score.study, entry)]

    def traces(self, entry: str) -> list[Trace]:
        """What each of an entry's criteria compared and noted, so that no exhibit need repeat its rule."""
        outcome = self._score.judgements[_known(self._score.study, entry)].outcome
        if not outcome.reached:
            raise Incomplete(f"{entry} has no verdict: {outcome.reason}")
        return [result.trace for result in outcome.results]

    def arms_with(self, table: str, *columns: str, among: Sequence[str] | None = None) -> list[str]:
        """The arms, in the plan's order, whose runs all have a table and these columns.

        The report names those that the plan gives them and the set lacks. If none is left, it says so in the
        exhibit's place.
        """
        plan, run_set = self._score.study.plan, self._score.run_set
        if table not in plan.outputs:
            raise PreregError(f"the plan has no table {table!r}. {suggest(table, plan.outputs)}")
        spec = plan.outputs[table]
        for name, known in [*((c, spec.values) for c in columns), *((a, plan.arms) for a in among or ())]:
            if name not in known:
                raise PreregError(f"the plan has no {name!r} there. {suggest(name, known)}")
        planned = [
            arm
            for arm in plan.arms
            if (among is None or arm in among) and (held := spec.values_of(arm)) and set(columns) <= set(held)
        ]
        lacking = {}
        for arm in planned:
            try:
                for column in columns or spec.values_of(arm)[:1]:
                    self.runs.table(table).values(column, arm)
            except Incomplete as error:
                lacking[arm] = str(error)
        if len(lacking) == len(planned):
            if not any(table in run.tables for run in run_set.counted):
                raise Incomplete(f"the set {run_set.name} has no table {table!r}")
            raise Incomplete(next(iter(lacking.values()), f"no such arm has the table {table!r}"))
        if lacking:
            self.say(f"Left out, for want of runs or of data in {run_set.name}: {listing(lacking, 20)}.")
        return [arm for arm in planned if arm not in lacking]

    def panel(self, alt: str, *, height: float = 2.6) -> Figure:
        """A matplotlib `Figure`, 3.875 inches wide. `alt` tells a reader who cannot see it what it shows."""
        if not alt.strip():
            raise PreregError("a panel needs an alt text. Say what it shows.")
        self._panels.append((panel := canvas.panel(height), alt))
        return panel

    def table(self, title: str, header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
        """A table under the panels, folded away."""
        if any(len(row) != len(header) for row in rows):
            raise PreregError(
                f"each row of the table {title!r} needs {len(header)} cells, as its header has."
            )
        cells = [[cell.item() if hasattr(cell, "item") else cell for cell in row] for row in rows]
        numeric = [i for i in range(len(header)) if any(type(row[i]) in (int, float) for row in cells)]
        texts = [[cell if type(cell) in (int, float) else number(cell) for cell in row] for row in cells]
        table = Table(f"{self._score.study.name} {title}", list(header), texts, numeric)
        self._below.append(Fold(title, [table]))

    def say(self, text: str) -> None:
        """A line of text under the panels."""
        if (line := Paragraph(prose(text), "aside")) not in self._below:
            self._below.append(line)

    def highlight(self, text: str) -> None:
        """A line of text above the panels, which the entries that the exhibit is about repeat."""
        self._highlights.append(text)


@dataclass(frozen=True)
class Exhibit:
    title: str
    about: tuple[str, ...]
    draw: Callable[[Sheet], None]


def exhibit(title: str, *, about: Sequence[str] = ()) -> Callable[[Callable[[Sheet], None]], Exhibit]:
    """Mark a function that draws an exhibit. Its docstring is the caption. Entries in `about` link to it."""
    if not isinstance(title, str):
        raise PreregError('an exhibit needs a title: write @exhibit("Its title").')
    return lambda draw: Exhibit(title, (about,) if isinstance(about, str) else tuple(about), draw)


def _known(study: Study, entry: str) -> str:
    if entry not in study.plan.hypotheses:
        raise PreregError(f"{study.name} has no entry {entry!r}. {suggest(entry, study.plan.hypotheses)}")
    return entry


def path_of(study: Study) -> str:
    return f"experiments/{study.name}/figures.py"


@contextmanager
def _running(study: Study) -> Iterator[None]:
    """Let the study's file import from its project, and turn what it raises into a message with its line."""
    sys.path.insert(0, str(study.root))
    try:
        yield
    except (Exception, SystemExit) as error:
        place = path = path_of(study)
        for frame, line in traceback.walk_tb(error.__traceback__):
            if frame.f_code.co_filename == path:
                place = f"{path}:{line}"
        kind = "" if isinstance(error, PreregError) else f"{type(error).__name__}: "
        raise PreregError(f"{place}: {kind}{error}") from error
    finally:
        sys.path.remove(str(study.root))


def _load(study: Study) -> list[Exhibit]:
    path = path_of(study)
    if not (study.root / path).is_file():
        return []
    canvas.require_matplotlib(path)
    module = ModuleType(f"experiments.{study.name}.figures")
    module.__file__, module.__package__ = str(study.root / path), f"experiments.{study.name}"
    sys.modules[module.__name__] = module  # dataclasses look their module up there
    source = read_source(study.root, path)
    with _running(study):
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
        found = [value for value in vars(module).values() if isinstance(value, Exhibit)]
        for entry in (entry for one in found for entry in one.about):
            _known(study, entry)
    return found


@dataclass(frozen=True)
class Drawn:
    """An exhibit as it came out on one set."""

    title: str
    blocks: list[Block]
    about: tuple[str, ...] = ()
    highlights: Sequence[str] = ()


def _draw(score: Score, one: Exhibit) -> Drawn:
    study, sheet = score.study, Sheet(score)
    with _running(study), canvas.styled():
        try:
            one.draw(sheet)
        except Incomplete as error:
            lead = "Not drawn in full" if sheet._panels else "Not drawn"
            sheet._below.append(Paragraph(f"{lead}: {error}.", "notice"))
        # A panel that was begun when the data ran out would be an empty frame.
        pictures = [
            canvas.picture(panel, alt)
            for panel, alt in sheet._panels
            if any(axes.has_data() for axes in panel.axes)
        ]
    caption = prose(" ".join((inspect.getdoc(one.draw) or "").split()))
    if one.about:
        caption += (" See ", *joined(entry_link(study, entry) for entry in one.about), ".")
    above = [Paragraph(text) for text in (caption, *map(prose, sheet._highlights)) if text]
    return Drawn(one.title, [*above, *pictures, *sheet._below], one.about, sheet._highlights)


def _pictures(found: Iterable[plots.Plot]) -> Iterator[Block]:
    for plot in found:
        with plot.figure() as figure:
            picture = canvas.picture(figure, plot.caption)
        yield from (picture, Paragraph(plot.caption, "aside"))


def _of_show(view: SetView, show: Show) -> Drawn:
    try:
        shown = Shown(view, show)
    except Incomplete as error:
        return Drawn(show.name, [Paragraph(f"Not drawn: {error}.", "notice")])
    note, lacking = Paragraph(shown.table_note, "aside"), sentences(shown.not_drawn, "aside")
    return Drawn(show.name, [shown.table, note, *_pictures(plots.of_column(shown)), *lacking])


def draw(view: SetView, shows: Sequence[Show]) -> dict[Link, Drawn]:
    """The study's own exhibits, and then those that `prereg export --show` writes, each under its link.

    They take most of a report's time, so every core draws.
    """
    score, study = view.score, view.score.study
    tasks = [partial(_draw, score, one) for one in _load(study)]
    tasks += [partial(_of_show, view, show) for show in shows]
    every = [one for _, one in sorted(spread(dict(enumerate(tasks)), None))]
    if shows and (pictures := list(_pictures(plots.of_entries(view)))):
        every.append(Drawn("Each entry against its bound", pictures))
    return {
        Link(f"Exhibit {number}. {one.title}", anchor(study, "exhibit", number)): one
        for number, one in enumerate(every, 1)
    }
