"""What happened to a study: its timeline, its amendments, the runs that were set aside, and its digests."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from difflib import SequenceMatcher
from typing import Any, NamedTuple

from ..errors import count, listing
from ..files import digest_bytes
from ..paths import LEDGERS, runs_folder
from ..plan.schema import CONFIRMATORY
from ..project import timestamps, witness
from ..project.code import is_file
from ..project.study import Study
from ..rules.outcome import same_figures
from ..scoring.history import PlanHistory
from ..storage.documents import read_document
from ..storage.format import AmendBody
from ..storage.git import Committed
from ..storage.ledger import Event, Version
from ..storage.runs import IMPORT_MANIFEST, StoredRun
from ..storage.runsets import RunSet, oldest_first
from ..storage.snapshot import data_changes
from . import exhibits
from .blocks import (
    MOST_RUNS_LISTED,
    Added,
    Block,
    Bullets,
    Code,
    Fold,
    Heading,
    Mono,
    Paragraph,
    Remark,
    Removed,
    Span,
    Strong,
    Table,
    Text,
    anchor,
    joined,
    prose,
    sentences,
    value_text,
)
from .subject import Subject

_WORD = re.compile(r"\w+(?:\.\d+)?\s*|\W\s*")


def _when(time: str) -> str:
    return f"{time[:10]} {time[11:16]} UTC"


def plan_name(study: Study, digest: str) -> str:
    """Which version of the plan has a digest."""
    for index, version in enumerate(study.ledger.versions):
        if version.body["digest"] == digest:
            return f"as of amendment {index}" if index else "as first frozen"
    return "a draft, never frozen in this form"


def has_attempts(study: Study) -> bool:
    """Whether any run was ever stored, even if it has been lost since."""
    return any(run_set.attempts for run_set in study.sets.values()) or bool(study.ledger.retractions)


def set_name(run_set: RunSet) -> str:
    return f"{run_set.standing} set" + ("" if run_set.name == CONFIRMATORY else f" {run_set.name}")


def on_record(study: Study) -> Paragraph:
    held = []
    for run_set in (run_set for run_set in study.sets.values() if run_set.attempts):
        held.append(f"{count(len(run_set.runs), 'run')} in the {set_name(run_set)}")
        if set_aside := len(run_set.attempts) - len(run_set.runs):
            held[-1] += f", and {set_aside} failed or retracted"
    return Paragraph(f"On record: {'; '.join(held)}." if held else "No run is on record.", "aside")


def state(study: Study) -> Iterator[Block]:
    """Whether the plan is frozen, and what runs there are: a reader must know what could be seen."""
    if study.frozen:
        first, *later = (version.body for version in study.ledger.versions)
        text = f"Frozen on {_when(first['time'])}, with the digest `{first['digest']}`."
        if later:
            text += f" After {count(len(later), 'amendment')}, the last on {_when(later[-1]['time'])}, the "
            text += f"plan in force has the digest `{later[-1]['digest']}`."
        yield Paragraph(prose(text), "aside")
    else:
        yield Paragraph("This plan is a draft: it is not frozen, and may still change.", "notice")
    yield on_record(study)


class _Batch(NamedTuple):
    """Attempts from one import, or from one plan, commit, machine and code with no look between them."""

    number: int
    runs: list[StoredRun]
    code: dict[str, str]
    versions: dict[str, str]
    """Of all the files and libraries that any of them used. Runs may use different ones, but none differs."""

    def admits(self, code: Mapping[str, str], versions: Mapping[str, str]) -> bool:
        pairs = [(self.code, code), (self.versions, versions)]
        return all(known.get(name, used[name]) == used[name] for known, used in pairs for name in used)


def _import_folder(run: StoredRun) -> str:
    return run.path.rsplit("/", 2)[0]


def _batches(study: Study, run_set: RunSet) -> list[_Batch]:
    """A set's batches, oldest first."""
    looks = [event.body["time"] for event in study.ledger.looks if event.body["set"] == run_set.name]
    batches: list[_Batch] = []
    latest: dict[object, _Batch] = {}
    for run in oldest_first(run_set.attempts):
        made, code, versions = run.manifest, run.manifest.get("code", {}), run.manifest["versions"] or {}
        origin: object = _import_folder(run)
        if made["plan"]:
            facts = (made.get(key) for key in ("plan", "runner", "commit", "clean", "device"))
            origin = *facts, sum(time < made["stored"] for time in looks)
        batch = latest.get(origin)
        if batch is None or not batch.admits(code, versions):
            batch = latest[origin] = _Batch(len(batches) + 1, [], {}, {})
            batches.append(batch)
        batch.runs.append(run)
        batch.code.update(code)
        batch.versions.update(versions)
    return batches


