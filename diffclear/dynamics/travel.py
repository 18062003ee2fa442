"""Moving a linkage by its drives alone, to find its poses and where it locks.

This is numerical continuation in time, with a secant predictor and a Levenberg-Marquardt corrector.
The predictor carries a linkage straight through a change point, as its inertia would.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from .._fields import Real
from ..mechanism.algebra import stacked
from ..mechanism.body import Frame
from ..mechanism.mechanism import Mechanism
from .bending import lowered
from .drivetrain import with_main
from .kinematics import kinematics
from .layout import JointStates
from .start.branches import closed_positions
from .start.freedoms import Change, Freedoms, size_of

_CLOSED = 1e-7
"""The residual (rad, or in sizes of the mechanism) under which the loops count as closed."""
_RELUCTANCE = 1e-3
"""The weight of a freedom that only deflects, so that a beam bends only if nothing else will do."""
_MOST_CORRECTIONS = 60
_BISECTIONS = 12


class Pose(NamedTuple):
    """A linkage in one position. Lengths are in sizes of the mechanism."""

    joints: JointStates
    opening: Float[np.ndarray, " conditions"]
    jacobian: Float[np.ndarray, "conditions freedoms"]
    centres: Mapping[str, Float[np.ndarray, " 3"]]
    """Where each joint is."""
    twists: Mapping[str, Float[np.ndarray, "freedoms 6"]]
    """Across each joint, the six-velocity about the origin for a unit speed of each freedom."""

    @property
    def error(self) -> float:
        return float(np.linalg.norm(self.opening))


class Lock(NamedTuple):
    """The `time` (s) beyond which the `loop`, named for its last joint, cannot be closed."""

    time: float
    loop: str


class Travel(NamedTuple):
    """The `poses` of a `mechanism` without play, at each time before any `lock`."""

    mechanism: Mechanism
    poses: list[Pose]
    is_passive: np.ndarray
    """Which freedoms are neither driven, nor only a deflection."""
    lock: Lock | None


def travel(mechanism: Mechanism, times: np.ndarray) -> Travel:
    """Follow the drives of a mechanism with loops through closely and evenly spaced `times` (s).

    A loop that stays open by less than its clearances add up to does not count as locked.
    """
    whole = mechanism.unshared()
    joints = {name: joint.without_play() for name, joint in whole.joints.items()}
    ideal = lowered(whole._with_fields(joints=joints, forces={}, sensors={}))
    freedoms = Freedoms(ideal)
    is_adjusted = np.isin(np.arange(len(freedoms.all)), freedoms.order)
    follower = _Follower(ideal, is_adjusted * np.where(freedoms.yields, _RELUCTANCE, 1.0))
    plays = (joint.motions()[0].play for joint in whole.joints.values() if joint.holds_body)
    slack = sum(float(play) for play in plays if play is not None) / float(freedoms.size)

    poses = []
    lock = None
    joints = _drawn(ideal, times[0])
    change = np.zeros(len(freedoms.all))
    last_closed = times[0], joints
    for time in times:
        pose, change = follower.closed(joints, change, time)
        if not pose.error < _CLOSED + slack:
            loops = ideal.topology().loops
            widest = np.abs(pose.opening).reshape(len(loops), -1).max(axis=1).argmax()
            lock = Lock(follower.limit(*last_closed, time), loops[widest])
            break
        joints = pose.joints
        if pose.error < _CLOSED:
            last_closed = time, joints
        # The first move only closes the drawing, and predicts nothing of the next.
        if not poses:
            change = np.zeros_like(change)
        poses.append(pose)
    return Travel(ideal, poses, is_adjusted & ~freedoms.yields, lock)


class _Follower:
    """Closes the loops of a mechanism, by moving each freedom in proportion to its `weights`."""

    def __init__(self, mechanism: Mechanism, weights: np.ndarray) -> None:
        self._weights = weights
        # A mechanism is slow to flatten, and this is called thousands of times.
        leaves, self._structure = jax.tree.flatten(mechanism)
        self._leaves = jax.device_put(leaves)

    def _moved(self, joints: JointStates, change: np.ndarray, time: float) -> Pose:
        pose = _moved(self._structure, self._leaves, joints, change, np.float64(time))
        return jax.tree.map(np.asarray, pose)

    def closed(
        self, joints: JointStates, guess: np.ndarray, time: float
    ) -> tuple[Pose, np.ndarray]:
        """Return the most nearly closed pose near `joints` plus `guess`, and the whole move."""
        change = guess
        pose = self._moved(joints, change, time)
        caution = 1.0
        for _ in range(_MOST_CORRECTIONS):
            if pose.error < _CLOSED / 100 or caution > 1e12:
                break
            # The damping falls with the error, so that the last steps are Newton's.
            left, strengths, right = np.linalg.svd(pose.jacobian * self._weights, False)
            gains = strengths / (strengths**2 + caution * pose.error**2)
            step = -self._weights * (right.T @ (gains * (left.T @ pose.opening)))
            trial = self._moved(pose.joints, step, time)
            if trial.error < pose.error:
                pose = trial
                change = change + step
                caution /= 4
            else:
                caution *= 10
        return pose, change

    def limit(self, closed: float, joints: JointStates, open_: float) -> float:
        """Bisect for the last time (s) at which the loops close, from `joints` that are closed."""
        for _ in range(_BISECTIONS):
            middle = (closed + open_) / 2
            pose, _ = self.closed(joints, np.zeros_like(self._weights), middle)
            if pose.error < _CLOSED:
                closed = middle
                joints = pose.joints
            else:
                open_ = middle
        return float(closed)


@jax.jit
def _drawn(mechanism: Mechanism, time: Real) -> JointStates:
    return closed_positions(Freedoms(mechanism), time).joints


@jax.jit(static_argnames="structure")
def _moved(
    structure: Any,
    leaves: list[Array],
    joints: JointStates,
    change: Change,
    time: Real,
) -> Pose:
    """Move a mechanism by `change`, with its drives put where they are at `time` (s)."""
    mechanism = structure.unflatten(leaves)
    freedoms = Freedoms(mechanism)
    size = size_of(mechanism)
    joints = dict(joints)
    for name in freedoms.driven:
        joints[name] = with_main(joints[name], mechanism.drive(name, time).position, 0.0)
    joints = freedoms.moved(joints, change)

    def twist(frame: Frame) -> Array:
        at_origin = frame.velocity_at(-frame.position) * (1 / size)
        return stacked([*frame.angular_velocity, *at_origin])

    def response(unit: Change) -> tuple[Array, dict[str, Array]]:
        moving = freedoms.with_velocities(joints, unit)
        frames, links = kinematics(mechanism, moving, {})
        across = {
            name: twist(frames[link.child]) - twist(frames[link.parent])
            for name, link in links.items()
        }
        return freedoms.opening_rate(moving), across

    columns, twists = jax.lax.map(response, jnp.eye(len(freedoms.all)))
    frames, links = kinematics(mechanism, joints, {})
    centres = {name: stacked([*frames[link.child].position]) / size for name, link in links.items()}
    return Pose(joints, freedoms.opening(joints), columns.T, centres, twists)  # pyright: ignore[reportArgumentType]
