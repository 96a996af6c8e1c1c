"""`prereg bundle`: one zip file in which a reviewer can verify, score and reproduce.

The chosen files are laid out in a folder with no git, as the reviewer will have them. There pytest must give
the project's own verdicts, and there the report is made, which so names no commit or path of this machine.
"""

import json
import os
import subprocess
import sys
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import PreregError, count, listing, one_line
from ..files import staged, write
from ..paths import RECORD, RULES
from ..project import trust
from ..project.project import Project
from ..report.build import NAMES
from ..scoring.results import Results
from . import anonymity, guide, identities
from .contents import Choices, Contents, gather

REPORT = "report"
_NO_DATE = (1980, 1, 1, 0, 0, 0)
"""The first that a zip file can hold."""


@dataclass(frozen=True)
class Bundle:
    files: int
    notes: list[str]
    """What the author should know before sending it."""


def _verdicts(document: dict[str, Any]) -> dict[tuple[str, str, str], list[Any]]:
    """Each verdict in pytest's JSON, with its standing."""
    return {
        (name, scored["runs"], entry): [outcome.get(key) for key in ("verdict", "decision", "standing")]
        for name, study in document["studies"].items()
        for scored in (study, *study.get("other_sets", {}).values())
        for entry, outcome in scored["hypotheses"].items()
    }


def _in_the_copy(folder: Path, *arguments: str) -> tuple[int, str]:
    """Run Python in a process that has imported nothing of the project, and finds no repository."""
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("GIT_", "PYTEST_"))
    }
    # With a fixed hash seed, a rule that loops over a set gives the same report each time.
    environment |= {"GIT_CEILING_DIRECTORIES": str(folder.parent), "PYTHONHASHSEED": "0", "PYTHONUTF8": "1"}
    command = [sys.executable, "-B", "-P", *arguments]
    done = subprocess.run(command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, capture_output=True)
    return done.returncode, (done.stdout + done.stderr).decode(errors="replace")


def _lacking(problem: str, output: str) -> PreregError:
    return PreregError(
        f"no bundle was written, since {problem} on the bundle's files alone. If a file is missing, add "
        f"--include PATH. The output ended: {one_line(output)[-800:]}"
    )


def _tried_and_reported(contents: Contents, results: Results) -> dict[str, bytes]:
    with tempfile.TemporaryDirectory(prefix="prereg-bundle-") as scratch:
        folder, answer = Path(scratch).resolve() / "project", Path(scratch) / "verdicts.json"
        for path, content in contents.files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            write(folder / path, content, sync=False)
        if results.studies:
            plain = ["--disable-plugin-autoload", "-p", "pytest_prereg.plugin", "-p", "no:cacheprovider"]
            _, output = _in_the_copy(folder, "-m", "pytest", RULES, *plain, f"--prereg-json={answer}")
            if not answer.exists() or _verdicts(json.loads(answer.read_bytes())) != _verdicts(
                results.to_json()
            ):
                raise _lacking("pytest gives other verdicts", output)
        status, output = _in_the_copy(folder, "-m", "pytest_prereg", "report", "--out", REPORT)
        if status:
            raise _lacking("the report cannot be made", output)
        return {f"{REPORT}/{name}": (folder / REPORT / name).read_bytes() for name in NAMES}


def _write_zip(target: Path, files: dict[str, bytes], executable: set[str]) -> None:
    """The file holds no time, owner or order of this machine's, and appears whole or not at all."""
    with staged(target) as stage, zipfile.ZipFile(stage, "w") as archive:
        for path in sorted(files):
            member = zipfile.ZipInfo(path, _NO_DATE)
            member.create_system = 3  # Unix, whose modes these are
            member.external_attr = (0o100755 if path in executable else 0o100644) << 16
            archive.writestr(member, files[path], zipfile.ZIP_DEFLATED)


def _require_room(root: Path, target: Path, contents: Contents) -> None:
    if target.is_relative_to(root):
        path = target.relative_to(root).as_posix()
        if RECORD.match(path) or path in contents.files or path in contents.left_out:
            raise PreregError(
                f"{path} would lie in the record, or replace a file of the study. Give another --out."
            )
    if target.exists() and not zipfile.is_zipfile(target):
        raise PreregError(f"{target} is there already, and is no zip file. Give another --out.")
    if taken := contents.sealed & {guide.NAME, *(f"{REPORT}/{name}" for name in NAMES)}:
        raise PreregError(f"{min(taken)} is frozen, and a bundle has a file of its own there.")


def bundle(project: Project, target: Path, choices: Choices) -> Bundle:
    results = Results(project)
    for name in results.studies:
        results.settle(name)
    trust.require(
        "score", [*results.faults, *(fault for score in results.every_score for fault in score.faults)]
    )
    contents = gather(project, choices)
    _require_room(project.root, target.resolve(), contents)
    notes = [f"Left out {path}, which {why}." for path, why in contents.left_out.items()]
    if notes:
        notes.append(
            "A reviewer may need such a file to reproduce a run. If they may have it, add --allow PATH."
        )
    if scripts := contents.other_scripts:
        notes.append(
            f"Left out {count(len(scripts), 'script')} that no run read: {listing(scripts, 20)}. If one "
            "prepares the data, add --include PATH."
        )
    allow, cleaned = choices.allow, list[str]()
    if choices.anonymous:
        clues = identities.clues(project.archive.repository, choices.hide)
        cleaned = list(anonymity.clean(contents, contents.sealed, clues, allow))
        anonymity.require_none(contents.files, contents.sealed, clues, allow)
        notes += [f"Took comments or outputs out of the bundle's {path}." for path in cleaned]
        if contents.without_messages:
            notes.append(
                f"Took the error's text out of {count(contents.without_messages, 'failed attempt')}."
            )
        notes += anonymity.cautions(project, contents)
        contents.left_out = anonymity.without_telling_names(contents.left_out, clues)
    added = _tried_and_reported(contents, results) | {
        guide.NAME: guide.guide(results, contents.left_out, cleaned)
    }
    if choices.anonymous:
        # The report quotes the plan and the rules, so what was allowed there is allowed here.
        allowed = [*allow, *anonymity.allowed_by_path(contents, clues, allow)]
        anonymity.require_none(added, (), clues, allowed)
    _write_zip(target.resolve(), contents.files | added, contents.executable)
    return Bundle(len(contents.files | added), notes)
