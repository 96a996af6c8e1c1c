"""What could tell a reviewer who the authors are.

The names that git and this machine know, and any address.
"""

import getpass
import re
import socket
import sys
import tomllib
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from ..storage.git import Repository
from .scanning import Clue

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
        part="@",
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
    yield Clue(what, pattern, in_binary=len(text) > 5, part=text.split()[-1].lower())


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
            yield Clue(what, re.compile(re.escape(family), re.IGNORECASE), part=family.lower())
        else:
            # Many a short family name is also a word, such as Long or Field, so it counts only as it is
            # spelt, or before a year as in a citation's key.
            yield from _word(what, family, flags=0)
            key = rf"(?<![A-Za-z]){re.escape(family)}(?:19|20)\d\d[A-Za-z]"
            yield Clue(what, re.compile(key, re.IGNORECASE), part=family.lower())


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


def clues(repository: Repository, more: Iterable[str]) -> list[Clue]:
    """`more` has what only the authors can know, such as the name of their institute."""
    found = list(map(_hidden, more))
    found += [*_of_git(repository), *_of_the_package(repository.root), *_of_this_machine(repository.root)]
    return list({clue.pattern: clue for clue in [*found, *_ANYONES]}.values())
