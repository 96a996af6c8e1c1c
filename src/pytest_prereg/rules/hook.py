"""The harness's one audit hook. It reports what a process opens, imports, lists, starts and connects to."""

import os
import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import Enum, auto
from functools import cache
from types import FrameType
from typing import Any, NamedTuple


class Act(Enum):
    READ = auto()
    WRITE = auto()
    """The file may keep what it held."""
    CREATE = auto()
    """The file or folder starts out empty, or another takes its place."""
    LOAD = auto()
    """A module or a compiled library is run."""
    LIST = auto()
    START = auto()
    CONNECT = auto()


class AuditEvent(NamedTuple):
    act: Act
    caller: FrameType | None
    file: str = ""
    words: tuple[str, ...] = ()
    """The command of a process that is started. A copy of this process has none."""


observers: list[Callable[[AuditEvent], None]] = []
_thread = threading.local()

# Each of Python's audit events, with what it means and the place of its subject among the arguments.
_MEANINGS = {
    "open": (Act.READ, 0),
    "sqlite3.connect": (Act.READ, 0),
    "os.rename": (Act.CREATE, 1),
    "tempfile.mkdtemp": (Act.CREATE, 0),
    "exec": (Act.LOAD, 0),
    "import": (Act.LOAD, 1),
    "ctypes.dlopen": (Act.LOAD, 0),
    "os.listdir": (Act.LIST, 0),
    "os.scandir": (Act.LIST, 0),
    "subprocess.Popen": (Act.START, 1),
    "os.system": (Act.START, 0),
    "os.posix_spawn": (Act.START, 1),
    "os.exec": (Act.START, 1),
    "os.spawn": (Act.START, 2),
    "os.fork": (Act.START, None),
    "os.forkpty": (Act.START, None),
    "socket.connect": (Act.CONNECT, 1),
}
_SPAWNERS = re.compile(r".*\.popen_(spawn|forkserver|loky)")
"""multiprocessing and joblib start processes with no audit event, but import one of these to do it."""


@contextmanager
def unwatched() -> Iterator[None]:
    """What this thread opens or starts meanwhile is the harness's business."""
    before, _thread.unwatched = getattr(_thread, "unwatched", False), True
    try:
        yield
    finally:
        _thread.unwatched = before


def _words(command: Any) -> tuple[str, ...]:
    """A command's words, with no shell in front of them."""
    if isinstance(command, str | bytes | os.PathLike):
        command = ["sh", "-c", command]
    words = tuple(map(os.fsdecode, command))
    if words[1:2] != ("-c",) or not words[0].endswith("sh") or re.search(r"[;|`$\n]|&&", words[2]):
        return words
    return tuple(re.sub(r'^\S*cmd\.exe /c "(.*)"$', r"\1", words[2]).split())


def _event(name: str, arguments: tuple[Any, ...], caller: FrameType | None) -> AuditEvent | None:
    act, place = _MEANINGS[name]
    if place is None or (name == "import" and _SPAWNERS.match(arguments[0])):
        return AuditEvent(Act.START, caller)
    subject = arguments[place]
    if act is Act.START:
        return AuditEvent(act, caller, words=_words(subject))
    if act is Act.CONNECT:
        return AuditEvent(act, caller) if isinstance(subject, tuple) else None
    if name == "open" and arguments[2] & (os.O_TRUNC | os.O_EXCL):
        act = Act.CREATE
    elif name == "open" and arguments[2] & (os.O_WRONLY | os.O_CREAT | os.O_APPEND):
        act = Act.WRITE
    subject = subject or "." if act is Act.LIST else getattr(subject, "co_filename", subject)
    return (
        AuditEvent(act, caller, os.fsdecode(subject))
        if isinstance(subject, str | bytes | os.PathLike)
        else None
    )


def _on_audit_event(name: str, arguments: tuple[Any, ...]) -> None:
    if observers and name in _MEANINGS and not getattr(_thread, "unwatched", False):
        with unwatched():
            if event := _event(name, arguments, sys._getframe().f_back):
                for observer in list(observers):
                    observer(event)


@cache
def install() -> None:
    """An audit hook cannot be taken out again. With no observers, it does nothing."""
    sys.addaudithook(_on_audit_event)
