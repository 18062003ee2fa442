"""Comparing an exported model, as it was loaded again, with the mechanism."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..._errors import ComputationError
from .description import Description, Inertial

_Numbers = np.ndarray | Sequence[float] | float

_AGREEMENT = 1e-6
_NEGLIGIBLE = 1e-8
"""A difference below this, in SI units, is that of the mass which a massless link is given."""


def random_coordinates(description: Description) -> dict[str, float]:
    """Return a value for each hinge and slide of the tree, at which no mistake can hide."""
    rng = np.random.default_rng(0)
    freedoms = (freedom for link in description.tree for freedom in link.freedoms)
    return {freedom.name: rng.uniform(-1, 1) for freedom in freedoms if freedom.kind != "ball"}


def require_same_bodies(wanted: Mapping[str, Inertial], found: Mapping[str, Inertial]) -> None:
    for name, body in wanted.items():
        require_same(f"the mass of {name}", body.mass, found[name].mass)
        if body.mass:
            require_same(f"the centre of mass of {name}", body.centre, found[name].centre)
            require_same(f"the inertia of {name}", body.tensor, found[name].tensor)


def require_same(what: str, wanted: _Numbers, found: _Numbers) -> None:
    """Raise `ComputationError` unless a value of the copy is the mechanism's."""
    difference = np.abs(np.subtract(wanted, found)).max()
    if not difference <= _AGREEMENT * np.abs(wanted).max() + _NEGLIGIBLE:
        raise ComputationError(
            f"the copy was not written, since it does not load as the mechanism is: {what} would "
            f"be {np.round(found, 9).tolist()}, and not {np.round(wanted, 9).tolist()}."
        )
