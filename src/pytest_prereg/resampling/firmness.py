"""How often another experiment, with other units, would come out as this one did."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from ..errors import listing
from ..plan.schema import CONFIRMATORY, StudyPlan
from ..progress import Progress
from ..project import trust
from ..scoring.verdicts import Score
from .axes import Axes, cluster_means
from .draws import Draws
from .simulated import WithoutCluster, without
from .simulation import Simulation, TooFew, Trial, quietly, standard_error
from .stopping import Stopping
from .workers import spread

FIRM = 0.8
RESAMPLES, BATCH = 1000, 125
LEAST, PRECISION = 250, 0.013
"""Unless a number is asked for, resamples stop short of 1,000 once each share has this standard error."""
MOST_REPLAYED = 375
"""They stop here if each replays the study's looks, which takes about a hundred calls of the rule."""
MOST_REMOVED = 200
"""Of more units than this, only the highest and lowest are left out in turn."""
MOST_OTHERS = 6
"""Sets of findings can differ in hundreds of ways. The rarest are added up, so that a record stays small."""
Firmness = dict[str, Any]


class Resampled(NamedTuple):
    trials: list[Trial]
    second: list[Trial]
    """Those of the entry's second method, if it has one."""


def _change(real: Trial, other: Trial) -> str:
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


def _others(real: Trial, trials: list[Trial]) -> list[dict[str, Any]]:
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


def _agreeing(simulation: Simulation, trials: list[Trial]) -> int:
    return sum(trial.outcome == simulation.real.outcome for trial in trials)


def _agreement(simulation: Simulation, trials: list[Trial]) -> float:
    return _agreeing(simulation, trials) / len(trials)


def _precise(simulation: Simulation, trials: list[Trial]) -> bool:
    counts = [_agreeing(simulation, trials)]
    counts += [states.count("met") for states in zip(*(trial.states for trial in trials), strict=True)]
    return len(trials) >= LEAST and all(standard_error(hits, len(trials)) <= PRECISION for hits in counts)


def _resample(
    simulation: Simulation, plan: StudyPlan | None, start: int, end: int, *, may_stop: bool
) -> Resampled:
    """`plan` is given if its looks apply. A new experiment then has its full size, and may stop early."""
    axes, judge = simulation.axes, None
    if plan and (stopping := Stopping.of(simulation, plan, planned := plan.units_of(CONFIRMATORY))):
        axes, judge = replace(axes, seeds=axes.seeds.resized(planned)), stopping.trial
        end = min(end, MOST_REPLAYED) if may_stop else end

    def batches(way: Simulation) -> Iterator[list[Trial]]:
        for first in range(start, end, BATCH):
            draws = Draws(first, min(BATCH, end - first), each=1, wary=True)
            yield way.trials(partial(way.experiments, way.data, axes, draws), judge)

    trials: list[Trial] = []
    for batch in batches(simulation):
        trials += batch
        if may_stop and _precise(simulation, trials):
            break
    if simulation.second is None:
        return Resampled(trials, [])

    second: list[Trial] = []
    for batch in batches(simulation.second):
        # Copies of a run can leave a figure with no spread, and so no verdict, as new runs would not.
        second += [trial for trial in batch if not trial.problem]
        if may_stop and (_precise(simulation, second) or _plainly_higher(simulation, second, trials)):
            break
    return Resampled(trials, second)


def _plainly_higher(simulation: Simulation, trials: list[Trial], others: list[Trial]) -> bool:
    """Whether more `trials` could hardly bring their agreement down to that of the `others`."""
    if not trials:
        return False
    error = standard_error(_agreeing(simulation, trials), len(trials))
    return _agreement(simulation, trials) - 2 * error > _agreement(simulation, others)


