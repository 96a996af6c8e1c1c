"""A gate's candidates in a table, and each criterion's figure across them."""

from collections.abc import Iterator

from ..rules.trace import Check
from ..scoring.view import CandidateView
from .blocks import Block, Drawing, Heading, Mono, Number, Paragraph, Remark, Strong, Table, Text
from .scatter import Point, scatter
from .subject import Subject
from .words import anchor, assignments

MOST_PLOTS = 10
"""For one criterion."""


def section(subject: Subject) -> Iterator[Block | Drawing]:
    if not (candidates := subject.view.candidates):
        return
    yield Heading(3, "Candidates", anchor(subject.study, "candidates"))
    yield Paragraph(
        "Each candidate has the verdicts of its first runs, under the rules that it began under. In a plot, "
        "the line is the bound. A figure is a diamond if it holds and a cross if not, with its interval."
    )
    entries = list(dict.fromkeys(entry for one in candidates for entry in one.judgements))
    rows = [_row(one, entries) for one in candidates]
    yield Table(
        f"{subject.study.name} candidates", ["Candidate", "Try", "Settings and inputs", *entries], rows
    )
    for entry in entries:
        yield from _plots(entry, candidates)


def _row(view: CandidateView, entries: list[str]) -> list[Text]:
    candidate, rerun_of = view.candidate, view.rerun_of
    about = f"a rerun of {rerun_of}" if rerun_of else candidate.started[:10]
    digests = (span for digest in candidate.inputs.values() for span in ("; ", Mono(digest)))
    return [
        (Strong(candidate.name), Remark(about)),
        Number(view.number),
        (*assignments(candidate.values), *digests),
        *(str(view.judgements[entry].verdict) if entry in view.judgements else "" for entry in entries),
    ]


def _plots(entry: str, candidates: list[CandidateView]) -> Iterator[Drawing]:
    by_criterion: dict[str, dict[tuple[str, str], list[Point]]] = {}
    for place, view in enumerate(candidates):
        for result in view.judgements[entry].outcome.results if entry in view.judgements else ():
            series = by_criterion.setdefault(result.criterion.name, {})
            checks = result.trace.comparisons
            for check in [check for check in checks if check.asserted] or checks:
                series.setdefault((check.label, check.op), []).append(_point(place, check))
    names = {float(place): view.candidate.name for place, view in enumerate(candidates)}
    ticks = {-0.5: "", **names, len(candidates) - 0.5: ""}
    for criterion, series in by_criterion.items():
        for (label, _), points in list(series.items())[:MOST_PLOTS]:
            yield scatter(f"{entry}: {criterion}", f"{label}, by candidate", points, ticks)


def _point(place: int, check: Check) -> Point:
    mark, estimate = "diamond" if check.met else "cross", check.estimate
    bounds: tuple[float, ...]
    if check.center is not None:  # its bound is on the distance from the centre, to either side
        bounds = (check.center - check.bound, check.center + check.bound)
    else:
        bounds = (check.bound,)
    if estimate and check.is_of_its_estimate:
        return Point(place, estimate.figure.value, mark, estimate.ends, bounds)
    return Point(place, check.value, mark, None, bounds)
