"""The scores of one pytest run: what each test reports, and what the run as a whole comes to."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from ..display import verdict_table
from ..display.verdict_table import Line
from ..errors import MISS, OK, UNTRUSTED, PreregError, listing, suggest
from ..files import FORMAT, write_json
from ..project.project import Project
from ..rules.outcome import NO_VERDICT, NOT_SCORED, Outcome
from ..rules.rulebook import REFUSED_MARKS, Result
from ..scoring.verdicts import Score, Verdict, other_sets, score
from ..storage.git import Witness

Tag = dict[str, Any]
"""What became of one test, as plain data."""
SEE_TABLE = "no verdict can be trusted: see the end of the verdict table."


class Scoreboard:
    def __init__(self, witness: Witness, run_set: str | None) -> None:
        self.root, self.run_set = witness.root, run_set
        self.faults: list[str] = []
        self.scores: dict[str, Score] = {}
        self.further: dict[str, list[Score]] = {}
        self.missed = False
        """Whether a criterion that ran is an unrecorded miss, though its entry may not be scored."""
        try:
            project = Project(self.root, witness=witness)
        except PreregError as error:
            self.studies = {}
            self.faults.append(str(error))
            return
        self.studies = project.studies
        self.faults += project.faults
        if run_set is not None and all(map(self.lacks_the_set, self.studies)):
            known = {name: 0 for study in self.studies.values() for name in study.sets}
            self.faults.append(
                f"--prereg-runs: no study has a run set {run_set!r}. {suggest(run_set, known)}"
            )

    def lacks_the_set(self, study: str) -> bool:
        return (
            self.run_set is not None
            and study in self.studies
            and not self.studies[study].has_set(self.run_set)
        )

    def _score(self, study: str) -> Score | None:
        if study not in self.scores and not self.faults:
            try:
                self.scores[study] = score(self.studies[study], self.run_set)
            except PreregError as error:
                self.faults.append(str(error))
        return self.scores.get(study)

    def judge(self, study: str, item: pytest.Function) -> Tag:
        """What the test of one criterion is to report."""
        tag: Tag = {"study": study, "action": "fail", "message": SEE_TABLE}
        if self.studies and study not in self.studies:
            return tag | {
                "fault": f"{item.nodeid}: the plan has no study {study!r}. {suggest(study, self.studies)}"
            }
        if (scored := self._score(study)) is None or not scored.ruled:
            return tag
        if marks := [name for name in REFUSED_MARKS if item.get_closest_marker(name)]:
            return tag | {
                "fault": f"{item.nodeid} is marked {listing(marks)}. A criterion must run as it is."
            }
        identity = (
            item.path.resolve(),
            item.originalname,
            getattr(getattr(item, "callspec", None), "params", {}),
        )
        for criteria in scored.rules.criteria.values():
            for c in criteria:
                if ((self.root / c.path).resolve(), c.function.__name__, c.literals) == identity:
                    action, message = _action(scored, scored.verdicts[c.entry], c.name)
                    return tag | {"criterion": [c.entry, c.name], "action": action, "message": message}
        return tag | {
            "fault": f"{item.nodeid} is marked as a rule of {study}, but is not among its `frozen` ones."
        }

    def close(self, tags: list[Tag], targets: list[Path], *, selecting: bool) -> None:
        """Settle the scores, now that it is known which criteria ran."""

        def covered(path: str) -> bool:
            return any(map((self.root / path).is_relative_to, targets))

        for name, study in self.studies.items():
            own = [tag for tag in tags if tag["study"] == name]
            wanted = own or covered("prereg") or any(map(covered, study.plan.frozen)) or not tags
            if self.lacks_the_set(name) or not wanted or (scored := self._score(name)) is None:
                continue
            faults = sorted({tag["fault"] for tag in own if "fault" in tag})
            ran = {tuple(tag["criterion"]): tag["action"] for tag in own if "criterion" in tag}
            for verdict in scored.verdicts.values() if scored.ruled else ():
                criteria = scored.rules.criteria[verdict.name]
                for c in criteria:
                    action = ran.get((c.entry, c.name))
                    if action not in (None, _action(scored, verdict, c.name)[0]):
                        faults.append(f"{c.address} gave two results on the same runs. Seed what it draws.")
                    elif action is None and not faults and not selecting and covered(c.path):
                        faults.append(
                            f"{c.address} did not run: a hook dropped it, or pytest could not collect it."
                        )
                if left_out := [c.name for c in criteria if (c.entry, c.name) not in ran]:
                    verdict.outcome = Outcome(NOT_SCORED, reason=f"pytest did not run {listing(left_out, 3)}")
            self.missed |= "fail" in ran.values()
            scored.faults += faults
            for verdict in scored.verdicts.values() if faults else ():
                verdict.outcome = Outcome(NO_VERDICT)
            if self.run_set is None and not scored.faults:
                self.further[name] = [score(study, other) for other in other_sets(study, scored.run_set)]
        if self.studies:
            self.faults += sorted({tag["fault"] for tag in tags if tag["study"] not in self.studies})
        for scored in self.scores.values() if self.faults else ():
            for verdict in scored.verdicts.values():
                verdict.outcome = Outcome(NO_VERDICT)
        self.scores = {name: self.scores[name] for name in self.studies if name in self.scores}

    def status(self, *, strict: bool) -> int:
        others = (other for own in self.further.values() for other in own)
        further = [other.status(strict=strict and other.run_set.registered) for other in others]
        statuses = [scored.status(strict=strict) for scored in self.scores.values()] + [MISS] * self.missed
        return UNTRUSTED if self.faults else max(statuses + further, default=MISS if strict else OK)

    def write_json(self, path: Path, strict: bool) -> None:
        studies = {name: scored.to_json() for name, scored in self.scores.items()}
        for name, others in self.further.items():
            studies[name]["other_sets"] = {other.run_set.name: other.to_json() for other in others}
        document = {"format": FORMAT, "status": self.status(strict=strict), "faults": self.faults}
        try:
            write_json(path, document | {"studies": studies})
        except PreregError as error:
            self.faults.append(str(error))

    def lines(self, *, verbose: bool, strict: bool) -> Iterator[Line]:
        for name, scored in self.scores.items():
            yield from verdict_table.table(scored, verbose=verbose)
            for other in self.further.get(name, ()):
                yield from verdict_table.brief(other)
            yield Line("")
        yield from verdict_table.fault_lines(self.faults)
        status = self.status(strict=strict)
        short = "not all are complete confirmatory passes" if strict else "a miss is not recorded"
        meaning = {OK: "nothing needs attention", MISS: short, UNTRUSTED: "no verdict can be trusted"}[status]
        verdicts = (verdict for scored in self.scores.values() for verdict in scored.verdicts.values())
        if status == OK and any(verdict.outcome.verdict == NOT_SCORED for verdict in verdicts):
            meaning += " in what was scored"
        yield Line(f"prereg status {status}: {meaning}", "red" if status else "green", bold=True)


def _action(scored: Score, verdict: Verdict, criterion: str) -> tuple[str, str]:
    outcome = verdict.outcome
    if verdict.mismatch or outcome.verdict == NO_VERDICT:
        return "fail", verdict.mismatch or outcome.reason
    if not outcome.reached:
        return "skip", f"{verdict.name} is {outcome.verdict}: {outcome.reason}"
    result: Result = next(result for result in outcome.results if result.criterion.name == criterion)
    if result.state == "met":
        return "pass", ""
    if scored.needs_record(verdict):
        details = "\n".join(line.text for line in verdict_table.criterion_lines(result))
        return "fail", f"{verdict.name} misses. That is a result: run `{scored.record_command}`.\n{details}"
    return (
        "xfail",
        "a recorded miss" if scored.run_set.registered else f"a miss on {scored.run_set.standing} runs",
    )
