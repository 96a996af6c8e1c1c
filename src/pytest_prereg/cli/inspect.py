"""verify, status and gate: the commands that only read."""

from pathlib import Path

import click

from ..errors import OK, UNTRUSTED, PreregError, listing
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
    from ..project.verification import verify as verify_study
    from ..scoring.results import Results

    results, believed = Results(Project()), Roots.read(roots) if roots else None
    found = {
        study: verify_study(study, believed, check_settled, with_artifacts=artifacts)
        for study in results.studies.values()
    }
    show(verification_lines(results, found))
    raise SystemExit(UNTRUSTED if results.faults or any(faults for faults, _ in found.values()) else OK)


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
    if runs and not (array or slurm):
        raise click.UsageError("--runs goes with --array or --slurm.")
    project = Project()
    if array or slurm:
        from ..running.arrays import array_range, slurm_script

        if name is None and len(project.studies) != 1:
            raise click.UsageError(f"Name the study: {listing(project.studies)}.")
        chosen = project.study(name or next(iter(project.studies)))
        say((slurm_script if slurm else array_range)(chosen, runs or "confirmatory"))
        return
    if name:
        project.study(name)  # which refuses an unknown one
    results = Results(project)
    for study in results.studies:
        results.settle(study)
    show(status_lines(results, name))
    raise SystemExit(UNTRUSTED if results.status() == UNTRUSTED else OK)


@main.command()
@click.argument("name", metavar="[STUDY]", required=False)
def gate(name: str | None) -> None:
    """Give status 1 unless the newest candidate of each gate confirms every entry.

    That is `--prereg-strict` for the gates alone. A miss fails it, recorded or not.
    """
    from ..display.verdict_table import whole_table
    from ..project.project import Project
    from ..scoring.results import Results

    project = Project()
    if name and not project.study(name).candidates:
        raise PreregError(
            f"{name} has no candidate. `prereg run {name} --candidate NAME --set ...` makes one."
        )
    if not (names := [name] if name else [one.name for one in project.studies.values() if one.candidates]):
        say("No study has a candidate, so there is nothing to hold.")
        return
    results = Results(project)
    for study in names:
        results.settle(study)
    show(whole_table(results, verbose=False, strict=True))
    raise SystemExit(results.status(strict=True))
