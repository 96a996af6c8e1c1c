"""One study as its report finds it: checked, and scored on each of its run sets."""

from functools import cached_property

from ..display.verdict_table import firmness_text
from ..project.study import Study, refuse_on
from ..resampling import firmness_of
from ..scoring.verdicts import Score, Verdict, other_sets, score
from . import exhibits

PARTS = {
    "confirmatory": "Hypotheses and decisions, with the rules that were fixed before these runs were made.",
    "changed": "These were added or changed once there were results, so they confirm nothing.",
    "exploratory": "These have rules too, and never count as confirmation.",
    "post-hoc": "These were thought of after results were seen, and never count as confirmation.",
}
"""The parts that a report keeps apart, each with its opening line."""


def _part_of(verdict: Verdict) -> str:
    if not verdict.entry.confirms:
        return verdict.entry.kind
    return "changed" if verdict.hindsight else "confirmatory"


class Subject:
    def __init__(self, study: Study, run_set: str | None = None) -> None:
        self.study, self.plan = study, study.plan
        self.score = score(study, run_set)
        self.run_set = self.score.run_set
        refuse_on(self.score.all_faults)
        self.others: list[Score] = [
            score(study, name) for name, own in study.sets.items() if own.attempts and own is not self.run_set
        ]
        checked = other_sets(study, self.run_set)
        refuse_on(
            [fault for other in self.others if other.run_set.name in checked for fault in other.all_faults]
        )
        verdicts = self.score.verdicts.items()
        self.firmness = {name: verdict.firmness for name, verdict in verdicts if verdict.firmness}
        """What the ledger recorded. For a verdict that is not on record, what it would."""
        if rest := [name for name, v in verdicts if v.outcome.reached and name not in self.firmness]:
            self.firmness |= firmness_of(self.score, rest)

    @property
    def has_results(self) -> bool:
        """If not, the report of this study is its registration."""
        return bool(self.run_set.attempts) or any(other.run_set.registered for other in self.others)

    @property
    def title(self) -> str:
        return self.plan.title or self.study.name

    def members(self, part: str) -> list[Verdict]:
        return [verdict for verdict in self.score.verdicts.values() if _part_of(verdict) == part]

    @property
    def verdicts(self) -> list[Verdict]:
        """Part by part."""
        return [verdict for part in PARTS for verdict in self.members(part)]

    @cached_property
    def exhibits(self) -> list[exhibits.Exhibit]:
        return exhibits.load(self.study) if self.has_results else []

    def firmness_text(self, verdict: Verdict) -> str:
        text = firmness_text(self.firmness.get(verdict.name))
        return text.replace(" ", "\N{NO-BREAK SPACE}")
