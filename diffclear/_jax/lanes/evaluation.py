"""Evaluating a traced function in many lanes at once, with the lanes along the last axis.

A lane is one run of a batch, or one direction of a derivative. `jax.vmap` moves those to the first
axis at every loop and at most changes of shape. Each entry of a state is then strided in memory,
and XLA's loops over the lanes do not vectorise. Here they stay last. A value differs between the
lanes if it has one axis more than its variable.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal
from jaxtyping import Array, PyTree

from ..jaxprs import Atom, apply_equation, array_type, open_jaxpr
from .varying import CALLS, varying_results

_Each = TypeVar("_Each")
_Shared = TypeVar("_Shared")

_Rule = Callable[[JaxprEqn, list[Array]], Sequence[Array]]


def in_lanes(
    function: Callable[..., tuple[_Each, _Shared]],
    *arguments: PyTree[Array],
    axis_name: str | None = None,
) -> tuple[_Each, _Shared]:
    """Apply `function` in each lane, to arguments that all have the lanes last.

    The first of its two results then has them too. The second must be the same in every lane.
    `jax.lax.pmax` over the `axis_name` is the one way in which the lanes can see each other.
    """
    leaves = jax.tree.leaves(arguments)
    width = leaves[0].shape[-1]
    one = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape[:-1], leaf.dtype), arguments)
    axes = [] if axis_name is None else [(axis_name, width)]
    traced, shapes = jax.make_jaxpr(function, axis_env=axes, return_shape=True)(*one)
    results = list(zip(_evaluate(traced, leaves), open_jaxpr(traced).outvars, strict=True))
    count = len(jax.tree.leaves(shapes[0]))
    each = [_widened(value, atom, width) for value, atom in results[:count]]
    shared = [_narrowed(value, atom) for value, atom in results[count:]]
    return jax.tree.structure(shapes).unflatten(each + shared)


def item(array: Array, index: Array, axis: int = 0) -> Array:
    """Index an array along one axis, by a traced index that is not negative."""
    axis %= array.ndim
    return lax.dynamic_index_in_dim(array, index, axis, False, allow_negative_indices=False)


def with_item(array: Array, new: Array, index: Array, axis: int = 0) -> Array:
    """Return the array with `new` at a traced index along one axis."""
    return lax.dynamic_update_index_in_dim(array, new, index, axis % array.ndim)


def _evaluate(traced: ClosedJaxpr, arguments: Sequence[Array]) -> list[Array]:
    """Evaluate a trace. Any argument may have the lanes, and so may the results."""
    jaxpr = open_jaxpr(traced)
    values = dict(zip((*jaxpr.constvars, *jaxpr.invars), (*traced.consts, *arguments), strict=True))

    def read(atom: Atom) -> Array:
        return atom.val if isinstance(atom, Literal) else values[atom]

    for equation in jaxpr.eqns:
        inputs = [read(atom) for atom in equation.invars]
        name = equation.primitive.name
        if name == "pmax":
            rule = _greatest
        elif any(_flags(equation, inputs)) or (equation.effects and name in CALLS):
            rule = _RULES.get(name, _by_vmap)
        else:
            # Nothing here differs between the lanes, so it is worked out once for all.
            rule = apply_equation
        values.update(zip(equation.outvars, rule(equation, inputs), strict=True))
    return [read(atom) for atom in jaxpr.outvars]


def _varies(value: Array, atom: Atom) -> bool:
    return np.ndim(value) > len(array_type(atom).shape)


def _flags(equation: JaxprEqn, inputs: list[Array]) -> list[bool]:
    """Return which of an equation's inputs have the lanes."""
    return list(map(_varies, inputs, equation.invars))


def _width(equation: JaxprEqn, inputs: list[Array]) -> int:
    """Return the number of lanes, from an equation of which some input has them."""
    return inputs[_flags(equation, inputs).index(True)].shape[-1]


