"""A project's files as git lists them, and those of them that count for a run which cannot be watched."""

import hashlib
import os
import re
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath

from ..errors import PreregError
from ..paths import LOCAL, PLAN_FILE, RECORD, RULES, files_matching
from ..plan.commands import fill
from ..plan.gate import input_patterns
from ..plan.schema import StudyPlan
from ..storage.git import GitError, Repository
from ..storage.listings import MOST_INLINE, Listing, unnamed
from ..storage.syntax import digest_content

BLOB_LENGTH = 12
MOST_HASHED = 1_000_000
"""Bytes of a file that is not yet known to be code, and of which git has no digest."""
_NEVER = re.compile(
    rf"{RECORD.pattern}|{re.escape(LOCAL)}/|{re.escape(PLAN_FILE)}$|"
    r"(.*/)?(\.git|__pycache__|site-packages|dist-packages|\.ipynb_checkpoints|\.\w+_cache)/"
)
"""The plan, the harness's record, installed libraries and caches."""
_OF_THE_TOOLS = re.compile(
    rf"({RULES}|report)/|hypotheses\.schema\.json$|(.*/)?(\.gitignore|\.gitattributes|\.DS_Store)$"
)
"""The harness's and git's own files. They count only if a run is seen to read them, or as `code`."""
_NOT_LISTED = ("/experiments/*/runs/", "__pycache__/", "site-packages/", f"{LOCAL}/")
_BUT_THE_RUNS = ("--", ".", ":(exclude,glob)experiments/*/runs/**")
_FILE_MODES = ("100644", "100755")

States = dict[str, tuple[int, int]]
"""By path: a file's size, and the time at which it was last written."""


def can_be_code(path: str) -> bool:
    return not _NEVER.match(path)


def _fields(answer: bytes) -> list[str]:
    return os.fsdecode(answer).split("\0")[:-1]


def _indexed(repository: Repository) -> dict[str, str | None]:
    """The tracked paths. Each plain file that is as the index has it comes with its id there."""
    found: dict[str, str | None] = {}
    for line in _fields(repository.run("ls-files", "-z", "--stage", "-v", *_BUT_THE_RUNS)):
        entry, _, path = line.partition("\t")
        tag, mode, blob, _ = entry.split()
        # Any other tag than H marks a file that git was told not to look at. A longer id is no SHA-1.
        found[path] = blob[:BLOB_LENGTH] if tag == "H" and mode in _FILE_MODES and len(blob) == 40 else None
    touched = repository.run("diff-files", "-z", "--name-only", "--relative", *_BUT_THE_RUNS)
    return found | dict.fromkeys(_fields(touched))


def _listed_by_git(root: Path) -> dict[str, str | None]:
    repository = Repository(root)
    others = ["ls-files", "-z", "--others", "--exclude-standard"]
    others += [f"--exclude={pattern}" for pattern in _NOT_LISTED]
    if repository.place:
        return _indexed(repository) | dict.fromkeys(_fields(repository.run(*others, *_BUT_THE_RUNS)))
    # A copy with no repository still has its .gitignore files, which an empty one reads.
    with suppress(OSError, GitError), tempfile.TemporaryDirectory() as empty:
        repository.run("init", "--quiet", "--bare", "--template=", empty)
        return dict.fromkeys(_fields(repository.run(f"--git-dir={empty}", "--work-tree=.", *others)))
    return dict.fromkeys(_walked(root))


def _walked(root: Path) -> Iterator[str]:
    for folder, inner, names in os.walk(root):
        base = PurePosixPath(Path(folder).relative_to(root).as_posix())
        inner[:] = [name for name in inner if can_be_code(f"{base / name}/")]
        yield from (str(base / name) for name in names)


def unignored(root: Path) -> dict[str, str | None]:
    """The files that git does not ignore, with those of submodules, each with any id that the index has."""
    listed = _listed_by_git(root)
    environments = tuple(path.removesuffix("pyvenv.cfg") for path in listed if path.endswith("/pyvenv.cfg"))
    found = {}
    for path, blob in listed.items():
        if not can_be_code(path) or path.startswith(environments):
            continue
        folder = path.removesuffix("/")
        if blob or os.path.isfile(f"{root}/{path}"):
            found[path] = blob
        elif os.path.exists(f"{root}/{folder}/.git") and not os.path.islink(f"{root}/{folder}"):
            found.update((f"{folder}/{inner}", blob) for inner, blob in unignored(root / folder).items())
    return found


def data_files(root: Path, plan: StudyPlan) -> set[str]:
    """The files that the plan calls inputs, outputs, artifacts or secrets, which are therefore no code."""
    written = [*(table.from_ for table in plan.outputs.values() if table.from_), *plan.artifacts]
    outputs = (fill(template, lambda field: "*") for template in written)
    return set(files_matching(root, *input_patterns(plan), *plan.secrets, *outputs))


