"""export."""

import shlex
from pathlib import Path

import click

from ..errors import MISS
from . import main, say


@main.command()
@click.argument("study")
@click.option(
    "--out",
    metavar="FOLDER",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="A folder for this study alone.",
)
@click.option(
    "--show",
    metavar="COLUMN=highest",
    multiple=True,
    help="Add a table and plots of a column: =highest or =lowest, then ,percent ,digits=N ,by=KEY or "
    ",along=KEY. The folder remembers these, until --show none.",
)
@click.option("--check", is_flag=True, help="Write nothing. The status is 1 if the folder is out of date.")
def export(study: str, out: Path, show: tuple[str, ...], check: bool) -> None:
    """Write LaTeX macros and tables, plots, CSV files and a checklist statement, for a paper."""
    from ..exporting import export as exporting
    from ..project.project import Project

    shown = () if show == ("none",) else show or None
    if not check:
        say(*exporting.export(Project(), study, out, shown))
    elif problems := list(exporting.stale(Project(), study, out, shown)):
        again = shlex.join(["prereg", "export", study, "--out", str(out), *(f"--show={one}" for one in show)])
        say(*problems, f"Run `{again}`, and read the paper again.")
        raise SystemExit(MISS)
    else:
        say(f"{out} is up to date.")
