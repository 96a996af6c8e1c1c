"""Times whole commands."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import NamedTuple

Command = Sequence[str | Path]
PREREG = [sys.executable, "-m", "pytest_prereg"]
PYTEST = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
ENVIRONMENT = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}  # bytecode is cached, as it is for users


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


def cost(command: Command, folder: Path) -> Cost:
    """The wall time, CPU time and peak memory of a command, which must succeed."""
    with tempfile.TemporaryFile("w+") as output:
        began = perf_counter()
        process = subprocess.Popen(command, cwd=folder, env=ENVIRONMENT, stdout=output, stderr=output)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds = perf_counter() - began
        output.seek(0)
        if process.returncode:
            raise SystemExit(f"{command} failed:\n{output.read()[-3000:]}")
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def side_by_side(commands: Mapping[str, tuple[Command, Path]], rounds: int) -> dict[str, float]:
    """Each command's median time. They take turns, after a round that warms the caches."""
    times = [{name: cost(*command).seconds for name, command in commands.items()} for _ in range(1 + rounds)]
    return {name: median(one_round[name] for one_round in times[1:]) for name in commands}
