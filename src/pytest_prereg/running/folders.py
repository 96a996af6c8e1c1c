"""A run's folders on the machine that makes it: one for its saved state, and one for what it leaves."""

import json
import shutil
import uuid
from contextlib import suppress
from pathlib import Path

from ..files import document_id
from ..paths import LOCAL
from ..plan.schema import Key
from ..project import tree
from ..project.code import edited
from ..storage.format import Code
from ..storage.runs import place_of


def scratch_home(root: Path, study: str, run_set: str) -> Path:
    return root / LOCAL / study / "scratch" / run_set


def new_out_folder(root: Path, study: str, run_set: str, key: Key) -> Path:
    """An empty folder that no other attempt has had."""
    folder = root / LOCAL / study / "out" / run_set / place_of(key) / uuid.uuid4().hex[:8]
    folder.mkdir(parents=True)
    return folder


class Scratch:
    """The folder in which a run saves its state, so that a later attempt can go on from it.

    State serves only the computation that saved it. The folder's name ends in a digest of what is known
    before the run, its *recipe*. The files that the run goes on to load are noted beside the folder, and if
    one of those has changed by the next attempt, the folder is emptied.
    """

    def __init__(self, root: Path, study: str, run_set: str, key: Key, recipe: str) -> None:
        self.root = root
        self.folder = (
            scratch_home(root, study, run_set) / f"{place_of(key)}.{document_id(key[1:]):.8}.{recipe}"
        )
        self._note = self.folder.with_name(f"{self.folder.name}.code")
        self._states = self._note.with_suffix(".states")
        self.earlier_code: Code = {}
        """The code of the attempts that saved the state."""

    def open(self, code: Code, states: tree.States) -> Path:
        """`states` are of the files that count too, and are too many to digest."""
        earlier: tree.States = {}
        with suppress(OSError, ValueError):
            self.earlier_code = json.loads(self._note.read_bytes())
            earlier = {path: tuple(state) for path, state in json.loads(self._states.read_bytes()).items()}
        if edited(self.root, self.earlier_code) or tree.states(self.root, earlier).items() - earlier.items():
            self.remove()
            self.earlier_code = {}
        self.folder.mkdir(parents=True, exist_ok=True)
        self.note(code, states)
        return self.folder

    def note(self, code: Code, states: tree.States) -> None:
        self._note.write_text(json.dumps(self.earlier_code | code))
        if states and not self._states.exists():
            self._states.write_text(json.dumps(states))

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        for file in (self._note, self._states):
            file.unlink(missing_ok=True)
