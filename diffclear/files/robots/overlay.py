"""Laying a config's tables over those of the model file that it names."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from ..._errors import InputError, located, suggest
from ..._fields import COMPONENTS
from ...mechanism.joints.base import AbstractJoint
from .tables import Robot, Table, coordinate_of, parent_point

IGNORABLE = ("limits", "servos", "contacts", "tendons", "equalities", "actuators", "passive")
IGNORABLE += ("ball_limits", "fluid", "gravcomp", "flexes", "plugins", "extensions")
"""What a config's `ignore` may name. Only the first two could be kept."""

_BEARING_SHARE = 0.05
"""The default radius of a bearing, as a share of the robot's longest link."""
_STEEL = {"law": "hertz", "youngs_modulus": 207e9, "poisson_ratio": 0.3, "restitution": 0.9}


def with_robot(robot: Robot, tables: Mapping[str, object], ignore: Collection[str] = ()) -> Table:
    """Merge a config's `tables` over the robot's, giving the tables of the whole mechanism.

    What the file has that would change the motion, and cannot be kept, is refused unless the config
    says to `ignore` it. The robot's notes then say so, and give any default that is assumed.
    """
    joints = _tables_in(tables.get("joints"))
    imposed = _imposed(robot.joints, joints)
    # Shapes are known to collide only in the model's own motion, which these replace.
    is_directed = bool(imposed or tables.get("contacts"))
    _refuse_losses(robot, [*ignore, "contacts"] if is_directed else ignore)
    unlimited = robot.joints.keys() if "limits" in ignore else imposed
    imported = {
        "bodies": robot.bodies,
        "joints": {
            name: _unlimited(table, joints.get(name, {})) if name in unlimited else table
            for name, table in robot.joints.items()
        },
        "forces": {} if "servos" in ignore else _servos(robot, tables.get("forces"), imposed),
    }
    merged: Table = {**tables, "gravity": _merged(robot.gravity, tables.get("gravity", {}))}
    for group, parts in imported.items():
        overrides = tables.get(group, {})
        if isinstance(overrides, Mapping):  # Otherwise building the mechanism says what is wrong.
            merged[group] = _merged_group(robot, group, parts, overrides)
    for name, table in _tables_in(merged["joints"]).items():
        if "stops" in robot.joints.get(name, {}):
            merged["joints"][name] = _started_within(robot, name, table, joints.get(name, {}))
    return merged


def _servos(robot: Robot, forces: object, imposed: Collection[str]) -> dict[str, Table]:
    """Return the servos that no motion or PID of the config replaces, and those that it adjusts."""
    tables = _tables_in(forces)
    controlled = [table.get("joint") for table in tables.values() if table.get("type") == "pid"]
    adjusted = [name for name, table in tables.items() if "type" not in table]
    return {
        name: servo
        for name, servo in robot.forces.items()
        if name in adjusted or servo["joint"] not in [*imposed, *controlled]
    }


def _merged_group(robot: Robot, group: str, imported: Table, overrides: Mapping) -> Table:
    """Merge the config's bodies, joints or forces over the `imported` ones."""
    needed = "mass" if group == "bodies" else "type"
    parts = dict(imported)
    for name, table in overrides.items():
        is_partial = isinstance(table, Mapping) and needed not in table
        if name not in parts and is_partial:
            problem = f"{robot.path.name} has no such part, and a new one needs a {needed}."
            raise InputError(f"{problem} {suggest(name, parts)}", f"{group}.{name}")
        if group == "forces" and table is False:
            parts.pop(name, None)
        elif name not in parts or (group == "forces" and not is_partial):
            parts[name] = table
        elif group == "joints":
            with located(f"joints.{name}"):
                parts[name] = _merged_joint(robot, name, parts[name], table)
        else:
            parts[name] = _merged(parts[name], table)
    return parts


def _tables_in(entries: object) -> dict[str, Table]:
    """Return those `entries` that are tables. Building the mechanism refuses any other."""
    items = entries.items() if isinstance(entries, Mapping) else ()
    return {name: dict(table) for name, table in items if isinstance(table, Mapping)}


def _imposed(imported: Mapping[str, Table], overrides: Mapping[str, Mapping]) -> set[str]:
    """Name the joints whose motion the config gives: itself, through a gear, or by a mimic."""
    imposed = set()
    for name, table in overrides.items():
        if any(table.get(key, False) is not False for key in ("motion", "speed")):
            imposed |= {name, str(table.get("joint", name))}
    mimics = {name: table["mimic"]["joint"] for name, table in imported.items() if "mimic" in table}
    return imposed | {name for name, leader in mimics.items() if leader in imposed}


