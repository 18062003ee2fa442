"""The progress bar of a fit or a sweep."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn


@contextmanager
def progress_bar(enabled: bool) -> Iterator[Callable[[str, float], None]]:
    """Yields `report(text, fraction done)`. It draws only on a terminal or in a notebook."""
    console = Console(stderr=True)
    with Progress(
        BarColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}"),
        console=console,
        transient=True,
        disable=not (enabled and (console.is_terminal or console.is_jupyter)),
    ) as bar:
        task = bar.add_task("compiling", total=1.0)
        yield lambda text, done: bar.update(task, description=text, completed=done)
