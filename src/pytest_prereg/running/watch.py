"""Learns a run's code: the project files that its process loads, and those that it may read unseen."""

import ast
import atexit
import os
import posixpath
import re
import sys
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from time import time
from types import FrameType
from typing import Any

from ..errors import PreregError
from ..files import document_id
from ..paths import texts_in
from ..project import inputs, tree
from ..project.code import digest_file, digests, edited
from ..project.provenance import mentions_arm
from ..rules import hook
from ..rules.hook import Act, AuditEvent, unwatched
from ..storage.format import Code
from ..storage.listings import MOST_INLINE
from ..storage.syntax import HARNESS, parse, read_source
from .attempt import Scope, Scratch, Used

MOST_WATCHES = 3
CLOCK_TICK = 0.02
"""Seconds by which a file's time may lag behind the clock."""
_SYSTEM_TOOLS = re.compile(
    r"(uname|ver|ldconfig|lscpu|nproc|sysctl|getconf|hostname|file|which|ldd|objdump|git|fc-list|"
    r"(nvidia|rocm|amd)-smi|nvcc|ptxas|cuobjdump|ld|g?cc|[gc]\+\+|clang(\+\+)?)(\.exe)?"
)
"""Libraries ask these about the system. They run no project code, unless they are given a project file."""
_IMPORTERS = ("importlib", "_frozen_importlib", "_frozen_importlib_external")
_HARNESS_FOLDER = f"{Path(__file__).resolve().parents[1]}{os.sep}"

_watches: dict[Path, "Watch"] = {}


class Unseen:
    """The files that a run may read with no audit event, as they were when it began."""

    def __init__(self, root: Path, presumed: Collection[str], named: Collection[str], scope: Scope) -> None:
        self.root = root
        self._states = tree.states(root, [*presumed, *named, *scope.inputs])
        are_many = len(presumed) > MOST_INLINE  # and so are left to the listing of the tree
        self.code = digests(root, sorted(named if are_many else {*presumed, *named}))
        self.listed_states = self._states if are_many else {}

    def changed(self) -> list[str]:
        """The files that were written to since. One that is as before may have been edited, and put back."""
        return [
            path
            for path, (size, _) in tree.touched(self.root, self._states).items()
            if size == self._states[path][0] or digest_file(self.root, path) != self.code.get(path)
        ]


