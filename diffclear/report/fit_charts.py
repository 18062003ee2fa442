"""What the charts of a fit show, in the report and in `diffclear.plot` alike."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..identification.noise import power_density
from ..identification.result import FitResult
from .charts import FAINT, MEASURED, MODEL, Chart, Line, Panel, label, orbit, thinned


class _Signal(NamedTuple):
    title: str
    unit: str
    times: np.ndarray
    measured: np.ndarray
    model: np.ndarray


def _signals(result: FitResult, held_out: bool) -> Iterator[_Signal]:
    sensors, units = result.mechanism.sensors, result.mechanism.sensor_units()
    for name, curves in (result.held_out if held_out else result.curves).items():
        times = curves.recording.times
        for sensor, measured in curves.recording.signals.items():
            rows, title = np.isfinite(measured), f"{name}: {sensors[sensor].column or sensor}"
            model = curves.fitted.get(sensor, np.full(len(times), np.nan))
            yield _Signal(title, units[sensor], times[rows], measured[rows], model[rows])


def signals(result: FitResult, *, held_out: bool = False) -> Chart:
    panels = []
    for title, unit, times, measured, model in _signals(result, held_out):
        both = [
            Line(*thinned(times, measured), MEASURED, 1.8, "measured"),
            Line(*thinned(times, model), MODEL, 0.7, "model"),
        ]
        residual = [Line(*thinned(times, measured - model), FAINT, 0.5)]
        span = (times[0], times[-1]) if len(times) else None
        panels.append(Panel(title, "time (s)", unit, both))
        panels.append(Panel("measured less model", "time (s)", unit, residual, x_range=span))
    return Chart(panels, 2, 2.3)


def spectra(result: FitResult, *, held_out: bool = False) -> Chart:
    panels = []
    for title, unit, times, measured, model in _signals(result, held_out):
        rows, lines = np.isfinite(model), []
        if rows.sum() <= 16:
            continue
        even = np.linspace(times[rows][0], times[rows][-1], rows.sum())
        for name, values, color in (
            ("measured", measured, MEASURED),
            ("model", model, MODEL),
            ("residual", measured - model, FAINT),
        ):
            resampled = np.interp(even, times[rows], values[rows])
            length = min(max(len(even) // 4, 16), 8192)
            hertz, power = power_density(resampled, 1 / (even[1] - even[0]), length)
            decibels = 10 * np.log10(power[1:] + 1e-300)
            lines.append(Line(np.log10(hertz[1:]), decibels, color, label=name))
        panels.append(Panel(title, "frequency (Hz)", f"dB re ({unit or 1})²/Hz", lines, "decades"))
    return Chart(panels, 2, 2.6)


def convergence(result: FitResult) -> Chart:
    history, stages = result.history, np.arange(len(result.history)) + 1
    series = [
        ("RMS residual over the noise", [stage.misfit for stage in history]),
        ("share of the data in use", [stage.share for stage in history]),
        *(
            (label(name, estimate.unit), [stage.values[name] for stage in history])
            for name, estimate in result.parameters.items()
        ),
    ]
    panels = [
        Panel(title, "stage", "", [Line(stages, np.array(values), FAINT, dotted=True)], "whole")
        for title, values in series
    ]
    return Chart(panels, 3, 2.0)


def orbits(result: FitResult) -> Chart:
    panels = [
        orbit(joint if len(result.curves) == 1 else f"{recording}: {joint}", *path)
        for recording, curves in result.curves.items()
        for joint, path in curves.orbits.items()
    ]
    columns = min(len(panels), 3) or 1
    return Chart(panels, columns, 3.4, 3.6 * columns)
