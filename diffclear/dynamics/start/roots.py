"""Derivatives of a root, by the implicit function theorem.

`lax.custom_root` traces the derivative of the residual whether or not anything is differentiated,
which would double the time that a first run takes to trace its start.
"""

from collections.abc import Callable
from typing import TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, PyTree

from ..linear import inverse, product

_Tree = TypeVar("_Tree")


def frozen(function: _Tree) -> _Tree:
    """Return a function that is a pytree, with no derivatives by the numbers that it holds."""
    numbers, structure = eqx.partition(function, eqx.is_array)
    return eqx.combine(lax.stop_gradient(numbers), structure)


@eqx.filter_custom_jvp
def root_of(residual: Callable[[Array], Array], root: Array) -> Array:
    """Return a known `root`, with its derivatives by the numbers in the pytree `residual`."""
    return root


@root_of.def_jvp
def _root_jvp(primals: tuple[PyTree, Array], tangents: tuple[PyTree, Array]) -> tuple[Array, Array]:
    residual = primals[0]
    root = root_of(*primals)  # Calling the rule again gives higher derivatives theirs.
    _, change = eqx.filter_jvp(lambda residual: residual(root), (residual,), tangents[:1])
    if change is None:
        return root, jnp.zeros_like(root)
    columns = lax.map(lambda unit: jax.jvp(residual, (root,), (unit,))[1], jnp.eye(len(root)))
    # A product with the inverse can be transposed for reverse mode, and an elimination cannot.
    return root, -product(inverse(columns.T), change)
