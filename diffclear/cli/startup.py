"""Settings of the whole process that only the command line may make."""

import os
from functools import partial
from pathlib import Path

import jax
import platformdirs

from .._errors import InputError
from ..simulation.devices import find_device
from ..simulation.programs import Program
from .traces import kept_call

_CACHE_BYTES = 2**30


def use_device(kind: str) -> None:
    if kind == "cpu":
        jax.config.update("jax_platforms", "cpu")  # Starting a GPU would claim its memory.
    try:
        find_device(kind)
    except InputError as error:
        raise InputError(error.problem, "--device", "") from None


def use_compilation_cache() -> None:
    """Keep compiled programs between commands, unless the user has set up JAX's cache or none."""
    choice = os.environ.get("DIFFCLEAR_CACHE") or platformdirs.user_cache_dir("diffclear")
    if choice == "0" or os.environ.get("JAX_COMPILATION_CACHE_DIR"):
        return
    try:
        Path(choice).mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError:
        return
    if os.access(choice, os.W_OK):
        jax.config.update("jax_compilation_cache_dir", choice)
        jax.config.update("jax_compilation_cache_max_size", _CACHE_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)
        Program.keeper = partial(kept_call, Path(choice))
