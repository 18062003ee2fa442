"""Closing a mechanism's loops, on the branch on which they were drawn.

Rough coordinates can belong to any angle of the crank: a fit varies that angle alone, and a run
may start late. So the loops are first closed at the crank angle that suits those coordinates best.
The crank is then turned to its place in short steps, which cannot jump to another branch. This is
numerical continuation, with a secant predictor and one Newton step as the corrector.

A crank here is any freedom of a loop that is not adjusted to close it, whether driven or not.
"""

from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from ..._fields import Real
from ...mechanism.joints.motions import ANGLE
from ...mechanism.measured import Measured
from ...mechanism.mechanism import Mechanism
from ..layout import JointStates
from ..linear import damped_pseudoinverse, product
from .freedoms import Change, Freedoms, Jacobian, Mask, independent_columns

_Tree = TypeVar("_Tree")

ORDERS = 2
"""With a frozen Jacobian, each Newton step from a root gets one more derivative right."""

_TURN = 2 * np.pi

_SHIFTS = _TURN / 16 * np.array([0, 1, -1, 2, -2, 3, -3, 4, -4, 5, -5, 6, -6, 7, -7, 8])
"""The turns (rad) of the cranks from their stated angles at which the drawing is sought."""
_SHIFT_COST = 0.04
"""The weight of a crank's squared turn, against that of a rough coordinate's squared error."""
_LIKENESS = 0.25
"""The squared distance (rad^2) within which a pose at another crank angle may be the drawing."""

_PERIODS = 2 * _TURN * np.arange(1, 13)
"""The fastest crank's travels after which a pose may repeat. A dead point takes two turns."""

_SHORTEST_STRIDE = 1e-3
_LONGEST_STRIDE = 0.2
_MOST_STRIDES = 1_000_000
_MOST_CORRECTIONS = 200


class ClosedPose(NamedTuple):
    """The joints' states with the loops closed, and the linearisation that closed them."""

    joints: JointStates
    opening: Array
    """What is left of the loops' residuals."""
    jacobian: Jacobian
    inverse: Array
    """The pseudoinverse of the Jacobian's adjustable columns."""
    independent: Mask
    """The freedoms that are adjusted, and any drive that the others cannot make up for."""


class _Path(NamedTuple):
    """A pose on its way to being closed, with the cranks' remaining travel `left`."""

    pose: ClosedPose
    change: Change
    """All that the pose has moved by."""
    correction: Change
    """The Newton step that is still to be added."""
    slope: Change
    """The adjusted freedoms' move for each unit of travel."""
    left: Array
    error: Array
    """The squared opening of the loops."""
    strides: Array
    corrections: Array


class _Search(NamedTuple):
    """The best drawing so far, and the pose to which the latest task has led."""

    task: Array
    score: Array
    drawing: JointStates
    shift: Array
    pose: ClosedPose
    windings: Change
    """The whole turns that the freedoms make in the periods that are skipped."""


# The search is a series of tasks. Each of the first closes the loops at one of the `_SHIFTS`.
_WINDING = len(_SHIFTS)
"""The task of turning the cranks through one period, to count the other joints' whole turns."""
_TURNING = _WINDING + 1
"""The task of turning them through what is left after the whole periods."""
_DONE = _TURNING + 1


def closed_positions(freedoms: Freedoms, time: Real) -> ClosedPose:
    """Close any loops at `time` (s), and leave the speeds as they were stated.

    Derivatives follow from the implicit function theorem.
    """
    stated = freedoms.stated(time)
    count = len(freedoms.all)
    if not freedoms.in_loops:
        # With no loops there are no conditions, and the Jacobian has no rows.
        return _unclosed(stated, 0, count)
    pose = _on_drawn_branch(
        Freedoms(lax.stop_gradient(freedoms.mechanism)), lax.stop_gradient(time)
    )

    def corrected(joints: JointStates, _: None) -> tuple[JointStates, Array]:
        opening = freedoms.opening(joints)
        return freedoms.moved(joints, -product(pose.inverse, opening)), opening

    # The closed values, carrying the derivatives of the stated ones.
    carrying = jax.tree.map(lambda at, x: at + (x - lax.stop_gradient(x)), pose.joints, stated)
    joints = {name: stated[name]._replace(position=carrying[name].position) for name in stated}
    joints, openings = lax.scan(corrected, joints, length=ORDERS)
    return pose._replace(joints=joints, opening=lax.stop_gradient(openings[0]))


def _unclosed(joints: JointStates, conditions: int, count: int) -> ClosedPose:
    jacobian = jnp.zeros((conditions, count))
    return ClosedPose(joints, jnp.zeros(conditions), jacobian, jacobian.T, jnp.zeros(count, bool))


