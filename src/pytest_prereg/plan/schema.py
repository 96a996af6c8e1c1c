"""The keys of hypotheses.yaml, and the runs and settings that follow from them.

A key's docstring is its description in the JSON Schema and in the manual.
"""

import math
import re
import shlex
from collections import ChainMap, Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise, product
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal, NamedTuple, NotRequired, Self, TypedDict
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    ValidationInfo,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema

from ..errors import PreregError, listing, suggest
from .draws import drawn_seeds
from .kinds import KINDS, Kind, KindName

Unit = int | str
Level = str | int | float
Levels = tuple[tuple[str, Level], ...]
"""One combination of a grid: each factor with its level, sorted by factor. Empty where there is no grid."""


class Key(NamedTuple):
    """Which run of a set."""

    arm: str
    unit: Unit
    levels: Levels = ()


def level_text(level: Level) -> str:
    """A level as the key of a mapping, which is the same for 1 and 1.0."""
    return level if isinstance(level, str) else repr(float(level)).removesuffix(".0")


class Choice(TypedDict):
    """What another study's decision or search chose."""

    option: str
    settings: dict[str, Any]
    per: NotRequired[str]
    """The factor at each of whose levels a search chose apart."""
    by_level: NotRequired[dict[str, dict[str, Any]]]
    """The settings of each of those levels, by its `level_text`. `settings` lie over them."""


def combinations(grid: Mapping[str, Sequence[Level]]) -> list[Levels]:
    """Every combination of a grid's levels, sorted. An empty grid has one, which is empty."""
    factors = sorted(grid)
    return [
        tuple(zip(factors, levels, strict=True)) for levels in product(*(sorted(grid[f]) for f in factors))
    ]


CONFIRMATORY, REPLICATION = "confirmatory", "replication"
RETROSPECTIVE, REHEARSAL = "retrospective", "rehearsal"
REGISTERED = (CONFIRMATORY, REPLICATION)
TRIAL = "trial"
"""The factor that a search adds to its grid. Its levels count from 0."""
Trials = dict[str, list[dict[str, Any]]]
"""By arm: the settings of each trial of a search."""
MAX_RUNS = 100_000
"""In one set."""
MAX_SEEDS = 1_000_000
"""In all the ranges of a plan, which aliases can multiply."""
MAX_ITEM_BYTES = 20_000_000
FIRST_LOOK = 3
"""Fewer runs say nearly nothing of a spread."""
SHELL_OPERATORS = {"|", "||", "&", "&&", ";", "<", ">", ">>", "2>", "2>&1"}

SLUG = r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$"
FUNCTION = r"^\w+(\.\w+)*:\w+$"
Slug = Annotated[str, Field(pattern=SLUG)]
"""A name that is also a file's or a folder's."""
Name = Annotated[str, Field(pattern=r"^\S([^\n\t]{0,198}\S)?$")]
Prose = Annotated[str, AfterValidator(lambda text: " ".join(text.split())), Field(pattern=r"\S")]
"""Text in which line breaks and indentation are only layout."""


def file_of(function: str) -> str:
    """The project's file that holds `package.module:function`."""
    return function.partition(":")[0].replace(".", "/") + ".py"


class Misfit(ValueError):
    """What is wrong with a part of a value, and the keys or indices that lead to that part."""

    def __init__(self, problem: str, *steps: str | int) -> None:
        super().__init__(problem)
        self.steps = steps


def _typed(check: Callable[[Any], object]) -> AfterValidator:
    """A check on a plan as it is typed. One that is stored must open, whatever its release let through."""

    def validate(value: Any, info: ValidationInfo) -> Any:
        if info.context:
            check(value)
        return value

    return AfterValidator(validate)


def given_twice(things: Iterable[object]) -> str | None:
    repeated = [repr(thing) for thing, n in Counter(things).items() if n > 1]
    return f"{listing(repeated)} is given twice. Keep one." if repeated else None


def _distinct(things: Iterable[object]) -> None:
    if problem := given_twice(things):
        raise ValueError(problem)


def _path_from(start: str) -> AfterValidator:
    def check(pattern: str) -> None:
        parsed = PurePosixPath(pattern)
        plain = str(parsed) == pattern.removesuffix("/") and "\\" not in pattern
        if parsed.is_absolute() or ".." in parsed.parts or not plain:
            raise ValueError(f"{pattern!r} must be a path from {start}")

    return _typed(check)


