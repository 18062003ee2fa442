"""The growth of wear over many cycles, by cycle jumping.

A few cycles are simulated with the worn shapes, and their wear is scaled up to many, after Mukras,
Kim, Sawyer and others (2009). That is an integration in the number of cycles, here by Heun's
method.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import jax
import numpy as np

from .._errors import ComputationError, InputError
from .._fields import Count, Number, Real, Requirement
from .._part import Part
from ..mechanism.joints.pin import AbstractPin
from ..mechanism.mechanism import Mechanism
from ..simulation.run import simulate
from ..simulation.solver import Solver

_MOST_JUMPS = 1000
_WORN_OUT = 0.5
"""The clearance, as a share of the bearing's radius, beyond which a pin is no longer a pin."""
_MOST_CHANGE = 0.1
"""The most that a rate may change across a jump, as a share of its surface's greatest."""
_STABLE_JUMP = 16.0
"""A jump below this over the square of the bins is stable, as found with a load that turns.

Wear levels a profile's ripples as diffusion does, so the finer the bins, the shorter the jump.
"""

Depths = Mapping[str, np.ndarray]
"""Worn profiles (m), by their keys in the mechanism."""


class CycleJumping(Part):
    """The settings of cycle jumping.

    Args:
        period: The duration of one cycle of the machine (s).
        settle: The number of cycles that each run leaves out, for its transient to die away.
        average: The number of further cycles over which the rate of wear is averaged.
        jump: The most that any place may wear in one jump, as a share of the gap there. Jumps
            are shortened where the profile's bins are too fine for that.
    """

    period: Real = Number("s", above=0).field()
    settle: Real = Number(at_least=0).field(2.0)
    average: int = Count().field(4)
    jump: Real = Number(above=0, at_most=1).field(0.05)

    def requirements(self) -> Iterator[Requirement]:
        yield Requirement("average", self.average <= 10_000, "must be at most 10,000 cycles.")


class WearState(NamedTuple):
    """The wear of the joints after so many `cycles`."""

    cycles: float
    depths: Depths
    clearances: Mapping[str, float]
    """The worn clearance (m) of each joint, by name."""
    rates: Depths
    """The depth (m) that is worn in one cycle, with the keys and shapes of `depths`."""
    scatter: Mapping[str, float]
    """The relative standard error of each joint's rate, from the differences between cycles."""


def wearing_joints(mechanism: Mechanism) -> dict[str, AbstractPin]:
    """Return the joints that have a law of wear, by name. Raise `InputError` if there are none."""
    joints = {
        name: joint
        for name, joint in mechanism.joints.items()
        if isinstance(joint, AbstractPin) and joint.wear is not None
    }
    if not joints:
        example = 'wear = { coefficient = "1e-14 1/Pa", length = "10 mm" }'
        raise InputError(f"none of them wears. Give a loose hinge {example}.", "joints")
    return joints


@jax.jit
def _gap_ratio(worn: AbstractPin, before: AbstractPin) -> Real:
    return worn.gap_at_start() / before.gap_at_start()


def reseated(mechanism: Mechanism, values: Mapping[str, Real]) -> Mechanism:
    """Return the mechanism with new `values`, and each pin's initial eccentricity scaled to suit.

    The eccentricity and its rate grow with the gap, so that a pin which rested on its bearing still
    does.
    """
    changed = mechanism.with_values(values)
    starts = {}
    for name, joint in wearing_joints(changed).items():
        for field in ("eccentricity", "eccentricity_rate"):
            if (initial := getattr(joint.initial, field)) is not None:
                growth = float(_gap_ratio(joint, wearing_joints(mechanism)[name]))
                starts[f"joints.{name}.initial.{field}"] = [growth * part for part in initial]
    return changed.with_values(starts)


class _Surface(NamedTuple):
    """A bearing or a journal that wears: its `joint`, and the `output` of its worn depth."""

    joint: str
    output: str
    initial_depth: np.ndarray


def _surfaces(joints: Mapping[str, AbstractPin]) -> dict[str, _Surface]:
    """Return each surface that wears, by the key of its depth in the mechanism."""
    surfaces = {}
    for name, joint in joints.items():
        assert joint.wear is not None
        for prefix in joint.wear.prefixes():
            given = getattr(joint.wear, f"{prefix}depth")
            depth = np.zeros(joint.wear.bins) if given is None else np.asarray(given)
            output = f"joints.{name}.{prefix}wear_depth"
            surfaces[f"joints.{name}.wear.{prefix}depth"] = _Surface(name, output, depth)
    return surfaces


