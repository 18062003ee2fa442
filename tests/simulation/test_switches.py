"""Jumps and short pulses in a user's code: the motion and its derivative have the closed form."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.tree_util import Partial

import diffclear as dc

pytestmark = pytest.mark.slow(quick_compilation=True)
UNIT = {"block": dc.Body(mass=1.0, inertia=1.0)}
SPEED = "joints.rail.velocity"
TRAVEL = "joints.rail.position"


def block(force=None, **joint):
    joints = {"rail": dc.Prismatic(child="block", **joint)}
    forces = {} if force is None else {"push": force}
    return dc.Mechanism(bodies=UNIT, joints=joints, forces=forces, gravity=(0.0, -10.0))


def timed(load):
    """A block at rest, under a load that is a function of a parameter and the time."""
    return lambda value: block(dc.JointForce(joint="rail", value=Partial(load, value)))


class Field(dc.AbstractForce):
    force: object

    def exert(self, now, states):
        yield dc.JointForce(joint="rail", value=self.force(now[TRAVEL]))


def placed(load):
    """A block that coasts at 1 m/s, under a load that is a function of a parameter and place."""
    return lambda value: block(Field(lambda x: load(value, x)), initial={"velocity": 1.0})


def bell(area, x):
    return area * jnp.exp(-(((x - 0.5) / 1e-3) ** 2)) / (1e-3 * np.sqrt(np.pi))


def window(start, x):
    return 100.0 * ((x > start) & (x < 0.51))


def train(period, time):
    return 1e3 * time * (jnp.mod(time - 0.05, period) < 1e-3)


def crests(level, time):
    return 1.0 * (jnp.sin(20 * jnp.pi * time) > level)


def held(start, time):
    return jnp.array([0.0, 100.0, 0.0])[jnp.searchsorted(jnp.array([start, 0.51]), time)]


def spike(start, time):
    return jnp.interp(time, jnp.array([start, 0.501, 0.502]), jnp.array([0.0, 1e3, 0.0]))


def coincident(start, time):
    last = jax.lax.cond(time > 2 * start - 0.5, lambda: 7.0, lambda: 0.0)
    return 2.0 * (time > start) + 3.0 * jnp.heaviside(time - 0.5, 0.5) + last


def final(mechanism, key=SPEED, **settings):
    return dc.simulate(mechanism, [1.0], dc.Solver(**settings), outputs=[key])[key][0]


CASES = {
    "pulse": (timed(window), 0.5, 1.0, -100.0),
    "bell": (timed(bell), 1.0, 1.0, 1.0),
    "jump": (timed(lambda start, time: 1.0 * (time > start)), 0.5, 0.5, -1.0),
    "bell of no height": (timed(bell), 0.0, 0.0, 1.0),
    "train": (timed(train), 0.1, 5.005, 45.0),
    "crests": (timed(crests), 0.9999, np.arccos(0.9999) / np.pi, -1 / np.pi / np.sqrt(1.9999e-4)),
    "table": (timed(held), 0.5, 1.0, -100.0),
    "spike": (timed(spike), 0.5, 1.0, -500.0),
    "coincident": (timed(coincident), 0.5, 6.0, -16.0),
    "strip": (placed(window), 0.5, np.sqrt(3), -100 / np.sqrt(3)),
    "bump": (placed(bell), 1.0, np.sqrt(3), 1 / np.sqrt(3)),
}
"""A mechanism as a function of a parameter, that parameter, the last speed, and its derivative."""


@pytest.mark.parametrize("name", ["pulse", "bell", pytest.param("bump")])
def test_a_short_pulse_gives_its_impulse(name):
    build, value, speed, _ = CASES[name]
    assert final(build(value)) == pytest.approx(speed, rel=1e-5)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("jump", {}),
        *(pytest.param(name, {}) for name in CASES if name != "jump"),
        pytest.param("coincident", {"gradients": "reverse"}),
        pytest.param("strip", {"gradients": "reverse"}),
        pytest.param("pulse", {"method": "rodas4"}),
        pytest.param("pulse", {"method": "moreau"}),
        pytest.param("pulse", {"gradients": "reverse"}),
    ],
    ids=str,
)
def test_the_derivative_includes_the_time_of_each_jump(name, settings):
    build, value, *expected = CASES[name]
    found = jax.value_and_grad(lambda value: final(build(value), **settings))(value)
    np.testing.assert_allclose(found, expected, rtol=1e-4)


def test_the_times_of_many_jumps_in_a_module_take_the_reverse_pass():
    class Stairs(eqx.Module):
        starts: jax.Array

        def __call__(self, time):
            return jnp.sum(1.0 * (time > self.starts))

    def speed(starts):
        return final(block(dc.JointForce(joint="rail", value=Stairs(starts))))

    np.testing.assert_allclose(jax.grad(speed)(jnp.linspace(0.1, 0.9, 30)), -1.0, rtol=1e-4)


def test_a_batch_in_the_lanes_feels_each_pulse():
    starts = np.linspace(0.5, 0.509, 40)
    speeds = jax.vmap(lambda start: final(timed(window)(start)))(starts)
    np.testing.assert_allclose(speeds, 100 * (0.51 - starts), rtol=1e-4)


def test_a_jump_keeps_its_derivative_on_the_corner_of_a_table():
    def speed(start):
        table = dc.Table(times=[0.0, 0.5, 1.0], values=[0.0, 1.0, 0.0])
        loads = {"table": table, "jump": lambda time: 1.0 * (time > start)}
        forces = {name: dc.JointForce(joint="rail", value=load) for name, load in loads.items()}
        return final(dc.Mechanism(bodies=UNIT, joints=block().joints, forces=forces))

    assert jax.grad(speed)(0.5) == pytest.approx(-1.0, rel=1e-5)


@pytest.mark.parametrize(
    ("push", "key", "exact"),
    [
        (-3.0, SPEED, lambda drag: (drag - 3) * (1 - 1 / (3 + drag))),
        (0.0, TRAVEL, lambda drag: 1 / (2 * drag)),
    ],
    ids=["reverses", "sticks"],
)
def test_friction_by_the_sign_of_the_slip_has_the_closed_form(push, key, exact):
    def last(drag):
        force = dc.JointForce(joint="rail", value=push)
        law = lambda slip: drag * jnp.sign(slip)  # noqa: E731
        return final(block(force, friction_force=law, initial={"velocity": 1.0}), key)

    np.testing.assert_allclose(jax.value_and_grad(last)(2.0), jax.value_and_grad(exact)(2.0), 1e-3)


@pytest.mark.parametrize(
    "friction",
    [
        lambda drag: {"friction_force": lambda slip: drag * jnp.tanh(slip / 1e-7)},
        lambda drag: {"friction_force": lambda slip: drag * slip / jnp.hypot(slip, 1e-7)},
        lambda drag: {"friction_force": drag, "friction_speed": 1e-7},
    ],
    ids=["tanh", "hypot", "built in"],
)
def test_friction_that_turns_sharply_has_the_derivative_of_coulomb_s_law(friction):
    def speed(drag):
        push = dc.JointForce(joint="rail", value=-3.0)
        return final(block(push, initial={"velocity": 1.0}, **friction(drag)))

    drags = jnp.linspace(0.5, 2.5, 9)
    exact = 1 - 6 / (3 + drags) ** 2
    np.testing.assert_allclose(jax.vmap(jax.grad(speed))(drags), exact, rtol=5e-3)


@pytest.mark.parametrize("stiffness", [1e4, 1e7, 1e10])
def test_a_contact_function_that_jumps_at_first_touch_has_the_closed_form(stiffness):
    rate = np.sqrt(0.99 * stiffness)
    decay = 0.1 * np.sqrt(stiffness)

    def law(penetration, closing, impact_speed):
        return stiffness * penetration + 2 * decay * closing

    def travel(values):
        stop = dc.Stop(upper=values[0], contact=law)
        return final(block(stops={"position": stop}, initial={"velocity": values[1]}), TRAVEL)

    def exact(values):
        flight = 1 - values[0] / values[1] - np.pi / rate
        return values[0] - np.exp(-decay * np.pi / rate) * values[1] * flight

    values = jnp.array([0.3, 1.0])
    np.testing.assert_allclose(jax.grad(travel)(values), jax.grad(exact)(values), rtol=1e-3)


@pytest.mark.parametrize("settings", [{}, pytest.param({"gradients": "reverse"})])
def test_a_run_that_fails_has_a_gradient_only_where_it_got_to(settings):
    def travel(stiffness, sample):
        spring = block(stiffness=stiffness, initial={"position": 1.0})
        solver = dc.Solver(max_steps=100, **settings)
        return dc.simulate(spring, [0.1, 1e3], solver, outputs=[TRAVEL])[TRAVEL][sample]

    gradient = jax.jit(jax.grad(travel))
    assert gradient(1.0, 0) == pytest.approx(-0.05 * np.sin(0.1), rel=1e-4)
    assert np.isnan(gradient(1.0, 1))
