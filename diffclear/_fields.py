"""Fields that are declared once, with their unit and valid range.

Python construction, config files, dotted keys and error messages all read these
declarations, so a new part needs no schema of its own.
"""

import dataclasses
import functools
import inspect
import math
import re
import unicodedata
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sized
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeAlias

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer

from ._errors import InputError, located, suggest
from ._modules import check_signature, traceable

Real: TypeAlias = Any
"""A real number in SI units: a float, or a NumPy or JAX scalar, which may be traced."""

REQUIRED: Any = dataclasses.MISSING

COMPONENTS = ("x", "y", "z", "xy", "xz", "yz")
"""The keys of a vector's components, and of a symmetric tensor's."""


def is_traced(value: Any) -> bool:
    return isinstance(value, Tracer)


def _as_real(value: Any) -> Real:
    """An array scalar, because `jit` traces those and recompiles for each Python float."""
    if is_traced(value) and value.ndim == 0:
        return jnp.asarray(value, dtype=float)
    if isinstance(value, str):
        raise InputError(f"expected a number in SI units, not the text {value!r}.")
    if _is_list(value) or np.asarray(value).dtype.kind not in "iuf":
        raise InputError(f"expected one number, not {_shown(value)}.")
    if not math.isfinite(value):
        raise InputError(f"expected a finite number, not {value}.")
    return np.float64(value)


def _shown(value: object) -> str:
    """For a message. The `repr` of a mechanism or a study runs to pages."""
    return (
        f"a {type(value).__name__}" if dataclasses.is_dataclass(type(value)) else f"{value!r:.200}"
    )


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0


def derived() -> Any:
    """A field that its part works out for itself. It has no key, and no config can set it."""
    return dataclasses.field(default=None, kw_only=True, repr=False, metadata={"private": True})


def fixed(value: str) -> Any:
    """An inherited field that always has this value in a subclass, and so is no argument there."""
    return eqx.field(
        default=value, kw_only=True, repr=False, static=True, metadata={"private": True}
    )


class Requirement(NamedTuple):
    """A condition on a part's numbers. `holds` may be traced."""

    key: str
    holds: Any
    problem: str


@dataclasses.dataclass(frozen=True)
class Spec:
    """What a field may hold."""

    static: ClassVar[bool] = False

    def convert(self, value: Any) -> Any:
        raise NotImplementedError

    def field(self, default: Any = REQUIRED, *, static: bool = False) -> Any:
        """The dataclass field. A default of None makes the value optional."""
        metadata = {"spec": self}
        if isinstance(default, dict):
            return eqx.field(default_factory=dict, kw_only=True, metadata=metadata)
        static = static or self.static
        return eqx.field(default=default, kw_only=True, static=static, metadata=metadata)


@dataclasses.dataclass(frozen=True)
class Number(Spec):
    """A scalar. In `unit`, `{name}` is a sibling field and `{signal}` the owner's unit."""

    unit: str = ""
    above: float | None = None
    at_least: float | None = None
    at_most: float | None = None

    def convert(self, value: Any) -> Any:
        return _as_real(value)

    def requirements(self, key: str, value: Any) -> Iterator[Requirement]:
        for number in value if isinstance(value, tuple) else (value,):
            found = "" if is_traced(number) else f", not {number}"
            if self.above is not None:
                problem = f"must be greater than {self.above:g}{found}."
                yield Requirement(key, number > self.above, problem)
            if self.at_least is not None:
                problem = f"must be at least {self.at_least:g}{found}."
                yield Requirement(key, number >= self.at_least, problem)
            if self.at_most is not None:
                problem = f"must be at most {self.at_most:g}{found}."
                yield Requirement(key, number <= self.at_most, problem)


