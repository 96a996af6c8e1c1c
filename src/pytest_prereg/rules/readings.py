"""Watches what frozen code reads besides `runs` and `params`: files, the environment and other processes."""

import os
import sys
import sysconfig
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

from ..storage.snapshot import Snapshot
from ..storage.syntax import imports, parse
from . import hook
from .hook import Act, AuditEvent
from .trace import refuse

LOG = "__prereg_log__"
"""The global under which a frozen module holds its `ReadLog`."""
_HARNESS = Path(__file__).resolve().parents[1]
_STDLIB = Path(sysconfig.get_path("stdlib")).resolve()
_LIBRARY_FOLDERS = ("site-packages", "dist-packages", ".dist-info", ".egg-info", "__pycache__")
_SYSTEM_FOLDERS = ("/proc", "/sys", "/etc", "/lib", "/usr/lib", "/usr/share", sys.prefix, sys.base_prefix)
_ENVIRONMENT_HELPERS = ("os", "posixpath", "ntpath", "collections.abc", "_collections_abc")
_PATH_HELPERS = ("os", "genericpath", "posixpath", "ntpath", "pathlib", "glob")
_ENVIRONMENT = {type(os.environ).__getitem__.__code__, type(os.environ).__iter__.__code__}


class Reading(NamedTuple):
    what: str
    """A frozen file's path or, in words, something outside the freeze."""
    outside: bool
    statement: tuple[str, int] | None
    """The file and line of the top-level statement that read it. None if a rule did, when it was called."""


class _Caller(NamedTuple):
    """The frozen code that something was read for."""

    log: "ReadLog"
    between: list[FrameType]
    """The frames of the libraries that it went through."""
    statement: tuple[str, int] | None

    @property
    def through_stdlib_only(self) -> bool:
        return all(_module_of(frame).partition(".")[0] in sys.stdlib_module_names for frame in self.between)

    def note(self, what: str) -> None:
        self.log.note(what, self.statement)


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _caller(frame: FrameType | None) -> _Caller | None:
    """None if no frozen code is on this thread's stack, or if an import or the harness stands in between."""
    between = []
    while frame and LOG not in frame.f_globals:
        if _module_of(frame).startswith(("importlib._bootstrap", "_frozen_importlib", "pytest_prereg.")):
            return None
        between.append(frame)
        frame = frame.f_back
    if frame is None:
        return None
    log: ReadLog = frame.f_globals[LOG]
    while frame and not (LOG in frame.f_globals and frame.f_code.co_name == "<module>"):
        frame = frame.f_back
    statement = frame and (Path(frame.f_code.co_filename).relative_to(log.root).as_posix(), frame.f_lineno)
    return _Caller(log, between, statement or None)


def is_installed(file: Path) -> bool:
    in_a_library = any(part.endswith(_LIBRARY_FOLDERS) for part in file.parts)
    return in_a_library or file.is_relative_to(_HARNESS) or file.is_relative_to(_STDLIB)


class ReadLog:
    """What the code of one snapshot has read.

    The audit hook reports each file that is opened and each process that is started, and the stack tells
    whether frozen code was the cause. A project file that is not frozen is refused at once. All else is
    noted, for standing to be worked out from. What raises no audit event is seen only by `closely`.
    """

    def __init__(self, root: Path, snapshot: Snapshot) -> None:
        self.root, self.snapshot = root, snapshot
        self.readings: set[Reading] = set()
        self._written: set[Path] = set()
        hook.install()

    @cached_property
    def can_ask_the_system(self) -> bool:
        """Whether the frozen code imports a module through which it could do what only `closely` sees."""
        trees = (parse(source, path) for path, source in self.snapshot.sources.items())
        return any(name.partition(".")[0] in _PATH_HELPERS for tree in trees for name, _, _ in imports(tree))

    def project_path(self, file: str) -> str | None:
        """A file's path from the root, unless it lies outside the project or belongs to a library."""
        for path in (Path(os.path.abspath(file)), Path(file).resolve()):
            if path.is_relative_to(self.root):
                inner = path.relative_to(self.root)
                library = is_installed(inner) or path.is_relative_to(_HARNESS) or path.is_relative_to(_STDLIB)
                return None if library else inner.as_posix()
        return None

    def note(self, what: str, statement: tuple[str, int] | None, *, outside: bool = True) -> None:
        self.readings.add(Reading(what, outside, statement))

    def looked_for(self, file: str, caller: _Caller) -> None:
        """Whether a file is there, or how large it is, can steer a rule as well as its content can."""
        whole = Path(os.path.abspath(file))
        if is_installed(whole) or not self._written.isdisjoint([whole, *whole.parents]):
            return
        frozen = (self.root / path for path in self.snapshot.paths)
        if not any(path.is_relative_to(whole) for path in frozen):
            caller.note(f"whether {file} is there, and it is not frozen")

    def listed(self, folder: str, caller: _Caller) -> None:
        if (path := self.project_path(folder)) is None:
            self.opened(folder, caller, afresh=False)
            return
        depth = len(Path(path).parts)
        frozen = {one.parts[depth] for one in map(Path, self.snapshot.paths) if Path(path) in one.parents}
        if not frozen or any(name not in frozen and name[0] not in "._" for name in os.listdir(folder)):
            caller.note(f"the list of files in {path}/, which are not all frozen")

    def opened(self, file: str, caller: _Caller, *, afresh: bool) -> None:
        path, whole = self.project_path(file), Path(file).resolve()
        if path in self.snapshot.files:
            self.note(str(path), caller.statement, outside=False)
        elif path is not None:
            if path not in self.snapshot.sources and whole.is_file():
                raise refuse(f"a rule opens {path}, which is not frozen. Add it to `frozen`.")
        elif afresh:
            self._written.add(whole)  # a temporary file holds only what the rule put there
        elif whole.exists() and whole not in self._written and not _is_for_a_library(whole, caller):
            caller.note(f"{file}, outside the project")


