"""What a reviewer checks a study's runs against: their mishaps, and where each came from."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ..errors import count, listing
from ..files import digest_bytes
from ..project.code import is_file
from ..project.study import Study
from ..storage.documents import read_document
from ..storage.format import Code
from ..storage.runs import IMPORT_MANIFEST, StoredRun
from ..storage.runsets import RunSet, oldest_first
from . import exhibits, timeline
from .blocks import MOST_RUNS_LISTED, Block, Bullets, Fold, Heading, Mono, Number, Paragraph, Table, Text
from .subject import Subject
from .words import anchor, prose, value_text, when

MOST_BATCHES = 12


def has_attempts(study: Study) -> bool:
    """Whether any run was ever stored, even if it has been lost since."""
    return any(run_set.attempts for run_set in study.sets.values()) or bool(study.ledger.retractions)


def _set_aside(study: Study) -> Iterator[list[Text]]:
    """A row for each attempt that failed, was retracted or was lost."""
    retracted, present = study.ledger.retracted, set()
    for name, run_set in study.sets.items():
        for run in run_set.attempts:
            fates = []
            if run.failed:
                fates.append(f"failed: {run.manifest['error']}")
            if event := retracted.get(run.id):
                present.add(run.id)
                fates.append(f"retracted on {event.date}: {event.body['reason']}")
            if not fates:
                continue
            if (again := run_set.runs.get(run.key, run)) is not run:
                fates.append(f"made again as {again.id}")
            yield [study.plan.name_of(*run.key), name, Mono(run.id), prose("; ".join(fates))]
    for run_id, event in retracted.items():
        if run_id not in present:
            how = "lost, and retracted" if run_id in event.body.get("lost", ()) else "retracted"
            fate = prose(f"{how} on {event.date}: {event.body['reason']}")
            yield [event.body["runs"][run_id], event.body["set"], Mono(run_id), fate]


def mishaps(subject: Subject) -> Iterator[Block]:
    study, plan = subject.study, subject.plan
    if not has_attempts(study):
        return
    yield Heading(3, "Failed, repeated and excluded runs", anchor(study, "mishaps"))
    rows = list(_set_aside(study))
    for score in subject.scores:
        for key, name, why in score.excluded:
            fate = prose(f"excluded by the rule {name}, {why}: {plan.exclusions[name].reason}")
            rows.append([plan.name_of(*key), score.run_set.name, Mono(score.run_set.runs[key].id), fate])
    if rows:
        yield Table(f"{study.name} failed runs", ["Run", "Set", "Attempt", "What happened"], rows)
    else:
        yield Paragraph("None on record: no attempt failed or was retracted, and no run was excluded.")
    for name, run_set in study.sets.items():
        if run_set.attempts and (missing := [plan.name_of(*key) for key in run_set.missing]):
            yield Paragraph(f"The set {name} still lacks {listing(missing, 40)}.")


def plan_digests(subject: Subject) -> Iterator[Block]:
    study = subject.study
    digests = dict.fromkeys(version.body["digest"] for version in study.ledger.versions)
    rows: list[list[Text]] = [
        [f"The plan with its frozen files, {timeline.plan_name(study, digest)}", Mono(digest)]
        for digest in digests or [subject.snapshot.digest]
    ]
    rows += [[Mono(path), Mono(digest)] for path, digest in subject.snapshot.files.items()]
    yield Table(f"{study.name} digests", ["What", "SHA-256"], rows)
    if current := study.ledger.current:
        for pattern, digest in current.body.get("inputs", {}).items():
            yield Paragraph(("The input ", Mono(pattern), " has the digest ", Mono(digest), "."), "aside")
    facts = f"The frozen files are {listing(subject.snapshot.paths, 40)}."
    if writers := dict.fromkeys(event.body["harness"] for event in study.ledger.events.values()):
        facts += f" The ledger was written by pytest-prereg {listing(writers)}."
    yield Paragraph(facts, "aside")


def _made(study: Study, run: StoredRun) -> Iterator[Text]:
    manifest = run.manifest
    if plan := manifest["plan"]:
        yield f"Plan ({timeline.plan_name(study, plan)}): ", Mono(plan)
    if runner := manifest["runner"]:
        yield "Runner, with all that it imports: ", Mono(runner)
    if commit := manifest.get("commit"):
        tree = "with nothing uncommitted" if manifest.get("clean") else "with uncommitted changes"
        yield "Commit checked out: ", Mono(commit), f", {tree}"
    else:
        yield "Commit checked out: not known"
    yield f"Device: {manifest['device'] or 'not known'}"
    versions = ", ".join(f"{name} {version}" for name, version in (manifest["versions"] or {}).items())
    yield f"Versions: {versions or 'not known'}"


def _imported(folder: Path) -> Iterator[Text]:
    manifest = read_document(folder / IMPORT_MANIFEST, folder.name.removeprefix("import-"))
    yield (
        "Imported from: "
        f"{listing((f'{name} ({digest:.12})' for name, digest in manifest['files'].items()), 40)}"
    )
    # The option `files` holds paths of the author's machine.
    if options := {name: value for name, value in manifest.get("options", {}).items() if name != "files"}:
        yield "Options: ", Mono(value_text(options))
    yield from (f"Note: {note}" for note in manifest.get("notes", ()))
    yield "Settings, device and versions: not known"


class Batch(NamedTuple):
    """Attempts that came from one import, or from one plan, commit and machine with the same code."""

    runs: list[StoredRun]
    code: Code
    """Every file that any of them read. Arms may read different files, but no file differs between them."""


def _origin(run: StoredRun) -> object:
    made = run.manifest
    if not made["plan"]:
        return run.path.rsplit("/", 2)[0]
    versions = tuple((made["versions"] or {}).items())
    return made["plan"], made["runner"], made.get("commit"), made.get("clean"), made["device"], versions


def _batches(run_set: RunSet) -> list[Batch]:
    """A set's batches, oldest first."""
    batches: list[Batch] = []
    latest: dict[object, Batch] = {}
    for run in oldest_first(run_set.attempts):
        origin, code = _origin(run), run.manifest.get("code", {})
        batch = latest.get(origin)
        if batch is None or any(batch.code.get(path, digest) != digest for path, digest in code.items()):
            batch = latest[origin] = Batch([], {})
            batches.append(batch)
        batch.runs.append(run)
        batch.code.update(code)
    return batches


