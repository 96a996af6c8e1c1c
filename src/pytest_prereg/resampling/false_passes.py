"""How often a criterion is clearly met in experiments where its claim is just false."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from ..progress import Progress
from ..project.study import Study
from ..rules.arrays import Arrays, Panel, Query, Relay
from ..rules.clarity import is_clear
from ..rules.data import Data
from ..rules.intervals import clopper_pearson
from ..rules.rulebook import Criterion, Rulebook
from ..scoring.made_up import Layout, MadeUp
from ..scoring.soundness import LIMIT
from ..storage.format import FalsePass
from .nulls import TRIES, NoNull, Nulls, has_a_verdict, leads
from .workers import spread

BATCH, FEWEST, MOST = 50, 200, 4000
WORK = 60_000
"""Under one truth, as `MadeUp` counts it. A costly rule gets fewer experiments, and a rougher rate."""
SURE_OVER, SURE_UNDER = 0.998, 0.99
"""Drawing stops once a two-sided interval of this confidence lies over the limit, or under `DISCERNIBLE`."""
DISCERNIBLE = 0.065
"""The least rate that `MOST` experiments would reliably find to be over the limit."""


class Rate(NamedTuple):
    passes: int
    experiments: int

    @property
    def share(self) -> float:
        return self.passes / self.experiments

    @property
    def is_over(self) -> bool:
        return self.share - clopper_pearson(self.share, self.experiments, SURE_OVER).down > LIMIT

    @property
    def is_under(self) -> bool:
        return self.share + clopper_pearson(self.share, self.experiments, SURE_UNDER).up < DISCERNIBLE


class Exchanged(Relay):
    """Real runs with their arms exchanged: each unit's values are drawn from those of all the `arms`."""

    def __init__(self, base: Arrays, arms: Sequence[str], draw: int) -> None:
        super().__init__(base)
        self._arms, self._draw = arms, draw

    def _of_each(self, query: Query) -> list[Query]:
        return [query._replace(arm=arm) for arm in self._arms]

    def _drawn(self, arm: str, among: int, size: int) -> np.ndarray:
        return np.random.default_rng([self._draw, self._arms.index(arm)]).integers(among, size=size)

    def _places(self, arm: str) -> np.ndarray:
        return self._drawn(arm, sum(len(self.units(one)) for one in self._arms), len(self.units(arm)))

    def values(self, query: Query) -> np.ndarray:
        return np.concatenate(list(map(self.base.values, self._of_each(query))))[self._places(query.arm)]

    def rows(self, query: Query) -> Sequence[np.ndarray]:
        runs = list(chain.from_iterable(map(self.base.rows, self._of_each(query))))
        return [runs[place] for place in self._places(query.arm)]

    def panel(self, query: Query) -> Panel:
        panel = self.base.panel(query)
        every = np.stack([self.base.panel(other).values.swapaxes(0, 1) for other in self._of_each(query)])
        donors = self._drawn(query.arm, len(self._arms), len(panel.sizes)).repeat(panel.sizes)
        return panel._replace(values=every[donors, np.arange(len(donors))].swapaxes(0, 1))


def _rate(rules: Rulebook, criterion: Criterion, cost: float, experiment: Callable[[int], Arrays]) -> Rate:
    """Draws until more would not change on which side of the limit it is. No verdict counts as no pass."""
    rate = Rate(0, 0)
    while rate.experiments < min(MOST, max(FEWEST, WORK / cost)):
        batch = (experiment(TRIES + rate.experiments + draw) for draw in range(BATCH))
        results = ((rules.call(criterion, runs), runs) for runs in batch)
        passes = sum(result.state == "met" and is_clear(rules, result, runs) for result, runs in results)
        rate = Rate(rate.passes + passes, rate.experiments + BATCH)
        if rate.is_over or (rate.experiments >= FEWEST and rate.is_under):
            break
    return rate


def _on_made_up(rules: Rulebook, criterion: Criterion, pilot: Data | None) -> Iterator[Rate]:
    layout = Layout(rules.snapshot.plan, pilot)
    nulls = Nulls(partial(rules.call, criterion, lenient=True), layout)
    for truth in () if nulls.selects else nulls.truths():
        rate = _rate(rules, criterion, nulls.cost, partial(MadeUp, layout, truth))
        for fairer in nulls.recentred(truth) if rate.share > LIMIT else ():
            rate = _rate(rules, criterion, nulls.cost, partial(MadeUp, layout, fairer))
        yield rate
        if rate.is_over:
            return


def _on_real_runs(rules: Rulebook, criterion: Criterion, pilots: Sequence[Data]) -> Rate | None:
    for pilot in pilots:
        real = rules.call(criterion, pilot, lenient=True)
        if not (has_a_verdict(real) and len(real.trace.arms) > 1):
            continue
        exchanged = partial(Exchanged, pilot, sorted(real.trace.arms))
        tries = [rules.call(criterion, exchanged(draw), lenient=True) for draw in range(BATCH)]
        found = leads(tries, if_alike=True)
        lead, chance = (found.mean(), 3 * found.std() / np.sqrt(len(found))) if len(found) else (0, 0)
        if 2 * sum(map(has_a_verdict, tries)) >= len(tries) and lead <= chance:
            rate = _rate(rules, criterion, 1 + len(real.trace.queries), exchanged)
            # Short of the bound, a low rate says nothing of the rate there.
            return rate if rate.is_over or lead >= -chance else None
    return None


def _of_criterion(rules: Rulebook, criterion: Criterion, pilots: Sequence[Data]) -> FalsePass | None:
    """None for a selection, which claims nothing."""
    found: FalsePass = {"rate": None, "unsound": False, "criterion": criterion.name}
    try:
        with np.errstate(all="ignore"):
            rates = list(_on_made_up(rules, criterion, pilots[0] if pilots else None))
    except NoNull as reason:
        if not (exchanged := _on_real_runs(rules, criterion, pilots)):
            return found | {"unmeasured": {criterion.name: str(reason)}}
        rates, found["exchanged"] = [exchanged], True
    if not rates:
        return None
    rate = max(rates, key=lambda rate: (rate.is_over, rate.share))
    return found | {"rate": rate.share, "unsound": rate.is_over, "experiments": rate.experiments}


def _highest(criteria: list[FalsePass]) -> FalsePass:
    highest = max(criteria, key=lambda one: (one["unsound"], one["rate"] is not None, one["rate"] or 0))
    unmeasured = {name: why for one in criteria for name, why in one.get("unmeasured", {}).items()}
    return highest | {"unmeasured": unmeasured} if unmeasured else highest


def false_passes_of(
    study: Study,
    names: Iterable[str] | None = None,
    *,
    progress: type[Progress] = Progress,
    jobs: int | None = None,
) -> dict[str, FalsePass]:
    """For each entry that claims something, or those named: the highest rate among its criteria."""
    rules = study.load_rules()
    sets = sorted(study.sets.values(), key=lambda run_set: (-len(run_set.runs), run_set.name))
    pilots = [Data(run_set) for run_set in sets if run_set.runs]
    names = list(rules.criteria if names is None else names)
    criteria = [criterion for name in names for criterion in rules.criteria[name]]
    tasks = {criterion: partial(_of_criterion, rules, criterion, pilots) for criterion in criteria}
    done = {}
    with progress(f"false passes of {study.name}", tasks, "rule") as meter:
        for criterion, found in spread(tasks, jobs):
            done[criterion] = found
            meter.finish(criterion, "this machine")
    by_entry = {name: list(filter(None, map(done.get, rules.criteria[name]))) for name in names}
    return {name: _highest(found) for name, found in by_entry.items() if found}
