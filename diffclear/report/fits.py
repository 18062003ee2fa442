"""Plots of a fit. The public ones are in SI units, and the report's in the config's."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter
from scipy.signal import welch

from .._errors import require_type
from .._units import Unit
from ..identification.result import FitResult, LawCurve
from .answer import parameter_unit, sensor_unit
from .canvas import (
    BLUE,
    GREY,
    RED,
    OrbitPlot,
    Panel,
    empty_axes,
    grid,
    label,
    orbit_panels,
    styled,
    thinned,
)
from .quantities import typeset_unit

_FEWEST_FOR_A_SPECTRUM = 17


class Trace(NamedTuple):
    """One sensor in one recording, in `unit`. The `model` is NaN where it did not follow."""

    title: str
    unit: str
    times: np.ndarray
    measured: np.ndarray
    model: np.ndarray


def require_result(result: object) -> None:
    """Raise `InputError` unless the argument `result` is that of a fit."""
    require_type(result, FitResult, "result", "a FitResult, as diffclear.fit returns")


def traces(result: FitResult, held_out: bool, *, in_si: bool) -> Iterator[Trace]:
    """Yield every signal of the fitted recordings, or of those that were `held_out`."""
    mechanism = result.mechanism
    si_units = mechanism.sensor_units()
    for name, curves in (result.held_out if held_out else result.curves).items():
        for sensor, measured in curves.recording.signals.items():
            si_unit = si_units[sensor]
            unit = Unit(si_unit) if in_si else sensor_unit(result, sensor, si_unit)
            model = np.asarray(curves.fitted.get(sensor, np.nan * measured))
            rows = np.isfinite(measured)
            yield Trace(
                title=f"{name}: {mechanism.sensors[sensor].column or sensor}",
                unit=unit.symbol,
                times=curves.recording.times[rows],
                measured=measured[rows] / unit.size,
                model=model[rows] / unit.size,
            )


def draw_signal(trace: Trace, axes: Axes, most: int = 2000) -> None:
    axes.plot(*thinned(trace.times, trace.measured, most), color=GREY, lw=1.8, label="measured")
    axes.plot(*thinned(trace.times, trace.model, most), color=RED, lw=0.7, label="model")
    axes.set(xlabel="time (s)", ylabel=typeset_unit(trace.unit))


def draw_residual(trace: Trace, axes: Axes, most: int = 2000) -> None:
    residual = thinned(trace.times, trace.measured - trace.model, most)
    axes.plot(*residual, color=BLUE, lw=0.5, label="measured less model")
    # The axes span the whole record even where the model did not follow, and the residual is NaN.
    axes.update_datalim([(trace.times[0], 0), (trace.times[-1], 0)])
    axes.set(xlabel="time (s)", ylabel=typeset_unit(trace.unit))


@styled
def signals(result: FitResult, *, held_out: bool = False) -> Figure:
    """Plot each measured signal under the model's, with the residual beside it, in SI units.

    Args:
        result: What `fit` returned.
        held_out: Whether to show the validation recordings, and not the fitted ones.
    """
    require_result(result)
    panels = []
    for trace in traces(result, held_out, in_si=True):
        panels.append(Panel(trace.title, partial(draw_signal, trace)))
        panels.append(Panel("measured less model", partial(draw_residual, trace)))
    return _with_legend(grid(panels, 2, 2.3))


def _with_legend(figure: Figure) -> Figure:
    if figure.axes:
        figure.legend(handles=figure.axes[0].lines, loc="outside upper right", ncols=3)
    return figure


def spectrum_panels(signals: list[Trace]) -> list[Panel]:
    """Make a panel for each signal that the model followed for long enough to have a spectrum."""
    return [
        Panel(trace.title, partial(_draw_spectra, trace))
        for trace in signals
        if np.isfinite(trace.model).sum() >= _FEWEST_FOR_A_SPECTRUM
    ]


def _draw_spectra(trace: Trace, axes: Axes) -> None:
    rows = np.isfinite(trace.model)
    times = trace.times[rows]
    even = np.linspace(times[0], times[-1], len(times))  # Welch's method needs a regular clock.
    length = min(max(len(even) // 4, 16), 8192)
    for name, values, color in (
        ("measured", trace.measured, GREY),
        ("model", trace.model, RED),
        ("residual", trace.measured - trace.model, BLUE),
    ):
        resampled = np.interp(even, times, values[rows])
        hertz, power = welch(resampled, 1 / (even[1] - even[0]), nperseg=length)
        axes.plot(hertz[1:], 10 * np.log10(power[1:] + 1e-300), color=color, label=name)
    reference = f"({typeset_unit(trace.unit)})²" if trace.unit else "1"
    axes.set(xscale="log", xlabel="frequency (Hz)", ylabel=f"dB re {reference}/Hz")
    low, high = axes.get_xlim()
    axes.xaxis.set_major_locator(LogLocator(subs=(1,) if high > 300 * low else (1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())


@styled
def spectra(result: FitResult, *, held_out: bool = False) -> Figure:
    """Plot the spectra of the measurements, the model and the residuals.

    A flat residual is noise, and a peak in it is a motion that the model lacks.

    Args:
        result: What `fit` returned.
        held_out: Whether to show the validation recordings, and not the fitted ones.
    """
    require_result(result)
    panels = spectrum_panels(list(traces(result, held_out, in_si=True)))
    return _with_legend(grid(panels, 2, 2.6))


@styled
def correlations(result: FitResult) -> Figure:
    """Plot the estimates' correlations. Near 1 or -1, the data can hardly tell two apart."""
    require_result(result)
    names = list(result.correlations)
    matrix = np.array([[result.correlations[a][b] for b in names] for a in names])
    figure, (axes,) = empty_axes(1, 1, 0.8 + 0.45 * len(names), 4.5 + 0.6 * len(names))
    axes.pcolormesh(matrix, cmap="RdBu_r", vmin=-1, vmax=1)
    for (row, column), value in np.ndenumerate(matrix):
        color = "white" if abs(value) > 0.6 else "black"
        axes.text(column + 0.5, row + 0.5, f"{value:.2f}", ha="center", va="center", color=color)
    middles = np.arange(len(names)) + 0.5
    axes.set_xticks(middles, [str(index + 1) for index in range(len(names))])
    axes.set_yticks(middles, [f"{name}  {index + 1}" for index, name in enumerate(names)])
    axes.invert_yaxis()
    return figure


