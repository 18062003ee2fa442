"""A job compiled for one device."""

import hashlib
import math
import threading
import time
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from jax.stages import Compiled, Traced, Wrapped
from jaxtyping import Array, PyTree

from .._errors import InputError
from .._jax.devices import Device
from .._jax.programs import traced_afresh
from ..dynamics.outline import outline
from ..simulation.batch import core_count, in_batches, lane_batch_size, suits_lanes
from ..simulation.status import Outcome, Status
from .job import Job, RunResult

_GPU_RUNS = 65_536
"""The most runs in one batch on a GPU."""
_GPU_BYTES = 2**32
_THREAD_BYTES = 2**29
"""The most memory for one batch on a CPU, where each thread has its own."""


class Slot(NamedTuple):
    """The `shape` of one run's values of a variable, its SI `unit`, and the names of its axes."""

    shape: tuple[int, ...]
    unit: str
    axis: tuple[str, ...]


class Finished(NamedTuple):
    """Some runs' results, with the run along the first axis."""

    values: dict[str, np.ndarray]
    seconds: float
    batch: int
    """Fewer runs than this would have taken as long."""


@partial(jax.jit, static_argnums=0)
def _run(structure: PyTree, leaves: list[Array], row: Array) -> RunResult:
    return structure.unflatten(leaves)(row)


@partial(jax.jit, static_argnums=0)
def _run_batch(structure: PyTree, leaves: list[Array], rows: Array) -> RunResult:
    return jax.vmap(partial(_run, structure, leaves))(rows)


class Runner:
    """A compiled job, which takes rows of values from any thread and runs them in equal batches.

    A batch suits `runs` at a time on so many `threads`, for about so many `rounds`. On a CPU it is
    one run, unless there is enough work to pay for compiling the vector lanes.
    """

    def __init__(
        self,
        job: Job,
        device: Device,
        runs: int,
        batched: bool | None = None,
        *,
        threads: int | None = None,
        rounds: int = 1,
    ) -> None:
        self.job = job
        self.device = device
        self.runs = runs
        self.rounds = rounds
        if batched is None and device.platform == "cpu":
            self.batch = cpu_batch_size(job, runs, threads or core_count(), rounds)
        elif batched is False:
            self.batch = 1
        else:
            self.batch = _gpu_batch_size(job, device, runs)
        self._leaves, self._structure = jax.tree.flatten(jax.device_put(job, device))
        self._single = self._traced(_run)
        self._lock = threading.Lock()
        self._compiled = None

    def _traced(self, function: Wrapped, *batch: int) -> Traced:
        with jax.default_device(self.device), traced_afresh():  # For the sake of the fingerprint.
            rows = np.zeros((*batch, len(self.job.keys)))
            return function.trace(self._structure, self._leaves, rows)  # type: ignore

    def layout(self) -> dict[str, Slot]:
        """Return the variables that each run gives, by name."""
        measures = self._single.out_info.measures.items()
        return {name: Slot(item.value.shape, item.unit, item.axis) for name, item in measures}

    def fingerprint(self) -> str:
        """Return a digest of the program and its numbers, including a user's own functions."""
        digest = hashlib.sha256(self._single.lower().as_text().encode())
        for leaf in self._leaves:
            digest.update(np.asarray(leaf).tobytes())
        return digest.hexdigest()

    def __call__(self, rows: np.ndarray) -> Finished:
        program = self._program()
        began = time.perf_counter()  # The time sizes the next chunk, so it leaves out compiling.
        measures, statuses = self._results(program, rows)
        values = {name: np.asarray(measure.value) for name, measure in measures.items()}
        values["steps"] = np.asarray(statuses[""].steps)
        values["ok"] = np.all([status.ok for status in statuses.values()], axis=0)
        values["status"] = np.full(len(rows), "ok", dtype=object)
        for index in np.flatnonzero(~values["ok"]):
            failed = jax.tree.map(lambda leaf, index=index: leaf[index], statuses)
            values["status"][index] = self._failure(rows[index], failed)
        return Finished(values, time.perf_counter() - began, self.batch)

    def _program(self) -> Compiled:
        """Compile the job on the first call. Other threads wait for that."""
        with self._lock, jax.default_device(self.device):
            if self._compiled is None:
                traced = self._traced(_run_batch, self.batch) if self.batch > 1 else self._single
                self._compiled = traced.lower().compile()
            return self._compiled

    def _results(self, program: Compiled, rows: np.ndarray) -> RunResult:
        """Run the `rows` batch by batch, and return their results with a leading axis of runs."""
        is_batched = self.batch > 1
        outcomes = []
        for part in in_batches(rows, self.batch):
            outcome = program(self._leaves, part if is_batched else part[0])
            leaves, structure = jax.tree.flatten(outcome)
            outcomes.append([np.asarray(leaf) for leaf in leaves])
        join = np.concatenate if is_batched else np.stack
        # The last batch may have been padded.
        joined = (join(parts)[: len(rows)] for parts in zip(*outcomes, strict=True))
        return structure.unflatten(joined)  # type: ignore

    def _failure(self, row: np.ndarray, statuses: dict[str, Status]) -> str:
        """Say why a run failed. A value that is out of range is named."""
        if statuses[""].code == Outcome.INVALID_VALUE:
            try:
                self.job.at(row)
            except InputError as error:
                return str(error)
        return next(words + status.message for words, status in statuses.items() if not status.ok)


def _sizes(job: Job) -> tuple[int, int]:
    """Return the bytes that one run of a batch needs while it is computed, and then returns."""
    states = outline(job.mechanism).layout.size
    samples = len(job.times) if job.needs_samples else 1
    # The compiler keeps several copies of the samples, and many outputs may be read from them.
    working = 8 * 8 * states * (samples + job.cycles + 16)
    return working, 8 * samples * (len(job.mechanism.sensors) + 3 * len(job.outputs) + 1)


def cpu_batch_size(job: Job, runs: int, threads: int, rounds: int) -> int:
    """Return 1, unless the job gains from vector lanes, which a Lyapunov exponent cannot use."""
    size = lane_batch_size(runs, threads, rounds)
    if size == 1 or "lyapunov" in job.summaries or not suits_lanes(job.mechanism, job.solver):
        return 1
    return lane_batch_size(runs, threads, rounds, most=_THREAD_BYTES // sum(_sizes(job)))


def _gpu_batch_size(job: Job, device: Device, runs: int) -> int:
    """Return the size of equal batches that are as large as fit well in the device's memory."""
    working, kept = _sizes(job)
    room = (device.memory_stats() or {}).get("bytes_limit", 4 * _GPU_BYTES) // 2
    most = max(min(room // working, _GPU_BYTES // 4 // kept, _GPU_RUNS), 1)
    return math.ceil(runs / math.ceil(runs / most))
