"""What a run's manifest says of where the run came from."""

from __future__ import annotations

import platform
import re
import sys
from collections.abc import Iterable
from functools import cache
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from ..files import document_id, now
from ..paths import LEDGERS
from ..plan.commands import arguments_of, fields_in
from ..plan.schema import REGISTERED, StudyPlan
from ..storage.format import Code, Stamp
from ..storage.git import Repository
from .code import digests

if TYPE_CHECKING:  # a worker process needs no rules, and starts sooner without them
    from .study import Study

LIBRARIES = ("numpy", "scipy", "pandas", "sklearn", "torch", "triton", "transformers", "jax", "tensorflow")


def stamp(study: Study, run_set: str, arm: str, *, imported: bool = False, by_plan: bool = True) -> Stamp:
    """What is known before a run is made. `by_plan` is whether the plan's runner or command makes it."""
    standing = study.plan.standing_of(run_set)
    version = study.ledger.current if standing in REGISTERED else None
    known: Stamp = {
        "study": study.name,
        "set": run_set,
        "standing": standing,
        "plan": None,
        "ledger": version.id if version else None,
        "runner": None,
        "settings": None,
        "device": None,
        "versions": None,
    }
    if imported:
        return known
    known["plan"] = version.body["digest"] if version else study.snapshot.digest
    known["settings"] = study.plan.settings_of(run_set, arm)
    known["started"] = now()
    if study.choices:
        known["chosen"] = study.choices
    known["code"] = {}
    known["reads_arm"] = True
    if not by_plan:
        return known
    if arguments := arguments_of(study.plan, arm):
        known["function"] = " ".join(arguments)
        known["reads_arm"] = "arm" in fields_in(*arguments)
    elif study.plan.runner:
        known["runner"] = study.runner_digest
        known["code"] = digests(study.root, sorted(study.runner_sources))
        known["function"] = study.plan.runner.partition(":")[2]
        known["reads_arm"] = mentions_arm(study.runner_sources.values())
    return known


def mentions_arm(sources: Iterable[str]) -> bool:
    """Whether code could act on the name of its arm, which it can get only as `run.arm` or `run.key`."""
    return any(re.search(r"\barm\b|\.key\b", text) for text in sources)


def maker_facts(plan: StudyPlan, arm: str, *, by_plan: bool = True) -> Code:
    """What made a run, as part of its code: the plan's runner or command or, if not, some script.

    All the arms of a set must agree on it, but for an arm that has a command of its own.
    """
    arguments = arguments_of(plan, arm)
    maker = document_id((arguments or plan.runner) if by_plan else None)
    facts = {f"(what runs the arm {arm})": maker}
    if not plan.arms[arm].command:
        facts["(what runs the study)"] = maker
    if arguments and by_plan:
        for name, table in plan.outputs.items():
            reading: dict[str, Any] = table.model_dump(include={"columns", "read"}, exclude_defaults=True)
            facts[f"(how the table {name} is read)"] = document_id([table.from_, reading])
    return facts


def git_state(repository: Repository) -> tuple[str, bool] | None:
    """The commit, and whether the project's files are as it has them. The harness's record does not count."""
    if not repository.head:
        return None
    # `git status` would say the same, but only after a walk through the folder of every run.
    paths = ("--", ".", f":(exclude){LEDGERS}", ":(exclude,glob)experiments/*/runs/**")
    changed = repository.ask("diff-index", "--numstat", "HEAD", *paths)
    untracked = ("--others", "--exclude-standard", "--exclude=**/experiments/*/runs/")
    new = repository.ask("ls-files", *untracked, *paths)
    return repository.head, not (changed or new)


@cache
def harness_versions() -> dict[str, str]:
    return {"system": f"{platform.system()} {platform.machine()}", "pytest-prereg": version("pytest-prereg")}


def versions() -> dict[str, str]:
    """The versions of this process: Python, the harness, and the numerical libraries that it has loaded."""
    found = harness_versions() | {"python": platform.python_version()}
    for name in LIBRARIES:
        if name in sys.modules and (number := getattr(sys.modules[name], "__version__", None)):
            found[name] = str(number)
    return found
