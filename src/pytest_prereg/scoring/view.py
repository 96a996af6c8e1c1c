"""All that a reader must know of each entry. Every output lays this out, and picks nothing of its own."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from ..errors import count
from ..plan.schema import REPLICATION
from ..project import disclosures, timestamps, witness
from ..rules.clarity import doubt, is_own, turns_on
from ..rules.data import Data
from ..rules.outcome import NOT_REPLICATED, NOT_SCORED, PENDING, Outcome, outcome_on
from ..rules.trace import Check
from ..storage.runsets import RunSet
from .gate import Tried
from .hindsight import WITHDRAWN, Hindsight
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
    """One candidate of a gate, as it first came out. Its judgements have verdicts, and no standing."""

    tried: Tried
    judgements: dict[str, Judgement]

    @property
    def in_brief(self) -> str:
        which = f"a rerun of {self.tried.rerun_of}" if self.tried.rerun_of else f"try {self.tried.number}"
        verdicts = "; ".join(f"{name} {one.verdict}" for name, one in self.judgements.items())
        return f"{which}: {verdicts or 'its runs are not in the project'}"

    def __str__(self) -> str:
        candidate = self.tried.candidate
        return f"the candidate {candidate.name} ({candidate.settings_text}), {self.in_brief}"


@dataclass(frozen=True)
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
    def n(self) -> str:
        """The units behind the deciding figure. For a number of the rule's own, those of the arms read."""
        if self.deciding is None or self.judgement is None:
            return ""
        if estimate := self.deciding.estimate:
            return estimate.sizes
        [trace] = (
            one.trace for one in self.judgement.outcome.results if self.deciding in one.trace.comparisons
        )
        sizes = sorted({len(self.judgement.data.units(arm)) for arm in trace.arms})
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
        if self.verdict.missed or self.verdict.untrusted or self.judgement is None:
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
    candidates: list[CandidateView] = field(default_factory=list)
    """All those of a gate, oldest first."""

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


def _which_try(score: Score, entry: str) -> Try | None:
    ours = score.study.candidates.get(score.run_set.name)
    if not (this := next((one for one in score.tried if one.candidate is ours), None)):
        return None
    others = [one for one in score.tried if one.number != this.number]
    outcomes = [(one.number, one.outcomes[entry]) for one in others if entry in one.outcomes]
    missed = {number for number, outcome in outcomes if outcome.missed}
    unscored = {one.number for one in others} - {number for number, outcome in outcomes if outcome.reached}
    return Try(this.number, max(one.number for one in score.tried), len(missed), len(unscored), this.rerun_of)


def _candidate_view(score: Score, tried: Tried) -> CandidateView:
    ledger, judgements = score.study.ledger, {}
    for name, outcome in tried.outcomes.items():
        assert tried.data
        entry = tried.data.plan.hypotheses[name]
        judgements[name] = Judgement(name, entry, outcome, tried.data, tried.rules)
        judgements[name].soundness = soundness_of(ledger, name, ledger.version(tried.candidate.version))
    return CandidateView(tried, judgements)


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


def _caveats(score: Score, judgement: Judgement) -> Iterator[str]:
    outcome = judgement.outcome
    if which_try := _which_try(score, judgement.name):
        yield f"this is {which_try}"
    if old := judgement.contested:
        today = outcome if outcome.reached else f"no verdict ({outcome.reason})"
        yield f"release {old.release} recorded this verdict, and today's methods give: {today}"
    elif (
        outcome.reason
        and not outcome.reached
        and outcome.verdict not in (PENDING, NOT_SCORED, NOT_REPLICATED)
    ):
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


def _entry_view(
    score: Score, judgement: Judgement, replications: list[EntryView], firmness: Mapping[str, Any] | None
) -> EntryView:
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
        firmness=judgement.firmness or firmness,
        false_pass=judgement.soundness.rate,
        replications=tuple(replications),
        own_caveats=tuple(_caveats(score, judgement)),
        which_try=_which_try(score, judgement.name),
        judgement=judgement,
    )


def _withdrawn_view(score: Score, name: str, gone: Hindsight) -> EntryView:
    entry = gone.version.snapshot.plan.hypotheses[name]
    caveats = (f"under its rule: {gone.original_text}",)
    return EntryView(
        name, score.run_set.name, entry.kind, entry.claim, Verdict(WITHDRAWN), gone.label, own_caveats=caveats
    )


def _in_brief(view: SetView) -> Iterator[str]:
    run_set = view.score.run_set
    yield f"the {run_set.standing} set {run_set.name}: {view.in_brief}"
    if run_set.registered:
        for entry in view.entries:
            yield from (f"{entry.name} on {run_set.name}: {caveat}" for caveat in entry.caveats)
        yield from view.notes


def view_of(
    score: Score, others: Iterable[Score] = (), firmness: Mapping[str, Mapping[str, Any]] | None = None
) -> SetView:
    """`others` are the study's other sets. `firmness` is by entry, for those that have none on record."""
    replications: dict[str, list[EntryView]] = {name: [] for name in score.judgements}
    notes = [*score.exclusions, *score.withdrawn_set_notes]
    candidates = [_candidate_view(score, tried) for tried in score.tried]
    notes += (
        str(one)
        for one in candidates
        if one.tried.candidate is not score.study.candidates[score.run_set.name]
    )
    for other in (other for other in others if other is not score):
        if other.run_set.standing == REPLICATION:
            notes += other.exclusions
            for entry in view_of(other).entries:
                replications.setdefault(entry.name, []).append(entry)
        elif other.run_set.registered or any(one.recorded for one in other.judgements.values()):
            notes += _in_brief(view_of(other))
    entries = [
        _entry_view(score, judgement, replications[name], (firmness or {}).get(name))
        for name, judgement in score.judgements.items()
    ]
    passes = (one.judgement for one in entries if one.false_pass_text)
    if score.study.frozen and any(one and not one.soundness.measured for one in passes):
        notes.append(f"false passes are not measured yet: run `{score.record_command}`.")
    for name, gone in score.withdrawn.items():
        entry = _withdrawn_view(score, name, gone)
        entries.append(replace(entry, replications=tuple(replications.get(name, ()))))
    return SetView(score, entries, notes, candidates)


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
