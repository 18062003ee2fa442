"""The base classes of friction laws, and the functions through which solvers apply a law."""

import abc
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

import jax.numpy as jnp

from .._errors import InputError
from .._fields import Condition, Real, ensured
from .._modules import call
from .base import AbstractLaw
from .smooth import along, length

Components: TypeAlias = tuple[Real, ...]
"""A slip, a deflection or a resistance: one number for each direction in which a surface slides."""


class Resistance(NamedTuple):
    """The response of a friction law, with an entry for each direction of slip.

    Attributes:
        coefficients: The friction per unit of normal load, with the sign of the slip that it
            opposes.
        deflection_rate: The rate (m/s) of the law's state. It is empty for a law without one.
    """

    coefficients: Components
    deflection_rate: Components = ()


class Limits(NamedTuple):
    """The coefficients of set-valued friction, against positive, negative and sideways slip."""

    forward: Real
    backward: Real
    lateral: Real


def isotropic(coefficient: Real) -> Limits:
    """Return limits that are the same in every direction."""
    return Limits(coefficient, coefficient, coefficient)


def static_or_dynamic(speed: Real, static: Real, dynamic: Real) -> Real:
    """Return `static` for surfaces that are at rest, and `dynamic` for those that slip."""
    return jnp.where(speed < 1e-12, static, dynamic)


HOLDING_SPEED = 1e-6
"""The speed (m/s or rad/s) over which dry friction builds up by default, and so creeps at most."""

RATTLING_SPEED = 1e-3
"""That default (m/s) across a joint's play, where impacts would make a sharper law too slow."""

_COEFFICIENTS = ("static", "dynamic", "forward", "backward", "lateral")
_EFFORT_UNITS = {
    "N": {"": "N", "1/m": "N/m", "s/m": "N s/m"},
    "N m": {"": "N m", "1/m": "N m/rad", "s/m": "N m s/rad", "m": "rad", "m/s": "rad/s"},
}
"""What each unit of a law becomes where the law gives a joint's force or torque, and not a share
of its load."""


class AbstractFriction(AbstractLaw):
    """The base class of friction laws, which give the friction per unit of normal load.

    A subclass declares its numbers as fields, which then have keys and can be fitted. It must
    provide `resist`. It may also provide:

    - `deflection_scale`, which gives the law a state: a deflection (m) in each direction of slip;
    - `remembers`, if that state is to be reset at some slips;
    - `limits`, without which the rigid solver cannot use it;
    - `peak`, without which a `Planar` joint can have no `pre_force` or `pre_torque`.

    A field's metadata may give its `unit` and its `tolerance_factor`, as in `AbstractContact`.

    For a law that is a function of the slip alone, extend `AbstractFrictionCurve` instead.

    As a joint's `friction_force` or `friction_torque`, a law acts whatever the load. Its
    coefficients are then the force (N) or torque (N m) itself, and on a hinge its lengths are
    angles (rad).
    """

    arguments = ("slip",)

    @abc.abstractmethod
    def resist(self, slip: Components, deflection: Components) -> Resistance:
        """Compute the friction, and the rate of the state.

        Args:
            slip: The slip velocity (m/s), as a tuple with an entry for each of one to three
                directions.
            deflection: The state (m), as a tuple like `slip`. It is empty for a law without a
                state.

        Returns:
            A pair of tuples: the coefficients, which have the sign of the slip that they oppose,
            and the deflection's rate (m/s), which is empty without a state.
        """

    @classmethod
    def unit_of(cls, name: str, unit: str, signal: str) -> str:
        if unit == "" and name not in _COEFFICIENTS:
            return unit  # A pure number, such as an exponent, stays one.
        return _EFFORT_UNITS.get(signal, {}).get(unit, unit)

    def peak(self) -> Real:
        """Return the coefficient that it takes to start sliding, or zero if that is not known."""
        return 0.0

    def rise_speed(self) -> Real | None:
        """Return the slip speed (m/s) below which the surfaces stick, if the law has one."""
        speed = getattr(self, "slip_speed", None)
        return getattr(self, "stribeck_speed", None) if speed is None else speed

    def holds_by_default(self) -> bool:
        """Return whether its `slip_speed` was left out, to be as small as holding a load needs."""
        return self.is_declared() and getattr(self, "slip_speed", 0.0) is None

    def limits(self, speed: Real) -> Limits:
        """Return the Coulomb coefficients that stand for the law in the rigid solver.

        Args:
            speed: The speed (m/s) at which the surfaces were slipping.

        Returns:
            A named tuple of the coefficients against `forward`, `backward` and `lateral` slip.
        """
        raise InputError("the rigid solver needs a built-in friction law. Choose one of those.")

    def deflection_scale(self) -> Real | None:
        """Return a typical deflection (m), or None for a law without a state.

        The solver weighs the errors in the state against it.
        """
        return None

    def remembers(self, slip: Components) -> Condition:
        """Return whether the deflection survives a step that ends at this slip (m/s)."""
        return True


