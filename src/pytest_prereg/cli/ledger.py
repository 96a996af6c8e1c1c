"""The commands that write to a ledger."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

import click

from ..errors import count
from . import chosen_runs, main, say, show

if TYPE_CHECKING:
    from ..project.study import Study

reason_option = click.option("--reason", required=True, help="Why. Every verdict table will show it.")


def _show_costs(study: Study) -> bool:
    """The false passes of the plan's newest version, and what it costs in standing. True if it costs any."""
    from ..display.firmness import false_pass_lines
    from ..display.lines import forecast_lines
    from ..scoring.standing import forecast

    show(false_pass_lines(study.ledger.versions[-1].body["false_passes"], study.name))
    show(forecast_lines(costs := forecast(study)))
    return bool(costs)


@main.command()
@click.argument("study")
def freeze(study: str) -> None:
    """Freeze a study's plan and rules. There is no second freeze."""
    from .. import actions
    from ..progress import Meter
    from ..project.project import editing

    with editing(".") as project:
        event, notes = actions.freeze(project.study(study), progress=Meter)
    say(f"Froze {study}: {event.path}", *notes)
    _show_costs(project.as_frozen(study))
    say(f"Commit this before any run, then: prereg run {study}")


@main.command()
@click.argument("study")
@reason_option
@click.option("--dry-run", is_flag=True, help="Say what it would change and cost, and write nothing.")
@click.option(
    "--same-results",
    is_flag=True,
    help="Make some runs again with the changed code. If they agree, both versions count as one.",
)
def amend(study: str, reason: str, dry_run: bool, same_results: bool) -> None:
    """Disclose a change to a frozen study, join a forked ledger, or accept changed code."""
    from .. import actions
    from ..progress import Meter
    from ..project.project import editing

    with editing(".") as project:
        (event, notes), changes = actions.amend(
            project.study(study), reason, dry_run=dry_run, same_results=same_results, progress=Meter
        )
    say(f"Would amend {study}:" if dry_run else f"Amended {study}: {event.path}")
    say(*(f"    {change}" for change in changes), *notes)
    if not _show_costs(project.as_frozen(study)):
        say("Every entry keeps its standing.")


@main.command()
@click.argument("study")
@click.option("--runs", "run_set", metavar="SET", help="The set, if not the one that pytest scores.")
@click.option("--reason", help="Supersede figures or firmness that no longer come out, and say why.")
def record(study: str, run_set: str | None, reason: str | None) -> None:
    """Write the verdicts, with their figures and runs, into the ledger."""
    from .. import actions
    from ..display.checks import firmness_text
    from ..progress import Meter
    from ..project.project import editing
    from ..scoring.soundness import rate_text

    with editing(".") as project:
        written, scored = actions.record(project.study(study), run_set, reason, progress=Meter)
    for name, judgement in scored.judgements.items():
        rate = judgement.soundness.rate
        about = [scored.standing_text(judgement), firmness_text(judgement.firmness)]
        about += [] if rate is None else [f"false pass {rate_text(rate)}"]
        say(f"{name}: {judgement.verdict} ({', '.join(filter(None, about))})")
    say(*(line for selection in scored.selections for line in selection.lines()))
    if written:
        say(*written.notes, f"Recorded: {written.event.path}")
    else:
        say("These verdicts are on record already.")


@main.command()
@click.argument("study")
@reason_option
@click.option(
    "--runs", "run_set", metavar="SET", default="confirmatory", show_default=True, help="Their set."
)
@click.option("--only", metavar="ARM", multiple=True, help="Only these arms, or levels as FACTOR=LEVEL.")
@click.argument("more", metavar="", nargs=-1)
@click.option("--id", "ids", multiple=True, help="Only the run whose folder has this name.")
@click.option("--runner", metavar="DIGEST", help="Only the runs that this version of the runner made.")
@click.option("--lost", is_flag=True, help="Only the runs whose files are damaged or gone.")
def retract(
    study: str,
    reason: str,
    run_set: str,
    only: tuple[str, ...],
    more: tuple[str, ...],
    ids: tuple[str, ...],
    runner: str | None,
    lost: bool,
) -> None:
    """Set runs aside, so that they can be made again. They stay on record."""
    from .. import actions
    from ..project.project import editing

    only = chosen_runs(only, more)
    if lost and (only or ids or runner):
        raise click.UsageError(
            "--lost takes all the set's damaged runs. Leave out --only, --id and --runner."
        )
    if not (only or ids or runner or lost) and sys.stdin and sys.stdin.isatty():
        click.confirm(f"Retract every run of the set {run_set}? This stays on record.", abort=True)
    with editing(".") as project:
        event, notes = actions.retract(
            project.study(study), reason, run_set=run_set, only=only, ids=ids, runner=runner, lost=lost
        )
    say(*notes, f"Retracted {count(len(event.body['runs']), 'run')} of {run_set}: {event.path}")


@main.command()
@click.argument("study")
@reason_option
def retire(study: str, reason: str) -> None:
    """End a study for good. It may then leave the plan, and one line with its last verdicts stays."""
    from .. import actions
    from ..project.project import editing

    with editing(".") as project:
        event, _ = actions.retire(project.as_frozen(study), reason)
    say(f"Retired {study}: {event.path}")
    say(*(f"    {name}: {line}" for name, line in event.body["verdicts"].items()))
    say("Keep its ledger. Its part of the plan, its rules and its runs may now be deleted.")


@main.command()
@click.argument("study")
@click.option("--authority", metavar="URL", help="An RFC 3161 authority, if not the plan's `timestamp`.")
def timestamp(study: str, authority: str | None) -> None:
    """Have an authority date each ledger event that has no token yet. It is sent only their digests."""
    from .. import actions
    from ..project.project import editing

    with editing(".") as project:
        events = actions.timestamp(project.study(study), authority)
    say(*([f"Timestamped {event.path}" for event in events] or ["Every event has a token already."]))
