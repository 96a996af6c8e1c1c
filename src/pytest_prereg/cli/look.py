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
    from ..looks.taking import check_looks, take_due_looks
    from ..project.project import Project

    if check:
        status = OK
        for same, line in check_looks(Project().study(study)):
            say(line)
            status = status if same else MISS
        raise SystemExit(status)
    if taken := take_due_looks(".", study):
        say(*taken)
    elif Project().study(study).plan.looks:
        say("No look is due. `prereg status` has the next step.")
    else:
        say(f"{study} has no `looks`.")
