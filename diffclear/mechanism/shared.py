"""Laws that several parts share, so that one key sets them all."""

import dataclasses
from collections.abc import Mapping

from jaxtyping import PyTree

from .._errors import InputError, located, suggest
from .._fields import Spec
from .._part import Part
from ..laws.base import AbstractLaw, Law, LawName


def with_laws(node: PyTree, laws: Mapping[str, AbstractLaw]) -> PyTree:
    """Copy a part, or parts by name, with each law's name replaced by that shared law."""
    if isinstance(node, Part):
        children = {name: getattr(node, name) for name in node.specs()}
    elif isinstance(node, Mapping):
        children = node
    else:
        return node
    changed = {}
    for key, child in children.items():
        with located(key):
            if isinstance(child, LawName) and isinstance(node, Part):
                changed[key] = _named(child.name, node.specs()[key], laws)
                continue
            rebuilt = with_laws(child, laws)
            if rebuilt is not child:
                changed[key] = rebuilt
    if not changed:
        return node  # The very same object, which is how the caller sees that nothing changed.
    return dataclasses.replace(node, **changed) if isinstance(node, Part) else {**node, **changed}


def _named(name: str, spec: Spec, laws: Mapping[str, AbstractLaw]) -> AbstractLaw:
    """Look up a shared law, which must be of the family that the field takes."""
    assert isinstance(spec, Law)
    fitting = [key for key, law in laws.items() if isinstance(law, spec.family)]
    if name not in fitting:
        cure = suggest(name, fitting) if fitting else f"Write a table, {spec.family.sketch()}."
        raise InputError(f"there is no shared law {name!r} of this sort in [laws]. {cure}")
    return laws[name]
