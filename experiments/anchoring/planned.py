"""The plan's settings, for the tests and benchmarks. A real run gets its own from the harness."""

from functools import cache
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from .settings import Settings

PLAN = Path(__file__).parents[2] / "hypotheses.yaml"


@cache
def study() -> dict[str, Any]:
    return YAML(typ="safe").load(PLAN)["studies"]["anchoring"]


def arm_values(arm: str, **changes: Any) -> dict[str, Any]:
    return {**study()["settings"], **study()["arms"][arm].get("settings", {}), **changes}


def arm_settings(arm: str, **changes: Any) -> Settings:
    return Settings(**arm_values(arm, **changes))
