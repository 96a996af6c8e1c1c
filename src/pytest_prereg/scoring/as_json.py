"""A set's view as the JSON of `--prereg-json`."""

from dataclasses import asdict
from typing import Any

from ..rules.outcome import NO_VERDICT, Outcome, check_json
from .hindsight import Hindsight
from .view import CandidateView, EntryView, SetView


def set_json(view: SetView) -> dict[str, Any]:
    score = view.score
    search = {"search": {one.arm: one.to_json() for one in score.selections}} if score.selections else {}
    gate = {"candidates": list(map(_candidate_json, view.candidates))} if view.candidates else {}
    return (
        search
        | gate
        | {
            "runs": score.run_set.name,
            "standing": score.run_set.standing,
            "preview": score.preview,
            "frozen": score.study.frozen,
            "hypotheses": {entry.name: _entry_json(entry) for entry in view.entries if entry.judgement},
            "withdrawn": {name: _hindsight_json(gone) for name, gone in score.withdrawn.items()},
            "withdrawn_sets": {
                name: {entry: outcome.to_json() for entry, outcome in outcomes.items()}
                for name, outcomes in score.withdrawn_sets.items()
            },
            "disclosures": score.disclosures,
            "faults": [fault.text for fault in score.faults],
        }
    )


def _entry_json(entry: EntryView) -> dict[str, Any]:
    judgement = entry.judgement
    assert judgement
    outcome = Outcome(NO_VERDICT, reason=judgement.mismatch) if judgement.mismatch else judgement.outcome
    document: dict[str, Any] = {
        "kind": entry.kind,
        "claim": entry.claim,
        "standing": entry.standing,
        "clear": entry.verdict.clear,
        "confirms": entry.confirms,
        "false_pass": entry.false_pass,
        "recorded": entry.recorded,
    }
    if old := judgement.contested:
        document |= {key: value for key, value in old.entry.items() if key not in ("arms", "firmness")}
        document |= {"release": old.release, "today": _other_json(outcome)}
    else:
        document |= outcome.to_json()
    optional = {
        "deciding": entry.deciding and check_json(entry.deciding) | {"n": entry.n},
        "firmness": entry.firmness,
        "replications": {one.run_set: _replication_json(one) for one in entry.replications},
        "given": judgement.standing.given,
        "try": entry.which_try and entry.which_try._asdict(),
        "settled_at": judgement.settled_at,
        "missing": judgement.standing.missing and asdict(judgement.standing.missing),
        "remarks": entry.caveats,
    }
    document |= {key: value for key, value in optional.items() if value}
    if judgement.hindsight:
        document |= _hindsight_json(judgement.hindsight)
    if first := judgement.standing.on_first_attempts:
        document["first_attempts"] = _other_json(first)
    return document


def _candidate_json(view: CandidateView) -> dict[str, Any]:
    candidate, verdicts = view.tried.candidate, {name: one.verdict for name, one in view.judgements.items()}
    return {
        "name": candidate.name,
        "try": view.tried.number,
        "rerun_of": view.tried.rerun_of,
        "settings": candidate.values,
        "inputs": list(candidate.inputs.values()),
        "hypotheses": {name: {"verdict": one.word, "clear": one.clear} for name, one in verdicts.items()},
    }


def _replication_json(entry: EntryView) -> dict[str, Any]:
    verdict = entry.verdict
    document = {"verdict": verdict.word, "clear": verdict.clear, "standing": entry.standing}
    return document if verdict.decision is None else document | {"decision": verdict.decision}


def _other_json(outcome: Outcome) -> dict[str, Any]:
    return outcome.to_json() if outcome.reached else {"verdict": "not computable", "reason": outcome.reason}


def _hindsight_json(hindsight: Hindsight) -> dict[str, Any]:
    if hindsight.original is None:
        return {"after_results": hindsight.how}
    return {"after_results": hindsight.how, "original": _other_json(hindsight.original)}
