"""verify and status: the commands that only read."""

from pathlib import Path

import click

from ..errors import OK, UNTRUSTED
from . import main, show


@main.command()
@click.option(
    "--roots",
    metavar="FILE",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The root certificates, in PEM form, of the timestamp authorities that you believe.",
)
def verify(roots: Path | None) -> None:
    """Check the ledgers, drift, digests and order, with no scoring. The status is 0 or 10."""
    from ..display.status import verification_lines
    from ..project.project import Project
    from ..project.timestamps import Roots
    from ..scoring.verification import Verification

    verification = Verification(Project(), Roots.read(roots) if roots else None)
    show(verification_lines(verification))
    raise SystemExit(verification.status)


@main.command()
def status() -> None:
    """Say where each study stands, and the next command."""
    from ..display.status import status_lines
    from ..project.project import Project
    from ..scoring.results import Results

    results = Results(Project())
    for study in results.studies:
        results.settle(study)
    show(status_lines(results))
    raise SystemExit(UNTRUSTED if results.status() == UNTRUSTED else OK)
