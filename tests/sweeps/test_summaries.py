import dataclasses

import numpy as np
import pytest
from models import CLEARANCE, ROOT, block, journal, manipulator
from scipy.special import beta

import diffclear as dc

STIFFNESS, SPEED = "joints.pin.contact.stiffness", "joints.pin.initial.eccentricity_rate.x"


def summarised(mechanism, parameters, duration, *summaries, **options):
    table = dc.sweep(
        mechanism, parameters, [duration], trajectories=False, summaries=summaries, **options
    )
    assert table["ok"].all()
    return table


def hertz_impact(stiffness, speed):
    """The greatest depth and the duration for 1 kg."""
    depth = (1.25 * speed**2 / stiffness) ** 0.4
    return depth, 0.8 * beta(0.4, 0.5) * depth / speed


def test_elastic_impacts_have_hertzs_peak_and_duration_though_no_sample_falls_in_one():
    loose, rng = journal(dc.Hertz(stiffness=1e9, restitution=1.0)), np.random.default_rng(0)
    stiffness, speed = 10 ** rng.uniform(9, 12, 20), rng.uniform(0.05, 0.3, 20)
    values = {STIFFNESS: stiffness, SPEED: speed}
    table = summarised(loose, values, 0.05, "peaks", "contacts", paired=True)
    depth, duration = hertz_impact(stiffness, speed)
    for name in ("joints.pin.normal_force.peak", "bodies.journal.acceleration.peak"):
        np.testing.assert_allclose(table[name], stiffness * depth**1.5, rtol=2e-5)
    whole, rest = np.divmod(0.05 - 5e-4 / speed, 1e-3 / speed + duration)
    np.testing.assert_array_equal(table["joints.pin.impacts"], whole + 1)
    touching = (whole * duration + np.minimum(rest, duration)) / 0.05
    np.testing.assert_allclose(table["joints.pin.impact_share"], touching, rtol=1e-3)
    np.testing.assert_allclose(table["joints.pin.free_flight_share"], 1 - touching, rtol=1e-4)
    assert not table["joints.pin.sustained_share"].any()


def test_a_dropped_journal_ends_in_sustained_contact_under_its_weight():
    law = dc.Hertz(stiffness=1e14, restitution=0.5)
    loose = journal(law, velocity=(0.0, 0.0), gravity=(0.0, -9.81))
    bounces = np.array([0.1, 0.3, 0.5, 0.7])
    values = {"joints.pin.contact.restitution": bounces}
    whole = summarised(loose, values, 0.2, "peaks", "contacts")
    flying = np.sqrt(2 * 5e-4 / 9.81) * (1 + bounces) / (1 - bounces)
    np.testing.assert_allclose(whole["joints.pin.free_flight_share"], flying / 0.2, rtol=0.025)
    assert (whole["joints.pin.impact_share"] < 0.03).all()
    late = summarised(loose, values, 0.2, "peaks", "contacts", settle=0.15)
    np.testing.assert_allclose(late["joints.pin.sustained_share"], 1.0, rtol=1e-9)
    np.testing.assert_allclose(late["joints.pin.normal_force.peak"], 9.81, rtol=0.01)
    assert not late["joints.pin.impacts"].any()


def test_the_manipulator_has_the_impacts_and_the_peak_that_exudyn_found():
    table = summarised(manipulator(), {CLEARANCE: [2e-4]}, 2.0, "peaks", "contacts")
    assert table["joints.elbow.impacts"].item() == 111
    # Exudyn's largest sample, at 2 kHz, is 22.686 N: the true peak can only be above it.
    assert 22.686 < table["joints.elbow.normal_force.peak"].item() < 1.05 * 22.686


def test_the_peak_of_a_smooth_motion_is_found_within_a_long_step():
    spring, stiffness = (
        block(stiffness=1.0, initial={"velocity": 0.3}),
        np.array([5.0, 77.0, 900.0]),
    )
    table = summarised(spring, {"joints.rail.stiffness": stiffness}, 1.5, "peaks")
    np.testing.assert_allclose(table["x.peak"], 0.3 / np.sqrt(stiffness / 2), rtol=1e-5)


def test_a_jump_in_the_load_does_not_overshoot_its_peak():
    kick = dc.Force(body="block", direction="x", value=dc.Step(amplitude=1.0, start=0.3))
    pushed = block(forces={"kick": kick}, damping=5.0)
    table = summarised(pushed, {"forces.kick.value.amplitude": [4.0]}, 1.0, "peaks")
    assert table["bodies.block.acceleration.peak"].item() == pytest.approx(2.0, rel=1e-5)


def test_a_journal_in_flight_leaves_its_ideal_at_its_own_speed():
    loose, times = journal(dc.Hertz(stiffness=1e9, restitution=0.5)), np.linspace(0, 2e-3, 101)
    table = dc.sweep(loose, {SPEED: [0.1, 0.2]}, times, summaries=["deviation"])
    np.testing.assert_allclose(table["bodies.journal.position.x.deviation"], [2e-4, 4e-4])
    np.testing.assert_allclose(table["bodies.journal.velocity.x.rms_deviation"], [0.1, 0.2])


