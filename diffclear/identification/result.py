"""What a fit found, and how far to trust it."""

import dataclasses
import datetime
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._fields import Real
from .._units import Units
from ..mechanism.mechanism import Mechanism
from ..recordings.recording import Recording
from ..robotics.limits import Limits
from ..simulation.solver import Solver
from .posterior.samples import Sampling

if TYPE_CHECKING:
    import xarray


Z95 = 1.96
"""The number of standard deviations to either side that hold 95 % of a normal distribution."""


class Estimate(NamedTuple):
    """A fitted value with its interval, and whether it can be used.

    Args:
        value: The estimate, in SI units.
        unit: Its SI unit, or empty for a pure number.
        interval: The 95 % interval `(lower, upper)`, or None if the data cannot determine the
            value.
        usable: Whether the interval can be relied on. If not, a warning says why.
        movement: The standard deviations, in `unit`, that are added to the loss's curvature.
            They are by cause: "rivals" that fit about as well, what is left of the "descent", the
            error of the "solver" and of a beam's "cells", noise in the measured "inputs", the
            scatter among a long record's "excerpts", and the "misfit" of statistics.
        rebound: For a law's nominal restitution, the rebound ratio that it gives a free impact.
    """

    value: float
    unit: str
    interval: tuple[float, float] | None
    usable: bool = True
    movement: Mapping[str, float] = {}
    rebound: "Estimate | None" = None


class Allowance(NamedTuple):
    """A value that was known only roughly, and what the fit made of it.

    Args:
        value: The fitted value, in SI units.
        unit: Its SI unit.
        interval: Its 95 % interval after the fit, or None if the data and the prior leave it open.
        allowed: The range `(lower, upper)` that held 95 % of its prior.
    """

    value: float
    unit: str
    interval: tuple[float, float] | None
    allowed: tuple[float, float]


class SensorFit(NamedTuple):
    """How closely the model follows one sensor.

    Args:
        rms: The root mean square of the residuals, in SI units.
        noise: The standard deviation of the sensor's white noise, which `rms` approaches for a
            perfect model.
        unit: The SI unit of both.
    """

    rms: float
    noise: float
    unit: str


class FitWarning(NamedTuple):
    """A reason for doubt about a fit.

    Args:
        code: The kind of doubt, such as "on_bound" or "poor_fit".
        parameter: The name of the estimate that is in doubt, or None for all of them.
        message: What was seen, and what to do about it.
    """

    code: str
    parameter: str | None
    message: str


class Difference(str):
    """A finding that says what the model lacks or has wrong. Other findings are plain strings."""


class Omission(Difference):
    """A difference that names a motion or a loss which the model lacks."""


class Windows(NamedTuple):
    """How much of the data multiple shooting could follow.

    Args:
        locked: The number of windows in which the model locked on to the data.
        set_aside: The number in which it did not, which were left out.
        coverage: The share of the data that is in locked windows, from 0 to 1.
        length: The length (s) of a window.
    """

    locked: int
    set_aside: int
    coverage: float
    length: float


class Excerpt(NamedTuple):
    """A few cycles of a long recording, and what they gave alone.

    Args:
        recording: The name of the whole recording.
        span: The times (s) of their first and last samples.
        pace: The ratio of the machine's speed there to the config's.
        values: The parameters' values, by key, in SI units.
    """

    recording: str
    span: tuple[float, float]
    pace: float
    values: Mapping[str, float]


class Validation(NamedTuple):
    """How well the fitted values explain a held-out recording.

    Args:
        sensors: The misfit of each sensor, by name. It is empty if the recording was lost.
        coverage: The share of the recording that the model followed, from 0 to 1.
    """

    sensors: Mapping[str, SensorFit]
    coverage: float


class Profile(NamedTuple):
    """The profile likelihood of one parameter, with the others refitted at each of its values.

    Args:
        values: The values that were tried, in SI units and in increasing order.
        rise: The rise in chi-squared above the optimum's at each of them.
        interval: The 95 % interval that follows. An end is None if a bound or a failed refit came
            first.
    """

    values: tuple[float, ...]
    rise: tuple[float, ...]
    interval: tuple[float | None, float | None]


