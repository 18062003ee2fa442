"""Reasons not to trust an estimate, each as a warning that says what to do.

Each `about_*` function judges one aspect of a fit. Most yield nothing if that aspect is sound.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ..laws.friction import AbstractFriction
from ..mechanism.inertia import impossible_inertias
from .accuracy import Accuracy, CheckedRows
from .descent import Candidate
from .problem import Problem
from .residuals import POOR_FIT, Residuals
from .result import FitWarning, SensorFit, Validation, Windows
from .uncertainty import Z95, Uncertainty

LEAST_COVERAGE = 0.5
"""Windows that cover less of a record may fit it by chance."""

_RIVAL_LOSS = 10.0
"""Another minimum whose chi-squared is within this of the best cannot be ruled out."""

_LEAST_INFORMATION = 1e-3
"""A parameter rests on a sensor that gives more than this share of the information about it."""

_NOISE_INFORMATION = 0.25
"""The share of the information about a parameter that may be only its inputs' noise. At twice this,
the bias would outgrow the interval that allows for it."""

_CONTACT_LOSSES = (".restitution", ".friction.", ".contact.damping")
"""A key that contains one of these says how much energy a contact dissipates."""

_MAY_BE_ABSENT = (".backlash", ".damping", ".friction_torque", ".friction_force", ".rotor_inertia")
"""A key with one of these endings may truly be zero, so a lower bound of zero is no fault."""

_CHECK_THE_MODEL = (
    "Check the model and its initial state, the column and its unit, and that the bounds hold the "
    "true values."
)


def about_parameters(
    problem: Problem, point: np.ndarray, uncertainty: Uncertainty
) -> Iterator[FitWarning]:
    """Warn of each parameter that the data do not determine, or that lies at a bound.

    Only the user's parameters are judged. An uncertain value need not be determined.
    """
    names, margins = problem.unknowns.names, Z95 * uncertainty.deviations
    for index, name in problem.reported.items():
        side = "lower" if point[index] < 0.5 else "upper"
        to_bound = min(point[index], 1 - point[index])
        if not Z95 * uncertainty.conditional[index] < 0.5:
            message = (
                f"{name} has no measurable effect on these sensors, so its value means nothing. "
                "Record a motion that exercises it, add a sensor, or stop fitting it."
            )
            yield FitWarning("no_effect", name, message)
        elif not uncertainty.determined[index]:
            correlations = np.abs(uncertainty.correlations[index]) * (
                np.arange(len(names)) != index
            )
            if correlations.max() > 0.5:
                other = names[int(np.argmax(correlations))]
                message = (
                    f"{name} cannot be told apart from {other}. Fix one of them, or add a sensor "
                    "or a recording that separates them."
                )
                yield FitWarning("inseparable", name, message)
            else:
                message = (
                    f"{name} does less to these sensors than the model's errors do, so its value "
                    "means nothing. Improve the model, add a sensor, or stop fitting it."
                )
                yield FitWarning("no_effect", name, message)
        elif to_bound < max(margins[index], 1e-6):
            message = (
                f"{name} is at or near its {side} bound, so the true value may lie beyond it. "
                "Widen the bounds."
            )
            if side == "lower" and _cannot_be_negative(problem, index):
                step = uncertainty.unbounded_step
                if step is not None and point[index] + step[index] > -margins[index]:
                    continue  # The data allow zero, and the interval says how much more.
                message = (
                    f"{name} is at or near zero, its lower bound, and may be making up for "
                    "something else. Check the model, or leave this value out of it."
                )
            yield FitWarning("on_bound", name, message)


def about_inertias(problem: Problem, point: np.ndarray) -> Iterator[FitWarning]:
    """Warn where moments of inertia that were fitted one by one break the triangle inequality."""
    mechanism = problem.mechanism_at(point)
    for body in impossible_inertias(mechanism.bodies, mechanism.joints):
        for name in problem.reported.values():
            if name.startswith(f"bodies.{body}.inertia"):
                message = (
                    f"{name} makes an inertia that no rigid body can have. To keep it possible, "
                    f'put "bodies.{body}" in [fit.uncertain] in place of its separate values.'
                )
                yield FitWarning("impossible_inertia", name, message)


def about_inputs(names: Mapping[int, str], shares: np.ndarray) -> Iterator[FitWarning]:
    """Warn of each named coordinate whose information is largely noise in the measured inputs."""
    for index, name in names.items():
        if shares[index] > _NOISE_INFORMATION:
            message = (
                f"{name} is biased: {shares[index]:.0%} of what it acts on is only noise in the "
                "measured inputs. Set fit.bandwidth to a few times the motion's highest frequency, "
                "or record a stronger motion."
            )
            yield FitWarning("noisy_input", name, message)


def _cannot_be_negative(problem: Problem, index: int) -> bool:
    """Whether the lower bound is zero, and so the least that a joint's loss or play can be."""
    key = problem.unknowns.keys[problem.unknowns.names[index]]
    return problem.unknowns.scaling.lower[index] == 0 and key.endswith(_MAY_BE_ABSENT)


