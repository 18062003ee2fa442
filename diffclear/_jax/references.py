"""A user's code within a mechanism, and the traced values that it can reach."""

import contextlib
import functools
import types
from collections.abc import Iterator, Mapping

import equinox as eqx
import jax
from jax.core import Tracer, eval_context
from jax.extend.core import get_opaque_trace_state

_PACKAGE = __name__.partition(".")[0]
_LIBRARIES = {
    _PACKAGE,
    "builtins",
    "jax",
    "jaxlib",
    "equinox",
    "diffrax",
    "numpy",
    "scipy",
    "abc",
    "collections",
    "copyreg",
}
"""Packages whose classes and globals hold none of the user's values."""


def holds_own_code(node: object) -> bool:
    """Return whether there is a user's function or module anywhere within `node`."""
    if isinstance(node, eqx.Module):
        is_ours = type(node).__module__.startswith(f"{_PACKAGE}.")
        return not is_ours or holds_own_code(vars(node))
    if isinstance(node, Mapping):
        return any(map(holds_own_code, node.values()))
    if isinstance(node, tuple | list):
        return any(map(holds_own_code, node))
    return callable(node)


def is_tracing() -> bool:
    """Return whether the caller is under any of JAX's transformations."""
    with eval_context():
        untraced = get_opaque_trace_state()
    return get_opaque_trace_state() != untraced


def hidden_tracers(tree: object) -> frozenset[int]:
    """Identify the tracers that the code in a pytree can reach, other than the tree's leaves.

    `jax.jit` takes a function to be the same as before even if a global or an attribute that it
    reads has since been set to a tracer, and would give that no derivative. As a static argument,
    the result has it traced again.
    """
    if not (is_tracing() and holds_own_code(tree)):
        return frozenset()
    return reachable_tracers(jax.tree.map(lambda _: None, tree))


def reachable_tracers(root: object) -> frozenset[int]:
    """Return the `id` of each tracer that can be reached from `root`."""
    # The objects are kept as well, since the `id` of one that was freed could come round again.
    seen: dict[int, object] = {}
    pending = [root]
    while pending:
        node = pending.pop()
        if id(node) not in seen:
            seen[id(node)] = node
            pending.extend(_references(node))
    return frozenset(key for key, node in seen.items() if isinstance(node, Tracer))


def _references(node: object) -> Iterator[object]:
    """Yield the objects through which code that has `node` could come by a value."""
    if isinstance(node, Tracer | types.ModuleType):
        return
    if isinstance(node, type):
        for base in filter(is_users, node.__mro__):
            yield from vars(base).values()
        return
    if isinstance(node, Mapping):
        yield from node.values()
    elif isinstance(node, tuple | list | set | frozenset):
        yield from node
    elif isinstance(node, functools.partial):
        yield from (node.func, node.args, node.keywords)
    elif isinstance(node, types.MethodType):
        yield from (node.__self__, node.__func__)
    elif isinstance(node, types.FunctionType):
        yield from _read_by(node)
    yield from getattr(node, "__dict__", {}).values()
    yield type(node)


def _read_by(function: types.FunctionType) -> Iterator[object]:
    """Yield a function's defaults, what it closes over, and the globals that it names."""
    yield from (function.__defaults__, function.__kwdefaults__)
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # The variable has yet to be set.
            yield cell.cell_contents
    if is_users(function):
        yield from map(function.__globals__.get, _names(function.__code__))


def _names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names(constant)


def is_users(definition: object) -> bool:
    """Return whether a class or a function comes from outside this package and its libraries."""
    return str(getattr(definition, "__module__", "")).partition(".")[0] not in _LIBRARIES
