"""SIGKILL at any moment of a writing command loses nothing, and leaves the study sound.

CI kills each command 34 times. PREREG_KILLS=200 makes that many of each.
"""

import os
import re
from pathlib import Path

import pytest

from pytest_prereg import Project

KILLS = int(os.environ.get("PREREG_KILLS", 34))
COMMANDS = {
    "freeze": "freeze demo",
    "run": "run demo",
    "record": "record demo",
    "retract": "retract demo --only new --reason bug",
    "import": "import demo old --as old",
    "amend": "amend demo --reason typo",
    "look": "look demo",
}


def contents(lab):
    """What is on record, apart from times and the digests that depend on them."""
    study = Project(lab.root).study("demo")
    runs = [(name, run.key, run.tables["runs"]) for name, own in study.sets.items() for run in own.attempts]
    return [
        (event.kind, event.kind == "look" and event.body["entries"]) for event in study.ledger.events.values()
    ], sorted(runs)


def layout(lab):
    """What a kill has left, apart from the digests in names."""
    found = (
        (re.sub("[0-9a-f]{16,}", "", str(path.relative_to(lab.root))), path) for path in lab.root.rglob("*")
    )
    return sorted((name, path.is_file() and path.stat().st_size) for name, path in found)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_killed_command(name, new_lab, tmp_path):
    lab = new_lab(tmp_path / "before")
    rows = (f"{arm},{seed},0.{seed}\n" for arm in ("base", "new", "other") for seed in (7, 8))
    lab.write("old/runs.csv", "arm,seed,score\n" + "".join(rows))
    if name == "look":
        lab.write(
            "hypotheses.yaml", (lab.root / "hypotheses.yaml").read_text().replace("[1, 2, 3]", "[1, 2, 3, 4]")
        )
        lab.append("hypotheses.yaml", "    looks: [3, 4]\n")
    if name != "freeze":
        lab.prereg("freeze", "demo", status=0)
    if name not in ("freeze", "run"):
        lab.fill()
    if name == "amend":
        lab.edit("hypotheses.yaml", "floor: 0.35", "floor: 0.3")
    command = COMMANDS[name].split()
    done = lab.python(str(Path(__file__).with_name("kill_commands.py")), str(tmp_path), str(KILLS), *command)
    assert done.status == 0, done.output

    before, after = contents(lab), contents(lab.at(tmp_path / "whole"))
    assert before != after
    files = {
        file.relative_to(lab.root): file.read_bytes() for file in lab.root.rglob("*.*") if file.is_file()
    }
    checked = []
    for n in range(KILLS):
        killed = lab.at(tmp_path / str(n))
        assert all((killed.root / path).read_bytes() == content for path, content in files.items())
        found = contents(killed)
        # A run is stored whole or not at all, and so is all that any other command writes.
        assert found in (before, after) or (name == "run" and set(found[1]) < set(after[1]))
        if (left := layout(killed)) in checked:  # many kills come before the first write, or after the last
            continue
        checked.append(left)
        if name != "amend" or found == after:  # until it is amended, that plan has drifted
            killed.prereg("verify", status=0)
        if found != after:
            killed.prereg(*command, status=0)
            assert contents(killed) == after
