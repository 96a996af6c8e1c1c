"""The plots that the report draws itself, as SVG: comparisons, the units behind them, and a search's trials.

They need no matplotlib, and are text to a browser: they can be searched, print sharply, take the page's
theme, and find a font for any script. Colours are attributes, so that a plot also stands alone in a notebook,
where no style sheet reaches it.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape
from itertools import count, takewhile
from typing import Any, NamedTuple

import numpy as np
from rich.cells import cell_len

from ..display.checks import number
from ..rules.intervals import LEVEL, counted
from ..rules.ties import order
from ..rules.trace import Check
from .blocks import Image, visible

WIDTH, MARGIN = 372, 14
"""CSS pixels: as wide as a phone's screen, and as an exhibit's panel."""
LINE, ROW, COLUMNS = 15, 22, 50
INK, GREY, BLUE, ORANGE, GREEN = "currentColor", "#7d8590", "#2487c4", "#d55e00", "#009e73"
_MARKS = {  # each with the steps that draw it around a point, its colour and the width of its stroke
    "ring": ("m-3 0a3 3 0 1 0 6 0a3 3 0 1 0-6 0", BLUE, 1),
    "mean": ("m0-9v18", INK, 2),
    "diamond": ("m0-5l5 5-5 5-5-5z", INK, 1),
    "cross": ("m-4-4l8 8m0-8l-8 8", ORANGE, 2),
}


class Plotted(NamedTuple):
    """A check as every plot has it: a value with its interval, against the stretch in which it holds."""

    value: float
    ends: tuple[float, ...]
    bounds: tuple[float, ...]
    holds: tuple[float, float]
    met: bool

    @classmethod
    def of(cls, check: Check, between: tuple[float, float] | None = None) -> "Plotted":
        value, ends = check.value, tuple[float, ...]()
        if (estimate := check.estimate) and check.is_of_its_estimate:
            value, ends = estimate.figure.value, estimate.ends or ()
        if between:
            return cls(float(value), ends, between, between, check.met)
        bound, center = float(check.bound), check.center
        bounds = (bound,) if center is None else (center - bound, center + bound)
        low = -math.inf if check.op in ("<", "<=", "below", "!=") else bounds[0]
        high = math.inf if check.op in (">", ">=", "above", "!=") else bounds[-1]
        return cls(float(value), ends, bounds, (low, max(low, high)), check.met)

    @property
    def extent(self) -> list[float]:
        return [self.value, *self.ends, *self.bounds]

    def own_scale(self, width: float) -> "Ruler":
        # With no interval to give it a scale, any gap would fill the plot. So it reaches to zero.
        return Ruler(self.extent if self.ends else [*self.extent, 0.0], 0, width)


class Spread(NamedTuple):
    """A number for each unit of some arms."""

    noun: str
    """What a unit is: the plan's seed or item, or the key that a claim is over."""
    by_arm: dict[str, dict[Any, float]]

    @property
    def values(self) -> list[float]:
        return [value for by_unit in self.by_arm.values() for value in by_unit.values()]


class Ruler:
    """Places values across the plot, with the finite ones inside and the infinite ones at the edge."""

    def __init__(self, values: Iterable[float], left: float = MARGIN, right: float = WIDTH - MARGIN) -> None:
        self.left, self.right = left, right
        distinct = set(values)
        finite = [value for value in distinct if math.isfinite(value)] or [0.0]
        low, high = (max(-1e300, min(end, 1e300)) for end in (min(finite), max(finite)))
        room = 0.08 * (high - low if order(high, low) else abs(high))
        if room < 1e-305:  # all at zero, or so near it that a step between ticks would underflow
            room = 0.8
        self.low = low - room * (4 if -math.inf in distinct else 1)
        self.high = high + room * (4 if math.inf in distinct else 1)
        self._whole = all(float(value).is_integer() for value in finite)

    def x(self, value: float) -> float:
        share = max(0.015, min((value - self.low) / (self.high - self.low), 0.985))
        return round(self.left + share * (self.right - self.left), 1)

    def ticks(self) -> dict[float, str]:
        """Round values with their texts: as many as fit side by side, and at most six."""
        exponent = math.floor(math.log10((self.high - self.low) / 6))
        if self._whole:
            exponent = max(0, exponent)
        inside = 0.04 * (self.high - self.low)
        for step in (factor * 10.0**power for power in count(exponent) for factor in (1, 2, 5)):
            multiples = (n * step for n in count(math.ceil((self.low + inside) / step)))
            values = list(takewhile(lambda value: value <= self.high - inside, multiples))
            ticks = {value: f"{value:.13g}".replace("-", "−") for value in values}
            if len(ticks) <= 6 and sum(len(text) + 2 for text in ticks.values()) <= COLUMNS:
                return ticks
        raise AssertionError


