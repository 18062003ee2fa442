"""Joints with play, stops and plane contacts, against the closed forms of rigid bodies."""

import numpy as np
import pytest
from models import INERTIA, MASS, loaded, run_loaded

import diffclear as dc

HARD = dc.Hertz(stiffness=1e12, restitution=0.6)
SOFT = dc.Hertz(stiffness=1e9, restitution=0.3, minimum_speed=0.01)
ROUGH = dc.TanhFriction(dynamic=0.1, slip_speed=1e-4)
GAP = {
    "child": "body",
    "clearance": 2e-4,
    "bearing_radius": 0.01,
    "contact": SOFT,
    "friction": ROUGH,
}
STIFF_AND_SMOOTH = {"contact.stiffness": 1e13, "contact.restitution": 0.6, "friction.dynamic": 0}


def after_impact(speed, arm):
    """The changes in speed and spin when a point at `arm` from the centre strikes a wall."""
    impulse = -1.6 * speed / (1 / MASS + arm**2 / INERTIA)
    return impulse / MASS, impulse * arm / INERTIA


def spin_down_torque(run, key):
    """The mean over the last half of a run, when the journal has settled."""
    return INERTIA * float(run[key][200] - run[key][-1]) / float(run.times[-1] - run.times[200])


# A journal climbs its bearing until its normal force and friction together balance the load.
JOURNAL_TORQUE = pytest.approx(50 * 0.0098 * 0.1 / np.hypot(1, 0.1), rel=2e-3)
CLIMBED = 2.1e-4 * np.array([0.1, -1]) / np.hypot(1, 0.1)


def test_an_in_plane_gap_spins_down_as_a_journal_bearing():
    start = {"angular_velocity": -9.0, "eccentricity": CLIMBED}
    run = run_loaded(loaded(dc.InPlaneGap(**GAP, initial=start)), 1.0, {"fy": -50})
    assert -spin_down_torque(run, "joints.j.angular_velocity") == JOURNAL_TORQUE


def test_a_loose_ball_rebounds_and_spins_down():
    ball = loaded(dc.SphericalGap(**GAP))
    thrown = {"initial.eccentricity_rate": (0.02, -0.03, 0.06)}
    run = run_loaded(ball, 5e-3, {}, STIFF_AND_SMOOTH | thrown)
    np.testing.assert_allclose(run["joints.j.eccentricity_rate"][-1], [-0.012, 0.018, -0.036], 1e-4)
    start = {"initial.angular_velocity.x": -9.0, "initial.eccentricity": (0.0, *CLIMBED)}
    run = run_loaded(ball, 1.0, {"fz": -50}, start)
    assert -spin_down_torque(run, "joints.j.angular_velocity.x") == JOURNAL_TORQUE


def pin():
    still = dict.fromkeys(("eccentricity", "eccentricity_rate", "tilt", "tilt_rate"), (0.0, 0.0))
    return loaded(dc.RadialGap(**GAP, bearing_length=0.2, slides=True, initial=still))


def test_a_tilted_pin_strikes_with_one_end():
    start = {"initial.tilt.y": 1e-3, "initial.eccentricity_rate.x": 0.1}
    run = run_loaded(pin(), 1.3e-3, {}, STIFF_AND_SMOOTH | start)
    assert run["joints.j.normal_force.front"].max() > 0 == run["joints.j.normal_force.back"].max()
    speed, spin = after_impact(0.1, 0.1)
    assert run["joints.j.eccentricity_rate.x"][-1] == pytest.approx(0.1 + speed, rel=1e-4)
    assert run["joints.j.tilt_rate.y"][-1] == pytest.approx(spin, rel=1e-4)


def test_a_loose_pin_rubs_at_both_ends_under_a_force_or_a_moment():
    start = {"initial.angular_velocity": -9.0, "initial.eccentricity": CLIMBED}
    run = run_loaded(pin(), 1.0, {"fy": -50}, start)
    assert -spin_down_torque(run, "joints.j.angular_velocity") == JOURNAL_TORQUE
    start = {"initial.angular_velocity": -9.0, "initial.tilt": (10 * -CLIMBED[1], 10 * CLIMBED[0])}
    run = run_loaded(pin(), 1.0, {"tx": 5}, start)
    assert -spin_down_torque(run, "joints.j.angular_velocity") == pytest.approx(0.0488, rel=0.03)
    start = {"initial.velocity": 0.2, "initial.eccentricity.y": -2.085e-4}
    run = run_loaded(pin(), 0.1, {"fy": -50}, start)
    assert run["joints.j.position"][-1] == pytest.approx(MASS * 0.2**2 / (2 * 5), rel=5e-3)


def slider():
    sizes = {"clearance": 2e-4, "length": 0.2, "height": 0.02}
    return loaded(dc.SliderGap(child="body", **sizes, contact=SOFT, friction=ROUGH))


def test_a_tilted_slider_strikes_with_one_corner():
    start = {"initial.tilt": 1e-3, "initial.eccentricity_rate": 0.1}
    run = run_loaded(slider(), 1.3e-3, {}, STIFF_AND_SMOOTH | start)
    assert list(run["joints.j.normal_force"].max(axis=0) > 0) == [False, False, False, True]
    speed, spin = after_impact(0.1, 0.1 - 0.01 * 1e-3)
    assert run["joints.j.eccentricity_rate"][-1] == pytest.approx(0.1 + speed, rel=1e-4)
    assert run["joints.j.tilt_rate"][-1] == pytest.approx(spin, rel=1e-4)