def test_a_tilting_pin_is_compared_with_a_hinge_that_cannot_tilt():
    law, sizes = (
        dc.Hertz(stiffness=1e9, restitution=0.5),
        {"bearing_radius": 0.01, "bearing_length": 0.1},
    )
    pin = dc.RadialGap(child="rotor", clearance=1e-3, contact=law, **sizes)
    loose = dc.Mechanism(bodies={"rotor": dc.Body(mass=1.0, inertia=0.1)}, joints={"pin": pin})
    table = summarised(loose, {"joints.pin.initial.tilt_rate.x": [0.3]}, 1e-3, "deviation")
    assert table["bodies.rotor.angular_velocity.x.deviation"].item() == pytest.approx(0.3)
    assert table["bodies.rotor.angular_velocity.z.deviation"].item() == 0


@pytest.mark.parametrize("path", sorted(ROOT.glob("configs/joints/*.toml")), ids=lambda p: p.stem)
def test_a_mechanism_without_its_play_keeps_its_other_freedoms(path):
    loose = dc.load(path, []).mechanism
    ideal = loose.without_play()
    for name, joint in ideal.joints.items():
        assert joint.play() is None
        assert all(stop.backlash is None for stop in joint.stops.values())
        kept = [motion.kind for motion in loose.joints[name].motions() if motion.play is None]
        assert [motion.kind for motion in joint.motions()] == kept
    assert ideal.values().items() <= loose.values().items() | {
        (key, 0.0) for key in ideal.values() if key.endswith((".motion", ".initial.angle"))
    }


def test_taking_out_backlash_locks_the_joint():
    stop = dc.Stop(backlash=1e-3, contact=dc.Hertz(stiffness=1e9, restitution=0.5))
    push = {"push": dc.Force(body="block", direction="x", value=3.0)}
    run = dc.simulate(block(stops={"position": stop}, forces=push).without_play(), [0.1])
    assert run.sensors["x"].item() == 0


def test_the_lyapunov_exponent_of_a_damped_spring_is_its_decay_rate():
    spring, damping = (
        block(stiffness=200.0, damping=1.0, initial={"position": 0.1}),
        [0.0, 1.0, 6.0],
    )
    table = summarised(spring, {"joints.rail.damping": damping}, 40.0, "lyapunov")
    np.testing.assert_allclose(table["lyapunov_exponent"], -np.array(damping) / 4, atol=3e-3)


def test_the_driven_pendulum_doubles_its_period_and_turns_chaotic():
    """The textbook case, with a damping of 1/2 and a drive at 2/3 rad/s."""
    drive = dc.Sine(amplitude=1.0, frequency=1 / (3 * np.pi), phase=np.pi / 2)
    pendulum = dc.Mechanism(
        bodies={"bob": dc.Body(mass=1.0, inertia=1e-9, center_of_mass=(0.0, -1.0))},
        joints={"pivot": dc.Revolute(child="bob", damping=0.5)},
        forces={"drive": dc.JointTorque(joint="pivot", value=drive)},
        gravity=(0.0, -1.0),
    )
    values = {"forces.drive.value.amplitude": [0.9, 1.07, 1.5]}
    table = summarised(pendulum, values, 6000.0, "lyapunov", "poincare", settle=1000.0)
    exponents = table["lyapunov_exponent"].values
    assert exponents[0] == pytest.approx(-0.25, abs=0.01)  # Half the damping.
    assert exponents[1] < 0 < 0.08 < exponents[2] < 0.16
    rates = table["joints.pivot.angular_velocity.poincare"].values
    distinct = [1 + np.sum(np.diff(np.sort(points)) > 1e-3) for points in rates]
    assert distinct[:2] == [1, 2]
    assert distinct[2] > 100


def test_poincare_points_follow_a_swept_frequency_and_lie_on_the_steady_response():
    shake = dc.Force(body="block", direction="x", value=dc.Sine(amplitude=3.0, frequency=1.0))
    spring = block(stiffness=50.0, damping=20.0, forces={"shake": shake})
    hertz = np.array([1.0, 2.5])
    table = summarised(spring, {"forces.shake.value.frequency": hertz}, 8.0, "poincare", settle=6.0)
    np.testing.assert_allclose(table["poincare_time"][0], [6, 7, 8, *[np.nan] * 3])
    np.testing.assert_allclose(table["poincare_time"][1], np.linspace(6, 8, 6))
    speed = 2 * np.pi * hertz
    steady = (3.0 / (50.0 - 2.0 * speed**2 + 20j * speed)).imag
    expected = steady[:, None] + 0 * table["poincare_time"].values
    np.testing.assert_allclose(table["x.poincare"], expected, atol=1e-7)


def test_a_rigid_sweep_refuses_summaries_that_need_forces():
    rigid = dataclasses.replace(dc.Solver(), method="moreau")
    with pytest.raises(dc.InputError, match="'peaks' needs a smooth solver"):
        dc.sweep(manipulator(), {CLEARANCE: [1e-4]}, [1.0], rigid, trajectories=False)
