"""The pytest plugin's options. Where there is no hypotheses.yaml, nothing else is imported."""

import pytest

from ..errors import UNTRUSTED
from ..paths import PLAN_FILE, RULES, find_root


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("prereg", "preregistered experiments")
    group.addoption("--prereg-runs", metavar="SET", help="Score this run set, in the studies that have it.")
    group.addoption(
        "--prereg-strict", action="store_true", help="Exit with 1 on anything short of confirmatory passes."
    )
    group.addoption("--prereg-json", metavar="FILE", help="Write the verdicts to FILE as JSON.")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "prereg(study, entry): a criterion of an entry in hypotheses.yaml")
    option, here = config.option, config.invocation_params.dir
    asked = option.prereg_runs is not None or option.prereg_strict or option.prereg_json is not None
    starts = [here / argument.partition("::")[0] for argument in getattr(config, "args", [])]
    root = next(filter(None, map(find_root, [*starts, here])), None)
    if root and (asked or (root / RULES).is_dir()):  # with no rules beside it, the file is another tool's
        from .session import Session

        config.pluginmanager.register(Session(config, root, asked=asked), "prereg-session")
    elif asked:
        pytest.exit(f"--prereg options need a {PLAN_FILE}, and there is none in {here} or above.", UNTRUSTED)
