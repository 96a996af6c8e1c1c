"""`python -m experiments.synergy`: the metrics and the confound check for one's own contexts and pools."""

import sqlite3
from collections.abc import Sequence
from pathlib import Path

import click
import pandas as pd
from rich.console import Console
from rich.progress import Progress

from .confound import confound_check
from .contexts import Context
from .files import read_contexts
from .metrics import RESAMPLES, metrics_table

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
TABLES = ("scores.csv", "metrics.csv", "confound.csv")
CACHE = "finished.sqlite"
SHOWN = ["effect", "effect_given_H", "effect_given_H_p", "H_difference", "gap", "numerator_share"]


@click.command()
@click.argument("contexts", type=FILE)
@click.argument("pools", type=FILE)
@click.option("--model", "models", multiple=True, required=True, help="Hub name or folder; may be repeated.")
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), required=True, help="Output folder.")
@click.option("--forms", type=FILE, help="A table of verb forms, if POOLS does not hold them.")
@click.option("--split", help="Score only the contexts whose split field has this value.")
@click.option("--device", help="cpu, cuda, cuda:1, …  [default: cuda if there is one]")
@click.option("--resamples", type=click.IntRange(0, 10**6), default=RESAMPLES, show_default=True)
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="Of the bootstrap.")
@click.option("--overwrite", is_flag=True, help="Replace the tables of an earlier run in the output folder.")
def main(
    contexts: Path,
    pools: Path,
    models: tuple[str, ...],
    out: Path,
    forms: Path | None,
    split: str | None,
    device: str | None,
    resamples: int,
    seed: int,
    overwrite: bool,
) -> None:
    """Score CONTEXTS against their POOLS, and write scores.csv, metrics.csv and confound.csv.

    The files are JSON Lines, JSON, CSV or TSV. After an interruption, the same command carries on.
    """
    try:
        chosen = read_contexts(contexts, pools, forms=forms, split=split)
        if (earlier := [name for name in TABLES if (out / name).exists()]) and not overwrite:
            raise ValueError(f"{out} already holds {', '.join(earlier)}: pass --overwrite, or another --out")
        if absent := [
            name for name in models if name.startswith((".", "/", "~")) and not Path(name).is_dir()
        ]:
            raise ValueError(f"the model {absent[0]!r} is neither a hub name nor a folder")
        out.mkdir(parents=True, exist_ok=True)
        scores = pd.concat([_score(chosen, name, device, out / CACHE) for name in dict.fromkeys(models)])
        tables = [scores, metrics_table(scores, resamples=resamples, seed=seed)]
        try:
            if not all(context.kind for context in chosen):
                raise ValueError("it needs each context's kind, idiom or literal")
            tables.append(confound_check(tables[1]))
            summary = tables[2][["model", "extent", "length", *SHOWN]]
            click.echo(summary.to_string(index=False, float_format="{:.3g}".format, na_rep=""))
        except ValueError as error:
            click.echo(f"No confound check: {error}.", err=True)
        _write(tables, out)
    except sqlite3.Error as error:
        raise click.ClickException(f"cannot use {out / CACHE} ({error}): delete it to start afresh") from None
    except (ValueError, OSError) as error:
        raise click.ClickException(str(error)) from None
    click.echo(f"Wrote {', '.join(TABLES[: len(tables)])} in {out}")


def _score(contexts: Sequence[Context], name: str, device: str | None, cache: Path) -> pd.DataFrame:
    try:
        from .scorer import Scorer  # torch takes seconds to load, so bad input is refused first
    except ModuleNotFoundError as error:
        raise ValueError(f"scoring needs {error.name}: pip install -e '.[runners]'") from None

    scorer = Scorer.load(name, device=device)
    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Scoring", total=len(contexts))
        return scorer.score(contexts, cache=cache, progress=lambda done: bar.update(task, completed=done))


def _write(tables: Sequence[pd.DataFrame], out: Path) -> None:
    for name, table in zip(TABLES, tables, strict=False):
        # A spreadsheet would run text that starts like a formula.
        table.replace(r"^([=+\-@\t\r])", r"'\1", regex=True).to_csv(out / f"{name}.partial", index=False)
    for name in TABLES[len(tables) :]:
        (out / name).unlink(missing_ok=True)  # an earlier run's, which the new tables would not match
    for name in TABLES[: len(tables)]:
        (out / f"{name}.partial").replace(out / name)


if __name__ == "__main__":
    main()
