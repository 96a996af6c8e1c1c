"""verify and status: the commands that only read."""

import click

from ..errors import OK, UNTRUSTED
from . import main, show


@main.command()
def verify() -> None:
    """Check the ledgers, drift, digests and order, with no scoring. The status is 0 or 10."""
    from ..display import verdict_table
    from ..errors import count
    from ..project import disclosures
    from ..project.project import Project

    project = Project()
    show(verdict_table.fault_lines(project.faults))
    for name, study in project.studies.items():
        runs = sum(len(run_set.attempts) for run_set in study.sets.values())
        held = f"{count(len(study.ledger.events), 'ledger event')}, {count(runs, 'run')}"
        state = "NOT verified" if study.faults else "content verified"
        click.secho(f"{name}{' (a draft)' * (not study.frozen)}: {state} ({held})", bold=True)
        for note in [
            *disclosures.of_study(study),
            *disclosures.of_runner(study),
            disclosures.git_order(study),
        ]:
            show(verdict_table.bullet(note))
        show(verdict_table.fault_lines(study.faults))
    sound = not project.faults and not any(study.faults for study in project.studies.values())
    raise SystemExit(OK if sound else UNTRUSTED)


@main.command()
def status() -> None:
    """Say where each study stands, and the next command."""
    from ..display import verdict_table
    from ..display.status import overview
    from ..project.project import Project

    project = Project()
    show(verdict_table.fault_lines(project.faults))
    sound = not project.faults
    for study in project.studies.values():
        lines, faults = overview(study)
        show([*lines, *verdict_table.fault_lines(faults)])
        sound &= not faults
    raise SystemExit(OK if sound else UNTRUSTED)
