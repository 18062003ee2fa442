"""A copy of a URDF or MJCF file with a fit's values in it."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
from lxml import etree

from ..._errors import InputError, located, require_type
from ...identification.result import FitResult
from ...mechanism.algebra import vector
from ...mechanism.body import Body, tensor_entries
from ...mechanism.mechanism import Mechanism
from ...mechanism.ties import transmissions
from ..storage import check_writable, followed, write_text
from .markup import Element, read_xml, tag_of
from .mjcf import compile_mjcf, names_of, with_includes
from .reading import read_robot
from .tables import Robot
from .urdf import child, named_elements

_FRICTIONS = ("friction_torque", "friction_force")


class _Level(NamedTuple):
    """A joint's value as a model file counts it, and the keys that went into it."""

    value: float
    keys: list[str]


def save_model(
    result: FitResult, source: str | PathLike[str], path: str | PathLike[str]
) -> list[str]:
    """Copy the URDF or MJCF file `source` to `path`, with the fitted values in it.

    Returns the keys of those that the format cannot hold, which a comment in the copy lists too.
    The friction, damping and rotor of a gear that drives one joint are added to that joint's.
    """
    require_type(result, FitResult, "result", "a FitResult, as diffclear.fit returns")
    for key, given in (("source", source), ("path", path)):
        require_type(given, str | PathLike, key, 'a path, such as "arm.urdf"')
    if followed(Path(path)) == followed(Path(source)):
        raise InputError("would replace the model itself. Choose another name.", file=path)
    check_writable(Path(path))
    text, lost = fitted_model(result, Path(source), Path(path).parent)
    write_text(Path(path), text)
    return lost


def fitted_model(result: FitResult, source: Path, folder: Path) -> tuple[str, list[str]]:
    """The text of a copy for `folder`, and the fitted keys that it does not hold."""
    # A value that the data do not see stayed wherever the search began.
    unseen = [own.parameter or "" for own in result.warnings if own.code == "no_effect"]
    unseen = [key for key in unseen if key.endswith((*_FRICTIONS, ".damping", ".rotor_inertia"))]
    robot, mechanism = read_robot(source), result.mechanism.with_values(dict.fromkeys(unseen))
    with located(file=source):
        root = read_xml(source)
        if lacking := [name for name in robot.bodies if name not in mechanism.bodies]:
            raise InputError(f"is not the model that was fitted, which has no body {lacking[0]!r}.")
        write = _into_urdf if tag_of(root) == "robot" else _into_mjcf
        held = set(write(root, robot, mechanism, folder))
    lost = [
        key
        for key in (*result.parameters, *result.uncertain, *result.learned)
        if key not in unseen and not {key, key.rpartition(".")[0]} & held
    ]
    doubtful = [key for key, estimate in result.parameters.items() if not estimate.usable]
    lines = [f"Fitted by diffclear. Status: {result.status}."]
    for title, keys in (("Not usable", doubtful), ("This format cannot hold", lost)):
        lines += [f"{title}:", *(f"  {key}" for key in keys)] if keys else []
    root.addprevious(etree.Comment(" " + "\n".join(lines).replace("--", "- -") + "\n"))
    body = etree.tostring(root.getroottree(), encoding="unicode", pretty_print=True)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{body}', lost


def _words(values: Iterable[float] | float) -> str:
    return " ".join(f"{value:.15g}" for value in np.ravel(values))  # type: ignore


def _inertial(body: Body) -> tuple[float, list[float], list[float]]:
    tensor = np.array([row.entries for row in body.inertia_tensor().rows], dtype=float)
    return float(body.mass), [*map(float, body.centre())], tensor_entries(tensor)


def _changed_bodies(robot: Robot, mechanism: Mechanism) -> list[str]:
    drawn = {name: _inertial(Body(**table)) for name, table in robot.bodies.items()}  # type: ignore
    return [name for name, own in drawn.items() if _inertial(mechanism.bodies[name]) != own]


def _body_keys(name: str) -> list[str]:
    return [f"bodies.{name}.{key}" for key in ("mass", "center_of_mass", "inertia")]


def _levels(mechanism: Mechanism, name: str) -> dict[str, _Level]:
    """The joint's friction, damping and rotor inertia, with those of its own gears added."""
    values, found = mechanism.values(), {}
    ratios = {name: 1.0} | {
        shaft: abs(float(own.reduction()))
        for shaft, own in transmissions(mechanism.joints).items()
        if own.joint == name and not own.coupling
    }
    for level, fields, power in (
        ("friction", _FRICTIONS, 1),
        ("damping", ["damping"], 2),
        ("rotor_inertia", ["rotor_inertia"], 2),
    ):
        scales = {f"joints.{j}.{field}": n**power for j, n in ratios.items() for field in fields}
        if keys := [key for key in scales if key in values]:
            found[level] = _Level(sum(float(values[key]) * scales[key] for key in keys), keys)
    return found


def _moved(robot: Robot, mechanism: Mechanism, name: str) -> np.ndarray:
    """How far the joint's place on its parent has moved."""
    drawn = vector(robot.joints[name].get("parent_at"))  # type: ignore
    return np.array((vector(mechanism.joints[name].parent_at) - drawn).entries, dtype=float)


def _rebased(name: str, source: Path, folder: Path) -> str:
    """A file's name, as seen from `folder` in place of the source's."""
    if re.match(r"[\w+]+:|/|\$", name):
        return name
    return Path(os.path.relpath(followed(source.parent) / name, followed(folder))).as_posix()


