"""What revolute and prismatic joints share: one main coordinate, which may be driven."""

import abc
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp

from ..._fields import Number, Real, Requirement
from ...laws.friction import tanh_friction
from ..algebra import total
from ..signals import AbstractSignal
from .base import AbstractJoint, Drive


class AbstractAxisJoint(AbstractJoint):
    """Subclasses declare these fields again, in their own units."""

    speed: Any = Number().field(None)
    motion: Any = Number().field(None)
    stiffness: Any = Number().field(None)
    damping: Any = Number().field(None)
    drag: Any = Number().field(None)
    friction_speed: Any = Number().field(None)

    @abc.abstractmethod
    def start(self) -> Real:
        """The initial value of the main coordinate."""

    def requirements(self) -> Iterator[Requirement]:
        one_way = self.speed is None or self.motion is None
        yield Requirement("motion", one_way, "give either speed or motion, and not both.")
        smooth = not isinstance(self.motion, AbstractSignal) or self.motion.smooth
        problem = "has corners, which would take infinite force. Use a sine or a measured signal."
        yield Requirement("motion", smooth, problem)

    def is_driven(self) -> bool:
        return self.speed is not None or self.motion is not None

    def drive(self, time: Real) -> Drive:
        if self.speed is not None:
            return Drive(self.start() + self.speed * time, self.speed, 0.0)
        if not callable(self.motion):
            return Drive(self.motion, 0.0, 0.0)

        def with_rate(time: Real) -> tuple[Real, Real]:
            return jax.jvp(lambda t: 1.0 * jnp.asarray(self.motion(t)), (time,), (1.0,))

        (position, velocity), (_, acceleration) = jax.jvp(with_rate, (1.0 * time,), (1.0,))
        return Drive(position, velocity, acceleration)

    def resistance(self, stretch: Real, speed: Real, friction: Real | None) -> Real:
        """The effort of the spring, the damper, quadratic drag and Coulomb friction."""
        return -total(
            (
                0.0 if self.stiffness is None else self.stiffness * stretch,
                0.0 if self.damping is None else self.damping * speed,
                0.0 if self.drag is None else self.drag * speed * abs(speed),
                0.0 if friction is None else tanh_friction(speed, friction, self.friction_speed),
            )
        )
