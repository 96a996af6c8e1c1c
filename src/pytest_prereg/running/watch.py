"""Works out a run's code by watching which project files its process loads."""

import ast
import linecache
import os
import re
import sys
import threading
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, wraps
from pathlib import Path
from time import time
from types import FrameType
from typing import Any

from ..errors import PreregError
from ..files import document_id
from ..plan.schema import StudyPlan
from ..project.code import digest_file
from ..project.provenance import mentions_arm
from ..storage.format import Code
from ..storage.git import GitError, Repository
from ..storage.syntax import HARNESS, parse, read_source
from . import tree
from .folders import Scratch, edited

MOST_CARRIED = 100
"""Data files that count for all the later runs of a process. Any more count for the run that read them."""
MOST_WATCHES = 3
_WRITING = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_COMMANDS = {"subprocess.Popen": 1, "os.system": 0, "os.posix_spawn": 1, "os.exec": 1, "os.spawn": 2}
"""The audit events that start a program, each with the place of its command among the event's arguments."""
_LISTINGS = {"os.listdir", "os.scandir"}
_EVENTS = _LISTINGS | {
    "open",
    "exec",
    "import",
    "ctypes.dlopen",
    "os.rename",
    "os.fork",
    "os.forkpty",
    *_COMMANDS,
}
_SPAWNERS = re.compile(r".*\.popen_(spawn|forkserver|loky)")
"""multiprocessing and joblib start processes with no audit event, but import one of these to do it."""
_SYSTEM_TOOLS = re.compile(
    r"uname|ldconfig|lscpu|nproc|sysctl|getconf|hostname|file|which|ldd|objdump|git|fc-list|"
    r"(nvidia|rocm|amd)-smi|nvcc|ptxas|cuobjdump|ld|g?cc|[gc]\+\+|clang(\+\+)?"
)
"""Libraries ask these about the system. They run no project code, unless they are given a project file."""
_CONFIGS = (".json", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".gin", ".txt")
"""Files that Python reads itself, and that are no outputs as a rule."""
_LIKE_AN_OUTPUT = re.compile(
    r"(?<![a-z])(result|out|output|metric|score|cache|checkpoint|ckpt|state|log|done|progress)s?(?![a-z])",
    re.I,
)
ABSENT = "absent"
"""The digest of a configuration file that project code looked for, and did not find."""
_HARNESS_FOLDER = f"{Path(__file__).resolve().parents[1]}{os.sep}"

_watches: dict[Path, "Watch"] = {}
_thread = threading.local()


@contextmanager
def unwatched() -> Iterator[None]:
    """What this thread opens or starts meanwhile is the harness's business."""
    before, _thread.unwatched = getattr(_thread, "unwatched", False), True
    try:
        yield
    finally:
        _thread.unwatched = before


