"""Plots of a fit."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.signal import welch

from .._errors import require_type
from ..identification.result import Curves, FitResult
from .canvas import FAINT, MEASURED, MODEL, draw_orbit, label, panels, styled, thinned


def require_result(result: object) -> None:
    """Raise `InputError` unless the argument `result` is that of a fit."""
    require_type(result, FitResult, "result", "a FitResult, as diffclear.fit returns")


def _each(result: FitResult, held_out: bool) -> Iterator[tuple[str, str, Any, Any, Any]]:
    """A title, a unit, and the times, measurements and model of each signal."""
    mechanism = result.mechanism
    units = mechanism.sensor_units()
    for name, own in (result.held_out if held_out else result.curves).items():
        for sensor, measured in own.recording.signals.items():
            rows, column = np.isfinite(measured), mechanism.sensors[sensor].column
            title = f"{name}: {column or sensor}"
            yield (
                title,
                units[sensor],
                own.recording.times[rows],
                measured[rows],
                _model(own, sensor)[rows],
            )


def _model(curves: Curves, sensor: str) -> np.ndarray:
    return curves.fitted.get(sensor, np.full(len(curves.recording.times), np.nan))


@styled
def signals(result: FitResult, *, held_out: bool = False) -> Figure:
    """Each measured signal under the model's, with the residual beside it."""
    require_result(result)
    found = list(_each(result, held_out))
    figure, axes = panels(2 * len(found), 2, 2.3)
    for left, right, own in zip(axes[::2], axes[1::2], found, strict=True):
        title, unit, times, measured, model = own
        left.plot(*thinned(times, measured), color=MEASURED, lw=1.8, label="measured")
        left.plot(*thinned(times, model), color=MODEL, lw=0.7, label="model")
        left.set(title=title, xlabel="time (s)", ylabel=unit)
        right.plot(*thinned(times, measured - model), color=FAINT, lw=0.5)
        right.set(title="measured less model", xlabel="time (s)", ylabel=unit, xlim=left.get_xlim())
    if found:
        figure.legend(handles=axes[0].lines, loc="outside upper right", ncols=2)
    return figure


@styled
def spectra(result: FitResult, *, held_out: bool = False) -> Figure:
    """Amplitude spectral densities. A flat residual is noise; a peak is something left out."""
    require_result(result)
    found = [own for own in _each(result, held_out) if np.isfinite(own[-1]).sum() > 16]
    figure, axes = panels(len(found), 2, 2.6)
    for own, (title, unit, times, measured, model) in zip(axes, found, strict=True):
        rows = np.isfinite(model)
        even = np.linspace(times[rows][0], times[rows][-1], rows.sum())
        for name, values, color in (
            ("measured", measured, MEASURED),
            ("model", model, MODEL),
            ("residual", measured - model, FAINT),
        ):
            resampled = np.interp(even, times[rows], values[rows])
            length = min(max(len(even) // 4, 16), 8192)
            hertz, power = welch(resampled, 1 / (even[1] - even[0]), nperseg=length)
            own.plot(
                np.log10(hertz[1:]), 10 * np.log10(power[1:] + 1e-300), color=color, label=name
            )
        own.xaxis.set_major_formatter(lambda exponent, _: f"{10**exponent:g}")
        own.locator_params("x", integer=True)
        own.set(title=title, xlabel="frequency (Hz)", ylabel=f"dB re ({unit or 1})²/Hz")
    if found:
        figure.legend(handles=axes[0].lines, loc="outside upper right", ncols=3)
    return figure


@styled
def correlations(result: FitResult) -> Figure:
    """Between the estimates. Near 1 or -1, the data can hardly tell two of them apart."""
    require_result(result)
    names = list(result.correlations)
    matrix = np.array([[result.correlations[a][b] for b in names] for a in names])
    figure, (axes,) = panels(1, 1, 0.8 + 0.45 * len(names), 4.5 + 0.6 * len(names))
    axes.pcolormesh(matrix, cmap="RdBu_r", vmin=-1, vmax=1)
    for (row, column), value in np.ndenumerate(matrix):
        color = "white" if abs(value) > 0.6 else "black"
        axes.text(column + 0.5, row + 0.5, f"{value:.2f}", ha="center", va="center", color=color)
    middles = np.arange(len(names)) + 0.5
    axes.set_xticks(middles, [str(index + 1) for index in range(len(names))])
    axes.set_yticks(middles, [f"{name}  {index + 1}" for index, name in enumerate(names)])
    axes.invert_yaxis()
    return figure


@styled
def convergence(result: FitResult) -> Figure:
    """The misfit, the share of the data in use, and each estimate, at each stage of the search."""
    require_result(result)
    history, names = result.history, list(result.parameters)
    figure, axes = panels(2 + len(names), 3, 2.0)
    series = [
        ("RMS residual over the noise", [stage.misfit for stage in history]),
        ("share of the data in use", [stage.share for stage in history]),
        *(
            (label(name, result.parameters[name].unit), [stage.values[name] for stage in history])
            for name in names
        ),
    ]
    for own, (title, values) in zip(axes, series, strict=True):
        own.plot(np.arange(len(values)) + 1, values, "o-", color=FAINT, ms=3)
        own.set_title(title, fontsize=8 if len(title) < 46 else 6.5, pad=14)
        own.set_xlabel("stage")
        own.locator_params("x", integer=True, nbins=5)
        own.locator_params("y", nbins=4)
        own.ticklabel_format(axis="y", useOffset=False)
    return figure


@styled
def laws(result: FitResult) -> Figure:
    """Each learned contact or friction law, with a dot for each sample of the recordings."""
    columns = min(len(result.laws), 2) or 1
    figure, axes = panels(len(result.laws), columns, 3.2, 3.0 + 3.5 * columns)
    for own, (key, curve) in zip(axes, result.laws.items(), strict=True):
        own.plot(curve.inputs, curve.outputs, ".", color=MODEL, ms=2.5, rasterized=True)
        own.set(title=key, xlabel=curve.input_label, ylabel=curve.output_label)
    return figure


@styled
def orbits(result: FitResult) -> Figure:
    """Each journal's centre in its bearing, as the model has it. The circle is the clearance."""
    require_result(result)
    found = [(r, j, orbit) for r, own in result.curves.items() for j, orbit in own.orbits.items()]
    figure, axes = panels(len(found), min(len(found), 3) or 1, 3.4, 3.6 * min(len(found), 3) or 3)
    for own, (recording, joint, orbit) in zip(axes, found, strict=True):
        draw_orbit(own, joint if len(result.curves) == 1 else f"{recording}: {joint}", *orbit)
    return figure