def _widened(value: Array, atom: Atom, width: int, shape: tuple[int, ...] | None = None) -> Array:
    """Return the `value` of a variable in every lane, and broadcast to `shape` if there is one."""
    declared: tuple[int, ...] = array_type(atom).shape
    shape = declared if shape is None else shape
    if np.shape(value) == (*shape, width):
        return value
    axes = list(range(len(declared)))
    if _varies(value, atom):
        axes.append(len(shape))  # Its lanes stay last.
    return lax.broadcast_in_dim(jnp.asarray(value, array_type(atom).dtype), (*shape, width), axes)


def _narrowed(value: Array, atom: Atom) -> Array:
    """Return the `value` of a variable that is the same in every lane."""
    return value[..., 0] if _varies(value, atom) else jnp.asarray(value, array_type(atom).dtype)


def _call(equation: JaxprEqn, inputs: list[Array]) -> Sequence[Array]:
    return _evaluate(equation.params[CALLS[equation.primitive.name]], inputs)


def _greatest(equation: JaxprEqn, inputs: list[Array]) -> Sequence[Array]:
    """Apply `pmax`, whose named axis is that of the lanes."""
    pairs = zip(inputs, _flags(equation, inputs), strict=True)
    return [jnp.max(value, axis=-1) if varies else value for value, varies in pairs]


def _by_vmap(equation: JaxprEqn, inputs: list[Array]) -> Sequence[Array]:
    """Fall back on `jax.vmap`, for a primitive that has no rule here."""
    flags = _flags(equation, inputs)
    axes = [-1 if varies else None for varies in flags]
    results = jax.vmap(lambda *inputs: apply_equation(equation, inputs), axes, -1)(*inputs)
    pairs = zip(results, varying_results(equation, flags), strict=True)
    return [result if varies else result[..., 0] for result, varies in pairs]


def _lookup(equation: JaxprEqn, inputs: list[Array]) -> Sequence[Array]:
    """Index an array, lane by lane if each has its own index.

    XLA would fuse a batched lookup with the arithmetic that uses it. The lookup branches, so all
    that the arithmetic shares would be compiled once for each path to it, which takes for ever.
    """
    flags = _flags(equation, inputs)
    if not any(flags[1:]):
        return _by_vmap(equation, inputs)

    def look_up(lane: Array, results: Array) -> Array:
        operands = [
            item(value, lane, -1) if flag else value
            for value, flag in zip(inputs, flags, strict=True)
        ]
        return with_item(results, apply_equation(equation, operands)[0], lane, -1)

    width = _width(equation, inputs)
    result = array_type(equation.outvars[0])
    return [lax.fori_loop(0, width, look_up, jnp.zeros((*result.shape, width), result.dtype))]


def _slice(equation: JaxprEqn, inputs: list[Array]) -> Sequence[Array]:
    """Slice all the lanes at once, unless each has its own index."""
    array, *indices = inputs
    if not indices or any(map(np.ndim, indices)):
        return _lookup(equation, inputs)
    place = [*indices, jnp.zeros_like(indices[0])]
    sizes = (*equation.params["slice_sizes"], array.shape[-1])
    return [lax.dynamic_slice(array, place, sizes, allow_negative_indices=False)]


def _update_slice(equation: JaxprEqn, inputs: list[Array]) -> Sequence[Array]:
    indices = inputs[2:]
    if not indices or any(map(np.ndim, indices)):
        return _by_vmap(equation, inputs)
    width = _width(equation, inputs)
    array = _widened(inputs[0], equation.invars[0], width)
    update = _widened(inputs[1], equation.invars[1], width)
    return apply_equation(equation, [array, update, *indices, jnp.zeros_like(indices[0])])


def _elementwise(equation: JaxprEqn, inputs: list[Array]) -> Sequence[Array]:
    width = _width(equation, inputs)
    shape = array_type(equation.outvars[0]).shape
    pairs = zip(inputs, equation.invars, strict=True)
    return apply_equation(equation, [_widened(value, atom, width, shape) for value, atom in pairs])


