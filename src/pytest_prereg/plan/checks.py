"""The ways in which a study's keys can be at odds with each other. The schema checks each key alone."""

from collections.abc import Collection, Iterable, Iterator
from math import prod
from pathlib import Path
from typing import Any

from ..errors import listing, suggest
from ..paths import files_matching
from . import commands, decisions, gate, schema
from .schema import CONFIRMATORY, MAX_RUNS, REHEARSAL, REPLICATION, TRIAL, Key, StudyPlan, given_twice
from .yamlfile import Place

Fault = tuple[Place, str]
Faults = Iterator[Fault]


def faults_of(root: Path, plan: schema.Plan, name: str, written: dict[str, Any]) -> Faults:
    """Those of one study, each with its place in that study."""
    study = decisions.with_every_option(plan, plan.studies[name])
    yield from _design(study)
    yield from _item_files(root, study, written)
    yield from _commands(study)
    for key, table in study.outputs.items():
        yield from _under(("outputs", key), _table(study, table))
    yield from _sets(study)
    for key, rule in study.exclusions.items():
        yield from _under(("exclusions", key), _exclusion(study, rule))
    for key, entry in study.hypotheses.items():
        yield from _under(("hypotheses", key), _entry(study, entry))
    yield from _search(study, study.search) if study.search else _no_search(study)
    yield from _gate(study, study.candidate_arm) if study.candidate_arm else ()
    yield from _looks(study)
    for key, arm in study.arms.items():
        if arm.settings_from and (problem := decisions.problem(root, plan, name, key, arm.settings_from)):
            yield ("arms", key, "settings_from"), problem


def _under(place: Place, faults: Faults) -> Faults:
    return (((*place, *inner), problem) for inner, problem in faults)


def _twice(place: Place, things: Iterable[object]) -> Faults:
    if problem := given_twice(things):
        yield place, problem


def _unknown(place: Place, names: Iterable[str], known: Collection[str], what: str) -> Faults:
    for name in names:
        if name not in known:
            yield (*place, name), f"there is no {what} {name!r}. {suggest(name, known)}"


def _units(place: Place, units: schema.Units, study: StudyPlan, *, required: bool) -> Faults:
    wanted, other = ("seeds", "items") if study.seeded else ("items", "seeds")
    if getattr(units, other) or (units.draw and not study.seeded):
        yield (*place, other), f"a study has seeds or items, not both, and this one has {wanted}."
    elif required and not units.units:
        yield place, "needs a list of `seeds`, or of `items`."


def _design(study: StudyPlan) -> Faults:
    yield from _units((), study, study, required=False)
    for name, arm in study.arms.items():
        yield from _units(("arms", name), arm, study, required=not study.units)
    yield from _twice(("outputs",), (name.lower() for name in study.outputs))
    columns = {column for table in study.outputs.values() for column in (*table.keys, *table.values)}
    parts: list[Any] = [study, *study.arms.values(), *_specs(study).values()]
    for factor in study.grid:
        if factor in {"arm", study.unit_name, *columns}:
            yield ("grid", factor), "a factor is a key of every table, and that name is taken. Rename it."
        if any(factor in part.settings for part in parts):
            yield ("grid", factor), "a factor reaches runs as a setting. Remove the setting of that name."


def _item_files(root: Path, study: StudyPlan, written: dict[str, Any]) -> Faults:
    parts = {(): written} | {("arms", name): arm for name, arm in written["arms"].items()}
    for place, part in parts.items():
        frozen = (path for pattern in study.frozen for path in files_matching(root, pattern))
        if isinstance(items := part.get("items"), dict) and items["file"] not in frozen:
            yield (*place, "items"), f"add {items['file']} to `frozen`."


