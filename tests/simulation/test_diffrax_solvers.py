"""diffrax's solvers, and a user's own, inside `simulate`."""

import pickle
import runpy
from typing import ClassVar

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from models import ROOT, block, damped_oscillation, journal

import diffclear as dc

EXPERIMENT = runpy.run_path(str(ROOT / "experiments" / "examples" / "diffrax_solvers.py"))
SPRING = block(stiffness=800.0, damping=0.5, initial={"position": 0.01})
TIMES = np.linspace(0, 0.3, 31)
slow = pytest.mark.slow


class Trapezoid(diffrax.AbstractAdaptiveSolver):
    """A solver of one's own, with no tableau."""

    term_structure: ClassVar = diffrax.AbstractTerm
    interpolation_cls: ClassVar = diffrax.LocalLinearInterpolation

    def order(self, terms):
        return 2

    def init(self, terms, t0, t1, y0, args):
        return None

    def func(self, terms, t0, y0, args):
        return terms.vf(t0, y0, args)

    def step(self, terms, t0, t1, y0, args, solver_state, made_jump):
        first = terms.vf_prod(t0, y0, args, t1 - t0)
        second = terms.vf_prod(t1, y0 + first, args, t1 - t0)
        y1 = y0 + (first + second) / 2
        return y1, (second - first) / 2, {"y0": y0, "y1": y1}, None, diffrax.RESULTS.successful


def name(value):
    return type(value).__name__ if isinstance(value, diffrax.AbstractSolver) else None


@pytest.mark.parametrize("case", ["bouncing ball", pytest.param("loose pendulum", marks=slow)])
@pytest.mark.slow(quick_compilation=True)
def test_three_solvers_and_diffeqsolve_agree_with_the_default(case):
    found = EXPERIMENT["differences"](*EXPERIMENT["CASES"][case])
    assert max(difference for difference, _ in found.values()) < 1e-4
    assert len({int(steps) for _, steps in found.values()}) == 5


@pytest.mark.parametrize(
    "method",
    [
        diffrax.Heun(),
        Trapezoid(),
        pytest.param(diffrax.HalfSolver(diffrax.Midpoint()), marks=slow),
        pytest.param(diffrax.ReversibleHeun(), marks=slow),
    ],
    ids=name,
)
def test_a_bounce_has_its_restitution(method):
    mechanism = journal(dc.Hertz(stiffness=1e9, restitution=0.5))
    key = "joints.pin.eccentricity_rate"
    run = dc.simulate(mechanism, [0.01], dc.Solver(method=method), outputs=[key])
    assert run[key][0, 0] == pytest.approx(-0.05, rel=1e-4)


@pytest.mark.parametrize(
    ("method", "gradients"),
    [
        (Trapezoid(), "forward"),
        pytest.param(diffrax.HalfSolver(diffrax.Bosh3()), "reverse", marks=slow),
        pytest.param(diffrax.Kvaerno3(), "forward", marks=slow),
    ],
    ids=name,
)
def test_a_batch_of_derivatives_has_the_closed_form(method, gradients):
    def last(stiffness):
        mechanism = SPRING.with_values({"joints.rail.stiffness": stiffness})
        solver = dc.Solver(method=method, gradients=gradients)
        return dc.simulate(mechanism, TIMES, solver, outputs=()).sensors["x"][-1]

    stiffnesses = np.array([200.0, 800.0])
    above, below = (damped_oscillation(0.3, stiffnesses + d, 0.5, 0.01) for d in (1e-3, -1e-3))
    found = jax.jit(jax.vmap(jax.grad(last)))(stiffnesses)
    np.testing.assert_allclose(found, (above - below) / 2e-3, rtol=1e-3)


@slow
def test_an_implicit_step_that_fails_under_differentiation_ends_in_a_status():
    def last(level):
        push = dc.Force(body="block", direction="x", value=lambda time: jnp.sqrt(0.1 - time))
        mechanism = block(stiffness=level, forces={"push": push})
        solver = pickle.loads(
            pickle.dumps(dc.Solver(method=diffrax.ImplicitEuler()))
        )  # As in Dask.
        run = dc.simulate(mechanism, [0.2], solver, outputs=())
        return run.sensors["x"][0], run.status

    status = jax.jacfwd(last, has_aux=True)(800.0)[1]
    assert not status.ok
    assert status.time == pytest.approx(0.1)


def test_a_filter_is_followed_by_a_method_of_low_order():
    moving = block(initial={"velocity": 1.0})
    sensor = dc.Sensor(measures="joints.rail.position", lowpass=50.0)
    mechanism = dc.Mechanism(bodies=moving.bodies, joints=moving.joints, sensors={"x": sensor})
    times = np.linspace(0, 0.03, 31)
    run = dc.simulate(mechanism, times, dc.Solver(method=diffrax.Heun()), outputs=())
    decay = 2 * np.pi * 50 / np.sqrt(2)
    lag = (1 - np.exp(-decay * times) * np.cos(decay * times)) / decay  # Butterworth's, on a ramp.
    np.testing.assert_allclose(run.sensors["x"], times - lag, atol=0.01 / decay)


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (diffrax.Bosh3, r"not its class. Write Bosh3\(\)"),
        (diffrax.Euler(), r"no error estimate.*HalfSolver\(Euler\(\)\)"),
        (diffrax.KenCarp3(), "KenCarp3 needs several terms.*Kvaerno5"),
        (diffrax.HalfSolver(diffrax.SemiImplicitEuler()), "needs several terms"),
        (diffrax.SPaRK(), "needs several terms"),
        ("diffrax.Bosh3()", "in Python a diffrax solver"),
        ("tsit", "Did you mean 'tsit5'"),
        (None, "expected one of 'auto'.*or in Python a diffrax solver"),
    ],
)
def test_a_method_that_cannot_work_is_refused_with_the_cure(method, message):
    with pytest.raises(dc.InputError, match=f"^method: .*{message}"):
        dc.Solver(method=method)