Distinct = _typed(_distinct)
Names = Annotated[list[Name], Distinct]
Paths = Annotated[list[Annotated[str, _path_from("the project's root, such as prereg/test_x.py")]], Distinct]
RunPath = Annotated[str, _path_from("the run's folder, such as metrics.json")]


class Model(BaseModel):
    model_config = ConfigDict(
        strict=True, extra="forbid", frozen=True, defer_build=True, serialize_by_alias=True
    )

    @model_validator(mode="before")
    @classmethod
    def _knows_each_key(cls, written: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items() if not field.exclude]
        for key in written if isinstance(written, dict) else ():
            if key not in known:
                raise Misfit(f"unknown key. {suggest(key, known)}", key)
        return written


class SeedRange(Model):
    first: int
    """The first seed."""
    last: int
    """The last seed, which is included."""


class SeedDraw(Model):
    draw: int = Field(ge=1, le=MAX_RUNS)
    """How many seeds to derive from the freeze, so that nobody can have tried them before it."""


def _spelt_out(seeds: Any, info: ValidationInfo) -> Any:
    if not isinstance(seeds, dict):
        return seeds
    span = SeedRange.model_validate(seeds)
    if span.last < span.first:
        raise ValueError("`last` is below `first`")
    tally = {} if info.context is None else info.context
    tally["seeds"] = tally.get("seeds", 0) + span.last - span.first + 1
    if tally["seeds"] > MAX_SEEDS:
        raise ValueError(f"the plan's ranges are over the limit of {MAX_SEEDS:,} seeds")
    return list(range(span.first, span.last + 1))


class ItemFile(Model):
    file: str
    """A UTF-8 text file with one item on each line. It must be listed under `frozen`."""


def _read_from_file(items: Any, info: ValidationInfo) -> Any:
    """The items are spelt out in a freeze, so that an earlier plan never needs the file."""
    if not isinstance(items, dict) or info.context is None:
        return items
    path = ItemFile.model_validate(items).file
    file = info.context["root"] / path
    try:
        if file.stat().st_size > MAX_ITEM_BYTES:
            raise ValueError(f"{path} is over the limit of {MAX_ITEM_BYTES:,} bytes")
        lines = file.read_text(encoding="utf-8-sig").split("\n")
    except OSError as error:
        raise ValueError(f"{path} cannot be read ({error.strerror})") from None
    except UnicodeError:
        raise ValueError(f"{path} is not UTF-8 text. Save it as that") from None
    listed = [line.replace("\u00a0", " ").strip() for line in lines]
    for number, item in enumerate(listed, 1):
        if found := re.search("[\x00-\x1f\x7f]", item):
            raise ValueError(f"line {number} of {path} has the control character {found[0]!r}. Remove it")
    if not any(listed):
        raise ValueError(f"{path} has no items. Write one on each line")
    return list(filter(None, listed))


def _of_one_kind(levels: list[Any]) -> list[Any]:
    kinds = {type(level) for level in levels}
    if not levels or not (kinds == {str} or kinds <= {int, float}):
        raise ValueError("needs one level or more, which are all text or all numbers. Quote true and false")
    return levels


_WrittenSeeds = list[int] | SeedRange | SeedDraw
Seeds = Annotated[list[int], BeforeValidator(_spelt_out, json_schema_input_type=_WrittenSeeds)]
Items = Annotated[list[Name], BeforeValidator(_read_from_file, json_schema_input_type=list[Name] | ItemFile)]
Grid = dict[Name, Annotated[list[Any], AfterValidator(_of_one_kind), Distinct]]


class Units(Model):
    seeds: Annotated[Seeds, Distinct] = []
    """One run for each seed: a list, `{first: 0, last: 99}` or `{draw: 5}`. A seed in two arms is a pair."""
    items: Annotated[Items, Distinct] = []
    """In a study with no seeds, one run for each item: a list of names, or `{file: PATH}`."""
    draw: SkipJsonSchema[int] = 0
    """What `seeds: {draw: 5}` is read into, and stored as."""

    @model_validator(mode="before")
    @classmethod
    def _take_the_draw(cls, written: Any) -> Any:
        seeds = written.get("seeds") if isinstance(written, dict) else None
        if not (isinstance(seeds, dict) and "draw" in seeds):
            return written
        if seeds.keys() != {"draw"} or type(seeds["draw"]) is not int or not 1 <= seeds["draw"] <= MAX_RUNS:
            raise ValueError(f"write the seeds as {{draw: N}}, with a whole number from 1 to {MAX_RUNS:,}")
        return {key: value for key, value in written.items() if key != "seeds"} | seeds

    @property
    def units(self) -> tuple[Unit, ...]:
        """As they are written. Drawn seeds are only counted here: `StudyPlan.units_of` has their values."""
        if self.draw:
            return tuple(range(self.draw))
        return tuple(sorted(self.seeds) or sorted(self.items))


