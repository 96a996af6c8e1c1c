"""Read contexts, pools and verb forms from JSON, JSON Lines, CSV or TSV files."""

import csv
import io
import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from .contexts import POOLS, Context, Forms, fit_members

Row = tuple[str, dict[str, Any]]  # where it stands in its file, and its fields
Pools = dict[str, dict[str, list[str]]]  # phrase -> pool -> members

_CONTEXT_FIELDS = ("phrase", "left", "span", "right")


def read_contexts(
    contexts: Path, pools: Path, *, forms: Path | None = None, split: str | None = None
) -> list[Context]:
    """The contexts of a file, or of one `split` of it, with their pool members fitted to each."""
    members, verbs = _read_pools(pools)
    if forms:
        verbs = {**verbs, **_verb_forms(_rows(forms, ["verb"], keyed=True))}
    rows = _rows(contexts, _CONTEXT_FIELDS)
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


def _read_pools(path: Path) -> tuple[Pools, Forms]:
    forms: Forms = {}
    whole = _json(_read(path), str(path)) if path.suffix.lower() == ".json" else None
    if isinstance(whole, dict) and "pools" in whole:
        rows = _entries(whole["pools"], f"{path}, pools", "phrase")
        forms = _verb_forms(_entries(whole.get("forms", {}), f"{path}, forms", "verb"))
    else:
        rows = _rows(path, ["phrase", *POOLS], keyed=True)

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
    return dict(pools), forms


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


def _read(path: Path) -> str:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise ValueError(f"{path} is not UTF-8 text: save it as UTF-8 (in a spreadsheet, as CSV UTF-8)")
    return text


def _rows(path: Path, columns: Sequence[str], *, keyed: bool = False) -> list[Row]:
    """A file's records. With `keyed`, JSON may map each value of the first column to the other fields."""
    if (suffix := path.suffix.lower()) not in (".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".txt"):
        raise ValueError(f"{path}: the name must end in .jsonl, .json, .csv or .tsv")
    text = _read(path)
    if suffix == ".json":
        return _entries(_json(text, str(path)), str(path), columns[0] if keyed else None)
    if suffix in (".jsonl", ".ndjson"):
        lines = [(f"{path}, line {n}", line) for n, line in enumerate(text.split("\n"), 1) if line.strip()]
        return [_record(place, _json(line, place)) for place, line in lines]
    return list(_table(text, path, columns))


def _json(text: str, place: str) -> Any:
    def once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            keys = [key for key, _ in pairs]
            raise ValueError(f"{next(key for key in keys if keys.count(key) > 1)!r} is given twice")
        return found

    try:
        return json.loads(text, object_pairs_hook=once_each, parse_int=str, parse_float=str)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{place} is not valid JSON: {error}") from None


def _entries(data: Any, place: str, key: str | None) -> list[Row]:
    if isinstance(data, list):
        return [_record(f"{place}, entry {number}", entry) for number, entry in enumerate(data, 1)]
    if not (key and isinstance(data, dict)):
        raise ValueError(f"{place} must hold a list of records; name a file of one record per line .jsonl")
    rows = [_record(f"{place}, {name!r}", entry) for name, entry in data.items()]
    return [(where, {**row, key: name}) for name, (where, row) in zip(data, rows, strict=True)]


def _record(place: str, entry: Any) -> Row:
    if not isinstance(entry, dict):
        raise ValueError(f"{place} must be a record with named fields, not {entry!r:.40}")
    return place, {_heading(name): value for name, value in entry.items()}


def _heading(name: str) -> str:
    return re.sub(r"[ -]+", "_", name.strip().lower())


def _table(text: str, path: Path, columns: Sequence[str]) -> Iterator[Row]:
    """The rows under the first line that names all the columns, which also shows the delimiter."""
    lines = io.StringIO(text).readlines()
    headers = (
        (number, delimiter, [_heading(name.strip().strip('"')) for name in line.split(delimiter)])
        for number, line in enumerate(lines[:20])
        for delimiter in ",;\t|"
    )
    found = [header for header in headers if set(columns) <= set(header[2])]
    if not found:
        raise ValueError(f"{path} needs a header line with the columns {', '.join(columns)}")
    above, delimiter, names = max(found, key=lambda header: (-header[0], len(header[2])))
    if twice := [name for name in names if name and names.count(name) > 1]:
        raise ValueError(f"{path} has two columns named {twice[0]}")
    reader = csv.reader(lines[above + 1 :], delimiter=delimiter, strict=True)
    try:
        for cells in reader:
            place = f"{path}, line {above + 1 + reader.line_num}"
            if not "".join(cells).strip() or [_heading(cell) for cell in cells] == names:
                continue
            if len(cells) != len(names):
                raise ValueError(
                    f"{place} has {len(cells)} cells under {len(names)} headings: "
                    f"give every cell, and quote text that holds {delimiter!r}"
                )
            yield place, {name: cell for name, cell in zip(names, cells, strict=True) if name}
    except csv.Error as error:
        raise ValueError(f"{path}, line {above + 1 + reader.line_num}: check its quotes ({error})") from None
