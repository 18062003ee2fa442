"""Building the mechanism that a config describes, alone or laid over a model file."""

import dataclasses
import re
from collections.abc import Collection, Mapping, Sequence

from .. import _keys
from .._errors import (
    InputError,
    located,
)
from .._fields import Number, Text
from ..mechanism.inertia import require_possible_inertias
from ..mechanism.mechanism import Mechanism
from ..mechanism.sensors import AbstractSensor
from .config_tables import table_at
from .parts import build
from .robots.overlay import IGNORABLE, with_robot
from .robots.tables import Robot
from .units import conversion

_MOMENT = re.compile(r"bodies\.[^.]+\.inertia(\..*)?")


def read_mechanism(tables: Mapping[str, object], robot: Robot | None) -> Mechanism:
    """Build the mechanism from a config's top-level `tables`, and its model file if it has one."""
    parts = {key: table for key, table in tables.items() if key in Mechanism.specs()}
    if robot is None:
        return _of_tables(parts)
    return _of_robot(robot, parts, _ignored(tables))


def check_inertias(mechanism: Mechanism, fitted: Sequence[str]) -> None:
    """Refuse impossible inertias, except in bodies with a moment among the `fitted` patterns.

    A moment that is fitted on its own may stand for a rotor's too, and the fit judges it.
    """
    given = set(mechanism.bodies)
    moments = [key for key in mechanism.values() if _MOMENT.fullmatch(key)]
    for pattern in fitted:
        given -= {key.split(".")[1] for key in _keys.matching(pattern, moments)}
    require_possible_inertias(mechanism.bodies, mechanism.joints, given)


def _ignored(tables: Mapping[str, object]) -> Collection[str]:
    """Return the features of the model file that the config says to do without."""
    names = tables.get("ignore", [])
    if not isinstance(names, list):
        names = [names]
    with located("ignore"):
        return [Text(IGNORABLE).convert(name) for name in names]


def _of_robot(robot: Robot, tables: Mapping[str, object], ignore: Collection[str]) -> Mechanism:
    """Build the mechanism of a model file with the config's `tables` laid over it.

    An invalid value that came from the model file is blamed on that file, and not on the config.
    """
    merged = with_robot(robot, tables, ignore)
    try:
        return _of_tables(merged)
    except InputError as error:
        group, _, rest = error.key.partition(".")
        name, _, rest = rest.partition(".")
        field, _, _ = rest.partition(".")
        imported = {"bodies": robot.bodies, "joints": robot.joints}.get(group, {}).get(name, {})
        if field in imported and field not in table_at(table_at(tables, group), name):
            error.file = robot.path
            error.problem += " Correct the file, or set this key in the config."
        raise


def _of_tables(tables: Mapping[str, object]) -> Mechanism:
    """Build the mechanism from its tables.

    It takes two passes, since a sensor's bias and noise are in a unit that the mechanism decides.
    """
    numeric = {name for name, spec in AbstractSensor.specs().items() if isinstance(spec, Number)}
    sensors = table_at(tables, "sensors")
    parts: dict[str, object] = {
        name: {key: value for key, value in table.items() if key not in numeric}
        if isinstance(table, dict)
        else table
        for name, table in sensors.items()
    }
    mechanism = build(Mechanism, {**tables, "sensors": parts})
    for name, unit in mechanism.sensor_units().items():
        with located(f"sensors.{name}"):
            sensor = build(AbstractSensor, sensors[name], unit)
            if sensor.calibration is None:
                with located("unit"):
                    conversion(sensor.unit or unit, unit)  # Refuses a unit of another quantity.
        parts[name] = sensor
    return dataclasses.replace(mechanism, sensors=parts)