def _is_for_a_library(file: Path, caller: _Caller) -> bool:
    """Whether a file outside the project is a library's own business: its data, its cache or the system's."""
    if is_installed(file) or file.is_relative_to("/dev") or file.is_relative_to("/usr/share/zoneinfo"):
        return True
    if caller.through_stdlib_only:
        return False
    sources = (frame.f_code.co_filename for frame in caller.between)
    homes = [Path(source).parent for source in sources if not source.startswith("<")]
    caches = [Path.home() / ".cache", Path.home() / ".config", Path.home() / "Library"]
    return any(map(file.is_relative_to, [*map(Path, _SYSTEM_FOLDERS), *homes, *caches]))


def _on_event(event: AuditEvent) -> None:
    if event.act is Act.LOAD or not (caller := _caller(event.caller)):
        return
    if event.act is Act.CONNECT:
        caller.note("the network")
    elif event.act is Act.START:
        if event.words and caller.through_stdlib_only:  # a library may well ask how many cores there are
            caller.note("another process")
    elif event.act is Act.LIST:
        caller.log.listed(event.file, caller)
    else:
        caller.log.opened(event.file, caller, afresh=event.act is Act.CREATE)


def watched(function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    """Call frozen code with the audit hook listening. At all other times the hook costs next to nothing."""
    if _on_event in hook.observers:
        return function(**arguments)
    hook.observers.append(_on_event)
    try:
        return function(**arguments)
    finally:
        hook.observers.remove(_on_event)


def _on_call(frame: FrameType, event: str, function: Any) -> None:
    if event == "call" and frame.f_code in _ENVIRONMENT:
        caller = _caller(frame)
        if caller and all(_module_of(helper) in _ENVIRONMENT_HELPERS for helper in caller.between):
            key = frame.f_locals.get("key")
            caller.note(f"the environment variable {os.fsdecode(key)}" if key else "the environment")
    elif event == "c_call" and function is os.stat and (caller := _caller(frame)):
        if not caller.between:  # Python does not show the arguments of such a call
            caller.note("the state of a file, by os.stat")
        elif all(_module_of(helper).partition(".")[0] in _PATH_HELPERS for helper in caller.between):
            # The file is the first argument of `exists`, `getsize` and `Path.stat`.
            file = frame.f_locals.get(frame.f_code.co_varnames[0])
            if isinstance(file, str | bytes | os.PathLike):
                caller.log.looked_for(os.fsdecode(file), caller)


@contextmanager
def closely() -> Iterator[None]:
    """Also see frozen code read the environment, or ask whether a file is there.

    Neither raises an audit event, so this follows every call, as a profiler does. That is too slow for more
    than one call of a rule.
    """
    ours, of_new_threads = sys.getprofile(), threading.getprofile()
    sys.setprofile(_on_call)
    threading.setprofile(_on_call)
    try:
        yield
    finally:
        sys.setprofile(ours if callable(ours) else None)  # cProfile's own cannot be put back
        threading.setprofile(of_new_threads)
