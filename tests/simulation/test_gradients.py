import jax
import jax.numpy as jnp
import numpy as np
import pytest
from models import TRUTH, block, damped_oscillation, journal, manipulator

import diffclear as dc
from diffclear.dynamics.system import System

KEYS = ("clearance", "contact.restitution", "contact.stiffness", "initial.eccentricity_rate.x")
BOUNCE = journal(dc.Hertz(stiffness=1e9, restitution=0.5))


def after_a_bounce(values, gradients="forward"):
    mechanism = BOUNCE.with_values(
        {f"joints.pin.{k}": v for k, v in zip(KEYS, values, strict=True)}
    )
    run = dc.simulate(mechanism, [0.01], dc.Solver(tolerance=1e-11, gradients=gradients))
    return jnp.stack(
        [run["joints.pin.eccentricity.x"][0], run["joints.pin.eccentricity_rate.x"][0]]
    )


def elastic_bounce(values):
    """Hertz's closed form for the duration of an impact without loss."""
    clearance, _, stiffness, speed = values
    duration = 2.943275 * (5 * speed**2 / (4 * stiffness)) ** 0.4 / speed
    return clearance - speed * (0.01 - clearance / speed - duration)


@pytest.mark.parametrize("transform", [jax.jacfwd, jax.jacrev])
def test_gradients_match_a_closed_form_bounce(transform):
    jacobian = jax.jit(transform(after_a_bounce))
    elastic = jnp.array([5e-4, 1.0, 1e9, 0.1])
    position = jacobian(elastic)[0]
    expected = jax.grad(elastic_bounce)(elastic)
    np.testing.assert_allclose(np.delete(position, 1), np.delete(expected, 1), rtol=1e-5)
    velocity = jacobian(jnp.array([5e-4, 0.6, 1e9, 0.1]))[1]  # It leaves at -restitution * speed.
    np.testing.assert_allclose(
        velocity * np.array([5e-4, 1, 1e9, 1]), [0, -0.1, 0, -0.6], atol=1e-6
    )


@pytest.mark.parametrize("gradients", ["forward", pytest.param("reverse", marks=pytest.mark.slow)])
def test_a_gradient_over_a_batch_keeps_its_runs_apart(gradients):
    """There are as many runs as samples, so that mixing up the two axes would raise no error."""
    times = np.array([0.1, 0.2, 0.3])
    stiffnesses = np.array([200.0, 500.0, 800.0])

    def positions(stiffness):
        mechanism = block(stiffness=stiffness, damping=0.5, initial={"position": 0.01})
        return dc.simulate(mechanism, times, dc.Solver(gradients=gradients), outputs=()).sensors[
            "x"
        ]

    found = jax.jit(jax.grad(lambda values: jax.vmap(positions)(values)[:, -1].sum()))(stiffnesses)
    above, below = (damped_oscillation(0.3, stiffnesses + d, 0.5, 0.01) for d in (1e-3, -1e-3))
    np.testing.assert_allclose(found, (above - below) / 2e-3, rtol=1e-4)


@pytest.mark.slow(quick_compilation=True)
def test_reverse_mode_gives_the_same_gradient():
    gradient = jax.grad(lambda values: after_a_bounce(values, "reverse")[1])
    scaled = gradient(jnp.array([5e-4, 0.6, 1e9, 0.1])) * np.array([5e-4, 1, 1e9, 1])
    np.testing.assert_allclose(scaled, [0, -0.1, 0, -0.6], atol=1e-6)


@pytest.mark.slow
def test_the_manipulators_jacobian_converges_as_the_tolerance_tightens():
    mechanism = manipulator()
    times = np.linspace(0, 2, 201)

    @jax.jit
    @jax.jacfwd
    def jacobian(values, tolerance):
        trial = mechanism.with_values(dict(zip(TRUTH, values, strict=True)))
        return dc.simulate(trial, times, dc.Solver(tolerance=tolerance)).sensors["arm2_rate"]

    truth = jnp.array(list(TRUTH.values()))
    best = jacobian(truth, 1e-13)
    errors = [
        np.max(
            np.linalg.norm(jacobian(truth, tolerance) - best, axis=0) / np.linalg.norm(best, axis=0)
        )
        for tolerance in (1e-7, 1e-9, 1e-11)
    ]
    assert errors[0] > errors[1] > errors[2]
    assert errors[1] < 0.01
    assert errors[2] < 2e-4


def test_the_gradient_by_a_switching_time_counts_the_jump():
    push = dc.JointForce(joint="rail", value=dc.Step(amplitude=6.0, start=0.5, duration=1e-4))
    mechanism = block(forces={"push": push})

    def travel(values):
        return dc.simulate(mechanism.with_values(values), [2.0]).sensors["x"][0]

    start = "forces.push.value.start"
    duration = "forces.push.value.duration"
    value, gradient = jax.value_and_grad(travel)({start: 0.5, duration: 1e-4})
    assert value == pytest.approx(3 * 1e-4 * (1.5 - 0.5e-4), rel=1e-8)
    assert gradient[start] == pytest.approx(-3e-4, rel=1e-6)
    assert gradient[duration] == pytest.approx(3 * (1.5 - 1e-4), rel=1e-8)


STEEL = {"youngs_modulus": 207e9, "restitution": 0.7}


@pytest.mark.parametrize(
    ("contact", "friction"),
    [
        (dc.Hertz(**STEEL), dc.RampFriction(dynamic=0.2)),
        (dc.Liu(length=0.02, onset_width=1e-7, **STEEL), dc.TanhFriction(dynamic=0.2)),
        (
            dc.BaiZhao(length=0.02, damping="bai-zhao", **STEEL),
            dc.StaticDynamicFriction(static=0.3, dynamic=0.2, dynamic_speed=0.1),
        ),
    ],
    ids=["hertz", "liu", "bai-zhao"],
)
def test_gradients_are_finite_at_special_and_random_states(contact, friction):
    mechanism = journal(contact, friction=friction, drag=0.1, friction_torque=0.1)

    def everything(mechanism, state):
        system = System(mechanism)
        outputs = system.outputs(0.0, state).values()
        return system.rate(0.0, state).sum() + sum(output.sum() for output in outputs)

    rng = np.random.default_rng(0)
    states = rng.normal(size=(5000, 7)) * [4e-4, 4e-4, 1, 0.1, 0.1, 10, 0.1]
    states *= rng.random(states.shape) < 0.7  # Exact zeros are where the traps are.
    centred = np.zeros(7)
    touching = [5e-4, 0, 0, 0.1, 0, 0, 0.1]
    pressed_at_rest = [0, 6e-4] + [0] * 5
    states = np.vstack([centred, touching, pressed_at_rest, states])
    gradients = jax.jit(jax.vmap(jax.grad(everything, (0, 1)), (None, 0)))(mechanism, states)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradients))
