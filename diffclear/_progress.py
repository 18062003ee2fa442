"""The progress of a fit or a sweep: a bar on a terminal, and elsewhere a line now and then."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from ._text import printable

_LINE_SECONDS = 10.0


def note(text: str) -> None:
    """Print a line on the standard error stream. If that is closed or full, the work goes on."""
    with suppress(OSError):
        print(printable(text), file=sys.stderr, flush=True)


@contextmanager
def progress_bar(enabled: bool) -> Iterator[Callable[[str, float], None]]:
    """Yield a function `report(text, fraction)` that shows progress on standard error."""
    console = Console(stderr=True)
    if not enabled:
        yield lambda text, done: None
    elif not (console.is_terminal or console.is_jupyter):
        yield _lines()
    else:
        columns = BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
        with Progress(*columns, console=console, transient=True) as bar:
            task = bar.add_task("compiling", total=1.0)
            yield lambda text, done: bar.update(task, description=printable(text), completed=done)


def _lines() -> Callable[[str, float], None]:
    """Make a reporter that prints a line at most every `_LINE_SECONDS`, for a log file."""
    began = last = time.monotonic()

    def report(text: str, done: float) -> None:
        nonlocal last
        now = time.monotonic()
        if now >= last + _LINE_SECONDS:
            last = now
            note(f"{now - began:4.0f} s  {text}")

    return report
