"""Dotted keys: the one name that a number has in configs, fits, Python and results."""

import copy
import dataclasses
import re
from collections import OrderedDict, defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import reduce
from typing import NamedTuple, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import PyTree

from ._errors import InputError, join_key, located, suggest
from ._fields import Axis, Number, Real, Spec, Vector, Weights, is_traced
from ._part import Nested, NumberOrPart, Part
from ._pytrees import named_children, with_children

_Tree = TypeVar("_Tree")
_COMPONENT = r"(?:\.(?:[xyz]|xy|xz|yz|first|second|\d+))?"


class Entry(NamedTuple):
    """A number of a model, or an array of a user's module, with its SI unit.

    The `value` is None for an optional field that was left out.
    """

    value: Real | None
    unit: str
    is_own: bool = False
    """Whether the number belongs to a user's module or part, so that it has no known range."""
    spec: Number = Number()
    """How its field was declared."""

    @property
    def is_array(self) -> bool:
        return getattr(self.value, "ndim", 0) > 0


def resolve_unit(
    owner: type, name: str, template: str, siblings: Mapping[str, object], signal: str
) -> str:
    """Fill in the unit of a field, which may depend on a sibling or on what its part drives."""
    template = owner.unit_of(name, template, signal) if issubclass(owner, Part) else template

    def fill(match: re.Match[str]) -> str:
        if match[1] == "signal":
            return signal
        return "n" if is_traced(siblings[match[1]]) else f"{siblings[match[1]]:g}"

    return re.sub(r"\{(\w+)\}", fill, template)


def nested_signal(
    owner: type, name: str, spec: Nested, siblings: Mapping[str, object], signal: str
) -> str:
    """Return what `{signal}` means in a nested part, given its meaning in the `owner`."""
    template = spec.unit or spec.signal or signal
    return resolve_unit(owner, name, template, siblings, signal) if "{" in template else template


def _children(node: object) -> dict[str, tuple[PyTree, Spec | None]]:
    """Return the values one key below `node`, by name, each with its spec if it has one."""
    if isinstance(node, Mapping):
        return {str(name): (value, _implied(value)) for name, value in node.items()}
    if isinstance(node, tuple | list):
        return {str(index): (value, _implied(value)) for index, value in enumerate(node)}
    if node is None or isinstance(node, Axis):
        return {}
    if not isinstance(node, eqx.Module):
        return {name: (value, _implied(value)) for name, value in named_children(node).items()}
    children = {}
    for field in dataclasses.fields(node):
        if field.metadata.get("static") or field.metadata.get("private"):
            continue
        value = getattr(node, field.name)
        spec = field.metadata.get("spec")
        # A field that may hold a part has a number's key while it holds a number.
        is_number = _is_scalar(value) or (value is None and isinstance(spec, NumberOrPart))
        if isinstance(spec, Nested) and spec.unit is not None and is_number:
            spec = Number(spec.unit)
        children[field.name] = (value, spec or _implied(value, field.metadata.get("unit", "")))
    return children


def _implied(value: PyTree, unit: str = "") -> Spec | None:
    """Infer a spec from a value in a user's module, whose fields declare none."""
    if _is_scalar(value):
        return Number(unit)
    return Weights(value.shape) if eqx.is_inexact_array(value) else None


def _is_declared(node: object, name: str) -> bool:
    """Whether `name` is a field of a built-in part, or one that a user's part inherits."""
    return isinstance(node, Part) and "spec" in node.__dataclass_fields__[name].metadata


def _is_scalar(value: object) -> bool:
    return isinstance(value, float) or (
        eqx.is_inexact_array(value) and getattr(value, "ndim", None) == 0
    )


def _components(value: PyTree, spec: Vector) -> dict[str, Real | None]:
    """Return a vector's components by name, with None for any that could still be added."""
    if isinstance(value, Axis) or _is_scalar(value):
        return {}
    present = [] if value is None else list(value)
    size = len(present)
    if isinstance(value, tuple | None):  # A tuple may grow up to a z, but an array may not.
        size = max(size, min(3, max(spec.sizes)))
    absent = [None] * (size - len(present))
    return dict(zip(spec.components(size), present + absent, strict=True))


def walk(root: object, toward: str | None = None) -> Iterator[tuple[str, PyTree, str]]:
    """Yield `(key, node, signal)` for `root` and for everything below it, depth first.

    `signal` is the unit that `{signal}` stands for in that node. With the key `toward`, only the
    nodes on the way to that key are visited.
    """
    pending: list[tuple[str, object, str]] = [("", root, "")]
    units: dict[str, str] = {}
    while pending:
        key, node, signal = pending.pop()
        yield key, node, signal
        if isinstance(node, Part):
            units |= {join_key(key, name): unit for name, unit in node.signal_units().items()}
        # The stack is filled in reverse, so that the children come off it in their order.
        for name, (value, spec) in reversed(_children(node).items()):
            below = join_key(key, name)
            if isinstance(spec, Number | Weights) or (toward and not toward.startswith(below)):
                continue
            inner_signal = signal
            if isinstance(spec, Nested):
                inner_signal = nested_signal(type(node), name, spec, vars(node), signal)
            pending.append((below, value, units.get(below, inner_signal)))


