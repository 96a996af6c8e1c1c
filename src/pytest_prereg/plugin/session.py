"""The plugin's hooks where there is a plan. They load the harness once a rule or prereg/ is in play."""

from __future__ import annotations

import gc
import sys
from collections.abc import Generator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from ..errors import MISS, OK, UNTRUSTED
from ..paths import RULES
from ..storage.git import Witness

if TYPE_CHECKING:
    from .scoreboard import Scoreboard

_TAG = pytest.StashKey[dict[str, Any]]()
_IDLE = ("collectonly", "setuponly", "showfixtures", "show_fixtures_per_test", "cacheshow")
_SELECTING = ("keyword", "markexpr", "deselect", "ignore", "ignore_glob", "lf", "stepwise", "maxfail")


class Session:
    def __init__(self, config: pytest.Config, root: Path, *, asked: bool) -> None:
        self.config, self.root = config, root
        here = config.invocation_params.dir
        self.targets = [(here / argument).resolve() for argument in config.args if "::" not in argument]
        rules = root / RULES
        self.engaged = asked or any(rules.is_relative_to(t) or t.is_relative_to(rules) for t in self.targets)
        self.tags: dict[str, dict[str, Any]] = {}
        self.interrupted = self.finished = False
        # So that pytest finds a rule's helpers wherever the harness does, in any import mode.
        folders = [root, root / "src", rules] if self.engaged else [root]
        sys.path += [str(folder) for folder in folders if str(folder) not in sys.path]

    @cached_property
    def board(self) -> Scoreboard:
        (witness := Witness(self.root)).read_ahead()
        from .scoreboard import Scoreboard

        return Scoreboard(witness, self.config.option.prereg_runs)

    @pytest.fixture(name="runs")
    def runs_fixture(self, request: pytest.FixtureRequest) -> None:
        """The runs being scored, for a test marked `prereg`."""
        _only_for_rules(request)

    @pytest.fixture(name="params")
    def params_fixture(self, request: pytest.FixtureRequest) -> None:
        """The entry's params from hypotheses.yaml, for a test marked `prereg`."""
        _only_for_rules(request)

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        if self.config.option.prereg_runs is not None:
            aside = [item for item in items if (study := _study_of(item)) and self.board.lacks_the_set(study)]
            items[:] = [item for item in items if item not in aside]
            self.config.hook.pytest_deselected(items=aside)

    @pytest.hookimpl(tryfirst=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> bool | None:
        """A rule's test reports what the harness found when it called the rule's frozen source."""
        __tracebackhide__ = True
        if (study := _study_of(pyfuncitem)) is None:
            return None
        pyfuncitem.stash[_TAG] = tag = self.board.judge(study, pyfuncitem)
        if tag["action"] == "fail":
            pytest.fail(tag["message"], pytrace=False)
        elif tag["action"] == "xfail":
            pytest.xfail(tag["message"])
        elif tag["action"] == "skip":
            pytest.skip(tag["message"])
        return True

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, Any]:
        report = yield
        if (study := _study_of(item)) is not None:
            # On the report, this reaches the main process from an xdist worker.
            fault = f"{item.nodeid} was skipped, or failed, before its rule could run. A criterion must run."
            report.prereg = item.stash.get(_TAG, {"study": study, "fault": fault})
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if tag := getattr(report, "prereg", None):
            self.tags[report.nodeid] = tag

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self.interrupted = excinfo.type is KeyboardInterrupt

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        option = self.config.option
        idle = any(getattr(option, name, None) for name in _IDLE)
        if idle or self.interrupted or hasattr(self.config, "workerinput") or not (self.engaged or self.tags):
            return
        selecting = any(getattr(option, name, None) for name in _SELECTING)
        self.board.close(list(self.tags.values()), self.targets, selecting=selecting)
        if option.prereg_json is not None:
            self.board.write_json(
                self.config.invocation_params.dir / option.prereg_json, option.prereg_strict
            )
        self.finished = True
        status = self.board.status(strict=option.prereg_strict)
        if status == UNTRUSTED or (status == MISS and session.exitstatus == OK):
            session.exitstatus = status
        if len(self.tags) == session.testscollected and "pytest" in sys.argv[0]:
            gc.freeze()  # only rules ran, and the process is ending: sweeping up would add a tenth

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> Generator[None, None, None]:
        yield  # the table comes last, after pytest's own summary
        if self.finished:
            option = self.config.option
            terminalreporter.section("prereg verdicts")
            for text, colour, bold in self.board.lines(
                verbose=option.verbose > 0, strict=option.prereg_strict
            ):
                terminalreporter.write_line(text, bold=bold, **({colour: True} if colour else {}))


def _study_of(item: pytest.Item) -> str | None:
    mark = item.get_closest_marker("prereg")
    return None if mark is None else str(mark.args[0]) if mark.args else ""


def _only_for_rules(request: pytest.FixtureRequest) -> None:
    if _study_of(request.node) is None:
        pytest.fail(
            f"`{request.fixturename}` is for tests marked @pytest.mark.prereg(STUDY, ENTRY).", pytrace=False
        )