@pytest.mark.parametrize(
    ("loads", "start"),
    [({"fy": -50}, {"initial.eccentricity": -2.085e-4}), ({"tz": 5}, {"initial.tilt": 2.085e-3})],
    ids=["flat", "on opposite corners"],
)
def test_a_loose_slider_stops(loads, start):
    run = run_loaded(slider(), 0.7, loads, start | {"initial.velocity": 1.5})
    assert run["joints.j.position"][-1] == pytest.approx(MASS * 1.5**2 / (2 * 5), rel=1e-3)


def test_backlash_is_crossed_in_its_width_and_rebounds():
    stop = dc.Stop(backlash=0.04, radius=0.05, contact=HARD)
    gear = dc.Revolute(child="body", stops={"angle": stop}, initial={"angular_velocity": 1.0})
    run = run_loaded(loaded(gear), 0.12, {})
    knots = [0, 0.02, 0.02 + 0.04 / 0.6, 0.12]
    expected = np.interp(run.times, knots, [0, 0.02, -0.02, -0.02 + 0.36 * (0.12 - knots[2])])
    np.testing.assert_allclose(run["joints.j.angle"], expected, atol=3e-4)
    assert run["joints.j.angular_velocity"][-1] == pytest.approx(0.36, rel=1e-5)


def test_a_stop_with_friction_brakes_the_other_slides():
    floor = dc.Stop(lower=0.0, contact=SOFT, friction=ROUGH)
    start = {"position": (0, 0, -1.357e-5), "velocity": (0.9, 1.2, 0)}
    joint = dc.General(
        child="body", free=["x", "y", "z"], stops={"position_z": floor}, initial=start
    )
    run = run_loaded(loaded(joint), 0.7, {"fz": -50})
    np.testing.assert_allclose(run["joints.j.position"][-1, :2], [0.27, 0.36], 1e-4)
    assert run["joints.j.stops.position_z.normal_force.lower"][-1] == pytest.approx(50)


def test_a_ball_that_skids_ends_by_rolling_at_five_sevenths_of_its_speed():
    radius = np.sqrt(2.5 * INERTIA / MASS)
    contact = dc.Hertz(youngs_modulus=207e9, restitution=0.3, minimum_speed=0.01)
    floor = dc.SphereContact(
        body="body", radius=radius, normal="z", contact=contact, friction=ROUGH
    )
    start = {"position": (0, 0, radius), "velocity": (0.42, 0.56, 0)}
    ball = loaded(dc.Free(child="body", initial=start), contacts={"floor": floor})
    run = run_loaded(ball, 0.2, {"fz": -50})
    np.testing.assert_allclose(run["bodies.body.velocity"][-1], [0.3, 0.4, 0], atol=1e-4)
    stiffness = 4 / 3 * 207e9 / (2 * (1 - 0.3**2)) * np.sqrt(radius)
    depth = run["contacts.floor.penetration"][-100:].mean()
    assert depth == pytest.approx((50 / stiffness) ** (2 / 3), rel=1e-3)


@pytest.mark.parametrize("shape", ["point", "ellipse"])
def test_an_off_centre_impact_on_a_plane_sets_a_body_spinning(shape):
    cosine, sine = np.cos(0.5), np.sin(0.5)
    common = {"body": "body", "normal": "y", "contact": dc.Hertz(stiffness=1e14, restitution=0.6)}
    if shape == "point":
        floor, height, arm = dc.PointContact(**common, at=(-0.1, 0)), 0.1 * sine, -0.1 * cosine
    else:
        floor, height = (
            dc.EllipseContact(**common, semi_axes=(0.1, 0.05)),
            np.hypot(0.1 * sine, 0.05 * cosine),
        )
        arm = -(0.1**2 - 0.05**2) * sine * cosine / height
    start = {"position": (0, height + 1e-3), "angle": 0.5, "velocity": (0, -0.1)}
    run = run_loaded(
        loaded(dc.Planar(child="body", initial=start), contacts={"floor": floor}), 0.011, {}
    )
    speed, spin = after_impact(-0.1, arm)
    assert run["bodies.body.velocity.y"][-1] == pytest.approx(-0.1 + speed, rel=1e-3)
    assert run["bodies.body.angular_velocity"][-1] == pytest.approx(spin, rel=1e-3)
    assert run.times[np.argmax(run["bodies.body.angular_velocity"] != 0)] == pytest.approx(
        0.01, abs=5e-5
    )


def test_a_custom_screw_descends_as_its_pitch_says():
    class Screw(dc.AbstractCustomJoint):
        def pose(self, angle):
            return (0, 0, 0.02 * angle), (0, 0, angle)

    screw = Screw(child="body")
    run = run_loaded(loaded(screw), 1.0, {"fz": -5})
    angle = -5 * 0.02 / (INERTIA + MASS * 0.02**2) * run.times**2 / 2
    np.testing.assert_allclose(run["bodies.body.position.z"], 0.02 * angle, atol=1e-8)


def test_mesh_friction_takes_its_share_of_a_flanks_load_each_way():
    """In and out on a linear flank, the spring acts as if 1 + mu and then 1 - mu times as stiff."""
    law = dc.Hertz(stiffness=1e4, exponent=1.0, restitution=1.0)
    stop = dc.Stop(backlash=0.02, contact=law, friction=dc.TanhFriction(dynamic=0.3))
    gear = dc.Revolute(child="rotor", stops={"angle": stop}, initial={"angular_velocity": 2.0})
    rotor = dc.Mechanism(bodies={"rotor": dc.Body(mass=1.0, inertia=0.01)}, joints={"gear": gear})
    speed = dc.simulate(rotor, [0.012])["joints.gear.angular_velocity"][0]
    assert speed == pytest.approx(-2 * np.sqrt(0.7 / 1.3), rel=1e-4)