@dataclasses.dataclass(frozen=True)
class Vector(Number):
    """A tuple of scalars, so that each can be traced alone. Size 1 admits a bare number."""

    sizes: tuple[int, ...] = (2, 3)

    def components(self, size: int) -> tuple[str, ...]:
        return COMPONENTS[:size]

    def convert(self, value: Any) -> Any:
        if not _is_list(value) and 1 in self.sizes:
            return _as_real(value)
        sizes = [size for size in self.sizes if size > 1]
        if not _is_list(value) or len(value) not in sizes:
            alone = "one number or " if 1 in self.sizes else ""
            counts = " or ".join(map(str, sizes))
            raise InputError(f"expected {alone}a list of {counts} numbers, not {_shown(value)}.")
        return tuple(_as_real(entry) for entry in value)


@dataclasses.dataclass(frozen=True)
class Series(Vector):
    """An array of any length, whose entries have the keys `.0`, `.1`, ..."""

    fewest: int = 2

    def components(self, size: int) -> tuple[str, ...]:
        return tuple(str(index) for index in range(size))

    def convert(self, value: Any) -> Any:
        if is_traced(value) and value.ndim == 1:
            return jnp.asarray(value, dtype=float)
        if not _is_list(value) or len(value) < self.fewest:
            amount = "at least two numbers" if self.fewest > 1 else "numbers"
            raise InputError(f"expected a list of {amount}, not {_shown(value)}.")
        entries = [_as_real(entry) for entry in value]
        return jnp.stack(entries) if any(map(is_traced, entries)) else np.array(entries)


@dataclasses.dataclass(frozen=True)
class Pair(Vector):
    """Two numbers, with the keys `.first` and `.second`."""

    sizes: tuple[int, ...] = (2,)

    def components(self, size: int) -> tuple[str, ...]:
        return ("first", "second")


@dataclasses.dataclass(frozen=True)
class NumberOrPair(Pair):
    """One number for two axes, or a number for each."""

    sizes: tuple[int, ...] = (1, 2)


@dataclasses.dataclass(frozen=True)
class NamedNumbers(Spec):
    """Plain numbers by name."""

    def convert(self, value: Any) -> Any:
        if not isinstance(value, Mapping):
            example = "{ wrist = 32 }"
            raise InputError(f"expected names with numbers, as in {example}, not {_shown(value)}.")
        numbers = OrderedDict()
        for name, number in value.items():
            with located(str(name)):
                numbers[Text().convert(name)] = _as_real(number)
        return numbers


class Axis(eqx.Module):
    """A coordinate axis. Being structure and not a value, it costs no arithmetic."""

    index: int = eqx.field(static=True)
    sign: float = eqx.field(static=True)


_AXES = {
    prefix + name: Axis(index, sign)
    for prefix, sign in (("", 1.0), ("-", -1.0))
    for index, name in enumerate("xyz")
}


@dataclasses.dataclass(frozen=True)
class Direction(Vector):
    """An axis by name, or a vector of any length. One along an axis becomes that axis."""

    def convert(self, value: Any) -> Any:
        if isinstance(value, Axis):
            return value
        if isinstance(value, str):
            return _AXES[Text(tuple(_AXES)).convert(value)]
        vector = super().convert(value)
        if any(map(is_traced, vector)):
            return vector
        (used,) = np.nonzero(vector)
        if len(used) == 0:
            raise InputError("a direction cannot be zero. Give a vector, or 'x', 'y' or 'z'.")
        return Axis(int(used[0]), float(np.sign(vector[used[0]]))) if len(used) == 1 else vector


@dataclasses.dataclass(frozen=True)
class Text(Spec):
    """A name; one of `choices`, if any are listed. `or_function` admits a function too.

    It then names that function's arguments.
    """

    static = True
    choices: tuple[str, ...] = ()
    or_function: tuple[str, ...] = ()

    def convert(self, value: Any) -> Any:
        if self.or_function and callable(value):
            check_signature(value, self.or_function)
            return value
        if not isinstance(value, str):
            raise InputError(f"expected text in quotes, not {_shown(value)}.")
        if not self.choices or value in self.choices:
            return value
        alike = [choice for choice in self.choices if _folded(choice) == _folded(value)]
        if len(alike) != 1:
            raise InputError(f"{value!r} is not known. {suggest(value, self.choices)}")
        return alike[0]


