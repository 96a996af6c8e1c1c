"""The terms that a reader meets in the findings, explained after the verdicts."""

from collections.abc import Iterable, Iterator

from ..resampling.firmness import FIRM
from ..scoring import standing
from ..scoring.soundness import LIMIT
from .blocks import Badge, Block, Bullets, Strong, Text
from .subject import Subject

_LABELS = {
    "added after results": "the entry was written when its results could already be known",
    "changed after results": "the entry, or something that it rests on, was amended after runs began",
    standing.SPENT: "a decision or a search had chosen among runs of the same code on the entry's units",
    standing.RERUN: "finished runs were made again, and the first ones do not give this outcome",
    standing.MIXED_CODE: "the entry's runs were not all made by the same code",
    standing.TOO_MANY_EXCLUDED: "the exclusion rules took more of an arm than the plan allows",
    standing.MISSING_ROWS: "some rows have no value, and at their worst they would undo the pass",
    standing.DECISION_CHANGED: "an arm took its settings from a decision that no longer comes out the same",
    standing.LATER_RUNS_DISAGREE: "runs that were made beyond the entry's look give another outcome",
    standing.OUTSIDE: "the entry's rules read something that the freeze does not hold",
    "selection": "a decision chose an option and expected none, so it confirms nothing",
    "settled": (
        "the entry stopped at a planned look, since the seeds that were missing would hardly have changed "
        "its "
        "verdict. Its figures and intervals are not adjusted for that"
    ),
}
_TERMS: list[Text] = [
    (
        Strong("Verdict."),
        " An entry of the plan makes a claim, and its criteria test that on the runs. It is a pass if all "
        "are met, partial if some are, and a fail if none is. A decision picks one of its options.",
    ),
    (
        Strong("Weak, inconclusive."),
        " A pass is clear (✓) if it holds of the whole intervals that it rests on, and weak (○) otherwise. "
        "A miss is inconclusive unless some interval lies wholly on the wrong side.",
    ),
    (
        Strong("Standing."),
        " Only a confirmatory entry, or its replication, was frozen before its results could be known. Its "
        "clear pass is ",
        Badge("green", "good"),
        ", unless a replication missed. A weak, exploratory or post hoc pass is ",
        Badge("uncoloured"),
        " and confirms nothing. A miss is ",
        Badge("red", "bad"),
        ".",
    ),
    (
        Strong("False pass."),
        " How often the entry's rule gives a clear pass in simulated experiments where its claim is just "
        f"false. Where that is over {LIMIT} beyond doubt, its pass is weak.",
    ),
    (
        Strong("Firmness."),
        " The share of experiments, simulated from these runs, that come out the same. A verdict is firm at "
        f"{FIRM} or more, and fragile below that.",
    ),
    (
        Strong("Estimate."),
        " The figure that says most about the verdict. Its interval has the true values that the runs allow, "
        "at 95% confidence, over n seeds or whatever else the claim is about.",
    ),
]
_BAND: Text = (
    Strong("Seed band."),
    " Two standard errors of a mean, or of a difference of means: about how far other seeds would move it.",
)
_PLOTS: Text = (
    Strong("Plots."),
    " A dashed line is the bound, and a comparison holds on its shaded side. The figure is a diamond if it "
    "holds and a cross if not, with its interval to either side. A ring is one unit, such as a seed, and an "
    "upright stroke is its arm's mean. A unit that lies far from the others is named.",
)


def terms(subjects: Iterable[Subject]) -> Iterator[Block]:
    """The terms of every report, and those labels of a verdict or a standing that this one uses."""
    used, has_band = set(), False
    for score in (score for subject in subjects for score in subject.scores):
        for judgement in score.judgements.values():
            used.update(judgement.standing.labels)
            checks = (check for result in judgement.outcome.results for check in result.trace.checks)
            has_band = has_band or any(check.against_band for check in checks)
            if judgement.selects:
                used.add("selection")
            if judgement.settled_at:
                used.add("settled")
    labels = [("“", Strong(label), f"” means that {_LABELS[label]}.") for label in _LABELS if label in used]
    yield Bullets([*_TERMS, *[_BAND] * has_band, _PLOTS, *labels], "aside")
