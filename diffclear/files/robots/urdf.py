"""Reading URDF into a config's bodies and joints. Meshes are never opened."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from ..._errors import suggest
from ...mechanism.body import GROUND
from .limits import add_hard_limits
from .markup import Element, attribute, numbers, problem_in, tag_of
from .tables import (
    Robot,
    Table,
    body_table,
    coordinate_of,
    massless,
    mounting,
    points,
    snapped,
    unused_name,
)

MOST_LINKS = 1000

_TYPES = {
    "revolute": "revolute",
    "continuous": "revolute",
    "prismatic": "prismatic",
    "fixed": "fixed",
    "floating": "free",
    "planar": "planar",
    "spherical": "spherical",
}
_READ = {
    "robot": {"link", "joint", "material"},
    "link": {"inertial", "visual", "collision"},
    "joint": {"origin", "parent", "child", "axis", "dynamics", "mimic", "limit"},
}
"""The children of each element that are read, or that have a note of their own."""
_EXTENSIONS = {
    "stiffness": ("springStiffness", "spring_stiffness", "stiffness"),
    "rest": ("springReference", "spring_reference"),
    "rotor_inertia": ("armature", "rotor_inertia"),
}
"""What Gazebo, SDF, MuJoCo and Isaac call a joint's values, in `<gazebo>` or `<dynamics>`."""
_DYNAMICS = {"damping", "friction", *(name for names in _EXTENSIONS.values() for name in names)}
_WEIGHTLESS = {
    ("turnGravityOff", "true"),
    ("turnGravityOff", "1"),
    ("gravity", "false"),
    ("gravity", "0"),
}
_FOREIGN = {
    "robot": {"linear_bushing_rpy", "linear_spring_damper", "ball_constraint", "tendon_constraint"}
    | {"loop_joint", "constraint"},
    "gazebo": {"joint"},
    "mujoco": {"actuator", "default", "equality", "tendon"},
}
"""The children of each element by which another simulator adds a force or closes a loop."""


def named_elements(root: Element, tag: str) -> dict[str, Element]:
    """Return the `<link>` or the `<joint>` elements, by the names that they have in a config."""
    elements, written, renamed = root.findall(f"{{*}}{tag}"), {}, {}
    if len(elements) > MOST_LINKS:
        problem = f"is one of {len(elements):,} {tag}s, and the limit is {MOST_LINKS:,}."
        raise problem_in(elements[MOST_LINKS], f"{problem} Simplify the model.")
    for element in elements:
        if (first := written.setdefault(attribute(element, "name"), element)) is not element:
            raise problem_in(element, f"has the same name as line {first.sourceline}. Rename one.")
    for name, element in written.items():
        is_plain = "." not in name and (tag, name) != ("link", GROUND)
        renamed[name if is_plain else unused_name(name, {*written, *renamed})] = element
    return renamed


def child(element: Element | None, tag: str) -> Element | None:
    """Return the element's child with this `tag`, or None. As in ROS, the first one counts."""
    return None if element is None else element.find(f"{{*}}{tag}")


def _required(element: Element, tag: str) -> Element:
    if (match := child(element, tag)) is None:
        raise problem_in(element, f"has no <{tag}>. Add one.")
    return match


def read_urdf(root: Element, path: Path) -> Robot:
    """Convert the URDF file at `path`, whose XML is `root`, with its root link fixed to ground."""
    robot = Robot(path, gravity=[0.0, 0.0, -9.81])
    links, joints = named_elements(root, "link"), named_elements(root, "joint")
    if not links:
        raise problem_in(root, "has no <link>. Name the file that describes the robot itself.")
    link_names, joint_names = (
        {attribute(element, "name"): name for name, element in elements.items()}
        for elements in (links, joints)
    )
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
    _read_ratings(robot, root, joints, joint_names)
    _read_extensions(robot, root, joints, joint_names)
    add_hard_limits(robot, dict(_limits(joints)))
    _note_the_rest(robot, root, links, joints)
    return robot


def _pose(element: Element) -> tuple[np.ndarray, Rotation]:
    """Return the position (m) and the rotation in an element's `<origin>`."""
    origin = child(element, "origin")
    rotation = Rotation.from_euler("xyz", numbers(origin, "rpy", 0.0, 0.0, 0.0))
    if origin is not None and origin.get("quat_xyzw") is not None:
        if not np.any(quaternion := numbers(origin, "quat_xyzw", count=4)):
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
    bodies, mended = {}, []
    for name, (mass, centre, tensor) in inertials.items():
        moments, axes = np.linalg.eigh(tensor)
        holder = name
        while holder in welds:
            holder = welds[holder]
        slight = max(0.05 * sizes[name], 1e-4 * max(sizes.values()))
        if moments[0] < 0 and (-moments[0] < slight or holder == base):
            tensor = axes * np.maximum(moments, 0) @ axes.T
            mended += [name] if -moments[0] > 1e-9 * sizes[name] else []
        bodies[name] = body_table(mass, centre, tensor) if mass or tensor.any() else massless()
        if 2 * moments[2] > 1.01 * np.maximum(moments, 0).sum():
            bodies[name]["any_moments"] = True
    robot.leave_out("negative moments of inertia", mended)
    impossible = [name for name, body in bodies.items() if "any_moments" in body]
    robot.keep("inertias that no rigid body can have", impossible)
    return bodies


