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
@click.option("--check", is_flag=True, help="Write nothing. The status is 1 if the folder is out of date.")
def export(study: str, out: Path, check: bool) -> None:
    """Write LaTeX macros and tables, CSV files and a checklist statement, for a paper."""
    from ..exporting import export as exporting
    from ..project.project import Project

    if not check:
        say(*(f"Wrote {out / name}" for name in exporting.export(Project(), study, out)))
    elif problems := list(exporting.stale(Project(), study, out)):
        say(
            *problems, f"Run `prereg export {study} --out {shlex.quote(str(out))}`, and read the paper again."
        )
        raise SystemExit(MISS)
    else:
        say(f"{out} is up to date.")
