"""Latches, and stops that act at a place, against statics and the bounce of a linear spring."""

import jax
import numpy as np
import pytest

import diffclear as dc

INERTIA, STIFFNESS, PLAY, ANGLE = 0.5, 2e4, 0.01, -0.1
HARD = dc.Hertz(stiffness=1e10, restitution=0.2)


def flap(**joint):
    body = dc.Body(mass=3.0, inertia=INERTIA)
    return dc.Mechanism(bodies={"p": body}, joints={"h": dc.Revolute(child="p", **joint)})


def thrown(restitution=1.0):
    latch = dc.Latch(angle=ANGLE, stiffness=STIFFNESS, play=PLAY, restitution=restitution)
    return flap(latch=latch, initial={"angular_velocity": -1.0})


def test_a_latch_catches_at_its_angle_and_then_rattles_in_its_play_without_gain():
    times = np.linspace(0, 0.3, 3001)
    run = dc.simulate(thrown(), times)
    angle, speed = run["joints.h.angle"], run["joints.h.angular_velocity"]
    caught = times > 0.1005
    assert run["joints.h.latched"][caught].all() and not run["joints.h.latched"][:999].any()
    depth = np.sqrt(INERTIA / STIFFNESS)
    ends = angle[caught].min(), angle[caught].max()
    assert ends == pytest.approx((ANGLE - depth, ANGLE + PLAY + depth), abs=1e-6)
    strain = STIFFNESS * np.sum(run["joints.h.latch.penetration"] ** 2, axis=1)
    assert np.asarray(INERTIA * speed**2 + strain) == pytest.approx(INERTIA, rel=1e-5)


def test_the_gradient_through_a_latch_is_that_of_its_bounces():
    """It is in flight after meeting the stop and the pawl, each of which holds it for `dwell`."""
    dwell = np.pi * np.sqrt(INERTIA / STIFFNESS)
    keys, end = ("angle", "play", "stiffness"), 0.1 + 2 * dwell + PLAY + 0.004

    def final(values):
        changes = {f"joints.h.latch.{key}": value for key, value in zip(keys, values, strict=True)}
        return dc.simulate(thrown().with_values(changes), [end])["joints.h.angle"][0]

    slopes = jax.grad(final)(np.array([ANGLE, PLAY, STIFFNESS]))
    assert slopes * np.array([1, 1, STIFFNESS]) == pytest.approx((0, 2, -dwell), abs=1e-5)


def test_the_rigid_solver_latches_and_reports_the_impulses():
    run = dc.simulate(thrown(0.5), np.linspace(0, 0.15, 16), dc.Solver(method="moreau", step=1e-5))
    assert run["joints.h.angular_velocity"][-1] == pytest.approx(-0.25)
    totals = run["joints.h.latch.normal_impulse"].sum(axis=0)
    assert totals == pytest.approx((1.5 * INERTIA, 0.75 * INERTIA))


def test_a_stop_at_a_place_loads_the_pin_and_lets_it_droop():
    stop = dc.Stop(lower=0.0, at=(0.03, 0.0), contact=HARD)
    loose = {"clearance": 1e-4, "bearing_radius": 4e-3, "contact": HARD}
    mechanism = flap(**loose, stiffness=1.0, rest_angle=-1.0, damping=5.0, stops={"angle": stop})
    for clearance in (2e-5, 2e-4):
        run = dc.simulate(mechanism.with_values({"joints.h.clearance": clearance}), [20.0])
        angle, force = float(run["joints.h.angle"][0]), float(run["joints.h.normal_force"][0])
        assert force == pytest.approx((1 + angle) / 0.03, rel=2e-3)
        assert -angle == pytest.approx((clearance + 2 * (force / 1e10) ** (2 / 3)) / 0.03, rel=2e-3)


@pytest.mark.slow
def test_a_skew_hinge_that_latches_at_a_place_goes_on_by_its_clearance_over_the_radius():
    latch = dc.Latch(angle=0.0, stiffness=1e6, restitution=0.2, at=(0.0, 0.03, -0.03))
    loose = {"clearance": 1e-4, "bearing_radius": 4e-3, "contact": HARD, "axis": (1, 1, 1)}
    spring = {"stiffness": 1.0, "rest_angle": 1.0, "damping": 5.0, "initial": {"angle": -0.01}}
    mechanism, radius = flap(**loose, **spring, latch=latch), 0.03 * np.sqrt(2)

    def angle(clearance):
        changed = mechanism.with_values({"joints.h.clearance": clearance})
        return dc.simulate(changed, [10.0], outputs=[key := "joints.h.angle"])[key][0]

    assert jax.jvp(angle, (1e-4,), (1.0,))[1] == pytest.approx(1 / radius, rel=2e-3)


def test_the_friction_of_an_ideal_pin_feels_a_stop_at_a_place():
    stop = dc.Stop(upper=0.0, at=(0.0, 0.05, 0.0), contact=dc.Hertz(stiffness=1e7, restitution=0.1))
    rubbing = {"friction": dc.TanhFriction(dynamic=0.1, slip_speed=1e-3), "bearing_radius": 4e-3}
    spring = {"stiffness": 2.0, "rest_angle": 1.0, "damping": 20.0}
    run = dc.simulate(flap(**rubbing, **spring, axis="x", stops={"angle": stop}), [0.05, 50.0])
    early, load = map(float, run["joints.h.stops.angle.normal_force.upper"])
    slip = 4e-3 * float(run["joints.h.angular_velocity"][0])
    friction = 0.1 * early * np.tanh(slip / 1e-3)
    assert friction > 0.01
    assert run["joints.h.friction_torque"][0] == pytest.approx(-4e-3 * friction)
    assert load == pytest.approx(2 * (1 - float(run["joints.h.angle"][1])) / 0.05, rel=1e-4)
    assert run["joints.h.force"][1] == pytest.approx((0, 0, load), abs=1e-6)


@pytest.mark.parametrize(
    ("joint", "message"),
    [
        (
            {"stops": {"angle": {"lower": 0, "at": (0, 0, 1), "contact": HARD}}},
            "on the hinge's axis",
        ),
        (
            {"stops": {"angle": {"lower": 0, "at": (1, 0), "radius": 1, "contact": HARD}}},
            "radius: follows from the place",
        ),
        ({"latch": {"angle": 1, "stiffness": 1}, "speed": 1.0}, "motion is prescribed"),
    ],
)
def test_a_wrong_stop_or_latch_is_refused(joint, message):
    with pytest.raises(dc.InputError, match=message):
        flap(**joint)


def test_diffeqsolve_cannot_latch():
    with pytest.raises(dc.InputError, match=r"joints\.h\.latch: makes the states jump"):
        dc.Ode(thrown())
