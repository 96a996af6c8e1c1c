"""verify and status: the commands that only read."""

from ..errors import OK, UNTRUSTED
from . import main, show


@main.command()
def verify() -> None:
    """Check the ledgers, drift, digests and order, with no scoring. The status is 0 or 10."""
    from ..display.status import verification_lines
    from ..project.project import Project
    from ..scoring.verification import Verification

    verification = Verification(Project())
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
