"""What a joint does when its user has said no more than they must."""

import jax
import numpy as np
import pandas as pd
import pytest
from models import block

import diffclear as dc

G = 9.81
ARM = dc.Body(mass=1.0, inertia=0.01, center_of_mass=(0.3, 0.0))
STEEL = dc.Hertz(stiffness=1e10, restitution=0.2)
slow = pytest.mark.slow(quick_compilation=True)


def hinged(body=ARM, gravity=(0.0, -G), joints=None, forces=None, **joint):
    joints = {"j": dc.Revolute(child="a", **joint), **(joints or {})}
    return dc.Mechanism(bodies={"a": body}, joints=joints, gravity=gravity, forces=forces or {})


def last(mechanism, time, key):
    run = dc.simulate(mechanism, [time], outputs=[key])
    assert run.status.ok, run.status.message
    return float(run[key][0]), int(run.status.steps)


@pytest.mark.parametrize(
    ("key", "part"),
    [
        ("stops.angle", {"stops": {"angle": dc.Stop(lower=0.0, radius=0.03, contact=STEEL)}}),
        ("latch", {"latch": {"angle": 0.0, "stiffness": 1e4}}),
    ],
)
def test_a_stop_on_a_loose_hinge_must_say_whether_it_loads_the_pin(key, part):
    loose = hinged(clearance=1e-4, bearing_radius=4e-3, contact=STEEL, **part)
    with pytest.raises(dc.InputError, match=rf"joints\.j\.{key}: needs a place.* couple = true"):
        dc.simulate(loose, [0.1])


def test_a_stop_that_is_a_couple_leaves_the_pin_only_the_weight():
    stops = {"angle": dc.Stop(lower=0.0, radius=0.03, couple=True, contact=STEEL)}
    loose = hinged(clearance=1e-4, bearing_radius=4e-3, contact=STEEL, stops=stops)
    assert last(loose, 1e-3, "joints.j.normal_force")[0] == pytest.approx(G, rel=1e-5)


@pytest.mark.parametrize(
    "play", [{}, {"clearance": 1e-4, "contact": STEEL}], ids=["ideal", "loose"]
)
def test_a_turntable_slows_under_its_weight(play):
    friction = {"friction": dc.TanhFriction(dynamic=0.2), "bearing_radius": 0.05}
    spin = {"initial": {"angular_velocity": 10.0}}
    table = hinged(dc.Body(mass=1.0, inertia=0.02), (0.0, 0.0, -G), **friction, **spin, **play)
    speed, _ = last(table, 1.0, "joints.j.angular_velocity")
    assert speed == pytest.approx(10 - 0.2 * G * 0.05 / 0.02, rel=1e-5)


@pytest.mark.parametrize(
    "mechanism",
    [
        hinged(friction_torque=2 * 0.3 * G),
        pytest.param(hinged(friction=dc.TanhFriction(dynamic=2.0), bearing_radius=0.2), marks=slow),
        pytest.param(
            hinged(joints={"g": dc.Gear(joint="j", ratio=50, efficiency=0.3, rotor_inertia=1e-4)}),
            marks=slow,
        ),
    ],
    ids=["level", "bearing", "worm"],
)
def test_dry_friction_holds_an_arm_in_few_steps(mechanism):
    sag, steps = last(mechanism, 100.0, "joints.j.angle")
    assert abs(np.degrees(sag)) < 0.1
    assert steps < 1000


def test_a_block_stays_on_a_slope_that_is_below_its_angle_of_friction():
    slope = block(friction=dc.RampFriction(dynamic=0.5)).with_values({"gravity": (4.0, -9.0)})
    assert abs(last(slope, 10.0, "joints.rail.position")[0]) < 2e-5


