"""Evaluating a traced function for many runs at once, with the runs along the last axis.

`jax.vmap` moves the runs to the first axis at every loop and at most changes of shape. Each entry
of a state is then strided in memory, and XLA's loops over the runs do not vectorise. Here they
stay last. A value differs between the lanes if it has one axis more than its variable.
"""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal, Var
from jaxtyping import Array

from ..._jaxprs import Atom, apply_equation, array_type
from .trigonometry import sine_and_cosine

LANES = 32
"""The runs that step together. Fewer hide less latency, and more overflow the first cache."""

_Rule = Callable[[JaxprEqn, list[Array]], Sequence[Array]]


def evaluate(traced: ClosedJaxpr, arguments: Sequence[Array]) -> list[Array]:
    """Evaluate a trace. Any argument may have a last axis of `LANES`, and so may the results."""
    jaxpr = traced.jaxpr
    values = dict(zip((*jaxpr.constvars, *jaxpr.invars), (*traced.consts, *arguments), strict=True))

    def read(atom: Atom) -> Array:
        return atom.val if isinstance(atom, Literal) else values[atom]

    for equation in jaxpr.eqns:
        inputs = [*map(read, equation.invars)]
        varies = any(map(_varies, inputs, equation.invars))
        rule = _RULES.get(equation.primitive.name, _by_vmap) if varies else apply_equation
        values.update(zip(equation.outvars, rule(equation, inputs), strict=True))
    return [*map(read, jaxpr.outvars)]


def widened(value: Array, atom: Atom, shape: tuple[int, ...] | None = None) -> Array:
    """Return the `value` of a variable in every lane, and broadcast to `shape` if there is one."""
    declared: tuple[int, ...] = array_type(atom).shape
    shape = declared if shape is None else shape
    axes = (*range(len(declared)), *[len(shape)] * _varies(value, atom))
    return lax.broadcast_in_dim(jnp.asarray(value, array_type(atom).dtype), (*shape, LANES), axes)


def item(array: Array, index: Array, axis: int = 0) -> Array:
    """Index an array along one axis, by a traced index that is not negative."""
    axis %= array.ndim
    return lax.dynamic_index_in_dim(array, index, axis, False, allow_negative_indices=False)


def with_item(array: Array, new: Array, index: Array, axis: int = 0) -> Array:
    """Return the array with `new` at a traced index along one axis."""
    return lax.dynamic_update_index_in_dim(array, new, index, axis % array.ndim)


def _varies(value: Array, atom: Atom) -> bool:
    return np.ndim(value) > len(array_type(atom).shape)


def _by_vmap(equation: JaxprEqn, inputs: list[Array]) -> Sequence[Array]:
    """Fall back on `jax.vmap`, for a primitive that has no rule here."""
    axes = [-1 if varies else None for varies in map(_varies, inputs, equation.invars)]
    return jax.vmap(lambda *inputs: apply_equation(equation, inputs), axes, -1)(*inputs)


def _lookup(equation: JaxprEqn, inputs: list[Array]) -> Sequence[Array]:
    """Index an array, lane by lane if each has its own index.

    XLA would fuse a batched lookup with the arithmetic that uses it. The lookup branches, so all
    that the arithmetic shares would be compiled once for each path to it, which takes for ever.
    """
    flags = [*map(_varies, inputs, equation.invars)]
    if not any(flags[1:]):
        return _by_vmap(equation, inputs)

    def look_up(lane: Array, results: Array) -> Array:
        operands = [
            item(value, lane, -1) if flag else value
            for value, flag in zip(inputs, flags, strict=True)
        ]
        return with_item(results, apply_equation(equation, operands)[0], lane, -1)

    (result,) = equation.outvars
    return [lax.fori_loop(0, LANES, look_up, widened(jnp.zeros(array_type(result).shape), result))]


def _elementwise(equation: JaxprEqn, inputs: list[Array]) -> Sequence[Array]:
    shapes = [array_type(equation.outvars[0]).shape] * len(inputs)
    return apply_equation(equation, [*map(widened, inputs, equation.invars, shapes)])


def _along_leading_axes(equation: JaxprEqn, inputs: list[Array]) -> Sequence[Array]:
    return apply_equation(equation, [*map(widened, inputs, equation.invars)])


def _reshape(equation: JaxprEqn, inputs: list[Array]) -> Sequence[Array]:
    if equation.params.get("new_sizes") is not None and equation.params["dimensions"]:
        return _by_vmap(equation, inputs)  # It transposes as well.
    return [inputs[0].reshape(*array_type(equation.outvars[0]).shape, LANES)]


