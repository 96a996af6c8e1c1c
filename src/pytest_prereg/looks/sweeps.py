"""`prereg run`, look by look."""

from collections.abc import Callable
from pathlib import Path
from time import monotonic
from typing import Any

from ..display.lines import forecast_lines
from ..plan.schema import CONFIRMATORY, REGISTERED
from ..project.study import Study
from ..running.sweep import Sweep, sweep


def sweep_by_looks(
    start: Path | str,
    name: str,
    run_set: str,
    *,
    say: Callable[..., None],
    minutes: float | None,
    **options: Any,
) -> Sweep:
    """Make the present look's runs, take the look, and go on until no entry needs more or time is up."""
    is_one_job = options.get("index") is not None

    def foretell(study: Study) -> None:
        # Of an array's jobs only the first to begin does, since each would have to read all the runs.
        begun_under = {one["begun"]["ledger"] for one in study.launch_records.values()}
        has_begun = study.ledger.current and study.ledger.current.id in begun_under
        if is_one_job and has_begun:
            return
        from ..scoring.standing import forecast, forecast_for_a_pilot

        is_registered = study.plan.standing_of(run_set) in REGISTERED
        costs = forecast(study, [run_set]) if is_registered else forecast_for_a_pilot(study, run_set)
        for line in forecast_lines(costs):
            say(line.text)

    began = monotonic()
    total = sweep(start, name, run_set, say=say, minutes=minutes, announce=foretell, **options)
    # A job of an array that has made its run does not read the others, and so takes no look.
    if run_set != CONFIRMATORY or not total.study.plan.looks or (is_one_job and not total.ahead):
        return total
    from .taking import take_due_looks

    while not (total.failed or total.broken) and (taken := take_due_looks(start, name)):
        say(*taken)
        left = None if minutes is None else max(0.0, minutes - (monotonic() - began) / 60)
        done = sweep(start, name, run_set, say=say, minutes=left, **options)
        done.wanted += total.wanted
        done.stored |= total.stored
        total = done
    return total
