"""All that a reader must know of each entry. Every output lays this out, and picks nothing of its own."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Literal, NamedTuple

from ..errors import PreregError, count
from ..plan.schema import REPLICATION
from ..project import disclosures, timestamps, witness
from ..project.candidates import Candidate, every_candidate, with_other_arms
from ..rules.clarity import doubt, is_own, turns_on
from ..rules.data import Data
from ..rules.outcome import INCOMPLETE, NO_VERDICT, NOT_REPLICATED, Outcome, outcome_on
from ..rules.trace import Check, Trace
from ..storage.runsets import RunSet
from .history import WITHDRAWN, PlanHistory, first_attempts
from .soundness import rate_text, soundness_of, warnings_of
from .verdicts import Judgement, Score, Verdict

Tone = Literal["good", "bad", "plain"]


class Try(NamedTuple):
    """Where a candidate stands among a gate's tries."""

    number: int
    of: int
    missed: int
    """How many of the other tries missed the entry."""
    unscored: int
    """How many of them gave it no verdict, as when their runs are incomplete or gone."""
    rerun_of: str | None

    def __str__(self) -> str:
        text = f"try {self.number} of {self.of}"
        if self.rerun_of:
            text = f"a rerun of {self.rerun_of}, which had the same inputs: {text}"
        if self.of > 1:
            text += f", and {self.missed} of the others missed"
        return f"{text} ({self.unscored} had no verdict)" if self.unscored else text


@dataclass(frozen=True)
class CandidateView:
    """One candidate of a gate, with the verdicts of its first runs under the rules that it began under.

    So neither a retraction nor an amendment takes a miss off the count.
    """

    candidate: Candidate
    number: int
    """Which try it is, from 1."""
    rerun_of: str | None
    """The first candidate that had the same inputs, if that is another. The two are one try."""
    judgements: dict[str, Judgement]
    """They have no standing. There are none if its runs are not in the project."""

    @property
    def in_brief(self) -> str:
        which = f"a rerun of {self.rerun_of}" if self.rerun_of else f"try {self.number}"
        verdicts = "; ".join(f"{name} {one.verdict}" for name, one in self.judgements.items())
        return f"{which}: {verdicts or 'its runs are not in the project'}"

    def __str__(self) -> str:
        return f"the candidate {self.candidate.name} ({self.candidate.settings_text}), {self.in_brief}"