class Watch:
    """The project files that this process has loaded, each with the digest that it had at that moment.

    A process keeps what it has loaded, so a file counts for every later run too. A file that git ignores
    counts as an input, and so do those that an earlier run made it from. A file that the process writes is an
    output, and does not count. What another process loads cannot be seen, so once one is started, all the
    files that are presumed to be code count.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self.modules: Code = {}
        self.reads_arm = self.started_a_process = self._has_connected = False
        self.is_blind = False
        """Whether code has run here that the hook did not see, as in a notebook or before the watch began."""
        self.scratches: set[Scratch] = set()
        """Those of the runs in progress, which are told of each file that is loaded."""
        self.writes_are_outputs = True
        self._scope = Scope()
        self._unseen: Unseen | None = None
        self._carried: Code = {}
        """The files that any run here has read, and that may still be in memory."""
        self._read: Code = {}
        """The files of the run in progress, as they were when it first had them."""
        self._handed_down: set[str] = set()
        """Those of them that an earlier run had read."""
        self._changed: set[str] = set()
        self._written: set[str] = set()
        self._making: dict[str, str] = {}
        """The files that the run in progress has made, each with its recipe."""
        self._made_anew: set[str] = set()
        """The inputs of the set's other runs that this process has written."""
        self._sources: dict[str, Code] = {}
        """For each input that a run made: the inputs behind it."""
        self._module_texts: list[str] = []
        self._folders_listed: set[str] = set()
        self._looked_for: set[str] = set()
        self._began = time()
        self._process: int | None = None
        homes = (Path(home).resolve() for home in (sys.prefix, sys.base_prefix))
        self._foreign = (_HARNESS_FOLDER, *(f"{home}{os.sep}" for home in homes if root in home.parents))

    @classmethod
    def of(cls, root: Path) -> "Watch":
        """The process's one watch on a project."""
        if root not in _watches:
            # A process works on one project, or on one after another. Old watches would only slow it down.
            for earlier in list(_watches)[: 1 - MOST_WATCHES]:
                hook.observers.remove(_watches.pop(earlier).observe)
            _watches[root] = watch = cls(root)
            watch._catch_up()
            hook.install()
            hook.observers.append(watch.observe)
            atexit.register(watch._finish_the_notes)
        return _watches[root]

    @cached_property
    def listed(self) -> frozenset[str]:
        return frozenset(tree.unignored(self.root))

    def follow(self, scope: Scope) -> None:
        """Say whose runs come next."""
        self._scope, self.listed, self._made_anew = scope, scope.listed, set()

    @property
    def _presumes(self) -> bool:
        return self._scope.is_declared or self.started_a_process or self.is_blind

    @unwatched()
    def next_run(self) -> None:
        self._finish_the_notes()
        self._began, self._changed, self._process = time(), set(), os.getpid()
        self._read, self._handed_down = digests(self.root, self._carried), set(self._carried)
        self._look_at_the_unseen()

    def _look_at_the_unseen(self) -> None:
        presumed, scope = self._scope.presumed if self._presumes else (), self._scope
        self._unseen = Unseen(self.root, presumed, (), scope) if presumed or scope.inputs else None

    @unwatched()
    def code(self, settings: Mapping[str, Any]) -> Code:
        """The code of the run in progress. A library may open a frozen file from C, if a setting names it."""
        named = self._scope.frozen.intersection(map(posixpath.normpath, texts_in(settings)))
        unseen = self._unseen.code if self._unseen else {}
        kept = self._without_data(digests(self.root, named) | unseen | self._read | self._carried)
        for name in sorted(self._sources.keys() & kept.keys()):
            kept = self._without_data(self._sources[name]) | kept
        return kept | self.modules

    def _without_data(self, code: Code) -> Code:
        return {name: code[name] for name in code if not self._is_data(inputs.path_in(name) or name)}

    def _is_data(self, path: str) -> bool:
        return path in self._written or path in self._scope.data

    def so_far(self, settings: Mapping[str, Any]) -> Used:
        used = Used(self.code(settings), self._presumes, self.reads_arm)
        used.written, used.looked_for = self._written & self.listed, set(self._looked_for)
        return used

    @unwatched()
    def used(self, settings: Mapping[str, Any]) -> Used:
        """What the run in progress has had, and what of that has changed since it began.

        A module stays as it was loaded, so an edit to its file reaches only other processes.
        """
        changed = self._changed.union(edited(self.root, self._read))
        # An ignored file that no earlier run read may be this run's checkpoint, which a library wrote.
        own = {name for name in changed if inputs.path_in(name) and not self._is_shared(name)}
        unseen = self._unseen.changed() if self._unseen else []
        if not self.started_a_process:  # then only what the plan names can have been read unseen
            declared = unseen if self._scope.is_declared else filter(self._scope.inputs.__contains__, unseen)
            unseen = [path for path in declared if path not in self.modules]
        if self.is_blind:  # a notebook's cell runs as it was sent, whatever is saved meanwhile
            unseen = [path for path in unseen if not path.endswith(".ipynb")]
        names = changed.union(unseen) - own
        used = self.so_far(settings)
        used.changed = sorted(name for name in names if (inputs.path_in(name) or name) not in self._written)
        for name in own:
            self._carried.pop(name, None)
        self._finish_the_notes()
        used.code |= digests(self.root, self._made_anew)
        return used

    def _note(self, paths: Collection[str], *, are_whole: bool) -> None:
        """Note what files were made from. What the network or another process gave has no known recipe."""
        sources = {name: digest for name, digest in self.code({}).items() if inputs.path_in(name)}
        is_known = (sources or self._scope.inputs) and not (self._has_connected or self.started_a_process)
        if len(sources) > MOST_INLINE:
            sources, is_known = {}, False
        for path in paths:
            recipe = self._making[path] if is_known else None
            inputs.write_note(self.root, path, recipe, sources, is_whole=are_whole)

    @unwatched()
    def _finish_the_notes(self) -> None:
        if self._making and self._process in (None, os.getpid()):
            self._note(self._making, are_whole=True)
            self._making = {}

    def _is_shared(self, name: str) -> bool:
        return name in self._handed_down or name in self._scope.shared_inputs

    def open_scratch(self, scratch: Scratch, settings: Mapping[str, Any]) -> Path:
        folder = scratch.open(self.code(settings), self._listed_states)
        self.scratches.add(scratch)
        return folder

    def _tell_the_scratches(self) -> None:
        for scratch in list(self.scratches):
            scratch.note(self.code({}), self._listed_states)

    @property
    def _listed_states(self) -> tree.States:
        return self._unseen.listed_states if self._unseen else {}

    def path_of(self, file: str) -> str | None:
        """A file's path from the root, if it lies in the project and could be code."""
        start = os.path.normcase(f"{self.root}{os.sep}")
        whole = os.path.abspath(file)
        if not os.path.normcase(whole).startswith(start) and "site-packages" not in whole:
            whole = os.path.realpath(whole)  # the root may have been reached through a link
        if not os.path.normcase(whole).startswith(start) or whole.startswith(self._foreign):
            return None
        path = whole[len(start) :].replace(os.sep, "/")
        return path if tree.can_be_code(path) else None

    def observe(self, event: AuditEvent) -> None:
        if self._process not in (None, os.getpid()):  # a run's fork can tell it nothing
            return
        with suppress(OSError, ValueError):  # the call that is being watched reports its own errors
            if event.act is Act.START:
                if _package_of(event.caller) != HARNESS:
                    self._started(event.words)
            elif event.act is Act.CONNECT:
                self._has_connected = True
            elif event.act is Act.LIST:
                if _package_of(event.caller) not in (*_IMPORTERS, HARNESS):
                    self._folders_listed.add(os.path.abspath(event.file))
            elif _package_of(event.caller) == HARNESS or not (path := self.path_of(event.file)):
                return
            elif event.act is Act.LOAD:
                self._loaded(path)
            elif event.act is Act.READ:
                self._opened(path)
            # To write over the project's own Python is an edit, whoever does it.
            elif self.writes_are_outputs and not (path.endswith(".py") and path in self.listed):
                self._wrote(path, afresh=event.act is Act.CREATE)

    def _wrote(self, path: str, *, afresh: bool) -> None:
        self._written.add(path)
        if inputs.name_of(path) in self._scope.shared_inputs and path not in self._scope.data:
            self._made_anew.add(inputs.name_of(path))
        if afresh and path not in self._making and len(self._making) < MOST_INLINE:
            self._making[path] = document_id([self._scope.basis, self.code({})])
            self._note([path], are_whole=False)  # another run may read it before this one ends

    def _loaded(self, path: str) -> None:
        if path not in self._written and (digest := digest_file(self.root, path)):
            self.modules[path] = digest
            for files in (self._carried, self._read):  # Python opens a module's source before it runs it
                files.pop(path, None)
                files.pop(inputs.name_of(path), None)
            with suppress(PreregError):  # it may be a compiled one
                self._module_texts.append(text := read_source(self.root, path))
                self.reads_arm = self.reads_arm or mentions_arm([text])
            self._tell_the_scratches()

    def _opened(self, path: str) -> None:
        if path in self.modules or self._is_data(path):
            return
        name = path
        if path not in self.listed and path not in self._scope.frozen:
            name = inputs.name_of(path)
            # Another process or a library may have written it for this run.
            is_new = os.stat(f"{self.root}/{path}").st_mtime > self._began - CLOCK_TICK
            if is_new and not self._is_shared(name):
                return
            if note := inputs.note_on(self.root, path):
                self._sources[name] = note["sources"]
        if not (digest := digest_file(self.root, name)):
            return
        has_room = name in self._carried or len(self._carried) < MOST_INLINE
        if self._read.setdefault(name, digest) != digest:
            self._changed.add(name)
        elif has_room and self._carried.get(name) != digest:
            self._carried[name] = digest
            self._tell_the_scratches()
            if name == path and self._could_be_optional(path):
                self._looked_for.add(path)

    def _could_be_optional(self, path: str) -> bool:
        """Whether the same code may have looked for a file in vain, which gives no audit event.

        It may if a module names the file, or it went through its folder. What a run wrote is left out, and so
        is all but short text, since a library may have written that unseen.
        """
        file = self.root / path
        is_named = any(file.name in text for text in self._module_texts)
        if not is_named and str(file.parent) not in self._folders_listed:
            return False
        is_text = file.stat().st_size <= tree.MOST_HASHED and b"\0" not in file.read_bytes()
        return is_text and not inputs.was_written_by_a_run(self.root, path)

    def _started(self, words: tuple[str, ...]) -> None:
        if words and _SYSTEM_TOOLS.fullmatch(os.path.basename(words[0])):
            files = (self.path_of(word) for word in words)
            if not any(path in self.listed for path in files if path):
                return
        presumed_already, self.started_a_process = self._presumes, True
        if not presumed_already:
            self._look_at_the_unseen()
            self._tell_the_scratches()

    @unwatched()
    def _catch_up(self) -> None:
        """Count the modules that were loaded before the watch began. Any call of theirs may have read."""
        lines_reached = {}
        frame: FrameType | None = sys._getframe()
        while frame:
            if frame.f_code.co_name == "<module>":
                lines_reached[self.path_of(frame.f_code.co_filename)] = frame.f_lineno
            frame = frame.f_back
        for module in list(sys.modules.values()):
            file = getattr(module, "__dict__", {}).get("__file__")
            if isinstance(file, str) and (path := self.path_of(file)):
                self._loaded(path)
        for path in self.modules:
            with suppress(PreregError):
                statements = parse(read_source(self.root, path), path).body
                done = (one for one in statements if one.lineno <= lines_reached.get(path, one.lineno))
                self.is_blind = self.is_blind or any(map(_makes_a_call, done))


def _makes_a_call(node: ast.AST) -> bool:
    """Whether a statement does so when it is run. To define a function runs only its decorators."""
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        return any(map(_makes_a_call, [*node.decorator_list, node.args]))
    return isinstance(node, ast.Call) or any(map(_makes_a_call, ast.iter_child_nodes(node)))


def _package_of(frame: FrameType | None) -> str | None:
    """The package of the nearest caller that is an import, or outside the standard library."""
    while frame:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package in (*_IMPORTERS, "__main__") or package not in sys.stdlib_module_names:
            return package
        frame = frame.f_back
    return None
