"""Shows that changed code gives the results of a set's earlier runs, by making some of them again."""

from collections import defaultdict

from ..errors import PreregError, listing
from ..plan.schema import combinations
from ..progress import Progress
from ..project import code
from ..project.study import Study
from ..rules.outcome import RELATIVE
from ..running.remake import CLOSE, IDENTICAL, obstacle, remake
from ..storage.format import SameResults
from ..storage.runs import StoredRun
from ..storage.runsets import RunSet
from .writing import names_by_id

RUNS_OF_AN_ARM = 2
"""With a grid, one is made at each combination of its levels."""


def _later_code(study: Study, run_set: RunSet) -> dict[StoredRun, list[tuple[str, str]]]:
    """For each run: the files that it had in another form than the set's first, with their digests.

    A form that an earlier amendment showed to be harmless counts as the first.
    """
    later = defaultdict(list)
    for path, forms in code.differences(run_set.counted).items():
        first, *others = forms
        for digest in others:
            if not code.is_shown_harmless(study, run_set.name, path, [first, digest]):
                for run in forms[digest]:
                    later[run].append((path, digest))
    return later


def _picked(run_set: RunSet, later: dict[StoredRun, list[tuple[str, str]]]) -> list[StoredRun]:
    """From each arm, level and version of the code. Ids pick them, so trying again picks the same."""
    groups = defaultdict(list)
    for run in sorted(run_set.counted, key=lambda run: (run.failed, run.id)):
        groups[run.key.arm, run.key.levels, *later.get(run, ())].append(run)
    size = 1 if len(combinations(run_set.grid)) > 1 else RUNS_OF_AN_ARM
    return [run for group in groups.values() for run in group[:size]]


def show_same_results(study: Study, run_set: RunSet, progress: type[Progress]) -> SameResults:
    """Refuses unless each run that is made again gives its stored values, but for its times."""
    name_of, later = study.plan.name_of, _later_code(study, run_set)
    runs = _picked(run_set, later)
    way_out = "Nothing was written. Undo the change, or amend without --same-results."
    for run in runs:
        if why := obstacle(study, run_set, run):
            raise PreregError(f"runs such as {name_of(*run.key)} cannot be made again: they {why}. {way_out}")
    remade = remake(study, run_set, [run.key for run in runs], RELATIVE, progress)
    if differing := [one for one in remade.comparisons.values() if one.state not in (IDENTICAL, CLOSE)]:
        problems = [f"{name_of(*one.run.key)} ({one.difference or one.state})" for one in differing]
        raise PreregError(
            f"the new code does not give the same results in {run_set.name}: "
            f"{listing([*remade.broken, *problems], 3)}. {way_out} If a column is a duration, "
            "give it the kind `time`."
        )
    checked = {(run.key.arm, run.key.levels) for run in run_set.counted if run not in later}
    planned = dict.fromkeys((key.arm, key.levels) for key in run_set.planned)
    return {
        "runs": names_by_id(study, runs),
        "seen": sorted({run.key.arm for run in run_set.counted}),
        "unchecked": [(arm, dict(levels)) for arm, levels in planned if (arm, levels) not in checked],
    }