def _batch(study: Study, number: int, runs: list[StoredRun]) -> Iterator[Block]:
    arms = listing(dict.fromkeys(run.key.arm for run in runs))
    yield Paragraph(f"Batch {number} has {count(len(runs), 'run')}, of {arms}.")
    if runs[0].manifest["plan"]:
        yield Bullets(list(_made(study, runs[0])), "aside")
    else:
        yield Bullets(list(_imported(study.root / runs[0].path.rsplit("/", 2)[0])), "aside")


def _code(name: str, batches: list[Batch]) -> Iterator[Block]:
    """Each file behind a set's runs. One that differs between runs has a row for each of its digests."""
    numbers: dict[tuple[str, str], list[int]] = defaultdict(list)
    for number, batch in enumerate(batches, 1):
        for file in batch.code.items():
            numbers[file].append(number)
    digests = Counter(path for path, _ in numbers)
    header = ["File", "Digest", "Batches"]
    rows: dict[str, list[list[Text]]] = defaultdict(list)
    for path, digest in sorted(numbers):
        rows[path].append([Mono(path), Mono(digest), listing(numbers[path, digest], 20)])
    if changed := [row for path in rows if digests[path] > 1 for row in rows[path]]:
        yield Paragraph("These files differ between the set's attempts:")
        yield Table(f"{name} changed code", header, changed)
    if every := [row for path in rows if is_file(path) for row in rows[path]]:
        yield Fold("The code of its runs, file by file", [Table(f"{name} code", header, every)])


def _set(study: Study, run_set: RunSet) -> Iterator[Block]:
    name, batches = f"{study.name} {run_set.name}", _batches(run_set)
    yield Heading(4, f"The set {run_set.name}")
    described = [list(_batch(study, number, batch.runs)) for number, batch in enumerate(batches, 1)]
    yield from (block for blocks in described[:MOST_BATCHES] for block in blocks)
    if rest := [block for blocks in described[MOST_BATCHES:] for block in blocks]:
        yield Fold("Its later batches", rest)
    yield from _code(name, batches)
    artifacts: list[list[Text]] = [
        [Mono(path), Mono(digest)]
        for run in run_set.counted
        for path, digest in run.manifest.get("artifacts", {}).items()
    ]
    if artifacts:
        table = Table(f"{name} artifacts", ["File", "SHA-256"], artifacts, most_shown=MOST_RUNS_LISTED)
        yield Fold("Its artifacts, which are kept outside git", [table])
    rows: list[list[Text]] = []
    for number, batch in enumerate(batches, 1):
        for run in batch.runs:
            label = study.plan.name_of(*run.key)
            if run_set.runs.get(run.key) is not run:
                label += " (set aside)"
            rows.append([label, Mono(run.id), when(run.manifest["stored"]), Number(number)])
    where = (
        f"Each id is a digest of the run's manifest and tables, and names its folder in `{run_set.folder}`."
    )
    table = Table(f"{name} runs", ["Run", "Id", "Stored", "Batch"], rows, [3], MOST_RUNS_LISTED)
    yield Fold(f"Each run of {run_set.name}", [Paragraph(prose(where)), table])


def origins(subject: Subject) -> Iterator[Block]:
    study = subject.study
    yield Heading(3, "Digests, versions and devices", anchor(study, "digests"))
    yield from plan_digests(subject)
    for score in subject.scores:
        if score.run_set.attempts:
            yield from _set(study, score.run_set)
    if subject.exhibits and (study.root / (path := exhibits.path_of(study))).is_file():
        digest = digest_bytes((study.root / path).read_bytes())
        yield Paragraph(("The exhibits were drawn by ", Mono(path), ", SHA-256 ", Mono(digest), "."), "aside")
