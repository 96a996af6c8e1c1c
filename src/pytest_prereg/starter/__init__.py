"""Writes a small working study into a project, and overwrites nothing."""

import json
import os
import re
import sys
import tempfile
from collections.abc import Sequence
from importlib.metadata import distribution
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit
from urllib.request import url2pathname

from ..errors import PreregError, listing
from ..files import write_whole
from ..paths import LEDGERS, PLAN_FILE, RULES, find_root
from ..plan.load import json_schema, load_plan
from ..storage.git import Repository
from .draft import Script, placeholders_of

SCHEMA_FILE = "hypotheses.schema.json"
WORKFLOW = ".github/workflows/prereg.yml"
SECRETS = "    secrets: [.env]   # never compared between runs, so keep no setting in it\n"


class Declared(NamedTuple):
    """The patterns of a drafted plan."""

    code: Sequence[str] = ()
    inputs: Sequence[str] = ()
    left_out: Sequence[str] = ()
    """What was taken for notes or outputs."""


class Started(NamedTuple):
    written: list[str]
    kept: list[str]
    warnings: list[str]


def _template(template: str, /, **fields: str) -> bytes:
    text = (files(__name__) / "templates" / f"{template}.txt").read_text(encoding="utf-8")
    return re.sub(r"@(\w+)@", lambda field: fields[field[1]], text).encode()


def installed_from(root: Path) -> str | None:
    """What pip was given to install this package, if another machine could use it too."""
    origin = json.loads(distribution("pytest-prereg").read_text("direct_url.json") or "{}")
    url = urlsplit(origin.get("url", ""))
    if url.scheme == "file":
        path = Path(url2pathname(url.path)).resolve()
        inside = path.is_relative_to(root) and "vcs_info" not in origin
        return f"./{path.relative_to(root).as_posix()}" if inside else None
    if not url.scheme or url.query or url.username not in (None, "git") or url.password:
        return None  # it may hold a token
    if vcs := origin.get("vcs_info"):
        folder = f"#subdirectory={origin['subdirectory']}" if "subdirectory" in origin else ""
        return f"{vcs['vcs']}+{url.geturl()}@{vcs['commit_id']}{folder}"
    return url.geturl()


def _workflow(source: str | None, folder: str) -> bytes:
    if any("${{" in text for text in (source or "", folder)):
        raise PreregError("a workflow would take the ${{ in the source or the folder's name for a command.")
    if source and not re.search(r"[/\\]|\.whl$", source):
        raise PreregError(
            f"--source takes a git URL or a path, not {source!r}: pytest-prereg is not on PyPI, so a name "
            "would install nothing, or somebody else's package."
        )
    return _template(
        "workflow",
        source=json.dumps(source, ensure_ascii=False) if source else "${{ vars.PREREG_SOURCE }}",
        folder=json.dumps(folder or ".", ensure_ascii=False),
        python="{}.{}".format(*sys.version_info),
    )


def _study(root: Path, name: str, script: Script | None, declared: Declared) -> dict[str, bytes]:
    """The study's files. The plan is last, so that a start that was cut short can be made again."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", name):
        raise PreregError(
            f"{name!r} also names a Python package, so use a letter, then letters, digits and _."
        )
    rules = f"{RULES}/test_{name}.py"
    secrets = SECRETS if (root / ".env").is_file() else ""
    if script:
        fields = placeholders_of(script) | {"name": name, "secrets": secrets}
        fields |= {key: json.dumps(paths, ensure_ascii=False) for key, paths in declared._asdict().items()}
        sources, plan = {rules: _template("command_rules", **fields)}, _template("command_plan", **fields)
        _require_valid(plan)
    else:
        sources = {rules: _template("rules", name=name), f"experiments/{name}/runner.py": _template("runner")}
        plan = _template("plan", name=name, secrets=secrets)
    paths = (*sources, f"experiments/{name}.py", f"experiments/{name}/runs", f"{LEDGERS}/{name}")
    there = {path: (root / path).read_bytes() for path in sources if (root / path).is_file()}
    as_wanted = [path for path in there if there[path] == sources[path]]
    if taken := [path for path in paths if os.path.lexists(root / path) and path not in as_wanted]:
        raise PreregError(
            f"the project already has {listing(taken)}, and nothing is overwritten. "
            "Give the study another name: prereg init NAME"
        )
    if (root / "experiments.py").exists():
        raise PreregError("experiments.py would hide the folder experiments/, where runners go. Rename it.")
    return sources | {".gitignore": _template("ignore"), PLAN_FILE: plan}


def _require_valid(plan: bytes) -> None:
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder) / PLAN_FILE).write_bytes(plan)
        try:
            load_plan(file)
        except PreregError as error:
            raise PreregError(f"nothing was written, since the plan would be refused:\n{error}") from None


def start(root: Path, name: str, source: str | None, script: Script | None, declared: Declared) -> Started:
    """Write the example or, given a script, a draft around it.

    Where there is a plan already, only the schema and the workflow are added.
    """
    root = root.resolve()
    if (above := find_root(root)) not in (None, root):
        raise PreregError(f"this folder is inside the project at {above}. Add the study to its {PLAN_FILE}.")
    if above and script:
        raise PreregError(f"there is a {PLAN_FILE} already, and nothing is overwritten. Add the study to it.")
    source = source or installed_from(root)
    git = Repository(root).ask
    folder = git("rev-parse", "--show-prefix").rstrip("/\n")
    wanted = {SCHEMA_FILE: json_schema(), WORKFLOW: _workflow(source, folder)}
    if not above:
        wanted |= _study(root, name, script, declared)
    kept = [path for path in wanted if os.path.lexists(root / path)]
    new = [path for path in wanted if path not in kept]
    for parent in {parent for path in new for parent in Path(path).parents}:
        if os.path.lexists(root / parent) and not (root / parent).is_dir():
            raise PreregError(f"{parent} is a file, and the study needs a folder of that name. Rename it.")
    write_whole({root / path: wanted[path] for path in new})

    warnings = []
    if declared.left_out:
        warnings.append(
            f"Taken for notes or outputs: {listing(declared.left_out, 20)}. If the runs read one, add it to "
            "`code` or `inputs`."
        )
    if WORKFLOW in new and not source:
        warnings.append(
            f"Before CI can run, set PREREG_SOURCE in {WORKFLOW} to where pip finds pytest-prereg: a git "
            "URL, or the path of a wheel in the repository."
        )
    if WORKFLOW in new and folder:
        warnings.append(f"GitHub reads workflows only at the repository's top: move {WORKFLOW} there.")
    if PLAN_FILE in new and (ignored := git("check-ignore", "--verbose", *new)):
        patterns = (line.partition("\t")[0] for line in ignored.splitlines())
        if hiding := [line for line in dict.fromkeys(patterns) if not re.search(r":\d+:!", line)]:
            warnings.append(f"Git ignores files that the study must commit. Mend {listing(hiding)}")
    if above:
        kept.append(PLAN_FILE)
    return Started(new, kept, warnings)
