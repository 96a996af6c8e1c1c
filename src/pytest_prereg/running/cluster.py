"""Spreads runs over a Dask cluster, with which no disk need be shared."""

import math
import pickle
import uuid
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from time import monotonic, sleep
from typing import Any, NamedTuple

from ..errors import PreregError
from ..files import digest_bytes, staged
from ..paths import LOCAL
from ..plan.schema import Key
from .ending import describe
from .messages import Attempt, Broken, Job, Message, Send
from .pool import Pool
from .stops import Stopped

PIECES_PER_SLOT = 4
"""More pieces even out the load, and each costs the start of a process."""
POLL = 0.2
PATIENCE = 60
"""Seconds for which a cluster that has lost all its workers may take to start another."""
MOST_SENT = 200_000_000
"""Bytes of project files."""


class _Project(NamedTuple):
    """The project, as a worker finds it."""

    files: Mapping[str, tuple[bytes, int]]
    """The content and the mode of each file that the runs need."""
    token: Path | None
    """A file in the project's own folder. A worker that can see it shares the disk, and works there."""

    def root_on(self, worker: Any) -> Path:
        if self.token and self.token.exists():
            return self.token.parents[1]
        home = Path(worker.local_directory).resolve() / "prereg"
        root = home / digest_bytes(pickle.dumps(sorted(self.files.items())))
        if not root.exists():
            with suppress(OSError), staged(root, within=home) as stage:  # it fails if another task came first
                for path, (content, mode) in self.files.items():
                    (stage / path).parent.mkdir(parents=True, exist_ok=True)
                    (stage / path).write_bytes(content)
                    (stage / path).chmod(mode)
        return root


def _on_worker(project: _Project, job: Job, keys: list[Key], outbox: Any, stop: Any, piece: str) -> None:
    """If its worker dies, Dask calls this again on another. The scheduler remembers which runs were done."""
    from distributed import get_client, get_worker

    client, worker = get_client(), get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    done = client.get_metadata([outbox.name, piece], {})

    def before(*coming: Any) -> None:
        if stop.is_set():
            raise PreregError("")

    def send(message: Message) -> None:
        outbox.put(pickle.dumps(message))
        if isinstance(message, Attempt):
            client.set_metadata([outbox.name, piece, repr(message.key)], True)

    def is_called_off() -> bool:
        """Dask cancels a task when its command has ended, but lets it run on."""
        return task.state == "cancelled" or worker.status.name in ("closing", "closed")

    with suppress(Stopped), Pool(project.root_on(worker), job, 1, 1, is_called_off) as pool:
        pool.make([key for key in keys if repr(key) not in done], before, send)


def _packed_up(root: Path, paths: Iterable[str]) -> dict[str, tuple[bytes, int]]:
    states = {path: (root / path).stat() for path in paths if (root / path).is_file()}
    if (size := sum(state.st_size for state in states.values())) > MOST_SENT:
        raise PreregError(
            f"the workers would be sent {size:,} bytes, over the limit of {MOST_SENT:,}. Name the files that "
            "are code under the plan's `code`, and large data under `inputs`."
        )
    return {path: ((root / path).read_bytes(), state.st_mode & 0o777) for path, state in states.items()}


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise PreregError("--scheduler needs Dask. Install pytest-prereg with its `cluster` extra.") from None
    try:
        return Client(address, timeout=15)
    except (OSError, ValueError) as error:
        raise PreregError(f"no Dask scheduler answers at {address}: {describe(error):.500}") from None


def on_cluster(
    address: str,
    pool: Pool,
    paths: Iterable[str],
    keys: list[Key],
    begin: Callable[[], None],
    receive: Send,
    say: Callable[[str], None],
) -> None:
    """Send the files at `paths` to the workers, and have them make the runs. `begin` is called first."""
    job, token = pool.job, pool.root / LOCAL / f"shared-{uuid.uuid4().hex}"
    in_place = any(map(pool.has_command, keys)) or job.plan.inputs or job.plan.artifacts
    project = _Project(_packed_up(pool.root, paths), token if in_place else None)

    with _connect(address) as client:
        from distributed import Event, Queue

        if not client.nthreads():
            say(f"Waiting for a first worker at {address}.")
        while not (threads := client.nthreads()):
            if pool.children.stop:
                return
            if pool.job.is_out_of_time:
                return receive(Broken(f"no worker joined the cluster at {address} in the time given."))
            sleep(POLL)
        # A pack fills a whole worker.
        pieces = len(threads) if any(map(pool.is_packed, keys)) else PIECES_PER_SLOT * sum(threads.values())
        size = math.ceil(len(keys) / pieces)
        inbox, stop = Queue(), Event()
        begin()
        token.touch()
        try:
            futures = [
                client.submit(_on_worker, project, job, keys[i : i + size], inbox, stop, str(i), pure=False)
                for i in range(0, len(keys), size)
            ]
            _relay(client, futures, inbox, stop, receive, pool)
        finally:
            token.unlink()
            with suppress(OSError):
                stop.set()


def _relay(client: Any, futures: list[Any], inbox: Any, stop: Any, receive: Send, pool: Pool) -> None:
    """Hand on messages until every piece has ended. Once one is broken, no further run starts."""
    had_workers = monotonic()
    while True:
        ended = pool.children.stop or all(future.done() for future in futures)
        # To wait on the queue with a time limit would fill the scheduler's log with tracebacks.
        messages = inbox.get(batch=True)
        for message in map(pickle.loads, messages):
            try:
                receive(message)
            except PreregError as error:
                receive(message := Broken(str(error)))
            if isinstance(message, Broken):
                stop.set()
        if ended:
            break
        if messages or client.nthreads():
            had_workers = monotonic()
        elif pool.job.is_out_of_time or monotonic() - had_workers > PATIENCE:
            return receive(Broken("the cluster has no worker left. The same command goes on from here."))
        sleep(POLL)
    for future in futures:
        if future.done() and not future.cancelled() and (failure := future.exception()):
            receive(Broken(f"a worker failed: {describe(failure):.500}"))
