"""The commands `init` and `schema`."""

import os
import re
from pathlib import Path

import click

from . import main, show


@main.command()
@click.argument("name", default="example")
@click.option("--source", metavar="URL", help="Where CI installs pytest-prereg from: a git URL, or a path.")
@click.option("--command", metavar="TEXT", help="Your script's command line, with {arm}, {seed} and {out}.")
@click.option(
    "--sample",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A file of results that the command wrote in one run.",
)
@click.option("--arm", "arms", metavar="NAME", multiple=True, help="An arm. Name the expected winner first.")
@click.option("--set", "values", metavar="FIELD=A,B", multiple=True, help="The values of another field.")
def init(
    name: str,
    source: str | None,
    command: str | None,
    sample: Path | None,
    arms: tuple[str, ...],
    values: tuple[str, ...],
) -> None:
    """Write a small working study here, with a CI workflow. Nothing is overwritten.

    NAME is the study's name, by default `example`. With --command and --sample, the study is a draft around
    your own script.
    """
    from ..display.lines import wrapped
    from ..paths import PLAN_FILE
    from ..starter import Declared, start
    from ..starter.draft import Script

    script, declared = None, Declared()
    if command or sample or arms or values:
        from ..importing.one_run import columns_in
        from ..project import declaring

        if not (command and sample):
            raise click.UsageError("To draft a study around your script, give both --command and --sample.")
        if malformed := [value for value in values if not re.fullmatch(r"[^=]+=[^,]+(,[^,]+)*", value)]:
            raise click.UsageError(f"--set takes FIELD=VALUE or FIELD=A,B, not {malformed[0]!r}.")
        pairs = (value.split("=", 1) for value in values)
        levels = {field: [text.strip() for text in texts.split(",")] for field, texts in pairs}
        script = Script(command, Path(os.path.relpath(sample)).as_posix(), columns_in(sample), arms, levels)
        declared = declaring.draft(Path.cwd(), command, script.sample)
    written, kept, warnings = start(Path.cwd(), name, source, script, declared)
    click.echo("\n".join([*(f"Wrote {path}" for path in written), *(f"Kept  {path}" for path in kept)]))
    for warning in warnings:
        show(wrapped(warning, colour="yellow"))
    if script:
        click.echo(f"Next: in {PLAN_FILE}, put your own claim and check `code` and `inputs`.")
        click.echo(f"Then: prereg run {name} --rehearse")
    elif PLAN_FILE in written:
        click.echo(f"Next: prereg freeze {name}, then prereg run {name}, then pytest prereg/")
    else:
        click.echo(f"There is a {PLAN_FILE} already, so no study was added. Next: prereg status")


@main.command()
def schema() -> None:
    """Print the JSON Schema of hypotheses.yaml, for editors."""
    from ..plan.load import json_schema

    click.echo(json_schema(), nl=False)
