"""Describes a set's missing runs as a job array, each task of which calls `prereg run --index`."""

import math
import shlex
import sys
from itertools import groupby

from ..errors import PreregError
from ..files import untracked_folder
from ..paths import LOCAL
from ..project.study import Study
from .recording import planned_units

MOST_TASKS = 1000
"""Slurm's default limit on the number of an array's task."""


def _missing_indices(study: Study, run_set: str) -> list[int]:
    planned_units(study, run_set)
    missing = set(study.run_set(run_set).missing)
    indices = [index for index, key in enumerate(study.plan.keys_run_in(run_set)) if key in missing]
    if study.run_set(run_set).look_is_due:
        raise PreregError(
            f"the present look has all its runs. Take it first, with `{study.command('look')}`."
        )
    if not indices:
        raise PreregError(f"the set {run_set} of {study.name} lacks no run, so there is nothing to submit.")
    return indices


def _as_ranges(numbers: list[int]) -> str:
    ranges = []
    for _, stretch in groupby(enumerate(numbers), key=lambda pair: pair[1] - pair[0]):
        first, *rest = (number for _, number in stretch)
        ranges.append(f"{first}-{rest[-1]}" if rest else str(first))
    return ",".join(ranges)


def array_range(study: Study, run_set: str) -> str:
    """The indices of the missing runs, as in 0-3,7."""
    return _as_ranges(_missing_indices(study, run_set))


def slurm_script(study: Study, run_set: str) -> str:
    """A batch script for the missing runs. In a set too large for one array, a task makes several."""
    indices, planned = _missing_indices(study, run_set), len(study.plan.keys_run_in(run_set))
    # Slurm's logs go where git ignores them, so that they are never taken for code.
    logs = str(untracked_folder(study.root / LOCAL))
    if not logs.isprintable() or set(logs) & set('"\\%'):
        raise PreregError(f"Slurm cannot be given the folder {logs!r}. Move the project to a plainer path.")
    block = math.ceil(planned / MOST_TASKS)
    _, *arguments = study.command("run", run_set).split()
    run = shlex.join([sys.executable, "-m", "pytest_prereg", *arguments, "--index"])
    lines = [
        "#!/bin/bash",
        f"#SBATCH --job-name={study.name}",
        f"#SBATCH --array={_as_ranges(sorted({index // block for index in indices}))}",
        f'#SBATCH --output="{logs}/slurm-%A_%a.out"',
        "#SBATCH --requeue",
        f"cd {shlex.quote(str(study.root))} || exit",
    ]
    if block == 1:
        return "\n".join([*lines, f'exec {run} "$SLURM_ARRAY_TASK_ID"'])
    loop = [
        f"first=$((SLURM_ARRAY_TASK_ID * {block})) status=0",
        f"for ((index = first; index < first + {block} && index < {planned}; index++)); do",
        f'    {run} "$index" || status=$?',
        "done",
    ]
    return "\n".join([*lines, *loop, 'exit "$status"'])
