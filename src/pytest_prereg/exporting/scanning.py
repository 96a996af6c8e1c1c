"""Looks through a file for text that must not be passed on: any that a caller names, and secrets."""

import codecs
import html
import json
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

from ..paths import RECORD

_UTF_16 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_JSON_FILES = (".json", ".jsonl", ".ipynb")
_JSON_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+')
_BYTE_ESCAPES = re.compile(r"(?:\\x[0-9a-fA-F]{2}|\\[0-3][0-7]{2})+")
_CODE_ESCAPES = re.compile(r"\\u[0-9a-fA-F]{4}|\\U000[0-9a-fA-F]{5}")
_URL_ESCAPES = re.compile(r"(?:%[0-9a-fA-F]{2})+")
_ENTITY = re.compile(r"&#?\w{1,30};")
_TEX_LETTER = re.compile(
    r"""\\(?:["'`^~=.] ?|[uvHcdbrk](?: |(?={)))(?:{\\?\w}|\\[ij]\b ?|\w)|\\(?i:ss|ae|oe|aa|[oli])\b ?"""
)
_EMBEDDED = re.compile(r'(?<=;base64,)[\w+/=]+|(?<="image/png": ")[\w+/=]+')


class Clue(NamedTuple):
    """Something to look for."""

    what: str
    """Such as "an e-mail address"."""
    pattern: re.Pattern[str]
    in_binary: bool = True
    """False for a pattern so short or loose that the bytes of a large array would match it by chance."""
    parts: Sequence[str] = ("",)
    """Every match holds one of these, in lower case. Most files lack them, which is quick to tell."""


class Finding(NamedTuple):
    path: str
    line: int | None
    """None in a file's name, or in a file that is no text."""
    what: str
    text: str

    @property
    def place(self) -> str:
        return self.path if self.line is None else f"{self.path}:{self.line}"


def is_text(content: bytes) -> bool:
    """As for git, text is whatever holds no NUL. So is UTF-16, in which PowerShell saves a log."""
    return b"\0" not in content or content.startswith(_UTF_16)


def _unescaped(found: re.Match[str]) -> str:
    with suppress(ValueError):
        return json.loads(f'"{found[0]}"').replace("\n", " ")
    return found[0]


def readable(path: str, content: bytes) -> str:
    """A file as a reader would see it: with JSON's escapes undone, and without the images of a page."""
    text = content.decode("utf-16" if content.startswith(_UTF_16) else "utf-8", errors="replace")
    if path.endswith((".html", ".ipynb")):
        text = _EMBEDDED.sub("", text)
    if path.endswith(_JSON_FILES):
        text = _JSON_ESCAPES.sub(_unescaped, text)
    return unicodedata.normalize("NFC", text)


def _decoded(content: bytes) -> str:
    """What is not UTF-8 is most often in Windows' form of Latin-1."""
    try:
        return content.decode()
    except UnicodeError:
        return content.decode("cp1252", errors="replace")


@lru_cache(4096)
def _from_tex(letter: str) -> str:
    from pylatexenc.latex2text import LatexNodes2Text

    return LatexNodes2Text().latex_to_text(letter)


_UNDOINGS: dict[re.Pattern[str], Callable[[str], str]] = {
    _BYTE_ESCAPES: lambda text: _decoded(codecs.decode(text, "unicode_escape").encode("latin-1")),
    _CODE_ESCAPES: lambda text: codecs.decode(text, "unicode_escape"),
    _URL_ESCAPES: lambda text: _decoded(unquote_to_bytes(text)),
    _ENTITY: html.unescape,
    _TEX_LETTER: _from_tex,
    # BibTeX puts braces around a letter, to group it with its accent or to keep it a capital.
    re.compile(r"{[^\W\d]?}"): lambda text: text[1:-1],
}
"""How Python, YAML, git, URLs, HTML and BibTeX spell a letter, each with the way back."""


def _undone(undo: Callable[[str], str], found: re.Match[str]) -> str:
    return undo(found[0]).replace("\n", " ")


def _readings(path: str, content: bytes) -> list[str]:
    """A file as it stands and, if that differs, with every escape undone. Both have the same lines."""
    text = plain = readable(path, content)
    if not is_text(content):
        return [text]
    if "\ufffd" in text and not content.startswith(_UTF_16):
        plain = readable(path, _decoded(content).encode())
    if any(mark in plain for mark in "\\%&{"):  # every escape begins with one, and most tables have none
        for pattern, undo in _UNDOINGS.items():
            plain = pattern.sub(partial(_undone, undo), plain)
    return list(dict.fromkeys([text, unicodedata.normalize("NFC", plain)]))


def _within_any(match: re.Match[str], texts: Iterable[str]) -> bool:
    """Whether a match is part of one of these texts where it stands, as Chester is of Manchester."""
    for text in texts:
        around = match.string[max(0, match.end() - len(text)) : match.start() + len(text)]
        if len(text) > len(match[0]) and text.casefold() in around.casefold():
            return True
    return False


