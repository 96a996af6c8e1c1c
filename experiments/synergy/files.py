"""Make contexts from the records of a user's files of contexts, pools and verb forms, and check them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from .contexts import POOLS, Context, Forms, fit_members
from .records import Row, entries, read_json, read_rows

Pools = dict[str, dict[str, list[str]]]  # phrase -> pool -> members

_CONTEXT_FIELDS = ("phrase", "left", "span", "right")


def read_contexts(
    contexts: Path, pools: Path, *, forms: Path | None = None, split: str | None = None
) -> list[Context]:
    """The contexts of a file, or of one `split` of it, with their pool members fitted to each."""
    _check_order(contexts, pools)
    members, verbs = _read_pools(pools)
    if forms:
        verbs = {**verbs, **_verb_forms(read_rows(forms, ["verb"], keyed=True))}
    rows = read_rows(contexts, _CONTEXT_FIELDS)
    if not rows:
        raise ValueError(f"{contexts} has no contexts")

    found: list[Context] = []
    kinds: dict[str, str] = {}
    seen: dict[tuple[str, str, str], str] = {}
    splits = set()
    for number, (place, row) in enumerate(rows, 1):
        try:
            context = _context(row, number, members, verbs)
            if kinds.setdefault(context.phrase, context.kind) != context.kind:
                raise ValueError(f"{context} has the kind {context.kind!r}, unlike the phrase's earlier ones")
            # A repeated sentence would count twice, and narrow the bootstrap interval.
            for what, value in [
                ("id", context.id),
                ("sentence", context.left + context.span + context.right),
            ]:
                if (earlier := seen.setdefault((context.phrase, what, value), place)) != place:
                    raise ValueError(f"{context} repeats the {what} of {earlier}")
            splits.add(part := _text(row, "split").strip())
        except ValueError as error:
            raise ValueError(f"{place}: {error}") from None
        if split is None or part == split:
            found.append(context)
    if unused := [phrase for phrase in members if phrase not in kinds]:
        raise ValueError(f"the phrase {unused[0]!r} has pools in {pools} but no contexts in {contexts}")
    if not found:
        raise ValueError(f"{contexts} has no split {split!r}; it has {sorted(splits - {''}) or 'none'}")
    return found


def _check_order(contexts: Path, pools: Path) -> None:
    """Refuse a file that stands in the other one's place, where its fields would only seem to be missing."""
    advice = "give the file of contexts first, and the file of pools second"
    if _holds_contexts(pools) and not _holds_pools(pools):
        raise ValueError(f"{pools} holds contexts, not pools: {advice}")
    if _holds_pools(contexts) and not _holds_contexts(contexts):
        raise ValueError(f"{contexts} holds pools, not contexts: {advice}")


def _holds_contexts(path: Path) -> bool:
    with suppress(ValueError):  # a file's other faults are named when it is read for its purpose
        return any("span" in row for _, row in read_rows(path, _CONTEXT_FIELDS))
    return False


def _holds_pools(path: Path) -> bool:
    with suppress(ValueError):
        return any(pool in row for _, row in _pool_rows(path)[0] for pool in POOLS)
    return False


