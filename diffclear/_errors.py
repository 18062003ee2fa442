"""The two ways in which diffclear says no: bad input, and a computation that failed."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from os import PathLike


class InputError(ValueError):
    """A model, config or data file that cannot be used. The text names the cure."""

    def __init__(
        self, problem: str, key: str = "", file: str | PathLike[str] | None = None
    ) -> None:
        super().__init__(problem)
        self.problem = problem
        self.key = key
        self.file = file

    def __str__(self) -> str:
        return ": ".join(str(part) for part in (self.file, self.key, self.problem) if part)


class ComputationError(RuntimeError):
    """The input was valid, but no result could be computed from it."""


def join_key(*parts: str) -> str:
    return ".".join(part for part in parts if part)


@contextmanager
def located(key: str = "", file: str | PathLike[str] | None = None) -> Iterator[None]:
    """Add the enclosing key and file to any `InputError` that has no file yet."""
    try:
        yield
    except InputError as error:
        if error.file is None:
            error.key = join_key(key, error.key)
            error.file = file
        raise


def suggest(name: str, options: Iterable[str]) -> str:
    """A sentence offering the option nearest to `name`, or else all of them."""
    options = list(options)
    folded = {option.casefold(): option for option in options}
    nearest = difflib.get_close_matches(name.casefold(), folded, n=1, cutoff=0.7)
    if nearest:
        return f"Did you mean {folded[nearest[0]]!r}?"
    if not options:
        return "None is defined."
    shown = ", ".join(repr(option) for option in options[:30])
    return f"Choose from {shown}{', ...' if len(options) > 30 else ''}."
