"""The plugin's hooks where there is a plan. They load the harness once a rule or prereg/ is in play."""

from __future__ import annotations

import gc
import sys
from collections.abc import Generator
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from ..errors import MISS, OK, UNTRUSTED, printable
from ..paths import RULES
from ..storage.git import Repository

if TYPE_CHECKING:
    from .scoreboard import Scoreboard, Tag

_TAG = pytest.StashKey["Tag"]()
_IDLE = ("collectonly", "setuponly", "showfixtures", "show_fixtures_per_test", "cacheshow")
_SELECTING = ("keyword", "markexpr", "deselect", "ignore", "ignore_glob", "lf", "stepwise", "maxfail")


class Session:
    """One pytest run in a project.

    The harness calls the rules, and each rule's test only reports what it found. That travels as a tag on
    pytest's report of the test, so that the main process gets it from an xdist worker too. When the run ends,
    the tags say which criteria ran, and the verdict table and the exit status follow.
    """

    def __init__(self, config: pytest.Config, root: Path, *, asked: bool) -> None:
        self.config, self.root, self.here = config, root, config.invocation_params.dir
        self.targets = [(self.here / argument).resolve() for argument in config.args if "::" not in argument]
        rules = root / RULES
        in_play = any(rules.is_relative_to(target) or target.is_relative_to(rules) for target in self.targets)
        self.engaged = asked or in_play
        self.tags: dict[str, Tag] = {}
        self.uncollected: list[Path] = []
        self.interrupted = self.finished = False
        # So that pytest finds a rule's helpers wherever the harness does, in any import mode.
        folders = [root, root / "src", rules] if self.engaged else [root]
        sys.path += [str(folder) for folder in folders if str(folder) not in sys.path]
        if self.targets and all(target.is_relative_to(rules) for target in self.targets):
            # Nearly all that scoring makes is kept to the end, so to sweep it at the usual pace is time lost.
            config.add_cleanup(partial(gc.set_threshold, *gc.get_threshold()))
            gc.set_threshold(1_000_000)

    @cached_property
    def board(self) -> Scoreboard:
        (repository := Repository(self.root)).read_ahead()
        from .scoreboard import Scoreboard

        return Scoreboard(repository, self.config.option.prereg_runs)

    @pytest.fixture(name="runs")
    def runs_fixture(self, request: pytest.FixtureRequest) -> None:
        """The runs being scored, for a test marked `prereg`."""
        _only_for_rules(request)

    @pytest.fixture(name="params")
    def params_fixture(self, request: pytest.FixtureRequest) -> None:
        """The entry's params from hypotheses.yaml, for a test marked `prereg`."""
        _only_for_rules(request)

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        if aside := {item for item in items if (study := _study_of(item)) and self.board.sets_aside(study)}:
            self.config.hook.pytest_deselected(items=[item for item in items if item in aside])
            items[:] = [item for item in items if item not in aside]

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.uncollected.append((self.config.rootpath / report.fspath).resolve())

    @pytest.hookimpl(tryfirst=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> bool | None:
        """A rule's test reports what the harness found when it called the rule's frozen source."""
        __tracebackhide__ = True
        if (study := _study_of(pyfuncitem)) is None:
            return None
        pyfuncitem.stash[_TAG] = tag = self.board.judge(study, pyfuncitem)
        message = printable(tag["message"])
        if tag["action"] == "pass":
            return True
        if tag["action"] == "skip":
            pytest.skip(message)
        if tag["action"] == "xfail" and not self.config.option.runxfail:
            pytest.xfail(message)
        pytest.fail(message, pytrace=False)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, Any]:
        report = yield
        if (study := _study_of(item)) is not None:
            problem = f"{item.nodeid} was skipped, or failed, before its rule could run. Each must run."
            not_run: Tag = {"study": study, "action": "fail", "message": "", "problem": problem}
            report.prereg = item.stash.get(_TAG, not_run)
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
        self.board.close(
            list(self.tags.values()), self.targets, selecting=selecting, uncollected=self.uncollected
        )
        if option.prereg_json is not None:
            self.board.write_json(self.here / option.prereg_json, strict=option.prereg_strict)
        self.finished = True
        status = self.board.results.status(strict=option.prereg_strict)
        if session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED and self.board.results.retired:
            session.exitstatus = OK  # only retired studies are left
        nothing_failed = session.exitstatus in (OK, pytest.ExitCode.NO_TESTS_COLLECTED)
        if status == UNTRUSTED or (status == MISS and nothing_failed):
            session.exitstatus = status
        if len(self.tags) == session.testscollected and "pytest" in sys.argv[0]:
            gc.freeze()  # only rules ran, and the process is ending: sweeping up would add a tenth

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> Generator[None, None, None]:
        yield  # the table comes last, after pytest's own summary
        if self.finished:
            from ..display.verdict_table import whole_table

            option = self.config.option
            terminalreporter.section("prereg verdicts")
            lines = whole_table(self.board.results, verbose=option.verbose > 0, strict=option.prereg_strict)
            for text, colour, bold in lines:
                terminalreporter.write_line(printable(text), bold=bold, **({colour: True} if colour else {}))


def _study_of(item: pytest.Item) -> str | None:
    mark = item.get_closest_marker("prereg")
    if mark is None:
        return None
    return str(mark.args[0]) if mark.args else ""


def _only_for_rules(request: pytest.FixtureRequest) -> None:
    if _study_of(request.node) is None:
        pytest.fail(
            f"`{request.fixturename}` is for tests marked @pytest.mark.prereg(STUDY, ENTRY).", pytrace=False
        )
