"""Turning a model file's joint limits into stops."""

import numpy as np
from scipy.spatial.transform import Rotation

from .tables import Robot, Table, coordinate_of, parent_point

_UNLIMITED = 1e6
"""Files write a limit beyond this (rad or m) for a joint that has none."""
_RATE = 1000.0
"""The natural frequency (rad/s) of a joint on a stop, where its file does not say how hard that is.
A link's weight then presses it in by some 0.002 degrees."""


def add_limits(
    robot: Robot, name: str, limits: tuple[float, float], stiffness: float, damping: float
) -> None:
    """Give the joint `name` stops at its lower and upper `limits`."""
    table = robot.joints[name]
    coordinate = coordinate_of(table)
    sides = zip(("lower", "upper"), map(float, limits), strict=True)
    stop: Table = {side: limit for side, limit in sides if abs(limit) < _UNLIMITED}
    if not stop:
        return
    contact = {"law": "kelvin-voigt", "stiffness": float(stiffness), "damping": float(damping)}
    # A limit acts on the coordinate alone, and so does not load the pin.
    couple = {"couple": True} if coordinate == "angle" else {}
    table["stops"] = {coordinate: stop | couple | {"unless_prescribed": True, "contact": contact}}


def add_hard_limits(robot: Robot, limits: dict[str, tuple[float, float]]) -> None:
    """Give each joint its `limits`, critically damped for the inertia that it carries."""
    inertias = _carried_inertias(robot)
    for name, pair in limits.items():
        inertia = inertias[name] + robot.joints[name].get("rotor_inertia", 0.0)
        if inertia > 0:
            add_limits(robot, name, pair, inertia * _RATE**2, 2 * inertia * _RATE)


def _carried_inertias(robot: Robot) -> dict[str, float]:
    """Return the inertia of all that each hinge or slide of a URDF tree carries, at its zero."""
    moments = {name: _pseudo_inertia(body) for name, body in robot.bodies.items()}
    children = {}
    for name, joint in robot.joints.items():
        children.setdefault(joint.get("parent"), []).append(name)
    # From the mount, which has no parent, outwards. The list grows as it is walked.
    order = list(children[None])
    for name in order:
        order += children.get(robot.joints[name]["child"], [])
    inertias = {}
    # From the tips inwards, each link hands its parent all that it carries.
    for name in reversed(order[1:]):
        joint = robot.joints[name]
        turn = joint.get("child_rotation", 0.0)
        pose = np.eye(4)
        pose[:3, :3] = Rotation.from_rotvec(turn if np.ndim(turn) else [0, 0, turn]).as_matrix()
        carried = pose @ moments[joint["child"]] @ pose.T
        axis = np.array(joint.get("axis", (0, 0, 1)))
        about_axis = np.trace(carried[:3, :3]) - axis @ carried[:3, :3] @ axis
        mass = carried[3, 3]
        inertias[name] = about_axis if joint["type"] == "revolute" else mass
        pose = np.eye(4)
        pose[:3, 3] = parent_point(joint)
        moments[joint["parent"]] += pose @ carried @ pose.T
    return inertias


def _pseudo_inertia(body: Table) -> np.ndarray:
    """Return the second moments of a body's mass, in homogeneous coordinates."""
    xx, yy, zz, xy, xz, yz = np.r_[body["inertia"], np.zeros(6)][:6]
    tensor = np.array([[xx, xy, xz], [xy, yy, yz], [xz, yz, zz]])
    centre = np.r_[np.r_[body.get("center_of_mass", ()), np.zeros(3)][:3], 1.0]
    moments = body["mass"] * np.outer(centre, centre)
    moments[:3, :3] += np.trace(tensor) / 2 * np.eye(3) - tensor
    return moments