def _relative_error(amounts: np.ndarray) -> float:
    """Return the standard error of the mean wear of some cycles, as a share of that mean."""
    if len(amounts) < 2:
        return 0.0
    error = np.std(amounts, ddof=1) / math.sqrt(len(amounts))
    return float(error / max(np.mean(amounts), 1e-300))


def stages(
    mechanism: Mechanism,
    jumping: CycleJumping,
    solver: Solver,
    start: float,
    cycles: float,
    is_enough: Callable[[WearState], bool],
) -> Iterator[WearState]:
    """Yield the state of wear before the first jump and after each, with runs from `start` (s).

    It begins with the wear that the mechanism already has. It ends at `cycles`, at a state that
    `is_enough`, when a pin is worn out, or when nothing wears any more.

    Raises:
        ComputationError: If a run fails, or too many jumps are needed.
    """
    joints = wearing_joints(mechanism)
    surfaces = _surfaces(joints)
    outputs = [surface.output for surface in surfaces.values()]
    outputs += [f"joints.{name}.worn_clearance" for name in joints]
    # A run is read at its start, when it has settled, and after each further cycle.
    times = start + jumping.period * np.r_[0.0, jumping.settle + np.arange(jumping.average + 1)]

    def stage_at(cycles: float, depths: Depths) -> WearState:
        """Simulate a few cycles with these worn shapes, and measure their rates of wear."""
        run = simulate(reseated(mechanism, depths), times, solver, start=start, outputs=outputs)
        if not run.status.ok:
            raise ComputationError(f"after {cycles:.3g} cycles of wear, {run.status.message}")
        worn = {key: np.diff(run[surface.output][1:], axis=0) for key, surface in surfaces.items()}
        scatter = {}
        for name in joints:
            amounts = [worn[key].sum(axis=1) for key in surfaces if surfaces[key].joint == name]
            scatter[name] = _relative_error(np.sum(amounts, axis=0))
        clearances = {name: float(run[f"joints.{name}.worn_clearance"][0]) for name in joints}
        rates = {key: np.maximum(per_cycle.mean(axis=0), 0.0) for key, per_cycle in worn.items()}
        return WearState(cycles, depths, clearances, rates, scatter)

    now = stage_at(0.0, {key: surface.initial_depth for key, surface in surfaces.items()})
    yield now
    jump = float(jumping.jump)
    bins = max(surface.initial_depth.size for surface in surfaces.values())
    stable_jump = _STABLE_JUMP / bins**2
    for _ in range(_MOST_JUMPS):
        radii = {name: joint.bearing_radius for name, joint in joints.items()}
        is_worn_out = any(now.clearances[name] > _WORN_OUT * radii[name] for name in joints)
        fastest = max(  # The greatest share of its gap that any place wears in a cycle.
            np.max(rate / (joints[surfaces[key].joint].radial_clearance() + now.depths[key]))
            for key, rate in now.rates.items()
        )
        longest = float(jump / fastest) if fastest > 0 else math.inf
        step = min(cycles - now.cycles, longest)
        if is_worn_out or is_enough(now) or not 1e-9 * now.cycles < step < math.inf:
            return
        # Heun's method: the jump is made again, with the mean of the rates at its two ends.
        predicted = stage_at(now.cycles + step, _after_cycles(now.depths, now.rates, step))
        # The rates of a pin that rattles change however short the jump, so halving must end.
        if jump > stable_jump and _rates_have_changed(now, predicted):
            jump = max(jump / 2, stable_jump)
            continue
        halfway = _after_cycles(now.depths, now.rates, step / 2)
        now = stage_at(predicted.cycles, _after_cycles(halfway, predicted.rates, step / 2))
        yield now
        jump = min(1.1 * jump, float(jumping.jump))
    cure = "Allow a larger jump, or use fewer bins."
    raise ComputationError(f"the wear needs over {_MOST_JUMPS:,} jumps. {cure}")


def _rates_have_changed(before: WearState, after: WearState) -> bool:
    return any(
        np.max(np.abs(after.rates[key] - rate)) > _MOST_CHANGE * np.max(rate)
        for key, rate in before.rates.items()
    )


def _after_cycles(depths: Depths, rates: Depths, cycles: float) -> Depths:
    return {key: depth + cycles * rates[key] for key, depth in depths.items()}
