"""How often another experiment, with other units, would come out as this one did."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..errors import listing
from ..plan.schema import CONFIRMATORY
from ..progress import Progress
from ..project import trust
from ..rules.arrays import Arrays, Panel, Query, Relay, group_sums
from ..scoring.verdicts import Score
from .axes import Axes, by_unit
from .draws import Draws
from .experiments import Picked
from .simulation import Repeat, Simulation, TooFew, standard_error
from .workers import spread

FIRM = 0.8
RESAMPLES, BATCH = 1000, 125
LEAST, PRECISION = 250, 0.013
"""Unless a number is asked for, resamples stop short of 1,000 once each share has this standard error."""
MOST_REMOVED = 200
"""Of more units than this, only the highest and lowest are left out in turn."""
MOST_OTHERS = 6
"""Sets of findings can differ in hundreds of ways. The rarest are added up, so that a record stays small."""
Firmness = dict[str, Any]


def _change(real: Repeat, other: Repeat) -> str:
    """An outcome in words, with its findings as a change from the real ones."""
    if other.problem:
        return other.verdict
    changes = []
    before, now = dict(real.found), dict(other.found)
    for label in sorted(before.keys() | now.keys()):
        old, new = set(before.get(label, ())), set(now.get(label, ()))
        steps = {"gains": new - old, "loses": old - new}
        if words := " and ".join(
            f"{verb} {listing(sorted(those), 3)}" for verb, those in steps.items() if those
        ):
            changes.append(f"{label!r} {words}")
    return ", where ".join([other.verdict, "; ".join(changes)] if changes else [other.verdict])


def _others(real: Repeat, trials: list[Repeat]) -> list[dict[str, Any]]:
    unlike = [trial for trial in trials if trial.outcome != real.outcome]
    example = {trial.outcome: trial for trial in reversed(unlike)}
    counts = Counter(trial.outcome for trial in unlike).most_common()
    counts.sort(key=lambda item: not example[item[0]].problem)  # so that an error is never among the rest
    rest = counts[MOST_OTHERS - 1 :] if len(counts) > MOST_OTHERS else []
    others = [
        {"outcome": _change(real, example[outcome]), "share": times / len(trials)}
        | ({"example": problem} if (problem := example[outcome].problem) else {})
        for outcome, times in sorted(counts[: len(counts) - len(rest)], key=lambda item: -item[1])
    ]
    if rest:
        share = sum(times for _, times in rest) / len(trials)
        others.append({"outcome": f"{len(rest)} rarer outcomes", "share": share})
    return others


def _resample(simulation: Simulation, axes: Axes, resamples: int | None) -> list[Repeat]:
    trials: list[Repeat] = []
    for first in range(0, end := resamples or RESAMPLES, BATCH):
        draws = Draws(first, min(BATCH, end - first), each=1)
        trials += simulation.trials(partial(simulation.experiments, simulation.data, axes, draws))
        counts = [states.count("met") for states in zip(*(trial.states for trial in trials), strict=True)]
        counts.append(sum(trial.outcome == simulation.real.outcome for trial in trials))
        error = max(standard_error(hits, len(trials)) for hits in counts)
        if resamples is None and len(trials) >= LEAST and error <= PRECISION:
            break
    return trials


def _without_unit(base: Arrays, unit: Any) -> Arrays:
    """The real runs, but for one of the plan's units in every arm."""

    def places(arm: str) -> np.ndarray:
        units = base.units(arm)
        return np.delete(np.arange(len(units)), [units.index(unit)] if unit in units else [])

    return Picked(base, places)


class _WithoutCluster(Relay):
    """The real runs, but for one level or cluster of `key`, in the queries that are over it."""

    def __init__(self, base: Arrays, key: str, cluster: Any) -> None:
        super().__init__(base)
        self._key, self._cluster = key, cluster

    def panel(self, query: Query) -> Panel:
        panel = self.base.panel(query)
        assert query.over
        if query.over.keys[0] != self._key or self._cluster not in panel.clusters:
            return panel
        place = panel.clusters.index(self._cluster)
        rest = panel.take(np.delete(np.arange(len(panel.clusters)), place))
        return rest._replace(clusters=panel.clusters[:place] + panel.clusters[place + 1 :])


