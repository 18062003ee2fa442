"""`jax.jit` for functions that are slow to trace, and whose traces the command line keeps."""

from collections.abc import Callable
from typing import Any

import jax


class Program:
    """A function that returns arrays in plain tuples. To differentiate it, call `traceable`."""

    keeper: Callable[[Callable[..., Any], tuple[Any, ...]], Any] | None = None
    """Applies a function to traced arguments, by way of a stored trace."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.traceable = jax.jit(function)
        self._kept = jax.jit(lambda *arguments: Program.keeper(self.traceable, arguments))  # type: ignore

    def __call__(self, *arguments: Any) -> Any:
        return (self.traceable if Program.keeper is None else self._kept)(*arguments)
