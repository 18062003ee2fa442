"""Building parts from a config's tables, guided by the fields that the parts declare."""

import dataclasses
from collections.abc import Mapping
from typing import TypeVar, cast

from .._errors import InputError, located, suggest
from .._fields import Count, Direction, NamedNumbers, Number, Spec, Vector
from .._keys import nested_signal, resolve_unit
from .._part import Named, Nested, Part
from ..mechanism.forces import AbstractForce
from ..mechanism.joints.base import AbstractJoint
from .units import to_si

_Part = TypeVar("_Part", bound=Part)


def build(family: type[_Part], table: Mapping[str, object], signal: str = "") -> _Part:
    """Build the member of `family` that `table` describes, with its quantities in SI units.

    `signal` is the unit that `{signal}` stands for in the units of the part's fields.
    """
    cls, entries = family.choose(table)
    specs = cls.specs()
    fields = {}
    defaults = {field.name: field.default for field in dataclasses.fields(cls)}
    # A unit may depend on a sibling, as a stiffness does on its exponent, and a controller's gains
    # on the joints. So those come last.
    later = {name for name in entries if "{" in (getattr(specs[name], "unit", "") or "")}
    later.add("forces")
    for name in sorted(entries, key=later.__contains__):
        with located(name):
            spec = specs[name]
            if isinstance(spec, Number):
                unit = resolve_unit(cls, name, spec.unit, defaults | fields, signal)
                spec = dataclasses.replace(spec, unit=unit)
            inner_signal = signal
            if isinstance(spec, Nested):
                inner_signal = nested_signal(cls, name, spec, fields, signal)
            value = _read(spec, entries[name], inner_signal, fields.get("joints", {}))
            fields[name] = spec.convert(value)
    return cast(_Part, cls(**fields))


def _read(spec: Spec, value: object, signal: str, joints: Mapping[str, AbstractJoint]) -> object:
    """Convert one field's entry to SI units, and build any parts that are nested in it.

    `joints` are those built so far, which decide the units of a force's signals.
    """
    if isinstance(spec, Named) and isinstance(value, Mapping):
        spec.check_count(value)
        parts = {}
        for name, table in value.items():
            unit = signal if spec.unit_of is None else spec.unit_of(name)
            with located(name):
                if issubclass(spec.family, AbstractForce) and isinstance(table, Mapping):
                    force = cast(type[AbstractForce], spec.family.choose(table)[0])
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


def _listed(components: Mapping[str, object], spec: Vector) -> list[object]:
    """Return as a list a vector that is written by components, as in `center_of_mass.x = 0.5`.

    The components that are not written are zero.
    """
    names = spec.components(max(spec.sizes))
    for name in components:
        if name not in names:
            raise InputError(f"no such component. {suggest(name, names)}", name)
    needed = max((names.index(name) + 1 for name in components), default=2)
    size = min(size for size in spec.sizes if size >= max(needed, 2))
    return [components.get(name, 0.0) for name in names[:size]]
