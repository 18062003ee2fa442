"""What the two interpreters of traced programs share: those of `lanes/` and of `rolling/`."""

from collections.abc import Sequence
from typing import TypeAlias

from jax.core import ShapedArray
from jax.extend.core import JaxprEqn, Literal, Var
from jaxtyping import Array, ArrayLike

Atom: TypeAlias = Var | Literal
"""An operand of an equation."""


def array_type(atom: Atom) -> ShapedArray:
    """Return an operand's shape and dtype."""
    assert isinstance(atom.aval, ShapedArray)
    return atom.aval


def apply_equation(equation: JaxprEqn, inputs: Sequence[ArrayLike]) -> Sequence[Array]:
    """Apply an equation's primitive to new inputs, and return the list of its results."""
    primitive = equation.primitive
    outputs = primitive.bind(*inputs, **primitive.get_bind_params(equation.params))
    return outputs if primitive.multiple_results else [outputs]
