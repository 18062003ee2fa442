"""The friction and the feed-forward efforts of a machine, in NumPy alone.

An export copies this file with `MODEL` filled in. Every vector has an entry for each of `JOINTS`,
in that order, on the links' side of any gear and in SI units.
"""

from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

MODEL: dict[str, Any] = {"joints": [], "links": [], "drives": [], "ranges": {}}

JOINTS: list[str] = MODEL["joints"]
RANGES: dict[str, list[float]] = MODEL["ranges"]
"""The 95 % interval of each fitted value by its key, from which to randomise a simulation."""

Array = Any


def feedforward(
    position: Array, velocity: Array, acceleration: Array, model: dict = MODEL
) -> Array:
    """Return the efforts that a controller must apply for this motion, friction included."""
    load = link_efforts(position, velocity, acceleration, model)
    efforts = load + friction(velocity, load, model)
    for drive in model["drives"]:
        shares = np.array(drive["shares"])
        efforts += shares * drive["rotor_inertia"] * (shares @ acceleration)
    return efforts


def friction(velocity: Array, load: Array, model: dict = MODEL) -> Array:
    """Return the efforts that friction takes, under the `load` that `link_efforts` gives."""
    efforts = np.zeros(len(model["joints"]))
    for drive in model["drives"]:  # The joints come first, since their friction loads the gears.
        shares = np.array(drive["shares"])
        speed = shares @ velocity
        effort = np.interp(speed, drive["speeds"], drive["dry"])
        effort += speed * (drive["damping"] + drive["drag"] * abs(speed))
        if not drive["is_gear"]:
            load = load + shares * effort
        elif speed:
            passed = np.dot(drive["passes"], load)
            loss = drive["loss_driving"] if passed * speed > 0 else drive["loss_driven"]
            effort += loss * abs(passed) * np.tanh(speed / drive["rise_speed"])
        efforts += shares * effort
    return efforts


def extra_friction(velocity: Array, load: Array, model: dict = MODEL) -> Array:
    """Return the part of `friction` that the model file lacks. A simulator should subtract it."""
    dry = np.array(model["file_friction"])
    viscous = np.array(model["file_damping"])
    return friction(velocity, load, model) - dry * np.sign(velocity) - viscous * velocity


class LinkMotion(NamedTuple):
    """A link's pose and motion in world axes, followed at the pivot where its joint holds it."""

    pivot: Array
    rotation: Array
    axis: Array
    spin: Array
    spin_rate: Array
    acceleration: Array
    """That of the pivot, less gravity."""


def link_motions(
    position: Array, velocity: Array, acceleration: Array, model: dict = MODEL, xp: ModuleType = np
) -> list[LinkMotion]:
    """Return the motion of each link. `xp` is NumPy, or a library like it."""
    if not model["links"]:
        raise ValueError("This machine is not a tree of hinges and slides on a fixed base.")
    zero = xp.zeros(3)
    # Accelerating the ground upwards gives every link its weight.
    ground = LinkMotion(zero, xp.eye(3), zero, zero, zero, -xp.asarray(model["gravity"]))
    motions = []
    for link in model["links"]:
        parent = ground if link["parent"] is None else motions[link["parent"]]
        shares = xp.asarray(link["shares"])
        travel = shares @ position + link["offset"]
        speed = shares @ velocity
        rate = shares @ acceleration
        axis = parent.rotation @ xp.asarray(link["axis"])
        arm = parent.rotation @ xp.asarray(link["at"])
        rotation = parent.rotation @ xp.asarray(link["mount"])
        spin = parent.spin
        spin_rate = parent.spin_rate
        relative = zero
        if link["kind"] == "hinge":
            # Rodrigues' formula turns each of the link's axes about the hinge.
            across = xp.cross(axis, rotation.T).T
            twice = xp.cross(axis, across.T).T
            rotation = rotation + xp.sin(travel) * across + (1 - xp.cos(travel)) * twice
            spin_rate = spin_rate + axis * rate + xp.cross(spin, axis) * speed
            spin = spin + axis * speed
        elif link["kind"] == "slide":
            arm = arm + axis * travel
            relative = axis * rate + 2 * xp.cross(spin, axis) * speed  # With the Coriolis term.
        linear = _acceleration_at(parent, arm, xp) + relative
        motions.append(LinkMotion(parent.pivot + arm, rotation, axis, spin, spin_rate, linear))
    return motions


def _acceleration_at(link: LinkMotion, arm: Array, xp: ModuleType) -> Array:
    centripetal = xp.cross(link.spin, xp.cross(link.spin, arm))
    return link.acceleration + xp.cross(link.spin_rate, arm) + centripetal


def link_efforts(
    position: Array, velocity: Array, acceleration: Array, model: dict = MODEL, xp: ModuleType = np
) -> Array:
    """Return the efforts that the links' weight, inertia and springs take, by Newton and Euler."""
    links = model["links"]
    motions = link_motions(position, velocity, acceleration, model, xp)
    forces = [xp.zeros(3)] * len(links)
    moments = [xp.zeros(3)] * len(links)
    efforts = xp.zeros(len(model["joints"]))
    # From the tips inwards, each link passes its parent the force and the moment at its pivot.
    for index in reversed(range(len(links))):
        link = links[index]
        motion = motions[index]
        centre = motion.rotation @ xp.asarray(link["centre"])
        inertia = motion.rotation @ xp.asarray(link["inertia"]) @ motion.rotation.T
        own_force = link["mass"] * _acceleration_at(motion, centre, xp)
        own_moment = inertia @ motion.spin_rate + xp.cross(motion.spin, inertia @ motion.spin)
        force = forces[index] + own_force
        moment = moments[index] + own_moment + xp.cross(centre, own_force)

        shares = xp.asarray(link["shares"])
        spring = link["stiffness"] * (shares @ position + link["offset"] - link["rest"])
        along_axis = motion.axis @ (force if link["kind"] == "slide" else moment)
        efforts = efforts + shares * (along_axis + spring)
        parent = link["parent"]
        if parent is not None:
            arm = motion.pivot - motions[parent].pivot
            forces[parent] = forces[parent] + force
            moments[parent] = moments[parent] + moment + xp.cross(arm, force)
    return efforts