def _on_drawn_branch(freedoms: Freedoms, time: Real) -> ClosedPose:
    """Close the loops at `time` (s). Nothing here can be differentiated.

    Each task is one pass of the same loop, so that the kinematics are compiled only once.
    """
    origin = time_of_drawing(freedoms.mechanism)
    rough = freedoms.stated(origin)
    target = freedoms.stated(time)
    is_driven = np.isin(np.arange(len(freedoms.all)), [*freedoms.driven.values()])
    advance = (freedoms.coordinates(target) - freedoms.coordinates(rough)) * is_driven

    def next_task(last: _Search) -> _Search:
        is_search = last.task < _WINDING
        shift = jnp.asarray(_SHIFTS)[jnp.minimum(last.task, _WINDING - 1)]
        cranks = _cranks(freedoms, last.pose)
        period, periods = _repeats(freedoms, last.drawing, advance * cranks)
        remainder = (advance - last.shift) * cranks - periods * period
        travel = jnp.where(last.task == _WINDING, period, remainder) * ~is_search
        begin = _choose(is_search, rough, last.drawing)
        offset = shift * cranks * is_search
        path = _followed(freedoms, last.pose._replace(joints=begin), offset, travel, last.task)

        # At the stated crank angle any closed pose will do. At another it must be like the drawing.
        distance = _distance(freedoms, rough, path)
        is_drawing = is_search & (path.error < 1e-14) & ((last.task == 0) | (distance < _LIKENESS))
        score = distance + _SHIFT_COST * shift**2
        is_best = is_drawing & (score < last.score)
        best = score, path.pose.joints, shift
        score, drawing, shift = _choose(is_best, best, (last.score, last.drawing, last.shift))
        turns = periods * jnp.round(path.change / _TURN)
        windings = jnp.where(last.task == _WINDING, turns, last.windings)

        # No later shift can win once its cost alone exceeds the best score.
        upcoming = jnp.asarray(_SHIFTS)[jnp.minimum(last.task + 1, _WINDING - 1)]
        is_found = is_search & (score <= _SHIFT_COST * upcoming**2)
        task = jnp.where(is_found, _WINDING, last.task + 1)
        # A travel of less than the shortest period has no whole periods to skip.
        is_short = jnp.max(jnp.abs(advance)) < _PERIODS[0]
        task = jnp.where((task == _WINDING) & is_short, _TURNING, task)
        return _Search(task, score, drawing, shift, path.pose, windings)

    zero = jnp.zeros(())
    count = len(freedoms.all)
    blank = _unclosed(rough, freedoms.conditions, count)
    first = _Search(jnp.array(0), zero + jnp.inf, rough, zero, blank, jnp.zeros(count))
    last = lax.while_loop(lambda search: search.task < _DONE, next_task, first)

    # Put the cranks exactly where they belong, and give the others the turns that were skipped.
    joints = last.pose.joints
    adjusted = _adjusted(freedoms, last.pose)
    missing = freedoms.coordinates(target) - freedoms.coordinates(joints)
    rest = jnp.where(adjusted, _TURN * last.windings * _wraps(freedoms), missing * is_driven)
    return last.pose._replace(joints=freedoms.moved(joints, rest))


def time_of_drawing(mechanism: Mechanism) -> Real:
    """Return time zero, or the nearest time at which every measured motion is known."""
    time = 0.0
    for joint in mechanism.joints.values():
        motion = getattr(joint, "motion", None)
        if isinstance(motion, Measured) and motion.knots is not None:
            time = jnp.clip(time, motion.knots[0], motion.knots[-1])
    return time


def _choose(condition: Array, if_true: _Tree, if_false: _Tree) -> _Tree:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)


def _adjusted(freedoms: Freedoms, pose: ClosedPose) -> Mask:
    return pose.independent & np.isin(np.arange(len(freedoms.all)), freedoms.order)


def _cranks(freedoms: Freedoms, pose: ClosedPose) -> Mask:
    """Mark the freedoms that move a loop, but are not adjusted to close it."""
    moves_a_loop = jnp.max(jnp.abs(pose.jacobian), axis=0) > 1e-9
    return moves_a_loop & ~_adjusted(freedoms, pose) & ~freedoms.yields & ~_is_ball(freedoms)


def _is_ball(freedoms: Freedoms) -> np.ndarray:
    """Mark the freedoms of a motion that has more coordinates than axes, as a quaternion has."""
    motions = [freedoms.motion(freedom) for freedom in freedoms.all]
    return np.array([motion.size > len(motion.axes) for motion in motions], bool)


def _wraps(freedoms: Freedoms) -> np.ndarray:
    """Mark the angles of which a whole turn leaves the pose as it was."""
    joints = freedoms.mechanism.joints
    return freedoms.mask(
        freedom
        for freedom in freedoms.all
        if joints[freedom.joint].holds_body and freedoms.motion(freedom).kind == ANGLE
    )


