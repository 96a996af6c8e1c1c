"""An anonymous bundle: what could tell a reviewer who the authors are, and what is done where it is found.

It is taken out where that changes no digest. Anywhere else it stops the bundle.
"""

import getpass
import json
import re
import socket
import sys
import tomllib
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from ..errors import PreregError, count, listing
from ..paths import PLAN_FILE, RECORD
from ..project import launches
from ..project.project import Project
from ..storage.git import Repository
from ..storage.syntax import digest_source
from .contents import Contents
from .scanning import Clue, Finding, is_text, readable, scan

MOST_LISTED = 20
_ADDRESS = re.compile(r"\b[a-z][a-z+]{1,9}://(?:[^\s/@]{1,200}@)?([\w.-]+\w)")
_NOBODY = {
    *("root", "user", "admin", "test", "runner", "ubuntu", "debian", "ec2-user", "jovyan", "vscode", "app"),
    *("localhost", "unknown", "github", "github-actions[bot]", "dependabot[bot]", "none", "(none)"),
}
"""The names that accounts and machines have by default."""
_LONG_NAME = 7
"""A family name of this many letters is seldom a word, so it counts in any case and within other words."""
_PUBLIC_HOSTS = re.compile(
    r"(.*\.)?(github|gitlab|bitbucket|codeberg|huggingface|hf|gmail|googlemail|outlook|hotmail|yahoo|icloud|"
    r"proton|protonmail|qq|163|example)\.(com|org|net|co|me)|localhost.*"
)
_REMOTE = re.compile(
    r"(?:[\w+]+://)?(?:[^/]*@)?(?P<host>[\w.-]{2,})(?::\d+/|[:/])/?(?P<path>.+?)(?:\.git)?/?"
)
_ANYONES = [
    Clue(
        "an e-mail address",
        # The product of two matrices, as in `x@w.mean()`, is none, and nor is a metric's file, `pass@1.csv`.
        re.compile(
            r"(?<![\w.+-])(?!git@)[\w.+-]{1,64}@(?!self\.)(?:[A-Za-z0-9-]{1,63}\.){1,6}"
            r"(?:[a-z]{2}|com|org|net|edu|gov|mil|int|info|dev|tech|local|test|example|invalid)(?<!\.py)(?![\w(])",
        ),
        in_binary=False,
        parts=["@"],
    ),
    Clue(
        "a path on some machine",
        re.compile(
            r"(?<![\w.}*>~-])/(?:home\w?|Users|users|scratch|mnt|media|Volumes|data|work|projects?|nfs|afs|net|"
            r"gpfs|lustre|cluster|srv)/[\w.-]+|\b[A-Z]:[\\/]{1,2}Users[\\/]{1,2}[\w.-]+"
        ),
    ),
]


def _word(what: str, text: str, flags: int = re.IGNORECASE) -> Iterator[Clue]:
    """A clue for a text that stands by itself, however its words are joined, as in `jane_doe`."""
    text = unicodedata.normalize("NFC", text.strip())
    if text.casefold() in _NOBODY or len(text.encode()) < 3:
        return
    body = r"[\s._-]{0,2}".join(map(re.escape, text.split()))
    # Only Latin letters mark off a word: Chinese has no spaces, and `jane2` is still Jane.
    pattern = re.compile(rf"(?<![A-Za-z]){body}(?![A-Za-z])", flags)
    yield Clue(what, pattern, in_binary=len(text) > 5, parts=[text.split()[-1].lower()])


def _unaccented(text: str) -> str:
    return "".join(part for part in unicodedata.normalize("NFD", text) if not unicodedata.combining(part))


