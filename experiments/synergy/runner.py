"""The study's runner. A run is one phrase, under every model and configuration."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path

import pandas as pd

from pytest_prereg import Outputs, Paused, Run, packed

from .confound import CONFIGURATION
from .contexts import Context
from .files import read_contexts
from .metrics import SCORES, metrics_table
from .scorer import Scorer

ROOT = Path(__file__).parents[2]


@packed
def run(runs: Sequence[Run]) -> Iterator[tuple[Run, Outputs]]:
    """Score each run's phrase. The pack shares its models, which are loaded once."""
    load, read = cache(Scorer.load), cache(read_contexts)
    for one in runs:
        settings = one.settings
        stimuli = read(ROOT / settings["contexts"], ROOT / settings["pools"])
        contexts = [context for context in stimuli if (context.phrase, context.kind) == (one.item, one.arm)]
        if not contexts:
            raise ValueError(f"{settings['contexts']} has no contexts for the {one.arm} phrase {one.item!r}")
        scorers = [load(model["name"], revision=model["revision"]) for model in settings["models"]]
        one.device = scorers[0].device
        yield one, _outputs(one, contexts, scorers)


def _outputs(run: Run, contexts: Sequence[Context], scorers: Sequence[Scorer]) -> Outputs:
    def reporter(models_done: int) -> Callable[[int], None]:
        def report(finished: int) -> None:
            share = (models_done + finished / len(contexts)) / len(scorers)
            run.progress(share)
            if finished and share < 1 and run.out_of_time:
                raise Paused

        return report

    kept = run.scratch / "finished.sqlite"
    scores = pd.concat(
        [scorer.score(contexts, cache=kept, progress=reporter(done)) for done, scorer in enumerate(scorers)],
        ignore_index=True,
    )
    options = {name: run.settings[name] for name in ("epsilon", "resamples", "seed")}
    metrics = metrics_table(scores, by=CONFIGURATION, **options).astype({"bound_ok": int})
    return {"scores": scores[[*CONFIGURATION, "context", *SCORES]], "metrics": metrics}
