"""Reasons not to trust an estimate, each as a warning that says what to do.

Each `about_*` function judges one aspect of a fit. Most yield nothing if that aspect is sound.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from .. import _keys
from .._fields import Role
from ..dynamics.outline import outline
from ..laws.contact import AbstractContact, AbstractHysteresisContact
from ..laws.friction import AbstractFriction
from ..mechanism.inertia import impossible_inertias
from ..robotics.limits import Use
from .assessment import Uncertainty
from .forward import Trajectory
from .problem import Problem
from .residuals import Residuals
from .result import Z95, FitWarning, SensorFit, Validation, Windows

LEAST_COVERAGE = 0.5
"""Windows that cover less of a record may fit it by chance."""

_NOISE_INFORMATION = 0.25
"""The share of the information about a parameter that may be only its inputs' noise. At twice this,
the bias would outgrow the interval that allows for it."""

_CHECK_THE_MODEL = (
    "Check the model and its initial state, the column and its unit, and that the bounds hold the "
    "true values."
)


def about_parameters(
    problem: Problem, point: np.ndarray, uncertainty: Uncertainty
) -> Iterator[FitWarning]:
    """Warn of each parameter that the data do not determine, or would take beyond a bound.

    Only the user's parameters are judged. An uncertain value need not be determined.
    """
    for index, name in problem.reported.items():
        if not uncertainty.determined[index]:
            yield _about_undetermined(problem, uncertainty, index)
        elif warning := _about_bound(problem, point, uncertainty, index):
            yield FitWarning("on_bound", name, f"{name} {warning}")


def _about_undetermined(problem: Problem, uncertainty: Uncertainty, index: int) -> FitWarning:
    """Say why a parameter's interval is as wide as its bounds."""
    names = problem.unknowns.names
    name = names[index]
    if not Z95 * uncertainty.conditional[index] < 0.5:
        message = (
            f"{name} has no measurable effect on these sensors, so its value means nothing. "
            "Record a motion that exercises it, add a sensor, or stop fitting it."
        )
        return FitWarning("no_effect", name, message)
    rivals = uncertainty.movement.get("rivals", np.zeros(len(names)))
    if rivals[index] ** 2 > uncertainty.deviations[index] ** 2 / 2:
        message = (
            f"Other optima, with {name} far from this one, fit about as well. Narrow the bounds, "
            "or add data that tell them apart."
        )
        return FitWarning("rival_optimum", name, message)
    correlations = np.abs(uncertainty.correlations[index])
    correlations[index] = 0.0
    message = (
        f"{name} cannot be told apart from {names[int(np.argmax(correlations))]}. Fix one of them, "
        "or add a sensor or a recording that separates them."
    )
    return FitWarning("inseparable", name, message)


def _about_bound(problem: Problem, point: np.ndarray, uncertainty: Uncertainty, index: int) -> str:
    """Say what is wrong if a bound holds a parameter back, and otherwise return "".

    A play at its lower bound is no fault. The joint is tight, and the interval is an upper limit.
    """
    margin = Z95 * np.sqrt(uncertainty.formal[index, index])
    wanted = point[index] + uncertainty.unbounded_step[index]
    spec = problem.entries[problem.unknowns.names[index]].spec
    scaling = problem.unknowns.scaling
    is_lower = point[index] < 0.5
    beyond = -wanted if is_lower else wanted - 1  # How far past the bound the data would take it.
    is_inside = min(point[index], 1 - point[index]) > margin / 10 + 1e-9
    if is_inside or beyond < -margin:
        return ""
    if is_lower and spec.role is Role.PLAY:
        return ""
    bound = scaling.lower[index] if is_lower else scaling.upper[index]
    if bound not in spec.limits:
        side = "lower" if is_lower else "upper"
        return f"is at its {side} bound, so the true value may lie beyond it. Widen the bounds."
    if beyond < margin:
        return ""  # The data allow the limit, and the interval says how much else.
    return (
        "is at the end of its valid range, and may be making up for something else. Check the "
        "model, or leave this value out of it."
    )


