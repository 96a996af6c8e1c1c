"""The verdict table: a row for each entry, with its estimate and caveats. With -v, every criterion first."""

from collections.abc import Iterator

from ..errors import MISS, OK
from ..rules.outcome import NOT_SCORED
from ..scoring.results import Results
from ..scoring.verdicts import Score
from ..scoring.view import EntryView, SetView, view_of
from .checks import HEADER, criterion_lines, deciding_text, firmness_text
from .lines import Line, aligned, bullet, bullets, fault_lines, wrapped

_COLOURS = {"good": "green", "bad": "red", "plain": "yellow"}
WIDEST_ROW = 120


def details(view: SetView) -> Iterator[Line]:
    """Each claim with its criteria, and all their comparisons and notes."""
    yield Line(f"Details of {view.score.study.name}, on the set {view.score.run_set.name}", bold=True)
    yield HEADER
    for entry in view.entries:
        yield from wrapped(f"{entry.name}: {entry.claim}", 0, _COLOURS[entry.tone], hang=2)
        for finding in entry.findings:
            yield from wrapped(finding, 2, hang=2)
        for result in entry.judgement.outcome.results if entry.judgement else ():
            yield from criterion_lines(result, verbose=True)
    yield Line("")


def cells_of(view: SetView, entry: EntryView) -> dict[str, str]:
    """An entry's row by column, for the terminal, the page and the paper alike."""
    has_rates = any(one.false_pass is not None for one in view.entries)  # or a note or a caveat says why
    return {
        "entry": entry.name,
        "verdict": str(entry.verdict),
        "false pass": entry.false_pass_text if has_rates else "",
        "firmness": firmness_text(entry.firmness),
        "standing": entry.standing,
        "replications": entry.replications_text,
    }


def _rows(view: SetView) -> list[str]:
    """The header, and a row for each entry. Columns that would be empty are left out."""
    rows = [cells_of(view, entry) for entry in view.entries]
    header = [column for column in rows[0] if any(row[column] for row in rows)]
    return aligned([header, *([row[column] for column in header] for row in rows)])


def summary(view: SetView, *, verbose: bool = False) -> Iterator[Line]:
    yield Line(view.heading, bold=True)
    if view.notice:
        yield Line(view.notice, "yellow")
    rows = _rows(view) if view.entries else []
    yield from map(Line, rows[:1])
    for line in view.chosen:
        yield from wrapped(line, 0, hang=4)
    for entry, row in zip(view.entries, rows[1:], strict=True):
        yield from wrapped(row, 0, _COLOURS[entry.tone], hang=4, width=WIDEST_ROW)
        if entry.deciding:
            yield from wrapped(deciding_text(entry), 2, hang=2, width=WIDEST_ROW)
        for caveat in entry.caveats:
            yield from wrapped(caveat, 2, "yellow", hang=2, width=WIDEST_ROW)
    if earlier := [] if verbose else view.earlier_history:
        yield from bullet(f"{len(earlier)} earlier amendments and records, whose reasons -v shows.")
    for note in view.disclosures:
        if note not in earlier:
            yield from bullet(note, width=WIDEST_ROW)


def whole_table(results: Results, *, verbose: bool, strict: bool) -> Iterator[Line]:
    views = results.views
    for view in views.values() if verbose else ():
        for one in (view, *(other for other in view.others if other.score.run_set.attempts)):
            yield from details(one)
    for view in views.values():
        yield from summary(view, verbose=verbose)
        yield Line("")
    yield from bullets(results.notes)
    faults = [fault for score in results.every_score for fault in score.faults]
    yield from fault_lines(faults + results.faults)
    status = results.status(strict=strict)
    colour = "red" if status else "green"
    yield Line(f"prereg status {status}: {_meaning(results, status, strict)}", colour, bold=True)


def table(score: Score) -> Iterator[Line]:
    """One set by itself."""
    yield from summary(view_of(score))
    yield from fault_lines(score.faults)


def _meaning(results: Results, status: int, strict: bool) -> str:
    if status == MISS:
        return "not all are clear confirmatory passes" if strict else "a miss is not recorded"
    if status != OK:
        return "no verdict can be trusted"
    verdicts = {one.outcome.verdict for score in results.scores.values() for one in score.judgements.values()}
    return "nothing needs attention" + (" in what was scored" if NOT_SCORED in verdicts else "")
