"""Fields that are declared once, with their unit and valid range.

Python construction, config files, dotted keys and error messages all read these
declarations, so a new part needs no schema of its own.
"""

import dataclasses
import enum
import math
import re
import unicodedata
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, TypeAlias, TypeGuard, TypeVar

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import Tracer

from ._errors import InputError, located, suggest
from ._modules import as_static, check_signature, traceable

Real: TypeAlias = float | Array | np.ndarray
"""A real number in SI units: a float, or a NumPy or JAX scalar, which may be traced."""

Reals: TypeAlias = tuple[Real, ...]
"""The components of a vector, kept apart so that each can be traced alone."""

Samples: TypeAlias = Array | np.ndarray
"""A one-dimensional array of real numbers, such as a column of a table. It may be traced."""

Condition: TypeAlias = bool | np.bool_ | Array | np.ndarray
"""A truth value that may be traced. An array holds if all its entries do."""

_Held = TypeVar("_Held")
_Given = TypeVar("_Given")

REQUIRED = dataclasses.MISSING

COMPONENTS = ("x", "y", "z", "xy", "xz", "yz")
"""The keys of a vector's components, and of a symmetric tensor's."""


class Axis(eqx.Module):
    """A signed coordinate axis. It is static, and so costs no arithmetic when it is compiled."""

    index: int = eqx.field(static=True)
    sign: float = eqx.field(static=True)


class Converted(Generic[_Held, _Given]):
    """The annotation of a field that may be given as one type, and is then held as another.

    Type checkers take the constructor's argument from `__set__`, and the attribute from `__get__`.
    The class is never instantiated: it is the field's `Spec` that converts the value.
    """

    if TYPE_CHECKING:

        def __get__(self, part: object, owner: type | None = None) -> _Held: ...

        def __set__(self, part: object, value: _Held | _Given) -> None: ...


AxisOrVector: TypeAlias = Axis | Reals
"""What a `Direction` field holds."""

_Listed: TypeAlias = Sequence[Real] | Samples

VectorLike: TypeAlias = Converted[Reals, _Listed]
OptionalVector: TypeAlias = Converted[Reals | None, _Listed]
OptionalPerAxis: TypeAlias = Converted[Real | Reals | None, _Listed]
SeriesLike: TypeAlias = Converted[Samples, _Listed]
OptionalSeries: TypeAlias = Converted[Samples | None, _Listed]
DirectionLike: TypeAlias = Converted[AxisOrVector, str | _Listed]
OptionalDirection: TypeAlias = Converted[AxisOrVector | None, str | _Listed]
OrDict: TypeAlias = Converted[_Held, Mapping[str, object]]
"""A nested part, which may also be given as a dict of its fields."""


def ensured(value: _Held | None) -> _Held:
    """Return an optional field's value, where the part's requirements guarantee that it has one."""
    assert value is not None
    return value


def is_traced(value: object) -> bool:
    """Return whether JAX is tracing `value`, so that Python cannot branch on it."""
    return isinstance(value, Tracer)


def as_real(value: object) -> Real:
    """Check that `value` is one finite number, and return it as an array scalar.

    A Python float would count as structure, and each new one would compile the program again.
    """
    if isinstance(value, Tracer) and value.ndim == 0:
        return jnp.asarray(value, dtype=float)
    if isinstance(value, str):
        raise InputError(f"expected a number in SI units, not the text {value!r}.")
    if _is_list(value) or np.asarray(value).dtype.kind not in "iuf":
        raise InputError(f"expected one number, not {shown(value)}.")
    number = np.asarray(value, dtype=np.float64)[()]
    if not math.isfinite(number):
        raise InputError(f"expected a finite number, not {value}.")
    return number


def shown(value: object) -> str:
    """Quote a value for a message. A dataclass is only named, since its `repr` can run to pages."""
    return (
        f"a {type(value).__name__}" if dataclasses.is_dataclass(type(value)) else f"{value!r:.200}"
    )


def _is_list(value: object) -> TypeGuard[Sequence[object]]:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0


def derived() -> Any:
    """Declare a field that its part computes for itself. It has no key, and no config sets it."""
    return dataclasses.field(default=None, kw_only=True, repr=False, metadata={"private": True})


def fixed(value: str) -> Any:
    """Declare an inherited field that always has this value in a subclass, and so has no key."""
    return eqx.field(
        default=value, kw_only=True, repr=False, static=True, metadata={"private": True}
    )


class Requirement(NamedTuple):
    """A condition on a part's numbers, which may be traced.

    Attributes:
        key: The field to blame, relative to the part.
        holds: Whether the condition is met.
        problem: The message to show if it is not.
    """

    key: str
    holds: Condition
    problem: str


