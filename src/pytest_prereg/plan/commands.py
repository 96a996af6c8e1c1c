"""The templates of a plan: a command and the paths of its files, with fields such as {seed} to fill in."""

import glob
import json
import re
import shlex
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ..errors import PreregError
from .schema import Key, StudyPlan

FOLDERS = ("out", "scratch")
"""The fields that only a command may name."""
# The shell's ${NAME} and JSON's {"name": 1} are no fields, and {{name}} stands for the text {name}.
_FIELD = re.compile(r"\{(\{\w[\w .-]*\})\}|(?<!\$)\{(\w[\w .-]*)\}")


def words_of(command: str | list[str]) -> list[str]:
    """A command's arguments. It is split before it is filled in, so no value can become two of them."""
    return shlex.split(command) if isinstance(command, str) else command


def fields_in(*templates: str) -> list[str]:
    return [found[2] for template in templates for found in _FIELD.finditer(template) if found[2]]


def fill(template: str, value_of: Callable[[str], str], literal: Callable[[str], str] = str) -> str:
    """A template with each field replaced by `value_of` its name, and the text between by `literal`."""
    parts, end = [], 0
    for found in _FIELD.finditer(template):
        parts.append(literal(template[end : found.start()]))
        parts.append(value_of(found[2]) if found[2] else literal(found[1]))
        end = found.end()
    return "".join([*parts, literal(template[end:])])


def pattern_of(template: str, values: Mapping[str, str]) -> str:
    """One run's pattern for some files. A field that has no value is a key column, which the path gives."""
    return fill(template, lambda field: glob.escape(values[field]) if field in values else "*")


def keys_in(template: str, values: Mapping[str, str], path: str) -> dict[str, str]:
    """The values that a path which fits `pattern_of` gives to key columns."""
    keys = [field for field in fields_in(template) if field not in values]
    if not keys:
        return {}
    expression = fill(
        template, lambda field: re.escape(values[field]) if field in values else "([^/]+)", _as_expression
    )
    if not (found := re.fullmatch(expression, path)):
        raise PreregError(f"{path} does not have the form {template}.")
    return dict(zip(keys, found.groups(), strict=True))


def _as_expression(pattern: str) -> str:
    wildcards = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
    return "".join(wildcards.get(part) or re.escape(part) for part in re.split(r"(\*\*/?|\*|\?)", pattern))


def _as_texts(settings: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    texts: dict[str, str] = {}
    for name, value in settings.items():
        if isinstance(value, dict):
            texts |= _as_texts(value, f"{prefix}{name}.")
        texts[f"{prefix}{name}"] = value if isinstance(value, str) else json.dumps(value, sort_keys=True)
    return texts


def values_of(plan: StudyPlan, run_set: str, key: Key) -> dict[str, str]:
    """The text of each field for one run: its settings and factors, its arm, and its seed or item."""
    values = _as_texts(plan.settings_of(run_set, key.arm, key.levels))
    unit = str(key.unit)
    return values | {"arm": key.arm, "seed" if plan.seeded else "item": unit, plan.unit_name: unit}


def arguments_of(plan: StudyPlan, arm: str) -> list[str]:
    """The words of the command that makes an arm's runs, not yet filled in. Empty if it has none."""
    return words_of(plan.arms[arm].command or plan.command or [])


def never_named(plan: StudyPlan, arm: str, settings: Iterable[str]) -> list[str]:
    """Those of some settings that an arm's command is not told. A runner is told them all."""
    words = arguments_of(plan, arm)
    named = {name for field in fields_in(*words) for name in (field, field.partition(".")[0])}
    return [setting for setting in settings if words and setting not in named]
