"""The command `gate`."""

import click

from ..errors import PreregError
from . import main, say, show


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
