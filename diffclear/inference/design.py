"""`design`: the motion of an arm that gives the narrowest intervals, within its limits."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import scipy
from jaxtyping import Array

from .._errors import InputError, located, require_type
from .._fields import Number
from .._jax.xla.compiling import marked
from .._progress import progress_bar
from ..identification.study import Study
from ..mechanism.pid import PID
from ..robotics.arm import Arm, Motion
from ..robotics.feedforward import link_efforts, link_motions
from ..robotics.limits import JointMotion, Limits, Use, uses
from .information import Information, efforts, loads

_KNOT_SPACING = 0.25
"""The spline's knots are so far apart (s), which keeps the motion below most arms' vibrations."""
_DEGREE = 5
_AT_REST = 3
"""So many equal coefficients at each end leave no speed or acceleration there."""
_SAMPLES_PER_KNOT = 10

_SHARE = 0.8
"""The share of each limit that is used. A controller overshoots, and the model is a guess."""
_RISE_TIME = 0.25
"""A joint with no limit on its acceleration may reach its top speed in this time (s)."""

_PUSH = 3.0
"""A loose gear's load should reach so many times one that crosses its play briskly, both ways."""
_REVERSING = 4.0
"""The weight in the loss of a load that falls short of that."""
_PENALTY = 300.0
"""The weight in the loss of an excess over a limit."""
_TRIED_POSES = 6
_STEPS = 300
_STEP_SIZE = 0.05

_DURATIONS = (2.0, 60.0)
_MOST_RATE = 1e4


class Design(NamedTuple):
    """A motion that `design` has found. It begins and ends at rest, in the joints' initial pose.

    Args:
        times: The time (s) of each sample.
        joints: Each moving joint's `position`, `speed`, `acceleration` and expected `effort`.
        uses: The extreme of each of those, beside its limit.
        reversals: How often the load reverses on each gear whose mesh has a parameter.
        narrowing: By what factor the optimisation narrowed the intervals, as a geometric mean.
    """

    times: np.ndarray
    joints: Mapping[str, JointMotion]
    uses: tuple[Use, ...]
    reversals: Mapping[str, int]
    narrowing: float


class _Ranges(NamedTuple):
    """What a design may use, with an entry for each of the arm's joints."""

    lower: np.ndarray
    upper: np.ndarray
    speed: np.ndarray
    acceleration: np.ndarray
    effort: np.ndarray


@jax.numpy_rank_promotion("allow")  # Its arrays have a row for each time.
def design(
    study: Study, duration: float, *, rate: float = 1e3, seed: int = 0, progress: bool = True
) -> Design:
    """Find the motion of an arm that gives the narrowest intervals on a study's parameters.

    It keeps within 80 % of `study.limits`, and reverses the load on each gear whose backlash is
    fitted. It knows nothing of collisions.

    Args:
        study: An arm on a fixed base, with its sensors and parameters. It needs no recording. A
            joint whose `motion` is a number is held there.
        duration: The motion's length (s), from 2 to 60.
        rate: How many samples to return for each second.
        seed: The seed of the motion from which the optimisation starts.
        progress: Whether to show a bar on a terminal, and elsewhere a line now and then.

    Raises:
        InputError: If the mechanism is no such arm, or a limit that is needed is missing.
    """
    require_type(study, Study, "study", "a Study, as diffclear.load returns")
    with located("duration"):
        duration = _within(duration, "s", *_DURATIONS)
    with located("rate"):
        rate = _within(rate, "Hz", _SAMPLES_PER_KNOT / _KNOT_SPACING, _MOST_RATE)
    arm = Arm(study.mechanism)
    _require_arm(arm)
    rest = np.array([arm.rest(name) for name in arm.joints])
    moving = np.array([not isinstance(arm.axes[name].motion, float) for name in arm.joints])
    moving &= [not _has_held_gear(arm, name) for name in arm.joints]
    by_joint = [
        _ranges(arm, study.limits, name, position, moves)
        for name, position, moves in zip(arm.joints, rest, moving, strict=True)
    ]
    ranges = _Ranges(*np.transpose(by_joint))

    spans = round(duration / _KNOT_SPACING)
    grid = np.linspace(0, duration, spans * _SAMPLES_PER_KNOT + 1)
    information = Information(study, rest, grid[1])
    with progress_bar(progress) as display:
        offsets, narrowing = _optimised(
            information, ranges, rest, _bases(grid, spans), seed, display
        )

    times = np.linspace(0, duration, round(duration * rate) + 1)
    motion, load, effort = _within_ranges(arm, ranges, rest, offsets, _bases(times, spans))
    joints = {
        name: JointMotion(*(np.asarray(values[:, index]) for values in (*motion, effort)))
        for index, name in enumerate(arm.joints)
        if moving[index]
    }
    kinds = {name: arm.axes[name].effort for name in joints}
    pushes = np.asarray(information.pushes(load)).T
    reversals = dict(zip(information.gears, map(_reversals, pushes), strict=True))
    return Design(times, joints, uses(times, joints, study.limits, kinds), reversals, narrowing)


