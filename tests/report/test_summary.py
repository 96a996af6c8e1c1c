"""`prereg summary`, and the step of the starter's workflow that calls it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML


@pytest.fixture
def branched(frozen):
    """H2 misses on main, and a branch has begun."""
    frozen.fill(levels={"other": 0.1})
    frozen.commit()
    frozen.git("checkout", "-q", "-b", "work")
    return frozen


def changes(lab):
    return lab.prereg("summary", "--base", "main", status=0).output.split("\n## ")[0]


def test_a_moved_bound_is_shown_with_its_reason_and_the_verdict_that_it_bought(branched):
    assert "H2" not in changes(branched)
    branched.edit("hypotheses.yaml", "floor: 0.35", "floor: 0.05")
    branched.prereg("amend", "demo", "--reason", "Too <b>strict</b>.", status=0)
    branched.commit()
    text = changes(branched)
    [line] = (line for line in text.splitlines() if "**H2**" in line)
    assert line.index("fail") < line.index("pass") < line.index("changed after results")
    assert "0.35 -> 0.05" in text and "&lt;b&gt;strict" in text and "H1" not in text
    assert branched.git("status", "--porcelain") == ""


def test_a_retirement_is_shown_with_the_verdicts_that_it_ends(branched):
    branched.prereg("retire", "demo", "--reason", "It missed.", status=0)
    branched.write("hypotheses.yaml", "studies: {}\n")
    text = changes(branched)
    assert "It missed." in text and "H2 fail" in text


def test_runs_that_the_base_lacks_are_a_change_and_leave_its_standing_alone(lab, tmp_path):
    lab.prereg("freeze", "demo", status=0)
    top = lab.at(tmp_path)  # the project is a folder within the repository
    top.commit()
    top.git("checkout", "-q", "-b", "work")
    lab.fill()
    top.commit()
    assert changes(lab).count("was pending, confirmatory. It is now pass, confirmatory") == 2


def test_a_fault_is_put_on_the_page_and_an_unknown_base_is_refused(branched):
    assert "nowhere" in branched.prereg("summary", "--base", "nowhere", status=10).text
    branched.edit("hypotheses.yaml", "floor: 0.35", "floor: 0.05")
    done = branched.prereg("summary", "--base", "main", status=10)
    assert "0.35 -> 0.05" in done.output and "✓" not in done.output


@pytest.mark.parametrize(("base", "compared"), [("main", True), ("0" * 40, False), ("", False)])
def test_the_workflow_puts_the_summary_on_the_jobs_page(branched, tmp_path, base, compared):
    branched.prereg("init", status=0)
    workflow = YAML(typ="safe").load(branched.root / ".github/workflows/prereg.yml")
    step, page = workflow["jobs"]["verdicts"]["steps"][-1], tmp_path / "page.md"
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"BASE": base, "GITHUB_STEP_SUMMARY": str(page), "PATH": path}
    subprocess.run(["bash", "-e", "-c", step["run"]], cwd=branched.root, env=environment, check=True)
    text = page.read_text(encoding="utf-8")
    assert "✗" in text and ("What has changed" in text) == compared
