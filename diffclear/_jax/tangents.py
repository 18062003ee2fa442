"""Forward differentiation of a solve, in which the solver can look at its own tangents.

The error of the motion says nothing of the error of its derivatives. A mechanism at rest has no
error at any step, while a disturbance of it is amplified by every step that is too long. So the
step control weighs the tangents too, as sensitivity solvers such as CVODES do.

JAX lets no ordinary value depend on a tangent. `push_forward` makes the exception safe: it gives
the directions a named axis, over which `max_over_directions` reduces, so that all of them share
one sequence of steps. The result is not linear in the directions, and must never be transposed.
"""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, Float, PyTree

_Aux = TypeVar("_Aux")

DIRECTIONS = "diffclear directions"


def push_forward(
    function: Callable[[Array], tuple[PyTree[Array], _Aux]],
    point: Float[Array, " inputs"],
    directions: Float[Array, "directions inputs"],
) -> tuple[PyTree[Array], _Aux]:
    """Return the derivatives of `function`'s first result, directions last, and its second result.

    Any solve within is made accurate for those derivatives. Each direction should be about as large
    as a typical change of the point, which tells its effect from rounding errors.
    """

    def along(direction: Array) -> tuple[PyTree[Array], _Aux]:
        _, change, aux = jax.jvp(function, (point,), (direction,), has_aux=True)
        return change, aux

    return jax.vmap(along, out_axes=(-1, None), axis_name=DIRECTIONS)(directions)


def is_pushing_forward() -> bool:
    """Return whether the caller is being traced by `push_forward`."""
    # JAX has no query for a named axis, other than one that fails without it.
    try:
        jax.lax.axis_size(DIRECTIONS)
    except NameError:
        return False
    return True


@jax.custom_jvp
def tangent_of(value: Array) -> Array:
    """Return the derivative of `value` along the current direction of `push_forward`."""
    return jnp.zeros_like(value)


@tangent_of.defjvp
def _expose(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    zero = jnp.zeros_like(primals[0])
    # A second differentiation comes here if the first found the value constant.
    exposed = jax.lax.stop_gradient(tangents[0]) if is_pushing_forward() else zero
    return exposed, zero


def max_over_directions(value: Array) -> Array:
    """Return the largest `value` among all the directions of `push_forward`."""
    return jax.lax.pmax(jax.lax.stop_gradient(value), DIRECTIONS)


def all_directions(tangent: Array) -> Array:
    """Return a tangent along every direction of `push_forward`, as one array with those last."""
    if isinstance(tangent, SymbolicZero):
        return jnp.zeros((*tangent.shape, jax.lax.axis_size(DIRECTIONS)), tangent.dtype)
    return jax.lax.all_gather(tangent, DIRECTIONS, axis=jnp.ndim(tangent))


def own_direction(tangents: Array) -> Array:
    """Undo `all_directions`."""
    return tangents.at[..., jax.lax.axis_index(DIRECTIONS)].get(mode="promise_in_bounds")


def typical_change(values: Array) -> Array:
    """Guess a typical change of each input: its own size, or one SI unit if that is zero.

    A value that is merely near zero counts as a millionth, lest its effect be taken for rounding.
    """
    size = jnp.abs(jax.lax.stop_gradient(values))
    return jnp.where((size > 1e-15) & (size < jnp.inf), jnp.maximum(size, 1e-6), 1.0)
