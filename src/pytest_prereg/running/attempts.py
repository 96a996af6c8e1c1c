"""The start and the end of an attempt at a run: may it be made, where does it work, and storing it."""

import json
import shutil
from contextlib import suppress
from pathlib import Path
from time import monotonic

from ..errors import PreregError, suggest
from ..files import document_id, untracked_folder
from ..paths import LOCAL
from ..plan.schema import CONFIRMATORY, REGISTERED, REHEARSAL, Key, Unit
from ..project import code
from ..project.foresight import refuse_foreseen
from ..project.gitignore import keep_in_git
from ..project.provenance import stamp
from ..project.sightings import Beginning
from ..project.study import Study
from ..storage.format import Code
from ..storage.runs import StoredRun, new_run, place_of, write_run
from ..storage.runsets import RunSet
from .worker import Finished

SYNC_ABOVE = 0.5
"""Seconds a run. A quicker one is cheaper to make again after a power cut than to wait on the disk for."""
_KEPT: set[tuple[Path, str, str]] = set()
"""The sets that git is known to take, so that a loop over `start_run` asks it once."""


def planned_units(study: Study, run_set: str) -> dict[str, tuple[Unit, ...]]:
    """The runs of a set, by arm, provided that they may be made now."""
    plan = study.plan
    if plan.standing_of(run_set) in REGISTERED and not study.frozen and not study.ledger.damage:
        raise PreregError(
            f"{study.name} is not frozen, so no run of it could confirm anything. "
            f"Run `prereg freeze {study.name}` first. A rehearsal or a pilot needs no freeze."
        )
    if units := plan.units_of(run_set):
        if plan.standing_of(run_set) not in REGISTERED:
            settings = {arm: plan.settings_of(run_set, arm) for arm in units}
            refuse_foreseen(study, run_set, ((key, settings[key.arm]) for key in plan.keys_of(run_set)))
        return units
    if run_set == REHEARSAL:
        raise PreregError(f"{study.name} has no `rehearsal`. Add one to the plan, with reduced settings.")
    example = "seeds: [1, 2, 3]" if plan.seeded else "items: [...]"
    raise PreregError(
        f"the plan gives the set {run_set!r} no runs. {suggest(run_set, [CONFIRMATORY, *plan.sets])} "
        f"For a pilot, add `sets: {{{run_set}: {{standing: retrospective, {example}}}}}` to the study."
    )


class Attempts:
    """Those that one command makes at the runs of one set."""

    def __init__(self, study: Study, run_set: str, runner: str | None, files: Code | None = None) -> None:
        self.study, self.run_set = study, run_set
        self._began, self._stored = monotonic(), 0
        self.notes: list[str] = []
        self._beginning = Beginning(study, run_set)
        untracked_folder(study.root / LOCAL)
        if run_set != REHEARSAL and (place := (study.root, study.name, run_set)) not in _KEPT:
            self.notes += keep_in_git(study)
            _KEPT.add(place)
        self._home = f"{LOCAL}/{study.name}/scratch/{run_set}"
        arms = study.plan.units_of(run_set)
        self._stamps = {arm: stamp(study, run_set, arm) for arm in arms}
        for known in self._stamps.values():
            known["runner"] = runner
            if files is not None:
                known["code"], known["reads_arm"] = files, True
                known.pop("function", None)
        # Saved state serves only the same computation, and not one that a retraction has called for again.
        retracted = [
            name
            for e in study.ledger.retractions
            if e.body["set"] == run_set
            for name in e.body["runs"].values()
        ]
        self._recipes = {
            arm: document_id(
                [
                    runner,
                    study.snapshot.files,
                    arm,
                    own["settings"],
                    [name for name in retracted if name.startswith(f"{arm} ")],
                ]
            )
            for arm, own in self._stamps.items()
        }

    def require_same_code(self, run_set: RunSet) -> None:
        known = next(iter(self._stamps.values()))
        code.require_same(self.study, run_set, known["code"], known["runner"])

    def scratch(self, key: Key) -> str:
        return f"{self._home}/{place_of(key)}.{document_id(key[1:]):.8}.{self._recipes[key[0]]}"

    def begin(self, keys: list[Key]) -> None:
        """Keep each arm's stamp. Runs that go on from saved state keep the plan that they began under."""
        (home := self.study.root / self._home).mkdir(parents=True, exist_ok=True)
        self.notes += self._beginning.begin(self._stamps, keys)
        saved = {folder.suffix[1:] for folder in home.glob("*/") if any(folder.glob("*"))}
        for arm in {key[0] for key in keys}:
            file = home / f"{self._recipes[arm]}.json"
            with suppress(OSError, ValueError):
                first = json.loads(file.read_bytes())
                if self._recipes[arm] in saved and first["ledger"] in self.study.ledger.events:
                    self._stamps[arm] = first
                    continue
            file.write_text(json.dumps(self._stamps[arm]))

    def store(self, finished: Finished) -> StoredRun:
        origin = self._stamps[finished.key.arm].copy()
        origin["device"], origin["versions"] = finished.device, finished.versions
        given_up = finished.error is not None and not finished.crashed
        run = new_run(origin, finished.key, finished.tables, finished.error, given_up=given_up)
        self._stored += 1
        costly = monotonic() - self._began > SYNC_ABOVE * self._stored
        write_run(self.study.root / self.study.folder_of(self.run_set), run, sync=costly)
        self._beginning.finish(run)
        if not finished.crashed:
            shutil.rmtree(self.study.root / self.scratch(finished.key), ignore_errors=True)
        return run
