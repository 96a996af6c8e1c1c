"""verify and status: the commands that only read."""

from pathlib import Path

import click

from ..errors import OK, UNTRUSTED, listing
from . import main, say, show


@main.command()
@click.option(
    "--roots",
    metavar="FILE",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The root certificates, in PEM form, of the timestamp authorities that you believe.",
)
@click.option("--artifacts", is_flag=True, help="Also check the files that runs keep outside git.")
def verify(roots: Path | None, artifacts: bool) -> None:
    """Check the ledgers, drift, digests, looks and order, with no scoring. The status is 0 or 10."""
    from ..display.status import verification_lines
    from ..looks.taking import check_settled
    from ..project.project import Project
    from ..project.timestamps import Roots
    from ..scoring.verification import Verification

    verification = Verification(
        Project(), Roots.read(roots) if roots else None, with_artifacts=artifacts, check_looks=check_settled
    )
    show(verification_lines(verification))
    raise SystemExit(verification.status)


@main.command()
@click.argument("name", metavar="[STUDY]", required=False)
@click.option("--array", is_flag=True, help="Print only the indices of the missing runs, as in 0-3,7.")
@click.option("--slurm", is_flag=True, help="Print only a Slurm script that makes the missing runs.")
@click.option("--runs", metavar="SET", help="With --array or --slurm: a pilot or a replication.")
def status(name: str | None, array: bool, slurm: bool, runs: str | None) -> None:
    """Say where each study stands, and the next command."""
    from ..display.status import status_lines
    from ..project.project import Project
    from ..scoring.results import Results

    if array and slurm:
        raise click.UsageError("Give --array or --slurm, not both.")
    if array or slurm:
        from ..running.arrays import array_range, slurm_script

        project = Project()
        if name is None and len(project.studies) != 1:
            raise click.UsageError(f"Name the study: {listing(project.studies)}.")
        chosen = project.study(name or next(iter(project.studies)))
        say((slurm_script if slurm else array_range)(chosen, runs or "confirmatory"))
        return
    if runs:
        raise click.UsageError("--runs goes with --array or --slurm.")
    project = Project()
    if name:
        project.study(name)  # which refuses an unknown one
    results = Results(project)
    for study in results.studies:
        results.settle(study)
    show(status_lines(results, name))
    raise SystemExit(UNTRUSTED if results.status() == UNTRUSTED else OK)