def _one_command(command: Any) -> Any:
    words = command if isinstance(command, list) else [command]
    if not words or not all(isinstance(word, str) for word in words) or not words[0].strip():
        raise ValueError("must be a line of text, or a list of arguments that are all text. Quote numbers")
    return command


def _needs_no_shell(command: str | list[str]) -> None:
    try:
        words = shlex.split(command) if isinstance(command, str) else command
    except ValueError as error:
        raise ValueError(f"it cannot be split into arguments: {str(error).lower()}") from None
    if re.match(r"\w+=", words[0]):
        raise ValueError(f"no shell runs it, so write `env {words[0]} ...` to set a variable")
    # In a list, each word is plainly meant as an argument.
    if isinstance(command, str) and (found := SHELL_OPERATORS.intersection(words)):
        raise ValueError(f"no shell runs it, so {min(found)} would be an argument. Put the line in a script")


Command = Annotated[str | list[str], BeforeValidator(_one_command), _typed(_needs_no_shell)]


def _two_ends(ends: Any) -> Any:
    if not (isinstance(ends, list) and len(ends) == 2 and all(type(end) in (int, float) for end in ends)):
        raise ValueError(f"must be two numbers, the lowest and the highest, not {ends!r:.60}")
    if ends[0] >= ends[1]:
        problem = "is empty. A fixed value goes under `settings`" if ends[0] == ends[1] else "is reversed"
        raise ValueError(f"the range from {ends[0]} to {ends[1]} {problem}")
    if not math.isfinite(ends[1] - ends[0]):
        raise ValueError("the range must be finite")
    return ends


Ends = Annotated[list[int | float], BeforeValidator(_two_ends)]


class Range(Model):
    """What a search draws one setting from."""

    between: Ends | None = None
    """Any number from the first to the second, evenly."""
    log: Ends | None = None
    """A positive number from the first to the second, evenly on a log scale."""
    whole: Annotated[list[int], BeforeValidator(_two_ends)] | None = None
    """A whole number from the first to the second, with both included."""
    one_of: list[Any] | None = None
    """One of these values, which may be lists or mappings."""

    @model_validator(mode="after")
    def _can_be_drawn_from(self) -> Self:
        if len(self.written) != 1:
            raise ValueError("needs exactly one of `between`, `log`, `whole` and `one_of`")
        if self.log and self.log[0] <= 0:
            raise ValueError(f"a log scale cannot reach zero or below, and this starts at {self.log[0]}")
        if self.one_of is not None and len(set(map(repr, self.one_of))) < max(2, len(self.one_of)):
            raise ValueError("`one_of` needs two values or more, each given once")
        return self

    @property
    def written(self) -> dict[str, list[Any]]:
        return {name: values for name, values in self if values is not None}


class Search(Model):
    trials: int = Field(ge=2, le=MAX_RUNS)
    """How many settings each arm tries. They are scrambled Sobol points, which the freeze stores."""
    highest: Name | None = None
    """The best trial has the highest mean of this column, over the seeds and every factor but `per`."""
    lowest: Name | None = None
    """In place of `highest`: the best trial has the lowest mean of this column."""
    per: Name | None = None
    """A factor, each of whose levels gets a best trial of its own. The later study needs that factor."""
    table: Slug | None = None
    """Which table, if several have the column."""
    where: dict[Name, str | float] = {}
    """The levels of keys that select the rows to average, as in `{epoch: 20}`."""

    @model_validator(mode="after")
    def _has_one_goal(self) -> Self:
        if (self.highest is None) == (self.lowest is None):
            raise ValueError("needs exactly one of `highest` and `lowest`, with the column to choose by")
        return self

    @property
    def column(self) -> str:
        return str(self.highest or self.lowest)

    @property
    def goal(self) -> str:
        return f"{'highest' if self.highest else 'lowest'} {self.column}"


