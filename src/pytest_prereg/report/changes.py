"""Two texts, word by word: what was kept, removed and added."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher

from .blocks import Added, Removed

_WORD = re.compile(r"\w+(?:\.\d+)?\s*|\W\s*")
MOST_PAIRS = 1_000_000
"""Matching takes a step for each pair of words. Longer changes are marked as a whole."""
Piece = str | Removed | Added


def _stretches(old: list[str], new: list[str]) -> Iterator[tuple[str, str]]:
    """Both texts in matching stretches, which are either alike or changed."""
    start = end = 0
    shorter = min(len(old), len(new))
    while start < shorter and old[start] == new[start]:
        start += 1
    while start + end < shorter and old[-1 - end] == new[-1 - end]:
        end += 1
    opening, ending = "".join(old[:start]), "".join(old[len(old) - end :])
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    yield opening, opening
    done_old = done_new = 0
    if len(old) * len(new) <= MOST_PAIRS:
        for in_old, in_new, size in SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks():
            if size > 2:  # a stray "the" that both have would cut a rewritten sentence to shreds
                yield "".join(old[done_old:in_old]), "".join(new[done_new:in_new])
                kept = "".join(old[in_old : in_old + size])
                yield kept, kept
                done_old, done_new = in_old + size, in_new + size
    yield "".join(old[done_old:]), "".join(new[done_new:])
    yield ending, ending


def marked(old: str, new: str) -> list[Piece]:
    """The pieces without those added spell `old`, and without those removed they spell `new`."""
    pieces: list[Piece] = []
    for before, after in _stretches(_WORD.findall(old), _WORD.findall(new)):
        if before == after:
            pieces.append(before)
        else:
            pieces += [Removed(before), Added(after)]
    return [piece for piece in pieces if piece not in ("", Removed(""), Added(""))]