def about_gradients(
    names: Mapping[int, str], checked: CheckedRows, accuracy: Accuracy
) -> Iterator[FitWarning]:
    """Warn of each named coordinate whose column of the Jacobian a tighter solve contradicts."""
    errors = checked.jacobian_errors()
    for index, name in names.items():
        if not errors[index] < accuracy.unreliable:
            message = (
                f"The gradient for {name} is not confirmed by a tighter solve, so its interval is "
                "unreliable. Raise solver.max_steps, look for a force that jumps, or set the "
                "contact's onset_width."
            )
            yield FitWarning("gradient_unconverged", name, message)


def about_rivals(
    problem: Problem, candidates: Sequence[Candidate], uncertainty: Uncertainty
) -> Iterator[FitWarning]:
    """Warn of each parameter that a second minimum, about as good as the best, puts elsewhere.

    The best of the `candidates` comes first.
    """
    rivals = [rival for rival in candidates[1:] if rival.loss < candidates[0].loss + _RIVAL_LOSS]
    for index, name in problem.reported.items():
        for rival in rivals:
            distance = abs(rival.point[index] - candidates[0].point[index])
            if distance > 2 * Z95 * uncertainty.deviations[index]:
                value = problem.unknowns.scaling.values(rival.point)[index]
                message = (
                    f"Another optimum, with {name} = {value:.4g}, fits about as well. Narrow the "
                    "bounds, or add data that tell the two apart."
                )
                yield FitWarning("rival_optimum", name, message)
                break


def about_residuals(sensors: Sequence[Residuals], variation: np.ndarray) -> Iterator[FitWarning]:
    """Warn of each sensor whose residuals exceed its noise.

    `variation` is how much the bounds let each sensor's signal change, in units of its noise.
    """
    for sensor, possible in zip(sensors, variation, strict=True):
        if sensor.exceeds_noise:
            is_poor = sensor.fitted_excess > POOR_FIT * min(sensor.size, possible)
            yield about_misfit(sensor, is_poor)


def attribute_misfits(
    misfits: Sequence[FitWarning], shares: np.ndarray, names: Mapping[int, str]
) -> Iterator[FitWarning]:
    """Narrow each poor fit to the parameters that rest on its sensor, unless that is all of them.

    This is valid where every motion is prescribed, so that one joint's error cannot move another.
    `shares` has a row for each warning: its sensor's share of the information on each coordinate.
    """
    for warning, information in zip(misfits, shares, strict=True):
        affected = [
            name for index, name in names.items() if information[index] > _LEAST_INFORMATION
        ]
        if warning.code != "poor_fit" or len(affected) == len(names):
            yield warning
        elif not affected:
            yield FitWarning("model_error", None, f"{warning.message} No parameter rests on it.")
        else:
            for name in affected:
                yield FitWarning("poor_fit", name, f"{name} rests on a poor fit. {warning.message}")


def about_misfit(sensor: Residuals, is_poor: bool) -> FitWarning:
    """Return the warning for one sensor: `poor_fit` if `is_poor`, and else `model_error`."""
    rms = np.sqrt(sensor.mean_square)
    ratio = f"{rms / sensor.noise:.3g} times its noise" if sensor.noise else "not noise"
    if is_poor:
        message = f"The model does not follow sensor {sensor.name}: its residual is {ratio}."
        return FitWarning("poor_fit", None, f"{message} {_CHECK_THE_MODEL}")
    message = (
        f"The residual of sensor {sensor.name} is {ratio}, so the model leaves something out. "
        "The intervals are widened for that."
    )
    return FitWarning("model_error", None, message)


