"""A mechanism in the form that `feedforward` takes: coordinates, links and drives."""

from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from .._errors import InputError
from .._fields import Real, is_traced
from ..laws.friction import HOLDING_SPEED, AbstractFriction, resist, state_size
from ..laws.mesh import MeshLoss
from ..mechanism.algebra import stacked, vector
from ..mechanism.joints.axis import AbstractAxisJoint
from ..mechanism.joints.base import AbstractJoint
from ..mechanism.joints.transmission import AbstractTransmission
from ..mechanism.mechanism import Mechanism
from ..mechanism.ties import eliminate, transmissions, weighted
from .feedforward import link_efforts

_SPEEDS = np.geomspace(1e-6, 30.0, 151)
"""The speeds of a joint (rad/s or m/s) at which a drive's dry friction is tabulated, each way."""


class Motion(NamedTuple):
    """The arm's coordinates and their rates, at one instant or with a row for each sample."""

    position: Array
    velocity: Array
    acceleration: Array


class Coordinate(NamedTuple):
    """A joint's or a shaft's coordinate, as `shares` of the arm's coordinates plus an `offset`."""

    shares: Any
    offset: Real


def or_zero(value: Real | None) -> Real:
    return 0.0 if value is None else value


def is_backlash(joint: AbstractJoint) -> bool:
    """Tell whether a joint only takes up play, as a model file's second hinge on one axis does."""
    stop = joint.stops.get(joint.motions()[-1].names()[0])
    return stop is not None and stop.backlash is not None


def dry_friction(joint: AbstractAxisJoint, speed: Real) -> Real:
    """Return the friction that does not depend on a joint's load, in steady motion at `speed`."""
    law = joint.constant_friction()
    if law is None:
        return 0.0 * speed
    if not (isinstance(law, AbstractFriction) or callable(law)):
        return law * jnp.tanh(speed / joint.rise_speed())
    if isinstance(law, AbstractFriction) and state_size(law, 1):
        forward, backward, _ = law.limits(jnp.abs(speed))
        return jnp.where(speed > 0, forward, backward) * jnp.tanh(speed / HOLDING_SPEED)
    return resist(law, (speed,), ()).coefficients[0]


def mesh_losses(joint: AbstractAxisJoint) -> tuple[Real, Real]:
    """Return the shares of its load that a gear loses while its motor drives, and is driven."""
    if not isinstance(joint, AbstractTransmission) or joint.efficiency is None:
        return 0.0, 0.0
    backdrive = joint.backdrive_efficiency
    law = MeshLoss(efficiency=joint.efficiency, backdrive_efficiency=backdrive, slip_speed=1.0)
    return law.limits(0.0)[:2]


