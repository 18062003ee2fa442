"""Friction in joints without play, one term at a time, against stopping distances and angles."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from models import INERTIA, MASS, ROOT, loaded, run_loaded

import diffclear as dc

RUBBING = {"child": "body", "friction": dc.TanhFriction(dynamic=0.1, slip_speed=1e-5)}
SIZES = {"bearing_radius": 0.01, "bearing_length": 0.04}
SPINNING, SLIDING = {"angular_velocity": 3.0}, {"velocity": 1.5}


def stopping_angle(torque, spin=3.0):
    return pytest.approx(INERTIA * spin**2 / (2 * torque), rel=1e-4)


def stopping_distance(force, speed=1.5):
    return pytest.approx(MASS * speed**2 / (2 * force), rel=1e-4)


@pytest.mark.parametrize(
    ("loads", "values", "torque"),
    [
        ({"fx": 30, "fy": -40}, {}, 0.05),
        ({"fz": -20}, {}, 0.03),
        ({"tx": 0.6, "ty": 0.8}, {}, 0.05),
        ({"fx": 50, "fz": 20, "ty": 1}, {}, 0.13),
        ({"fx": 50, "fz": 20, "ty": 1}, {"outer_radius": 0, "bearing_length": 0}, 0.05),
    ],
    ids=["radial", "axial", "bending", "all", "terms switched off"],
)
def test_a_revolute_joint_spins_down(loads, values, torque):
    hinge = loaded(dc.Revolute(**RUBBING, **SIZES, outer_radius=0.02, initial=SPINNING))
    run = run_loaded(hinge, 1.2, loads, values)
    assert run["joints.j.friction_torque"][0] == pytest.approx(-torque)
    assert run["joints.j.angle"][-1] == stopping_angle(torque)
    stopped = run.times[np.argmax(run["joints.j.angular_velocity"] < 5e-3)]
    assert stopped == pytest.approx(INERTIA * 3.0 / torque, abs=4e-3)


@pytest.mark.parametrize(
    ("loads", "force"),
    [
        ({"fy": 30, "fz": -40}, 5),
        ({"ty": 0.6, "tz": -0.8}, 5),
        ({"tx": -0.5}, 5),
        ({"fy": 50, "tz": 1, "tx": 0.5}, 15),
    ],
    ids=["normal", "bending", "torsion", "all"],
)
def test_a_translational_joint_stops(loads, force):
    run = run_loaded(loaded(dc.Prismatic(**RUBBING, **SIZES, initial=SLIDING)), 0.7, loads)
    assert run["joints.j.friction_force"][0] == pytest.approx(-force)
    assert run["joints.j.position"][-1] == stopping_distance(force)


def test_a_rod_in_a_fixed_bush_bends_it_more_as_it_comes_out():
    rod = loaded(dc.Prismatic(**RUBBING, bearing_length=0.5, bearing_on="parent", initial=SLIDING))
    travel = float(run_loaded(rod, 0.7, {"fy": 50})["joints.j.position"][-1])
    assert 5 * (travel + travel**2 / 0.5) == pytest.approx(MASS * 1.5**2 / 2, rel=1e-4)


@pytest.mark.parametrize(
    ("loads", "force"),
    [({"fx": 50, "fz": 0}, 5), ({"tx": 1}, 5), ({"fx": 50, "ty": 1}, 10)],
    ids=["radial", "bending", "both"],
)
def test_a_cylindrical_joint_stops_sliding_and_turning(loads, force):
    sleeve = loaded(dc.Cylindrical(**RUBBING, **SIZES, initial=SLIDING | SPINNING))
    run = run_loaded(sleeve, 0.7, loads)
    assert run["joints.j.position"][-1] == stopping_distance(force)
    assert run["joints.j.angle"][-1] == stopping_angle(0.01 * force)


def test_a_coupled_sleeve_shares_its_friction_along_the_helix():
    initial = {"velocity": 0.04, "angular_velocity": 3.0}
    sleeve = loaded(dc.Cylindrical(**RUBBING, **SIZES, coupled=True, initial=initial))
    run = run_loaded(sleeve, 1e-3, {"fx": 50})
    assert run["joints.j.friction_force"][0] == pytest.approx(-5 * 0.8)
    assert run["joints.j.friction_torque"][0] == pytest.approx(-0.05 * 0.6)


def test_a_ball_loses_all_its_spin_but_that_about_the_load():
    initial = {"angular_velocity": (1.8, 2.4, 2.0)}
    run = run_loaded(
        loaded(dc.Spherical(**RUBBING, bearing_radius=0.01, initial=initial)), 0.8, {"fz": 50}
    )
    left = np.maximum(1 - 0.05 * run.times / (INERTIA * 3.0), 0)
    expected = np.column_stack([1.8 * left, 2.4 * left, 2.0 + 0 * left])
    np.testing.assert_allclose(run["joints.j.angular_velocity"], expected, atol=1e-3)


@pytest.mark.parametrize(("friction", "spin"), [(0.3, 0.0), (0.45, 1.0), (0.8, 20.0)])
def test_a_pendulum_on_a_ball_stops_swinging_within_its_angle_of_friction(friction, spin):
    values = {"friction.dynamic": friction, "initial.angular_velocity": (0.0, 2.0, spin)}
    overrides = {f"joints.ball.{key}": value for key, value in values.items()}
    overrides["sensors.up"] = {"type": "accelerometer", "body": "bob", "axis": "z"}
    study = dc.load(ROOT / "configs" / "joints" / "spherical.toml", [], overrides=overrides)
    run = dc.simulate(study.mechanism, np.linspace(0, 8, 9))
    assert run.status.ok
    lean = np.arccos(min(run.sensors["up"][-1] / 9.81, 1.0))
    assert np.sin(lean) < friction * 15 / 150


def test_a_ball_may_have_a_function_for_its_friction():
    def ends(law):
        ball = dc.load(ROOT / "configs" / "joints" / "spherical.toml", []).mechanism
        run = dc.simulate(ball.with_values({"joints.ball.friction": law}), [0.1])
        return run["joints.ball.angular_velocity"]

    built_in = ends(dc.TanhFriction(dynamic=0.2, slip_speed=1e-4))
    np.testing.assert_allclose(ends(lambda slip: 0.2 * jnp.tanh(slip / 1e-4)), built_in, atol=1e-3)


def test_each_pin_of_a_universal_joint_rubs_under_its_radial_and_axial_load():
    cross = loaded(dc.Universal(**RUBBING, bearing_radius=0.01))
    run = run_loaded(
        cross, 0.8, {"fx": 10, "fy": 30, "fz": 40}, {"initial.angular_velocity.first": 3}
    )
    assert run["joints.j.angle.first"][-1] == stopping_angle(0.06)
    # A quarter turn about x lays the second pin along y.
    turned = {"initial.angle.first": np.pi / 2, "initial.angular_velocity.second": 3}
    run = run_loaded(cross, 0.8, {"fx": 30, "fy": 20, "fz": 40}, turned)
    assert run["joints.j.angle.second"][-1] == stopping_angle(0.07)


def test_a_slot_resists_sliding_and_turning():
    initial = SLIDING | {"angular_velocity": (3.0, 0.0, 0.0)}
    slot = loaded(dc.Slot(**RUBBING, bearing_radius=0.01, initial=initial))
    run = run_loaded(slot, 0.8, {"fx": -2, "fy": 30, "fz": 40})
    assert run["joints.j.position"][-1] == stopping_distance(7)
    assert run["joints.j.rotation.x"][-1] == stopping_angle(0.05)


def test_a_carriage_on_a_circle_rubs_under_its_own_centrifugal_force():
    ring = loaded(dc.PointOnCurve(**RUBBING, **SIZES, curve=dc.Circle(radius=0.2), initial=SLIDING))
    run, effective = run_loaded(ring, 2.0, {}), MASS + INERTIA / 0.2**2
    # The torque that slows the carriage's turning bends it, which eases the braking that it needs.
    easing = 0.1 * 2 * INERTIA / (0.2 * 0.04)
    decay = 0.1 * MASS / (0.2 * (effective - easing))
    np.testing.assert_allclose(run["joints.j.velocity"], 1.5 / (1 + decay * 1.5 * run.times), 1e-5)


@pytest.mark.parametrize(
    "loads", [{"fz": 50}, {"ty": 1}, {"tx": 0.5}], ids=["normal", "bending", "torsion"]
)
def test_a_carriage_on_a_straight_curve_stops_as_on_a_rail(loads):
    line = dc.Spline(x=[0, 0.03, 0.2, 0.3], y=[0, 0, 0, 0])
    run = run_loaded(
        loaded(dc.PointOnCurve(**RUBBING, **SIZES, curve=line, initial=SLIDING)), 0.7, loads
    )
    assert run["bodies.body.position.x"][-1] == stopping_distance(5)


def test_a_bead_on_a_wire_slows_and_loses_its_spin():
    angles = np.linspace(0, 2 * np.pi, 25)[:-1] + 0.05 * np.sin(np.arange(24))
    wire = dc.Spline(x=0.2 * np.cos(angles), y=0.2 * np.sin(angles), closed=True)
    initial = SLIDING | {"angular_velocity": (0.0, 0.0, 9.0)}
    bead = dc.PointOnCurve(
        **RUBBING, curve=wire, rotations="free", bearing_radius=0.01, initial=initial
    )
    run = run_loaded(loaded(bead), 2.0, {})
    speed = np.linalg.norm(run["bodies.body.velocity"], axis=1)
    np.testing.assert_allclose(speed, speed[0] / (1 + 0.1 * speed[0] * run.times / 0.2), 1e-4)
    spin = 9.0 - 0.01 * MASS * (speed[0] - speed) / INERTIA
    np.testing.assert_allclose(run["joints.j.angular_velocity.z"], spin, 1e-4)


def test_a_general_joint_rubs_as_a_slide_and_a_hinge():
    initial = {"velocity": (0.0, 1.5, 0.0), "angular_velocity": (0.0, 0.0, 3.0)}
    joint = dc.General(**RUBBING, free=["y", "rz"], bearing_radius=0.01, initial=initial)
    run = run_loaded(loaded(joint), 1.2, {"fx": 30, "fz": 40, "tx": 9})
    assert run["joints.j.position"][-1] == stopping_distance(5)
    assert run["joints.j.angle"][-1] == stopping_angle(0.03 + 0.04)


def test_a_general_joint_with_all_rotations_rubs_as_a_ball():
    initial = {"angular_velocity": (3.0, 0.0, 0.0)}
    free = ["x", "y", "rx", "ry", "rz"]
    joint = dc.General(**RUBBING, free=free, axis="x", bearing_radius=0.01, initial=initial)
    run = run_loaded(loaded(joint), 0.8, {"fx": 50, "fy": 7})
    assert run["joints.j.rotation.x"][-1] == stopping_angle(0.05)
    assert run["bodies.body.rotation.zz"][-1] == pytest.approx(np.cos(0.9), abs=1e-4)


def puck():
    law = dc.StictionFriction(static=0.3, dynamic=0.2, slip_speed=1e-5, max_deflection=1e-7)
    extras = {
        "pre_force": 0.0,
        "pre_torque": 0.0,
        "max_friction_force": 99,
        "max_friction_torque": 99,
    }
    return loaded(dc.Planar(child="body", friction=law, friction_arm=0.02, **extras))


@pytest.mark.parametrize(
    ("values", "force", "torque"),
    [
        ({}, 5, 0.1),
        ({"pre_force": 3}, 7, 0.14),
        ({"pre_torque": 0.06}, 5, 0.14),
        ({"max_friction_force": 4, "max_friction_torque": 0.07}, 4, 0.07),
    ],
    ids=["load", "pre-force", "pre-torque", "caps"],
)
def test_a_planar_joint_stops_sliding_and_turning(values, force, torque):
    start = {"initial.velocity.x": 0.9, "initial.velocity.y": 1.2, "initial.angular_velocity": 3}
    run = run_loaded(puck(), 0.8, {"fz": -25}, start | values)
    # In the base's axes, though the puck has turned meanwhile.
    np.testing.assert_allclose(
        run["joints.j.friction_force"][100], [-0.6 * force, -0.8 * force], 1e-6
    )
    assert run["joints.j.friction_torque"][100] == pytest.approx(-torque)
    assert np.linalg.norm(run["joints.j.position"][-1]) == stopping_distance(force)
    assert run["joints.j.angle"][-1] == stopping_angle(torque)


@pytest.mark.parametrize("share", [0.5, 0.97, 1.01])
def test_stiction_holds_a_puck_up_to_its_static_limit(share):
    pull = share * 0.3 * 25
    law = {"friction.slip_speed": 1e-3, "friction.max_deflection": 1e-5}
    run = run_loaded(puck(), 5.0, {"fz": -25, "fx": 0.6 * pull, "fy": 0.8 * pull}, law)
    travel = np.linalg.norm(run["joints.j.position"], axis=1)
    if share < 1:
        np.testing.assert_allclose(travel[100:], 1e-5 * 2 * np.sin(np.arcsin(share) / 3), 1e-4)
    else:
        speed = np.linalg.norm(run["joints.j.velocity"], axis=1)
        assert speed[-1] - speed[80] == pytest.approx((pull - 5) / MASS * 4.0, rel=1e-6)


def drawer():
    """Its centre of mass is 0.1 m off the rail, so braking twists it in its bearing."""
    rail = dc.Prismatic(**RUBBING, bearing_length=0.04, initial=SLIDING)
    return loaded(rail).with_values({"bodies.body.center_of_mass": (0.0, 0.1)})


@pytest.mark.parametrize("friction", [0.05, 0.19])
def test_friction_is_consistent_with_the_acceleration_that_it_causes(friction):
    gain = 2 * friction * 0.1 / 0.04
    for pull, expected in ((4, 2 / (1 + gain)), (-4, -2 / (1 - gain))):
        run = run_loaded(drawer(), 0.01, {"fx": pull}, {"friction.dynamic": friction})
        np.testing.assert_allclose(run["joints.j.acceleration"], expected, 1e-10)


def test_gradients_pass_through_the_solved_friction():
    def speed(friction):
        values = {"joints.j.friction.dynamic": friction, "forces.fx.value": -4.0}
        return dc.simulate(drawer().with_values(values), [0.1])["joints.j.velocity"][0]

    assert jax.grad(speed)(0.1) == pytest.approx(-0.1 * 2 * 5 / (1 - 0.5) ** 2, rel=1e-9)


def test_a_drawer_jams_where_its_friction_doubles_its_own_load():
    values = {"joints.j.friction.dynamic": 0.201, "forces.fx.value": -4.0}
    run = dc.simulate(drawer().with_values(values), np.linspace(0, 0.01, 401))
    assert "joint 'j' jams at t = 0 s" in run.status.message
    assert np.isnan(run["joints.j.position"][1:]).all()


def test_a_drawer_that_is_pushed_off_centre_sticks():
    for offset, moves in ((0.19, True), (0.21, False)):  # The limit is length / (2 friction).
        centred = drawer().with_values({"bodies.body.center_of_mass.y": 0.0})
        run = run_loaded(centred, 1.0, {"fx": 4, "tz": -4 * offset}, {"initial.velocity": 0})
        assert run["joints.j.position"][-1] == pytest.approx(0.05 * moves, abs=1e-4)
