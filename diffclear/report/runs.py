"""Plots of simulations and sweeps."""

from collections.abc import Iterable, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from .._errors import InputError, require_type, suggest, wrong_type
from ..mechanism.mechanism import Mechanism
from ..mechanism.outputs import find_output
from ..simulation.run import Run, require_model
from .canvas import FAINT, draw_orbit, label, panels, styled, thinned

_MOST_PANELS, _MOST_LINES = 12, 64


def require_run(mechanism: object, run: object) -> None:
    """Raise `InputError` unless the arguments of these names have their types."""
    require_model(mechanism)
    require_type(run, Run, "run", "a Run, as diffclear.simulate returns")


def _names(given: object, key: str) -> list[str]:
    """One name or several, as a list."""
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not all(isinstance(name, str) for name in names):
        raise wrong_type(given, key, "a name or a list of names")
    return list(map(str, names))


@styled
def run(mechanism: Mechanism, run: Run, keys: Sequence[str] | None = None) -> Figure:
    """The sensors or outputs `keys`; by default the sensors, contact forces and journal orbits."""
    require_run(mechanism, run)
    catalogue, units, loose = mechanism.outputs(), mechanism.sensor_units(), {}
    if keys is None:
        moving = [
            f"joints.{n}.{m.kind.position}"
            for n, j in mechanism.joints.items()
            for m in j.motions()
        ]
        keys = [*(units or moving), *(f"{key}.normal_force" for key in mechanism.interfaces())]
        keys = keys[:_MOST_PANELS]
        for name, joint in mechanism.joints.items():
            if joint.play() is not None and joint.motions()[0].components:
                loose[name] = run[f"joints.{name}.eccentricity"], joint.motions()[0].play
    keys = _names(keys, "keys")
    figure, axes = panels(len(keys) + len(loose), 2, 2.6)
    for own, key in zip(axes, keys, strict=False):
        if key in units:
            values, unit, parts = run.sensors[key], units[key], ()
        else:
            name, index = find_output(key, catalogue)
            values, (unit, parts) = run[key], catalogue[name]
            parts = parts if index is None else ()
        for part, series in zip(
            parts or [""], np.reshape(values, (len(values), -1)).T, strict=True
        ):
            own.plot(*thinned(run.times, series), label=part, color=None if parts else FAINT)
        own.set(title=key, xlabel="time (s)", ylabel=unit)
        if parts:
            own.legend(loc="upper right")
    for own, (name, orbit) in zip(axes[len(keys) :], loose.items(), strict=True):
        draw_orbit(own, name, *orbit)
    figure.suptitle("Simulated" if run.status.ok else f"FAILED: {run.status.message}", wrap=True)
    return figure


@styled
def sweep(table: Any, names: Sequence[str] | None = None) -> Figure:
    """Variables of a sweep: summaries against a swept key, and trajectories against time.

    Summaries get a line for each value of the other keys, or a dot for each random sample. By
    default it shows the sensors' trajectories and the summaries of the contacts.
    """
    import xarray  # It takes half a second.

    from ..sweeps.netcdf import restored

    accepted = "the Dataset that diffclear.sweep returns, or xarray.open_dataset of its file"
    require_type(table, xarray.Dataset, "table", accepted)
    if "ok" not in table:
        raise InputError(f"lacks the variable 'ok'. Give {accepted}.", "table")
    table = restored(table)
    usable = [name for name, own in table.data_vars.items() if "units" in own.attrs]
    if names is None:
        wanted = [n for n in usable if not n.startswith("bodies.") and ".force." not in n]
        wanted = [n for n in wanted if not n.endswith(("rms_deviation", "poincare_time"))]
        names = sorted(wanted or usable, key=lambda n: n.endswith(".deviation"))[:_MOST_PANELS]
    names = _names(names, "names")
    for name in set(names) - set(usable):
        raise InputError(f"the sweep has no variable {name!r}. {suggest(name, usable)}")
    keys = [key for key in table.coords if key != "time"]
    if not keys:  # A file may not say which of its variables were swept. The runs are numbered.
        keys = list(table["ok"].dims)
        numbers = {axis: (axis, np.arange(table.sizes[axis]), {"units": "1"}) for axis in keys}
        table = table.assign_coords(numbers)
    key = max(keys, key=lambda own: table[own].size)
    figure, axes = panels(len(names), 2, 2.4)
    for own, name in zip(axes, names, strict=True):
        variable = table[name]
        (_trajectories if "time" in variable.dims else _summary)(own, variable, key)
        own.set(title=name, ylabel="" if variable.units == "1" else variable.units)
    for is_series in (True, False):  # The two kinds of panel have lines of different meanings.
        alike = [
            a for a, n in zip(axes, names, strict=True) if ("time" in table[n].dims) == is_series
        ]
        if alike and 1 < len(alike[0].lines) <= 8:
            if is_series:
                figure.legend(
                    handles=alike[0].lines,
                    loc="outside lower center",
                    ncols=2,
                    title="against time",
                )
            else:
                alike[0].legend(fontsize=7)
    failed = int((~table["ok"]).sum())
    figure.suptitle(
        f"Simulated: {table['ok'].size} runs{f', of which {failed} FAILED' * (failed > 0)}"
    )
    return figure


def _lines(variable: Any, along: str) -> list[tuple[Any, dict[str, Any]]]:
    """Some of the variable's slices along an axis, each with its colour and its label."""
    others = [axis for axis in variable.dims if axis != along]
    shape = [variable.sizes[axis] for axis in others]
    count, lines = int(np.prod(shape)), []
    for flat in np.unique(np.linspace(0, count - 1, _MOST_LINES).astype(int)):
        own = variable.isel(dict(zip(others, np.unravel_index(flat, shape), strict=True)))
        fixed = (f"{key} = {float(at):.4g}" for key, at in own.coords.items() if at.ndim == 0)
        color = matplotlib.colormaps["viridis"](0.85 * flat / max(count - 1, 1))
        lines.append((own, {"color": color, "label": ", ".join(fixed)}))
    return lines


def _trajectories(axes: Any, variable: Any, key: str) -> None:
    for own, style in reversed(_lines(variable, "time")):
        axes.plot(*thinned(own["time"], own), lw=0.6, **style)
    axes.set_xlabel("time (s)")


def _summary(axes: Any, variable: Any, key: str) -> None:
    (along,), values = variable[key].dims, variable[key]
    if "cycle" in variable.dims:
        places = values.broadcast_like(variable).transpose(*variable.dims)
        axes.plot(places.values.ravel(), variable.values.ravel(), ".", ms=2, color=FAINT)
    else:
        for own, style in _lines(variable, along):
            axes.plot(values, own, ".-" if along == key else ".", ms=4, **style)
    axes.set_xlabel(label(key, values.units))
    axes.locator_params("x", nbins=5)
