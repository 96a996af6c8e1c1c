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
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ..errors import PreregError, count, listing, one_line
from ..files import staged, write
from ..paths import RULES
from ..plan.schema import CONFIRMATORY
from ..project import audit, timestamps, trust, witness
from ..project.project import Project
from ..report import history, markdown
from ..report.blocks import Block, Heading, Paragraph, Table, prose, sentences
from ..report.document import NAMES, require_room
from ..scoring.results import Results
from . import anonymity
from .contents import Choices, Contents, gather

REPORT, GUIDE = "report", "REVIEWING.md"
_NO_DATE = (1980, 1, 1, 0, 0, 0)
"""The first that a zip file can hold."""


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
        plain = ["--disable-plugin-autoload", "-p", "pytest_prereg.plugin", "-p", "no:cacheprovider"]
        plain.append("--assert=plain")  # the harness calls the rules, so pytest need rewrite nothing
        with ThreadPoolExecutor() as pool:  # both run while this process scores the project itself
            reported = pool.submit(_in_the_copy, folder, "-m", "pytest_prereg", "report", "--out", REPORT)
            tried = pool.submit(
                _in_the_copy, folder, "-m", "pytest", RULES, *plain, f"--prereg-json={answer}"
            )
            for name in results.studies:
                results.settle(name)
        trust.require(
            "score", [*results.faults, *(one for score in results.every_score for one in score.faults)]
        )
        there = _verdicts(json.loads(answer.read_bytes())) if answer.exists() else {}
        if there != _verdicts(results.to_json()):
            raise _lacking("pytest gives other verdicts", tried.result()[1])
        status, output = reported.result()
        if status:
            raise _lacking("the report cannot be made", output)
        return {f"{REPORT}/{name}": (folder / REPORT / name).read_bytes() for name in NAMES}


def _write_zip(target: Path, files: dict[str, bytes]) -> None:
    """The file holds no time, owner or order of this machine's, and appears whole or not at all."""
    with staged(target) as stage, zipfile.ZipFile(stage, "w") as archive:
        for path in sorted(files):
            member = zipfile.ZipInfo(path, _NO_DATE)
            member.create_system = 3  # Unix, whose modes these are
            # A file's own mode differs between checkouts of one project, so its content decides.
            is_program = files[path].startswith((b"#!", b"\x7fELF"))
            member.external_attr = (0o100755 if is_program else 0o100644) << 16
            archive.writestr(member, files[path], zipfile.ZIP_DEFLATED)


def _require_room(project: Project, target: Path, contents: Contents) -> None:
    require_room(project, [target])
    if target in {project.root / path for path in (*contents.files, *contents.left_out)}:
        raise PreregError(f"{target} is a file of the study. Give another --out.")
    if target.exists() and not zipfile.is_zipfile(target):
        raise PreregError(f"{target} is there already, and is no zip file. Give another --out.")
    if taken := contents.sealed & {GUIDE, *(f"{REPORT}/{name}" for name in NAMES)}:
        raise PreregError(f"{min(taken)} is frozen, and a bundle has a file of its own there.")


def _guide(results: Results, left_out: Mapping[str, str], cleaned: list[str]) -> Iterator[Block]:
    """The page that a reviewer opens first."""
    studies, commands, versions = results.studies.values(), dict[str, str](), []
    for study in studies:
        commands |= history.commands(study)
        if study.plan.makes_its_runs and study.run_set(CONFIRMATORY).runs:
            commands[f"prereg reproduce {study.name} --sample 1"] = (
                "A stored run, drawn at random and made again"
            )
        made = (run.manifest["versions"] or {} for run_set in study.sets.values() for run in run_set.counted)
        found = sorted({f"{name} {number}" for one in made for name, number in one.items()})
        versions.append(
            [study.name, listing(found, 40) if found else "not known", listing(study.plan.inputs)]
        )
    lead = (
        "This folder holds the plan of some preregistered experiments, the rules that score them, every "
        "run on record, and the code. `report/report.html` has the findings. To check them yourself, "
        f"install pytest-prereg {version('pytest-prereg')} or later, and run these commands here. They "
        "need no git. All but `prereg verify` run the authors' code."
    )
    yield from (Heading(1, "For the reviewer"), Paragraph(prose(lead)), history.script(commands))
    yield Heading(2, "What the runs were made with")
    yield Table("versions", ["Study", "Versions", "Input data"], versions)
    yield Heading(2, "The order of plan and runs")
    yield from sentences(f"{study.name}: {line}" for study in studies for line in timestamps.order(study))
    yield Paragraph("A bundle has no git history. For what git showed, you have only the authors' word:")
    told = [f"{study.name}: {witness.order(study)}" for study in studies if study.frozen]
    yield from sentences([*told, *results.notes] or ["No study is frozen."])
    if left_out or cleaned:
        yield Heading(2, "What was left out")
        lost = dict.fromkeys(cleaned, "lost comments or outputs that could name the authors")
        yield from sentences(f"`{path}` {why}" for path, why in (*left_out.items(), *lost.items()))


def _left_out(contents: Contents) -> Iterator[str]:
    yield from (f"Left out {path}, which {why}." for path, why in contents.left_out.items())
    if contents.left_out:
        yield "A reviewer may need such a file to reproduce a run. If they may have it, add --allow PATH."
    if scripts := contents.other_scripts:
        yield (
            f"Left out {count(len(scripts), 'script')} that no run read: {listing(scripts, 20)}. If one "
            "prepares the data, add --include PATH."
        )
    if contents.without_messages:
        yield f"Took the error's text out of {count(contents.without_messages, 'failed attempt')}."


def bundle(project: Project, target: Path, choices: Choices) -> tuple[int, list[str]]:
    """Write it, and give how many files it has, and what the author should know before sending it."""
    results = Results(project)
    faults = (fault for study in project.studies.values() for fault in audit.faults_of(study))
    trust.require("score", results.faults or faults)
    contents = gather(project, choices)
    _require_room(project, target.resolve(), contents)
    notes, allow, cleaned = list(_left_out(contents)), choices.allow, list[str]()
    if choices.anonymous:
        clues = anonymity.clues_to_authors(project.archive.repository, choices.hide)
        cleaned = list(anonymity.clean(contents, contents.sealed, clues, allow))
        anonymity.require_none(contents.files, contents.sealed, clues, allow)
        notes += [f"Took comments or outputs out of the bundle's {path}." for path in cleaned]
        notes += anonymity.cautions(project, contents)
        contents.left_out = anonymity.without_telling_names(contents.left_out, clues)
    added = _tried_and_reported(contents, results)
    added[GUIDE] = markdown.document(_guide(results, contents.left_out, cleaned)).encode()
    if choices.anonymous:
        # The report quotes the plan and the rules, so what was allowed there is allowed here.
        anonymity.require_none(added, (), clues, [*allow, *anonymity.allowed_by_path(contents, clues, allow)])
    _write_zip(target.resolve(), contents.files | added)
    return len(contents.files | added), notes