def _context(row: dict[str, Any], number: int, pools: Pools, forms: Forms) -> Context:
    if missing := [name for name in _CONTEXT_FIELDS if name not in row]:
        raise ValueError(f"the context has no {', '.join(missing)}")
    phrase, name = _phrase(_text(row, "phrase")), _text(row, "id").strip() or str(number)
    left, written, right = (_text(row, part) for part in ("left", "span", "right"))
    span = written.strip()
    if not phrase or not span:
        raise ValueError(f"context {name!r} has an empty {'span' if phrase else 'phrase'}")
    # Spaces at the span's edges stay in the sentence when a member replaces it.
    before, _, after = written.partition(span)
    left, right = (left + before).lstrip(), (after + right).rstrip()
    try:
        if " " in span and (re.search(r"\w[.,;:!?]?$", left[-2:]) or re.match(r"\w", right)):
            joined = f"{left[-12:]}{span}{right[:12]}"
            raise ValueError(f"the parts run together as {joined!r}: keep the spaces around the span")
        if left.endswith("  ") or right.startswith("  "):
            raise ValueError(
                "there are two spaces next to the span, which would be scored as typed: keep one"
            )
        if (kind := _text(row, "kind").strip().lower()) not in ("", "idiom", "literal"):
            raise ValueError(f"its kind must be idiom or literal, not {kind!r}")
        if phrase not in pools:
            raise ValueError("the phrase has no pools")
        form = _text(row, "form").strip().upper()
        verb, noun = (fit_members(phrase, span, form, pools[phrase][pool], forms) for pool in POOLS)
    except ValueError as error:
        raise ValueError(f"context {name!r} of {phrase!r}: {error}") from None
    return Context(
        id=name, phrase=phrase, kind=kind, left=left, span=span, right=right, same_verb=verb, same_noun=noun
    )


def _pool_rows(path: Path) -> tuple[list[Row], list[Row]]:
    """The records of the pools, and of the verb forms that a JSON file may hold beside them."""
    whole = read_json(path) if path.suffix.lower() == ".json" else None
    if isinstance(whole, dict) and "pools" in whole:
        return (
            entries(whole["pools"], f"{path}, pools", "phrase"),
            entries(whole.get("forms", {}), f"{path}, forms", "verb"),
        )
    return read_rows(path, ["phrase", *POOLS], keyed=True), []


def _read_pools(path: Path) -> tuple[Pools, Forms]:
    rows, form_rows = _pool_rows(path)
    pools: Pools = defaultdict(lambda: {pool: [] for pool in POOLS})
    for place, row in rows:
        try:
            if not (phrase := _phrase(_text(row, "phrase"))):
                raise ValueError("the phrase is missing")
            for pool, members in pools[phrase].items():
                cell = (
                    row[pool] if isinstance(row.get(pool), list) else re.split(r"[|;,\n]", _text(row, pool))
                )
                for member in filter(None, (_phrase(_text({pool: item}, pool)) for item in cell)):
                    if member.lower() in (other.lower() for other in (phrase, *members)):
                        fault = (
                            "the phrase itself" if member.lower() == phrase.lower() else f"{member!r} twice"
                        )
                        raise ValueError(f"the {pool} pool of {phrase!r} holds {fault}")
                    members.append(member)
        except ValueError as error:
            raise ValueError(f"{place}: {error}") from None
    for phrase, both in pools.items():
        if empty := [pool for pool in POOLS if not both[pool]]:
            raise ValueError(f"{path}: the {empty[0]} pool of {phrase!r} is empty")
    return dict(pools), _verb_forms(form_rows)


def _verb_forms(rows: Sequence[Row]) -> Forms:
    forms: dict[str, dict[str, str]] = {}
    for place, row in rows:
        try:
            words = {tag.upper(): word for tag in row if (word := _text(row, tag).strip().lower())}
            verb = words.pop("VERB", "")
            if not verb or forms.setdefault(verb, words) != words:
                raise ValueError(f"{verb!r} is listed twice" if verb else "the verb is missing")
        except ValueError as error:
            raise ValueError(f"{place}: {error}") from None
    return forms


def _text(row: dict[str, Any], name: str) -> str:
    value = "" if row.get(name) is None else row[name]
    if not isinstance(value, str):
        raise ValueError(f"{name} must be text, not {value!r}")
    if stray := re.search(r"[\x00-\x08\x0e-\x1f\x7f\ud800-\udfff]", value):
        raise ValueError(f"{name} holds the character {stray[0]!r}, which is not text: remove it")
    # A tokenizer sees a no-break space, a CRLF or a decomposed accent as other text than the reader does.
    return unicodedata.normalize("NFC", value.replace("\N{NO-BREAK SPACE}", " ").replace("\r\n", "\n"))


def _phrase(text: str) -> str:
    return " ".join(text.replace("’", "'").split())
