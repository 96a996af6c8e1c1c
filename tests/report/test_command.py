"""`prereg report`: what it writes, what it refuses, and the notebook run again."""

import json
import shutil
import sys
from pathlib import Path

import nbformat
import pytest

from pytest_prereg import PreregError, Runs
from pytest_prereg.report import document

NAMES = ["registration.md", "report.html", "report.ipynb", "verdicts.md"]


def contents(folder):
    return {file.name: file.read_bytes() for file in sorted(folder.iterdir())}


def outputs(path):
    return [output.data for cell in nbformat.read(path, 4).cells for output in cell.get("outputs", ())]


@pytest.fixture
def copy(eventful, tmp_path):
    return eventful.at(shutil.copytree(eventful.root, tmp_path / "copy"))


def test_the_notebook_is_valid_executed_and_holds_no_path(eventful):
    assert list(contents(eventful.out)) == NAMES
    notebook = nbformat.read(eventful.out / "report.ipynb", 4)
    nbformat.validate(notebook)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    assert not any("script" in cell.source for cell in notebook.cells)
    for content in contents(eventful.out).values():
        assert eventful.root.parent.name.encode() not in content and sys.prefix.encode() not in content
    assert "a warning from" in eventful.built.output


def test_the_notebook_runs_again_in_a_clone_with_the_same_outputs(eventful, tmp_path, monkeypatch):
    eventful.git("clone", "-q", ".", str(tmp_path / "clone"))
    clone = eventful.at(tmp_path / "clone")
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path / "no kernels"))
    arguments = ("--to=notebook", "--execute", "--output=again", "report.ipynb")
    done = clone.python("-m", "nbconvert", *arguments, cwd="out/report")
    assert done.status == 0, done.output
    again = nbformat.read(clone.root / "out/report/again.ipynb", 4)
    shown = [o.data for cell in again.cells for o in cell.get("outputs", ()) if o.output_type != "stream"]
    assert shown == outputs(eventful.out / "report.ipynb")
    assert sum("image/svg+xml" in data for data in shown) == 8


def test_the_users_kernels_and_settings_change_nothing(eventful, copy, tmp_path, monkeypatch):
    home = eventful.at(tmp_path / "home")
    kernel = {"argv": [sys.executable, "-c", "raise SystemExit(1)"], "display_name": "", "language": "python"}
    home.write("kernels/python3/kernel.json", json.dumps(kernel))
    home.write("profile_default/startup/first.py", "import pytest_prereg.report as r; r.Report = None")
    home.write("matplotlibrc", "text.usetex: True\nfont.size: 30\nfigure.facecolor: red\n")
    for name in ("JUPYTER_PATH", "JUPYTER_DATA_DIR", "IPYTHONDIR", "MATPLOTLIBRC"):
        monkeypatch.setenv(name, str(home.root))
    done = copy.python("-m", "pytest_prereg", "report", "--out", "../elsewhere", cwd="prereg")
    assert done.status == 0, done.output
    assert contents(copy.root / "elsewhere") == contents(eventful.out)


def drift(lab):
    lab.edit("hypotheses.yaml", '"min_gain": 0.1', '"min_gain": 0.01')
    return "hypotheses.H1.params.min_gain: 0.1 -> 0.01"


def alter_a_run(lab):
    table = next(lab.root.glob("experiments/demo/runs/pilot/*/*/runs.csv"))
    table.write_text(table.read_text().replace("0.6", "0.7"))
    return "runs.csv was altered"


def break_an_exhibit(lab):
    lab.edit("experiments/demo/figures.py", '"loss"', '"los"')
    return "experiments/demo/figures.py:12: the plan has no value column 'los' there. Did you mean 'loss'?"


@pytest.mark.parametrize("spoil", [drift, alter_a_run, break_an_exhibit])
def test_a_refusal_names_its_cause_and_leaves_the_earlier_report(eventful, copy, spoil):
    cause = spoil(copy)
    done = copy.prereg("report", "--out", "out/report", status=10)
    assert cause in done.text and "Traceback" not in done.output
    assert contents(copy.root / "out/report") == contents(eventful.out)


def test_ctrl_c_leaves_the_earlier_report(eventful, copy):
    interrupt = "import os, signal, time; os.kill(os.getpid(), signal.SIGINT); time.sleep(600)\n"
    copy.append("experiments/demo/figures.py", interrupt)
    done = copy.python("-m", "pytest_prereg", "report", "--out", "out/report")
    assert done.status != 0 and "Traceback" not in done.output
    assert contents(copy.root / "out/report") == contents(eventful.out)


@pytest.mark.parametrize("spoil", [drift, alter_a_run])
def test_the_notebook_refuses_too(copy, opened, spoil):
    cause = spoil(copy)
    with pytest.raises(PreregError, match=cause):
        opened(copy.root)


def test_a_record_that_no_longer_comes_out_is_refused(eventful, opened, monkeypatch):
    compare = Runs.compare
    monkeypatch.setattr(Runs, "compare", lambda runs, column, one, other: compare(runs, column, other, one))
    with pytest.raises(PreregError, match="the recorded verdict no longer comes out"):
        opened(eventful.root)


def test_a_full_disk_leaves_the_earlier_report(eventful, copy, monkeypatch):
    def write(path, content, sync):
        if content == b"verdicts.md":
            raise OSError(28, "No space left on device")
        path.write_bytes(content)

    monkeypatch.setattr("pytest_prereg.files.write", write)
    monkeypatch.setattr(document, "_files", lambda arguments: {name: name for name in NAMES})
    assert "No space left" in copy.prereg("report", "--out", "out/report", status=10).text
    assert contents(copy.root / "out/report") == contents(eventful.out)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["dmo", "--out", "new"], "Did you mean 'demo'?"),
        (["--runs", "pilt", "--out", "new"], "demo has no run set 'pilt'"),
        (["--out", "hypotheses.yaml/new"], "is a file"),
        (["--out", "prereg/ledger/demo"], "would lie in the record"),
        (["--out", "."], "would replace registration.md, which is frozen"),
        (["--out", "taken"], "report.html is a folder"),
    ],
)
def test_bad_arguments_write_nothing(lab, arguments, cause):
    lab.write("registration.md", "Ours.")
    lab.write("taken/report.html/kept", "")
    lab.edit("hypotheses.yaml", "frozen: [", "frozen: [registration.md, ")
    before = set(lab.root.rglob("*"))
    assert cause in lab.prereg("report", *arguments, status=10).text
    assert set(lab.root.rglob("*")) == before


def test_only_exhibits_need_the_extra(finished):
    for library in ("matplotlib", "pandas", "IPython"):
        finished.append("bare.py", f"import sys; sys.modules[{library!r}] = None\n")
    finished.append("bare.py", "from pytest_prereg.cli import main; main(['report', '--out', 'new'])\n")
    assert finished.python("bare.py").status == 0
    finished.write("experiments/demo/figures.py", "")
    assert "`report` extra. Install that, or run: pip install matplotlib" in finished.python("bare.py").text


def test_a_notebook_outside_the_project_finds_its_way_back(finished, opened, tmp_path):
    finished.prereg("report", "demo", "--out", tmp_path / "outside", status=0)
    first = nbformat.read(tmp_path / "outside/report.ipynb", 4).cells[1].source
    assert first.endswith("Report(study='demo', elsewhere='../project')")
    assert opened(tmp_path / "outside", "demo", elsewhere="../project").title == "Report: demo"
    with pytest.raises(PreregError, match="Put this notebook in the project's folder"):
        opened(tmp_path / "outside")
    assert document._way_back(Path("/home/me/project"), Path("/tmp/out")) is None
