"""Traced values that a user's code closes over, made into arguments.

A custom rule for derivatives sees only its arguments, so the derivative by anything else is lost.
JAX also calls such a rule late, when a tracer in a closure may have expired. So each function that
the rule could need is traced at once. Whatever tracers those traces hold become arguments, however
the user's code came by them.
"""

from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

import jax
import jax.numpy as jnp
from jax.core import Tracer
from jaxtyping import Array, PyTree

from .jaxprs import array_type, open_jaxpr, with_constants

_Result = TypeVar("_Result")


class OpenTrace(Generic[_Result]):
    """A traced function, which takes the tracers that it closed over as a first argument.

    Args:
        function: The function to trace.
        example: Arguments of the shapes with which it will be called.
        captured: The tracers that other traces have found. Any new ones are appended.
        axes: The name and size of each mapped axis under which it will be called.
    """

    def __init__(
        self,
        function: Callable[..., _Result],
        example: Sequence[PyTree],
        captured: list[Array],
        axes: Sequence[tuple[str, int]] = (),
    ) -> None:
        # JAX caches a function's trace, and with it the tracers of an earlier call.
        trace = jax.make_jaxpr(lambda *given: function(*given), axis_env=axes, return_shape=True)
        traced, self.shapes = trace(*example)
        self._jaxpr = open_jaxpr(traced)
        self._constants: dict[int, Array] = {}
        self._captured_at: dict[int, int] = {}
        for slot, constant in enumerate(traced.consts):
            if not isinstance(constant, Tracer):
                self._constants[slot] = constant
                continue
            # Tracers are told apart by identity, since `==` on them is traced arithmetic.
            identities = [id(known) for known in captured]
            if id(constant) not in identities:
                captured.append(constant)
                identities.append(id(constant))
            self._captured_at[slot] = identities.index(id(constant))

    def __call__(self, captured: Sequence[Array], *arguments: PyTree) -> _Result:
        constants = dict(self._constants)
        for slot, index in self._captured_at.items():
            dtype = array_type(self._jaxpr.constvars[slot]).dtype
            constants[slot] = jnp.asarray(captured[index], dtype)
        function = with_constants(self._jaxpr, [constants[slot] for slot in range(len(constants))])
        results = function(*jax.tree.leaves(arguments))
        return jax.tree.structure(self.shapes).unflatten(results)
