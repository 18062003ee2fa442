"""A linear map with two ways to apply its transpose, of which the cheaper is chosen.

A rule for a derivative cannot tell whether JAX will evaluate its tangents, as `jacfwd` does, or
transpose them, as `grad` does. This primitive puts off the choice until that is known.
`jax.custom_vjp` would rule out forward mode, and `linear_call` has no rule for `vmap`.
"""

import dataclasses
from collections.abc import Callable, Sequence
from functools import partial

import jax
import jax.numpy as jnp
from jax.core import ShapedArray
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array, PyTree

from .vmapping import batch_size

_Apply = Callable[[Sequence[Array], Array], Array]
"""A function from the arrays that define a linear map, and a vector, to the vector's image."""


@dataclasses.dataclass(frozen=True, eq=False)
class _LinearMap:
    """The primitive's one parameter: the map, its transpose, and which of them is meant."""

    forward: _Apply
    backward: _Apply
    shapes: tuple[tuple[int, ...], tuple[int, ...]]
    """The shapes of the argument and of the result of `forward`."""
    budget: float
    is_transposed: bool = False

    def __call__(self, *arguments: Array) -> Array:
        *point, vector = arguments
        if not self.is_transposed:
            return self.forward(point, vector)
        # `_batch` has divided the budget among the cotangents that share this point.
        if self.budget >= 1:
            return self.backward(point, vector)
        return jax.vjp(partial(self.forward, point), jnp.zeros(self.shapes[0]))[1](vector)[0]


def linear_map(
    forward: Callable[[PyTree[Array], Array], Array],
    backward: Callable[[PyTree[Array], Array], Array],
    point: PyTree[Array],
    vector: Array,
    *,
    shape: tuple[int, ...],
    budget: float,
) -> Array:
    """Apply `forward(point, vector)`, which is linear in the vector, for a result of this `shape`.

    `backward(point, cotangent)` is its transpose. That is used for up to `budget` cotangents at one
    point; for more, JAX transposes `forward`. Neither function may close over a tracer, and each is
    traced only if it is used.
    """
    leaves, structure = jax.tree.flatten(point)

    def flat(function: Callable[[PyTree[Array], Array], Array]) -> _Apply:
        return lambda leaves, vector: function(structure.unflatten(leaves), vector)

    linear = _LinearMap(flat(forward), flat(backward), (vector.shape, shape), budget)
    return _primitive.bind(*map(jnp.asarray, leaves), vector, linear=linear)


def _evaluate(*arguments: Array, linear: _LinearMap) -> Array:
    return linear(*arguments)


def _result_type(*arguments: ShapedArray, linear: _LinearMap) -> ShapedArray:
    return ShapedArray(linear.shapes[0 if linear.is_transposed else 1], arguments[-1].dtype)


def _jvp(
    primals: Sequence[Array], tangents: Sequence[Array | ad.Zero], *, linear: _LinearMap
) -> tuple[Array, Array]:
    """Stay a linear map if only the vector varies, and otherwise differentiate through it."""
    moving = {i: tangent for i, tangent in enumerate(tangents) if not isinstance(tangent, ad.Zero)}
    if list(moving) == [len(primals) - 1]:
        apply = partial(_primitive.bind, *primals[:-1], linear=linear)
        return apply(primals[-1]), apply(tangents[-1])

    def moved(values: dict[int, Array]) -> Array:
        return linear(*(values.get(index, value) for index, value in enumerate(primals)))

    return jax.jvp(moved, ({index: primals[index] for index in moving},), (moving,))


def _transpose(
    cotangent: Array | ad.Zero, *arguments: Array, linear: _LinearMap
) -> list[Array | None]:
    point = arguments[:-1]
    if isinstance(cotangent, ad.Zero):
        return [None] * len(arguments)
    transposed = dataclasses.replace(linear, is_transposed=not linear.is_transposed)
    on_vector = _primitive.bind(*point, cotangent, linear=transposed)
    on_point: list[Array | None] = [None] * len(point)  # The map is linear in the vector alone.
    return [*on_point, on_vector]


def _batch(
    arguments: Sequence[Array], axes: Sequence[int | None], *, linear: _LinearMap
) -> tuple[Array, int]:
    """Batch the map. Vectors that share a point also share the budget for reverse passes."""
    size = batch_size(arguments, axes)
    over = partial(jax.vmap, in_axes=(list(axes[:-1]), 0))
    shares_a_point = all(axis is None for axis in axes[:-1])
    batched = _LinearMap(
        over(linear.forward),
        over(linear.backward),
        ((size, *linear.shapes[0]), (size, *linear.shapes[1])),
        linear.budget / max(size, 1) if shares_a_point else linear.budget,
        linear.is_transposed,
    )
    vectors = batching.bdim_at_front(arguments[-1], axes[-1], size)
    return _primitive.bind(*arguments[:-1], vectors, linear=batched), 0


_primitive = Primitive("diffclear_linear_map")
_primitive.def_impl(_evaluate)
_primitive.def_abstract_eval(_result_type)
mlir.register_lowering(_primitive, mlir.lower_fun(_evaluate, multiple_results=False))
ad.primitive_jvps[_primitive] = _jvp
ad.primitive_transposes[_primitive] = _transpose
batching.primitive_batchers[_primitive] = _batch
