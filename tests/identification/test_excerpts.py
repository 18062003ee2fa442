"""A long record of a running machine, fitted in excerpts."""

import numpy as np
import pytest

import diffclear as dc


def crank_rocker(clearance, friction, restitution):
    """At this speed its loose pin bounces as it starts, and then never leaves its bearing."""
    pin = dc.Revolute(
        parent="coupler",
        child="rocker",
        parent_at=(0.14, 0.0),
        child_at=(0.09, 0.0),
        bearing_radius=6e-3,
        clearance=clearance,
        contact=dc.Hertz(stiffness=1e9, restitution=restitution),
        friction=dc.TanhFriction(dynamic=friction),
    )
    return dc.Mechanism(
        bodies={
            "crank": dc.Body(mass=1.5, inertia=2e-3),
            "coupler": dc.Body(mass=0.35, inertia=7e-4, center_of_mass=(0.07, 0.0)),
            "rocker": dc.Body(mass=1.2, inertia=2.5e-3, center_of_mass=(0.055, 0.005)),
        },
        joints={
            "motor": dc.Revolute(child="crank", speed=400 * np.pi / 30),
            "crank_pin": dc.Revolute(parent="crank", child="coupler", parent_at=(0.03, 0.0)),
            "pivot": dc.Revolute(
                child="rocker", parent_at=(0.15, -0.02), initial={"angle": np.pi / 2}
            ),
            "pin": pin,
        },
        sensors={
            "tip": dc.Accelerometer(body="rocker", at=(0.08, 0.0), axis="y", lowpass=1e3, noise=0.2)
        },
        gravity=(0.0, -9.81),
    )


@pytest.mark.slow
def test_a_seated_pin_is_damped_alike_in_excerpts_that_begin_at_different_phases():
    times = np.arange(2185, 12_500) / 5000
    signals = dc.simulate(crank_rocker(0.12e-3, 0.09, 0.45), times, start=0, noise_seed=0).sensors
    bounds = {
        "joints.pin.clearance": (0.02e-3, 0.5e-3),
        "joints.pin.friction.dynamic": (0.02, 0.4),
        "joints.pin.contact.restitution": (0.1, 0.9),
    }
    recording = dc.Recording(times - times[0], signals)
    study = dc.Study(crank_rocker(0.3e-3, 0.25, 0.8), recording, bounds, initial_state="unknown")
    result = dc.fit(study, progress=False)
    assert len(result.excerpts) == 4
    assert result.sensors["tip"].rms < 1.2 * 0.2
    assert result.values["joints.pin.clearance"] == pytest.approx(0.12e-3, rel=0.005)
