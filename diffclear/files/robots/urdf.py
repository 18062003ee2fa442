"""Reading URDF. Meshes are never opened."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from ..._errors import suggest
from ...mechanism.body import GROUND
from .markup import Element, attribute, numbers, problem_in, tag_of
from .tables import Robot, Table, body_table, massless, mounting, points, snapped, unused_name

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


def named_elements(root: Element, tag: str) -> dict[str, Element]:
    """The links or the joints, by the names that they have in a config."""
    elements, given, found = root.findall(f"{{*}}{tag}"), {}, {}
    if len(elements) > MOST_LINKS:
        problem = f"is one of {len(elements):,} {tag}s, and the limit is {MOST_LINKS:,}."
        raise problem_in(elements[MOST_LINKS], f"{problem} Simplify the model.")
    for element in elements:
        if (first := given.setdefault(attribute(element, "name"), element)) is not element:
            raise problem_in(element, f"has the same name as line {first.sourceline}. Rename one.")
    for name, element in given.items():
        is_plain = "." not in name and (tag, name) != ("link", GROUND)
        found[name if is_plain else unused_name(name, {*given, *found})] = element
    return found


def child(element: Element | None, tag: str) -> Element | None:
    found = [] if element is None else element.findall(f"{{*}}{tag}")
    if len(found) > 1:
        raise problem_in(found[1], f"repeats line {found[0].sourceline}. Remove one.")
    return found[0] if found else None


def _required(element: Element, tag: str) -> Element:
    if (found := child(element, tag)) is None:
        raise problem_in(element, f"has no <{tag}>. Add one.")
    return found


def read_urdf(root: Element, path: Path) -> Robot:
    robot = Robot(path, gravity=[0.0, 0.0, -9.81])
    links, joints = named_elements(root, "link"), named_elements(root, "joint")
    if not links:
        raise problem_in(root, "has no <link>. Name the file that describes the robot itself.")
    link_names, joint_names = (
        {attribute(e, "name"): n for n, e in own.items()} for own in (links, joints)
    )
    tables = {name: _joint(own, link_names, joint_names) for name, own in joints.items()}
    base = _root_link(links, joints, tables)
    robot.bodies = {name: _body(link) for name, link in links.items()}
    mount = unused_name("base", joints)
    robot.joints[mount] = {"type": "fixed", "child": base}
    if not any(own["type"] in ("free", "planar") for own in tables.values()):
        floating = f'unless joints.{mount}.type is "free"'
        robot.notes.append(f"Assumed: the root link {base} is fixed to the ground, {floating}.")
    robot.joints |= tables
    for given, name in (link_names | joint_names).items():
        if given != name:
            robot.notes.append(f"Renamed: {given} is {name}.")
    _read_ratings(robot, root, joints, joint_names)
    _note_the_rest(robot, root, links, joints)
    return robot


def _pose(element: Element) -> tuple[np.ndarray, Rotation]:
    origin = child(element, "origin")
    turn = Rotation.from_euler("xyz", numbers(origin, "rpy", 0.0, 0.0, 0.0))
    if origin is not None and origin.get("quat_xyzw") is not None:
        if not np.any(quaternion := numbers(origin, "quat_xyzw", count=4)):
            raise problem_in(origin, "quat_xyzw is zero. No turn is 0 0 0 1.")
        turn = Rotation.from_quat(quaternion)
    return numbers(origin, "xyz", 0.0, 0.0, 0.0), turn


def _body(link: Element) -> Table:
    if (inertial := child(link, "inertial")) is None:
        return massless()
    (mass,) = numbers(_required(inertial, "mass"), "value", count=1)
    inertia, (centre, turn) = _required(inertial, "inertia"), _pose(inertial)
    tensor = np.empty((3, 3))
    for i, j in zip(*np.triu_indices(3), strict=True):
        name, default = f"i{'xyz'[i]}{'xyz'[j]}", () if i == j else (0.0,)
        tensor[i, j] = tensor[j, i] = numbers(inertia, name, *default, count=1)[0]
    return body_table(mass, centre, turn.as_matrix() @ tensor @ turn.as_matrix().T)


def _joint(joint: Element, links: Mapping[str, str], joints: Mapping[str, str]) -> Table:
    if (given := attribute(joint, "type").strip().lower()) not in _TYPES:
        raise problem_in(joint, f"the type {given[:40]!r} is not known. {suggest(given, _TYPES)}")
    kind = _TYPES[given]
    table: Table = {"type": kind}
    for end in ("parent", "child"):
        element = _required(joint, end)
        if (name := attribute(element, "link")) not in links:
            raise problem_in(element, f"there is no link {name[:80]!r}. {suggest(name, links)}")
        table[end] = links[name]
    place, turn = _pose(joint)
    table |= points(parent_at=place) | mounting(turn)
    if kind in ("fixed", "free", "spherical"):
        return table
    axis = numbers(child(joint, "axis"), "xyz", 1.0, 0.0, 0.0)
    if not axis.any():
        raise problem_in(_required(joint, "axis"), 'is zero. Give a direction, such as "0 0 1".')
    table["axis"] = snapped(turn.apply(axis / np.linalg.norm(axis)))
    if kind == "planar":
        return table
    friction = "friction_torque" if kind == "revolute" else "friction_force"
    for name, key in (("damping", "damping"), ("friction", friction)):
        if level := float(numbers(child(joint, "dynamics"), name, 0.0)[0]):
            table[key] = level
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
    """The one link that is nobody's child. Raises `InputError` unless the links form a tree."""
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
    """They only suggest a starting config, so one that cannot be read is passed over."""
    places = [
        (n, key, e.find("{*}limit")) for n, e in joints.items() for key in ("effort", "velocity")
    ]
    texts = [(name, key, limit.get(key)) for name, key, limit in places if limit is not None]
    for transmission in root.findall("{*}transmission"):
        driven = [names.get(own.get("name", "")) for own in transmission.findall("{*}joint")]
        if len(driven) == 1 and driven[0]:
            texts.append((driven[0], "ratio", transmission.findtext(".//{*}mechanicalReduction")))
    for name, key, text in texts:
        try:
            rating = float(text or 0)
        except ValueError:
            continue
        if rating and np.isfinite(rating):
            robot.ratings.setdefault(name, {})[key] = rating


