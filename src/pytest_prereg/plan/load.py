"""Reads hypotheses.yaml, and refuses a plan that is malformed or at odds with itself."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from math import prod
from pathlib import Path, PurePosixPath
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ValidationError

from ..errors import PreregError, listing, suggest
from ..paths import files_matching
from . import commands, yamlfile
from .adaptive import decision_faults, look_faults, stand_ins, with_every_option
from .gate import gate_faults
from .schema import (
    CONFIRMATORY,
    MAX_RUNS,
    REHEARSAL,
    REPLICATION,
    RETROSPECTIVE,
    SLUG,
    ItemFile,
    Key,
    Plan,
    SeedRange,
    StudyPlan,
    Table,
    Unit,
    Units,
)
from .search import search_faults
from .yamlfile import Document, Place

Faults = Iterator[tuple[Place, str]]
MOST_SHOWN = 12
SHELL_OPERATORS = {"|", "||", "&", "&&", ";", "<", ">", ">>", "2>", "2>&1"}


def load_plan(path: Path) -> tuple[Plan, Document]:
    document = yamlfile.load(path)
    try:
        plan = Plan.model_validate(document.data, context={"root": path.parent})
    except ValidationError as error:
        faults = list(_shape_faults(error))
    else:
        faults = [
            (("studies", name, *place), problem)
            for name, study in plan.studies.items()
            for place, problem in chain(
                _study_faults(with_every_option(plan, study)),
                search_faults(study),
                gate_faults(with_every_option(plan, study)),
                look_faults(study),
                decision_faults(path.parent, plan, name),
                _item_file_faults(path.parent, study, document.data["studies"][name]),
            )
        ]
    if faults:
        shown = (
            f"{document.where(place)}: {'.'.join(map(str, place)) or 'the plan'}: {problem}"
            for place, problem in faults[:MOST_SHOWN]
        )
        raise PreregError("\n".join(shown))
    studies = {name: study.with_stand_ins(stand_ins(plan, study)) for name, study in plan.studies.items()}
    return plan.model_copy(update={"studies": studies}), document


def _shape_faults(error: ValidationError) -> Faults:
    for fault in error.errors():
        place, kind, given = fault["loc"], fault["type"], fault["input"]
        place = tuple(step for step in place if step not in ("[key]", "[names]", "[kinds]"))
        if kind == "extra_forbidden":
            yield place, f"unknown key. {suggest(place[-1], _keys_at(place[:-1]))}"
        elif kind == "value_error":
            problem = str(fault["ctx"]["error"])
            yield place, problem if problem.endswith("?") else f"{problem}."
        elif kind == "missing":
            yield place, "this key is required."
        elif kind == "string_type" and not isinstance(given, list):
            yield place, "must be text: quote it."
        elif kind == "literal_error":
            yield place, f"{given!r} is not one of {fault['ctx']['expected']}."
        elif kind == "string_pattern_mismatch":
            forms = {SLUG: "a name of letters, digits, - and _", r"\S": "some text"}
            usual = "package.module:function" if place[-1] == "runner" else "a name of one short line"
            yield place, f"{given!r} is not {forms.get(fault['ctx']['pattern'], usual)}."
        elif kind in ("model_type", "dict_type"):
            yield place, f"must be a mapping of keys to values, not {given!r:.60}."
        else:
            yield place, f"{fault['msg']}, not {given!r:.60}."


def _keys_at(place: Place) -> list[str]:
    kind: Any = Plan
    for step in place:
        if isinstance(kind, type) and issubclass(kind, BaseModel):
            kind = kind.model_fields[str(step)].annotation
            kind = get_args(kind)[0] if type(None) in get_args(kind) else kind
        else:
            kind = get_args(kind)[-1]
    if get_origin(kind) is list:  # seeds and items may be written as mappings
        kind = SeedRange if kind == list[int] else ItemFile
    return [field.alias or name for name, field in kind.model_fields.items()]


def _twice(place: Place, things: Iterable[object]) -> Faults:
    if repeated := [repr(thing) for thing, n in Counter(things).items() if n > 1]:
        yield place, f"{listing(repeated)} is given twice. Keep one."


def _unknown(place: Place, names: Iterable[str], known: Iterable[str], what: str) -> Faults:
    known = list(known)
    for name in names:
        if name not in known:
            yield (*place, name), f"there is no {what} {name!r}. {suggest(name, known)}"


def _path_faults(place: Place, pattern: str, start: str) -> Faults:
    parsed = PurePosixPath(pattern)
    plain = str(parsed) == pattern.removesuffix("/") and "\\" not in pattern
    if parsed.is_absolute() or ".." in parsed.parts or not plain:
        yield place, f"{pattern!r} must be a path from {start}."


def _study_faults(study: StudyPlan) -> Faults:
    paths = {"frozen": study.frozen, "code": study.code, "inputs": study.inputs, "secrets": study.secrets}
    for key, patterns in paths.items():
        yield from _twice((key,), patterns)
        for i, pattern in enumerate(patterns):
            yield from _path_faults((key, i), pattern, "the project's root, such as prereg/test_x.py")
    yield from _command_faults(study)
    yield from _unit_faults((), study, study, required=False)
    for name, arm in study.arms.items():
        yield from _unit_faults(("arms", name), arm, study, required=not study.units)
    yield from _grid_faults(study)
    yield from _output_faults(study)
    yield from _set_faults(study)
    yield from _exclusion_faults(study)
    for name, entry in study.hypotheses.items():
        place = ("hypotheses", name)
        if entry.kind == "decision" and len(entry.options) < 2:
            yield place, "a decision needs two or more `options`."
        elif entry.kind != "decision" and entry.options:
            yield (*place, "options"), "only a decision has options."
        yield from _twice((*place, "options"), entry.options)
        yield from _twice((*place, "known"), entry.known)
        yield from _unknown((*place, "known"), entry.known, study.arms, "arm")
        yield from _param_faults((*place, "params"), entry.params)


def _word_faults(place: Place, command: str | list[str]) -> Faults:
    try:
        words = commands.words_of(command)
    except ValueError as error:
        yield place, f"it cannot be split into arguments: {str(error).lower()}."
        return
    if re.match(r"\w+=", words[0]):
        yield place, f"no shell runs it, so write `env {words[0]} ...` to set a variable."
    # In a list, each word is plainly meant as an argument.
    if isinstance(command, str) and (operators := SHELL_OPERATORS.intersection(words)):
        yield place, f"no shell runs it, so {min(operators)} would be an argument. Put the line in a script."


def _field_faults(place: Place, templates: list[str], known: Iterable[str], arm: str) -> Faults:
    known = list(known)
    for name in commands.fields_in(*templates):
        if name not in known:
            hint = f"{suggest(name, known)} For the text itself, write {{{{{name}}}}}."
            yield place, f"the arm {arm} has no value for {{{name}}}. {hint}"


def _command_faults(study: StudyPlan) -> Faults:
    if study.runner and study.command:
        yield (
            ("command",),
            "a study has a `runner` or a `command`, not both. An arm may have its own command.",
        )
    places: dict[str, Place] = {}
    for name, arm in study.arms.items():
        if arm.command or study.command:
            places[name] = ("arms", name, "command") if arm.command else ("command",)
    for i, pattern in enumerate(study.artifacts):
        yield from _path_faults(("artifacts", i), pattern, "the run's folder, such as model.pt")
    for name, table in study.outputs.items():
        yield from _unknown(
            ("outputs", name, "columns"), table.columns, [*table.keys, *table.values], "column"
        )
        if table.from_ and "out" in commands.fields_in(table.from_):
            yield ("outputs", name, "from"), "the path starts in the run's folder, so leave out {out}."
        elif table.from_:
            yield from _path_faults(
                ("outputs", name, "from"), table.from_, "the run's folder, such as metrics.json"
            )
        elif table.columns or table.read.model_fields_set:
            yield ("outputs", name), "`columns` and `read` say how to read a file. Name it with `from`."
        if len(table.read.long) == 1:
            yield ("outputs", name, "read", "long"), "needs the column of names, and that of values."
    if study.timeout_minutes and not places:
        yield ("timeout_minutes",), "only a `command` has a time limit."
    # Arms mostly share their faults, so those of the first arm that has any are enough.
    for name in study.arms:
        if faults := list(_arm_command_faults(study, name, places.get(name))):
            yield from faults
            return


def _arm_command_faults(study: StudyPlan, arm: str, place: Place | None) -> Faults:
    if not place and not study.artifacts:
        return
    if (decision := study.arms[arm].settings_from) and decision not in study.chosen:
        return  # its study is retired, or is a fault of its own
    levels = tuple((factor, levels[0]) for factor, levels in study.grid.items())
    known = commands.values_of(study, CONFIRMATORY, Key(arm, 0, levels))
    yield from _field_faults(("artifacts",), study.artifacts, known, arm)
    if not place:
        return
    if faults := list(_word_faults(place, study.arms[arm].command or study.command or "")):
        yield from faults
        return
    yield from _field_faults(place, commands.arguments_of(study, arm), [*known, *commands.FOLDERS], arm)
    for name in ("arm", study.unit_name, *commands.FOLDERS):
        if name in study.settings_of(CONFIRMATORY, arm) or name in study.grid:
            yield place, f"{{{name}}} has a meaning of its own here. Rename the setting of that name."
    for name, table in study.outputs.items():
        if table.from_:
            yield from _field_faults(("outputs", name, "from"), [table.from_], [*known, *table.keys], arm)
        elif table.values_of(arm):
            yield ("outputs", name), "needs `from`: the file to which the command writes this table."


def _unit_faults(place: Place, units: Units, study: StudyPlan, *, required: bool) -> Faults:
    wanted, other = ("seeds", "items") if study.seeded else ("items", "seeds")
    if getattr(units, other) or (units.draw and not study.seeded):
        yield (*place, other), f"a study has seeds or items, not both, and this one has {wanted}."
    elif required and not units.units:
        yield place, "needs a list of `seeds`, or of `items`."
    yield from _twice((*place, wanted), units.units)


def _output_faults(study: StudyPlan) -> Faults:
    yield from _twice(("outputs",), (name.lower() for name in study.outputs))
    for name, table in study.outputs.items():
        place = ("outputs", name)
        yield from _twice(place, ["arm", study.unit_name, *table.keys, *table.values])
        yield from _unknown((*place, "arms"), table.arms, study.arms, "arm")
        yield from _unknown((*place, "infinite"), table.infinite, table.values, "value column")
        yield from _unknown((*place, "only"), table.only, table.values, "value column")
        for column, arms in table.only.items():
            yield from _unknown((*place, "only", column), arms, study.arms, "arm")
        yield from _kind_faults(place, table)


def _kind_faults(place: Place, table: Table) -> Faults:
    if table.rows and table.rows > 1 and not table.keys:
        yield (*place, "rows"), "a table with no `keys` has one row. Name the columns that tell them apart."
    yield from _unknown((*place, "missing"), table.missing, table.values, "value column")
    for column, value in table.missing.items():
        if (kind := table.kind_of(column)) and kind.contradicts(value):
            yield (*place, "missing", column), f"{column} is {kind.words}, so it cannot be {value}."
    for column in table.infinite:
        if (kind := table.kind_of(column)) and kind.is_trial:
            yield (*place, "infinite"), f"{column} is {kind.words}, so it cannot be infinite."


def _all_units(study: StudyPlan, run_set: str) -> set[Unit]:
    return set().union(*study.units_of(run_set).values())


def _grid_faults(study: StudyPlan) -> Faults:
    columns = {column for table in study.outputs.values() for column in (*table.keys, *table.values)}
    parts = [study, *study.arms.values(), *study.sets.values(), *filter(None, [study.rehearsal])]
    for factor, levels in study.grid.items():
        yield from _twice(("grid", factor), levels)
        if factor in {"arm", study.unit_name, *columns}:
            yield (
                ("grid", factor),
                "a factor is a key column of every table, and that name is taken. Rename it.",
            )
        if any(factor in part.settings for part in parts):  # type: ignore[attr-defined]
            yield (
                ("grid", factor),
                "a factor reaches the runner as a setting. Remove the setting of that name.",
            )


def _item_file_faults(root: Path, study: StudyPlan, written: dict[str, Any]) -> Faults:
    parts = {(): written} | {("arms", name): arm for name, arm in written["arms"].items()}
    for place, part in parts.items():
        if isinstance(items := part.get("items"), dict):
            frozen = (path for pattern in study.frozen for path in files_matching(root, pattern))
            if items["file"] not in frozen:
                yield (*place, "items"), f"add {items['file']} to `frozen`."


def _set_faults(study: StudyPlan) -> Faults:
    yield from _twice(("sets",), (name.lower() for name in (CONFIRMATORY, REHEARSAL, *study.sets)))
    specs: list[tuple[Place, Any]] = [(("sets", name), spec) for name, spec in study.sets.items()]
    if study.rehearsal:
        specs.append(((REHEARSAL,), study.rehearsal))
    for place, spec in specs:
        replicates = getattr(spec, "standing", None) == REPLICATION
        required = not spec.arms and (replicates or (spec is study.rehearsal and not study.seeded))
        yield from _unit_faults(place, spec, study, required=required)
        yield from _unknown((*place, "arms"), spec.arms, study.arms, "arm")
        for arm, units in spec.arms.items():
            yield from _unit_faults((*place, "arms", arm), units, study, required=not spec.units)
        yield from _unknown((*place, "grid"), spec.grid, study.grid, "factor")
        for factor, levels in spec.grid.items():
            yield from _twice((*place, "grid", factor), levels)
            if factor in study.grid and isinstance(levels[0], str) != isinstance(study.grid[factor][0], str):
                yield (
                    (*place, "grid", factor),
                    "these levels and the study's must be all text or all numbers.",
                )
        if replicates and spec.grid:
            yield (*place, "grid"), "a replication has the study's own grid. Remove this one."
        if replicates and spec.settings:
            yield (*place, "settings"), "a replication has the study's own settings. Remove these."
    for name in (CONFIRMATORY, REHEARSAL, *study.sets):
        runs = sum(map(len, study.units_of(name).values())) * prod(map(len, study.grid_of(name).values()))
        if runs > MAX_RUNS:
            yield ("arms",), f"the set {name} has {runs:,} runs, over the limit of {MAX_RUNS:,}."
    taken = dict.fromkeys(_all_units(study, CONFIRMATORY), CONFIRMATORY)
    for name, spec in study.sets.items():
        if spec.standing == REPLICATION:
            units = sorted(_all_units(study, name), key=str)
            if shared := [f"{unit!r} (in {taken[unit]})" for unit in units if unit in taken]:
                yield ("sets", name), f"a replication needs new {study.unit_name}s, not {listing(shared)}."
            taken |= dict.fromkeys(units, name)
    if study.seeded and (seen := _all_units(study, REHEARSAL) & set(taken)):
        yield (
            (REHEARSAL,),
            f"it would show how the registered seeds {listing(sorted(seen))} come out. Use others.",
        )
    if study.preview and study.standing_of(study.preview) != RETROSPECTIVE:
        yield ("preview",), "only a retrospective set can be the preview."


def _exclusion_faults(study: StudyPlan) -> Faults:
    for name, rule in study.exclusions.items():
        place = ("exclusions", name)
        if isinstance(rule.at_most, float) and rule.at_most >= 1:
            yield (*place, "at_most"), "write a whole number of runs with no point, or a share below 1."
        if rule.diverged:
            if rule.model_fields_set - {"reason", "diverged", "at_most"}:
                yield place, "`diverged` takes only `reason` and `at_most`. Make the bound a rule of its own."
            continue
        if rule.column is None:
            yield place, "needs a `column`, or `diverged: true`."
            continue
        if rule.above is None and rule.below is None:
            yield place, "needs a bound: `above` or `below`."
        tables = [study.outputs[table] for table in study.tables_with(rule.column, rule.table)]
        if len(tables) == 1:
            yield from _unknown((*place, "where"), rule.where, tables[0].keys, "key column")
        elif tables:
            yield place, f"several tables have the column {rule.column!r}. Name one with `table`."
        else:
            known = [column for table in study.outputs.values() for column in table.values]
            yield (*place, "column"), f"no such table has {rule.column!r}. {suggest(rule.column, known)}"


def _param_faults(place: Place, value: Any) -> Faults:
    if isinstance(value, bool) or value is None:
        given = "nothing" if value is None else str(value).lower()
        hint = (
            "Put a space after the colon"
            if ":" in str(place[-1])
            else "Write decimals with a point; quote text"
        )
        yield place, f"must be a number or text, not {given}. {hint}."
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _param_faults((*place, key), item)
    elif isinstance(value, Sequence) and not isinstance(value, str):
        for i, item in enumerate(value):
            yield from _param_faults((*place, i), item)