def _shortened(text: str, most: int) -> str:
    """Text of at most so many columns, with its middle left out."""
    text = visible(text)
    if cell_len(text) <= most:
        return text
    half = (most - 1) // 2
    while cell_len(text[:half] + text[-half:]) >= most:
        half -= 1
    return f"{text[:half]}…{text[-half:]}"


def _lines(text: str) -> Iterator[str]:
    while cell_len(text) > COLUMNS:
        end = max(n for n in range(COLUMNS + 1) if cell_len(text[:n]) <= COLUMNS)
        if (space := text.rfind(" ", 1, end + 1)) > 0:
            end = space
        yield text[:end]
        text = text[end:].lstrip()
    yield text


def _path(kind: str, steps: str, colour: str, width: float = 1) -> str:
    """Its `kind` names it for whoever reads the markup."""
    fill = colour if kind in ("diamond", "infinite") else "none"
    return f'<path class="{kind}" d="{steps}" stroke="{colour}" stroke-width="{width}" fill="{fill}"/>'


def _marks(kind: str, places: Iterable[tuple[float, float]]) -> str:
    shape, colour, width = _MARKS[kind]
    steps = "".join(f"M{x:g} {y:g}{shape}" for x, y in places)
    return _path(kind, steps, colour, width) if steps else ""


def _shade(scale: Ruler, comparison: Plotted, top: float, bottom: float) -> str:
    """The bound, and a shade on the side where the comparison holds."""
    left, right = map(scale.x, comparison.holds)
    lines = "".join(f"M{scale.x(bound):g} {top:g}V{bottom:g}" for bound in comparison.bounds)
    return (
        f'<rect class="holds" x="{left:g}" y="{top:g}" width="{right - left:g}" height="{bottom - top:g}" '
        f'fill="{GREEN}" opacity="0.14"/>'
        f'<path class="bound" d="{lines}" stroke="{GREY}" stroke-dasharray="4 3"/>'
    )


def _estimate(scale: Ruler, comparison: Plotted, y: float) -> str:
    """A value with its interval: a diamond if the comparison holds, and a cross if not."""
    kind, whiskers = "diamond" if comparison.met else "cross", ""
    if comparison.ends:
        left, right = map(scale.x, comparison.ends)
        whiskers = _path("whiskers", f"M{left:g} {y - 4:g}v8m0-4H{right:g}m0-4v8", _MARKS[kind][1], 1.4)
    return whiskers + _marks(kind, [(scale.x(comparison.value), y)])


def _outliers(values: Mapping[Any, float]) -> list[Any]:
    """The lowest unit and the highest, each if it lies past Tukey's outer fence."""
    finite = {unit: value for unit, value in values.items() if abs(value) < 1e300}
    if len(every := list(finite.values())) < 4:
        return []
    low, high = np.percentile(every, [25, 75]).tolist()
    reach = 3 * (high - low)
    fences = [(min(every), low - reach, -1), (max(every), high + reach, 1)]
    # A tie has no one name.
    far = [end for end, fence, side in fences if order(end, fence) == side and every.count(end) == 1]
    return [unit for unit, value in finite.items() if value in far]


