"""Two ways round XLA's handling of long scalar computations on a CPU."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax
import numpy as np
from jax.custom_batching import sequential_vmap
from jax.custom_derivatives import SymbolicZero
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun

from .._fields import is_traced

_Function = TypeVar("_Function", bound=Callable[..., Any])


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def scalar_jit(function: _Function) -> _Function:
    """`jax.jit`, without the fusion pass where that can be chosen: at top level on a CPU.

    Fusion copies shared scalar work into each of its users, which slows both the compiler and
    the result. XLA accepts the option only for an outermost function.
    """
    nested = jax.jit(function)
    outermost = jax.jit(function, compiler_options={"xla_disable_hlo_passes": "fusion"})

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        # Under an outer `jit` even an operation on constants gives a tracer.
        traced = is_traced(jax.lax.neg(np.int8(0))) or any(
            map(is_traced, jax.tree.leaves(arguments))
        )
        return (outermost if on_cpu() and not traced else nested)(*arguments)

    return cast(_Function, call)


def with_looped_tangents(function: Callable[..., Any], *example: Any) -> Callable[..., Any]:
    """`function`, traced once, whose Jacobian is one linearisation and a loop over directions.

    Left to `vmap`, each scalar operation would become a little loop of its own, which takes
    several times as long to compile and runs no faster. Only forward mode can use the result.
    """
    traced, shapes = jax.make_jaxpr(function, return_shape=True)(*example)
    body, constants = traced.jaxpr, traced.consts

    def plain(*values: Any) -> Any:
        closed = ClosedJaxpr(body, values[: len(constants)])
        return jaxpr_as_fun(closed)(*values[len(constants) :])

    def linearised(primals: Any, tangents: Any) -> Any:
        moving = {i: t for i, t in enumerate(tangents) if not isinstance(t, SymbolicZero)}
        value, linear = jax.linearize(
            lambda moved: plain(*(moved.get(i, primal) for i, primal in enumerate(primals))),
            {index: primals[index] for index in moving},
        )
        return value, sequential_vmap(lambda linear, change: linear(change))(linear, moving)

    looped = jax.custom_jvp(plain)
    looped.defjvp(linearised, symbolic_zeros=True)
    compiled, structure = jax.jit(looped), jax.tree.structure(shapes)
    return lambda *arguments: structure.unflatten(compiled(*constants, *arguments))
