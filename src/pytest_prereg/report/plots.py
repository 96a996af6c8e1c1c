"""The plots of `--show`, for the paper and the report alike. Each fits one column, and needs no colour."""

from __future__ import annotations

import io
import math
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from ..display.checks import deciding_text, number
from ..scoring.view import EntryView, SetView
from . import canvas
from .blocks import UNADJUSTED, visible
from .shown import Band, Ranks, Shown, row_name
from .svg import Plotted

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

WIDTH = 3.125
"""Inches. A column of LaTeX's `twocolumn` article has 3.17."""
LINE = 0.135
"""Inches, of a line of text."""
MOST_PANELS, MOST_INTERVALS = 8, 10
"""In one plot. Further ones go in a second."""
_SMALL, _LETTERS = 7, 56
"""The size of small text in points, and how many of its letters fit across."""
_ACROSS = 1000
"""The steps across the plot of an interval."""
_LINES = {"linewidth": 0.9, "markersize": 3.2, "markeredgecolor": canvas.INK, "markeredgewidth": 0.35}


class Plot(NamedTuple):
    """What to draw. Whether a plot is out of date can be told from `facts`, without drawing it."""

    kind: str
    """Such as "ranks", or "curves-2" for a second part."""
    caption: str
    notice: str | None
    """Drawn above it, so that it stays with the plot whatever caption a paper gives that."""
    draw: Callable[..., float]
    """Given a figure and the facts, it draws them, and gives the height that they need in inches."""
    facts: tuple[Any, ...]

    @contextmanager
    def figure(self) -> Iterator[Figure]:
        """Save it within the block, where the report's style holds."""
        canvas.require_matplotlib("--show")
        with canvas.styled():
            figure = canvas.panel(1, WIDTH)
            height = self.draw(figure, *self.facts)
            if self.notice:
                figure.suptitle(notice := _wrapped(self.notice), fontsize=_SMALL, fontstyle="italic")
                height += LINE * (notice.count("\n") + 1.5)
            figure.set_figheight(round(height * 96) / 96)
            yield figure

    def pdf(self) -> bytes:
        """With no date in it, so that the same plot gives the same bytes."""
        with self.figure() as figure:
            figure.savefig(file := io.BytesIO(), format="pdf", metadata={"CreationDate": None})
        return file.getvalue()


def _wrapped(text: str, letters: int = _LETTERS) -> str:
    return textwrap.fill(visible(text), letters, break_on_hyphens=False)


def _lines(axes: Axes, arms: Sequence[str], bands: Mapping[str, Band]) -> None:
    for arm, band in bands.items():
        place = arms.index(arm)
        # Each arm's markers stand at other places along the line, so that none hides another.
        every = (0.25 * place / len(arms), 0.25) if len(band.x) > 12 else None
        style = canvas.series(place, markevery=every, **_LINES)
        axes.plot(band.x, band.y, **style)
        axes.fill_between(band.x, band.low, band.high, color=style["color"], alpha=0.18, linewidth=0)


