"""The verdict table: a row for each entry, with its estimate and caveats. With -v, every criterion first."""

from collections.abc import Iterator

from ..errors import MISS, OK
from ..rules.outcome import NOT_SCORED
from ..scoring.results import Results
from ..scoring.verdicts import Score
from ..scoring.view import EntryView, SetView, view_of
from .checks import HEADER, criterion_lines, deciding_text, firmness_text
from .lines import Line, bullet, fault_lines, wrapped

_COLOURS = {"good": "green", "bad": "red", "plain": "yellow"}
WIDEST_ROW = 120
WIDEST_VERDICT = 24
"""A longer one pushes its own row aside, and not the whole column."""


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


def _cells(entry: EntryView) -> list[str]:
    firmness = firmness_text(entry.firmness)
    return [
        entry.name,
        str(entry.verdict),
        entry.false_pass_text,
        firmness,
        entry.standing,
        entry.replications_text,
    ]


def summary(view: SetView, *, verbose: bool = False) -> Iterator[Line]:
    yield Line(view.heading, bold=True)
    if view.notice:
        yield Line(view.notice, "yellow")
    header = ["entry", "verdict", "false pass", "firmness", "standing", "replications"]
    rows = [_cells(entry) for entry in view.entries]
    columns = [column for column in range(len(header)) if any(row[column] for row in rows)]
    if all(entry.false_pass is None for entry in view.entries):  # a note or a caveat says why
        columns = [column for column in columns if header[column] != "false pass"]
    widths = [
        max(len(row[column]) for row in (header, *rows) if len(row[column]) <= WIDEST_VERDICT)
        for column in columns
    ]

    def aligned(row: list[str]) -> str:
        return "  ".join(row[column].ljust(width) for column, width in zip(columns, widths, strict=True))

    if rows:
        yield Line(aligned(header).rstrip())
    for line in view.chosen:
        yield from wrapped(line, 0, hang=4)
    for entry, row in zip(view.entries, rows, strict=True):
        yield from wrapped(aligned(row), 0, _COLOURS[entry.tone], hang=4, width=WIDEST_ROW)
        if entry.deciding:
            yield from wrapped(deciding_text(entry), 2, hang=2, width=WIDEST_ROW)
        for caveat in entry.caveats:
            yield from wrapped(caveat, 2, "yellow", hang=2, width=WIDEST_ROW)
    if earlier := [] if verbose else view.earlier_history:
        yield from bullet(f"{len(earlier)} earlier amendments and records, whose reasons -v shows.")
    for note in view.disclosures:
        if note not in earlier:
            yield from bullet(note)


def whole_table(results: Results, *, verbose: bool, strict: bool) -> Iterator[Line]:
    views = results.views
    for view in views.values() if verbose else ():
        for one in (view, *(other for other in view.others if other.score.run_set.attempts)):
            yield from details(one)
    for view in views.values():
        yield from summary(view, verbose=verbose)
        yield Line("")
    for note in results.notes:
        yield from bullet(note)
    yield from fault_lines(
        [*(fault for score in results.every_score for fault in score.faults), *results.faults]
    )
    status = results.status(strict=strict)
    yield Line(
        f"prereg status {status}: {_meaning(results, status, strict)}", "red" if status else "green", True
    )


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
    return (
        "nothing needs attention in what was scored" if NOT_SCORED in verdicts else "nothing needs attention"
    )
