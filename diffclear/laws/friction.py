"""What every friction law provides: resistance per unit of normal load, along the slip (m/s)."""

import abc
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import jax.numpy as jnp

from .._errors import InputError
from .._fields import Real
from .base import AbstractLaw
from .smooth import along

Components: TypeAlias = tuple[Real, ...]
"""A slip, a deflection or a resistance: one number for each direction in which a surface slides."""


class Resistance(NamedTuple):
    coefficients: Components
    deflection_rate: Components = ()


class Limits(NamedTuple):
    """The coefficients of set-valued friction, against positive, negative and sideways slip."""

    forward: Real
    backward: Real
    lateral: Real


def alike(coefficient: Real) -> Limits:
    return Limits(coefficient, coefficient, coefficient)


def sticking(speed: Real, static: Real, dynamic: Real) -> Real:
    return jnp.where(speed < 1e-12, static, dynamic)


class AbstractFriction(AbstractLaw):
    """A friction law. One with a state remembers a deflection (m) in each direction of slip."""

    @abc.abstractmethod
    def resist(self, slip: Components, deflection: Components) -> Resistance: ...

    def peak(self) -> Real:
        """The coefficient that it takes to start sliding, or zero if that is not known."""
        return 0.0

    def limits(self, speed: Real) -> Limits:
        """What the law becomes in the rigid solver, for surfaces that were slipping so fast."""
        raise InputError("the rigid solver needs a built-in friction law. Choose one of those.")

    def deflection_scale(self) -> Real | None:
        """A typical deflection (m), or None for a law without a state."""
        return None

    def remembers(self, slip: Components) -> Any:
        """Whether the deflection survives a step that ends at this slip."""
        return True


class AbstractFrictionCurve(AbstractFriction):
    """A law without a state, the same in all directions. Steady loads make it creep."""

    @abc.abstractmethod
    def __call__(self, slip: Real) -> Real:
        """Resistance per unit of normal load: an odd function."""

    def resist(self, slip: Components, deflection: Components) -> Resistance:
        return Resistance(along(self, slip))


def state_size(law: Any, directions: int) -> int:
    has_state = isinstance(law, AbstractFriction) and law.deflection_scale() is not None
    return directions if has_state else 0


def resist(
    law: AbstractFriction | Callable[[Real], Real], slip: Components, state: Components
) -> Resistance:
    """Apply a law or a plain function. The state is the deflection in units of its scale."""
    if not isinstance(law, AbstractFriction):
        return Resistance(along(law, slip))
    scale = law.deflection_scale()
    coefficients, rates = law.resist(slip, tuple(entry * scale for entry in state))
    return Resistance(tuple(coefficients), tuple(rate / scale for rate in rates))


def kept(law: Any, slip: Components, state: Components) -> Components:
    """The state with which the next step begins."""
    return tuple(jnp.where(law.remembers(slip), entry, 0.0) for entry in state)