def about_losses(problem: Problem) -> Iterator[FitWarning]:
    """Warn of each fitted restitution, friction and contact damping.

    This is for a rig with motions that the model lacks, since impacts lose energy to those too.
    """
    laws = problem.study.mechanism.laws
    for name in problem.reported.values():
        key = problem.unknowns.keys[name]
        group, owner, *_ = (*key.split("."), "")
        is_shared_friction = group == "laws" and isinstance(laws[owner], AbstractFriction)
        if is_shared_friction or any(part in key for part in _CONTACT_LOSSES):
            message = (
                f"{name} also stands for the energy that goes into motions which the model lacks, "
                "so it is not the joint's own. Add those to the model."
            )
            yield FitWarning("absorbs_error", name, message)


def about_signals(sensors: Sequence[Residuals]) -> Iterator[FitWarning]:
    """Warn if the model explains no sensor much better than a constant would."""
    if all(np.sqrt(sensor.mean_square) > 0.9 * sensor.size for sensor in sensors):
        yield NO_SIGNAL


NO_SIGNAL = FitWarning(
    "no_signal",
    None,
    "The model explains the recording no better than a constant does. Check that the columns hold "
    "the motion, and not just noise.",
)


UNCONVERGED = FitWarning(
    "unconverged",
    None,
    "The optimiser stopped well short of the optimum. Choose another, or leave finish on.",
)

UNTRAINED = FitWarning(
    "unconverged",
    None,
    "The learned values were still improving when training ended. Scale the network's input and "
    "output to about one, or fit again from this result's mechanism.",
)

STALLED = FitWarning(
    "unconverged",
    None,
    "The optimiser would not go downhill, so the search may have missed the optimum. Check that "
    "its rate is positive and that it ends in a step, as optax.adam(1e-2) does, or choose another.",
)


def about_size(measured: int, unknowns: int) -> Iterator[FitWarning]:
    """Warn if there are too few `measured` values to test so many `unknowns`."""
    if measured < 2 * unknowns + 10:
        message = (
            f"{measured} measured values are too few to test {unknowns} unknowns, so a close fit "
            "and narrow intervals mean nothing. Record more, or fit fewer parameters."
        )
        yield FitWarning("too_few_samples", None, message)


def about_horizon(horizon: float, duration: float) -> Iterator[FitWarning]:
    """Warn if only the first `horizon` seconds of a recording's `duration` were fitted."""
    if horizon < duration:
        message = (
            f"Only the first {horizon:.3g} s of {duration:.3g} s were fitted. After that the "
            "motion is so sensitive that no single run can follow it. To use all of it, set "
            'fit.initial_state = "unknown".'
        )
        yield FitWarning("partial_record", None, message)


def about_windows(windows: Windows) -> Iterator[FitWarning]:
    """Warn if multiple shooting locked on to less than nine tenths of the data."""
    if windows.coverage < LEAST_COVERAGE:
        message = (
            f"The model locked on to only {windows.coverage:.0%} of the data, so the values may "
            "fit those windows by chance. Check the model and the bounds, or try another seed."
        )
        yield FitWarning("few_windows", None, message)
    elif windows.coverage < 0.9:
        message = (
            f"{windows.set_aside} windows, {1 - windows.coverage:.0%} of the data, failed to lock "
            "on and were left out. If they hold something that the model lacks, it is not seen."
        )
        yield FitWarning("windows_set_aside", None, message)


def about_validation(
    name: str, validation: Validation, fits: Mapping[str, SensorFit]
) -> Iterator[FitWarning]:
    """Warn if a held-out recording is lost, or missed by over three times the fit's residuals."""
    worse = [s for s, fit in validation.sensors.items() if s in fits and fit.rms > 3 * fits[s].rms]
    if worse or validation.coverage < 0.5:
        how = f"sensor {worse[0]} misses by over three times as much" if worse else "it is lost"
        message = (
            f"The estimates do not explain the held-out recording {name}: {how}. They may be "
            "making up for something that the model lacks."
        )
        yield FitWarning("validation_failed", None, message)


def about_unfinished(work: str, reason: str = "the fit was stopped.") -> FitWarning:
    """Return the warning for estimates that are found, but whose `work` is not done."""
    return FitWarning("unfinished", None, f"The {work} did not finish: {reason}")


def about_time(limit: float) -> FitWarning:
    """Return the warning for a fit that reached its time `limit` (s)."""
    message = (
        f"The fit reached its time limit of {limit:g} s, and these are its best values so far. "
        "Raise the limit, fit a shorter stretch of the recording, or fit fewer parameters."
    )
    return FitWarning("time_limit", None, message)
