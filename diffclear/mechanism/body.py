"""Bodies, and their pose and velocity at one instant."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from .._fields import (
    Condition,
    Flag,
    Number,
    OptionalPerAxis,
    OptionalSeries,
    OptionalVector,
    OrDict,
    Real,
    Requirement,
    Role,
    Series,
    Vector,
    ensured,
    is_traced,
)
from .._part import Nested, Part
from ..laws.smooth import root
from .algebra import IDENTITY, ZERO, Mat, Vec, as_numpy, vector
from .beams.beam import Beam

GROUND = "ground"

_LEAST_SPREAD = 0.03
_MOST_SPREAD = 0.85
"""The variance of a beam's mass along it: in squared lengths, and as a share of that which lumps at
its ends would have. Beyond these, some piece would be so light as to stall the solver."""
_TWO_DIGITS = 0.05
"""The share by which a flat body's moments may miss their sum, if they are given to two digits."""
_TENSOR_ORDER = ((0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2))
"""The row and column of xx, yy, zz, xy, xz and yz."""


def _is_semidefinite(tensor: Mat) -> Condition:
    """Apply Sylvester's criterion, that no principal minor is negative. It can be traced."""
    (xx, xy, xz), (_, yy, yz), (_, _, zz) = tensor.rows
    trace = xx + yy + zz
    holds = (xx >= 0) & (yy >= 0) & (zz >= 0)
    # A rod's least moment is zero, and rounding may put the larger minors on either side.
    for minor in (xx * yy - xy**2, xx * zz - xz**2, yy * zz - yz**2):
        holds = holds & (minor >= -1e-14 * trace**2)
    determinant = xx * (yy * zz - yz**2) - xy * (xy * zz - yz * xz) + xz * (xy * yz - yy * xz)
    return holds & (determinant >= -1e-14 * trace**3)


