"""What URDF holds besides its links and joints: ratings, and other simulators' extensions."""

from collections.abc import Iterator, Mapping

import numpy as np

from .markup import Element, numbers, tag_of
from .tables import Robot, Table, coordinate_of
from .urdf_elements import child, number_in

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


def read_ratings(
    robot: Robot, root: Element, joints: Mapping[str, Element], names: Mapping[str, str]
) -> None:
    """Record the joints' rated efforts, speeds and gear ratios."""
    for name, joint in joints.items():
        limit = child(joint, "limit")
        if limit is not None:
            _rate(robot, name, "effort", limit.get("effort"))
            _rate(robot, name, "velocity", limit.get("velocity"))
    for transmission in root.findall("{*}transmission"):
        driven = [names.get(joint.get("name", "")) for joint in transmission.findall("{*}joint")]
        robot.actuated |= set(filter(None, driven))
        if len(driven) == 1 and driven[0]:
            _rate(robot, driven[0], "ratio", transmission.findtext(".//{*}mechanicalReduction"))


def _rate(robot: Robot, joint: str, key: str, text: str | None) -> None:
    """Record a rating. One that is zero or cannot be read is passed over."""
    try:
        rating = float(text or 0)
    except ValueError:
        return
    if rating and np.isfinite(rating):
        robot.ratings.setdefault(joint, {})[key] = rating


def read_extensions(
    robot: Robot, root: Element, joints: Mapping[str, Element], names: Mapping[str, str]
) -> None:
    """Give the joints the springs and the rotors that other simulators' extensions describe."""
    for name, joint in joints.items():
        dynamics = child(joint, "dynamics")
        if dynamics is not None:
            for key in dynamics.attrib:
                _extend(robot.joints[name], dynamics, str(key), dynamics.get(key))
    for gazebo in root.findall("{*}gazebo"):
        name = names.get(gazebo.get("reference", ""))
        if name is not None:
            for element in gazebo.iter():
                _extend(robot.joints[name], element, tag_of(element), element.text)
    for transmission in root.findall("{*}transmission"):
        _read_rotor(robot, transmission, names)


def _extend(joint: Table, element: Element, key: str, text: str | None) -> None:
    """Set the field of a hinge or a slide that another simulator calls `key`, if there is one."""
    field = next((field for field, keys in _EXTENSIONS.items() if key in keys), None)
    if field is None or joint["type"] not in ("revolute", "prismatic"):
        return
    if field == "rest":
        field = f"rest_{coordinate_of(joint)}"
    if value := number_in(element, text, key):
        joint[field] = value


def _read_rotor(robot: Robot, transmission: Element, names: Mapping[str, str]) -> None:
    """Give a joint the inertia of its transmission's rotor, as it is felt through the gear."""
    parts = {tag_of(element): element for element in transmission.iter()}
    name = names.get(parts["joint"].get("name", "")) if "joint" in parts else None
    if not (name and "rotor_inertia" in parts and "axis" in robot.joints[name]):
        return
    # Drake writes these as attributes, and others as text.
    values = {tag: element.get("value", element.text) for tag, element in parts.items()}
    inertia = number_in(transmission, values["rotor_inertia"], "rotor_inertia")
    written_ratio = values.get("gear_ratio") or values.get("mechanicalReduction") or "1"
    ratio = number_in(transmission, written_ratio, "ratio")
    robot.joints[name]["rotor_inertia"] = inertia * ratio**2


def note_the_rest(
    robot: Robot, root: Element, links: Mapping[str, Element], joints: Mapping[str, Element]
) -> None:
    """Note each feature of the file that is not converted."""
    robot.leave_out("visual and collision shapes", _having(links, "visual", "collision"))

    compound = {}
    for kinds in (("free", "spherical"), ("planar",)):
        compound |= {name: joints[name] for name in joints if robot.joints[name]["type"] in kinds}
    acting = [name for name, joint in compound.items() if _is_passive(joint)]
    what = "dynamics and mimic of joints with several freedoms"
    robot.lose("passive", what, acting + _having(compound, "mimic"))
    foreign = list(_foreign_forces(root))
    robot.lose("extensions", "forces or constraints of other simulators", foreign)

    attributes = set()
    for name, joint in joints.items():
        if robot.joints[name]["type"] != "fixed":
            for dynamics in joint.findall("{*}dynamics"):
                attributes.update(map(str, dynamics.attrib))
    robot.leave_out("attributes of <dynamics>", sorted(attributes - _DYNAMICS))

    others = []
    for element in (root, *links.values(), *joints.values()):
        read = _READ[tag_of(element)]
        others += [f"<{tag}>" for tag in map(tag_of, element) if tag and tag not in read]
    cure = ""
    if "<transmission>" in others:
        cure = 'Add a joint of type "gear" for each transmission.'
    robot.leave_out("other elements", others, cure)


def _having(elements: Mapping[str, Element], *tags: str) -> list[str]:
    """Name the `elements` that have a child with any of these `tags`."""
    return [name for name, element in elements.items() if set(tags) & set(map(tag_of, element))]


def _is_passive(joint: Element) -> bool:
    """Tell whether a joint has any damping or friction."""
    dynamics = child(joint, "dynamics")
    return any(numbers(dynamics, name, 0.0)[0] for name in ("damping", "friction"))


def _foreign_forces(root: Element) -> Iterator[str]:
    """Name the elements by which other simulators change the motion, and that are not converted."""
    for parent in (root, *root):
        for element in parent:
            tag = tag_of(element)
            text = (element.text or "").strip().lower()
            is_weightless = (tag, text) in _WEIGHTLESS and tag_of(parent) == "gazebo"
            is_drakes = tag == "joint" and parent is root and "drake" in element.tag
            if tag in _FOREIGN.get(tag_of(parent), ()) or is_weightless or is_drakes:
                yield f"<{tag}> on line {element.sourceline}"
