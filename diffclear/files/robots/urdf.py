"""Reading URDF into a config's bodies and joints. Meshes are never opened."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from ..._errors import suggest
from .limits import add_hard_limits
from .markup import Element, attribute, numbers, problem_in
from .tables import (
    Robot,
    Table,
    body_table,
    massless,
    mounting,
    points,
    snapped,
    unused_name,
)
from .urdf_elements import child, named_elements, number_in, required_child
from .urdf_extras import note_the_rest, read_extensions, read_ratings

_TYPES = {
    "revolute": "revolute",
    "continuous": "revolute",
    "prismatic": "prismatic",
    "fixed": "fixed",
    "floating": "free",
    "planar": "planar",
    "spherical": "spherical",
}


def read_urdf(root: Element, path: Path) -> Robot:
    """Convert the URDF file at `path`, whose XML is `root`, with its root link fixed to ground."""
    robot = Robot(path, gravity=[0.0, 0.0, -9.81])
    links = named_elements(root, "link")
    joints = named_elements(root, "joint")
    if not links:
        raise problem_in(root, "has no <link>. Name the file that describes the robot itself.")
    # These lead from the file's names to the config's.
    link_names = {attribute(link, "name"): name for name, link in links.items()}
    joint_names = {attribute(joint, "name"): name for name, joint in joints.items()}

    tables = {name: _joint(joint, link_names, joint_names) for name, joint in joints.items()}
    base = _root_link(links, joints, tables)
    robot.bodies = _bodies(robot, links, tables, base)
    for name, table in tables.items():
        if "mimic" in table and table["mimic"]["joint"] not in tables:
            robot.leave_out("a mimic of a joint that does not exist", [name])
            del table["mimic"]
    mount = unused_name("base", joints)
    robot.joints[mount] = {"type": "fixed", "child": base}
    if not any(table["type"] in ("free", "planar") for table in tables.values()):
        floating = f'unless joints.{mount}.type is "free"'
        robot.notes.append(f"Assumed: the root link {base} is fixed to the ground, {floating}.")
    robot.joints |= tables
    for written, name in (link_names | joint_names).items():
        if written != name:
            robot.notes.append(f"Renamed: {written} is {name}.")
    read_ratings(robot, root, joints, joint_names)
    read_extensions(robot, root, joints, joint_names)
    add_hard_limits(robot, dict(_limits(joints)))
    note_the_rest(robot, root, links, joints)
    return robot


def _pose(element: Element) -> tuple[np.ndarray, Rotation]:
    """Return the position (m) and the rotation in an element's `<origin>`."""
    origin = child(element, "origin")
    rotation = Rotation.from_euler("xyz", numbers(origin, "rpy", 0.0, 0.0, 0.0))
    if origin is not None and origin.get("quat_xyzw") is not None:
        quaternion = numbers(origin, "quat_xyzw", count=4)
        if not quaternion.any():
            raise problem_in(origin, "quat_xyzw is zero. No turn is 0 0 0 1.")
        rotation = Rotation.from_quat(quaternion)
    return numbers(origin, "xyz", 0.0, 0.0, 0.0), rotation


def _bodies(
    robot: Robot, links: Mapping[str, Element], joints: Mapping[str, Table], base: str
) -> dict[str, Table]:
    """Return the links' tables. A negative moment of inertia becomes zero where it is harmless.

    That is if it is slight, beside the link's own inertia or the robot's, or the link never moves.
    """
    inertials = {name: _inertial(link) for name, link in links.items()}
    sizes = {
        name: np.abs(tensor).max() + mass * centre @ centre
        for name, (mass, centre, tensor) in inertials.items()
    }
    welds = {
        joint["child"]: joint["parent"] for joint in joints.values() if joint["type"] == "fixed"
    }
    bodies = {}
    mended = []
    for name, (mass, centre, tensor) in inertials.items():
        moments, axes = np.linalg.eigh(tensor)
        least, _, greatest = moments
        holder = name
        while holder in welds:
            holder = welds[holder]
        slight = max(0.05 * sizes[name], 1e-4 * max(sizes.values()))
        if least < 0 and (-least < slight or holder == base):
            tensor = axes * np.maximum(moments, 0) @ axes.T
            if -least > 1e-9 * sizes[name]:  # Anything less is only rounding.
                mended.append(name)
        bodies[name] = body_table(mass, centre, tensor) if mass or tensor.any() else massless()
        # In a rigid body, no principal moment exceeds the sum of the other two.
        if 2 * greatest > 1.01 * np.maximum(moments, 0).sum():
            bodies[name]["any_moments"] = True
    robot.leave_out("negative moments of inertia", mended)
    impossible = [name for name, body in bodies.items() if "any_moments" in body]
    robot.keep("inertias that no rigid body can have", impossible)
    return bodies


