"""Matches pytest's tests with the criteria that the harness scored: what each reports, and which ran."""

from itertools import chain
from pathlib import Path
from typing import NotRequired, TypedDict

import pytest

from ..display.checks import criterion_lines
from ..errors import PreregError, listing, suggest
from ..files import write_json
from ..paths import RULES, files_matching
from ..project.project import Project
from ..project.trust import Kind
from ..rules.outcome import NO_VERDICT
from ..rules.rulebook import REFUSED_MARKS, Criterion
from ..scoring.results import Results
from ..scoring.verdicts import Score
from ..storage.git import Repository

SEE_TABLE = "no verdict can be trusted: see the end of the verdict table."


class Tag(TypedDict):
    """What became of one test. It is plain data, since it may have to come from an xdist worker."""

    study: str
    action: str
    """pass, fail, xfail or skip."""
    message: str
    entry: NotRequired[str]
    criterion: NotRequired[str]
    problem: NotRequired[str]
    """Why no verdict of its study can be trusted."""


class Scoreboard:
    def __init__(self, repository: Repository, run_set: str | None) -> None:
        self.root = repository.root
        try:
            self.results = Results(Project(self.root, repository=repository), run_set)
        except PreregError as error:
            self.results = Results(None)
            self.results.void(Kind.DRIFT, str(error))

    def sets_aside(self, study: str) -> bool:
        return study in self.results.retired or self.results.lacks_the_set(study)

    def judge(self, study: str, item: pytest.Function) -> Tag:
        """What the test of one criterion is to report."""
        tag: Tag = {"study": study, "action": "fail", "message": SEE_TABLE}
        studies = self.results.studies
        if study not in studies and not self.results.faults:
            tag["problem"] = f"{item.nodeid}: the plan has no study {study!r}. {suggest(study, studies)}"
        elif (scored := self.results.of(study)) is None or not scored.history:
            pass
        elif marks := [name for name in REFUSED_MARKS if item.get_closest_marker(name)]:
            tag["problem"] = f"{item.nodeid} is marked {listing(marks)}. A criterion must run as it is."
        elif criterion := self._criterion_of(scored, item):
            tag["entry"], tag["criterion"] = criterion.entry, criterion.name
            tag["action"], tag["message"] = _action(scored, criterion)
        else:
            tag["problem"] = f"{item.nodeid} is marked for {study}, but is not among its `frozen` ones."
        return tag

    def _criterion_of(self, scored: Score, item: pytest.Function) -> Criterion | None:
        # A parametrised autouse fixture adds values of its own, which no rule sees.
        given = getattr(getattr(item, "callspec", None), "params", {})
        for criterion in chain(*scored.rules.criteria.values()):
            same_case = criterion.literals.items() <= given.items()
            same_name = criterion.function.__name__ == item.originalname
            if same_name and same_case and (self.root / criterion.path).resolve() == item.path.resolve():
                return criterion
        return None

    def close(
        self, tags: list[Tag], targets: list[Path], *, selecting: bool, uncollected: list[Path]
    ) -> None:
        """Tell the results which criteria ran.

        `targets` are the paths that pytest was given. If it was `selecting`, a criterion may be left out.
        """

        def covered(path: str) -> bool:
            return any(map((self.root / path).is_relative_to, targets))

        def is_due(path: str) -> bool:
            # An error in collecting some other file stops pytest before any test, and is its own to report.
            return not selecting and (not uncollected or self.root / path in uncollected) and covered(path)

        results = self.results
        for name, study in results.studies.items():
            its_tags = [tag for tag in tags if tag["study"] == name]
            frozen = files_matching(self.root, *study.typed_plan.frozen)
            wanted = its_tags or not tags or any(map(covered, [RULES, *frozen]))
            if not wanted or results.lacks_the_set(name) or (scored := results.of(name)) is None:
                continue
            ran = {(tag["entry"], tag["criterion"]): tag["action"] for tag in its_tags if "entry" in tag}
            problems = _problems(its_tags)
            for one in chain(*scored.rules.criteria.values()) if scored.history and not problems else ():
                action = ran.get((one.entry, one.name))
                if action not in (None, _action(scored, one)[0]):
                    problems.append(f"{one.address} gave two results on the same runs. Seed what it draws.")
                elif action is None and is_due(one.path):
                    problems.append(
                        f"{one.address} did not run: a hook dropped it, or pytest could not collect it."
                    )
            results.settle(name, ran, problems)
        for problem in _problems([tag for tag in tags if tag["study"] not in results.studies]):
            results.void(Kind.RULE, problem)

    def write_json(self, path: Path, *, strict: bool) -> None:
        try:
            write_json(path, self.results.to_json(strict=strict))
        except PreregError as error:
            self.results.void(Kind.RULE, str(error))


def _problems(tags: list[Tag]) -> list[str]:
    return sorted({tag["problem"] for tag in tags if "problem" in tag})


def _action(scored: Score, criterion: Criterion) -> tuple[str, str]:
    judgement = scored.judgements[criterion.entry]
    outcome = judgement.outcome
    if old := judgement.contested:
        return "xfail", f"release {old.release} recorded {judgement.verdict}, and today's methods differ"
    if judgement.mismatch or outcome.verdict == NO_VERDICT:
        return "fail", judgement.mismatch or outcome.reason
    if not outcome.reached:
        return "skip", f"{judgement.name} is {outcome.verdict}: {outcome.reason}"
    result = next(result for result in outcome.results if result.criterion is criterion)
    if result.state == "met":
        return "pass", ""
    if scored.needs_record(judgement):
        details = "\n".join(line.text for line in criterion_lines(result))
        return "fail", f"{judgement.name} misses. That is a result: run `{scored.record_command}`.\n{details}"
    if scored.run_set.registered:
        return "xfail", "a recorded miss"
    return "xfail", f"a miss on {scored.run_set.standing} runs"
