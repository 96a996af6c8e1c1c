"""Lists the files of a project that can be a run's code."""

import os
import re
import tempfile
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

from ..paths import LOCAL, PLAN_FILE, RECORD, RULES, files_matching
from ..plan.commands import fill
from ..plan.schema import StudyPlan
from ..storage.git import Repository

_NEVER = re.compile(
    rf"{RECORD.pattern}|{re.escape(LOCAL)}/|{re.escape(PLAN_FILE)}$|"
    r"(.*/)?(\.git|__pycache__|site-packages|dist-packages|\.ipynb_checkpoints|\.\w+_cache)/"
)
"""The plan, the harness's record, installed libraries and caches."""
_BESIDE_THE_WORK = re.compile(
    rf"({RULES}|report|\.github)/|hypotheses\.schema\.json$|(.*/)?(\.gitignore|\.gitattributes|\.DS_Store)$|"
    r"(.*/)?(README|LICEN[CS]E|CHANGELOG|CITATION|NOTES|TODO)(\.txt|\.cff)?$|.*\.(md|rst|tex|bib|pdf|docx)$"
)
"""Prose, rules and reports. They count only if a run is seen to read them, or if the plan names them."""
_NOT_LISTED = ("/experiments/*/runs/", "__pycache__/", "site-packages/", f"{LOCAL}/")


def can_be_code(path: str) -> bool:
    return not _NEVER.match(path)


def _listed_by_git(root: Path) -> list[str]:
    repository = Repository(root)
    listing = ["ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    listing += [f"--exclude={pattern}" for pattern in _NOT_LISTED]
    if repository.place:
        answer = repository.run(*listing, "--", ".", ":(exclude,glob)experiments/*/runs/**")
    else:  # a copy with no repository still has its .gitignore files, which an empty one reads
        with tempfile.TemporaryDirectory() as empty:
            repository.run("init", "--quiet", "--bare", "--template=", empty)
            answer = repository.run(f"--git-dir={empty}", "--work-tree=.", *listing)
    return os.fsdecode(answer).split("\0")[:-1]


def _walked(root: Path) -> Iterator[str]:
    for folder, inner, names in os.walk(root):
        base = PurePosixPath(Path(folder).relative_to(root))
        inner[:] = [name for name in inner if can_be_code(f"{base / name}/")]
        yield from (str(base / name) for name in names)


def unignored(root: Path) -> set[str]:
    """The files that git does not ignore, with those of submodules. A link to a folder ends in a slash."""
    try:
        listed = _listed_by_git(root)
    except FileNotFoundError:  # git is not installed
        listed = list(_walked(root))
    environments = tuple(path.removesuffix("pyvenv.cfg") for path in listed if path.endswith("/pyvenv.cfg"))
    found = set()
    for path in filter(can_be_code, listed):
        if path.startswith(environments):
            continue
        folder = path.removesuffix("/")
        if not os.path.isdir(f"{root}/{path}"):
            found.add(path)
        elif os.path.islink(f"{root}/{folder}"):
            found.add(f"{folder}/")
        elif os.path.exists(f"{root}/{folder}/.git"):
            found.update(f"{folder}/{inner}" for inner in unignored(root / folder))
    return found


def data_files(root: Path, plan: StudyPlan) -> set[str]:
    """The files that the plan calls inputs, outputs or artifacts, which are therefore no code."""
    written = [*(table.from_ for table in plan.outputs.values() if table.from_), *plan.artifacts]
    patterns = [*plan.inputs, *(fill(template, lambda field: "*") for template in written)]
    return {path for pattern in patterns for path in files_matching(root, pattern.removesuffix("/"))}


def presumed_code(root: Path, plan: StudyPlan, listed: Collection[str]) -> list[str]:
    """The files behind a run that cannot be watched: the plan's `code`, or else most of those `listed`."""
    if plan.code:
        paths = {path for pattern in plan.code for path in files_matching(root, pattern.removesuffix("/"))}
    else:
        paths = {path for path in listed if not _BESIDE_THE_WORK.match(path)} - _exported(listed)
    paths -= data_files(root, plan)
    streams = _files_of_streams()
    found = []
    for path in sorted(filter(can_be_code, paths)):
        with suppress(OSError):
            state = os.stat(f"{root}/{path}")
            if not path.endswith("/") and (state.st_dev, state.st_ino) not in streams:
                found.append(path)
    return found


def _exported(listed: Collection[str]) -> set[str]:
    """The tables that `prereg export` has written, which change with the results."""
    folders = {path.removesuffix("export.json") for path in listed if path.endswith("/export.json")}
    folders = {folder for folder in folders if f"{folder}macros.tex" in listed}
    tables = (path for path in listed if path.endswith((".csv", ".txt", "/export.json")))
    return {path for path in tables if f"{path.rpartition('/')[0]}/" in folders}


def _files_of_streams() -> set[tuple[int, int]]:
    """Where this process's own output goes, as with `prereg run > log.txt`."""
    found = set()
    for descriptor in (1, 2):
        with suppress(OSError):
            state = os.fstat(descriptor)
            found.add((state.st_dev, state.st_ino))
    return found
