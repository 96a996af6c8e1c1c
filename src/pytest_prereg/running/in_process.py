"""A run that Python code makes in this process, in the plan's runner or in a block of `start_run`."""

import json
import pickle
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from ..errors import PreregError, listing, one_line
from ..paths import files_matching
from ..plan import commands
from ..plan.schema import Key
from ..project.provenance import versions
from ..storage.runs import Failure
from ..storage.tables import as_columns, encode
from .api import Failed, Run
from .attempt import Attempt, Job, Scratch, conclude, tables_of
from .watch import Watch


def describe(error: BaseException) -> str:
    if isinstance(error, Failed | PreregError) and str(error):
        return one_line(str(error))
    if isinstance(error, SystemExit) and not error.code:
        return "it left by sys.exit, and so did not run to its end"
    return one_line(f"{type(error).__name__}: {error}" if str(error) else type(error).__name__)


@dataclass(eq=False, kw_only=True)
class WatchedRun(Run):
    job: Job = field(repr=False)
    _saved: Scratch | None = field(default=None, init=False, repr=False)

    @classmethod
    def of(cls, job: Job, key: Key) -> Self:
        settings = job.plan.settings_of(job.run_set, key.arm, key.levels)
        run = cls(
            job=job,
            study=job.study,
            arm=key.arm,
            unit=key.unit,
            levels=dict(key.levels),
            # The order of a plan's keys is not frozen, so it must not reach a run.
            settings=json.loads(json.dumps(settings, sort_keys=True)),
            scratch=Path(),
            deadline=job.deadline,
        )
        del run.scratch  # it is made when it is first asked for, as most quick runs never do
        return run

    @cached_property  # type: ignore[misc]
    def scratch(self) -> Path:  # type: ignore[override]
        self._saved = Scratch(self.job, self.key)
        return Watch.of(self.job.root).open_scratch(self._saved, self.settings)

    def release(self) -> None:
        """What the process loads from now on is no part of this run's saved state."""
        Watch.of(self.job.root).scratches.discard(self._saved)

    def end(self, outputs: Any, error: BaseException | None, *, gaps: bool = False) -> Attempt:
        """`outputs` are those that it gave before any stop. A stop is told by a `KeyboardInterrupt`."""
        job, key = self.job, self.key
        used = Watch.of(job.root).used(job.plan.settings_of(job.run_set, key.arm, key.levels))
        attempt = Attempt(key, used, str(self.device), versions())
        if isinstance(error, KeyboardInterrupt):
            attempt.fail(Failure.STOPPED, "a stop signal reached it, so it may have been cut short")
        elif self._was_told_to_pause:
            attempt.fail(Failure.OUT_OF_TIME, "it was told that time was up, so it may have been cut short")
        elif error:
            attempt.fail(Failure.GAVE_UP if isinstance(error, Failed) else Failure.CRASHED, describe(error))
        else:
            try:
                self._take(attempt, outputs, gaps)
            except Exception as unfit:  # the outputs may be anything
                attempt.fail(Failure.UNFIT, f"its outputs do not fit the plan: {describe(unfit):.400}")
        if outputs is not None and (error or attempt.failure is Failure.UNFIT) and not attempt.came_to_an_end:
            self._salvage(attempt, outputs, gaps)
        if self._saved:
            attempt.has_scratch, used.code = True, self._saved.earlier_code | used.code
            self.release()
        return conclude(job, attempt)

    def _take(self, attempt: Attempt, outputs: Any, gaps: bool) -> None:
        """Take what the plan lists. Where something is missing, an extra name stays for the error to show."""
        job, wanted = self.job, tables_of(self.job.plan, self.arm)
        ignored = []
        if isinstance(outputs, Mapping) and outputs.keys() >= wanted.keys():
            ignored = [f"the table {name!r}" for name in outputs if name not in wanted]
            outputs = {name: outputs[name] for name in wanted}
            for name in wanted:
                with suppress(PreregError, KeyError):  # `encode` says what is wrong, and in which table
                    columns = as_columns(outputs[name])
                    outputs[name] = {column: columns[column] for column in wanted[name]}
                    ignored += [
                        f"the column {column!r} of {name}"
                        for column, cells in columns.items()
                        if column not in wanted[name] and any(cell is not None for cell in cells)
                    ]
        attempt.tables = encode(job.plan, self.arm, outputs, gaps=gaps)
        if ignored:
            attempt.notes.append(f"Ignored what the plan does not list: {listing(ignored)}.")
        for template in job.plan.artifacts:
            pattern = commands.pattern_of(template, commands.values_of(job.plan, job.run_set, self.key))
            if not (paths := files_matching(self.scratch, pattern)):
                raise PreregError(f"it left no artifact {pattern} in `run.scratch`.")
            attempt.keep_artifacts(job, self.scratch, paths)

    def _salvage(self, attempt: Attempt, outputs: Any, gaps: bool) -> None:
        """Keep the tables that fit, which may have been seen, and save all, which may have cost hours."""
        for name, wanted in tables_of(self.job.plan, self.arm).items():
            with suppress(Exception):
                columns = as_columns(outputs[name])
                table = {name: {column: columns[column] for column in wanted}}
                attempt.tables |= encode(self.job.plan, self.arm, table, whole=False, gaps=gaps)
        with suppress(Exception):
            (file := self.scratch / "outputs.pickle").write_bytes(pickle.dumps(outputs))
            attempt.reason = f"{attempt.reason.removesuffix('.')}. Its outputs are kept in {file}."
