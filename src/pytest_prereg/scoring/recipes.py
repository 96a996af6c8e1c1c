"""Whether runs under two names came from the same program, the same method or the same computation."""

from pathlib import Path, PurePosixPath

from ..plan.schema import StudyPlan
from ..project import code, inputs
from ..storage.format import Code, Launch


def _files(found: Launch) -> Code:
    return {path: digest for path, digest in found["code"].items() if code.is_file(path)}


def _program(found: Launch) -> set[str]:
    """The paths and digests of its modules.

    A command's code may be the whole project, so a command has only itself and the files that it names.
    """
    files = _files(found)
    if found["function"] and not found["runner"]:
        words = [word.removeprefix("./") for word in found["function"].split()]
        named = files.keys() & {*words, *(f"{word.replace('.', '/')}.py" for word in words)}
        return {found["function"], *named, *(files[path] for path in named if path.endswith(".py"))}
    modules = [path for path in files if path.endswith(".py") and PurePosixPath(path).stem != "__init__"]
    return {*modules, *map(files.__getitem__, modules), *filter(None, [found["runner"]])}


def same_program(one: Launch, other: Launch) -> bool:
    """Whether they share a module, whatever was edited in between."""
    return not _program(one).isdisjoint(_program(other))


def same_settings(one: Launch, other: Launch) -> bool:
    """Whether some combination of each one's grid gives the runner the same settings."""
    if one["settings"] is None or other["settings"] is None:
        return False
    choices, other_choices = (
        {name: [value] for name, value in (found["settings"] or {}).items()} | found["grid"]
        for found in (one, other)
    )
    return choices.keys() == other_choices.keys() and all(
        any(value in other_choices[name] for value in values) for name, values in choices.items()
    )


def same_method(plan: StudyPlan, ours: Launch, other: Launch) -> bool:
    """Whether one program was given the same settings.

    Where settings do not tell the plan's arms apart, as with `ours: {}` and `forest: {}`, their names must.
    """
    if ours["function"] and other["function"] and ours["function"] != other["function"]:
        return False
    settings = plan.arms[ours["arm"]].settings
    goes_by_name = not settings or sum(arm.settings == settings for arm in plan.arms.values()) > 1
    if ours["reads_arm"] and goes_by_name and ours["arm"] != other["arm"]:
        return False
    return same_settings(ours, other) and same_program(ours, other)


def same_code(ours: Launch, other: Launch, *, planned_in: Path | None = None) -> bool:
    """Paths do not count, so that a copy of the code is the same. A mark lists only part of a run's files.

    Runs that are only planned would read the project's files as these are now.
    """
    shared = ours["code"].keys() & other["code"].keys()
    if any(ours["code"][name] != other["code"][name] for name in shared if inputs.path_in(name)):
        return False
    if planned_in and code.edited(planned_in, other["code"]):
        return False
    digests, other_digests = (set(_files(found).values()) for found in (ours, other))
    if not (digests and other_digests):
        return ours["runner"] == other["runner"]
    return digests <= other_digests or other_digests <= digests
