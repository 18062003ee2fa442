"""Small mechanisms that several test files use."""

from pathlib import Path

import numpy as np

import diffclear as dc

ROOT = Path(__file__).parents[1]
MANIPULATOR = ROOT / "configs" / "manipulator.toml"
CLEARANCE = "joints.elbow.clearance"
RESTITUTION = "joints.elbow.contact.restitution"
FRICTION = "joints.elbow.friction.dynamic"
TRUTH = {CLEARANCE: 2e-4, RESTITUTION: 0.9, FRICTION: 0.1}


def reference(name):
    return np.genfromtxt(ROOT / "tests" / "data" / f"{name}.csv", delimiter=",", names=True)


def manipulator():
    return dc.load(MANIPULATOR, data=[]).mechanism.with_values(TRUTH)


def journal(contact, *, velocity=(0.1, 0.0), friction=None, gravity=None, **joint):
    """A 1 kg journal that starts in the middle of a fixed bearing."""
    pin = dc.Revolute(
        child="journal",
        clearance=5e-4,
        bearing_radius=0.01,
        contact=contact,
        friction=friction,
        initial={"eccentricity": (0.0, 0.0), "eccentricity_rate": velocity},
        **joint,
    )
    body = dc.Body(mass=1.0, inertia=1e-4)
    return dc.Mechanism(bodies={"journal": body}, joints={"pin": pin}, gravity=gravity)


def block(*, forces=None, **joint):
    """A 2 kg block that slides along x, with a sensor `x`."""
    return dc.Mechanism(
        bodies={"block": dc.Body(mass=2.0, inertia=1.0)},
        joints={"rail": dc.Prismatic(child="block", **joint)},
        forces=forces or {},
        sensors={"x": dc.Sensor(measures="joints.rail.position")},
    )


def damped_oscillation(times, stiffness, damping, start, mass=2.0):
    decay = damping / (2 * mass)
    rate = np.sqrt(stiffness / mass - decay**2)
    return (
        start
        * np.exp(-decay * times)
        * (np.cos(rate * times) + decay / rate * np.sin(rate * times))
    )


MASS, INERTIA = 2.0, 0.01


def loaded(joint, **more):
    """A body centred on its joint, with the loads `fx` to `tz` in world axes, all zero so far."""
    forces = {f"f{x}": dc.Force(body="body", direction=x, value=0.0) for x in "xyz"}
    forces |= {f"t{x}": dc.Torque(body="body", axis=x, value=0.0) for x in "xyz"}
    body = dc.Body(mass=MASS, inertia=INERTIA)
    return dc.Mechanism(bodies={"body": body}, joints={"j": joint}, forces=forces, **more)


def run_loaded(mechanism, duration, loads, values=None, samples=401):
    """`values` are for the joint of a `loaded` body."""
    values = {f"joints.j.{key}": value for key, value in (values or {}).items()}
    values |= {f"forces.{name}.value": value for name, value in loads.items()}
    run = dc.simulate(mechanism.with_values(values), np.linspace(0, duration, samples))
    assert run.status.ok, run.status.message
    return run