class Arm(Units):
    description: Prose = ""
    """Shown in the report."""
    command: Command | None = None
    """In place of the study's `command` or `runner`."""
    settings_from: Name | None = None
    """Take the settings that another study's decision (`STUDY.ENTRY`) or search (`STUDY.ARM`) chooses."""
    candidate: list[Name] = []
    """Makes the study a gate: the settings that each `prereg run --candidate` gives this arm."""
    space: dict[Name, Range] = {}
    """In a search: the settings to tune, each with its range."""
    settings: dict[str, Any] = {}
    """They replace the study's settings, key by key."""


Cell = str | int | float | bool


def _names_and_values(columns: list[str]) -> None:
    if len(columns) == 1:
        raise ValueError("needs the column of names, and that of values")


class ReadOptions(Model):
    """How to read a command's file. Each key is like the option of `prereg import` with that name."""

    encoding: str | None = None
    """The file's encoding, where it is not UTF-8."""
    decimal: Literal["point", "comma"] | None = None
    """The file's decimal mark."""
    where: dict[str, Cell] = {}
    """Keep only the rows that have these cells."""
    without: dict[str, Cell] = {}
    """Leave out the rows that have these cells."""
    long: Annotated[list[str], _typed(_names_and_values)] = Field([], max_length=2)
    """For a file with one value in each row: the column of names, and that of values."""
    wide: dict[str, str] = {}
    """For a file with a column for each level: the key that the headers give, and the value column."""
    drop_empty: bool = False
    """Allow empty cells, as in a log of metrics that are written at different rates."""
    records: str | None = None
    """The nested JSON list that holds the rows."""
    words: dict[str, float | Literal["inf", "-inf"]] = {}
    """Texts that stand for numbers."""
    finished: list[str] = []
    """Further states of a run that count as finished."""
    with_: str | None = Field(None, alias="with", pattern=FUNCTION)
    """A frozen `module:function` from a path to a DataFrame, which reads the file."""


def _a_kind(kind: Any) -> Any:
    if isinstance(kind, str):
        if kind not in KINDS:
            raise ValueError(f"{kind!r} is no kind of column. {suggest(kind, KINDS)}")
        return kind
    ends = kind.get("grade") if isinstance(kind, dict) and len(kind) == 1 else None
    if not (isinstance(ends, list) and len(ends) == 2 and all(type(end) in (int, float) for end in ends)):
        raise ValueError(f"must be one of {', '.join(KINDS)}, or a grade's range, as in {{grade: [1, 10]}}")
    if ends[0] >= ends[1]:
        raise ValueError("a grade's range has its lowest value first, and then a higher one")
    return kind


WrittenKind = Annotated[KindName | dict[Literal["grade"], list[int | float]], BeforeValidator(_a_kind)]
# A freeze keeps no order of keys, and the order of a table's columns is part of its digest.
Kinds = Annotated[dict[Name, WrittenKind], AfterValidator(lambda kinds: dict(sorted(kinds.items())))]
Values = Annotated[
    Annotated[list[Name], Field(min_length=1), Tag("[names]")]
    | Annotated[Kinds, Field(min_length=1), Tag("[kinds]")],
    Discriminator(lambda values: "[kinds]" if isinstance(values, dict) else "[names]"),
]


