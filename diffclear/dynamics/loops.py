"""The welds that close loops, and the Lagrange multipliers that hold them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import jax.numpy as jnp

from .._fields import Real
from ..laws.smooth import root
from ..mechanism.algebra import ZERO, Vec, Z, is_zero, mul, sub, total, unit_row
from ..mechanism.body import Frame
from ..mechanism.mechanism import Mechanism
from .articulated import Accelerations
from .drivetrain import Drivetrain
from .kinematics import copy_name
from .linear import factorize
from .spatial import ZERO6, join, motion_at, used_entries, wrench_from

_COMPLIANCE = 1e-11
"""The regularisation of each constraint, relative to the mobility of its copy alone. It lets
redundant constraints share their load, and lets a mechanism pass through a singular position."""


class Weld(NamedTuple):
    """A body and its copy, compared at the copy's pivot, which is at `arm` from the body's."""

    body: str
    copy: str
    arm: Vec


class Closure:
    """The residuals of the loops' constraints, at the level of position, velocity or acceleration.

    Each is one flat list, with the `used` entries of a six-vector for each weld.
    """

    def __init__(self, mechanism: Mechanism, frames: Mapping[str, Frame]) -> None:
        self._frames = frames
        self._planar = mechanism.planar
        self.used = used_entries(mechanism.planar)
        self.welds = []
        for name in mechanism.topology().loops:
            body = mechanism.joints[name].child
            copy = copy_name(name)
            self.welds.append(Weld(body, copy, frames[body].arm(frames[copy].pivot)))

    def _framed_welds(self) -> Iterator[tuple[Weld, Frame, Frame]]:
        return ((weld, self._frames[weld.body], self._frames[weld.copy]) for weld in self.welds)

    def _flat(self, residuals: Iterable[Vec]) -> list[Real]:
        return [residual[entry] for residual in residuals for entry in self.used]

    def position(self) -> list[Real]:
        return self._flat(
            join(self._relative_rotation(body, copy), copy.position - body.position - weld.arm)
            for weld, body, copy in self._framed_welds()
        )

    def _relative_rotation(self, body: Frame, copy: Frame) -> Vec:
        """Return the rotation vector from a body to its copy."""
        if self._planar:
            turn = sub(copy.angle, body.angle)
            if not is_zero(turn):
                # Whole turns apart is still closed.
                turn = turn - 2 * jnp.pi * jnp.round(turn / (2 * jnp.pi))
            return Z * turn
        # A rotation's skew part is the sine of its angle along its axis, and its trace gives the
        # cosine.
        rows = copy.rotation.compose(body.rotation.transpose()).rows
        sine = Vec(sub(rows[j][i], rows[i][j]) for i, j in ((1, 2), (2, 0), (0, 1))) * 0.5
        cosine = (total(rows[i][i] for i in range(3)) - 1) / 2
        size = root(sine @ sine)
        small = size < 1e-8
        return sine * jnp.where(small, 1.0, jnp.arctan2(size, cosine) / jnp.where(small, 1.0, size))

    def velocity(self) -> list[Real]:
        return self._flat(
            join(
                copy.angular_velocity - body.angular_velocity,
                copy.velocity - body.velocity_at(weld.arm),
            )
            for weld, body, copy in self._framed_welds()
        )

    def acceleration(self, bodies: Mapping[str, Vec], *, moving: bool) -> list[Real]:
        """Return the residuals for these accelerations. Only if `moving` do velocities count."""
        residuals = []
        for weld, body, _ in self._framed_welds():
            residual = bodies[weld.copy] - motion_at(bodies[weld.body], weld.arm)
            if moving:
                residual -= join(ZERO, body.centripetal(weld.arm))
            residuals.append(residual)
        return self._flat(residuals)

    def biases(self, multipliers: Sequence[Real]) -> dict[str, Vec]:
        """Return the bias wrenches for these multipliers: minus what the welds exert, by body."""
        remaining = iter(multipliers)
        biases = {}
        for weld in self.welds:
            wrench = Vec(next(remaining) if entry in self.used else 0.0 for entry in range(6))
            biases[weld.copy] = -wrench
            biases[weld.body] = biases.get(weld.body, ZERO6) + wrench_from(wrench, weld.arm)
        return biases


class Constraints:
    """The welds' Delassus matrix `J M^-1 J^T`, factorised, and the tree's response to each weld.

    `mobilities` has those of each copy alone, for turning and for moving. They scale the
    compliance.
    """

    def __init__(
        self, closure: Closure, tree: Drivetrain, mobilities: Mapping[str, tuple[Real, Real]]
    ) -> None:
        scales = []
        for weld in closure.welds:
            turning, moving = mobilities[weld.copy]
            scales += [turning if entry < 3 else moving for entry in closure.used]
        size = len(scales)
        units = [unit_row(index, size).entries for index in range(size)]
        self._responses = [tree.solve(closure.biases(unit)) for unit in units]
        matrix = [closure.acceleration(each.bodies, moving=False) for each in self._responses]
        self._compliances = [_COMPLIANCE * scale for scale in scales]

        def reciprocal(index: int, pivot: Real) -> Real:
            """A constraint that nothing can violate gets no multiplier."""
            return 0.0 if is_zero(matrix[index][index]) else 1 / (pivot + self._compliances[index])

        self._factors = factorize(matrix, reciprocal, symmetric=True)

    def multipliers(self, residual: Sequence[Real]) -> list[Real]:
        """Return the multipliers that cancel a residual.

        One pass of iterative refinement takes out what the compliance let through.
        """
        first = self._factors.solve(-Vec(residual))
        return list(first + self._factors.solve(map(mul, self._compliances, first)))

    def applied(self, base: Accelerations, multipliers: Sequence[Real]) -> Accelerations:
        """Return the `base` accelerations, plus the response to the multipliers."""
        for response, multiplier in zip(self._responses, multipliers, strict=True):
            base = base.plus(response, multiplier)
        return base
