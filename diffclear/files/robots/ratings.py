"""The joints' limits, from a model file and a config's `[limits]` table."""

from collections.abc import Mapping

from ..._errors import InputError, located, refuse_unknown, suggest
from ...mechanism.mechanism import Mechanism
from ...robotics.arm import Arm
from ...robotics.limits import Limits, limit_units
from ..units import to_si
from .tables import Robot, coordinate_of


def joint_limits(
    mechanism: Mechanism, robot: Robot | None, tables: Mapping[str, object]
) -> dict[str, Limits]:
    """Return the limits of each hinge and slide that has any.

    They are those of its stops or of its model file, and over them those of the `tables`.
    """
    axes = Arm(mechanism).axes if robot is not None or tables else {}
    for name in tables:
        if name not in axes:
            raise InputError(f"is no hinge or slide. {suggest(name, axes)}", name)
    limits = {}
    for name, joint in axes.items():
        values = _of_file(robot, name) if robot is not None else {}
        stop = joint.stops.get(joint.motions()[-1].names()[0])
        if stop is not None and stop.backlash is None:
            values |= stop.limits()
        with located(name):
            table = tables.get(name, {})
            if not isinstance(table, Mapping):
                raise InputError(
                    f'expected a table such as {{ speed = "1 rad/s" }}, not {table!r}.'
                )
            units = limit_units(joint.effort)
            refuse_unknown(table, units)
            for key, value in table.items():
                with located(key):
                    values[key] = to_si(value, units[key])
            if values:
                limits[name] = Limits(**values)
    return limits


def _of_file(robot: Robot, name: str) -> dict:
    table = robot.joints.get(name, {})
    stop = table.get("stops", {}).get(coordinate_of(table), {}) if table else {}
    ratings = robot.ratings.get(name, {})
    values = {side: stop[side] for side in ("lower", "upper") if side in stop}
    fields = {"velocity": "speed", "effort": "effort"}
    return values | {field: abs(ratings[key]) for key, field in fields.items() if key in ratings}
