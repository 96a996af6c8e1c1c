"""A criterion's comparisons and notes, as lines of the verdict table."""

import math
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

from ..errors import count
from ..rules.figure import BAND, TIE, Figure
from ..rules.rulebook import Result
from ..rules.trace import Check
from ..storage.tables import number_text
from .lines import WIDTH, Line, wrapped

MOST_DETAILS = 10
"""The most comparisons of one criterion that are shown without -v."""
HEADER = Line(f"{'':8}{'figure':<43} {'value':>9} {'bound':<23} {'seed band':>9} {'met':>4}")


def number(value: Any, digits: int = 4) -> str:
    if isinstance(value, Figure):
        band = value.band_or_none
        return number(value.value) + (f" (seed band {number(band)})" if band is not None else "")
    if isinstance(value, list):
        return ", ".join(map(number, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not isinstance(value, float):
        return str(value)
    whole = math.isinf(value) or (value.is_integer() and abs(value) < 1e9)
    return number_text(value + 0.0) if whole else f"{value:.{digits}g}"


def comparison(check: Check) -> tuple[str, str]:
    """A check's value and its bound in words, with digits enough to show why it went as it did."""
    digits = 4
    if check.figure is not None and check.value and TIE < (share := check.gap / abs(check.value)) < 1e-3:
        digits = 1 + math.ceil(-math.log10(share))
    bound = f"{check.op} {number(check.bound, digits)}"
    return number(check.value, digits), bound + (
        f" of {number(check.center, digits)}" if check.center else ""
    )


def remarks(check: Check) -> Iterator[str]:
    band = check.figure.band_or_reason if check.figure is not None else None
    if check.bound_label not in (None, BAND):
        yield f"the bound is {check.bound_label}"
    if isinstance(band, str):
        yield f"no seed band: {band}"
    elif band is not None and check.asserted and not check.met and check.gap < band:
        yield f"the miss, {number(check.gap)}, is smaller than the seed band"


def _check_lines(check: Check) -> Iterator[Line]:
    value, bound = comparison(check)
    room = max(20, 52 - max(9, len(value)))  # a long value takes from the label's column
    *above, last = textwrap.wrap(check.label, room, subsequent_indent="  ", break_on_hyphens=False) or [""]
    yield from (Line(f"{'':8}{part}") for part in above)
    band = "" if check.band is None else number(check.band)
    row = f"{'':8}{last:<{room}} {value:>9} {bound:<23} {band:>9} {'yes' if check.met else 'no':>4}"
    if len(row) > WIDTH:
        yield from wrapped(
            f"{last} {value} {bound} {band and f'(seed band {band}) '}{row[-3:].strip()}", 8, hang=2
        )
    else:
        yield Line(row)
    for remark in remarks(check):
        yield from wrapped(remark, 10)


def main_checks(result: Result) -> list[Check]:
    """Of a criterion with many comparisons, the last that it asserted, since a miss ends its rule."""
    checks = result.trace.checks
    return checks if len(checks) <= MOST_DETAILS else [c for c in checks if c.asserted][-MOST_DETAILS:]


def needs_attention(result: Result) -> bool:
    """Whether a criterion is shown without -v."""
    return result.state != "met"


def criterion_lines(result: Result, *, verbose: bool = False) -> Iterator[Line]:
    """What a rule asserted decides its criterion. What it only consulted, on the way there, comes apart."""
    trace = result.trace
    if result.state == "met":
        yield from wrapped(f"met:  {result.criterion.name}", 2, hang=6)
    else:
        yield from wrapped(f"MISS: {result.criterion.name}", 2, "red", hang=6)
    shown = trace.checks if verbose else main_checks(result)
    for check in shown:
        if check.asserted:
            yield from _check_lines(check)
    if consulted := [check for check in shown if not check.asserted]:
        yield Line(f"{'':6}consulted on the way:")
        for check in consulted:
            yield from _check_lines(check)
    notes = trace.notes if verbose else {}
    for label, value in notes.items():
        yield from wrapped(f"{label} = {number(value)}", 8, hang=2)
    if hidden := len(trace.checks) - len(shown) + len(trace.notes) - len(notes):
        yield Line(f"{'':8}({count(hidden, 'more figure')} with -v, or in the JSON)")
    if result.message:
        yield from wrapped(result.message, 8)


def share_text(share: float) -> str:
    """Two decimals, rounded down, so that 0.80 is firm and 1.00 means every time."""
    return "<0.01" if 0 < share < 0.01 else f"{math.floor(share * 100 + 1e-9) / 100:.2f}"


def firmness_text(firmness: Mapping[str, Any] | None) -> str:
    if firmness is None:
        return ""
    if firmness["agreement"] is None:
        return "too few units"
    return f"{'firm' if firmness['firm'] else 'fragile'} {share_text(firmness['agreement'])}"
