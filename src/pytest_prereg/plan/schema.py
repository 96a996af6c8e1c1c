"""The shape of hypotheses.yaml."""

import math
import re
from collections import ChainMap
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Annotated, Any, Literal, NamedTuple, NotRequired, Self, TypedDict
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    PrivateAttr,
    StringConstraints,
    Tag,
    ValidationInfo,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema

from ..errors import PreregError, suggest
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


CONFIRMATORY, REPLICATION, RETROSPECTIVE, REHEARSAL = (
    "confirmatory",
    "replication",
    "retrospective",
    "rehearsal",
)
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

SLUG = r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$"
Slug = Annotated[str, StringConstraints(pattern=SLUG)]
"""A name that is also a file's or a folder's."""
Name = Annotated[str, StringConstraints(pattern=r"^\S([^\n\t]{0,198}\S)?$")]
Prose = Annotated[str, AfterValidator(lambda text: " ".join(text.split())), Field(pattern=r"\S")]
"""Text in which line breaks and indentation are only layout."""
FUNCTION = r"^\w+(\.\w+)*:\w+$"


def file_of(function: str) -> str:
    """The project's file that holds `package.module:function`."""
    return function.partition(":")[0].replace(".", "/") + ".py"


class Model(BaseModel):
    model_config = ConfigDict(
        strict=True, extra="forbid", frozen=True, defer_build=True, serialize_by_alias=True
    )


class SeedRange(Model):
    first: int
    last: int


class SeedDraw(Model):
    draw: int = Field(ge=1, le=MAX_RUNS, description="How many seeds to derive from the freeze.")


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


Seeds = Annotated[
    list[int], BeforeValidator(_spelt_out, json_schema_input_type=list[int] | SeedRange | SeedDraw)
]


class ItemFile(Model):
    file: str = Field(description="A frozen text file with one item on each line.")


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


Items = Annotated[list[Name], BeforeValidator(_read_from_file, json_schema_input_type=list[Name] | ItemFile)]


def _of_one_kind(levels: list[Any]) -> list[Any]:
    kinds = {type(level) for level in levels}
    if not levels or not (kinds == {str} or kinds <= {int, float}):
        raise ValueError("needs one level or more, which are all text or all numbers. Quote true and false")
    return levels


Grid = dict[Name, Annotated[list[Any], AfterValidator(_of_one_kind)]]


class Units(Model):
    seeds: Seeds = Field([], description="One run for each seed: a list, {first: 0, last: 99} or {draw: 5}.")
    items: Items = Field([], description="With no seeds, one run for each item: a list, or {file: PATH}.")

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


Command = Annotated[str | list[str], BeforeValidator(_one_command)]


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

    between: Ends | None = Field(None, description="Any number from the first to the second.")
    log: Ends | None = Field(None, description="The same, spread evenly on a log scale.")
    whole: Annotated[list[int], BeforeValidator(_two_ends)] | None = Field(
        None, description="A whole number from the first to the second."
    )
    one_of: list[Any] | None = Field(None, description="One of these values.")

    @model_validator(mode="after")
    def _can_be_drawn_from(self) -> Self:
        if len(self.written) != 1:
            raise ValueError("needs exactly one of `between`, `log`, `whole` and `one_of`")
        if self.log and self.log[0] <= 0:
            raise ValueError(
                f"a log scale cannot reach zero or go below it, and this starts at {self.log[0]}"
            )
        if self.one_of is not None and len(set(map(repr, self.one_of))) < max(2, len(self.one_of)):
            raise ValueError("`one_of` needs two values or more, each given once")
        return self

    @property
    def written(self) -> dict[str, list[Any]]:
        return {name: values for name, values in self if values is not None}


