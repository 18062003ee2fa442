"""The loop that takes adaptive steps and fills in the samples.

`diffeqsolve` checks its sample times by calling back into Python. That keeps a solve out of the
compilation cache and ties it to the host, so the steps are taken here.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import equinox.internal as eqxi
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jax.lax import stop_gradient
from jaxtyping import Array

from .._fields import Real
from ..dynamics.system import State
from ..dynamics.touching import Gap
from .interpolation import Piece
from .step_error import Sizes
from .stepping import Course

STRETCH = 256
"""The steps from one checkpoint of a tape to the next."""


class Point(NamedTuple):
    """All that one step hands to the next."""

    course: Course
    state: State
    gaps: Gap
    method_state: Any
    sizes: Sizes | None
    """None where the errors are already known, as on a tape."""

    def flattened(self) -> tuple[Array, Callable[[Array], "Point"]]:
        """The point as a checkpoint's vector, and the function that turns such a vector back."""
        return ravel_pytree(self._replace(sizes=None))


class Step(NamedTuple):
    point: Point
    piece: Piece
    error: Array
    """Over the tolerance."""

    @property
    def kept(self) -> Array:
        return self.error < 1


class Tape(NamedTuple):
    """Enough to take the same steps again: the error of each, and a checkpoint now and then."""

    errors: Array
    checkpoints: Array
    steps: Array
    saved: Array
    """How many samples the steps reached."""


class Marched(NamedTuple):
    point: Point
    saved: Array
    """How many of the `samples` are filled in."""
    samples: Any
    seen: Any
    tape: Tape | None


def march(
    step: Callable[[Point], Step],
    first: Point,
    times: Array,
    budget: Real,
    most: int,
    *,
    see: Callable[[Any, Step], Any] = lambda seen, _: seen,
    seen: Any = None,
    taped: bool = False,
) -> Marched:
    """Step on to the end, or until the steps exceed `budget` or reach `most`."""
    loop = partial(eqxi.while_loop, kind="lax")

    def unfinished(own: Marched) -> Array:
        course = own.point.course
        return ~(course.arrived | course.stalled | (course.steps > budget))

    def advance(own: Marched) -> Marched:
        taken, tape = step(own.point), own.tape
        saved, samples = loop(
            lambda pair: taken.kept & (pair[0] < len(times)) & (times[pair[0]] <= taken.piece.end),
            lambda pair: (pair[0] + 1, pair[1].at[pair[0]].set(taken.piece.at(times[pair[0]]))),
            (own.saved, own.samples),
            max_steps=len(times),
            buffers=lambda pair: pair[1],
        )
        if tape is not None:
            # Each step overwrites the coming checkpoint, until its stretch is complete.
            count, vector = own.point.course.steps, taken.point.flattened()[0]
            checkpoints = tape.checkpoints.at[count // STRETCH + 1].set(stop_gradient(vector))
            tape = Tape(tape.errors.at[count].set(taken.error), checkpoints, count + 1, saved)
        return Marched(taken.point, saved, samples, see(own.seen, taken), tape)

    tape = None
    if taped:
        vector = first.flattened()[0]
        checkpoints = jnp.tile(stop_gradient(vector), (most // STRETCH + 2, 1))
        tape = Tape(jnp.zeros(most), checkpoints, jnp.array(0), jnp.array(0))
    samples = jnp.full((len(times), len(first.state)), jnp.inf)
    return loop(
        unfinished,
        advance,
        Marched(first, jnp.array(0), samples, seen, tape),
        max_steps=most,
        buffers=lambda own: (own.samples, *(own.tape or ())[:2]),
    )
