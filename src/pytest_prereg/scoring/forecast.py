"""Says before the runs what will cost an entry its standing, and the cheapest way out."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress

from ..errors import PreregError, listing
from ..plan.schema import CONFIRMATORY
from ..project import launches
from ..project.study import Study
from ..rules.outcome import outcome_on
from .gate import set_to_score
from .hindsight import WITHDRAWN, withdrawn_entries, withdrawn_sets
from .history import PlanHistory
from .standing import Judge, Standing
from .stopping import held_to_looks


def standings(history: PlanHistory) -> dict[str, Standing]:
    """Each entry's standing on the runs that are made and those that are planned, as scoring will give it."""
    judge, found = Judge(history), {}
    for entry in history.study.plan.hypotheses:
        data = history.data_of(entry)
        outcome = held_to_looks(history, entry, outcome_on(history.rules, entry, data))
        found[entry] = judge.assess(entry, outcome, data)
    return found


def _lines(history: PlanHistory) -> Iterator[str]:
    entries: dict[str, list[str]] = defaultdict(list)
    advice: dict[str, dict[str, None]] = defaultdict(dict)
    for entry, standing in standings(history).items():
        for label in standing.labels:
            entries[heading := f"Shown as {label}"].append(entry)
            advice[heading] |= dict.fromkeys(standing.advice.get(label, ()))
        if standing.given and not standing.labels:
            entries[f"Shown as given {listing(standing.given)}"].append(entry)
        for risk in standing.risks:
            entries["May not confirm"].append(entry)
            advice["May not confirm"][risk] = None
    withdrawn = list(withdrawn_entries(history))
    if history.run_set.name == CONFIRMATORY:
        withdrawn += [f"the set {name}" for name in withdrawn_sets(history)]
    if withdrawn:
        entries[f"Shown as {WITHDRAWN} after results"] = withdrawn
    place = "" if history.run_set.name == CONFIRMATORY else f" in the set {history.run_set.name}"
    for heading, names in entries.items():
        yield f"{heading}{place}: {', '.join(dict.fromkeys(names))}"
        yield from (f"  {sentence}" for sentence in advice[heading])


def forecast(study: Study, run_sets: Iterable[str] | None = None) -> list[str]:
    """Lines on some registered sets, by default all. There are none if every entry has its plain standing."""
    lines: list[str] = []
    registered = [*study.plan.registered_sets, *(() if run_sets is None else study.candidates)]
    names = [name for name in registered if run_sets is None or name in run_sets]
    if study.frozen and names:
        with suppress(PreregError):  # a fault, which scoring reports
            # The next run will put these on record.
            elsewhere = launches.find_elsewhere(study)
            for name in names:
                lines += _lines(PlanHistory(study, set_to_score(study, name), also_seen=elsewhere))
    return lines
