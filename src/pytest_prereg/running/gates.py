"""`prereg run --candidate`: the runs of a gate's other arms, if it lacks any, and then the candidate's."""

from collections.abc import Callable, Mapping
from pathlib import Path
from time import monotonic
from typing import Any

from ..plan.schema import CONFIRMATORY
from ..project import candidates
from ..project.project import Project
from .sweep import Sweep, sweep


def sweep_candidate(
    start: Path | str,
    name: str,
    candidate: str,
    *,
    texts: Mapping[str, str],
    minutes: float | None,
    make: Callable[..., Sweep] = sweep,
    **options: Any,
) -> Sweep:
    """`texts` are the values of `--set`. With `only` or an `index`, the other arms are left as they are."""
    began, study = monotonic(), Project(start).study(name)
    study.add_candidate(proposed := candidates.proposed(study, candidate, texts))
    candidates.require_comparable(study, candidate)
    if study.sets[CONFIRMATORY].missing and not options.get("only") and options.get("index") is None:
        others = make(start, name, CONFIRMATORY, minutes=minutes, **options)
        if others.failed or others.broken:  # the candidate's own runs would very likely fail too
            return others
    left = None if minutes is None else max(0.0, minutes - (monotonic() - began) / 60)
    return make(start, name, candidate, candidate=proposed, minutes=left, **options)