def _within(value: object, unit: str, least: float, most: float) -> float:
    number = float(Number(unit).convert(value))
    if not least <= number <= most:
        raise InputError(f"must be from {least:g} to {most:g} {unit}, not {number:g}.")
    return number


def _require_arm(arm: Arm) -> None:
    mechanism = arm.mechanism
    arm.tree()  # This refuses a mechanism that it cannot describe.
    if not arm.joints:
        raise InputError("has no hinge or slide to move.", "joints")
    others = [f"forces.{n}" for n, force in mechanism.forces.items() if not isinstance(force, PID)]
    others += [f"contacts.{name}" for name in mechanism.contacts]
    if others:
        problem = "cannot be allowed for in a design. Remove it for this command."
        raise InputError(problem, others[0])


def _has_held_gear(arm: Arm, joint: str) -> bool:
    return any(
        gear.joint == joint and isinstance(gear.motion, float) for gear in arm.gears.values()
    )


def _ranges(
    arm: Arm, limits: Mapping[str, Limits], name: str, rest: float, moves: bool
) -> tuple[float, ...]:
    """Return one joint's entries of the `_Ranges`."""
    if not moves:
        return rest, rest, 1.0, 1.0, math.inf
    own = limits.get(name, Limits())
    is_hinge = arm.axes[name].effort == "torque"
    required = ("speed",) if is_hinge else ("speed", "lower", "upper")
    for key in required:
        if getattr(own, key) is None:
            problem = "is missing, and a motion cannot be designed without it. Add it to [limits]."
            raise InputError(problem, f"limits.{name}.{key}")
    lower = -math.inf if own.lower is None else float(own.lower)
    upper = math.inf if own.upper is None else float(own.upper)
    if not lower <= rest <= upper:
        problem = (
            f"is {rest:g}, outside the limits of {lower:g} to {upper:g}. The motion starts here"
        )
        key = f"joints.{name}.initial.{'angle' if is_hinge else 'position'}"
        raise InputError(f"{problem}, so give a pose that the joint can have.", key)
    # A hinge has nothing new to show beyond half a turn.
    reach = math.pi / _SHARE if is_hinge else math.inf
    below = min(rest - lower, reach)
    above = min(upper - rest, reach)
    speed = float(own.speed or 0.0)
    acceleration = float(own.acceleration or speed / _RISE_TIME)
    effort = float(own.effort or math.inf)
    positions = (rest - _SHARE * below, rest + _SHARE * above)
    return *positions, _SHARE * speed, _SHARE * acceleration, _SHARE * effort


def _bases(times: np.ndarray, spans: int) -> np.ndarray:
    """Return the B-splines that vanish at both ends, and two derivatives: (3, times, splines)."""
    knots = np.pad(np.linspace(0, times[-1], spans + 1), _DEGREE, "edge")
    splines = scipy.interpolate.BSpline(knots, np.eye(spans + _DEGREE), _DEGREE)
    return np.stack([splines(times, order)[:, _AT_REST:-_AT_REST] for order in range(3)])


def _motion(rest: np.ndarray, offsets: Array | np.ndarray, bases: np.ndarray) -> Motion:
    travel, velocity, acceleration = jnp.asarray(bases) @ offsets
    return Motion(rest + travel, velocity, acceleration)


def _shares(ranges: _Ranges, motion: Motion, effort: Array) -> Array:
    """Return each speed, acceleration and effort as a share of what may be used."""
    values = jnp.stack([motion.velocity, motion.acceleration, effort])
    return jnp.abs(values) / np.stack([ranges.speed, ranges.acceleration, ranges.effort])[:, None]


