"""The matplotlib panels of exhibits, each as wide as a phone's screen.

A wider page sets them side by side.
"""

from __future__ import annotations

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from ..errors import PreregError
from .blocks import Image, visible

if TYPE_CHECKING:
    from matplotlib.figure import Figure

WIDTH = 3.875
"""Inches, of 96 CSS pixels each."""
DPI = 192
LONGEST_SVG = 300_000
_NO_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])
INK, GREY, BLUE, ORANGE, GREEN = "#1b1f23", "#6a737d", "#0072b2", "#d55e00", "#009e73"
_SERIES: dict[str, list[Any]] = {  # Okabe and Ito's colours, each with a dash and a marker of its own
    "color": [BLUE, ORANGE, GREEN, "#cc79a7", "#e69f00", "#56b4e9", INK],
    "linestyle": ["-", "--", "-.", ":", (0, (5, 1)), (0, (3, 1, 1, 1, 1, 1)), (0, (1, 2))],
    # There are more of these, so that the eighth series differs from the first.
    "marker": ["o", "s", "^", "D", "v", "P", "X", "<", ">", "*", "p"],
}
_TICKS = {"labelsize": 7.5, "major.size": 2.5, "major.width": 0.6, "major.pad": 2}
_OTHER_SCRIPTS = ("Noto Sans CJK JP", "Hiragino Sans", "Microsoft YaHei", "Arial Unicode MS")


def require_matplotlib(what: str) -> None:
    if find_spec("matplotlib") is None:
        raise PreregError(
            f"{what} needs pytest-prereg's `report` extra. Install that, or run: pip install matplotlib"
        )


def series(index: int, **changes: Any) -> dict[str, Any]:
    """The colour, dash and marker of a series, with any changes, as arguments for `plot`."""
    return {name: options[index % len(options)] for name, options in _SERIES.items()} | changes


@cache
def _style() -> dict[str, Any]:
    from cycler import cycler
    from matplotlib import font_manager

    installed = set(font_manager.get_font_names())
    return {
        "text.parse_math": False,
        "pdf.fonttype": 42,  # many publishers refuse the default, Type 3
        "svg.fonttype": "none",
        "svg.hashsalt": "pytest-prereg",  # or else ids are random, and no two reports the same
        "font.family": ["DejaVu Sans", *(name for name in _OTHER_SCRIPTS if name in installed)],
        "font.size": 8,
        "figure.titlesize": 8.5,
        "figure.labelsize": 8,
        "axes.titlesize": 8.5,
        "axes.titlelocation": "left",
        "axes.titley": 1.0,
        "axes.titlepad": 4,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.linewidth": 0.6,
        "axes.edgecolor": GREY,
        "axes.formatter.useoffset": False,
        "axes.prop_cycle": cycler(color=_SERIES["color"], linestyle=_SERIES["linestyle"]),
        "lines.linewidth": 1.1,
        "lines.markersize": 4,
        "legend.frameon": False,
        "legend.fontsize": 7.5,
        "legend.columnspacing": 1.0,
        "legend.handletextpad": 0.4,
        **{f"{axis}tick.{name}": value for axis in "xy" for name, value in _TICKS.items()},
    }


@contextmanager
def styled() -> Iterator[None]:
    """The report's own style, whatever the user's matplotlibrc says. In it a `$` is text."""
    import matplotlib.style

    with matplotlib.style.context(["default", _style()]), warnings.catch_warnings():
        warnings.simplefilter("default")  # `spread` would silence an exhibit's
        warnings.simplefilter("ignore", DeprecationWarning)
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # the browser finds a font for it
        yield


def panel(height: float, width: float = WIDTH) -> Figure:
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    blank = Figure((width, round(height * 96) / 96), DPI, layout="constrained")
    FigureCanvasAgg(blank)
    return blank


def picture(drawn: Figure, alt: str) -> Image:
    """A panel as SVG, whose text is left to the browser. One with very many marks is smaller as pixels."""
    from matplotlib import ticker
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.backends.backend_svg import FigureCanvasSVG

    for axis in (axis for axes in drawn.axes for axis in (axes.xaxis, axes.yaxis)):
        if isinstance(axis.get_major_formatter(), ticker.LogFormatterMathtext):  # it would write `$`s
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter(ticker.LogFormatter())
    width, height = (round(96 * inches) for inches in drawn.get_size_inches())
    # The canvas is asked, since `savefig` would draw the panel twice.
    FigureCanvasSVG(drawn).print_svg(text := io.StringIO(), metadata=_NO_METADATA)
    if text.tell() > LONGEST_SVG:
        drawn.set_dpi(DPI)  # the SVG canvas set it to that of points
        FigureCanvasAgg(drawn).print_png(file := io.BytesIO(), metadata={"Software": None})
        return Image(visible(alt), file.getvalue(), "image/png", (width, height))
    # Verdana is as wide as the font that the layout was made for. XML allows no control characters.
    svg = visible(text.getvalue()).replace("'DejaVu Sans'", "'DejaVu Sans',Verdana,sans-serif")
    return Image(visible(alt), svg.encode(), size=(width, height))
