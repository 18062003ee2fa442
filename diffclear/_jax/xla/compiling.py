"""JAX's call of the compiler, taken over for the programs that hold a mechanism.

A simulation may be part of a user's own `jit`. JAX takes options and a cache only for a whole
process or from the outermost `jit`, so neither could serve it without changing the user's other
programs. Every compilation passes through one function, which is wrapped here instead.
"""

import gc
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
from jax._src import cache_key, compiler
from jaxlib.mlir import ir

from .. import store
from ..settings import is_plain
from .kernels import finish_prepared_programs
from .options import with_our_options
from .simplifying import prepared

_Result = TypeVar("_Result")

_jax_compile = compiler.backend_compile_and_load

_MARK = "diffclear_"
"""A program is ours if it calls a compiled function with this in its name."""

_keeps_all = False

_MAPPINGS = Path("/proc/self/maps")
_MOST_MAPPINGS = Path("/proc/sys/vm/max_map_count")
_SPARE_MAPPINGS = 15_000


def take_over_marked_programs() -> None:
    """From now on, prepare and keep each program that has the `_MARK`."""
    compiler.backend_compile_and_load = _compile


def marked(function: Callable[..., _Result]) -> Callable[..., _Result]:
    """Compile a function so that any program that calls it is ours, even without a mechanism."""

    def diffclear_marked(*arguments: object) -> _Result:
        return function(*arguments)

    take_over_marked_programs()
    return jax.jit(diffclear_marked)


def keep_all_programs() -> None:
    """Keep every other program too. That is for a process that runs nothing of a user's."""
    global _keeps_all
    _keeps_all = True


def _compile(
    backend: Any, module: ir.Module, devices: Any, options: Any, callbacks: Sequence[object]
) -> Any:
    """Return a program's executable. The arguments are jaxlib's, which has no static types."""
    is_ours = _is_marked(module)
    if is_ours:
        _free_mappings()
    if is_plain() or not (is_ours or _keeps_all):
        return _jax_compile(backend, module, devices, options, callbacks)
    # A callback is an address in this process, and devices may be another's.
    entry = None if callbacks or len(devices) > 1 else _entry(backend, module, devices, options)
    stored = None if entry is None else store.read(entry)
    if stored:
        with suppress(jax.errors.JaxRuntimeError):
            return backend.deserialize_executable(stored, devices, options)
    if is_ours and backend.platform == "cpu":
        finish_prepared_programs()
        module = prepared(module, is_sharded=len(devices) > 1)
        options = with_our_options(options)
    executable = _jax_compile(backend, module, devices, options, callbacks)
    if entry:
        with suppress(jax.errors.JaxRuntimeError):  # Not every backend can.
            store.write(entry, executable.serialize())
    return executable


def _is_marked(module: ir.Module) -> bool:
    functions = (operation.attributes for operation in module.body.operations)
    names = (ir.StringAttr(function["sym_name"]).value for function in functions)
    return any(_MARK in name for name in names)


def _entry(backend: Any, module: ir.Module, devices: Any, options: Any) -> Path | None:
    """Return where to keep a compiled program. Nowhere, if the user has set up JAX's own cache."""
    if store.folder() is None or jax.config.values["jax_compilation_cache_dir"]:
        return None
    # JAX's key covers the program, the options, XLA's flags and the processor's features.
    key = cache_key.get(module, np.array(list(devices)), options, backend)
    return store.entry(key.encode())


def _free_mappings() -> None:
    """Forget the compiled programs if Linux's limit on a process's memory mappings is near.

    Each kernel takes a few mappings, and JAX keeps every program. After some dozens of different
    mechanisms none would be left, and XLA would crash the process.
    """
    try:
        used = _MAPPINGS.read_bytes().count(b"\n")
        limit = int(_MOST_MAPPINGS.read_text())
    except OSError:
        return
    if used > max(limit - _SPARE_MAPPINGS, limit // 2):
        jax.clear_caches()
        gc.collect()
