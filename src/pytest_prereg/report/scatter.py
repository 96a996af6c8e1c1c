"""A plot of values against a setting or a sequence, as SVG."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .blocks import Drawing
from .svg import BLUE, COLUMNS, GREEN, GREY, INK, MARGIN, ORANGE, WIDTH, Plot, Scale, shortened

HEIGHT, LEFT = 130, 58
"""CSS pixels: of the field of marks, and from the plot's edge to it."""
_MARKS = {
    "ring": ("m-2.5 0a2.5 2.5 0 1 0 5 0a2.5 2.5 0 1 0-5 0", BLUE),
    "diamond": ("m0-5l5 5l-5 5l-5-5z", GREEN),
    "cross": ("m-3-3l6 6m0-6l-6 6", ORANGE),
}


class Point(NamedTuple):
    x: float
    y: float | None
    """With none, it stands in a row below the others."""
    mark: str = "ring"
    ends: tuple[float, float] | None = None
    bounds: tuple[float, ...] = ()


def scatter(title: str, subtitle: str, points: Sequence[Point], ticks: Mapping[float, str] | None) -> Drawing:
    """`ticks` name places along the bottom. With none, round numbers do. An empty one only makes room."""
    plot, ticks = Plot(title, subtitle), dict(ticks or {})
    across = Scale([*(point.x for point in points), *ticks], LEFT)
    heights = (one for point in points for one in (point.y, *point.bounds, *(point.ends or ())))
    up = Scale([height for height in heights if height is not None], plot.y + HEIGHT, plot.y + 4)
    for text, value in up.ticks().items():
        plot.path("rule", f"M{LEFT} {up.x(value):g}H{WIDTH - MARGIN}", GREY, width=0.25)
        plot.label(LEFT - 6 - 3 * len(text), up.x(value) + 3, text)
    plot.y += HEIGHT
    if any(point.y is None for point in points):
        plot.y += 14
        plot.label(LEFT - 18, plot.y - 4, "none")
    reach = (WIDTH - LEFT) / len(points) / 2
    if bounds := [(across.x(point.x), up.x(bound)) for point in points for bound in point.bounds]:
        steps = "".join(
            f"M{max(LEFT, x - reach):g} {y:g}H{min(x + reach, WIDTH - MARGIN):g}" for x, y in bounds
        )
        plot.path("bound", steps, INK)
    for kind, (shape, colour) in _MARKS.items():
        own = [point for point in points if point.mark == kind]
        places = [(across.x(point.x), plot.y - 7 if point.y is None else up.x(point.y)) for point in own]
        if spans := [(across.x(point.x), *map(up.x, point.ends)) for point in own if point.ends]:
            plot.path("interval", "".join(f"M{x:g} {low:g}V{high:g}" for x, low, high in spans), colour)
        if places:
            steps = "".join(f"M{x:g} {y:g}{shape}" for x, y in places)
            plot.path(kind, steps, colour, filled=kind == "diamond", width=1.5 if kind == "cross" else 1)
    _axis(plot, across, ticks or {value: text for text, value in across.ticks().items()})
    return plot.finished(f"{title}. {subtitle}")


def _axis(plot: Plot, across: Scale, ticks: dict[float, str]) -> None:
    """Of many ticks, only as many are named as fit side by side."""
    longest = min(14, max(map(len, ticks.values()), default=1))
    every = 1 + len(ticks) * (longest + 1) // (COLUMNS + 1)
    shown = [(place, text) for place, text in ticks.items() if text][::-every]
    strokes = "".join(f"M{across.x(place):g} {plot.y:g}v3" for place, _ in shown)
    plot.path("axis", f"M{LEFT} {plot.y:g}H{WIDTH - MARGIN}{strokes}", GREY)
    for place, text in shown:
        plot.label(across.x(place), plot.y + 14, shortened(text, 14))
    plot.y += 22
