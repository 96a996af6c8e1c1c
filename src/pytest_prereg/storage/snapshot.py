"""What a freeze holds: a study's plan, the source of its rules, and the digests of its other frozen files."""

import ast
import difflib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from os.path import commonprefix
from pathlib import Path
from typing import Any, Self

import rfc8785

from ..errors import PreregError
from ..files import digest_bytes
from ..paths import files_matching
from ..plan.schema import StudyPlan
from .documents import refuse_pointer
from .format import VersionBody
from .syntax import digest_source, parse, read_source

_ABSENT = object()
_CONTEXT = 30
"""The characters that are shown on each side of a change in a long text."""


@dataclass(frozen=True)
class Snapshot:
    written: dict[str, Any]
    """The keys that the user wrote, and no defaults, which a later release may add to."""
    sources: dict[str, str]
    files: dict[str, str]
    origins: dict[str, str]
    """What its drawn seeds derive from. That follows from the freeze, and is no part of it."""

    @classmethod
    def take(cls, root: Path, plan: StudyPlan) -> Self:
        paths: list[str] = []
        for pattern in plan.frozen:
            if not (found := files_matching(root, pattern)):
                raise PreregError(
                    f"{pattern} is listed under `frozen` but names no file. Restore it, or mend the list."
                )
            paths += found
        if loose := sorted(plan.readers.difference(paths)):
            raise PreregError(
                f"{loose[0]} reads a command's files, and so decides their values. Add it to `frozen`."
            )
        return cls(
            plan.model_dump(exclude_unset=True),
            {path: read_source(root, path) for path in paths if path.endswith(".py")},
            {path: _digest_file(root, path) for path in paths if not path.endswith(".py")},
            plan.origins,
        )

    @classmethod
    def from_event(cls, body: VersionBody, origins: dict[str, str]) -> Self:
        sources = {path: "\n".join(lines) for path, lines in body["sources"].items()}
        return cls(body["plan"], sources, body["files"], origins)

    @property
    def paths(self) -> list[str]:
        return [*self.sources, *self.files]

    def to_event(self) -> dict[str, Any]:
        sources = {path: text.split("\n") for path, text in self.sources.items()}
        return {"digest": self.digest, "plan": self.written, "sources": sources, "files": self.files}

    @cached_property
    def plan(self) -> StudyPlan:
        return StudyPlan.model_validate(self.written).filled(origins=self.origins)

    @cached_property
    def digest(self) -> str:
        trees = {path: digest_source(text, path) for path, text in self.sources.items()}
        return digest_bytes(rfc8785.dumps([self.written, trees, self.files]))

    def changes_since(self, old: "Snapshot") -> list[str]:
        """What differs in meaning, as lines for a reader. Empty when only the layout does."""
        lines = list(data_changes(old.written, self.written, ""))
        lines += [f"{path}: newly frozen" for path in sorted(self.files.keys() - old.files.keys())]
        lines += [f"{path}: no longer frozen" for path in sorted(old.files.keys() - self.files.keys())]
        for path in sorted(old.files.keys() & self.files.keys()):
            if old.files[path] != self.files[path]:
                lines.append(
                    f"{path}: content changed (digest {old.files[path]:.12} -> {self.files[path]:.12})"
                )
        for path in sorted(old.sources.keys() | self.sources.keys()):
            before, after = old.sources.get(path, ""), self.sources.get(path, "")
            if before != after and digest_source(before, path) != digest_source(after, path):
                a, b = (ast.unparse(parse(text, path)).splitlines() for text in (before, after))
                lines += difflib.unified_diff(a, b, f"{path} (before)", f"{path} (after)", n=2, lineterm="")
        return lines


def _digest_file(root: Path, path: str) -> str:
    content = (root / path).read_bytes()
    try:
        refuse_pointer(content)
    except PreregError as error:
        raise PreregError(f"{path} {error}.") from None
    return digest_bytes(content)


def spelt_as(frozen: Any, typed: Any) -> Any:
    """Plain data as it was `typed`, but with 20.0 or 20 as `frozen` has that number."""
    if isinstance(frozen, dict) and isinstance(typed, dict):
        return {key: spelt_as(frozen.get(key), value) for key, value in typed.items()}
    if isinstance(frozen, list) and isinstance(typed, list) and len(frozen) == len(typed):
        return list(map(spelt_as, frozen, typed))
    if {type(frozen), type(typed)} == {int, float} and frozen == typed:
        return frozen
    return typed


def data_changes(old: Any, new: Any, place: str) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in sorted(old.keys() | new.keys()):
            yield from data_changes(
                old.get(key, _ABSENT), new.get(key, _ABSENT), f"{place}.{key}".lstrip(".")
            )
    elif repr(old) != repr(new):
        before, after = (
            "(absent)" if side is _ABSENT else rfc8785.dumps(side).decode() for side in (old, new)
        )
        if before != after:
            yield f"{place}: {_differing_part(before, after)} -> {_differing_part(after, before)}"


def _differing_part(text: str, other: str) -> str:
    """Long texts lose the start and the end that they share, but for a little context."""
    if len(text) + len(other) <= 4 * _CONTEXT:
        return text
    start = len(commonprefix([text, other]))  # noqa: RUF071
    end = len(text) - len(commonprefix([text[start:][::-1], other[start:][::-1]]))  # noqa: RUF071
    start, end = max(0, start - _CONTEXT), end + _CONTEXT
    return "..." * (start > 0) + text[start:end] + "..." * (end < len(text))
