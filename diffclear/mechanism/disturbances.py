"""What acts on a real rig beside the parts of its drawing.

A fit attaches these to a mechanism, and finds their sizes. Each vanishes with its coefficients, so
one compiled model serves a rig that has any of them, or none.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, TypeVar

import jax.numpy as jnp
import numpy as np

from .._fields import Real, Reals
from .algebra import ZERO, Vec, harmonics, total, unit_row, vector
from .joints.base import AbstractJoint, Drive
from .joints.motions import ECCENTRICITY, JointState, slices

Coefficients = Reals | np.ndarray

_SHARPNESS = 20.0
"""A load that follows the direction of motion builds up within one over this of the usual speed."""


class Wander(NamedTuple):
    """A drive whose pace drifts, as a cosine series over the `duration` (s) from `start` (s)."""

    start: Real
    duration: Real
    coefficients: Coefficients
    """The share of its pace that each half wave adds."""

    def drive(self, joint: AbstractJoint, time: Real) -> Drive:
        """Return the joint's prescribed motion on the wandering clock."""
        rate = jnp.pi / self.duration
        clock = time
        pace = 1.0
        change = 0.0
        # The pace is the series, the clock its integral, and `change` its derivative.
        waves = harmonics(rate * (time - self.start), len(self.coefficients))
        for order, (share, (cos, sin)) in enumerate(zip(self.coefficients, waves, strict=True), 1):
            clock += share / (order * rate) * sin
            pace += share * cos
            change -= share * order * rate * sin
        position, velocity, acceleration = joint.drive(clock)
        return Drive(position, velocity * pace, acceleration * pace**2 + velocity * change)


class WorkingLoad(NamedTuple):
    """An effort along a joint's axis that depends on its position, and on which way it moves.

    That describes a tool's cut, an unbalance, a motor's cogging and a guide's uneven friction.
    """

    wavenumber: Real
    """The angle (rad) of the Fourier series for each unit of the joint's position."""
    speed: Real
    """The joint's typical speed."""
    coefficients: Coefficients
    """Pairs of a part that is the same both ways and one that reverses: for the mean, and then for
    each cosine and sine. The last is viscous, and is its effort at a typical speed."""

    def efforts(self, joint: AbstractJoint, state: JointState) -> Vec:
        waves = harmonics(self.wavenumber * state.position[-1], len(self.coefficients) // 4)
        shapes: list[Real] = [1.0]
        for cos, sin in waves:
            shapes += [cos, sin]
        steady = total(self.coefficients[2 * i] * shape for i, shape in enumerate(shapes))
        reversing = total(self.coefficients[2 * i + 1] * shape for i, shape in enumerate(shapes))
        pace = state.velocity[-1] / self.speed
        effort = steady + reversing * jnp.tanh(_SHARPNESS * pace) + self.coefficients[-1] * pace
        return unit_row(-1, len(state.velocity)) * effort


class Grease(NamedTuple):
    """Viscous resistance to a journal's motion across its clearance."""

    coefficients: Coefficients
    """The drag (N s/m) anywhere in the gap, and the further one of squeezing at the wall."""

    def efforts(self, joint: AbstractJoint, state: JointState) -> Vec:
        drag = self.coefficients[0]
        squeeze = self.coefficients[1]
        efforts: list[Real] = [0.0] * len(state.velocity)
        for motion, positions, velocities in slices(joint.motions()):
            if motion.kind == ECCENTRICITY and motion.play is not None:
                offset = Vec(state.position[positions]) * (1 / motion.play)
                rate = Vec(state.velocity[velocities])
                # A film's resistance rises steeply over the last tenth of the gap.
                nearness = jnp.minimum(offset @ offset, 1.0) ** 7
                squeezing = squeeze * nearness * jnp.maximum(offset @ rate, 0.0)
                efforts[velocities] = -(rate * drag + offset * squeezing)
        return Vec(efforts)


class Tone(NamedTuple):
    """A steady vibration of the floor, as from a neighbouring machine."""

    frequency: Real
    coefficients: Coefficients
    """The cosine's and the sine's amplitude (m/s^2) along x, along y, and in space along z."""

    def acceleration(self, time: Real) -> Vec:
        angle = 2 * jnp.pi * self.frequency * time
        cos = jnp.cos(angle)
        sin = jnp.sin(angle)
        pairs = range(0, len(self.coefficients), 2)
        return vector(self.coefficients[i] * cos + self.coefficients[i + 1] * sin for i in pairs)


_Part = TypeVar("_Part", Wander, WorkingLoad, Grease, Tone)


class Disturbances(NamedTuple):
    """All the disturbances of one rig. Those that act in a joint are listed by its name."""

    wanders: Mapping[str, Wander]
    loads: Mapping[str, WorkingLoad]
    greases: Mapping[str, Grease]
    tones: tuple[Tone, ...]

    def scaled(self, factors: Iterable[Real]) -> "Disturbances":
        """Return a copy with each coefficient times its factor.

        The `factors` follow the order of the fields, and within each that of the sorted names.
        """
        remaining = iter(factors)

        def scale(part: _Part) -> _Part:
            return part._replace(coefficients=tuple(c * next(remaining) for c in part.coefficients))

        return Disturbances(
            {name: scale(self.wanders[name]) for name in sorted(self.wanders)},
            {name: scale(self.loads[name]) for name in sorted(self.loads)},
            {name: scale(self.greases[name]) for name in sorted(self.greases)},
            tuple(map(scale, self.tones)),
        )

    def drive(self, name: str, joint: AbstractJoint, time: Real) -> Drive:
        """Return the motion of a joint that is prescribed."""
        return self.wanders[name].drive(joint, time) if name in self.wanders else joint.drive(time)

    def efforts(self, name: str, joint: AbstractJoint, state: JointState) -> Iterator[Vec]:
        """Yield what each disturbance in a joint exerts along its freedoms."""
        for by_joint in (self.loads, self.greases):
            if name in by_joint:
                yield by_joint[name].efforts(joint, state)

    def floor_acceleration(self, time: Real) -> Vec:
        """Return the acceleration (m/s^2) of the ground, in world axes."""
        return sum((tone.acceleration(time) for tone in self.tones), ZERO)


UNDISTURBED = Disturbances({}, {}, {}, ())
