"""The `prereg` command. Each module here adds its commands, and imports what they need when they run."""

from __future__ import annotations

import atexit
import gc
import pkgutil
from collections.abc import Iterable
from importlib import import_module
from typing import TYPE_CHECKING, Any

import click

from ..errors import UNTRUSTED, PreregError, printable

if TYPE_CHECKING:
    from ..display.lines import Line


class _Refusal(click.ClickException):
    exit_code = UNTRUSTED


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except PreregError as error:
            raise _Refusal(printable(str(error))) from None
        except BrokenPipeError:
            raise
        except OSError as error:
            raise _Refusal(printable(f"{error.filename or 'a file'}: {error.strerror or error}")) from None


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(package_name="pytest-prereg")
def main() -> None:
    """Preregistered computational experiments. `pytest prereg/` gives the verdicts."""
    # Runs, cells and panels are very many objects that last, and to search them often for cycles is slow.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)  # or Python would sweep up every run on its way out


def show(lines: Iterable[Line]) -> None:
    for text, colour, bold in lines:
        click.secho(printable(text), fg=colour, bold=bold or None)


def say(*texts: str) -> None:
    """Print each text on a line of its own, as it is."""
    for text in texts:
        click.echo(printable(text))


def chosen_runs(only: tuple[str, ...], more: tuple[str, ...]) -> tuple[str, ...]:
    """The words of `--only a b` or `--only a --only b`. Click hands over the second apart."""
    if more and not only:
        raise click.UsageError(f"Got an extra argument ({more[0]}). To name arms, use --only.")
    return only + more


for _module in pkgutil.iter_modules(__path__):
    import_module(f".{_module.name}", __name__)