def _repeats(freedoms: Freedoms, joints: JointStates, travel: Change) -> tuple[Change, Array]:
    """Return the cranks' travel after which the pose repeats, and how often that fits `travel`."""
    distance = jnp.max(jnp.abs(travel))
    direction = travel / jnp.where(distance > 0, distance, 1.0)
    # Through gears and mimics, a crank may turn other joints of the loops at other rates.
    rates = freedoms.coordinates(freedoms.moved(joints, direction)) - freedoms.coordinates(joints)
    rates *= freedoms.mask(f for f in freedoms.all if f.joint in freedoms.in_loops)
    moves = _PERIODS[:, None] * rates[None, :]
    misses = moves - _TURN * jnp.round(moves / _TURN) * _wraps(freedoms)[None, :]
    repeats = jnp.max(jnp.abs(misses), axis=1) < 1e-10
    period = jnp.asarray(_PERIODS)[jnp.argmax(repeats)]
    return period * direction, jnp.floor(distance / period) * jnp.any(repeats)


def _distance(freedoms: Freedoms, rough: JointStates, path: _Path) -> Array:
    """Return the squared distance of a closed pose from the rough coordinates that were stated.

    A coordinate that is zero was probably left out, and counts only if all are.
    """
    adjusted = _adjusted(freedoms, path.pose)
    stated = adjusted & (freedoms.coordinates(rough) != 0)
    errors = path.change - _TURN * jnp.round(path.change / _TURN) * _wraps(freedoms)
    return jnp.sum(errors**2 * jnp.where(jnp.any(stated), stated, adjusted))


def _followed(
    freedoms: Freedoms, pose: ClosedPose, offset: Change, travel: Change, task: Array
) -> _Path:
    """Move a pose by an `offset` at once and by `travel` in strides, and close its loops.

    The corrections are those of Levenberg and Marquardt. The first task also picks the freedoms
    to adjust.
    """
    count = len(freedoms.all)
    distance = jnp.max(jnp.abs(travel))
    direction = travel / jnp.where(distance > 0, distance, 1.0)
    order = np.array([*freedoms.order, *freedoms.driven.values()], dtype=int)
    # Rough coordinates often lie in a line, where the Jacobian is singular. A nudge ends that.
    nudge = 0.03 * np.sin(1 + 2.3 * np.arange(count) ** 2) * np.isin(range(count), freedoms.order)
    enough = jnp.where((task == 0) | (task == _TURNING), 1e-26, 1e-16)

    def advance(last: _Path) -> _Path:
        # Two branches come close only where the Jacobian is nearly singular.
        reach = 0.5 / jnp.sqrt(jnp.sum(last.pose.inverse**2) + 1e-30)
        speed = jnp.maximum(jnp.max(jnp.abs(last.slope)), 1.0)
        stride = jnp.clip(reach / speed, _SHORTEST_STRIDE, _LONGEST_STRIDE / speed**0.5)
        # The first stride is a short one, which only finds the slope.
        stride = jnp.minimum(jnp.where(last.strides == 0, _SHORTEST_STRIDE, stride), last.left)
        step = last.correction + stride * (direction + last.slope)
        joints = freedoms.moved(last.pose.joints, step)

        picks = (task == 0) & (last.corrections == 0)
        jacobian = freedoms.jacobian(freedoms.moved(joints, picks * nudge))
        independent = lax.cond(
            picks, lambda: independent_columns(jacobian, order), lambda: last.pose.independent
        )
        adjusted = _adjusted(freedoms, last.pose._replace(independent=independent))
        opening = freedoms.opening(joints)
        error = jnp.sum(opening**2)
        inverse = damped_pseudoinverse(jacobian * adjusted[None, :], 0.1 * error + 1e-13)
        correction = jnp.where(picks, nudge * adjusted, -product(inverse, opening))
        is_stride = stride > 0
        # What a stride left to be corrected is the error of the slope that predicted it.
        slope = last.slope + correction * is_stride / jnp.maximum(stride, _SHORTEST_STRIDE)
        return _Path(
            pose=ClosedPose(joints, opening, jacobian, inverse, independent),
            change=last.change + step,
            correction=correction,
            slope=slope * (error < 1e-2),  # Beyond the linkage's reach there is nothing to predict.
            left=last.left - stride,
            error=jnp.where(picks, jnp.inf, error),
            strides=last.strides + is_stride,
            corrections=last.corrections + ~is_stride,
        )

    def is_unfinished(last: _Path) -> Array:
        is_open = (last.error > enough) & (last.corrections < _MOST_CORRECTIONS)
        return is_open | ((last.left > 0) & (last.strides < _MOST_STRIDES))

    zeros = jnp.zeros(count)
    none = jnp.array(0)
    start = offset + nudge * _adjusted(freedoms, pose) * (task < _WINDING)
    first = _Path(
        pose=pose,
        change=zeros,
        correction=start,
        slope=zeros,
        left=distance,
        error=jnp.array(jnp.inf),
        strides=none,
        corrections=none,
    )
    return lax.while_loop(is_unfinished, advance, first)
