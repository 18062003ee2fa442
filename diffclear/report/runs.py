"""Plots of simulations and sweeps."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .._errors import InputError, require_type, suggest, wrong_type
from ..mechanism.mechanism import Mechanism
from ..mechanism.outputs import find_output
from ..simulation.run import Run, require_model
from .canvas import BLUE, OrbitPlot, Panel, grid, label, orbit_panels, styled, thinned
from .quantities import typeset_unit

if TYPE_CHECKING:
    from xarray import DataArray, Dataset

_MOST_PANELS = 12
_MOST_LINES = 64
_MOST_IN_A_LEGEND = 8


def require_run(mechanism: object, run: object) -> None:
    """Raise `InputError` unless the arguments of these names have their types."""
    require_model(mechanism)
    require_type(run, Run, "run", "a Run, as diffclear.simulate returns")


def _names(value: object, argument: str) -> list[str]:
    """Return an `argument` that may be one name or several as a list."""
    names = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not all(isinstance(name, str) for name in names):
        raise wrong_type(value, argument, "a name or a list of names")
    return list(map(str, names))


@styled
def run(mechanism: Mechanism, run: Run, keys: Sequence[str] | None = None) -> Figure:
    """Plot a simulation against time, in SI units.

    Args:
        mechanism: The model that was simulated.
        run: What `simulate` returned.
        keys: The sensors or outputs to show. By default, the sensors, the contact forces and the
            journals' orbits.
    """
    require_run(mechanism, run)
    orbits = []
    if keys is None:
        keys = _default_keys(mechanism)
        orbits = list(_orbits(mechanism, run))
    panels = [Panel(key, partial(_draw_run, mechanism, run, key)) for key in _names(keys, "keys")]
    figure = grid(panels + orbit_panels(orbits), 2, 2.6)
    figure.suptitle("Simulated" if run.status.ok else f"FAILED: {run.status.message}", wrap=True)
    return figure


def _default_keys(mechanism: Mechanism) -> list[str]:
    """Choose the sensors or, without any, the joints' positions; and then the contact forces."""
    keys = list(mechanism.sensors)
    if not keys:
        for name, joint in mechanism.joints.items():
            keys += [f"joints.{name}.{motion.kind.position}" for motion in joint.motions()]
    keys += [f"{key}.normal_force" for key in mechanism.interfaces()]
    return keys[:_MOST_PANELS]


def _orbits(mechanism: Mechanism, run: Run) -> Iterator[OrbitPlot]:
    for name, joint in mechanism.joints.items():
        if joint.play() is not None and joint.motions()[0].components:
            path = np.asarray(run[f"joints.{name}.eccentricity"])
            yield OrbitPlot(name, path, float(joint.motions()[0].play or 0.0))


def _draw_run(mechanism: Mechanism, run: Run, key: str, axes: Axes) -> None:
    """Plot a sensor or an output, with a line for each of its components."""
    if key in mechanism.sensors:
        values = run.sensors[key]
        unit = mechanism.sensor_units()[key]
        components = ()
    else:
        catalogue = mechanism.outputs()
        name, index = find_output(key, catalogue)
        values = run[key]
        unit = catalogue[name].unit
        components = catalogue[name].components if index is None else ()
    columns = np.reshape(values, (len(values), -1)).T
    for component, series in zip(components or [""], columns, strict=True):
        axes.plot(*thinned(run.times, series), label=component, color=None if components else BLUE)
    axes.set(xlabel="time (s)", ylabel=typeset_unit(unit))
    if components:
        axes.legend(loc="upper right")


