"""A run's code, which is a digest for each project file behind it, and whether two runs had the same."""

from __future__ import annotations

import json
import os
import stat
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import PreregError, listing
from ..files import untracked_folder
from ..paths import ID_LENGTH, LOCAL, files_matching
from ..storage.format import Code
from ..storage.listings import Listing
from ..storage.runs import StoredRun
from ..storage.runsets import RunSet, oldest_first
from ..storage.syntax import digest_content
from . import inputs, made, tree

if TYPE_CHECKING:  # a worker process needs no rules, and starts sooner without them
    from ..plan.schema import StudyPlan
    from .study import Study

WHOLE_RUNNER = "the runner"
"""Format 1 has one digest for all of a runner's modules. It stands under this name in place of a path."""
_SCRIPT = "(the script "
Differences = dict[str, dict[str, list[StoredRun]]]
"""For each path that has several digests: the runs that had each, oldest first."""


@dataclass(frozen=True)
class Scope:
    """What the project's files are to the runs of one set."""

    listed: Collection[str] = ()
    """Those that git does not ignore."""
    presumed: Sequence[str] = ()
    """The code of a run that cannot be watched."""
    is_declared: bool = False
    """Whether that is the plan's `code`, which counts for a watched run too."""
    frozen: frozenset[str] = frozenset()
    inputs: Collection[str] = ()
    data: Collection[str] = ()
    """The plan's inputs, outputs, artifacts and secrets."""
    shared_inputs: Collection[str] = ()
    """The names of the ignored files that several of the set's runs have read."""
    basis: str = ""
    """A digest of the plan's inputs, and of the settings that all the set's arms share."""


@dataclass
class Used:
    """What a run has had of the project's files."""

    code: Code
    presumes: bool = False
    """Whether all the presumed code counts, though `code` may have no room for it."""
    reads_arm: bool = False
    """Whether the code that was watched mentions the arm."""
    changed: list[str] = field(default_factory=list)
    """While it ran."""
    written: set[str] = field(default_factory=set)
    """The listed files that have turned out to be outputs."""


def script_fact(name: str) -> str:
    """What a run's code calls a script that lies outside the project."""
    return f"{_SCRIPT}{name})"


def has_an_outside_script(run: StoredRun) -> bool:
    return any(name.startswith(_SCRIPT) for name in run.manifest.get("code", {}))


def is_file(path: str) -> bool:
    """A run's code may also hold facts, such as which function made it. Their names are in parentheses."""
    return not path.startswith("(")


def digest_file(root: Path, name: str) -> str | None:
    """The digest that a part of a run's code has now, or None if it is no file that is here.

    Comments and layout in Python do not count. An input counts byte for byte, unless a run made it.
    """
    try:
        state = os.stat(f"{root}/{inputs.path_in(name) or name}")
    except (OSError, ValueError):
        return None
    if not stat.S_ISREG(state.st_mode):
        return None
    return _digest(root, name, (state.st_size, state.st_mtime_ns, state.st_ctime_ns))


@lru_cache(maxsize=100_000)
def _digest(root: Path, name: str, state: tuple[int, ...]) -> str:
    if path := inputs.path_in(name):
        return made.first_digest(root, path, inputs.digest(root, [path]))
    return digest_content((root / name).read_bytes(), name)[:ID_LENGTH]


def digests(root: Path, names: Iterable[str]) -> Code:
    return {name: digest for name in names if (digest := digest_file(root, name))}


def edited(root: Path, code: Code) -> list[str]:
    """The files of some code that are on disk with another digest."""
    return [name for name, digest in code.items() if digest_file(root, name) not in (digest, None)]


def _by_listing(runs: Iterable[StoredRun]) -> dict[Listing, list[StoredRun]]:
    found = defaultdict(list)
    for run in runs:
        for listing_ in run.listings:
            found[listing_].append(run)
    return found


def latest_tree(runs: list[StoredRun]) -> Listing | None:
    """The listing of the project's files that the last of some runs had."""
    return next((run.listings[0] for run in reversed(oldest_first(runs)) if run.listings), None)


def together(runs: list[StoredRun]) -> Code:
    """Every part of some runs' code, each with one of its digests."""
    found: Code = {}
    for part in (
        *(listed.code for listed in _by_listing(runs)),
        *(run.manifest.get("code", {}) for run in runs),
    ):
        found |= part
    return found


