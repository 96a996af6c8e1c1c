"""The verdict table, as lines of at most 100 columns."""

import math
import re
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ..errors import count
from ..project import audit, disclosures
from ..rules.figure import BAND, TIE, Figure
from ..rules.outcome import NO_VERDICT
from ..rules.rulebook import Result
from ..rules.trace import Check
from ..scoring.verdicts import Score, Verdict
from ..storage.tables import number_text

WIDTH = 100
_COMMAND = re.compile("`(prereg|git) [^`]*`")
MOST_DETAILS = 10
"""A criterion with more comparisons than this shows only those in its asserts, unless pytest runs with -v."""


class Line(NamedTuple):
    text: str
    colour: str | None = None
    bold: bool = False


def wrapped(text: str, indent: int = 0, colour: str | None = None, *, hang: int = 0) -> Iterator[Line]:
    """Prose within the width. Lines that are indented, such as those of a diff, are kept as they are."""
    for part in text.split("\n"):
        first, rest = " " * indent, " " * (indent + hang)
        options: dict[str, Any] = {"break_long_words": False, "break_on_hyphens": False}
        whole = _COMMAND.sub(lambda command: command[0].replace(" ", "\0"), part)  # so that it can be pasted
        lines = textwrap.wrap(whole, WIDTH, initial_indent=first, subsequent_indent=rest, **options)
        lines = [line.replace("\0", " ") for line in lines]
        yield from (Line(line, colour) for line in ([first + part] if part.startswith("    ") else lines))


def bullet(note: str, indent: int = 0, colour: str | None = None) -> Iterator[Line]:
    return wrapped(f"- {note}", indent, colour, hang=2)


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


def criterion_lines(result: Result, *, verbose: bool = False) -> Iterator[Line]:
    trace, met = result.trace, result.state == "met"
    yield from wrapped(
        f"{'met: ' if met else 'MISS:'} {result.criterion.title}", 2, None if met else "red", hang=6
    )
    shown = trace.checks if verbose else main_checks(result)
    for check in shown:
        yield from _check_lines(check)
    notes = trace.notes if verbose or len(trace.notes) <= MOST_DETAILS else {}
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


def entry_remarks(score: Score, verdict: Verdict) -> Iterator[str]:
    outcome = verdict.outcome
    if outcome.reason:
        yield f"{'why' if outcome.reached else 'no verdict'}: {outcome.reason}"
    for label, things in outcome.findings.items():
        yield f"{label}: {'; '.join(things) or 'none'}"
    if verdict.hindsight and verdict.hindsight.original:
        yield f"under the original rule: {verdict.hindsight.original_text}"
    if verdict.superseded:
        yield f"recorded earlier as: {'; '.join(verdict.superseded)}"
    if score.needs_record(verdict):
        yield f"this miss is not recorded yet: run `{score.record_command}`"


def _entry_lines(score: Score, verdict: Verdict, name_width: int, verbose: bool) -> Iterator[Line]:
    outcome = verdict.outcome
    bad = outcome.missed or verdict.text == NO_VERDICT
    colour = "red" if bad else "green" if score.confirms(verdict) else "yellow"
    standing = score.standing_of(verdict) + ", recorded" * (verdict.record is not None)
    row = (
        f"{verdict.name:<{name_width}}  {verdict.text:<24}  {firmness_text(verdict.firmness):<13}  {standing}"
    )
    yield from (line._replace(bold=True) for line in wrapped(row, 0, colour, hang=2))
    yield from wrapped(verdict.entry.claim, 2)
    for remark in entry_remarks(score, verdict):
        yield from wrapped(remark, 2, hang=2)
    for result in outcome.results:
        yield from criterion_lines(result, verbose=verbose)


def heading(score: Score) -> str:
    study, run_set = score.study, score.run_set
    state = f"frozen on {study.ledger.versions[0].date}" if study.frozen else "a draft, not frozen"
    runs = f"{len(run_set.runs)} of {count(sum(map(len, run_set.units.values())), 'run')}"
    return f"{study.name} ({state}): the set {run_set.name}, {runs}"


def fault_lines(faults: list[str]) -> Iterator[Line]:
    for fault in audit.shortened(faults):
        yield from wrapped(f"! {fault}", 0, "red", hang=2)


def table(score: Score, *, verbose: bool = False) -> Iterator[Line]:
    yield Line(heading(score), bold=True)
    if not score.run_set.registered:
        yield Line(f"These are {score.run_set.standing} runs. They never count as confirmation.", "yellow")
    name_width = min(20, max(len("entry"), *map(len, score.verdicts)))
    yield Line(f"{'entry':<{name_width}}  {'verdict':<24}  {'firmness':<13}  standing")
    yield Line(f"{'':8}{'figure':<43} {'value':>9} {'bound':<23} {'seed band':>9} {'met':>4}")
    for verdict in score.verdicts.values():
        yield Line("")
        yield from _entry_lines(score, verdict, name_width, verbose)
    yield Line("")
    for name, gone in score.withdrawn.items():
        yield from wrapped(f"{name} was {gone.label}. Under its rule: {gone.original_text}", 0, "red", hang=2)
    for note in score.disclosures + [disclosures.git_order(score.study)] * score.study.frozen:
        yield from bullet(note)
    yield from fault_lines(score.all_faults)


def brief(score: Score) -> Iterator[Line]:
    """A further set of a study, in one line, with whatever needs attention."""
    yield from bullet(f"the {score.run_set.standing} set {score.run_set.name}: {score.in_brief}")
    for note in score.exclusions:
        yield from bullet(note)
    if any(map(score.needs_record, score.verdicts.values())):
        yield from wrapped(f"it has a miss that is not recorded yet: run `{score.record_command}`", 2, "red")
    yield from fault_lines(score.all_faults)
