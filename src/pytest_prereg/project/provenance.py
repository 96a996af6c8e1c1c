"""What a run's manifest says of where the run came from."""

import platform
import sys
from functools import cache
from importlib.metadata import version
from typing import Any

from ..plan.schema import REGISTERED
from .study import Study

LIBRARIES = ("numpy", "scipy", "pandas", "sklearn", "torch", "triton", "transformers", "jax", "tensorflow")


def stamp(
    study: Study, run_set: str, arm: str, *, runner: str | None = None, imported: bool = False
) -> dict[str, Any]:
    """The part that is known before the run. Of an import, the settings and the machine are not known."""
    standing = study.plan.standing_of(run_set)
    version = study.ledger.current if standing in REGISTERED else None
    return {
        "study": study.name,
        "set": run_set,
        "standing": standing,
        "plan": None if imported else version["digest"] if version else study.snapshot.digest,
        "ledger": version.id if version else None,
        "runner": runner,
        "settings": None if imported else study.plan.settings_of(run_set, arm),
        "device": None,
        "versions": None,
    }


@cache
def _own_versions() -> dict[str, str]:
    system = f"{platform.system()} {platform.machine()}"
    return {"system": system, "python": platform.python_version(), "pytest-prereg": version("pytest-prereg")}


def versions() -> dict[str, str]:
    """Of this process: Python, the harness, and the numerical libraries that it has loaded."""
    loaded = {name: getattr(sys.modules.get(name), "__version__", None) for name in LIBRARIES}
    return _own_versions() | {name: str(found) for name, found in loaded.items() if found}