class Watch:
    """The project files that this process has loaded, each with the digest that it had at that moment.

    Python's audit hook reports each module that is executed, each file that is opened and each process that
    is started. A process keeps what it has loaded, so a file counts for every later run too. A file that the
    process writes is an output, and stops counting. What another process loads cannot be seen, so once one
    is started, all the files that might be code count. A configuration file that was looked for in vain
    counts as absent.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self.modules: Code = {}
        self.plan: StudyPlan | None = None
        self.reads_arm = False
        self.scratches: set[Scratch] = set()
        """Those of the runs in progress, which are told of each file that is loaded."""
        self.writes_are_outputs = True
        self._carried: Code = {}
        self._read_by_this_run: Code = {}
        self._presumed: Code = {}
        self._looked_for: Code = {}
        self._missed: set[str] = set()
        self._folders: dict[str, str] = {}
        self.started_a_process = False
        self._written: set[str] = set()
        self._written_folders: set[str] = set()
        self._listed: set[str] | None = None
        self._listed_at = 0.0
        self._frozen: Collection[str] = ()
        self._data: Collection[str] = ()
        self._sources: dict[str, str] = {}
        self._named: dict[tuple[int, str], list[str]] = {}

    @classmethod
    def of(cls, root: Path) -> "Watch":
        """The process's one watch on a project."""
        if root not in _watches:
            _install_hook()
            # A process works on one project, or on one after another. Old watches would only slow it down.
            for earlier in list(_watches)[: 1 - MOST_WATCHES]:
                del _watches[earlier]
            _watches[root] = cls(root)
            with unwatched():
                _watches[root]._catch_up()
        return _watches[root]

    def follow(self, plan: StudyPlan, frozen: Collection[str]) -> None:
        """Say whose runs come next. `frozen` are the study's frozen data files."""
        with unwatched():
            self.plan, self._frozen, self._data = plan, set(frozen), tree.data_files(self.root, plan)
            self._listed = None
            self._named.clear()
            _ = self.listed  # now, so that what the runs go on to write is not in it
            # The plan's `code` counts from the first run, before the arm that reads a file has begun.
            if (self.started_a_process or plan.code) and not self._presumed:
                self._count_possible_code()

    @property
    def listed(self) -> set[str]:
        if self._listed is None:
            self._listed_at = time()
            self._listed = tree.unignored(self.root)
        return self._listed

    def presume(self) -> None:
        """Count every file that might be code, as it is now."""
        self.started_a_process = True
        self._count_possible_code()

    def _count_possible_code(self) -> None:
        if self.plan:
            with unwatched():
                paths = tree.presumed_code(self.root, self.plan, self.listed)
                self._presumed = self._digests(paths)
            self._changed()

    def next_run(self) -> None:
        self._read_by_this_run = {}

    def code(self, settings: Any = None) -> Code:
        """The code of the run in progress."""
        with unwatched():
            found = self._presumed | self._digests(self._named_files(settings))
        found |= self._looked_for | self._carried | self._read_by_this_run
        outputs = [path for path in found if path in self._written or path in self._data]
        for path in outputs:
            del found[path]
        for folder, digest in self._folders.items():
            if folder not in self._written_folders:
                found[f"(the list of files in {folder or 'the root'})"] = digest
        return found | self.modules

    def edited(self) -> list[str]:
        """The files that are no longer as this process loaded them."""
        with unwatched():
            return edited(self.root, self.code())

    def _digests(self, paths: Iterable[str]) -> Code:
        return {path: digest for path in paths if (digest := digest_file(self.root, path))}

    def _named_files(self, settings: Any) -> list[str]:
        """The frozen files that the source or the settings name. A library may open one unseen, from C."""
        if not self._frozen:
            return []
        known = (len(self._sources), repr(settings))
        if known not in self._named:
            text = " ".join([known[1], *self._sources.values()])
            words = set(re.findall(r"[\w.+-]+", text))
            by_folder: dict[str, list[str]] = {}
            named = []
            for path in self._frozen:
                folder, _, name = path.rpartition("/")
                by_folder.setdefault(folder.rpartition("/")[2], []).append(path)
                if name in words or (not re.fullmatch(r"[\w.+-]+", name) and name in text):
                    named.append(path)
            # As in f"stimuli/{item}.parquet". A path with a plain name says nothing of its neighbours.
            for folder, paths in by_folder.items():
                whole = rf"""['"/]{re.escape(folder)}(/?['"]|/[^'"\s]*[{{*%])"""
                if folder and len(paths) <= MOST_CARRIED and re.search(whole, text):
                    named += [path for path in paths if not path.endswith(_CONFIGS)]
            self._named[known] = named
        return self._named[known]

    def _changed(self) -> None:
        for scratch in list(self.scratches):
            scratch.note(self.code())

    def path_of(self, file: str) -> str | None:
        """A file's path from the root, if it lies in the project and could be code."""
        start = f"{self.root}{os.sep}"
        whole = os.path.abspath(file)
        if not whole.startswith(start) and "site-packages" not in whole:
            whole = os.path.realpath(whole)  # the root may have been reached through a link
        if not whole.startswith(start) or whole.startswith(_HARNESS_FOLDER):
            return None
        path = whole.removeprefix(start).replace(os.sep, "/")
        return path if tree.can_be_code(path) else None

    def _is_listed_module(self, path: str) -> bool:
        # A file's time lags behind the clock by up to a tick, or by two seconds on some disks.
        if path not in self.listed and os.stat(f"{self.root}/{path}").st_ctime > self._listed_at - 2:
            self._listed = None
        parts = path.split("/")
        links = ("/".join(parts[:length]) + "/" for length in range(1, len(parts)))
        return path in self.listed or any(link in self.listed for link in links)

    def loaded(self, path: str) -> None:
        if path in self._written or not (self.root / path).is_file() or not self._is_listed_module(path):
            return
        if digest := digest_file(self.root, path):
            self.modules[path] = digest
            with suppress(PreregError):  # it may be a compiled one
                self._sources[path] = read_source(self.root, path)
                self.reads_arm = self.reads_arm or mentions_arm([self._sources[path]])
            self._changed()

    def read(self, path: str) -> None:
        if path in self.modules or path in self._written or path in self._data:
            return
        if (path in self.listed or path in self._frozen) and (digest := digest_file(self.root, path)):
            has_room = path in self._carried or len(self._carried) < MOST_CARRIED
            files = self._carried if has_room else self._read_by_this_run
            if files.get(path) != digest:
                files[path] = digest
                self._changed()

    def wrote(self, path: str) -> None:
        # To write over the project's own Python is an edit, whoever does it.
        if self.writes_are_outputs and not (path.endswith(".py") and path in self.listed):
            self._written.add(path)
            self._written_folders.add(path.rpartition("/")[0])

    def missed(self, path: str) -> None:
        """Note that project code did not find a file, if its appearance could change a later run.

        Code also looks for the outputs that it has yet to write. So only a configuration file counts, whose
        name stands in the source and is not like an output's.
        """
        if path in self._missed or not _is_config(path):
            return
        self._missed.add(path)
        named = any(os.path.basename(path) in source for source in self._sources.values())
        with suppress(GitError):  # git has no answer for a path through a link
            if named and not Repository(self.root).ask("check-ignore", "--", path):
                self._looked_for[path] = ABSENT
                self._changed()

    def listed_folder(self, folder: str) -> None:
        """Note which configuration files a folder held when project code went through it."""
        if folder not in self._folders and not _LIKE_AN_OUTPUT.search(folder):
            inside = (path for path in self.listed if path.rpartition("/")[0] == folder)
            self._folders[folder] = document_id(sorted(filter(_is_config, inside)))

    def started(self, words: list[str] | None) -> None:
        """Note a new process. `words` is its command, or None for a copy of this one."""
        if words and _SYSTEM_TOOLS.fullmatch(os.path.basename(words[0])):
            files = (self.path_of(word) for word in words)
            if not any(path in self.listed for path in files if path):
                return
        if not self.started_a_process:
            self.presume()

    def _catch_up(self) -> None:
        """Count what was loaded before the watch began: modules, and the files that they could have read."""
        lines_reached = {}
        frame: FrameType | None = sys._getframe()
        while frame:
            # A module that is still at an import near its top has not read the files that it names below.
            if frame.f_code.co_name == "<module>" and _at_an_import(frame):
                lines_reached[self.path_of(frame.f_code.co_filename)] = frame.f_lineno
            frame = frame.f_back
        for module in list(sys.modules.values()):
            file = getattr(module, "__dict__", {}).get("__file__")
            if isinstance(file, str) and (path := self.path_of(file)):
                self.loaded(path)
        if not self._sources:
            return
        texts = [word.rpartition("=")[2] for word in sys.argv[1:]]
        for path, source in self._sources.items():
            with suppress(PreregError):
                for node in ast.walk(parse(source, path)):
                    if isinstance(node, ast.Constant) and node.lineno <= lines_reached.get(path, node.lineno):
                        texts.append(str(node.value))
        names = set(map(os.path.basename, texts))
        for path in sorted(self.listed):
            if path.endswith(_CONFIGS) and os.path.basename(path) in names:
                self.read(path)