class Table(Model):
    description: Prose = ""
    """Shown in the report."""
    from_: RunPath | None = Field(None, alias="from")
    """The file to which a command writes this table: a path or a pattern, within `{out}` if it has that."""
    columns: dict[Name, str] = {}
    """The file's name for a column, where it has another."""
    read: ReadOptions = Field(default_factory=ReadOptions.model_construct)
    """How to read that file."""
    keys: dict[Name, Literal["text", "number"]] = {}
    """The columns that tell a run's rows apart, each `text` or `number`. With none, a run has one row."""
    values: Values
    """The measured columns, each with its kind: `number`, `time`, `flag`, `grade`, `{grade: [1, 10]}` or
    `constant`. If it is a plain list of names, their values give the kinds."""
    rows: int | None = Field(None, ge=1)
    """How many rows each registered run has, scored or not. `power` scales a smaller pilot up to it."""
    missing: dict[Name, int | float] = {}
    """By column, the value of a row that has none, as in `{right: 0}`."""
    arms: list[Name] = []
    """The arms that have this table, if not all."""
    only: dict[Name, list[Name]] = {}
    """Value columns that only some arms have, each with those arms."""
    infinite: list[Name] = []
    """Value columns in which `+inf` is legal. `-inf` never is."""

    def kind_of(self, column: str) -> Kind | None:
        """None unless the plan says."""
        written = self.values.get(column) if isinstance(self.values, dict) else None
        if isinstance(written, dict):
            return Kind("grade", *map(float, written["grade"]))
        return KINDS[written] if written else None

    def values_of(self, arm: str) -> list[str]:
        """The value columns that an arm has: none, if it lacks the table."""
        if self.arms and arm not in self.arms:
            return []
        return [column for column in self.values if arm in self.only.get(column, [arm])]


class Rehearsal(Units):
    arms: dict[Name, Units] = {}
    """The arms to run, if not all, each with the set's seeds or items or with its own."""
    settings: dict[str, Any] = {}
    """They replace each arm's settings, key by key. A replication has none."""
    grid: Grid = {}
    """Other levels for some of the study's factors. A replication has none."""


class SetPlan(Rehearsal):
    standing: Literal["replication", "retrospective"]
    """A `replication` needs a freeze and new seeds, and can confirm. A pilot is `retrospective`."""
    description: Prose = ""
    """Shown in the report."""


class Exclusion(Model):
    reason: Prose
    """Why such runs are left out."""
    diverged: bool = False
    """In place of a bound: leave out a run that raised `Failed`, or holds a NaN or an illegal infinity."""
    column: Name | None = None
    """The value column that is held to `above` and `below`."""
    table: Slug | None = None
    """Which table, if several have the column."""
    where: dict[Name, str | float] = {}
    """The levels of keys that select the rows to average, as in `{step: 2000}`."""
    above: float | None = None
    """Leave out a run whose value is above this."""
    below: float | None = None
    """Leave out a run whose value is below this."""
    at_most: int | float | None = Field(None, ge=0)
    """How much of an arm it may leave out: a whole number of runs, or a share below 1. By default one run or
    a fifth, whichever is more. Past that, a verdict stands and does not confirm."""

    def allowance(self, runs: int) -> float:
        """How many of an arm's runs it may leave out, if the entries that read the arm are to confirm."""
        if self.at_most is None:
            return max(1, runs / 5)
        return self.at_most if self.at_most >= 1 else round(self.at_most * runs, 9)


def _numbers_and_text(value: Any, *steps: str | int) -> None:
    if isinstance(value, bool) or value is None:
        given = "nothing" if value is None else str(value).lower()
        is_run_on = ":" in str(steps[-1])
        hint = "Put a space after the colon" if is_run_on else "Write decimals with a point; quote text"
        raise Misfit(f"must be a number or text, not {given}. {hint}", *steps)
    if isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            _numbers_and_text(item, *steps, step)


class Entry(Model):
    kind: Literal["hypothesis", "decision", "exploratory", "post-hoc"]
    """A `hypothesis` passes, is partial or fails, and a `decision` takes one of its `options`. Both can
    confirm. An `exploratory` or `post-hoc` entry is scored as a hypothesis is, and never confirms."""
    claim: Prose
    """What is claimed, in words."""
    notes: Prose = ""
    """Shown in the report."""
    options: Names = []
    """For a decision: the two or more things that it may choose."""
    params: Annotated[dict[str, Any], _typed(_numbers_and_text)] = {}
    """Every threshold that the entry's rules use: numbers, text, and lists and mappings of them."""
    known: Names = []
    """Arms whose results may have been seen, such as a baseline. Each deciding comparison needs a new one."""

    @property
    def confirms(self) -> bool:
        return self.kind in ("hypothesis", "decision")


class Settle(Model):
    """How sure a look must be that the full experiment would give an entry's present outcome."""

    met: float = Field(default=0.975, ge=0.9, le=1)
    """For a decision, or an outcome with a criterion met."""
    missed: float = Field(default=0.9, ge=0.8, le=1)
    """For any other outcome."""


