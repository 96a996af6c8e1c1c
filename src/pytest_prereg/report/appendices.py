"""The sections that only some designs have: a search's trials, a gate's candidates, and a grid's factors."""

import math
from collections.abc import Callable, Iterator
from typing import Any

from ..display.checks import main_checks, number
from ..errors import PreregError, count
from ..plan.schema import Range, level_text
from ..project.choices import recorded_search
from ..rules.arguments import Runs
from ..rules.arrays import Query
from ..rules.data import Data
from ..rules.figure import Figure
from ..rules.jackknife import Statistic
from ..rules.selection import Selection
from ..rules.trace import Check
from ..scoring import search
from ..scoring.load import as_made
from ..scoring.verdicts import Judgement
from ..storage.format import Searched
from . import svg
from .blocks import (
    MOST_RUNS_LISTED,
    Block,
    Heading,
    Mono,
    Paragraph,
    Remark,
    Strong,
    Table,
    Text,
    anchor,
    assignments,
    value_text,
)
from .entries import label_of
from .spreadsheet import as_csv, computed
from .subject import Subject

MOST_TRIALS_LISTED = 10
LUCK = "A chosen trial's value is partly luck, since it is the best of many."
Mean = tuple[float | None, float | None, float | None]
"""With the ends of its interval."""


def _mean(figure: Figure) -> Mean:
    return (figure.value, *ends) if isinstance(ends := figure.ends(), tuple) else (figure.value, None, None)


def _cell(mean: Mean) -> Text:
    value, low, high = mean
    if value is None:
        return ""
    return value if low is None else (value, Remark(f"{number(low)} to {number(high)}"))


def _queries(subject: Subject) -> Iterator[tuple[Judgement, Query]]:
    """Each mean that an entry with a verdict asked for."""
    for judgement in subject.score.judgements.values():
        for result in judgement.outcome.results if judgement.outcome.reached else ():
            yield from ((judgement, query) for query in result.trace.averaged)


def _axis(span: Range) -> tuple[Callable[[Any], float], dict[float, str]]:
    """Where a setting's value stands along a plot, and the ticks if they are not plain numbers."""
    if span.one_of:
        texts = [value_text(value) for value in span.one_of]
        ticks = {float(place): text.strip('"') for place, text in enumerate(texts)}
        return lambda value: texts.index(value_text(value)), ticks
    if span.log:
        low, high = map(math.log10, span.log)
        powers = [10.0**power for power in range(math.ceil(low), math.floor(high) + 1)]
        return math.log10, {math.log10(value): f"{value:g}" for value in (powers if powers[1:] else span.log)}
    return float, {}


def _trials_of(subject: Subject, selection: search.SearchedArm) -> Iterator[Block]:
    """A plot for each level and setting, and a table that has the chosen trials first."""
    arm, goal = selection.arm, selection.search
    space = subject.plan.arms[arm].space
    yield Heading(4, arm)
    for level, trials in selection.by_level.items():
        marks = [
            "cross" if one.value is None else "diamond" if one in selection.best else "ring" for one in trials
        ]
        for setting, span in space.items():
            place, ticks = _axis(span)
            points = [
                (mark, place(one.settings[setting]), one.value)
                for mark, one in zip(marks, trials, strict=True)
            ]
            subtitle = f"{goal.column} against {setting}{', on a log scale' if span.log else ''}"
            yield svg.scatter(
                arm if level is None else f"{arm}, {goal.per} = {level}", subtitle, points, ticks
            )
    rows: list[list[Text]] = []
    for trial in sorted(selection.trials, key=lambda one: one not in selection.best):
        settings = (value_text(trial.settings[name]).strip('"') for name in space)
        outcome: list[Text] = ["", "crashed" if trial.crashed else "diverged"]
        if trial.value is not None:
            outcome = [trial.value, "chosen" if trial in selection.best else ""]
        rows.append([*([str(trial.level)] if goal.per else []), trial.number, *settings, *outcome])
    header = [*filter(None, [goal.per]), "trial", *space, goal.column, "outcome"]
    most = max(len(selection.best), MOST_TRIALS_LISTED)
    yield Table(f"{subject.study.name} trials of {arm}", header, rows, [len(header) - 2], most)


