"""Tells the files that look as if they held a password, a token or a private key."""

import re

from ..paths import RECORD
from .scanning import Clue, is_text, readable, scan

_NAMES = re.compile(
    r"(.*/)?(\.env(\..*)?|.*\.env|\.envrc|[._]netrc|\.pypirc|\.npmrc|\.pgpass|\.git-credentials|kaggle\.json|"
    r"id_(rsa|dsa|ecdsa|ed25519)|\.?(credentials|secrets?)(\.(json|ya?ml|toml|ini|txt))?|"
    r".*\.(key|p12|pfx|jks|kdbx)|\.(ssh|aws|gnupg)/.*)",
    re.IGNORECASE,
)
_CLUES = [
    Clue("a private key", re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY")),
    Clue(
        "an access token",
        re.compile(
            r"(?<![\w-])(AKIA[0-9A-Z]{16}|gh[pousr]_\w{36}|github_pat_\w{40}|glpat-[\w-]{20}|hf_[A-Za-z0-9]{34}|"
            r"sk-(?=[\w-]{0,80}[A-Z])[\w-]{32}|xox[abprs]-[\w-]{20}|AIza[\w-]{35}|wandb_v1_\w{20})"
        ),
    ),
    Clue("an address with a password", re.compile(r"://[\w.%-]{1,80}:[^\s/@${<]{3,200}@\w"), in_binary=False),
    # A value with no digit is more often the name of a variable, or a word such as "<|endoftext|>".
    Clue(
        "a password or key",
        re.compile(
            r"""(api[_-]?key|secret([_-]?(access[_-]?)?key)?|passw(or)?d|(access|auth|api|hf)[_-]?token|login\(key)"""
            r"""["'\]]{0,2}(: ?str)? ?[:=] ?["']?(?=[\w+/-]{0,80}\d)[\w+/-]{12,200}(?![\w(.\[])""",
            re.IGNORECASE,
        ),
        in_binary=False,
    ),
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
    if _NAMES.fullmatch(path):
        return "has the name of a file of secrets"
    if found := next(scan(path, content, _CLUES), None):
        return f"seems to hold {found.what}" + (f" on line {found.line}" if found.line else "")
    if is_text(content) and (line := _line_of_key(path, readable(path, content))):
        return f"seems to hold a key on line {line}"
    return None
