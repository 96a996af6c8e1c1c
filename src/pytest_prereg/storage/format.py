"""The stored documents, as types. docs/reference/formats.md describes them for readers.

A key that is not required is one that an earlier format lacks, or that is left out when it says nothing.
"""

from typing import Any, Literal, NotRequired, TypedDict

from ..plan.schema import Choice, Level, Trials, Unit

FORMAT = 3
"""The version of the documents that this release writes. It reads every earlier one."""

Code = dict[str, str]
"""The digest of each project file behind a run, by its path from the project's root."""


class TableSummary(TypedDict):
    digest: str
    rows: int
    columns: list[str]
    not_finite: NotRequired[dict[str, list[str]]]
    unscored: NotRequired[int]
    """How many of its rows have keys and no value at all."""
    quoted: NotRequired[bool]
    """Whether texts that a spreadsheet would take for formulas stand behind an apostrophe."""
    file_type: NotRequired[Literal["parquet"]]
    csv_digest: NotRequired[str]
    """For a table that is not stored as CSV: the digest that it would have as CSV."""
    levels: NotRequired[dict[str, list[str]]]
    """For each text key of an .npy file: its levels, whose places the file holds."""


class Stamp(TypedDict):
    """Where a run comes from. What is not known, as of an imported run, is None."""

    study: str
    set: str
    standing: str
    plan: str | None
    ledger: str | None
    runner: str | None
    """One digest for the runner's module and all that it imports by name."""
    settings: dict[str, Any] | None
    """The arm's. The run's `levels` were laid over them."""
    device: str | None
    versions: dict[str, str] | None
    started: NotRequired[str]
    code: NotRequired[Code]
    listings: NotRequired[list[str]]
    """The listing of the project's files and then, if `code` lacks room for all that it read, of the rest."""
    function: NotRequired[str]
    """The name of the plan's runner within its module."""
    reads_arm: NotRequired[bool]
    """False if the runner cannot have acted on the name of the arm."""
    commit: NotRequired[str]
    clean: NotRequired[bool]
    chosen: NotRequired[dict[str, Choice]]
    """By STUDY.ENTRY or STUDY.ARM: the decisions and searches that the study's arms take settings from."""
    artifacts: NotRequired[dict[str, str]]
    """The SHA-256 of each file kept outside git, by its path from the project's root."""


class Manifest(Stamp):
    """run.json"""

    format: int
    arm: str
    unit: Unit
    levels: NotRequired[dict[str, Level]]
    stored: str
    error: str | None
    """The kind of failure. Before format 3, its message."""
    in_place_of: NotRequired[str]
    """In an anonymous bundle: the id of the failed attempt that this is, less its message."""
    given_up: NotRequired[bool]
    tables: dict[str, TableSummary]


class ListingDocument(TypedDict):
    """files-ID.json"""

    format: int
    base: str | None
    files: dict[str, Any]
    """A digest by name. With a `base`, only what differs from that listing, and None for what is gone."""


class ImportManifest(TypedDict):
    """import.json"""

    format: int
    study: str
    set: str
    runs: list[str]
    files: dict[str, str]
    options: NotRequired[dict[str, Any]]
    notes: NotRequired[list[str]]


class SeenRun(TypedDict):
    id: str
    unit: Unit
    levels: dict[str, Level]
    result: str
    """One digest for all its tables."""
    columns: NotRequired[list[str]]
    """A short digest of each column of its small tables, whatever the column is called."""


class Launch(TypedDict):
    """Runs of one arm that began, so that their results may have been seen."""

    study: str
    set: str
    standing: str
    ledger: str | None
    arm: str
    units: list[Unit]
    grid: dict[str, list[Level]]
    settings: dict[str, Any] | None
    runner: str | None
    code: Code
    function: str | None
    reads_arm: bool
    started: str
    finished: list[SeenRun]
    chosen: NotRequired[dict[str, Choice]]
    where: NotRequired[str]
    """For runs that the project does not hold: the place where they were found."""


class LaunchRecord(TypedDict):
    """begun-ID.json"""

    format: int
    begun: Launch
    elsewhere: list[Launch]


