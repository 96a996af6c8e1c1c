"""A search's trials against each setting, and each chosen trial's value beside the confirmed one."""

import json
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ..display.checks import number
from ..errors import PreregError, count
from ..plan.schema import Level, Range, level_text
from ..project.choices import recorded_search
from ..rules.arguments import Runs
from ..scoring.load import as_made
from ..scoring.search import Selection, Trial
from ..storage.format import BestTrial, Searched
from .blocks import Block, Drawing, Heading, Number, Paragraph, Remark, Strong, Table, Text
from .scatter import Point, scatter
from .spreadsheet import cell, computed
from .subject import Subject
from .words import anchor, assignments, value_text

MOST_TRIALS_LISTED = 10
LUCK = "A chosen trial's value is partly luck, since it is the best of many."


def has_trials(subject: Subject) -> bool:
    return any(selection.trials for selection in subject.score.selections)


def searched(subject: Subject) -> Iterator[Block | Drawing]:
    if not has_trials(subject):
        return
    yield Heading(3, "Trials", anchor(subject.study, "trials"))
    yield Paragraph(
        "Each ring is a trial, and the diamond is the chosen one. A cross is a bad trial, which gave no "
        f"result. {LUCK} A best trial at the end of a range suggests that the range was too narrow."
    )
    for selection in (one for one in subject.score.selections if one.trials):
        yield Heading(4, selection.arm)
        for level, trials in selection.by_level.items():
            for setting, span in subject.plan.arms[selection.arm].space.items():
                yield _plot(selection, level, trials, setting, span)
        yield _table(subject, selection)


def _places(span: Range) -> tuple[Callable[[Any], float], dict[float, str] | None]:
    """Where a setting's value stands along a plot, and the ticks if they are not plain numbers."""
    if span.one_of:
        texts = [value_text(value) for value in span.one_of]
        ticks = {float(place): text.strip('"') for place, text in enumerate(texts)}
        return lambda value: texts.index(value_text(value)), {-0.5: "", **ticks, len(texts) - 0.5: ""}
    if span.log:
        low, high = map(math.log10, span.log)
        powers = [10.0**power for power in range(math.ceil(low), math.floor(high) + 1)]
        return math.log10, {math.log10(value): f"{value:g}" for value in (powers if powers[1:] else span.log)}
    return float, None


def _plot(
    selection: Selection, level: Level | None, trials: list[Trial], setting: str, span: Range
) -> Drawing:
    place, ticks = _places(span)
    chosen = [trial.number for trial in selection.best if trial.level == level]
    points = [
        Point(
            place(trial.settings[setting]),
            trial.value,
            "cross" if trial.value is None else "diamond" if trial.number in chosen else "ring",
        )
        for trial in trials
    ]
    where = "" if level is None else f", {selection.search.per} = {level}"
    subtitle = f"{selection.search.column} against {setting}{', on a log scale' if span.log else ''}"
    return scatter(f"{selection.arm}{where}", subtitle, points, ticks)


def _table(subject: Subject, selection: Selection) -> Table:
    """The chosen trials first, and then the rest."""
    search, names = selection.search, list(subject.plan.arms[selection.arm].space)
    chosen = {(trial.level, trial.number) for trial in selection.best}
    rows: list[list[Text]] = []
    for trial in sorted(selection.trials, key=lambda one: (one.level, one.number) not in chosen):
        state = "chosen" if (trial.level, trial.number) in chosen else ""
        if trial.value is None:
            state = "crashed" if trial.crashed else "diverged"
        settings = (_cell(trial.settings[name]) for name in names)
        row = [Number(trial.number), *settings, "" if trial.value is None else Number(trial.value), state]
        rows.append([str(trial.level), *row] if search.per else row)
    header = [*filter(None, [search.per]), "trial", *names, search.column, "outcome"]
    name = f"{subject.study.name} trials of {selection.arm}"
    return Table(name, header, rows, [len(header) - 2], max(len(chosen), MOST_TRIALS_LISTED))


def _cell(value: Any) -> Text:
    if type(value) in (int, float):
        return Number(value, value_text(value))
    return value if isinstance(value, str) else value_text(value)


def sources(subject: Subject) -> dict[str, Searched]:
    """By arm: the record of the search whose choice its runs had."""
    study, found = subject.study, {}
    for name, arm in subject.plan.arms.items():
        source = arm.settings_from
        record = recorded_search(study.archive, source) if source else None
        if source and record and subject.has_results and record["choice"] == study.choices.get(source):
            found[name] = record
    return found


def confirmed(subject: Subject) -> Iterator[Block]:
    if not sources(subject):
        return
    yield Heading(3, "Tuned and confirmed", anchor(subject.study, "tuned"))
    yield Paragraph(
        f"{LUCK} Beside it stands the mean of the same settings on this study's {subject.plan.unit_name}s, "
        "with its 95% interval. That is the figure to quote."
    )
    yield tuned_and_confirmed(subject)


def tuned_and_confirmed(subject: Subject) -> Table:
    """A row for each chosen trial. Its download has one for each column too, with each number in a cell."""
    records = sources(subject)
    queries = (query for entry in subject.queries.values() for asked in entry.values() for query in asked)
    read = (query.column for query in queries if query.arm in records)
    wanted = dict.fromkeys([*(record["column"] for record in records.values()), *read])
    columns = [column for column in wanted if subject.plan.tables_with(column, None)]
    runs = Runs(as_made(subject.score.data))
    rows: list[list[Text]] = []
    numbers: list[list[Text]] = []
    for arm, record in records.items():
        per = record["choice"].get("per")
        for best in record["best"]:
            level, where = best["level"], {}
            if per and level is not None:
                if level not in subject.run_set.grid[per]:
                    continue
                where = {per: level}
            name: Text = (Strong(arm), *(f", {per} = {level_text(one)}" for one in where.values()))
            means = {column: _mean(runs.where(where) if where else runs, column, arm) for column in columns}
            cells = map(_confirmed, means.values())
            rows.append([name, assignments(best["settings"]), _in_the_search(record, best), *cells])
            settings = json.dumps(best["settings"], ensure_ascii=False)
            chosen = [arm, level, best["trial"], settings, record["column"], best["value"]]
            for column, mean in means.items():
                numbers.append([cell(computed(value)) for value in (*chosen, column, *mean)])
    header = ["Arm", "Chosen settings", "In the search", *(f"{column} here" for column in columns)]
    names = ["arm", "level", "trial", "settings", "searched_by", "in_search", "column", *_Mean._fields]
    title = f"{subject.study.name} tuned and confirmed"
    return Table(title, header, rows, range(2, len(header)), download=Table("", names, numbers))


def _in_the_search(record: Searched, best: BestTrial) -> Text:
    trials = count(record["trials"] // len(record["best"]), "trial")
    return Number(best["value"]), Remark(f"{record['column']}, best of {trials}")


class _Mean(NamedTuple):
    mean: float | None = None
    low: float | None = None
    high: float | None = None


def _mean(runs: Runs, column: str, arm: str) -> _Mean:
    try:
        mean = runs.mean(column, arm)
    except PreregError:  # the arm lacks runs, or the column
        return _Mean()
    ends = mean.ends()
    return _Mean(mean.value, *ends) if isinstance(ends, tuple) else _Mean(mean.value)


def _confirmed(found: _Mean) -> Text:
    if found.mean is None:
        return ""
    if found.low is None:
        return Number(found.mean)
    return Number(found.mean), Remark(f"{number(found.low)} to {number(found.high)}")
