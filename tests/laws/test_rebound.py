"""Free impacts in the simulator, against the ratios that the laws' energy integral gives."""

import jax
import numpy as np
import pytest
from models import block, journal
from scipy.optimize import brentq

import diffclear as dc

NOMINAL = [0.1, 0.3, 0.5, 0.7, 0.9, 0.95]
REBOUND = {
    "hunt-crossley": [0.5158, 0.5813, 0.6630, 0.7680, 0.9090, 0.9524],
    "lankarani-nikravesh": [0.6653, 0.6842, 0.7252, 0.7960, 0.9132, 0.9535],
    "bai-zhao": [0.2175, 0.3267, 0.4826, 0.6796, 0.8959, 0.9489],
    "flores": [0.0694, 0.2562, 0.4704, 0.6832, 0.8939, 0.9468],
    "carvalho-martins": [0.1289, 0.3040, 0.5002, 0.7000, 0.9000, 0.9500],
    "hu-guo": [0.0741, 0.2707, 0.4877, 0.6973, 0.8999, 0.9500],
    "exact": NOMINAL,
}


def rebound(mechanism, restitution=None, speed=0.1):
    values = {"joints.pin.initial.eccentricity_rate.x": speed}
    if restitution is not None:
        values["joints.pin.contact.restitution"] = restitution
    run = dc.simulate(mechanism.with_values(values), [1.3e-3 / speed])
    assert run["joints.pin.penetration"][0] == 0
    return -float(run["joints.pin.eccentricity_rate.x"][0]) / speed


@pytest.mark.parametrize("damping", REBOUND)
def test_rebound_ratios_match_the_table(damping):
    mechanism = journal(dc.Hertz(stiffness=1e10, damping=damping, restitution=0.5))
    ratios = [rebound(mechanism, nominal) for nominal in NOMINAL]
    assert ratios == pytest.approx(REBOUND[damping], abs=1e-4)


@pytest.mark.parametrize(
    "contact",
    [
        dc.Liu(youngs_modulus=207e9, length=0.02, restitution=0.6),
        dc.BaiZhao(youngs_modulus=207e9, length=0.02, restitution=0.6),
        dc.Hertz(stiffness=1e9, exponent=1, restitution=0.6, onset_width=1e-6),
    ],
    ids=["liu", "bai-zhao", "linear with a smooth onset"],
)
def test_rebound_ratio_is_independent_of_speed_and_elastic_law(contact):
    ratios = [rebound(journal(contact), speed=speed) for speed in (0.01, 0.1, 3.0)]
    assert ratios == pytest.approx([0.6] * 3, abs=1e-5)


def test_a_reference_speed_makes_faster_impacts_lose_more():
    contact = dc.Hertz(
        stiffness=1e10, damping=lambda r: 1 - r, restitution=0.7, reference_speed=0.1
    )
    for speed in (0.05, 0.4):
        a = 0.3 * speed / 0.1
        ratio = brentq(lambda r, a=a: (1 - a * r) * np.exp(a * (1 + r)) - 1 - a, 0.01, 1)
        assert rebound(journal(contact), speed=speed) == pytest.approx(ratio, abs=1e-5)


def test_a_plain_function_serves_as_a_law():
    def hunt_crossley(penetration, rate, impact_speed):
        return 1e8 * penetration * (1 + 0.75 * rate / (impact_speed + 1e-12))

    mechanism = journal(hunt_crossley, friction=lambda slip: 0.1 * slip)
    assert rebound(mechanism) == pytest.approx(0.6630, abs=1e-4)


@pytest.mark.parametrize("allow_tension", [True, False])
def test_kelvin_voigt_rebounds_at_its_restitution(allow_tension):
    contact = dc.KelvinVoigt(stiffness=1e8, restitution=0.5, mass=1.0, allow_tension=allow_tension)
    ratios = [rebound(journal(contact), nominal) for nominal in NOMINAL]
    assert ratios == pytest.approx(NOMINAL, abs=1e-4)


def test_gradients_pass_through_the_jump_in_a_kelvin_voigt_force():
    contact = dc.KelvinVoigt(stiffness=1e8, restitution=0.5, mass=1.0, allow_tension=True)

    def position(speed):
        mechanism = journal(contact, velocity=(speed, 0.0))
        return dc.simulate(mechanism, [8e-3])["joints.pin.eccentricity.x"][0]

    in_contact = np.hypot(np.pi, np.log(0.5)) / 1e4
    assert jax.grad(position)(0.1) == pytest.approx(-0.5 * (8e-3 - in_contact), rel=1e-4)


@pytest.mark.parametrize(
    ("speed", "expected"),
    [
        (0.1, [0.2168, 0.4157, 0.5897, 0.7568, 0.9205, 0.9601]),
        (1.0, NOMINAL),
        (10.0, [0.1701, 0.4231, 0.6191, 0.7855, 0.9324, 0.9662]),
    ],
)
def test_the_impact_function_rebounds_as_tabulated(speed, expected):
    ratios = []
    for damping in (3488.6, 1461.7, 764.94, 368.53, 102.55, 49.732):
        wall = dc.Stop(
            upper=1e-4, contact=dc.Impact(stiffness=1e8, damping=damping, damping_depth=1e-4)
        )
        mechanism = block(stops={"position": wall}, initial={"velocity": speed})
        run = dc.simulate(mechanism.with_values({"bodies.block.mass": 1.0}), [0.1])
        ratios.append(-float(run["joints.rail.velocity"][0]) / speed)
    assert ratios == pytest.approx(expected, abs=1e-4)
