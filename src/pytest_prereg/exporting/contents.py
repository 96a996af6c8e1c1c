"""Chooses the files of a bundle.

Those that the verdicts rest on, and those that make the runs and exhibits.
"""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath

from ..errors import PreregError, listing
from ..files import document_id, to_json
from ..paths import LEDGERS, MANIFEST, PLAN_FILE, RULES, files_matching, runs_folder, texts_in
from ..plan.commands import arguments_of
from ..plan.gate import input_patterns
from ..project import code, inputs, tree
from ..project.project import Project
from ..project.study import Study
from ..report import exhibits
from ..storage.runs import IMPORT_MANIFEST, Failure, StoredRun
from ..storage.syntax import program
from ..storage.tables import file_name
from .scanning import why_secret

MOST_BYTES = 100_000_000
"""Of one file that no verdict needs, unless it was asked for."""
ENVIRONMENT = ("requirements*.txt", "environment.y*ml")
"""At the project's root. They say what to install."""
SIGNED = ("README*", "LICEN[CS]E*", "CITATION*", "pyproject.toml", "setup.py", "setup.cfg", "*.lock")
"""At the project's root. They name their authors, often in ways that no search would find."""
SCRIPTS = re.compile(r"(\.(py|sh|ipynb|[Rr]|jl|m|ps1|bat|smk)|[Mm]akefile|Snakefile)$")


@dataclass(frozen=True)
class Choices:
    """The options of `prereg bundle`."""

    anonymous: bool = False
    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    allow: Sequence[str] = ()
    """Paths and texts that may go in, though they are ignored, look like secrets or name an author."""
    hide: Sequence[str] = ()


@dataclass
class Contents:
    files: dict[str, bytes] = field(default_factory=dict)
    sealed: set[str] = field(default_factory=set)
    """The stored and frozen files, which no one can alter unseen."""
    left_out: dict[str, str] = field(default_factory=dict)
    """The files that were wanted, each with why it was not taken."""
    other_scripts: list[str] = field(default_factory=list)
    """Those of the project that nothing on record reads. Those that name a data file are first."""
    without_messages: int = 0
    """How many failed attempts have lost the text of their errors."""


def _record(project: Project) -> Iterator[str]:
    """The stored files of all studies, since the standing of each rests on the runs of the others too."""
    root, archive = project.root, project.archive
    for pattern in ("*/*.json", "*/timestamps/*.tsr"):
        yield from (file.relative_to(root).as_posix() for file in (root / LEDGERS).glob(pattern))
    for name in archive.studies_with_runs:
        folder = runs_folder(name)
        yield from (f"{folder}/begun-{one}.json" for one in archive.launch_records(name)[0])
        imports = (root / folder).glob(f"*/import-*/{IMPORT_MANIFEST}")
        yield from (file.relative_to(root).as_posix() for file in imports)
        for run_set in archive.sets_of(name):
            reader = archive.reader(name, run_set)
            for run in (*reader.runs, *(damage.run for damage in reader.damage if damage.run)):
                yield f"{run.path}/{MANIFEST}"
                for listed in run.listings:
                    whole = [] if listed.problem else filter(None, (listed, listed.base))
                    yield from (f"{folder}/{one.file.name}" for one in whole)
                yield from (f"{run.path}/{file_name(*table)}" for table in run.manifest["tables"].items())


def _stand_ins(project: Project) -> dict[str, StoredRun]:
    """By its folder: a copy, with only the kind of its failure, of each attempt that stored a message.

    Formats 1 and 2 did that. The copy has a digest of its own, and names the attempt that it stands for.
    """
    archive, found = project.archive, {}
    for name in archive.studies_with_runs:
        for run in (run for run_set in archive.sets_of(name) for run in archive.reader(name, run_set).runs):
            if run.failed and run.manifest["error"] not in list(Failure):
                manifest = run.manifest.copy()
                manifest["error"] = Failure.GAVE_UP if run.given_up else Failure.CRASHED
                manifest["in_place_of"] = run.id
                path = f"{run.path.rpartition('/')[0]}/{document_id(manifest)}"
                found[run.path] = StoredRun(run.id, path, manifest, run.tables)
    return found


def _program(root: Path, entry: str) -> Collection[str]:
    with suppress(PreregError):  # a file that does not parse can still be read by a reviewer
        return program(root, entry)
    return [entry]


def _behind_the_runs(study: Study, listed: Collection[str]) -> Iterator[str]:
    """The files that a study's runs read, or may read. Some of the names may be of no file."""
    root, plan = study.root, study.plan
    for run_set in study.sets.values():
        yield from (
            inputs.path_in(name) or name.removeprefix("./") for name in code.together(run_set.counted)
        )
    if plan.runner:
        yield from _program(root, plan.runner.partition(":")[0])
    words = [word.rpartition("=")[2] for arm in plan.arms for word in arguments_of(plan, arm)]
    # Once a command has run, its runs say which of the project's files count as its code.
    if plan.code or (words and not any(run_set.counted for run_set in study.sets.values())):
        yield from tree.presumed_code(root, plan, listed)
    for pattern in input_patterns(plan):
        yield from files_matching(root, pattern)
    # A run of format 1 lists no files, and a library may open one unseen, so those that the plan names count.
    settings = [plan.settings_of(name, arm) for name in study.sets for arm in plan.arms]
    yield from map(os.path.normpath, (*words, *texts_in([*settings, plan.grid])))