def about_impacts(problem: Problem, trajectories: Sequence[Trajectory]) -> Iterator[FitWarning]:
    """Warn of each fitted restitution whose contact is never struck while it is recorded.

    It then only damps a seated contact, by an amount that depends on some earlier, unseen, impact.
    """
    laws = {key: part for key, part, _ in _keys.walk(problem.mechanism)}
    for name in problem.reported.values():
        owner, _, field = problem.unknowns.keys[name].rpartition(".")
        law = laws.get(owner)
        is_latched = isinstance(law, AbstractHysteresisContact) and law.reference_speed is None
        if field != "restitution" or not is_latched:
            continue
        system = outline(problem.mechanism)
        # A shared law may be that of any site.
        is_shared = owner.startswith("laws.")
        sites = [is_shared or owner == f"{key}.contact" for key in system.site_keys]
        columns = np.flatnonzero(system.layout.mask("impact_speeds"))[sites]
        changes = (np.diff(run.states[:, columns], axis=0) for run in trajectories)
        if not any(np.any(np.abs(np.nan_to_num(change)) > 1e-9) for change in changes):
            message = (
                f"{name} cannot be found, since that contact is never struck in the recording. "
                "Record a motion in which it rattles, or stop fitting it."
            )
            yield FitWarning("no_effect", name, message)


def about_quiet(problem: Problem) -> Iterator[FitWarning]:
    """Warn of each fitted play, for a recording that has far less rattle than any run."""
    for index in problem.plays:
        name = problem.reported[index]
        message = (
            f"The recording has far less rattle than the model, so it shows no play at {name}. "
            "The joint may be tight. If the sensors are filtered, give them their lowpass."
        )
        yield FitWarning("no_play", name, message)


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


def about_missed(
    problem: Problem, missed: Sequence[Residuals], with_them: Uncertainty, without: Uncertainty
) -> Iterator[FitWarning]:
    """Warn of the parameters that rest on sensors which are `missed`, while others are followed.

    A parameter rests on them if its interval is twice as wide `without` them.
    """
    misses = (about_misfit(sensor, is_poor=True).message for sensor in missed)
    message = "".join(miss.removesuffix(_CHECK_THE_MODEL) for miss in misses) + _CHECK_THE_MODEL
    is_resting = without.deviations > 2 * with_them.deviations
    names = [name for index, name in problem.reported.items() if is_resting[index]]
    for name in names:
        yield FitWarning("poor_fit", name, f"{name} rests on a sensor that is not followed.")
    if not names:
        message += " No parameter rests on it."
    yield FitWarning("model_error", None, message)


def about_losses(problem: Problem) -> Iterator[FitWarning]:
    """Warn of each fitted restitution, friction and damping of a contact.

    This is for a rig with motions that the model lacks, since impacts lose energy to those too.
    """
    mechanism = problem.mechanism
    laws = [law for key in mechanism.interfaces() for law in (f"{key}.contact", f"{key}.friction")]
    parts = {key: part for key, part, _ in _keys.walk(mechanism)}
    for name in problem.reported.values():
        owner, _, field = problem.unknowns.keys[name].rpartition(".")
        law = parts.get(owner) if owner in laws or owner.startswith("laws.") else None
        is_damping = isinstance(law, AbstractContact) and field in ("restitution", "damping")
        if is_damping or isinstance(law, AbstractFriction):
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

UNCHECKED = FitWarning(
    "unconverged",
    None,
    "The run at these values fails at a tighter tolerance, so they cannot be checked. Simulate the "
    "fitted mechanism at such a tolerance to see why.",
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


def about_limit(use: Use) -> FitWarning:
    quantity = "position" if use.quantity in ("lower", "upper") else use.quantity
    message = (
        f"At {use.time:.3g} s the {quantity} of {use.joint} is {use.value:.4g} {use.unit}, beyond "
        f"its limit of {use.limit:.4g}. Do not run this motion."
    )
    return FitWarning("beyond_limit", None, message)
