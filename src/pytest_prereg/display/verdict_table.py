"""The verdict table: first what missed or needs attention, study by study, and last a line for each entry."""

from collections.abc import Iterator

from ..errors import MISS, OK, count
from ..project import timestamps, witness
from ..rules.outcome import NO_VERDICT, NOT_SCORED, PENDING
from ..scoring.results import Results
from ..scoring.verdicts import Judgement, Score
from .checks import HEADER, criterion_lines, firmness_text, needs_attention
from .lines import Line, bullet, fault_lines, wrapped


def heading(score: Score) -> str:
    study, run_set = score.study, score.run_set
    state = f"frozen on {study.ledger.versions[0].date}" if study.frozen else "a draft, not frozen"
    runs = f"{len(run_set.runs)} of {count(len(run_set.planned), 'run')}"
    return f"{study.name} ({state}): the set {run_set.name}, {runs}"


def entry_remarks(score: Score, judgement: Judgement) -> Iterator[str]:
    outcome = judgement.outcome
    if outcome.reason:
        yield f"{'why' if outcome.reached else 'no verdict'}: {outcome.reason}"
    for label, things in outcome.findings.items():
        yield f"{label}: {'; '.join(things) or 'none'}"
    yield from judgement.standing.remarks
    if judgement.superseded:
        yield f"recorded earlier as: {'; '.join(judgement.superseded)}"
    if score.needs_record(judgement):
        yield f"this miss is not recorded yet: run `{score.record_command}`"


def _colour(score: Score, judgement: Judgement) -> str:
    if judgement.outcome.missed or judgement.text == NO_VERDICT:
        return "red"
    return "green" if score.confirms(judgement) else "yellow"


def _has_details(judgement: Judgement) -> bool:
    outcome = judgement.outcome
    lacks_runs = not outcome.reached and outcome.verdict not in (PENDING, NOT_SCORED) and outcome.reason
    return bool(
        lacks_runs
        or judgement.standing.remarks
        or judgement.superseded
        or any(map(needs_attention, outcome.results))
    )


def _entry_details(score: Score, judgement: Judgement, verbose: bool) -> Iterator[Line]:
    yield from wrapped(f"{judgement.name}: {judgement.entry.claim}", 0, _colour(score, judgement), hang=2)
    for remark in entry_remarks(score, judgement):
        yield from wrapped(remark, 2, hang=2)
    for result in judgement.outcome.results:
        if verbose or needs_attention(result):
            yield from criterion_lines(result, verbose=verbose)


def details(score: Score, notes: list[str], *, verbose: bool = False) -> Iterator[Line]:
    """The figures behind a set's verdicts, and `notes`. There may be nothing to show."""
    entries = [judgement for judgement in score.judgements.values() if verbose or _has_details(judgement)]
    if not (entries or notes):
        return
    yield Line(f"Details of {score.study.name}, on the set {score.run_set.name}", bold=True)
    if any(
        verbose or needs_attention(result) for judgement in entries for result in judgement.outcome.results
    ):
        yield HEADER
    for judgement in entries:
        yield from _entry_details(score, judgement, verbose)
    for note in notes:
        yield from bullet(note)
    yield Line("")


def summary(score: Score) -> Iterator[Line]:
    """A line for each entry."""
    yield Line(heading(score), bold=True)
    if not score.run_set.registered:
        yield Line(f"These are {score.run_set.standing} runs. They never count as confirmation.", "yellow")
    verdict_width = min(40, max(24, *(len(one.text_in_full) for one in score.judgements.values())))
    width = min(20, max(len("entry"), *map(len, score.judgements)))
    yield Line(f"{'entry':<{width}}  {'verdict':<{verdict_width}}  {'firmness':<13}  standing")
    for name, judgement in score.judgements.items():
        standing = score.standing_of(judgement)
        if judgement.record is not None:
            standing += ", recorded"
        row = (
            f"{name:<{width}}  {judgement.text_in_full:<{verdict_width}}  "
            f"{firmness_text(judgement.firmness):<13}  {standing}"
        )
        yield from wrapped(row, 0, _colour(score, judgement), hang=2)
    for withdrawal in score.withdrawals:
        yield from wrapped(withdrawal, 0, "red", hang=2)


def _study_notes(score: Score) -> list[str]:
    if not score.study.frozen:
        return score.disclosures
    return [*score.disclosures, witness.order(score.study), *timestamps.order(score.study)]


def table(score: Score, *, verbose: bool = False) -> Iterator[Line]:
    """One set by itself."""
    yield from details(score, _study_notes(score), verbose=verbose)
    yield from summary(score)
    yield from fault_lines(score.faults)


def whole_table(results: Results, *, verbose: bool, strict: bool) -> Iterator[Line]:
    for name, score in results.scores.items():
        yield from details(score, _study_notes(score), verbose=verbose)
        for other in results.further.get(name, ()):
            if other.run_set.registered or verbose:
                yield from details(other, other.exclusions, verbose=verbose)
    for name, score in results.scores.items():
        yield from summary(score)
        for other in results.further.get(name, ()):
            yield from bullet(f"the {other.run_set.standing} set {other.run_set.name}: {other.in_brief}")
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


def _meaning(results: Results, status: int, strict: bool) -> str:
    if status == MISS:
        return "not all are complete confirmatory passes" if strict else "a miss is not recorded"
    if status != OK:
        return "no verdict can be trusted"
    verdicts = {one.outcome.verdict for score in results.scores.values() for one in score.judgements.values()}
    return (
        "nothing needs attention in what was scored" if NOT_SCORED in verdicts else "nothing needs attention"
    )