def convergence_panels(result: FitResult, *, in_si: bool) -> list[Panel]:
    """Make panels of the misfit, the share of the data in use, and each estimate, by stage."""
    history = result.history
    series = {
        "weighted RMS residual": [stage.misfit for stage in history],
        "share of the data in use": [stage.share for stage in history],
    }
    for name, estimate in result.parameters.items():
        unit = Unit(estimate.unit) if in_si else parameter_unit(result, name)
        series[label(name, unit.symbol)] = [stage.values[name] / unit.size for stage in history]
    return [Panel(title, partial(_draw_stages, values)) for title, values in series.items()]


def _draw_stages(values: list[float], axes: Axes) -> None:
    axes.plot(np.arange(len(values)) + 1, values, "o-", color=BLUE, ms=3)
    axes.set_xlabel("stage")
    axes.locator_params("x", integer=True, nbins=5)
    axes.locator_params("y", nbins=4)
    axes.yaxis.set_major_formatter("{x:.7g}")


def convergence(result: FitResult) -> Figure:
    """Plot the misfit, the share of the data in use and each estimate, by stage of the search."""
    require_result(result)
    return grid(convergence_panels(result, in_si=True), 3, 2.0)


def law_panels(result: FitResult) -> list[Panel]:
    return [Panel(key, partial(_draw_law, curve)) for key, curve in result.laws.items()]


def _draw_law(curve: LawCurve, axes: Axes) -> None:
    axes.plot(curve.inputs, curve.outputs, ".", color=RED, ms=2.5, rasterized=True)
    axes.set(xlabel=curve.input_label, ylabel=curve.output_label)


def laws(result: FitResult) -> Figure:
    """Plot each learned contact or friction law, with a dot for each sample of the recordings."""
    require_result(result)
    columns = min(len(result.laws), 2) or 1
    return grid(law_panels(result), columns, 3.2, 3.0 + 3.5 * columns)


def fitted_orbits(result: FitResult) -> list[OrbitPlot]:
    """List each journal's orbit in each recording."""
    return [
        OrbitPlot(joint if len(result.curves) == 1 else f"{recording}: {joint}", *orbit)
        for recording, curves in result.curves.items()
        for joint, orbit in curves.orbits.items()
    ]


def orbits(result: FitResult) -> Figure:
    """Plot each journal's centre in its bearing as the model has it, in millimetres.

    The circle is the clearance, and all the orbits share one scale.
    """
    require_result(result)
    panels = orbit_panels(fitted_orbits(result))
    columns = min(len(panels), 3) or 1
    return grid(panels, columns, 3.4, 3.6 * columns)