class RecordedEntry(TypedDict):
    """An entry's outcome, as `--prereg-json` gives it."""

    verdict: str
    criteria: list[dict[str, Any]]
    decision: NotRequired[str]
    reason: NotRequired[str]
    found: NotRequired[dict[str, list[str]]]
    arms: list[str]
    firmness: dict[str, Any]


class FalsePass(TypedDict):
    """How often an entry is clearly met where its claim is just false."""

    rate: float | None
    """The highest among its criteria. None if none could be measured."""
    unsound: bool
    """Whether it is over 0.05 beyond doubt."""
    criterion: str
    experiments: NotRequired[int]
    exchanged: NotRequired[bool]
    """Whether they were real runs with the arms exchanged, and not made-up numbers."""
    unmeasured: NotRequired[dict[str, str]]
    """By criterion: why it has no rate."""


EventKind = Literal["freeze", "amend", "record", "retract", "retire", "look"]


class EventBody(TypedDict):
    format: int
    kind: EventKind
    study: str
    number: int
    parents: list[str]
    time: str
    harness: str


class VersionBody(EventBody):
    """A freeze, and the part of an amendment that is like one."""

    digest: str
    plan: dict[str, Any]
    sources: dict[str, list[str]]
    files: dict[str, str]
    rules: dict[str, list[str]]
    false_passes: NotRequired[dict[str, FalsePass]]
    draws: NotRequired[dict[str, str]]
    """By set: the earlier version that its drawn seeds still derive from. The others derive from this one."""
    origin: NotRequired[str]
    """With an authority: what its token gave for seeds to derive from. The token covers all the rest."""
    reads: NotRequired[dict[str, list[str]]]
    """In a study with looks, by entry: the arms that its rules read on made-up numbers."""
    trials: NotRequired[Trials]
    inputs: NotRequired[dict[str, str]]
    """One digest for each of the plan's `inputs` that was on the machine."""
    elsewhere: NotRequired[list[Launch]]


class SameResults(TypedDict):
    """What showed that changed code gives the results of a set's earlier runs."""

    runs: dict[str, str]
    """Those that were made again."""
    seen: list[str]
    """The arms that had runs."""
    unchecked: list[tuple[str, dict[str, Level]]]
    """Each arm, with its levels, that had no run of the set's first code."""


class AmendBody(VersionBody):
    reason: str
    runners: dict[str, list[str]]
    """By set: the runner digests that it accepts together."""
    code: NotRequired[dict[str, dict[str, list[str]]]]
    """By set and path: the digests of a file that it accepts together."""
    same_results: NotRequired[dict[str, SameResults]]
    """The sets in which that code counts as one."""


class BestTrial(TypedDict):
    trial: int
    level: Level | None
    settings: dict[str, Any]
    value: float


class Searched(TypedDict):
    """What a search made of one arm. The counts are over all levels of its `per`."""

    column: str
    trials: int
    bad: int
    crashed: int
    best: list[BestTrial]
    choice: Choice


class RecordBody(EventBody):
    set: str
    plan: str
    methods: NotRequired[int]
    """The version of the statistical methods that made it."""
    reason: str | None
    entries: dict[str, RecordedEntry]
    searched: NotRequired[dict[str, Searched]]
    """By arm, for a search."""
    false_passes: NotRequired[dict[str, FalsePass]]
    """Those that its version of the plan lacks."""
    runs: dict[str, str]


class RetractBody(EventBody):
    set: str
    reason: str
    runs: dict[str, str]
    lost: NotRequired[list[str]]
    """The ids of the runs, and the names of the launch records, whose files were damaged or gone."""
    elsewhere: NotRequired[list[Launch]]


class EntryAtLook(TypedDict):
    outcome: str
    arms: list[str]
    """Those that it read, on the real runs or on any completion of them."""
    agreement: float | None
    """The share of completed experiments that gave this outcome. None if there were none, for `reason`."""
    settled: bool
    reason: NotRequired[str]


class LookBody(EventBody):
    set: str
    plan: str
    methods: NotRequired[int]
    size: int
    entries: dict[str, EntryAtLook]
    """Those that were not settled before."""
    runs: dict[str, str]


class RetireBody(EventBody):
    reason: str
    verdicts: dict[str, str]
    """By set: its last verdicts, in one line."""
    elsewhere: list[Launch]
