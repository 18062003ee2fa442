"""Gears, screws, mimicking joints and motors, against closed forms."""

import dataclasses

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import diffclear as dc


def wheel(gear, torque=0.0, load=0.0, **hinge):
    """A link of unit inertia, behind a gear with a ratio of 50 and 0.5 kg m^2 of rotor."""
    return dc.Mechanism(
        bodies={"link": dc.Body(mass=1.0, inertia=1.0)},
        joints={
            "axis": dc.Revolute(child="link", **hinge),
            "motor": dc.Gear(joint="axis", ratio=50, rotor_inertia=2e-4, **gear),
        },
        forces={
            "drive": dc.JointTorque(joint="motor", value=torque),
            "load": dc.JointTorque(joint="axis", value=load),
        },
    )


def test_a_gear_rattles_through_its_backlash_at_the_closed_form_period():
    gear = {"backlash": 2e-3, "mesh_stiffness": 1e4, "initial": {"transmission_error_rate": 0.1}}
    rate = np.sqrt(1e4 * (1 / 0.5 + 1))
    period = 2 * np.pi / rate + 4e-3 / 0.1
    times = [0.01 + np.pi / 2 / rate, 0.04, period]
    run = dc.simulate(wheel(gear), times, dc.Solver(tolerance=1e-10))
    assert period == pytest.approx(0.076276, abs=1e-6)
    assert run["joints.motor.output_torque"][0] == pytest.approx(5.773503, abs=1e-6)
    assert run["joints.motor.angular_velocity"][1] / 50 == pytest.approx(-1 / 30, rel=1e-7)
    assert run["joints.axis.angular_velocity"][1] == pytest.approx(1 / 15, rel=1e-7)
    assert run["joints.motor.transmission_error"][2] == pytest.approx(0, abs=1e-10)
    assert run["joints.motor.transmission_error_rate"][2] == pytest.approx(0.1, rel=1e-7)


def test_the_gradient_by_backlash_is_the_closed_forms():
    gear = {"backlash": 2e-3, "mesh_stiffness": 1e4, "initial": {"transmission_error_rate": 0.1}}

    def angle(backlash):
        loose = wheel(gear).with_values({"joints.motor.backlash": backlash})
        return dc.simulate(loose, [0.04], outputs=["joints.axis.angle"])["joints.axis.angle"][0]

    # The link is struck later by half the play over 0.1 rad/s, and then turns at 1/15 rad/s.
    assert jax.grad(angle)(2e-3) == pytest.approx(-1 / 15 / 0.2, rel=1e-6)


LOSSY = {"efficiency": 0.8, "backdrive_efficiency": 0.75, "friction_speed": 50 * 1e-3}


@pytest.mark.parametrize("mesh", [{}, {"mesh_stiffness": 1e4, "mesh_damping": 100.0}], ids=str)
def test_efficiency_depends_on_who_drives_whom(mesh):
    for sign in (1, -1):
        for torque, output, value in (
            (20, "angular_acceleration", 4.285714),
            (2, "angular_acceleration", -4.4),
            (11, "angular_velocity", 1e-3 * np.arctanh(0.4)),  # It creeps at 4.236e-4 rad/s.
        ):
            run = dc.simulate(wheel(LOSSY | mesh, sign * torque / 50, sign * -10.0), [1.0])
            assert run[f"joints.axis.{output}"][0] == pytest.approx(sign * value, rel=1e-5)


def test_a_lossy_gear_holds_still_in_the_rigid_solver():
    solver = dc.Solver(method="moreau", step=1e-3)
    for torque, speed in ((20, 4.285714), (2, -4.4), (12.4, 0), (7.6, 0)):
        for sign in (1, -1):
            run = dc.simulate(wheel(LOSSY, sign * torque / 50, sign * -10.0), [1.0], solver)
            assert run["joints.axis.angular_velocity"][0] == pytest.approx(sign * speed, abs=1e-6)


@pytest.mark.parametrize("side", ["motor", "axis"])
def test_a_prescribed_motion_takes_the_torque_that_would_cause_it(side):
    for acceleration, torque in ((30 / 7, 20), (-4.4, 2)):
        rig = wheel(LOSSY, load=-10.0)
        scale = acceleration * (50 if side == "motor" else 1)
        rig = rig.with_values({f"joints.{side}.motion": lambda t, s=scale: s * t**2 / 2})
        run = dc.simulate(rig, [1.0])
        assert run.status.steps == 0
        assert run["joints.motor.drive_torque"][0] == pytest.approx(torque / 50, rel=1e-9)
        assert run["joints.motor.output_torque"][0] == pytest.approx(acceleration + 10, rel=1e-9)


