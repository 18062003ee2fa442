"""What the template of a fit's report is filled with."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from .._units import display_unit
from ..identification.result import NOTES, FitResult
from . import fits
from .answer import answer, parameter_unit, plays, sensor_unit, shortfall, status_text
from .callouts import assembly_drawing
from .canvas import MILLIMETRE, Panel, empty_axes, orbit_panels, styled
from .corner import corner_figure
from .figures import by_joint, figure_notes
from .joints import friction_panels, joint_table
from .markup import embedded, pictures
from .quantities import amount, estimate_text, significant, span
from .text import band_text, loosest_text, posterior_rows, profile_text, sampling_text
from .zoom import Zoomable, scripts, zoomables


class EstimateRow(NamedTuple):
    """A row of the table of estimates. Each number is text, in the `unit`."""

    name: str
    value: str
    interval: str
    unit: str
    usable: bool
    nominal: str = ""
    bounds: str = ""
    profile: str = ""
    is_derived: bool = False


class SignalPlot(NamedTuple):
    """A signal's `caption`, its `still` picture for print, and its samples for the screen."""

    caption: str
    still: str
    zoomable: Zoomable


def content(result: FitResult) -> dict[str, object]:
    """Return the values that `fit.html` uses."""
    fitted = list(fits.traces(result, held_out=False, in_si=False))
    held_out = list(fits.traces(result, held_out=True, in_si=False))
    traces = fitted + held_out
    plots = [
        SignalPlot(trace.title, _still(trace), zoomable)
        for trace, zoomable in zip(traces, zoomables(traces), strict=True)
    ]
    drawing, callouts = assembly_drawing(result)
    clearances = (parameter_unit(result, p.name) for p in plays(result) if p.kind == "clearance")
    orbits = orbit_panels(fits.fitted_orbits(result), next(clearances, MILLIMETRE))
    return {
        "result": result,
        "tone": _tone(result),
        "answer": answer(result),
        "shortfall": shortfall(result),
        "status": status_text(result),
        "serious": [warning for warning in result.warnings if warning.code not in NOTES],
        "notes": [warning for warning in result.warnings if warning.code in NOTES],
        "drawing": embedded(drawing),
        "callouts": callouts,
        "estimates": list(_estimate_rows(result)),
        "joints": joint_table(result),
        "figures": by_joint(result, result.figures) if result.figures else None,
        "figure_notes": list(figure_notes(result)),
        "frictions": pictures(friction_panels(result), 3.4, 2.4),
        "movements": dict(_movement_rows(result)),
        "allowances": list(_allowance_rows(result)),
        "loosest": loosest_text(result),
        "residual": partial(_residual_text, result),
        "bands": {name: band_text(result, name) for name in result.sensors},
        "signals": plots[: len(fitted)],
        "held_out": plots[len(fitted) :],
        "scripts": scripts() if plots else [],
        "spectra": pictures(fits.spectrum_panels(fitted), 4.4, 2.5),
        "laws": pictures(fits.law_panels(result), 6.5, 3.6),
        "orbits": pictures(orbits, 3.1, 2.9),
        "stages": pictures(_stages(result), 2.7, 1.6),
        "posterior": list(posterior_rows(result)),
        "sampling": sampling_text(result),
        "corner": embedded(corner_figure(result, None, in_si=False)) if result.sampling else None,
    }


def _tone(result: FitResult) -> str:
    """Return the style of the box that opens the page."""
    if result.status == "ok":
        return "ok"
    return "note" if any(estimate.usable for estimate in result.parameters.values()) else "doubtful"


def _stages(result: FitResult) -> list[Panel]:
    return fits.convergence_panels(result, in_si=False) if len(result.history) > 2 else []


@styled
def _still(trace: fits.Trace) -> str:
    figure, (signal, residual) = empty_axes(2, 1, 1.5, 7.2)
    fits.draw_signal(trace, signal, 800)
    fits.draw_residual(trace, residual, 800)
    residual.sharex(signal)
    signal.label_outer()
    figure.legend(loc="outside upper right", ncols=3)
    return embedded(figure)


def _residual_text(result: FitResult, sensor: str, value: float, si_unit: str) -> str:
    return amount(value, sensor_unit(result, sensor, si_unit), 2)


def _estimate_rows(result: FitResult) -> Iterator[EstimateRow]:
    for name, estimate in result.parameters.items():
        unit = parameter_unit(result, name)
        value, interval = estimate_text(estimate, unit)
        row = EstimateRow(name, value.partition(" ")[0], interval, unit.symbol, estimate.usable)
        if name in result.nominal:
            row = row._replace(nominal=significant(result.nominal[name] / unit.size, 5))
        if name in result.bounds:
            row = row._replace(bounds=span(result.bounds[name], unit, 5))
        if name in result.profiles:
            row = row._replace(profile=profile_text(result, name))
        yield row
        if estimate.rebound and estimate.rebound.value != estimate.value:
            texts = estimate_text(estimate.rebound)
            yield EstimateRow("as a rebound ratio", *texts, "", estimate.usable, is_derived=True)


def _movement_rows(result: FitResult) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield each estimate's standard deviations by their causes, where it has any."""
    for name, estimate in result.parameters.items():
        unit = parameter_unit(result, name)
        if any(estimate.movement.values()):
            yield name, {why: amount(abs(by), unit, 1) for why, by in estimate.movement.items()}


def _allowance_rows(result: FitResult) -> Iterator[EstimateRow]:
    for key, allowance in result.uncertain.items():
        unit = display_unit(result.units, key, allowance.unit, max(map(abs, allowance.allowed)))
        value, interval = estimate_text(allowance, unit)
        allowed = span(allowance.allowed, unit)
        yield EstimateRow(key, value.partition(" ")[0], interval, unit.symbol, True, bounds=allowed)
