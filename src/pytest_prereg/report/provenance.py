"""What a reviewer checks a study against: its amendments, its mishaps, and where each run came from."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from ..errors import count, listing
from ..files import digest_bytes
from ..project import witness
from ..storage.documents import read_document
from ..storage.runs import IMPORT_MANIFEST, StoredRun
from ..storage.runsets import RunSet
from . import exhibits
from .blocks import Block, Bullets, Code, Fold, Heading, Mono, Paragraph, Span, Strong, Table, Text
from .entries import frozen_snapshot
from .findings import sentence
from .subject import Subject
from .words import anchor, value_text, when


def amendments(subject: Subject, level: int) -> Iterator[Block]:
    study, ledger = subject.study, subject.study.ledger
    if not study.frozen:
        return
    yield Heading(level, "Amendments", anchor(study, "amendments"))
    if not (events := ledger.amendments):
        yield Paragraph("None: the plan is as it was frozen.")
        return
    runs = Counter(
        run.manifest["ledger"] or "" for run_set in study.sets.values() for run in run_set.attempts
    )
    unknown_to = {id_: ledger.versions_since(ledger.events[id_]) for id_ in runs if id_ in ledger.events}
    for index, event in enumerate(events, 1):
        unknown = [event, *ledger.versions_since(event)]
        before = [version for version in ledger.versions if version not in unknown][-1]
        earlier = sum(made for id_, made in runs.items() if event in unknown_to.get(id_, ()))
        timing = f"after {count(earlier, 'registered run')}" if earlier else "before any registered run"
        yield Paragraph(
            (
                Strong(f"Amendment {index}, on {when(event.body['time'])}, {timing}."),
                " ",
                event.body["reason"],
            )
        )
        for name, runners in event.body["runners"].items():
            yield Paragraph(f"It accepts, in {name}, runs of the runners {listing(d[:8] for d in runners)}.")
        if len(event.body["parents"]) > 1:
            yield Paragraph(f"It joins the ledger's branches {listing(event.body['parents'])}.")
        if changes := event.snapshot.changes_since(before.snapshot):
            yield Code("\n".join(changes), "diff")


def _fate(subject: Subject, run_set: RunSet, run: StoredRun) -> str:
    """Why an attempt does not count. Empty if it does."""
    fates = [f"failed: {run.manifest['error']}"] * run.failed
    if event := subject.study.ledger.retracted.get(run.id):
        fates.append(f"retracted on {event.date}: {event.body['reason']}")
    if fates and (again := run_set.runs.get(run.key, run)) is not run:
        fates.append(f"made again as {again.id}")
    return "; ".join(fates)


def mishaps(subject: Subject) -> Iterator[Block]:
    study, plan = subject.study, subject.plan
    if not any(run_set.attempts for run_set in study.sets.values()):
        return
    yield Heading(3, "Failed, repeated and excluded runs", anchor(study, "mishaps"))
    rows: list[list[Text]] = [
        [plan.name_of(*run.key), name, Mono(run.id), fate]
        for name, run_set in study.sets.items()
        for run in run_set.attempts
        if (fate := _fate(subject, run_set, run))
    ]
    for score in (subject.score, *subject.others):
        for key, name, why in score.excluded:
            rule, run = plan.exclusions[name], score.run_set.runs[key]
            fate = f"excluded by the rule {name}, {why}: {rule.reason}"
            rows.append([plan.name_of(*key), score.run_set.name, Mono(run.id), fate])
    if rows:
        yield Table(["Run", "Set", "Attempt", "What happened"], rows, stacks=True)
    else:
        yield Paragraph("None on record: no attempt failed or was retracted, and no run was excluded.")
    for name, run_set in study.sets.items():
        if run_set.attempts and (missing := [plan.name_of(*key) for key in run_set.missing]):
            yield Paragraph(f"The set {name} still lacks {listing(missing, 40)}.")


def plan_digests(subject: Subject) -> Iterator[Block]:
    ledger, snapshot = subject.study.ledger, frozen_snapshot(subject)
    digest = ledger.current.body["digest"] if ledger.current else snapshot.digest
    rows: list[list[Text]] = [[f"The plan, with {', '.join(subject.plan.frozen)}", Mono(digest)]]
    rows += [[Mono(path), Mono(own)] for path, own in snapshot.files.items()]
    yield Table(["What", "SHA-256"], rows, stacks=True)
    events: list[list[Text]] = [
        [
            f"{event.body['number']}. {event.kind}"
            + (f" ({name})" if (name := event.body.get("set")) else ""),
            when(event.body["time"]),
            Mono(event.id),
            event.body["harness"],
        ]
        for event in ledger.events.values()
    ]
    if events:
        yield Table(["Ledger event", "Time", "Id", "Harness"], events, stacks=True)


Facts = tuple[tuple[str, Span], ...]


def _made(run: StoredRun) -> Facts:
    versions = ", ".join(f"{name} {version}" for name, version in (run.manifest["versions"] or {}).items())
    digests = {"Plan": run.manifest["plan"], "Runner": run.manifest["runner"]}
    facts: dict[str, Span | None] = {name: digest and Mono(digest) for name, digest in digests.items()}
    facts |= {"Device": run.manifest["device"], "Versions": versions}
    return tuple((name, fact or "not known") for name, fact in facts.items())


def _imported(folder: Path) -> Facts:
    manifest = read_document(folder / IMPORT_MANIFEST, folder.name.removeprefix("import-"))
    files = ", ".join(f"{name} ({digest:.12})" for name, digest in manifest["files"].items())
    given = {name: value for name, value in manifest.get("options", {}).items() if name != "files"}  # paths
    options = [("Options", Mono(value_text(given)))] if given else []
    notes = [("Note", note) for note in manifest.get("notes", ())]
    return (("Imported from", files), *options, *notes, ("Settings, device and versions", "not known"))


def _batches(root: Path, run_set: RunSet) -> Iterator[tuple[Facts, int]]:
    """What is known of where the runs came from, with the number that it is true of."""
    yield from Counter(_made(run) for run in run_set.attempts if run.manifest["plan"]).items()
    imports = Counter(run.path.rsplit("/", 2)[0] for run in run_set.attempts if not run.manifest["plan"])
    yield from ((_imported(root / folder), runs) for folder, runs in imports.items())


def origins(subject: Subject) -> Iterator[Block]:
    study = subject.study
    yield Heading(3, "Digests, versions and devices", anchor(study, "digests"))
    yield from plan_digests(subject)
    if study.frozen:
        yield Paragraph(sentence(witness.order(study)).replace("git", "Git", 1))
    for run_set in (score.run_set for score in (subject.score, *subject.others) if score.run_set.attempts):
        yield Heading(4, f"The set {run_set.name}")
        for facts, runs in _batches(study.root, run_set):
            yield Paragraph(f"{count(runs, 'run')}:")
            yield Bullets([(f"{name}: ", fact) for name, fact in facts])
        attempts: list[list[Text]] = [
            [
                subject.plan.name_of(*run.key) + " (set aside)" * (run_set.runs.get(run.key) is not run),
                Mono(run.id),
                when(run.manifest["stored"]),
            ]
            for run in run_set.attempts
        ]
        where = (
            "Each id is a digest of the run's manifest and tables, and names its folder in ",
            Mono(run_set.folder),
            ".",
        )
        yield Fold(
            f"Each run of {run_set.name}",
            [Paragraph(where), Table(["Run", "Id", "Stored"], attempts, stacks=True)],
        )
    if subject.exhibits:
        path = exhibits.path_of(study)
        digest = digest_bytes((study.root / path).read_bytes())
        yield Paragraph(
            ("The study's own figures were drawn by ", Mono(path), ", SHA-256 ", Mono(digest), "."), "aside"
        )
