"""A criterion's comparisons and notes, as lines of the verdict table."""

import math
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ..errors import count
from ..rules.figure import Figure
from ..rules.intervals import LEVEL
from ..rules.rulebook import Result
from ..rules.ties import TIE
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


def _digits(check: Check) -> int:
    """Enough to show why a check went as it did."""
    if check.figure is None:
        return 4
    held = check.value if check.end is None else check.end
    if held and TIE < (share := check.gap / abs(held)) < 1e-3:
        return 1 + math.ceil(-math.log10(share))
    return 4


def digits_for(figure: Figure, checks: Iterable[Check], level: float = LEVEL) -> int:
    """Enough to show why each check went as it did, and some width in a narrow interval."""
    needed = [4, *map(_digits, checks)]
    if isinstance(ends := figure.ends(level), tuple) and ends[1] > ends[0]:
        needed.append(2 + math.ceil(math.log10(max(abs(figure.value) / (ends[1] - ends[0]), 1))))
    return min(15, max(needed))


def comparison(check: Check) -> tuple[str, str]:
    """A check's value, and its bound in words."""
    digits = _digits(check)
    bound = f"{check.op} {number(check.bound, digits)}"
    if check.center:
        bound += f" of {number(check.center, digits)}"
    return number(check.value, digits), bound


def estimate_text(check: Check) -> str:
    """The estimate behind a check, with its interval and what it is over. Empty if it has no samples."""
    if check.figure is None or (basis := check.figure.estimate.basis) is None:
        return ""
    estimate, level = check.figure.estimate, check.level or LEVEL
    ends = estimate.ends(level)
    if not isinstance(ends, tuple):
        return f"{number(estimate.value)} over {basis.words}, with no interval: {ends}"
    digits = digits_for(estimate, [check], level)
    value, low, high = (number(x, digits) for x in (estimate.value, *ends))
    return f"{value} ({level * 100:g}%: {low} to {high}) over {basis.words}"


def remarks(check: Check) -> Iterator[str]:
    if check.figure is None:
        return
    band, basis = check.figure.band_or_reason, check.figure.estimate.basis
    if basis and basis.remark:
        yield basis.remark
    if check.bound_label and not check.against_band:
        yield f"the bound is {check.bound_label}"
    if check.asserted and check.interval_crosses:
        yield "the value meets the bound, but its interval crosses it"
    if check.end is not None and not check.met and basis and basis.proportion and not basis.standard_error:
        yield "its values are all 0 or 1, so it has the interval of a success rate"
    if reason := check.why_inconclusive:
        yield reason
    if check.end is not None:  # the band plays no part
        return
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
    if estimate := estimate_text(check):
        yield from wrapped(f"estimate {estimate}", 10, hang=2)
    for remark in remarks(check):
        yield from wrapped(remark, 10)


def deciding(result: Result) -> list[Check]:
    """The comparisons on which a criterion's asserts rest."""
    return [check for check in result.trace.checks if check.asserted] + result.trace.bare


def consulted(result: Result) -> list[Check]:
    """The comparisons that a rule made on the way, but for those by which it only ordered figures."""
    return [check for check in result.trace.checks if not check.asserted and not check.picks]


def main_checks(result: Result) -> list[Check]:
    """A criterion's comparisons or, if they are many, those that decide it, with the doubtful ones first."""
    checks = deciding(result)
    if len(every := checks + consulted(result)) <= MOST_DETAILS:
        return every
    if len(checks) <= MOST_DETAILS:
        return checks
    return sorted(checks, key=lambda check: (check.met, not check.interval_crosses))[:MOST_DETAILS]


def needs_attention(result: Result) -> bool:
    """Whether a criterion is shown without -v: a miss, or a pass that an interval does not bear out."""
    return result.state != "met" or any(
        check.interval_crosses or check.why_inconclusive for check in deciding(result)
    )


def criterion_lines(result: Result, *, verbose: bool = False) -> Iterator[Line]:
    """What a rule asserted decides its criterion. What it only consulted, on the way there, comes apart."""
    trace = result.trace
    if result.state == "met":
        yield from wrapped(f"met:  {result.criterion.name}", 2, hang=6)
    else:
        yield from wrapped(f"MISS: {result.criterion.name}", 2, "red", hang=6)
    every = deciding(result) + consulted(result)
    shown = every if verbose else main_checks(result)
    for check in shown:
        if check.asserted:
            yield from _check_lines(check)
    if others := [check for check in shown if not check.asserted]:
        yield Line(f"{'':6}consulted on the way:")
        for check in others:
            yield from _check_lines(check)
    notes = trace.notes if verbose else {}
    for label, value in notes.items():
        yield from wrapped(f"{label} = {number(value)}", 8, hang=2)
    if hidden := len(every) - len(shown) + len(trace.notes) - len(notes):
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
