"""A config's `model`: the file that it names, and the config's own tables laid over that."""

import warnings
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ..._errors import InputError, located, suggest
from ..._fields import COMPONENTS
from ...mechanism.joints.base import AbstractJoint
from .markup import problem_in, read_xml, tag_of
from .mjcf import read_mjcf
from .tables import Robot, Table
from .urdf import read_urdf

SUFFIXES = (".urdf", ".xacro", ".xml", ".mjcf", ".sdf")
"""A file with one of these is a model, and not a config."""


_PIN = 0.05
"""A bearing's radius, where none is given, as a share of the robot's longest link."""
_STEEL = {"law": "hertz", "youngs_modulus": 207e9, "poisson_ratio": 0.3, "restitution": 0.9}


def read_robot(path: Path) -> Robot:
    """Raises `InputError`, which names the element, if the file is neither URDF nor MJCF."""
    with located(file=path):
        root = read_xml(path)
        read = {"robot": read_urdf, "mujoco": read_mjcf}.get(tag_of(root))
        if read is None:
            cure = "Convert it to URDF, which begins with <robot>, or MJCF, with <mujoco>."
            raise problem_in(root, f"is not a model that diffclear reads. {cure}")
        return read(root, path)


def with_robot(robot: Robot, tables: Mapping[str, object]) -> Table:
    """The config's `tables` over the robot's. What that makes it assume is added to its notes."""
    for doubt in robot.doubts:
        warnings.warn(f"{robot.path}: {doubt}", stacklevel=1)
    merged: Table = {**tables, "gravity": _merged(robot.gravity, tables.get("gravity", {}))}
    for group, imported, needed in (
        ("bodies", robot.bodies, "mass"),
        ("joints", robot.joints, "type"),
    ):
        given = tables.get(group, {})
        if not isinstance(given, Mapping):
            continue  # Building the mechanism says what is wrong.
        parts: Table = dict(imported)
        for name, table in given.items():
            if name in imported:
                with located(f"{group}.{name}"):
                    parts[name] = _part(robot, name, imported[name], table)
            elif isinstance(table, Mapping) and needed not in table:
                problem = f"{robot.path.name} has no such part, and a new one needs a {needed}."
                raise InputError(f"{problem} {suggest(name, imported)}", f"{group}.{name}")
            else:
                parts[name] = table
        merged[group] = parts
    return merged


def _part(robot: Robot, name: str, imported: Table, given: object) -> object:
    if not isinstance(given, Mapping) or "type" not in imported:
        return _merged(imported, given)
    kind = AbstractJoint.choose_kind(given.get("type", imported["type"]))
    if kind.kind != imported["type"]:
        imported = {
            key: own for key, own in imported.items() if key in kind.specs().keys() - {"initial"}
        }
    table = imported | {key: _merged(imported.get(key), own) for key, own in given.items()}
    table = {key: own for key, own in table.items() if not (own is False and key in imported)}
    if "clearance" in table and kind.kind == "revolute":
        spans = [np.linalg.norm(own.get("parent_at", 0.0)) for own in robot.joints.values()]  # type: ignore
        radius = float(f"{_PIN * (max(spans) or 0.2):.1g}")
        for key, value, text in (
            ("bearing_radius", radius, f"is {1e3 * radius:g} mm"),
            ("contact", _STEEL, "is steel on steel, with a restitution of 0.9"),
        ):
            own = table.get(key, {})
            if isinstance(own, Mapping) and "law" not in own:
                table[key] = _merged(value, own)
                robot.notes.append(f"Assumed: joints.{name}.{key} {text}, unless it is given.")
    return table


def _merged(imported: object, given: object) -> object:
    """Tables are merged key by key, and a vector may be changed by its components."""
    if not isinstance(given, Mapping):
        return given
    if not given and imported is not None:
        return imported
    if isinstance(imported, Mapping):
        return {**imported, **{key: _merged(imported.get(key), own) for key, own in given.items()}}
    return (
        dict(zip(COMPONENTS, imported, strict=False)) | dict(given)
        if isinstance(imported, list)
        else given
    )
