"""A run's code, which is a digest for each project file behind it, and whether two runs had the same.

A run also keeps a listing of the project's files as they were when it began. Two runs differ in a file if it
has other digests in their code, or if the first run that has it as code found it otherwise than an earlier
run's listing has it. A part of a run's code is named in one of three ways:

    train.py           a file, with the digest of what it says
    ./train.py         a file, with git's id for it, which can be compared with a listing
    (the input data)   a fact that is no file of the project
"""

from __future__ import annotations

import json
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..paths import ID_LENGTH, LOCAL, files_matching
from ..storage.format import Code
from ..storage.listings import Listing
from ..storage.runs import StoredRun
from ..storage.runsets import RunSet, oldest_first
from ..storage.syntax import digest_content
from . import inputs, tree

if TYPE_CHECKING:  # a worker process needs no rules, and starts sooner without them
    from ..plan.schema import StudyPlan
    from .study import Study

WHOLE_RUNNER = "the runner"
"""Format 1 has one digest for all of a runner's modules. It stands under this name in place of a path."""
ABSENT = "absent"
_SCRIPT = "(the script "
Coming = Mapping[str, str | None]
"""The code of a run that is yet to be made. A part that has no digest is compared with none."""
Differences = dict[str, dict[str, list[StoredRun]]]
"""For each path that has several digests: the runs that had each, oldest first."""
_Part = tuple[Code, list[StoredRun]]
"""Some code, and the runs that had it."""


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
    file = f"{root}/{inputs.path_in(name) or name}"
    try:
        return _digest(root, name, inputs.state_of(file)) if os.path.isfile(file) else None
    except FileNotFoundError:  # it has just gone
        return None


@lru_cache(maxsize=100_000)
def _digest(root: Path, name: str, state: tuple[int, ...]) -> str:
    if path := inputs.path_in(name):
        return inputs.first_digest(root, path)
    return digest_content((root / name).read_bytes(), name)[:ID_LENGTH]


def digests(root: Path, names: Iterable[str]) -> Code:
    return {name: digest for name in names if (digest := digest_file(root, name))}


def edited(root: Path, code: Code) -> list[str]:
    """The files of some code that are on disk with another digest."""
    return [name for name, digest in code.items() if digest_file(root, name) not in (digest, None)]


def _parts(runs: list[StoredRun]) -> list[_Part]:
    """Each run's own code, oldest first, and that of each listing after the first run that had it."""
    parts: dict[object, _Part] = {}
    for run in oldest_first(runs):
        parts[run] = run.manifest.get("code", {}), [run]
        for listing in run.listings:
            parts.setdefault(listing, (listing.code, []))[1].append(run)
    return list(parts.values())


def latest_tree(runs: list[StoredRun]) -> Listing | None:
    """The listing of the project's files that the last of some runs had."""
    return next((run.listings[0] for run in reversed(oldest_first(runs)) if run.listings), None)


def together(runs: list[StoredRun]) -> Code:
    """Every part of some runs' code, each with one of its digests."""
    return {name: digest for code, _ in _parts(runs) for name, digest in code.items()}


def shared_inputs(runs: list[StoredRun]) -> set[str]:
    """The inputs that several runs read. What only one read may be its own checkpoint."""
    readers: Counter[str] = Counter()
    for code, group in _parts(runs):
        for name in code:
            readers[name] += len(group)
    return {name for name, number in readers.items() if number > 1 and inputs.path_in(name)}


def _of_format_1(runs: list[StoredRun]) -> bool:
    return any(run.manifest["runner"] and "code" not in run.manifest for run in runs)


def _edited_before_use(parts: list[_Part]) -> Iterator[_Part]:
    """Git's ids for each file that was edited between some run and the first that had it as its code."""
    used: set[str] = set()
    earlier: dict[Listing, set[StoredRun]] = defaultdict(set)
    for code, group in parts:
        first = group[0] if group and group[0].listings else None
        paths = {name.removeprefix("./") for name in code} - used
        used |= paths
        for listing, others in earlier.items() if paths else ():
            for path in paths:
                name = f"./{path}"
                blob = first.listings[0].blob(path) if first else code.get(name)
                # A manifest has git's id only for a new file that its run looked for.
                before = listing.blob(path) or (ABSENT if first and name in first.manifest["code"] else None)
                if blob and before and blob != before:
                    yield {name: before}, list(others)
                    yield {name: blob}, group
        if first:
            earlier[first.listings[0]].add(first)


