"""Looks through a file for text that must not be passed on, and says where it stands."""

import codecs
import json
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

_UTF_16 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_JSON_FILES = (".json", ".jsonl", ".ipynb")
_JSON_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+')
_EMBEDDED = re.compile(r'(?<=;base64,)[\w+/=]+|(?<="image/png": ")[\w+/=]+')


class Clue(NamedTuple):
    """Something to look for."""

    what: str
    """Such as "an e-mail address"."""
    pattern: re.Pattern[str]
    in_binary: bool = True
    """False for a pattern so short or loose that the bytes of a large array would match it by chance."""
    part: str = ""
    """Text that every match holds, in lower case. It is far quicker to look for, and most files lack it."""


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
    text, lined = readable(path, content), is_text(content)
    lowered, seen = text.lower(), {word.casefold() for word in allowed}
    for clue in clues:
        matches = list(clue.pattern.finditer(path))
        if (lined or clue.in_binary) and clue.part in lowered:
            matches += clue.pattern.finditer(text)
        for match in matches:
            if match[0].casefold() not in seen and not _within_any(match, allowed):
                seen.add(match[0].casefold())
                line = 1 + text.count("\n", 0, match.start()) if lined and match.string is text else None
                yield Finding(path, line, clue.what, match[0])
