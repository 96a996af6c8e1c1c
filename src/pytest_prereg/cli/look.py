"""The command `look`."""

import click

from ..errors import MISS, OK
from . import main, say


@main.command()
@click.argument("study")
@click.option(
    "--check", is_flag=True, help="Work out each look again. The status is 1 if one settles otherwise."
)
def look(study: str, check: bool) -> None:
    """Take the looks whose runs are all there. `prereg run` does this by itself."""
    from ..looks import taking
    from ..project.project import Project

    if check:
        raise SystemExit(_check(study))
    taken = taking.take_due_looks(".", study)
    say(*(line for event in taken for line in taking.describe(event)))
    if not taken:
        has_looks = Project().study(study).plan.looks
        say("No look is due. `prereg status` has the next step." if has_looks else f"{study} has no `looks`.")


def _check(study: str) -> int:
    from ..looks import taking
    from ..project.project import Project

    status = OK
    for event, entry, again in taking.recompute(Project().study(study)):
        stored = event.body["entries"][entry]
        same = (stored["outcome"], stored["settled"]) == (again["outcome"], again["settled"])
        finding = (
            "as the ledger has it"
            if same
            else f"NOT as the ledger has it, but {again['outcome']}, settled: {again['settled']}"
        )
        say(
            f"At {event.body['size']} seeds, {entry} comes out {finding} (agreement {again['agreement']}, "
            f"stored {stored['agreement']})."
        )
        status = status if same else MISS
    return status
