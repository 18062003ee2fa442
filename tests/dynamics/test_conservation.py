import numpy as np
import pytest
from models import block, damped_oscillation

import diffclear as dc

TIGHT = dc.Solver(tolerance=1e-11)


def floating_pair(bearing_on):
    """Two tumbling bodies on a loose, rough, driven hinge with a skew axis."""
    hinge = dc.Revolute(
        parent="hub",
        child="boom",
        axis=(0.3, -0.5, 0.8),
        parent_at=(0.4, 0.1, -0.2),
        bearing_on=bearing_on,
        clearance=1e-3,
        bearing_radius=0.02,
        contact=dc.Hertz(stiffness=1e7, restitution=0.6),
        friction=dc.TanhFriction(dynamic=0.4),
        friction_torque=0.01,
        initial={"angular_velocity": 3.0, "eccentricity_rate": (0.05, 0.02)},
    )
    tumbling = {"velocity": (0.1, 0.2, 0.0), "angular_velocity": (0.5, -1.0, 2.0)}
    return dc.Mechanism(
        bodies={
            "hub": dc.Body(mass=5.0, inertia=(0.3, 0.4, 0.5)),
            "boom": dc.Body(mass=1.0, inertia=(0.01, 0.05, 0.05), center_of_mass=(0.3, 0.0, 0.1)),
        },
        joints={"float": dc.Free(child="hub", initial=tumbling), "hinge": hinge},
        forces={"motor": dc.JointTorque(joint="hinge", value=dc.Sine(amplitude=0.5, frequency=3))},
    )


@pytest.mark.slow(quick_compilation=True)
@pytest.mark.parametrize("bearing_on", ["parent", "child"])
def test_a_free_floating_mechanism_keeps_its_momenta_with_friction_acting(bearing_on):
    mechanism = floating_pair(bearing_on)
    run = dc.simulate(mechanism, np.linspace(0, 1, 201), TIGHT)
    linear = angular = 0
    for name, body in mechanism.bodies.items():
        turn = run[f"bodies.{name}.rotation"]
        spin = run[f"bodies.{name}.angular_velocity"]
        momentum = body.mass * run[f"bodies.{name}.velocity"]
        about_centre = np.einsum("tij,j,tkj,tk->ti", turn, body.inertia, turn, spin)
        linear = linear + momentum
        angular = angular + about_centre + np.cross(run[f"bodies.{name}.position"], momentum)
    assert np.abs(run["joints.hinge.friction_force"]).max() > 0.1
    assert np.ptp(linear, axis=0).max() < 1e-9
    assert np.ptp(angular, axis=0).max() < 1e-9


@pytest.mark.parametrize(("bearing_on", "radius"), [("parent", 0.009), ("child", 0.01)])
def test_friction_acts_at_the_radius_of_the_part_that_turns(bearing_on, radius):
    """A spinning rotor rests where the wall's reaction, tilted by friction, is upright."""
    tilt = np.arctan(0.2)
    side = 1 if bearing_on == "parent" else -1
    depth = (9.81 * np.cos(tilt) / 1e10) ** (2 / 3)
    resting = (1e-3 + depth) * np.array([-side * np.sin(tilt), -np.cos(tilt)])
    pin = dc.Revolute(
        child="rotor",
        clearance=1e-3,
        bearing_radius=0.01,
        bearing_on=bearing_on,
        contact=dc.Hertz(stiffness=1e10, restitution=0.5),
        friction=dc.RampFriction(dynamic=0.2),
        initial={"angular_velocity": 50.0, "eccentricity": resting},
    )
    rotor = {"rotor": dc.Body(mass=1.0, inertia=0.01)}
    run = dc.simulate(dc.Mechanism(bodies=rotor, joints={"pin": pin}, gravity=(0, -9.81)), [1.0])
    slowing = 9.81 * np.sin(tilt) * radius / 0.01
    assert 50 - run["joints.pin.angular_velocity"][0] == pytest.approx(slowing, rel=2e-4)


def test_a_spring_and_damper_ring_down_as_the_closed_form_says():
    times = np.linspace(0, 3, 31)
    mechanism = block(stiffness=50, damping=1.5, rest_position=0.2, initial={"position": 0.3})
    expected = 0.2 + damped_oscillation(times, 50, 1.5, 0.1)
    np.testing.assert_allclose(dc.simulate(mechanism, times).sensors["x"], expected, atol=1e-7)


def test_drag_and_coulomb_friction_stop_a_block_in_the_closed_form_distance():
    mechanism = block(drag=0.7, friction_force=3.0, friction_speed=1e-4, initial={"velocity": -4.0})
    distance = 2.0 / (2 * 0.7) * np.log1p(0.7 * 4.0**2 / 3.0)
    assert dc.simulate(mechanism, [3.0]).sensors["x"][0] == pytest.approx(-distance, rel=1e-6)


def test_a_weld_carries_the_weight_and_its_moment():
    mechanism = dc.Mechanism(
        bodies={"shelf": dc.Body(mass=3.0, inertia=0.1, center_of_mass=(0.0, -0.5))},
        joints={"wall": dc.Fixed(child="shelf", child_rotation=np.pi / 2)},
        forces={"pull": dc.Force(body="shelf", direction="x", frame="body", value=4.0)},
        gravity=(0.0, -10.0),
    )
    run = dc.simulate(mechanism, [0.0, 1.0])
    assert run.status.ok
    np.testing.assert_allclose(run["joints.wall.force"][1], [0, 26, 0], atol=1e-12)
    np.testing.assert_allclose(run["joints.wall.torque"][1], [0, 0, 15], atol=1e-12)
    assert run["bodies.shelf.angle"][1] == pytest.approx(np.pi / 2)
