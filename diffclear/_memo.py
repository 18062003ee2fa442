"""A cache for functions of one immutable pytree, which can be neither hashed nor written to."""

import functools
import weakref
from collections.abc import Callable
from typing import TypeVar

_Tree = TypeVar("_Tree")
_Result = TypeVar("_Result")


def per_instance(function: Callable[[_Tree], _Result]) -> Callable[[_Tree], _Result]:
    """Keep a function's result for as long as its argument lives. It must hold no traced value."""
    results: dict[int, _Result] = {}

    @functools.wraps(function)
    def cached(tree: _Tree) -> _Result:
        identity = id(tree)
        if identity not in results:
            results[identity] = function(tree)
            # Once the tree is gone, another object may be given its id.
            weakref.finalize(tree, results.pop, identity, None)
        return results[identity]

    return cached