def _origin(study: Study, batch: _Batch) -> Iterator[str]:
    made = batch.runs[0].manifest
    if not made["plan"]:
        folder = study.root / _import_folder(batch.runs[0])
        imported = read_document(folder / IMPORT_MANIFEST, folder.name.removeprefix("import-"))
        yield f"from {listing((f'{name} ({digest:.12})' for name, digest in imported['files'].items()), 40)}"
        # The option `files` holds paths of the author's machine.
        if options := {name: value for name, value in imported.get("options", {}).items() if name != "files"}:
            yield f"options: {value_text(options)}"
        yield from imported.get("notes", ())
        return
    if made["runner"]:
        yield f"runner, with all that it imports: {made['runner']:.12}"
    if commit := made.get("commit"):
        tree = "nothing uncommitted" if made.get("clean") else "uncommitted changes"
        yield f"at the commit {commit}, with {tree}"
    versions = ", ".join(f"{name} {version}" for name, version in batch.versions.items())
    yield f"device: {made['device'] or 'not known'}; versions: {versions or 'not known'}"


class _Moment(NamedTuple):
    """One row of the timeline."""

    time: str
    what: tuple[Span, ...]
    plan: str | None
    """The digest of the plan that it made, or went by."""
    files: list[str]
    """The names that git knows its files by."""


def _of_event(study: Study, event: Event) -> _Moment:
    body, ledger, rest = event.body, study.ledger, ""
    match event.kind:
        case "amend":
            what = f"Amendment {1 + ledger.amendments.index(event)}"
        case "record":
            if names := body["entries"] or body.get("searched"):
                of = listing(names, 12)
            else:
                of = f"the false passes of {listing(body['false_passes'], 12)}"
            what, rest = "Record", f" of {of} on {body['set']}"
        case "look":
            # An entry that is not settled shows no outcome, since it had no verdict then.
            states = (
                f"{name} settled as {state['outcome']}" if state["settled"] else f"{name} not settled"
                for name, state in body["entries"].items()
            )
            what, rest = "Look", f" at {body['size']} seeds: {'; '.join(states)}"
        case "retract":
            what, rest = "Retraction", f" of {count(len(body['runs']), 'run')} from {body['set']}"
        case _:
            what = event.kind.capitalize()
    about = [f"ledger event {body['number']}, {event.id}"]
    if token := timestamps.token_of(event):
        about.append(f"timestamp token: {token.time:%Y-%m-%d %H:%M:%S} UTC")
    version = ledger.version(body["plan"] if event.kind in ("record", "look") else event.id)
    plan, file = version.body["digest"] if version else None, event.path.rpartition("/")[2]
    return _Moment(body["time"], (Strong(what), rest, *map(Remark, about)), plan, [file])


def _of_batch(study: Study, run_set: RunSet, batch: _Batch) -> _Moment:
    runs, plan = batch.runs, batch.runs[0].manifest["plan"]
    first = min(run.manifest.get("started", run.manifest["stored"]) for run in runs)
    last = max(run.manifest["stored"] for run in runs)
    what = f" {'made' if plan else 'imported'} for the {set_name(run_set)}"
    if failed := sum(run.failed for run in runs):
        what += f", of which {failed} failed"
    arms = listing(dict.fromkeys(run.key.arm for run in runs))
    about = [f"batch {batch.number}, of {arms}, stored by {_when(last)}", *_origin(study, batch)]
    return _Moment(
        first, (Strong(count(len(runs), "run")), what, *map(Remark, about)), plan, [r.id for r in runs]
    )


def _row(study: Study, moment: _Moment, added: Mapping[str, Committed]) -> list[Text]:
    plan = (Mono(moment.plan[:12]), Remark(plan_name(study, moment.plan))) if moment.plan else ""
    commits = listing(dict.fromkeys(added[name].commit[:12] for name in moment.files if name in added), 3)
    absent = sum(name not in added for name in moment.files)
    return [
        _when(moment.time),
        moment.what,
        plan,
        (commits, Remark(f"{absent} not committed")) if absent else commits,
    ]


