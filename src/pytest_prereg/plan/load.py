"""Reads hypotheses.yaml, and refuses a plan that is malformed or at odds with itself."""

import ast
import inspect
from itertools import pairwise
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ..errors import PreregError
from ..files import to_json
from . import schema, yamlfile
from .checks import Fault, faults_of
from .decisions import stand_ins
from .schema import FUNCTION, SLUG, Plan
from .yamlfile import Document

MOST_SHOWN = 12
_FORMS = {SLUG: "a name of letters, digits, - and _", FUNCTION: "package.module:function", r"\S": "some text"}


def load_plan(path: Path) -> tuple[Plan, Document]:
    document = yamlfile.load(path)
    try:
        plan = Plan.model_validate(document.data, context={"root": path.parent})
    except ValidationError as error:
        faults = list(map(_in_plain_words, error.errors()))
    else:
        faults = [
            (("studies", name, *place), problem)
            for name, written in document.data["studies"].items()
            for place, problem in faults_of(path.parent, plan, name, written)
        ]
    if faults:
        shown = (
            f"{document.where(place)}: {'.'.join(map(str, place)) or 'the plan'}: {problem}"
            for place, problem in faults[:MOST_SHOWN]
        )
        raise PreregError("\n".join(shown))
    studies = {name: study.filled(stand_ins=stand_ins(plan, study)) for name, study in plan.studies.items()}
    return plan.model_copy(update={"studies": studies}), document


def _in_plain_words(fault: Any) -> Fault:
    """One of pydantic's errors."""
    kind, given, context = fault["type"], fault["input"], fault.get("ctx", {})
    place = tuple(step for step in fault["loc"] if step not in ("[key]", "[names]", "[kinds]"))
    if kind == "value_error":
        problem, steps = str(context["error"]), getattr(context["error"], "steps", ())  # as a `Misfit` has
        return (*place, *steps), problem if problem.endswith(("?", ".")) else f"{problem}."
    if kind == "missing":
        return place, "this key is required."
    if given is None:
        return place, "has no value. Give it one, or remove the key. If you mean the text null, quote it."
    if kind == "string_type" and not isinstance(given, list):
        return place, "must be text: quote it."
    if kind == "literal_error":
        return place, f"{given!r} is not one of {context['expected']}."
    if kind == "string_pattern_mismatch":
        return place, f"{given!r} is not {_FORMS.get(context['pattern'], 'a name of one short line')}."
    if kind in ("model_type", "dict_type"):
        return place, f"must be a mapping of keys to values, not {given!r:.60}."
    return place, f"{fault['msg']}, not {given!r:.60}."


def json_schema() -> bytes:
    """For editors and the manual, with each key's docstring as its description.

    Pydantic's `use_attribute_docstrings` would read those at every start, which takes it 40 ms.
    """
    docstrings = {
        (model.name, ast.unparse(key.target).rstrip("_")): " ".join(ast.literal_eval(text.value).split())
        for model in ast.parse(inspect.getsource(schema)).body
        if isinstance(model, ast.ClassDef)
        for key, text in pairwise(model.body)
        if isinstance(key, ast.AnnAssign) and isinstance(text, ast.Expr)
    }
    document = Plan.model_json_schema()
    for name, model in {"Plan": document, **document["$defs"]}.items():
        for key, spec in model["properties"].items():
            found = (docstrings.get((base.__name__, key)) for base in getattr(schema, name).__mro__)
            spec["description"] = next(filter(None, found))
    return to_json({"$schema": "https://json-schema.org/draft/2020-12/schema", **document})