def _folded(choice: str) -> str:
    """Without the letter case and word breaks, so that "Point on curve" is "point_on_curve"."""
    choice = unicodedata.normalize("NFKC", choice).casefold().replace("\N{MINUS SIGN}", "-")
    return re.sub(r"^\+|[\s_]|(?<=\w)-", "", choice)


@dataclasses.dataclass(frozen=True)
class Subset(Spec):
    """Any of `choices`, as a tuple in their order."""

    static = True
    choices: tuple[str, ...]

    def convert(self, value: Any) -> Any:
        if not isinstance(value, list | tuple):
            raise InputError(
                f"expected a list such as {list(self.choices[:2])}, not {_shown(value)}."
            )
        chosen = {Text(self.choices).convert(entry) for entry in value}
        return tuple(choice for choice in self.choices if choice in chosen)


@dataclasses.dataclass(frozen=True)
class Function(Spec):
    """A user's own function or module, which is called with `arguments` if any are named."""

    arguments: tuple[str, ...] = ()

    def convert(self, value: Any) -> Any:
        if not callable(value) or isinstance(value, type):
            raise InputError(
                f"expected a function, which only Python can give, not {_shown(value)}."
            )
        if self.arguments:
            check_signature(value, self.arguments)
        return traceable(value)


@dataclasses.dataclass(frozen=True)
class Weights(Spec):
    """An array in a user's module, which has one key for the whole of it."""

    shape: tuple[int, ...]

    def convert(self, value: Any) -> Any:
        try:
            array = (jnp if is_traced(value) else np).asarray(value, dtype=float)
        except (TypeError, ValueError):
            raise InputError(
                f"expected an array of shape {self.shape}, not {_shown(value)}."
            ) from None
        if array.shape != self.shape:
            raise InputError(f"expected an array of shape {self.shape}, not {array.shape}.")
        if not (is_traced(array) or np.isfinite(array).all()):
            raise InputError("expected finite numbers, and found NaN or infinity.")
        return jnp.asarray(array)


@dataclasses.dataclass(frozen=True)
class Plain(Spec):
    """A field of a user's own part, which holds whatever it is given."""

    def convert(self, value: Any) -> Any:
        return value


@dataclasses.dataclass(frozen=True)
class Flag(Spec):
    static = True

    def convert(self, value: Any) -> Any:
        if not isinstance(value, bool):
            raise InputError(f"expected true or false, not {_shown(value)}.")
        return value


@dataclasses.dataclass(frozen=True)
class Count(Spec):
    static = True

    def convert(self, value: Any) -> Any:
        whole = isinstance(value, int | float | np.integer) and value % 1 == 0
        if not whole or isinstance(value, bool) or value < 1:
            raise InputError(f"expected a whole number above zero, not {_shown(value)}.")
        return int(value)


@dataclasses.dataclass(frozen=True)
class Nested(Spec):
    """Another part, of class `family` or one of its subclasses.

    `or_function` admits a user's own function or module in its place, of the family's
    `arguments`. With a `unit`, the part is a signal in that unit, and a plain number stands for a
    constant. Any other part may be told what `{signal}` means in it, by `signal`.
    """

    family: type["Part"]
    or_function: bool = False
    unit: str | None = None
    signal: str | None = None

    def convert(self, value: Any) -> Any:
        if isinstance(value, Mapping):
            cls, fields = self.family.choose(value)
            value = cls(**fields)
        if isinstance(value, self.family):
            return value if value.is_declared() else traceable(value)
        if self.or_function and callable(value) and not isinstance(value, Part | type):
            return Function(self.family.arguments).convert(value)
        if self.unit is not None and not callable(value):
            return _as_real(value)
        if isinstance(value, type) and issubclass(value, self.family):
            raise InputError(f"expected a part, not its class. Write {value.__name__}(...).")
        example = next(iter(self.family.members().values()), self.family).__name__
        accepted = f"a table such as {self.family.sketch()}, or in Python {example}(...) or its kin"
        if self.or_function:
            accepted += f", or a function of ({', '.join(self.family.arguments)})"
        raise InputError(f"expected {accepted}, not {_shown(value)}.")


