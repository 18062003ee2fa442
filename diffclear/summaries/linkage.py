"""A driven linkage through its cycle: whether it locks, its strokes, and how it passes on force."""

import dataclasses
import itertools
import math
import warnings
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import jax
import numpy as np

from .._errors import ComputationError, InputError
from ..dynamics.transmission_angles import transmission_angles
from ..dynamics.travel import Lock, travel
from ..mechanism.algebra import norm, vector
from ..mechanism.body import GROUND
from ..mechanism.cycle import cycle_of, rhythms
from ..mechanism.joints.base import AbstractJoint
from ..mechanism.mechanism import Mechanism
from ..mechanism.topology import coupled_joints
from ..simulation.run import Run, simulate
from ..simulation.solver import Solver
from .unloading import Unloading, loads_across_play, unloadings

CHANGE_POINT = math.radians(1.5)
"""A transmission angle below this is zero, for all that the samples can tell."""

_STEPS = 360
"""The samples in a turn of the fastest drive."""
_MOST_TURNS = 24
_UNKNOWN_TURNS = 8
"""A feed, or a user's function of time, is sampled as if it made so many turns."""
_RUN_IN = 2
"""The cycles in which whatever is not driven may settle."""
_MOST_SOLVER_STEPS = 100_000


class Link(NamedTuple):
    """The `length` (m) of a `body` between the centres of two `joints`."""

    body: str
    joints: tuple[str, str]
    length: float


class Linkage(NamedTuple):
    """What a mechanism without its play does at some `times` (s), in SI units."""

    times: np.ndarray
    is_cycle: bool
    """Whether the times are one whole cycle, and not only those of the run or the recordings."""
    links: list[Link]
    angles: dict[str, np.ndarray]
    """The transmission angle at each time, by joint."""
    lock: str | None
    """Where it would lock, if it were driven for longer."""
    run: Run | None = None
    failure: str | None = None
    """Why there is no `run`, and so no strokes or loads."""
    strokes: Mapping[str, float] = {}
    """The range of each hinge or slide. It is infinite for one that goes round."""
    unloadings: Mapping[str, Unloading] = {}

    @property
    def has_change_point(self) -> bool:
        return any(np.nanmin(angle) < CHANGE_POINT for angle in self.angles.values())


def linkage_of(
    mechanism: Mechanism, solver: Solver, span: tuple[float, float] | None = None
) -> Linkage | None:
    """Drive a mechanism through its cycle, or return None if it is not a driven linkage.

    Args:
        mechanism: The model. It needs a prescribed motion, and a loop or a loose joint.
        solver: Its solver, which matters only if it is the rigid one.
        span: The first and last time (s) for which it is driven, if it does not run on and on.

    Raises:
        InputError: If it locks in its cycle, and within any `span`.
    """
    geometry = mechanism._with_fields(forces={}, sensors={})
    has_loops = bool(mechanism.topology().loops)
    if geometry.measured_inputs() or not _drives(mechanism):
        return None
    # The loads' rhythms count too, if they share a cycle with the drives.
    period = cycle_of(geometry)
    if period:
        period = cycle_of(mechanism) or period
    start, end = span or (0.0, math.inf)
    hertz = max((rhythm.hertz for rhythm in rhythms(mechanism)), default=0.0)
    longest = _MOST_TURNS / hertz if hertz else math.inf
    duration = period or min(end - start, longest)
    if span is None and len(list(rhythms(geometry))) < len(_drives(mechanism)):
        return None  # Nothing says how far a feed goes.
    has_something_to_show = has_loops or (period and loads_across_play(mechanism))
    if not (duration and has_something_to_show):
        return None
    turns = duration * hertz or _UNKNOWN_TURNS
    count = round(_STEPS * np.clip(turns, 1, _MOST_TURNS))
    times = np.linspace(start, start + duration, count + 1)

    angles = {}
    lock = None
    if has_loops:
        moved = travel(mechanism, times)
        if moved.lock is not None:
            lock = _lock_text(mechanism, moved.lock)
            if moved.lock.time < end:
                raise _refusal(mechanism, moved.lock, is_endless=span is None)
            times = np.linspace(start, end, count + 1)
            moved = travel(mechanism, times)
        angles = transmission_angles(moved)
    is_cycle = period is not None and lock is None
    linkage = Linkage(times, is_cycle, list(_links(mechanism)), angles, lock)
    try:
        run = _ideal_run(mechanism, solver, times, _RUN_IN * duration if is_cycle else 0.0)
    except (ComputationError, InputError) as error:
        return linkage._replace(failure=str(error))
    step = math.tau * (hertz * np.ptp(times) or 1.0) / count  # The drive's turn (rad) in a sample.
    # At a change point the forces in rigid links have no bound.
    loads = {} if linkage.has_change_point else unloadings(mechanism, run, step, is_cycle)
    return linkage._replace(run=run, strokes=_strokes(mechanism, run, is_cycle), unloadings=loads)


