"""How a rig differs from its model, in an engineer's words."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import compress

import numpy as np
import scipy

from .._units import Unit
from ..recordings.noise import clipping_limits
from .assessment import Uncertainty
from .estimator import Solution
from .key_parts import KeyParts
from .priors import Prior
from .problem import Problem
from .residuals import Residuals, by_sensor
from .result import Allowance, Difference, Omission
from .rig.kinds import Fault, FaultKind
from .rig.sensor_errors import LONGEST_DELAY

_PEAK = 10.0
"""A motion is missing if the record has this many times the power of the model and the noise."""

_BY_CHANCE = 1e-3
"""A fault is named only if chance would make it seem so large less often than this."""

_CLOSE = 3.0
"""With a residual of over so many times the noise, a value may only be imitating something else."""

_NEGLIGIBLE = 0.05
"""A difference of less than this share of its tolerance is not worth a sentence."""

_PHRASES = {
    "mass": "mass of",
    "inertia": "inertia of",
    "center_of_mass": "offset of the centre of mass of",
    "amplitude": "amplitude of",
    "frequency": "frequency of",
    "speed": "speed of",
    "gain": "gain of",
    "stiffness": "stiffness of",
    "damping": "damping of",
    "mesh_stiffness": "mesh stiffness of",
    "mesh_damping": "mesh damping of",
    "dynamic": "friction in",
}


def missing_motions(sensors: Sequence[Residuals]) -> list[Omission]:
    """Name the motions that the sensors show and the model lacks."""
    omissions = []
    for sensor in sensors:
        hertz = _missing_frequency(sensor) if sensor.exceeds_noise else None
        if hertz is not None:
            where = rounded(hertz, "Hz")
            omissions.append(
                Omission(f"{sensor.name} has a motion at {where} that the model lacks.")
            )
    return omissions


def differences(
    solution: Solution, uncertainty: Uncertainty, allowances: Mapping[str, Allowance]
) -> list[Difference]:
    """Say how the rig differs from its model, where the data single out a cause.

    Without `allowances`, as for a fit that is in doubt, only what the residuals show is named.
    """
    problem = solution.problem
    sensors = [s for s in by_sensor(problem, solution.trajectories) if s.exceeds_noise]
    missing = missing_motions(sensors)
    found: list[Difference] = [*missing]
    for sensor in sensors:
        found += _clipping(problem, sensor)
    # Beside a motion that the model lacks, any value may be standing in for that.
    if missing or not solution.is_followed or not allowances:
        return found
    found += _faults(solution, uncertainty)
    if all(sensor.excess < _CLOSE * sensor.noise for sensor in sensors):
        found += _changed_values(problem, allowances)
    return found


def _clipping(problem: Problem, sensor: Residuals) -> Iterator[Difference]:
    """Name each extreme at which the record stays, while the model goes on beyond it."""
    si_unit = Unit(problem.study.mechanism.sensor_units()[sensor.name])
    unit = problem.study.shown_units().get(f"sensors.{sensor.name}", si_unit)
    for outwards, level in zip((-1, 1), clipping_limits(sensor.measured), strict=True):
        beyond = outwards * sensor.values[sensor.measured == level]
        if len(beyond) and np.mean(beyond) > np.sqrt(sensor.mean_square):
            shown = rounded(float(level) * sensor.scale / unit.size, unit.symbol, 4)
            yield Difference(f"{sensor.name} is clipped at {shown}.")


def _faults(solution: Solution, uncertainty: Uncertainty) -> Iterator[Omission]:
    """Name each fault that was found, and that the fit could not have done without."""
    found = {fault.indices[0]: fault for fault in solution.faults}
    has_unclear = False
    for fault in solution.problem.faults:
        if not _is_significant(solution, uncertainty, fault):
            continue
        as_found = found.get(fault.indices[0])
        if as_found is None or as_found.is_clear:
            yield Omission(f"{_describe_fault(solution, fault)}.")
        else:
            has_unclear = True
    if has_unclear:
        yield Omission(
            "The rig has a disturbance that the fit allowed for, but could not single out."
        )


def _is_significant(solution: Solution, uncertainty: Uncertainty, fault: Fault) -> bool:
    """Whether the fit freed a fault, and a Wald test then tells its size from zero."""
    indices = fault.indices
    held_weights = solution.problem.unknowns.prior.weights[indices]
    if not np.all(solution.prior.weights[indices] < held_weights):
        return False
    size = (solution.point - solution.prior.centre)[indices]
    covariance = uncertainty.covariance[np.ix_(indices, indices)]
    chi_squared = size @ np.linalg.solve(covariance, size)
    return not chi_squared < scipy.stats.chi2.isf(_BY_CHANCE, len(size))


def _shown_unit(problem: Problem, key: str, si_unit: str) -> Unit:
    """Return the unit in which to show a value. A bias has that of its sensor's signal."""
    units = problem.study.shown_units()
    return units.get(key) or units.get(key.removesuffix(".bias"), Unit(si_unit))


