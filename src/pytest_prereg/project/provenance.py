"""What a run's manifest says of where the run came from."""

import platform
import re
import sys
from functools import cache
from importlib.metadata import version

from ..files import now
from ..plan.schema import REGISTERED
from ..storage.format import Stamp
from .code import digest_file
from .study import Study

LIBRARIES = ("numpy", "scipy", "pandas", "sklearn", "torch", "triton", "transformers", "jax", "tensorflow")


def stamp(study: Study, run_set: str, arm: str, *, imported: bool = False) -> Stamp:
    """The part that is known before a run of the plan's runner. Of an import, little is known."""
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
    known["code"] = {}
    if study.plan.runner:
        sources = study.runner_sources
        known["runner"] = study.runner_digest
        known["code"] = {path: str(digest_file(study.root, path)) for path in sorted(sources)}
        known["function"] = study.plan.runner.partition(":")[2]
        known["reads_arm"] = any(re.search(r"\barm\b", text) for text in sources.values())
    return known


@cache
def _own_versions() -> dict[str, str]:
    system = f"{platform.system()} {platform.machine()}"
    return {"system": system, "python": platform.python_version(), "pytest-prereg": version("pytest-prereg")}


def versions() -> dict[str, str]:
    """Of this process: Python, the harness, and the numerical libraries that it has loaded."""
    loaded = {name: getattr(sys.modules.get(name), "__version__", None) for name in LIBRARIES}
    return _own_versions() | {name: str(found) for name, found in loaded.items() if found}