class Arm:
    """The hinges and slides of a mechanism, with rigid gears and no play. Values may be traced."""

    def __init__(self, mechanism: Mechanism) -> None:
        self.mechanism = mechanism.unshared()
        joints = self.mechanism.joints
        self.gears = transmissions(joints)
        self.axes = {
            name: joint
            for name, joint in joints.items()
            if isinstance(joint, AbstractAxisJoint) and joint.holds_body
        }
        # A loose hinge that carries the rotor is the joint itself, and is no mere play.
        self.joints = [
            name
            for name, joint in self.axes.items()
            if joint.mimic is None and not (is_backlash(joint) and self._has_twin(joint))
        ]
        """The names of the joints whose coordinates are the arm's."""

    def _has_twin(self, joint: AbstractAxisJoint) -> bool:
        """Tell whether a massless link joins a joint to another, so that both move one body."""
        bodies = self.mechanism.bodies
        masses = [bodies[name].mass for name in (joint.parent, joint.child) if name in bodies]
        return any(not is_traced(mass) and mass == 0 for mass in masses)

    def rest(self, name: str) -> float:
        """Return where a joint is held, by itself or by its motor, or else where it starts."""
        starts = [float(self.axes[joint].initial_state().position[-1]) for joint in self.joints]
        held = {
            drive: joint.motion
            for drive, joint in self.drives.items()
            if isinstance(joint.motion, float)
        }
        if not held:
            return starts[self.joints.index(name)]
        coordinates = [self.coordinate(drive) for drive in held]
        shares = np.array([coordinate.shares for coordinate in coordinates])
        offsets = np.array([coordinate.offset for coordinate in coordinates])
        # Behind coupled motors, only the joints whose own motors are held give way.
        own = {self.gears[drive].joint if drive in self.gears else drive for drive in held}
        gives = np.isin(self.joints, list(own))
        misses = np.array(list(held.values())) - offsets - shares @ starts
        pose = starts + np.linalg.lstsq(shares * gives, misses)[0]
        return float(pose[self.joints.index(name)])

    def coordinate(self, name: str) -> Coordinate:
        """Express the main coordinate of a joint or a shaft by those of the arm."""
        tie = self.mechanism.joints[name].tie()
        if tie is None:
            return Coordinate(np.array([float(name == other) for other in self.joints]), 0.0)
        terms = [(share, self.coordinate(other)) for other, share in tie.shares.items()]
        return Coordinate(
            sum(share * other.shares for share, other in terms),
            sum((share * other.offset for share, other in terms), tie.constant),
        )

    @cached_property
    def drives(self) -> dict[str, AbstractAxisJoint]:
        """All that may have friction or a rotor, by name: the joints, and then the gears."""
        return {**self.axes, **self.gears}

    @cached_property
    def passing(self) -> Any:
        """The matrix that gives the effort at each gear's shaft from those at the joints."""
        shares = [self.coordinate(name).shares for name in self.gears]
        return jnp.linalg.pinv(jnp.stack(shares).T) if shares else np.zeros((0, len(self.joints)))

    def effort_row(self, drive: str) -> Any:
        """Return the row that gives a joint's or a shaft's effort from those at the joints."""
        if drive in self.gears:
            return self.passing[list(self.gears).index(drive)]
        return self.coordinate(drive).shares

    @property
    def is_prescribed(self) -> bool:
        """Whether the prescribed motions decide all of the arm's, but for its gears' twists."""
        return self.mechanism.with_rigid_gears().ties().prescribed.issuperset(self.joints)

    def motion(self, time: Real) -> Motion:
        """Return the motion of an arm that `is_prescribed`, as rigid gears would give it."""
        joints = self.mechanism.joints
        driven = {name: self.mechanism.drive(name, time) for name in self.mechanism.ties().driven}
        relations = eliminate(joints, driven, elastic=True)
        constants = {name: tie.constant for name, joint in joints.items() if (tie := joint.tie())}
        # The drives' positions, velocities and accelerations, each by name.
        orders = [{name: drive[order] for name, drive in driven.items()} for order in range(3)]
        rows = []
        for name in self.joints:
            shares, offsets = relations.get(name, ({name: 1.0}, {}))
            position, velocity, acceleration = (weighted(shares, values) for values in orders)
            rows.append([position + weighted(offsets, constants), velocity, acceleration])
        return Motion(*stacked(rows).T)

    def tree(self, *, weightless: bool = False) -> dict[str, Any]:
        """Return the `model` that `link_motions` and `link_efforts` take.

        Raises:
            InputError: If the mechanism is not a tree of hinges and slides on a fixed base.
        """
        mechanism = self.mechanism
        topology = mechanism.topology()
        if topology.loops:
            key = f"joints.{topology.loops[0]}"
            raise InputError("closes a loop. This needs an open chain.", key)
        bodies = [mechanism.joints[name].child for name in topology.tree]
        links = [self._link(name, bodies) for name in topology.tree]
        gravity = [*vector(None if weightless else mechanism.gravity)]
        return {"joints": self.joints, "gravity": gravity, "links": links}

    def _link(self, name: str, bodies: list[str]) -> dict[str, Any]:
        mechanism = self.mechanism
        joint = mechanism.joints[name].without_play()
        body = mechanism.bodies[joint.child]
        freedoms = 1 if name in self.axes else 0
        if len(joint.freedom_motions()) != freedoms:
            raise InputError("must be a hinge, a slide or fixed, for this.", f"joints.{name}")
        parent = bodies.index(joint.parent) if joint.parent in bodies else None
        holder = None if parent is None else mechanism.joints[mechanism.topology().tree[parent]]
        # `feedforward` follows each link at its pivot, so places are measured from there.
        parents_pivot = vector(None if holder is None else holder.child_at)
        link = {
            "name": joint.child,
            "parent": parent,
            "at": [*(vector(joint.parent_at) - parents_pivot)],
            "mount": [[*row] for row in joint.mounting().rotation.rows],
            "mass": body.mass,
            "centre": [*(body.centre() - vector(joint.child_at))],
            "inertia": [[*row] for row in body.inertia_tensor().rows],
        }
        if not isinstance(joint, AbstractAxisJoint):
            still = {"axis": [0.0] * 3, "shares": [0.0] * len(self.joints), "offset": 0.0}
            return {**link, "kind": "fixed", **still, "stiffness": 0.0, "rest": 0.0}
        return {
            **link,
            "kind": "hinge" if joint.effort == "torque" else "slide",
            "axis": [*joint.motions()[-1].axes[0]],
            **self.coordinate(name)._asdict(),
            "stiffness": or_zero(joint.stiffness),
            "rest": joint.rest(),
        }

    def drive_tables(self) -> list[dict[str, Any]]:
        """Return the `drives` of the `model` that `friction` takes. Values must not be traced."""
        tables = []
        passing = dict(zip(self.gears, np.asarray(self.passing), strict=True))
        for name, joint in self.drives.items():
            shares = np.asarray(self.coordinate(name).shares)
            speeds = np.r_[-_SPEEDS[::-1], _SPEEDS] * (np.abs(shares).max() or 1.0)
            dry = np.asarray(jax.vmap(lambda speed, j=joint: dry_friction(j, speed))(speeds))
            # Only the samples at which the curve bends are needed.
            changes = np.abs(np.diff(dry)) > 1e-9 * np.ptp(dry)
            bends = np.r_[True, changes[1:] | changes[:-1], True]
            driving, driven = mesh_losses(joint)
            tables.append(
                {
                    "name": name,
                    "is_gear": name in self.gears,
                    "shares": shares,
                    "passes": passing.get(name, 0 * shares),
                    "rotor_inertia": joint.armature(),
                    "damping": or_zero(joint.damping),
                    "drag": or_zero(joint.drag),
                    "speeds": speeds[bends],
                    "dry": dry[bends],
                    "loss_driving": driving,
                    "loss_driven": driven,
                    "rise_speed": joint.rise_speed(),
                }
            )
        return tables


def least_inertias(arm: Arm, pose: np.ndarray) -> dict[str, float]:
    """Return the inertia that each joint meets in a `pose`, while the others are free."""
    tree = arm.tree(weightless=True)
    zeros = 0 * pose
    springs = link_efforts(pose, zeros, zeros, tree)
    # At rest, a unit acceleration of each joint in turn gives a column of the mass matrix.
    masses = [link_efforts(pose, zeros, unit, tree) - springs for unit in np.eye(len(pose))]
    mobilities = np.diag(np.linalg.pinv(masses))
    return dict(zip(arm.joints, 1 / np.maximum(mobilities, 1e-9), strict=True))
