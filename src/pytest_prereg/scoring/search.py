"""Scores a search: each trial's value, and the best trial of each arm."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..errors import count, listing
from ..plan.commands import arguments_of
from ..plan.schema import CONFIRMATORY, TRIAL, Choice, Key, Level, Search, level_text
from ..project.choices import recorded_search
from ..project.study import Study
from ..rules.columns import Columns
from ..storage.format import BestTrial, Searched
from ..storage.runs import Failure, StoredRun
from ..storage.runsets import RunSet, oldest_first
from ..storage.tables import illegal_values

MOST_CRASHED = 0.2
"""The share of an arm's trials that may crash. More suggest a bug, which leaves the arm undertuned."""
_INTERRUPTED = (Failure.STOPPED, Failure.CODE_CHANGED)


class Trial(NamedTuple):
    number: int
    level: Level | None
    """Of the search's `per`, if it has one."""
    settings: dict[str, Any]
    value: float | None
    """The mean over its runs. None for a bad trial: one of its runs diverged or crashed."""
    crashed: bool
    runs: list[Key]


@dataclass(frozen=True)
class SearchedArm:
    """What a search makes of one arm."""

    arm: str
    search: Search
    trials: list[Trial]
    """Empty until each has all its runs."""
    waiting: str = ""
    """Why it has none yet."""

    @cached_property
    def by_level(self) -> dict[Level | None, list[Trial]]:
        found = defaultdict(list)
        for trial in self.trials:
            found[trial.level].append(trial)
        return found

    @cached_property
    def best(self) -> list[Trial]:
        """For each level, or none if some level has only bad trials. Of equal trials, the first is taken."""
        sign = 1 if self.search.highest else -1
        good = [[trial for trial in trials if trial.value is not None] for trials in self.by_level.values()]
        return [max(trials, key=lambda one: sign * (one.value or 0)) for trials in good] if all(good) else []

    @property
    def reason(self) -> str:
        """Why nothing is chosen."""
        bad = (level for level, trials in self.by_level.items() if all(one.value is None for one in trials))
        return self.waiting or f"every trial{self._at(next(bad))} is bad"

    @property
    def bad(self) -> int:
        return sum(trial.value is None for trial in self.trials)

    @property
    def crashed(self) -> int:
        return sum(trial.crashed for trial in self.trials)

    @property
    def option(self) -> str:
        """The chosen trials, by their numbers."""
        return f"trial{'s' * (len(self.best) > 1)} {', '.join(str(trial.number) for trial in self.best)}"

    def _at(self, level: Level | None) -> str:
        return "" if level is None else f" at {self.search.per}={level}"

    def lines(self) -> Iterator[str]:
        """What a reader is told."""
        if not self.best:
            yield f"{self.arm}: nothing is chosen, since {self.reason}"
        for trial in self.best:
            settings = ", ".join(f"{name}={value}" for name, value in trial.settings.items())
            yield (
                f"{self.arm}{self._at(trial.level)}: trial {trial.number} ({settings}) has the "
                f"{self.search.goal}, {trial.value:.4g}"
            )
        if self.bad:
            yield f"{self.arm}: {bad_trials(self.bad, self.crashed, len(self.trials))}"

    def to_json(self) -> dict[str, Any]:
        document: dict[str, Any] = {"trials": len(self.trials), "bad": self.bad, "crashed": self.crashed}
        document["best"] = [
            BestTrial(trial=trial.number, level=trial.level, settings=trial.settings, value=trial.value or 0)
            for trial in self.best
        ]
        return document if self.best else document | {"reason": self.reason}


def bad_trials(bad: int, crashed: int, trials: int) -> str:
    text = f"{bad} of {count(trials, 'trial')} gave no result"
    return f"{text} ({crashed} crashed)" if crashed else text


def selections(run_set: RunSet) -> list[SearchedArm]:
    """One for each arm, if the study is a search."""
    return [searched(run_set, arm) for arm in run_set.plan.arms] if run_set.plan.search else []


def _has_crashed(run_set: RunSet, run: StoredRun) -> bool:
    """Whether an attempt failed of itself, and was not cut short from outside."""
    plan, failure = run_set.plan, run.manifest["error"]
    if failure == Failure.OUT_OF_TIME:
        return bool(plan.timeout_minutes and arguments_of(plan, run.key.arm))
    return run.failed and failure not in _INTERRUPTED


