"""Runs `python -B -m pytest` in a fork of a process that has loaded pytest and the libraries, and no more.

Loading those is most of what a small project's pytest run takes. The harness itself is loaded afresh.
"""

import multiprocessing
import os
import runpy
import sys
import tempfile
from pathlib import Path

from _pytest.config import default_plugins

LIBRARIES = ["pytest", "numpy", "pydantic.main", "pydantic.type_adapter", "ruamel.yaml", "scipy.special"]
CHECKOUT = Path(__file__).parents[1]

_server = multiprocessing.get_context("forkserver")
_server.set_forkserver_preload([*LIBRARIES, *(f"_pytest.{name}" for name in default_plugins)])


def _main(arguments, folder, variables, output):
    with open(output, "wb") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    sys.dont_write_bytecode = True
    sys.path[:] = [os.getcwd(), *(path for path in sys.path if Path(path) != CHECKOUT)]
    sys.argv[1:] = arguments
    runpy.run_module("pytest", run_name="__main__", alter_sys=True)


def run_pytest(arguments, folder):
    """Gives its status and its output."""
    with tempfile.NamedTemporaryFile("r", encoding="utf-8") as output:
        process = _server.Process(target=_main, args=(arguments, folder, dict(os.environ), output.name))
        process.start()
        try:
            process.join(300)
        finally:
            process.kill()
        return process.exitcode, output.read()
