"""The runs of a synthetic likelihood, of which only the statistics are kept."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np

from ..._errors import ComputationError
from ...sweeps.cluster import Cluster
from ..ensemble import BATCH, is_batched, residual_tables, succeeded
from ..forward import Window
from ..parameters import PriorRows
from ..problem import Problem
from .statistics import BandKey, OctaveBand, simulated

_AT_ONCE = 8 * BATCH
"""So many runs' signals are held in memory at a time."""


class Runs(NamedTuple):
    """The runs that succeeded. Each has a row in `points`, and in the arrays of every band."""

    points: np.ndarray
    bands: dict[BandKey, OctaveBand]

    def only(self, kept: np.ndarray) -> "Runs":
        """Return the runs that the mask `kept` selects."""
        bands = {
            key: OctaveBand(band.waveform[kept], band.powers[kept], band.size)
            for key, band in self.bands.items()
        }
        return Runs(self.points[kept], bands)

    def joined(self, other: "Runs") -> "Runs":
        """Return these runs followed by the `other` ones."""
        bands = {}
        for key, band in self.bands.items():
            waveform = np.vstack([band.waveform, other.bands[key].waveform])
            powers = np.vstack([band.powers, other.bands[key].powers])
            bands[key] = OctaveBand(waveform, powers, band.size)
        return Runs(np.vstack([self.points, other.points]), bands)


@dataclasses.dataclass(frozen=True)
class Runner:
    """Runs the model at points that have only the coordinates which `prior` leaves free."""

    problem: Problem
    prior: PriorRows
    rng: np.random.Generator
    cluster: Cluster | None
    device: str

    def whole(self, points: np.ndarray) -> np.ndarray:
        """Return a point, or rows of them, with the held coordinates too."""
        whole = np.tile(self.prior.centre, (*points.shape[:-1], 1))
        whole[..., self.prior.free] = points
        return whole

    def run(self, points: np.ndarray) -> Runs:
        """Simulate each row of `points` along every recording, and drop those that fail.

        Raises:
            ComputationError: If too few succeed for a regression.
        """
        groups = np.split(points, range(_AT_ONCE, len(points), _AT_ONCE))
        runs = functools.reduce(Runs.joined, [self._run(group) for group in groups])
        if len(runs.points) < max(len(points) // 2, 2 * points.shape[1] + 10):
            forward = self.problem.forwards[0]
            status = forward.status(Window(0, len(forward), self.whole(points[0])[forward.used]))
            reason = "they ran out of steps." if status.ok else status.message
            raise ComputationError(f"most trial points failed to simulate: {reason}")
        return runs

    def _run(self, points: np.ndarray) -> Runs:
        forwards = self.problem.forwards
        tables = residual_tables(
            [(forward, len(forward)) for forward in forwards],
            self.whole(points),
            batched=is_batched(forwards[0]),
            cluster=self.cluster,
            device=self.device,
        )
        is_finite = succeeded(tables)
        bands = {}
        for index, (forward, table) in enumerate(zip(forwards, tables, strict=True)):
            residuals = np.moveaxis(table[..., is_finite], -1, 0)
            bands |= simulated(forward, index, residuals, self.rng)
        return Runs(points[is_finite], bands)
