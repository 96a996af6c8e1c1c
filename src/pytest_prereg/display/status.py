"""Where each study stands and what to do next, and what `prereg verify` found."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from ..errors import PreregError, count, listing
from ..plan.schema import CONFIRMATORY
from ..project import code, disclosures
from ..project.choices import recorded_search
from ..project.study import Study
from ..project.verification import Findings
from ..scoring.results import Results
from ..scoring.standing import forecast
from ..scoring.verdicts import Score
from ..scoring.view import view_of
from ..storage.runsets import RunSet
from .lines import Line, bullets, fault_lines, forecast_lines, wrapped


def verification_lines(results: Results, found: Mapping[Study, Findings]) -> Iterator[Line]:
    """`results` has the faults and notes of no one study."""
    yield from fault_lines(results.faults)
    for study, (faults, notes) in found.items():
        name = study.name if study.frozen else f"{study.name} (a draft)"
        runs = sum(len(run_set.attempts) for run_set in study.sets.values())
        held = f"{count(len(study.ledger.events), 'ledger event')}, {count(runs, 'run')}"
        yield Line(f"{name}: {'NOT verified' if faults else 'content verified'} ({held})", bold=True)
        yield from bullets(notes)
        yield from fault_lines(fault for fault in faults if fault not in results.faults)
    yield from bullets(results.notes)


def status_lines(results: Results, only: str | None = None) -> Iterator[Line]:
    for name, first in results.scores.items():
        if only in (None, name):
            yield from _overview(first.study, [first, *results.further.get(name, ())])
    yield from bullets(results.notes)
    yield from fault_lines(results.faults)


def _overview(study: Study, scores: list[Score]) -> Iterator[Line]:
    state = "a draft"
    if versions := study.ledger.versions:
        state = f"frozen on {versions[0].date}, {count(len(versions) - 1, 'amendment')}"
    yield Line(f"{study.name}: {state}", bold=True)
    by_set = {scored.run_set.name: scored for scored in scores}
    for name, run_set in study.sets.items():
        yield from wrapped(_set_text(run_set), 2, hang=2)
        if name in by_set and run_set.attempts and by_set[name].history:
            yield from wrapped(view_of(by_set[name]).in_brief, 4)
    excluded = [note for scored in scores for note in scored.exclusions]
    yield from bullets([*scores[0].withdrawn_set_notes, *disclosures.of_study(study), *excluded], 2)
    yield from bullets(disclosures.of_code(study), 2)
    faults = [fault for scored in scores for fault in scored.faults]
    if not faults:
        unfinished = [name for name, run_set in study.sets.items() if run_set.missing]
        yield from forecast_lines(forecast(study, unfinished), 2)
    yield from wrapped(f"next: {'mend what follows' if faults else _next_step(study, by_set)}", 2, hang=2)
    yield from fault_lines(faults)


def _set_text(run_set: RunSet) -> str:
    name = run_set.name if run_set.name == CONFIRMATORY else f"{run_set.name} ({run_set.standing})"
    text = f"{name}: {len(run_set.runs)} of {count(len(run_set.planned), 'run')}"
    if run_set.schedule and run_set.schedule.open_entries:
        text += f", at the look of {run_set.schedule.size} seeds"
    if run_set.runs and run_set.missing:
        text += f", lacking {listing((run_set.plan.name_of(*key) for key in run_set.missing), 4)}"
    return text


def _has_other_code(study: Study, run_set: RunSet) -> bool:
    with suppress(PreregError):  # a runner that does not parse is `prereg run`'s to report
        return bool(code.unaccepted(study, run_set, code.to_come(study, run_set)))
    return False


def _next_step(study: Study, by_set: dict[str, Score]) -> str:
    if not study.frozen:
        return study.command("freeze")
    if study.awaited:
        return f"prereg record {study.awaited[0].partition('.')[0]}, once its runs are made"
    if (first := by_set.get(CONFIRMATORY)) and first.selections and all(one.best for one in first.selections):
        recorded = all(recorded_search(study.archive, f"{study.name}.{arm}") for arm in study.plan.arms)
        return f"prereg report {study.name} --out report" if recorded else study.command("record")
    for name in (*study.plan.registered_sets, *list(study.candidates)[-1:]):
        if study.sets[name].look_is_due:
            return study.command("look")
        if study.sets[name].missing:
            if not study.plan.makes_its_runs:
                return f"make the runs of {name} inside `with pytest_prereg.start_run(...)`"
            if _has_other_code(study, study.sets[name]):
                return f"undo the edit to the code, or {study.command('amend')} --same-results --reason ..."
            return study.command("run", name)
        if name in by_set and any(
            one.outcome.reached and not one.recorded for one in by_set[name].judgements.values()
        ):
            return study.command("record", name)
    if study.plan.candidate_arm:
        return study.command_for_a_candidate
    return f"prereg report {study.name} --out report"