class Search(Model):
    trials: int = Field(ge=2, le=MAX_RUNS, description="How many settings to try for each arm.")
    highest: Name | None = Field(None, description="The best trial has the highest mean of this column.")
    lowest: Name | None = Field(None, description="The best trial has the lowest mean of this column.")
    per: Name | None = Field(None, description="A factor, each of whose levels gets a best trial of its own.")
    table: Slug | None = None
    where: dict[Name, str | float] = Field({}, description="Key values that select the rows to average.")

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
    command: Command | None = Field(None, description="In place of the study's command or runner.")
    settings_from: Name | None = Field(
        None, description="Take the settings that a decision (STUDY.ENTRY) or a search (STUDY.ARM) chooses."
    )
    candidate: list[Name] = Field(
        [], description="The settings that `prereg run --candidate` gives this arm."
    )
    space: dict[Name, Range] = Field({}, description="In a search: the settings to tune, and their ranges.")
    settings: dict[str, Any] = Field({}, description="Laid over the study's settings.")


Cell = str | int | float | bool


class Reading(Model):
    """How to read a command's file. Each key is like the option of `prereg import` with that name."""

    encoding: str | None = None
    decimal: Literal["point", "comma"] | None = None
    where: dict[str, Cell] = Field({}, description="Keep only the rows that have these cells.")
    without: dict[str, Cell] = Field({}, description="Leave out the rows that have these cells.")
    long: list[str] = Field([], max_length=2, description="The column of names, and that of values.")
    wide: dict[str, str] = Field(
        {}, description="The key column that the headers give, and the value column."
    )
    drop_empty: bool = False
    records: str | None = Field(None, description="The nested JSON list that holds the rows.")
    words: dict[str, float | Literal["inf", "-inf"]] = Field({}, description="Texts that stand for numbers.")
    finished: list[str] = Field([], description="Further states that count as finished.")
    with_: str | None = Field(
        None,
        alias="with",
        pattern=FUNCTION,
        description="A frozen module:function, from a path to a DataFrame.",
    )


def _a_kind(kind: Any) -> Any:
    if isinstance(kind, str):
        if kind not in KINDS:
            raise ValueError(f"{kind!r} is no kind of column. {suggest(kind, KINDS)}".removesuffix("."))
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
    from_: str | None = Field(
        None, alias="from", description="The file that a command writes this table to: a path or a pattern."
    )
    columns: dict[Name, str] = Field({}, description="The file's name for a column, where it has another.")
    read: Reading = Field(default_factory=Reading.model_construct)
    keys: dict[Name, Literal["text", "number"]] = Field(
        {}, description="The columns that tell a run's rows apart. With none, a run has one row."
    )
    values: Values = Field(description="The measured columns, each with its kind, or only their names.")
    rows: int | None = Field(None, ge=1, description="How many rows each registered run has.")
    missing: dict[Name, int | float] = Field({}, description="By column: the value of a row that has none.")
    arms: list[Name] = Field([], description="The arms that have this table, if not all.")
    only: dict[Name, list[Name]] = Field({}, description="Value columns that only some arms have.")
    infinite: list[Name] = Field([], description="Value columns in which +inf is legal.")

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
    arms: dict[Name, Units] = Field({}, description="The arms to run, if not all, each with its own units.")
    settings: dict[str, Any] = Field({}, description="Laid over each arm's settings.")
    grid: Grid = Field({}, description="Other levels for some of the study's factors.")


class SetPlan(Rehearsal):
    standing: Literal["replication", "retrospective"]
    description: Prose = ""


class Exclusion(Model):
    reason: Prose
    diverged: bool = Field(
        False, description="Leave out a run that raised Failed, or holds a NaN or infinity."
    )
    column: Name | None = None
    table: Slug | None = None
    where: dict[Name, str | float] = Field({}, description="Key values that select the rows to average.")
    above: float | None = Field(None, description="Leave out a run whose value is above this.")
    below: float | None = Field(None, description="Leave out a run whose value is below this.")
    at_most: int | float | None = Field(
        None, ge=0, description="How much of an arm it may take: a number of runs, or a share below 1."
    )

    def allowance(self, runs: int) -> float:
        """How many of an arm's runs it may leave out, if the entries that read the arm are to confirm."""
        if self.at_most is None:
            return max(1, runs / 5)
        return self.at_most if self.at_most >= 1 else round(self.at_most * runs, 9)


