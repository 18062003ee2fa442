"""From a config's tables to parts, by the fields that the parts themselves declare."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from .._errors import InputError, located, suggest
from .._fields import Count, Direction, Named, Nested, Number, Part, Spec, Vector
from .._keys import resolve_unit
from .units import to_si


def build(family: type[Part], table: Mapping[str, Any], signal: str = "") -> Any:
    """The member of `family` that `table` describes. `signal` is the unit that a signal drives."""
    cls, given = family.choose(table)
    specs = cls.specs()
    fields = {}
    defaults = {field.name: field.default for field in dataclasses.fields(cls)}
    # A unit may depend on a sibling, as a stiffness does on its exponent, so those come last.
    for name in sorted(given, key=lambda name: "{" in (getattr(specs[name], "unit", "") or "")):
        with located(name):
            spec = specs[name]
            if isinstance(spec, Number):
                unit = resolve_unit(cls, name, spec.unit, defaults | fields, signal)
                spec = dataclasses.replace(spec, unit=unit)
            fields[name] = spec.convert(_read(spec, given[name], signal))
    return cls(**fields)


def _read(spec: Spec, value: Any, signal: str) -> Any:
    if isinstance(spec, Named) and isinstance(value, Mapping):
        spec.check_count(value)
        parts = {}
        for name, table in value.items():
            unit = signal if spec.unit_of is None else spec.unit_of(name)
            with located(name):
                parts[name] = _read(Nested(spec.family), table, unit)
        return parts
    if isinstance(spec, Nested):
        if isinstance(value, Mapping):
            return build(spec.family, value, spec.unit or signal)
        return value if spec.unit is None else to_si(value, spec.unit)
    if isinstance(spec, Count):
        return to_si(value, "")
    if not isinstance(spec, Number) or (isinstance(spec, Direction) and isinstance(value, str)):
        return value
    unit = spec.unit
    if isinstance(spec, Vector) and isinstance(value, Mapping):
        value = _listed(value, spec)
    return [to_si(item, unit) for item in value] if isinstance(value, list) else to_si(value, unit)


def _listed(components: Mapping[str, Any], spec: Vector) -> list[Any]:
    """A vector written by its components, as in `center_of_mass.x = 0.5`. The rest are zero."""
    names = spec.components(max(spec.sizes))
    for name in components:
        if name not in names:
            raise InputError(f"no such component. {suggest(name, names)}", name)
    needed = max((names.index(name) + 1 for name in components), default=2)
    size = min(size for size in spec.sizes if size >= max(needed, 2))
    return [components.get(name, 0.0) for name in names[:size]]
