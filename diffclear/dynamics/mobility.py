"""The mobility (the inverse mass matrix) along chosen directions, and what holds the weight."""

import dataclasses
from collections.abc import Iterable, Sequence

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from .._fields import Real
from ..mechanism.algebra import Vec, stacked, total, unit_row, unstacked
from ..mechanism.body import GROUND
from ..mechanism.forces import BodyLoad, Spring
from ..mechanism.joints.base import JointState
from ..mechanism.mechanism import Mechanism
from ..mechanism.pid import PID
from .compact import compact
from .linear import eliminated
from .multibody import AppliedLoad, Multibody
from .spatial import join, wrench_from

Mobility = Float[Array, "directions directions+1"]
"""The acceleration along each direction: under a unit effort on each, and last the steady loads."""


Direction = Sequence[AppliedLoad]
"""A way in which to push a mechanism, as the loads of a unit effort."""


def along(mechanism: Mechanism, joint: str, index: int = -1) -> Direction:
    """Return the direction of one of a joint's freedoms, by default its main one."""
    size = len(mechanism.joints[joint].freedom_motions())
    return [AppliedLoad(joint, None, unit_row(index, size))]


def steady_loads(dynamics: Multibody) -> list[AppliedLoad]:
    """List the loads that act even before a run begins: the weight, and the springs."""
    mechanism = dynamics.mechanism
    weights = dynamics.weights()
    loads = [AppliedLoad(None, body, weight) for body, weight in weights.items()]
    for name, joint in mechanism.joints.items():
        position, velocity = dynamics.states[name]
        at_rest = JointState(position, (0.0,) * len(velocity))
        loads.append(AppliedLoad(name, None, Vec(joint.passive(at_rest))))
    for force in mechanism.forces.values():
        if not isinstance(force, Spring):
            continue
        undamped = dataclasses.replace(force, damping=0.0)
        for load in undamped.loads(0.0, dynamics.frames):
            assert isinstance(load, BodyLoad)
            wrench = join(load.torque, load.force)
            for body, weight, _, arm in load.point.shares:
                if body != GROUND:
                    loads.append(AppliedLoad(None, body, wrench_from(wrench, arm) * weight))
    return loads


def mobility(dynamics: Multibody, directions: Sequence[Direction]) -> Mobility:
    """Return the mobility along the `directions`, with every loop, gear and drive in force."""

    def response(units: Array) -> Array:
        """Return the acceleration along each direction, for these multiples of the columns."""
        own = dynamics.afresh(dynamics.states)
        columns = [*directions, steady_loads(own)]
        loads = []
        for column, unit in zip(columns, unstacked(units), strict=True):
            loads += [applied._replace(load=applied.load * unit) for applied in column]
        joints, bodies = own.response(loads).accelerations

        def work(applied: AppliedLoad) -> Real:
            moves = bodies[str(applied.body)] if applied.joint is None else joints[applied.joint]
            return applied.load @ moves  # A prescribed freedom, last, has no entry in `moves`.

        return stacked([total(map(work, direction)) for direction in directions])

    # One loop over the columns traces the solve once, however many directions there are.
    units = jnp.eye(len(directions) + 1)
    return jax.lax.map(compact(dynamics.mechanism, response, units[0]), units).T


def controlled_joints(mechanism: Mechanism) -> list[str]:
    """List the joints on which a controller acts, first those where one starts holding."""
    controllers = [
        force
        for force in mechanism.forces.values()
        if isinstance(force, PID) or not force.is_declared()
    ]
    controllers.sort(key=lambda force: not getattr(force, "starts_holding", False))
    return [
        name for name in joints_named_by(controllers, mechanism) if mechanism.joints[name].effort
    ]


def joints_named_by(forces: Iterable[object], mechanism: Mechanism) -> list[str]:
    """List once each joint that one of the `forces` names in a field `joint`."""
    named = (getattr(force, "joint", None) for force in forces)
    joints = (name for name in named if isinstance(name, str) and name in mechanism.joints)
    return list(dict.fromkeys(joints))


def holding_efforts(dynamics: Multibody, holders: Sequence[str]) -> dict[str, Real]:
    """Return the effort with which each of the `holders` keeps the steady loads from moving it.

    Every freedom is locked in turn, and one that those before it have already fixed carries
    nothing. So the holders come first, and take what a loop or a gear could pass elsewhere. Play
    comes next, since the contacts across it are not among the loads.
    """
    mechanism = dynamics.mechanism
    across_play = []
    others = []
    for name, joint in mechanism.joints.items():
        for index, motion in enumerate(joint.freedom_motions()):
            group = others if motion.play is None else across_play
            group.append(along(mechanism, name, index))
    directions = [along(mechanism, name) for name in holders] + across_play + others
    reduced, is_pivot = eliminated(mobility(dynamics, directions))
    # A pivot's last entry is the steady load along it, which its lock must oppose.
    efforts = jnp.where(is_pivot, -reduced[:, -1], 0.0)
    return dict(zip(holders, unstacked(efforts), strict=False))
