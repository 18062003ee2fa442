"""Many independent solves at once, in the way that each kind of device likes."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import jax
import numpy as np

from .devices import find_device

_In = TypeVar("_In")
_Out = TypeVar("_Out")

_GPU_BATCH = 256


def core_count() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def in_parallel(function: Callable[[_In], _Out], items: Iterable[_In]) -> list[_Out]:
    """`map` on every core. Compiled JAX code releases the interpreter while it runs."""
    pool, device = ThreadPoolExecutor(core_count()), find_device(None)

    def on_the_same_device(item: _In) -> _Out:
        with jax.default_device(device):  # Each thread has a default of its own.
            return function(item)

    try:
        return list(pool.map(on_the_same_device, items))
    finally:
        pool.shutdown(cancel_futures=True)  # Ctrl-C need not wait for the whole queue.


def over_rows(function: Callable[[Any], Any], rows: np.ndarray) -> Any:
    """A compiled function of each row, stacked.

    On a CPU, `vmap` would make every adaptive solve wait for the slowest, and would break the
    single-kernel loop. A GPU needs it, in batches of one size so that it compiles once.
    """
    if find_device(None).platform == "cpu":
        first = jax.device_get(function(rows[0]))  # Compile once, before the threads start.
        results = [first, *in_parallel(lambda row: jax.device_get(function(row)), rows[1:])]
        return jax.tree.map(lambda *leaves: np.stack(leaves), *results)
    padded = np.resize(rows, (-(-len(rows) // _GPU_BATCH), _GPU_BATCH, *rows.shape[1:]))
    results = [jax.vmap(function)(batch) for batch in padded]
    return jax.tree.map(lambda *leaves: np.concatenate(leaves)[: len(rows)], *results)
