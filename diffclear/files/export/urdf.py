"""Writing a mechanism as URDF, into a copy of its own file if it began as one."""

import copy
import re
from pathlib import Path

import numpy as np
from lxml import etree
from scipy.spatial.transform import Rotation

from ...mechanism.body import GROUND, tensor_entries
from ...mechanism.joints.free import Free
from ...mechanism.mechanism import Mechanism, any_inertias
from ...robotics.limits import Limits
from ...storage.writing import followed, relative_path
from ..parts import build
from ..robots.markup import Element, read_xml, tag_of
from ..robots.overlay import IGNORABLE, with_robot
from ..robots.tables import unused_name
from ..robots.urdf import read_urdf
from ..robots.urdf_elements import child, named_elements
from .checking import random_coordinates, require_same, require_same_bodies
from .description import Description, Freedom, Inertial, Link, numerals

_ENDLESS = 1e9
"""URDF needs a number for every limit, and this stands for none."""


def urdf(description: Description, source: Path | None, path: Path) -> tuple[Element, set[str]]:
    """Return the XML for a file at `path`, and the keys that it holds.

    The `source` is the mechanism's own URDF file, if it has one.
    """
    root = etree.Element("robot", name=path.stem) if source is None else read_xml(source)
    writer = _Writer(description, root)
    for link in description.tree:
        writer.write(link)
    if source is not None:
        for asset in root.iter("{*}mesh", "{*}texture"):
            if name := asset.get("filename"):
                asset.set("filename", rebased(name, source.parent, path.parent))
    _check(description, root, path)
    return root, description.held()


def rebased(name: str, old: Path, new: Path) -> str:
    """Respell a file's `name` in the `old` folder for a model in the `new`, if it is relative."""
    return name if re.match(r"[\w+]+:|/|\$", name) else relative_path(followed(old) / name, new)


def _added(parent: Element, tag: str, **attributes: str) -> Element:
    return etree.SubElement(parent, parent.tag.removesuffix(tag_of(parent)) + tag, attributes)


def _ensured(parent: Element, tag: str) -> Element:
    """Return the parent's child with this `tag`, after adding it if it is missing."""
    element = child(parent, tag)
    return _added(parent, tag) if element is None else element


def _set_origin(element: Element, position: np.ndarray, rotation: np.ndarray) -> None:
    # These are SciPy's "xyz" angles, but for its warning at a pitch of a right angle.
    yaw = np.arctan2(rotation[1, 0], rotation[0, 0])
    rest = Rotation.from_euler("z", -yaw).as_matrix() @ rotation
    angles = np.arctan2(-rest[1, 2], rest[1, 1]), np.arctan2(-rest[2, 0], rest[0, 0]), yaw
    origin = _ensured(element, "origin")
    origin.attrib.clear()
    origin.attrib.update({"xyz": numerals(position), "rpy": numerals(angles)})


