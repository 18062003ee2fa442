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
from .description import ENDLESS, Description, Freedom, Inertial, Link, numerals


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
    namespace = parent.tag.removesuffix(tag_of(parent))
    return etree.SubElement(parent, namespace + tag, attributes)


def _ensured(parent: Element, tag: str) -> Element:
    """Return the parent's child with this `tag`, after adding it if it is missing."""
    element = child(parent, tag)
    return _added(parent, tag) if element is None else element


def _set_origin(element: Element, position: np.ndarray, rotation: np.ndarray) -> None:
    # These are SciPy's "xyz" angles, but for its warning at a pitch of a right angle.
    yaw = np.arctan2(rotation[1, 0], rotation[0, 0])
    rest = Rotation.from_euler("z", -yaw).as_matrix() @ rotation
    roll = np.arctan2(-rest[1, 2], rest[1, 1])
    pitch = np.arctan2(-rest[2, 0], rest[0, 0])
    origin = _ensured(element, "origin")
    origin.attrib.clear()
    origin.attrib.update({"xyz": numerals(position), "rpy": numerals([roll, pitch, yaw])})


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
            return  # It stays the file's root link, which needs no joint.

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
        self._write_chain(link, position, rotation)

    def _write_chain(self, link: Link, position: np.ndarray, rotation: np.ndarray) -> None:
        """Write a joint for each hinge and slide of a link, with massless links between them."""
        parent = link.joint.parent
        steps = [step for freedom in link.freedoms for step in self._steps(link, freedom)]
        for count, (freedom, axis) in enumerate(steps, 1):
            end = link.joint.child
            if count < len(steps):
                end = unused_name(f"{freedom.name}_link", {*self._links, *self._pivots})
            element = self._joint(freedom.name, parent, end)
            _set_origin(element, position, rotation)
            self._set_freedom(element, freedom, axis)
            parent = end
            position = np.zeros(3)
            rotation = np.eye(3)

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
        if not is_endless or limits.effort or limits.speed:
            _set_limits(_ensured(element, "limit"), limits, is_endless)

        resistance = self._description.resistances.get(freedom.name)
        if resistance is None:
            return
        if resistance.friction or resistance.damping or child(element, "dynamics") is not None:
            dynamics = _ensured(element, "dynamics")
            dynamics.set("friction", numerals(resistance.friction))
            dynamics.set("damping", numerals(resistance.damping))
        self._set_mimic(element, freedom.name)

    def _set_mimic(self, element: Element, name: str) -> None:
        mimic = self._description.arm.axes[name].mimic
        if mimic is None:
            old = child(element, "mimic")
            if old is not None:
                element.remove(old)
            return
        leader = self._joints.get(mimic.joint)
        tie = _ensured(element, "mimic")
        tie.set("joint", mimic.joint if leader is None else str(leader.get("name")))
        tie.set("multiplier", numerals(mimic.multiplier))
        tie.set("offset", numerals(mimic.offset))


def _set_limits(element: Element, limits: Limits, is_endless: bool) -> None:
    """Fill in a `<limit>`. A rating that the mechanism lacks stays as the file has it."""
    for key, rating in (("effort", limits.effort), ("velocity", limits.speed)):
        if rating is not None:
            element.set(key, numerals(rating))
        elif key not in element.attrib:
            element.set(key, numerals(ENDLESS))
    if not is_endless:
        element.set("lower", numerals(-ENDLESS if limits.lower is None else limits.lower))
        element.set("upper", numerals(ENDLESS if limits.upper is None else limits.upper))


def _check(description: Description, root: Element, path: Path) -> None:
    """Read the copy as any other file, and compare it with the mechanism in a random pose."""
    with any_inertias():
        tables = with_robot(read_urdf(copy.deepcopy(root), path), {}, IGNORABLE)
        loaded = Description(build(Mechanism, tables), {})
    # Only the coordinates that both know by one name can be moved alike.
    ours = random_coordinates(description)
    theirs = random_coordinates(loaded)
    coordinates = dict.fromkeys([*ours, *theirs], 0.0)
    coordinates |= {name: value for name, value in ours.items() if name in theirs}

    def bodies(model: Description) -> dict[str, Inertial]:
        positions = {link.name: link.moved(link.zero(), coordinates) for link in model.tree}
        return model.in_world(positions)

    require_same_bodies(bodies(description), bodies(loaded))
    for name in description.resistances.keys() & loaded.resistances.keys():
        wanted = description.resistances[name]
        found = loaded.resistances[name]
        require_same(
            f"the friction and damping of {name}",
            (wanted.friction, wanted.damping),
            (found.friction, found.damping),
        )