def _note_the_rest(
    robot: Robot, root: Element, links: Mapping[str, Element], joints: Mapping[str, Element]
) -> None:
    def having(elements: Mapping[str, Element], *tags: str) -> list[str]:
        return [name for name, own in elements.items() if set(tags) & set(map(tag_of, own))]

    moving = {name: own for name, own in joints.items() if robot.joints[name]["type"] != "fixed"}
    robot.leave_out("visual and collision shapes", having(links, "visual", "collision"))
    robot.leave_out(
        "joint limits", having(moving, "limit"), "Add stops where the motion reaches one."
    )
    compound = {name: own for name, own in moving.items() if "axis" not in robot.joints[name]}
    compound |= {
        name: own for name, own in moving.items() if robot.joints[name]["type"] == "planar"
    }
    what = "dynamics and mimic of joints with several freedoms"
    robot.leave_out(what, having(compound, "dynamics", "mimic"), acts=True)
    extras = {
        key for own in moving.values() for e in own.findall("{*}dynamics") for key in e.attrib
    }
    robot.leave_out("attributes of <dynamics>", sorted(map(str, extras - {"damping", "friction"})))
    others = [
        f"<{tag}>"
        for element in (root, *links.values(), *joints.values())
        for tag in map(tag_of, element)
        if tag and tag not in _READ[tag_of(element)]
    ]
    cure = 'Add a joint of type "gear" for each transmission.' * ("<transmission>" in others)
    robot.leave_out("other elements", others, cure)
