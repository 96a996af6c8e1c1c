"""Grids, shared seeds, items from a file, patterns of files, and commands."""

import pytest

from pytest_prereg import PreregError, Project

PLAN = "hypotheses.yaml"
RUNNER = "runner: experiments.demo:run"


def study(lab):
    return Project(lab.root).study("demo")


def add(lab, line):
    lab.edit(PLAN, "    arms:", f"    {line}\n    arms:")


def refusal(lab):
    with pytest.raises(PreregError) as caught:
        Project(lab.root)
    return str(caught.value)


def test_a_grid_has_a_run_for_each_arm_combination_and_seed(lab):
    add(lab, "grid: {size: [16, 8], data: [wine, iris]}")
    add(lab, "sets: {pilot: {standing: retrospective, seeds: [9], grid: {size: [2]}}}")
    plan = study(lab).plan
    keys = plan.keys_of("confirmatory")
    assert len(set(keys)) == 36 and keys[3] == ("base", 1, (("data", "iris"), ("size", 16)))
    assert plan.settings_of("confirmatory", "base", keys[3].levels) == {
        "rate": 0.1,
        "level": 0.5,
        "data": "iris",
        "size": 16,
    }
    assert {dict(key.levels)["size"] for key in plan.keys_of("pilot")} == {2}


def test_the_studys_seeds_serve_each_arm_that_names_none(lab):
    add(lab, "seeds: {first: 5, last: 6}")
    lab.edit(PLAN, "seeds: [1, 2, 3], ", "")
    assert study(lab).plan.units_of("confirmatory") == {"base": (5, 6), "new": (1, 2, 3), "other": (1, 2, 3)}


@pytest.mark.parametrize("content", [b"cat\nbig dog\n", b"\xef\xbb\xbfcat \r\n\r\nbig\xc2\xa0dog"])
def test_items_come_from_a_frozen_file(lab, content):
    (lab.root / "words.txt").write_bytes(content)
    lab.write(PLAN, (lab.root / PLAN).read_text().replace("seeds: [1, 2, 3], ", ""))
    add(lab, "items: {file: words.txt}")
    assert "add words.txt to `frozen`" in refusal(lab)
    lab.edit(PLAN, "helpers.py", "helpers.py, words.txt")
    assert study(lab).plan.units_of("confirmatory")["new"] == ("big dog", "cat")


@pytest.mark.parametrize(
    ("content", "cause"), [("cat\n\x1b[1mdog", "line 2 of words.txt has"), (" \n", "words.txt has no items")]
)
def test_a_file_of_items_that_is_empty_or_not_plain_is_refused(lab, content, cause):
    lab.write("words.txt", content)
    add(lab, "items: {file: words.txt}")
    assert cause in refusal(lab)


@pytest.mark.parametrize("pattern", ["stimuli", "stimuli/", "'stimuli/**/*.txt'"])
def test_a_new_file_in_a_frozen_folder_is_drift(lab, pattern):
    for path in ("stimuli/a.txt", "stimuli/deep/b.txt", "stimuli/.DS_Store"):
        lab.write(path, "1")
    lab.edit(PLAN, "helpers.py", f"helpers.py, {pattern}")
    lab.prereg("freeze", "demo", status=0)
    assert list(study(lab).snapshot.files) == ["stimuli/a.txt", "stimuli/deep/b.txt"]
    lab.write("stimuli/c.txt", "1")
    assert "stimuli/c.txt: newly frozen" in lab.prereg("verify", status=10).text


@pytest.mark.parametrize(
    ("written", "of_3", "of_20"), [("", 1, 4), ("at_most: 2", 2, 2), ("at_most: 0.1", 0.3, 2)]
)
def test_at_most_is_a_number_of_runs_or_a_share(lab, written, of_3, of_20):
    add(lab, f"exclusions: {{out: {{diverged: true, reason: Unstable., {written}}}}}")
    rule = study(lab).plan.exclusions["out"]
    assert (rule.allowance(3), rule.allowance(20)) == (of_3, of_20)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("grid: {data: []}", "needs one level or more"),
        ("grid: {data: [iris, 1]}", "all text or all numbers"),
        ("grid: {data: [iris, iris]}", "'iris' is given twice"),
        ("grid: {rate: [1, 2]}", "Remove the setting of that name"),
        ("grid: {score: [1, 2]}", "that name is taken"),
        ("code: [../shared.py]", "must be a path from the project's root"),
        ("inputs: [/data]", "must be a path from the project's root"),
        ("artifacts: ['{arms}.pt']", "Did you mean 'arm'"),
        ("exclusions: {out: {diverged: true, reason: r, at_most: 1.5}}", "a share below 1"),
        ("command: train", "a `runner` or a `command`, not both"),
        ("timeout_minutes: 5", "only a `command` has a time limit"),
    ],
)
def test_a_design_that_is_at_odds_with_itself(lab, line, message):
    add(lab, line)
    assert message in refusal(lab)


@pytest.mark.parametrize(
    ("command", "table", "message"),
    [
        ("train {levle}", "from: a.csv", "no value for {levle}. Did you mean 'level'?"),
        ("train {item}", "from: a.csv", "no value for {item}"),
        ("train | tee log", "from: a.csv", "no shell runs it"),
        ("GPU=0 train", "from: a.csv", "write `env GPU=0 ...`"),
        ("train 'a", "from: a.csv", "no closing quotation"),
        ("[train, 5]", "from: a.csv", "Quote numbers"),
        ("' '", "from: a.csv", "must be a line of text"),
        ("train", "description: d", "needs `from`"),
        ("train", "form: a.csv", "Did you mean 'from'"),
        ("train", "from: '{out}/a.csv'", "leave out {out}"),
        ("train", "from: a.csv, columns: {acc: score}", "there is no column 'acc'"),
        ("train", "from: a.csv, read: {encodng: gbk}", "Did you mean 'encoding'"),
    ],
)
def test_a_command_that_could_not_work(lab, command, table, message):
    lab.edit(PLAN, RUNNER, f"command: {command}")
    lab.edit(PLAN, "values:", f"{table}, values:")
    assert message in refusal(lab)
