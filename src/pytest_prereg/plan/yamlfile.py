"""YAML 1.2 read into plain data, with the line of each value, and with nothing guessed.

Values are built from the parser's events, so that keys stay text and aliases are counted, not expanded.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from ..errors import PreregError

MAX_BYTES = 1_000_000
MAX_DEPTH = 32
MAX_VALUES = 500_000

Place = tuple[str | int, ...]

_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_INTEGER = re.compile(r"[-+]?\d+(_\d{3})*", re.ASCII)
_DECIMAL = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_NOT_FINITE = re.compile(r"[-+]?\.(nan|inf)", re.IGNORECASE)
# A number or a truth value to one reader of YAML, and an id or a word to another.
_AMBIGUOUS = re.compile(r"[-+]?0\d+|\d{4,}e\d+|0[xo][0-9a-f]+|yes|no|on|off", re.IGNORECASE)
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_PASTED = "The file has no-break spaces, as pasted text may. Replace them with plain ones."


@dataclass(frozen=True)
class Document:
    name: str
    data: Any
    lines: dict[Place, int]

    def where(self, place: Place) -> str:
        """`file:line` of a value, or of the nearest value that holds it."""
        while place and place not in self.lines:
            place = place[:-1]
        return f"{self.name}:{self.lines.get(place, 1)}"


def load(path: Path) -> Document:
    if path.stat().st_size > MAX_BYTES:
        raise PreregError(f"{path.name} is over the limit of {MAX_BYTES:,} bytes. Move data to frozen files.")
    return _parse(path.name, path.read_bytes())


@lru_cache(maxsize=4)  # a loop over `start_run` reads the same plan for each run
def _parse(name: str, content: bytes) -> Document:
    try:
        builder = _Builder(name, YAML(typ="safe", pure=True).parse(content))
        return Document(name, builder.document(), builder.lines)
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        hint = "Indent with spaces, and if a text holds ': ' or starts with a sign such as ? * % @, quote it."
        if "\N{NO-BREAK SPACE}".encode() in content:
            hint = _PASTED
        raise PreregError(f"{name}:{mark.line + 1}: not valid YAML: {error.problem}. {hint}") from None
    except YAMLError as error:
        reason = " ".join(str(error).split())
        raise PreregError(f"{name} cannot be read ({reason}). Save it as UTF-8 text.") from None


class _Builder:
    def __init__(self, name: str, stream: Iterator[Any]) -> None:
        self.name = name
        self.stream = stream
        self.lines: dict[Place, int] = {}
        self.anchors: dict[str, Any] = {}
        self.size = 0

    def refuse(self, event: Any, problem: str) -> PreregError:
        return PreregError(f"{self.name}:{event.start_mark.line + 1}: {problem}")

    def document(self) -> Any:
        starts = (event for event in self.stream if isinstance(event, events.DocumentStartEvent))
        if next(starts, None) is None:
            return {}
        data = self.value(next(self.stream), ())
        if second := next(starts, None):
            raise self.refuse(second, "a second YAML document starts here. Remove the '---'.")
        return data

    def count(self, event: Any, value: Any, depth: int) -> None:
        """Hold the plan to its limits, with one more value and all that is in it."""
        # A long text counts as several, so that it cannot be multiplied either.
        self.size += 1 + len(value) // 20 if isinstance(value, str) else 1
        if self.size > MAX_VALUES:
            raise self.refuse(event, f"with its aliases expanded, the plan is over {MAX_VALUES:,} values.")
        if depth > MAX_DEPTH:
            raise self.refuse(event, f"nested deeper than the limit of {MAX_DEPTH} levels.")
        if isinstance(value, dict | list):
            for item in value.values() if isinstance(value, dict) else value:
                self.count(event, item, depth + 1)

    def value(self, event: Any, place: Place) -> Any:
        self.lines.setdefault(place, event.start_mark.line + 1)
        if isinstance(event, events.AliasEvent):
            if event.anchor not in self.anchors:
                raise self.refuse(event, f"*{event.anchor} names no earlier anchor. If it is text, quote it.")
            self.count(event, self.anchors[event.anchor], len(place))
            return self.anchors[event.anchor]
        if event.tag is not None:
            raise self.refuse(event, "YAML tags are not read. If this is text, quote it.")
        self.count(event, None, len(place))
        if isinstance(event, events.ScalarEvent):
            value = self.scalar(event)
        elif isinstance(event, events.SequenceStartEvent):
            value = [self.value(item, (*place, i)) for i, item in enumerate(self.children())]
        else:
            value = self.mapping(place)
        if event.anchor:
            self.anchors[event.anchor] = value
        return value

    def children(self) -> Iterator[Any]:
        while not isinstance(event := next(self.stream), events.CollectionEndEvent):
            yield event

    def mapping(self, place: Place) -> dict[str, Any]:
        entries: dict[str, Any] = {}
        for event in self.children():
            if not isinstance(event, events.ScalarEvent) or not event.value:
                raise self.refuse(event, "a key must be a name. If a text holds ? or braces, quote it.")
            key = self.text(event)
            if "\N{NO-BREAK SPACE}" in key:
                raise self.refuse(event, _PASTED)
            if key in entries:
                first = self.lines[*place, key]
                raise self.refuse(event, f"{key!r} is given twice, here and on line {first}. Keep one.")
            self.lines[*place, key] = event.start_mark.line + 1
            entries[key] = self.value(next(self.stream), (*place, key))
            if key == "<<" and not isinstance(entries[key], dict):
                raise self.refuse(event, "'<<' takes one mapping.")
        return entries.pop("<<", {}) | entries

    def text(self, event: Any) -> str:
        if _CONTROL.search(event.value):
            raise self.refuse(event, f"{event.value!r} holds a control character. Use single quotes.")
        return event.value

    def scalar(self, event: Any) -> Any:
        text = self.text(event)
        if event.style:
            return text
        if text.lower() in _WORDS:
            return _WORDS[text.lower()]
        if _AMBIGUOUS.fullmatch(text):
            way_out = "If it is text, quote it; else write a plain number, true or false."
            raise self.refuse(event, f"{text} is ambiguous. {way_out}")
        if _INTEGER.fullmatch(text):
            if abs(float(text)) < 2**53:
                return int(text)
            raise self.refuse(event, f"{text} is too large to store exactly. Keep below 2^53, or quote it.")
        if _NOT_FINITE.fullmatch(text) or (_DECIMAL.fullmatch(text) and math.isinf(float(text))):
            raise self.refuse(event, f"{text} is not a finite number. Give one, or if it is text, quote it.")
        return float(text) if _DECIMAL.fullmatch(text) else text
