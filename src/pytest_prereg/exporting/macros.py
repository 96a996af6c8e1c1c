"""macros.tex: a macro for each verdict, figure, interval and n.

LaTeX's own names may hold only letters, and labels such as `a - b` and `a / b` would run together in those.
So a paper calls a few commands with the study, the entry and the label as arguments, and these look up a
definition whose name holds each argument whole. A name thus depends on no order, value or other entry.
"""

from collections.abc import Iterable, Iterator
from importlib.resources import files
from typing import NamedTuple

from ..display.checks import firmness_text, number
from ..plan.schema import CONFIRMATORY
from ..report.blocks import UNADJUSTED, prose, value_text
from ..report.spreadsheet import as_csv
from ..rules.figure import Figure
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
    study: str
    entry: str
    label: str
    criterion: str
    body: str
    shown: str | None
    """What it prints, as plain text. None if it stops LaTeX with an error."""

    @property
    def call(self) -> str:
        criterion = f"[{{{self.criterion}}}]" if self.criterion else ""
        label = f"{{{self.label}}}" if self.kind in OF_A_LABEL else ""
        return rf"\prereg{self.kind}{criterion}{{{self.study}}}{{{self.entry}}}{label}"

    @property
    def definition(self) -> str:
        return r"\preregdefine" + "".join(f"{{{part}}}" for part in self[:6])


def study_part(score: Score) -> str:
    """The study's name alone stands for its confirmatory set or newest candidate, and never for a preview."""
    run_set = score.run_set
    return score.study.name if run_set.standing == CONFIRMATORY else f"{score.study.name}/{run_set.name}"