def _broadcast(equation: JaxprEqn, inputs: list[Array]) -> Sequence[Array]:
    shape, axes = equation.params["shape"], equation.params["broadcast_dimensions"]
    return [lax.broadcast_in_dim(inputs[0], (*shape, LANES), (*axes, len(shape)))]


def _update_slice(equation: JaxprEqn, inputs: list[Array]) -> Sequence[Array]:
    indices = inputs[2:]
    if any(map(np.ndim, indices)):
        return _by_vmap(equation, inputs)
    operands = map(widened, inputs[:2], equation.invars)
    return apply_equation(equation, [*operands, *indices, jnp.zeros_like(indices[0])])


def _reduction(combine: Callable[[Array, Array], Array]) -> _Rule:
    """Make a rule that reduces row by row, since XLA would make that axis the inner loop."""

    def rule(equation: JaxprEqn, inputs: list[Array]) -> Sequence[Array]:
        (rows,) = inputs
        if rows.ndim != 2 or not rows.size or not equation.params["axes"]:
            return apply_equation(equation, inputs)
        return [
            lax.fori_loop(1, len(rows), lambda row, partial: combine(partial, rows[row]), rows[0])
        ]

    return rule


def _varying_results(jaxpr: Jaxpr, flags: Sequence[bool]) -> list[bool]:
    """Return which results may differ between the lanes, if the flagged arguments do."""
    varying = {variable for variable, flag in zip(jaxpr.invars, flags, strict=True) if flag}

    def flags_of(atoms: Sequence[Atom]) -> list[bool]:
        return [isinstance(atom, Var) and atom in varying for atom in atoms]

    for equation in jaxpr.eqns:
        if any(flags_of(equation.invars)):
            varying.update(equation.outvars)
    return flags_of(jaxpr.outvars)


def _while(equation: JaxprEqn, inputs: list[Array]) -> Sequence[Array]:
    """Run a loop. If the lanes disagree on when to stop, those that have keep their values."""
    condition, body = equation.params["cond_jaxpr"], equation.params["body_jaxpr"]
    split = equation.params["cond_nconsts"]
    first = split + equation.params["body_nconsts"]
    flags = [*map(_varies, inputs, equation.invars)]
    carried, before = flags[first:], None
    while carried != before:
        before, spread = carried, _varying_results(body.jaxpr, flags[split:first] + carried)
        (diverges,) = _varying_results(condition.jaxpr, flags[:split] + carried)
        carried = [diverges or a or b for a, b in zip(carried, spread, strict=True)]

    def as_carried(values: Sequence[Array]) -> list[Array]:
        triples = zip(values, equation.outvars, carried, strict=True)
        return [widened(value, atom) if flag else value for value, atom, flag in triples]

    def goes_on(carry: list[Array]) -> Array:
        return evaluate(condition, inputs[:split] + carry)[0]

    def iterate(carry: list[Array]) -> list[Array]:
        new, going = as_carried(evaluate(body, inputs[split:first] + carry)), goes_on(carry)
        if not np.ndim(going):
            return new
        return [jnp.where(going, *pair) for pair in zip(new, carry, strict=True)]

    return lax.while_loop(
        lambda carry: jnp.any(goes_on(carry)), iterate, as_carried(inputs[first:])
    )


_ELEMENTWISE = """abs add add_any and atan2 ceil clamp convert_element_type div eq exp expm1 floor
ge gt integer_pow is_finite le log log1p logistic lt max min mul ne neg not or pow rem round rsqrt
select_n sign sqrt square stop_gradient sub tanh xor"""

_RULES: dict[str, _Rule] = {
    **dict.fromkeys(_ELEMENTWISE.split(), _elementwise),
    **dict.fromkeys(("concatenate", "stack", "split", "unstack"), _along_leading_axes),
    "reshape": _reshape,
    "squeeze": _reshape,
    "broadcast_in_dim": _broadcast,
    "dynamic_slice": _lookup,
    "gather": _lookup,
    "dynamic_update_slice": _update_slice,
    "reduce_sum": _reduction(jnp.add),
    "reduce_max": _reduction(jnp.maximum),
    "reduce_min": _reduction(jnp.minimum),
    "sin": lambda _, inputs: sine_and_cosine(inputs[0])[:1],
    "cos": lambda _, inputs: sine_and_cosine(inputs[0])[1:],
    "optimization_barrier": apply_equation,
    "unvmap_all": apply_equation,
    "jit": lambda equation, inputs: evaluate(equation.params["jaxpr"], inputs),
    "custom_jvp_call": lambda equation, inputs: evaluate(equation.params["call_jaxpr"], inputs),
    "while": _while,
}