class _Plot:
    """Elements from the top down. `y` is how far down they have come."""

    def __init__(self, title: str, subtitle: str) -> None:
        self.y = 0.0
        self.elements: list[str] = []
        self.words = [f"{title}. {subtitle}."]
        """What it shows, for a reader who cannot see it."""
        self.text(_shortened(title, 3 * COLUMNS), ' font-weight="bold"')
        self.text(subtitle)
        self.y += 4

    def text(self, text: str, attributes: str = "") -> None:
        for line in _lines(visible(text)):
            self.y += LINE
            self.elements.append(f'<text x="{MARGIN}" y="{self.y - 3:g}"{attributes}>{escape(line)}</text>')

    def label(self, x: float, y: float, text: str, colour: str = INK) -> None:
        """Small text, centred on `x` unless it would then leave the plot."""
        half = 3.1 * cell_len(text)
        x = max(half, min(x, WIDTH - half))
        self.elements.append(
            f'<text x="{x:g}" y="{y:g}" font-size="10" text-anchor="middle" fill="{colour}">'
            f"{escape(text)}</text>"
        )

    def axis(self, scale: Ruler, ticks: Mapping[float, str] | None = None) -> None:
        ticks = ticks or scale.ticks()
        strokes = "".join(f"M{scale.x(value):g} {self.y:g}v3" for value in ticks)
        self.elements.append(_path("axis", f"M{scale.left} {self.y:g}H{scale.right}{strokes}", GREY))
        for value, text in ticks.items():
            self.label(scale.x(value), self.y + 14, text)
        self.y += ROW

    def infinities(self, scale: Ruler, y: float, values: Sequence[float]) -> None:
        for value, way in ((math.inf, 1), (-math.inf, -1)):
            if times := values.count(value):
                x = scale.x(value)
                self.elements.append(_path("infinite", f"M{x + 4 * way:g} {y:g}l{-8 * way} -4v8z", INK))
                text = number(value) if times == 1 else f"{number(value)} ×{times}"
                self.label(x - way * (8 + 3 * len(text)), y + 3, text)

    def strip(self, scale: Ruler, arm: str, noun: str, values: Mapping[Any, float]) -> None:
        """A row with a ring for each of an arm's units, and their mean."""
        size, every = counted([len(values)], noun), list(values.values())
        self.text(f"{_shortened(arm, 24)}, {_shortened(size, 24)}")
        y, finite = self.y + ROW / 2, sorted(filter(math.isfinite, every))
        # Neighbours take turns on three heights, so that ties stay apart. Rings that coincide are drawn once.
        places = [(scale.x(value), y + (0, -4, 4)[index % 3]) for index, value in enumerate(finite)]
        if len(places) > 100:
            places = list(dict.fromkeys((2 * round(x / 2), height) for x, height in places))
        self.elements.append(_marks("ring", places))
        if len(finite) == len(every):
            mean = math.fsum(value / len(finite) for value in finite)
            self.elements.append(_marks("mean", [(scale.x(mean), y)]))
        self.infinities(scale, y, every)
        outliers = _outliers(values)
        self.y += ROW + (8 if outliers else 0)
        words = f"{arm}: {size} from {number(min(every))} to {number(max(every))}"
        for unit in outliers:
            self.label(scale.x(values[unit]), self.y - 1, _shortened(f"{noun} {unit}", 26), BLUE)
            words += f", with {noun} {unit} far out at {number(values[unit])}"
        self.words.append(f"{words}.")

    def strips(self, scale: Ruler, spread: Spread) -> None:
        for arm, values in spread.by_arm.items():
            self.strip(scale, arm, spread.noun, values)

    def image(self) -> Image:
        alt = visible(" ".join(self.words))
        markup = (
            f'<svg xmlns="http://www.w3.org/2000/svg" class="plot" role="img" aria-label="{escape(alt)}" '
            f'width="{WIDTH}" height="{self.y:g}" viewBox="0 0 {WIDTH} {self.y:g}" color="#1b1f23" '
            f'fill="{INK}" font-family="Helvetica, Arial, sans-serif" font-size="11">'
            f'<rect class="paper" width="100%" height="100%" fill="#fff"/>{"".join(self.elements)}</svg>'
        )
        return Image(alt, markup.encode())


