"""The plot of one comparison: a strip of dots for each arm, then the figure with its interval and bound."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ..display.checks import number
from ..errors import count
from ..rules.intervals import LEVEL, counted
from ..rules.ties import order
from ..rules.trace import Check
from .blocks import Drawing, Sparkline
from .influence import MOST_ARMS, Spread
from .svg import BLUE, GREEN, GREY, INK, LINE, ORANGE, Plot, Scale, mark, shortened
from .words import compared

ROW = 22
SPARKLINE = 96, 20
_DOTS = {"ring": "m-3 0a3 3 0 1 0 6 0a3 3 0 1 0-6 0", "square": "m-3-3h6v6h-6z"}
Named = Mapping[str, float]
"""The values of one strip, by the name of each one's run."""


def _outliers(values: Named) -> list[str]:
    """The lowest run and the highest, each if it lies past Tukey's outer fence."""
    finite = {name: value for name, value in values.items() if abs(value) < 1e300}
    if len(finite) < 4:
        return []
    low, high = np.percentile(list(finite.values()), [25, 75]).tolist()
    reach = 3 * (high - low)
    lowest, highest = min(finite, key=finite.__getitem__), max(finite, key=finite.__getitem__)
    every = list(finite.values())
    found = []
    if order(finite[lowest], low - reach) < 0:
        found.append(lowest)
    if order(finite[highest], high + reach) > 0:
        found.append(highest)
    return [name for name in found if every.count(finite[name]) == 1]  # a tie has no one name


def _infinities(plot: Plot, scale: Scale, y: float, values: Sequence[float]) -> None:
    for value, way in ((math.inf, 1), (-math.inf, -1)):
        if times := values.count(value):
            x = scale.x(value)
            plot.path("infinite", f"M{x + 4 * way:g} {y:g}l{-8 * way} -4v8z", INK, filled=True)
            text = number(value) if times == 1 else f"{number(value)} ×{times}"
            plot.label(x - way * (8 + 3 * len(text)), y + 3, text)


def _strip(plot: Plot, scale: Scale, title: str, values: Named, dot: str) -> str:
    """Draw a row of dots, and give its range and its outliers in words."""
    plot.line_of_text(title)
    y, every = plot.y + ROW / 2, list(values.values())
    finite = sorted(value for value in every if math.isfinite(value))
    # Neighbours take turns on three heights, so that ties stay apart. Dots that coincide are drawn once.
    places = [(scale.x(value), y + (0, -4, 4)[index % 3]) for index, value in enumerate(finite)]
    if len(places) > 100:
        places = list(dict.fromkeys((2 * round(x / 2), height) for x, height in places))
    plot.path(dot, "".join(f"M{x:g} {height:g}{_DOTS[dot]}" for x, height in places), BLUE)
    if dot == "ring" and len(finite) == len(every):
        mean = math.fsum(value / len(finite) for value in finite)
        plot.path("mean", f"M{scale.x(mean):g} {y - 9:g}v18", INK, width=2)
    _infinities(plot, scale, y, every)
    plot.y += ROW
    low, high = number(min(every)), number(max(every))
    words = f"at {low}" if low == high else f"from {low} to {high}"
    if outliers := _outliers(values):
        plot.y += 8
    for name in outliers:
        plot.label(scale.x(values[name]), plot.y - 1, shortened(name, 26), BLUE)
        words += f", with {name} far out at {number(values[name])}"
    return words


def _edges(check: Check) -> list[float]:
    return [check.bound] if check.center is None else [check.center - check.bound, check.center + check.bound]


def _holding(scale: Scale, check: Check) -> tuple[float, float, list[float]]:
    """Where the side on which a comparison holds begins and ends, and where its bounds lie."""
    edges = [scale.x(edge) for edge in _edges(check)]
    left = scale.left if check.op in ("<", "<=", "below", "!=") else edges[0]
    right = scale.right if check.op in (">", ">=", "above", "!=") else edges[-1]
    return left, max(left, right), edges


def _bound(scale: Scale, check: Check, top: float, bottom: float) -> str:
    """The bound, and a shade on the side where the comparison holds."""
    left, right, edges = _holding(scale, check)
    lines = "".join(f"M{x:g} {top:g}V{bottom:g}" for x in edges)
    return (
        f'<rect class="holds" x="{left:g}" y="{top:g}" width="{right - left:g}" height="{bottom - top:g}" '
        f'fill="{GREEN}" opacity="0.14"/>'
        f'<path class="bound" d="{lines}" stroke="{GREY}" stroke-dasharray="4 3"/>'
    )


def _whiskers(check: Check) -> tuple[float, ...]:
    ends = check.figure.ends(check.level or LEVEL) if check.figure is not None else None
    return ends if isinstance(ends, tuple) else ()


