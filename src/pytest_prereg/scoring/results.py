"""The verdicts of a whole project, and the one status that they come to."""

from collections.abc import Collection, Iterator
from dataclasses import asdict
from functools import cached_property
from typing import Any

from ..errors import MISS, OK, UNTRUSTED, PreregError, listing, suggest
from ..project import audit, disclosures
from ..project.project import Project
from ..project.trust import Fault, Kind
from ..rules.outcome import NO_VERDICT, NOT_SCORED, Outcome, check_json
from .history import Hindsight
from .verdicts import Score, further_scores, score
from .view import CandidateView, EntryView, SetView, view_of

JSON_FORMAT = 1


class Results:
    """The scores of the studies that were asked for.

    `of` scores a study when it is first wanted. `settle` then takes in which of its criteria pytest ran, and
    scores its further sets. `faults` are those of no one study, and any of them voids every verdict.
    """

    def __init__(self, project: Project | None, run_set: str | None = None) -> None:
        """With no project, the plan could not be read, and the caller says why through `void`."""
        self.run_set = run_set
        self.studies = project.studies if project else {}
        self.retired = project.retired if project else {}
        self.notes = list(disclosures.of_project(project)) if project else []
        self.faults = audit.project_faults(project.archive, project.document) if project else []
        self.further: dict[str, list[Score]] = {}
        self._scores: dict[str, Score] = {}
        self._unrecorded_miss = False
        if self.studies and all(map(self.lacks_the_set, self.studies)):
            known = dict.fromkeys(name for study in self.studies.values() for name in study.sets)
            self.void(
                Kind.RULE, f"--prereg-runs: no study has a run set {run_set!r}. {suggest(run_set, known)}"
            )

    def lacks_the_set(self, study: str) -> bool:
        if self.run_set is None or study not in self.studies:
            return False
        return not self.studies[study].has_set(self.run_set)

    @property
    def scores(self) -> dict[str, Score]:
        """In the order of the plan."""
        return {name: self._scores[name] for name in self.studies if name in self._scores}

    @cached_property
    def views(self) -> dict[str, SetView]:
        """Once every study is settled."""
        return {name: view_of(scored, self.further.get(name, ())) for name, scored in self.scores.items()}

    @property
    def every_score(self) -> Iterator[Score]:
        for name, scored in self.scores.items():
            yield scored
            yield from self.further.get(name, ())

    def of(self, study: str) -> Score | None:
        """None if the project has faults."""
        if study not in self._scores and not self.faults:
            try:
                self._scores[study] = score(self.studies[study], self.run_set)
            except PreregError as error:
                self.void(Kind.RULE, str(error))
        return self._scores.get(study)

    def void(self, kind: Kind, text: str) -> None:
        self.faults.append(Fault(kind, text))
        vars(self).pop("views", None)
        for scored in self.every_score:
            scored.void()

    def settle(
        self, study: str, ran: Collection[tuple[str, str]] | None = None, problems: Collection[str] = ()
    ) -> None:
        """`ran` has the entry and name of each criterion that ran, if not all. `problems` void the study."""
        if (scored := self.of(study)) is None:
            return
        for name, judgement in scored.judgements.items() if scored.history and ran is not None else ():
            left_out = [one for one in scored.rules.criteria[name] if (name, one.name) not in (ran or ())]
            missed = {result.criterion for result in judgement.outcome.results if result.state == "missed"}
            if scored.needs_record(judgement) and missed.difference(left_out):
                self._unrecorded_miss = True  # it must count though its entry is not scored
            if left_out:
                reason = f"pytest did not run {listing((one.name for one in left_out), 3)}"
                judgement.withhold(Outcome(NOT_SCORED, reason=reason))
        if problems:
            scored.faults += [Fault(Kind.RULE, problem) for problem in problems]
            scored.void()
        if self.run_set is None:
            self.further[study] = further_scores(scored)

    def status(self, *, strict: bool = False) -> int:
        if self.faults:
            return UNTRUSTED
        statuses = [scored.status(strict=strict) for scored in self.scores.values()]
        for others in self.further.values():
            statuses += [other.status(strict=strict and other.run_set.registered) for other in others]
        if self._unrecorded_miss or (strict and not statuses):
            statuses.append(MISS)
        return max(statuses, default=OK)

    def to_json(self, *, strict: bool = False) -> dict[str, Any]:
        studies = {name: set_json(view) for name, view in self.views.items()}
        for name in self.further:
            others = self.views[name].others
            studies[name]["other_sets"] = {one.score.run_set.name: set_json(one) for one in others}
        document = {
            "format": JSON_FORMAT,
            "status": self.status(strict=strict),
            "faults": [fault.text for fault in self.faults],
            "studies": studies,
        }
        if self.notes:
            document["ended"] = self.notes
        return document


def set_json(view: SetView) -> dict[str, Any]:
    score = view.score
    optional = {
        "search": {one.arm: one.to_json() for one in score.selections},
        "candidates": list(map(_candidate_json, view.candidates)),
    }
    return {key: value for key, value in optional.items() if value} | {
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
    candidate, verdicts = view.candidate, {name: one.verdict for name, one in view.judgements.items()}
    return {
        "name": candidate.name,
        "try": view.number,
        "rerun_of": view.rerun_of,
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