@dataclasses.dataclass(frozen=True)
class Spec:
    """The description of what a field may hold, which also checks and converts its values."""

    static: ClassVar[bool] = False

    def convert(self, value: object) -> object:
        """Return `value` in the form that the part holds, or raise `InputError`."""
        raise NotImplementedError

    def field(
        self,
        default: object = REQUIRED,
        *,
        static: bool = False,
        tolerance_factor: float | None = None,
    ) -> Any:
        """Declare a keyword-only field with this spec. A default of None makes it optional.

        With a `tolerance_factor`, every fit lets its value be so many times larger or smaller.
        """
        metadata = {"spec": self, "tolerance_factor": tolerance_factor}
        if isinstance(default, dict):
            return eqx.field(default_factory=dict, kw_only=True, metadata=metadata)
        static = static or self.static
        return eqx.field(default=default, kw_only=True, static=static, metadata=metadata)


class Role(enum.Enum):
    """What a number means to a fit."""

    PLAY = enum.auto()
    """A clearance or a backlash."""
    INERTIA = enum.auto()
    """A value that multiplies an acceleration."""
    DAMPING_FORM = enum.auto()
    """A share from 0 to 1 that blends two forms of a contact's damping."""


@dataclasses.dataclass(frozen=True)
class Number(Spec):
    """A real scalar with a unit and optional bounds.

    In `unit`, `{name}` stands for the value of a sibling field, and `{signal}` for the unit of the
    quantity that the part drives or measures.
    """

    unit: str = ""
    above: float | None = None
    at_least: float | None = None
    at_most: float | None = None
    role: Role | None = dataclasses.field(default=None, kw_only=True)

    @property
    def limits(self) -> tuple[float, float]:
        """The ends of the range of valid values, which are infinite where there are none."""
        lowest = self.at_least if self.above is None else self.above
        return (
            -math.inf if lowest is None else lowest,
            math.inf if self.at_most is None else self.at_most,
        )

    def convert(self, value: object) -> Real:
        return as_real(value)

    def requirements(self, key: str, value: Real | Reals) -> Iterator[Requirement]:
        """Yield the conditions that the bounds put on `value`, or on each of its components."""
        for number in value if isinstance(value, tuple) else (value,):
            actual = "" if is_traced(number) else f", not {number}"
            if self.above is not None:
                problem = f"must be greater than {self.above:g}{actual}."
                yield Requirement(key, number > self.above, problem)
            if self.at_least is not None:
                problem = f"must be at least {self.at_least:g}{actual}."
                yield Requirement(key, number >= self.at_least, problem)
            if self.at_most is not None:
                problem = f"must be at most {self.at_most:g}{actual}."
                yield Requirement(key, number <= self.at_most, problem)


@dataclasses.dataclass(frozen=True)
class Vector(Number):
    """A tuple of scalars, whose length is one of `sizes`. A size of 1 admits a bare number."""

    sizes: tuple[int, ...] = (2, 3)

    def components(self, size: int) -> tuple[str, ...]:
        """Return the keys of the components of a vector of this size."""
        return COMPONENTS[:size]

    def convert(self, value: object) -> Real | Reals:
        if not _is_list(value) and 1 in self.sizes:
            return as_real(value)
        sizes = [size for size in self.sizes if size > 1]
        if not _is_list(value) or len(value) not in sizes:
            alone = "one number or " if 1 in self.sizes else ""
            counts = " or ".join(map(str, sizes))
            raise InputError(f"expected {alone}a list of {counts} numbers, not {shown(value)}.")
        return tuple(as_real(entry) for entry in value)


@dataclasses.dataclass(frozen=True)
class Series(Vector):
    """An array of at least `fewest` numbers, whose entries have the keys `.0`, `.1` and so on."""

    fewest: int = 2

    def components(self, size: int) -> tuple[str, ...]:
        return tuple(str(index) for index in range(size))

    def convert(self, value: object) -> Samples:
        if isinstance(value, Tracer) and value.ndim == 1:
            return jnp.asarray(value, dtype=float)
        if not _is_list(value) or len(value) < self.fewest:
            amount = "at least two numbers" if self.fewest > 1 else "numbers"
            raise InputError(f"expected a list of {amount}, not {shown(value)}.")
        entries = [as_real(entry) for entry in value]
        return jnp.stack(entries) if any(map(is_traced, entries)) else np.array(entries)


@dataclasses.dataclass(frozen=True)
class Pair(Vector):
    """Two numbers, which have the keys `.first` and `.second`."""

    sizes: tuple[int, ...] = (2,)

    def components(self, size: int) -> tuple[str, ...]:
        return ("first", "second")


@dataclasses.dataclass(frozen=True)
class NumberOrPair(Pair):
    """One number that serves two axes, or a number for each of them."""

    sizes: tuple[int, ...] = (1, 2)


@dataclasses.dataclass(frozen=True)
class NamedNumbers(Spec):
    """A mapping from names to dimensionless numbers."""

    def convert(self, value: object) -> dict[str, Real]:
        if not isinstance(value, Mapping):
            example = "{ wrist = 32 }"
            raise InputError(f"expected names with numbers, as in {example}, not {shown(value)}.")
        numbers = OrderedDict()
        for name, number in value.items():
            with located(str(name)):
                numbers[Text().convert(name)] = as_real(number)
        return numbers


