"""Writing a copy of a URDF or MJCF file with a fit's values in it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
from lxml import etree

from ..._errors import InputError, located, require_type
from ..._fields import Real
from ...identification.result import FitResult
from ...mechanism.algebra import vector
from ...mechanism.body import Body, tensor_entries
from ...mechanism.joints.axis import AbstractAxisJoint
from ...mechanism.mechanism import Mechanism
from ...mechanism.ties import transmissions
from ..kinds import FITTED_BY, MODEL
from ..parts import build
from ..storage import followed, relative_path, write_text
from .markup import Element, read_xml, tag_of
from .mjcf import compile_mjcf, expand_includes, names_of
from .reading import model_files, read_robot
from .tables import Robot, parent_point
from .urdf import child, named_elements

_FRICTIONS = ("friction_torque", "friction_force")


class _Reflected(NamedTuple):
    """A value at a joint that includes its gears' share, and the keys that were summed for it."""

    value: float
    keys: list[str]


def save_model(
    result: FitResult,
    source: str | PathLike[str],
    path: str | PathLike[str],
    *,
    force: bool = False,
) -> list[str]:
    """Copy a URDF or MJCF file with the fitted values in it.

    The friction, damping and rotor inertia of a gear that drives one joint are reflected through
    its ratio and added to that joint's. Relative paths of meshes are adjusted to the new folder. A
    comment at the top gives the fit's status and lists the values that are not usable or not held.

    Args:
        result: The fit, as `diffclear.fit` returns it.
        source: The model file that the fitted mechanism was loaded from.
        path: The file to write. An earlier fitted copy is replaced.
        force: Whether to replace any other file, even `source` or one that it includes.

    Returns:
        The keys of the fitted values that the format cannot hold.

    Raises:
        InputError: If `source` is not the model that was fitted, or `path` cannot be written.
    """
    require_type(result, FitResult, "result", "a FitResult, as diffclear.fit returns")
    for key, argument in (("source", source), ("path", path)):
        require_type(argument, str | PathLike, key, 'a path, such as "arm.urdf"')
    if not force and followed(Path(path)) in map(followed, model_files(Path(source))):
        raise InputError("would replace the model itself. Choose another name.", file=path)
    text, lost = fitted_model(result, Path(source), Path(path).parent)
    write_text(Path(path), text, MODEL.unless(force))
    return lost


def fitted_model(result: FitResult, source: Path, folder: Path) -> tuple[str, list[str]]:
    """Return the text of a fitted copy for `folder`, and the fitted keys that it cannot hold."""
    doubtful = [key for key, estimate in result.parameters.items() if not estimate.usable]
    unseen = [key for key in doubtful if key.endswith((*_FRICTIONS, ".damping", ".rotor_inertia"))]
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
    lines = [f"{FITTED_BY} Status: {result.status}."]
    for title, keys in (("Not usable", doubtful), ("This format cannot hold", lost)):
        lines += [f"{title}:", *(f"  {key}" for key in keys)] if keys else []
    root.addprevious(etree.Comment(" " + "\n".join(lines).replace("--", "- -") + "\n"))
    body = etree.tostring(root.getroottree(), encoding="unicode", pretty_print=True)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{body}', lost


def _numerals(values: Sequence[Real] | Real) -> str:
    """Write numbers for an attribute, to 15 digits and with spaces between them."""
    return " ".join(f"{value:.15g}" for value in np.ravel(np.asarray(values)))


def _inertial(body: Body) -> tuple[float, list[float], list[float]]:
    """Return a body's mass, its centre of mass and the six entries of its inertia tensor."""
    tensor = np.array([row.entries for row in body.inertia_tensor().rows], dtype=float)
    return float(body.mass), [*map(float, body.centre())], tensor_entries(tensor)


def _changed_bodies(robot: Robot, mechanism: Mechanism) -> list[str]:
    """List the robot's bodies whose inertial values in `mechanism` differ from the file's."""
    changed = []
    for name, table in robot.bodies.items():
        try:
            nominal = _inertial(build(Body, table))
        except InputError:  # The file's values are not valid, so the config has replaced them.
            nominal = None
        if _inertial(mechanism.bodies[name]) != nominal:
            changed.append(name)
    return changed


def _body_keys(name: str) -> list[str]:
    return [f"bodies.{name}.{key}" for key in ("mass", "center_of_mass", "inertia")]


def _reflected_values(mechanism: Mechanism, name: str) -> dict[str, _Reflected]:
    """Return a joint's "friction", "damping" and "rotor_inertia", with those of its gears added.

    A gear's friction is multiplied by its ratio, and the others by the square of it. A gear that is
    coupled to other joints is left out.
    """
    values, reflected = mechanism.values(), {}
    ratios = {name: 1.0} | {
        shaft: abs(float(gear.reduction()))
        for shaft, gear in transmissions(mechanism.joints).items()
        if gear.joint == name and not gear.coupling
    }
    for quantity, fields, power in (
        ("friction", _FRICTIONS, 1),
        ("damping", ["damping"], 2),
        ("rotor_inertia", ["rotor_inertia"], 2),
    ):
        scales = {
            f"joints.{joint}.{field}": ratio**power
            for joint, ratio in ratios.items()
            for field in fields
        }
        if keys := [key for key in scales if key in values]:
            reflected[quantity] = _Reflected(
                sum(float(values[key]) * scales[key] for key in keys), keys
            )
    return reflected