def _searches(subject: Subject) -> dict[str, Searched]:
    """By arm: the record of the search whose choice its runs had."""
    study, found = subject.study, {}
    for name, arm in subject.plan.arms.items():
        source = arm.settings_from
        record = recorded_search(study.archive, source) if source else None
        if source and record and subject.has_results and record["choice"] == study.choices.get(source):
            found[name] = record
    return found


def _confirmed(runs: Runs, column: str, arm: str) -> Mean:
    try:
        return _mean(runs.mean(column, arm))
    except PreregError:  # the arm lacks runs, or the column
        return None, None, None


def tuned_and_confirmed(subject: Subject) -> Table | None:
    """A row for each chosen trial. Its download has one for each column too, with each number in a cell."""
    if not (records := _searches(subject)):
        return None
    read = (query.column for _, query in _queries(subject) if query.arm in records)
    wanted = dict.fromkeys([*(record["column"] for record in records.values()), *read])
    columns = [column for column in wanted if subject.plan.tables_with(column, None)]
    runs = Runs(as_made(subject.score.data))
    rows: list[list[Text]] = []
    numbers = []
    for arm, record in records.items():
        per, trials = record["choice"].get("per"), count(record["trials"] // len(record["best"]), "trial")
        for best in record["best"]:
            level, here, name = best["level"], runs, arm
            if per and level is not None:
                if level not in subject.score.run_set.grid[per]:
                    continue
                here, name = runs.where({per: level}), f"{arm}, {per} = {level_text(level)}"
            means = {column: _confirmed(here, column, arm) for column in columns}
            searched = (best["value"], Remark(f"{record['column']}, best of {trials}"))
            rows.append([Strong(name), assignments(best["settings"]), searched, *map(_cell, means.values())])
            trial = (arm, level, best["trial"], value_text(best["settings"]))
            for column, mean in means.items():
                numbers.append(computed(*trial, record["column"], best["value"], column, *mean))
    header = ["Arm", "Chosen settings", "In the search", *(f"{column} here" for column in columns)]
    names = ["arm", "level", "trial", "settings", "searched_by", "in_search", "column", "mean", "low", "high"]
    title = f"{subject.study.name} tuned and confirmed"
    return Table(title, header, rows, range(2, len(header)), download=as_csv(names, numbers))


def trials(subject: Subject) -> Iterator[Block]:
    """A search's trials and, for a study that takes settings from one, how the chosen trials held up."""
    if selections := [selection for selection in subject.score.selections if selection.trials]:
        yield Heading(3, "Trials", anchor(subject.study, "trials"))
        yield Paragraph(
            "Each ring is a trial, and the diamond is the chosen one. A cross is a bad trial, which gave no "
            f"result. {LUCK} A best trial at the end of a range suggests that the range was too narrow."
        )
    for selection in selections:
        yield from _trials_of(subject, selection)
    if table := tuned_and_confirmed(subject):
        yield Heading(3, "Tuned and confirmed", anchor(subject.study, "tuned"))
        yield Paragraph(
            f"{LUCK} Beside it stands the mean of the same settings on this study's "
            f"{subject.plan.unit_name}s, with its 95% interval. That is the figure to quote."
        )
        yield table


def candidates(subject: Subject) -> Iterator[Block]:
    """A gate's candidates in a table, and each criterion's figures across them."""
    if not (views := subject.view.candidates):
        return
    yield Heading(3, "Candidates", anchor(subject.study, "candidates"))
    yield Paragraph("Each candidate has the verdicts of its first runs, under the rules that it began under.")
    entries = list(dict.fromkeys(entry for view in views for entry in view.judgements))
    rows: list[list[Text]] = []
    series: dict[tuple[str, str, str], list[tuple[str, Check]]] = {}
    for view in views:
        candidate, rerun_of = view.candidate, view.rerun_of
        name = (
            Strong(candidate.name),
            Remark(f"a rerun of {rerun_of}" if rerun_of else candidate.started[:10]),
        )
        digests = (span for digest in candidate.inputs.values() for span in ("; ", Mono(digest)))
        verdicts = (
            str(view.judgements[entry].verdict) if entry in view.judgements else "" for entry in entries
        )
        rows.append([name, view.number, (*assignments(candidate.values), *digests), *verdicts])
        for entry, judgement in view.judgements.items():
            for result in judgement.outcome.results:
                for check in (check for check in main_checks(result) if check.figure is not None):
                    plot = (f"{entry}: {result.criterion.name}", check.label, check.op)
                    series.setdefault(plot, []).append((candidate.name, check))
    yield Table(
        f"{subject.study.name} candidates", ["Candidate", "Try", "Settings and inputs", *entries], rows
    )
    for (title, label, _), checks in series.items():
        yield svg.forest(title, f"{label}, by candidate", checks)


def _by_factor(study: str, data: Data, measure: Query, arms: list[str], factor: str) -> Iterator[Block]:
    runs = Runs(Selection(data, table=measure.table, where=measure.where))
    columns: dict[str, dict[object, Text]] = {}
    numbers = []
    for arm in arms:
        try:
            levels, values = runs.levels(factor, arm), runs.values(measure.column, arm, by=factor)
            means = [_mean(runs.mean(lambda *_, of=of: of, arm)) for of in values.T]
        except PreregError as error:  # as where the exclusion rules leave no unit with all its runs
            yield Paragraph(f"{arm} is left out: {error}", "aside")
            continue
        columns[f"{arm} (n = {len(values)})"] = dict(zip(levels, map(_cell, means), strict=True))
        numbers += [[level, arm, len(values), *mean] for level, mean in zip(levels, means, strict=True)]
    if columns:
        rows = [
            [str(level), *(cells.get(level, "") for cells in columns.values())]
            for level in data.plan.grid_of(data.run_set.name)[factor]
        ]
        name, numeric = f"{study} {measure.column} by {factor}", range(1, 1 + len(columns))
        download = as_csv([factor, "arm", "n", "mean", "low", "high"], numbers)
        yield Table(name, [factor, *columns], rows, numeric, MOST_RUNS_LISTED, download)


def factors(subject: Subject) -> Iterator[Block]:
    """Each column that the rules read, whatever the factors, in a table of arms by the levels of each."""
    plan, measures = subject.plan, dict[tuple[Data, Query], list[tuple[str, str]]]()
    for judgement, query in _queries(subject) if plan.grid else ():
        # A mean across the steps of a curve is no number that the rule looked at, and a statistic has no
        # value for one unit.
        if all(key in plan.grid for key, _ in query.by) and not isinstance(query.column, Statistic):
            where = tuple((key, wanted) for key, wanted in query.where if key not in plan.grid)
            measure = Query(query.table, where, query.column, "")
            measures.setdefault((judgement.data, measure), []).append((judgement.name, query.arm))
    if measures:
        yield Heading(3, "Arms by factor", anchor(subject.study, "factors"))
        yield Paragraph(
            "Each cell is an arm's mean at one level of a factor, with any other factors averaged. Under it "
            f"is the 95% interval over the arm's n {plan.unit_name}s. These tables decide nothing."
        )
    for (data, measure), readers in measures.items():
        entries, read = zip(*readers, strict=True)
        for factor in plan.grid:
            yield Heading(
                5, f"{label_of(measure)} by {factor}, as read by {', '.join(dict.fromkeys(entries))}"
            )
            yield from _by_factor(
                subject.study.name, data, measure, [a for a in plan.arms if a in read], factor
            )
