"""Drafts a plan's `code` and `inputs` for `prereg init`, from the files that a project has.

This is a first guess, which the user reads and edits. No verdict rests on it until it is frozen.
"""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path, PurePosixPath

from ..paths import RULES, files_matching, paths_in
from ..starter import Declared
from . import tree

MOST_READ = 200
"""Files that are searched for the names of others."""
_PROSE = re.compile(r".*\.(md|rst|tex|bib|pdf|docx|png|svg|ipynb)")
_NOTES_AND_OUTPUTS = re.compile(
    r"(.*/)?(README|LICEN[CS]E|CITATION|TODO|NOTES|CHANGELOG)(\.(txt|md|rst|cff))?|.*\.(log|out|err)|"
    r"((checkpoint|ckpt|log|output|result|run)s?|cache|wandb|mlruns|lightning_logs)/.*(?<!\.py)(?<!\.sh)",
    re.IGNORECASE,
)
_COMMENTS = re.compile(r"""(?s)("{3}|'{3}).*?\1|(?<!\S)#[^\n]*""")
_SOURCES = (".py", ".sh", ".yaml", ".yml", ".toml", ".json", ".R", ".jl")
_PATH = re.compile(r"""["']([\w./-]+)|([\w.-]*[./][\w./-]*)""")
"""The start of a quoted text, or a word with a dot or a slash."""


def _mentioned(root: Path, command: str, listed: Collection[str]) -> set[str]:
    """What could be paths in a command, and in the sources but for comments. A field matches any text."""
    words = re.split(r"""[\s'"]+""", re.sub(r"\{[^{}]*\}", "*", command))
    names = {path for word in words for path in paths_in(word)}
    sources = sorted((path for path in listed if path.endswith(_SOURCES)), key=lambda path: path not in names)
    for path in sources[:MOST_READ]:
        if (root / path).stat().st_size <= tree.MOST_HASHED:
            text = _COMMENTS.sub("", (root / path).read_text(encoding="utf-8", errors="replace"))
            names.update(paths_in(quoted or bare)[0] for quoted, bare in _PATH.findall(text))
    return {name for name in names if re.match(r"\w", name) and ".." not in name and ":" not in name}


def _patterns(root: Path, top: str, paths: list[str]) -> list[str]:
    """For some files under one entry of the root: that entry or, if it holds others too, their types."""
    if files_matching(root, top) == sorted(paths):
        return [top]
    suffixes = {path: PurePosixPath(path).suffix for path in paths}
    return sorted({f"{glob.escape(top)}/**/*{one}" if one else path for path, one in suffixes.items()})


def draft(root: Path, command: str, sample: str) -> Declared:
    """`code` errs wide: it has all that git lists, but for the sample and for prose that no source names.

    `inputs` has what git ignores and the command or a source names, but for where the sample lies.
    Neither has what is named like a note, a log or a folder of outputs.
    """
    every = tree.unignored(root)
    visible = (path for path in every if "/." not in f"/{path}")
    listed = [path for path in visible if not path.startswith((f"{RULES}/", "hypotheses."))]
    mentioned = _mentioned(root, command, listed)
    left_out = set(filter(_NOTES_AND_OUTPUTS.fullmatch, listed))
    results = sample.partition("/")[0]
    if any(path.startswith(f"{results}/") and path.endswith((".py", ".sh")) for path in listed):
        results = sample
    by_top = defaultdict(list)
    for path in listed:
        is_a_result = path == results or path.startswith(f"{results}/")
        if not is_a_result and path not in left_out and (path in mentioned or not _PROSE.fullmatch(path)):
            by_top[path.partition("/")[0]].append(path)
    code = [pattern for top in sorted(by_top) for pattern in _patterns(root, top, by_top[top])]

    inputs: list[str] = []
    for name in sorted(mentioned):
        if name.partition("/")[0] == results or name.startswith(tuple(f"{outer}/" for outer in inputs)):
            continue
        files = files_matching(root, name) if glob.has_magic(name) or os.path.exists(root / name) else []
        if (
            files
            and not os.path.exists(root / name / "pyvenv.cfg")
            and all(path not in every and tree.can_be_code(path) for path in files)
        ):
            if all(map(_NOTES_AND_OUTPUTS.fullmatch, files)):
                left_out.add(name)
            else:
                inputs.append(name)
    tops = sorted({path if path.partition("/")[0] in by_top else path.partition("/")[0] for path in left_out})
    return Declared(code, inputs, left_out=[top for top in tops if top != results])
