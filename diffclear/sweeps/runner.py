"""A job compiled for one device."""

import hashlib
import math
import threading
import time
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from .._errors import InputError
from ..dynamics.system import System
from ..simulation.status import Outcome as Code
from .job import Job, Outcome

_GPU_RUNS = 65_536
_GPU_BYTES = 2**32


class Finished(NamedTuple):
    """Some runs' results, with the run along the first axis."""

    values: dict[str, np.ndarray]
    seconds: float
    batch: int
    """Fewer runs than this would have taken as long."""


@partial(jax.jit, static_argnums=(0, 1))
def _run(structure: Any, batched: bool, leaves: list[Any], rows: Any) -> Outcome:
    job = structure.unflatten(leaves)
    return jax.vmap(job)(rows) if batched else job(rows)


class Runner:
    """On a CPU it takes one run at a time, in a single kernel, from any number of threads.

    There, `vmap` would make each solve wait for the slowest. Other devices need it, in batches
    of one size so that they compile once.
    """

    def __init__(self, job: Job, device: Any, runs: int, batched: bool | None = None) -> None:
        self.job, self.device, self.runs = job, device, runs
        self._batched = device.platform != "cpu" if batched is None else batched
        self.batch = _batch_size(job, device, runs) if self._batched else 1
        self._leaves, structure = jax.tree.flatten(jax.device_put(job, device))
        rows = np.zeros((self.batch, len(job.keys)) if self._batched else len(job.keys))
        with jax.default_device(device):
            self._lowered = _run.lower(structure, self._batched, self._leaves, rows)
        self._lock, self._compiled = threading.Lock(), None

    def layout(self) -> dict[str, Any]:
        """Each measure, with the shape of one run's in place of its value."""
        measures = self._lowered.out_info.measures  # type: ignore
        return jax.tree.map(lambda value: value.shape[self._batched :], measures)

    def fingerprint(self) -> str:
        """A digest of the program and its numbers, which a user's own functions are part of."""
        digest = hashlib.sha256(self._lowered.as_text().encode())
        for leaf in self._leaves:
            digest.update(np.asarray(leaf).tobytes())
        return digest.hexdigest()

    def __call__(self, rows: np.ndarray) -> Finished:
        with self._lock:
            compiled = self._compiled = self._compiled or self._lowered.compile()
        began, outcomes = time.perf_counter(), []
        for first in range(0, len(rows), self.batch):
            part = np.resize(rows[first : first + self.batch], (self.batch, rows.shape[1]))
            leaves, structure = jax.tree.flatten(
                compiled(self._leaves, part if self._batched else part[0])
            )
            outcomes.append([np.asarray(leaf) for leaf in leaves])
        join = np.concatenate if self._batched else np.stack
        joined = (join(own)[: len(rows)] for own in zip(*outcomes, strict=True))
        measures, statuses = structure.unflatten(joined)  # type: ignore
        values = {name: measure.value for name, measure in measures.items()}
        values["steps"] = statuses[""].steps
        values["ok"] = np.all([status.ok for status in statuses.values()], axis=0)
        values["status"] = np.full(len(rows), "ok", dtype=object)
        for index in np.flatnonzero(~values["ok"]):
            own = jax.tree.map(lambda leaf, index=index: leaf[index], statuses)
            values["status"][index] = self._failure(rows[index], own)
        return Finished(values, time.perf_counter() - began, self.batch)

    def _failure(self, row: np.ndarray, statuses: dict[str, Any]) -> str:
        if statuses[""].code == Code.INVALID_VALUE:
            try:
                self.job.at(row)
            except InputError as error:
                return str(error)
        return next(words + status.message for words, status in statuses.items() if not status.ok)


def _batch_size(job: Job, device: Any, runs: int) -> int:
    """Equal batches, as large as fit well within the device's memory."""
    system = System(job.mechanism, rigid=job.solver.is_rigid)
    samples = len(job.times) if job.trajectories or "deviation" in job.summaries else 1
    # The compiler keeps several copies of the samples, and many outputs may be read from them.
    each = 8 * 8 * len(system.pack(system.given.values())) * (samples + job.cycles + 16)
    room = (device.memory_stats() or {}).get("bytes_limit", 4 * _GPU_BYTES) // 2
    kept = 8 * samples * (len(job.mechanism.sensors) + 3 * len(job.outputs) + 1)
    most = max(min(room // each, _GPU_BYTES // 4 // kept, _GPU_RUNS), 1)
    return math.ceil(runs / math.ceil(runs / most))
