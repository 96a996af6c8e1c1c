"""The plugin, through the real pytest."""

import json
import shutil

import pytest

RULES = "prereg/test_demo.py"
REPORT_MODULES = """
import sys

def pytest_unconfigure():
    print("LOADED", *sorted(sys.modules))
"""


def table(done):
    return done.output.partition("prereg verdicts")[2].partition("prereg status")[0]


def test_the_table_and_json_are_the_same_with_xdist_and_from_a_subfolder(frozen, tmp_path):
    frozen.fill(levels={"new": 0.55})
    plain = frozen.pytest()
    assert "partial" in table(plain)
    assert max(map(len, table(plain).splitlines())) <= 120
    for other in (
        # With no folder of its own, xdist would first clear away those of earlier test runs, which is slow.
        frozen.pytest("-p", "xdist.plugin", "-n", "2", f"--basetemp={tmp_path / 'workers'}"),
        frozen.pytest(cwd="experiments", target="../prereg"),
        frozen.pytest(cwd="prereg", target="."),
    ):
        assert (other.status, table(other), other.json) == (1, table(plain), plain.json)


def test_the_json_has_each_check(finished):
    study = finished.pytest().json["studies"]["demo"]
    assert (study["runs"], study["standing"]) == ("confirmatory", "confirmatory")
    criterion = study["hypotheses"]["H1"]["criteria"][0]
    assert (criterion["name"], criterion["met"]) == ("test_new_is_better", True)
    assert criterion["checks"][0].pop("estimate")["n"] == {"seed": [3]}
    band = 2 * 0.01 * (2 / 3) ** 0.5
    assert criterion["checks"] == [
        {"label": "score: new - base", "op": ">=", "bound": 0.1, "met": True}
        | {"value": pytest.approx(0.2), "band": pytest.approx(band)}
        | {"id": "score: new - base >= 0.1", "decides": True}
    ]


@pytest.mark.parametrize(
    ("target", "options"),
    [("prereg", ["-k", "not base_works"]), (f"{RULES}::test_new_is_better", ["--prereg-strict"])],
)
def test_a_deselected_criterion_leaves_its_entry_not_scored(finished, target, options):
    done = finished.pytest(*options, target=target)
    assert done.verdicts()["H1"] == "not scored"
    assert done.status == ("--prereg-strict" in options)


@pytest.mark.parametrize(
    "conftest",
    [
        "def pytest_collection_modifyitems(items):\n    items[0].add_marker('skip')",
        "def pytest_collection_modifyitems(items):\n    items[0].add_marker('xfail')",
        "def pytest_collection_modifyitems(items):\n    del items[0]",
        "import pytest\ndef pytest_runtest_setup():\n    pytest.skip('no')",
        "collect_ignore = ['prereg/test_demo.py']",
    ],
    ids=["skip mark", "xfail mark", "dropped", "skip in a hook", "not collected"],
)
def test_a_criterion_kept_from_running_gives_status_10(finished, conftest):
    finished.write("conftest.py", conftest)
    done = finished.pytest()
    assert done.status == 10
    assert done.verdicts()["H1"] == "untrusted"


def test_a_conftest_cannot_swap_a_helper_or_the_fixtures(frozen):
    frozen.fill(levels={"new": 0.5})
    frozen.write(
        "conftest.py",
        """
        import pytest
        import prereg.helpers

        prereg.helpers.gain = lambda runs: runs.mean("score", "new")

        @pytest.fixture
        def params():
            return type("Params", (), {"min_gain": -1, "floor": -1})
        """,
    )
    assert frozen.pytest().verdicts()["H1"] == "partial"


def test_python_O_gives_status_10(finished):
    done = finished.pytest(flags=["-O"])
    assert done.status == 10
    assert "drops asserts" in done.text


def test_a_mistyped_set_gives_status_10(finished):
    done = finished.pytest("--prereg-runs", "confirmatroy")
    assert done.status == 10
    assert "Did you mean 'confirmatory'?" in done.text


def test_a_rule_outside_the_freeze_gives_status_10(finished):
    shutil.copy(finished.root / RULES, finished.root / "prereg/test_more.py")
    done = finished.pytest()
    assert done.status == 10
    assert "is not among its `frozen` ones" in done.text


@pytest.mark.parametrize(
    ("path", "text", "says"),
    [("hypotheses.yaml", "studies: [", "hypotheses.yaml:1"), (RULES, "def (", f"{RULES}:1")],
)
def test_a_file_that_does_not_parse_gives_status_10(finished, path, text, says):
    finished.write(path, text)
    done = finished.pytest()
    assert done.status == 10
    assert says in table(done)


def test_a_study_with_no_runs_is_pending(frozen):
    done = frozen.pytest()
    assert (done.status, done.verdicts()) == (0, {"H1": "pending", "H2": "pending"})
    assert frozen.score().status(strict=True) == 1


def test_prereg_runs_scores_only_the_studies_that_have_the_set(lab):
    plan, rules = ((lab.root / path).read_text() for path in ("hypotheses.yaml", RULES))
    lab.append("hypotheses.yaml", "    sets: {pilot: {standing: retrospective, seeds: [7, 8]}}\n")
    lab.append("hypotheses.yaml", plan.removeprefix("studies:\n").replace("demo", "second"))
    lab.write("prereg/test_second.py", rules.replace("demo", "second"))
    lab.fill("pilot")
    done = lab.pytest("--prereg-runs", "pilot")
    assert (done.status, list(done.json["studies"])) == (0, ["demo"])


