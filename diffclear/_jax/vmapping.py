"""Rules of our own for `jax.vmap` on a CPU, where a batched loop is slower than a loop of loops."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.custom_batching import custom_vmap
from jax.custom_derivatives import SymbolicZero, zero_from_primal
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array, PyTree

from .devices import find_device
from .jaxprs import with_constants
from .settings import is_plain
from .tangents import DIRECTIONS, all_directions, is_pushing_forward, own_direction

_Result = TypeVar("_Result")

Arrays: TypeAlias = list[Array]
BatchRule: TypeAlias = Callable[[int, Sequence[bool], Arrays], Arrays]
"""A batched function of the batch's size, which arguments have it first, and the arguments."""


def closure_converted(
    function: Callable[..., _Result], *example: PyTree[Array]
) -> tuple[Callable[..., _Result], Arrays]:
    """Return `function` with all that it closes over as a first argument, and that argument.

    `jax.closure_convert` would leave behind the arrays that cannot be differentiated.
    """
    traced, shapes = jax.make_jaxpr(function, return_shape=True)(*example)

    @jax.jit
    def explicit(constants: Arrays, *arguments: PyTree[Array]) -> _Result:
        results = with_constants(traced, constants)(*jax.tree.leaves(arguments))
        return jax.tree.structure(shapes).unflatten(results)

    return explicit, [jnp.asarray(constant) for constant in traced.consts]


def has_own_rules() -> bool:
    """Return whether `vmap` takes the rules here. On a GPU, JAX's own put a run in each thread."""
    return find_device(None).platform == "cpu" and not is_plain()


def with_batch_rule(
    function: Callable[[Arrays], Arrays], rule: BatchRule
) -> Callable[[Arrays], Arrays]:
    """Give a `function` that closes over no tracer a `rule` for `vmap`. Derivatives have none."""

    @jax.custom_jvp
    def ruled(arguments: Arrays) -> Arrays:
        return batch_first(_custom_vmap(function, rule)(arguments), arguments)

    @partial(ruled.defjvp, symbolic_zeros=True)
    def _(primals: tuple[Arrays], tangents: tuple[Arrays]) -> tuple[Arrays, Arrays]:
        """JAX's own rule for the derivative of a `custom_vmap` fails on batches of Hessians."""
        moves = are_nonzero(tangents[0])
        results, changes = partial_jvp(function, primals[0], moves, selected(tangents[0], moves))
        return batch_first(results, primals), changes

    return ruled


def _custom_vmap(function: Callable[[Arrays], Arrays], rule: BatchRule) -> Callable[..., Arrays]:
    """Apply `jax.custom_batching.custom_vmap`, so that nested maps become one."""

    def batched(size: int, is_batched: Sequence[bool], arguments: Arrays) -> Arrays:
        inner = custom_vmap(partial(rule, size, is_batched))

        @inner.def_vmap
        def flattened(
            outer: int, flags: Sequence[list[bool]], arguments: Arrays
        ) -> tuple[Arrays, list[bool]]:
            flat = [
                _with_one_batch_axis(value, (outer, size), (in_outer, in_inner))
                for value, in_outer, in_inner in zip(arguments, flags[0], is_batched, strict=True)
            ]
            either = [a or b for a, b in zip(flags[0], is_batched, strict=True)]
            results = batched(outer * size, either, flat)
            nested = [result.reshape(outer, size, *result.shape[1:]) for result in results]
            return nested, [True] * len(nested)

        return inner(arguments)

    single = custom_vmap(function)

    @single.def_vmap
    def _(size: int, flags: Sequence[list[bool]], arguments: Arrays) -> tuple[Arrays, list[bool]]:
        results = batched(size, flags[0], arguments)
        return results, [True] * len(results)

    return single


def _with_one_batch_axis(value: Array, sizes: tuple[int, int], has: tuple[bool, bool]) -> Array:
    """Join the outer and the inner batch axes. A value that `has` only one gains the other."""
    if not any(has):
        return value
    missing = [axis for axis, is_there in enumerate(has) if not is_there]
    value = jnp.expand_dims(value, missing)
    rest = value.shape[2:]
    outer, inner = sizes
    return jnp.broadcast_to(value, (outer, inner, *rest)).reshape(outer * inner, *rest)


def batch_size(arrays: Sequence[Array], axes: Sequence[int | None]) -> int:
    """Return the size of a batch, from the arguments that JAX gives a primitive's rule for it."""
    pairs = zip(arrays, axes, strict=True)
    return next(array.shape[axis] for array, axis in pairs if axis is not None)


def selected(arrays: Arrays, flags: Sequence[bool]) -> Arrays:
    return list(itertools.compress(arrays, flags))


def merged(arrays: Arrays, flags: Sequence[bool], replacements: Arrays) -> Arrays:
    """Return `arrays`, with the `replacements` in place of those that are flagged."""
    others = iter(replacements)
    return [next(others) if flag else array for array, flag in zip(arrays, flags, strict=True)]