def _rising(looks: list[int]) -> None:
    if looks and looks[0] < FIRST_LOOK:
        raise Misfit(f"the first look needs {FIRST_LOOK} seeds or more, not {looks[0]}", 0)
    for place, (before, after) in enumerate(pairwise(looks), 1):
        if after <= before:
            raise Misfit(f"looks must rise, and {after} follows {before}", place)


def web_address(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.username:
        raise ValueError(f"{url!r} must start with http:// or https://, and hold no user name or password")
    return url


class StudyPlan(Units):
    title: Prose = ""
    """Shown in the report."""
    description: Prose = ""
    """Shown in the report. Say here what you already knew when you wrote the plan."""
    runner: str | None = Field(None, pattern=FUNCTION)
    """The function that makes one run, as `package.module:function`."""
    command: Command | None = None
    """In place of a `runner`: the command that makes one run, as a line or a list of arguments. No shell runs
    it. It may name `{arm}`, `{seed}` or `{item}`, `{out}`, `{scratch}`, and any setting or factor."""
    timeout_minutes: float | None = Field(None, gt=0)
    """A command that takes longer is stopped."""
    inputs: Paths = []
    """Data that runs read, kept out of git. The freeze stores its digests, and scoring needs no copy."""
    secrets: Paths = []
    """Files of keys or passwords. They are not digested and may change, so keep no setting in them."""
    artifacts: list[RunPath] = []
    """Files that each run leaves, such as a model. They are kept outside git, and the run stores digests."""
    frozen: Paths = []
    """The rules, every project module that they import, and data such as stimuli. Each is a file, a folder or
    a pattern, from the project's root. Only a search needs none."""
    code: Paths = []
    """Files, folders or patterns that must not change between the runs of a set."""
    unit: Name | None = None
    """What one run is of, such as `phrase`: its column in an import. By default `seed` or `item`."""
    settings: dict[str, Any] = {}
    """What the runner is given. An arm's settings replace these key by key, and a set's replace both."""
    grid: Grid = {}
    """Factors, each with levels that are all text or all numbers. Every arm runs in each combination. The
    runner gets the levels as settings, and rules see each factor as a key column."""
    search: Search | None = None
    """Tune each arm's `space`. Such a study has no rules, entries, looks or exclusions."""
    arms: dict[Name, Arm] = Field(min_length=1)
    """The conditions, by name. An arm with no seeds or items of its own has the study's."""
    outputs: dict[Slug, Table] = Field(min_length=1)
    """The tables that a run gives, by name."""
    sets: dict[Slug, SetPlan] = {}
    """Pilots and replications, by name."""
    rehearsal: Rehearsal | None = None
    """A trial with reduced settings, which is not committed. With no seeds, it has as many as the study, and
    far from those."""
    preview: Slug | None = None
    """A retrospective set for `pytest prereg/` to score, until the first confirmatory run is attempted."""
    exclusions: dict[Name, Exclusion] = {}
    """Rules that leave runs out, by name. An excluded run stays stored, and is named with the cause."""
    timestamp: Annotated[str, AfterValidator(web_address)] | None = None
    """The URL of an RFC 3161 authority, which dates each freeze and amendment."""
    hypotheses: dict[Name, Entry] = {}
    """The entries that get verdicts, by name. Only a search needs none."""
    looks: Annotated[list[int], _typed(_rising)] = []
    """The numbers of seeds at which an entry may settle early. They rise from 3 or more to the full size."""
    settle: Settle = Field(default_factory=Settle)
    """How sure a look must be that the full experiment would give an entry's present outcome."""

    # The rest are no keys: `filled` takes them from the record.
    origins: SkipJsonSchema[dict[str, str]] = Field({}, exclude=True)
    """By set: the digest that its drawn seeds derive from. A draft has none, and its seeds are stand-ins."""
    chosen: SkipJsonSchema[dict[str, Any]] = Field({}, exclude=True)
    """The `Choice` of each of its `decisions` that has been made."""
    stand_ins: SkipJsonSchema[dict[str, dict[str, Any]]] = Field({}, exclude=True)
    """By decision: the settings that a rehearsal takes until it has been made."""
    trials: SkipJsonSchema[Trials] = Field({}, exclude=True)
    candidates: SkipJsonSchema[dict[str, dict[str, Any]]] = Field({}, exclude=True)
    """The settings that each candidate of a gate was given, oldest first."""
    look: SkipJsonSchema[int | None] = Field(None, exclude=True)
    """If set, the confirmatory set has only so many seeds of each arm."""

    @model_validator(mode="before")
    @classmethod
    def _spell_out(cls, written: Any) -> Any:
        if not isinstance(written, dict):
            return written
        # A freeze holds only what was written, and these thresholds must not follow a later default.
        if written.get("looks") and isinstance(given := written.get("settle", {}), dict):
            written = written | {"settle": Settle().model_dump() | given}
        # A trial is one more factor of the grid.
        match written.get("search"), written.get("grid", {}):
            case {"trials": int(number)}, dict(grid) if 0 < number <= MAX_RUNS:
                if grid.get(TRIAL, levels := list(range(number))) != levels:
                    raise ValueError(f"a search has a factor `{TRIAL}` of its own. Rename the one in `grid`")
                written = written | {"grid": grid | {TRIAL: levels}}
        return written

    def filled(self, **facts: Any) -> Self:
        """The plan with some of what it leaves open: `origins`, `chosen` and the like."""
        given = {name: fact for name, fact in facts.items() if fact}
        return self.model_copy(update=given) if given else self

    def at_look(self, size: int) -> Self:
        return self.filled(look=size)

    @property
    def decisions(self) -> list[str]:
        """Those of other studies that its arms take settings from, each as STUDY.ENTRY or STUDY.ARM."""
        return sorted({arm.settings_from for arm in self.arms.values() if arm.settings_from})

    @property
    def candidate_arm(self) -> str | None:
        """A study that has one is a gate."""
        return next((name for name, arm in self.arms.items() if arm.candidate), None)

    @property
    def _set_units(self) -> list[Units]:
        return [part for spec in self.sets.values() for part in (spec, *spec.arms.values())]

    @property
    def draws(self) -> bool:
        """Whether any of its seeds are drawn."""
        return any(part.draw for part in (self, *self.arms.values(), *self._set_units))

    @property
    def seeded(self) -> bool:
        return bool(self.seeds or self.draw) or any(arm.seeds or arm.draw for arm in self.arms.values())

    @property
    def makes_its_runs(self) -> bool:
        """Whether `prereg run` can make them."""
        return bool(self.runner or self.command or any(arm.command for arm in self.arms.values()))

    @property
    def readers(self) -> set[str]:
        """The files of the functions that read its commands' outputs."""
        return {file_of(table.read.with_) for table in self.outputs.values() if table.read.with_}

    @property
    def unit_name(self) -> str:
        return self.unit or ("seed" if self.seeded else "item")

    @property
    def divergence_rule(self) -> str | None:
        """What makes a run that diverges a finished one, which is then left out."""
        if self.search:
            return "search"
        return min((name for name, rule in self.exclusions.items() if rule.diverged), default=None)

    def tables_with(self, column: str, table: str | None) -> list[str]:
        """The tables that have a value column, of all or of the one that is named."""
        return [name for name, one in self.outputs.items() if column in one.values and table in (None, name)]

    def name_of(self, arm: str, unit: Unit, levels: Levels = ()) -> str:
        return " ".join([arm, *(f"{factor}={level}" for factor, level in levels), self.unit_name, repr(unit)])

    def standing_of(self, run_set: str) -> str:
        if run_set in (CONFIRMATORY, REHEARSAL):
            return run_set
        if run_set in self.candidates:
            return CONFIRMATORY
        return self.sets[run_set].standing if run_set in self.sets else RETROSPECTIVE

    def _set(self, run_set: str) -> Rehearsal | None:
        return self.rehearsal if run_set == REHEARSAL else self.sets.get(run_set)

    @property
    def registered_sets(self) -> list[str]:
        return [name for name in (CONFIRMATORY, *self.sets) if self.standing_of(name) in REGISTERED]

    def units_of(self, run_set: str) -> dict[str, tuple[Unit, ...]]:
        """The units that the plan gives a set, by arm. Empty for a set that takes them from an import."""
        if run_set in self.candidates:
            return self.units_of(CONFIRMATORY)
        spec = self._set(run_set)
        if spec and spec.arms:
            shared = self._units(spec, run_set)
            return {name: self._units(arm, run_set) or shared for name, arm in spec.arms.items()}
        if spec and spec.units:
            return dict.fromkeys(self.arms, self._units(spec, run_set))
        if run_set == CONFIRMATORY:
            shared, arms = self._units(self, run_set), self.arms.items()
            return {name: (self._units(arm, run_set) or shared)[: self.look] for name, arm in arms}
        if spec and run_set == REHEARSAL and self.seeded:
            return self._rehearsal_seeds()
        return {}

    def _units(self, part: Units, run_set: str) -> tuple[Unit, ...]:
        return drawn_seeds(self.origins.get(run_set, ""), run_set, part.draw) if part.draw else part.units

    def _rehearsal_seeds(self) -> dict[str, tuple[Unit, ...]]:
        """Seeds far past the registered ones and any that may be added, so as to show nothing of them."""
        registered = {name: list(map(int, arm.units or self.units)) for name, arm in self.arms.items()}
        seeds = [seed for arm_seeds in registered.values() for seed in arm_seeds]
        others = [seed for part in self._set_units for seed in part.seeds]
        shift = max(seeds + others) + MAX_SEEDS - min(seeds)
        return {arm: tuple(sorted(seed + shift for seed in registered[arm])) for arm in registered}

    def grid_of(self, run_set: str) -> dict[str, list[Level]]:
        spec = self._set(run_set)
        return self.grid | spec.grid if spec else self.grid

    def keys_of(self, run_set: str) -> list[Key]:
        """The runs that the plan gives a set."""
        grid, units = combinations(self.grid_of(run_set)), self.units_of(run_set)
        return [Key(arm, unit, levels) for arm in units for levels in grid for unit in units[arm]]

    def arms_run_in(self, run_set: str) -> list[str]:
        """A candidate's set holds the runs of that arm alone, and the confirmatory set the others'."""
        if self.standing_of(run_set) != CONFIRMATORY:
            return list(self.arms)
        return [name for name, arm in self.arms.items() if bool(arm.candidate) == (run_set != CONFIRMATORY)]

    def keys_run_in(self, run_set: str) -> list[Key]:
        """Those of a set's runs that are made for it, in the order that `--index` counts."""
        arms = set(self.arms_run_in(run_set))
        return [key for key in self.keys_of(run_set) if key.arm in arms]

    def settings_of(self, run_set: str, arm: str, levels: Levels = ()) -> dict[str, Any]:
        """A run's settings. With no `levels` they are the arm's, and say how each one varies that does."""
        spec, at = self._set(run_set), dict(levels)
        own = self._taken_by(run_set, arm, at) | self.arms[arm].settings | self._tried_by(arm, at)
        return self.settings | own | self._given_to(run_set, arm, own) | (spec.settings if spec else {}) | at

    def _taken_by(self, run_set: str, arm: str, at: dict[str, Level]) -> dict[str, Any]:
        source = self.arms[arm].settings_from or ""
        if not (choice := self.chosen.get(source)):
            return self.stand_ins.get(source, {}) if run_set == REHEARSAL else {}
        if "per" not in choice:
            return choice["settings"]
        factor, by_level = choice["per"], choice["by_level"]
        if factor not in at:
            names = next(iter(by_level.values()))
            varying = {name: {level: by_level[level][name] for level in by_level} for name in names}
            return varying | choice["settings"]
        if (level := level_text(at[factor])) not in by_level:
            raise PreregError(f"{source} had chosen nothing for {factor}={level} when these runs began.")
        return by_level[level] | choice["settings"]

    def _given_to(self, run_set: str, arm: str, own: dict[str, Any]) -> dict[str, Any]:
        """A candidate's settings. In a pilot or a rehearsal, those that the plan has stand in for them."""
        if not (opened := self.arms[arm].candidate):
            return {}
        others = (other.settings for other in self.arms.values())
        given = ChainMap(self.candidates.get(run_set, {}), own, self.settings, *others)
        return {name: given.get(name) for name in opened}

    def _tried_by(self, arm: str, at: dict[str, Level]) -> dict[str, Any]:
        if not (space := self.arms[arm].space):
            return {}
        if TRIAL in at and arm in self.trials:
            return self.trials[arm][int(at[TRIAL])]
        return {name: span.written for name, span in space.items()}


class Plan(Model):
    """The studies of a project that uses pytest-prereg."""

    format: Literal[1] = 1
    """The version of this file's format."""
    studies: dict[Slug, StudyPlan]
    """The studies, by name. Once all have been retired, it may be `{}`."""