def commands(study: Study) -> dict[str, str]:
    """What a reviewer runs, with no need of git, each with what it checks."""
    roots = " --roots roots.pem" if study.plan.timestamp else ""
    tokens = ", and the tokens against root certificates that you got from the authority" if roots else ""
    found = {
        f"prereg verify{roots}": f"The digests of the plan, the ledger and every run{tokens}",
        "pytest prereg/": "The verdicts, from the frozen rules",
    }
    if study.ledger.looks:
        found[f"prereg look {study.name} --check"] = "The looks, worked out again from the runs"
    return found


def script(purposes: Mapping[str, str]) -> Code:
    return Code("\n".join(f"# {purpose}\n{command}" for command, purpose in purposes.items()), "sh")


def timeline(study: Study) -> Iterator[Block]:
    moments = [_of_event(study, event) for event in study.ledger.events.values()]
    moments += [_of_batch(study, one, batch) for one in study.sets.values() for batch in _batches(study, one)]
    if not moments:
        return
    place = study.repository.place
    # In a shallow clone every file would seem to come from the oldest commit that was fetched.
    added = witness.first_added(study.repository, study.name) if place and not place.shallow else {}
    yield Heading(3, "Timeline", anchor(study, "timeline"))
    yield Paragraph(
        "The first column goes by the author's clock. Each version of the plan has a digest of its own, and "
        "each run names the version that it was made under. A batch of runs shares its code and its machine."
    )
    header = ["Time", "What happened", "Plan", "Added in commit"][: 4 if added else 3]
    rows = [_row(study, moment, added)[: len(header)] for moment in sorted(moments, key=lambda one: one.time)]
    yield Table(f"{study.name} timeline", header, rows)
    if study.frozen:
        yield from sentences([witness.order(study), *timestamps.order(study)])
    log = "git log --reverse --topo-order --diff-filter=A --format='%H %cI %s'"
    log += f" -- {LEDGERS}/{study.name} {runs_folder(study.name)}"
    yield Paragraph("To check this, run these commands in a full clone of the project:")
    yield script(
        commands(study) | {log: "The commits that added the ledger's events and the runs, oldest first"}
    )


def marked(old: str, new: str) -> list[Span]:
    """Two texts, word by word. Without what is added they spell `old`, and without what is removed `new`."""
    before, after, pieces = _WORD.findall(old), _WORD.findall(new), list[Span]()
    done_old = done_new = 0
    for in_old, in_new, size in SequenceMatcher(None, before, after).get_matching_blocks():
        at_an_end = in_old == in_new == 0 or (in_old + size, in_new + size) == (len(before), len(after))
        if size > 2 or at_an_end:  # a stray "the" that both have would cut a rewritten sentence to shreds
            pieces += [Removed("".join(before[done_old:in_old])), Added("".join(after[done_new:in_new]))]
            pieces.append("".join(before[in_old : in_old + size]))
            done_old, done_new = in_old + size, in_new + size
    return [piece for piece in pieces if piece not in ("", Removed(""), Added(""))]