def _is_config(path: str) -> bool:
    return path.endswith(_CONFIGS) and not _LIKE_AN_OUTPUT.search(path)


def _is_by_the_project(watch: Watch, frame: FrameType | None) -> bool:
    """Whether the nearest caller outside the standard library is project code, with no import in between."""
    while frame:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package.startswith(("importlib", "_frozen_importlib")):
            return False
        if package == "__main__" or package not in sys.stdlib_module_names:
            return watch.path_of(frame.f_code.co_filename) in watch.modules
        frame = frame.f_back
    return False


def _at_an_import(frame: FrameType) -> bool:
    return linecache.getline(frame.f_code.co_filename, frame.f_lineno).lstrip().startswith(("from", "import"))


def _is_by_the_harness(frame: FrameType | None) -> bool:
    """Whether the nearest caller outside the standard library is the harness, with no import in between."""
    while frame:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package in ("importlib", "_frozen_importlib", "_frozen_importlib_external", "__main__"):
            return False
        if package not in sys.stdlib_module_names:
            return package == HARNESS
        frame = frame.f_back
    return False


def _words(command: Any) -> list[str]:
    """A command's words, with no shell in front of them."""
    if isinstance(command, str | bytes | os.PathLike):
        command = ["sh", "-c", command]
    words = [os.fsdecode(word) for word in command]
    if words[1:2] != ["-c"] or not words[0].endswith("sh") or re.search(r"[;|`$\n]|&&", words[2]):
        return words
    return words[2].split()