def shared_inputs(runs: list[StoredRun]) -> set[str]:
    """The inputs that several runs read. What only one read may be its own checkpoint."""
    readers = Counter(name for run in runs for name in run.manifest.get("code", ()))
    for listed, group in _by_listing(runs).items():
        readers.update(dict.fromkeys(listed.code, len(group)))
    return {name for name, number in readers.items() if number > 1 and inputs.path_in(name)}


def _by_digest(runs: list[StoredRun]) -> Differences:
    of_format_1 = any(run.manifest["runner"] and "code" not in run.manifest for run in runs)
    found: Differences = defaultdict(lambda: defaultdict(list))
    for run in runs:
        for path, digest in run.manifest.get("code", {}).items():
            found[path][digest].append(run)
        if of_format_1 and (runner := run.manifest["runner"]):
            found[WHOLE_RUNNER][runner].append(run)
    return found


def _add_listed(found: Differences, runs: list[StoredRun], coming: Code) -> None:
    """Add the code that stands in listings. These are long, so only what differs is taken."""
    groups = _by_listing(runs)
    first = {name: next(iter(digests)) for name, digests in found.items()} | coming
    differing = {
        name
        for one in groups
        for name, digest in one.code.items()
        if first.setdefault(name, digest) != digest
    }
    for name in differing:
        for listed, group in groups.items():
            if name in listed.code:
                found[name][listed.code[name]] += group


def _edited_before_use(runs: list[StoredRun], coming: Code) -> Differences:
    """The files that were edited between some run and the first one that had them as its code."""
    found: Differences = {}
    used: set[str] = set()
    earlier: dict[Listing, list[StoredRun]] = {}

    def compare(path: str, blob: str | None, users: list[StoredRun]) -> None:
        used.add(path)
        for listed, group in earlier.items():
            if blob and (before := listed.blob(path)) not in (None, blob):
                forms = found.setdefault(f"./{path}", {})
                forms[str(before)] = forms.get(str(before), []) + group
        if f"./{path}" in found:
            found[f"./{path}"][str(blob)] = users

    if not coming and len({run.listings[0] for run in runs if run.listings}) < 2:
        return found
    for run in runs:
        if not run.listings:
            used.update(run.manifest.get("code", ()))
            continue
        own = run.listings[0]
        # A listing that an earlier run had brings nothing new, unless it holds what this one read.
        listed_names = (name for one in run.listings if one not in earlier for name in one.code)
        for name in (*run.manifest.get("code", ()), *listed_names):
            if (path := name.removeprefix("./")) not in used:
                compare(path, own.blob(path) if earlier else None, [run])
        earlier.setdefault(own, []).append(run)
    for name, blob in coming.items():
        if name.removeprefix("./") not in used:
            compare(name.removeprefix("./"), blob, [])
    return found


def differences(runs: list[StoredRun], coming: Mapping[str, str | None] | None = None) -> Differences:
    """The files that differ between runs. `coming` is the code of a run that is yet to be made.

    A name that starts with ./ has git's id for its digest, which cannot be compared with the other kind.
    """
    runs, known = oldest_first(runs), {name: digest for name, digest in (coming or {}).items() if digest}
    found = _by_digest(runs)
    _add_listed(found, runs, known)
    for name in known.keys() & found.keys():
        found[name].setdefault(known[name], [])
    by_blob = {name: blob for name, blob in known.items() if name.startswith("./")}
    changed = _edited_before_use(runs, by_blob)
    changed |= {name: digests for name, digests in found.items() if len(digests) > 1}
    twice = {f"./{name}" for name in changed}
    return {name: digests for name, digests in sorted(changed.items()) if name not in twice}


def is_shown_harmless(study: Study, run_set: str, path: str, digests: Iterable[str]) -> bool:
    """Whether an amendment found the same results under these forms of a file."""
    return any(
        set(digests) <= set(event.body.get("code", {}).get(run_set, {}).get(path, ()))
        for event in study.ledger.amendments
        if run_set in event.body.get("same_results", {})
    )


def unaccepted(study: Study, run_set: RunSet, coming: Mapping[str, str | None] | None = None) -> Differences:
    """The differences in a set that no amendment accepts."""

    def accepted(path: str, digests: Iterable[str]) -> bool:
        for event in study.ledger.amendments:
            by_path = event.body.get("code", {}).get(run_set.name, {})
            by_path = {WHOLE_RUNNER: event.body["runners"].get(run_set.name, [])} | by_path
            if set(digests) <= set(by_path.get(path, ())):
                return True
        return False

    found = differences(run_set.counted, coming)
    return {path: digests for path, digests in found.items() if not accepted(path, digests)}