def are_nonzero(tangents: Sequence[object]) -> list[bool]:
    """Return which of the tangents that JAX gives a rule are more than structural zeros."""
    return [not isinstance(tangent, SymbolicZero | ad.Zero) for tangent in tangents]


def partial_jvp(
    function: Callable[[Arrays], _Result], arguments: Arrays, moves: Sequence[bool], changes: Arrays
) -> tuple[_Result, _Result]:
    """Return `function`'s results and their changes, for `changes` of the arguments that move."""

    def moved(moving: Arrays) -> _Result:
        return function(merged(arguments, moves, moving))

    return jax.jvp(moved, (selected(arguments, moves),), (changes,))


def mapped(
    function: Callable[[Arrays], Arrays], size: int, is_batched: Sequence[bool], arguments: Arrays
) -> Arrays:
    """Call `function` for one member of a batch after another, as a `BatchRule`."""
    members = selected(arguments, is_batched)
    return jax.lax.map(lambda member: function(merged(arguments, is_batched, member)), members)


def batch_first(results: _Result, arguments: PyTree[Array]) -> _Result:
    """Return `results`, so that a `vmap` over any of the `arguments` runs along their first axes.

    JAX takes it on trust that a function and its custom rule for derivatives put a batch along the
    same axes. If they do not, `grad` of `vmap` mixes up the runs, so both must end with this.
    """
    # The witness is batched if any argument is, and so passes that on to each result.
    witness = _batch_first.bind(jnp.zeros(()), *jax.tree.leaves(arguments))
    return jax.tree.map(lambda result: _batch_first.bind(result, witness), results)


def _moved_to_front(arrays: Arrays, axes: Sequence[int | None]) -> tuple[Array, int]:
    value, *others = arrays
    moved = batching.bdim_at_front(value, axes[0], batch_size(arrays, axes))
    return _batch_first.bind(moved, *others), 0


# It returns its first operand unchanged. The others only decide whether the result is batched.
_batch_first = Primitive("diffclear_batch_first")
_batch_first.def_impl(lambda value, *_: value)
_batch_first.def_abstract_eval(lambda value, *_: value)
mlir.register_lowering(_batch_first, lambda context, value, *_: [value])
ad.primitive_jvps[_batch_first] = lambda values, changes: (_batch_first.bind(*values), changes[0])
batching.primitive_batchers[_batch_first] = _moved_to_front


def in_turn(function: Callable[[], _Result]) -> _Result:
    """Call `function()`. On a CPU, `vmap` calls it for one member of a batch after another.

    The directions of `push_forward` are no such batch, and still go together.
    """
    if not has_own_rules():
        return function()
    explicit, constants = closure_converted(function)
    structure = jax.tree.structure(jax.eval_shape(explicit, constants))

    def flat(constants: Arrays) -> Arrays:
        return jax.tree.leaves(explicit(constants))

    looped = _pushed_in_turn(flat) if is_pushing_forward() else _looped(flat)
    return structure.unflatten(looped(constants))


def _looped(function: Callable[[Arrays], Arrays]) -> Callable[[Arrays], Arrays]:
    return with_batch_rule(function, partial(mapped, function))


def _pushed_in_turn(function: Callable[[Arrays], Arrays]) -> Callable[[Arrays], Arrays]:
    """Give `function` a derivative that has all the directions in one call, and is looped.

    To JAX the directions are a `vmap` like any other, which the rule would take one at a time. So
    they are gathered into an ordinary axis before the loop, and handed out again after it.
    """
    pushed = jax.custom_jvp(function)

    @partial(pushed.defjvp, symbolic_zeros=True)
    def _(primals: tuple[Arrays], tangents: tuple[Arrays]) -> tuple[Arrays, Arrays]:
        (arguments,) = primals
        moves = are_nonzero(tangents[0])
        count = len(arguments)

        def with_changes(arrays: Arrays) -> Arrays:
            """Map the arguments and then their changes to the results and then theirs."""

            def along(changes: Arrays) -> tuple[Arrays, Arrays]:
                results, changes = partial_jvp(function, arrays[:count], moves, changes)
                return results, selected(changes, _are_real(results))

            over = jax.vmap(along, in_axes=-1, out_axes=(None, -1), axis_name=DIRECTIONS)
            results, changes = over(arrays[count:])
            return [*results, *changes]

        gathered = [all_directions(change) for change in selected(tangents[0], moves)]
        both = _looped(jax.jit(with_changes))([*arguments, *gathered])
        result_count = len(jax.eval_shape(function, arguments))
        results = both[:result_count]
        zeros = [zero_from_primal(result, symbolic_zeros=True) for result in results]
        changes = [own_direction(change) for change in both[result_count:]]
        return results, merged(zeros, _are_real(results), changes)

    return pushed


def _are_real(arrays: Arrays) -> list[bool]:
    """Return which arrays can have a derivative, unlike integers and flags."""
    return [eqx.is_inexact_array(array) for array in arrays]
