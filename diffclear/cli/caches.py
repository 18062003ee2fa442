"""The folder in which the command line keeps compiled programs and traces between commands."""

import os
import re
import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TextIO

import jax
import platformdirs

from .._errors import InputError
from ..files.storage import ANYTHING, check_writable, followed
from ..simulation.programs import Program
from .traces import kept_call

_CACHE_BYTES = 2**30
_FAILURE = re.compile(r"Error (reading|writing) persistent compilation cache entry for '(.*?)'")


def use_compilation_cache() -> None:
    """Keep compiled programs between commands, unless the user has set up JAX's cache or none.

    A folder that cannot be written is not used.
    """
    choice = os.environ.get("DIFFCLEAR_CACHE") or platformdirs.user_cache_dir("diffclear")
    if choice == "0" or os.environ.get("JAX_COMPILATION_CACHE_DIR"):
        return
    folder = followed(Path(choice))
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        check_writable(folder / ".lockfile", ANYTHING)
    except (OSError, InputError):
        return
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_compilation_cache_max_size", _CACHE_BYTES)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)
    Program.keeper = partial(kept_call, folder)
    _repair_on_warnings(folder)


def _repair_on_warnings(folder: Path) -> None:
    """Remove an entry when JAX warns that it is damaged, since JAX never replaces one."""
    show = warnings.showwarning

    def repair_or_show(
        message: Warning | str,
        category: type[Warning],
        filename: str,
        lineno: int,
        file: TextIO | None = None,
        line: str | None = None,
    ) -> None:
        if failure := _FAILURE.match(str(message)):
            _repair(folder, failure[2] if failure[1] == "reading" else None)
        else:
            show(message, category, filename, lineno, file, line)

    warnings.filterwarnings("always", _FAILURE.pattern)
    warnings.showwarning = repair_or_show


def _repair(folder: Path, unreadable: str | None) -> None:
    """Remove the entries of the `unreadable` program, and any that lacks its time of last use.

    JAX stores nothing more while there is one of the latter, which a kill or a full disk can leave.
    """
    for entry in folder.glob("*-cache"):
        key = entry.name.removesuffix("-cache")
        last_use = folder / f"{key}-atime"
        with suppress(OSError):
            if key.rpartition("-")[0] == unreadable or not last_use.is_file():
                entry.unlink()
                last_use.unlink()