def on_disk(study: Study, run_set: RunSet) -> dict[str, str | None]:
    """The digests that the files behind a set's runs have now."""
    root, runs = study.root, run_set.counted
    every, shared = set(together(runs)), shared_inputs(runs)
    every -= set(map(inputs.name_of, tree.matching(root, study.plan.secrets)))
    by_blob = {name for name in every if name.startswith("./")}
    others = (name for name in every - by_blob if name in shared or not inputs.path_in(name))
    now = {name: digest_file(root, name) for name in others}
    if by_blob:
        listed, paths = tree.unignored(root), (name.removeprefix("./") for name in by_blob)
        blobs = tree.blobs(root, {path: listed.get(path) for path in paths}, latest_tree(runs))
        now |= {f"./{path}": blob for path, blob in blobs.items()}
    if study.plan.runner and any(run.manifest["runner"] and "code" not in run.manifest for run in runs):
        now[WHOLE_RUNNER] = study.runner_digest
    return now


def _refused_file(study: Study, run_set: str) -> Path:
    return study.root / LOCAL / study.name / f"refused-{run_set}.json"


def last_refused(study: Study, run_set: RunSet) -> Code:
    """What the last refused run had that no file on disk shows, such as being made by another script."""
    file = _refused_file(study, run_set.name)
    return json.loads(file.read_bytes()) if file.exists() else {}


def to_come(study: Study, run_set: RunSet) -> dict[str, str | None]:
    """The code that a further run of a set would have, as far as can be told without starting one."""
    return on_disk(study, run_set) | last_refused(study, run_set) | inputs.as_facts(inputs.digests(study))


def _way_out(root: Path, plan: StudyPlan, name: str) -> str:
    path = inputs.path_in(name) or name.removeprefix("./")
    if path.endswith(".py") or not is_file(path):
        return ""
    for key, patterns in (("inputs", plan.inputs), ("code", plan.code)):
        if path in files_matching(root, *patterns):
            return f" If the plan's `{key}` lists a log, an output or a note, take that out of `{key}`."
    if inputs.path_in(name):
        return " List a file that holds only keys or passwords under the plan's `secrets`."
    if plan.code:
        return " A log, an output or a note is no code: list such files in .gitignore."
    return (
        " A log, an output or a note is no code: list such files in .gitignore, or name the files that are "
        "code under the plan's `code`."
    )


def not_code_hint(root: Path, plan: StudyPlan, names: Iterable[str]) -> str:
    """What to do if changed files should never have counted. That depends on why they did."""
    return "".join(dict.fromkeys(_way_out(root, plan, name) for name in names))


def require_same(study: Study, run_set: RunSet, coming: Code, runner: str | None) -> None:
    """Refuse a run before it starts, if its code would differ from that of the set's other runs."""
    found = on_disk(study, run_set)
    now = found | coming | {WHOLE_RUNNER: runner}
    file = _refused_file(study, run_set.name)
    if not (changed := unaccepted(study, run_set, now)):
        file.unlink(missing_ok=True)
        return
    untracked_folder(study.root / LOCAL)
    file.parent.mkdir(exist_ok=True)
    file.write_text(json.dumps({name: now.get(name) for name in changed if not found.get(name)}))
    ways = [f"set the earlier runs aside with `{study.command('retract', run_set.name)} --reason ...`"]
    harmless = ""
    if study.frozen:
        harmless = f" {harmless_hint(study)}" if run_set.registered else ""
        ways.insert(
            0,
            f"accept both with `{study.command('amend')} --reason ...`, after which an entry that reads "
            "runs of both is shown as mixed code and does not confirm",
        )
    raise PreregError(
        f"the code has changed since the earlier runs of {run_set.name}: {listing(changed)}. No further "
        f"run was started, so undoing the edit costs nothing.{harmless} Otherwise {'; or '.join(ways)}."
        f"{not_code_hint(study.root, study.plan, changed)}"
    )


def harmless_hint(study: Study) -> str:
    return (
        f"If the change moves no result, `{study.command('amend')} --same-results --reason ...` makes a few "
        "runs again to show that, and both versions then count as one. An entry that reads an arm "
        "with no runs yet then confirms given the others."
    )
