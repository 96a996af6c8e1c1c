"""The plot of one comparison: a strip of dots for each arm, then the figure with its band and its bound."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..display.checks import number
from ..errors import count
from ..rules.figure import order
from ..rules.trace import Check
from . import canvas
from .blocks import Picture, visible
from .canvas import BLUE, GREEN, GREY, INK, ORANGE, WIDTH
from .influence import MOST_ARMS, Spread
from .words import compared

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

LINE, ROW, AXIS, MARGIN = 0.15, 0.39, 0.24, 0.2  # inches
COLUMNS = 48


def _short(text: str, most: int) -> str:
    text = visible(text)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


class _Scale:
    """Axes of rows, with the finite values inside and the infinite ones at the edge."""

    def __init__(self, figure: Figure, top: float, rows: int, values: Iterable[float]) -> None:
        from matplotlib.ticker import MaxNLocator

        height = figure.get_figheight()
        place = (MARGIN / WIDTH, 1 - (top + rows * ROW) / height, 1 - 2 * MARGIN / WIDTH, rows * ROW / height)
        self.axes: Axes = figure.add_axes(place)
        values = list(values)
        finite = [max(-1e300, min(value, 1e300)) for value in values if math.isfinite(value)] or [0.0]
        low, high = min(finite), max(finite)
        room = 0.08 * ((high - low) * bool(order(high, low)) or abs(high) or 10)
        self.low = low - room * (4 if -math.inf in values else 1)
        self.high = high + room * (4 if math.inf in values else 1)
        self.edges = (self.low + room / 2, self.high - room / 2)
        self.axes.set(xlim=(self.low, self.high), ylim=(rows - 0.67, -0.67), yticks=[])
        whole = all(float(value).is_integer() for value in finite)
        self.axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=whole))
        self.axes.xaxis.set_major_formatter(lambda x, _: f"{x:.9g}".replace("-", "−"))
        self.axes.spines["left"].set_visible(False)

    def at(self, value: Any) -> Any:
        return np.clip(value, *self.edges)

    def name(self, row: int, text: str) -> None:
        box = {"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 0.8}
        self.axes.text(self.low, row - 0.37, text, size=7.5, color=INK, bbox=box)

    def infinities(self, row: int, values: Sequence[float]) -> None:
        for value, marker, side in ((math.inf, ">", "right"), (-math.inf, "<", "left")):
            if times := values.count(value):
                self.axes.plot(self.at(value), row, marker, color=INK, markersize=6)
                text = f" {number(value)}{f' ×{times}' * (times > 1)}   "
                self.axes.text(self.at(value), row, text, size=7.5, ha=side, va="center")

    def dots(self, row: int, name: str, values: Sequence[float], *, marker: str = "o") -> None:
        self.name(row, name)
        finite = np.sort([value for value in values if math.isfinite(value)])
        stagger = (np.arange(len(finite)) % 3 - 1) * 0.11 * (len(finite) > 1)  # so that ties stay apart
        self.axes.plot(
            self.at(finite), row + stagger, marker, color=BLUE, markerfacecolor="none", markersize=4.5
        )
        self.infinities(row, values)

    def mean(self, row: int, values: Sequence[float]) -> None:
        if math.isfinite(mean := float(np.mean(values))):
            self.axes.plot(mean, row, "|", color=INK, markersize=12, markeredgewidth=1.5)

    def bound(self, check: Check) -> None:
        edges = _edges(check)
        low, high = edges[0], edges[-1]
        regions = {"<": (-math.inf, high), ">": (low, math.inf), "w": (low, high), "!": (-math.inf, math.inf)}
        if region := regions.get(check.op[0]):
            self.axes.axvspan(*np.clip(region, self.low, self.high), color=GREEN, alpha=0.13, linewidth=0)
        for edge in edges:
            self.axes.axvline(self.at(edge), color=GREY, linestyle="--", linewidth=0.9)

    def value(self, row: int, name: str, check: Check) -> None:
        self.name(row, name + f" ± seed band {number(check.band)}" * (check.band is not None))
        colour = INK if check.met else ORANGE
        if check.band is not None and math.isfinite(check.value):
            ends = [check.value - check.band, check.value + check.band]
            self.axes.plot(ends, [row, row], "|-", color=colour, markersize=6)
        if math.isfinite(check.value):
            self.axes.plot(self.at(check.value), row, "D" if check.met else "X", color=colour, markersize=6.5)
        self.infinities(row, [check.value])


def _edges(check: Check) -> list[float]:
    return [check.bound] if check.center is None else [check.center - check.bound, check.center + check.bound]


def _all(spread: Spread) -> list[float]:
    return [value for own in spread.values() for value in own.values()]


def _range(values: Sequence[float]) -> str:
    low, high = number(min(values)), number(max(values))
    return f"at {low}" if low == high else f"from {low} to {high}"


def _moved(check: Check, spread: Spread) -> Spread:
    """The arms whose runs move the figure, or all in one row where they are many or none does."""
    moved = {arm: own for arm, own in spread.items() if any(order(v, check.value) for v in own.values())}
    if spread and not 0 < len(moved) <= MOST_ARMS:
        return {
            (count(len(spread), "arm") if len(spread) > 1 else min(spread)): dict(enumerate(_all(spread)))
        }
    return moved


def _relation(check: Check, own: Spread) -> str:
    first, second = (math.fsum(values.values()) / len(values) for values in own.values())
    return "difference" if math.isclose(check.value, first - second, abs_tol=1e-12) else "ratio"


def _headed(label: str, line: str, height: float) -> tuple[Figure, float]:
    """A panel with a title and this much room under it, and where that room starts."""
    title = textwrap.wrap(_short(label, 150), COLUMNS)
    top = LINE * (len(title) + 1) + 0.12
    figure = canvas.panel(top + height, layout=None)
    for index, text in enumerate([*title, line]):
        y, weight = figure.get_figheight() - 0.04 - index * LINE, "bold" if index < len(title) else "normal"
        figure.text(MARGIN, y, text, weight=weight, va="top", transform=figure.dpi_scale_trans)
    return figure, top


def _arms(scale: _Scale, unit: str, spread: Spread) -> list[str]:
    """A row for each arm, with its runs and their mean. Returns the same in words."""
    words = []
    for row, (arm, own) in enumerate(spread.items()):
        values = list(own.values())
        scale.dots(row, f"{_short(arm, 36)}, {_short(count(len(values), unit), 16)}", values)
        scale.mean(row, values)
        words.append(f"{arm}: {count(len(values), unit)} {_range(values)}.")
    return words


def plot_input(label: str, unit: str, spread: Spread) -> Picture:
    with canvas.styled():
        figure, top = _headed(label, "as the rule read it", len(spread) * ROW + AXIS)
        words = _arms(_Scale(figure, top, len(spread), _all(spread)), unit, spread)
        return canvas.picture(figure, " ".join([f"{label}, as the rule read it.", *words]))


def plot(check: Check, unit: str, own: Spread, without: Spread) -> Picture:
    """`own` has each run's value, for a mean or a comparison of two. Where it is empty, `without` serves."""
    outcome = f"{' '.join(compared(check))}: {'holds' if check.met else 'does not hold'}"
    without = {} if own else _moved(check, without)
    apart = len(own) > 1  # a difference or a ratio has a scale of its own
    rows = len(own) + len(without) + 1
    band = check.band or 0.0
    extent = [check.value - band, check.value + band, *_edges(check), *_all(without)]
    with canvas.styled():
        figure, top = _headed(check.label, outcome, rows * ROW + AXIS + (AXIS + 0.04) * apart)
        scale = _Scale(figure, top, rows - apart, _all(own) + extent * (not apart))
        words = _arms(scale, unit, own)
        for row, (arm, moved) in enumerate(without.items()):
            values = list(moved.values())
            scale.dots(row, f"{_short(arm, 28)}, leaving out each {_short(unit, 12)}", values, marker="s")
            words.append(f"Without one {unit} of {arm}, it is {_range(values)}.")
        if apart:
            scale = _Scale(figure, top + len(own) * ROW + AXIS + 0.04, 1, extent)
        scale.bound(check)
        name = _relation(check, own) if apart else "mean" if own else "on all runs"
        scale.value(0 if apart else rows - 1, name, check)
        return canvas.picture(figure, " ".join([f"{check.label} is {outcome}.", *words]))