class Orbit(NamedTuple):
    """The path of a journal in its bearing.

    Args:
        eccentricity: The journal's offset (m) from the bearing's centre, with a row for each
            sample.
        clearance: The radial clearance (m).
    """

    eccentricity: np.ndarray
    clearance: float


class Curves(NamedTuple):
    """What the fitted model did along one recording, for plots.

    Args:
        recording: The measurements.
        fitted: The model's signal for each sensor at the recording's times, in SI units. It is NaN
            in gaps, and where the model did not follow.
        orbits: The journal's path in each joint that has a round clearance, by the joint's name.
    """

    recording: Recording
    fitted: Mapping[str, np.ndarray]
    orbits: Mapping[str, Orbit]


class LawCurve(NamedTuple):
    """The input and the output of a learned law along the recordings, for plots.

    Args:
        inputs: The penetrations or the speeds at which the law was evaluated, in SI units.
        outputs: The force, torque or coefficient that it gave at each.
        input_label: The quantity and the unit of `inputs`.
        output_label: The quantity and the unit of `outputs`.
    """

    inputs: np.ndarray
    outputs: np.ndarray
    input_label: str
    output_label: str


class Checkpoint(NamedTuple):
    """The state of a fit after one stage of its search.

    Args:
        misfit: The root mean square of the residuals, in units of the noise.
        share: The share of the data that the stage fitted, from 0 to 1.
        values: The parameters' values, by name, in SI units.
    """

    misfit: float
    share: float
    values: Mapping[str, float]