def _worth_removing(simulation: Simulation, noun: str) -> list[Any]:
    axes, data = simulation.axes, simulation.data
    queries = [query for query in simulation.queries if axes.noun(query) == noun]
    if noun in simulation.keys:
        units = {cluster for query in queries for cluster in data.panel(query).clusters}
    else:
        units = {unit for arm in simulation.seeded_arms for unit in data.units(arm)}
    if len(units) <= MOST_REMOVED or not queries:
        return sorted(units)[:MOST_REMOVED]
    ends = max(1, MOST_REMOVED // 8 // len(queries))
    extremes = set()
    for query in queries:
        values, sizes = by_unit(data, query), data.panel(query).sizes if query.over else None
        means = values.reshape(len(values), -1).mean(axis=1)
        order = np.argsort(means if sizes is None else group_sums(means, sizes) / sizes, kind="stable")
        extremes |= {axes.roster(query).kept[query.arm][i] for i in [*order[:ends], *order[-ends:]]}
    return sorted(extremes)


def _deciding(simulation: Simulation) -> Iterator[dict[str, Any]]:
    """The units without which the outcome is another."""
    for noun in simulation.varied:
        for unit in _worth_removing(simulation, noun):
            if noun in simulation.keys:
                trial, of = simulation.trial(_WithoutCluster(simulation.data, noun, unit)), {"of": noun}
            else:
                trial, of = simulation.trial(_without_unit(simulation.data, unit)), {}
            if trial.outcome != simulation.real.outcome:
                yield {"unit": unit, "outcome": _change(simulation.real, trial)} | of


def _summary(simulation: Simulation, trials: list[Repeat]) -> Firmness:
    real = simulation.real

    def share(flags: Iterable[bool]) -> float:
        return sum(flags) / len(trials)

    agreement = share(trial.outcome == real.outcome for trial in trials)
    summary: Firmness = {"agreement": agreement, "firm": agreement >= FIRM, "resamples": len(trials)}
    summary |= simulation.remarks
    if replaced := share(trial.replaced for trial in trials):
        summary["replaced"] = replaced
    if any(trial.verdict == real.verdict and trial.found != real.found for trial in trials):
        summary["verdict_agreement"] = share(trial.verdict == real.verdict for trial in trials)
    names = [criterion.name for criterion in simulation.criteria]
    met = {name: share(trial.states[i] == "met" for trial in trials) for i, name in enumerate(names)}
    return summary | {"others": _others(real, trials), "met": met, "deciding": list(_deciding(simulation))}


def each_firmness(
    score: Score,
    names: Iterable[str] | None = None,
    resamples: int | None = None,
    *,
    progress: type[Progress] = Progress,
    jobs: int | None = None,
) -> Iterator[tuple[str, Firmness]]:
    """Each entry with a verdict, or those named, and its firmness as plain data, as soon as that is done."""
    trust.require("record --reason", score.faults)
    judgements = score.judgements
    reached = [name for name in (judgements if names is None else names) if judgements[name].outcome.reached]

    def work(name: str) -> Firmness:
        try:
            simulation = Simulation(score.rules, name, judgements[name].data)
        except TooFew as reason:
            return {"agreement": None, "firm": False, "reason": str(reason)}
        axes = simulation.axes
        if judgements[name].settled_at:  # a look stands in for the full experiment, and so does its repeat
            axes = replace(axes, seeds=axes.seeds.resized(score.study.plan.units_of(CONFIRMATORY)))
        return _summary(simulation, _resample(simulation, axes, resamples))

    tasks = {name: partial(work, name) for name in reached}
    with progress(f"firmness of {score.study.name}", tasks, "step") as meter:
        for name, firmness in spread(tasks, jobs):
            meter.finish(name, "this machine")
            yield name, firmness


def firmness_of(
    score: Score,
    names: Iterable[str] | None = None,
    resamples: int | None = None,
    *,
    progress: type[Progress] = Progress,
    jobs: int | None = None,
) -> dict[str, Firmness]:
    """What `each_firmness` gives, in the order of the plan."""
    found = dict(each_firmness(score, names, resamples, progress=progress, jobs=jobs))
    return {name: found[name] for name in score.judgements if name in found}
