"""Many independent solves at once: in threads and vector lanes on a CPU, and batched on a GPU."""

import math
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import jax
import numpy as np
from jaxtyping import Array

from .._jax.devices import find_device
from .._jax.lanes.queue import LANES
from .._jax.settings import is_plain
from ..dynamics.outline import outline
from ..mechanism.mechanism import Mechanism
from .adaptive import diffrax_solver
from .equations import is_stiff
from .runge_kutta import is_explicit_tableau
from .solver import Solver

_In = TypeVar("_In")
_Out = TypeVar("_Out")

_GPU_BATCH = 256

_MOST_IN_LANES = 8 * LANES
"""The largest batch for one thread. More would save little, and a batch cannot be interrupted."""

_RUNS_THAT_PAY = 128
"""On each thread, so many runs of a few thousand steps save about what compiling lanes costs."""


def core_count() -> int:
    """Return the number of cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _on_this_device(function: Callable[..., _Out]) -> Callable[..., _Out]:
    """Tie `function` to the caller's default device, since each thread has a default of its own."""
    device = find_device(None)

    def tied(*arguments: object) -> _Out:
        with jax.default_device(device):
            return function(*arguments)

    return tied


def in_parallel(function: Callable[[_In], _Out], items: Iterable[_In]) -> list[_Out]:
    """Map `function` on every core. Compiled JAX code releases the interpreter while it runs."""
    items = list(items)
    if len(items) < 2:
        return list(map(function, items))
    pool = ThreadPoolExecutor(core_count())
    try:
        return list(pool.map(_on_this_device(function), items))
    finally:
        pool.shutdown(cancel_futures=True)  # Ctrl-C need not wait for the whole queue.


def meanwhile(function: Callable[[], object]) -> None:
    """Call `function` on a spare core, if there is one, so that its programs are compiled early.

    Its result and its errors are dropped. The call that needs them will meet them again.
    """
    if core_count() > 1:
        pool = ThreadPoolExecutor(1)
        pool.submit(_on_this_device(function))
        pool.shutdown(wait=False)


def suits_lanes(mechanism: Mechanism, solver: Solver) -> bool:
    """Return whether a batch is much quicker in a CPU's vector lanes, as explicit steps are."""
    if is_plain() or solver.is_rigid or not is_explicit_tableau(diffrax_solver(solver)):
        return False
    system = outline(mechanism)
    return not (system.is_prescribed or is_stiff(system, solver))


def lane_batch_size(runs: int, threads: int, rounds: int = 1, most: int = _MOST_IN_LANES) -> int:
    """Return the size of equal batches that share `runs` between threads, in each of `rounds`.

    It is one if they would not fill the lanes, or would not save the time that compiling takes.
    """
    if runs * rounds < _RUNS_THAT_PAY * threads or most < LANES:
        return 1
    waves = math.ceil(runs / (threads * min(most, _MOST_IN_LANES)))
    size = math.ceil(runs / (threads * waves))
    return size if size >= LANES else 1


def in_batches(rows: np.ndarray, size: int) -> np.ndarray:
    """Split `rows` into batches of one size, padded with NaN, on which a solve ends at once."""
    padded = np.pad(rows, ((0, -len(rows) % size), (0, 0)), constant_values=np.nan)
    return padded.reshape(len(padded) // size, size, rows.shape[1])


def over_rows(function: Callable[[np.ndarray], Array], rows: np.ndarray, batch: int) -> np.ndarray:
    """Apply a compiled function to each row, on every core of a CPU in batches of that size.

    A GPU takes batches of its own size.
    """
    is_cpu = find_device(None).platform == "cpu"

    def one_row(row: np.ndarray) -> np.ndarray:
        return np.asarray(function(row))[None]

    def one_batch(part: np.ndarray) -> np.ndarray:
        return np.asarray(jax.vmap(function)(part))

    if is_cpu and batch == 1:
        parts = rows
        call = one_row
    else:
        parts = in_batches(rows, batch if is_cpu else _GPU_BATCH)
        call = one_batch
    first = call(parts[0])  # Compile once, before the threads start.
    rest = in_parallel(call, parts[1:]) if is_cpu else map(call, parts[1:])
    return np.concatenate([first, *rest])[: len(rows)]