def two_links(**joints):
    body = dc.Body(mass=2.0, inertia=0.1, center_of_mass=(0.3, 0.0))
    hinges = {
        "a": dc.Revolute(child="one", initial={"angle": 0.3}),
        "b": dc.Revolute(parent="one", child="two", parent_at=(0.6, 0), initial={"angle": 0.8}),
    }
    bodies = {"one": body, "two": body}
    if "spin" in joints:
        bodies["rotor"] = dc.Body(mass=0.0, inertia=2e-4)
    forces = {name: dc.JointTorque(joint=name, value=0.0) for name in hinges}
    return dc.Mechanism(bodies=bodies, joints=hinges | joints, forces=forces)


def mass_matrix(mechanism):
    """From the accelerations that a unit torque on each hinge gives."""
    keys = [f"joints.{name}.angular_acceleration" for name in "ab"]
    pushed = (mechanism.with_values({f"forces.{name}.value": 1.0}) for name in "ab")
    runs = [dc.simulate(rig, [0.0], outputs=keys) for rig in pushed]
    return np.linalg.inv([[run[key][0] for key in keys] for run in runs])


@pytest.mark.slow(quick_compilation=True)
def test_rotors_add_to_the_mass_matrix_as_their_energy_says():
    bare = mass_matrix(two_links())
    armature = two_links().with_values({"joints.b.rotor_inertia": 0.5})
    np.testing.assert_allclose(mass_matrix(armature) - bare, [[0, 0], [0, 0.5]], atol=1e-12)
    spin = dc.Revolute(parent="one", child="rotor", mimic={"joint": "b", "multiplier": 50})
    added = mass_matrix(two_links(spin=spin)) - bare
    np.testing.assert_allclose(added, [[2e-4, 0.01], [0.01, 0.5]], atol=1e-12)
    wrist = two_links(
        m5=dc.Gear(joint="a", ratio=45, rotor_inertia=2e-5),
        m6=dc.Gear(joint="b", ratio=32, coupling={"a": 32}, rotor_inertia=1e-5),
    )
    added = mass_matrix(wrist) - bare
    np.testing.assert_allclose(added, [[0.05074, 0.01024], [0.01024, 0.01024]], atol=1e-12)


ratios = st.floats(5, 100) | st.floats(-100, -5)


def differential(first, second, **more):
    gears = {
        "left": {"joint": "a", "ratio": first, "coupling": {"b": first}, "offset": 0.1},
        "right": {"joint": "b", "ratio": -second, "coupling": {"a": second}},
    }
    losses = {"rotor_inertia": 1e-4, "damping": 1e-3, "friction_torque": 0.02, "efficiency": 0.9}
    gears = {name: dc.Gear(**gear, **losses, **more.get(name, {})) for name, gear in gears.items()}
    motors = {name: dc.JointTorque(joint=name, value=0.0) for name in gears}
    return dataclasses.replace(two_links(**gears), forces=motors, gravity=(0, -9.81))


@pytest.mark.slow
@given(ratios, ratios)
def test_forward_and_inverse_dynamics_of_a_differential_agree(first, second):
    """Whether both of its motors follow a motion, or one, or neither."""
    motions = {
        "left": {"motion": dc.Sine(amplitude=9.0, frequency=1.0, phase=0.4)},
        "right": {"motion": dc.Sine(amplitude=5.0, frequency=2.0, phase=2.0)},
    }
    inverse = dc.simulate(differential(first, second, **motions), [0.0])
    assert inverse["joints.left.angle"][0] == pytest.approx(
        first * (inverse["joints.a.angle"][0] - 0.1 + inverse["joints.b.angle"][0])
    )
    values = {
        f"joints.{name}.initial.{key}": inverse[f"joints.{name}.{key}"][0]
        for name in "ab"
        for key in ("angle", "angular_velocity")
    }
    for given_motions in ({}, {"left": motions["left"]}):
        free = motions.keys() - given_motions
        torques = {f"forces.{n}.value": inverse[f"joints.{n}.drive_torque"][0] for n in free}
        rig = differential(first, second, **given_motions).with_values(values | torques)
        forward = dc.simulate(rig, [0.0])
        for key in ("a.angular_acceleration", "b.angular_acceleration", "left.drive_torque"):
            np.testing.assert_allclose(forward[f"joints.{key}"], inverse[f"joints.{key}"])


