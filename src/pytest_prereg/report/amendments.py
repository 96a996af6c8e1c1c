"""Each amendment: the author's reason, what changed, and which entries the harness finds that to touch."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ..errors import count, listing
from ..plan.schema import CONFIRMATORY
from ..rules.outcome import same_figures
from ..scoring.history import PlanHistory
from ..storage.format import AmendBody
from ..storage.ledger import Event, Ledger, Version
from ..storage.snapshot import data_changes
from .blocks import (
    Added,
    Block,
    Bullets,
    Code,
    Heading,
    Mono,
    Paragraph,
    Removed,
    Strong,
    Table,
    Text,
    joined,
)
from .changes import Piece, marked
from .subject import Subject
from .words import anchor, prose, value_text, when

CONTEXT = 120
"""How many characters of unchanged text stand on either side of a change."""


def _predecessor(ledger: Ledger, event: Version) -> Version:
    earlier = ledger.known_to(event) - {event.id}
    return [version for version in ledger.versions if version.id in earlier][-1]


def _leaves(data: Any, place: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(data, dict) and data:
        for key, value in data.items():
            yield from _leaves(value, (*place, key))
    else:
        yield place, data


def _abridged(piece: Piece) -> Piece:
    if isinstance(piece, str) and len(piece) > 3 * CONTEXT:
        return f"{piece[:CONTEXT].rpartition(' ')[0]} […] {piece[-CONTEXT:].partition(' ')[2]}"
    return piece


def _plan_changes(before: Version, after: Version) -> Iterator[list[Text]]:
    old, new = (dict(_leaves(version.body["plan"])) for version in (before, after))
    for place in sorted(old.keys() | new.keys()):
        values = [side[place] for side in (old, new) if place in side]
        if len(values) == 2 and not any(data_changes(values[0], values[1], "")):
            continue
        # Prose is shown as it reads. Where a text became a number or the like, only its quotes may tell.
        spell = str if all(isinstance(value, str) for value in values) else value_text
        texts = [spell(side[place]) if place in side else "" for side in (old, new)]
        yield [Mono(".".join(place)), tuple(map(_abridged, marked(*texts)))]


def _changes(study: str, before: Version, event: Event[AmendBody]) -> Iterator[Block]:
    if rows := list(_plan_changes(before, event)):
        yield Table(f"{study} amendment {event.id}", ["In the plan", "Removed and added"], rows)
    old_files, new_files = (replace(version.snapshot, written={}) for version in (before, event))
    if lines := new_files.changes_since(old_files):
        yield Code("\n".join(lines), "diff")
    for pattern, digest in event.body.get("inputs", {}).items():
        if (earlier := before.body.get("inputs", {}).get(pattern, digest)) != digest:
            yield Paragraph(("The input ", Mono(pattern), " has changed: ", Removed(earlier), Added(digest)))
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

    touched = {
        "adds": [entry for entry in new if entry not in old],
        "withdraws": [entry for entry in old if entry not in new],
        "changes": [entry for entry in new if entry in old and is_changed(entry)],
    }
    parts = [f"{verb} {listing(names, 40)}" for verb, names in touched.items() if names]
    if not parts:
        finding = "It changes no entry's claim, params or rule, nor the design of the arms that one reads."
    else:
        finding = f"It {', and '.join(parts)}."
    if event.body["runners"] or event.body.get("code"):
        finding += " An entry that reads runs of both kinds of code does not confirm."
    labelled = [
        f"{name} ({', '.join(judgement.standing.labels)})"
        for name, judgement in judgements.items()
        if judgement.standing.labels and name in touched["adds"] + touched["changes"]
    ]
    if labelled:
        finding += f" As they stand now: {listing(labelled, 40)}."
    return finding


def section(subject: Subject, level: int) -> Iterator[Block]:
    study, ledger = subject.study, subject.study.ledger
    if not study.frozen:
        return
    yield Heading(level, "Amendments", anchor(study, "amendments"))
    if not ledger.amendments:
        yield Paragraph("None: the plan is as it was frozen.")
        return
    history = PlanHistory(study, study.sets[CONFIRMATORY])
    runs = Counter(run.manifest["ledger"] for run_set in study.sets.values() for run in run_set.attempts)
    for index, event in enumerate(ledger.amendments, 1):
        before = _predecessor(ledger, event)
        earlier = sum(runs[base.id] for base in ledger.versions if event.id not in ledger.known_to(base))
        if earlier:
            timing = f"after {count(earlier, 'registered run')}"
        elif any(event.id not in ledger.known_to(base) for base in history.begun):
            timing = "after registered runs had begun"
        else:
            timing = "before any registered run"
        yield Heading(level + 1, f"Amendment {index}, on {when(event.body['time'])}, {timing}")
        yield Paragraph((Strong("The author's reason."), " ", *prose(event.body["reason"])))
        yield Paragraph((Strong("What the harness finds."), " ", _finding(subject, history, before, event)))
        yield from _changes(study.name, before, event)
