"""run."""

import click

from ..errors import MISS, OK, UNTRUSTED, count
from . import chosen_runs, main, say, show


@main.command()
@click.argument("study")
@click.option(
    "--rehearse", is_flag=True, help="Try the pipeline at the plan's reduced settings, and score it."
)
@click.option("--as", "run_set", metavar="SET", help="A pilot or replication that the plan declares.")
@click.option("--only", metavar="ARM", multiple=True, help="Only these arms, or levels as FACTOR=LEVEL.")
@click.argument("more_arms", metavar="", nargs=-1)
@click.option("--jobs", type=click.IntRange(1), default=1, metavar="N", help="Local processes.")
@click.option("--scheduler", metavar="ADDRESS", help="A Dask scheduler, such as tcp://host:8786.")
@click.option("--minutes", type=click.FloatRange(0), metavar="M", help="Stop after about this long.")
def run(
    study: str,
    rehearse: bool,
    run_set: str | None,
    only: tuple[str, ...],
    more_arms: tuple[str, ...],
    jobs: int,
    scheduler: str | None,
    minutes: float | None,
) -> None:
    """Make the runs that are missing. After a kill, the same command goes on where it stopped."""
    from ..display import verdict_table
    from ..display.lines import bullet, fault_lines, wrapped
    from ..progress import Meter
    from ..project import audit, disclosures
    from ..project.project import Project
    from ..running.sweep import sweep
    from ..scoring.verdicts import score

    if rehearse and run_set is not None:
        raise click.UsageError("Give --rehearse or --as, not both.")
    if scheduler and jobs > 1:
        raise click.UsageError("Give --jobs or --scheduler, not both: the cluster's workers set the pace.")
    name = "rehearsal" if rehearse else "confirmatory" if run_set is None else run_set
    arms = chosen_runs(only, more_arms)
    try:
        done = sweep(
            ".", study, name, only=arms, jobs=jobs, scheduler=scheduler, minutes=minutes, progress=Meter
        )
    except KeyboardInterrupt:
        click.echo(
            "\nStopped. The finished runs are stored, and the same command goes on from there.", err=True
        )
        raise SystemExit(130) from None
    opened = Project().study(study)
    made = opened.run_set(name)
    faults = list(audit.run_faults(opened, made))
    failures = [f"{opened.plan.name_of(*key)} failed: {error}" for key, error in done.failed.items()]
    for problem in (*dict.fromkeys(done.broken), *failures[:20]):
        show(wrapped(f"! {problem}", 0, "red", hang=2))
    show(fault_lines(faults))
    missing = len(made.missing)
    say(f"Stored {count(len(done.stored), 'run')} in {opened.folder_of(name)}. {missing or 'None'} missing.")
    if not done.wanted:  # the user may have meant to make them again
        for note in (*disclosures.of_set(opened, made), *disclosures.of_code(opened)):
            show(bullet(note))
    status = UNTRUSTED if faults else MISS if done.failed or done.broken else OK
    if name == "rehearsal":
        scored = score(opened, name)
        show(verdict_table.table(scored))
        status = max(status, scored.status())
    elif done.stored and not missing and not faults:
        click.echo("Commit them, then: pytest prereg/" + f" --prereg-runs {name}" * (name != "confirmatory"))
    raise SystemExit(status)
