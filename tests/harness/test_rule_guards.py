"""Rules that could pass for the wrong reason give no verdict."""

import pytest

MEAN = "runs.mean('score', 'a')"
SOUND = f"assert {MEAN} > params.bound"


def refused(score):
    assert score.status() == 10
    assert score.verdicts["H1"].outcome.verdict == "untrusted"
    return " ".join(score.all_faults)


def test_the_sound_rule_passes(bench):
    assert bench.judge(SOUND).verdicts["H1"].outcome.verdict == "pass"


@pytest.mark.parametrize(
    ("body", "says"),
    [
        ("pass", "compared nothing"),
        ("assert runs.values('score', 'a').mean() > 0", "compared nothing"),
        (f"assert all({MEAN} > x for x in [])", "compared nothing"),
        (f"{MEAN} > 1", "ran no assert"),
        (f"if {MEAN} > 1:\n    assert {MEAN} > 2", "ran no assert"),
        ("assert figure('a constant', 1) > 0", "read no run"),
        (f"return {MEAN} > 1", "returns a value"),
        (f"assert ({MEAN} > 1, 'why')", "cannot fail"),
        (f"checks = [{MEAN} > 1]\nassert checks", "not a comparison"),
        (f"assert {MEAN}", "not true or false"),
        (f"assert {MEAN}.within_band", "not a comparison"),
        (f"assert not {MEAN} > float('nan')", "is NaN"),
        (f"assert not figure('x', {MEAN}.value * np.nan) > 0", "is NaN"),
        ("assert not runs.compare('entropy', 'a', 'b') > 0", "is NaN"),
        (f"assert {MEAN} / 0 > 0", "divides by zero"),
        (f"assert {MEAN} > '0.1'", "must be one number"),
        ("assert runs.compare('score', 'a', 'a').within_band()", "against itself"),
        ("assert runs.where(split='tset').mean('loss', 'a') > 0", "Did you mean 'test'?"),
        ("assert runs.where(step=[1, 500]).mean('loss', 'a') > 0", "no row"),
        ("assert runs.where(step=1).where(step=2).mean('loss', 'a') > 0", "no row"),
        ("assert runs.where(step=[]).mean('loss', 'a') > 0", "one at least"),
        ("assert runs.where(step=1).mean('score', 'a') > 0", "no key column 'step'"),
        (f"try:\n    runs.mean('scroe', 'a')\nexcept Exception:\n    pass\n{SOUND}", "Did you mean 'score'?"),
        (f"{SOUND}\n1 / 0", "test_demo.py:8: the rule raised ZeroDivisionError"),
        (f"{SOUND}\npytest.skip()", "raised Skipped"),
        (f"{SOUND}\npytest.xfail()", "raised XFailed"),
        (f"{SOUND}\nraise SystemExit(0)", "raised SystemExit"),
        (f"params.bound = 0\n{SOUND}", "read-only"),
        (f"{SOUND}\ndecide('a', because='')", "only an entry of kind `decision`"),
    ],
)
def test_an_unsound_rule(bench, body, says):
    assert says in refused(bench.judge(body))


@pytest.mark.parametrize(
    ("parts", "says"),
    [
        ({"head": "@pytest.mark.skip"}, "cannot be marked skip"),
        ({"head": "pytestmark = pytest.mark.xfail"}, "cannot be marked xfail"),
        ({"arguments": "runs, params, tmp_path"}, "it takes tmp_path"),
        ({"head": "@pytest.mark.parametrize('x', [])", "arguments": "runs, params, x"}, "literal values"),
        ({"head": "def test_it(runs): pass"}, "defined twice"),
        ({"head": "def test_forgotten(runs): pass"}, "would count for nothing"),
        ({"head": "import importlib"}, "plain imports"),
        ({"head": "from prereg.helpers import gain"}, "prereg/helpers.py, which is not frozen"),
        ({"head": "import helpers"}, "prereg/helpers.py, which is not frozen"),
        ({"head": "def later():\n    import experiments.demo"}, "experiments/demo.py, which is not frozen"),
        ({"head": "open(__file__.replace('test_demo', 'helpers')).close()"}, "opens prereg/helpers.py"),
        ({"entry": "kind: decision, options: [a, b]"}, "must take one option"),
    ],
)
def test_an_unsound_setting(bench, parts, says):
    assert says in refused(bench.judge(SOUND, **parts))


@pytest.mark.parametrize(
    ("second", "says"),
    [
        (f"assert {MEAN} > params.bond", "Did you mean 'bound'?"),
        ("assert runs.mean('score', 'A') > 0", "Did you mean 'a'?"),
        ("assert runs.table('curves').mean('loss', 'a') > 0", "Did you mean 'curve'?"),
        ("assert runs.where(steps=1).mean('loss', 'a') > 0", "Did you mean 'step'?"),
        (f"assert {MEAN} > bound", "NameError"),
    ],
)
def test_a_typo_is_not_frozen_though_there_are_no_runs(bench, lab, second, says):
    bench.write(f"{SOUND}\n{second}")
    for path in ("hypotheses.yaml", "prereg/test_demo.py"):
        lab.write(path, (bench.lab.root / path).read_text())
    assert says in lab.prereg("freeze", "demo", status=10).text


def test_what_only_made_up_numbers_break_is_no_typo(bench):
    bench.write(
        f"import math\nassert figure('x', math.log({MEAN}.value)) < params[runs.levels('split', 'a')[0]]"
    )
    assert bench.lab.score().verdicts["H1"].outcome.verdict == "pending"
