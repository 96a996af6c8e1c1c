"""Rules that could pass for the wrong reason give no verdict."""

import pytest

MEAN = "runs.mean('score', 'a')"
SOUND = f"assert {MEAN} > params.bound"


def refused(score):
    assert score.status() == 10
    assert score.judgements["H1"].outcome.verdict == "untrusted"
    return " ".join(fault.text for fault in score.faults)


def test_the_sound_rule_passes(bench):
    assert bench.judge(SOUND).judgements["H1"].outcome.verdict == "pass"


@pytest.mark.parametrize(
    ("body", "says"),
    [
        ("pass", "compared nothing"),
        ("assert runs.values('score', 'a').mean() > 0", "compared nothing"),
        (f"assert all({MEAN} > x for x in [])", "compared nothing"),
        (f"{MEAN} > 1\n{SOUND}", "decides nothing"),
        (f"{MEAN}.within(0.1)\n{SOUND}", "decides nothing"),
        (f"{SOUND}, {MEAN} > 1", "only a message"),
        (f"assert np.all({MEAN} > x for x in [1])\n{SOUND}", "always true"),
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
        ({"head": "@pytest.mark.parametrize('x', 3)", "arguments": "runs, params, x"}, "literal values"),
        ({"head": "@pytest.mark.prereg('dmeo', 'H1')\ndef test_lost(runs): pass"}, "no such study"),
        ({"head": "from . import helpers"}, "cannot follow the relative import"),
        ({"head": "import sqlite3\nsqlite3.connect('prereg/helpers.py')"}, "opens prereg/helpers.py"),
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
        (f"assert {MEAN} > '5%'", "must be one number"),
        (f"assert {MEAN}.within_band", "not a comparison"),
        ("from pytest_prereg import stats\nassert stats.welch(runs, 'score', 'a', 'b') < 0.05", "TypeError"),
    ],
)
def test_a_typo_is_not_frozen_though_there_are_no_runs(bench, lab, second, says):
    bench.write(f"{SOUND}\n{second}")
    for path in ("hypotheses.yaml", "prereg/test_demo.py"):
        lab.write(path, (bench.lab.root / path).read_text())
    assert says in lab.prereg("freeze", "demo", status=10).text


@pytest.mark.parametrize(
    "body",
    [
        f"assert {MEAN} < params[runs.levels('split', 'a')[0]]",
        f"assert figure('root', {MEAN}.value ** 0.5) > 0",
        "assert figure('root', runs.compare('score', 'a', 'b').value ** 0.5) > 0",
        "for r in runs.rows('loss', 'a'):\n    for x in np.diff(r):\n        assert figure('rise', x) < 0",
    ],
)
def test_what_only_made_up_numbers_break_is_no_typo(bench, lab, body):
    bench.write(f"note('bound', params.bound)\n{body}")
    for path in ("hypotheses.yaml", "prereg/test_demo.py"):
        lab.write(path, (bench.lab.root / path).read_text())
    lab.prereg("freeze", "demo", status=0)


def test_a_pilot_overrules_the_made_up_numbers(bench):
    bench.write(f"assert {MEAN} > {{0.55: 0}}.get(round({MEAN}.value, 9))")
    assert bench.lab.score().judgements["H1"].outcome.verdict == "pending"


@pytest.mark.parametrize(
    ("head", "value"),
    [
        ("KEPT = {}", f"KEPT.setdefault('a', {MEAN}.value)"),
        ("RANDOM = np.random.default_rng(0)", f"{MEAN}.value + RANDOM.normal()"),
        ("", f"{MEAN}.value + np.random.default_rng().normal()"),
        ("", "runs.rows('loss', 'a')[0][0] + np.random.default_rng().normal()"),
    ],
    ids=["a memo", "a shared generator", "no seed", "no seed, on rows"],
)
def test_a_rule_that_is_not_a_pure_function(bench, head, value):
    assert "called again" in refused(bench.judge(f"assert figure('x', {value}) < 9999", head=head))


def test_a_miss_in_another_thread_is_a_miss(bench):
    head = "from concurrent.futures import ThreadPoolExecutor\ndef check(x):\n    assert x > 1"
    score = bench.judge(f"{SOUND}\nlist(ThreadPoolExecutor().map(check, [{MEAN}]))", head=head)
    assert score.judgements["H1"].outcome.verdict == "fail"


def test_a_rule_that_errs_on_a_full_size_pilot_is_not_frozen(lab):
    lab.append("hypotheses.yaml", "    sets: {pilot: {standing: retrospective, seeds: [7, 8]}}\n")
    lab.fill("pilot")
    lab.edit("prereg/helpers.py", "    return", "    [0][min(runs.units('new')) - 1]\n    return")
    assert "IndexError" in lab.prereg("freeze", "demo", status=10).text


def test_rules_that_pytest_would_not_find_are_refused(lab):
    lab.write(
        "analysis/test_more.py", "import pytest\n@pytest.mark.prereg('demo', 'H2')\ndef test_more(): ..."
    )
    lab.edit("hypotheses.yaml", "prereg/helpers.py", "prereg/helpers.py, analysis/test_more.py")
    assert "would not find the rules in analysis/test_more.py" in lab.prereg("freeze", "demo", status=10).text


def test_a_frozen_script_is_not_run_and_data_is_found_from_any_folder(lab):
    lab.write("train.py", "raise SystemExit('it ran')")
    lab.write("weight.txt", "1")
    lab.edit("hypotheses.yaml", "prereg/helpers.py", "prereg/helpers.py, train.py, weight.txt")
    lab.edit("prereg/helpers.py", "return", "return float(Path('weight.txt').read_text()) *")
    lab.append("prereg/helpers.py", "from pathlib import Path\n")
    lab.prereg("freeze", "demo", status=0)
    lab.fill()
    assert lab.score().status(strict=True) == 0  # this process is in another folder


def test_every_module_to_freeze_is_named_at_once(lab):
    lab.write("src/mine/__init__.py", "from . import model")
    lab.write("src/mine/model.py", "")
    lab.append("prereg/helpers.py", "import mine\n")
    assert (
        "Add to `frozen`: src/mine/__init__.py, src/mine/model.py"
        in lab.prereg("freeze", "demo", status=10).text
    )
