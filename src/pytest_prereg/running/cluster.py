"""Spreads a pool's runs over a Dask cluster, with which no disk need be shared."""

import math
import pickle
import uuid
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from time import monotonic, sleep
from typing import Any

from ..errors import PreregError
from ..files import digest_bytes, staged
from ..paths import LOCAL
from ..plan.schema import Key
from ..progress import Progress
from .api import Paused
from .attempt import Attempt, Job, Used
from .in_process import describe
from .pool import Pool, open_pool
from .stops import Stopped
from .worker import Advanced

PIECES_PER_SLOT = 4
"""More pieces even out the load, and each costs the start of a process."""
POLL = 0.2
PATIENCE = 60
"""Seconds for which a cluster that has lost all its workers may take to start another."""
MOST_SENT = 200_000_000
"""Bytes of project files."""


def _pack(root: Path, paths: Iterable[str]) -> bytes:
    files = sorted(path for path in paths if (root / path).is_file())
    if (size := sum((root / path).stat().st_size for path in files)) > MOST_SENT:
        raise PreregError(
            f"the workers would be sent {size:,} bytes, over the limit of {MOST_SENT:,}. Name the files that "
            "are code under the plan's `code`, and large data under `inputs`."
        )
    return pickle.dumps([(path, (root / path).read_bytes(), (root / path).stat().st_mode) for path in files])


def _unpack(files: bytes, home: Path) -> Path:
    """Gives the project's root on this worker."""
    if not (root := home / digest_bytes(files)).exists():
        with suppress(OSError), staged(root) as stage:  # it fails if another task came first
            for path, content, mode in pickle.loads(files):
                (stage / path).parent.mkdir(parents=True, exist_ok=True)
                (stage / path).write_bytes(content)
                (stage / path).chmod(mode & 0o777)
    return root


class _Relay(Progress):
    """Passes what happens on a worker to the command. The scheduler remembers which runs were done."""

    def __init__(self, outbox: Any, halt: Any, piece: str) -> None:
        self.outbox, self.halt, self.place = outbox, halt, [outbox.name, piece]

    def begin(self, keys: list[Key], used: Used) -> None:
        if self.halt.is_set():
            raise Paused

    def update(self, shares: Mapping[Any, float], device: str) -> None:
        self.outbox.put(pickle.dumps(Advanced(dict(shares), device)))

    def end(self, attempt: Attempt) -> None:
        self.outbox.put(pickle.dumps(attempt))
        self.outbox.client.set_metadata([*self.place, repr(attempt.key)], True)


def _channels(client: Any, name: str) -> tuple[Any, Any]:
    """The queue of messages to the command, and the event by which either side halts the rest.

    Tasks are given only the name. A scheduler unpickles their arguments, and a queue then waits for that same
    scheduler if the two share a process.
    """
    from distributed import Event, Queue

    return Queue(name, client), Event(name, client)


def _on_worker(job: Job, keys: list[Key], files: bytes, name: str, piece: str) -> list[str]:
    """Gives the reasons why it could not go on. If its worker dies, Dask calls this again on another."""
    from distributed import get_client, get_worker

    worker, client = get_worker(), get_client()
    relay = _Relay(*_channels(client, name), piece)
    task, done = worker.state.tasks[worker.get_current_task()], client.get_metadata(relay.place, {})

    def is_called_off() -> bool:
        """Dask cancels a task when its command has ended, but lets it run on."""
        return task.state == "cancelled" or worker.status.name in ("closing", "closed")

    if not (job.root / LOCAL / name).exists():  # a worker that sees that file shares the disk
        job = replace(job, root=_unpack(files, Path(worker.local_directory).resolve() / "prereg"))
    with suppress(Stopped), open_pool(job, relay, relay, 1, is_called_off) as pool:
        pool.make([key for key in keys if repr(key) not in done])
    if pool.broken:
        relay.halt.set()
    return pool.broken


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise PreregError("--scheduler needs Dask. Install pytest-prereg with its `cluster` extra.") from None
    try:
        return Client(address, timeout=15, set_as_default=False)
    except (OSError, ValueError) as error:
        raise PreregError(f"no Dask scheduler answers at {address}: {describe(error):.500}") from None


def on_cluster(address: str, pool: Pool, keys: list[Key], sources: Iterable[str]) -> None:
    """Have the workers make a pool's runs. They are sent `sources`, and all else that is known to be code."""
    job, token = pool.job, pool.job.root / LOCAL / f"shared-{uuid.uuid4().hex}"
    coming = pool.used_before(keys)
    paths = {*sources, *(path for used in coming.values() for path in used.code)}
    paths.update(path for key in keys if pool.has_command(key) for path in pool.commands.named_by(key))
    if any(used.presumes for used in coming.values()):
        paths.update(job.scope.presumed)
    files = _pack(job.root, paths)

    with _connect(address) as client:
        if not client.nthreads():
            pool.meter.say(f"Waiting for a first worker at {address}.")
        while not (threads := client.nthreads()):
            if pool.children.stop or job.is_out_of_time:
                return pool.halt(f"no worker joined the cluster at {address} in the time given.")
            sleep(POLL)
        # A pack fills a whole worker.
        pieces = len(threads) if any(map(pool.is_packed, keys)) else PIECES_PER_SLOT * sum(threads.values())
        size = math.ceil(len(keys) / pieces)
        inbox, halt = _channels(client, token.name)
        for key, used in coming.items():
            pool.listener.begin([key], used)
        if any(map(pool.has_command, coming)) or job.plan.inputs or job.plan.artifacts:
            token.touch()
        try:
            futures = [
                client.submit(_on_worker, job, keys[i : i + size], files, token.name, str(i), pure=False)
                for i in range(0, len(keys), size)
            ]
            _receive(client, futures, inbox, halt, pool)
        finally:
            token.unlink(missing_ok=True)
            with suppress(OSError):
                halt.set()


def _receive(client: Any, futures: list[Any], inbox: Any, halt: Any, pool: Pool) -> None:
    """Hand on messages until every piece has ended."""
    had_workers, delivered = monotonic(), set()
    while True:
        ended = pool.children.stop or all(future.done() for future in futures)
        # To wait on the queue with a time limit would fill the scheduler's log with tracebacks.
        messages = inbox.get(batch=True)
        for message in map(pickle.loads, messages):
            if isinstance(message, Attempt):
                if message.key in delivered:  # its worker died between sending it and noting it
                    continue
                delivered.add(message.key)
            pool.deliver(message)
        if pool.is_halted:
            halt.set()
        if ended:
            break
        if messages or client.nthreads():
            had_workers = monotonic()
        elif pool.job.is_out_of_time or monotonic() - had_workers > PATIENCE:
            return pool.halt("the cluster has no worker left. The same command goes on from here.")
        sleep(POLL)
    for future in (one for one in futures if one.done() and not one.cancelled()):
        failure = future.exception()
        for reason in [f"a worker failed: {describe(failure):.500}"] if failure else future.result():
            pool.halt(reason)
