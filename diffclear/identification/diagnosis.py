"""Reasons not to trust a fit, each as a warning that says what to do."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from .descent import Candidate
from .finish import UNRELIABLE
from .parameters import Unknowns
from .result import FitWarning, SensorFit, Validation, Windows
from .uncertainty import Z95, Uncertainty


def about_parameters(
    names: Sequence[str], point: np.ndarray, spread: Uncertainty
) -> Iterator[FitWarning]:
    for index, name in enumerate(names):
        if not Z95 * spread.alone[index] < 0.5:
            message = (
                f"{name} has no measurable effect on these sensors, so its value means nothing. "
                "Record a motion that exercises it, add a sensor, or stop fitting it."
            )
            yield FitWarning("no_effect", name, message)
        elif not spread.determined[index]:
            likeness = np.abs(spread.correlations[index]) * (np.arange(len(names)) != index)
            message = (
                f"{name} cannot be told apart from {names[int(np.argmax(likeness))]}. Fix one of "
                "them, or add a sensor or a recording that separates them."
            )
            yield FitWarning("inseparable", name, message)
        else:
            gap = min(point[index], 1 - point[index])
            beyond = not 0 <= point[index] + spread.newton_step[index] <= 1
            if gap < 1e-6 or (beyond and gap < spread.deviations[index]):
                message = (
                    f"{name} sits on its {'lower' if point[index] < 0.5 else 'upper'} bound, so "
                    "the true value may lie beyond it. Widen the bounds."
                )
                yield FitWarning("on_bound", name, message)


def about_gradients(names: Sequence[str], errors: np.ndarray) -> Iterator[FitWarning]:
    for name, error in zip(names, errors, strict=True):
        if not error < UNRELIABLE:
            message = (
                f"The gradient for {name} is not confirmed by a tighter solve, so its interval is "
                "unreliable. Raise solver.max_steps, look for a force that jumps, or set the "
                "contact's onset_width."
            )
            yield FitWarning("gradient_unconverged", name, message)


def about_rivals(
    unknowns: Unknowns, candidates: Sequence[Candidate], spread: Uncertainty
) -> Iterator[FitWarning]:
    for rival in candidates[1:]:
        best = candidates[0]
        distance = np.abs(rival.point - best.point) / spread.deviations
        index = int(np.argmax(distance))
        if rival.loss < best.loss + 10 and distance[index] > 2 * Z95:
            name, value = unknowns.names[index], unknowns.scaling.values(rival.point)[index]
            message = (
                f"Another optimum, with {name} = {value:.4g}, fits about as well. Narrow the "
                "bounds, or add data that tell the two apart."
            )
            yield FitWarning("rival_optimum", name, message)
            return


def about_sensor(
    name: str, fit: SensorFit, count: int, size: float, sway: float
) -> Iterator[FitWarning]:
    """`size` is the signal's standard deviation, and `sway` how much the bounds let it change."""
    excess = np.sqrt(max(fit.rms**2 - fit.noise**2, 0.0))
    beyond_noise = fit.rms**2 > fit.noise**2 * (1.3 + 6 / np.sqrt(count)) and excess > 1e-3 * size
    ratio = f"{fit.rms / fit.noise:.3g} times its noise" if fit.noise else "not noise"
    if beyond_noise and excess > 0.1 * min(size, sway):
        message = (
            f"The model does not follow sensor {name}: its residual is {ratio}. Check the "
            "model and its initial state, the column and its unit, and that the bounds hold the "
            "true values."
        )
        yield FitWarning("poor_fit", None, message)
    elif beyond_noise:
        message = (
            f"The residual of sensor {name} is small, but {ratio}, so the model leaves "
            "something out. The intervals allow for scatter of that size, but not for bias."
        )
        yield FitWarning("model_error", None, message)


def about_signals(fits: Sequence[SensorFit], sizes: Sequence[float]) -> Iterator[FitWarning]:
    if all(fit.rms > 0.9 * size for fit, size in zip(fits, sizes, strict=True)):
        message = (
            "The model explains the recording no better than a constant does. Check that the "
            "columns hold the motion, and not just noise."
        )
        yield FitWarning("no_signal", None, message)


def about_size(measured: int, unknowns: int) -> Iterator[FitWarning]:
    if measured < 2 * unknowns + 10:
        message = (
            f"{measured} measured values are too few to test {unknowns} unknowns, so a close fit "
            "and narrow intervals mean nothing. Record more, or fit fewer parameters."
        )
        yield FitWarning("too_few_samples", None, message)


def about_horizon(horizon: float, duration: float) -> Iterator[FitWarning]:
    if horizon < duration:
        message = (
            f"Only the first {horizon:.3g} s of {duration:.3g} s were fitted. After that the "
            "motion is so sensitive that no single run can follow it. To use all of it, set "
            'fit.initial_state = "unknown".'
        )
        yield FitWarning("partial_record", None, message)


def about_windows(windows: Windows | None) -> Iterator[FitWarning]:
    if windows is None:
        return
    if windows.coverage < 0.5:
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
    name: str, found: Validation, fits: Mapping[str, SensorFit]
) -> Iterator[FitWarning]:
    worse = [s for s, fit in found.sensors.items() if s in fits and fit.rms > 3 * fits[s].rms]
    if worse or found.coverage < 0.5:
        how = f"sensor {worse[0]} misses by over three times as much" if worse else "it is lost"
        message = (
            f"The estimates do not explain the held-out recording {name}: {how}. They may be "
            "making up for something that the model lacks."
        )
        yield FitWarning("validation_failed", None, message)