def _drives(mechanism: Mechanism) -> list[str]:
    """Name the joints whose prescribed motion is not a standstill."""
    return [
        name
        for name, joint in mechanism.joints.items()
        if joint.steady_speed() or callable(getattr(joint, "motion", None))
    ]


def _loop_joints(mechanism: Mechanism, loop: str) -> list[str]:
    """Name the joints of a loop alone, without those of the loops that it shares some with."""
    topology = mechanism.topology()
    return coupled_joints(topology._replace(loops=(loop,)), mechanism.joints)[0]


def _drives_of(mechanism: Mechanism, loop: str) -> list[str]:
    """Name the drives that move a loop. All are suspect if it is driven through a gear."""
    groups = coupled_joints(mechanism.topology(), mechanism.joints)
    group = next(group for group in groups if loop in group)
    return [name for name in _drives(mechanism) if name in group] or _drives(mechanism)


def _lock_text(mechanism: Mechanism, lock: Lock) -> str:
    places = []
    for name in _drives_of(mechanism, lock.loop):
        position = float(mechanism.drive(name, lock.time).position)
        turns = mechanism.joints[name].effort == "torque"
        amount = f"{math.degrees(position):.1f} deg" if turns else f"{1e3 * position:.4g} mm"
        places.append(f"{name} is at {amount}")
    loop = ", ".join(_loop_joints(mechanism, lock.loop))
    return (
        f"the linkage locks when {' and '.join(places)} (t = {lock.time:.4g} s): the loop through "
        f"{loop} cannot be closed beyond that."
    )


def _refusal(mechanism: Mechanism, lock: Lock, is_endless: bool) -> InputError:
    drive = _drives_of(mechanism, lock.loop)[0]
    cure = "Check the links' lengths (parent_at and child_at), or "
    if not mechanism.joints[drive].steady_speed():
        cure += "give the drive less travel."
    elif is_endless:
        cure += (
            "if the drive is not meant to go round, give it a motion that swings, or a known start "
            "and a [simulate] duration that ends sooner."
        )
    else:
        cure += "end the run sooner, or give the drive a motion that swings."
    return InputError(f"{_lock_text(mechanism, lock)} {cure}", f"joints.{drive}")


def _only_turns(joint: AbstractJoint) -> bool:
    """Whether a joint is a pin or a ball: apart from any play, it turns and does not slide."""
    return {motion.kind.turns for motion in joint.motions() if motion.play is None} == {True}


def _links(mechanism: Mechanism) -> Iterator[Link]:
    """Yield the distance between each two pins or balls of the loops that are on one body."""
    groups = coupled_joints(mechanism.topology(), mechanism.joints)
    joints = {name: mechanism.joints[name] for group in groups for name in group}
    for body in (*mechanism.bodies, GROUND):
        centres = {
            name: vector(joint.child_at if joint.child == body else joint.parent_at)
            for name, joint in joints.items()
            if body in (joint.parent, joint.child) and _only_turns(joint)
        }
        for one, other in itertools.combinations(centres, 2):
            if length := float(norm(centres[one] - centres[other])):
                yield Link(body, (one, other), length)


def _ideal_run(mechanism: Mechanism, solver: Solver, times: np.ndarray, run_in: float) -> Run:
    """Simulate the mechanism without its play, and report it `run_in` seconds after `times`."""
    ideal = mechanism.without_play()
    # Unless a controller may read them, the sensors' filters would only shorten the steps.
    has_control = any(key.startswith("forces.") for key in ideal.stateful_parts())
    ideal = ideal.with_rigid_gears(ideal.sensors if has_control else ())
    if not (solver.is_rigid and ideal.interfaces()):
        solver = Solver(max_steps=_MOST_SOLVER_STEPS)
    with warnings.catch_warnings(action="ignore"):  # The mechanism with its play has given them.
        run = simulate(ideal, times + run_in, solver, start=float(times[0]))
    if not run.status.ok:
        raise ComputationError(run.status.message)
    return dataclasses.replace(run, outputs=jax.device_get(run.outputs))


def _strokes(mechanism: Mechanism, run: Run, is_cycle: bool) -> dict[str, float]:
    strokes = {}
    for name, joint in mechanism.joints.items():
        if joint.effort:
            turns = joint.effort == "torque"
            path = np.asarray(run[f"joints.{name}.{'angle' if turns else 'position'}"])
            goes_round = turns and is_cycle and abs(path[-1] - path[0]) > 0.99 * math.tau
            strokes[name] = math.inf if goes_round else float(np.ptp(path))
    return {name: stroke for name, stroke in strokes.items() if stroke}
