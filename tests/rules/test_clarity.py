"""Which verdicts are clear, through the rules as users write them."""

import pytest

from pytest_prereg.scoring.view import view_of

# The gap's interval is about -0.11 to 0.13, a's mean 0.50 to 0.60, and the arm None has one seed.
FIGURES = """\
from pytest_prereg import stats
a, b = runs.mean('score', 'a'), runs.mean('score', 'b')
gap = runs.compare('score', 'a', 'b', paired=False)
p = stats.welch(runs, 'score', 'a', 'b', alternative='less').p
"""
DECISION = "kind: decision, options: [a, b]"


def entry(bench, body, **parts):
    return view_of(bench.judge(FIGURES + body, **parts)).entry("H1")


@pytest.mark.parametrize(
    ("claim", "verdict"),
    [
        ("a > 0.1", "pass"),
        ("a > 0.54", "weak pass"),
        ("a > 0.1 and a.value > 0.54", "weak pass"),
        ("a.above(0.1)", "pass"),
        ("a.within(0.2, of=0.5)", "pass"),
        ("a.within(0.06, of=0.5)", "weak pass"),
        ("a.within(0.05, of=b)", "weak pass"),
        ("a.within(0.5, of=b)", "pass"),
        ("a > b", "weak pass"),
        ("a > b - 0.5", "pass"),
        ("figure('mine', 0.54) < a", "weak pass"),
        ("a != 0.54", "weak pass"),
        ("gap.within_band()", "weak pass"),
        ("gap.within(100 * gap.band)", "weak pass"),
        ("gap <= gap.band", "weak pass"),
        ("gap.band >= gap", "weak pass"),
        ("a > a.band", "pass"),
        ("not gap.below(0)", "weak pass"),
        ("not gap.below(-9)", "pass"),
        ("not abs(gap).above(0)", "weak pass"),
        ("p > 0.05", "weak pass"),
        ("not p.named('p') < 0.05", "weak pass"),
        ("p * 2 > 0.05", "weak pass"),
        ("stats.one_sample(runs, 'score', 'a', null=0, alternative='greater').p < 0.05", "pass"),
        ("gap.interval().high > 0", "weak pass"),
        ("not gap.interval().low > 0", "weak pass"),
        ("gap.interval().low > -9", "pass"),
        ("gap.interval().high > -9", "pass"),
        ("runs.mean('score', 'None') > 0", "weak pass"),
        ("figure('best', runs.values('score', 'a').max()) > 0.5", "pass"),
        # Only a comparison that the pass rests on can weaken it.
        ("gap.above(0) or a.above(0.1)", "pass"),
        ("any([gap > 0, a > 0.1])", "pass"),
        ("any([gap > 0, a > 0.54])", "weak pass"),
        ("gap > 0 or not a > 0.54", "weak pass"),
        ("all([a > 0.1, gap > 0])", "weak pass"),
        ("sum(x.below(0.52) for x in [a, b]) == 0", "weak pass"),
        ("found('low', [x.label for x in [a, b] if x.below(0.52)]) == 0", "weak pass"),
        ("found('low', [x.label for x in [a, b] if x.below(0.1)]) == 0", "pass"),
        ("min([a, b]) > 0.1", "pass"),
        ("a > 0.9", "fail"),
        ("a > 0.56", "fail (inconclusive)"),
        ("gap.above(0)", "fail (inconclusive)"),
        ("gap.above(9)", "fail"),
        ("gap.between(-0.01, 0.01)", "fail (inconclusive)"),
        ("gap.between(1, 2)", "fail"),
        ("a.within_band()", "fail"),
        ("not a.above(0.1)", "fail"),
        ("p < 0.05", "fail (inconclusive)"),
        ("runs.mean('score', 'None') > 9", "fail (inconclusive)"),
        ("gap.above(0) and a.above(0.9)", "fail"),
        ("gap.above(0) or a.above(0.9)", "fail (inconclusive)"),
        ("figure('best', runs.values('score', 'a').max()) > 9", "fail (inconclusive)"),
        ("a > 0.1 and figure('best', runs.values('score', 'a').max()) > 9", "fail (inconclusive)"),
        ("all([a > 0.9, figure('best', runs.values('score', 'a').max()) > 9])", "fail"),
        ("found('high', [x.label for x in [a, b] if x.above(0.1)]) == 0", "fail"),
    ],
)
def test_a_verdict_is_clear_only_if_its_intervals_bear_it_out(bench, claim, verdict):
    assert str(entry(bench, f"assert {claim}").verdict) == verdict


@pytest.mark.parametrize(
    ("choice", "expected", "missed", "clear"),
    [
        ("'a' if a > 0.1 else 'b'", "a", False, True),
        ("'a' if gap > 0 else 'b'", "a", False, False),
        ("'b' if gap.below(0) else 'a'", "a", False, False),
        ("max({'a': a, 'b': b}.items(), key=lambda pair: pair[1])[0]", "a", False, False),
        ("max({'a': a, 'b': b - 1}.items(), key=lambda pair: pair[1])[0]", "a", False, True),
        ("'a' if a > 0.1 else 'b'", "b", True, True),
        ("'a' if gap > 0 else 'b'", "b", True, False),
    ],
)
def test_a_decision_is_as_clear_as_what_it_went_by(bench, choice, expected, missed, clear):
    verdict = entry(bench, f"assert decide({choice}, because='so') == {expected!r}", entry=DECISION).verdict
    assert (verdict.decision, verdict.missed, verdict.clear) == ("a", missed, clear)


def test_a_selection_is_neither_clear_nor_weak(bench):
    assert entry(bench, "decide('a' if gap > 0 else 'b', because='so')", entry=DECISION).verdict.clear is None


@pytest.mark.parametrize(
    ("body", "bound"),
    [
        ("assert all([a > 0.1, a > 0.4, a > 0.2])", 0.4),
        ("assert all([a > 0.1, a > 0.54])", 0.54),
        ("assert all([a > 0.1, a > 0.56, a > 0.9])", 0.9),
        ("note('close', b > 0.539)\nassert a > 0.52", 0.52),
        ("note('close', b > 0.539)\nassert a > 0.1", 0.1),
    ],
)
def test_the_row_has_the_comparison_that_makes_the_verdict_what_it_is(bench, body, bound):
    assert entry(bench, body).deciding.bound == bound


@pytest.mark.parametrize("label", ["seed band", "low end of the 95% interval of x", "p (Welch) of x"])
@pytest.mark.parametrize(
    "claim",
    [
        "NAMED(a) > 0.54",
        "a > NAMED(figure('mine', 0.54))",
        "a > NAMED(figure('mine', 0.1))",
        "gap.within(NAMED(gap.band))",
        "a > NAMED(a.band)",
        "NAMED(p) > 0.05",
        "a.interval().low > NAMED((b - 1).interval().high)",
        "NAMED(gap).above(9)",
    ],
)
def test_renaming_a_figure_changes_no_decision(bench, claim, label):
    def decided(name):
        found = entry(bench, f"NAMED = {name}\nassert {claim}")
        return found.verdict, found.standing, found.deciding.value, found.deciding.against_band, found.caveats

    assert decided(f"lambda one: one.named({label!r})") == decided("lambda one: one")