NOTES = frozenset(
    {
        "model_error",
        "partial_record",
        "posterior_cut_short",
        "posterior_narrower",
        "windows_set_aside",
    }
)
"""The codes of warnings that qualify a result without putting it in doubt."""
UNFINISHED = frozenset({"time_limit", "unfinished"})
"""The codes of warnings that a fit was cut short."""


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class FitResult:
    """The outcome of `fit`: the estimates, how far to trust them, and the fitted model.

    Read `status` first, and then `parameters`. All values are in SI units.

    Args:
        parameters: The `Estimate` of each bounded parameter, by name, with whether it is `usable`.
        sensors: The RMS residual and the noise of each sensor, by name.
        warnings: The reasons for doubt, each with what to do about it.
        correlations: The correlation of each pair of estimates, as `correlations[one][other]`.
        profiles: Each parameter's profile likelihood, if `fit` was asked for them.
        validation: The misfit to each held-out recording, by its name.
        windows: How much of the data multiple shooting followed, or None if it was not used.
        mechanism: The mechanism with the fitted values. Where each recording has separate ones,
            they are the first's.
        solver: The study's solver, with the tolerance at which the fit ended.
        horizon: How many seconds of each recording were fitted.
        seed: The seed that repeats this fit.
        curves: The model's signals along each fitted recording, by its name.
        held_out: The model's signals along each held-out recording, by its name.
        history: The values and the misfit after each stage of the search.
        uncertain: For each value that was known only roughly, what was allowed and what was found.
        findings: What the fit showed of the rig, in sentences. Those that say what the model lacks
            or has wrong come first.
        bounds: The range that was searched for each parameter.
        nominal: Each parameter's value before the fit, where the model had one.
        loosest: With several fitted clearances or backlashes, the probability that each is the
            largest.
        figures: For each gear that has a `rating`, its `lost_motion`, `hysteresis_loss`,
            `low_stiffness`, `high_stiffness` and `tool_share`, as `joints.NAME.lost_motion` and so
            on. `tool.lost_motion` is the sum of those shares.
        bands: For each sensor, the frequency (Hz) up to which the model explains it.
        estimator: The class name of the estimator that gave the result.
        sampling: If `fit` drew `samples`, the draws with the figures of their convergence.
        learned: The values that were fitted without bounds, by key. They have no intervals, but
            those of the parameters allow for them.
        laws: The input and output of each contact or friction law that has learned values.
        units: The units in which the report shows each key, from the study and its recordings.
        drawn: The mechanism as it was before the fit.
        limits: The study's limits of the joints.
        excerpts: The parts of any long recording that were fitted, with the values in each.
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
    uncertain: Mapping[str, Allowance] = dataclasses.field(default_factory=dict, repr=False)
    findings: tuple[str, ...] = ()
    bounds: Mapping[str, tuple[float, float]] = dataclasses.field(default_factory=dict, repr=False)
    nominal: Mapping[str, float] = dataclasses.field(default_factory=dict, repr=False)
    loosest: Mapping[str, float] = dataclasses.field(default_factory=dict)
    figures: Mapping[str, Estimate] = dataclasses.field(default_factory=dict, repr=False)
    bands: Mapping[str, float] = dataclasses.field(default_factory=dict, repr=False)
    estimator: str = ""
    sampling: Sampling | None = dataclasses.field(default=None, repr=False)
    learned: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict, repr=False)
    laws: Mapping[str, LawCurve] = dataclasses.field(default_factory=dict, repr=False)
    units: Units = dataclasses.field(default_factory=dict, repr=False)
    drawn: Mechanism | None = dataclasses.field(default=None, repr=False)
    limits: Mapping[str, Limits] = dataclasses.field(default_factory=dict, repr=False)
    excerpts: tuple[Excerpt, ...] = dataclasses.field(default=(), repr=False)

    @property
    def status(self) -> str:
        """The verdict: "ok" if every parameter is usable, as are any samples, else "doubtful"."""
        is_ok = all(estimate.usable for estimate in self.parameters.values())
        return "ok" if is_ok and all(w.code in NOTES for w in self.warnings) else "doubtful"

    @property
    def is_finished(self) -> bool:
        """Whether the fit ran to its end, and was not cut short by its time limit or a failure."""
        return not any(warning.code in UNFINISHED for warning in self.warnings)

    @property
    def values(self) -> dict[str, Real]:
        """The parameters' values by name, followed by the `learned` ones."""
        return {
            **{name: estimate.value for name, estimate in self.parameters.items()},
            **self.learned,
        }

    @property
    def posterior(self) -> "xarray.Dataset | None":
        """The posterior draws of each value by `chain` and `draw`, or None if none were made."""
        return None if self.sampling is None else self.sampling.dataset()

    def to_dict(self) -> dict[str, Any]:
        """Return the result as plain numbers, lists and dicts, as `result.json` stores it."""
        stored = {
            "format": 1,
            "status": self.status,
            "parameters": self.parameters,
            "sensors": self.sensors,
            "warnings": self.warnings,
            "findings": [str(finding) for finding in self.findings],
            "loosest": self.loosest,
            "uncertain": self.uncertain,
            "bands": self.bands,
            "correlations": self.correlations,
            "profiles": self.profiles,
            "validation": self.validation,
            "estimator": self.estimator,
            "windows": self.windows,
            "horizon": self.horizon,
            "tolerance": float(self.solver.tolerance),
            "seed": self.seed,
            "sampling": None if self.sampling is None else self.sampling.summary(),
        }
        if self.figures:
            stored["figures"] = self.figures
        if self.excerpts:
            stored["excerpts"] = self.excerpts
        stored = plain(stored)
        if self.learned:
            stored["learned"] = {key: array.tolist() for key, array in self.learned.items()}
        return stored


def plain(value: object) -> Any:
    """Turn nested named tuples, mappings and tuples into the dicts and lists of JSON."""
    if isinstance(value, Estimate):
        rebound = None
        if value.rebound is not None:
            rebound = {"value": value.rebound.value, "interval": value.rebound.interval}
        value = value._asdict() | {"rebound": rebound}
    elif as_dict := getattr(value, "_asdict", None):
        value = as_dict()
    if isinstance(value, Mapping):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, float) and not math.isfinite(value):
        return None  # JSON has no such numbers.
    if isinstance(value, datetime.date):
        return value.isoformat()
    return [plain(item) for item in value] if isinstance(value, tuple | list) else value
