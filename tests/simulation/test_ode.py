"""A mechanism inside a plain `diffrax.diffeqsolve`."""

import dataclasses

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from models import ROOT, block, journal

import diffclear as dc
from diffclear.dynamics.system import System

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


pytestmark = pytest.mark.slow(quick_compilation=True)
SPEED = "joints.rail.velocity"


def solve(ode, times, controller=None, solver=None, **settings):
    solution = diffrax.diffeqsolve(
        *(ode.term, solver or diffrax.Tsit5(), 0.0, times[-1], None, ode.initial_state()),
        saveat=diffrax.SaveAt(ts=times),
        stepsize_controller=controller or ode.controller(1e-7),
        **{"max_steps": 20_000, **settings},
    )
    return solution.ts, solution.ys


def last(mechanism, time, key="joints.rail.position", **settings):
    ode = dc.Ode(mechanism)
    return ode.outputs(*solve(ode, np.array([time]), **settings), [key])[key][0]


def pushed(**loads):
    return block(forces={n: dc.JointForce(joint="rail", value=load) for n, load in loads.items()})


PLAIN = diffrax.PIDController(rtol=1e-6, atol=1e-6)


def dropped(values):
    keys = "joints.rail.initial.position", "contacts.floor.contact.restitution"
    return BALL.with_values(dict(zip(keys, values, strict=True)))


def rigid_height(values):
    speed = jnp.sqrt(20 * values[0])
    restitution = values[1]
    flight = 0.23 - speed / 10 * (1 + 2 * restitution)
    return restitution**2 * speed * flight - 5 * flight**2


@pytest.mark.parametrize(
    ("transform", "settings"),
    [(jax.grad, {}), pytest.param(jax.jacfwd, {"adjoint": diffrax.ForwardMode()})],
    ids=["reverse", "forward"],
)
def test_a_gradient_through_two_bounces_has_the_closed_form(transform, settings):
    values = jnp.array([0.05, 0.6])
    gradient = jax.jit(transform(lambda values: last(dropped(values), 0.23, **settings)))(values)
    np.testing.assert_allclose(gradient, jax.grad(rigid_height)(values), rtol=0.01)


@pytest.mark.parametrize(
    "settings",
    [
        {"adjoint": diffrax.ForwardMode()},
        pytest.param({}),
        pytest.param({"solver": diffrax.Kvaerno5()}),
    ],
    ids=["forward", "reverse", "implicit"],
)
def test_another_controller_may_run_a_bounce_but_not_differentiate_it(settings):
    def height(values):
        return last(dropped(values), 0.23, controller=PLAIN, **settings)

    values = jnp.array([0.05, 0.6])
    assert height(values) == pytest.approx(float(rigid_height(values)), rel=0.02)
    transform = jax.jacfwd if "adjoint" in settings else jax.grad
    with pytest.raises(dc.InputError, match=r"with PIDController, .*ode\.controller"):
        transform(height)(values)


@pytest.mark.parametrize(
    "load",
    [dc.Step(amplitude=2e3, start=0.5, duration=1e-3), lambda time: 2e3 * (abs(time - 0.5) < 5e-4)],
    ids=["step", "own"],
)
def test_a_pulse_is_felt_or_the_controller_is_refused(load):
    assert last(pushed(kick=load), 1.0, SPEED) == pytest.approx(1.0, rel=1e-4)
    with pytest.raises(dc.InputError, match="PIDController can step over"):
        last(pushed(kick=load), 1.0, controller=PLAIN)


def test_jumps_that_coincide_keep_the_derivatives_by_their_times():
    def speed(starts, **settings):
        steps = [dc.Step(amplitude=size, start=at) for size, at in zip((2, 6), starts, strict=True)]
        return last(pushed(weak=steps[0], strong=steps[1]), 1.0, SPEED, **settings)

    starts = jnp.array([0.5, 0.5])
    np.testing.assert_allclose(jax.grad(speed)(starts), [-1.0, -3.0], rtol=1e-6)
    clipped = diffrax.ClipStepSizeController(PLAIN, jump_ts=[0.5])
    with pytest.raises(dc.InputError, match="derivatives through impacts and jumps are wrong"):
        jax.grad(speed)(starts, controller=clipped)


def test_a_controller_that_is_told_the_jumps_differentiates_by_a_pulse_s_height():
    def kicked(height):
        return pushed(kick=dc.Step(amplitude=height, start=0.5, duration=1e-3))

    clipped = diffrax.ClipStepSizeController(PLAIN, jump_ts=dc.Ode(kicked(1.0)).jump_ts(0.0, 1.0))
    slope = jax.grad(lambda height: last(kicked(height), 1.0, SPEED, controller=clipped))(1.0)
    assert slope == pytest.approx(5e-4)


def test_a_jump_in_a_closure_has_a_derivative_by_its_height_but_not_by_its_time():
    def speed(height, start):
        return last(pushed(kick=lambda time: height * (time > start)), 1.0, SPEED)

    assert jax.grad(speed)(1.0, 0.5) == pytest.approx(0.25, rel=1e-4)
    with pytest.raises(Exception, match="crosses a jump in your code"):
        jax.grad(speed, argnums=1)(1.0, 0.5)