def _commands(study: StudyPlan) -> Faults:
    if study.runner and study.command:
        yield ("command",), "a study has a `runner` or a `command`, not both. An arm may have a command."
    if study.timeout_minutes and not (study.command or any(arm.command for arm in study.arms.values())):
        yield ("timeout_minutes",), "only a `command` has a time limit."
    # Arms mostly share their faults, so those of the first arm that has any are enough.
    yield from next(filter(None, (list(_templates(study, arm)) for arm in study.arms)), ())


def _templates(study: StudyPlan, arm: str) -> Faults:
    """The fields of an arm's command, and of the paths of its files."""
    spec, words = study.arms[arm], commands.arguments_of(study, arm)
    if not (words or study.artifacts) or (spec.settings_from and spec.settings_from not in study.chosen):
        return  # a decision that tells no settings is retired, or is a fault of its own
    levels = tuple((factor, levels[0]) for factor, levels in study.grid.items())
    values = commands.values_of(study, CONFIRMATORY, Key(arm, 0, levels))

    def unfilled(place: Place, templates: list[str], more: Iterable[str] = ()) -> Faults:
        for name in commands.fields_in(*templates):
            if name not in (known := [*values, *more]):
                hint = f"{suggest(name, known)} For the text itself, write {{{{{name}}}}}."
                yield place, f"the arm {arm} has no value for {{{name}}}. {hint}"

    yield from unfilled(("artifacts",), study.artifacts)
    if not words:
        return
    place = ("arms", arm, "command") if spec.command else ("command",)
    yield from unfilled(place, words, commands.FOLDERS)
    for name in ("arm", study.unit_name, *commands.FOLDERS):
        if name in study.settings_of(CONFIRMATORY, arm, levels):
            yield place, f"{{{name}}} has a meaning of its own here. Rename the setting of that name."
    for name, table in study.outputs.items():
        if table.from_:
            yield from unfilled(("outputs", name, "from"), [table.from_], [*table.keys, "out"])
        elif table.values_of(arm):
            yield ("outputs", name), "needs `from`: the file to which the command writes this table."


def _table(study: StudyPlan, table: schema.Table) -> Faults:
    yield from _twice((), ["arm", study.unit_name, *table.keys, *table.values])
    yield from _unknown(("arms",), table.arms, study.arms, "arm")
    yield from _unknown(("columns",), table.columns, [*table.keys, *table.values], "column")
    for key in ("infinite", "only", "missing"):
        yield from _unknown((key,), getattr(table, key), table.values, "value column")
    for column, arms in table.only.items():
        yield from _unknown(("only", column), arms, study.arms, "arm")
    if "out" in commands.fields_in(table.from_ or ""):
        yield ("from",), "the path starts in the run's folder, so leave out {out}."
    if not table.from_ and (table.columns or table.read.model_fields_set):
        yield (), "`columns` and `read` say how to read a file. Name it with `from`."
    if table.rows and table.rows > 1 and not table.keys:
        yield ("rows",), "a table with no `keys` has one row. Name the columns that tell them apart."
    for column, value in table.missing.items():
        if (kind := table.kind_of(column)) and kind.contradicts(value):
            yield ("missing", column), f"{column} is {kind.words}, so it cannot be {value}."
    for column in table.infinite:
        if (kind := table.kind_of(column)) and kind.is_trial:
            yield ("infinite",), f"{column} is {kind.words}, so it cannot be infinite."


def _specs(study: StudyPlan) -> dict[Place, schema.Rehearsal]:
    """Its sets and its rehearsal, by their places."""
    specs: dict[Place, schema.Rehearsal] = {("sets", name): spec for name, spec in study.sets.items()}
    return specs | {(REHEARSAL,): study.rehearsal} if study.rehearsal else specs


