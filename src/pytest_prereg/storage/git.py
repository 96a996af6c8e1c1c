"""Git as a second witness: nothing that was committed has gone, and the freeze came before the results."""

import os
import re
import subprocess
import threading
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from ..errors import count
from ..paths import EVENT_FILE, ID_PATTERN, LEDGERS, MANIFEST

_EVENT = re.compile(rf"{LEDGERS}/(?P<study>[^/]+)/{EVENT_FILE.pattern}")
_RUN = re.compile(
    rf"experiments/(?P<study>[^/]+)/runs/(?:[^./][^/]*/)+{ID_PATTERN}(?=/{re.escape(MANIFEST)}$)"
)


class Witness:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._log: list[str | None] = []
        self._reading = threading.Thread(target=self._read_log, daemon=True)

    def read_ahead(self) -> None:
        """Let git go through the history while other work is done."""
        if self._reading.ident is None:
            self._reading.start()

    def git(self, *arguments: str) -> str | None:
        command = ["git", "-c", "log.showSignature=false", "-c", "log.showRoot=true", *arguments]
        try:
            done = subprocess.run(command, cwd=self.root, capture_output=True, stdin=subprocess.DEVNULL)
        except OSError:
            return None
        return os.fsdecode(done.stdout) if done.returncode == 0 else None

    @cached_property
    def blind_spot(self) -> str | None:
        """Why the history cannot be checked in full, and how to check it."""
        shallow = self.git("rev-parse", "--is-shallow-repository")
        if shallow is None:
            return "there is no git repository that can be read here. Verify in a full clone to check it"
        if shallow.strip() == "true":
            return "this is a shallow clone. Run `git fetch --unshallow` to check it"
        return None

    def _read_log(self) -> None:
        log = self.git(
            *("log", "--full-history", "--topo-order", "-c", "--no-renames", "--diff-filter=A", "--relative"),
            *("--name-only", "--format=%H", "HEAD", "--", LEDGERS, f"experiments/*/{MANIFEST}"),
        )
        self._log.append(log)

    @cached_property
    def committed(self) -> dict[str, dict[str, str]]:
        """By study: each event and run that history ever held, with the commit that first did."""
        self.read_ahead()
        self._reading.join()
        [log] = self._log
        first: dict[str, dict[str, str]] = {}
        commit = ""
        for line in (log or "").splitlines():
            if found := _RUN.match(line) or _EVENT.fullmatch(line):
                first.setdefault(found["study"], {})[found[0]] = commit
            elif line and "/" not in line:
                commit = line
        return first

    def removed(self, study: str, present: set[str]) -> list[str]:
        """A fault for each commit that held events or runs whose names are not among those `present`."""
        gone: dict[str, list[str]] = {}
        for path, commit in self.committed.get(study, {}).items():
            if path.rpartition("/")[2] not in present:
                gone.setdefault(commit, []).append(path)
        faults = []
        for commit, paths in gone.items():
            which = paths[0] + f" (and {len(paths) - 1} more)" * (len(paths) > 1)
            if (self.root / paths[0]).exists():
                faults.append(f"{which} is in the wrong folder. Move it to runs/SET/ARM.UNIT/ of its study.")
            else:
                faults.append(
                    f"{which} was committed and is now gone. "
                    f"Restore it with `git checkout {commit:.10} -- {os.path.commonpath(paths)}`. "
                    "To change a plan, amend it; to set runs aside, retract them."
                )
        return faults

    def order(self, study: str, pairs: Iterable[tuple[str, str]]) -> str:
        """What git shows of the order of each (file of a version of the plan, id of a run made under it)."""
        if self.blind_spot:
            return f"git order not checked: {self.blind_spot}."
        # By name, since a run may have been moved to its proper folder. The last one seen is the oldest.
        first = {path.rpartition("/")[2]: commit for path, commit in self.committed.get(study, {}).items()}
        later: dict[str, set[str]] = {}
        runs = uncommitted = unproven = 0
        for event, run in pairs:
            runs += 1
            if run not in first or event not in first:
                uncommitted += 1
                continue
            if event not in later:
                later[event] = set(
                    (self.git("rev-list", "--ancestry-path", f"{first[event]}..HEAD") or "").split()
                )
            unproven += first[run] not in later[event]
        if unproven:
            return f"git order unproven: the plan has no commit before that of {count(unproven, 'run')}."
        if uncommitted:
            return (
                f"git order not checked: {count(uncommitted, 'run')} not committed yet, or their plan is not."
            )
        if not runs:
            return "git order: there are no registered runs yet."
        return f"git order checked: the plan was committed before its {count(runs, 'run')}."
