"""Asks git about a project: whether it has a repository, and which stored files its history ever held."""

import os
import re
import subprocess
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from ..errors import PreregError, one_line
from ..paths import EVENT_FILE, ID_PATTERN, LAUNCH_FILE, LEDGERS, MANIFEST, PLAN_FILE, TIMESTAMPS

_STORED = {
    "event": re.compile(rf"{LEDGERS}/(?P<study>[^/]+)/(?P<name>{EVENT_FILE.pattern})"),
    "token": re.compile(rf"{LEDGERS}/(?P<study>[^/]+)/{TIMESTAMPS}/(?P<name>{ID_PATTERN}-{ID_PATTERN}\.tsr)"),
    "launch": re.compile(
        rf"experiments/(?P<study>[^/]+)/runs/{LAUNCH_FILE.pattern.replace('(', '(?P<name>')}"
    ),
    "run": re.compile(
        rf"experiments/(?P<study>[^/]+)/runs/(?:[^./][^/]*/)+(?P<name>{ID_PATTERN})/{MANIFEST}"
    ),
}
_PATHS = (PLAN_FILE, f"{LEDGERS}/*", f"experiments/*/{MANIFEST}", "experiments/*/runs/begun-*")
_SETTINGS = (
    "log.showSignature=false",
    "log.showRoot=true",
    "log.follow=false",
    "diff.relative=false",
    "core.quotePath=false",
)


class GitError(PreregError):
    """Git was asked and failed. That is never taken for an empty history."""


class Location(NamedTuple):
    """Where a project lies in its repository."""

    git_folder: Path
    """The one that all the repository's worktrees share."""
    prefix: str
    """From the repository's top to the project's root: empty, or ending in a slash."""
    shallow: bool
    head: str | None
    """The commit that is checked out. None before the first."""


class Committed(NamedTuple):
    """A ledger event, a token, a run's manifest or a launch record, as a commit added it."""

    kind: str
    study: str
    name: str
    """The file name of the event or token, or the id of the run or launch record."""
    path: str
    """From the project's root."""
    prefix: str
    """The project's at that commit."""
    commit: str


