"""Spreads a job over local processes, or over a Dask cluster with which no disk is shared."""

import math
import os
import pickle
import queue
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..errors import PreregError
from ..files import digest_bytes, staged
from .worker import Broken, Job, Message, Send, describe, work_apart

PIECES_PER_SLOT = 4
"""More pieces even out the load, and each costs the start of a process."""
POLL = 0.2


def _pieces(job: Job, slots: int, *, packed: bool) -> Iterator[Job]:
    runs = list(job.scratch.items())
    size = math.ceil(len(runs) / (slots if packed else slots * PIECES_PER_SLOT))
    return (replace(job, scratch=dict(runs[i : i + size])) for i in range(0, len(runs), size))


def _relay(futures: list[Any], take: Callable[[], Message | None], receive: Send) -> None:
    """Hand on messages until every piece has ended. Once the runner is broken, no further piece starts."""
    while True:
        ended = all(future.done() for future in futures)
        if (message := take()) is not None:
            receive(message)
        elif ended:
            break
    for future in futures:
        if not future.cancelled() and (error := future.exception()):
            receive(Broken(f"a worker failed: {describe(error)}"))


def on_processes(root: Path, job: Job, receive: Send, jobs: int, *, packed: bool) -> None:
    inbox: queue.SimpleQueue[Message] = queue.SimpleQueue()
    threads = max(1, (os.cpu_count() or 1) // jobs)
    futures: list[Any] = []

    def take() -> Message | None:
        with suppress(queue.Empty):
            if isinstance(message := inbox.get(timeout=POLL), Broken):
                for future in futures:
                    future.cancel()
            return message
        return None

    pool = ThreadPoolExecutor(jobs)
    try:
        futures += [
            pool.submit(work_apart, root, piece, inbox.put, threads)
            for piece in _pieces(job, jobs, packed=packed)
        ]
        _relay(futures, take, receive)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _on_worker(files: Mapping[str, bytes], job: Job, outbox: Any, stop: Any) -> None:
    from distributed import get_worker

    if stop.is_set():
        return
    worker = get_worker()
    home = Path(worker.local_directory) / "prereg"
    root = home / digest_bytes(pickle.dumps(sorted(files.items())))
    with suppress(OSError), staged(root, within=home) as stage:  # it fails if another task came first
        for path, content in files.items():
            (stage / path).parent.mkdir(parents=True, exist_ok=True)
            (stage / path).write_bytes(content)
    work_apart(root, job, lambda message: outbox.put(pickle.dumps(message)), threads=1)


def on_cluster(files: Mapping[str, bytes], job: Job, receive: Send, address: str, *, packed: bool) -> None:
    """`files` are those that the runner needs, by their path in the project."""
    try:
        from distributed import Client, Event, Queue
    except ImportError:
        raise PreregError("--scheduler needs Dask. Install pytest-prereg with its `cluster` extra.") from None
    try:
        client = Client(address, timeout=15)
    except (OSError, ValueError) as error:
        raise PreregError(f"no Dask scheduler answers at {address}: {describe(error)}") from None
    with client:
        client.wait_for_workers(1)
        threads = client.nthreads()
        inbox, stop = Queue(), Event()

        def take() -> Message | None:
            with suppress(TimeoutError):
                if isinstance(message := pickle.loads(inbox.get(timeout=POLL)), Broken):
                    stop.set()
                return message
            return None

        # A pack fills a whole worker. If a worker dies, Dask gives its piece to another.
        pieces = _pieces(job, len(threads) if packed else sum(threads.values()), packed=packed)
        futures = [client.submit(_on_worker, dict(files), piece, inbox, stop, pure=False) for piece in pieces]
        _relay(futures, take, receive)
