"""One study as its report finds it: checked, and scored on each of its run sets."""

from functools import cached_property

from ..display.checks import firmness_text
from ..project import trust
from ..project.study import Study
from ..resampling import firmness_of
from ..scoring.verdicts import Judgement, Score, score
from . import exhibits

PARTS = {
    "confirmatory": "Hypotheses and decisions, with the rules that were fixed before these runs were made.",
    "changed": "These confirm nothing, for the reason that each one's standing gives.",
    "exploratory": "These have rules too, and never count as confirmation.",
    "post-hoc": "These were thought of after results were seen, and never count as confirmation.",
}
"""The parts that a report keeps apart, each with its opening line."""


def _part_of(judgement: Judgement) -> str:
    if not judgement.entry.confirms:
        return judgement.entry.kind
    return "changed" if judgement.standing.labels else "confirmatory"


class Subject:
    def __init__(self, study: Study, run_set: str | None = None) -> None:
        self.study, self.plan = study, study.plan
        self.score = score(study, run_set)
        self.run_set = self.score.run_set
        trust.require("score", self.score.faults)
        self.others: list[Score] = [
            score(study, name) for name, own in study.sets.items() if own.attempts and own is not self.run_set
        ]
        recorded = {event.body["set"] for event in study.ledger.records}
        for other in self.others:
            if other.run_set.registered or other.run_set.name in recorded:
                trust.require("score", other.faults)
        judgements = self.score.judgements.items()
        self.firmness = {name: judgement.firmness for name, judgement in judgements if judgement.firmness}
        """What the ledger recorded. For a verdict that is not on record, what it would."""
        if rest := [name for name, v in judgements if v.outcome.reached and name not in self.firmness]:
            self.firmness |= firmness_of(self.score, rest)

    @property
    def has_results(self) -> bool:
        """If not, the report of this study is its registration."""
        return bool(self.run_set.attempts) or any(other.run_set.registered for other in self.others)

    @property
    def title(self) -> str:
        return self.plan.title or self.study.name

    def members(self, part: str) -> list[Judgement]:
        return [judgement for judgement in self.score.judgements.values() if _part_of(judgement) == part]

    @property
    def judgements(self) -> list[Judgement]:
        """Part by part."""
        return [judgement for part in PARTS for judgement in self.members(part)]

    @cached_property
    def exhibits(self) -> list[exhibits.Exhibit]:
        return exhibits.load(self.study) if self.has_results else []

    def firmness_text(self, judgement: Judgement) -> str:
        text = firmness_text(self.firmness.get(judgement.name))
        return text.replace(" ", "\N{NO-BREAK SPACE}")