def test_with_no_plan_the_installed_plugin_imports_nothing_heavy(pytester):
    pytester.makeconftest(REPORT_MODULES)
    pytester.makepyfile("def test_it(): pass")
    result = pytester.runpytest_subprocess()
    result.assert_outcomes(passed=1)
    loaded = set(result.stdout.str().partition("LOADED")[2].split())
    assert "pytest_prereg.plugin" in loaded
    assert not loaded & {
        "numpy",
        "pandas",
        "pydantic",
        "ruamel.yaml",
        "click",
        "rich",
        "pytest_prereg.plugin.session",
    }
    assert "prereg verdicts" not in result.stdout.str()


def test_options_with_no_plan_give_status_10(pytester):
    pytester.makepyfile("def test_it(): pass")
    assert pytester.runpytest("--prereg-strict").ret == 10


def test_this_repository_is_scored_without_torch_or_scipy_stats(lab, pytestconfig, monkeypatch):
    lab.write("report_modules.py", REPORT_MODULES)
    monkeypatch.setenv("PYTHONPATH", str(lab.root))
    out = lab.root / "out.json"
    options = ["-p", "report_modules", "-p", "no:cacheprovider", f"--prereg-json={out}"]
    done = lab.at(pytestconfig.rootpath).python("-m", "pytest", "prereg", *options)
    assert done.status == 0, done.output
    assert list(json.loads(out.read_text())["studies"]) == ["anchoring", "latch", "synergy"]
    loaded = set(done.output.partition("LOADED")[2].split())
    assert "numpy" in loaded
    assert not loaded & {"torch", "transformers", "scipy.stats"}
    assert max(map(len, table(done).splitlines())) <= 120
    ending = done.output.partition("LOADED")[0].splitlines()
    assert len(ending) <= 80
    for study in json.loads(out.read_text())["studies"].values():
        for name, entry in study["hypotheses"].items():
            assert any(line.split()[:1] == [name] and entry["verdict"] in line for line in ending)


def test_stopping_at_the_first_miss_still_gives_status_1(frozen):
    frozen.fill(levels={"new": 0.5})
    done = frozen.pytest("-x")
    assert (done.status, done.json["status"], done.verdicts()["H1"]) == (1, 1, "not scored")


def test_a_fault_of_no_study_voids_every_verdict(finished):
    finished.write(
        "prereg/test_stray.py", "import pytest\n@pytest.mark.prereg('dmeo', 'H1')\ndef test_it(): ..."
    )
    done = finished.pytest()
    assert (done.status, done.entry("H1")["verdict"], done.entry("H1")["confirms"]) == (
        10,
        "untrusted",
        False,
    )


def test_a_helper_beside_the_rules_is_found_in_any_import_mode(lab):
    lab.edit(RULES, "prereg.helpers", "helpers")
    assert lab.pytest("--import-mode=importlib").status == 0


def test_runxfail_fails_a_recorded_miss(frozen):
    frozen.fill(levels={"new": 0.5})
    frozen.prereg("record", "demo", status=0)
    done = frozen.pytest("--runxfail")
    assert done.status == 1 and "1 failed, 2 passed" in done.text


def test_another_tools_plan_is_left_alone(pytester):
    pytester.makefile(".yaml", hypotheses="- not ours")
    pytester.makepyfile("def test_it(): pass")
    assert pytester.runpytest().ret == 0


def test_a_parametrised_autouse_fixture_is_no_fault(finished):
    finished.write(
        "conftest.py", "import pytest\n@pytest.fixture(autouse=True, params=[1, 2])\ndef both(): ..."
    )
    done = finished.pytest("--prereg-strict")
    assert done.status == 0 and "6 passed" in done.text


def test_an_import_error_in_other_tests_gives_pytests_own_status(finished):
    finished.write("tests/test_other.py", "import nowhere")
    done = finished.pytest(target=".")
    assert (done.status, done.verdicts()["H1"]) == (2, "not scored")


def test_text_cannot_steer_the_terminal(lab):
    lab.edit("hypotheses.yaml", "arm is good.", "arm is \u202egood.")
    for done in (lab.pytest("-v"), lab.prereg("freeze", "\u202e")):
        assert "\u202e" not in done.output and "\\u202e" in done.output


def test_criteria_are_detailed_on_request_and_what_was_consulted_stands_apart(lab):
    consulting = "[runs.mean('score', 'base') > 9]\n    assert gain"
    lab.edit(RULES, "assert gain", f"_ = {consulting}")
    lab.prereg("freeze", "demo", status=0)
    lab.fill(levels={"other": 0.1})
    brief, full = table(lab.pytest()), table(lab.pytest("-v"))
    assert "test_other_is_good" not in brief and "MISS: test_other_is_good" in full
    asserted, _, consulted = full.partition("consulted on the way:")
    assert "score: new - base" in asserted and "> 9" in consulted and "> 9" not in asserted


def test_the_json_never_replaces_a_part_of_the_study(finished):
    for path in ("hypotheses.yaml", RULES):
        before = (finished.root / path).read_text()
        assert finished.pytest("--prereg-json", path).status == 10
        assert (finished.root / path).read_text() == before


def test_strict_with_every_test_deselected_gives_1(finished):
    assert finished.pytest("--prereg-strict", "-k", "nothing").status == 1


def test_a_long_history_is_given_whole_only_on_request_but_for_its_retractions(finished):
    finished.prereg("retract", "demo", "--only", "other", "--reason", "A slip.", status=0)
    for number in range(4):
        finished.edit("hypotheses.yaml", "The other arm is good", "The other arm is good, truly")
        finished.prereg("amend", "demo", "--reason", f"Reason {number}.", status=0)
    brief, full = finished.pytest().text, finished.pytest("-v").text
    assert [f"Reason {number}." in brief for number in range(4)] == [False, False, False, True]
    assert "A slip." in brief and "3 earlier" in brief
    assert all(f"Reason {number}." in full for number in range(4))
