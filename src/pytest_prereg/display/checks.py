"""Numbers, comparisons and firmness as every output words them, and a criterion as lines of a terminal."""

import math
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

from ..errors import count
from ..rules.clarity import doubt
from ..rules.figure import Figure
from ..rules.intervals import LEVEL
from ..rules.rulebook import Result
from ..rules.ties import TIE
from ..rules.trace import Check, Estimate
from ..scoring.view import EntryView
from ..storage.tables import number_text
from .lines import WIDTH, Line, wrapped

MOST_DETAILS = 10
"""The most comparisons of one criterion that are shown without -v."""
HEADER = Line(f"{'':8}{'figure':<43} {'value':>9} {'bound':<33} {'met':>4}")


def number(value: Any, digits: int = 4) -> str:
    if isinstance(value, Figure):
        ends = value.ends()
        return number(value.value) + (f" [{number(list(ends))}]" if isinstance(ends, tuple) else "")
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


def digits_for(figure: Figure, check: Check | None, level: float = LEVEL) -> int:
    """Enough to show why a check on the figure went as it did, and some width in a narrow interval."""
    digits = _digits(check) if check else 4
    if isinstance(ends := figure.ends(level), tuple) and ends[1] > ends[0]:
        digits = max(digits, 2 + math.ceil(math.log10(max(abs(figure.value) / (ends[1] - ends[0]), 1))))
    return min(15, digits)


def compared_text(check: Check) -> str:
    """The value that a check compared."""
    return number(check.value, _digits(check))


def bound_text(check: Check, between: tuple[float, float] | None = None) -> str:
    """What a check holds its figure to. `above` and `below` hold the whole interval."""
    bound = f"{check.op} {number(check.bound, _digits(check))}"
    if between:
        bound = "between " + " and ".join(number(end, _digits(check)) for end in between)
    if check.center:
        bound += f" of {number(check.center, _digits(check))}"
    if check.against_band:
        return f"{bound} (seed band)"
    return bound if check.end is None else f"wholly {bound}"


def _rounded(estimate: Estimate, check: Check) -> list[str]:
    """The value of the estimate behind a check and, if it has an interval, the ends."""
    digits = digits_for(estimate.figure, check, estimate.level)
    return [number(x, digits) for x in (estimate.figure.value, *(estimate.ends or ()))]


def estimate_text(check: Check) -> str:
    """The estimate behind a check, with its interval and what it is over. Empty if it has no samples."""
    if (estimate := check.estimate) is None:
        return ""
    value, *ends = _rounded(estimate, check)
    if not ends:
        return f"{value} over {estimate.basis.words}, with no interval: {estimate.why_no_interval}"
    return f"{value} ({estimate.level * 100:g}%: {ends[0]} to {ends[1]}) over {estimate.basis.words}"


def deciding_text(entry: EntryView) -> str:
    """An entry's deciding comparison in one line: the estimate, its interval and n, and the bound."""
    check = entry.deciding
    assert check and check.figure is not None
    if (estimate := check.estimate) is None:
        return f"{check.label} is {compared_text(check)} [no interval], n = {entry.n}; {bound_text(check)}"
    shown, *ends = _rounded(estimate, check)
    level = "" if estimate.level == LEVEL else f"{estimate.level * 100:g}%: "
    interval = f"{level}{ends[0]}, {ends[1]}" if ends else "no interval"
    held = "" if estimate.figure is check.figure else f"{check.figure.role} {compared_text(check)} "
    bound = bound_text(check, entry.between)
    return f"{estimate.figure.label} is {shown} [{interval}], n = {entry.n}; {held}{bound}"


def remarks(check: Check) -> Iterator[str]:
    if check.estimate and check.estimate.basis.remark:
        yield check.estimate.basis.remark
    if check.bound_label and not check.against_band:
        yield f"the bound is {check.bound_label}"
    if found := doubt(check):
        yield f"in doubt: {found.value}"


def _check_lines(check: Check) -> Iterator[Line]:
    value, bound = compared_text(check), bound_text(check)
    room = max(20, 52 - max(9, len(value)))  # a long value takes from the label's column
    *above, last = textwrap.wrap(check.label, room, subsequent_indent="  ", break_on_hyphens=False) or [""]
    yield from (Line(f"{'':8}{part}") for part in above)
    met = "yes" if check.met else "no"
    row = f"{'':8}{last:<{room}} {value:>9} {bound:<33} {met:>4}"
    if len(row) > WIDTH:
        yield from wrapped(f"{last} {value} {bound} {met}", 8, hang=2)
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
    return sorted(checks, key=lambda check: (check.met, doubt(check) is None))[:MOST_DETAILS]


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
    text = f"{'firm' if firmness['firm'] else 'fragile'} {share_text(firmness['agreement'])}"
    return f"{text} (by {firmness['release']})" if "release" in firmness else text