def _inertial(link: Element) -> tuple[float, np.ndarray, np.ndarray]:
    """Return a link's mass, its centre, and its inertia tensor rotated into the link's axes."""
    if (inertial := child(link, "inertial")) is None:
        return 0.0, np.zeros(3), np.zeros((3, 3))
    (mass,) = numbers(_required(inertial, "mass"), "value", count=1)
    inertia, (centre, rotation) = _required(inertial, "inertia"), _pose(inertial)
    tensor = np.empty((3, 3))
    for i, j in zip(*np.triu_indices(3), strict=True):
        name, default = f"i{'xyz'[i]}{'xyz'[j]}", () if i == j else (0.0,)
        tensor[i, j] = tensor[j, i] = numbers(inertia, name, *default, count=1)[0]
    return mass, centre, rotation.as_matrix() @ tensor @ rotation.as_matrix().T


def _joint(joint: Element, links: Mapping[str, str], joints: Mapping[str, str]) -> Table:
    """Return the table of a joint. `links` and `joints` map the file's names to the config's."""
    if (written := attribute(joint, "type").strip().lower()) not in _TYPES:
        raise problem_in(
            joint, f"the type {written[:40]!r} is not known. {suggest(written, _TYPES)}"
        )
    kind = _TYPES[written]
    table: Table = {"type": kind}
    for end in ("parent", "child"):
        element = _required(joint, end)
        if (name := attribute(element, "link")) not in links:
            raise problem_in(element, f"there is no link {name[:80]!r}. {suggest(name, links)}")
        table[end] = links[name]
    position, rotation = _pose(joint)
    table |= points(parent_at=position) | mounting(rotation)
    if kind in ("fixed", "free", "spherical"):
        return table
    axis = numbers(child(joint, "axis"), "xyz", 1.0, 0.0, 0.0)
    if not axis.any():
        raise problem_in(_required(joint, "axis"), 'is zero. Give a direction, such as "0 0 1".')
    table["axis"] = snapped(rotation.apply(axis / np.linalg.norm(axis)))
    if kind == "planar":
        return table
    friction = "friction_torque" if kind == "revolute" else "friction_force"
    for name, key in (("damping", "damping"), ("friction", friction)):
        if value := float(numbers(child(joint, "dynamics"), name, 0.0)[0]):
            table[key] = value
    if (mimic := child(joint, "mimic")) is not None:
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
        if (first := holders.setdefault(table["child"], name)) != name:
            raise problem_in(joints[name], f"holds {table['child']!r}, as {first!r} does. {loop}")
    rooted: set[object] = set()
    for link in links:
        chain: dict[object, None] = {}
        while link in holders and link not in rooted:
            if link in chain:
                raise problem_in(joints[holders[link]], f"makes {link!r} its own ancestor. {loop}")
            chain[link], link = None, tables[holders[link]]["parent"]
        rooted |= chain.keys()
    first, *others = (name for name in links if name not in holders)
    if others:
        problem = (
            f"is joined to no parent, and nor is {first!r}. Join one to the other, or remove it."
        )
        raise problem_in(links[others[0]], problem)
    return first


def _read_ratings(
    robot: Robot, root: Element, joints: Mapping[str, Element], names: Mapping[str, str]
) -> None:
    """Record the joints' rated efforts, speeds and gear ratios.

    They only suggest a starting config, so one that cannot be read is passed over.
    """
    places = [
        (name, key, joint.find("{*}limit"))
        for name, joint in joints.items()
        for key in ("effort", "velocity")
    ]
    texts = [(name, key, limit.get(key)) for name, key, limit in places if limit is not None]
    for transmission in root.findall("{*}transmission"):
        driven = [names.get(joint.get("name", "")) for joint in transmission.findall("{*}joint")]
        robot.actuated |= set(filter(None, driven))
        if len(driven) == 1 and driven[0]:
            texts.append((driven[0], "ratio", transmission.findtext(".//{*}mechanicalReduction")))
    for name, key, text in texts:
        try:
            rating = float(text or 0)
        except ValueError:
            continue
        if rating and np.isfinite(rating):
            robot.ratings.setdefault(name, {})[key] = rating