def _optimised(
    information: Information,
    ranges: _Ranges,
    rest: np.ndarray,
    bases: np.ndarray,
    seed: int,
    display: Callable[[str, float], None],
) -> tuple[np.ndarray, float]:
    """Return the splines' coefficients, and how much narrower they make the intervals.

    A spline lies within the range of its coefficients, so clipping those keeps the positions'
    limits exactly. The other limits are penalties.
    """
    arm = information.arm

    def loss(offsets: Array) -> tuple[Array, Array]:
        motion = _motion(rest, offsets, bases)
        load = loads(arm, motion)
        log_variance = information.log_variance(motion, load)
        excess = jnp.maximum(_shares(ranges, motion, efforts(arm, motion, load)) - 0.95, 0.0)
        pushes = information.pushes(load)
        weaker = jnp.minimum(jnp.max(pushes, axis=0), jnp.max(-pushes, axis=0))
        # This grows gently, so that a gear which the weight always holds down spoils nothing else.
        unreversed = _REVERSING * jnp.sum(jnp.log1p(jnp.maximum(_PUSH - weaker, 0.0)))
        penalty = _PENALTY * jnp.mean(jnp.sum(excess**2, (0, 2)))
        return log_variance + unreversed + penalty, log_variance

    optimizer = optax.adam(optax.cosine_decay_schedule(_STEP_SIZE, _STEPS, 0.02))
    strides = ranges.speed * _KNOT_SPACING
    bounds = ranges.lower - rest, ranges.upper - rest

    @marked
    def step(offsets: Array, state: optax.OptState) -> tuple[Array, optax.OptState, Array]:
        gradient, log_variance = jax.grad(loss, has_aux=True)(offsets)
        change, state = optimizer.update(jnp.nan_to_num(gradient), state)
        return jnp.clip(offsets + strides * jnp.asarray(change), *bounds), state, log_variance

    rng = np.random.default_rng(seed)
    count = bases.shape[2]
    # No gradient leads there from a pose in which the weight holds a gear firmly on one flank.
    journey = _balanced_pose(information, ranges, rest, rng) - rest
    # The first guess goes there and back at half of the top speed. These count to the nearer end.
    knots = np.minimum(np.arange(1, count + 1), np.arange(count, 0, -1))[:, None]
    approach = np.clip(journey, -0.5 * strides * knots, 0.5 * strides * knots)
    offsets = jnp.clip(approach + 0.5 * _wander(rng, count, strides), *bounds)
    state = optimizer.init(offsets)
    history = []
    for done in range(_STEPS):
        display("optimising" if done else "compiling", done / _STEPS)
        offsets, state, log_variance = step(offsets, state)
        history.append(float(log_variance))
    return np.asarray(offsets), math.exp((history[0] - history[-1]) / 2)


def _balanced_pose(
    information: Information, ranges: _Ranges, rest: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return a pose near `rest` in which the weight hardly loads the loose gears.

    An arm may also hang, but there is usually a floor. So a higher pose is preferred.
    """
    if not information.gears:
        return rest
    tree = information.arm.tree()
    up = -np.array(tree["gravity"], float) / (np.linalg.norm(tree["gravity"]) or 1.0)
    zeros = 0 * rest

    def residuals(pose: np.ndarray) -> np.ndarray:
        pushes = information.pushes(link_efforts(pose, zeros, zeros, tree))
        return np.r_[pushes, pose - rest]

    def cost(pose: np.ndarray) -> float:
        heights = [up @ link.pivot for link in link_motions(pose, zeros, zeros, tree)]
        lowest = min(heights) / (np.ptp(heights) + 1e-9)
        return float(np.sum(residuals(pose) ** 2) - _PUSH * lowest)

    bounds = ranges.lower - 1e-9, ranges.upper + 1e-9
    starts = np.clip(
        rest + rng.uniform(-1, 1, (_TRIED_POSES, len(rest))), ranges.lower, ranges.upper
    )
    poses = (
        scipy.optimize.least_squares(residuals, start, bounds=bounds, max_nfev=20).x
        for start in starts
    )
    return min(poses, key=cost)


def _wander(rng: np.random.Generator, count: int, strides: np.ndarray) -> np.ndarray:
    """Return coefficients that wander widely and smoothly, by about half of the `strides`."""
    places = np.arange(1, count + 1)
    harmonics = np.arange(1, count // 3 + 2)
    waves = np.sin(np.pi * np.outer(places, harmonics) / (count + 1))
    sizes = rng.standard_normal((waves.shape[1], len(strides)))
    offsets = waves @ (sizes / harmonics[:, None])
    steps = np.abs(np.diff(offsets, axis=0, prepend=0.0, append=0.0))
    return offsets * 0.7 * strides / steps.max(axis=0)


def _within_ranges(
    arm: Arm, ranges: _Ranges, rest: np.ndarray, offsets: np.ndarray, bases: np.ndarray
) -> tuple[Motion, Array, Array]:
    """Shrink a motion until every sample is within the ranges. Return it, its loads and efforts."""

    @jax.jit
    def evaluate(motion: Motion) -> tuple[Array, Array, Array]:
        load = loads(arm, motion)
        effort = efforts(arm, motion, load)
        return load, effort, jnp.max(_shares(ranges, motion, effort), axis=(0, 1))

    for scale in np.r_[1 - 0.01 * np.arange(20), 0.8 ** np.arange(1, 20)]:
        motion = _motion(rest, scale * offsets, bases)
        load, effort, shares = evaluate(motion)
        if jnp.max(shares) <= 1:
            return motion, load, effort
    _, _, shares_at_rest = evaluate(_motion(rest, 0 * offsets, bases))
    name = arm.joints[int(jnp.argmax(shares_at_rest))]
    problem = f"is too low: holding the initial pose takes over {100 * _SHARE:g} % of it."
    raise InputError(f"{problem} Raise it, or start from another pose.", f"limits.{name}.effort")


def _reversals(pushes: np.ndarray) -> int:
    """Count the changes of a load from clearly one sign to clearly the other."""
    signs = np.sign(pushes[np.abs(pushes) > 1])
    return int(np.count_nonzero(np.diff(signs)))
