"""Shows how far long work has come and how long is left, on standard error."""

from collections.abc import Hashable, Iterable, Mapping
from time import monotonic
from typing import Any, Self

from .errors import count, printable

SETTLE = 3.0
"""Seconds of measured work before an estimate is worth giving."""
LOG_EVERY = 30.0


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


class Progress:
    """What long work reports to.

    This one shows nothing: only a command, which owns the terminal, passes `Meter`.
    """

    def __init__(self, title: str, keys: Iterable[Hashable], noun: str = "run") -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None: ...

    def say(self, text: str) -> None: ...

    def update(self, shares: Mapping[Any, float], device: str) -> None: ...

    def finish(self, key: Hashable, device: str) -> None: ...


class Meter(Progress):
    """A bar on a terminal, and a line now and then in a log.

    Each piece of work counts as 1. `done` is the sum of their shares, and `worked` the part of that which was
    timed. The time left is what remains, at the pace of `worked`.
    """

    def __init__(self, title: str, keys: Iterable[Hashable], noun: str = "run") -> None:
        from rich.console import Console

        self.title, self.noun = title, noun
        self.shares: dict[Hashable, float | None] = dict.fromkeys(keys)
        self.done = self.worked = 0.0
        self.finished = 0
        self.since = self.logged = monotonic()
        self.announced = False
        self.console = Console(
            stderr=True, force_jupyter=False, markup=False, highlight=False, emoji=False, soft_wrap=True
        )
        self.bar: Any = None

    def __enter__(self) -> Self:
        if self.console.is_terminal:
            from rich import progress

            text = progress.TextColumn("{task.description}", markup=False)
            columns = text, progress.BarColumn(), progress.TaskProgressColumn()
            self.bar = progress.Progress(*columns, console=self.console, transient=True)
            self.task = self.bar.add_task(self.title, total=len(self.shares))
            self.bar.start()
        return self

    def __exit__(self, *error: Any) -> None:
        if self.bar:
            self.bar.stop()

    def say(self, text: str) -> None:
        self.console.print(printable(text))

    def update(self, shares: Mapping[Any, float], device: str) -> None:
        for key, share in shares.items():
            if self.shares[key] is None:
                # What came before a first report (loading, compiling, saved state) says nothing of the pace.
                self.shares[key] = share
                self.done += share
                if not self.worked:
                    self.since = monotonic()
            self._advance(key, share)
        self._show(device)

    def finish(self, key: Hashable, device: str) -> None:
        self._advance(key, 1.0)
        self.finished += 1
        self._show(device)

    def _advance(self, key: Hashable, share: float) -> None:
        before = self.shares[key] or 0.0
        self.shares[key] = max(before, share)
        self.done += max(0.0, share - before)
        self.worked += max(0.0, share - before)

    def _show(self, device: str) -> None:
        now, total = monotonic(), len(self.shares)
        text = f"{self.title}: {self.finished} of {count(total, self.noun)}"
        if self.worked and now - self.since >= SETTLE and self.finished < total:
            seconds = (total - self.done) * (now - self.since) / self.worked
            left = duration(seconds)
            text += f", about {left} left"
            if not self.announced and seconds >= SETTLE:
                runs = count(total - self.finished, self.noun)
                where = "" if device == "unknown" else f" on {device}"
                self.say(f"{self.title}: {runs} will take about {left}{where}.")
                self.announced, self.logged = True, now
            elif not self.bar and now - self.logged >= LOG_EVERY:
                self.say(f"{text} ({self.done / total:.0%} done)")
                self.logged = now
        if self.bar:
            self.bar.update(self.task, completed=self.done, description=text)
