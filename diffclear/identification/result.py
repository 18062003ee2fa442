"""What a fit found, and how far to trust it."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

from ..mechanism.mechanism import Mechanism
from ..simulation.solver import Solver


class Estimate(NamedTuple):
    """A fitted value in SI units. Its 95 % `interval` is None if the data cannot determine it."""

    value: float
    unit: str
    interval: tuple[float, float] | None


class SensorFit(NamedTuple):
    """The root mean square of a sensor's residuals, beside its white noise, in SI units."""

    rms: float
    noise: float
    unit: str


class FitWarning(NamedTuple):
    code: str
    parameter: str | None
    message: str


NOTES = frozenset({"model_error", "partial_record"})
"""The codes of warnings that qualify a result without putting it in doubt."""


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class FitResult:
    """The outcome of `fit`.

    `mechanism` has the fitted values (the first recording's, where each has its own), `solver`
    the final settings, and `horizon` (s) is how much of each recording was fitted.
    """

    parameters: Mapping[str, Estimate]
    sensors: Mapping[str, SensorFit]
    warnings: tuple[FitWarning, ...]
    mechanism: Mechanism = dataclasses.field(repr=False)
    solver: Solver = dataclasses.field(repr=False)
    horizon: float
    seed: int

    @property
    def status(self) -> str:
        """Either "ok" or "doubtful". Read `warnings` before using a doubtful result."""
        return "ok" if all(warning.code in NOTES for warning in self.warnings) else "doubtful"

    @property
    def values(self) -> dict[str, float]:
        return {name: estimate.value for name, estimate in self.parameters.items()}

    def to_dict(self) -> dict[str, Any]:
        """The contents of `result.json`."""
        return {
            "format": 1,
            "status": self.status,
            "parameters": {name: found._asdict() for name, found in self.parameters.items()},
            "sensors": {name: found._asdict() for name, found in self.sensors.items()},
            "warnings": [warning._asdict() for warning in self.warnings],
            "horizon": self.horizon,
            "tolerance": float(self.solver.tolerance),
            "seed": self.seed,
        }
