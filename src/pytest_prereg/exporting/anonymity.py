"""Makes a bundle's files anonymous where that changes no digest, and says what it could not remove."""

import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from ruamel.yaml import YAML, YAMLError

from ..errors import PreregError, count, listing
from ..paths import PLAN_FILE, RECORD
from ..project import launches
from ..project.project import Project
from ..storage.syntax import digest_source
from .contents import Contents
from .scanning import Clue, Finding, is_text, readable, scan

MOST_LISTED = 20
_ADDRESS = re.compile(r"\b[a-z][a-z+]{1,9}://(?:[^\s/@]{1,200}@)?([\w.-]+\w)")


def _without_comments(text: str, telling: Callable[[str], bool], meaning: Callable[[str], Any]) -> str:
    """Text less each comment that is `telling`.

    A `#` may also stand within a string, so a cut is kept only if the text's `meaning` stays the same.
    """
    lines, before = text.split("\n"), meaning(text)
    for number, line in enumerate(lines):
        for start in (found.start() for found in re.finditer("#", line) if telling(line[found.start() :])):
            cut = [*lines[:number], line[:start].rstrip(" \t"), *lines[number + 1 :]]
            with suppress(PreregError, YAMLError):
                if meaning("\n".join(cut)) == before:
                    lines[number] = cut[number]
                    break
    return "\n".join(lines)


def _only_code(content: bytes) -> bytes:
    """A notebook with its code cells alone, which are all that its digest counts."""
    notebook = json.loads(content)
    blank: dict[str, Any] = {"metadata": {}, "outputs": [], "execution_count": None}
    notebook["cells"] = [cell | blank for cell in notebook["cells"] if cell["cell_type"] == "code"]
    notebook["metadata"] = {}
    return json.dumps(notebook, indent=1).encode()


def _cleaned(path: str, content: bytes, clues: Sequence[Clue], allow: Collection[str]) -> bytes:
    def telling(comment: str) -> bool:
        return any(scan("", comment.encode(), clues, allow))

    with suppress(PreregError, YAMLError, ValueError, KeyError, TypeError):  # it is not what its name says
        if path.endswith(".ipynb"):
            return _only_code(content)
        if path.endswith(".py"):
            text = content.decode("utf-8-sig")
            return _without_comments(text, telling, lambda text: digest_source(text, path)).encode()
        if path == PLAN_FILE:
            text = content.decode()
            return _without_comments(text, telling, YAML(typ="base", pure=True).load).encode()
    return content


def clean(
    contents: Contents, frozen: Collection[str], clues: Sequence[Clue], allow: Collection[str]
) -> Iterator[str]:
    """Alter the files that can be altered, and give their paths. A frozen notebook counts byte for byte."""
    for path, content in contents.files.items():
        can_change = (
            path == PLAN_FILE or path.endswith(".py") or (path.endswith(".ipynb") and path not in frozen)
        )
        if not can_change or not any(scan(path, content, clues, allow)):
            continue
        if (cleaned := _cleaned(path, content, clues, allow)) != content:
            contents.files[path] = cleaned
            yield path


def require_none(
    files: Mapping[str, bytes], sealed: Collection[str], clues: Sequence[Clue], allow: Collection[str]
) -> None:
    """Refuse, if a file holds what a clue looks for. Each text is told once, however many files have it."""
    groups: dict[tuple[str, bool], list[Finding]] = {}
    for path, content in files.items():
        for finding in scan(path, content, clues, allow):
            groups.setdefault((finding.text, path in sealed), []).append(finding)
    if not groups:
        return
    lines = ["no bundle was written, since it would not be anonymous:"]
    for (text, is_sealed), (first, *others) in list(groups.items())[:MOST_LISTED]:
        place = f"{first.place} and {count(len(others), 'more file')}" if others else first.place
        lines.append(f"- {text!r} is {first.what}, in {place}" + (" (frozen or stored)" if is_sealed else ""))
    if len(groups) > MOST_LISTED:
        lines.append(f"- and {len(groups) - MOST_LISTED} more")
    if any(is_sealed for _, is_sealed in groups):
        lines.append("A frozen or stored file cannot be altered: its digest is part of the record.")
    if not all(is_sealed for _, is_sealed in groups):
        lines.append(
            "Edit any other file, or leave it out with --exclude PATH. If it is a run's code, `prereg "
            "reproduce` then shows other code."
        )
    lines.append("If a text gives no one away, or you accept that it does, add --allow TEXT or --allow PATH.")
    raise PreregError("\n".join(lines))


def cautions(project: Project, contents: Contents) -> Iterator[str]:
    """What names no one, and might still lead to the authors."""
    commits, places = set[str | None](), set[str]()
    for study in project.studies.values():
        commits.update(run.manifest.get("commit") for s in study.sets.values() for run in s.attempts)
        found = (seen.launch for seen in launches.on_record(study))
        places.update(one["where"] for one in found if launches.is_on_another_ref(one))
    if hashes := sorted(f"{commit:.10}" for commit in commits if commit):
        yield (
            f"The stored runs name the commits that they were made at ({listing(hashes, 3)}), and cannot be "
            "altered. A search for one finds the repository, if that is public."
        )
    if on_refs := sorted(places):
        yield f"The record says that runs were found {listing(on_refs, 3)}, and cannot be altered."
    hosts: dict[str, str] = {}
    for path, content in contents.files.items():
        if is_text(content) and b"://" in content:
            for host in _ADDRESS.findall(readable(path, content)):
                hosts.setdefault(host, f"{host} (in {path})")
    if hosts:
        yield f"See that none of these hosts is yours: {listing(hosts.values(), 12)}."
    if tokens := [path for path in contents.files if path.endswith(".tsr")]:
        yield f"The timestamps name the authority that signed them ({count(len(tokens), 'token')})."
    # The record's tokens and matrices hold nothing compressed.
    others = (path for path in contents.files if not RECORD.match(path))
    if opaque := [path for path in others if not is_text(contents.files[path])]:
        yield f"These are not plain text, and what is compressed in them was not searched: {listing(opaque)}."


def allowed_by_path(contents: Contents, clues: Sequence[Clue], allow: Collection[str]) -> Iterator[str]:
    """What the clues find in the files that were allowed whole."""
    for path in contents.files.keys() & set(allow):
        yield from (finding.text for finding in scan(path, contents.files[path], clues))


def without_telling_names(left_out: Mapping[str, str], clues: Sequence[Clue]) -> dict[str, str]:
    """The reviewer is told of each file that was left out, but not by a name that gives an author away."""
    told = {}
    for number, (path, why) in enumerate(left_out.items(), 1):
        told[f"(file {number}, name withheld)" if any(scan(path, b"", clues)) else path] = why
    return told