def _legend(figure: Figure, arms: Sequence[str]) -> float:
    """Add it below the panels, and give its height."""
    from matplotlib.lines import Line2D

    names = [_wrapped(arm, _LETTERS - 12) for arm in arms]
    columns = max(1, min(len(arms), _LETTERS // (max(map(len, names)) + 10)))
    handles = [Line2D([], [], **canvas.series(place, **_LINES)) for place in range(len(arms))]
    figure.legend(handles, names, loc="outside lower center", ncols=columns, fontsize=_SMALL, handlelength=3)
    return 1.2 * LINE * math.ceil(sum(name.count("\n") + 1 for name in names) / columns) + 0.1


def _draw_curves(
    figure: Figure, along: str, label: str, arms: list[str], panels: dict[str, dict[str, Band]]
) -> float:
    columns = min(2, len(panels))
    rows = math.ceil(len(panels) / columns)
    for place, (title, bands) in enumerate(panels.items()):
        axes = figure.add_subplot(rows, columns, place + 1)
        _lines(axes, arms, bands)
        axes.set_title(_wrapped(title, (_LETTERS - 16) // columns), fontsize=_SMALL + 0.5)
        axes.locator_params(nbins=6 // columns)
        axes.ticklabel_format(scilimits=(-3, 5))
        if place + columns >= len(panels):
            axes.set_xlabel(_wrapped(along, (_LETTERS - 16) // columns))
    figure.supylabel(_wrapped(label, 30))
    return (2.0 if columns == 1 else 0.3 + 1.15 * rows) + _legend(figure, arms)


def _draw_profile(figure: Figure, label: str, side: str, bands: dict[str, Band]) -> float:
    axes = figure.add_subplot()
    _lines(axes, list(bands), bands)
    axes.set(xlabel=_wrapped(f"threshold of {label}", 44), ylabel=f"share of runs {side} it")
    axes.set(ylim=(-0.02, 1.02), xmargin=0)
    axes.locator_params(nbins=5)
    return 2.1 + _legend(figure, list(bands))


def _draw_ranks(figure: Figure, ranks: Ranks) -> float:
    """A row for each arm, so that long names and many arms fit. A bar at the right joins each group."""
    arms, size, axes = list(ranks.means), len(ranks.means), figure.add_subplot()
    names = [_wrapped(arm, 20) for arm in arms]
    for row, rank in enumerate(ranks.means.values()):
        axes.plot([1, size], [row, row], color="0.85", linewidth=0.5, linestyle="-")
        axes.plot([rank], [row], "o", color=canvas.INK, clip_on=False)
        side = 1 if rank < (1 + size) / 2 else -1
        where: dict[str, Any] = {"va": "center", "ha": "left" if side > 0 else "right", "fontsize": _SMALL}
        backing = {"facecolor": "white", "linewidth": 0, "pad": 0.8}
        axes.annotate(
            f"{rank:.2f}", (rank, row), (5 * side, 0), textcoords="offset points", bbox=backing, **where
        )
    end = 1 + ranks.critical_difference
    axes.plot([1, end], [-1.1, -1.1], "|-", color=canvas.INK, linewidth=1, markersize=5, clip_on=False)
    label = f"critical difference {ranks.critical_difference:.2f}"
    axes.annotate(label, (1, -1.1), (0, 5), textcoords="offset points", fontsize=_SMALL)
    right, step = max(size, end), 0.045 * (max(size, end) - 1)
    for place, group in enumerate(ranks.groups, 1):
        rows = [arms.index(group[0]) - 0.2, arms.index(group[-1]) + 0.2]
        axes.plot(
            [size + step * place] * 2, rows, "-", color=canvas.INK, linewidth=2.2, solid_capstyle="butt"
        )
    axes.set(xlim=(1 - step, max(right, size + step * len(ranks.groups)) + step), ylim=(size - 0.4, -2.1))
    axes.set_xticks(range(1, size + 1, math.ceil(size / 10)))
    axes.set_xlabel("mean rank (1 is best)")
    axes.set_yticks(range(size), names)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.spines["bottom"].set_bounds(1, size)
    return 0.45 + (size + 1.7) * (0.04 + LINE * max(name.count("\n") + 1 for name in names))


def _interval(entry: EntryView, name: str) -> tuple[str, str, Plotted | None]:
    """A title, a line of numbers, and what to draw under them."""
    title = f"{name}: {entry.verdict}" + (f" ({entry.standing})" if entry.qualified else "")
    if entry.deciding is None:
        return title, "", None
    text = deciding_text(entry) + (f"; {UNADJUSTED}" if entry.verdict.settled else "")
    return title, text, Plotted.of(entry.deciding, entry.between)


def _draw_interval(axes: Axes, comparison: Plotted, y: float) -> None:
    """On a scale of its own, since entries have different units."""
    at = comparison.own_scale(_ACROSS).x
    axes.plot([0, _ACROSS], [y, y], "-", color="0.75", linewidth=0.4)
    axes.fill_between(list(map(at, comparison.holds)), y - 0.5, y + 0.5, color="0.86", linewidth=0)
    axes.vlines(list(map(at, comparison.bounds)), y - 0.6, y + 0.6, canvas.INK, (0, (2, 1)), linewidth=0.8)
    if comparison.ends:
        axes.plot(list(map(at, comparison.ends)), [y, y], "|-", color=canvas.INK, markersize=5)
    axes.plot([at(comparison.value)], [y], "o", color=canvas.INK, markersize=3.5)


def _draw_intervals(figure: Figure, rows: list[tuple[str, str, Plotted | None]]) -> float:
    axes, y = figure.add_subplot(), 0.0
    for title, numbers, comparison in rows:
        for text, weight, letters in ((title, "bold", _LETTERS - 8), (numbers, "normal", _LETTERS)):
            for line in _wrapped(text, letters).splitlines():
                axes.text(0, y, line, fontsize=_SMALL, fontweight=weight, va="center", in_layout=False)
                y += 1
        if comparison:
            _draw_interval(axes, comparison, y + 0.2)
            y += 1.4
        y += 0.5
    axes.set(xlim=(0, _ACROSS), ylim=(y - 1, -0.6))
    axes.set_axis_off()
    return LINE * y + 0.05


def _parts(kind: str, things: Sequence[Any], most: int) -> Iterator[tuple[str, Sequence[Any]]]:
    for part, start in enumerate(range(0, len(things), most), 1):
        yield kind if part == 1 else f"{kind}-{part}", things[start : start + most]


def of_entries(view: SetView) -> Iterator[Plot]:
    """Every entry's interval against its bound, each followed by its replications'."""
    rows = []
    for entry in view.entries:
        rows.append(_interval(entry, entry.name))
        rows += [_interval(one, f"{entry.name} on {one.run_set}") for one in entry.replicated]
    caption = (
        "The estimate that decides each entry, with its interval, on a scale of its own. A dashed line is "
        "the bound, and the comparison is met in the shade. Where a rule tests a p-value, that is drawn."
    )
    if any(comparison for _, _, comparison in rows):
        for kind, part in _parts("intervals", rows, MOST_INTERVALS):
            yield Plot(kind, caption, view.notice, _draw_intervals, (list(part),))


def of_column(shown: Shown) -> Iterator[Plot]:
    """Those of the curves, the critical-difference diagram and the performance profile that apply."""

    def plot(kind: str, caption: str, draw: Callable[..., float], *facts: Any) -> Plot:
        return Plot(kind, " ".join([caption, *shown.cautions]), shown.view.notice, draw, facts)

    panels = [(row_name(level), bands) for level, bands in shown.curves.items()]
    for kind, part in _parts("curves", panels, MOST_PANELS):
        band = "A band is the pointwise 95% t interval over" if shown.has_spread else "Each line is of"
        caption = (
            f"The mean of {shown.label} along {shown.along}{shown.averaged}. {band} {shown.units}. "
            "A line goes as far as all its runs do."
        )
        yield plot(kind, caption, _draw_curves, shown.along, shown.label, shown.arms, dict(part))
    if ranks := shown.ranks:
        caption = (
            f"Mean ranks by {shown.what}, over {ranks.over}. Friedman's test gives p = "
            f"{number(ranks.friedman_p, 2)}. A bar joins arms that this test and then Nemenyi's, at the 5% "
            "level, do not tell apart."
        )
        yield plot("ranks", caption, _draw_ranks, ranks)
    if profiles := shown.profiles:
        side = "above" if shown.show.highest else "below"
        caption = (
            f"The performance profile of {shown.what}: the share of runs {side} each threshold, over "
            f"{shown.levels_text} with {shown.units} each."
        )
        if shown.has_spread:
            caption += " A band is the pointwise 95% interval of a bootstrap within levels."
        yield plot("profile", caption, _draw_profile, shown.label, side, profiles)
