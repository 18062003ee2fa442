"""A mechanism inside a plain `diffrax.diffeqsolve`."""

import dataclasses

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from models import ROOT, block, journal

import diffclear as dc

BALL = block(initial={"position": 0.05})
BALL = dataclasses.replace(
    BALL,
    gravity=(-10.0, 0.0),
    contacts={
        "floor": dc.PointContact(
            body="block", normal="x", contact=dc.Hertz(stiffness=1e13, restitution=0.6)
        )
    },
)


def solve(ode, times, tolerance=1e-10, jumps=None, **settings):
    controller = diffrax.PIDController(rtol=tolerance, atol=ode.atol(tolerance))
    solution = diffrax.diffeqsolve(
        *(ode.term, diffrax.Tsit5(), 0.0, times[-1], None, ode.initial_state()),
        saveat=diffrax.SaveAt(ts=times),
        stepsize_controller=diffrax.ClipStepSizeController(controller, jump_ts=jumps),
        **{"max_steps": 20_000, **settings},
    )
    return solution.ts, solution.ys


def height_after_two_bounces(values):
    keys = "joints.rail.initial.position", "contacts.floor.contact.restitution"
    ode = dc.Ode(BALL.with_values(dict(zip(keys, values, strict=True))))
    return ode.sensors(*solve(ode, np.array([0.23]), tolerance=1e-14))["x"][0]


def rigid_height(values):
    speed, restitution = jnp.sqrt(20 * values[0]), values[1]
    flight = 0.23 - speed / 10 * (1 + 2 * restitution)
    return restitution**2 * speed * flight - 5 * flight**2


@pytest.mark.slow
def test_a_gradient_through_two_bounces_has_the_closed_form():
    values = jnp.array([0.05, 0.6])
    with pytest.warns(UserWarning, match="through an impact"):
        height, gradient = jax.jit(jax.value_and_grad(height_after_two_bounces))(values)
    assert height == pytest.approx(float(rigid_height(values)), rel=0.01)
    np.testing.assert_allclose(gradient, jax.grad(rigid_height)(values), rtol=0.02)


@pytest.mark.filterwarnings("error")
def test_only_a_derivative_by_the_time_of_a_jump_is_warned_of():
    step = dc.Step(amplitude=2.0, start=0.1)
    pushed = block(forces={"kick": dc.Force(body="block", direction="x", value=step)})

    def acceleration(value, name):
        ode = dc.Ode(pushed.with_values({f"forces.kick.value.{name}": value}))
        return ode.term.vf(0.2, ode.initial_state(), None).sum()

    mass = pushed.values()["bodies.block.mass"]
    assert jax.grad(acceleration)(2.0, "amplitude") == pytest.approx(1 / mass)
    with pytest.warns(UserWarning, match="forces.kick.value: .* time of a jump"):
        jax.grad(acceleration)(0.1, "start")


def test_each_bounce_has_the_restitution_at_its_own_impact_speed():
    ode = dc.Ode(BALL)
    flights = np.array([0.0, 0.16, 0.256, 0.3136])
    found = ode.outputs(*solve(ode, flights), ["joints.rail.position", "joints.rail.velocity"])
    position, velocity = found.values()
    speeds = np.sqrt(velocity**2 + 20 * position)
    np.testing.assert_allclose(speeds[1:] / speeds[:-1], 0.6, rtol=3e-3)


def test_pulses_are_listed_for_the_controller():
    pulses = dc.Pulses(amplitude=2.0, start=0.1, duration=1e-3, period=0.3)
    ode = dc.Ode(block(forces={"kick": dc.Force(body="block", direction="x", value=pulses)}))
    np.testing.assert_allclose(ode.jump_ts(0.0, 0.5), [0.1, 0.101, 0.4, 0.401])
    assert ode.jump_ts(0.0, 0.05) is None
    with pytest.raises(dc.InputError, match="outside jit"):
        jax.jit(lambda ode: ode.jump_ts(0.0, 0.5))(ode)


@pytest.mark.slow
def test_a_loop_has_the_outputs_of_a_run():
    mechanism = dc.load(ROOT / "configs" / "four_bar.toml", []).mechanism.without_play()
    ode, times = dc.Ode(mechanism), np.linspace(0, 0.05, 11)
    found, run = ode.outputs(*solve(ode, times)), dc.simulate(mechanism, times)
    assert list(found) == list(run.outputs)
    for key, expected in run.outputs.items():
        np.testing.assert_allclose(found[key], expected, atol=1e-4 * np.abs(expected).max() + 1e-9)


def test_a_deflection_that_would_be_reset_is_warned_of():
    law = dc.DahlFriction(dynamic=0.1, stiffness=1e5)
    with pytest.warns(UserWarning, match=r"joints\.pin\.friction: simulate resets"):
        dc.Ode(journal(dc.Hertz(stiffness=1e9, restitution=0.5), friction=law))
    with pytest.warns(UserWarning, match=r"joints\.rail\.friction: simulate resets"):
        dc.Ode(block(friction=dc.StictionFriction(static=0.2, dynamic=0.1)))


LATE = dataclasses.replace(BALL, sensors={"x": dc.Encoder(joint="rail", delay=0.01)})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: dc.Ode("ball.toml"), "expected a Mechanism"),
        (lambda: dc.Ode(BALL).initial_state([0.0, 1.0]), "start: expected one number"),
        (lambda: dc.Ode(BALL).atol(0), "rtol: must be greater than 0"),
        (lambda: dc.Ode(BALL).outputs([0.0], np.zeros((1, 7))), r"states of shape \(n, 3\)"),
        (lambda: dc.Ode(BALL).outputs(BALL, None), "times: .* solution.ts"),
        (lambda: dc.Ode(BALL).outputs([0.0], np.zeros((1, 3)), ["speed"]), "keys: .*no output"),
        (lambda: dc.Ode(LATE).sensors([0.0], np.zeros((1, 3))), "sensors.x.delay"),
    ],
)
def test_bad_input_is_refused_with_the_cure(call, message):
    with pytest.raises(dc.InputError, match=message):
        call()