def test_an_elastic_wrist_with_backlash_keeps_its_energy():
    mesh = {"rotor_inertia": 1e-4, "mesh_stiffness": 2e3, "backlash": 0.01}
    rig = two_links(
        m5=dc.Gear(joint="a", ratio=-45, **mesh),
        m6=dc.Gear(joint="b", ratio=32, coupling={"a": 32}, **mesh),
    )
    rig = dataclasses.replace(rig, gravity=(0, -9.81))
    run = dc.simulate(rig, np.linspace(0, 1, 50), dc.Solver(tolerance=1e-9))
    energy = 0
    for body, motor in (("one", "m5"), ("two", "m6")):
        energy += np.sum(run[f"bodies.{body}.velocity"] ** 2, axis=1)
        energy += 0.05 * run[f"bodies.{body}.angular_velocity"] ** 2
        energy += 2 * 9.81 * run[f"bodies.{body}.position.y"]
        energy += 0.5e-4 * run[f"joints.{motor}.angular_velocity"] ** 2
        energy += 1e3 * np.sum(run[f"joints.{motor}.penetration"] ** 2, axis=1)
    assert np.ptp(np.sign(run["joints.m6.transmission_error"])) == 2
    assert np.ptp(energy) < 1e-6


def test_a_held_screw_starts_on_the_flank_that_carries_the_weight():
    screw = dc.Screw(
        joint="lift", lead=0.005, motion=4 * np.pi, backlash=1e-4, mesh_stiffness=1e6, offset=0.1
    )
    rig = dc.Mechanism(
        bodies={"table": dc.Body(mass=20.0, inertia=1.0)},
        joints={"lift": dc.Prismatic(child="table", axis="y"), "motor": screw},
        gravity=(0, -10),
    )
    run = dc.simulate(rig, [0.0, 0.3])
    np.testing.assert_allclose(run["joints.lift.position"], 0.11 - 5e-5 - 2e-4, rtol=1e-9)
    np.testing.assert_allclose(run["joints.motor.drive_torque"], 200 * 0.005 / (2 * np.pi))


@pytest.mark.slow
def test_a_mimicking_joint_in_a_closed_loop_is_assembled_with_its_leader():
    """Two equal links that fold symmetrically keep their tip on a line through the base."""
    rig = two_links(rail=dc.Planar(child="two", child_at=(0.6, 0)))
    folding = {"joints.b.mimic": {"joint": "a", "multiplier": -2}, "gravity": (0, -9.81)}
    run = dc.simulate(rig.with_values(folding), [0.0, 0.4])
    tip = 1.2 * np.cos(run["joints.a.angle"])
    np.testing.assert_allclose(run["joints.rail.position"], np.c_[tip, [0, 0]], atol=1e-7)


def spun(**motor):
    return dc.Mechanism(
        bodies={"rotor": dc.Body(mass=1.0, inertia=1e-4)},
        joints={"shaft": dc.Revolute(child="rotor")},
        forces={"motor": dc.DCMotor(joint="shaft", torque_constant=0.05, **motor)},
    )


def test_a_motor_answers_a_voltage_step_as_its_poles_say():
    solver = dc.Solver(tolerance=1e-10)
    run = dc.simulate(spun(voltage=12.0, resistance=1.0, inductance=2e-3), [5e-3, 0.04, 2], solver)
    np.testing.assert_allclose(run["forces.motor.current"], [10.501104, 4.668092, 0], atol=1e-6)
    speeds = run["joints.shaft.angular_velocity"]
    np.testing.assert_allclose(speeds, [18.584702, 151.566404, 240], atol=1e-6)
    run = dc.simulate(spun(voltage=12.0, resistance=1.0), [0.04], solver)
    assert run["joints.shaft.angular_velocity"][0] == pytest.approx(151.708934, abs=1e-6)
    run = dc.simulate(spun(current=3.0, max_current=2.0), [0.1])
    assert run["joints.shaft.angular_velocity"][0] == pytest.approx(0.1 * 0.05 * 2 / 1e-4)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"motor.coupling": {"axle": 2}}, "joints.motor.coupling.axle: there is no joint 'axle'"),
        ({"motor.coupling": {"motor": 2}}, "joints.motor.coupling.motor: must be another joint"),
        ({"motor.backlash": 1e-3}, "joints.motor.mesh_stiffness: is missing"),
        ({"motor.ratio": 0.0}, "joints.motor.ratio: must not be zero"),
        ({"motor.speed": 1.0, "axis.speed": 1.0}, "joints.motor: its motion is already fixed"),
        ({"axis.mimic": {"joint": "axis"}}, "joints.axis.mimic.joint: must be another joint"),
    ],
)
def test_a_drive_that_cannot_work_is_refused(changes, message):
    with pytest.raises(dc.InputError, match=message):
        wheel({}).with_values({f"joints.{key}": value for key, value in changes.items()})
