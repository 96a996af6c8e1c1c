"""freeze, amend, record and retract."""

import sys

import click

from . import main


@main.command()
@click.argument("study")
def freeze(study: str) -> None:
    """Freeze a study's plan and rules. There is no second freeze."""
    from .. import actions
    from ..project.project import editing

    with editing(".", study) as opened:
        event = actions.freeze(opened)
    click.echo(f"Froze {study}: {event.path}\nCommit this before any run, then: prereg run {study}")


@main.command()
@click.argument("study")
@click.option("--reason", required=True, help="Why. Every verdict table will show it.")
@click.option("--dry-run", is_flag=True, help="Say what it would change and cost, and write nothing.")
def amend(study: str, reason: str, dry_run: bool) -> None:
    """Disclose a change to a frozen study, join a forked ledger, or accept a changed runner."""
    from .. import actions
    from ..project.project import editing
    from ..scoring.hindsight import late_entries

    with editing(".", study) as opened:
        event, changes = actions.amend(opened, reason, dry_run=dry_run)
    click.echo(
        "\n    ".join([f"Would amend {study}:" if dry_run else f"Amended {study}: {event.path}", *changes])
    )
    late = [f"Shown for good as {label}: {', '.join(names)}" for label, names in late_entries(opened).items()]
    click.echo("\n".join(late) or "Every entry keeps its standing.")


@main.command()
@click.argument("study")
@click.option("--runs", "run_set", metavar="SET", help="The set, if not the one that pytest scores.")
@click.option("--reason", help="Supersede recorded figures that no longer come out, and say why.")
def record(study: str, run_set: str | None, reason: str | None) -> None:
    """Write the verdicts, with their figures and runs, into the ledger."""
    from .. import actions
    from ..display.verdict_table import firmness_text
    from ..project.project import editing

    with editing(".", study) as opened:
        event, scored = actions.record(opened, run_set, reason)
    for name, verdict in scored.verdicts.items():
        if event and name in event["entries"]:
            verdict.record = event["entries"][name]
        about = filter(None, [scored.standing_of(verdict), firmness_text(verdict.firmness)])
        click.echo(f"{name}: {verdict.outcome} ({', '.join(about)})")
    click.echo(f"Recorded: {event.path}" if event else "These verdicts are on record already.")


@main.command()
@click.argument("study")
@click.option("--reason", required=True, help="Why. Every verdict table will show it.")
@click.option(
    "--runs", "run_set", metavar="SET", default="confirmatory", show_default=True, help="Their set."
)
@click.option("--only", metavar="ARM", multiple=True, help="Only these arms.")
@click.argument("more_arms", metavar="", nargs=-1)
@click.option("--id", "ids", multiple=True, help="Only the run whose folder has this name.")
@click.option("--runner", metavar="DIGEST", help="Only the runs that this version of the runner made.")
def retract(
    study: str,
    reason: str,
    run_set: str,
    only: tuple[str, ...],
    more_arms: tuple[str, ...],
    ids: tuple[str, ...],
    runner: str | None,
) -> None:
    """Set runs aside, so that they can be made again. They stay on record."""
    from .. import actions
    from ..errors import count
    from ..project.project import editing

    arms = chosen_arms(only, more_arms)
    if not (arms or ids or runner) and sys.stdin and sys.stdin.isatty():
        click.confirm(f"Retract every run of the set {run_set}? This stays on record.", abort=True)
    with editing(".", study) as opened:
        event = actions.retract(opened, reason, run_set=run_set, only=arms, ids=ids, runner=runner)
    click.echo(f"Retracted {count(len(event['runs']), 'run')} of {run_set}: {event.path}")


def chosen_arms(only: tuple[str, ...], more: tuple[str, ...]) -> tuple[str, ...]:
    """The arms of `--only a b` or `--only a --only b`. Click hands over the second apart."""
    if more and not only:
        raise click.UsageError(f"Got an extra argument ({more[0]}). To name arms, use --only.")
    return only + more