def test_contacts_that_close_at_once_have_no_derivative():
    twin = dataclasses.replace(BALL, contacts=dict.fromkeys("ab", BALL.contacts["floor"]))
    with pytest.raises(Exception, match="two contacts close at once"):
        jax.grad(lambda g: last(twin.with_values({"gravity.x": g}), 0.15))(-10.0)


def test_an_oscillator_at_rest_responds_to_a_load_that_it_does_not_feel():
    def travel(load):
        return last(pushed(steady=load).with_values({"joints.rail.stiffness": 200.0}), 5.0)

    assert jax.grad(travel)(0.0) == pytest.approx((1 - np.cos(50.0)) / 200, abs=1e-6)


def test_a_friction_function_that_turns_sharply_has_the_derivative_of_coulomb_s_law():
    def speed(drag):
        law = {"friction_force": lambda slip: 2 * drag * jnp.tanh(slip / 1e-7)}
        push = {"push": dc.JointForce(joint="rail", value=-6.0)}
        return last(block(forces=push, initial={"velocity": 1.0}, **law), 1.0, SPEED)

    drags = jnp.linspace(0.5, 2.5, 5)
    exact = 1 - 6 / (3 + drags) ** 2
    np.testing.assert_allclose(jax.vmap(jax.grad(speed))(drags), exact, rtol=0.01)


def test_the_controller_serves_a_solve_that_has_states_of_its_own():
    def mean_height(values):
        ode = dc.Ode(dropped(values))
        term = ode.term

        def joined(time, y, args):
            return term.vf(time, y[0], args), ode.sensors(time[None], y[0][None])["x"][0]

        solution = diffrax.diffeqsolve(
            *(diffrax.ODETerm(joined), diffrax.Tsit5(), 0.0, 0.15, None, (ode.initial_state(), 0)),
            stepsize_controller=ode.controller(1e-7, (ode.atol(1e-7), 1e-9), select=lambda y: y[0]),
        )
        return solution.ys[1][0]

    def exact(values):
        fall = jnp.sqrt(values[0] / 5)
        flight = 0.15 - fall
        return 2 * values[0] * fall / 3 + 5 * flight**2 * (values[1] * fall - flight / 3)

    values = jnp.array([0.05, 0.6])
    np.testing.assert_allclose(jax.grad(mean_height)(values), jax.grad(exact)(values), rtol=0.01)


def test_new_values_give_a_term_and_a_controller_of_the_same_structure():
    odes = dc.Ode(BALL), dc.Ode(dropped([0.2, 0.3]))
    pairs = [(ode.term, ode.controller()) for ode in odes]
    assert eqx.tree_equal(*(eqx.filter(pair, eqx.is_array, inverse=True) for pair in pairs))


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
    ode = dc.Ode(mechanism)
    times = np.linspace(0, 0.05, 11)
    found = ode.outputs(*solve(ode, times, ode.controller(1e-10)))
    run = dc.simulate(mechanism, times)
    assert list(found) == list(run.outputs)
    for key, expected in run.outputs.items():
        np.testing.assert_allclose(found[key], expected, atol=1e-4 * np.abs(expected).max() + 1e-9)


def test_a_loop_stays_shut_however_long_it_runs():
    mechanism = dc.load(ROOT / "configs" / "four_bar.toml", []).mechanism.without_play()
    ode = dc.Ode(mechanism)
    system = System(mechanism)
    times, states = solve(ode, np.linspace(0, 10.0, 101), ode.controller(1e-6), max_steps=10**6)
    openings = jax.vmap(system.closed)(times, states)[1]
    assert openings[50:].max() < min(2 * openings[:50].max(), 1e-4)


def test_friction_forgets_its_deflection_between_impacts_as_in_a_run():
    law = dc.DahlFriction(dynamic=0.3, stiffness=1e4)
    pin = journal(dc.Hertz(stiffness=1e9, restitution=0.9), friction=law)
    pin = pin.with_values({"joints.pin.initial.angular_velocity": 2.0})
    key = "joints.pin.angular_velocity"
    expected = dc.simulate(pin, [0.035], dc.Solver(tolerance=1e-9), outputs=[key])[key][0]
    assert abs(expected - 2.0) > 0.1
    assert last(pin, 0.035, key) == pytest.approx(float(expected), rel=1e-3)


STICKY = block(friction=dc.StictionFriction(static=0.2, dynamic=0.1))
LATE = dataclasses.replace(BALL, sensors={"x": dc.Encoder(joint="rail", delay=0.01)})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: dc.Ode("ball.toml"), "expected a Mechanism"),
        (lambda: dc.Ode(BALL).initial_state([0.0, 1.0]), "start: expected one number"),
        (lambda: dc.Ode(STICKY), r"joints\.rail\.friction: resets its deflection"),
        (lambda: dc.Ode(BALL).controller(select=lambda y: y[0]), "atol: is missing"),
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
