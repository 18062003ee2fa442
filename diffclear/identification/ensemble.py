"""Many runs along the recordings at once: in vector lanes, on a GPU or on a Dask cluster."""

import dataclasses
from collections.abc import Sequence
from functools import partial

import jax
import numpy as np

from .._jax.devices import find_device
from ..simulation.batch import in_parallel, suits_lanes
from ..sweeps.cluster import Cluster
from .forward import ForwardModel, Window
from .model import advance_batch
from .monitor import Monitor

BATCH = 64
"""The runs in one batch, and the members of a population. It is a few times the vector lanes.

All batches have this size, so that they share a compilation.
"""

_MOST_SAMPLES = 20_000
"""A batch holds every state at every sample, so longer recordings are run one at a time."""


def is_batched(forward: ForwardModel) -> bool:
    """Whether batches repay their compilation. They do for the many runs that contacts call for."""
    mechanism = forward.model.mechanism
    if find_device(None).platform != "cpu":
        return True
    if forward.model.by_twists:
        return False
    is_short = forward.padded_length <= _MOST_SAMPLES
    return (
        is_short and bool(mechanism.interfaces()) and suits_lanes(mechanism, forward.model.solver)
    )


def residual_tables(
    spans: Sequence[tuple[ForwardModel, int]],
    points: np.ndarray,
    *,
    batched: bool,
    cluster: Cluster | None = None,
    device: str | None = None,
) -> list[np.ndarray]:
    """Return for each recording the residuals of all the `points`, as `(times, sensors, points)`.

    `spans` has each recording's forward model, and the number of its samples to run.
    """
    tables = []
    for forward, end in spans:
        size = BATCH if batched else 1
        parts = np.split(points[:, forward.used], range(size, len(points), size))
        if cluster is None:
            results = in_parallel(partial(_residuals, forward, end, batched, None), parts)
        else:
            # The display cannot travel, and a worker's clock is not ours.
            task = partial(_residuals, dataclasses.replace(forward, monitor=Monitor()), end)
            futures = [cluster.submit(task, batched, device, part) for part in parts]
            results = [future.result() for future in futures]
            forward.monitor.check()
        tables.append(np.concatenate(results, axis=2))
    return tables


def succeeded(tables: Sequence[np.ndarray]) -> np.ndarray:
    """Return a mask of the runs that are finite in all of their `residual_tables`."""
    return np.all([np.isfinite(table).all(axis=(0, 1)) for table in tables], axis=0)


def _residuals(
    forward: ForwardModel, end: int, batched: bool, device: str | None, points: np.ndarray
) -> np.ndarray:
    """Run one batch, or one point, and return the residuals as `(times, sensors, points)`."""
    with jax.default_device(find_device(device)):
        if not batched:
            return forward.run(Window(0, end, points[0])).residuals[..., None]
        forward.monitor.check()
        states = np.array([forward.initial_state(point) for point in points])
        starts = [forward.start(point) for point in points]
        readings = advance_batch(
            forward.model,
            _whole_batch(points[:, : forward.model.size]),
            _whole_batch(states),
            np.resize(starts, BATCH),
            forward.from_start(points[0], end, forward.shared_length),
        )
    pairs = zip(np.asarray(readings), points, strict=False)
    return np.dstack([forward.residuals(run[:end], Window(0, end, at)) for run, at in pairs])


def _whole_batch(rows: np.ndarray) -> np.ndarray:
    """Fill a batch up with rows of NaN, on which a solve ends at once."""
    return np.pad(rows, ((0, BATCH - len(rows)), (0, 0)), constant_values=np.nan)