@dataclasses.dataclass(frozen=True)
class NumberOrPart(Nested):
    """A number in `unit`, which has its key even when it is left out, or a part in its place."""

    or_function: bool = True


@dataclasses.dataclass(frozen=True)
class Named(Spec):
    """Parts by name. An `OrderedDict`, because JAX sorts the keys of a plain one.

    `unit_of` tells from a part's name what `{signal}` means in it. There may be at `most` so many.
    """

    family: type["Part"]
    unit_of: Callable[[str], str] | None = None
    most: float = math.inf

    def check_count(self, parts: Sized) -> None:
        if len(parts) > self.most:
            problem = f"has {len(parts):,} entries, and the limit is {self.most:,}."
            raise InputError(f"{problem} Simplify the model, or split it.")

    def convert(self, value: Any) -> Any:
        if not isinstance(value, Mapping):
            raise InputError(f"expected one table for each name, not {_shown(value)}.")
        self.check_count(value)
        parts = OrderedDict()
        for name, part in value.items():
            if not isinstance(name, str) or not name or "." in name:
                raise InputError(f"{name!r} cannot be a name. Use text without a dot.")
            with located(name):
                parts[name] = Nested(self.family).convert(part)
        return parts


class Part(eqx.Module):
    """A piece of a model, checked when it is made.

    A family of parts names its `tag`, the config key that picks a member (`type`, `law`), and
    each member names its `kind`. Defining the class is all it takes to register it.
    """

    tag = ""
    kind = ""
    default_kind = ""
    other_name = ""
    """A second `kind`, where other programs call the part something else."""
    arguments = ()
    """Those of a function that stands in for a member of this family."""

    def __init_subclass__(cls, **options: object) -> None:
        super().__init_subclass__(**options)
        if "kind" in vars(cls) and cls.kind:
            _register(cls)

    if not TYPE_CHECKING:

        def __new__(cls, *positional, **named):  # noqa: ANN002, ANN003, ANN204
            if cls.is_declared() and (positional or named.keys() - cls.__dataclass_fields__.keys()):
                raise TypeError(_wrong_arguments(cls, named))
            return super().__new__(cls)

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if "spec" in field.metadata and not (value is None and field.default is None):
                with located(field.name):
                    value = field.metadata["spec"].convert(value)
                if field.metadata.get("static") and isinstance(value, np.generic):
                    value = value.item()
                object.__setattr__(self, field.name, value)

    def __check_init__(self) -> None:
        for key, holds, problem in self.all_requirements():
            if not is_traced(holds) and not np.all(holds):
                raise InputError(problem, key)

    def requirements(self) -> Iterator[Requirement]:
        """Conditions that involve several fields."""
        yield from ()

    def signal_units(self) -> dict[str, str]:
        """What `{signal}` means below some keys, where only this part can know it."""
        return {}

    def all_requirements(self) -> Iterator[Requirement]:
        for name, spec in self.specs().items():
            if isinstance(spec, Number) and getattr(self, name) is not None:
                yield from spec.requirements(name, getattr(self, name))
        yield from self.requirements()

    @classmethod
    def unit_of(cls, name: str, unit: str, signal: str) -> str:
        """The unit of the field `name`, which declares `unit`, where `{signal}` means `signal`."""
        return unit

    @classmethod
    @functools.cache
    def specs(cls) -> Mapping[str, Spec]:
        """In a user's own part, a `float` field is a number in the `unit` of its metadata."""
        return {
            field.name: field.metadata.get("spec") or _inferred(field)
            for field in dataclasses.fields(cls)
            if not field.metadata.get("private")
        }

    @classmethod
    @functools.cache
    def is_declared(cls) -> bool:
        """Whether every field has a spec, as in each built-in part."""
        fields = dataclasses.fields(cls)
        return cls.__module__.startswith(f"{__package__}.") and all(
            field.metadata.keys() & {"spec", "private"} for field in fields
        )

    @classmethod
    def members(cls) -> dict[str, type["Part"]]:
        found: dict[str, type[Part]] = {}
        if cls in _KINDS.values() and not inspect.isabstract(cls):
            found = {name: cls for name in (cls.kind, cls.other_name) if name}
        for subclass in cls.__subclasses__():
            found |= subclass.members()
        return found

    @classmethod
    def sketch(cls) -> str:
        if cls.tag:
            return f'{{ {cls.tag} = "{next(iter(cls.members()))}", ... }}'
        return f"{{ {next(iter(cls.specs()))} = ... }}"

    @classmethod
    def choose_kind(cls, kind: object) -> type["Part"]:
        """The member that this value of the family's `tag` names."""
        members = cls.members()
        with located(cls.tag):
            return members[Text(tuple(members)).convert(kind)]

    @classmethod
    def choose(cls, table: Mapping[str, Any]) -> tuple[type["Part"], dict[str, Any]]:
        """The member that `table` describes and its fields, none unknown and none missing."""
        fields = dict(table)
        chosen = cls
        if cls.tag:
            members = cls.members()
            if cls.default_kind:
                fields.setdefault(cls.tag, cls.default_kind)
            if cls.tag not in fields:
                every = {name for member in members.values() for name in member.specs()}
                _refuse_unknown(fields, [cls.tag, *sorted(every)])
                raise InputError(f"is missing. {suggest('', members)}", cls.tag)
            chosen = cls.choose_kind(fields.pop(cls.tag))
        _refuse_unknown(fields, list(chosen.specs()))
        for field in dataclasses.fields(chosen):
            required = field.default is REQUIRED and field.default_factory is REQUIRED
            if required and field.name not in fields:
                raise InputError("is missing. Add it.", field.name)
        return chosen, fields


