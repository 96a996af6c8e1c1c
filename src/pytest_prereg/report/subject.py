"""One study as its report finds it: checked, and scored on each of its run sets."""

from collections.abc import Sequence
from functools import cached_property

from ..plan.schema import CONFIRMATORY
from ..project import trust
from ..project.study import Study
from ..resampling import firmness_of
from ..rules.arrays import Query
from ..rules.rulebook import Criterion
from ..scoring.verdicts import Judgement, Score, further_scores, score
from ..scoring.view import SetView, view_of
from ..storage.snapshot import Snapshot
from . import exhibits
from .shown import Show

PARTS = {
    "confirmatory": "Hypotheses and decisions, with the rules that were fixed before these runs were made.",
    "selection": "These decisions choose an option and expect none, so they confirm nothing.",
    "changed": "These confirm nothing, for the reason that each one's standing gives.",
    "exploratory": "These have rules too, and never count as confirmation.",
    "post-hoc": "These were thought of after results were seen, and never count as confirmation.",
}
"""The parts that a report keeps apart, each with its opening line."""


def _part_of(judgement: Judgement) -> str:
    if not judgement.entry.confirms:
        return judgement.entry.kind
    if judgement.standing.labels:
        return "changed"
    return "selection" if judgement.selects else "confirmatory"


class Subject:
    """`score` is the set that the report shows in full, and `others` are those that it shows in brief.

    The caller has found that the study has no faults.
    """

    def __init__(self, study: Study, run_set: str | None = None, shows: Sequence[Show] = ()) -> None:
        self.study, self.plan, self._shows = study, study.plan, shows
        self.score = score(study, run_set, faults=[])
        self.run_set = self.score.run_set
        trust.require("score", self.score.faults)
        checked = {other.run_set.name: other for other in further_scores(self.score)}
        trust.require("score", (fault for other in checked.values() for fault in other.faults))
        self.others: list[Score] = [
            checked.get(name) or score(study, name, faults=[])
            for name, other in study.sets.items()
            if name not in self.score.covers and (other.attempts or name in checked)
        ]

    @cached_property
    def view(self) -> SetView:
        """A verdict that is not on record has the firmness that a record would give it."""
        unrecorded = [name for name, judgement in self.score.judgements.items() if not judgement.recorded]
        return view_of(self.score, self.others, firmness_of(self.score, unrecorded) if unrecorded else {})

    @cached_property
    def views(self) -> list[SetView]:
        return [self.view, *map(view_of, self.others)]

    @cached_property
    def queries(self) -> dict[str, dict[Criterion, list[Query]]]:
        """By entry with a verdict, what each of its criteria reads."""
        return {
            name: {
                result.criterion: list(dict.fromkeys(result.trace.averaged))
                for result in judgement.outcome.results
            }
            for name, judgement in self.score.judgements.items()
            if judgement.outcome.reached
        }

    @property
    def scores(self) -> list[Score]:
        return [self.score, *self.others]

    @property
    def confirmatory(self) -> Score:
        """The score of the confirmatory set. Until that set has runs, the one shown in full stands in."""
        return next((one for one in self.scores if one.run_set.name == CONFIRMATORY), self.score)

    @property
    def has_results(self) -> bool:
        """Whether there is more to report than the registration."""
        registered = (other.run_set for other in self.others if other.run_set.registered)
        return any(run_set.attempts for run_set in (self.run_set, *registered))

    @property
    def title(self) -> str:
        return self.plan.title or self.study.name

    @property
    def snapshot(self) -> Snapshot:
        """The ledger's copy, with the comments that the rules had then.

        For a draft, the files as they are.
        """
        current = self.study.ledger.current
        return current.snapshot if current else self.study.snapshot

    def members(self, part: str) -> list[Judgement]:
        return [judgement for judgement in self.score.judgements.values() if _part_of(judgement) == part]

    def part_title(self, part: str) -> str:
        if part != "confirmatory":
            return {
                "selection": "Selections",
                "changed": "Entries that no longer confirm",
                "exploratory": "Exploratory entries",
                "post-hoc": "Post hoc entries",
            }[part]
        if self.study.frozen and self.run_set.standing == CONFIRMATORY:
            return "Confirmatory entries"
        return "Hypotheses and decisions"

    @property
    def judgements(self) -> list[Judgement]:
        """The entries, part by part."""
        return [judgement for part in PARTS for judgement in self.members(part)]

    @cached_property
    def exhibits(self) -> list[exhibits.Drawn]:
        return exhibits.draw_all(self.view, self._shows) if self.has_results else []
