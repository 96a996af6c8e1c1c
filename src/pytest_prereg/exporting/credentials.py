"""Tells the files that look as if they held a password, a token or a private key."""

import re

from .scanning import Clue, scan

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
            r"""["'\]]{0,2} ?[:=] ?["']?(?=[\w+/-]{0,80}\d)[\w+/-]{12,200}(?![\w(.\[])""",
            re.IGNORECASE,
        ),
        in_binary=False,
    ),
]


def why_secret(path: str, content: bytes) -> str | None:
    """The reason, in words that follow the file's name and do not repeat the secret."""
    if _NAMES.fullmatch(path):
        return "has the name of a file of secrets"
    if found := next(scan(path, content, _CLUES), None):
        return f"seems to hold {found.what}" + (f" on line {found.line}" if found.line else "")
    return None