class _Writer:
    """Writes links into a `<robot>`. A link's frame there has its origin at the link's joint."""

    def __init__(self, description: Description, root: Element) -> None:
        self._description = description
        self._root = root
        self._links = named_elements(root, "link")
        self._joints = named_elements(root, "joint")
        self._own_links = set(self._links)
        self._pivots = {link.joint.child: link.pivot for link in description.tree}
        self._pivots[GROUND] = np.zeros(3)
        self._world = unused_name("world", {*self._links, *description.bodies})

    def _link(self, name: str) -> Element:
        name = self._world if name == GROUND else name
        if name not in self._links:
            self._links[name] = _added(self._root, "link", name=name)
        return self._links[name]

    def write(self, link: Link) -> None:
        joint = link.joint
        self._set_inertial(joint.child, self._description.bodies[joint.child], link.pivot)
        origin, rotation = link.pose(link.zero())
        position = origin + rotation @ link.pivot - self._pivots[joint.parent]
        is_in_place = not (link.freedoms or position.any()) and np.array_equal(rotation, np.eye(3))
        is_root = joint.parent == GROUND and joint.child in self._own_links
        is_alone = sum(other.joint.parent == GROUND for other in self._description.tree) == 1
        if is_root and is_in_place and is_alone:
            return

        own = self._joints.get(link.name)
        is_compound = len(link.freedoms) > 1 or "ball" in (each.kind for each in link.freedoms)
        if own is not None and is_compound and own.get("type") in ("planar", "spherical"):
            _set_origin(own, position, rotation)
            return
        if isinstance(joint, Free) or not link.freedoms:
            element = self._joint(link.name, joint.parent, joint.child)
            element.set("type", "floating" if link.freedoms else "fixed")
            _set_origin(element, position, rotation)
            return
        if own is not None and is_compound and link.freedoms[-1].name != link.name:
            self._root.remove(self._joints.pop(link.name))
        parent = joint.parent
        steps = [step for freedom in link.freedoms for step in self._steps(link, freedom)]
        for count, (freedom, axis) in enumerate(steps, 1):
            end = joint.child
            if count < len(steps):
                end = unused_name(f"{freedom.name}_link", {*self._links, *self._pivots})
            element = self._joint(freedom.name, parent, end)
            _set_origin(element, position, rotation)
            self._set_freedom(element, freedom, axis)
            parent, position, rotation = end, np.zeros(3), np.eye(3)

    def _steps(self, link: Link, freedom: Freedom) -> list[tuple[Freedom, np.ndarray]]:
        """Return a freedom with its axis, or for a ball three hinges."""
        if freedom.kind != "ball":
            return [(freedom, link.axis(freedom, link.zero()))]
        names = (self._description.new_name(f"{link.name}_{axis}") for axis in "xyz")
        hinges = (Freedom(name, "hinge", 0, 0.0, Limits()) for name in names)
        return list(zip(hinges, np.eye(3), strict=True))

    def _joint(self, name: str, parent: str, end: str) -> Element:
        ends = {"parent": self._link(parent), "child": self._link(end)}
        if name not in self._joints:
            self._joints[name] = _added(self._root, "joint", name=name)
        for tag, link in ends.items():
            _ensured(self._joints[name], tag).set("link", str(link.get("name")))
        return self._joints[name]

    def _set_inertial(self, name: str, body: Inertial, pivot: np.ndarray) -> None:
        element = self._link(name)
        if not body.mass and child(element, "inertial") is None:
            return
        inertial = _ensured(element, "inertial")
        _set_origin(inertial, body.centre - pivot, np.eye(3))
        _ensured(inertial, "mass").set("value", numerals(body.mass))
        names = ("ixx", "iyy", "izz", "ixy", "ixz", "iyz")
        entries = map(numerals, tensor_entries(body.tensor))
        _ensured(inertial, "inertia").attrib.update(dict(zip(names, entries, strict=True)))

    def _set_freedom(self, element: Element, freedom: Freedom, axis: np.ndarray) -> None:
        limits = freedom.limits
        is_endless = freedom.kind == "hinge" and limits.lower is None and limits.upper is None
        kind = {"hinge": "revolute", "slide": "prismatic"}[freedom.kind]
        element.set("type", "continuous" if is_endless else kind)
        _ensured(element, "axis").set("xyz", numerals(axis))
        values = {"effort": limits.effort, "velocity": limits.speed}
        values |= {} if is_endless else {"lower": limits.lower, "upper": limits.upper}
        if not is_endless or any(values.values()):
            limit = _ensured(element, "limit")
            for key, value in values.items():
                if value is not None or key not in limit.attrib or key in ("lower", "upper"):
                    endless = -_ENDLESS if key == "lower" else _ENDLESS
                    limit.set(key, numerals(endless if value is None else value))
        if (resistance := self._description.resistances.get(freedom.name)) is None:
            return
        if resistance.friction or resistance.damping or child(element, "dynamics") is not None:
            dynamics = _ensured(element, "dynamics")
            dynamics.set("friction", numerals(resistance.friction))
            dynamics.set("damping", numerals(resistance.damping))
        if (mimic := self._description.arm.axes[freedom.name].mimic) is not None:
            leader = self._joints.get(mimic.joint)
            tie = _ensured(element, "mimic")
            tie.set("joint", mimic.joint if leader is None else str(leader.get("name")))
            tie.set("multiplier", numerals(mimic.multiplier))
            tie.set("offset", numerals(mimic.offset))
        elif (tie := child(element, "mimic")) is not None:
            element.remove(tie)


def _check(description: Description, root: Element, path: Path) -> None:
    """Read the copy as any other file, and compare it with the mechanism in a random pose."""
    with any_inertias():
        tables = with_robot(read_urdf(copy.deepcopy(root), path), {}, IGNORABLE)
        loaded = Description(build(Mechanism, tables), {})
    coordinates = dict.fromkeys(random_coordinates(loaded), 0.0)
    shared = {k: v for k, v in random_coordinates(description).items() if k in coordinates}
    coordinates |= dict.fromkeys(random_coordinates(description), 0.0) | shared

    def bodies(model: Description) -> dict[str, Inertial]:
        return model.in_world({n.name: n.moved(n.zero(), coordinates) for n in model.tree})

    require_same_bodies(bodies(description), bodies(loaded))
    for name in description.resistances.keys() & loaded.resistances.keys():
        pair = description.resistances[name][:2], loaded.resistances[name][:2]
        require_same(f"the friction and damping of {name}", *pair)
