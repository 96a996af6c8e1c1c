"""One study as its report and its export find it: checked, and scored on each of its run sets."""

from collections.abc import Sequence
from functools import cached_property

from ..plan.schema import CONFIRMATORY
from ..project import trust
from ..project.study import Study
from ..resampling import firmness_of
from ..scoring.verdicts import Score, further_scores, score
from ..scoring.view import SetView, view_of
from ..storage.snapshot import Snapshot
from . import exhibits
from .blocks import Link
from .shown import Show


class Subject:
    """`score` is the set that is shown in full, and `others` are those that are shown in brief."""

    def __init__(self, study: Study, run_set: str | None = None, shows: Sequence[Show] = ()) -> None:
        self.study, self.plan, self._shows = study, study.plan, shows
        self.score = score(study, run_set)
        checked = {other.run_set.name: other for other in further_scores(self.score)}
        trust.require("score", (fault for one in (self.score, *checked.values()) for fault in one.faults))
        self.others: list[Score] = [
            checked.get(name) or score(study, name, faults=[])
            for name, other in study.sets.items()
            if name not in self.score.covers and (other.attempts or name in checked)
        ]
        self.scores = [self.score, *self.others]

    @cached_property
    def view(self) -> SetView:
        """A verdict that is not on record has the firmness that a record would give it."""
        unrecorded = [name for name, judgement in self.score.judgements.items() if not judgement.recorded]
        return view_of(self.score, self.others, firmness_of(self.score, unrecorded) if unrecorded else {})

    @property
    def confirmatory(self) -> Score:
        """The score of the confirmatory set. Until that set has runs, the one shown in full stands in."""
        return next((one for one in self.scores if one.run_set.name == CONFIRMATORY), self.score)

    @property
    def has_results(self) -> bool:
        """Whether there is more to report than the registration."""
        registered = (other.run_set for other in self.others if other.run_set.registered)
        return any(run_set.attempts for run_set in (self.score.run_set, *registered))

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

    @cached_property
    def exhibits(self) -> dict[Link, exhibits.Drawn]:
        shows = [show for show in self._shows if show.places(self.plan) and not self.plan.search]
        return exhibits.draw(self.view, shows) if self.has_results else {}