def _set(study: StudyPlan, spec: schema.Rehearsal) -> Faults:
    replicates = isinstance(spec, schema.SetPlan) and spec.standing == REPLICATION
    required = not spec.arms and (replicates or (spec is study.rehearsal and not study.seeded))
    yield from _units((), spec, study, required=required)
    yield from _unknown(("arms",), spec.arms, study.arms, "arm")
    for arm, units in spec.arms.items():
        yield from _units(("arms", arm), units, study, required=not spec.units)
    yield from _unknown(("grid",), spec.grid, study.grid, "factor")
    for factor, levels in spec.grid.items():
        if isinstance(levels[0], str) != isinstance(study.grid.get(factor, levels)[0], str):
            yield ("grid", factor), "these levels and the study's must be all text or all numbers."
    if study.search and not set(spec.grid.get(TRIAL, ())) <= set(study.grid[TRIAL]):
        yield ("grid", TRIAL), f"the trials go from 0 to {study.search.trials - 1}."
    for key in ("grid", "settings"):
        if replicates and getattr(spec, key):
            yield (key,), f"a replication has the study's own {key}. Remove this key."


def _sets(study: StudyPlan) -> Faults:
    names = (CONFIRMATORY, REHEARSAL, *study.sets)
    yield from _twice(("sets",), map(str.lower, names))
    for place, spec in _specs(study).items():
        yield from _under(place, _set(study, spec))
    units = {name: [unit for own in study.units_of(name).values() for unit in own] for name in names}
    for name in names:
        if (runs := len(units[name]) * prod(map(len, study.grid_of(name).values()))) > MAX_RUNS:
            yield ("arms",), f"the set {name} has {runs:,} runs, over the limit of {MAX_RUNS:,}."
    taken: dict[schema.Unit, str] = {}
    for name in study.registered_sets:
        if shared := [f"{unit!r} (in {taken[unit]})" for unit in sorted(taken.keys() & units[name], key=str)]:
            yield ("sets", name), f"a replication needs new {study.unit_name}s, not {listing(shared)}."
        taken |= dict.fromkeys(units[name], name)
    if study.seeded and (seen := sorted(taken.keys() & units[REHEARSAL])):
        yield (REHEARSAL,), f"it would show how the registered seeds {listing(seen)} come out. Use others."
    if study.preview and study.standing_of(study.preview) != schema.RETROSPECTIVE:
        yield ("preview",), "only a retrospective set can be the preview."


def _measure(study: StudyPlan, key: str, spec: schema.Exclusion | schema.Search) -> Faults:
    """The column that an exclusion or a search goes by, which is written under `key`."""
    tables = study.tables_with(column := str(spec.column), spec.table)
    if len(tables) == 1:
        yield from _unknown(("where",), spec.where, study.outputs[tables[0]].keys, "key column")
    elif tables:
        yield (key,), f"{listing(tables)} all have {column!r}. Name one with `table`."
    else:
        known = [column for table in study.outputs.values() for column in table.values]
        yield (key,), f"no such table has {column!r}. {suggest(column, known)}"


def _exclusion(study: StudyPlan, rule: schema.Exclusion) -> Faults:
    if isinstance(rule.at_most, float) and rule.at_most >= 1:
        yield ("at_most",), "write a whole number of runs with no point, or a share below 1."
    if rule.diverged:
        if rule.model_fields_set - {"reason", "diverged", "at_most"}:
            yield (), "`diverged` takes only `reason` and `at_most`. Make the bound a rule of its own."
    elif rule.column is None:
        yield (), "needs a `column`, or `diverged: true`."
    elif rule.above is None and rule.below is None:
        yield (), "needs a bound: `above` or `below`."
    else:
        yield from _measure(study, "column", rule)


def _entry(study: StudyPlan, entry: schema.Entry) -> Faults:
    if entry.kind == "decision" and len(entry.options) < 2:
        yield (), "a decision needs two or more `options`."
    elif entry.kind != "decision" and entry.options:
        yield ("options",), "only a decision has options."
    yield from _unknown(("known",), entry.known, study.arms, "arm")


