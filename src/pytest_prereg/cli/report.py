"""report and summary."""

from pathlib import Path

import click

from ..errors import OK, UNTRUSTED
from . import main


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
    from ..report.build import NAMES, build

    build(out, study, run_set, show)
    click.echo("\n".join(f"Wrote {out / name}" for name in NAMES))


@main.command()
@click.option("--base", metavar="COMMIT", help="Also say what has changed since this commit or branch.")
def summary(base: str | None) -> None:
    """Print the verdicts as Markdown, for a CI job's page. The status is 0 or 10."""
    from ..project.project import Project
    from ..report.summary import summary

    text, trusted = summary(Project(), base)
    click.echo(text.encode(), nl=False)
    raise SystemExit(OK if trusted else UNTRUSTED)
