"""What a fit found, and how far to trust it."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

from ..mechanism.mechanism import Mechanism
from ..simulation.solver import Solver
from .recording import Recording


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


class Windows(NamedTuple):
    """How a multiple-shooting fit went: `coverage` is the share of the data in locked windows."""

    locked: int
    set_aside: int
    coverage: float
    length: float


class Validation(NamedTuple):
    """The misfit to a held-out recording, over the share of it (`coverage`) that was followed."""

    sensors: Mapping[str, SensorFit]
    coverage: float


class Profile(NamedTuple):
    """The `rise` in chi-squared at each of `values`. An end that was not found is None."""

    values: tuple[float, ...]
    rise: tuple[float, ...]
    interval: tuple[float | None, float | None]


class Orbit(NamedTuple):
    """A journal's `eccentricity` (m) at each sample, within its `clearance` (m)."""

    eccentricity: Any
    clearance: float


class Curves(NamedTuple):
    """The model along a `recording`: each sensor's `fitted` signal, NaN where not followed."""

    recording: Recording
    fitted: Mapping[str, Any]
    orbits: Mapping[str, Orbit]


class Checkpoint(NamedTuple):
    """A stage of the search: its RMS `misfit` over the noise, on a `share` of the data."""

    misfit: float
    share: float
    values: Mapping[str, float]


class Plan(NamedTuple):
    """The outcome of `plan`: the intervals to expect round the assumed values."""

    parameters: Mapping[str, Estimate]
    correlations: Mapping[str, Mapping[str, float]]
    warnings: tuple[FitWarning, ...]


NOTES = frozenset({"model_error", "partial_record", "windows_set_aside"})
"""The codes of warnings that qualify a result without putting it in doubt."""


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class FitResult:
    """The outcome of `fit`.

    `mechanism` has the fitted values (the first recording's, where each has its own), `solver`
    the final settings, and `horizon` (s) is how much of each recording was fitted. `curves`
    and `held_out` have the model's signals along each recording, and `history` the search.
    """

    parameters: Mapping[str, Estimate]
    sensors: Mapping[str, SensorFit]
    warnings: tuple[FitWarning, ...]
    correlations: Mapping[str, Mapping[str, float]] = dataclasses.field(repr=False)
    profiles: Mapping[str, Profile] = dataclasses.field(repr=False)
    validation: Mapping[str, Validation]
    windows: Windows | None
    mechanism: Mechanism = dataclasses.field(repr=False)
    solver: Solver = dataclasses.field(repr=False)
    horizon: float
    seed: int
    curves: Mapping[str, Curves] = dataclasses.field(default_factory=dict, repr=False)
    held_out: Mapping[str, Curves] = dataclasses.field(default_factory=dict, repr=False)
    history: tuple[Checkpoint, ...] = dataclasses.field(default=(), repr=False)

    @property
    def status(self) -> str:
        """Either "ok" or "doubtful". Read `warnings` before using a doubtful result."""
        return "ok" if all(warning.code in NOTES for warning in self.warnings) else "doubtful"

    @property
    def values(self) -> dict[str, float]:
        return {name: estimate.value for name, estimate in self.parameters.items()}

    def to_dict(self) -> dict[str, Any]:
        """The contents of `result.json`."""
        names = ("parameters", "sensors", "warnings", "correlations", "profiles", "validation")
        return {
            "format": 1,
            "status": self.status,
            **{name: _plain(getattr(self, name)) for name in (*names, "windows", "horizon")},
            "tolerance": float(self.solver.tolerance),
            "seed": self.seed,
        }


def _plain(value: Any) -> Any:
    value = value._asdict() if hasattr(value, "_asdict") else value
    if isinstance(value, Mapping):
        return {name: _plain(item) for name, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, tuple) else value
