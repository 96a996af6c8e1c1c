"""The export's LaTeX tables: a set's verdicts, and the checks behind each."""

import re
from collections.abc import Iterator

from ..display.checks import MOST_DETAILS, comparison, digits_for, firmness_text, number, remarks
from ..display.verdict_table import heading
from ..errors import count
from ..report.words import compared
from ..rules.intervals import LEVEL
from ..rules.rulebook import Result
from ..rules.trace import Check
from ..scoring.verdicts import Judgement, Score
from . import latex
from .figures import checks_of, verdict_of
from .latex import Row

_NUMBER = re.compile(r"[-+]?(inf|[\d.]+(e[-+]\d+)?)")


def _note(words: str) -> Row:
    return Row([rf"\footnotesize {latex.sentence(words)}"])


def _remarks(judgement: Judgement) -> Iterator[Row]:
    if judgement.outcome.reason and not judgement.outcome.reached:
        yield _note(f"no verdict: {judgement.outcome.reason}")
    yield from map(_note, judgement.standing.remarks)
    if judgement.superseded:
        yield _note(f"recorded earlier as: {'; '.join(judgement.superseded)}")


def verdicts(score: Score, others: list[Score]) -> str:
    """As in the terminal, the study's other registered sets stand under the table in brief."""
    rows = []
    for name, judgement in score.judgements.items():
        cells = [name, verdict_of(judgement), firmness_text(judgement.firmness), score.standing_of(judgement)]
        rows.append(Row(list(map(latex.text, cells)), opens_group=True))
        rows += [_note(judgement.entry.claim), *_remarks(judgement)]
    notes = [*score.withdrawals, *score.exclusions]
    notes += [
        f"The {other.run_set.standing} set {other.run_set.name}: {other.in_brief}"
        for other in others
        if other.run_set.registered and other is not score
    ]
    rows += [_note(note)._replace(opens_group=True) for note in notes]
    columns = {"Entry": 0.2, "Verdict": 0.28, "Firmness": 0.2, "Standing": 0.32}
    return latex.table(latex.text(heading(score)), columns, rows)


def _value_cell(check: Check) -> str:
    """The value, with its interval and n.

    For a p-value those are its estimate's, which stands before them.
    """
    value = comparison(check)[0]
    cell = latex.number(value) if isinstance(check.value, float) else latex.text(value)
    if check.figure is None or (basis := check.figure.estimate.basis) is None:
        return cell
    estimate, level = check.figure.estimate, check.level or LEVEL
    digits = digits_for(estimate, [check], level)
    shown = latex.number(number(estimate.value, digits))
    cell = shown if estimate is check.figure else f"{cell}; estimate {shown}"
    if isinstance(ends := estimate.ends(level), tuple):
        low, high = (latex.number(number(end, digits)) for end in ends)
        cell += f" ({low} to {high})" if level == LEVEL else rf" ({level * 100:g}\%: {low} to {high})"
    return f"{cell} over {latex.text(basis.words)}"


def _bound_cell(check: Check) -> str:
    words = compared(check)[1]
    if isinstance(check.bound, str):  # the option that a decision was expected to take
        return latex.text(words)
    return " ".join(
        latex.number(word) if _NUMBER.fullmatch(word) else latex.text(word) for word in words.split()
    )


def _criterion_rows(result: Result) -> Iterator[Row]:
    criterion, state = result.criterion, "met" if result.state == "met" else "missed"
    name = criterion.function.__name__.removeprefix("test_").replace("_", " ")
    yield Row([rf"\emph{{{latex.text(f'{name} {criterion.case}'.strip())}}}: {state}"], opens_group=True)
    every = shown = checks_of(result)
    if len(every) > MOST_DETAILS:
        shown = [check for check in every if check.asserted]
    for check in shown:
        label = check.label if check.asserted else f"{check.label} (only consulted)"
        yield Row([latex.text(label), _value_cell(check), _bound_cell(check), "yes" if check.met else "no"])
        yield from map(_note, remarks(check))
    if hidden := len(every) - len(shown):
        yield _note(f"The rule consulted {count(hidden, 'more comparison')} on the way.")


def checks(score: Score, judgement: Judgement) -> str:
    rows = [row for result in judgement.outcome.results for row in _criterion_rows(result)]
    title = f"{judgement.name}: {verdict_of(judgement)} ({score.standing_of(judgement)})"
    columns = {"Figure": 0.35, r"Value (95\% interval)": 0.39, "Bound": 0.19, "Met": 0.07}
    table = latex.table(latex.text(title), columns, [*rows, *_remarks(judgement)])
    return rf"{{\small{table}}}"