def searched(run_set: RunSet, arm: str) -> SearchedArm:
    plan, search = run_set.plan, run_set.plan.search
    assert search
    keys = [key for key in run_set.planned if key.arm == arm]
    if not keys or not run_set.attempts:
        return SearchedArm(arm, search, [], f"{run_set.name} has no runs of it yet")
    last = {run.key: run for run in oldest_first(run_set.attempts)}
    crashed = {key for key, run in last.items() if key not in run_set.runs and _has_crashed(run_set, run)}
    if missing := [plan.name_of(*key) for key in keys if key not in run_set.runs and key not in crashed]:
        return SearchedArm(arm, search, [], f"{run_set.name} lacks {listing(missing, 3)}")
    runs = [run_set.runs[key] for key in keys if key not in crashed]
    settings = plan.settings_of(run_set.name, arm)
    if any(run.manifest["settings"] != settings for run in runs):
        return SearchedArm(arm, search, [], f"the trials of {run_set.name} were not drawn from this space")
    by_trial: dict[tuple[Level | None, int], list[Key]] = defaultdict(list)
    for key in keys:
        levels = dict(key.levels)
        by_trial[levels.get(search.per or ""), int(levels[TRIAL])].append(key)
    values, trials = _values(run_set, runs), []
    for (level, number), own in by_trial.items():
        value = sum(values[key] for key in own) / len(own) if all(key in values for key in own) else None
        trials.append(Trial(number, level, plan.trials[arm][number], value, not crashed.isdisjoint(own), own))
    return SearchedArm(arm, search, trials)


def _values(run_set: RunSet, runs: list[StoredRun]) -> dict[Key, float]:
    """The searched column's mean in each run that did not diverge."""
    plan, search = run_set.plan, run_set.plan.search
    assert search
    runs = [run for run in runs if not run.failed and not illegal_values(plan, run.manifest["tables"])]
    if not runs:
        return {}
    [table] = plan.tables_with(search.column, search.table)
    columns = Columns(plan, run_set.name, table, runs)
    where = tuple((key, (level,)) for key, level in sorted(search.where.items()))
    selected = columns.select(search.column, where)[0]
    run_of_row = columns.run_of_row[selected]
    sizes = np.bincount(run_of_row, minlength=len(runs)).tolist()
    sums = np.bincount(run_of_row, columns.column(search.column)[selected], len(runs)).tolist()
    return {
        run.key: total / size
        for run, total, size in zip(runs, sums, sizes, strict=True)
        if size and np.isfinite(total)
    }


def searched_now(study: Study, source: str) -> Searched | None:
    """What another study's search makes of STUDY.ARM on its present runs. Once retired, it has its record."""
    name, _, arm = source.partition(".")
    ledger, recorded = study.archive.ledger(name), recorded_search(study.archive, source)
    # With no trial left to try again, the runs of a record that has not lapsed can give nothing else.
    if ledger.retirement or not ledger.current or (recorded and not recorded["crashed"]):
        return recorded
    other = Study.as_frozen(study.archive, ledger.current, study.document)
    found = (one for one in selections(other.sets[CONFIRMATORY]) if one.arm == arm and one.best)
    return next((as_recorded(other, one) for one in found), None)


def is_search(study: Study, source: str) -> bool:
    """Whether a `settings_from` names what is, or was frozen as, a search."""
    versions = study.archive.ledger(source.partition(".")[0]).versions
    return any("search" in version.body["plan"] for version in versions)


def as_recorded(study: Study, selection: SearchedArm) -> Searched:
    """A selection for the ledger, with the settings that a later arm takes from it."""
    arm, per = study.plan.arms[selection.arm], selection.search.per
    earlier = study.choices.get(arm.settings_from or "")
    inherited = earlier["settings"] if earlier else {}
    fixed = {name: value for name, value in (inherited | arm.settings).items() if name not in arm.space}
    choice: Choice = {"option": selection.option, "settings": fixed}
    if earlier and "per" in earlier:
        choice |= {"per": earlier["per"], "by_level": earlier["by_level"]}
    if per is None:
        choice["settings"] |= selection.best[0].settings
    else:
        before, best = choice.get("by_level", {}), {level_text(one.level or 0): one for one in selection.best}
        by_level = {level: before.get(level, {}) | trial.settings for level, trial in best.items()}
        choice |= {"per": per, "by_level": by_level}
    found: Any = selection.to_json()
    return found | {"column": selection.search.column, "choice": choice}
