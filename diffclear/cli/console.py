"""What the commands print. A console that cannot take it never stops the work."""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import typer

from .._text import printable

_said: set[str] = set()
"""The warnings that this command has given."""
_lost: list[OSError] = []
"""Why standard output could not be written, if it could not."""


def say(text: str, *, err: bool = False, color: str | None = None) -> None:
    """Print a line on standard output, or with `err` on standard error."""
    stream = sys.stderr if err else sys.stdout
    text = printable(text)
    encoding = getattr(stream, "encoding", None) or "utf-8"
    shown = text.encode(encoding, "backslashreplace").decode(encoding)
    try:
        typer.secho(shown, err=err, fg=color)
    except OSError as error:
        # What is left in the stream's buffer would fail again when Python exits.
        with suppress(OSError), open(os.devnull, "wb") as nowhere:  # noqa: PTH123
            os.dup2(nowhere.fileno(), stream.fileno())
        if not err:
            _lost.append(error)
    else:
        if shown != text and not err:
            warn(
                f"this console's encoding, {encoding}, lacks some characters, which are shown as "
                "escapes. Files have them in full. To see them, set PYTHONIOENCODING=utf-8."
            )


def warn(text: str) -> None:
    """Print a warning on standard error, unless this command already has."""
    if text not in _said:
        _said.add(text)
        say(f"Warning: {text}", err=True)


@contextmanager
def reporting() -> Iterator[None]:
    """Show Python's warnings as plain lines, and fail at the end if standard output was lost."""
    _said.clear()
    _lost.clear()
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: warn(str(message))
        yield
    if _lost:
        reason = _lost[0].strerror
        say(f"Error: standard output cannot be written: {reason}. No file is affected.", err=True)
        raise typer.Exit(1)