def _person(name: str) -> Iterator[Clue]:
    what = "an author's name"
    for spelling in dict.fromkeys([unicodedata.normalize("NFC", name), _unaccented(name)]):
        yield from _word(what, spelling)
        *given, family = spelling.split() or [""]
        if not given or spelling.casefold() in _NOBODY:
            continue
        if len(family) >= _LONG_NAME:
            yield Clue(what, re.compile(re.escape(family), re.IGNORECASE), parts=[family.lower()])
        else:
            # Many a short family name is also a word, such as Long or Field, so it counts only as it is
            # spelt, or before a year as in a citation's key.
            yield from _word(what, family, flags=0)
            key = rf"(?<![A-Za-z]){re.escape(family)}(?:19|20)\d\d[A-Za-z]"
            yield Clue(what, re.compile(key, re.IGNORECASE), parts=[family.lower()])


def _hidden(text: str) -> Clue:
    """A clue for a text given with --hide, even where it is wrapped over lines or joined as in a path."""
    words = unicodedata.normalize("NFC", text).split()
    pattern = r"[\s#._-]*".join(map(re.escape, words)) or re.escape(text)
    return Clue("a text given with --hide", re.compile(pattern, re.IGNORECASE))


def _host(what: str, host: str) -> Iterator[Clue]:
    if not _PUBLIC_HOSTS.fullmatch(host.lower()):
        yield from _word(what, host)


def _of_address(address: str) -> Iterator[Clue]:
    account, _, host = address.rpartition("@")
    yield from _word("an author's e-mail address", address)
    if host == "users.noreply.github.com":
        yield from _word("an author's account", account.rpartition("+")[2])
    yield from _host("the domain of an author's e-mail address", host)


def _of_git(repository: Repository) -> Iterator[Clue]:
    with suppress(FileNotFoundError):  # git is not installed
        # The user's own settings name them even where there is no repository.
        pattern = r"^(user\.(name|email)|github\.user|remote\..*\.(push)?url)$"
        settings = repository.run("config", "-z", "--get-regexp", pattern, statuses=(0, 1))
        for setting in settings.decode(errors="replace").split("\0")[:-1]:
            key, _, value = setting.partition("\n")
            if not key.startswith("remote."):
                yield from _of_address(value) if "@" in value else _person(value)
            elif remote := _REMOTE.fullmatch(value):
                yield from _host("the host of a git remote", remote["host"])
                yield from _word("the owner of a git remote", remote["path"].rpartition("/")[0].lstrip("~"))
    people = "%an <%ae>%n%cn <%ce>%n%(trailers:key=Co-authored-by,key=Signed-off-by,valueonly)"
    for line in sorted(set(repository.ask("log", "--all", f"--format={people}").splitlines())):
        name, _, address = line.partition("<")
        yield from _person(name)
        yield from _of_address(address.removesuffix(">"))


def _of_the_package(root: Path) -> Iterator[Clue]:
    with suppress(OSError, ValueError, AttributeError):
        package = tomllib.loads((root / "pyproject.toml").read_text("utf-8")).get("project", {})
        for person in (*package.get("authors", ()), *package.get("maintainers", ())):
            yield from _person(person.get("name", ""))
            yield from _of_address(person.get("email", ""))


def _of_this_machine(root: Path) -> Iterator[Clue]:
    with suppress(KeyError, OSError):  # a container's user may have no name
        yield from _word("the user's name", getpass.getuser())
        if sys.platform != "win32":
            import pwd

            yield from _person(pwd.getpwnam(getpass.getuser()).pw_gecos.partition(",")[0])
    host = socket.gethostname()
    for name in dict.fromkeys([host, host.partition(".")[0]]):
        yield from _host("this machine's name", name)
    for folder in (root, Path.home()):
        if folder != folder.parent:
            pattern = rf"(?<![\w.}}*<-]){re.escape(str(folder))}(?![\w-])"
            yield Clue("a path on this machine", re.compile(pattern), in_binary=len(str(folder)) > 5)


def clues_to_authors(repository: Repository, more: Iterable[str]) -> list[Clue]:
    """`more` has what only the authors can know, such as the name of their institute."""
    found = list(map(_hidden, more))
    found += [*_of_git(repository), *_of_the_package(repository.root), *_of_this_machine(repository.root)]
    return list({clue.pattern: clue for clue in [*found, *_ANYONES]}.values())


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
