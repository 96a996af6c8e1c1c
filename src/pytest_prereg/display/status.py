"""Where a study stands, and what to do next."""

from ..errors import count, listing
from ..plan.schema import CONFIRMATORY
from ..project import disclosures
from ..project.study import Study
from ..scoring.verdicts import Score, other_sets, score
from ..storage.runsets import RunSet
from .verdict_table import Line, bullet, wrapped


def overview(study: Study) -> tuple[list[Line], list[str]]:
    """Lines for a reader, and the study's faults."""
    first = score(study)
    scores = [first] + (
        [] if first.faults else [score(study, name) for name in other_sets(study, first.run_set)]
    )
    versions = study.ledger.versions
    state = (
        f"frozen on {versions[0].date}, {count(len(versions) - 1, 'amendment')}" if versions else "a draft"
    )
    lines = [Line(f"{study.name}: {state}", bold=True)]
    for run_set in study.sets.values():
        lines += wrapped(_set_text(study, run_set), 2, hang=2)
        for scored in scores:
            if scored.run_set is run_set and run_set.attempts and scored.ruled:
                lines += wrapped(scored.in_brief, 4)
    excluded = (note for scored in scores for note in scored.exclusions)
    for note in (*disclosures.of_study(study), *excluded, *disclosures.of_runner(study)):
        lines += bullet(note, 2)
    faults = [fault for scored in scores for fault in scored.all_faults]
    lines += wrapped(f"next: {'mend what follows' if faults else _next_step(study, scores)}", 2, hang=2)
    return lines, faults


def _set_text(study: Study, run_set: RunSet) -> str:
    standing = f" ({run_set.standing})" * (run_set.name != CONFIRMATORY)
    text = f"{run_set.name}{standing}: {len(run_set.runs)} of {count(len(list(run_set.planned())), 'run')}"
    if run_set.runs and run_set.missing:
        text += f", lacking {listing((study.plan.name_of(*key) for key in run_set.missing), 4)}"
    return text


def _next_step(study: Study, scores: list[Score]) -> str:
    if not study.frozen:
        return f"prereg freeze {study.name}"
    for run_set in study.sets.values():
        scored = next((scored for scored in scores if scored.run_set is run_set), None)
        if run_set.registered and run_set.missing:
            if study.plan.runner is None:
                return f"make the runs of {run_set.name} inside `with pytest_prereg.start_run(...)`"
            return f"prereg run {study.name}" + f" --as {run_set.name}" * (run_set.name != CONFIRMATORY)
        if (
            scored
            and run_set.registered
            and any(v.outcome.reached and not v.record for v in scored.verdicts.values())
        ):
            return scored.record_command
    return f"prereg report {study.name} --out report"
