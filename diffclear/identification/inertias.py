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

from .._errors import InputError, located, suggest
from ..mechanism.body import GROUND, Body
from ..mechanism.mechanism import Mechanism
from .priors import Prior, Tolerance, factors_of, matching_keys
from .result import Allowance
from .uncertainty import Z95

_UNITS = {
    "mass": "kg",
    **{f"center_of_mass.{axis}": "m" for axis in "xyz"},
    **{f"inertia.{entry}": "kg m^2" for entry in ("x", "y", "z", "xy", "xz", "yz")},
}

_DETERMINED = 0.5
"""A combination is determined if the data shrink its range to this share of what was allowed."""


def is_whole_body(pattern: str) -> bool:
    return pattern.startswith("bodies.") and pattern.count(".") == 1


def uncertain_bodies(
    mechanism: Mechanism, uncertain: Mapping[str, Tolerance], fitted: Collection[str]
) -> dict[str, float]:
    """For each body that is uncertain as a whole, the factor by which its mass may be off.

    A wildcard passes over bodies that bend, have no mass or cannot move, and any with its own key.
    """
    found: dict[str, float] = {}
    for pattern in sorted(filter(is_whole_body, uncertain), key=lambda own: -own.count("*")):
        with located(pattern):
            wanted = pattern.removeprefix("bodies.")
            matches = re.compile(".*".join(map(re.escape, wanted.split("*")))).fullmatch
            if not (names := list(filter(matches, mechanism.bodies))):
                raise InputError(f"there is no such body. {suggest(wanted, mechanism.bodies)}")
            if isinstance(uncertain[pattern], list | tuple | Prior):
                raise InputError('takes a share such as "20 %", or a ratio such as { factor = 2 }.')
            factor = factors_of(uncertain[pattern])[1]
        keys = [*fitted]
        for other in uncertain:
            with located(other):
                keys += [] if is_whole_body(other) else matching_keys(mechanism, other)
        taken = {key.split(".")[1] for key in keys if key.startswith("bodies.")}
        if wanted in taken or (wanted in names and mechanism.bodies[wanted].mass == 0):
            problem = "has no mass, or a value that is fitted or uncertain on its own. Remove one."
            raise InputError(problem, pattern)
        movable = _moving_bodies(mechanism) - taken
        if wanted in names and mechanism.bodies[wanted].beam is not None:
            problem = (
                "is a beam. Give tolerances to its mass and its beam.bending_stiffness instead."
            )
            raise InputError(problem, pattern)
        rigid = [n for n in names if n in movable and mechanism.bodies[n].beam is None]
        found |= {name: factor for name in rigid if mechanism.bodies[name].mass > 0}
    return found


def _moving_bodies(mechanism: Mechanism) -> set[str]:
    fixed = {GROUND}
    for joint in map(mechanism.joints.__getitem__, mechanism.topology().tree):
        fixed |= {joint.child} if joint.parent in fixed and not joint.motions() else set()
    return mechanism.bodies.keys() - fixed


def deformation_priors(bodies: Mapping[str, float]) -> Iterator[tuple[str, Prior]]:
    """Lengths may be off by the root of the factor, since an inertia goes with their square."""
    for name, factor in bodies.items():
        for index in range(10):
            width = math.log(factor) / (2 if index else 1)
            limits = -2 * width, 2 * width
            yield f"bodies.{name}.deformation.{index}", Prior(-width, 0.0, width, False, limits)


def deformations(names: Collection[str]) -> dict[str, list[int]]:
    """For each deformed body, the places of its coordinates among these `names`."""
    found: dict[str, list[int]] = {}
    for index, name in enumerate(names):
        if match := re.fullmatch(r"bodies\.([^.]+)\.deformation\.\d", name):
            found.setdefault(match[1], []).append(index)
    return {body: places for body, places in found.items() if len(places) == 10}


@jax.jit
def _values_and_slopes(body: Body, deformation: np.ndarray) -> tuple[jax.Array, jax.Array]:
    def values(deformation: jax.Array) -> jax.Array:
        fields = {"mass": body.mass, "inertia": body.inertia, "center_of_mass": body.center_of_mass}
        own = Body(**fields, deformation=deformation).deformed()
        return jnp.array([own.mass, *own.center_of_mass, *own.inertia])

    return values(jnp.asarray(deformation)), jax.jacfwd(values)(deformation)


def inertial_allowances(
    body: Body, deformation: np.ndarray, covariance: np.ndarray, widths: np.ndarray
) -> dict[str, Allowance]:
    """By key within the body. `widths` are the half-ranges that the deformation was allowed."""
    drawn, at_first = map(np.asarray, _values_and_slopes(body, np.zeros(10)))
    values, slopes = map(np.asarray, _values_and_slopes(body, deformation))
    margins = Z95 * np.sqrt(np.abs(np.diag(slopes @ covariance @ slopes.T)))
    rows = np.c_[values, margins, drawn, np.linalg.norm(at_first * widths, axis=1)].tolist()
    return {
        key: Allowance(value, unit, (value - margin, value + margin), (was - room, was + room))
        for (key, unit), (value, margin, was, room) in zip(_UNITS.items(), rows, strict=True)
    }


def determined_combinations(covariance: np.ndarray, precisions: np.ndarray) -> int:
    """How many directions the data narrow, given one over each prior's standard deviation."""
    shares = np.linalg.eigvalsh(covariance * np.outer(precisions, precisions))
    return int(np.sum(shares < _DETERMINED**2))