@dataclass
class EntryView:
    """One entry on one set."""

    name: str
    run_set: str
    kind: str
    claim: str
    verdict: Verdict
    standing: str
    labels: tuple[str, ...] = ()
    """The part of the standing that keeps a prediction from confirming."""
    qualified: bool = True
    """Whether the standing is anything but plain confirmatory or replication."""
    confirms: bool = False
    recorded: bool = False
    deciding: Check | None = None
    """The comparison that says most about the verdict."""
    firmness: Mapping[str, Any] | None = None
    """As it is recorded, with `release` if an earlier one computed it."""
    false_pass: float | None = None
    """How often it would clearly pass if its claim were just false. None if that is not measured."""
    replications: tuple["EntryView", ...] = ()
    """The same entry on each replication."""
    own_caveats: tuple[str, ...] = ()
    which_try: Try | None = None
    judgement: Judgement | None = field(default=None, repr=False)
    """For the figures behind it. None for an entry that was withdrawn."""

    @property
    def caveats(self) -> list[str]:
        """What a reader needs in order to weigh the verdict and its replications."""
        others = (f"on {one.run_set}: {caveat}" for one in self.replications for caveat in one.own_caveats)
        return [*self.own_caveats, *others]

    @property
    def _deciding_trace(self) -> Trace:
        assert self.judgement
        traces = (result.trace for result in self.judgement.outcome.results)
        return next(trace for trace in traces if self.deciding in trace.comparisons)

    @property
    def between(self) -> tuple[float, float] | None:
        """Both bounds, if the deciding comparison is one of two that hold an interval between them."""
        if (check := self.deciding) is None:
            return None
        for low, high in pairwise(self._deciding_trace.comparisons):
            if check not in (low, high) or (low.op, high.op) != ("above", "below"):
                continue
            alike = low.figure is high.figure and low.level == high.level and low.asserted == high.asserted
            # A rule that passes on one of them alone joined them by `or`.
            if alike and low.bound < high.bound and (self.verdict.missed or (low.met and high.met)):
                return low.bound, high.bound
        return None

    @property
    def n(self) -> str:
        """The units behind the deciding figure. For a number of the rule's own, those of the arms read."""
        if self.deciding is None or self.judgement is None:
            return ""
        if estimate := self.deciding.estimate:
            return estimate.sizes
        sizes = sorted({len(self.judgement.data.units(arm)) for arm in self._deciding_trace.arms})
        return f"{sizes[0]}" if len(sizes) == 1 else f"{sizes[0]} to {sizes[-1]}"

    @property
    def false_pass_text(self) -> str:
        """A pass says so if it has no rate."""
        if self.false_pass is not None:
            return rate_text(self.false_pass)
        return "not measured" if self.verdict.clear is not None and not self.verdict.missed else ""

    @property
    def findings(self) -> list[str]:
        """Why a decision went as it did, and what the rules gave to `found`."""
        if self.judgement is None or not (outcome := self.judgement.outcome).reached:
            return []
        found = [f"{label}: {'; '.join(things) or 'none'}" for label, things in outcome.findings.items()]
        return [f"why: {outcome.reason}", *found] if outcome.reason else found

    @property
    def replicated(self) -> list["EntryView"]:
        """The replications that have the arms which it reads, or had them when there were results."""
        return [one for one in self.replications if one.verdict.word != NOT_REPLICATED or one.labels]

    @property
    def replications_text(self) -> str:
        if self.replications and not self.replicated:
            return NOT_REPLICATED
        # What the entry's own standing says already is not said again.
        return "; ".join(
            ", ".join([f"{one.run_set}: {one.verdict}", *(x for x in one.labels if x not in self.labels)])
            for one in self.replicated
        )

    @property
    def tone(self) -> Tone:
        """Good only for a confirmation that no replication has missed."""
        if self.verdict.missed or self.verdict.word == NO_VERDICT or self.judgement is None:
            return "bad"
        if self.confirms and not any(one.verdict.missed for one in self.replications):
            return "good"
        return "plain"

    def __str__(self) -> str:
        if self.judgement is None:
            return f"{self.name} {self.standing}"
        return f"{self.name} {self.verdict}" + (f", {self.standing}" if self.qualified else "")


@dataclass(frozen=True)
class SetView:
    """The entries of a study on one set, and what concerns them all."""

    score: Score
    entries: list[EntryView]
    notes: list[str]
    """Exclusions, withdrawn sets, and the verdicts of other sets than replications."""
    candidates: list[CandidateView]
    """All those of a gate, oldest first."""
    others: list["SetView"]
    """The study's other sets."""

    @property
    def heading(self) -> str:
        return heading(self.score)

    @property
    def notice(self) -> str | None:
        run_set = self.score.run_set
        if run_set.registered:
            return None
        return f"These are {run_set.standing} runs. They never count as confirmation."

    @property
    def disclosures(self) -> list[str]:
        """The notes, with the study's history and what git and timestamps show of its order."""
        study = self.score.study
        order = [witness.order(study), *timestamps.order(study)] if study.frozen else []
        return [*disclosures.of_study(study), *self.notes, *order]

    @property
    def earlier_history(self) -> list[str]:
        """In a long history: the disclosures of all amendments and records but the last."""
        events, notes = self.score.study.ledger.events, disclosures.of_ledger(self.score.study)
        earlier = [note for event, note in notes.items() if events[event].kind != "retract"][:-1]
        return earlier if len(earlier) > 2 else []

    @property
    def in_brief(self) -> str:
        chosen = (f"{one.arm} {one.option if one.best else 'not chosen'}" for one in self.score.selections)
        return "; ".join([*map(str, self.entries), *chosen])

    @property
    def chosen(self) -> list[str]:
        """A search has these lines in place of entries."""
        return [line for selection in self.score.selections for line in selection.lines()]

    def entry(self, name: str) -> EntryView:
        return next(entry for entry in self.entries if entry.name == name)


