"""`prereg init` drafts the `code` and the `inputs` of a command."""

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
