"""Tells what is calling `start_run`: which script, or a notebook, and whether it is one rank of several."""

import os
import sys
from pathlib import Path
from types import FrameType

from ..rules.readings import is_installed


def calling_script(frame: FrameType) -> Path | None:
    """The script behind a call. None for a notebook's cell, the prompt, or standard input."""
    outer: FrameType | None = frame
    while outer and not is_installed(Path(outer.f_code.co_filename)):
        if outer.f_globals.get("__name__") == "__main__" and not _is_a_file(outer):
            return None
        outer = outer.f_back
    caller = Path(frame.f_code.co_filename)
    return main_script() or (caller.resolve() if caller.is_file() else None)


def main_script() -> Path | None:
    """The script that was started. None under a launcher such as pytest or submitit."""
    main = getattr(sys.modules.get("__main__"), "__file__", None) or ""
    if main.endswith(".py") and os.path.isfile(main) and not is_installed(Path(main)):
        return Path(main).resolve()
    return None


def _is_a_file(frame: FrameType) -> bool:
    """A debugger may save a cell as a file, but only a real module has a `__file__`."""
    file = frame.f_code.co_filename
    return "__file__" in frame.f_globals and os.path.isfile(file)


def _number(name: str) -> int:
    text = os.environ.get(name, "")
    return int(text) if text.isdigit() else 0


def has_ranks() -> bool:
    """Whether torchrun, Lightning, Accelerate or MPI has started this process as one of several."""
    return max(_number("WORLD_SIZE"), _number("OMPI_COMM_WORLD_SIZE")) > 1


def is_later_rank() -> bool:
    return has_ranks() and any(map(_number, ("RANK", "LOCAL_RANK", "NODE_RANK", "OMPI_COMM_WORLD_RANK")))