def _tell(watch: Watch, event: str, arguments: tuple[Any, ...], caller: FrameType | None) -> None:
    if event in _COMMANDS or event in ("os.fork", "os.forkpty"):
        if not _is_by_the_harness(caller):
            watch.started(_words(arguments[_COMMANDS[event]]) if event in _COMMANDS else None)
        return
    if event in _LISTINGS:
        if not isinstance(arguments[0], int):
            inside = watch.path_of(os.path.join(os.fsdecode(arguments[0] or "."), "_"))
            if inside and _is_by_the_project(watch, caller):
                watch.listed_folder(inside.rpartition("/")[0])
        return
    if event == "import" and _SPAWNERS.match(arguments[0]):
        watch.started(None)
    file = arguments[1 if event in ("import", "os.rename") else 0]
    file = getattr(file, "co_filename", file)
    if not isinstance(file, str | bytes | os.PathLike) or not (path := watch.path_of(os.fsdecode(file))):
        return
    if _is_by_the_harness(caller):
        return
    if event == "os.rename" or (event == "open" and arguments[2] & _WRITING):
        watch.wrote(path)
    elif event == "open" and os.path.exists(file):
        watch.read(path)
    elif event == "open":
        if _is_by_the_project(watch, caller):
            watch.missed(path)
    else:
        watch.loaded(path)


def _on_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS or getattr(_thread, "unwatched", False):
        return
    caller = sys._getframe().f_back
    with unwatched(), suppress(OSError, ValueError):  # the call that is being watched reports its own errors
        for watch in list(_watches.values()):
            _tell(watch, event, arguments, caller)


@cache
def _install_hook() -> None:
    """An audit hook cannot be taken out again, so one serves every watch.

    To ask whether a file exists raises no audit event, so `os.stat` is wrapped to report those that do not.
    """
    sys.addaudithook(_on_audit_event)
    plain_stat = os.stat

    @wraps(plain_stat)
    def stat(path: Any, **options: Any) -> os.stat_result:
        try:
            return plain_stat(path, **options)
        except FileNotFoundError:
            if str(path).endswith(_CONFIGS) and not getattr(_thread, "unwatched", False):
                caller = sys._getframe().f_back
                with unwatched():
                    for watch in list(_watches.values()):
                        if (inner := watch.path_of(str(path))) and _is_by_the_project(watch, caller):
                            watch.missed(inner)
            raise

    for able in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
        if plain_stat in able:  # shutil looks the function up in these
            able.add(stat)
    os.stat = stat