class Repository:
    """The git repository around a project, if there is one.

    No stored file is ever rewritten, so the list of files that commits added says all that history knows.
    One `git log` gives that list. If the project was moved, the same is asked of its earlier folders.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self._reading: Future[tuple[list[Committed], list[str]]] | None = None

    def run(self, *arguments: str, given: bytes = b"", statuses: tuple[int, ...] = (0,)) -> bytes:
        command = ["git", *(part for setting in _SETTINGS for part in ("-c", setting)), *arguments]
        environment = os.environ | {"LC_ALL": "C", "GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0"}
        done = subprocess.run(command, cwd=self.root, env=environment, input=given, capture_output=True)
        if done.returncode not in statuses:
            said = one_line(os.fsdecode(done.stderr))[-600:] or f"status {done.returncode}"
            raise GitError(f"git cannot read this project's repository. `git {arguments[0]}` said: {said}")
        return done.stdout

    def ask(self, *arguments: str) -> str:
        """Git's answer to a question to which status 1 means "none". With no repository, it is empty."""
        return os.fsdecode(self.run(*arguments, statuses=(0, 1))) if self.place else ""

    @cached_property
    def place(self) -> Location | None:
        """None if there is no repository, or no git."""
        # With no repository, git has nothing to tell, and may be a stub that only asks to be installed.
        if "GIT_DIR" not in os.environ and not any(os.path.lexists(one / ".git") for one in self._above()):
            return None
        asked = ("--is-shallow-repository", "--git-common-dir", "--show-prefix")
        try:
            # Its status is 1 before the first commit.
            answer = self.run("rev-parse", *asked, "--verify", "--quiet", "HEAD", statuses=(0, 1))
        except FileNotFoundError:
            return None
        if len(lines := os.fsdecode(answer).split("\n")) < 4:
            raise GitError("git cannot read this project's repository. `git rev-parse` gave no answer.")
        shallow, folder, prefix, head = lines[:4]
        return Location(self.root / folder, prefix, shallow == "true", head or None)

    def _above(self) -> Iterable[Path]:
        """The folders in which git would look for a repository."""
        ceilings = set(map(Path, os.environ.get("GIT_CEILING_DIRECTORIES", "").split(os.pathsep)))
        root = self.root.resolve()
        return [root, *takewhile(lambda folder: folder not in ceilings, root.parents)]

    @property
    def head(self) -> str | None:
        return self.place.head if self.place else None

    def read_ahead(self) -> Future[tuple[list[Committed], list[str]]]:
        """Let git go through the history while other work is done. The result is that of `_history`."""
        if self._reading is None:
            self._reading = ThreadPoolExecutor(1).submit(self._history)
        return self._reading

    @property
    def history(self) -> list[Committed]:
        """Every stored file that the commits behind HEAD added, newest first."""
        return self.read_ahead().result()[0]

    def _history(self) -> tuple[list[Committed], list[str]]:
        """The files, and each prefix that the project has had."""
        if not self.place:
            return [], []
        found: list[Committed] = []
        prefixes = [self.place.prefix]
        revision = self.head
        while revision:
            added, first_plan = self._added(prefixes[-1], revision)
            found += added
            if not first_plan or (earlier := self._moved_from(prefixes[-1], first_plan)) is None:
                break
            prefixes.append(earlier)
            revision = f"{first_plan}^"
        return found, prefixes

    def _added(self, prefix: str, *revisions: str) -> tuple[list[Committed], str | None]:
        """The stored files added under a prefix, and the oldest commit that added a plan, if not a root."""
        escaped = re.sub(r"[*?[\\]", r"\\\g<0>", prefix)
        paths = (f":(top){escaped}{path}" for path in _PATHS)
        additions = ("--full-history", "--topo-order", "-c", "--no-renames", "--diff-filter=A")
        log = self.run("log", *additions, "--name-only", "--format=/%H %P", *revisions, "--", *paths)
        added, commit, parents, first_plan = [], "", list[str](), None
        for line in os.fsdecode(log).split("\n"):
            path = line.removeprefix(prefix)
            if line.startswith("/"):
                commit, *parents = line[1:].split()
            elif path == PLAN_FILE:
                first_plan = commit if parents else None
            for kind, pattern in _STORED.items():
                if found := pattern.fullmatch(path):
                    added.append(Committed(kind, found["study"], found["name"], path, prefix, commit))
        return added, first_plan

    def _moved_from(self, prefix: str, commit: str) -> str | None:
        """The prefix that the project had before this commit, if the commit moved its plan."""
        renames, plans = ("-r", "-M30%", "--diff-filter=R"), f":(top,glob)**/{PLAN_FILE}"
        moves = self.run("diff-tree", *renames, "-z", "--no-commit-id", "--name-status", commit, "--", plans)
        fields = os.fsdecode(moves).split("\0")
        for old, new in zip(fields[1::3], fields[2::3], strict=True):
            if new == prefix + PLAN_FILE:
                return old.removesuffix(PLAN_FILE)
        return None

    def on_any_ref(self) -> list[Committed]:
        """Every stored file of any branch, tag or stash, or of a commit that only a reflog still names."""
        prefixes = set(self.read_ahead().result()[1])
        return [file for prefix in prefixes for file in self._added(prefix, "--all", "--reflog")[0]]

    def contents(self, files: Iterable[Committed]) -> list[bytes]:
        wanted = [os.fsencode(f"{file.commit}:{file.prefix}{file.path}\n") for file in files]
        if not wanted:
            return []
        answer, start, contents = self.run("cat-file", "--batch", given=b"".join(wanted)), 0, []
        for _ in wanted:  # each is a line that ends in its size, then its content and a line end
            end = answer.index(b"\n", start)
            if not (size := answer[start:end].rpartition(b" ")[2]).isdigit():
                raise GitError(f"git cannot read {os.fsdecode(answer[start:end])}. Run `git fetch`.")
            start = end + 1 + int(size) + 1
            contents.append(answer[end + 1 : start - 1])
        return contents

    def whereabouts(self, commit: str) -> str:
        """A commit in words, with a branch that holds it."""
        branch = self.ask("for-each-ref", "--count=1", "--format=%(refname:short)", "--contains", commit)
        return f"in the commit {commit:.10}" + (f" (on the branch {branch.strip()})" if branch else "")

    def descendants(self, commit: str) -> set[str]:
        return set(self.run("rev-list", "--ancestry-path", f"{commit}..HEAD").decode().split())