def _no_search(study: StudyPlan) -> Faults:
    for name in (name for name, arm in study.arms.items() if arm.space):
        yield ("arms", name, "space"), "needs a `search` in the study, which says how many trials to make."
    for key in (key for key in ("frozen", "hypotheses") if not getattr(study, key)):
        yield (key,), "this key is required."


def _search(study: StudyPlan, search: schema.Search) -> Faults:
    if study.hypotheses:
        yield ("hypotheses",), "a search only chooses. Test claims in a study that has `settings_from` it."
    if study.looks:
        yield ("looks",), "a search gives every trial the same budget, so it has no looks."
    if study.exclusions:
        yield ("exclusions",), "a search needs none: a trial that diverges is a bad trial, and is not chosen."
    goal, column = "highest" if search.highest else "lowest", search.column
    yield from _under(("search",), _measure(study, goal, search))
    for table in study.tables_with(column, search.table)[:1]:
        if lacking := [arm for arm in study.arms if column not in study.outputs[table].values_of(arm)]:
            yield ("search", goal), f"every arm needs {column!r}, and {listing(lacking)} lacks it."
    if search.per is not None and search.per not in (factors := sorted(study.grid.keys() - {TRIAL})):
        yield ("search", "per"), f"the grid has no factor {search.per!r}. {suggest(search.per, factors)}"
    for name, arm in study.arms.items():
        place = ("arms", name, "space")
        if not arm.space:
            yield place, "each arm of a search needs one. An arm with nothing to tune goes in a later study."
        for setting in (setting for setting in arm.space if setting in arm.settings or setting in study.grid):
            where = "the grid" if setting in study.grid else "the arm's `settings`"
            yield (*place, setting), f"{setting} is also in {where}. Keep one."
        for setting in commands.never_named(study, name, arm.space)[:1]:
            yield (*place, setting), f"the command never names {{{setting}}}, so no trial would be told it."


def _gate(study: StudyPlan, arm: str) -> Faults:
    place, opened = ("arms", arm, "candidate"), study.arms[arm].candidate
    if len(several := [name for name, spec in study.arms.items() if spec.candidate]) > 1:
        yield place, f"only one arm may be the candidate, and {listing(several)} all are."
    if not (study.runner or study.command or study.arms[arm].command):
        yield place, "`prereg run` makes a candidate's runs, so it needs a `runner` or a `command`."
    for key in (key for key in ("looks", "search") if getattr(study, key)):
        yield (key,), f"a study with a candidate has no `{key}`."
    for name in study.registered_sets[1:]:
        yield ("sets", name), "a study with a candidate has no replications. Give it more seeds."
    for setting in sorted({*study.grid, "arm", "seed", study.unit_name}.intersection(opened)):
        yield place, f"{setting} varies within a set, so a candidate cannot be given it."
    for setting in commands.never_named(study, arm, opened):
        yield place, f"the command never names {{{setting}}}, so every candidate would run alike."
    for name in (REHEARSAL, *study.sets):
        unset = [setting for setting in opened if study.settings_of(name, arm)[setting] is None]
        if unset and arm in study.units_of(name):
            yield place, f"the set {name} has no value for {unset[0]}. Give it one under its `settings`."
    known = {name for one in study.arms for name in gate.fields_of(study, CONFIRMATORY, one)}
    for index, pattern in enumerate(study.inputs):
        for field in (field for field in commands.fields_in(pattern) if field not in known):
            yield ("inputs", index), f"an input may name only settings, and no arm has one called {field!r}."


def _looks(study: StudyPlan) -> Faults:
    if not study.looks:
        if "settle" in study.model_fields_set:
            yield ("settle",), "these thresholds are for `looks`, and the study has none."
    elif not study.seeded:
        yield ("looks",), "looks count seeds. The first few items of a list are no sample of the rest."
    elif (last := study.looks[-1]) != (size := max(map(len, study.units_of(CONFIRMATORY).values()))):
        place = ("looks", len(study.looks) - 1)
        yield place, f"the last look must be the full size, {size} seeds, not {last}."