class Body(Part):
    """A body, which is rigid unless it has a `beam`.

    A link without mass is allowed wherever the joints before it have something else to move.

    Args:
        mass: The mass (kg).
        inertia: The inertia (kg m^2) about the centre of mass, in the body's axes. Give one number
            for every axis, which is enough in a plane, or `[xx, yy, zz]`, or the tensor's
            `[xx, yy, zz, xy, xz, yz]`. Only a beam can do without it.
        center_of_mass: The centre of mass (m) in the body's frame, as two or three numbers. By
            default it is the origin.
        any_moments: Whether one principal moment may exceed the other two together. No real body's
            does, but the simulators of many a published model accept it.
        deformation: Ten numbers by which a fit varies the mass, centre and inertia at once, such
            that the body stays physically possible. `[fit.uncertain]` adds them, and `deformed`
            says what they mean.
        beam: A `Beam`, which makes the body bend. Its centre and inertia are then by default those
            of a thin, even rod.
    """

    mass: Real = Number("kg", role=Role.INERTIA).field(tolerance_factor=1.05)
    inertia: OptionalPerAxis = Vector("kg m^2", sizes=(1, 3, 6), role=Role.INERTIA).field(
        None, tolerance_factor=1.05
    )
    center_of_mass: OptionalVector = Vector("m").field(None, tolerance_factor=1.01)
    any_moments: bool = Flag().field(False)
    deformation: OptionalSeries = Series().field(None)
    beam: OrDict[Beam | None] = Nested(Beam).field(None)

    def requirements(self) -> Iterator[Requirement]:
        is_given = self.inertia is not None or self.beam is not None
        yield Requirement("inertia", is_given, "is missing. Add it.")
        actual = "" if is_traced(self.mass) else f", not {self.mass}"
        problem = f"must be greater than 0, or exactly 0 for a massless link{actual}."
        yield Requirement("mass", self.mass >= 0, problem)
        is_whole = self.deformation is None or len(self.deformation) == 10
        yield Requirement("deformation", is_whole, "needs ten numbers.")
        is_positive = _is_semidefinite(self.inertia_tensor())
        yield Requirement("inertia", is_positive, "must not be negative about any axis.")
        if self.beam is not None:
            yield from self._beam_requirements(self.beam)

    def _beam_requirements(self, beam: Beam) -> Iterator[Requirement]:
        yield Requirement("mass", self.mass > 0, "must be greater than 0 in a beam.")
        problem = (
            "cannot vary a beam as a whole. Give its mass and its stiffness tolerances instead."
        )
        yield Requirement("deformation", self.deformation is None, problem)
        if beam.torsional_stiffness is not None:
            problem = "needs a moment about the beam's axis, for it to twist. Give [xx, yy, zz]."
            polar_moment = self.inertia_tensor().rows[beam.index][beam.index]
            yield Requirement("inertia", polar_moment > 0, problem)
        centre, spread = self.lengthwise(beam)
        yield Requirement(
            "beam",
            (spread > _LEAST_SPREAD) & (spread < _MOST_SPREAD * centre * (1 - centre)),
            f"no smooth spread of mass from the origin along {beam.axis} has this body's "
            "center_of_mass and inertia. Check axis and length; or leave those two out for an even "
            "rod, and weld any lumps to it as bodies.",
        )

    def centre(self) -> Vec:
        """Return the centre of mass (m), in the body's frame."""
        if self.center_of_mass is None and self.beam is not None:
            return self.beam.along() * (self.beam.length / 2)
        return vector(self.center_of_mass)

    def lengthwise(self, beam: Beam) -> tuple[Real, Real]:
        """Return the mean and variance of the mass's place along a beam, in units of its length."""
        rows = self.inertia_tensor().rows
        polar, first, second = (rows[axis][axis] for axis in (beam.index, *beam.across()))
        slender = first
        if isinstance(self.inertia, tuple):
            # The rest is the section's own. A body that has only zz is meant for a plane.
            least = jnp.minimum(first, second)
            of_length = jnp.minimum(least, (first + second - polar) / 2)
            slender = jnp.where(least > 0, of_length, first + second)
        mean = self.centre() @ beam.along() / beam.length
        variance = slender / (self.mass * beam.length**2)
        return mean, variance

    def excess_moment(self) -> float:
        """Return how far (kg m^2) the largest principal moment exceeds the other two together."""
        least, middle, most = np.linalg.eigvalsh(as_numpy(self.inertia_tensor()))
        return float(most - middle - least)

    def has_impossible_inertia(self) -> bool:
        """Return whether the moments break the triangle inequality by more than their rounding."""
        if self.any_moments or not isinstance(self.inertia, tuple):
            return False
        if any(map(is_traced, self.inertia)):
            return False
        return self.excess_moment() > _TWO_DIGITS * float(self.inertia_tensor().trace()) / 2

    def nearest_possible_inertia(self) -> list[float]:
        """Return the six entries of the nearest inertia that keeps the triangle inequality."""
        tensor = as_numpy(self.inertia_tensor())
        # An inertia is possible just where the second moments of its mass are not negative.
        moments, axes = np.linalg.eigh(np.trace(tensor) / 2 * np.eye(3) - tensor)
        spread = axes * np.maximum(moments, 0.0) @ axes.T
        return tensor_entries(np.trace(spread) * np.eye(3) - spread)

    def is_solid(self) -> bool:
        """Return whether the body has mass, and a moment of inertia about each of its axes."""
        moments = (row[axis] for axis, row in enumerate(self.inertia_tensor().rows))
        return bool(self.mass > 0 and all(moments))

    def deformed(self) -> "Body":
        """Return the body whose matter the `deformation` has made denser, strained and moved.

        The `deformation` has the logarithms of the mass's factor and of each axis's stretch, then
        three shears, and then the centre's move as shares of the body's size. Any values give a
        possible body, and every solid body is reached. It is the log-Cholesky parameterisation of
        the pseudo-inertia, taken relative to this body's. See Rucker and Wensing (2022),
        doi:10.1109/LRA.2022.3144517.
        """
        deformation = ensured(self.deformation)
        heavier, *stretches, xy, xz, yz = (deformation[index] for index in range(7))
        x, y, z = map(jnp.exp, stretches)
        strain = Mat(((x, xy, xz), (0.0, y, yz), (0.0, 0.0, z)))

        # The second moments of the mass, S = tr(I) / 2 - I, transform with the matter as F S F^T.
        tensor = self.inertia_tensor()
        moments = IDENTITY * (tensor.trace() / 2) + tensor * -1.0
        centre = vector(self.center_of_mass)
        # The size is the root mean square distance of the mass from the body's origin.
        size = root(moments.trace() / jnp.where(self.mass > 0, self.mass, 1.0) + centre @ centre)
        moments = strain.compose(moments).compose(strain.transpose()) * jnp.exp(heavier)
        rows = (IDENTITY * moments.trace() + moments * -1.0).rows

        move = Vec(deformation[index] for index in range(7, 10))
        return Body(
            mass=self.mass * jnp.exp(heavier),
            inertia=[rows[i][j] for i, j in _TENSOR_ORDER],
            center_of_mass=list(centre + move * size),
        )

    def deformable(self) -> "Body":
        """Return a copy with a `deformation` of zero, and the nearest inertia that is possible."""
        inertia = self.nearest_possible_inertia() if self.excess_moment() > 0 else self.inertia
        return dataclasses.replace(self, inertia=inertia, deformation=np.zeros(10))

    def inertia_tensor(self) -> Mat:
        """Return the inertia tensor (kg m^2) about the centre of mass, in the body's axes."""
        if self.inertia is None and self.beam is not None:  # A thin, even rod.
            moment = self.mass * self.beam.length**2 / 12
            across = self.beam.across()
            return Mat(
                row * (moment if i in across else 0.0) for i, row in enumerate(IDENTITY.rows)
            )
        moments = self.inertia if isinstance(self.inertia, tuple) else (ensured(self.inertia),) * 3
        xx, yy, zz, xy, xz, yz = (*moments, 0.0, 0.0, 0.0)[:6]
        return Mat(((xx, xy, xz), (xy, yy, yz), (xz, yz, zz)))

    def inertia_in(self, rotation: Mat) -> Mat:
        """Return the inertia tensor in world axes, when the body is turned by `rotation`."""
        tensor = self.inertia_tensor()
        if not isinstance(self.inertia, tuple):
            return tensor  # One number for every axis is the same in all axes.
        return rotation.compose(tensor).compose(rotation.transpose())


def tensor_entries(tensor: np.ndarray) -> list[float]:
    """List a symmetric matrix as `[xx, yy, zz, xy, xz, yz]`."""
    return [tensor[i, j].item() for i, j in _TENSOR_ORDER]


class Frame(NamedTuple):
    """A body's pose and velocity in world axes, followed at `pivot`, where its joint holds it."""

    pivot: Vec = ZERO
    """The pivot in the body's own frame."""
    position: Vec = ZERO
    rotation: Mat = IDENTITY
    velocity: Vec = ZERO
    angular_velocity: Vec = ZERO
    angle: Real = 0.0
    """The turn (rad) about z, without wrapping. It has meaning only in a planar mechanism."""

    def arm(self, point: Vec) -> Vec:
        """Return the vector in world axes from the pivot to a point given in the body's frame."""
        return self.rotation @ (point - self.pivot)

    def velocity_at(self, arm: Vec) -> Vec:
        """Return the velocity of the body's point at `arm` from the pivot."""
        return self.velocity + self.angular_velocity.cross(arm)

    def centripetal(self, arm: Vec) -> Vec:
        """Return the centripetal acceleration of that point, relative to the pivot."""
        return self.angular_velocity.cross(self.angular_velocity.cross(arm))
