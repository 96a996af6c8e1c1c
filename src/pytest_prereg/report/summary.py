"""`prereg summary`: the verdicts in Markdown, with what has changed since another commit."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from ..errors import PreregError
from ..paths import PLAN_FILE
from ..project import trust
from ..project.project import Project
from ..scoring.results import Results
from ..scoring.view import EntryView, SetView
from ..storage.git import Repository
from ..storage.ledger import Ledger
from . import findings, markdown
from .blocks import Block, Bullets, Code, Heading, Mono, Paragraph, Strong, Text, prose, with_stop


def _scored(project: Project) -> Results:
    results = Results(project)
    for name in results.studies:
        results.settle(name)
    return results


def _faults(results: Results) -> list[str]:
    of_studies = (fault for score in results.every_score for fault in score.faults)
    return trust.shown([*results.faults, *of_studies])


def _check_out(repository: Repository, commit: str, folder: Path) -> Path:
    """The project's files as a commit has them, with no history: later runs must not bear on its standing."""
    assert repository.place
    private = [f"--git-dir={folder / 'git'}", f"--work-tree={folder / 'files'}"]
    (folder / "files").mkdir()
    repository.run(
        "clone", "--quiet", "--shared", "--bare", str(repository.place.git_folder), str(folder / "git")
    )
    repository.run("-C", str(folder / "files"), *private, "read-tree", "--reset", "-u", commit)
    return folder / "files" / repository.place.prefix


def _state(entry: EntryView) -> str:
    replications = f" ({entry.replications_text})" if entry.replications else ""
    return f"{entry.verdict}, {entry.standing}{replications}"


def _entry_changes(before: SetView | None, now: SetView) -> Iterator[Text]:
    earlier = {entry.name: _state(entry) for entry in before.entries} if before else {}
    for entry in now.entries:
        was = earlier.pop(entry.name, None)
        if was is None:
            yield Strong(entry.name), f" is new: {_state(entry)}."
        elif was != _state(entry):
            yield Strong(entry.name), f" was {was}. It is now {_state(entry)}."
    for name, was in earlier.items():
        yield Strong(name), f" was {was}. It has left the plan."


def _new_events(ledger: Ledger, before: Ledger | None) -> Iterator[Text]:
    verbs = {"freeze": "Frozen", "amend": "Amended", "retract": "Runs retracted", "retire": "Retired"}
    for event in ledger.events.values():
        if event.kind in verbs and not (before and event.id in before.events):
            reason = f": {given}" if (given := event.body.get("reason")) else ""
            yield Strong(verbs[event.kind]), *prose(with_stop(f" on {event.date}{reason}"))


def _changes(project: Project, results: Results, base: Project | None) -> Iterator[Block]:
    earlier = _scored(base) if base else Results(None)
    if _faults(earlier):
        yield Paragraph("No verdict could be trusted there, so none is compared.", "notice")
    views, views_before = results.views, earlier.views
    for name in dict.fromkeys([*project.studies, *project.retired, *earlier.studies]):
        ledger = project.archive.ledger(name)
        items = list(_new_events(ledger, base.archive.ledger(name) if base else None))
        if name not in project.studies and name in earlier.studies:
            was = f" Its verdicts were: {views_before[name].in_brief}" if name in views_before else ""
            items.append(prose(with_stop(f"It has left the plan.{was}")))
        elif name in views and not _faults(earlier):
            items += _entry_changes(views_before.get(name), views[name])
        edits = []
        if name in project.studies and name in earlier.studies:
            edits = project.studies[name].snapshot.changes_since(earlier.studies[name].snapshot)
        if items or edits:
            yield Heading(3, name)
        if items:
            yield Bullets(items)
        if edits:
            yield Paragraph("Its bounds, claims, design or rules have changed:")
            yield Code("\n".join(edits), "diff")


def _since(project: Project, results: Results, revision: str) -> Iterator[Block]:
    repository = Repository(project.root)
    commit = repository.ask("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
    if not (commit := commit.strip()):
        raise PreregError(f"--base: git has no commit {revision!r} here. In CI, fetch the whole history.")
    yield Heading(2, ("What has changed since ", Mono(commit[:12])))
    with tempfile.TemporaryDirectory(prefix="prereg-base-") as folder:
        root = _check_out(repository, commit, Path(folder))
        try:
            base = Project(root) if (root / PLAN_FILE).exists() else None
        except PreregError:
            yield Paragraph("The plan could not be read there, so everything is shown as new.", "notice")
            base = None
        yield from list(_changes(project, results, base)) or [Paragraph("Nothing in any study.")]


def summary(project: Project, base: str | None = None) -> tuple[str, bool]:
    """The Markdown, and whether its verdicts can be trusted."""
    results = _scored(project)
    blocks: list[Block] = []
    if faults := _faults(results):
        blocks += [Heading(2, "No verdict can be trusted"), Code("\n".join(faults), "text")]
    if base is not None:
        blocks += _since(project, results, base)
    if views := results.views.values():
        blocks += [Heading(2, "Verdicts"), *findings.verdicts(views)]
    blocks += findings.disclosures(views, results.notes)
    return markdown.document(blocks), not faults
