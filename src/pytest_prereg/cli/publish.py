"""report, summary, export and bundle."""

import shlex
from pathlib import Path
from typing import Any

import click

from ..errors import MISS, OK, UNTRUSTED, count
from . import main, say


@main.command()
@click.argument("study", required=False)
@click.option(
    "--out", metavar="FOLDER", required=True, type=click.Path(path_type=Path), help="Where to write it."
)
@click.option(
    "--runs", "run_set", metavar="SET", help="The set to show in full, if not the one that pytest scores."
)
@click.option(
    "--show",
    metavar="COLUMN=highest",
    multiple=True,
    help="Add a column's table and plots, as `export` does.",
)
def report(study: str | None, out: Path, run_set: str | None, show: tuple[str, ...]) -> None:
    """Write report.html, report.ipynb, verdicts.md and registration.md, for one study or for all."""
    from ..report.document import NAMES, build

    build(out, study, run_set, show)
    say(*(f"Wrote {out / name}" for name in NAMES))


@main.command()
@click.option("--base", metavar="COMMIT", help="Also say what has changed since this commit or branch.")
def summary(base: str | None) -> None:
    """Print the verdicts as Markdown, for a CI job's page. The status is 0 or 10."""
    from ..project.project import Project
    from ..report.summary import summary

    text, trusted = summary(Project(), base)
    click.echo(text.encode(), nl=False)
    raise SystemExit(OK if trusted else UNTRUSTED)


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
    from ..display.lines import bullets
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
    say(*(line.text for line in bullets(notes)))
