"""Git as a second witness: nothing that was committed has gone, and the freeze came before the results."""

import os
import re
import subprocess
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from .errors import PreregError, count
from .files import ID_LENGTH, ID_PATTERN
from .layout import RULES
from .ledger import EVENT_FILE, LEDGERS
from .schema import CONFIRMATORY, StudyPlan
from .store import MANIFEST, place_of

MOST_PROBED = 200

_EVENT = re.compile(rf"{LEDGERS}/(?P<study>[^/]+)/{EVENT_FILE.pattern}")
_RUN = re.compile(
    rf"experiments/(?P<study>[^/]+)/runs/(?:[^./][^/]*/)+{ID_PATTERN}(?=/{re.escape(MANIFEST)}$)"
)
_KEEP = "\n# The record of a preregistered study.\n!/{0}/\n!/{0}/**/\n!/{0}/**/*.csv\n!/{0}/**/*.json\n"


class Witness:
    def __init__(self, root: Path) -> None:
        self.root = root

    def _git(self, *arguments: str) -> str | None:
        command = ["git", "-c", "log.showSignature=false", "-c", "log.showRoot=true", *arguments]
        try:
            done = subprocess.run(command, cwd=self.root, capture_output=True, stdin=subprocess.DEVNULL)
        except OSError:
            return None
        return os.fsdecode(done.stdout) if done.returncode == 0 else None

    @cached_property
    def blind_spot(self) -> str | None:
        """Why the history cannot be checked in full, and how to check it."""
        shallow = self._git("rev-parse", "--is-shallow-repository")
        if shallow is None:
            return "there is no git repository that can be read here. Verify in a full clone to check it"
        if shallow.strip() == "true":
            return "this is a shallow clone. Run `git fetch --unshallow` to check it"
        return None

    @cached_property
    def committed(self) -> dict[str, dict[str, str]]:
        """By study: each event and run that history ever held, with the commit that first did."""
        log = self._git(
            *("log", "--full-history", "--topo-order", "-c", "--no-renames", "--diff-filter=A", "--relative"),
            *("--name-only", "--format=%H", "HEAD", "--", LEDGERS, f"experiments/*/{MANIFEST}"),
        )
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

    def keep(self, study: str, plan: StudyPlan, *sets: str) -> None:
        """See to it that git takes a study's record, though many projects ignore runs/, *.csv or *.json."""
        places = [place_of(name, arm.units[0]) for name, arm in plan.arms.items()]
        runs = [f"runs/{name}/{places[0]}" for name in (CONFIRMATORY, *plan.sets, *sets)]
        runs += [f"runs/{CONFIRMATORY}/{place}" for place in places[1:MOST_PROBED]]
        files = [f"{run}/{'0' * ID_LENGTH}/{MANIFEST}" for run in runs]
        files += [files[0].replace(MANIFEST, f"{table}.csv") for table in plan.outputs]
        for folder, samples in ((RULES, [f"ledger/{study}/0001.json"]), (f"experiments/{study}", files)):
            check = ["check-ignore", "--no-index", *(f"{folder}/{sample}" for sample in samples)]
            if self._git(*check):
                file, top = self.root / folder / ".gitignore", samples[0].partition("/")[0]
                lines = _KEEP.format(top).encode()
                file.parent.mkdir(parents=True, exist_ok=True)
                with file.open("ab+") as ignore:
                    ignore.seek(0)
                    ignore.write(lines * (lines not in ignore.read()))
                if self._git(*check):
                    pattern = str(self._git(*check, "--verbose")).partition("\t")[0]
                    raise PreregError(
                        f"git ignores {folder}/{top}, which must be committed. Mend {pattern}, "
                        "or give this project a repository of its own with `git init`."
                    )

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
                    (self._git("rev-list", "--ancestry-path", f"{first[event]}..HEAD") or "").split()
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
