"""Spreads simulations over processes. A task is seeded by itself, so it gives the same wherever it runs."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any, TypeVar

from ..errors import PreregError
from .simulation import quietly

_Name = TypeVar("_Name", bound=Hashable)
_inherited: list[Callable[[], Any]] = []
"""In a worker, the tasks. Frozen rules cannot be pickled, so they come through the fork."""


def cores() -> int:
    """How many processes can work at once. Only on Linux is it safe to fork after numpy has loaded."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else 1


def _begin(tasks: list[Callable[[], Any]]) -> None:
    from multiprocessing import parent_process

    def end_with_the_parent() -> None:
        # A worker that outlived a killed command would hold on to the project's lock.
        if parent := parent_process():
            parent.join()
        os._exit(1)

    _inherited[:] = tasks
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # the parent alone reports an interrupt
    threading.Thread(target=end_with_the_parent, daemon=True).start()


def _work(index: int) -> Any:
    with quietly():
        return _inherited[index]()


def spread(tasks: Mapping[_Name, Callable[[], Any]], jobs: int | None) -> Iterator[tuple[_Name, Any]]:
    """Each task's name and result, as it ends. They begin in order, on `jobs` processes or on every core."""
    import multiprocessing

    jobs = min(jobs or cores(), cores(), len(tasks))
    if jobs < 2 or multiprocessing.current_process().daemon:
        for name, task in tasks.items():
            with quietly():
                result = task()
            yield name, result
        return
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, as_completed

    pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("fork"), _begin, (list(tasks.values()),))
    try:
        with quietly():  # Python warns of a fork beside threads, but a worker takes none of their locks
            futures = {pool.submit(_work, index): name for index, name in enumerate(tasks)}
        for future in as_completed(futures):
            yield futures[future], future.result()
    except BrokenExecutor:
        raise PreregError(
            "a process that simulates was ended from outside, perhaps for lack of memory. Try again on "
            "fewer cores."
        ) from None
    except BaseException:
        pool.shutdown(wait=False, cancel_futures=True)
        raise
    pool.shutdown()
