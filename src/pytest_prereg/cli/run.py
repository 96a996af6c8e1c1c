"""The commands that make runs: `run` and `reproduce`."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..errors import MISS, OK, UNTRUSTED, count
from . import chosen_runs, main, say, show

if TYPE_CHECKING:
    from ..running.sweep import Sweep

MOST_FAILURES = 20
TOLERANCE = 1e-3
"""A network in float32 is good to about 1e-6, and a difference of its outputs loses digits."""


@contextmanager
def _stoppable(advice: str) -> Iterator[None]:
    """End with the status of a stop signal, and no traceback."""
    try:
        yield
    except KeyboardInterrupt as stop:
        click.echo(f"\nStopped. {advice}", err=True)
        raise SystemExit(getattr(stop, "status", 130)) from None


@main.command()
@click.argument("study")
@click.option(
    "--rehearse", is_flag=True, help="Try the pipeline at the plan's reduced settings, and score it."
)
@click.option("--as", "run_set", metavar="SET", help="A pilot or replication that the plan declares.")
@click.option("--candidate", metavar="NAME", help="In a gate: a new candidate, or one to go on with.")
@click.option("--set", "values", metavar="SETTING=VALUE", multiple=True, help="A setting of that candidate.")
@click.option("--only", metavar="ARM", multiple=True, help="Only these arms, or levels as FACTOR=LEVEL.")
@click.argument("more_arms", metavar="", nargs=-1)
@click.option("--index", type=int, metavar="I", help="Only run I, from 0, of the plan's whole list.")
@click.option("--jobs", type=click.IntRange(1), default=1, metavar="N", help="Local processes.")
@click.option("--scheduler", metavar="ADDRESS", help="A Dask scheduler, such as tcp://host:8786.")
@click.option("--minutes", type=click.FloatRange(0), metavar="M", help="Stop after about this long.")
def run(
    study: str,
    rehearse: bool,
    run_set: str | None,
    candidate: str | None,
    values: tuple[str, ...],
    only: tuple[str, ...],
    more_arms: tuple[str, ...],
    index: int | None,
    jobs: int,
    scheduler: str | None,
    minutes: float | None,
) -> None:
    """Make the runs that are missing. After a kill, the same command goes on where it stopped."""
    from ..looks.sweeps import sweep_by_looks
    from ..progress import Meter
    from ..running.sweep import sweep_candidate

    if rehearse and run_set is not None:
        raise click.UsageError("Give --rehearse or --as, not both.")
    if candidate is not None and (rehearse or run_set is not None):
        raise click.UsageError("A candidate is a set of its own, so leave out --rehearse and --as.")
    if values and candidate is None:
        raise click.UsageError("--set gives a candidate its settings, so it needs --candidate NAME.")
    if scheduler and jobs > 1:
        raise click.UsageError("Give --jobs or --scheduler, not both: the cluster's workers set the pace.")
    name = "rehearsal" if rehearse else run_set or "confirmatory"
    make: Callable[..., Sweep] = sweep_by_looks
    if candidate is not None:
        name, make = candidate, partial(sweep_candidate, texts=_by_setting(values), make=make)
    arms = chosen_runs(only, more_arms)
    if arms and index is not None:
        raise click.UsageError("Give --index or --only, not both: the index counts all the runs of the set.")
    with _stoppable("The finished runs are stored, and the same command goes on from there."):
        done = make(
            ".",
            study,
            name,
            only=arms,
            index=index,
            jobs=jobs,
            scheduler=scheduler,
            minutes=minutes,
            progress=Meter,
            say=say,
        )
    raise SystemExit(_report_set(done, name) if index is None else _report_one(done))


def _by_setting(values: tuple[str, ...]) -> dict[str, str]:
    texts: dict[str, str] = {}
    for value in values:
        setting, _, text = value.partition("=")
        if not (setting and text):
            raise click.UsageError(f"--set takes SETTING=VALUE, not {value!r}.")
        if setting in texts:
            raise click.UsageError(f"--set gives {setting} twice. Keep one.")
        texts[setting] = text
    return texts


def _report_problems(done: "Sweep") -> int:
    from ..display.lines import wrapped

    failures = [f"{done.study.plan.name_of(*key)} failed: {error}" for key, error in done.failed.items()]
    for problem in (*dict.fromkeys(done.broken), *failures[:MOST_FAILURES]):
        show(wrapped(f"! {problem}", 0, "red", hang=2))
    say(*done.notes)
    return MISS if done.failed or done.broken else OK


def _report_one(done: "Sweep") -> int:
    """For a job of an array, which does not read the rest of its set."""
    status = _report_problems(done)
    for key in done.stored:
        say(f"Stored {done.study.plan.name_of(*key)}.")
    if not (done.wanted or done.stored or done.notes):
        say("That run is finished, so there is nothing to do.")
    return status


def _report_set(done: "Sweep", name: str) -> int:
    from ..display.lines import bullet, fault_lines
    from ..project import audit, disclosures
    from ..project.project import Project

    status = _report_problems(done)
    study = Project().study(done.study.name)
    if not study.has_set(name):
        say(f"No run of {name} was begun.")
        return status
    made = study.run_set(name)
    if faults := list(audit.run_faults(study, made)):
        show(fault_lines(faults))
        status = UNTRUSTED
    missing = len(made.missing)
    say(f"Stored {count(len(done.stored), 'run')} in {study.folder_of(name)}. {missing or 'None'} missing.")
    if not done.wanted:  # the user may have meant to make them again
        for note in (*disclosures.of_set(study, made), *disclosures.of_code(study)):
            show(bullet(note))
    if name == "rehearsal":
        from ..display import verdict_table
        from ..scoring.verdicts import score

        scored = score(study, name)
        show(verdict_table.table(scored))
        return max(status, scored.status())
    if done.stored and not missing and not faults:
        option = "" if name == "confirmatory" else f" --prereg-runs {name}"
        step = study.command("record") if study.plan.search and not option else f"pytest prereg/{option}"
        if name in study.candidates:
            step = f"prereg gate {study.name}"
        elif study.plan.candidate_arm and not option:
            step = study.command_for_a_candidate
        say(f"Commit them, then: {step}")
    return status


@main.command()
@click.argument("study")
@click.option("--runs", "run_set", metavar="SET", default="confirmatory", help="Another set of the study.")
@click.option("--sample", type=click.IntRange(1), metavar="N", help="Only so many runs, drawn at random.")
@click.option("--sample-seed", type=int, metavar="S", help="Draw the sample that an earlier call drew.")
@click.option("--only", metavar="ARM", multiple=True, help="Only these arms, or levels as FACTOR=LEVEL.")
@click.argument("more_arms", metavar="", nargs=-1)
@click.option(
    "--tolerance",
    type=click.FloatRange(0),
    default=TOLERANCE,
    show_default=True,
    metavar="SHARE",
    help="How far a value may differ, as a share of its size.",
)
@click.option("--jobs", type=click.IntRange(1), default=1, metavar="N", help="Local processes.")
@click.option(
    "--json", "json_file", type=click.Path(path_type=Path), metavar="FILE", help="Write it as JSON."
)
def reproduce(
    study: str,
    run_set: str,
    sample: int | None,
    sample_seed: int | None,
    only: tuple[str, ...],
    more_arms: tuple[str, ...],
    tolerance: float,
    jobs: int,
    json_file: Path | None,
) -> None:
    """Make stored runs again, and compare.

    No run is stored. The status is 1 if a run or a verdict differs.
    """
    from ..display.reproduction import reproduction_lines
    from ..files import write_json
    from ..progress import Meter
    from ..project.project import Project
    from ..scoring import reproduction

    if not math.isfinite(tolerance):
        raise click.UsageError(f"--tolerance must be a finite number, such as {TOLERANCE:g}.")
    if sample_seed is not None and sample is None:
        raise click.UsageError("--sample-seed needs --sample.")
    arms = chosen_runs(only, more_arms)
    with _stoppable("The stored runs are as they were. For fewer runs, use --sample."):
        found = reproduction.reproduce(
            Project(),
            study,
            run_set,
            tolerance=tolerance,
            only=arms,
            sample=sample,
            sample_seed=sample_seed,
            jobs=jobs,
            progress=Meter,
        )
    show(reproduction_lines(found))
    if json_file:
        write_json(json_file, found.to_json())
    raise SystemExit(found.status)
