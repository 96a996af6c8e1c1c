"""A run's code, which is a digest for each project file behind it, and whether two runs had the same."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import PreregError, listing
from ..files import digest_bytes, untracked_folder
from ..paths import ID_LENGTH, LOCAL
from ..storage.format import Code
from ..storage.runs import StoredRun
from ..storage.runsets import RunSet, oldest_first
from ..storage.syntax import digest_source, read_source

if TYPE_CHECKING:  # a worker process needs no rules, and starts sooner without them
    from .study import Study

WHOLE_RUNNER = "the runner"
"""Format 1 has one digest for all of a runner's modules. It stands under this name in place of a path."""
Differences = dict[str, dict[str, list[StoredRun]]]
"""For each path that has several digests: the runs that had each, oldest first."""


def is_file(path: str) -> bool:
    """A run's code may also hold facts, such as which function made it. Their names are in parentheses."""
    return not path.startswith("(")


def digest_file(root: Path, path: str) -> str | None:
    """A file's digest, or None if there is no such file. Comments and layout in Python do not count."""
    if not (file := root / path).is_file():
        return None
    state = file.stat()
    return _digest(root, path, (state.st_size, state.st_mtime_ns, state.st_ctime_ns))[:ID_LENGTH]


@lru_cache(maxsize=100_000)
def _digest(root: Path, path: str, state: tuple[int, ...]) -> str:
    try:
        if path.endswith(".py"):
            return digest_source(read_source(root, path), path)
        if path.endswith(".ipynb"):  # running a notebook changes its outputs, which are no code
            cells = json.loads((root / path).read_bytes())["cells"]
            sources = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
            return digest_bytes(json.dumps([source for source in sources if source]).encode())
    except (PreregError, ValueError, KeyError, TypeError):
        pass  # it is not what its name says, so it counts as data
    return digest_bytes((root / path).read_bytes())


def _by_digest(runs: list[StoredRun]) -> Differences:
    of_format_1 = any(run.manifest["runner"] and "code" not in run.manifest for run in runs)
    found: Differences = defaultdict(lambda: defaultdict(list))
    for run in runs:
        for path, digest in run.manifest.get("code", {}).items():
            found[path][digest].append(run)
        if of_format_1 and (runner := run.manifest["runner"]):
            found[WHOLE_RUNNER][runner].append(run)
    return found


def differences(runs: list[StoredRun], coming: Mapping[str, str | None] | None = None) -> Differences:
    """The files that differ between runs. `coming` is the code of a run that is yet to be made."""
    found = _by_digest(oldest_first(runs))
    for path, digest in (coming or {}).items():
        if digest and path in found:
            found[path].setdefault(digest, [])
    return {path: digests for path, digests in sorted(found.items()) if len(digests) > 1}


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
    paths = _by_digest(run_set.counted).keys()
    now = {path: digest_file(study.root, path) for path in paths}
    if WHOLE_RUNNER in paths and study.plan.runner:
        now[WHOLE_RUNNER] = study.runner_digest
    return now


def _refused_file(study: Study, run_set: str) -> Path:
    return study.root / LOCAL / study.name / f"refused-{run_set}.json"


def last_refused(study: Study, run_set: RunSet) -> Code:
    """What the last refused run had that no file on disk shows, such as being made by another script."""
    file = _refused_file(study, run_set.name)
    return json.loads(file.read_bytes()) if file.exists() else {}


def require_same(study: Study, run_set: RunSet, coming: Code, runner: str | None) -> None:
    """Refuse a run before it starts, if its code would differ from that of the set's other runs."""
    now = on_disk(study, run_set) | coming | {WHOLE_RUNNER: runner}
    file = _refused_file(study, run_set.name)
    if not (changed := unaccepted(study, run_set, now)):
        file.unlink(missing_ok=True)
        return
    untracked_folder(study.root / LOCAL)
    file.parent.mkdir(exist_ok=True)
    file.write_text(
        json.dumps({path: now.get(path) for path in changed if not (study.root / path).is_file()})
    )
    ways = [f"set the earlier runs aside with `{study.command('retract', run_set.name)} --reason ...`"]
    if study.frozen:
        ways.insert(
            0,
            f"accept both with `{study.command('amend')} --reason ...`, after which an entry that reads "
            "runs of both is shown as mixed code and does not confirm",
        )
    raise PreregError(
        f"the code has changed since the earlier runs of {run_set.name}: {listing(changed)}. No run was "
        "started, "
        f"so undoing the edit costs nothing. Otherwise {'; or '.join(ways)}."
    )