def _limits(joints: Mapping[str, Element]) -> Iterator[tuple[str, tuple[float, float]]]:
    """Yield each limited joint's range. Exporters write an empty one for a joint that has none."""
    for name, joint in joints.items():
        limit = child(joint, "limit")
        if (
            attribute(joint, "type").strip().lower() in ("revolute", "prismatic")
            and limit is not None
        ):
            # A limit may be written as infinite.
            lower, upper = (_number(limit, limit.get(side), side) for side in ("lower", "upper"))
            if lower < upper:
                yield name, (lower, upper)


def _number(element: Element, text: str | None, name: str) -> float:
    """Parse the `text` of an element's value `name`, which is zero if it is absent."""
    try:
        return float(text or 0)
    except ValueError:
        raise problem_in(element, f"{name} must be one number, not {text!r:.60}.") from None


def _read_extensions(
    robot: Robot, root: Element, joints: Mapping[str, Element], names: Mapping[str, str]
) -> None:
    """Give the joints the springs and the rotors that other simulators' extensions describe."""
    written = [
        (name, dynamics, str(key), dynamics.get(key))
        for name, joint in joints.items()
        for dynamics in joint.findall("{*}dynamics")[:1]
        for key in dynamics.attrib
    ]
    written += [
        (names[reference], element, tag_of(element), element.text)
        for gazebo in root.findall("{*}gazebo")
        if (reference := gazebo.get("reference", "")) in names
        for element in gazebo.iter()
    ]
    for name, element, key, text in written:
        table = robot.joints[name]
        for field in (field for field, keys in _EXTENSIONS.items() if key in keys):
            if table["type"] in ("revolute", "prismatic") and (
                value := _number(element, text, key)
            ):
                table[f"rest_{coordinate_of(table)}" if field == "rest" else field] = value
    for transmission in root.findall("{*}transmission"):
        # Drake writes these as attributes, and others as text.
        parts = {tag_of(element): element for element in transmission.iter()}
        values = {tag: element.get("value", element.text) for tag, element in parts.items()}
        name = names.get(parts["joint"].get("name", "")) if "joint" in parts else None
        if name and "rotor_inertia" in parts and "axis" in robot.joints[name]:
            inertia = _number(transmission, values["rotor_inertia"], "rotor_inertia")
            ratio = values.get("gear_ratio") or values.get("mechanicalReduction") or "1"
            robot.joints[name]["rotor_inertia"] = (
                inertia * _number(transmission, ratio, "ratio") ** 2
            )


def _is_passive(joint: Element) -> bool:
    """Tell whether a joint has any damping or friction."""
    dynamics = child(joint, "dynamics")
    return any(numbers(dynamics, name, 0.0)[0] for name in ("damping", "friction"))


def _foreign_forces(root: Element) -> Iterator[str]:
    """Name the elements by which other simulators change the motion, and that are not converted."""
    for parent in (root, *root):
        for element in parent:
            tag, text = tag_of(element), (element.text or "").strip().lower()
            is_weightless = (tag, text) in _WEIGHTLESS and tag_of(parent) == "gazebo"
            is_drakes = tag == "joint" and parent is root and "drake" in element.tag
            if tag in _FOREIGN.get(tag_of(parent), ()) or is_weightless or is_drakes:
                yield f"<{tag}> on line {element.sourceline}"


def _note_the_rest(
    robot: Robot, root: Element, links: Mapping[str, Element], joints: Mapping[str, Element]
) -> None:
    """Note each feature of the file that is not converted."""

    def having(elements: Mapping[str, Element], *tags: str) -> list[str]:
        return [name for name, element in elements.items() if set(tags) & set(map(tag_of, element))]

    moving = {
        name: joint for name, joint in joints.items() if robot.joints[name]["type"] != "fixed"
    }
    robot.leave_out("visual and collision shapes", having(links, "visual", "collision"))
    compound = {name: joint for name, joint in moving.items() if "axis" not in robot.joints[name]}
    compound |= {
        name: joint for name, joint in moving.items() if robot.joints[name]["type"] == "planar"
    }
    what = "dynamics and mimic of joints with several freedoms"
    acting = [name for name, joint in compound.items() if _is_passive(joint)]
    robot.lose("passive", what, acting + having(compound, "mimic"))
    robot.lose("extensions", "forces or constraints of other simulators", [*_foreign_forces(root)])
    extras = {
        key
        for joint in moving.values()
        for dynamics in joint.findall("{*}dynamics")
        for key in dynamics.attrib
    }
    robot.leave_out("attributes of <dynamics>", sorted(map(str, extras - _DYNAMICS)))
    others = [
        f"<{tag}>"
        for element in (root, *links.values(), *joints.values())
        for tag in map(tag_of, element)
        if tag and tag not in _READ[tag_of(element)]
    ]
    cure = 'Add a joint of type "gear" for each transmission.' * ("<transmission>" in others)
    robot.leave_out("other elements", others, cure)
