"""bundle."""

from pathlib import Path
from typing import Any

import click

from ..errors import count
from . import main, say, show


@main.command()
@click.option(
    "--out",
    metavar="FILE.zip",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="Where to write it.",
)
@click.option(
    "--anonymous", is_flag=True, help="Refuse if a file holds a name, an address, a host or a path."
)
@click.option("--hide", metavar="TEXT", multiple=True, help="With --anonymous: one more text to look for.")
@click.option("--include", metavar="PATH", multiple=True, help="A further file, folder or pattern to take.")
@click.option(
    "--allow",
    metavar="PATH|TEXT",
    multiple=True,
    help="A file or a text that was objected to, and may go in.",
)
@click.option("--exclude", metavar="PATH", multiple=True, help="A file, folder or pattern to leave out.")
def bundle(out: Path, **options: Any) -> None:
    """Write a zip file for a reviewer: the plans, rules, ledgers, runs and code, with the report."""
    from ..display.lines import bullet
    from ..exporting import bundle as bundling
    from ..exporting.contents import Choices
    from ..project.project import Project

    choices = Choices(**options)
    if choices.hide and not choices.anonymous:
        raise click.UsageError("--hide needs --anonymous.")
    if not all(text.strip() for text in (*choices.hide, *choices.include, *choices.exclude)):
        raise click.UsageError("--hide, --include and --exclude cannot be empty.")
    files, notes = bundling.bundle(Project(), out, choices)
    say(f"Wrote {out}: {count(files, 'file')}, {out.stat().st_size:,} bytes.")
    for note in notes:
        show(bullet(note))
