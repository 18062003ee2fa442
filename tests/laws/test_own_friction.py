"""A friction law with a state, written as a subclass of `AbstractFriction`."""

from pathlib import Path

import equinox as eqx
import jax.numpy as jnp
import numpy as np
import pytest

import diffclear as dc


class LeakySpring(eqx.Module):
    stiffness: float
    leak: float

    def __call__(self, slip, deflection):
        return self.stiffness * deflection, slip - self.leak * deflection


class Responding(dc.AbstractFriction):
    response: object
    typical_deflection: float = eqx.field(metadata={"unit": "m"})

    def resist(self, slip, deflection):
        return self.response(jnp.array(slip), jnp.array(deflection))

    def deflection_scale(self):
        return self.typical_deflection


def dragged(law):
    rail = dc.Prismatic(child="block", friction_force=law, speed=0.01)
    block = dc.Mechanism(bodies={"block": dc.Body(mass=1.0, inertia=1.0)}, joints={"rail": rail})
    return dc.simulate(block, [0.02])


def test_a_wrapped_law_that_the_release_saved_loads_into_a_subclass_and_runs():
    """The file is of `CustomFriction(response=LeakySpring(2e4, 50.0), typical_deflection=1e-5)`."""
    blank = Responding(response=LeakySpring(1.0, 1.0), typical_deflection=1.0)
    law = dc.load_law(Path(__file__).parent / "leaky_spring.npz", like=blank)
    assert (law.response.stiffness, law.response.leak, law.typical_deflection) == (2e4, 50, 1e-5)
    force = dragged(law)["joints.rail.friction_force"][0]
    assert force == pytest.approx(-2e4 * 0.01 / 50 * (1 - np.exp(-1)), rel=1e-4)


@pytest.mark.parametrize(
    "response",
    [
        lambda slip, deflection: deflection,
        lambda slip, deflection: (deflection[0], slip[0]),
        lambda slip, deflection: (deflection, ()),
        lambda slip, deflection: ((deflection,), (slip,)),
        lambda slip, deflection: (jnp.tile(deflection, 2), slip),
    ],
    ids=["alone", "bare numbers", "no rate", "nested", "too long"],
)
def test_a_response_of_the_wrong_shape_is_refused(response):
    with pytest.raises(dc.InputError, match=r"resist: must return .* shaped like the slip"):
        dragged(Responding(response=response, typical_deflection=1e-5))