def presumed_code(root: Path, plan: StudyPlan, listed: Collection[str]) -> list[str]:
    """The files behind a run that cannot be watched: the plan's `code`, or else those `listed`."""
    if plan.code:
        paths = set(filter(can_be_code, files_matching(root, *plan.code)))
    else:
        paths = {path for path in listed if not _OF_THE_TOOLS.match(path)} - _exported(listed)
    return sorted(paths - data_files(root, plan))


def _exported(listed: Collection[str]) -> set[str]:
    """What lies beside the manifest of a `prereg export`, and changes with the results."""
    folders = {path.removesuffix("export.json") for path in listed if path.endswith("/export.json")}
    folders = {folder for folder in folders if f"{folder}macros.tex" in listed}
    return {path for path in listed if f"{path.rpartition('/')[0]}/" in folders} if folders else set()


def states(root: Path, paths: Iterable[str]) -> States:
    """Of those files that are there, but for the ones that take this process's own output."""
    streams, found = set(), {}
    for descriptor in (1, 2):
        with suppress(OSError):
            state = os.fstat(descriptor)
            streams.add((state.st_dev, state.st_ino))
    for path in paths:
        try:
            state = os.stat(f"{root}/{path}")
        except OSError:
            continue
        if (state.st_dev, state.st_ino) not in streams:
            found[path] = state.st_size, state.st_mtime_ns
    return found


def touched(root: Path, earlier: States) -> States:
    """The present states of those files that have been written to since."""
    return dict(states(root, earlier).items() - earlier.items())


def _blob_of(file: Path) -> str:
    """The id that git gives a file, with CRLF in text read as LF."""
    size = file.stat().st_size
    with file.open("rb") as content:
        if size > 100 * MOST_HASHED:  # too large to hold in memory
            digest = hashlib.file_digest(content, lambda: hashlib.sha1(b"blob %d\0" % size))
        else:
            text = content.read()
            text = text if b"\0" in text else text.replace(b"\r\n", b"\n")
            digest = hashlib.sha1(b"blob %d\0%b" % (len(text), text))
    return digest.hexdigest()[:BLOB_LENGTH]


def _says_the_same(root: Path, path: str, blob: str) -> bool:
    """Whether a file differs from an earlier form, which git still has, only in what does not count."""
    with suppress(OSError, PreregError):
        earlier = Repository(root).run("cat-file", "blob", blob)
        return digest_content(earlier, path) == digest_content((root / path).read_bytes(), path)
    return False


def blobs(root: Path, listed: Mapping[str, str | None], like: Listing | None) -> dict[str, str]:
    """An id for each file. One that says the same as in the listing `like` keeps the id that it had there."""
    found = {}
    for path, blob in listed.items():
        try:
            found[path] = blob or _blob_of(root / path)
        except OSError:
            continue
        if like and (earlier := like.blob(path)) not in (None, found[path]):
            can_be_the_same = path.endswith((".py", ".ipynb")) or not blob
            if can_be_the_same and _says_the_same(root, path, str(earlier)):
                found[path] = str(earlier)
    return found


class Tree:
    """The project's files at one moment, of which the runs that then begin keep a listing.

    That listing is the code of a run which cannot be watched. For any other, it shows whether a file that
    only a later run reads was edited in between.
    """

    def __init__(self, root: Path, plan: StudyPlan, like: Listing | None) -> None:
        self.root, self.listed = root, unignored(root)
        presumed = presumed_code(root, plan, self.listed)
        self._states = states(root, {*self.listed, *presumed}.difference(files_matching(root, *plan.secrets)))
        self.presumed = [path for path in presumed if path in self._states]
        small = (
            path for path, (size, _) in self._states.items() if size <= MOST_HASHED or self.listed.get(path)
        )
        wanted = {*small, *self.presumed} if self.has_many else small
        self.blobs = blobs(root, {path: self.listed.get(path) for path in wanted}, like)

    @property
    def has_many(self) -> bool:
        """Whether the presumed code is too much for each run to name."""
        return len(self.presumed) > MOST_INLINE

    def is_stale(self, paths: Iterable[str]) -> bool:
        """Whether one of these files has been written to since."""
        return bool(touched(self.root, {path: self._states[path] for path in self._states.keys() & paths}))

    def listing(self, *, as_code: bool, but: Collection[str]) -> dict[str, str]:
        named = set(self.presumed) if as_code and self.has_many else set()
        kept = (path for path in self.blobs if path not in but)
        return {f"./{path}" if path in named else unnamed(path): self.blobs[path] for path in kept}
