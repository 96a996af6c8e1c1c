"""reproduce."""

import math
from pathlib import Path

import click

from . import chosen_runs, main, show

TOLERANCE = 1e-3
"""A network in float32 is good to about 1e-6, and a difference of its outputs loses digits."""


@main.command()
@click.argument("study")
@click.option("--runs", "run_set", metavar="SET", default="confirmatory", help="Another set of the study.")
@click.option("--sample", type=click.IntRange(1), metavar="N", help="Only so many runs, drawn at random.")
@click.option("--sample-seed", type=int, metavar="S", help="Draw the sample that an earlier call drew.")
@click.option("--only", metavar="ARM", multiple=True, help="Only these arms, or levels as FACTOR=LEVEL.")
@click.argument("more_arms", metavar="", nargs=-1)
@click.option(
    "--tolerance",
    type=click.FloatRange(0),
    default=TOLERANCE,
    show_default=True,
    metavar="SHARE",
    help="How far a value may differ, as a share of its size.",
)
@click.option("--jobs", type=click.IntRange(1), default=1, metavar="N", help="Local processes.")
@click.option(
    "--json", "json_file", type=click.Path(path_type=Path), metavar="FILE", help="Write it as JSON."
)
def reproduce(
    study: str,
    run_set: str,
    sample: int | None,
    sample_seed: int | None,
    only: tuple[str, ...],
    more_arms: tuple[str, ...],
    tolerance: float,
    jobs: int,
    json_file: Path | None,
) -> None:
    """Make stored runs again, and compare.

    No run is stored. The status is 1 if a run or a verdict differs.
    """
    from ..display.reproduction import reproduction_lines
    from ..files import write_json
    from ..progress import Meter
    from ..project.project import Project
    from ..scoring import reproduction

    if not math.isfinite(tolerance):
        raise click.UsageError(f"--tolerance must be a finite number, such as {TOLERANCE:g}.")
    if sample_seed is not None and sample is None:
        raise click.UsageError("--sample-seed needs --sample.")
    arms = chosen_runs(only, more_arms)
    try:
        found = reproduction.reproduce(
            Project(),
            study,
            run_set,
            tolerance=tolerance,
            only=arms,
            sample=sample,
            sample_seed=sample_seed,
            jobs=jobs,
            progress=Meter,
        )
    except KeyboardInterrupt as stop:
        click.echo("\nStopped. The stored runs are as they were. For fewer runs, use --sample.", err=True)
        raise SystemExit(getattr(stop, "status", 130)) from None
    show(reproduction_lines(found))
    if json_file:
        write_json(json_file, found.to_json())
    raise SystemExit(found.status)
