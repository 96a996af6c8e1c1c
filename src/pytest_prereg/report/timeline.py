"""What happened to a study and when: its ledger's events and its runs, with their digests and commits."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ..errors import count, listing
from ..paths import LEDGERS, runs_folder
from ..plan.schema import CONFIRMATORY
from ..project import timestamps, witness
from ..project.study import Study
from ..storage.format import EntryAtLook
from ..storage.git import Committed
from ..storage.ledger import Event
from ..storage.runs import StoredRun
from .blocks import Block, Bullets, Code, Heading, Mono, Paragraph, Remark, Span, Strong, Table, Text
from .words import anchor, sentence, when

DIGITS = 12
"""Of a digest or a commit. The section on digests has the plan's in full."""
MOST_COMMITS = 3


class Moment(NamedTuple):
    """One row of the timeline."""

    time: str
    """By the author's clock."""
    what: tuple[Span, ...]
    plan: str | None
    """The digest of the plan that it made, or ran under."""
    commits: list[str]
    """The commits that added its files."""


def has_history(study: Study) -> bool:
    return study.frozen or any(run_set.attempts for run_set in study.sets.values())


def plan_name(study: Study, digest: str) -> str:
    """Which version of the plan has a digest."""
    for index, version in enumerate(study.ledger.versions):
        if version.body["digest"] == digest:
            return f"as of amendment {index}" if index else "as first frozen"
    return "a draft, never frozen in this form"


def on_record(study: Study) -> Paragraph:
    held = []
    for name, run_set in study.sets.items():
        if not run_set.attempts:
            continue
        text = f"{count(len(run_set.runs), 'run')} in the {run_set.standing} set"
        if name != CONFIRMATORY:
            text += f" {name}"
        if set_aside := len(run_set.attempts) - len(run_set.runs):
            text += f", and {set_aside} failed or retracted"
        held.append(text)
    return Paragraph(f"On record: {'; '.join(held)}." if held else "No run is on record.", "aside")


def state(study: Study) -> Iterator[Block]:
    """Whether the plan is frozen, and what runs there are: a reader must know what could be seen."""
    if study.frozen:
        first, *later = study.ledger.versions
        text: list[Span] = [
            f"Frozen on {when(first.body['time'])}, with the digest ",
            Mono(first.body["digest"]),
            ".",
        ]
        if later:
            last = later[-1].body
            text += [
                f" After {count(len(later), 'amendment')}, the last on {when(last['time'])}, the plan in "
                "force "
                "has the digest ",
                Mono(last["digest"]),
                ".",
            ]
        yield Paragraph(tuple(text), "aside")
    else:
        yield Paragraph("This plan is a draft: it is not frozen, and may still change.", "notice")
    yield on_record(study)


def _at_look(entries: Mapping[str, EntryAtLook]) -> str:
    """An entry that is not settled shows no outcome, since it had no verdict then."""
    return "; ".join(
        f"{name} settled as {state['outcome']}" if state["settled"] else f"{name} not settled"
        for name, state in entries.items()
    )


def _event(study: Study, event: Event, added: Mapping[str, Committed]) -> Moment:
    body, ledger, plan = event.body, study.ledger, None
    match event.kind:
        case "freeze":
            what, rest, plan = "Freeze", "", body["digest"]
        case "amend":
            what, rest, plan = f"Amendment {1 + ledger.amendments.index(event)}", "", body["digest"]
        case "record":
            what, rest = "Record", f" of {listing(body['entries'] or body['searched'], 12)} on {body['set']}"
            if version := ledger.version(body["plan"]):
                plan = version.body["digest"]
        case "look":
            what, rest = "Look", f" at {body['size']} seeds: {_at_look(body['entries'])}"
            if version := ledger.version(body["plan"]):
                plan = version.body["digest"]
        case "retract":
            what, rest = "Retraction", f" of {count(len(body['runs']), 'run')} from {body['set']}"
        case _:
            what, rest = event.kind, ""
    file = added.get(event.path.rpartition("/")[2])
    about = [Remark(f"ledger event {body['number']}, {event.id}")]
    if token := timestamps.token_of(event):
        about.append(Remark(f"timestamp token: {token.time:%Y-%m-%d %H:%M:%S} UTC"))
    return Moment(body["time"], (Strong(what), rest, *about), plan, [file.commit] if file else [])


