"""Where chunks of a sweep run: on this machine's threads, or on a Dask cluster."""

import threading
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple

import numpy as np

from .._jax.devices import find_device
from ..simulation.batch import core_count
from .cluster import Client, connected
from .job import Job
from .runner import Finished, Runner, cpu_batch_size

_MOST_BYTES = 2**25
"""The most results that one chunk should return."""


class Workers(NamedTuple):
    """Where chunks of rows are sent, and the size of the `batch` in which they are run there."""

    submit: Callable[[np.ndarray], Future[Finished]]
    count: Callable[[], int]
    """How many threads there are now. It raises if they cannot do the work."""
    batch: int
    seconds: float
    """How long a chunk should take: long against its overhead, and short to lose."""


def results(
    workers: Workers, rows: Callable[[np.ndarray], np.ndarray], runs: np.ndarray
) -> Generator[tuple[np.ndarray, dict[str, np.ndarray]]]:
    """Yield chunks of `runs` with their values as they finish. Only a few are under way at once.

    `rows` gives the parameters of some of the runs.
    """
    size = workers.batch
    batch = workers.batch
    pending = {}
    count = max(workers.count(), 1)
    try:
        while len(runs) or pending:
            while len(runs) and len(pending) < 2 * count:
                # Chunks shrink towards the end, so that the workers finish together.
                # They hold whole batches, since a run's rounding depends on its batch.
                batches = max(min(size, len(runs) // (2 * count)) // batch, 1)
                chunk, runs = np.split(runs, [batches * batch])
                pending[workers.submit(rows(chunk))] = chunk
            finished = wait(pending, timeout=1.0, return_when=FIRST_COMPLETED).done
            count = max(workers.count(), 1)  # A new worker is checked before its results are used.
            for future in finished:
                chunk = pending.pop(future)
                values, seconds, batch = future.result()
                # The next chunks aim at the workers' time, and are at most four times this one.
                weight = sum(value.nbytes for value in values.values())
                size = int(len(chunk) * min(workers.seconds / seconds, _MOST_BYTES / weight, 4))
                yield chunk, values
    finally:
        for future in pending:
            future.cancel()


def workers_for(
    runner: Runner, client: Client | None, device: str | None
) -> AbstractContextManager[Workers]:
    """Open this machine's threads or, with a `client`, a cluster's workers on their `device`."""
    if client is None:
        return _local_workers(runner)
    return _cluster_workers(client, runner, device)


@contextmanager
def _local_workers(runner: Runner) -> Iterator[Workers]:
    count = core_count() if runner.device.platform == "cpu" else 1
    with ThreadPoolExecutor(count) as pool:  # Compiled code releases the interpreter.
        yield Workers(
            submit=lambda rows: pool.submit(runner, rows),
            count=lambda: count,
            batch=runner.batch,
            seconds=0.2,
        )


@contextmanager
def _cluster_workers(client: Client, runner: Runner, device: str | None) -> Iterator[Workers]:
    with connected(client) as cluster:
        threads = max(cluster.threads(), 1)
        # The job travels with every chunk, so that a lost worker takes nothing with it.
        task = _Task(runner.job, runner.fingerprint(), device, runner.runs, threads, runner.rounds)
        yield Workers(
            submit=lambda rows: cluster.submit(task, rows),
            count=cluster.threads,
            batch=cpu_batch_size(runner.job, runner.runs, threads, runner.rounds),
            seconds=1.0,
        )


_lock = threading.Lock()
_latest: dict[tuple[object, ...], Runner] = {}
"""The one runner that this worker process has compiled."""


class _Task(NamedTuple):
    """What a Dask worker is sent with each chunk. It compiles the job on the first."""

    job: Job
    fingerprint: str
    device: str | None
    runs: int
    threads: int
    rounds: int

    def __call__(self, rows: np.ndarray) -> Finished:
        # The fingerprint stands for the job, whose arrays cannot be hashed.
        key = self.fingerprint, self.device, self.runs, self.threads, self.rounds
        with _lock:
            if key not in _latest:
                _latest.clear()
                device = find_device(self.device)
                _latest[key] = Runner(
                    self.job, device, self.runs, threads=self.threads, rounds=self.rounds
                )
            runner = _latest[key]
        return runner(rows)
