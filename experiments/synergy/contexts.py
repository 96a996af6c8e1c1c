"""A context, and how a pool member is put in its phrase's place: in the same verb form and possessive."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

POSSESSIVE = "one's"
BASE_FORM = "VB"
POOLS = ("same_verb", "same_noun")

Forms = Mapping[str, Mapping[str, str]]  # verb -> form (VB, VBD, …) -> word


@dataclass(frozen=True, kw_only=True)
class Context:
    """The sentence `left + span + right`, with each pool member as it would stand in place of the span."""

    id: str
    phrase: str
    kind: str = ""
    left: str
    span: str
    right: str
    same_verb: tuple[str, ...]
    same_noun: tuple[str, ...]

    def __post_init__(self) -> None:
        if not self.span.strip():
            raise ValueError(f"{self} has an empty span")
        for pool in POOLS:
            if not getattr(self, pool):
                raise ValueError(f"{self} has an empty {pool} pool")

    def __str__(self) -> str:
        return f"context {self.id!r} of {self.phrase!r}"


def fit_members(phrase: str, span: str, form: str, members: Sequence[str], forms: Forms) -> tuple[str, ...]:
    """The members as they replace `span`. The first word of each is its verb; `form` may be empty."""
    words, written = phrase.split(), span.split()
    tags = _forms_of(words[0].lower(), written[0].lower(), form, forms)
    fitted = []
    for member in members:
        verb, *rest = member.split()
        verb = written[0] if verb.lower() == words[0].lower() else _inflect(verb.lower(), tags, forms)
        rest = [_possessive(words, written) if word == POSSESSIVE else word for word in rest]
        text = " ".join([verb, *rest])
        if span.isupper():
            text = text.upper()
        fitted.append(text[0].upper() + text[1:] if span[0].isupper() else text)
    return tuple(fitted)


def _forms_of(verb: str, written: str, form: str, forms: Forms) -> list[str]:
    """The forms that the span's verb may be in."""
    listed = {BASE_FORM: verb, **forms.get(verb, {})}
    matching = [tag for tag, word in listed.items() if word == written]
    if not form:
        if not matching:
            raise ValueError(f"{written!r} is no listed form of {verb!r}: give the context's form, as in VBD")
        return matching
    # "spilt" may stand for the listed "spilled". A span that starts with some other word may not.
    respelt = not matching and form != BASE_FORM and written[:2] == listed.get(form, "")[:2]
    if form in listed and form not in matching and not respelt:
        raise ValueError(f"its form is {form}, which is {listed[form]!r}, but its span has {written!r}")
    return [form]


def _inflect(verb: str, tags: Sequence[str], forms: Forms) -> str:
    listed = {BASE_FORM: verb, **forms.get(verb, {})}
    if missing := [tag for tag in tags if tag not in listed]:
        raise ValueError(f"the verb forms lack the {missing[0]} of {verb!r}")
    if len({listed[tag] for tag in tags}) > 1:
        raise ValueError(f"its verb may be {' or '.join(tags)}, which differ for {verb!r}: give its form")
    return listed[tags[0]]


def _possessive(words: Sequence[str], written: Sequence[str]) -> str:
    """What the span has where the phrase has "one's": "her", say, or "the old man's"."""
    if POSSESSIVE not in words:
        raise ValueError(f"a pool member has {POSSESSIVE!r}, but the phrase has no possessive to put there")
    place = words.index(POSSESSIVE)
    found = written[place : len(written) - (len(words) - place - 1)]
    if not found:
        raise ValueError(f"its span has no possessive where the phrase has {POSSESSIVE!r}")
    return " ".join(found)
