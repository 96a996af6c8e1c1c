"""macros.tex: a macro for each verdict, figure, interval and n.

LaTeX's own names may hold only letters, and labels such as `a - b` and `a / b` would run together in those.
So a paper calls a few commands with the study, the entry and the label as arguments, and these look up a
definition whose name holds each argument whole. A name thus depends on no order, value or other entry.
"""

from collections.abc import Iterable, Iterator, Sequence
from importlib.resources import files
from typing import NamedTuple

from ..display.checks import firmness_text, number
from ..plan.schema import CONFIRMATORY
from ..report.blocks import UNADJUSTED, prose, value_text
from ..report.spreadsheet import as_csv
from ..rules.figure import Figure
from ..rules.rulebook import Result
from ..scoring.verdicts import Score
from ..scoring.view import EntryView, SetView
from ..storage.tables import number_text
from . import latex
from .tables import Quoted, checks_tex, figures_of

ESTIMATES = ("value", "interval", "low", "high", "band")
OF_A_LABEL = (*ESTIMATES, "n", "over", "found", "param")
"""The kinds that take a label. preamble.tex has the command of each kind."""


class Macro(NamedTuple):
    """The parts of its name are as a paper types them."""

    kind: str
    body: str
    shown: str | None
    """What it prints, as plain text. None if it stops LaTeX with an error."""
    study: str = ""
    entry: str = ""
    label: str = ""
    criterion: str = ""

    @property
    def call(self) -> str:
        criterion = f"[{{{self.criterion}}}]" if self.criterion else ""
        label = f"{{{self.label}}}" if self.kind in OF_A_LABEL else ""
        return rf"\prereg{self.kind}{criterion}{{{self.study}}}{{{self.entry}}}{label}"

    @property
    def definition(self) -> str:
        parts = (self.kind, self.study, self.entry, self.label, self.criterion, self.body)
        return r"\preregdefine" + "".join(f"{{{part}}}" for part in parts)


def study_part(score: Score) -> str:
    """The study's name alone stands for its confirmatory set or newest candidate, and never for a preview."""
    run_set = score.run_set
    return score.study.name if run_set.standing == CONFIRMATORY else f"{score.study.name}/{run_set.name}"


def _words(kind: str, words: str) -> Macro:
    return Macro(kind, rf"\preregwords{{{latex.text(words)}}}", words)


def _of_figure(quoted: Quoted, digits: int) -> Iterator[Macro]:
    if quoted.low is not None and quoted.high is not None:
        low, high = number(quoted.low, digits), number(quoted.high, digits)
        ends = latex.formattable(quoted.low, low), latex.formattable(quoted.high, high)
        yield Macro("interval", r"\preregrange{{{}}}{{{}}}".format(*ends), f"[{low}, {high}]")
    for kind in ("value", "band", "low", "high"):
        if (value := getattr(quoted, kind)) is not None:
            shown = number(value) if kind == "band" else number(value, digits)
            yield Macro(kind, latex.formattable(value, shown), shown)
    if quoted.over:
        yield from (_words("n", quoted.n), _words("over", quoted.over))


def _by_label(results: Sequence[Result]) -> dict[str, list[list[Macro]]]:
    """For each label in some criteria: the macros of each different figure or note that has it."""
    figures: dict[str, list[list[Macro]]] = {}
    for quoted, digits in figures_of(results).items():
        figures.setdefault(latex.name(quoted.label), []).append(list(_of_figure(quoted, digits)))
    # Other notes are texts, lists and truth values. They give way to any figure with their label.
    notes = (note for result in results for note in result.trace.notes.items())
    texts: dict[str, list[list[Macro]]] = {}
    for label, text in sorted({(label, number(one)) for label, one in notes if not isinstance(one, Figure)}):
        texts.setdefault(latex.name(label), []).append([_words("value", text)])
    return texts | figures


def _of_results(results: Sequence[Result]) -> Iterator[Macro]:
    """Each figure under its label and criterion, and under its label alone if no other has that label."""
    for result in results:
        criterion = latex.name(result.criterion.name)
        for label, alike in _by_label([result]).items():
            for place, macros in enumerate(alike, 1):
                # A code after @ always ends in a semicolon, so no other label is spelt like this.
                own = label if len(alike) == 1 else f"{label}@{place}"
                yield from (macro._replace(label=own, criterion=criterion) for macro in macros)
    for label, (macros, *others) in _by_label(results).items():
        if others:
            problem = rf"Several figures have the label \detokenize{{{label}}}. Name the criterion too"
            macros = [Macro("value", rf"\preregrefuse{{{problem}}}", None)]
        yield from (macro._replace(label=label) for macro in macros)


def _of_entry(entry: EntryView) -> Iterator[Macro]:
    if not (judgement := entry.judgement):  # it was withdrawn
        yield Macro("verdict", latex.text(entry.standing), entry.standing)
        return
    yield _words("verdict", str(entry.verdict))
    yield Macro("standing", latex.text(entry.standing), entry.standing)
    yield Macro("claim", latex.markup(prose(entry.claim)), entry.claim)
    if entry.false_pass_text:
        yield _words("falsepass", entry.false_pass_text)
    if entry.firmness:
        yield _words("firmness", firmness_text(entry.firmness))
    for name, value in sorted(judgement.entry.params.items()):
        if type(value) in (int, float):
            macro = Macro("param", latex.formattable(value, number_text(value)), number_text(value))
        else:
            macro = _words("param", value if isinstance(value, str) else value_text(value))
        yield macro._replace(label=latex.name(name))
    if judgement.outcome.reached:
        yield Macro("checks", checks_tex(entry), "the table of its checks")
        for label, things in sorted(judgement.outcome.findings.items()):
            yield _words("found", "; ".join(things) or "none")._replace(label=latex.name(label))
        yield from _of_results(judgement.outcome.results)


def _marked(macro: Macro, entry: EntryView) -> Macro:
    """A macro with a sign for whatever a reader must know before relying on what it prints."""
    if macro.shown is None or macro.kind in ("standing", "checks") or not entry.judgement:
        return macro  # it prints nothing, or it gives the standing itself
    marks = [entry.standing] if entry.qualified else []
    if macro.kind == "verdict" and not entry.verdict.missed:
        missed = (one for one in entry.replications if one.verdict.missed)
        marks += [f"{one.verdict} in the replication {one.run_set}" for one in missed]
    if entry.judgement.settled_at and macro.kind in ESTIMATES:
        marks.append(UNADJUSTED)
    if not (mark := ", ".join(marks)):
        return macro
    sign = rf"\preregmark{{{latex.text(mark)}}}"
    return macro._replace(body=macro.body + sign, shown=f"{macro.shown} ({mark})")


def macros_of(view: SetView) -> Iterator[Macro]:
    for entry in view.entries:
        for macro in _of_entry(entry):
            yield _marked(macro, entry)._replace(study=study_part(view.score), entry=latex.name(entry.name))


def document(macros: Iterable[Macro]) -> str:
    preamble = files(__package__).joinpath("preamble.tex").read_text("utf-8")
    return "\n".join([preamble, *(macro.definition for macro in macros), ""])


def listed(macros: list[Macro]) -> bytes:
    """Each macro with what it prints. One that names its criterion is listed only if it has to."""
    printing = [macro for macro in macros if macro.shown is not None]
    calls = {macro.call for macro in printing}
    rows = (
        [macro.call, macro.shown]
        for macro in printing
        if not (macro.criterion and macro._replace(criterion="").call in calls)
    )
    return as_csv(["macro", "prints"], rows)
