"""The rigid solver's derivatives where friction or a load jumps, against closed forms."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import diffclear as dc

slow = pytest.mark.slow(quick_compilation=True)
RIGID = dc.Solver(method="moreau", step=1e-4)
UNIT = dc.Body(mass=1.0, inertia=1.0)
REFUSAL = "cannot differentiate this run"


def speeds(push, *rails):
    """The speeds after a second of blocks of 1 kg, each on a rail with these fields."""
    names = [f"rail{index}" for index in range(len(rails))]
    mechanism = dc.Mechanism(
        bodies=dict.fromkeys(names, UNIT),
        joints={n: dc.Prismatic(child=n, **rail) for n, rail in zip(names, rails, strict=True)},
        forces={name: dc.JointForce(joint=name, value=push) for name in names},
    )
    keys = [f"joints.{name}.velocity" for name in names]
    run = dc.simulate(mechanism, [1.0], RIGID, outputs=keys)
    return jnp.array([run[key][0] for key in keys])


def thrown(drag):
    return {"friction_force": drag, "initial": {"velocity": 1.0}}


def test_a_slip_that_reverses_has_the_derivative_of_the_time_at_which_it_does():
    def exact(drag):
        return (drag - 3) * (1 - 1 / (3 + drag))

    drags = jnp.linspace(0.5, 2.5, 8)
    found = jax.vmap(jax.grad(lambda drag: speeds(-3.0, thrown(drag))[0]))(drags)
    np.testing.assert_allclose(found, jax.vmap(jax.grad(exact))(drags), rtol=1e-3)


@slow
def test_slips_that_stop_together_are_refused_only_if_they_reverse():
    slopes = jax.jit(jax.jacfwd(lambda drag, push: speeds(push, thrown(drag), thrown(2.0))))
    np.testing.assert_allclose(slopes(2.0, 0.0), 0.0, atol=1e-6)
    with pytest.raises(Exception, match=REFUSAL):
        slopes(2.0, -3.0).block_until_ready()


@slow
def test_a_breakaway_is_refused_only_if_the_force_drops():
    def speed(dynamic, ramp):
        law = dc.StictionFriction(static=1.0, dynamic=dynamic)
        push = dc.Table(times=[0.0, 2.0], values=[0.0, 2 * ramp])
        return speeds(push, {"friction_force": law})[0]

    slope = jax.jit(jax.grad(speed, argnums=1))
    assert slope(1.0, 2.0) == pytest.approx((1 - 1 / 2.0**2) / 2, rel=1e-3)
    with pytest.raises(Exception, match=REFUSAL):
        slope(0.5, 2.0).block_until_ready()


@slow
def test_a_train_of_pulses_in_a_load_function_has_the_derivative_by_its_period():
    def speed(period):
        return speeds(lambda time: 1e3 * time * (jnp.mod(time - 0.05, period) < 1e-3), {})[0]

    np.testing.assert_allclose(jax.value_and_grad(speed)(0.1), [5.005, 45.0], rtol=1e-3)


@slow
def test_a_loose_pin_that_bounces_and_slides_has_the_stiff_smooth_model_s_derivatives():
    keys = "joints.pin.clearance", "joints.pin.contact.restitution", "joints.pin.friction.dynamic"
    pin = dc.Revolute(
        child="arm",
        clearance=1e-4,
        bearing_radius=5e-3,
        contact=dc.Hertz(stiffness=1e14, restitution=0.6),
        friction=dc.TanhFriction(dynamic=0.1, slip_speed=1e-5),
        initial={"eccentricity": (0.0, 0.0), "angular_velocity": -3.0},
    )
    arm = dc.Body(mass=1.0, inertia=0.1, center_of_mass=(0.1, 0.0))
    pendulum = dc.Mechanism(bodies={"arm": arm}, joints={"pin": pin}, gravity=(0.0, -9.81))

    def speed(values, solver):
        trial = pendulum.with_values(dict(zip(keys, values, strict=True)))
        key = "joints.pin.angular_velocity"
        return dc.simulate(trial, [0.012], solver, outputs=[key])[key][0]

    values = jnp.array([1e-4, 0.6, 0.1])
    rigid, smooth = (jax.grad(speed)(values, s) for s in (dc.Solver(method="moreau"), dc.Solver()))
    np.testing.assert_allclose(rigid, smooth, rtol=0.03)


@slow
def test_derivatives_that_depend_on_the_default_step_are_refined_or_refused():
    pin = dc.Revolute(
        child="arm",
        clearance=1e-4,
        bearing_radius=5e-3,
        contact=dc.Hertz(stiffness=1e13, restitution=0.6),
        friction=dc.TanhFriction(dynamic=0.1, slip_speed=1e-4),
    )
    arm = dc.Body(mass=1.0, inertia=0.01, center_of_mass=(0.3, 0.0))
    pendulum = dc.Mechanism(bodies={"arm": arm}, joints={"pin": pin}, gravity=(0.0, -9.81))

    @jax.jit
    def angle(values, depth, duration, solver):
        changes = {
            "joints.pin.clearance": values[0],
            "joints.pin.contact.restitution": values[1],
            "joints.pin.initial.eccentricity": (0.0, -depth * values[0]),
        }
        key = "joints.pin.angle"
        run = dc.simulate(pendulum.with_values(changes), [duration], solver, outputs=[key])
        return run[key][0]

    values = jnp.array([1e-4, 0.6])
    rigid = dc.Solver(method="moreau", max_steps=500_000)
    # The restitution of a seated pin has no effect, which must not be taken for an instability.
    seated = jax.grad(angle)(values, 1.0, 0.1, rigid)[0]
    above, below = (angle(values.at[0].add(shift), 1.0, 0.1, rigid) for shift in (1e-6, -1e-6))
    np.testing.assert_allclose(seated, (above - below) / 2e-6, rtol=0.05)
    # A dropped pin rattles. The default step alone gives 59, and ever shorter ones over 200.
    assert np.isnan(jax.grad(angle)(values, 0.0, 1.0, rigid)).all()
