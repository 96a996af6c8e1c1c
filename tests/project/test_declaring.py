"""`prereg init` drafts the `code` and the `inputs` of a command."""

import shlex
import sys

import pytest

from pytest_prereg import Project

FILES = {
    ".gitignore": "data/\nweights/\nlogs/\n*.ckpt\n",
    "train.py": "import logs\nopen('prompts/ask.md'), open(f'data/{name}.csv')",
    "models/net.py": "",
    "models/last.ckpt": "",
    "configs/easy.yaml": "",
    "prompts/ask.md": "",
    "README.md": "",
    "paper/main.tex": "",
    "data/test.csv": "",
    "weights/easy.bin": "",
    "logs/old.txt": "",
    "outputs/metrics.json": '{"score": 1}',
    "outputs/stdout.txt": "",
}


@pytest.fixture
def empty(lab, tmp_path):
    return lab.at(tmp_path / "mine")


def drafted(lab, command):
    lab.prereg("init", "mine", "--command", command, "--sample", "outputs/metrics.json", status=0)
    plan = Project(lab.root).study("mine").plan
    return plan.code, plan.inputs


@pytest.mark.parametrize("git", [True, False])
def test_the_draft_has_what_runs_read_and_neither_notes_nor_results(empty, git):
    for path, text in FILES.items():
        empty.write(path, text)
    if git:
        empty.commit()
    code, inputs = drafted(empty, "python train.py --start=weights/{arm}.bin --seed {seed} --out {out}")
    assert code == ["configs", "models/**/*.py", "prompts", "train.py"]
    assert inputs == ["data", "weights/*.bin"]


def test_a_script_that_is_not_there_yet_leaves_the_whole_tree_as_code(empty):
    empty.write("outputs/metrics.json", '{"score": 1}')
    assert drafted(empty, "python train.py {arm} {seed} {out}") == ([], [])


TRAIN = '''"""See README.md and docs/usage.md."""
import json, pathlib, sys  # as in docs/idea.md
size = len(open("data/train.csv").read())
print("done", file=open("train.log", "a"))
pathlib.Path("checkpoints/last.pt").write_text(str(sys.argv))
pathlib.Path(sys.argv[3], "metrics.json").write_text(json.dumps({"score": size + int(sys.argv[2])}))
'''


@pytest.mark.parametrize("ignored", ["data/", "data/\ncheckpoints/\n*.log"])
def test_the_draft_of_an_ordinary_project_runs(empty, ignored):
    notes = ["README.md", "TODO.txt", "docs/usage.md", "docs/idea.md", "train.log", "checkpoints/last.pt"]
    files = {".gitignore": ignored, "train.py": TRAIN, "outputs/metrics.json": '{"score": 1}'}
    for path, text in (
        dict.fromkeys([*notes, "data/train.csv", "words.txt", "runs/a.py"], "") | files
    ).items():
        empty.write(path, text)
    command = f"{shlex.quote(sys.executable)} train.py {{arm}} {{seed}} {{out}}"
    said = empty.prereg("init", "mine", "--command", command, "--sample", "outputs/metrics.json", status=0)
    plan = Project(empty.root).study("mine").plan
    assert (plan.code, plan.inputs) == (["runs", "train.py", "words.txt"], ["data/train.csv"])
    assert "checkpoints" in said.text and "train.log" in said.text
    empty.prereg("freeze", "mine", status=0)
    empty.prereg("run", "mine", status=0)


@pytest.mark.parametrize("has_keys", [True, False])
@pytest.mark.parametrize("options", [[], ["--command", "train {seed} {out}", "--sample", "metrics.json"]])
def test_a_file_of_keys_is_drafted_as_a_secret(empty, options, has_keys):
    empty.write("metrics.json", '{"score": 1}')
    if has_keys:
        empty.write(".env", "KEY=1")
    empty.prereg("init", "mine", *options, status=0)
    assert Project(empty.root).study("mine").plan.secrets == [".env"] * has_keys