def sparkline(check: Check, between: tuple[float, float] | None) -> str:
    """A comparison, small enough for a table's cell."""
    comparison = Plotted.of(check, between)
    scale = comparison.own_scale(96)
    return (
        '<svg xmlns="http://www.w3.org/2000/svg" class="spark" aria-hidden="true" width="96" height="20" '
        f'viewBox="0 0 96 20">{_shade(scale, comparison, 0, 20)}{_estimate(scale, comparison, 10)}</svg>'
    )


def of_column(label: str, spread: Spread) -> Image:
    plot, scale = _Plot(label, "As the rule read it"), Ruler(spread.values)
    plot.strips(scale, spread)
    plot.axis(scale)
    return plot.image()


def of_check(check: Check, outcome: str, sample: Spread | None) -> Image:
    """A comparison, under the units of `sample` if its figure is a mean or comes from two."""
    plot, comparison = _Plot(check.label, outcome), Plotted.of(check)
    top, scale = plot.y, Ruler(comparison.extent)
    if sample and len(sample.by_arm) > 1:  # a difference or a ratio has a scale of its own
        plot.strips(Ruler(sample.values), sample)
        plot.axis(Ruler(sample.values))
        top = plot.y + LINE
    elif sample:
        scale = Ruler(sample.values + comparison.extent)
        plot.strips(scale, sample)
    level = 100 * (check.level or LEVEL)
    plot.text(f"the estimate, with its {level:g}% interval" if comparison.ends else "the figure")
    plot.elements.append(_estimate(scale, comparison, plot.y + ROW / 2))
    plot.infinities(scale, plot.y + ROW / 2, [comparison.value])
    plot.y += ROW
    plot.elements.insert(0, _shade(scale, comparison, top, plot.y))
    plot.axis(scale)
    return plot.image()


def forest(title: str, subtitle: str, rows: Sequence[tuple[str, Check]]) -> Image:
    """Named comparisons under each other, on one scale."""
    plot, comparisons = _Plot(title, subtitle), [(name, Plotted.of(check)) for name, check in rows]
    scale = Ruler((value for _, comparison in comparisons for value in comparison.extent), left=110)
    for name, comparison in comparisons:
        top = plot.y
        plot.text(_shortened(name, 14))
        plot.elements += [
            _shade(scale, comparison, top, plot.y),
            _estimate(scale, comparison, top + LINE / 2),
        ]
    plot.axis(scale)
    return plot.image()


def scatter(
    title: str, subtitle: str, points: Sequence[tuple[str, float, float | None]], ticks: Mapping[float, str]
) -> Image:
    """Each point is a kind of mark, an x and a y. One with no y stands in a row below the others.

    `ticks` name places along the bottom. With none, round numbers do.
    """
    plot, across = _Plot(title, subtitle), Ruler([*(x for _, x, _ in points), *ticks], left=58)
    up = Ruler((y for _, _, y in points if y is not None), plot.y + 130, plot.y + 4)
    for value, text in up.ticks().items():
        plot.elements.append(_path("rule", f"M{across.left} {up.x(value):g}H{across.right}", GREY, 0.25))
        plot.label(across.left - 6 - 3 * len(text), up.x(value) + 3, text)
    plot.y = up.left
    if any(y is None for _, _, y in points):
        plot.y += 14
        plot.label(across.left - 18, plot.y - 4, "none")
    for kind in _MARKS:
        places = ((across.x(x), plot.y - 7 if y is None else up.x(y)) for own, x, y in points if own == kind)
        plot.elements.append(_marks(kind, places))
    named = [(value, _shortened(text, 14)) for value, text in ticks.items()]
    every = 1 + sum(len(text) + 2 for _, text in named) // COLUMNS  # so that they fit side by side
    plot.axis(across, dict(named[::every]))
    return plot.image()