def _describe_fault(solution: Solution, fault: Fault) -> str:
    problem = solution.problem
    values = problem.unknowns.scaling.values(solution.point)[fault.indices]
    forward = problem.forwards[fault.recording]
    disturbances = forward.model.disturbances
    assert disturbances is not None and forward.errors is not None
    name = problem.unknowns.names[fault.indices[0]]
    match fault.kind:
        case FaultKind.WANDER:
            share = np.linalg.norm(values * disturbances.wanders[fault.owner].coefficients) / 2**0.5
            return f"The speed of {fault.owner} wanders by about {100 * share:.1g} %"
        case FaultKind.RIPPLE:
            share = np.linalg.norm(values)
            return f"The speed of {fault.owner} ripples by about {100 * share:.1g} %"
        case FaultKind.TONE:
            frequency = float(disturbances.tones[int(fault.owner)].frequency)
            return f"The floor vibrates at {rounded(frequency, 'Hz')}"
        case FaultKind.DELAY:
            delay = float(values[0]) * LONGEST_DELAY * forward.errors.interval
            how = "late" if delay > 0 else "early"
            return f"{fault.owner} reads about {rounded(1e3 * abs(delay), 'ms')} {how}"
        case FaultKind.OFFSET:
            unit = _shown_unit(problem, name, problem.units()[name])
            offset = rounded(values[0] / unit.size, unit.symbol)
            return f"{fault.owner} has an offset of about {offset}"
        case _:
            return f"There is {fault.kind.value} {fault.owner}, which the config lacks"


def _missing_frequency(sensor: Residuals) -> float | None:
    """Return the strongest peak (Hz) of the measured spectrum that the model's does not have.

    The spectra are estimated by the method of Welch (1967).
    """
    if len(sensor.values) < 128:
        return None
    sample_rate = (len(sensor.times) - 1) / np.ptp(sensor.times)
    segment = min(len(sensor.times) // 4, 1024)
    signals = np.array([sensor.measured, sensor.measured + sensor.values])
    hertz, densities = scipy.signal.welch(signals, sample_rate, nperseg=segment, detrend="linear")
    measured, model = np.asarray(densities)
    noise_density = 2 * sensor.noise**2 / sample_rate  # One-sided, as Welch's estimate is.
    expected = np.convolve(model, np.ones(5) / 5, "same") + noise_density
    peaks, _ = scipy.signal.find_peaks(np.log10(measured + 1e-300), prominence=1.0)
    peaks = peaks[measured[peaks] > _PEAK * expected[peaks]]
    if not len(peaks):
        return None
    return float(np.asarray(hertz)[peaks[np.argmax(measured[peaks])]])


def _is_of_a_contact(key: str) -> bool:
    return key.startswith("laws.") or ".contact." in key or ".friction." in key


def _changed_values(problem: Problem, allowances: Mapping[str, Allowance]) -> Iterator[Difference]:
    """Describe each uncertain value whose interval clearly leaves out the model's value."""
    timing = set(compress(problem.unknowns.names, problem.is_timing))
    for key, allowance in allowances.items():
        if key not in problem.priors or key in problem.rig.faults or key in timing:
            continue
        prior = problem.priors[key]
        if key.endswith(".impact_mass") or not _has_moved(allowance, prior):
            continue
        unit = _shown_unit(problem, key, allowance.unit)
        sentence = f"{_describe_change(key, allowance.value, prior.centre, unit)}."
        yield Omission(sentence) if _is_a_missing_loss(key, prior.centre) else Difference(sentence)


def _has_moved(allowance: Allowance, prior: Prior) -> bool:
    """Whether a value is too far from the model's for chance, and far enough to matter."""
    if allowance.interval is None:
        return False
    low, high = allowance.interval
    # Many values are judged, so one's interval must miss by half of its width again.
    margin = 0.75 * (high - low)
    edge = prior.upper if allowance.value > prior.centre else prior.lower
    negligible = _NEGLIGIBLE * abs(edge - prior.centre)
    return abs(allowance.value - prior.centre) > max(margin, negligible)


def _described_field(key: str) -> str:
    """Return the last field in `key` that has a phrase of its own, or "" if none has."""
    fields = KeyParts.of(key).fields
    return next((name for name in reversed(fields) if name in _PHRASES), "")


def _is_a_missing_loss(key: str, nominal: float) -> bool:
    return nominal == 0 and _described_field(key) in ("dynamic", "damping")


def _describe_change(key: str, value: float, nominal: float, unit: Unit) -> str:
    """Describe how one value differs from its `nominal` one, in the terms that suit its key."""
    group, owner, fields = KeyParts.of(key)
    field = _described_field(key)
    amount = rounded(value / unit.size, unit.symbol)
    if "axis" in fields:
        return f"{owner} is tilted by about {np.degrees(abs(value - nominal)):.1f} deg"
    if "at" in fields and group == "sensors":
        return f"{owner} is about {rounded(1e3 * abs(value - nominal), 'mm')} out of its place"
    if "viscous_share" in fields or "mesh_dissipation" in fields:
        return f"The damping of the contact in {owner} has another form than the config says"
    if "bias" in fields:
        return f"{owner} has a bias of about {amount}"
    if _is_a_missing_loss(key, nominal):
        kind = "friction" if field == "dynamic" else "viscous damping"
        return f"{owner} has {kind} of about {amount}, which the config lacks"
    if not (field and nominal and value):
        fitted, stated = (rounded(n / unit.size, unit.symbol, 3) for n in (value, nominal))
        return f"{key} is about {fitted}, where the config says {stated}"
    ratio = value / nominal
    if field == "stiffness" and _is_of_a_contact(key):
        how = f"{rounded(max(ratio, 1 / ratio))} times {'stiffer' if ratio > 1 else 'softer'}"
        return f"The contact in {owner} is about {how} than the config says"
    if ratio > 2:
        return f"The {_PHRASES[field]} {owner} is about {rounded(ratio)} times the config's"
    how = f"{rounded(100 * abs(ratio - 1), '%')} {'more' if ratio > 1 else 'less'}"
    return f"The {_PHRASES[field]} {owner} is about {how} than the config says"


def rounded(value: float, unit: str = "", digits: int = 2) -> str:
    """Format a value to so many digits, without an exponent where none is needed."""
    return f"{float(f'{value:.{digits}g}'):g} {unit}".strip()
