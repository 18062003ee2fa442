"""Moreau's scheme on equations of one's own."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import diffclear as dc

SOLVER = dc.Solver(step=1e-5)


@pytest.mark.slow
def test_the_woodpecker_pecks_and_drops_as_in_siconos():
    lever, twist = np.array([1, 0.010, 0.015]), np.array([0, 1, -1])

    def gaps(time, q):
        return [
            0.010 + 0.015 - 0.0201 - 0.0025 - 0.020 * q[2],
            6e-4 + 0.0058 * q[1],
            6e-4 - 0.0058 * q[1],
        ]

    slips = np.array([[1, 0.010, 0.015 - 0.0201], [1, 0.0031, 0], [1, 0.0031, 0]])
    run = dc.moreau(
        np.diag([3e-4, 5e-9, 7e-7]) + 4.5e-3 * np.outer(lever, lever),
        lambda time, q, u: -9.81 * (4.5e-3 * lever + [3e-4, 0, 0]) + 0.0056 * (q[2] - q[1]) * twist,
        gaps,
        [0, -0.1036, -0.2788],
        [-0.3411, 0, -7.4583],
        np.linspace(0, 0.3, 15001),
        SOLVER,
        restitution=[0.5, 0, 0],
        friction=[
            dc.Coulomb(slip=lambda time, q, u, row=row: u @ row, coefficient=0.3, gap=gap)
            for gap, row in enumerate(slips)
        ],
    )
    assert run.status.ok, run.status.message
    first, second = np.flatnonzero(np.diff(1 * (run.normal_force[:, 0] > 0)) > 0)
    assert run.times[second] - run.times[first] == pytest.approx(0.14606, rel=0.02)
    assert run.position[first, 0] - run.position[second, 0] == pytest.approx(19.48e-3, rel=0.02)


def dropped(height, restitution, times):
    fall = (lambda time, q, u: [-19.62]), (lambda time, q: q)
    return dc.moreau([[2.0]], *fall, [height], [0.0], times, SOLVER, restitution=restitution)


def test_a_batch_of_balls_bounce_and_then_lie_exactly_still():
    ratios, times = np.array([0.0, 0.3, 0.6]), np.linspace(0, 1, 2001)
    runs = jax.jit(jax.vmap(lambda ratio: dropped(0.1, ratio, times)))(ratios)
    assert runs.status.ok.all()
    np.testing.assert_allclose(runs.position[:, 290:, 0].max(axis=1), 0.1 * ratios**2, atol=3e-5)
    assert not runs.velocity[:, -100:].any()
    # Every impact is in the mean forces, so together they have carried the weight all along.
    np.testing.assert_allclose(runs.normal_force[:, 1:].mean(axis=1), 19.62, 1e-6)


def rigid_height(start, time):
    """The height of a dropped ball in its flight after the second impact."""
    landing, restitution = jnp.sqrt(2 * start[0] / 9.81), start[1]
    flight = time - landing * (1 + 2 * restitution)
    return 9.81 * flight * (restitution**2 * landing - flight / 2)


def test_gradients_follow_each_impact_until_the_ball_is_at_rest():
    def height(start):
        return dropped(*start, [0.1, 0.2, 0.32, 0.5]).position[:, 0]

    start = np.array([0.1, 0.5])
    falling, once, twice, resting = jax.jacfwd(height)(start)
    landing = np.sqrt(0.2 / 9.81)
    np.testing.assert_allclose(falling, [1, 0])
    exact = 1.5 * (0.2 - landing) / landing - 0.5, 9.81 * landing * (0.2 - landing)
    np.testing.assert_allclose(once, exact, atol=1e-3)
    np.testing.assert_allclose(twice, jax.grad(rigid_height)(start, 0.32), atol=1e-3)
    np.testing.assert_allclose(resting, 0, atol=1e-3)


def test_impacts_that_coincide_have_a_derivative_only_if_they_move_together():
    def heights(starts):
        gaps, weight = (lambda time, q: q), (lambda time, q, u: jnp.full(2, -9.81))
        run = dc.moreau(np.eye(2), weight, gaps, starts, [0, 0], [0.2], SOLVER, restitution=0.5)
        return run.position[0]

    along = jax.jit(lambda change: jax.jvp(heights, (jnp.full(2, 0.1),), (change,))[1])
    np.testing.assert_allclose(along(jnp.ones(2)), 0.101, atol=1e-3)
    with pytest.raises(Exception, match=r"cannot differentiate this run\. Two impacts"):
        along(jnp.array([1.0, 0.0])).block_until_ready()


def test_a_pulse_that_is_shorter_than_a_step_is_found_with_its_derivative():
    def travel(start):
        def kick(time, q, u):
            return 1e6 * ((time > start) & (time < start + 1e-6))[None]

        return dc.moreau([[1.0]], kick, None, [0], [0], [1.0], dc.Solver(step=1e-3)).position[0, 0]

    np.testing.assert_allclose(jax.jvp(travel, (0.30003,), (1.0,)), [0.69997, -1.0], rtol=1e-4)


def test_gradients_are_right_through_sticking_and_switches():
    def travel(values):
        coefficient, switch = values
        rub = dc.Coulomb(
            slip=lambda time, q, u: u[0], coefficient=coefficient, backward=9.0, load=10.0
        )

        def push(time, q, u):
            return jnp.where(time < switch, 6.0, 0.0)[None]

        run = dc.moreau(
            [[1.0]], push, None, [0], [0], [0.5], SOLVER, friction=[rub], switch_times=[switch]
        )
        return run.position[0, 0]

    def exact(values):
        drag, switch = 10 * values[0], values[1]
        return (6 - drag) * switch**2 / 2 * 6 / drag

    values = np.array([0.25, 0.1234567])
    np.testing.assert_allclose(jax.jacfwd(travel)(values), jax.grad(exact)(values), 1e-3)


def cradle(solver):
    """A ball strikes two that touch."""
    return dc.moreau(
        np.eye(3),
        lambda time, q, u: np.zeros(3),
        lambda time, q: jnp.diff(q),
        [-1e-3, 0, 0],
        [1, 0, 0],
        [0.0, 2e-3],
        solver,
        restitution=1.0,
    )


def test_simultaneous_contacts_follow_the_generalised_newton_law():
    np.testing.assert_allclose(cradle(SOLVER).velocity[-1], [-1 / 3, 2 / 3, 2 / 3], 1e-6)


def test_forces_that_do_not_converge_are_reported():
    run = cradle(dc.Solver(step=1e-5, max_iterations=2))
    assert "did not converge at t = 0.001" in run.status.message
    assert np.isfinite(run.position[0]).all() and np.isnan(run.position[1]).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"mass_matrix": np.eye(2)}, r"mass_matrix: expected an array of shape \(1, 1\)"),
        ({"restitution": [0.5, 0.5]}, "restitution: expected an array"),
        ({"restitution": 1.5}, "restitution: must be from 0 to 1"),
        ({"friction": [dc.Coulomb(slip=max, coefficient=0.1, gap=1)]}, r"friction\[0\].gap"),
    ],
)
def test_bad_equations_are_named(change, message):
    given = {"mass_matrix": [[1.0]], "forces": lambda t, q, u: q, "gaps": lambda t, q: q}
    with pytest.raises(dc.InputError, match=message):
        dc.moreau(**given | change, position=[1], velocity=[0], times=[1])
