"""`load`: a study's runs for a script or a notebook, as its rules have them."""

import warnings
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from typing import Any, cast

import numpy as np

from ..errors import Incomplete, PreregError, RuleError, listing, suggest
from ..plan.schema import CONFIRMATORY, REHEARSAL
from ..project import audit, trust
from ..project.candidates import set_to_score
from ..project.project import Project
from ..rules.arguments import Runs
from ..rules.arrays import Filters, require_arm
from ..rules.columns import Columns
from ..rules.data import Data
from ..rules.trace import ACTIVE, refuse
from ..storage.runs import StoredRun
from .history import PlanHistory, keys_read
from .search import searched


def as_made(data: Data) -> Data:
    """A whole set's runs, with each arm that stopped early cut to the last look for which it has them all.

    Such an arm lacks the rest of its planned runs for good, and would otherwise never count as complete.
    """
    plan, run_set, schedule = data.plan, data.run_set, data.run_set.schedule
    if not schedule:
        return data
    lacking = {(key.arm, key.unit) for key in run_set.planned if key not in run_set.runs}
    arms = dict(plan.arms)
    for arm, seeds in run_set.units.items():
        size = schedule.reach(arm)
        if schedule.open_entries and size == schedule.size:
            continue  # it is still under way
        for look in plan.looks:
            if look > size and not any((arm, seed) in lacking for seed in seeds[:look]):
                size = look
        arms[arm] = arms[arm].model_copy(update={"seeds": list(seeds[:size]), "draw": 0})
    return Data(run_set, plan.model_copy(update={"arms": arms}))


def arms_with(data: Data, table: str) -> list[str]:
    """The arms of a set that have a table, in the plan's order."""
    plan = data.plan
    if table not in plan.outputs:
        raise RuleError(f"the plan has no table {table!r}. {suggest(table, plan.outputs)}")
    return [arm for arm in plan.arms if arm in data.run_set.units and plan.outputs[table].values_of(arm)]


def _runs_with_rows(data: Data, arm: str) -> list[StoredRun]:
    """An arm's runs, less the excluded ones or, in a search, those of bad trials."""
    run_set = data.run_set
    if run_set.plan.search and (trials := searched(run_set, arm).trials):
        kept = {key for trial in trials if trial.value is not None for key in trial.runs}
    else:
        data.units(arm)  # which refuses an arm that lacks runs, as it does for a rule
        kept = keys_read(data, [arm]) - {excluded.key for excluded in data.excluded(arm)}
    return [run_set.runs[key] for key in run_set.planned if key in kept]


def tidy(data: Data, table: str, arm: str, where: Filters = ()) -> dict[str, np.ndarray]:
    """The selected rows of one arm's runs, less the excluded runs, by column. A missing value is NaN."""
    plan, run_set, spec = data.plan, data.run_set, data.plan.outputs[table]
    if not (runs := _runs_with_rows(data, arm)):  # every trial is bad
        names = ["arm", plan.unit_name, *plan.grid, *spec.keys, *spec.values]
        return {name: np.empty(0, dtype=object) for name in names}
    columns, keys = Columns(plan, run_set.name, table, runs), [*plan.grid, *spec.keys]
    for key, _ in where:
        if key not in keys:
            raise RuleError(f"the table {table!r} has no key column {key!r}. {suggest(key, keys)}")
    rows = len(columns.run_of_row)
    found = {
        "arm": np.full(rows, arm, dtype=object),
        plan.unit_name: np.array([run.key.unit for run in runs], dtype=object)[columns.run_of_row],
        **{key: columns.column(key) for key in keys},
    }
    for name in spec.values:
        # An import may lack a column that no rule reads, and so may runs from before an amendment.
        if all(name in run.manifest["tables"][table]["columns"] for run in runs):
            found[name] = columns.column(name)
        else:
            found[name] = np.full(rows, np.nan)
    if not where:
        return found
    selected = columns.select(where[0][0], where)[0]
    return {name: cells[selected] for name, cells in found.items()}


class LoadedRuns(Runs):
    """What a rule has as `runs`, with the rows themselves to look at."""

    __slots__ = ()

    @property
    def _data(self) -> Data:
        return cast(Data, self._selection.arrays)

    @property
    def standing(self) -> str:
        """Whether the set is confirmatory, a replication or retrospective."""
        return self._data.run_set.standing

    def frame(self, table: str, *, arms: str | Iterable[str] | None = None) -> Any:
        """The selected rows of a table as a pandas DataFrame, with each row's arm, unit and levels."""
        data = self._data
        chosen = having = arms_with(data, table)
        if arms is not None:
            chosen = [arms] if isinstance(arms, str) else list(dict.fromkeys(arms))
        for arm in chosen:
            require_arm(having, arm, f"the table {table!r} of {data.run_set.name}")
        if not chosen:
            raise Incomplete(f"{data.run_set.name} has no rows of {table!r} for those arms")
        parts = [tidy(data, table, arm, self._selection.where) for arm in chosen]
        try:
            pandas = import_module("pandas")
        except ModuleNotFoundError:
            raise RuleError("`frame` needs pandas. Run: pip install pandas") from None
        whole = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return pandas.DataFrame(whole).infer_objects()


def load(
    study: str, *, runs: str = CONFIRMATORY, entry: str | None = None, root: Path | str = "."
) -> LoadedRuns:
    """One set of a study's runs, once the ledger, the plan and the digests have been checked.

    Retracted and excluded runs are left out. With `entry`, so are those that its verdict does not rest on,
    such as the runs beyond the look that settled it. `root` is any folder in the project.
    """
    if ACTIVE.get():  # firmness could not resample what a rule fetched for itself
        raise refuse(RuleError("a rule must read the `runs` that it is given, and cannot call `load`."))
    opened = Project(root).study(study)
    run_set = set_to_score(opened, runs)
    faults = audit.faults_of(opened)
    if runs == REHEARSAL:
        faults += audit.run_faults(opened, run_set)
    trust.require("score", faults)
    if not run_set.runs:
        hint = ""
        if others := [name for name, other in opened.sets.items() if other.runs]:
            hint = f" For a set that has some, give runs={others[0]!r}."
        raise Incomplete(f"the set {runs} of {study} has no runs.{hint}")
    if entry is None:
        data, history = as_made(Data(run_set)), PlanHistory(opened, run_set)
        sizes = {name: history.settled_at(name) for name in opened.plan.hypotheses}
        most = max(map(len, data.plan.units_of(runs).values()), default=0)
        if earlier := [name for name, size in sizes.items() if size and size < most]:
            warnings.warn(
                f"these are more runs than settled {listing(earlier)}, so their figures differ from the "
                f"verdict's. For its own runs, give entry={earlier[0]!r}.",
                stacklevel=2,
            )
        return LoadedRuns(data)
    if entry not in opened.plan.hypotheses:
        raise PreregError(f"{study} has no entry {entry!r}. {suggest(entry, opened.plan.hypotheses)}")
    return LoadedRuns(PlanHistory(opened, run_set).data_of(entry))