def _refuse_losses(robot: Robot, ignore: Collection[str]) -> None:
    robot.notes += [f"Left out: {what}." for key, what in robot.losses if key != "contacts"]
    losses = [(key, what) for key, what in robot.losses if key not in ignore]
    if losses:
        keys = ", ".join(f'"{key}"' for key in dict.fromkeys([*ignore, *dict(losses)]))
        raise InputError(
            f"has {'; and '.join(what for _, what in losses)}. That changes the motion, and cannot "
            f"be converted. To do without it, give ignore = [{keys}] in the config, or with --set.",
            file=robot.path,
        )


def _unlimited(imported: Table, override: Mapping) -> Table:
    """Return a joint's table without its limits, unless the config's `override` builds on them."""
    return {key: entry for key, entry in imported.items() if key != "stops" or key in override}


def _started_within(robot: Robot, name: str, table: Table, override: Mapping) -> Table:
    """Move a joint's start to its nearer limit, if the file's zero lies outside them."""
    if table["type"] not in ("revolute", "prismatic") or "mimic" in table:
        return table
    coordinate = coordinate_of(table)
    initial = _tables_in(table).get("initial", {})
    stop = _tables_in(table.get("stops")).get(coordinate, {})
    zero = initial.get(coordinate, 0.0)
    lower = stop.get("lower", -np.inf)
    upper = stop.get("upper", np.inf)
    is_given = coordinate in _tables_in(override).get("initial", {})
    if is_given or not all(isinstance(end, float) for end in (lower, upper)):
        return table
    start = min(max(zero, lower), upper)
    if start == zero:
        return table
    robot.notes.append(
        f"Assumed: joints.{name} starts at its limit of {start:g}, unless it is given."
    )
    return table | {"initial": {**initial, coordinate: start}}


def _merged_joint(robot: Robot, name: str, imported: Table, override: object) -> object:
    """Merge the config's `override` over the `imported` table of the joint `name`.

    A joint of another type keeps the keys that still apply. A revolute joint that gains a clearance
    gets a default bearing radius and contact law.
    """
    if not isinstance(override, Mapping):
        return override
    kind = AbstractJoint.choose_kind(override.get("type", imported["type"]))
    if kind.kind != imported["type"]:
        kept = kind.specs().keys() - {"initial", "stops"}
        imported = {key: entry for key, entry in imported.items() if key in kept}
    for coordinate, stop in _tables_in(override.get("stops")).items():
        if coordinate in imported.get("stops", {}):
            kept_stop = _kept(imported["stops"][coordinate], stop)
            imported = imported | {"stops": {coordinate: kept_stop}}
    table = _merged(imported, override)
    if "clearance" in table and kind.kind == "revolute":
        _assume_bearing(robot, name, table)
    return table


def _assume_bearing(robot: Robot, name: str, table: Table) -> None:
    """Fill in the radius and the contact law of a joint with a clearance, and note each."""
    spans = [np.linalg.norm(parent_point(joint)) for joint in robot.joints.values()]
    radius = float(f"{_BEARING_SHARE * (max(spans) or 0.2):.1g}")
    for key, default, text in (
        ("bearing_radius", radius, f"is {1e3 * radius:g} mm"),
        ("contact", _STEEL, "is steel on steel, with a restitution of 0.9"),
    ):
        entry = table.get(key, {})
        # A table that names no law only adjusts the default.
        if isinstance(entry, Mapping) and "law" not in entry:
            table[key] = _merged(default, entry)
            robot.notes.append(f"Assumed: joints.{name}.{key} {text}, unless it is given.")


def _kept(imported: Table, stop: Mapping) -> Table:
    """Return the keys of an `imported` stop for which the config's `stop` gives no alternative."""
    contact = stop.get("contact", {})
    has_law = not isinstance(contact, Mapping) or "law" in contact
    if has_law and stop.keys() & {"lower", "upper", "backlash"}:
        return {}  # It is a whole stop.
    replaced = {"contact"} if has_law else set()
    if "backlash" in stop:
        replaced |= {"lower", "upper"}
    if "lower" in stop or "upper" in stop:
        replaced.add("backlash")
    if "at" in stop:
        replaced.add("couple")
    return {key: entry for key, entry in imported.items() if key not in replaced}


def _merged(imported: Any, override: object) -> Any:
    """Lay `override` over an `imported` value: a table by key, and a vector by component.

    In a table, `false` removes a key that was imported.
    """
    if not isinstance(override, Mapping):
        return override
    if not override and imported is not None:
        return imported
    if isinstance(imported, Mapping):
        table = dict(imported)
        for key, entry in override.items():
            table[key] = _merged(imported.get(key), entry)
        removed = [key for key in imported if table[key] is False]
        return {key: entry for key, entry in table.items() if key not in removed}
    if isinstance(imported, list):
        return dict(zip(COMPONENTS, imported, strict=False)) | dict(override)
    return override