def _along_leading_axes(equation: JaxprEqn, inputs: list[Array]) -> Sequence[Array]:
    """Apply a primitive whose axes count from the first, and so mean the same with lanes last."""
    width = _width(equation, inputs)
    pairs = zip(inputs, equation.invars, strict=True)
    return apply_equation(equation, [_widened(value, atom, width) for value, atom in pairs])


def _reshape(equation: JaxprEqn, inputs: list[Array]) -> Sequence[Array]:
    if equation.params.get("new_sizes") is not None and equation.params["dimensions"]:
        return _by_vmap(equation, inputs)  # It transposes as well.
    return [inputs[0].reshape(*array_type(equation.outvars[0]).shape, inputs[0].shape[-1])]


def _broadcast(equation: JaxprEqn, inputs: list[Array]) -> Sequence[Array]:
    shape = equation.params["shape"]
    axes = equation.params["broadcast_dimensions"]
    return [lax.broadcast_in_dim(inputs[0], (*shape, inputs[0].shape[-1]), (*axes, len(shape)))]


def _reduction(combine: Callable[[Array, Array], Array]) -> _Rule:
    """Make a rule that reduces row by row, since XLA would make that axis the inner loop."""

    def rule(equation: JaxprEqn, inputs: list[Array]) -> Sequence[Array]:
        (rows,) = inputs
        if not rows.size or len(equation.params["axes"]) != 1:
            return apply_equation(equation, inputs)
        (axis,) = equation.params["axes"]

        def with_row(index: Array, total: Array) -> Array:
            return combine(total, item(rows, index, axis))

        first = lax.index_in_dim(rows, 0, axis, keepdims=False)
        return [lax.fori_loop(1, rows.shape[axis], with_row, first)]

    return rule


def _while(equation: JaxprEqn, inputs: list[Array]) -> Sequence[Array]:
    """Run a loop. If the lanes disagree on when to stop, those that have keep their values."""
    condition = equation.params["cond_jaxpr"]
    body = equation.params["body_jaxpr"]
    # The inputs are the condition's constants, the body's constants, and the carry.
    split = equation.params["cond_nconsts"]
    first = split + equation.params["body_nconsts"]
    width = _width(equation, inputs)
    carried = varying_results(equation, _flags(equation, inputs))

    def as_carried(values: Sequence[Array]) -> list[Array]:
        triples = zip(values, equation.outvars, carried, strict=True)
        return [_widened(value, atom, width) if flag else value for value, atom, flag in triples]

    def goes_on(carry: list[Array]) -> Array:
        return _evaluate(condition, inputs[:split] + carry)[0]

    def iterate(carry: list[Array]) -> list[Array]:
        new = as_carried(_evaluate(body, inputs[split:first] + carry))
        going = goes_on(carry)
        if not np.ndim(going):
            return new
        return [
            jnp.where(lax.broadcast_to_rank(going, old.ndim), value, old)
            for value, old in zip(new, carry, strict=True)
        ]

    return lax.while_loop(
        lambda carry: jnp.any(goes_on(carry)), iterate, as_carried(inputs[first:])
    )


_ELEMENTWISE = """abs add add_any and atan2 ceil clamp convert_element_type cos div eq exp expm1
floor ge gt integer_pow is_finite le log log1p logistic lt max min mul ne neg not or pow rem round
rsqrt select_n sign sin sqrt square stop_gradient sub tanh xor"""

_RULES: dict[str, _Rule] = {
    **dict.fromkeys(_ELEMENTWISE.split(), _elementwise),
    **dict.fromkeys(("concatenate", "stack", "split", "unstack"), _along_leading_axes),
    "reshape": _reshape,
    "squeeze": _reshape,
    "broadcast_in_dim": _broadcast,
    "dynamic_slice": _slice,
    "gather": _lookup,
    "dynamic_update_slice": _update_slice,
    "reduce_sum": _reduction(jnp.add),
    "reduce_max": _reduction(jnp.maximum),
    "reduce_min": _reduction(jnp.minimum),
    "optimization_barrier": apply_equation,
    "unvmap_all": apply_equation,
    **dict.fromkeys(CALLS, _call),
    "while": _while,
}