def heading(score: Score) -> str:
    study, run_set = score.study, score.run_set
    state = f"frozen on {study.ledger.versions[0].date}" if study.frozen else "a draft, not frozen"
    runs = f"{len(run_set.runs)} of {count(len(run_set.planned), 'run')}"
    if candidate := study.candidates.get(run_set.name):
        return f"{study.name} ({state}): the candidate {candidate.name} ({candidate.settings_text}), {runs}"
    return f"{study.name} ({state}): the set {run_set.name}, {runs}"


def _candidates(history: PlanHistory) -> Iterator[CandidateView]:
    firsts: dict[str, Candidate] = {}
    for candidate in every_candidate(history.study):
        first = firsts.setdefault(candidate.identity, candidate)
        number, rerun_of = list(firsts).index(first.identity) + 1, None if first is candidate else first.name
        yield CandidateView(candidate, number, rerun_of, dict(_first_verdicts(history, candidate)))


def _first_verdicts(history: PlanHistory, candidate: Candidate) -> Iterator[tuple[str, Judgement]]:
    study, version = history.study, history.ledger.version(candidate.version)
    if not version or study.candidates.get(candidate.name) is not candidate:
        return
    try:
        rules, plan = history.rules_of(version), history.plan_of(version)
    except PreregError:  # as when an earlier rule imports what is no longer installed
        rules, plan = study.rules, study.plan
    run_set = with_other_arms(study, candidate.name)
    data = Data(first_attempts(run_set, plan) or run_set, plan)
    for name, entry in plan.hypotheses.items():
        soundness = soundness_of(study.ledger, name, version)
        yield name, Judgement(name, entry, outcome_on(rules, name, data), data, rules, soundness=soundness)


def _which_try(ours: CandidateView, every: list[CandidateView], entry: str) -> Try:
    others = [one for one in every if one.number != ours.number]
    outcomes = [(one.number, one.judgements[entry].outcome) for one in others if entry in one.judgements]
    missed = {number for number, outcome in outcomes if outcome.missed}
    unscored = {one.number for one in others} - {number for number, outcome in outcomes if outcome.reached}
    return Try(ours.number, max(one.number for one in every), len(missed), len(unscored), ours.rerun_of)


def _margin(check: Check) -> float:
    """How far a comparison is from going the other way, in widths of its interval if it has one."""
    estimate = check.estimate
    if estimate and estimate.ends and estimate.ends[1] > estimate.ends[0] and check.is_of_its_estimate:
        width = estimate.ends[1] - estimate.ends[0]
    else:
        width = max(abs(check.value), abs(check.bound))
    margin = check.gap / width if width else 0.0
    return margin if margin == margin else float("inf")


def _deciding(judgement: Judgement) -> Check | None:
    """Of the criteria that make the verdict what it is, the comparison that shows why.

    That is one that missed or is in doubt if the verdict is so. Of a pass it is the narrowest, and of a miss
    the widest.
    """
    outcome, clear = judgement.outcome, judgement.is_clear
    results = [result for result in outcome.results if result.state == "missed" or not outcome.missed]
    results = [result for result in results if judgement.clarity[result] == clear]
    checks = [check for result in results for check in result.trace.comparisons]
    if not clear and judgement.rules:
        turning = [check for result in results for check in turns_on(judgement.rules, result, judgement.data)]
        checks = turning or checks

    def rank(check: Check) -> tuple[bool | float, ...]:
        in_doubt = doubt(check) is not None
        if outcome.missed:
            return not check.asserted, check.met, is_own(check), in_doubt == clear, -_margin(check)
        return in_doubt == clear, not check.asserted, is_own(check), check.op == "==", _margin(check)

    # Of two alike, the later is more often the claim and the earlier a precondition.
    return min(reversed(checks), key=rank, default=None)


def _caveats(score: Score, judgement: Judgement, which_try: Try | None) -> Iterator[str]:
    outcome = judgement.outcome
    if which_try:
        yield f"this is {which_try}"
    if old := judgement.contested:
        today = outcome if outcome.reached else f"no verdict ({outcome.reason})"
        yield f"release {old.release} recorded this verdict, and today's methods give: {today}"
    elif outcome.reason and outcome.verdict in (INCOMPLETE, NO_VERDICT):
        yield f"no verdict: {outcome.reason}"
    if outcome.verdict != NOT_REPLICATED or judgement.standing.labels:
        yield from judgement.standing.remarks
    may_pass = not outcome.missed and (outcome.reached or score.run_set.standing != REPLICATION)
    if may_pass and (measured := judgement.soundness.measured):
        yield from warnings_of(measured)
    if judgement.records.superseded:
        yield f"recorded earlier as: {'; '.join(judgement.records.superseded)}"
    if score.needs_record(judgement):
        yield f"this miss is not recorded yet: run `{score.record_command}`"


