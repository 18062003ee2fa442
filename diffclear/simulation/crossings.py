"""What a step did at the switches that it crossed: the pulses it missed, and the jumps it took."""

from collections.abc import Callable
from functools import partial
from typing import Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import stop_gradient
from jaxtyping import Array, Float

from .._fields import Real
from .._jax.switches import PerSwitch, Source, Switches
from .._jax.tangents import is_pushing_forward, tangent_of
from ..dynamics.system import State
from .method import Rate, StepInterpolant

_Total = TypeVar("_Total")

_BISECTIONS = 32
"""A crossing is found to within two to the minus this power of its step."""

_MOST_CROSSINGS = 16
"""A step that crosses more is refused."""

_DEFECT_WEIGHT = 0.1
"""The share of a step for which a defect is taken to last. An interpolant's slope is less accurate
than the step's end, so a defect that lasted all of it would refuse steps that are sound."""

_SLIDING_WEIGHT = 1e-3
"""The same at a switch on a speed. The motion may slide along that, and cross it in every step, so
it counts for no more than a jump does in a method's own estimate."""


class Crossing(NamedTuple):
    """A change in the outcomes, between the shares `left` and `right` of the way through a step."""

    since: Array
    """The share at which the last crossing was, or zero."""
    left: Array
    right: Array
    before: PerSwitch
    after: PerSwitch


class Defect(NamedTuple):
    """An error in each state that a step's own estimate may lack, and the same for its tangent."""

    states: State
    tangents: State


class _Folding(NamedTuple, Generic[_Total]):
    """The count of crossings, the share and the outcomes after the last, and a running total."""

    crossings: Array
    share: Array
    outcomes: PerSwitch
    total: _Total


class Passage(NamedTuple):
    """One step's way among the `switches`, from the outcomes `first` that the last step left.

    The step's times count from `origin`.
    """

    switches: Switches
    step: StepInterpolant
    origin: Real
    first: PerSwitch

    def point(self, share: Real) -> tuple[Real, State]:
        """Return the time and the state at a share of the way through the step."""
        start = self.step.start
        end = self.step.end
        return self.origin + (start + share * (end - start)), self.step.dense(share)

    def outcomes(self, share: Real) -> PerSwitch:
        return self.switches.outcomes(*stop_gradient(self.point(share)))

    def next_crossing(self, since: Array, before: PerSwitch, last: PerSwitch) -> Crossing:
        """Find the first change from the outcomes `before`, given the `last` ones of the step."""

        def halve(_: int, bracket: Crossing) -> Crossing:
            middle = (bracket.left + bracket.right) / 2
            outcomes = self.outcomes(middle)
            is_before = jnp.all(outcomes == before)
            return bracket._replace(
                left=jnp.where(is_before, middle, bracket.left),
                right=jnp.where(is_before, bracket.right, middle),
                after=jnp.where(is_before, bracket.after, outcomes),
            )

        whole = Crossing(since, since, jnp.ones(()), before, last)
        return jax.lax.fori_loop(0, _BISECTIONS, halve, whole)

    def fold(
        self,
        update: Callable[[_Total, Crossing], _Total],
        initial: _Total,
        most: Real = _MOST_CROSSINGS,
    ) -> tuple[_Total, Array]:
        """Update a total at each crossing in turn. Return it, and whether `most` were too few."""
        last = self.outcomes(1.0)

        def goes_on(so_far: _Folding[_Total]) -> Array:
            return jnp.any(so_far.outcomes != last) & (so_far.crossings < most)

        def cross(so_far: _Folding[_Total]) -> _Folding[_Total]:
            crossing = self.next_crossing(so_far.share, so_far.outcomes, last)
            count = so_far.crossings + 1
            return _Folding(count, crossing.right, crossing.after, update(so_far.total, crossing))

        start = _Folding(jnp.array(0), jnp.zeros(()), stop_gradient(self.first), initial)
        end = jax.lax.while_loop(goes_on, cross, start)
        return end.total, jnp.any(end.outcomes != last)


def missed_error(passage: Passage, rate: Rate) -> Defect:
    """Estimate the error of a step from how far its path is from the equations at the switches.

    A pulse lies at a switch or between two, so the defect is taken at each, and midway from the
    last. The `rate` counts time from the origin, as the step does.
    """
    length = passage.step.end - passage.step.start
    cannot_slide = np.array([Source.OTHER not in source for source in passage.switches.sources])

    def probe(weight: Array, worst: Defect, share: Array) -> tuple[Defect, None]:
        state, slope = jax.jvp(passage.step.dense, (share,), (jnp.ones(()),))
        time = passage.step.start + share * length
        defect = weight * (length * rate(time, state) - slope)
        tangent = tangent_of(defect) if is_pushing_forward() else jnp.zeros_like(defect)
        sizes = stop_gradient(Defect(jnp.abs(defect), jnp.abs(tangent)))
        return jax.tree.map(jnp.maximum, worst, sizes), None

    def update(worst: Defect, crossing: Crossing) -> Defect:
        passes = jnp.any(cannot_slide & (crossing.after != crossing.before))
        weight = jnp.where(passes, _DEFECT_WEIGHT, _SLIDING_WEIGHT)
        shares = jnp.stack([(crossing.since + crossing.left) / 2, crossing.right])
        return jax.lax.scan(partial(probe, weight), worst, shares)[0]

    zeros = jnp.zeros(jax.eval_shape(passage.step.dense, 0.0).shape)
    worst, too_many = passage.fold(update, Defect(zeros, zeros))
    return worst._replace(states=worst.states + jnp.where(too_many, 1e100, 0.0))


