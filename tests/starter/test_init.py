"""`prereg init` gives a study that works, and overwrites nothing."""

import json
from pathlib import Path
from types import SimpleNamespace

import jsonschema
import pytest
from ruamel.yaml import YAML

from pytest_prereg import starter
from pytest_prereg.plan import yamlfile


@pytest.fixture
def empty(lab, tmp_path):
    (tmp_path / "new é").mkdir()
    return lab.at(tmp_path / "new é")


def contents(lab):
    return {path: path.read_bytes() for path in lab.root.rglob("*") if path.is_file()}


def workflow(lab):
    return YAML(typ="safe").load(lab.root / starter.WORKFLOW)


def test_from_an_existing_project_to_a_verdict_that_a_clone_verifies(empty, tmp_path):
    empty.write(".gitignore", "runs/\n*.csv\n")
    empty.write("experiments/__init__.py", "")
    empty.commit()
    assert "Git ignores" not in empty.prereg("init", "ridge", status=0).text
    assert (empty.root / ".gitignore").read_text() == "runs/\n*.csv\n"
    empty.prereg("freeze", "ridge", status=0)
    empty.commit()
    empty.prereg("run", "ridge", status=0)
    assert "H1: pass (confirmatory" in empty.prereg("record", "ridge", status=0).text
    empty.commit()
    empty.git("clone", "-q", ".", str(tmp_path / "clone"))
    done = empty.at(tmp_path / "clone").pytest("--prereg-strict")
    assert (done.status, done.verdicts("ridge")) == (0, {"H1": "pass"})


def test_a_project_with_a_plan_gets_only_the_schema_and_the_workflow(lab):
    before = contents(lab)
    assert "no study was added" in lab.prereg("init", status=0).text
    added = {path.name for path in contents(lab).keys() - before.keys() if ".prereg" not in path.parts}
    assert added == {"hypotheses.schema.json", "prereg.yml"}
    lab.write(starter.WORKFLOW, "mine")
    before = contents(lab)
    lab.prereg("init", status=0)
    assert contents(lab) == before


def test_a_start_that_was_cut_short_can_be_made_again(empty):
    empty.prereg("init", status=0)
    whole = contents(empty)
    (empty.root / "hypotheses.yaml").unlink()
    empty.prereg("init", status=0)
    assert contents(empty) == whole


@pytest.mark.parametrize(
    "path",
    [
        "prereg/test_example.py",
        "experiments/example/runner.py",
        "experiments/example.py",
        "experiments.py",
        "experiments",
        ".github",
    ],
)
def test_a_file_in_the_way_stops_it_before_anything_is_written(empty, path):
    empty.write(path, "mine")
    assert path in empty.prereg("init", status=10).text
    assert contents(empty) == {empty.root / path: b"mine"}


@pytest.mark.parametrize("arguments", ["my-study", "../up", "--source pytest-prereg", "--source a/${{b}}"])
def test_bad_arguments_write_nothing(empty, arguments):
    empty.prereg("init", *arguments.split(), status=10)
    assert not contents(empty)


def test_it_starts_no_project_inside_another(lab):
    assert "inside the project" in lab.at(lab.root / "prereg").prereg("init", status=10).text


def test_it_says_where_git_would_lose_the_record_or_miss_the_workflow(empty):
    empty.write(".gitignore", "*.json\n")
    empty.write("part/README", "")
    empty.commit()
    part = empty.at(empty.root / "part")
    said = part.prereg("init", status=0).text
    assert "Mend .gitignore:1:*.json" in said
    assert "only at the repository's top" in said
    assert workflow(part)["defaults"]["run"]["working-directory"] == "part"


def test_the_workflow_has_the_whole_history_and_takes_the_source_as_text(empty):
    source = 'git+https://example.org/a "b": $(c)'
    empty.prereg("init", "--source", source, status=0)
    steps = workflow(empty)["jobs"]["verdicts"]["steps"]
    assert workflow(empty)["env"] == {"PREREG_SOURCE": source}
    assert steps[0]["with"] == {"fetch-depth": 0}
    assert [step["run"] for step in steps[-4:-1]] == ["prereg verify", "pytest prereg/", "prereg gate"]


GIT = {"vcs_info": {"vcs": "git", "commit_id": "abc"}}


@pytest.mark.parametrize(
    ("origin", "source"),
    [
        ({"url": "https://example.org/p.git", **GIT}, "git+https://example.org/p.git@abc"),
        ({"url": "ssh://git@example.org/p.git", **GIT}, "git+ssh://git@example.org/p.git@abc"),
        ({"url": "https://token@example.org/p.git", **GIT}, None),
        ({"url": "https://example.org/p.whl?token=1"}, None),
        ({"url": "file:///project/vendor/p%201.whl"}, "./vendor/p 1.whl"),
        ({"url": "file:///elsewhere/p.whl"}, None),
        ({}, None),
    ],
)
def test_ci_installs_from_where_the_user_did_if_it_can(monkeypatch, origin, source):
    installed = SimpleNamespace(read_text=lambda name: json.dumps(origin))
    monkeypatch.setattr(starter, "distribution", lambda name: installed)
    assert starter.installed_from(Path("/project")) == source


def test_the_schema_takes_real_plans_and_catches_a_misspelt_key(empty):
    empty.prereg("init", status=0)
    schema = json.loads(empty.prereg("schema", status=0).output)
    assert schema == json.loads((empty.root / "hypotheses.schema.json").read_bytes())
    assert "seed" in schema["$defs"]["Arm"]["properties"]["seeds"]["description"]
    assert "origins" not in schema["$defs"]["StudyPlan"]["properties"]
    for root in (Path(__file__).parents[2], empty.root):
        jsonschema.validate(yamlfile.load(root / "hypotheses.yaml").data, schema)
    empty.edit("hypotheses.yaml", "claim:", "clam:")
    with pytest.raises(jsonschema.ValidationError, match=r"clam|claim"):
        jsonschema.validate(yamlfile.load(empty.root / "hypotheses.yaml").data, schema)
