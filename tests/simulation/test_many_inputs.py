"""With many inputs, `grad` takes the reverse pass, and every other transformation still works."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from models import block

import diffclear as dc
from diffclear._jax.transposing import linear_map
from diffclear.simulation import integrate

KNOTS = np.linspace(0, 1, 41)
MASS = 2.0
VALUES = np.cos(7 * KNOTS)


def travel(values, **settings):
    """How far a free block goes in a second, under a force that runs through these values."""
    push = dc.Force(body="block", direction="x", value=dc.Table(times=KNOTS, values=values))
    run = dc.simulate(block(forces={"push": push}), [1.0], dc.Solver(**settings), outputs=())
    return run.sensors["x"][0]


def influences():
    """The integral of each value's triangle of force, times the time that is left."""
    step = KNOTS[1]
    inner = step * (1 - KNOTS[1:-1])
    return np.array([step / 2 * (1 - step / 3), *inner, step**2 / 6]) / MASS


def test_grad_by_many_inputs_forms_no_jacobian(monkeypatch):
    monkeypatch.delattr(integrate, "_pushed_forward")
    batch = np.stack([VALUES, 2 * VALUES])
    found = jax.jit(jax.grad(lambda batch: jnp.sum(jax.vmap(travel)(batch) ** 2)))(batch)
    np.testing.assert_allclose(found, 2 * np.outer(batch @ influences(), influences()), rtol=1e-7)


def test_jacfwd_by_many_inputs_takes_no_reverse_pass(monkeypatch):
    monkeypatch.delattr(integrate, "_record")
    np.testing.assert_allclose(jax.jit(jax.jacfwd(travel))(VALUES), influences(), rtol=1e-7)


def test_reverse_gradients_form_no_jacobian_however_few_the_inputs(monkeypatch):
    def by_mass(mass):
        push = dc.Force(body="block", direction="x", value=1.0)
        mechanism = block(forces={"push": push}).with_values({"bodies.block.mass": mass})
        solver = dc.Solver(gradients="reverse")
        return dc.simulate(mechanism, [1.0, 2.0], solver, outputs=()).sensors["x"]

    with monkeypatch.context() as patch:
        patch.delattr(integrate, "_pushed_forward")
        backwards = jax.jit(jax.jacrev(by_mass))(MASS)
    exact = -np.array([1.0, 4.0]) / (2 * MASS**2)
    np.testing.assert_allclose(backwards, exact, rtol=1e-7)
    np.testing.assert_allclose(jax.jit(jax.jacfwd(by_mass))(MASS), exact, rtol=1e-7)


@pytest.mark.slow
def test_a_hessian_passes_through_the_checkpoints_of_the_reverse_pass():
    def last(values):
        keys = "joints.rail.stiffness", "joints.rail.initial.position"
        mechanism = block(stiffness=1.0).with_values(dict(zip(keys, values, strict=True)))
        solver = dc.Solver(max_tangents=1, max_step=1e-3)
        return dc.simulate(mechanism, [1.0], solver, outputs=()).sensors["x"][0]

    values = jnp.array([50.0, 0.01])
    expected = jax.hessian(lambda values: values[1] * jnp.cos(jnp.sqrt(values[0] / MASS)))(values)
    np.testing.assert_allclose(jax.jit(jax.hessian(last))(values), expected, rtol=1e-6, atol=1e-12)


def test_a_linear_map_takes_the_cheaper_way_under_each_transformation():
    used = []

    def forward(matrix, vector):
        used.append("forward")
        return matrix @ vector

    def backward(matrix, cotangent):
        used.append("backward")
        return cotangent @ matrix

    def apply(matrix, vector):
        return linear_map(forward, backward, matrix, vector, shape=(4,), budget=2)

    def transposed(cotangent, matrix):
        return jax.linear_transpose(lambda vector: apply(matrix, vector), vector)(cotangent)[0]

    matrix = jnp.arange(12.0).reshape(4, 3)
    vector = jnp.ones(3)
    units = jnp.eye(4)
    for function, expected, way in (
        (lambda: jax.jacfwd(apply, 1)(matrix, vector), matrix, "forward"),
        (lambda: transposed(units[0], matrix), matrix[0], "backward"),
        (lambda: jax.vmap(transposed, (0, None))(units[:2], matrix), matrix[:2], "backward"),
        (lambda: jax.vmap(transposed, (0, None))(units, matrix), matrix, "forward"),
        (lambda: jax.vmap(transposed)(units, jnp.stack([matrix] * 4)), matrix, "backward"),
        (
            lambda: jax.jvp(apply, (matrix, vector), (matrix, vector))[1],
            2 * matrix.sum(1),
            "forward",
        ),
    ):
        used.clear()
        np.testing.assert_allclose(jax.jit(function)(), expected)
        assert set(used) == {way}
