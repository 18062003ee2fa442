"""The parts of a model: how each is checked, nested in another, and chosen by its kind."""

import dataclasses
import functools
import inspect
import math
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sized
from typing import TYPE_CHECKING

import equinox as eqx
import numpy as np

from ._errors import InputError, located, refuse_unknown, suggest
from ._fields import (
    REQUIRED,
    Function,
    Number,
    Plain,
    Requirement,
    Spec,
    Text,
    as_real,
    folded,
    is_traced,
    shown,
)
from ._modules import traceable


@dataclasses.dataclass(frozen=True)
class Nested(Spec):
    """A field that holds another part, of the class `family` or of one of its subclasses.

    Attributes:
        family: The class of the part. A dict of fields is converted to one of its members.
        or_function: Whether a user's function or module of the family's `arguments` may stand in.
        unit: If given, the part is a signal in this unit, and a plain number stands for a constant.
        signal: What `{signal}` means within a part that is not itself a signal.
    """

    family: type["Part"]
    or_function: bool = False
    unit: str | None = None
    signal: str | None = None

    def convert(self, value: object) -> object:
        if isinstance(value, Mapping):
            cls, fields = self.family.choose(value)
            value = cls(**fields)
        if isinstance(value, self.family):
            return value if value.is_declared() else traceable(value)
        if self.or_function and callable(value) and not isinstance(value, Part | type):
            return Function(self.family.arguments).convert(value)
        if self.unit is not None and not callable(value):
            return as_real(value)
        if isinstance(value, type) and issubclass(value, self.family):
            raise InputError(f"expected a part, not its class. Write {value.__name__}(...).")
        example = next(iter(self.family.members().values()), self.family).__name__
        accepted = f"a table such as {self.family.sketch()}, or in Python {example}(...) or its kin"
        if self.or_function:
            accepted += f", or a function of ({', '.join(self.family.arguments)})"
        raise InputError(f"expected {accepted}, not {shown(value)}.")


@dataclasses.dataclass(frozen=True)
class NumberOrPart(Nested):
    """A field that holds a number in `unit`, or a part in its place.

    Unlike a `Nested` field, it has its key even when it is left out.
    """

    or_function: bool = True


