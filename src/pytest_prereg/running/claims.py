"""Lets any number of processes share out a set's runs, so that each is made once."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from ..errors import PreregError
from ..files import document_id, untracked_folder
from ..paths import LOCAL
from ..plan.schema import Key
from ..project.project import locked
from ..project.study import Study


def _name(key: Key) -> str:
    return repr(tuple(key))


class Claims:
    """The claims on the runs of one set.

    A claim is a file that lists runs, and a lock beside it that its process holds. The system frees the lock
    when that process dies, and the next one to look then removes the claim. Claims are made, tested and
    removed under one more lock, which is held only for a moment. A claim on one run is named after it, so
    that a thousand array jobs need not read each other's.
    """

    def __init__(self, study: Study, run_set: str, kind: str = "claims") -> None:
        self.root, self._home = study.root, f"{study.name}/{kind}/{run_set}"
        self.folder = untracked_folder(study.root / LOCAL) / self._home
        self.folder.mkdir(parents=True, exist_ok=True)

    def _remove(self, claim: str) -> None:
        for suffix in ("json", "lock"):
            (self.folder / f"{claim}.{suffix}").unlink(missing_ok=True)

    def _taken(self, keys: Sequence[Key]) -> set[str]:
        relevant = ("many-", f"one-{document_id(_name(keys[0]))}") if len(keys) == 1 else ("many-", "one-")
        taken = set()
        for file in os.listdir(self.folder):
            claim, _, suffix = file.partition(".")
            if suffix != "json" or not claim.startswith(relevant):
                continue
            try:
                with locked(self.root, f"{self._home}/{claim}", wait=0):
                    pass
            except PreregError:  # its process is alive
                taken.update(json.loads((self.folder / file).read_bytes()))
            else:
                self._remove(claim)
        return taken

    def is_taken(self, key: Key) -> bool:
        with locked(self.root, f"{self._home}/all"):
            return _name(key) in self._taken([key])

    @contextmanager
    def hold(self, wanted: Iterable[Key]) -> Iterator[list[Key]]:
        """Claim those of the runs that no other process has, and give them."""
        keys = list(wanted)
        with ExitStack() as held:
            with locked(self.root, f"{self._home}/all"):
                taken = self._taken(keys)
                keys = [key for key in keys if _name(key) not in taken]
                if names := list(map(_name, keys)):
                    claim = f"one-{document_id(names[0])}" if len(keys) == 1 else f"many-{document_id(names)}"
                    held.enter_context(locked(self.root, f"{self._home}/{claim}", wait=0))
                    (self.folder / f"{claim}.json").write_text(json.dumps(names))
            process = os.getpid()
            try:
                yield keys
            finally:
                if keys and os.getpid() == process:  # a fork leaves the claim to its parent
                    with locked(self.root, f"{self._home}/all"):
                        held.close()
                        self._remove(claim)
