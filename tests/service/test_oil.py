"""Oil films against quadratures of Reynolds' equation, and its closed forms."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import brentq

import diffclear as dc
from diffclear.mechanism.algebra import Vec

ETA, R, L, C = 0.04, 0.01, 0.005, 50e-6
SCALES = {"short": ETA * R * L**3 / C**2, "long": ETA * L * R**3 / C**2}
STATES = [(0, 1, 0), (0.6, 0, 1), (0.6, 0.3, 1), (0.6, -0.3, 1), (0.9, 1, 0), (0.9, -1, 0)]
FORCES = {
    "short": [
        *((-np.pi / 2, 0), (-0.878906, 0.920388), (-4.863309, 1.448630), (0.083779, 0.392147)),
        *((-522.774604, 0), (0.304248, 0)),
    ],
    "long": [
        *((-6 * np.pi, 0), (-2.860169, 5.990325), (-19.122780, 7.972255), (2.966544, 4.008395)),
        *((-446.689350, 0), (8.509040, 0)),
    ],
}


def efforts(ratio, rate, spin, **oil):
    film = dc.Oil(viscosity=ETA, length=L, **oil)
    velocity = Vec((C * rate[0], C * rate[1], spin))
    return np.array(film.efforts(R, C, Vec(ratio) * C, velocity).entries)


def bearing(load=100.0, oil=None, **joint):
    pin = dc.Revolute(
        child="journal",
        clearance=C,
        bearing_radius=R,
        contact=dc.Hertz(stiffness=2e11, restitution=0.9),
        oil={"film": "short", "viscosity": ETA, "length": L, **(oil or {})},
        **joint,
    )
    body = dc.Body(mass=1.0, inertia=1e-3)
    return dc.Mechanism(bodies={"journal": body}, joints={"pin": pin}, gravity=(load, 0.0))


@pytest.mark.parametrize("film", FORCES)
def test_the_force_is_that_of_the_positive_pressures(film):
    for (ratio, rate, spin), force in zip(STATES, FORCES[film], strict=True):
        found = efforts((1.0 * ratio, 0.0), (rate, 0.0), spin, film=film)[:2] / SCALES[film]
        assert found == pytest.approx(force, rel=1e-6, abs=1e-6)


def test_a_full_film_has_sommerfelds_force_and_torque():
    *force, torque = efforts((0.6, 0.0), (0.0, 0.0), 1.0, film="long", cavitation=False)
    assert np.array(force) / SCALES["long"] == pytest.approx((0, 11.9806), abs=1e-4)
    assert torque * C / (ETA * R**3 * L) == pytest.approx(-11.4482, abs=1e-4)


@given(
    st.sampled_from([*FORCES, "finite"]),
    st.booleans(),
    *(st.floats(0, 1.5), st.floats(-4, 4)),
    *[st.floats(-50, 50, allow_subnormal=False)] * 3,
)
def test_a_film_never_gives_energy(film, cavitation, size, angle, x, y, spin):
    ratio = size * np.cos(angle), size * np.sin(angle)
    found = efforts(ratio, (x, y), spin, film=film, cavitation=cavitation)
    power = found @ (C * x, C * y, spin)
    assert power <= 1e-20
    assert power < 0 or abs(spin) < 1e-3  # A film always resists a turning journal.


def reynolds_load(length, ratio, spin, round_cells=120, along_cells=24):
    """The load of a finite bearing, by finite differences. The film ruptures as Reynolds' does."""
    pitch, step = 2 * np.pi / round_cells, length / along_cells
    angles = pitch * np.arange(1, round_cells)
    behind, here, ahead = ((1 + ratio * np.cos(angles + k * pitch / 2)) ** 3 for k in (-1, 0, 1))
    round_part = sparse.diags([behind[1:], -behind - ahead, ahead[:-1]], [-1, 0, 1]) / pitch**2
    along = sparse.diags([1.0, -2.0, 1.0], [-1, 0, 1], (along_cells - 1,) * 2) * (R / step) ** 2
    matrix = sparse.kron(round_part, np.eye(along_cells - 1)) + sparse.kron(np.diag(here), along)
    angles = np.repeat(angles, along_cells - 1)
    wedge, matrix = -6 * ETA * spin * (R / C) ** 2 * ratio * np.sin(angles), matrix.tocsr()
    is_whole = angles < np.pi
    for _ in range(round_cells // 2):
        pressure = np.zeros(len(angles))
        pressure[is_whole] = sparse.linalg.spsolve(matrix[is_whole][:, is_whole], wedge[is_whole])
        grown = np.where(is_whole, pressure > 0, matrix @ pressure > wedge)
        if np.array_equal(grown, is_whole):
            break
        is_whole = grown
    return abs(pressure @ np.exp(1j * angles)) * R * pitch * step


@pytest.mark.parametrize(("aspect", "error"), [(0.25, 0.05), (0.5, 0.07), (1, 0.05), (4, 0.21)])
def test_the_default_film_carries_the_load_of_a_bearing_of_any_length(aspect, error):
    """A long film falls short because it ends at half a turn, where a real one goes further."""
    film, spin = dc.Oil(viscosity=ETA, length=2 * R * aspect), 100.0
    for ratio in (0.2, 0.4, 0.6, 0.8):
        force = film.efforts(R, C, Vec((ratio * C, 0.0)), Vec((0.0, 0.0, spin))).entries[:2]
        assert np.hypot(*force) == pytest.approx(reynolds_load(film.length, ratio, spin), rel=error)


def test_a_long_bearing_carries_no_more_than_an_endless_one():
    state = R, C, Vec((0.6 * C, 0.0)), Vec((0.0, 0.0, 100.0))
    default, endless = (
        np.hypot(*dc.Oil(viscosity=ETA, length=8 * R, **film).efforts(*state).entries[:2])
        for film in ({}, {"film": "long"})
    )
    assert 0.8 * endless < default < endless < 850


def test_a_squeezed_film_gives_way_to_the_dry_contact():
    mechanism = bearing(oil={"roughness": 1e-6}, initial={"eccentricity": (0.0, 0.0)})
    times = np.r_[np.linspace(0.0771, 0.0774, 301), 5.0]
    run = dc.simulate(mechanism, times)
    touch = np.interp(C, run["joints.pin.eccentricity.x"], times)
    assert touch == pytest.approx(0.077249, abs=2e-6)
    assert run["joints.pin.penetration"][-1] == pytest.approx(0.62996e-6, rel=1e-4)
    assert run["joints.pin.normal_force"][-1] == pytest.approx(100.0, rel=1e-4)
    assert run.status.steps < 2000  # An explicit method would need ten million.


def test_a_turning_journal_floats_where_ocvirk_says_and_so_does_its_gradient():
    def carried(ratio):
        return 100 * SCALES["short"] * ratio * np.hypot(ratio, np.pi / 4 * (1 - ratio**2) ** 0.5)

    def floating(load):
        return brentq(lambda ratio: carried(ratio) / (1 - ratio**2) ** 2 - load, 0, 0.999)

    mechanism = bearing(speed=100.0, bearing_on="child")

    def ratio(viscosity):
        changed = mechanism.with_values({"joints.pin.oil.viscosity": viscosity})
        key = "joints.pin.film_thickness"
        return 1 - dc.simulate(changed, [2.0], outputs=[key])[key][0] / C

    value, slope = jax.jvp(ratio, (ETA,), (ETA,))
    assert value == pytest.approx(floating(100.0), rel=1e-6)
    assert slope == pytest.approx((floating(99.99) - floating(100.01)) / 2e-4, rel=1e-4)


def test_oil_needs_a_clearance_and_a_smooth_solver():
    with pytest.raises(dc.InputError, match="oil: acts only in a joint with a clearance"):
        dc.Revolute(child="journal", oil={"viscosity": ETA, "length": L})
    with pytest.raises(dc.InputError, match=r"joints\.pin\.oil: needs a smooth solver"):
        dc.simulate(bearing(), [0.1], dc.Solver(method="moreau"))
    assert bearing().without_play().joints["pin"].oil is None