def _wanted(project: Project, listed: Collection[str], *, anonymous: bool) -> Iterator[str]:
    root = project.root
    sources = [path for path in listed if path.startswith(f"{RULES}/") and path.endswith(".py")]
    for study in project.studies.values():
        yield from _behind_the_runs(study, listed)
        sources += [*study.snapshot.sources, exhibits.path_of(study)]
    for source in sources:
        if (root / source).is_file():
            yield from _program(root, source)
    patterns = ENVIRONMENT if anonymous else (*ENVIRONMENT, *SIGNED, ".gitignore")
    yield from (path for path in listed if "/" not in path and any(fnmatch(path, one) for one in patterns))


def _is_inside(root: Path, path: str) -> bool:
    parts = PurePosixPath(path)
    return not parts.is_absolute() and ".." not in parts.parts and os.path.isfile(root / path)


def _ignored(project: Project, paths: Iterable[str]) -> set[str]:
    """Those of the plan and the record that git ignores. `tree.unignored` passes over both."""
    repository = project.archive.repository
    if not repository.place:
        return set()
    given = os.fsencode("\0".join(paths))
    return set(
        os.fsdecode(repository.run("check-ignore", "-z", "--stdin", given=given, statuses=(0, 1))).split("\0")
    )


def _why_not(root: Path, path: str, listed: Collection[str]) -> str | None:
    if (target := (root / path).resolve()) != root / path:
        if not target.is_relative_to(root) or target.relative_to(root).as_posix() not in listed:
            return "is a link to a file outside the project, or to one that git ignores"
    elif path not in listed:
        return "is ignored by git"
    return None


def _scripts(root: Path, paths: Iterable[str], wanted: Iterable[str]) -> list[str]:
    data = {os.fsencode(PurePosixPath(path).name) for path in wanted if not SCRIPTS.search(path)}

    def names_no_data(path: str) -> bool:
        content = (root / path).read_bytes()
        return not any(name in content for name in data)

    scripts = sorted(path for path in paths if SCRIPTS.search(path) and _is_inside(root, path))
    return sorted(scripts, key=names_no_data)


def _named(root: Path, option: str, patterns: Sequence[str]) -> set[str]:
    paths = set()
    for pattern in patterns:
        found = files_matching(root, os.path.normpath(pattern))
        if not found or not all(_is_inside(root, path) for path in found):
            raise PreregError(f"{option} {pattern} names no file of the project. Give a path from its root.")
        paths.update(found)
    return paths


def gather(project: Project, choices: Choices) -> Contents:
    """A file that cannot be taken is left out or, if a verdict needs it, refused."""
    root, listed = project.root, set(tree.unignored(project.root))
    record = {path for path in _record(project) if (root / path).is_file()}
    listed |= {PLAN_FILE, *record} - _ignored(project, [PLAN_FILE, *record])
    contents = Contents(sealed=record | {path for s in project.studies.values() for path in s.snapshot.paths})
    needed = {PLAN_FILE, *contents.sealed}
    included = _named(root, "--include", choices.include)
    excluded = _named(root, "--exclude", choices.exclude)
    wanted = {
        path for path in _wanted(project, listed, anonymous=choices.anonymous) if _is_inside(root, path)
    }
    stand_ins = _stand_ins(project) if choices.anonymous else {}
    contents.without_messages = len(stand_ins)
    for path in sorted(needed | included | wanted):
        file, why, allowed = root / path, None, path in choices.allow
        if path in excluded:
            why = "was excluded by the authors"
        elif not allowed:
            why = _why_not(root, path, listed)
            if not why and path not in needed and path not in included and file.stat().st_size > MOST_BYTES:
                why = f"is over {MOST_BYTES:,} bytes"
        if not why:
            content = file.read_bytes()
            folder, _, name = path.rpartition("/")
            if stand_in := stand_ins.get(folder):
                path = f"{stand_in.path}/{name}"
                content = to_json(stand_in.manifest) if name == MANIFEST else content
                contents.sealed.add(path)
            why = None if allowed else why_secret(path, content)
        if why:
            contents.left_out[path] = why
        else:
            contents.files[path] = content
    contents.other_scripts = _scripts(root, listed - needed - included - wanted - excluded, wanted)
    if missing := [f"{path} {why}" for path, why in contents.left_out.items() if path in needed]:
        raise PreregError(
            f"the verdicts need files that a bundle does not take: {listing(missing)}. If a reviewer may "
            "have such a file, add --allow PATH."
        )
    return contents