def _has_moved(robot: Robot, mechanism: Mechanism, name: str) -> bool:
    """Tell whether a joint's point on its parent differs from the one in the file."""
    fitted = np.array(vector(mechanism.joints[name].parent_at).entries, dtype=float)
    return not np.array_equal(fitted, parent_point(robot.joints[name]))


def _rebased(name: str, source: Path, folder: Path) -> str:
    """Respell a file's `name` in the model `source` for a copy in `folder`, if it is relative."""
    if re.match(r"[\w+]+:|/|\$", name):
        return name
    return relative_path(followed(source.parent) / name, folder)


def _ensured(parent: Element, tag: str) -> Element:
    """Return the parent's child with this `tag`, after adding it if it is missing."""
    element = child(parent, tag)
    namespace = parent.tag.removesuffix(tag_of(parent))
    return etree.SubElement(parent, namespace + tag) if element is None else element


def _into_urdf(root: Element, robot: Robot, mechanism: Mechanism, folder: Path) -> Iterator[str]:
    """Write the mechanism's values into a URDF tree, and yield the keys that it now holds."""
    links = named_elements(root, "link")
    for name in _changed_bodies(robot, mechanism):
        mass, centre, inertia = _inertial(mechanism.bodies[name])
        inertial = _ensured(links[name], "inertial")
        _ensured(inertial, "origin").attrib.clear()
        _ensured(inertial, "origin").attrib.update({"xyz": _numerals(centre), "rpy": "0 0 0"})
        _ensured(inertial, "mass").set("value", _numerals(mass))
        for entry, value in zip(("xx", "yy", "zz", "xy", "xz", "yz"), inertia, strict=True):
            _ensured(inertial, "inertia").set(f"i{entry}", _numerals(value))
    yield from (key for name in robot.bodies for key in _body_keys(name))
    for name, element in named_elements(root, "joint").items():
        joint = mechanism.joints[name]
        if _has_moved(robot, mechanism, name):
            _ensured(element, "origin").set("xyz", _numerals([*vector(joint.parent_at)]))
        yield f"joints.{name}.parent_at"
        for quantity, (value, keys) in _reflected_values(mechanism, name).items():
            if quantity != "rotor_inertia":
                _ensured(element, "dynamics").set(quantity, _numerals(value))
                yield from keys
        mimic = getattr(joint, "mimic", None)
        if mimic and (tie := child(element, "mimic")) is not None:
            tie.attrib.update(
                {"multiplier": _numerals(mimic.multiplier), "offset": _numerals(mimic.offset)}
            )
            yield f"joints.{name}.mimic"
    for asset in root.iter("{*}mesh", "{*}texture"):
        if name := asset.get("filename"):
            asset.set("filename", _rebased(name, robot.path, folder))


def _into_mjcf(root: Element, robot: Robot, mechanism: Mechanism, folder: Path) -> Iterator[str]:
    """Write the mechanism's values into an MJCF tree, and yield the keys that it now holds.

    Included files become part of the tree.
    """
    expand_includes(root, robot.path)
    model = compile_mjcf(robot.path)
    body_names, joint_names = names_of(model)
    settings = {key: text for block in root.iter("compiler") for key, text in block.attrib.items()}
    compiler = etree.SubElement(root, "compiler")
    for key in ("meshdir", "texturedir"):
        assets = str(settings.get(key, settings.get("assetdir", ".")))
        compiler.set(key, _rebased(assets, robot.path, folder))
    for attached in root.iterfind("asset/model[@file]"):
        attached.set("file", _rebased(str(attached.get("file")), robot.path, folder))

    # Bodies that the compiler generates, as copies or from other models, have no element.
    listed = list(root.iter("body"))
    is_whole = len(listed) == model.nbody - 1
    by_name = {body.get("name"): body for body in listed}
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
        for count, joint in enumerate(element.findall("joint")):
            name = joint_names[model.body_jntadr[index] + count]
            if "axis" in robot.joints[name]:
                yield from _set_joint(joint, mechanism, name, in_degrees=in_degrees)


def _set_inertial(element: Element, body: Body) -> None:
    """Replace the `<inertial>` of an MJCF body by the values of `body`."""
    mass, centre, inertia = _inertial(body)
    inertial = _ensured(element, "inertial")
    inertial.attrib.clear()
    tensor = (
        {"fullinertia": _numerals(inertia)}
        if any(inertia[3:])
        else {"diaginertia": _numerals(inertia[:3])}
    )
    inertial.attrib.update({"pos": _numerals(centre), "mass": _numerals(mass), **tensor})


def _set_joint(
    element: Element, mechanism: Mechanism, name: str, *, in_degrees: bool
) -> Iterator[str]:
    """Write the joint `name` into an MJCF `<joint>`, and yield the keys that it now holds."""
    attributes: Mapping[str, str] = {"friction": "frictionloss", "rotor_inertia": "armature"}
    for quantity, (value, keys) in _reflected_values(mechanism, name).items():
        element.set(attributes.get(quantity, quantity), _numerals(value))
        yield from keys
    joint = mechanism.joints[name]
    stiffness = getattr(joint, "stiffness", None)
    if isinstance(joint, AbstractAxisJoint) and stiffness is not None:
        rest = float(joint.rest())
        rest = np.degrees(rest) if in_degrees and joint.effort == "torque" else rest
        element.attrib.update({"stiffness": _numerals(stiffness), "springref": _numerals(rest)})
        yield from (f"joints.{name}.{key}" for key in ("stiffness", "rest_angle", "rest_position"))
