"""A study's own figures: the functions marked `@exhibit` in experiments/STUDY/figures.py."""

from __future__ import annotations

import inspect
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, Any

from ..display.checks import number
from ..errors import Incomplete, PreregError, listing, suggest
from ..project.study import Study
from ..rules.arguments import Params, Runs
from ..rules.trace import Trace
from ..scoring.verdicts import Score
from ..storage.syntax import read_source
from . import canvas
from .blocks import Block, Fold, Heading, Link, Paragraph, Picture, Table, joined
from .words import anchor, entry_anchor

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Sheet:
    """What an exhibit is given: the runs to draw, and the panels and tables to draw them on."""

    series = staticmethod(canvas.series)

    def __init__(self, score: Score) -> None:
        self._score = score
        self.runs = Runs(score.data)
        """As a rule has them, after the plan's exclusions."""
        self._panels: list[tuple[Figure, str]] = []
        self._below: list[Block] = []

    def params(self, entry: str) -> Params:
        return self._score.rules.params[_known(self._score.study, entry)]

    def traces(self, entry: str) -> list[Trace]:
        """What each of an entry's criteria compared and noted, so that no figure need repeat its rule."""
        outcome = self._score.judgements[_known(self._score.study, entry)].outcome
        if not outcome.reached:
            raise Incomplete(f"{entry} has no verdict: {outcome.reason}")
        return [result.trace for result in outcome.results]

    def arms_with(self, table: str, *columns: str, among: Sequence[str] | None = None) -> list[str]:
        """The arms, in the plan's order, whose runs all have a table and these columns.

        The report names those that the plan gives them and the set lacks. If none is left, it says so in the
        figure's place.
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
            if (among is None or arm in among) and (own := spec.values_of(arm)) and set(columns) <= set(own)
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
        """A matplotlib figure, 3.875 inches wide. `alt` tells a reader who cannot see it what it shows."""
        if not alt.strip():
            raise PreregError("a panel needs an alt text. Say what it shows.")
        self._panels.append((figure := canvas.panel(height), alt))
        return figure

    def table(self, title: str, header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
        """A table under the panels, folded away."""
        if any(len(row) != len(header) for row in rows):
            raise PreregError(
                f"each row of the table {title!r} needs {len(header)} cells, as its header has."
            )
        cells = [[cell.item() if hasattr(cell, "item") else cell for cell in row] for row in rows]
        numeric = [i for i in range(len(header)) if any(type(row[i]) in (int, float) for row in cells)]
        self._below.append(Fold(title, [Table(header, [list(map(number, row)) for row in cells], numeric)]))

    def say(self, text: str) -> None:
        """A line of text under the panels."""
        if (line := Paragraph(text, "aside")) not in self._below:
            self._below.append(line)


@dataclass(frozen=True)
class Exhibit:
    title: str
    about: tuple[str, ...]
    draw: Callable[[Sheet], None]


def exhibit(title: str, *, about: Sequence[str] = ()) -> Callable[[Callable[[Sheet], None]], Exhibit]:
    """Mark a function that draws a figure. Its docstring is the caption. Entries in `about` link to it."""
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
def _blamed(study: Study) -> Iterator[None]:
    """Turn what the file raises into a message with its line."""
    try:
        yield
    except (Exception, SystemExit) as error:
        path = path_of(study)
        lines = [
            f":{n}" for frame, n in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == path
        ]
        what = "" if isinstance(error, PreregError) else f"{type(error).__name__}: "
        raise PreregError(f"{path}{''.join(lines[-1:])}: {what}{error}") from error


def load(study: Study) -> list[Exhibit]:
    path = path_of(study)
    if not (study.root / path).is_file():
        return []
    sys.path[:0] = {str(study.root)} - set(sys.path)
    module = ModuleType(f"experiments.{study.name}.figures")
    module.__file__, module.__package__ = str(study.root / path), f"experiments.{study.name}"
    sys.modules[module.__name__] = module  # dataclasses look their module up there
    source = read_source(study.root, path)
    with _blamed(study):
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
        found = [value for value in vars(module).values() if isinstance(value, Exhibit)]
        for entry in (entry for one in found for entry in one.about):
            _known(study, entry)
    return found


def link(study: Study, exhibits: Sequence[Exhibit], one: Exhibit) -> Link:
    index = 1 + exhibits.index(one)
    return Link(f"Figure {index}. {one.title}", anchor(study, "figure", index))


def draw(score: Score, exhibits: Sequence[Exhibit], one: Exhibit) -> Iterator[Block | Picture]:
    study, sheet = score.study, Sheet(score)
    own = link(study, exhibits, one)
    yield Heading(4, own.text, own.anchor)
    with _blamed(study), canvas.styled():
        try:
            one.draw(sheet)
        except Incomplete as error:
            sheet._below.append(Paragraph(f"Not drawn{' in full' * bool(sheet._panels)}: {error}.", "notice"))
        # A panel that was begun when the data ran out would be an empty frame.
        pictures = [
            canvas.picture(*panel) for panel in sheet._panels if any(a.has_data() for a in panel[0].axes)
        ]
    entries = joined([Link(entry, entry_anchor(study, entry)) for entry in one.about])
    caption = " ".join((inspect.getdoc(one.draw) or "").split())
    if caption or entries:
        yield Paragraph((caption, *((" See ", *entries, ".") if entries else ())))
    yield from pictures
    yield from sheet._below