class Entry(Model):
    kind: Literal["hypothesis", "decision", "exploratory", "post-hoc"]
    claim: Prose
    notes: Prose = ""
    options: list[Name] = Field([], description="For a decision: what it may choose.")
    params: dict[str, Any] = Field({}, description="Every threshold that the entry's rules use.")
    known: list[Name] = Field([], description="Arms whose results may have been seen, such as a baseline.")

    @property
    def confirms(self) -> bool:
        return self.kind in ("hypothesis", "decision")


class Settle(Model):
    """How sure a look must be that the full experiment would give an entry's present outcome."""

    met: float = Field(
        default=0.975, ge=0.9, le=1, description="For a decision, or an outcome with a criterion met."
    )
    missed: float = Field(default=0.9, ge=0.8, le=1, description="For any other outcome.")


def web_address(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.username:
        raise ValueError(f"{url!r} must start with http:// or https://, and hold no user name or password")
    return url


class StudyPlan(Units):
    title: Prose = ""
    description: Prose = ""
    runner: str | None = Field(None, pattern=FUNCTION, description="package.module:function")
    command: Command | None = Field(None, description="Makes one run. It may name {arm}, {seed} and {out}.")
    timeout_minutes: float | None = Field(None, gt=0, description="A command that takes longer is stopped.")
    inputs: list[str] = Field([], description="Data that runs read, and of which a reviewer needs no copy.")
    secrets: list[str] = Field([], description="Files of keys or passwords, which bear on no result.")
    artifacts: list[str] = Field([], description="Files of each run that are kept outside git.")
    frozen: list[str] = Field([], description="The rules, their helpers, and data such as stimuli.")
    code: list[str] = Field([], description="Files that must not change between the runs of a set.")
    unit: Name | None = Field(None, description="What one run is of. By default 'seed', or 'item'.")
    settings: dict[str, Any] = Field({}, description="What the runner is given for every arm.")
    grid: Grid = Field({}, description="Factors and their levels. Each arm runs in every combination.")
    search: Search | None = Field(None, description="Tune each arm's `space`. It needs no rules or entries.")
    arms: dict[Name, Arm] = Field(min_length=1)
    outputs: dict[Slug, Table] = Field(min_length=1)
    sets: dict[Slug, SetPlan] = Field({}, description="Pilots and replications.")
    rehearsal: Rehearsal | None = None
    preview: Slug | None = Field(None, description="A retrospective set to score until there are real runs.")
    exclusions: dict[Name, Exclusion] = {}
    timestamp: Annotated[str, AfterValidator(web_address)] | None = Field(
        None, description="The URL of an RFC 3161 authority, which dates each freeze and amendment."
    )
    hypotheses: dict[Name, Entry] = {}
    looks: list[int] = Field([], description="The seeds for each arm at which an entry may settle early.")
    settle: Settle = Field(default_factory=Settle)
    _origins: dict[str, str] = PrivateAttr({})
    _chosen: dict[str, Choice] = PrivateAttr({})
    _trials: Trials = PrivateAttr({})
    _stand_ins: dict[str, dict[str, Any]] = PrivateAttr({})
    _candidates: dict[str, dict[str, Any]] = PrivateAttr({})
    _look: int | None = PrivateAttr(None)

    @model_validator(mode="before")
    @classmethod
    def _spell_out_settle(cls, written: Any) -> Any:
        """A freeze holds only what was written, and these thresholds must not follow a later default."""
        if (
            isinstance(written, dict)
            and written.get("looks")
            and isinstance(given := written.get("settle", {}), dict)
        ):
            return written | {"settle": Settle().model_dump() | given}
        return written

    @model_validator(mode="before")
    @classmethod
    def _spell_out_trials(cls, written: Any) -> Any:
        """A trial is one more factor of the grid."""
        search = written.get("search") if isinstance(written, dict) else None
        if not isinstance(search, dict) or not isinstance(grid := written.get("grid", {}), dict):
            return written
        if type(number := search.get("trials")) is not int or not 0 < number <= MAX_RUNS:
            return written
        if grid.get(TRIAL, levels := list(range(number))) != levels:
            raise ValueError(f"a search has a factor `{TRIAL}` of its own. Rename the one in `grid`")
        return written | {"grid": grid | {TRIAL: levels}}

    def at_look(self, size: int) -> Self:
        """The plan with only the first `size` seeds of each arm in its confirmatory set."""
        plan = self.model_copy()
        plan._look = size
        return plan

    @property
    def decisions(self) -> list[str]:
        """Those of other studies that its arms take settings from, each as STUDY.ENTRY or STUDY.ARM."""
        return sorted({arm.settings_from for arm in self.arms.values() if arm.settings_from})

    @property
    def chosen(self) -> dict[str, Choice]:
        """What each of those decisions chose, if it has been made."""
        return self._chosen

    def with_chosen(self, chosen: dict[str, Choice]) -> Self:
        if not chosen:
            return self
        plan = self.model_copy()
        plan._chosen = chosen
        return plan

    @property
    def stand_ins(self) -> dict[str, dict[str, Any]]:
        """By decision: the settings that a rehearsal takes until it has been made."""
        return self._stand_ins

    def with_stand_ins(self, stand_ins: dict[str, dict[str, Any]]) -> Self:
        if not stand_ins:
            return self
        plan = self.model_copy()
        plan._stand_ins = stand_ins
        return plan

    @property
    def trials(self) -> Trials:
        return self._trials

    def with_trials(self, trials: Trials) -> Self:
        if not trials:
            return self
        plan = self.model_copy()
        plan._trials = trials
        return plan

    @property
    def candidate_arm(self) -> str | None:
        """A study that has one is a gate."""
        return next((name for name, arm in self.arms.items() if arm.candidate), None)

    @property
    def candidates(self) -> dict[str, dict[str, Any]]:
        """The settings that each candidate of a gate was given, oldest first."""
        return self._candidates

    def with_candidates(self, candidates: dict[str, dict[str, Any]]) -> Self:
        if not candidates:
            return self
        plan = self.model_copy()
        plan._candidates = candidates
        return plan

    @property
    def origins(self) -> dict[str, str]:
        """By set: the digest that its drawn seeds derive from.

        A draft has none, and its seeds are stand-ins.
        """
        return self._origins

    def with_origins(self, origins: dict[str, str]) -> Self:
        if not origins:
            return self
        plan = self.model_copy()
        plan._origins = origins
        return plan

    @property
    def draws(self) -> bool:
        """Whether any of its seeds are drawn."""
        parts = [self, *self.arms.values()]
        parts += [part for spec in self.sets.values() for part in (spec, *spec.arms.values())]
        return any(part.draw for part in parts)

    @property
    def seeded(self) -> bool:
        return any(part.seeds or part.draw for part in (self, *self.arms.values()))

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
        return [
            name for name, spec in self.outputs.items() if column in spec.values and table in (None, name)
        ]

    def name_of(self, arm: str, unit: Unit, levels: Levels = ()) -> str:
        return " ".join([arm, *(f"{factor}={level}" for factor, level in levels), self.unit_name, repr(unit)])

    def standing_of(self, run_set: str) -> str:
        if run_set in (CONFIRMATORY, REHEARSAL):
            return run_set
        if run_set in self._candidates:
            return CONFIRMATORY
        return self.sets[run_set].standing if run_set in self.sets else RETROSPECTIVE

    def _set(self, run_set: str) -> Rehearsal | None:
        return self.rehearsal if run_set == REHEARSAL else self.sets.get(run_set)

    @property
    def registered_sets(self) -> list[str]:
        return [name for name in (CONFIRMATORY, *self.sets) if self.standing_of(name) in REGISTERED]

    def units_of(self, run_set: str) -> dict[str, tuple[Unit, ...]]:
        """The units that the plan gives a set, by arm. Empty for a set that takes them from an import."""
        if run_set in self._candidates:
            return self.units_of(CONFIRMATORY)
        spec = self._set(run_set)
        if spec and spec.arms:
            shared = self._units(spec, run_set)
            return {name: self._units(arm, run_set) or shared for name, arm in spec.arms.items()}
        if spec and spec.units:
            return dict.fromkeys(self.arms, self._units(spec, run_set))
        if run_set == CONFIRMATORY:
            shared = self._units(self, run_set)
            return {
                name: (self._units(arm, run_set) or shared)[: self._look] for name, arm in self.arms.items()
            }
        if spec and run_set == REHEARSAL and self.seeded:
            return self._rehearsal_seeds()
        return {}

    def _units(self, part: Units, run_set: str) -> tuple[Unit, ...]:
        return drawn_seeds(self._origins.get(run_set, ""), run_set, part.draw) if part.draw else part.units

    def _rehearsal_seeds(self) -> dict[str, tuple[Unit, ...]]:
        """Seeds far past the registered ones and any that may be added, so as to show nothing of them."""
        registered = {name: list(map(int, arm.units or self.units)) for name, arm in self.arms.items()}
        seeds = [seed for arm_seeds in registered.values() for seed in arm_seeds]
        others = [
            seed for spec in self.sets.values() for part in (spec, *spec.arms.values()) for seed in part.seeds
        ]
        shift = max(seeds + others) + MAX_SEEDS - min(seeds)
        return {arm: tuple(sorted(seed + shift for seed in registered[arm])) for arm in registered}

    def grid_of(self, run_set: str) -> dict[str, list[Level]]:
        spec = self._set(run_set)
        return self.grid | spec.grid if spec else self.grid

    def keys_of(self, run_set: str) -> list[Key]:
        """The runs that the plan gives a set."""
        every_combination = combinations(self.grid_of(run_set))
        return [
            Key(arm, unit, levels)
            for arm, units in self.units_of(run_set).items()
            for levels in every_combination
            for unit in units
        ]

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
        if not (choice := self._chosen.get(source)):
            return self._stand_ins.get(source, {}) if run_set == REHEARSAL else {}
        if "per" not in choice:
            return choice["settings"]
        factor, by_level = choice["per"], choice["by_level"]
        if factor not in at:
            names = next(iter(by_level.values()))
            varying = {name: {level: by_level[level][name] for level in by_level} for name in names}
            return varying | choice["settings"]
        if (level := level_text(at[factor])) not in by_level:
            raise PreregError(
                f"{source} had chosen nothing for {factor}={level} when this study's runs began."
            )
        return by_level[level] | choice["settings"]

    def _given_to(self, run_set: str, arm: str, own: dict[str, Any]) -> dict[str, Any]:
        """A candidate's settings. In a pilot or a rehearsal, those that the plan has stand in for them."""
        if not (opened := self.arms[arm].candidate):
            return {}
        others = (other.settings for other in self.arms.values())
        given = ChainMap(self._candidates.get(run_set, {}), own, self.settings, *others)
        return {name: given.get(name) for name in opened}

    def _tried_by(self, arm: str, at: dict[str, Level]) -> dict[str, Any]:
        if not (space := self.arms[arm].space):
            return {}
        if TRIAL in at and arm in self._trials:
            return self._trials[arm][int(at[TRIAL])]
        return {name: span.written for name, span in space.items()}


class Plan(Model):
    """The studies of a project that uses pytest-prereg."""

    format: Literal[1] = Field(1, description="The version of this file's format.")
    studies: dict[Slug, StudyPlan] = Field(description="Once all have been retired, it may be {}.")
