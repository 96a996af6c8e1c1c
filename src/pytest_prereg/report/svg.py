"""A plot of rows along a horizontal scale, as SVG.

It is text to a browser: it can be searched, prints sharply, takes the page's theme, and finds a font for any
script. Colours are attributes, so that it also stands alone in a notebook, where no style sheet reaches it.
"""

import math
from collections.abc import Iterable, Iterator
from html import escape
from itertools import count, takewhile

from ..rules.ties import order
from .blocks import Drawing, visible
from .words import columns_of

WIDTH, MARGIN = 372, 14
"""CSS pixels: as wide as a phone's screen, and as an exhibit's panel."""
LINE = 15
COLUMNS = 50
INK, GREY, BLUE, ORANGE, GREEN = "currentColor", "#7d8590", "#2487c4", "#d55e00", "#009e73"


def shortened(text: str, most: int) -> str:
    """Text of at most so many columns, with its middle left out."""
    text = visible(text)
    if columns_of(text) <= most:
        return text
    half = (most - 1) // 2
    while columns_of(text[:half] + text[-half:]) >= most:
        half -= 1
    return f"{text[:half]}…{text[-half:]}"


def _lines(text: str) -> Iterator[str]:
    while columns_of(text) > COLUMNS:
        end = max(n for n in range(COLUMNS + 1) if columns_of(text[:n]) <= COLUMNS)
        if (space := text.rfind(" ", 1, end + 1)) > 0:
            end = space
        yield text[:end]
        text = text[end:].lstrip()
    yield text


def mark(kind: str, steps: str, colour: str, *, filled: bool = False, width: float = 1) -> str:
    """A path. Its `kind` names it for whoever reads the markup."""
    return (
        f'<path class="{kind}" d="{steps}" stroke="{colour}" stroke-width="{width}" '
        f'fill="{colour if filled else "none"}"/>'
    )


class Scale:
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

    def ticks(self) -> dict[str, float]:
        """Round values by their text: as many as fit side by side, and at most six."""
        exponent = math.floor(math.log10((self.high - self.low) / 6))
        if self._whole:
            exponent = max(0, exponent)
        inside = 0.04 * (self.high - self.low)
        for step in (factor * 10.0**power for power in count(exponent) for factor in (1, 2, 5)):
            multiples = (n * step for n in count(math.ceil((self.low + inside) / step)))
            values = list(takewhile(lambda value: value <= self.high - inside, multiples))
            ticks = {f"{value:.13g}".replace("-", "−"): value for value in values}
            if len(ticks) <= 6 and sum(len(text) + 2 for text in ticks) <= COLUMNS:
                return ticks
        raise AssertionError


class Plot:
    """Elements from the top down. `y` is how far down they have come."""

    def __init__(self, title: str, subtitle: str) -> None:
        self.y = 0.0
        self.behind: list[str] = []
        self.elements: list[str] = []
        for line in _lines(shortened(title, 3 * COLUMNS)):
            self.line_of_text(line, ' font-weight="bold"')
        for line in _lines(visible(subtitle)):
            self.line_of_text(line)
        self.y += 4

    def line_of_text(self, text: str, attributes: str = "") -> None:
        self.y += LINE
        self.elements.append(f'<text x="{MARGIN}" y="{self.y - 3:g}"{attributes}>{escape(text)}</text>')

    def label(self, x: float, y: float, text: str, colour: str = INK) -> None:
        """Small text, centred on `x` unless it would then leave the plot."""
        half = 3.1 * columns_of(text)
        x = max(half, min(x, WIDTH - half))
        self.elements.append(
            f'<text x="{x:g}" y="{y:g}" font-size="10" text-anchor="middle" fill="{colour}">'
            f"{escape(text)}</text>"
        )

    def path(self, kind: str, steps: str, colour: str, *, filled: bool = False, width: float = 1) -> None:
        self.elements.append(mark(kind, steps, colour, filled=filled, width=width))

    def axis(self, scale: Scale) -> None:
        ticks = {text: scale.x(value) for text, value in scale.ticks().items()}
        strokes = "".join(f"M{x:g} {self.y:g}v3" for x in ticks.values())
        self.path("axis", f"M{MARGIN} {self.y:g}H{WIDTH - MARGIN}{strokes}", GREY)
        for text, x in ticks.items():
            self.label(x, self.y + 14, text)
        self.y += 22

    def finished(self, alt: str) -> Drawing:
        alt = visible(alt)
        return Drawing(
            f'<svg xmlns="http://www.w3.org/2000/svg" class="plot" role="img" aria-label="{escape(alt)}" '
            f'width="{WIDTH}" height="{self.y:g}" viewBox="0 0 {WIDTH} {self.y:g}" color="#1b1f23" '
            f'fill="{INK}" font-family="Helvetica, Arial, sans-serif" font-size="11">'
            '<rect class="paper" width="100%" height="100%" fill="#fff"/>'
            f"{''.join([*self.behind, *self.elements])}</svg>",
            alt,
        )
