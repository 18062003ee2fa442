import dataclasses

import numpy as np
import pytest
from models import CLEARANCE, journal, manipulator, reference

import diffclear as dc


def eccentricity_error(mechanism, joint, data, solver=None):
    run = dc.simulate(mechanism, data["t_s"], solver)
    ours = np.asarray(run[f"joints.{joint}.world_eccentricity"])
    gaps = np.hypot(ours[:, 0] - data["ecc_x_m"], ours[:, 1] - data["ecc_y_m"])
    return gaps.max() / mechanism.joints[joint].clearance


@pytest.mark.parametrize("millimetres", [0.05, 0.1, 0.2])
def test_the_manipulator_matches_at_default_settings(millimetres):
    mechanism = manipulator().with_values({CLEARANCE: millimetres * 1e-3})
    converged = reference(f"manipulator-c{millimetres}mm")
    assert eccentricity_error(mechanism, "elbow", converged) < 3e-3
    assert eccentricity_error(mechanism, "elbow", converged, dc.Solver(tolerance=1e-8)) < 1e-3


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("c0.4mm", {CLEARANCE: 4e-4}),
        ("c0.2mm-steel", {"joints.elbow.contact.stiffness": 6.6e10}),
        ("c0.2mm-sliding", {"joints.elbow.friction.slip_speed": 1e-4}),
    ],
)
def test_the_sensitive_manipulator_runs_match_at_a_tighter_tolerance(name, values):
    mechanism = manipulator().with_values(values)
    solver = dc.Solver(tolerance=1e-10)
    assert eccentricity_error(mechanism, "elbow", reference(f"manipulator-{name}"), solver) < 0.01


@pytest.mark.parametrize("method", ["tsit5", "dopri8"])
def test_the_bouncing_journal_and_its_forces_match(method):
    contact = dc.Hertz(stiffness=1e9, damping="hunt-crossley", restitution=0.9)
    friction = dc.RampFriction(dynamic=0.1)
    mechanism = journal(contact, friction=friction, velocity=(0.1, -0.05), gravity=(0, -9.81))
    data = reference("journal-bounce")
    solver = dc.Solver(method=method)
    assert eccentricity_error(mechanism, "pin", data, solver) < 1e-4
    run = dc.simulate(mechanism, data["t_s"], solver)
    np.testing.assert_allclose(run["joints.pin.normal_force"], data["normal_force_N"], atol=0.5)
    np.testing.assert_allclose(run["joints.pin.friction_force"], data["friction_force_N"], atol=0.1)
    np.testing.assert_allclose(
        run["bodies.journal.angular_velocity"], data["journal_omega_rad_s"], atol=1e-3
    )


def test_the_ideal_manipulator_and_its_joint_force_match():
    loose = manipulator()
    data = reference("manipulator-ideal")
    elbow = dataclasses.replace(loose.joints["elbow"], clearance=None, contact=None, friction=None)
    run = dc.simulate(
        dataclasses.replace(loose, joints={**loose.joints, "elbow": elbow}), data["t_s"]
    )
    for key, column in {
        "bodies.base.position.y": "base_y_m",
        "bodies.base.angle": "base_angle_rad",
        "bodies.arm1.angle": "arm1_angle_rad",
        "bodies.arm2.angle": "arm2_angle_rad",
        "bodies.arm2.position.y": "arm2_y_m",
        "bodies.arm2.angular_velocity": "arm2_omega_rad_s",
    }.items():
        assert np.abs(run[key] - data[column]).max() < 1e-4 * np.abs(data[column]).max(), key
    force = np.column_stack([data["force_on_journal_x_N"], data["force_on_journal_y_N"]])
    assert np.abs(run["joints.elbow.force"][:, :2] - force).max() < 1e-4 * np.abs(force).max()
