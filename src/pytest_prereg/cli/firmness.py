"""firmness and power."""

from __future__ import annotations

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..progress import Meter
from . import main, show

if TYPE_CHECKING:
    from ..scoring.verdicts import Score

json_option = click.option(
    "--json",
    "json_file",
    metavar="FILE",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also write the verdicts, with these results, as JSON.",
)

jobs_option = click.option(
    "--jobs",
    type=click.IntRange(1),
    metavar="N",
    help="Use at most N cores. The result is the same for any N.",
)


def _scored(study: str, run_set: str | None) -> Score:
    """A set's verdicts, provided that they can be trusted and that there are some."""
    from ..errors import PreregError, listing
    from ..project import trust
    from ..project.project import Project
    from ..scoring.verdicts import score

    scored = score(Project().study(study), run_set)
    trust.require("score", scored.faults)
    if not any(judgement.outcome.reached for judgement in scored.judgements.values()):
        reasons = {judgement.outcome.reason: 0 for judgement in scored.judgements.values()}
        raise PreregError(f"no entry of {study} has a verdict to start from: {listing(reasons, 3)}.")
    return scored


def _write(path: Path, scored: Score, additions: dict[str, dict[str, Any]]) -> None:
    from ..files import write_json
    from ..scoring.results import JSON_FORMAT, set_json
    from ..scoring.view import view_of

    document = set_json(view_of(scored))
    for name, added in additions.items():
        document["hypotheses"][name] |= added
    studies = {scored.study.name: document}
    write_json(path, {"format": JSON_FORMAT, "status": scored.status(), "faults": [], "studies": studies})


@main.command()
@click.argument("study")
@click.option("--runs", "run_set", metavar="SET", help="The set, if not the one that pytest scores.")
@click.option(
    "--resamples",
    type=click.IntRange(100, 100_000),
    metavar="N",
    help="How many. By default up to 1,000, and fewer where the answer is plain.",
)
@jobs_option
@json_option
def firmness(
    study: str, run_set: str | None, resamples: int | None, jobs: int | None, json_file: Path | None
) -> None:
    """Say how often other seeds would give each verdict, and which seeds decide it."""
    from ..display.firmness import firmness_lines
    from ..resampling import firmness_of

    scored = _scored(study, run_set)
    found = firmness_of(scored, resamples=resamples, progress=Meter, jobs=jobs)
    show(firmness_lines(scored, found))
    if json_file:
        additions: dict[str, dict[str, Any]] = {name: {"agreement": None} for name in scored.judgements}
        additions |= {
            name: {"agreement": result["agreement"], "firmness": result} for name, result in found.items()
        }
        _write(json_file, scored, additions)


@main.command()
@click.argument("study")
@click.option("--pilot", metavar="SET", required=True, help="The runs to go by.")
@click.option(
    "--seeds",
    "sizes",
    type=click.IntRange(2, 1000),
    multiple=True,
    metavar="N",
    help="Also try N seeds or items an arm. By default, two round numbers above the plan's.",
)
@click.option(
    "--levels",
    type=(str, click.IntRange(3, 100_000)),
    multiple=True,
    metavar="KEY N",
    help="Also try N levels of what a claim is over, such as questions, or N of its clusters.",
)
@click.option(
    "--effect",
    "differences",
    type=(str, str, str, float),
    multiple=True,
    metavar="COLUMN ARM OTHER SIZE",
    help="Suppose that ARM truly lies SIZE above OTHER. COLUMN may be table.column[key=level,...].",
)
@click.option(
    "--mean",
    "means",
    type=(str, str, float),
    multiple=True,
    metavar="COLUMN ARM VALUE",
    help="Suppose that the true mean of ARM is VALUE.",
)
@click.option(
    "--chance",
    type=click.FloatRange(0.01, 0.99),
    default=0.8,
    show_default=True,
    metavar="P",
    help="Find the seeds needed to meet all of an entry's criteria this often.",
)
@click.option("--entry", "entries", metavar="NAME", multiple=True, help="Only these entries.")
@jobs_option
@json_option
def power(
    study: str,
    pilot: str,
    sizes: tuple[int, ...],
    levels: tuple[tuple[str, int], ...],
    differences: tuple[tuple[str, str, str, float], ...],
    means: tuple[tuple[str, str, float], ...],
    chance: float,
    entries: tuple[str, ...],
    jobs: int | None,
    json_file: Path | None,
) -> None:
    """From a pilot, give the chance of each outcome, and the seeds, questions or data sets needed."""
    from ..display.firmness import power_lines
    from ..resampling import Effect, power_of

    if math.isnan(chance):
        raise click.BadParameter("nan is no chance.", param_hint="--chance")
    effects = [Effect(column, arm, None, value) for column, arm, value in means]
    effects += map(Effect._make, differences)
    scored = _scored(study, pilot)
    found = power_of(
        scored,
        entries or None,
        effects=effects,
        sizes=sizes,
        levels=levels,
        chance=chance,
        progress=Meter,
        jobs=jobs,
    )
    show(power_lines(scored, found, effects))
    if json_file:
        additions = {
            name: {"power": result, "false_pass": result.get("false_pass", {}).get("rate")}
            for name, result in found.items()
        }
        _write(json_file, scored, additions)
