"""The fast path against the plain one, in which JAX and XLA are left to themselves."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from models import ROOT

import diffclear as dc
from diffclear.mechanism.algebra import stacked, unstacked


def both_ways(make, *arguments):
    """The results of a function that `make` returns, on the fast path and then on the plain one."""
    jax.config.update("jax_disable_most_optimizations", False)
    fast = jax.jit(make()).lower(*arguments).compile()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DIFFCLEAR_PLAIN", "1")
        jax.clear_caches()
        plain = jax.jit(make()).lower(*arguments).compile()
        jax.clear_caches()
    assert fast.as_text().startswith("HloModule diffclear_")
    assert plain.as_text().startswith("HloModule jit_")
    return fast(*arguments), plain(*arguments)


def reading(config, key, duration):
    mechanism = dc.load(ROOT / "configs" / f"{config}.toml", []).mechanism
    times = np.linspace(0, duration, 40)

    def read(factor):
        trial = mechanism.with_values({key: factor * mechanism.values()[key]})
        run = dc.simulate(trial, times, dc.Solver(tolerance=1e-10), outputs=())
        return jnp.stack(list(run.sensors.values()))

    return read


def batch_of_gradients(read):
    return jax.vmap(jax.value_and_grad(lambda factor: jnp.mean(read(factor) ** 2)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "transformed"),
    [
        (("manipulator", "joints.elbow.clearance", 0.1), batch_of_gradients),
        (("slider_crank", "joints.wrist_pin.clearance", 0.001), jax.vmap),
    ],
    ids=["gradients of an arm", "runs of a loop"],
)
def test_a_batch_is_the_same_on_the_plain_path(case, transformed):
    results = both_ways(lambda: transformed(reading(*case)), np.linspace(0.8, 1.2, 19))
    for fast, plain in zip(*map(jax.tree.leaves, results), strict=True):
        assert np.ptp(plain, axis=0).max() > 1e-4 * np.abs(plain).max()
        np.testing.assert_allclose(fast, plain, atol=1e-5 * np.abs(plain).max(), equal_nan=False)


OPERATIONS = (
    lambda a, b: a * b / (1 + a * a),
    lambda a, b: jnp.where(a > b, b, 0.5 * a),
    lambda a, b: jnp.sin(a) - jnp.cos(b),
    lambda a, b: jnp.tanh(a + b),
    lambda a, b: a + 0.1 * jnp.ravel(b)[0],
    lambda a, b: 0.9 * jnp.roll(a, 1) if a.ndim else 0.9 * b,
    lambda a, b: b,
)
STEPS = st.tuples(st.sampled_from(OPERATIONS), *[st.integers(0, 5)] * 3)


@settings(max_examples=12)
@given(st.lists(STEPS, min_size=8, max_size=25), st.sampled_from([(), (1,), (8,), (3, 8)]))
def test_any_loop_that_overwrites_its_values_is_compiled_rightly(steps, shape):
    def turn(_, values):
        values = list(values)
        for operation, target, first, second in steps:
            values[target] = operation(values[first], values[second])
        return values

    def looped(start):
        return jax.lax.fori_loop(
            0, 3, turn, [start * scale for scale in unstacked(stacked(SCALES))]
        )

    start = np.random.default_rng(0).normal(size=shape)
    compiled = jax.jit(looped).lower(start).compile()
    assert compiled.as_text().startswith("HloModule diffclear_")
    with jax.disable_jit():
        expected = looped(start)
    np.testing.assert_allclose(compiled(start), expected, atol=1e-12)


SCALES = [0.3, -0.7, 1.1, 1.9, -2.3, 0.05]


def test_the_rest_of_a_users_program_survives_beside_a_mechanism():
    table = np.random.default_rng(0).normal(size=(60, 60))
    table[0, :4] = np.inf, -0.0, 1e-300, np.nan
    heard = []

    def mixed(state, key):
        first, second = unstacked(state)
        jax.debug.callback(heard.append, first)
        solved = jnp.linalg.solve(table[1:, 1:].T + first * jnp.eye(59), table[1:, 0])
        noise = jax.random.normal(key, (5,), jnp.float32)
        return state * 2, jnp.sort(solved), table * second, jnp.fft.fft(solved), noise

    arguments = np.array([3.0, 1.0]), jax.random.key(1)
    with jax.disable_jit():
        expected = mixed(*arguments)
    found = jax.jit(mixed, donate_argnums=0)(jnp.asarray(arguments[0]), arguments[1])
    jax.effects_barrier()
    assert heard == [3.0, 3.0]
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-6)


@pytest.mark.slow
def test_a_spatial_loops_jacobian_compiles_and_agrees_with_differences():
    """XLA leaves its fusions half in each of two shapes, which `squeezing` has to mend."""
    drawing = ROOT / "experiments" / "rigs" / "drawings" / "rssr.toml"
    study = dc.load(drawing, [])
    key = next(key for key in study.parameters if key.endswith("clearance"))
    times = np.linspace(0, 0.01, 20)

    def signals(values):
        trial = study.mechanism.with_values(dict(zip(study.parameters, values, strict=True)))
        run = dc.simulate(trial, times, dc.Solver(tolerance=1e-10), outputs=())
        return next(iter(run.sensors.values()))

    drawn = np.array([study.mechanism.values()[name] for name in study.parameters])
    step = 1e-3 * drawn * np.equal(list(study.parameters), key)
    differences = (signals(drawn + step) - signals(drawn - step)) / 2
    change = jax.jit(jax.jacfwd(signals))(drawn) @ step
    assert np.abs(differences).max() > 0
    np.testing.assert_allclose(change, differences, atol=0.02 * np.abs(differences).max())