@styled
def sweep(table: "Dataset", names: Sequence[str] | None = None) -> Figure:
    """Plot a sweep in SI units: trajectories against time, and summaries against a swept key.

    A summary gets a line for each value of the other keys. Where keys were drawn at random, it
    gets a panel for each of them, with a dot for each sample.

    Args:
        table: What `sweep` returns, or `xarray.open_dataset` of its file.
        names: The variables to show. By default, the sensors' trajectories and the summaries of
            the contacts.
    """
    from ..sweeps.table import checked_table  # xarray takes half a second to import.

    table = checked_table(table)
    keys = [str(key) for key, values in table.coords.items() if key != "time" and values.ndim]
    if not keys:  # A file may not say which of its variables were swept. The runs are numbered.
        keys = list(map(str, table["ok"].dims))
        numbers = {axis: (axis, np.arange(table.sizes[axis]), {"units": "1"}) for axis in keys}
        table = table.assign_coords(numbers)
    longest = max(keys, key=lambda key: table[key].size)
    drawn = [key for key in keys if table[key].dims == ("sample",)]
    keys = drawn if longest in drawn else [longest]
    panels = []
    is_series = []
    for name in _variables(table, names, max(_MOST_PANELS // len(keys), 2)):
        variable = table[name]
        if "time" in variable.dims:
            panels.append(Panel(name, partial(_draw_trajectories, variable)))
            is_series.append(True)
        else:
            for key in keys:
                panels.append(Panel(name, partial(_draw_summary, variable, key)))
                is_series.append(False)
    figure = grid(panels, 3 if len(keys) % 3 == 0 else 2, 2.4)
    _add_legends(figure, is_series)
    title = f"Simulated: {table['ok'].size} runs"
    if failed := int((~table["ok"]).sum()):
        title += f", of which {failed} FAILED"
    figure.suptitle(title)
    return figure


def _add_legends(figure: Figure, is_series: list[bool]) -> None:
    """Give each kind of panel a legend, since their lines have different meanings."""
    if any(is_series):
        lines = figure.axes[is_series.index(True)].lines
        if 1 < len(lines) <= _MOST_IN_A_LEGEND:
            figure.legend(handles=lines, loc="outside lower center", ncols=2, title="against time")
    if not all(is_series):
        summary = figure.axes[is_series.index(False)]
        if 1 < len(summary.lines) <= _MOST_IN_A_LEGEND:
            summary.legend(fontsize=7)


def _variables(table: "Dataset", names: object, most: int) -> list[str]:
    """Check the `names` that were asked for or, without any, choose the `most` telling."""
    usable = [str(name) for name, variable in table.data_vars.items() if "units" in variable.attrs]
    if names is None:
        wanted = [n for n in usable if not n.startswith("bodies.") and ".force." not in n]
        wanted = [n for n in wanted if not n.endswith(("rms_deviation", "poincare_time"))]
        return sorted(wanted or usable, key=lambda name: name.endswith(".deviation"))[:most]
    names = _names(names, "names")
    for name in names:
        if name not in usable:
            raise InputError(f"the sweep has no variable {name!r}. {suggest(name, usable)}")
    return names


class _Line(NamedTuple):
    values: "DataArray"
    color: tuple[float, float, float, float]
    label: str


def _lines(variable: "DataArray", along: str) -> Iterator[_Line]:
    """Yield some of the variable's slices along an axis, labelled with the other keys' values."""
    others = [axis for axis in variable.dims if axis != along]
    shape = [variable.sizes[axis] for axis in others]
    count = int(np.prod(shape))
    for flat in np.unique(np.linspace(0, count - 1, _MOST_LINES).astype(int)):
        line = variable.isel(dict(zip(others, np.unravel_index(flat, shape), strict=True)))
        fixed = (f"{key} = {float(at):.4g}" for key, at in line.coords.items() if at.ndim == 0)
        color = matplotlib.colormaps["viridis"](float(0.85 * flat / max(count - 1, 1)))
        yield _Line(line, color, ", ".join(fixed))


def _unit_label(variable: "DataArray") -> str:
    return "" if variable.units == "1" else typeset_unit(variable.units)


def _draw_trajectories(variable: "DataArray", axes: Axes) -> None:
    for values, color, name in reversed(list(_lines(variable, "time"))):
        axes.plot(*thinned(values["time"], values), lw=0.6, color=color, label=name)
    axes.set(xlabel="time (s)", ylabel=_unit_label(variable))


def _draw_summary(variable: "DataArray", key: str, axes: Axes) -> None:
    swept = variable[key]
    (along,) = swept.dims
    if "cycle" in variable.dims:
        places = swept.broadcast_like(variable).transpose(*variable.dims)
        axes.plot(places.values.ravel(), variable.values.ravel(), ".", ms=2, color=BLUE)
    else:
        for values, color, name in _lines(variable, str(along)):
            axes.plot(swept, values, ".-" if along == key else ".", ms=4, color=color, label=name)
    axes.set_ylabel(_unit_label(variable))
    axes.set_xlabel(label(key, swept.units))
    axes.locator_params("x", nbins=5)