_AXES = {
    prefix + name: Axis(index, sign)
    for prefix, sign in (("", 1.0), ("-", -1.0))
    for index, name in enumerate("xyz")
}


@dataclasses.dataclass(frozen=True)
class Direction(Vector):
    """An axis such as `"x"` or `"-z"`, or a vector of any length but zero.

    A vector that lies along a coordinate axis is converted to that `Axis`.
    """

    def convert(self, value: object) -> AxisOrVector:
        if isinstance(value, Axis):
            return value
        if isinstance(value, str):
            return _AXES[Text(tuple(_AXES)).convert(value)]
        vector = super().convert(value)
        assert isinstance(vector, tuple)
        if any(map(is_traced, vector)):
            return vector
        (used,) = np.nonzero(np.array(vector))
        if len(used) == 0:
            raise InputError("a direction cannot be zero. Give a vector, or 'x', 'y' or 'z'.")
        return Axis(int(used[0]), float(np.sign(vector[used[0]]))) if len(used) == 1 else vector


@dataclasses.dataclass(frozen=True)
class Text(Spec):
    """A string, which must be one of `choices` if any are listed.

    A choice is recognised whatever its letter case and word breaks.
    """

    static = True
    choices: tuple[str, ...] = ()

    def convert(self, value: object) -> str:
        if not isinstance(value, str):
            raise InputError(f"expected text in quotes, not {shown(value)}.")
        if not self.choices or value in self.choices:
            return value
        alike = [choice for choice in self.choices if folded(choice) == folded(value)]
        if len(alike) != 1:
            raise InputError(f"{value!r} is not known. {suggest(value, self.choices)}")
        return alike[0]


@dataclasses.dataclass(frozen=True)
class TextOrFunction(Text):
    """One of `choices`, or else a user's function of the named `arguments`."""

    arguments: tuple[str, ...] = ()

    def convert(self, value: object) -> str | Callable[..., object]:
        if not callable(value):
            return super().convert(value)
        check_signature(value, self.arguments)
        return as_static(value)


def folded(choice: str) -> str:
    """Drop the letter case and word breaks, so that "Point on curve" matches "point_on_curve"."""
    choice = unicodedata.normalize("NFKC", choice).casefold().replace("\N{MINUS SIGN}", "-")
    return re.sub(r"^\+|[\s_]|(?<=\w)-", "", choice)


@dataclasses.dataclass(frozen=True)
class Subset(Spec):
    """A selection from `choices`, held as a tuple in their order."""

    static = True
    choices: tuple[str, ...]

    def convert(self, value: object) -> tuple[str, ...]:
        if not isinstance(value, list | tuple):
            raise InputError(
                f"expected a list such as {list(self.choices[:2])}, not {shown(value)}."
            )
        chosen = {Text(self.choices).convert(entry) for entry in value}
        return tuple(choice for choice in self.choices if choice in chosen)


@dataclasses.dataclass(frozen=True)
class Function(Spec):
    """A user's function or module, which must accept the `arguments` if any are named."""

    arguments: tuple[str, ...] = ()

    def convert(self, value: object) -> Callable[..., object]:
        if not callable(value) or isinstance(value, type):
            raise InputError(
                f"expected a function, which only Python can give, not {shown(value)}."
            )
        if self.arguments:
            check_signature(value, self.arguments)
        return traceable(value)


@dataclasses.dataclass(frozen=True)
class Weights(Spec):
    """An array of this `shape` in a user's module. One key stands for the whole array."""

    shape: tuple[int, ...]

    def convert(self, value: object) -> Array:
        try:
            array = (jnp if is_traced(value) else np).asarray(value, dtype=float)
        except (TypeError, ValueError):
            raise InputError(
                f"expected an array of shape {self.shape}, not {shown(value)}."
            ) from None
        if array.shape != self.shape:
            raise InputError(f"expected an array of shape {self.shape}, not {array.shape}.")
        if not (is_traced(array) or np.isfinite(array).all()):
            raise InputError("expected finite numbers, and found NaN or infinity.")
        return jnp.asarray(array)


@dataclasses.dataclass(frozen=True)
class Plain(Spec):
    """A field of a user's part, which holds whatever it is given."""

    def convert(self, value: object) -> object:
        return value


@dataclasses.dataclass(frozen=True)
class Flag(Spec):
    """A boolean. It is static, so changing it compiles the program again."""

    static = True

    def convert(self, value: object) -> bool:
        if not isinstance(value, bool):
            raise InputError(f"expected true or false, not {shown(value)}.")
        return value


@dataclasses.dataclass(frozen=True)
class Count(Spec):
    """A whole number above zero. It is static, so changing it compiles the program again."""

    static = True

    def convert(self, value: object) -> int:
        is_flag = isinstance(value, bool)
        if is_flag or not isinstance(value, int | float | np.integer) or value % 1 or value < 1:
            raise InputError(f"expected a whole number above zero, not {shown(value)}.")
        return int(value)