_KINDS: dict[tuple[type[Part], str], type[Part]] = {}
"""The class that each name picks, in each family."""


def _register(cls: type[Part]) -> None:
    """A class may be defined again, as in a notebook, but may not take another's name."""
    family = next(base for base in cls.__mro__ if "tag" in vars(base))
    names = [(family, _folded(name)) for name in (cls.kind, cls.other_name) if name]
    for taken in filter(None, map(_KINDS.get, names)):
        if (taken.__module__, taken.__qualname__) != (cls.__module__, cls.__qualname__):
            problem = f"{cls.kind!r} is taken by {taken.__module__}.{taken.__qualname__}."
            raise InputError(f"{problem} Choose another.", f"{cls.__qualname__}.kind")
    _KINDS.update(dict.fromkeys(names, cls))


def _inferred(field: dataclasses.Field[object]) -> Spec:
    return Number(field.metadata.get("unit", "")) if field.type in (float, "float") else Plain()


def _wrong_arguments(cls: type[Part], named: Mapping[str, object]) -> str:
    for name in named.keys() - cls.specs().keys():
        return f"{cls.__name__} has no argument {name!r}. {suggest(name, cls.specs())}"
    return f"{cls.__name__} takes its arguments by name: {', '.join(cls.specs())}."


def _refuse_unknown(table: Mapping[str, Any], known: list[str]) -> None:
    for name in table:
        if name not in known:
            raise InputError(f"unknown key. {suggest(str(name), known)}", str(name))