@dataclasses.dataclass(frozen=True)
class Named(Spec):
    """A field that holds parts by name, in an `OrderedDict` since JAX sorts a plain dict's keys.

    Attributes:
        family: The class of the parts.
        unit_of: A function from a part's name to what `{signal}` means in that part.
        most: The greatest number of parts that is accepted.
    """

    family: type["Part"]
    unit_of: Callable[[str], str] | None = None
    most: float = math.inf

    def check_count(self, parts: Sized) -> None:
        """Raise `InputError` if there are too many parts."""
        if len(parts) > self.most:
            problem = f"has {len(parts):,} entries, and the limit is {self.most:,}."
            raise InputError(f"{problem} Simplify the model, or split it.")

    def convert(self, value: object) -> dict[str, object]:
        if not isinstance(value, Mapping):
            raise InputError(f"expected one table for each name, not {shown(value)}.")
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
    """The names of the arguments of a user's function that stands in for a part of this family."""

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
        """Yield the conditions that involve several fields, in the order in which to check them."""
        yield from ()

    def signal_units(self) -> dict[str, str]:
        """Return what `{signal}` means below some keys, where only this part can know it."""
        return {}

    def all_requirements(self) -> Iterator[Requirement]:
        """Yield the conditions from each field's bounds, and then those of `requirements`."""
        for name, spec in self.specs().items():
            if isinstance(spec, Number) and getattr(self, name) is not None:
                yield from spec.requirements(name, getattr(self, name))
        yield from self.requirements()

    @classmethod
    def unit_of(cls, name: str, unit: str, signal: str) -> str:
        """Return the unit of the field `name`, given its declared `unit` and the `signal`'s."""
        return unit

    @classmethod
    @functools.cache
    def specs(cls) -> Mapping[str, Spec]:
        """Return the spec of each field that has a key.

        In a user's part, a `float` field is a number in the `unit` of its metadata.
        """
        return {
            field.name: field.metadata.get("spec") or _inferred(field)
            for field in dataclasses.fields(cls)
            if not field.metadata.get("private")
        }

    @classmethod
    @functools.cache
    def is_declared(cls) -> bool:
        """Return whether this is a built-in part, in which every field declares its spec."""
        fields = dataclasses.fields(cls)
        return cls.__module__.startswith(f"{__package__}.") and all(
            field.metadata.keys() & {"spec", "private"} for field in fields
        )

    @classmethod
    def members(cls) -> dict[str, type["Part"]]:
        """Return the concrete subclasses that a config can name, by their `kind`."""
        members: dict[str, type[Part]] = {}
        if cls in _KINDS.values() and not inspect.isabstract(cls):
            members = {name: cls for name in (cls.kind, cls.other_name) if name}
        for subclass in cls.__subclasses__():
            members |= subclass.members()
        return members

    @classmethod
    def sketch(cls) -> str:
        """Return the outline of a config table for this family, for use in messages."""
        if cls.tag:
            return f'{{ {cls.tag} = "{next(iter(cls.members()))}", ... }}'
        return f"{{ {next(iter(cls.specs()))} = ... }}"

    @classmethod
    def choose_kind(cls, kind: object) -> type["Part"]:
        """Return the member that this value of the family's `tag` names."""
        members = cls.members()
        with located(cls.tag):
            try:
                return members[Text(tuple(members)).convert(kind)]
            except InputError as error:
                if isinstance(kind, str) and "Did you mean" not in error.problem:
                    error.problem += " For a class of your own, run its file with --import."
                raise

    @classmethod
    def choose(cls, table: Mapping[str, object]) -> tuple[type["Part"], dict[str, object]]:
        """Return the member that `table` describes, and the fields with which to make it.

        Raises:
            InputError: If a key is unknown, or a required one is missing.
        """
        fields = dict(table)
        chosen = cls
        if cls.tag:
            members = cls.members()
            if cls.default_kind:
                fields.setdefault(cls.tag, cls.default_kind)
            if cls.tag not in fields:
                every = {name for member in members.values() for name in member.specs()}
                refuse_unknown(fields, [cls.tag, *sorted(every)])
                raise InputError(f"is missing. {suggest('', members)}", cls.tag)
            chosen = cls.choose_kind(fields.pop(cls.tag))
        refuse_unknown(fields, list(chosen.specs()))
        for field in dataclasses.fields(chosen):
            required = field.default is REQUIRED and field.default_factory is REQUIRED
            if required and field.name not in fields:
                raise InputError("is missing. Add it.", field.name)
        return chosen, fields


_KINDS: dict[tuple[type[Part], str], type[Part]] = {}
"""The class that each name picks, in each family."""


def _register(cls: type[Part]) -> None:
    """Record a class under its `kind`.

    A class may be defined again, as in a notebook, but may not take the name of another.
    """
    family = next(base for base in cls.__mro__ if "tag" in vars(base))
    names = [(family, folded(name)) for name in (cls.kind, cls.other_name) if name]
    for name in names:
        taken = _KINDS.get(name, cls)
        if (taken.__module__, taken.__qualname__) != (cls.__module__, cls.__qualname__):
            problem = f"{cls.kind!r} is taken by {taken.__module__}.{taken.__qualname__}."
            raise InputError(f"{problem} Choose another.", f"{cls.__qualname__}.kind")
    _KINDS.update(dict.fromkeys(names, cls))


def _inferred(field: dataclasses.Field[object]) -> Spec:
    return Number(field.metadata.get("unit", "")) if field.type in (float, "float") else Plain()


def _wrong_arguments(cls: type[Part], named: Mapping[str, object]) -> str:
    """Word the error for a constructor call with an unknown or a positional argument."""
    unknown = [name for name in named if name not in cls.specs()]
    if unknown:
        return f"{cls.__name__} has no argument {unknown[0]!r}. {suggest(unknown[0], cls.specs())}"
    return f"{cls.__name__} takes its arguments by name: {', '.join(cls.specs())}."