def _inertial(link: Element) -> tuple[float, np.ndarray, np.ndarray]:
    """Return a link's mass, its centre, and its inertia tensor rotated into the link's axes."""
    inertial = child(link, "inertial")
    if inertial is None:
        return 0.0, np.zeros(3), np.zeros((3, 3))
    (mass,) = numbers(required_child(inertial, "mass"), "value", count=1)
    inertia = required_child(inertial, "inertia")
    centre, rotation = _pose(inertial)
    tensor = np.empty((3, 3))
    for i, j in zip(*np.triu_indices(3), strict=True):
        name = f"i{'xyz'[i]}{'xyz'[j]}"
        default = () if i == j else (0.0,)  # Only the products of inertia may be left out.
        tensor[i, j] = tensor[j, i] = numbers(inertia, name, *default, count=1)[0]
    return mass, centre, rotation.as_matrix() @ tensor @ rotation.as_matrix().T


def _joint(joint: Element, links: Mapping[str, str], joints: Mapping[str, str]) -> Table:
    """Return the table of a joint. `links` and `joints` map the file's names to the config's."""
    written = _written_type(joint)
    if written not in _TYPES:
        problem = f"the type {written[:40]!r} is not known."
        raise problem_in(joint, f"{problem} {suggest(written, _TYPES)}")
    kind = _TYPES[written]
    table: Table = {"type": kind}
    for end in ("parent", "child"):
        element = required_child(joint, end)
        name = attribute(element, "link")
        if name not in links:
            raise problem_in(element, f"there is no link {name[:80]!r}. {suggest(name, links)}")
        table[end] = links[name]
    position, rotation = _pose(joint)
    table |= points(parent_at=position) | mounting(rotation)
    if kind in ("fixed", "free", "spherical"):
        return table
    axis = numbers(child(joint, "axis"), "xyz", 1.0, 0.0, 0.0)
    if not axis.any():
        raise problem_in(
            required_child(joint, "axis"), 'is zero. Give a direction, such as "0 0 1".'
        )
    table["axis"] = snapped(rotation.apply(axis / np.linalg.norm(axis)))
    if kind == "planar":
        return table
    friction = "friction_torque" if kind == "revolute" else "friction_force"
    for name, key in (("damping", "damping"), ("friction", friction)):
        if value := float(numbers(child(joint, "dynamics"), name, 0.0)[0]):
            table[key] = value
    mimic = child(joint, "mimic")
    if mimic is not None:
        leader = attribute(mimic, "joint")
        table["mimic"] = {
            "joint": joints.get(leader, leader),
            "multiplier": float(numbers(mimic, "multiplier", 1.0)[0]),
            "offset": float(numbers(mimic, "offset", 0.0)[0]),
        }
    return table


def _root_link(
    links: Mapping[str, Element], joints: Mapping[str, Element], tables: Mapping[str, Table]
) -> str:
    """Return the one link that is no joint's child, after checking that the links form a tree."""
    holders: dict[object, str] = {}
    loop = "URDF cannot close a loop: remove a joint here, and add it in the config."
    for name, table in tables.items():
        first = holders.setdefault(table["child"], name)
        if first != name:
            raise problem_in(joints[name], f"holds {table['child']!r}, as {first!r} does. {loop}")
    rooted: set[object] = set()
    for link in links:
        chain: set[object] = set()
        while link in holders and link not in rooted:
            if link in chain:
                raise problem_in(joints[holders[link]], f"makes {link!r} its own ancestor. {loop}")
            chain.add(link)
            link = tables[holders[link]]["parent"]
        rooted |= chain
    first, *others = (name for name in links if name not in holders)
    if others:
        problem = (
            f"is joined to no parent, and nor is {first!r}. Join one to the other, or remove it."
        )
        raise problem_in(links[others[0]], problem)
    return first


def _limits(joints: Mapping[str, Element]) -> Iterator[tuple[str, tuple[float, float]]]:
    """Yield each limited joint's range. Exporters write an empty one for a joint that has none."""
    for name, joint in joints.items():
        limit = child(joint, "limit")
        if limit is None or _written_type(joint) not in ("revolute", "prismatic"):
            continue
        lower = number_in(limit, limit.get("lower"), "lower")
        upper = number_in(limit, limit.get("upper"), "upper")
        if lower < upper:
            yield name, (lower, upper)


def _written_type(joint: Element) -> str:
    return attribute(joint, "type").strip().lower()
