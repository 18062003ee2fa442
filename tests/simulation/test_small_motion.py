"""The solver's accuracy does not depend on how large the motion is."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import diffclear as dc

SCALES = 10.0 ** np.arange(-8, 3)
TIMES = np.linspace(0, 5, 501)


def test_a_vibration_beside_a_large_motion_is_as_accurate_at_any_scale():
    heavy = dc.Body(mass=1e5, inertia=1.0)
    joints = {
        "mount": dc.Prismatic(child="block", stiffness=1.0, initial={"position": 0.0}),
        "shaft": dc.Revolute(child="wheel", initial={"angular_velocity": 300.0}),
    }
    machine = dc.Mechanism(bodies={"block": heavy, "wheel": heavy}, joints=joints)

    def position(natural, size):
        values = {"joints.mount.stiffness": 1e5 * natural**2, "joints.mount.initial.position": size}
        return dc.simulate(machine.with_values(values), TIMES)["joints.mount.position"] / size

    motion = jax.jit(position)
    slope = jax.jit(jax.jacfwd(position))
    rng = np.random.default_rng(0)
    for size, natural in zip(np.tile(SCALES, 2), rng.uniform(1, 50, 2 * len(SCALES)), strict=True):
        phase = natural * TIMES
        np.testing.assert_allclose(motion(natural, size), np.cos(phase), atol=3e-4)
        np.testing.assert_allclose(slope(natural, size), -TIMES * np.sin(phase), atol=2e-3)


def test_a_bounce_is_as_accurate_at_any_scale():
    stop = dc.Stop(upper=1.0, contact=dc.Hertz(stiffness=1.0, restitution=0.6, minimum_speed=1.0))
    rail = dc.Prismatic(child="block", initial={"velocity": 1.0}, stops={"position": stop})
    slider = dc.Mechanism(bodies={"block": dc.Body(mass=1.0, inertia=1.0)}, joints={"rail": rail})

    def speed(rebound, size):
        values = {
            "initial.velocity": size,
            "stops.position.upper": size,
            "stops.position.contact.restitution": rebound,
            "stops.position.contact.stiffness": 1e7 / jnp.sqrt(size),
            "stops.position.contact.minimum_speed": 1e-3 * size,
        }
        scaled = slider.with_values({f"joints.rail.{key}": value for key, value in values.items()})
        return dc.simulate(scaled, [2.0])["joints.rail.velocity"][0] / size

    motion = jax.jit(speed)
    slope = jax.jit(jax.grad(speed))
    for size in SCALES:
        assert motion(0.6, size) == pytest.approx(-0.6, abs=1e-4)
        assert slope(0.6, size) == pytest.approx(-1.0, abs=1e-3)


def test_a_spatial_pendulum_keeps_its_period_and_energy_at_any_small_swing():
    bob = dc.Body(mass=2.0, inertia=(0.02, 0.02, 0.01), center_of_mass=(0.0, 0.0, -0.1))
    ball = dc.Spherical(child="bob", initial={"angular_velocity": (0.0, 0.0, 0.0)})
    pendulum = dc.Mechanism(bodies={"bob": bob}, joints={"ball": ball}, gravity=(0.0, 0.0, -9.81))
    natural = np.sqrt(2.0 * 9.81 * 0.1 / (0.02 + 2.0 * 0.1**2))
    for size in SCALES[:6]:
        nudged = pendulum.with_values({"joints.ball.initial.angular_velocity.x": size})
        spin = dc.simulate(nudged, 5 * TIMES)["bodies.bob.angular_velocity.x"]
        np.testing.assert_allclose(spin / size, np.cos(natural * 5 * TIMES), atol=3e-4)


def test_a_step_that_is_refused_just_after_a_switch_still_feels_the_new_load():
    push = dc.JointForce(joint="rail", value=dc.Step(amplitude=1e4, start=1.0))
    rail = dc.Prismatic(child="block", stiffness=1e4)
    block = dc.Mechanism(
        bodies={"block": dc.Body(mass=1.0, inertia=1.0)}, joints={"rail": rail}, forces={"f": push}
    )
    run = dc.simulate(block, [1.01], dc.Solver(tolerance=1e-4))
    assert run["joints.rail.position"][0] == pytest.approx(1 - np.cos(1.0), rel=1e-4)
    assert run.status.steps < 20  # With the old load in its first stage, it takes twice as many.
