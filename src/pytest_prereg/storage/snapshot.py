"""What a freeze holds: a study's plan, the source of its rules, and the digests of its other frozen files."""

import ast
import difflib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import rfc8785

from ..errors import PreregError
from ..files import digest_bytes
from ..plan.schema import StudyPlan
from .syntax import digest_source, parse, read_source

_ABSENT = object()


@dataclass(frozen=True)
class Snapshot:
    written: dict[str, Any]
    """The keys that the user wrote, and no defaults, which a later release may add to."""
    sources: dict[str, str]
    files: dict[str, str]

    @classmethod
    def take(cls, root: Path, plan: StudyPlan) -> Self:
        for path in plan.frozen:
            if not (root / path).is_file():
                way_out = "List its files one by one" if (root / path).is_dir() else "Restore it"
                raise PreregError(
                    f"{path} is listed under `frozen` but is no file. {way_out}, or mend the list."
                )
        return cls(
            plan.model_dump(exclude_unset=True),
            {path: read_source(root, path) for path in plan.frozen if path.endswith(".py")},
            {
                path: digest_bytes((root / path).read_bytes())
                for path in plan.frozen
                if not path.endswith(".py")
            },
        )

    @classmethod
    def from_event(cls, body: dict[str, Any]) -> Self:
        return cls(
            body["plan"], {path: "\n".join(lines) for path, lines in body["sources"].items()}, body["files"]
        )

    def to_event(self) -> dict[str, Any]:
        sources = {path: text.split("\n") for path, text in self.sources.items()}
        return {"digest": self.digest, "plan": self.written, "sources": sources, "files": self.files}

    @cached_property
    def plan(self) -> StudyPlan:
        return StudyPlan.model_validate(self.written)

    @cached_property
    def digest(self) -> str:
        trees = {path: digest_source(text, path) for path, text in self.sources.items()}
        return digest_bytes(rfc8785.dumps([self.written, trees, self.files]))

    def changes_since(self, old: "Snapshot") -> list[str]:
        """What differs in meaning, as lines for a reader. Empty when only the layout does."""
        lines = list(data_changes(old.written, self.written, ""))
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
            yield f"{place}: {before} -> {after}"
