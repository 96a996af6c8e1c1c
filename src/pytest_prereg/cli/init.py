"""init and schema."""

from pathlib import Path

import click

from . import main, show


@main.command()
@click.argument("name", default="example")
@click.option("--source", metavar="URL", help="Where CI installs pytest-prereg from: a git URL, or a path.")
def init(name: str, source: str | None) -> None:
    """Write a small working study here, with a CI workflow. Nothing is overwritten.

    NAME is the study's name, by default `example`.
    """
    from ..display.lines import wrapped
    from ..paths import PLAN_FILE
    from ..starter import start

    written, kept, warnings = start(Path.cwd(), name, source)
    click.echo("\n".join([*(f"Wrote {path}" for path in written), *(f"Kept  {path}" for path in kept)]))
    for warning in warnings:
        show(wrapped(warning, colour="yellow"))
    if PLAN_FILE in written:
        click.echo(f"Next: prereg freeze {name}, then prereg run {name}, then pytest prereg/")
    else:
        click.echo(f"There is a {PLAN_FILE} already, so no study was added. Next: prereg status")


@main.command()
def schema() -> None:
    """Print the JSON Schema of hypotheses.yaml, for editors."""
    from ..starter import json_schema

    click.echo(json_schema(), nl=False)