def _leaves(data: Any, place: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(data, dict) and data:
        for key, value in data.items():
            yield from _leaves(value, (*place, key))
    else:
        yield place, data


def _plan_changes(before: Version, after: Version) -> Iterator[list[Text]]:
    old, new = (dict(_leaves(version.body["plan"])) for version in (before, after))
    for place in sorted(old.keys() | new.keys()):
        values = [side[place] for side in (old, new) if place in side]
        if len(values) == 1 or any(data_changes(values[0], values[1], "")):
            # Prose is shown as it reads. Where a text became a number or the like, only its quotes may tell.
            spell = str if all(isinstance(value, str) for value in values) else value_text
            texts = [spell(side[place]) if place in side else "" for side in (old, new)]
            yield [Mono(".".join(place)), tuple(marked(*texts))]


def _changes(study: str, before: Version, event: Event[AmendBody]) -> Iterator[Block]:
    rows = list(_plan_changes(before, event))
    for pattern, digest in event.body.get("inputs", {}).items():
        if (earlier := before.body.get("inputs", {}).get(pattern, digest)) != digest:
            rows.append([("the input ", Mono(pattern)), (Removed(earlier), Added(digest))])
    if rows:
        yield Table(f"{study} amendment {event.id}", ["In the plan", "Removed and added"], rows)
    old_files, new_files = (replace(version.snapshot, written={}) for version in (before, event))
    if lines := new_files.changes_since(old_files):
        yield Code("\n".join(lines), "diff")
    for name, runners in event.body["runners"].items():
        yield Paragraph(f"It accepts, in {name}, runs of the runners {listing(d[:8] for d in runners)}.")
    for name, files in event.body.get("code", {}).items():
        yield Paragraph(f"It accepts, in {name}, runs whose code differs in these files:")
        yield Bullets(
            [(Mono(path), ", with the digests ", *joined(map(Mono, files[path]))) for path in files]
        )
    if len(event.body["parents"]) > 1:
        yield Paragraph(f"It joins the ledger's branches {listing(event.body['parents'])}.")


def _finding(subject: Subject, history: PlanHistory, before: Version, event: Event[AmendBody]) -> str:
    """The entries that an amendment touches, by the test that decides their standing."""
    judgements = subject.confirmatory.judgements
    old, new = before.snapshot.plan.hypotheses, event.snapshot.plan.hypotheses

    def is_changed(entry: str) -> bool:
        judgement = judgements.get(entry)
        if not history.same(before, event, entry, judgement.outcome.arms if judgement else frozenset()):
            return True
        if judgement and not judgement.hindsight:
            return False
        # The source does not show every side effect, so an entry that is in doubt is scored under both.
        return not same_figures(history.outcome_under(before, entry), history.outcome_under(event, entry))

    def as_it_stands(entry: str) -> str:
        labels = judgements[entry].standing.labels if entry in judgements else []
        return f"{entry} (now {', '.join(labels)})" if labels else entry

    touched = {
        "adds": [entry for entry in new if entry not in old],
        "withdraws": [entry for entry in old if entry not in new],
        "changes": [entry for entry in new if entry in old and is_changed(entry)],
    }
    parts = [f"{verb} {listing(map(as_it_stands, names), 40)}" for verb, names in touched.items() if names]
    finding = ", and ".join(parts) or "changes no entry's claim, params or rule, nor the arms that one reads"
    if event.body["runners"] or event.body.get("code"):
        finding += ". An entry that reads runs of both kinds of code does not confirm"
    return f"It {finding}."


def amendments(subject: Subject, level: int) -> Iterator[Block]:
    """For each: the author's reason, which entries the harness finds it to touch, and what changed."""
    study, ledger = subject.study, subject.study.ledger
    if not study.frozen:
        return
    yield Heading(level, "Amendments", anchor(study, "amendments"))
    if not ledger.amendments:
        yield Paragraph("None: the plan is as it was frozen.")
    history = PlanHistory(study, study.sets[CONFIRMATORY])
    runs = Counter(run.manifest["ledger"] for run_set in study.sets.values() for run in run_set.attempts)
    for index, event in enumerate(ledger.amendments, 1):
        known = ledger.known_to(event) - {event.id}
        before = [version for version in ledger.versions if version.id in known][-1]
        if earlier := sum(runs[base.id] for base in ledger.versions if event.id not in ledger.known_to(base)):
            timing = f"after {count(earlier, 'registered run')}"
        elif any(event.id not in ledger.known_to(base) for base in history.begun):
            timing = "after registered runs had begun"
        else:
            timing = "before any registered run"
        yield Heading(level + 1, f"Amendment {index}, on {_when(event.body['time'])}, {timing}")
        yield Paragraph((Strong("The author's reason."), " ", *prose(event.body["reason"])))
        yield Paragraph((Strong("What the harness finds."), " ", _finding(subject, history, before, event)))
        yield from _changes(study.name, before, event)


def _set_aside(subject: Subject) -> Iterator[list[Text]]:
    """A row for each attempt that failed, or was retracted, lost or excluded."""
    study, plan = subject.study, subject.plan
    retracted = dict(study.ledger.retracted)
    for name, run_set in study.sets.items():
        for run in run_set.attempts:
            fates = [f"failed: {run.manifest['error']}"] if run.failed else []
            if event := retracted.pop(run.id, None):
                fates.append(f"retracted on {event.date}: {event.body['reason']}")
            if fates and (again := run_set.runs.get(run.key, run)) is not run:
                fates.append(f"made again as {again.id}")
            if fates:
                yield [plan.name_of(*run.key), name, Mono(run.id), prose("; ".join(fates))]
    for run_id, event in retracted.items():
        how = "lost, and retracted" if run_id in event.body.get("lost", ()) else "retracted"
        fate = prose(f"{how} on {event.date}: {event.body['reason']}")
        yield [event.body["runs"][run_id], event.body["set"], Mono(run_id), fate]
    for score in subject.scores:
        for key, name, why in score.excluded:
            fate = prose(f"excluded by the rule {name}, {why}: {plan.exclusions[name].reason}")
            yield [plan.name_of(*key), score.run_set.name, Mono(score.run_set.runs[key].id), fate]


def mishaps(subject: Subject) -> Iterator[Block]:
    study = subject.study
    if not has_attempts(study):
        return
    yield Heading(3, "Failed, repeated and excluded runs", anchor(study, "mishaps"))
    if rows := list(_set_aside(subject)):
        yield Table(f"{study.name} failed runs", ["Run", "Set", "Attempt", "What happened"], rows)
    else:
        yield Paragraph("None on record: no attempt failed or was retracted, and no run was excluded.")
    for name, run_set in study.sets.items():
        if run_set.attempts and (missing := [study.plan.name_of(*key) for key in run_set.missing]):
            yield Paragraph(f"The set {name} still lacks {listing(missing, 40)}.")


def plan_digests(subject: Subject) -> Iterator[Block]:
    study, snapshot, current = subject.study, subject.snapshot, subject.study.ledger.current
    versions = dict.fromkeys(version.body["digest"] for version in study.ledger.versions) or [snapshot.digest]
    rows: list[list[Text]] = [
        [f"The plan with its frozen files, {plan_name(study, digest)}", Mono(digest)] for digest in versions
    ]
    inputs = current.body.get("inputs", {}) if current else {}
    rows += [[Mono(path), Mono(digest)] for path, digest in (*snapshot.files.items(), *inputs.items())]
    yield Table(f"{study.name} digests", ["What", "Digest"], rows)
    facts = f"The frozen files are {listing(snapshot.paths, 40)}."
    if writers := dict.fromkeys(event.body["harness"] for event in study.ledger.events.values()):
        facts += f" The ledger was written by pytest-prereg {listing(writers)}."
    yield Paragraph(facts, "aside")


def _set_digests(study: Study, run_set: RunSet) -> Iterator[Block]:
    """Those of each run with its artifacts, and of each file behind the runs."""
    name, runs = f"{study.name} {run_set.name}", list[list[Text]]()
    read_by: dict[tuple[str, str], list[int]] = defaultdict(list)
    for batch in _batches(study, run_set):
        for file in batch.code.items():
            read_by[file].append(batch.number)
        for run in batch.runs:
            label = study.plan.name_of(*run.key) + (
                "" if run_set.runs.get(run.key) is run else " (set aside)"
            )
            artifacts = (
                Remark(f"{path} {digest}") for path, digest in run.manifest.get("artifacts", {}).items()
            )
            runs.append([label, (Mono(run.id), *artifacts), _when(run.manifest["stored"]), batch.number])
    header, versions = ["File", "Digest", "Batches"], Counter(path for path, _ in read_by)
    files = {
        (path, sha): (Mono(path), Mono(sha), listing(read_by[path, sha], 20)) for path, sha in sorted(read_by)
    }
    if changed := [row for (path, _), row in files.items() if versions[path] > 1]:
        yield Paragraph(f"These files differ between the attempts of {run_set.name}:")
        yield Table(f"{name} changed code", header, changed)
    if every := [row for (path, _), row in files.items() if is_file(path)]:
        yield Fold(f"The code of {run_set.name}, file by file", [Table(f"{name} code", header, every)])
    where = (
        f"Each id is a digest of the run's manifest and tables, and names its folder in `{run_set.folder}`."
    )
    table = Table(f"{name} runs", ["Run", "Id and artifacts", "Stored", "Batch"], runs, [3], MOST_RUNS_LISTED)
    yield Fold(f"Each run of {run_set.name}", [Paragraph(prose(where)), table])


def digests(subject: Subject) -> Iterator[Block]:
    study = subject.study
    yield Heading(3, "Digests", anchor(study, "digests"))
    yield from plan_digests(subject)
    for score in subject.scores:
        if score.run_set.attempts:
            yield from _set_digests(study, score.run_set)
    if subject.exhibits and (study.root / (path := exhibits.path_of(study))).is_file():
        digest = digest_bytes((study.root / path).read_bytes())
        yield Paragraph(("The exhibits were drawn by ", Mono(path), ", SHA-256 ", Mono(digest), "."), "aside")
