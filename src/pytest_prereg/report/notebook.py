"""The notebook's cells, and running them in a kernel of this interpreter."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import nbformat
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_core.utils import run_sync
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, DeadKernelError
from nbformat import v4

from ..errors import PreregError
from .subject import PARTS

PREFACE = (
    "Each cell below checks or reads the project's ledger and runs, and none holds a result. To run them "
    "again, keep this notebook anywhere in a clone of the project, and use a kernel that has "
    "pytest-prereg with its `report` extra.",
    "To look further, add a cell: `study.runs` is what the rules were given, as in "
    "`study.runs.values(COLUMN, ARM)`.",
)
FILES = """\
texts = {"title": report.title, **report.texts()}
display({"application/json": texts}, metadata={"prereg": True}, raw=True)"""
LONGEST_SOCKET_PATH = 100


def cells(studies: Sequence[str], arguments: dict[str, str]) -> Any:
    """No text of the plan is in a cell but the names of studies and sets, as literals."""
    given = ", ".join(f"{name}={value!a}" for name, value in arguments.items())
    sources = [f"from pytest_prereg.report import Report\n\nreport = Report({given})", "report.findings()"]
    for name in studies:
        sources += [
            f"study = report[{name!a}]\nstudy.summary()",
            *(f"study.entries({part!r})" for part in PARTS),
        ]
        sources += [f"study.{section}()" for section in ("run_sets", "figures", "design", "provenance")]
    code = [v4.new_code_cell(source, id=f"cell-{index}") for index, source in enumerate(sources, 1)]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    return v4.new_notebook(
        cells=[v4.new_markdown_cell("\n\n".join(PREFACE), id="preface"), *code],
        metadata={"kernelspec": kernel},
    )


class _Client(NotebookClient):
    def output(self, outs: list[Any], msg: dict[str, Any], display_id: str | None, cell_index: int) -> Any:
        """Only the report's own outputs are kept. Progress is for the terminal, and a warning holds paths."""
        if msg["msg_type"] == "stream":
            sys.stderr.write(msg["content"]["text"])
        elif msg["content"].get("metadata", {}).get("prereg"):
            return super().output(outs, msg, display_id, cell_index)
        return None


def _client(notebook: Any, home: str) -> NotebookClient:
    # With no folder of kernels to look in, "python3" is the ipykernel of this interpreter.
    manager = AsyncKernelManager(kernel_name="python3", kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    manager.connection_file = f"{home}/kernel.json"
    if os.name == "posix" and len(os.fsencode(manager.connection_file)) < LONGEST_SOCKET_PATH:
        manager.transport, manager.ip = "ipc", f"{home}/kernel"  # no port for two builds to race for
    return _Client(notebook, manager, timeout=None, record_timing=False, shutdown_kernel="immediate")


def _stop(client: NotebookClient) -> None:
    """After Ctrl-C the client has done this itself, and holds neither the channels nor the kernel."""
    if client.kc:
        client.kc.stop_channels()
    if client.km and client.km.has_kernel:
        run_sync(client.km.shutdown_kernel)(now=True)  # type: ignore[arg-type]


def execute(notebook: Any, root: Path) -> dict[str, str]:
    """Fill in the outputs, and give the Markdown files, which come from the same reading of the runs."""
    notebook.cells.append(v4.new_code_cell(FILES))
    with tempfile.TemporaryDirectory(prefix="prereg-") as home:
        # A new IPYTHONDIR keeps the user's startup files and settings out of the report. A kernel passes
        # for a terminal unless rich is told otherwise, and a progress bar would then fill a log.
        env = os.environ | {"IPYTHONDIR": home, "TTY_COMPATIBLE": "0"}
        client = _client(notebook, home)
        try:
            client.execute(cwd=str(root), env=env, stderr=subprocess.DEVNULL)
        except CellExecutionError as error:
            own = error.ename in ("PreregError", "RuleError", "Incomplete")
            raise PreregError(error.evalue if own else f"the report's notebook failed: {error}") from None
        except DeadKernelError:
            raise PreregError("the report's kernel died, or was stopped. No report was written.") from None
        except RuntimeError as error:
            raise PreregError(
                f"the report's kernel did not start ({error}). Try `python -m ipykernel`."
            ) from None
        finally:
            _stop(client)
    texts = dict(notebook.cells.pop().outputs[-1].data["application/json"])
    notebook.metadata.title = texts.pop("title")
    nbformat.validate(notebook)
    return texts