def _marks(scale: Scale, y: float, check: Check, value: float, ends: Sequence[float]) -> Iterator[str]:
    """A value with its interval: a diamond if the comparison holds, and a cross if not."""
    x, colour = scale.x(value), INK if check.met else ORANGE
    if ends:
        left, right = map(scale.x, ends)
        yield mark("whiskers", f"M{left:g} {y - 4:g}v8m0-4H{right:g}m0-4v8", colour, width=1.4)
    if math.isfinite(value) and check.met:
        yield mark("met", f"M{x:g} {y:g}m0-5l5 5-5 5-5-5z", colour, filled=True)
    elif math.isfinite(value):
        yield mark("missed", f"M{x:g} {y:g}m-4-4l8 8m0-8l-8 8", colour, width=2.5)


def _figure(plot: Plot, scale: Scale, title: str, check: Check) -> None:
    if ends := _whiskers(check):
        title += f", with its {100 * (check.level or LEVEL):g}% interval"
    plot.line_of_text(title)
    y = plot.y + ROW / 2
    plot.elements += _marks(scale, y, check, check.value, ends)
    _infinities(plot, scale, y, [check.value])
    plot.y += ROW


def in_a_row(check: Check) -> Sparkline:
    """A comparison's interval against its bound, small enough for a table's cell."""
    value, ends = check.value, tuple[float, ...]()
    if check.estimate and check.is_of_its_estimate:
        value, ends = check.estimate.figure.value, check.estimate.ends or ()
    width, height = SPARKLINE
    # With no interval to give it a scale, any gap would fill the plot. So it reaches to zero.
    scale = Scale([value, *(ends or [0.0]), *_edges(check)], 0, width)
    marks = _bound(scale, check, 0, height) + "".join(_marks(scale, height / 2, check, value, ends))
    return Sparkline(
        f'<svg xmlns="http://www.w3.org/2000/svg" class="spark" aria-hidden="true" width="{width}" '
        f'height="{height}" viewBox="0 0 {width} {height}">{marks}</svg>'
    )


def _pulls(check: Check, without: Spread) -> dict[str, Named]:
    """A strip for each arm whose runs move the figure, or one for all where they are many or none does."""
    noun, by_arm = without
    moving = [arm for arm in by_arm if any(order(value, check.value) for value in by_arm[arm].values())]
    if len(by_arm) > 1 and not 0 < len(moving) <= MOST_ARMS:
        every = {f"no {arm} {noun} {unit}": value for arm in by_arm for unit, value in by_arm[arm].items()}
        return {count(len(by_arm), "arm"): every}
    return {
        arm: {f"no {noun} {unit}": value for unit, value in by_arm[arm].items()} for arm in moving or by_arm
    }


def _relation(check: Check, sample: Spread | None) -> str:
    if sample is None:
        return "on all runs"
    if len(sample.by_arm) == 1:
        return "mean"
    first, second = (sum(by_unit.values()) / len(by_unit) for by_unit in sample.by_arm.values())
    return "difference" if math.isclose(check.value, first - second, abs_tol=1e-12) else "ratio"


def _arms(plot: Plot, scale: Scale, spread: Spread) -> list[str]:
    """Draw a row for each arm, with its units and their mean, and give the same in words."""
    words = []
    for arm, by_unit in spread.by_arm.items():
        size = counted([len(by_unit)], spread.noun)
        named = {f"{spread.noun} {unit}": value for unit, value in by_unit.items()}
        extent = _strip(plot, scale, f"{shortened(arm, 26)}, {shortened(size, 24)}", named, "ring")
        words.append(f"{arm}: {size} {extent}.")
    return words


def of_input(label: str, spread: Spread) -> Drawing:
    plot, scale = Plot(label, "as the rule read it"), Scale(spread.values)
    words = _arms(plot, scale, spread)
    plot.axis(scale)
    return plot.finished(" ".join([f"{label}, as the rule read it.", *words]))


def of_check(check: Check, sample: Spread | None, without: Spread | None) -> Drawing:
    """`sample` has each unit's value, for a mean or a comparison. Where there is none, `without` serves."""
    outcome = f"{' '.join(compared(check))}: {'holds' if check.met else 'does not hold'}"
    plot, words = Plot(check.label, outcome), [f"{check.label} is {outcome}."]
    top, extent = plot.y, [check.value, *_whiskers(check), *_edges(check)]
    if sample and len(sample.by_arm) > 1:  # a difference or a ratio has a scale of its own
        words += _arms(plot, scale := Scale(sample.values), sample)
        plot.axis(scale)
        top, scale = plot.y + LINE, Scale(extent)
    elif sample:
        words += _arms(plot, scale := Scale(sample.values + extent), sample)
    elif without:
        scale = Scale(without.values + extent)
        for arm, values in _pulls(check, without).items():
            title = f"{shortened(arm, 24)}, leaving out each {shortened(without.noun, 12)}"
            moved = _strip(plot, scale, title, values, "square")
            words.append(f"Without one {without.noun} of {arm}, it is {moved}.")
    else:
        scale = Scale(extent)
    _figure(plot, scale, _relation(check, sample), check)
    plot.behind.append(_bound(scale, check, top, plot.y))
    plot.axis(scale)
    return plot.finished(" ".join(words))
