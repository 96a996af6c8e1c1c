"""import."""

from pathlib import Path

import click

from . import main


@main.command("import")
@click.argument("study")
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.option("--as", "run_set", metavar="SET", required=True, help="The retrospective set to store them in.")
def import_(study: str, folder: Path, run_set: str) -> None:
    """Store runs made elsewhere. FOLDER has a file per table, such as runs.csv."""
    from ..errors import count
    from ..importing import import_runs
    from ..project import editing

    with editing(".", study) as opened:
        runs = import_runs(opened, folder, run_set)
    click.echo(f"Imported {count(len(runs), 'run')}. Score them with: pytest prereg/ --prereg-runs {run_set}")
