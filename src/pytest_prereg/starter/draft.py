"""Drafts the plan and a first rule of a study from its command and one file that the command wrote."""

import json
import re
from collections.abc import Mapping, Sequence
from itertools import combinations
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from ..errors import PreregError, listing
from ..plan import commands
from ..plan.kinds import guess_kind

MOST_VALUES = 12
MOST_KEYS = 2
_STEPS = re.compile(r"(.*[_/. ])?(step|epoch|iteration|iter|timestep|episode|id|index)s?", re.IGNORECASE)
_GROUPS = re.compile(
    r"(subject|topic|category|domain|task|dataset|passage|document|group|cluster)(_id|_name)?", re.IGNORECASE
)
_BOOKKEEPING = re.compile(r"(.*[_/. ])?(seed|timestamp|lr|learning_rate)", re.IGNORECASE)
_TIME = re.compile(r"(.*[_/. ])?(time|runtime|seconds|elapsed|duration|latency)(_[mn]?s)?", re.IGNORECASE)
_COUNT = re.compile(r"(.*[_/. ])?(params|parameters|param_count|parameter_count|size|flops)", re.IGNORECASE)
_LOWER_IS_BETTER = re.compile(r"loss|error|perplexity|regret|\b(r?mse|mae|wer|nll)\b", re.IGNORECASE)


class Script(NamedTuple):
    """What the user says of the script that they have."""

    command: str
    sample: str
    """The path of a file that it wrote, from the project's root."""
    columns: Mapping[str, Sequence[Any]]
    """Of that file: numbers as floats, other cells as text, and gaps as None."""
    arms: Sequence[str]
    levels: Mapping[str, Sequence[str]]
    """The values of each other field of the command. Several make it a factor."""


def _as_yaml(value: Any) -> str:
    """Plain words stay bare, and all else is written as JSON, which YAML reads too."""
    if isinstance(value, list):
        return f"[{', '.join(map(_as_yaml, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_as_yaml(key)}: {_as_yaml(item)}' for key, item in value.items())}}}"
    is_word = isinstance(value, str) and re.fullmatch(r"[A-Za-z_][\w./-]*", value)
    if is_word and value.lower() not in ("true", "false", "null", "yes", "no", "on", "off", "y", "n"):
        return value
    return json.dumps(value, ensure_ascii=False)


def _typed(texts: Sequence[str]) -> list[Any]:
    """Numbers, if the command would be given each just as it was typed. Otherwise the texts."""
    try:
        numbers = [json.loads(text) for text in texts]
    except ValueError:
        return list(texts)
    plain = all(type(number) in (int, float) and abs(number) < 2**53 for number in numbers)
    return numbers if plain and list(map(json.dumps, numbers)) == list(texts) else list(texts)


def _keys(columns: Mapping[str, Sequence[Any]], sample: str) -> dict[str, str]:
    """The fewest columns that tell the rows apart, with steps and names tried first."""
    rows = len(next(iter(columns.values())))
    if rows == 1:
        return {}
    whole = {name: cells for name, cells in columns.items() if None not in cells}
    steps = [name for name in whole if _STEPS.fullmatch(name)]
    texts = [name for name in whole if isinstance(whole[name][0], str) and name not in steps]
    for size in range(1, MOST_KEYS + 1):
        for names in combinations([*sorted(steps, key=lambda name: "step" not in name), *texts], size):
            if len(set(zip(*(whole[name] for name in names), strict=True))) == rows:
                return {name: "text" if isinstance(whole[name][0], str) else "number" for name in names}
    if steps:  # a logger may give each metric a row of its own, and the reader merges those
        return {max(steps, key=lambda name: len(set(whole[name]))): "number"}
    raise PreregError(
        f"{sample} has {rows} rows, and no column of steps or names tells them apart. Give a file that one "
        "run wrote, or start from `prereg init` with no options."
    )


def _groups(columns: Mapping[str, Sequence[Any]]) -> dict[str, str]:
    """The text columns that group the rows, as a subject does its questions.

    They go by name, since one file cannot tell them from a model's answers, which differ between runs.
    """
    return {
        name: "text"
        for name, cells in columns.items()
        if _GROUPS.fullmatch(name) and set(map(type, cells)) == {str} and len(set(cells)) > 1
    }