class _OfEntry:
    def __init__(self, score: Score, entry: EntryView) -> None:
        assert entry.judgement
        self.score, self.entry, self.judgement = score, entry, entry.judgement

    def _bare(self, kind: str, body: str, shown: str | None, label: str = "", criterion: str = "") -> Macro:
        entry = latex.name(self.judgement.name)
        return Macro(kind, study_part(self.score), entry, label, criterion, body, shown)

    def _marked(self, kind: str, body: str, shown: str, label: str = "", criterion: str = "") -> Macro:
        marks = [self.entry.standing] if self.entry.qualified else []
        if kind == "verdict" and not self.entry.verdict.missed:
            missed = (one for one in self.entry.replications if one.verdict.missed)
            marks += [f"{one.verdict} in the replication {one.run_set}" for one in missed]
        if self.judgement.settled_at and kind in ESTIMATES:
            marks.append(UNADJUSTED)
        if mark := ", ".join(marks):
            body += rf"\preregmark{{{latex.text(mark)}}}"
            shown += f" ({mark})"
        return self._bare(kind, body, shown, label, criterion)

    def _words(self, kind: str, words: str, label: str = "", criterion: str = "") -> Macro:
        return self._marked(kind, rf"\preregwords{{{latex.text(words)}}}", words, label, criterion)

    def _of_figure(self, quoted: Quoted, label: str, criterion: str) -> Iterator[Macro]:
        numbers = {"value": quoted.figure.value, "band": quoted.figure.band_or_none}
        if quoted.ends:
            numbers["low"], numbers["high"] = quoted.ends
            low, high = map(quoted.rounded, quoted.ends)
            body = r"\preregrange{{{}}}{{{}}}".format(*map(latex.formattable, quoted.ends, (low, high)))
            yield self._marked("interval", body, f"[{low}, {high}]", label, criterion)
        for kind, value in numbers.items():
            if value is not None:
                shown = number(value) if kind == "band" else quoted.rounded(value)
                yield self._marked(kind, latex.formattable(value, shown), shown, label, criterion)
        if quoted.basis:
            yield self._words("n", quoted.n, label, criterion)
            yield self._words("over", quoted.over, label, criterion)

    def _of_figures(self) -> Iterator[Macro]:
        """Each figure under its label and criterion, and under its label alone if no other has that label."""
        by_label: dict[str, dict[tuple[object, ...], Quoted]] = {}
        for result in self.judgement.outcome.results:
            criterion, in_criterion = latex.name(result.criterion.name), dict[str, list[Quoted]]()
            for quoted in figures_of(result):
                label = latex.name(quoted.figure.label)
                in_criterion.setdefault(label, []).append(quoted)
                shared = by_label.setdefault(label, {}).setdefault(quoted.facts, Quoted(quoted.figure))
                shared.checks += quoted.checks
            for label, group in in_criterion.items():
                if len(group) == 1:
                    yield from self._of_figure(group[0], label, criterion)
                    continue
                for place, quoted in enumerate(group, 1):  # a code after @ always ends in a semicolon
                    yield from self._of_figure(quoted, f"{label}@{place}", criterion)
        for label, alike in by_label.items():
            if len(alike) == 1:
                yield from self._of_figure(next(iter(alike.values())), label, "")
            else:
                problem = rf"Several figures have the label \detokenize{{{label}}}. Name the criterion too"
                yield self._bare("value", rf"\preregrefuse{{{problem}}}", None, label)

    def _of_notes(self) -> Iterator[Macro]:
        """Notes that are no figures: texts, lists and truth values. Any figure of that label comes first."""
        results = self.judgement.outcome.results
        taken = {quoted.figure.label for result in results for quoted in figures_of(result)}
        texts: dict[str, set[str]] = {}
        for result in results:
            criterion = latex.name(result.criterion.name)
            for label, noted in sorted(result.trace.notes.items()):
                if not isinstance(noted, Figure) and label not in taken:
                    texts.setdefault(label, set()).add(number(noted))
                    yield self._words("value", number(noted), latex.name(label), criterion)
        for label, different in texts.items():
            if len(different) == 1:
                yield self._words("value", different.pop(), latex.name(label))

    def macros(self) -> Iterator[Macro]:
        entry, judgement = self.entry, self.judgement
        standing, claim = entry.standing, entry.claim
        yield self._words("verdict", str(entry.verdict))
        yield self._bare("standing", latex.text(standing), standing)
        yield self._marked("claim", latex.markup(prose(claim)), claim)
        if entry.false_pass_text:
            yield self._words("falsepass", entry.false_pass_text)
        if entry.firmness:
            yield self._words("firmness", firmness_text(entry.firmness))
        for name, value in sorted(judgement.entry.params.items()):
            if type(value) in (int, float):
                shown = number_text(value)
                yield self._marked("param", latex.formattable(value, shown), shown, latex.name(name))
            else:
                shown = value if isinstance(value, str) else value_text(value)
                yield self._words("param", shown, latex.name(name))
        if not judgement.outcome.reached:
            return
        yield self._bare("checks", checks_tex(entry), "the table of its checks")
        for label, things in sorted(judgement.outcome.findings.items()):
            yield self._words("found", "; ".join(things) or "none", latex.name(label))
        yield from self._of_figures()
        yield from self._of_notes()


def macros_of(view: SetView) -> Iterator[Macro]:
    for entry in view.entries:
        if entry.judgement:
            yield from _OfEntry(view.score, entry).macros()
        else:
            name, said = latex.name(entry.name), entry.standing
            yield Macro("verdict", study_part(view.score), name, "", "", latex.text(said), said)


def document(macros: Iterable[Macro]) -> str:
    preamble = files(__package__).joinpath("preamble.tex").read_text("utf-8")
    return "\n".join([preamble, *(macro.definition for macro in macros), ""])


def listed(macros: list[Macro]) -> bytes:
    """Each macro with what it prints. One that names its criterion is listed only if it has to."""
    printing = [macro for macro in macros if macro.shown is not None]
    short = {macro[:4] for macro in printing if not macro.criterion}
    rows = ([macro.call, macro.shown] for macro in printing if not (macro.criterion and macro[:4] in short))
    return as_csv(["macro", "prints"], rows)