def scan(
    path: str, content: bytes, clues: Iterable[Clue], allowed: Collection[str] = ()
) -> Iterator[Finding]:
    """Each different text that matches a clue, where it first stands.

    `allowed` has texts and paths to pass.
    """
    if path in allowed:
        return
    if RECORD.match(path) and path.endswith(".parquet"):
        from ..storage.arrow import texts_in

        content = texts_in(content)
    texts, lined = {text: text.lower() for text in _readings(path, content)}, is_text(content)
    seen = {word.casefold() for word in allowed}
    for clue in clues:
        matches = list(clue.pattern.finditer(path))
        for text, lowered in texts.items():
            if (lined or clue.in_binary) and any(part in lowered for part in clue.parts):
                matches += clue.pattern.finditer(text)
        for match in matches:
            if match[0].casefold() not in seen and not _within_any(match, allowed):
                seen.add(match[0].casefold())
                in_text = lined and match.string is not path
                line = 1 + match.string.count("\n", 0, match.start()) if in_text else None
                yield Finding(path, line, clue.what, match[0])


_SECRET_FILES = re.compile(
    r"(.*/)?(\.env(\..*)?|.*\.env|\.envrc|[._]netrc|\.pypirc|\.npmrc|\.pgpass|\.git-credentials|kaggle\.json|"
    r"id_(rsa|dsa|ecdsa|ed25519)|\.?(credentials|secrets?)(\.(json|ya?ml|toml|ini|txt))?|"
    r".*\.(key|p12|pfx|jks|kdbx)|\.(ssh|aws|gnupg)/.*)",
    re.IGNORECASE,
)
_TOKEN = re.compile(
    r"(?<![\w-])(AKIA[0-9A-Z]{16}|gh[pousr]_\w{36}|github_pat_\w{40}|glpat-[\w-]{20}|hf_[A-Za-z0-9]{34}|"
    r"sk-(?=[\w-]{0,80}[A-Z])[\w-]{32}|xox[abprs]-[\w-]{20}|AIza[\w-]{35}|wandb_v1_\w{20})"
)
_TOKEN_PREFIXES = ("akia", "gh", "github_", "glpat-", "hf_", "sk-", "xox", "aiza", "wandb_")
_PASSWORD_IN_ADDRESS = re.compile(r"://[\w.%-]{1,80}:[^\s/@${<]{3,200}@\w")
# A value with no digit is more often the name of a variable, or a word such as "<|endoftext|>".
_ASSIGNED = re.compile(
    r"(api[_-]?key|secret([_-]?(access[_-]?)?key)?|passw(or)?d|(access|auth|api|hf)[_-]?token|login\(key)"
    r"""["'\]]{0,2}(: ?str)? ?[:=] ?["']?(?=[\w+/-]{0,80}\d)[\w+/-]{12,200}(?![\w(.\[])""",
    re.IGNORECASE,
)
_SECRETS = [
    Clue("a private key", re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY"), parts=["private key"]),
    Clue("an access token", _TOKEN, parts=_TOKEN_PREFIXES),
    Clue("an address with a password", _PASSWORD_IN_ADDRESS, in_binary=False, parts=["://"]),
    Clue("a password or key", _ASSIGNED, in_binary=False, parts=("key", "secret", "passw", "token")),
]
# Many services' keys have no prefix. Those of W&B look just like the id of a git commit.
_RANDOM = re.compile(r"(?<![\w/@.+-])(?=\w*\d)(?=\w*[A-Za-z])[A-Za-z0-9]{32,64}(?![\w/+]|[.-]\w)")
_SECRET_WORD = re.compile(
    r"((api|access|secret|[_-])key|token|secret|passw(or)?d|login|bearer)(: ?str)?\W{1,6}$", re.IGNORECASE
)
_DIGEST_WORD = re.compile(
    r"commit|rev(ision)?\b|ref\b|sha|hash|digest|checksum|md5|\bgit|version", re.IGNORECASE
)
MOST_KEYS = 3
"""A file with more random texts that nothing explains is a list of ids or digests."""


def _line_of_key(path: str, text: str) -> int | None:
    """Of a long random text that follows a word for a key, or that looks like W&B's and is called nothing."""
    unexplained: dict[str, int] = {}
    for found in _RANDOM.finditer(text):
        before = text[max(0, found.start() - 60) : found.start()].rpartition("\n")[2]
        if _DIGEST_WORD.search(before[-30:]):
            continue
        # The record has a digest beside the name of each file, whatever that is called.
        if RECORD.match(path) and re.search(r'": ?"$', before):
            continue
        if _SECRET_WORD.search(before):
            return 1 + text.count("\n", 0, found.start())
        if re.fullmatch("[0-9a-f]{40}", found[0]) and not RECORD.match(path):
            unexplained.setdefault(found[0], found.start())
    return 1 + text.count("\n", 0, min(unexplained.values())) if 0 < len(unexplained) <= MOST_KEYS else None


def why_secret(path: str, content: bytes) -> str | None:
    """The reason, in words that follow the file's name and do not repeat the secret."""
    if _SECRET_FILES.fullmatch(path):
        return "has the name of a file of secrets"
    if found := next(scan(path, content, _SECRETS), None):
        return f"seems to hold {found.what}" + (f" on line {found.line}" if found.line else "")
    if is_text(content) and (line := _line_of_key(path, readable(path, content))):
        return f"seems to hold a key on line {line}"
    return None