def _runs(study: Study, added: Mapping[str, Committed]) -> Iterator[Moment]:
    """A moment for the attempts of each set under each version of the plan, and between its looks."""
    for name, run_set in study.sets.items():
        by_plan: dict[tuple[str | None, int], list[StoredRun]] = defaultdict(list)
        looks = [event.body["time"] for event in study.ledger.looks if event.body["set"] == name]
        for run in run_set.attempts:
            looks_before = sum(time < run.manifest["stored"] for time in looks)
            by_plan[run.manifest["plan"], looks_before].append(run)
        for (plan, _), runs in by_plan.items():
            first = min(run.manifest.get("started", run.manifest["stored"]) for run in runs)
            last = max(run.manifest["stored"] for run in runs)
            verb = "made" if plan else "imported"
            what: list[Span] = [Strong(count(len(runs), "run")), f" {verb} for the {run_set.standing} set"]
            if name != CONFIRMATORY:
                what.append(f" {name}")
            if failed := sum(run.failed for run in runs):
                what.append(f", of which {failed} failed")
            if when(last) != when(first):
                what.append(Remark(f"the last was stored on {when(last)}"))
            commits = dict.fromkeys(added[run.id].commit for run in runs if run.id in added)
            if commits and (absent := sum(run.id not in added for run in runs)):
                what.append(Remark(f"{absent} not committed"))
            yield Moment(first, tuple(what), plan, list(commits))


def _row(study: Study, moment: Moment) -> list[Text]:
    plan: Text = ""
    if moment.plan:
        plan = (Mono(moment.plan[:DIGITS]), Remark(plan_name(study, moment.plan)))
    commits = [span for commit in moment.commits[:MOST_COMMITS] for span in (Mono(commit[:DIGITS]), " ")]
    if len(moment.commits) > MOST_COMMITS:
        commits.append(f"and {len(moment.commits) - MOST_COMMITS} more")
    return [when(moment.time), moment.what, plan, tuple(commits) or "none"]


def _commands(study: Study) -> str:
    commands = {
        "The digests of the plan, the ledger and every run, and their order in git": "prereg verify",
        "The verdicts, from the frozen rules": "pytest prereg/",
        "The commits that added the ledger's events and the runs, oldest first": (
            f"git log --reverse --topo-order --diff-filter=A --format='%H %cI %s' -- {LEDGERS}/{study.name} "
            f"{runs_folder(study.name)}"
        ),
    }
    if study.ledger.looks:
        commands["The looks, worked out again from the runs"] = f"prereg look {study.name} --check"
    if any(map(timestamps.token_of, study.ledger.events.values())):
        purpose = "The timestamp tokens, against root certificates that you got from the authority itself"
        commands[purpose] = "prereg verify --roots roots.pem"
    return "\n".join(f"# {purpose}\n{command}" for purpose, command in commands.items())


def section(study: Study) -> Iterator[Block]:
    if not has_history(study):
        return
    place = study.repository.place
    # In a shallow clone every file would seem to come from the oldest commit that was fetched.
    added = witness.first_added(study.repository, study.name) if place and not place.shallow else {}
    moments = [*(_event(study, event, added) for event in study.ledger.events.values()), *_runs(study, added)]
    yield Heading(3, "Timeline", anchor(study, "timeline"))
    yield Paragraph(
        "The first column goes by the author's clock. A plan's digest changes with any change to its "
        "meaning, "
        "so each version has its own, and each run names the version that it was made under."
    )
    rows = [_row(study, moment) for moment in sorted(moments, key=lambda moment: moment.time)]
    header = ["Time", "What happened", "Plan", "Added in commit"]
    if not added:
        header, rows = header[:-1], [row[:-1] for row in rows]
    yield Table(f"{study.name} timeline", header, rows)
    if study.frozen:
        yield Bullets([sentence(line) for line in (witness.order(study), *timestamps.order(study))])
    yield Paragraph("To check this, run these commands in a full clone of the project:")
    yield Code(_commands(study), "sh")
