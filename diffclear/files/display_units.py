"""The units that a config writes its values in, for showing results in the same ones."""

from collections.abc import Mapping
from contextlib import suppress

from .. import _keys
from .._errors import InputError
from .._units import Unit
from ..mechanism.mechanism import Mechanism
from .document import texts_within
from .scales import is_per_frame
from .sweeps import selection_of
from .units import conversion, split_quantity

_SIGNAL_FIELDS = ("noise", "resolution", "bias")
"""The fields of a sensor that are in the unit of its signal."""

_PURE_NUMBERS = ("%", "ppm", "-")
"""Such units would only obscure a ratio."""


def display_units(tables: Mapping[str, object], mechanism: Mechanism) -> dict[str, Unit]:
    """Return the unit of each key that the config's `tables` write with one.

    The unit of a key's bounds or swept values comes before that of its value in the model. A
    sensor's signal has its `unit`, or else that of its noise, resolution, bias or limits.
    """
    written = dict(texts_within(tables))
    si_units = {key: entry.unit for key, entry in _keys.entries(mechanism)}
    si_units |= _summary_units(tables.get("sweep"), mechanism)
    units: dict[str, Unit] = {}
    for table in ("fit.parameters.", "sweep.parameters.", "sweep.limits.", "fit.uncertain.", ""):
        for path, text in written.items():
            if not path.startswith(table):
                continue
            for key in _owners(path.removeprefix(table), si_units):
                with suppress(InputError):  # It is some other text, such as spacing = "log".
                    _, symbol = split_quantity(text, "")
                    _add(units, key, symbol, si_units[key])
    for name, si_unit in mechanism.sensor_units().items():
        key = f"sensors.{name}"
        sensor = mechanism.sensors[name]
        if sensor.unit and sensor.calibration is None and not is_per_frame(sensor.unit):
            _add(units, key, sensor.unit, si_unit)
        alike = [f"{key}.{field}" for field in _SIGNAL_FIELDS] + [f"{name}.final", f"{name}.peak"]
        for other in alike:
            if other in units:
                units.setdefault(key, units[other])
    return units


def _add(units: dict[str, Unit], key: str, symbol: str, si_unit: str) -> None:
    if symbol and symbol not in _PURE_NUMBERS and key not in units:
        units[key] = Unit(symbol, conversion(symbol, si_unit))


def _summary_units(sweep: object, mechanism: Mechanism) -> dict[str, str]:
    if not (isinstance(sweep, dict) and "limits" in sweep):
        return {}
    scalars = selection_of(sweep, mechanism).scalars(mechanism)
    return {name: summary.unit for name, summary in scalars.items()}


def _owners(path: str, keys: Mapping[str, str]) -> list[str]:
    """Return the keys that a text at `path` gives a value, a bound or a component of.

    There may be several if the path has a `*` for a name, as in `[fit.uncertain]`.
    """
    head, _, last = path.rpartition(".")
    component = {"0": "x", "1": "y", "2": "z"}.get(last, last)
    for candidate in (path, f"{head}.{component}", head, head.rpartition(".")[0]):
        if candidate in keys:
            return [candidate]
    return _keys.matching(head, keys) if "*" in head else []
