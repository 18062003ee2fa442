"""A machine's friction and rotors, reduced to what a model file can hold: one level for each."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy

from ..._errors import InputError
from ...laws.friction import AbstractFriction
from ...mechanism.joints.axis import AbstractAxisJoint
from ...robotics.arm import Arm
from ...robotics.feedforward import link_efforts
from ...robotics.limits import Limits, top_speed

_POSES = 200


class Resistance(NamedTuple):
    """Coulomb friction, viscous damping and a rotor's inertia, along one coordinate."""

    friction: float = 0.0
    damping: float = 0.0
    rotor: float = 0.0

    def plus(self, other: "Resistance") -> "Resistance":
        return Resistance(
            self.friction + other.friction, self.damping + other.damping, self.rotor + other.rotor
        )

    def through(self, ratio: float) -> "Resistance":
        """Return what is felt on the other side of a gear."""
        return Resistance(
            self.friction * abs(ratio), self.damping * ratio**2, self.rotor * ratio**2
        )


def resistances(arm: Arm, limits: Mapping[str, Limits]) -> dict[str, Resistance]:
    """Return that of each joint and gear, along its own coordinate.

    A friction that depends on speed or load is replaced by the level and the damping that come
    closest to it, at up to half of the top speed and under the mean load of random motions.
    """
    tops = [
        top_speed(arm.axes[name].effort, limits.get(name, Limits()).speed) for name in arm.joints
    ]
    speeds = np.array(tops) / 2
    loads = _random_loads(arm, limits, speeds)
    found = {}
    for table in arm.drive_tables():
        drive = arm.drives[table["name"]]
        loss = (table["loss_driving"] + table["loss_driven"]) / 2
        of_load = loss * np.mean(np.abs(loads @ table["passes"]))
        level, slope = _straightened(drive, table, np.abs(table["shares"]) @ speeds)
        found[table["name"]] = Resistance(
            friction=float(level + of_load),
            damping=float(slope + table["damping"]),
            rotor=float(table["rotor_inertia"]),
        )
    return found


def _straightened(drive: AbstractAxisJoint, table: Mapping[str, Any], top: float) -> np.ndarray:
    """Return the level and the slope that fit a drive's dry friction and drag, up to a speed."""
    law = drive.constant_friction()
    if not (isinstance(law, AbstractFriction) or callable(law) or table["drag"]):
        return np.array([law or 0.0, 0.0])
    speeds = np.linspace(0.01, 1, 100) * (top or 1.0)
    forward = np.interp(speeds, table["speeds"], table["dry"])
    backward = np.interp(-speeds, table["speeds"], table["dry"])
    efforts = (forward - backward) / 2 + table["drag"] * speeds**2
    columns = np.c_[np.ones_like(speeds), speeds]
    # A falling curve may take away from the drive's own damping, but no more than there is.
    level, slope = scipy.optimize.nnls(columns, efforts + table["damping"] * speeds)[0]
    return np.array([level, slope - table["damping"]])


def _random_loads(arm: Arm, limits: Mapping[str, Limits], speeds: np.ndarray) -> np.ndarray:
    """Return the links' efforts in random states, or zeros where no gear's loss depends on them."""
    zeros = np.zeros((1, len(arm.joints)))
    if all(gear.efficiency is None for gear in arm.gears.values()):
        return zeros
    try:
        tree = arm.tree()
    except InputError:
        return zeros
    ranges = np.array([_range(arm, name, limits) for name in arm.joints]).T
    rates = np.array([speeds, 2 * speeds])
    rng = np.random.default_rng(0)
    poses = rng.uniform(*ranges, size=(_POSES, len(speeds)))
    velocities, accelerations = rng.uniform(-rates, rates, (_POSES, *rates.shape)).swapaxes(0, 1)
    states = zip(poses, velocities, accelerations, strict=True)
    return np.array([link_efforts(q, v, a, tree) for q, v, a in states])


def _range(arm: Arm, name: str, limits: Mapping[str, Limits]) -> tuple[float, float]:
    own = limits.get(name, Limits())
    reach = np.pi if arm.axes[name].effort == "torque" else 0.0
    lower = -reach if own.lower is None else float(own.lower)
    upper = reach if own.upper is None else float(own.upper)
    return min(lower, upper), max(lower, upper)
