"""What the table shows as deciding, and what a freeze objects to."""

import pytest
from scipy.stats import ttest_ind

from pytest_prereg.display.checks import consulted, criterion_lines, deciding

HEAD = "from pytest_prereg import stats\n"
MEANS = "a, b = runs.mean('score', 'a'), runs.mean('score', 'b')\n"


def result_of(bench, body):
    return bench.judge(MEANS + body, head=HEAD).judgements["H1"].outcome.results[0]


@pytest.mark.parametrize(
    ("body", "decide", "only_consulted"),
    [
        ("assert max([a, b]).value > 0.1", [0.1], []),
        ("assert max([a, b]) > 0.1", [0.1], []),
        ("assert stats.worst([a, b], best='highest').above(0.1)", [0.1], []),
        ("good = a > 0.1\nlarge = b > 0.2\nassert good", [0.1], [0.2]),
        ("held = [a > 0.1, not b < 0.2]\nassert all(held)", [0.1, 0.2], []),
        ("held = [a > 0.1, b > 0.2]\nheld.pop()\nassert all(held)", [], [0.1, 0.2]),
        ("good = a > 0.1\ngood = b > 0.2\nassert good", [], [0.1, 0.2]),
        ("assert (a > 0.1 if b > 0.2 else a > 0.3)", [0.1], [0.2]),
        ("assert all(x > 0.1 for x in [a] if b > 0.2)", [0.1], [0.2]),
        ("assert sum(x > 0.2 for x in [a, b]) >= 2", [2], [0.2, 0.2]),
        ("assert figure('n', int(a > 0.2)).within(3)", [3], [0.2]),
        ("assert all([a > 0.1, *[x > 0.2 for x in [a, b]]])", [0.1, 0.2, 0.2], []),
        ("assert a.between(0.1, 0.9)", [0.1, 0.9], []),
        ("def good():\n    return max(a, b) > 0.1\nassert good()", [0.1], []),
    ],
)
def test_only_what_decides_is_shown_as_deciding(bench, body, decide, only_consulted):
    result = result_of(bench, body)
    assert result.state == "met"
    assert [check.bound for check in deciding(result)] == decide
    assert [check.bound for check in consulted(result)] == only_consulted


def shown(result):
    return " ".join(" ".join(line.text for line in criterion_lines(result)).split())


def test_the_row_of_a_p_value_shows_its_estimate(bench):
    text = shown(result_of(bench, "assert stats.welch(runs, 'score', 'b', 'a', alternative='less').p < 0.9"))
    low, high = ttest_ind(
        [0.55, 0.48, 0.59], [0.50, 0.56, 0.59, 0.51, 0.59], equal_var=False
    ).confidence_interval()
    assert f"estimate -0.01 (95%: {low:.4g} to {high:.4g}) over 3 and 5 seeds" in text


def test_an_interval_that_is_not_asserted_is_refused(bench):
    bench.write(MEANS + "a.above(0.9)\nassert b > 0")
    assert "this comparison decides nothing" in bench.lab.prereg("freeze", "demo", status=10).text


WELCH = "stats.welch(runs, 'score', 'new', {})"
HOLM = (
    "adjusted = stats.holm(params, 'rivals', lambda arm: " + WELCH.format("arm, alternative='greater'") + ")"
)


def freeze(lab, params, body, cases=None):
    lab.edit("hypotheses.yaml", "{floor: 0.35}", params)
    lab.edit("prereg/test_demo.py", "import pytest\n", f"import pytest\n{HEAD}")
    if cases:
        mark = f"@pytest.mark.parametrize('rival', {cases})\n"
        lab.edit("prereg/test_demo.py", "def test_other_is_good(", f"{mark}def test_other_is_good(rival, ")
    lab.edit(
        "prereg/test_demo.py",
        'assert runs.mean("score", "other") > params.floor',
        body.replace("\n", "\n    "),
    )
    return lab.prereg("freeze", "demo")


@pytest.mark.parametrize(
    ("params", "body", "cases", "objection"),
    [
        ("{}", f"assert {WELCH.format(repr('base'))}.p < 0.05", None, "names no `alternative`"),
        ("{}", f"test = {WELCH.format(repr('base'))}\nassert test.p < 0.05", None, "names no `alternative`"),
        ("{}", f"assert {WELCH.format(repr('base'))}.interval().low > 0", None, None),
        ("{min_gain: 1}", "assert runs.mean('score', 'new') > 0", None, "never read the param min_gain"),
        ("{x: 1, y: 2}", "assert all(runs.mean('score', 'new') > x for x in params.values())", None, None),
        ("{x: 1}", "a = runs.mean('score', 'new')\nassert a > (params.x if a < -1 else 0)", None, None),
        ("{rivals: [base, other]}", f"{HOLM}\nassert adjusted[rival] < 0.05", ["base"], "leaves other out"),
        ("{rivals: [base, other]}", f"{HOLM}\nassert adjusted[rival] < 0.05", ["base", "other"], None),
        ("{rivals: [base, other]}", f"{HOLM}\nassert all([p < 0.05 for p in adjusted.values()])", None, None),
    ],
)
def test_a_freeze_refuses_a_rule_that_is_weaker_than_its_plan(lab, params, body, cases, objection):
    done = freeze(lab, params, body, cases)
    assert done.status == (10 if objection else 0), done.output
    assert (objection or "") in done.text