class AbstractFrictionCurve(AbstractFriction):
    """The base class of friction laws that have no state and no preferred direction.

    A subclass declares its numbers as fields, and provides `__call__`. Where surfaces slide in
    several directions, the curve is applied to the slip's magnitude and acts along the slip.
    `limits` and `peak` are optional, as in `AbstractFriction`.

    A curve is zero at rest, so a steady load below the limit makes the surfaces creep.
    """

    @abc.abstractmethod
    def __call__(self, slip: Real) -> Real:
        """Return the friction per unit of normal load at this `slip` (m/s).

        It must be an odd JAX function of one number, with the sign of the slip.
        """

    def resist(self, slip: Components, deflection: Components) -> Resistance:
        return Resistance(along(self, slip))


FrictionLaw: TypeAlias = AbstractFriction | Callable[[Real], Real]


def state_size(law: object, directions: int) -> int:
    """Return how many states a law has, for surfaces that slip in so many directions."""
    has_state = isinstance(law, AbstractFriction) and law.deflection_scale() is not None
    return directions if has_state else 0


def resist(law: FrictionLaw, slip: Components, state: Components) -> Resistance:
    """Apply a law or a plain function. The state is the deflection in units of its scale."""
    if not isinstance(law, AbstractFriction):
        return Resistance(along(partial(call, law), slip))
    scale = law.deflection_scale()
    if scale is None:
        scale = 1.0
    response = law.resist(slip, tuple(entry * scale for entry in state))
    if not _is_a_resistance(response, len(slip), has_state=bool(state)):
        problem = "must return the coefficient and the deflection's rate, shaped like the slip."
        raise InputError(problem, "friction.resist")
    coefficients, rates = response
    return Resistance(tuple(coefficients), tuple(rate / scale for rate in rates))


def _is_a_resistance(response: object, directions: int, *, has_state: bool) -> bool:
    """Return whether what a law's `resist` gave has the form of a `Resistance`."""
    if not isinstance(response, tuple | list) or len(response) != 2:
        return False
    coefficients, rates = response
    if has_state and not _has_components(rates, directions):
        return False
    return _has_components(coefficients, directions)


def _has_components(part: Components, directions: int) -> bool:
    if isinstance(part, tuple | list):
        return len(part) == directions and all(jnp.ndim(entry) == 0 for entry in part)
    return getattr(part, "shape", None) == (directions,)


def sticking_speed(law: object) -> Real | None:
    """Return the slip speed (m/s) below which a law sticks, or None if that is not known."""
    return law.rise_speed() if isinstance(law, AbstractFriction) else None


def is_sliding(law: FrictionLaw, slip: Components, state_rate: Components) -> Condition:
    """Return whether surfaces slide under a smooth law, as against creeping or deflecting.

    They do once the slip is past the speed at which the law has built up, and its deflection takes
    up less than half of that slip.
    """
    speed = length(slip)
    onset = sticking_speed(law)
    is_fast = speed > (HOLDING_SPEED if onset is None else onset)
    if not (state_rate and isinstance(law, AbstractFriction)):
        return is_fast
    return is_fast & (length(state_rate) * ensured(law.deflection_scale()) < speed / 2)


def state_after_step(law: FrictionLaw | None, slip: Components, state: Components) -> Components:
    """Return the state with which the next step begins, which is zero if the law forgets it."""
    if not isinstance(law, AbstractFriction):
        return state
    return tuple(jnp.where(law.remembers(slip), entry, 0.0) for entry in state)
