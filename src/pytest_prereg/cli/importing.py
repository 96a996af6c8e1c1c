"""import."""

import os
from collections import Counter
from pathlib import Path
from typing import Any

import click

from . import main, show


class _Pair(click.ParamType):
    name = "pair"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        left, sign, right = value.partition("=")
        if not (sign and left.strip()):
            self.fail(f"write it as {param.metavar if param else 'A=B'}, not {value!r}.", param, ctx)
        if param and param.name == "words":
            click.FLOAT.convert(right, param, ctx)
        return left.strip(), right.strip()


def _pairs(*names: str, metavar: str, help: str) -> Any:
    return click.option(*names, type=_Pair(), multiple=True, metavar=metavar, help=help)


@main.command("import")
@click.argument("study")
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.option("--as", "run_set", metavar="SET", required=True, help="The retrospective set to store them in.")
@_pairs(
    "--file",
    "files",
    metavar="TABLE=FILE",
    help="A table's file in FOLDER: a.csv, {arm}/*.csv or a.xlsx#SHEET.",
)
@_pairs(
    "--column",
    "columns",
    metavar="NAME=HEADER",
    help="The plan's name for a column, then the file's, or a template such as split{seed}_score.",
)
@_pairs("--arm", "arms", metavar="ARM=TEXT", help="The plan's name for an arm, then the file's.")
@_pairs("--where", metavar="HEADER=TEXT", help="Keep only these rows. Repeat it to allow more values.")
@_pairs("--without", metavar="HEADER=TEXT", help="Leave out these rows.")
@click.option("--split", type=_Pair(), metavar="HEADER=TEMPLATE", help="As in 'Name={arm}-seed{seed}'.")
@click.option("--long", type=_Pair(), metavar="NAME=VALUE", help="The columns of a metric's name and value.")
@_pairs("--wide", metavar="KEY=VALUE", help="There is a column of VALUE for each arm, seed or other KEY.")
@click.option("--records", metavar="NAME", help="The nested JSON list that holds the rows.")
@_pairs("--word", "words", metavar="TEXT=NUMBER", help="A text that stands for a number, as in C=1.")
@click.option("--finished", metavar="STATE", multiple=True, help="A further state that counts as finished.")
@click.option("--number-seeds", is_flag=True, help="Number the runs, if their seeds were not recorded.")
@click.option("--run-id", "run_ids", metavar="HEADER", multiple=True, help="The column that joins the files.")
@click.option("--run-list", metavar="FILE", help="A file that only gives each run id its arm and seed.")
@click.option("--drop-empty", is_flag=True, help="An empty cell is a value that was not logged.")
@click.option("--decimal", type=click.Choice(["point", "comma"]), help="Where the files do not show it.")
@click.option("--encoding", metavar="NAME", help="Of all text files, if not UTF-8: cp1252, say.")
@click.option(
    "--with", "with_", metavar="MODULE:FUNCTION", help="Your own reader: from a path to a DataFrame."
)
@click.option("--dry-run", is_flag=True, help="Check the files and say what would be stored.")
def import_(study: str, folder: Path, run_set: str, dry_run: bool, **options: Any) -> None:
    """Store runs made elsewhere, as a retrospective set.

    FOLDER has a file per table, such as runs.csv, or is itself one file. The formats are CSV, TSV, JSON,
    Parquet, xlsx and TensorBoard's. Each row, or its file's path, names its arm and its seed.
    A refused import stores nothing.
    """
    # pyarrow's own allocator clears far more memory than it is asked for, which takes a seventh of the time.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")

    from ..display.lines import bullet, wrapped
    from ..errors import count, listing
    from ..importing.options import Options
    from ..importing.run_sets import import_runs
    from ..project.project import editing

    with editing(".") as project:
        runs, notes = import_runs(
            project.study(study), folder, run_set, Options(**options), store=not dry_run
        )
    for note in notes:
        show(bullet(note))
    arms = listing((f"{n} of {arm}" for arm, n in Counter(run.manifest["arm"] for run in runs).items()), 12)
    show(wrapped(f"{'Would import' if dry_run else 'Imported'} {count(len(runs), 'run')}: {arms}."))
    if not dry_run:
        click.echo(f"Score them with: pytest prereg/ --prereg-runs {run_set}")
