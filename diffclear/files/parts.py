"""From a config's tables to parts, by the fields that the parts themselves declare."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from .._errors import InputError, located, suggest
from .._fields import Count, Direction, NamedNumbers, Number, Spec, Vector
from .._keys import nested_signal, resolve_unit
from .._part import Named, Nested, Part
from ..mechanism.forces import AbstractForce
from ..mechanism.joints.base import AbstractJoint
from .units import to_si


def build(family: type[Part], table: Mapping[str, Any], signal: str = "") -> Any:
    """The member of `family` that `table` describes. `signal` is the unit that a signal drives."""
    cls, given = family.choose(table)
    specs = cls.specs()
    fields = {}
    defaults = {field.name: field.default for field in dataclasses.fields(cls)}
    # A unit may depend on a sibling, as a stiffness does on its exponent, and a controller's gains
    # on the joints. So those come last.
    later = {name for name in given if "{" in (getattr(specs[name], "unit", "") or "")} | {"forces"}
    for name in sorted(given, key=later.__contains__):
        with located(name):
            spec = specs[name]
            if isinstance(spec, Number):
                unit = resolve_unit(cls, name, spec.unit, defaults | fields, signal)
                spec = dataclasses.replace(spec, unit=unit)
            own = (
                nested_signal(cls, name, spec, fields, signal)
                if isinstance(spec, Nested)
                else signal
            )
            fields[name] = spec.convert(_read(spec, given[name], own, fields.get("joints", {})))
    return cls(**fields)


def _read(spec: Spec, value: Any, signal: str, joints: Mapping[str, AbstractJoint]) -> Any:
    if isinstance(spec, Named) and isinstance(value, Mapping):
        spec.check_count(value)
        parts = {}
        for name, table in value.items():
            unit = signal if spec.unit_of is None else spec.unit_of(name)
            with located(name):
                if issubclass(spec.family, AbstractForce) and isinstance(table, Mapping):
                    force: Any = spec.family.choose(table)[0]
                    unit = force._signal_of(table, joints)
                parts[name] = _read(Nested(spec.family), table, unit, joints)
        return parts
    if isinstance(spec, Nested):
        if isinstance(value, Mapping):
            return build(spec.family, value, signal)
        return value if spec.unit is None else to_si(value, signal)
    if isinstance(spec, NamedNumbers) and isinstance(value, Mapping):
        return {name: to_si(number, "") for name, number in value.items()}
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
