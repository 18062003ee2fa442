"""Users' own functions and equinox modules, made fit to be parts of a mechanism.

`jax.jit` takes only numbers as leaves, whereas equinox lets a module hold anything: an
`eqx.nn.MLP` holds its activation function. So such fields are made static here.
"""

import dataclasses
import functools
import math
import re
import types
from collections.abc import Callable, Sequence
from typing import TypeVar, cast

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer
from jaxtyping import ArrayLike

from ._errors import InputError, located, require_signature
from ._jax.references import reachable_tracers

_Tree = TypeVar("_Tree")


def traceable(tree: _Tree) -> _Tree:
    """Copy a tree so that all its leaves are numbers, with the real ones in float64."""
    return jax.tree.map(_traceable_leaf, tree, is_leaf=lambda node: isinstance(node, eqx.Module))


def _traceable_leaf(leaf: object) -> object:
    if isinstance(leaf, eqx.Module):
        return _traceable_module(leaf)
    if isinstance(leaf, float):
        return np.float64(leaf)
    if isinstance(leaf, jax.Array | np.ndarray | np.generic) and eqx.is_inexact_array(leaf):
        return leaf if leaf.dtype == np.float64 else leaf.astype(np.float64)
    if eqx.is_array_like(leaf):
        return leaf
    if callable(leaf):
        return jax.tree_util.Partial(as_static(leaf))
    raise InputError(f"holds {leaf!r} among its numbers. Give that a field of its own.")


class _Identified:
    """A stand-in for an object, which is equal only to another stand-in for that very object."""

    def __init__(self, wrapped: object) -> None:
        self.__wrapped__ = wrapped

    def __getattr__(self, name: str) -> object:
        return getattr(object.__getattribute__(self, "__wrapped__"), name)

    def __call__(self, *arguments: object, **options: object) -> object:
        return cast(Callable, self.__wrapped__)(*arguments, **options)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identified) and other.__wrapped__ is self.__wrapped__

    def __hash__(self) -> int:
        return id(self.__wrapped__)


def as_static(value: _Tree) -> _Tree:
    """Make a value fit to be static data, by which `jax.jit` looks up its traces.

    A dataclass that holds a traced number is equal to one that holds its value. It would be given
    that one's trace, in which the number is a constant with no derivative.
    """
    is_traced = dataclasses.is_dataclass(value) and reachable_tracers(value)
    return cast(_Tree, _Identified(value)) if is_traced else value


def _traceable_module(module: eqx.Module) -> eqx.Module:
    """Copy a user's module, making static each field that holds no real number or array."""
    changed = {}
    static = []
    for field in dataclasses.fields(module):
        if field.metadata.get("static") or "spec" in field.metadata:
            continue
        value = getattr(module, field.name)
        if type(value) is int and not re.search(r"\bint\b", str(field.type)):
            # A whole number is a real one, unless its field is annotated as an int.
            changed[field.name] = np.float64(value)
            continue
        leaves = jax.tree.leaves(value)
        if any(map(_is_data, leaves)):
            with located(field.name):
                changed[field.name] = traceable(value)
        elif leaves:
            static.append(field.name)
            changed[field.name] = jax.tree.map(as_static, value)
    if not (changed or static):
        return module
    return _instance(type(module), tuple(static), vars(module) | changed)


def _instance(
    cls: type[eqx.Module], static: tuple[str, ...], fields: dict[str, object]
) -> eqx.Module:
    """Make an instance of `cls` with these `static` fields, without calling its constructor."""
    module = object.__new__(_with_static_fields(cls, static))
    vars(module).update(fields)
    return module


def _is_data(leaf: object) -> bool:
    return isinstance(leaf, float | Tracer) or eqx.is_array(leaf)


@functools.cache
def _with_static_fields(cls: type[eqx.Module], names: tuple[str, ...]) -> type[eqx.Module]:
    """Make a subclass that differs only in that the named fields are static."""
    if not names:
        return cls
    fields = {field.name: field for field in dataclasses.fields(cls) if field.name in names}
    copied = ("default", "default_factory", "init", "kw_only", "repr")
    namespace: dict[str, object] = {
        name: eqx.field(static=True, **{option: getattr(field, option) for option in copied})
        for name, field in fields.items()
    }
    namespace["__annotations__"] = {name: field.type for name, field in fields.items()}
    # The subclass cannot be imported, so a copy or another process makes it again.
    namespace["__reduce__"] = lambda module: (_instance, (cls, names, vars(module)))
    namespace["__module__"] = cls.__module__
    return types.new_class(cls.__name__, (cls,), exec_body=lambda body: body.update(namespace))


def _vector_size(function: object) -> int | None:
    """Return the length of the vector that an `equinox.nn` network takes, or else None."""
    if isinstance(function, eqx.nn.Sequential) and function.layers:
        return _vector_size(function.layers[0])
    if not isinstance(function, eqx.nn.MLP | eqx.nn.Linear):
        return None
    size = function.in_size if isinstance(function, eqx.nn.MLP) else function.in_features
    return size if isinstance(size, int) else None


def check_signature(function: Callable[..., object], arguments: Sequence[str]) -> None:
    """Raise `InputError` unless `function` can be called with these `arguments`."""
    size = _vector_size(function)
    if size is None:
        require_signature(function, arguments, "")
    elif size != len(arguments):
        problem = f"is a network with {size} inputs, and needs {len(arguments)}"
        cure = "Change its size, or call it from a module of your own."
        raise InputError(f"{problem}: {', '.join(arguments)}. {cure}")


def call(function: Callable[..., object], *arguments: ArrayLike) -> jax.Array:
    """Call a user's function and return its one number. A network gets one vector of arguments."""
    is_network = _vector_size(function) is not None
    result = function(jnp.array(arguments)) if is_network else function(*arguments)
    shape = getattr(result, "shape", ())
    if not eqx.is_array_like(result) or math.prod(shape) != 1:
        returned = f"shape {shape}" if eqx.is_array(result) else type(result).__name__
        name = getattr(getattr(function, "func", None), "__name__", type(function).__name__)
        raise InputError(f"{name} must return one number, not {returned}.")
    number = cast(jax.Array, result)  # Or a Python scalar, which serves as one.
    return jnp.reshape(number, ()) if shape else number