class _Saltation(NamedTuple):
    """How the end of a step responds to the jumps within it."""

    by_level: Float[Array, "switches state"]
    """The change of state for a unit rise in each level, which brings its jump forward."""
    by_length: State
    """What the step's own derivative by its length lacks, since its last rate is not its mean."""


def saltation(passage: Passage, y0: State, y1: State) -> State:
    """Return zeros whose derivative is what the times of the jumps add to the end of a step.

    This is the saltation term of Kong, Payne, Zhu and Johnson (2024), arXiv:2306.06862. The error
    control keeps a step with a jump so short that the levels' tangents are constant in it.
    """
    length = passage.step.end - passage.step.start
    frozen = passage._replace(
        step=stop_gradient(passage.step), origin=stop_gradient(passage.origin)
    )
    mean_rate = stop_gradient((y1 - y0) / jnp.where(length > 0, length, 1.0))

    def update(total: _Saltation, crossing: Crossing) -> _Saltation:
        by_level, last_rate, jumped = stop_gradient(_jump(frozen, crossing, total.by_level))
        return _Saltation(by_level, jnp.where(jumped, last_rate - mean_rate, total.by_length))

    zeros = _Saltation(jnp.zeros((len(passage.switches), len(y0))), jnp.zeros(len(y0)))
    total, _ = frozen.fold(update, zeros)
    levels = passage.switches.levels(passage.origin + passage.step.start, y0)
    # Both are zero, so only their derivatives add to the state.
    rises = levels - stop_gradient(levels)
    stretch = length - stop_gradient(length)
    return jnp.sum(total.by_level * rises[:, None], axis=0) + total.by_length * stretch


def _jump(passage: Passage, crossing: Crossing, by_level: Array) -> tuple[Array, State, Array]:
    """Add one crossing to `_Saltation.by_level`. Return it, the rate after, and if that jumped."""
    switches = passage.switches
    left = passage.point(crossing.left)
    right = passage.point(crossing.right)
    slots = jnp.arange(len(switches))

    def holding(point: tuple[Real, State], is_held: Array) -> tuple[State, PerSwitch]:
        return stop_gradient(switches.holding(*point, is_held, crossing.before))

    def level_rate(rate: State, index: Array) -> Array:
        rates = jax.jvp(switches.levels, left, (jnp.ones(()), rate))[1]
        return stop_gradient(rates[index])

    # A switch that turns only because an earlier one did has no time of its own. That is tried a
    # little later, since the crossing itself may be where the code tests for equality.
    jumps = jnp.asarray(switches.jumps)
    _, unaided = holding(passage.point(crossing.right + 1e-3), jumps)
    causes = jumps & (crossing.after != crossing.before) & (unaided != crossing.before)

    def release(carry: tuple[Array, State, Array]) -> tuple[Array, State, Array]:
        """Let one switch go, so that jumps which coincide each get their own share."""
        is_held, before, rows = carry
        index = jnp.argmax(is_held)
        is_held &= slots != index
        # The others are held as they were found, since rounding might put them back at `right`.
        outcomes = jnp.where(is_held, crossing.before, crossing.after)
        after = stop_gradient(switches.holding(*right, causes, outcomes))[0]
        row = _per_level(after - before, level_rate(before, index))
        return is_held, after, rows + jnp.where((slots == index)[:, None], row[None, :], 0.0)

    before = holding(left, causes)[0]
    start = causes, before, by_level
    _, after, crossed = jax.lax.while_loop(lambda carry: jnp.any(carry[0]), release, start)

    # If both sides push towards the switch, as dry friction does at rest, the motion slides along
    # it (Filippov's solution). However often the steps then cross it, its level cannot change.
    index = jnp.argmax(causes)
    approach = level_rate(before, index)
    retreat = level_rate(after, index)
    row = _per_level(after - before, approach - retreat)
    sliding = jnp.where((slots == index)[:, None], row[None, :], by_level)
    return jnp.where(approach * retreat < 0, sliding, crossed), after, jnp.any(causes)


def _per_level(jump: State, level_rate: Array) -> State:
    """Divide a jump in the rate by the rate of its level. Without the latter it has no time."""
    row = jump / level_rate
    return jnp.where(jnp.isfinite(row), row, 0.0)