def _entry_view(score: Score, judgement: Judgement, which_try: Try | None) -> EntryView:
    return EntryView(
        judgement.name,
        score.run_set.name,
        judgement.entry.kind,
        judgement.entry.claim,
        judgement.verdict,
        score.standing_text(judgement),
        labels=tuple(judgement.standing.labels),
        qualified=not score.was_predicted(judgement) or bool(judgement.standing.given),
        confirms=score.confirms(judgement),
        recorded=judgement.recorded,
        deciding=_deciding(judgement),
        firmness=judgement.firmness,
        false_pass=judgement.soundness.rate,
        own_caveats=tuple(_caveats(score, judgement, which_try)),
        which_try=which_try,
        judgement=judgement,
    )


def _notes_on(other: SetView) -> Iterator[str]:
    """What another set's view tells of this one. A replication's verdicts stand in the entries' rows."""
    score, name = other.score, other.score.run_set.name
    if score.run_set.standing == REPLICATION:
        yield from score.exclusions
    elif score.run_set.registered or any(one.recorded for one in other.entries):
        yield f"the {score.run_set.standing} set {name}: {other.in_brief}"
        if score.run_set.registered:
            yield from (f"{one.name} on {name}: {caveat}" for one in other.entries for caveat in one.caveats)
            yield from other.notes


def view_of(
    score: Score, others: Iterable[Score] = (), firmness: Mapping[str, Mapping[str, Any]] | None = None
) -> SetView:
    """`others` are the study's other sets. `firmness` is by entry, for those that have none on record."""
    study, set_name = score.study, score.run_set.name
    candidates = list(_candidates(score.history)) if score.history and score.is_candidate else []
    ours = next((one for one in candidates if one.candidate is study.candidates[set_name]), None)
    entries = [
        _entry_view(score, judgement, _which_try(ours, candidates, name) if ours else None)
        for name, judgement in score.judgements.items()
    ]
    for name, gone in score.withdrawn.items():
        was = gone.version.snapshot.plan.hypotheses[name]
        entries.append(EntryView(name, set_name, was.kind, was.claim, Verdict(WITHDRAWN), gone.label))
        entries[-1].own_caveats = (f"under its rule: {gone.original_text}",)
    views = [view_of(other) for other in others if other is not score]
    replicated = [one for view in views if view.score.run_set.standing == REPLICATION for one in view.entries]
    for entry in entries:
        entry.replications = tuple(one for one in replicated if one.name == entry.name)
        entry.firmness = entry.firmness or (firmness or {}).get(entry.name)
    notes = score.exclusions + score.withdrawn_set_notes
    notes += [str(one) for one in candidates if one is not ours]
    notes += [note for view in views for note in _notes_on(view)]
    passes = (one.judgement for one in entries if one.false_pass_text)
    if study.frozen and any(one and not one.soundness.measured for one in passes):
        notes.append(f"false passes are not measured yet: run `{score.record_command}`.")
    return SetView(score, entries, notes, candidates, views)


def pooled(score: Score, entry: EntryView) -> Outcome | None:
    """The entry's rules on its runs and its replications' together. Their figures are no verdict."""
    judgements = [one.judgement for one in (entry, *entry.replications) if one.judgement]
    judgements = [judgement for judgement in judgements if judgement.outcome.reached]
    if len(judgements) < 2 or not score.run_set.registered:
        return None
    first = judgements[0].data
    runs = [run for judgement in judgements for run in judgement.data.run_set.counted]
    together = RunSet(first.plan, first.run_set.name, first.run_set.folder, runs, ())
    arms = frozenset.intersection(*(judgement.outcome.arms for judgement in judgements))
    together.units = {
        arm: tuple(unit for judgement in judgements for unit in judgement.data.units(arm)) for arm in arms
    }
    outcome = outcome_on(score.rules, entry.name, Data(together))
    return outcome if outcome.reached else None