def test_a_light_lever_with_sharp_friction_gets_the_stiff_solver_by_itself():
    lever = hinged(
        dc.Body(mass=0.02, inertia=1e-4),
        forces={"pull": dc.JointTorque(joint="j", value=0.01)},
        friction_torque=0.02,
        friction_speed=1e-4,
    )
    angle, steps = last(lever, 5.0, "joints.j.angle")
    assert angle == pytest.approx(5 * 1e-4 * np.arctanh(0.5), rel=1e-5)
    assert steps < 1000  # An explicit method would need two million.


def test_a_worm_that_locks_itself_must_be_driven_to_lower_its_load():
    worm = dc.Gear(joint="j", ratio=50.0, efficiency=0.25, speed=-100.0)
    load = {"load": dc.JointTorque(joint="j", value=-10.0)}
    hoist = hinged(gravity=None, joints={"worm": worm}, forces=load)
    assert last(hoist, 0.1, "joints.worm.drive_torque")[0] == pytest.approx(
        (2 - 1 / 0.25) * 10 / 50
    )


def test_a_slow_impact_rebounds_at_its_restitution_too():
    stop = dc.Stop(lower=0.0, contact=dc.Hertz(stiffness=1e9, restitution=0.5))
    for speed in (1.0, 1e-3, 1e-4, 1e-6):
        start = {"position": 0.01 * speed, "velocity": -speed}
        rebound, _ = last(
            block(stops={"position": stop}, initial=start), 0.1, "joints.rail.velocity"
        )
        assert rebound / speed == pytest.approx(0.5, abs=1e-3)


@slow
def test_a_pin_that_starts_just_touching_has_a_gradient():
    loose = hinged(clearance=1e-4, bearing_radius=5e-3, contact=STEEL)

    @jax.jit
    def angle(clearance):
        start = {"joints.j.clearance": clearance, "joints.j.initial.eccentricity": (0, -clearance)}
        return dc.simulate(loose.with_values(start), [0.05])["joints.j.angle"][0]

    difference = (angle(1.01e-4) - angle(0.99e-4)) / 2e-6
    np.testing.assert_allclose(jax.grad(angle)(1e-4), difference, rtol=0.02)


def test_the_poincare_period_of_a_geared_crank_is_the_cranks():
    crank = hinged(joints={"g": dc.Gear(joint="j", ratio=10.0, speed=20 * np.pi)})
    crank = crank.with_values({"sensors": {"x": dc.PositionSensor(body="a", direction="x")}})
    times = np.linspace(0, 3, 31)
    table = dc.sweep(crank, {"bodies.a.mass": [1.0]}, times, summaries=["poincare"], progress=False)
    np.testing.assert_allclose(table["poincare_time"].values[0], [0, 1, 2, 3])


@slow
@pytest.mark.parametrize("scale", [1.0, 0.01])
def test_a_stribeck_curve_with_a_sharp_reversal_is_fitted_rightly(scale):
    times = np.arange(4001) / 500
    speed, acceleration = scale * np.cos(2 * times), -2 * scale * np.sin(2 * times)
    friction = (2 + np.exp(-((speed / (0.3 * scale)) ** 2))) * np.sign(speed)
    torque = acceleration + friction + np.random.default_rng(0).normal(0, 0.02, len(times))
    law = dc.StribeckFriction(static=2.0, dynamic=1.0, stribeck_speed=0.1 * scale)
    motion = dc.Sine(amplitude=0.5 * scale, frequency=1 / np.pi)
    rig = hinged(dc.Body(mass=1.0, inertia=1.0), motion=motion, friction_torque=law)
    rig = rig.with_values({"sensors": {"y": dc.DriveSensor(joint="j")}})
    recording = dc.read_recording(pd.DataFrame({"time": times, "y": torque}), rig)
    truths = {"static": 3.0, "dynamic": 2.0, "stribeck_speed": 0.3 * scale}
    truths = {f"joints.j.friction_torque.{name}": truth for name, truth in truths.items()}
    bounds = {key: (truth / 8, truth * 5) for key, truth in truths.items()}
    result = dc.fit(dc.Study(rig, recording, bounds), progress=False)
    assert result.values == pytest.approx(truths, rel=0.01)
