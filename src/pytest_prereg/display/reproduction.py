"""What `prereg reproduce` found, as lines for a terminal."""

from collections import Counter
from collections.abc import Iterator

from ..errors import count, listing
from ..plan.commands import arguments_of
from ..running.remake import CLOSE, DIFFERENT, IDENTICAL, NOT_MADE
from ..scoring.reproduction import Reproduction
from .lines import Line, aligned, bullets, wrapped

_COLOURS = {IDENTICAL: "green", CLOSE: "green", DIFFERENT: "red", NOT_MADE: "red"}


def _run_lines(reproduction: Reproduction) -> Iterator[Line]:
    plan, rows = reproduction.score.study.plan, []
    for one in reproduction.comparisons:
        share = f"{one.gap.share:.2g}" if one.gap else ""
        code = "other" if one.changed_code else "same"
        # The harness sees the system that a command runs on, and none of its libraries.
        unchanged = "not known" if arguments_of(plan, one.run.key.arm) else "same"
        versions = "other" if one.changed_versions else unchanged
        facts = ["", "", ""] if one.state == NOT_MADE else [share, code, versions]
        rows.append([plan.name_of(*one.run.key), one.state, *facts])
    header, *lines = aligned([["run", "result", "difference", "code", "versions"], *rows], widest=45)
    yield Line(header)
    for line, one in zip(lines, reproduction.comparisons, strict=True):
        yield Line(line, _COLOURS[one.state])
        if one.state in (DIFFERENT, NOT_MADE):
            yield from wrapped(one.difference, 2, hang=2)


def _notes(reproduction: Reproduction) -> Iterator[str]:
    comparisons, plan = reproduction.comparisons, reproduction.score.study.plan
    if close := [comparison for comparison in comparisons if comparison.state == CLOSE]:
        worst = max(close, key=lambda comparison: comparison.gap or ())
        yield f"Within tolerance, {plan.name_of(*worst.run.key)} differs most: {worst.difference}."
    if paths := dict.fromkeys(path for comparison in comparisons for path in comparison.changed_code):
        yield f"The code is not that of the stored runs: {listing(paths)}."
    if versions := dict.fromkeys(text for comparison in comparisons for text in comparison.changed_versions):
        yield f"The versions are not those of the stored runs: {listing(versions, 12)}."
    if other := sum(comparison.same_artifacts is False for comparison in comparisons):
        yield f"The artifacts of {count(other, 'run')} have other digests. No verdict reads them."
    yield from reproduction.notes


def _entry_lines(reproduction: Reproduction) -> Iterator[Line]:
    score = reproduction.score
    if not reproduction.outcomes:
        yield Line("No entry that has a verdict reads a run that was made again.")
        return
    yield Line("With the new runs in place of the stored ones:", bold=True)
    for name, outcome in reproduction.outcomes.items():
        judgement = score.judgements[name]
        stored = f"{judgement.verdict} ({score.standing_text(judgement)})"
        if not reproduction.changes(name):
            text = f"stays {stored}"
        elif str(outcome) == str(judgement.outcome):
            text = f"stays {stored}, with other criteria met or things found"
        else:
            text = (
                f"would change from {stored} to {outcome}{'' if outcome.reached else f': {outcome.reason}'}"
            )
        yield from wrapped(f"{name} {text}", 0, "red" if reproduction.changes(name) else None, hang=2)


def reproduction_lines(reproduction: Reproduction) -> Iterator[Line]:
    score, comparisons = reproduction.score, reproduction.comparisons
    yield Line(
        f"{score.study.name}, the set {score.run_set.name}: {len(comparisons)} of "
        f"{count(len(score.run_set.runs), 'stored run')}, with a tolerance of {reproduction.tolerance:g}",
        bold=True,
    )
    yield from _run_lines(reproduction)
    yield from bullets(_notes(reproduction))
    yield Line("")
    yield from _entry_lines(reproduction)
    states = Counter(comparison.state for comparison in comparisons)
    tally = ", ".join(f"{states[state]} {state}" for state in _COLOURS if states[state])
    changed = list(filter(reproduction.changes, reproduction.outcomes))
    verdicts = f"{listing(changed)} would change" if changed else "no verdict would change"
    if not reproduction.outcomes:
        verdicts = "no verdict was put to the test"
    status = reproduction.status
    yield Line("")
    yield from wrapped(f"prereg status {status}: {tally}; {verdicts}", 0, "red" if status else "green")