def _kind(name: str, cells: Sequence[Any]) -> str:
    """One value cannot tell a flag from a perfect score, so it takes several rows to draft a trial."""
    values = [cell for cell in cells if cell is not None]
    if _TIME.fullmatch(name) and min(values) >= 0:
        return "time"
    if _COUNT.fullmatch(name) and len(set(values)) == 1:
        return "constant"
    return guess_kind(values).name if len(values) > 1 else "number"


def _pattern(words: list[str], sample: str) -> str:
    """The table's `from`."""
    path = PurePosixPath(sample)
    if "out" not in commands.fields_in(*words):
        named = (word.rpartition("=")[2] for word in words)
        templates = (word for word in named if "seed" in commands.fields_in(word))
        return next((word for word in templates if PurePosixPath(word).suffix == path.suffix), sample)
    for word in words:
        if (inner := word.partition("{out}/")[2]) and PurePosixPath(inner).suffix == path.suffix:
            return inner
    # Which part of the sample's path was the run's folder is not known.
    return path.name if len(path.parts) <= 2 else f"**/{path.name}"


def placeholders_of(script: Script) -> dict[str, str]:
    """What the templates of the plan and the rules are filled in with."""
    try:
        words = commands.words_of(script.command)
    except ValueError as error:
        raise PreregError(f"--command cannot be split into arguments: {str(error).lower()}.") from None
    named = set(commands.fields_in(*words))
    if "seed" not in named:
        raise PreregError("--command must say where the seed goes, as in `--seed {seed} --out {out}`.")
    if unknown := sorted(named - {"arm", "seed", *commands.FOLDERS, *script.levels}):
        raise PreregError(f"--command names {{{unknown[0]}}}. Give its values with --set {unknown[0]}=A,B.")
    if idle := sorted(script.levels.keys() - named):
        raise PreregError(f"--set gives {listing(idle)}, and --command has no {{{idle[0]}}}. Add it there.")
    if len(arms := list(script.arms or ["ours", "baseline"])) < 2:
        raise PreregError(
            "a comparison needs two arms. Give --arm twice, with the one that should win first."
        )
    columns = {name: cells for name, cells in script.columns.items() if name not in {"arm", *named}}
    keys = _groups(columns) | _keys(columns, script.sample) if columns else {}
    values = [
        name
        for name, cells in columns.items()
        if {type(cell) for cell in cells if cell is not None} == {float} and name not in keys
    ]
    measured = [name for name in values if not _BOOKKEEPING.fullmatch(name) and not _STEPS.fullmatch(name)]
    # The first is what the drafted claim is about.
    measured.sort(key=lambda name: bool(_TIME.fullmatch(name) or _COUNT.fullmatch(name)))
    if not (values := (measured or values)[:MOST_VALUES]):
        raise PreregError(
            f"{script.sample} has no column of numbers. Give a file that holds a run's results."
        )
    kinds = {name: _kind(name, columns[name]) for name in values}
    table: dict[str, Any] = {"from": _pattern(words, script.sample), "keys": keys, "values": kinds}
    lines = [f"{key}: {_as_yaml(value)}" for key, value in table.items() if value]
    if left_out := [name for name in columns if name not in keys and name not in values]:
        lines.append(f"# Left out: {_as_yaml(left_out)}. If one groups the rows, add it to `keys`.")
    settings = {name: _typed(texts)[0] for name, texts in script.levels.items() if len(texts) == 1}
    grid = {name: _typed(texts) for name, texts in script.levels.items() if len(texts) > 1}
    optional = {"settings": settings, "grid": grid}
    lower = kinds[values[0]] == "time" or bool(_LOWER_IS_BETTER.search(values[0].replace("_", " ")))
    higher, other = (arms[1], arms[0]) if lower else arms[:2]
    return {
        "command": _as_yaml(script.command),
        "design": "".join(f"    {key}: {_as_yaml(value)}\n" for key, value in optional.items() if value),
        "arms": "".join(f"      {_as_yaml(arm)}: {{}}\n" for arm in arms),
        "table": "".join(f"        {line}\n" for line in lines),
        "claim": _as_yaml(f"{arms[0]} has a {'lower' if lower else 'higher'} {values[0]} than {arms[1]}."),
        "comparison": ", ".join(json.dumps(name, ensure_ascii=False) for name in (values[0], higher, other)),
    }