def differences(runs: list[StoredRun], coming: Coming | None = None) -> Differences:
    """The files that differ between some runs, and one that is coming."""
    parts = _parts(runs)
    if _of_format_1(runs):
        made = (run for run in oldest_first(runs) if run.manifest["runner"])
        parts += [({WHOLE_RUNNER: str(run.manifest["runner"])}, [run]) for run in made]
    parts.append(({name: digest for name, digest in (coming or {}).items() if digest}, []))
    if coming or len({run.listings[0] for run in runs if run.listings}) > 1:
        parts = [*_edited_before_use(parts), *parts]
    first: Code = {}
    names = {name for code, _ in parts for name in code if first.setdefault(name, code[name]) != code[name]}
    names -= {f"./{name}" for name in names}
    found: dict[str, dict[str, set[StoredRun]]] = {name: {} for name in sorted(names)}
    for code, group in parts:
        for name in names.intersection(code):
            found[name].setdefault(code[name], set()).update(group)
    return {name: {form: oldest_first(list(had)) for form, had in found[name].items()} for name in found}


def _accepts(amendment: Any, run_set: str, path: str, digests: Iterable[str]) -> bool:
    by_path = amendment.get("code", {}).get(run_set, {})
    accepted = by_path.get(path, amendment["runners"].get(run_set, ()) if path == WHOLE_RUNNER else ())
    return set(digests) <= set(accepted)


def is_shown_harmless(study: Study, run_set: str, path: str, digests: Iterable[str]) -> bool:
    """Whether an amendment found the same results under these forms of a file."""
    showings = (event for event in study.ledger.amendments if run_set in event.body.get("same_results", {}))
    return any(_accepts(event.body, run_set, path, digests) for event in showings)


def unaccepted(study: Study, run_set: RunSet, coming: Coming | None = None) -> Differences:
    """The differences in a set that no amendment accepts."""
    return {
        path: forms
        for path, forms in differences(run_set.counted, coming).items()
        if not any(_accepts(event.body, run_set.name, path, forms) for event in study.ledger.amendments)
    }


def on_disk(study: Study, run_set: RunSet) -> dict[str, str | None]:
    """The digests that the files behind a set's runs have now."""
    root, runs = study.root, run_set.counted
    every, shared = set(together(runs)), shared_inputs(runs)
    every -= set(map(inputs.name_of, files_matching(root, *study.plan.secrets)))
    by_blob = {name for name in every if name.startswith("./")}
    others = (name for name in every - by_blob if name in shared or not inputs.path_in(name))
    now = {name: digest_file(root, name) for name in others}
    if by_blob:
        listed, paths = tree.unignored(root), (name.removeprefix("./") for name in by_blob)
        blobs = tree.blobs(root, {path: listed.get(path) for path in paths}, latest_tree(runs))
        now |= {f"./{path}": blob for path, blob in blobs.items()}
    if study.plan.runner and _of_format_1(runs):
        now[WHOLE_RUNNER] = study.runner_digest
    return now


def refusal_file(study: Study, run_set: str) -> Path:
    """It holds what the last refused run had that no file on disk shows, such as another script."""
    return study.root / LOCAL / study.name / f"refused-{run_set}.json"


def to_come(study: Study, run_set: RunSet) -> dict[str, str | None]:
    """The code that a further run of a set would have, as far as can be told without starting one."""
    file = refusal_file(study, run_set.name)
    refused = json.loads(file.read_bytes()) if file.exists() else {}
    return on_disk(study, run_set) | refused | inputs.as_facts(inputs.digests(study))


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


def harmless_hint(study: Study) -> str:
    return (
        f"If the change moves no result, `{study.command('amend')} --same-results --reason ...` makes a few "
        "runs again to show that, and both versions then count as one. An entry that reads an arm "
        "with no runs yet then confirms given the others."
    )
