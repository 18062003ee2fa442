"""Checks of the bodies' inertias that need the joints too. All are made in the initial pose."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import jax
import numpy as np

from .._errors import InputError
from .._fields import is_traced
from .algebra import as_numpy, vector
from .body import GROUND, Body
from .ties import Joints, Ties, transmissions
from .topology import topology

_ROUNDING = 1e-12
"""A moment that is this share of a body's largest is only rounding."""
_HARMLESS = 0.01
"""An error that is this share of the inertia which a joint turns does not matter."""


class _Pose(NamedTuple):
    """A body's origin and axes in the world's, with the freedoms of the joint that holds it."""

    origin: np.ndarray
    axes: np.ndarray
    pivot: np.ndarray
    twists: list[tuple[np.ndarray, np.ndarray]]
    """The angular velocity, and the velocity at `pivot`, for a unit speed of each freedom."""


class _Tree:
    """The spanning tree of some bodies and joints, none of whose numbers is traced."""

    def __init__(self, bodies: Mapping[str, Body], joints: Joints) -> None:
        self._bodies = bodies
        self.holders = {joints[name].child: joints[name] for name in topology(bodies, joints).tree}
        self.poses = {GROUND: _Pose(np.zeros(3), np.eye(3), np.zeros(3), [])}
        for name, joint in self.holders.items():
            parent = self.poses[joint.parent]
            placement = joint.placement(joint.initial_state().position)
            attachment = as_numpy(vector(joint.parent_at) + placement.shift)
            pivot = parent.origin + parent.axes @ attachment
            axes = parent.axes @ as_numpy(placement.rotation) @ as_numpy(joint.mounting().rotation)
            twists = [
                (parent.axes @ as_numpy(angular), parent.axes @ as_numpy(linear))
                for angular, linear in placement.freedoms
            ]
            origin = pivot - axes @ as_numpy(vector(joint.child_at))
            self.poses[name] = _Pose(origin, axes, pivot, twists)

    def inwards(self, body: str) -> Iterator[str]:
        """Yield `body` and then each body that carries it, short of the ground."""
        while body != GROUND:
            yield body
            body = self.holders[body].parent

    def carried(self, root: str) -> list[str]:
        """List `root` and all the bodies that it carries."""
        names = [root]
        for name, joint in self.holders.items():  # Parents come before their children.
            if joint.parent in names:
                names.append(name)
        return names

    def inertias_felt(self, root: str) -> list[float]:
        """Return the inertia along each freedom of the joint of `root`, with the others locked."""
        pivot = self.poses[root].pivot
        twists = self.poses[root].twists
        felt = np.zeros(len(twists))
        for name in self.carried(root):
            body = self._bodies[name]
            pose = self.poses[name]
            arm = pose.origin + pose.axes @ as_numpy(body.centre()) - pivot
            tensor = pose.axes @ as_numpy(body.inertia_tensor()) @ pose.axes.T
            for index, (angular, linear) in enumerate(twists):
                velocity = linear + np.cross(angular, arm)
                inertia = body.mass * velocity @ velocity + angular @ tensor @ angular
                largest = body.mass * arm @ arm + np.trace(tensor)
                if inertia > _ROUNDING * largest:
                    felt[index] += inertia
        return felt.tolist()

    def tumbling_inertia(self, body: str) -> float:
        """Return the least inertia felt by the nearest joint that turns `body` about a second axis.

        It is infinite if there is none. A body that turns about one axis shows only one moment.
        """
        axes = []
        for name in self.inwards(body):
            spins = [angular for angular, _ in self.poses[name].twists]
            axes += [spin for spin in spins if spin.any()]
            # Model files give right angles to a few digits, so parallel axes are a little off.
            if axes and np.linalg.matrix_rank(np.array(axes), tol=1e-2) > 1:
                felt = zip(spins, self.inertias_felt(name), strict=True)
                return min(inertia for spin, inertia in felt if spin.any())
        return np.inf


def _has_tracers(bodies: Mapping[str, Body], joints: Joints) -> bool:
    return any(map(is_traced, jax.tree.leaves((bodies, joints))))


def impossible_inertias(bodies: Mapping[str, Body], joints: Joints) -> list[str]:
    """List the bodies whose moments break the triangle inequality by enough to matter."""
    suspects = [name for name, body in bodies.items() if body.has_impossible_inertia()]
    if not suspects or _has_tracers(bodies, joints):
        return []
    with jax.ensure_compile_time_eval():
        tree = _Tree(bodies, joints)
        return [
            name
            for name in suspects
            if bodies[name].excess_moment() > _HARMLESS * tree.tumbling_inertia(name)
        ]


def require_possible_inertias(
    bodies: Mapping[str, Body], joints: Joints, names: Collection[str]
) -> None:
    """Raise `InputError` if a body among `names` has one of the `impossible_inertias`."""
    if not names:
        return
    for name in impossible_inertias(bodies, joints):
        if name in names:
            nearest = ", ".join(f"{entry:.4g}" for entry in bodies[name].nearest_possible_inertia())
            raise InputError(
                "is impossible for a rigid body, since one principal moment exceeds the sum of the "
                "other two. Check its units, and that the order is [xx, yy, zz, xy, xz, yz]. The "
                f"nearest possible inertia is [{nearest}].",
                f"bodies.{name}.inertia",
            )


def unresisted_joints(bodies: Mapping[str, Body], joints: Joints) -> list[str]:
    """List the last joints of chains that are free to move in a direction without inertia."""
    if _has_tracers(bodies, joints):
        return []
    with jax.ensure_compile_time_eval():
        suspects = [
            name
            for name, joint in joints.items()
            if joint.child in bodies and joint.motions() and not bodies[joint.child].is_solid()
        ]
        if not suspects:
            return []
        tree = _Tree(bodies, joints)
        held = _held_joints(joints)
        unresisted = []
        for name in suspects:
            child = joints[name].child
            carried = set(tree.carried(child))
            others = (joint for key, joint in joints.items() if key != name and joint.holds_body)
            if any(other.motions() and {other.parent, other.child} & carried for other in others):
                continue  # Another joint may resist it.
            felt = tree.inertias_felt(child)
            if name in held:
                felt = felt[:-1]  # Its main coordinate, which is the last, needs no body's inertia.
            if not all(felt):
                unresisted.append(name)
        return unresisted


def _held_joints(joints: Joints) -> set[str]:
    """Return the joints whose main coordinate is prescribed, or has a rotor's inertia."""
    shafts = transmissions(joints).values()
    geared = {shaft.joint for shaft in shafts if shaft.armature() and not shaft.is_elastic}
    with_rotors = {name for name, joint in joints.items() if joint.armature() > 0}
    return Ties(joints).prescribed | geared | with_rotors


def require_resisted_joints(bodies: Mapping[str, Body], joints: Joints) -> None:
    """Raise `InputError` for the first of the `unresisted_joints`, which cannot be simulated."""
    if names := unresisted_joints(bodies, joints):
        raise InputError(
            "moves no inertia, so its motion is not defined. Give it a rotor_inertia or a "
            f"prescribed motion, or give {joints[names[0]].child!r} an inertia.",
            f"joints.{names[0]}",
        )
