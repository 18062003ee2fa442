"""The error of a step against the tolerance, for the motion and for its derivatives."""

from typing import NamedTuple

import jax.numpy as jnp
from jax.lax import stop_gradient
from jaxtyping import Array

from .._fields import Real
from .._jax.tangents import is_pushing_forward, max_over_directions, tangent_of
from ..dynamics.system import State
from .crossings import Defect
from .equations import Equations

_HEADROOM = 10.0
"""A state's scale is at most this many times the largest size that it has had."""

_ROUNDING = 1e-16
"""The rounding error (m or rad) of a position. No smaller error in one step is pursued."""

_TANGENT_FACTOR = 1e3
"""Tangents are held to this many times the tolerance. Any tighter, and a rattling joint takes more
steps for no gain, since the error of the motion then dominates its derivatives."""

_LOOSEST_FOR_TANGENTS = 1e-2
"""They are never held to a looser tolerance than this."""

_MIXTURE_MARGIN = 5.0
"""A mixture of directions is held this many times tighter, since their errors can cancel in it."""


class Sizes(NamedTuple):
    """What the solve has shown so far of the size of each state."""

    peaks: State
    """The largest magnitude that each state has had."""
    tangents: State | None
    """The size of each tangent, integrated over time and divided by the whole duration.

    A peak would not do: an impact makes a brief spike, far larger than the derivative after it.
    Friction's deflections forget their errors, so theirs is the peak.
    It is None where the solve is not being differentiated.
    """


class StepError(NamedTuple):
    """The error norm: a root mean square over the states, under 1 for a step that may be kept.

    Each state counts against its size plus a scale. The scale comes from the geometry, and shrinks
    to suit a motion that stays small. Each direction of differentiation has an error of its own,
    and the worst of them all decides.
    """

    equations: Equations
    tolerance: Real
    min_step: Real
    duration: Real
    is_mixture: bool
    """Whether one direction stands for all the inputs, as it does before a reverse pass."""

    def begin(self, initial: State) -> Sizes:
        tangents = jnp.zeros_like(initial) if is_pushing_forward() else None
        return Sizes(jnp.abs(stop_gradient(initial)), tangents)

    def estimate(
        self, sizes: Sizes, step: Real, y0: State, y1: State, y_error: State, missed: Defect | None
    ) -> tuple[Array, Sizes]:
        """Return the error of a step from `y0` to `y1`, and the sizes if it is kept.

        `y_error` is the method's estimate, and `missed` is what that may have overlooked.
        """
        nominal, step = stop_gradient((self.equations.error_scale(0.0, y0), step))
        checked = nominal < jnp.inf
        # An error in speed is negligible if it moves nothing beyond rounding within the step.
        negligible = _ROUNDING * (1 + 1 / jnp.maximum(step, 1e-100))
        size = stop_gradient(jnp.maximum(jnp.abs(y0), jnp.abs(y1)))
        peaks = jnp.maximum(sizes.peaks, size)
        scale = jnp.minimum(nominal, _HEADROOM * peaks + negligible / self.tolerance) + size
        errors = stop_gradient(y_error)
        if missed is not None:
            errors = jnp.abs(errors) + missed.states
        error = _rms(errors / jnp.where(checked, scale, jnp.inf)) / self.tolerance
        if sizes.tangents is None:
            return error, Sizes(peaks, None)

        # The tangents have no scale but their own size so far, which `Sizes` describes.
        latest = jnp.abs(tangent_of(y1))
        mean = sizes.tangents + latest * (step / (self.duration + step))
        tangents = jnp.where(
            self.equations.is_deflection, jnp.maximum(sizes.tangents, latest), mean
        )
        tolerance = jnp.minimum(_TANGENT_FACTOR * self.tolerance, _LOOSEST_FOR_TANGENTS)
        tolerance /= _MIXTURE_MARGIN if self.is_mixture else 1.0
        # The rounding of the motion, and of large tangents, spills into those that should be zero.
        motion = jnp.max(jnp.where(checked, peaks, 0.0), initial=1.0)
        largest = jnp.max(jnp.where(checked, sizes.tangents, 0.0), initial=0.0)
        allowed = tolerance * tangents + 10 * (_ROUNDING * motion + negligible * largest)
        errors = tangent_of(y_error)
        if missed is not None:
            errors = jnp.abs(errors) + missed.tangents
        ratios = jnp.where(checked, errors / allowed, 0.0)
        tangent_error = jnp.nan_to_num(_rms(ratios), nan=1e100, posinf=1e100)
        # A derivative that is not finite even in the shortest steps is truly so, and is let go.
        hopeless = ~jnp.isfinite(largest) | (step < 16 * self.min_step)
        error = jnp.maximum(error, max_over_directions(jnp.where(hopeless, 0.0, tangent_error)))
        return error, Sizes(peaks, tangents)


def _rms(values: Array) -> Array:
    return jnp.sqrt(jnp.sum(values**2) / max(len(values), 1))