def _worth_removing(simulation: Simulation, noun: str) -> list[Any]:
    axes, data = simulation.axes, simulation.data
    queries = [query for query in simulation.method.queries if axes.noun(query) == noun]
    if noun in simulation.keys:
        units = {cluster for query in queries for cluster in data.panel(query).clusters}
    else:
        units = {unit for arm in simulation.seeded_arms for unit in data.units(arm)}
    if len(units) <= MOST_REMOVED or not queries:
        return sorted(units)[:MOST_REMOVED]
    ends = max(1, MOST_REMOVED // 8 // len(queries))
    extremes = set()
    for query in queries:
        order = np.argsort(cluster_means(data, query), kind="stable")
        extremes |= {axes.roster(query).kept[query.arm][i] for i in [*order[:ends], *order[-ends:]]}
    return sorted(extremes)


def _deciding(simulation: Simulation) -> Iterator[dict[str, Any]]:
    """The units without which the outcome is another."""
    for noun in simulation.varied:
        for unit in _worth_removing(simulation, noun):
            if noun in simulation.keys:
                trial, of = simulation.trial(WithoutCluster(simulation.data, noun, unit)), {"of": noun}
            else:
                trial, of = simulation.trial(without(simulation.data, unit)), {}
            if trial.outcome != simulation.real.outcome:
                yield {"unit": unit, "outcome": _change(simulation.real, trial)} | of


def _summary(simulation: Simulation, resampled: Resampled) -> Firmness:
    """Of the method under which the outcome recurs the less."""
    trials, second = resampled
    if simulation.second and second and _agreement(simulation, second) < _agreement(simulation, trials):
        simulation, trials = simulation.second, second
    real, method = simulation.real, simulation.method

    def share(flags: Iterable[bool]) -> float:
        return sum(flags) / len(trials)

    agreement = _agreement(simulation, trials)
    summary = {
        "agreement": agreement,
        "firm": agreement >= FIRM,
        "method": method.name,
        "resamples": len(trials),
    }
    summary |= simulation.remarks
    if stopped := share(trial.look is not None for trial in trials):
        summary["stopped_early"] = stopped
    if replaced := share(trial.replaced for trial in trials):
        summary["replaced"] = replaced
    if any(trial.verdict == real.verdict and trial.found != real.found for trial in trials):
        summary["verdict_agreement"] = share(trial.verdict == real.verdict for trial in trials)
    return summary | {
        "others": _others(real, trials),
        "met": {
            result.criterion.name: share(trial.states[i] == "met" for trial in trials)
            for i, result in enumerate(simulation.results)
        },
        "deciding": list(_deciding(simulation)),
    }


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
    axes_of = cache(Axes.of)
    total = resamples or RESAMPLES
    with_looks = score.study.plan if score.run_set.name == CONFIRMATORY else None

    @cache
    def simulation(name: str) -> Simulation:
        return Simulation(score.rules, name, judgements[name].data, axes_of(judgements[name].data))

    def work(name: str, start: int) -> Resampled | Firmness:
        """A part of an entry's resamples or, if that is all of them, their summary."""
        try:
            entry = simulation(name)
        except TooFew as reason:
            return {"agreement": None, "firm": False, "reason": str(reason)}
        resampled = _resample(
            entry, with_looks, start, min(start + RESAMPLES, total), may_stop=resamples is None
        )
        return _summary(entry, resampled) if total <= RESAMPLES else resampled

    starts = range(0, total, RESAMPLES)
    tasks = {(name, start): partial(work, name, start) for name in reached for start in starts}
    parts: dict[str, dict[int, Any]] = {name: {} for name in reached}
    with progress(f"firmness of {score.study.name}", tasks, "step") as meter:
        for (name, start), part in spread(tasks, jobs):
            meter.finish((name, start), "this machine")
            parts[name][start] = part
            if len(parts[name]) < len(starts):
                continue
            with quietly():
                if isinstance(part, Resampled):
                    by_method = zip(*(parts[name][start] for start in starts), strict=True)
                    part = _summary(simulation(name), Resampled(*(list(chain(*some)) for some in by_method)))
            yield name, part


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
