"""The linear solvers against NumPy, and the Newton iteration that one of them serves."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from models import loaded

import diffclear as dc
from diffclear.dynamics.linear import eliminated, factorize, solve
from diffclear.dynamics.system import System
from diffclear.mechanism.algebra import is_zero

MATRIX = np.random.default_rng(0).normal(size=(4, 4)) + 4 * np.eye(4)
RIGHT = np.arange(1.0, 5.0)


def reciprocal(index, pivot):
    return 1 / pivot


@pytest.mark.parametrize("symmetric", [False, True])
def test_a_matrix_of_scalars_is_solved_and_its_pivots_give_the_determinant(symmetric):
    matrix = MATRIX @ MATRIX.T if symmetric else MATRIX
    factors = factorize(np.tril(matrix) if symmetric else matrix, reciprocal, symmetric=symmetric)
    np.testing.assert_allclose(list(factors.solve(RIGHT)), np.linalg.solve(matrix, RIGHT), 1e-13)
    assert np.prod(factors.pivots) == pytest.approx(np.linalg.det(matrix), rel=1e-13)


def test_structural_zeros_cost_no_arithmetic():
    def solved(a, b, c):
        rows = [[a, 0.0, 0.0], [0.0, b, 0.0], [0.0, 0.0, c]]
        first, second, third = factorize(rows, reciprocal).solve([a, 0.0, 0.0])
        assert is_zero(second) and is_zero(third)
        return first

    equations = jax.make_jaxpr(solved)(1.0, 2.0, 3.0).eqns
    assert [equation.primitive.name for equation in equations] == ["div", "div", "div", "mul"]


def test_an_array_is_solved_though_its_first_pivot_is_zero():
    matrix = MATRIX - np.diag([MATRIX[0, 0], 0, 0, 0])
    right = RIGHT[:, None]
    np.testing.assert_allclose(jax.jit(solve)(matrix, right), np.linalg.solve(matrix, right), 1e-13)


def test_elimination_skips_a_redundant_unknown():
    matrix = jnp.array([[2.0, 4.0, 1.0], [4.0, 8.0, 2.0], [1.0, 2.0, 3.0]])
    reduced, is_pivot = eliminated(matrix, np.array([True, True, False]))
    assert list(is_pivot) == [True, False, False]
    np.testing.assert_allclose(reduced, [[1, 2, 0.5], [0, 0, 0], [0, 0, 2.5]], rtol=0, atol=1e-15)


def test_friction_that_raises_its_load_has_the_right_second_derivative():
    """A drawer that is pushed beside its rail slows at 2 / (1 - 5 mu) m/s^2."""
    law = dc.TanhFriction(dynamic=0.1)
    rail = dc.Prismatic(child="body", friction=law, bearing_length=0.04, initial={"velocity": 1.5})
    values = {"bodies.body.center_of_mass": (0.0, 0.1), "forces.fx.value": -4}
    drawer = loaded(rail).with_values(values)

    def acceleration(coefficient):
        system = System(drawer.with_values({"joints.j.friction.dynamic": coefficient}))
        return system.rate(0.0, system.pack(system.initial_states.values()))[1]

    derivatives = jax.jit(jax.value_and_grad(jax.grad(acceleration)))(0.1)
    assert derivatives == pytest.approx((-40, -800), rel=1e-9)
