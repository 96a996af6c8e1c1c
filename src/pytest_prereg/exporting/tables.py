"""The export's LaTeX tables: a set's verdicts, and the checks behind each."""

import re
from collections.abc import Iterator

from ..display.checks import MOST_DETAILS, comparison, firmness_text, remarks, rounded_estimate
from ..errors import count
from ..report.words import compared
from ..rules.intervals import LEVEL
from ..rules.rulebook import Result
from ..rules.trace import Check
from ..scoring.view import EntryView, SetView
from . import latex
from .figures import checks_of
from .latex import Row

_NUMBER = re.compile(r"[-+]?(inf|[\d.]+(e[-+]\d+)?)")


def _note(words: str) -> Row:
    return Row([rf"\footnotesize {latex.sentence(words)}"])


def _caveats(entry: EntryView) -> Iterator[Row]:
    return map(_note, entry.caveats)


def verdicts(view: SetView) -> str:
    columns, rows = {"Entry": 0.18, "Verdict": 0.41, "Standing": 0.41}, []
    for entry in view.entries:
        cells = [entry.name, str(entry.verdict), entry.standing]
        rows += [Row(list(map(latex.text, cells)), opens_group=True), _note(entry.claim)]
        if check := entry.deciding:
            value = _value_cell(check) + ("" if check.estimate else f", n = {entry.n}")
            estimate = f"{latex.text(check.label)}: {value}; {_bound_cell(check)}"
            rows.append(Row([rf"\footnotesize {estimate}"]))
        facts = {
            "False pass": entry.false_pass_text,
            "Firmness": firmness_text(entry.firmness),
            "Replications": entry.replications_text,
        }
        if said := " ".join(f"{name}: {text}." for name, text in facts.items() if text):
            rows.append(_note(said))
        rows += _caveats(entry)
    rows += [_note(note)._replace(opens_group=True) for note in (*view.chosen, *view.notes)]
    return latex.table(latex.text(view.heading), columns, rows)


def _value_cell(check: Check) -> str:
    """The value, with its interval and n. A p-value has those of its estimate, which is given too."""
    value = comparison(check)[0]
    cell = latex.number(value) if isinstance(check.value, float) else latex.text(value)
    if (estimate := check.estimate) is None:
        return cell
    shown, *ends = map(latex.number, rounded_estimate(check))
    cell = shown if estimate.figure is check.figure else f"{cell}; estimate {shown}"
    if ends:
        level = "" if estimate.level == LEVEL else rf"{estimate.level * 100:g}\%: "
        cell += f" ({level}{ends[0]} to {ends[1]})"
    return f"{cell} over {latex.text(estimate.basis.words)}"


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


def checks(entry: EntryView) -> str:
    assert entry.judgement
    rows = [row for result in entry.judgement.outcome.results for row in _criterion_rows(result)]
    title = f"{entry.name}: {entry.verdict} ({entry.standing})"
    if entry.replications:
        title += f"; {entry.replications_text}"
    columns = {"Figure": 0.34, r"Value (95\% interval)": 0.34, "Bound": 0.22, "Met": 0.1}
    table = latex.table(latex.text(title), columns, [*rows, *_caveats(entry)])
    return rf"{{\small{table}}}"
