"""Reads a file with the user's own function, which takes its path and gives a DataFrame."""

import re
import sys
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any

from ..errors import PreregError, one_line
from ..plan.schema import FUNCTION, file_of
from ..storage.syntax import read_source
from .binary import from_frame
from .sheets import Sheet


@lru_cache
def _module(path: str, source: str) -> ModuleType:
    """The project is not put on Python's path, so that all of the function's own code is in this one file."""
    module = sys.modules[f"prereg reader {path}"] = ModuleType(f"prereg reader {path}")
    exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    return module


def read_with(function: str, root: Path, name: str, path: Path) -> Sheet:
    if not re.fullmatch(FUNCTION, function):
        raise PreregError(f"--with takes module:function, as in readers:read_log, and not {function!r}.")
    if not (root / (file := file_of(function))).is_file():
        raise PreregError(f"{function} names the file {file}, which the project lacks.")
    try:
        read: Callable[[Path], Any] = getattr(_module(file, read_source(root, file)), function.split(":")[1])
        frame = read(path)
    except (Exception, SystemExit) as error:
        raise PreregError(
            f"{name}: {function} raised {type(error).__name__}: {one_line(str(error))}"
        ) from None
    if not isinstance(frame, getattr(sys.modules.get("pandas"), "DataFrame", ())):
        raise PreregError(
            f"{name}: {function} must give a pandas DataFrame, and gave {type(frame).__name__}."
        )
    return from_frame(name, frame)
