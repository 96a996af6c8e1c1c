"""The shape of hypotheses.yaml."""

from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationInfo,
)

Unit = int | str
Key = tuple[str, Unit]
"""Which run: its arm and its unit."""
CONFIRMATORY, REPLICATION, RETROSPECTIVE, REHEARSAL = (
    "confirmatory",
    "replication",
    "retrospective",
    "rehearsal",
)
REGISTERED = (CONFIRMATORY, REPLICATION)
MAX_RUNS = 100_000
"""In one set."""
MAX_SEEDS = 1_000_000
"""In all the ranges of a plan, which aliases can multiply."""

SLUG = r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$"
Slug = Annotated[str, StringConstraints(pattern=SLUG)]
"""A name that is also a file's or a folder's."""
Name = Annotated[str, StringConstraints(pattern=r"^\S([^\n\t]{0,198}\S)?$")]
Prose = Annotated[str, AfterValidator(lambda text: " ".join(text.split())), Field(pattern=r"\S")]
"""Text in which line breaks and indentation are only layout."""


class Model(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", frozen=True, defer_build=True)


class SeedRange(Model):
    first: int
    last: int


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


Seeds = Annotated[list[int], BeforeValidator(_spelt_out, json_schema_input_type=list[int] | SeedRange)]


class Units(Model):
    seeds: Seeds = Field([], description="One run for each seed: a list, or {first: 0, last: 99}.")
    items: list[Name] = Field([], description="In a study with no seeds: one run for each item.")

    @property
    def units(self) -> tuple[Unit, ...]:
        return tuple(sorted(self.seeds) or sorted(self.items))


class Arm(Units):
    description: Prose = ""
    settings: dict[str, Any] = Field({}, description="Laid over the study's settings.")


class Table(Model):
    description: Prose = ""
    keys: dict[Name, Literal["text", "number"]] = Field(
        {}, description="The columns that tell a run's rows apart. With none, a run has one row."
    )
    values: list[Name] = Field(min_length=1, description="The measured columns. They hold numbers.")
    arms: list[Name] = Field([], description="The arms that have this table, if not all.")
    only: dict[Name, list[Name]] = Field({}, description="Value columns that only some arms have.")
    infinite: list[Name] = Field([], description="Value columns in which +inf is legal.")

    def values_of(self, arm: str) -> list[str]:
        """The value columns that an arm has: none, if it lacks the table."""
        if self.arms and arm not in self.arms:
            return []
        return [column for column in self.values if arm in self.only.get(column, [arm])]


class Rehearsal(Units):
    arms: dict[Name, Units] = Field({}, description="The arms to run, if not all, each with its own units.")
    settings: dict[str, Any] = Field({}, description="Laid over each arm's settings.")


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


class Entry(Model):
    kind: Literal["hypothesis", "decision", "exploratory", "post-hoc"]
    claim: Prose
    notes: Prose = ""
    options: list[Name] = Field([], description="For a decision: what it may choose.")
    params: dict[str, Any] = Field({}, description="Every threshold that the entry's rules use.")

    @property
    def confirms(self) -> bool:
        return self.kind in ("hypothesis", "decision")


class StudyPlan(Model):
    title: Prose = ""
    description: Prose = ""
    runner: str | None = Field(None, pattern=r"^\w+(\.\w+)*:\w+$", description="package.module:function")
    frozen: list[str] = Field(min_length=1, description="The rules, their helpers, and data such as stimuli.")
    unit: Name | None = Field(None, description="What one run is of. By default 'seed', or 'item'.")
    settings: dict[str, Any] = Field({}, description="What the runner is given for every arm.")
    arms: dict[Name, Arm] = Field(min_length=1)
    outputs: dict[Slug, Table] = Field(min_length=1)
    sets: dict[Slug, SetPlan] = Field({}, description="Pilots and replications.")
    rehearsal: Rehearsal | None = None
    preview: Slug | None = Field(None, description="A retrospective set to score until there are real runs.")
    exclusions: dict[Name, Exclusion] = {}
    hypotheses: dict[Name, Entry] = Field(min_length=1)

    @property
    def seeded(self) -> bool:
        return any(arm.seeds for arm in self.arms.values())

    @property
    def unit_name(self) -> str:
        return self.unit or ("seed" if self.seeded else "item")

    @property
    def divergence_rule(self) -> str | None:
        return min((name for name, rule in self.exclusions.items() if rule.diverged), default=None)

    def name_of(self, arm: str, unit: Unit) -> str:
        return f"{arm} {self.unit_name} {unit!r}"

    def standing_of(self, run_set: str) -> str:
        if run_set in (CONFIRMATORY, REHEARSAL):
            return run_set
        return self.sets[run_set].standing if run_set in self.sets else RETROSPECTIVE

    def _set(self, run_set: str) -> Rehearsal | None:
        return self.rehearsal if run_set == REHEARSAL else self.sets.get(run_set)

    def units_of(self, run_set: str) -> dict[str, tuple[Unit, ...]]:
        """The runs that the plan gives a set, by arm. Empty for a set that takes them from an import."""
        spec = self._set(run_set)
        if spec and spec.arms:
            return {arm: own.units or spec.units for arm, own in spec.arms.items()}
        if spec and spec.units:
            return dict.fromkeys(self.arms, spec.units)
        if run_set == CONFIRMATORY:
            return {name: arm.units for name, arm in self.arms.items()}
        if spec and run_set == REHEARSAL and self.seeded:
            # Far past the registered seeds, and any that may yet be added, so as to show nothing of them.
            seeds = [seed for arm in self.arms.values() for seed in arm.seeds]
            others = [
                seed for own in self.sets.values() for u in (own, *own.arms.values()) for seed in u.seeds
            ]
            shift = max(seeds + others) + MAX_SEEDS - min(seeds)
            return {name: tuple(sorted(s + shift for s in arm.seeds)) for name, arm in self.arms.items()}
        return {}

    def keys_of(self, run_set: str) -> list[Key]:
        return [(arm, unit) for arm, units in self.units_of(run_set).items() for unit in units]

    def settings_of(self, run_set: str, arm: str) -> dict[str, Any]:
        spec = self._set(run_set)
        return self.settings | self.arms[arm].settings | (spec.settings if spec else {})


class Plan(Model):
    """The studies of a project that uses pytest-prereg."""

    format: Literal[1] = Field(1, description="The version of this file's format.")
    studies: dict[Slug, StudyPlan] = Field(min_length=1)
