"""The named parts of other libraries' pytrees, such as Flax's modules, so that they get keys."""

from collections.abc import Mapping

import jax
from jax.tree_util import GetAttrKey, Partial, flatten_one_level_with_keys, keystr
from jaxtyping import PyTree


def named_children(node: object) -> dict[str, PyTree]:
    """Return the values one level below a pytree, by name. A leaf has none."""
    return {name: _unboxed(child) for name, child in _boxed_children(node).items()}


def with_children(node: PyTree, changed: Mapping[str, object]) -> PyTree:
    """Copy a pytree with some of its `named_children` replaced."""
    children = [
        _boxed_like(child, changed[name]) if name in changed else child
        for name, child in _boxed_children(node).items()
    ]
    visits = iter([False])  # Only the node itself is opened.
    return jax.tree.structure(node, is_leaf=lambda _: next(visits, True)).unflatten(children)


def _boxed_children(node: object) -> dict[str, PyTree]:
    if isinstance(node, Partial):  # JAX only numbers these two.
        return {"args": node.args, "keywords": node.keywords}
    if jax.tree_util.all_leaves([node]):
        return {}
    children, _ = flatten_one_level_with_keys(node)
    return {keystr((key,), simple=True): child for key, child in children}


def _is_box(node: object) -> bool:
    """Whether a pytree only wraps one array, as Flax's `Param` does, and so adds no name."""
    return [path for path, _ in jax.tree.leaves_with_path(node)] == [(GetAttrKey("value"),)]


def _unboxed(node: PyTree) -> PyTree:
    return jax.tree.leaves(node)[0] if _is_box(node) else node


def _boxed_like(old: PyTree, new: object) -> PyTree:
    return jax.tree.map(lambda _: new, old) if _is_box(old) else new
