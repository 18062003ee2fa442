"""Bodies whose mass, centre and inertia are all uncertain, as `"bodies.*" = "20 %"` makes them.

The fit moves each body's `deformation`, so no trial body is impossible. Results give the ordinary
values, with the intervals that follow from those of the deformation.
"""

import math
import re
from collections.abc import Collection, Iterator, Mapping

import jax
import jax.numpy as jnp
import numpy as np

from ..._errors import InputError, located, suggest
from ...mechanism.body import GROUND, Body
from ...mechanism.mechanism import Mechanism
from ..key_parts import KeyParts
from ..priors import Prior, Tolerance, factors_of, matching_keys
from ..result import Z95, Allowance

_UNITS = {
    "mass": "kg",
    **{f"center_of_mass.{axis}": "m" for axis in "xyz"},
    **{f"inertia.{entry}": "kg m^2" for entry in ("x", "y", "z", "xy", "xz", "yz")},
}

_DETERMINED = 0.5
"""A combination is determined if the data shrink its range to this share of what was allowed."""


def is_whole_body(pattern: str) -> bool:
    """Whether a key of `[fit.uncertain]` names whole bodies, and not one of their values."""
    return pattern.startswith("bodies.") and pattern.count(".") == 1


def uncertain_bodies(
    mechanism: Mechanism, uncertain: Mapping[str, Tolerance], fitted: Collection[str]
) -> dict[str, float]:
    """Return the factor by which its mass may be off, for each body that is uncertain as a whole.

    A wildcard passes over bodies that bend, have no mass or cannot move, and over any that has a
    value which is `fitted` or uncertain by itself.
    """
    factors: dict[str, float] = {}
    for pattern in sorted(filter(is_whole_body, uncertain), key=lambda key: -key.count("*")):
        wanted = pattern.removeprefix("bodies.")
        with located(pattern):
            names = _matching_bodies(mechanism, wanted)
            if isinstance(uncertain[pattern], list | tuple):
                raise InputError('takes a share such as "20 %", or a ratio such as { factor = 2 }.')
            _, factor = factors_of(uncertain[pattern])
        taken = _bodies_with_unknowns(mechanism, uncertain, fitted)
        if wanted in taken or (wanted in names and mechanism.bodies[wanted].mass == 0):
            problem = "has no mass, or a value that is fitted or uncertain on its own. Remove one."
            raise InputError(problem, pattern)
        if wanted in names and mechanism.bodies[wanted].beam is not None:
            problem = (
                "is a beam. Give tolerances to its mass and its beam.bending_stiffness instead."
            )
            raise InputError(problem, pattern)
        movable = _moving_bodies(mechanism) - taken
        for name in names:
            body = mechanism.bodies[name]
            if name in movable and body.beam is None and body.mass > 0:
                factors[name] = factor
    return factors


def _matching_bodies(mechanism: Mechanism, wanted: str) -> list[str]:
    """Name the bodies that match `wanted`, in which `*` stands for any text."""
    expression = ".*".join(re.escape(piece) for piece in wanted.split("*"))
    names = [name for name in mechanism.bodies if re.fullmatch(expression, name)]
    if not names:
        raise InputError(f"there is no such body. {suggest(wanted, mechanism.bodies)}")
    return names


def _bodies_with_unknowns(
    mechanism: Mechanism, uncertain: Mapping[str, Tolerance], fitted: Collection[str]
) -> set[str]:
    """Name the bodies that have a value which is `fitted`, or `uncertain` on its own."""
    keys = list(fitted)
    for pattern in uncertain:
        if not is_whole_body(pattern):
            with located(pattern):
                keys += matching_keys(mechanism, pattern)
    return {KeyParts.of(key).owner for key in keys if key.startswith("bodies.")}


def _moving_bodies(mechanism: Mechanism) -> set[str]:
    """Return the names of the bodies that are not welded to the ground."""
    fixed = {GROUND}
    for name in mechanism.topology().tree:
        joint = mechanism.joints[name]
        if joint.parent in fixed and not joint.motions():
            fixed.add(joint.child)
    return mechanism.bodies.keys() - fixed


def deformation_priors(bodies: Mapping[str, float]) -> Iterator[tuple[str, Prior]]:
    """Yield the key and the prior of each body's ten deformation coordinates.

    `bodies` has the factor by which each mass may be off. Lengths may be off by its square root,
    since an inertia goes with their square.
    """
    for name, factor in bodies.items():
        for index in range(10):
            width = math.log(factor) / (2 if index else 1)
            limits = -2 * width, 2 * width
            yield f"bodies.{name}.deformation.{index}", Prior(-width, 0.0, width, False, limits)


def deformations(names: Collection[str]) -> dict[str, list[int]]:
    """Return, for each deformed body, the indices of its ten coordinates among `names`."""
    by_body: dict[str, list[int]] = {}
    for index, name in enumerate(names):
        if match := re.fullmatch(r"bodies\.([^.]+)\.deformation\.\d", name):
            by_body.setdefault(match[1], []).append(index)
    return {body: indices for body, indices in by_body.items() if len(indices) == 10}


@jax.jit
def _values_and_jacobian(body: Body, deformation: np.ndarray) -> tuple[jax.Array, jax.Array]:
    """Return a deformed body's ten inertial values, and their Jacobian by the deformation."""

    def values(deformation: jax.Array) -> jax.Array:
        fields = {"mass": body.mass, "inertia": body.inertia, "center_of_mass": body.center_of_mass}
        deformed = Body(**fields, deformation=deformation).deformed()
        assert deformed.center_of_mass is not None and isinstance(deformed.inertia, tuple)
        return jnp.array([deformed.mass, *deformed.center_of_mass, *deformed.inertia])

    return values(jnp.asarray(deformation)), jax.jacfwd(values)(deformation)


def inertial_allowances(
    body: Body, deformation: np.ndarray, covariance: np.ndarray, widths: np.ndarray
) -> dict[str, Allowance]:
    """Return a body's mass, centre and inertia with their intervals, by key within the body.

    The `covariance` of the `deformation` is propagated to first order. So are `widths`, the
    half-ranges that it was allowed.
    """
    nominal, nominal_jacobian = map(np.asarray, _values_and_jacobian(body, np.zeros(10)))
    values, jacobian = map(np.asarray, _values_and_jacobian(body, deformation))
    margins = Z95 * np.sqrt(np.abs(np.diag(jacobian @ covariance @ jacobian.T)))
    allowed = np.linalg.norm(nominal_jacobian * widths, axis=1)
    rows = np.c_[values, margins, nominal, allowed].tolist()
    allowances = {}
    for (key, unit), (value, margin, centre, width) in zip(_UNITS.items(), rows, strict=True):
        interval = (value - margin, value + margin)
        allowances[key] = Allowance(value, unit, interval, (centre - width, centre + width))
    return allowances


def determined_combinations(covariance: np.ndarray, precisions: np.ndarray) -> int:
    """Count the directions in which the data narrow the priors.

    `precisions` is one over each prior's standard deviation.
    """
    shares = np.linalg.eigvalsh(covariance * np.outer(precisions, precisions))
    return int(np.sum(shares < _DETERMINED**2))
