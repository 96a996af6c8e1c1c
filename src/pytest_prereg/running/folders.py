"""A run's folders on the machine that makes it: one for its saved state, and one for what it leaves."""

import json
import shutil
import uuid
from contextlib import suppress
from pathlib import Path

from ..files import document_id
from ..paths import LOCAL
from ..plan.schema import Key
from ..project.code import digest_file
from ..storage.format import Code
from ..storage.runs import place_of


def edited(root: Path, code: Code) -> list[str]:
    """The files of some code that are on disk with another digest."""
    return [path for path, digest in code.items() if digest_file(root, path) not in (digest, None)]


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
        self.earlier_code: Code = {}
        """The code of the attempts that saved the state."""

    def open(self, code: Code) -> Path:
        with suppress(OSError, ValueError):
            self.earlier_code = json.loads(self._note.read_bytes())
        if edited(self.root, self.earlier_code):
            self.remove()
            self.earlier_code = {}
        self.folder.mkdir(parents=True, exist_ok=True)
        self.note(code)
        return self.folder

    def note(self, code: Code) -> None:
        self._note.write_text(json.dumps(self.earlier_code | code))

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        self._note.unlink(missing_ok=True)