def entries(root: object, toward: str | None = None) -> Iterator[tuple[str, Entry]]:
    """Yield each number below `root` with its key, or only those on the way `toward` one."""
    for prefix, node, signal in walk(root, toward):
        yield from _entries_of(node, prefix, signal)


def own_entries(part: object) -> Iterator[tuple[str, Entry]]:
    """Yield the numbers of a part without those of the parts in it, by their keys within it."""
    return _entries_of(part, "", "")


def _entries_of(node: object, prefix: str, signal: str) -> Iterator[tuple[str, Entry]]:
    """Yield the numbers that are fields of `node` itself, and the components of its vectors."""
    for name, (value, spec) in _children(node).items():
        key = join_key(prefix, name)
        if isinstance(spec, Weights):
            yield key, Entry(value, "", is_own=True)
        if not isinstance(spec, Number):
            continue
        unit = resolve_unit(type(node), name, spec.unit, getattr(node, "__dict__", {}), signal)
        if not isinstance(spec, Vector) or _is_scalar(value) or (value is None and 1 in spec.sizes):
            yield key, Entry(value, unit, not _is_declared(node, name), spec)
        if isinstance(spec, Vector):
            for component, entry in _components(value, spec).items():
                yield join_key(key, component), Entry(entry, unit, spec=spec)


def entry(node: object, key: str) -> Entry:
    """Look up the number or array called `key`, or raise `InputError` with the nearest key."""
    if match := dict(entries(node, key)).get(key):
        return match
    known = dict(entries(node))
    if f"{key}.x" in known:
        raise InputError(f"is a vector. Name one component, such as '{key}.x'.", key)
    raise InputError(f"no number of the model has this key. {suggest(key, known)}", key)


def scalar(node: object, key: str) -> Entry:
    """Look up the number called `key`, and raise `InputError` if it is an array."""
    number = entry(node, key)
    if number.is_array:
        raise InputError("is an array, and only single numbers can be given here.", key)
    return number


def matching(pattern: str, keys: Collection[str]) -> list[str]:
    """List those of the `keys` that `pattern` names.

    `*` stands for any text without a dot. The name of a vector stands for all its components.
    """
    for pieces in ([pattern], pattern.split("*")):  # A part's own name may hold a star.
        expression = re.compile("[^.]*".join(map(re.escape, pieces)) + _COMPONENT)
        found = [key for key in keys if expression.fullmatch(key)]
        if found:
            return found
    return []


def replace(node: _Tree, values: Mapping[str, object]) -> _Tree:
    """Copy `node` with new values by key. Each part is rebuilt once, and so checked once."""
    grouped: dict[str, dict[str, object]] = defaultdict(dict)
    for key, value in values.items():
        name, _, rest = key.partition(".")
        grouped[name][rest] = value
    children = _children(node)
    changed = {}
    for name, below in grouped.items():
        with located(name):
            if name not in children:
                raise InputError(f"no number has this key. {suggest(name, children)}")
            value, spec = children[name]
            value = below.pop("", value)  # The empty key is the child itself.
            if below and isinstance(spec, Vector):
                value = _replace_components(value, spec, below)
            elif below:
                value = replace(value, below)
            elif isinstance(spec, Number | Weights) and not _is_declared(node, name):
                value = spec.convert(value)
            changed[name] = value
    return _rebuilt(node, changed)


def _rebuilt(node: PyTree, changed: Mapping[str, object]) -> PyTree:
    """Copy a container or a module with some of its direct children replaced."""
    if isinstance(node, Mapping):
        items = [(name, changed.get(str(name), value)) for name, value in node.items()]
        return dict(items) if type(node) is dict else OrderedDict(items)
    if isinstance(node, tuple | list):
        items = [changed.get(str(index), value) for index, value in enumerate(node)]
        make = getattr(node, "_make", type(node))  # A named tuple takes a list only by `_make`.
        return make(items)
    if not isinstance(node, eqx.Module):
        return with_children(node, changed)
    declared = {name: value for name, value in changed.items() if _is_declared(node, name)}
    node = dataclasses.replace(node, **declared) if declared else node
    if len(declared) == len(changed):
        return node
    # A user's module may have any constructor, so its fields are set without calling that.
    other = copy.copy(node)
    vars(other).update((name, value) for name, value in changed.items() if name not in declared)
    return other


def _replace_components(value: object, spec: Vector, values: Mapping[str, object]) -> list[object]:
    """Set some components of a vector. A left-out one that precedes them becomes zero."""
    components = _components(value, spec)
    for name in values:
        if name not in components:
            cure = suggest(name, components) if components else "Give it as a list first."
            raise InputError(f"no such component. {cure}", name)
    merged = list({**components, **values}.values())
    # Left-out components at the end stay out, as far as a shorter vector is allowed.
    lengths = set(spec.sizes) - {1}
    while merged[-1] is None and len(merged) - 1 in lengths:
        merged.pop()
    return [0.0 if component is None else component for component in merged]


def is_valid(node: object) -> jax.Array:
    """Return whether every requirement below `node` holds, as an array that may be traced."""
    parts = (part for _, part, _ in walk(node) if isinstance(part, Part))
    checks = (
        jnp.all(requirement.holds) for part in parts for requirement in part.all_requirements()
    )
    return reduce(jnp.logical_and, checks, jnp.array(True))