def _ensured(parent: Element, tag: str) -> Element:
    found = child(parent, tag)
    namespace = parent.tag.removesuffix(tag_of(parent))
    return etree.SubElement(parent, namespace + tag) if found is None else found


def _into_urdf(root: Element, robot: Robot, mechanism: Mechanism, folder: Path) -> Iterator[str]:
    """Change the elements, and yield the keys that they now hold."""
    links = named_elements(root, "link")
    for name in _changed_bodies(robot, mechanism):
        (mass, centre, inertia), inertial = (
            _inertial(mechanism.bodies[name]),
            _ensured(links[name], "inertial"),
        )
        _ensured(inertial, "origin").attrib.clear()
        _ensured(inertial, "origin").attrib.update({"xyz": _words(centre), "rpy": "0 0 0"})
        _ensured(inertial, "mass").set("value", _words(mass))
        for entry, value in zip(("xx", "yy", "zz", "xy", "xz", "yz"), inertia, strict=True):
            _ensured(inertial, "inertia").set(f"i{entry}", _words(value))
    yield from (key for name in robot.bodies for key in _body_keys(name))
    for name, element in named_elements(root, "joint").items():
        joint = mechanism.joints[name]
        if _moved(robot, mechanism, name).any():
            _ensured(element, "origin").set("xyz", _words([*vector(joint.parent_at)]))
        yield f"joints.{name}.parent_at"
        for level, (value, keys) in _levels(mechanism, name).items():
            if level != "rotor_inertia":
                _ensured(element, "dynamics").set(level, _words(value))
                yield from keys
        if (mimic := getattr(joint, "mimic", None)) and (
            tie := child(element, "mimic")
        ) is not None:
            tie.attrib.update(
                {"multiplier": _words(mimic.multiplier), "offset": _words(mimic.offset)}
            )
            yield f"joints.{name}.mimic"
    for asset in root.iter("{*}mesh", "{*}texture"):
        if name := asset.get("filename"):
            asset.set("filename", _rebased(name, robot.path, folder))


def _into_mjcf(root: Element, robot: Robot, mechanism: Mechanism, folder: Path) -> Iterator[str]:
    """The same for MJCF, whose included files become part of the copy."""
    with_includes(root, robot.path)
    model = compile_mjcf(robot.path)
    body_names, joint_names = names_of(model)
    settings = {key: text for own in root.iter("compiler") for key, text in own.attrib.items()}
    compiler = etree.SubElement(root, "compiler")
    for key in ("meshdir", "texturedir"):
        assets = str(settings.get(key, settings.get("assetdir", ".")))
        compiler.set(key, _rebased(assets, robot.path, folder))
    for attached in root.iterfind("asset/model[@file]"):
        attached.set("file", _rebased(str(attached.get("file")), robot.path, folder))

    # Bodies that the compiler generates, as copies or from other models, have no element.
    listed = list(root.iter("body"))
    is_whole = len(listed) == model.nbody - 1
    by_name = {own.get("name"): own for own in listed}
    bodies = {
        index: listed[index - 1] if is_whole else by_name[model.body(index).name]
        for index in range(1, model.nbody)
        if is_whole or model.body(index).name in by_name
    }
    changed = _changed_bodies(robot, mechanism)
    is_overruled = settings.get("inertiafromgeom") == "true" or "settotalmass" in settings
    if changed and is_overruled and is_whole:
        compiler.attrib.update({"inertiafromgeom": "auto", "settotalmass": "-1"})
        changed = body_names
    for index, element in bodies.items():
        if is_whole or not is_overruled:
            if body_names[index] in changed:
                _set_inertial(element, mechanism.bodies[body_names[index]])
            yield from _body_keys(body_names[index])
        in_degrees = settings.get("angle") != "radian"
        for count, own in enumerate(element.findall("joint")):
            name = joint_names[model.body_jntadr[index] + count]
            if "axis" in robot.joints[name]:
                yield from _set_joint(own, mechanism, name, in_degrees=in_degrees)


def _set_inertial(element: Element, body: Body) -> None:
    mass, centre, inertia = _inertial(body)
    inertial = _ensured(element, "inertial")
    inertial.attrib.clear()
    tensor = (
        {"fullinertia": _words(inertia)}
        if any(inertia[3:])
        else {"diaginertia": _words(inertia[:3])}
    )
    inertial.attrib.update({"pos": _words(centre), "mass": _words(mass), **tensor})


def _set_joint(
    element: Element, mechanism: Mechanism, name: str, *, in_degrees: bool
) -> Iterator[str]:
    attributes: Mapping[str, str] = {"friction": "frictionloss", "rotor_inertia": "armature"}
    for level, (value, keys) in _levels(mechanism, name).items():
        element.set(attributes.get(level, level), _words(value))
        yield from keys
    joint = mechanism.joints[name]
    if (stiffness := getattr(joint, "stiffness", None)) is not None:
        rest = float(joint.rest())  # type: ignore[attr-defined]
        rest = np.degrees(rest) if in_degrees and joint.effort == "torque" else rest
        element.attrib.update({"stiffness": _words(stiffness), "springref": _words(rest)})
        yield from (f"joints.{name}.{key}" for key in ("stiffness", "rest_angle", "rest_position"))
