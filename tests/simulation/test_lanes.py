"""A batch in the CPU's vector lanes gives what its runs give one at a time."""

from functools import partial
from unittest.mock import Mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from models import ROOT, block, damped_oscillation, journal

import diffclear as dc
from diffclear._jax.lanes.queue import LANES
from diffclear._jax.xla.trigonometry import sine_and_cosine
from diffclear.simulation import batch, loop

TIMES = np.linspace(0, 0.5, 26)
STIFFNESSES = np.geomspace(50, 5e4, 2 * LANES + 5)
"""More than the lanes hold, and of very unequal cost, so that lanes are refilled."""


def swing(stiffness, times=TIMES, **settings):
    spring = block(stiffness=1.0, damping=0.5, initial={"position": 0.1})
    solver = dc.Solver(tolerance=1e-10, **settings)
    return dc.simulate(spring.with_values({"joints.rail.stiffness": stiffness}), times, solver)


def exact(stiffness, times=TIMES):
    return damped_oscillation(times, stiffness, 0.5, 0.1)


@given(st.floats(-1e5, 1e5) | st.floats(-4, 4))
def test_the_sine_and_cosine_are_good_to_the_last_digits(angle):
    found = sine_and_cosine(jnp.array(angle))
    np.testing.assert_allclose(found, (np.sin(angle), np.cos(angle)), rtol=0, atol=4e-16)


@pytest.mark.parametrize("method", ["tsit5", "rodas4"])
def test_each_run_of_a_batch_has_its_closed_form(method):
    lowered = jax.jit(jax.vmap(partial(swing, method=method))).lower(STIFFNESSES)
    assert f"x{LANES}xf64>" in lowered.as_text(), "the batch was not put into lanes"
    runs = lowered.compile()(STIFFNESSES)
    assert np.all(runs.status.ok)
    np.testing.assert_allclose(runs.sensors["x"], [*map(exact, STIFFNESSES)], rtol=0, atol=2e-9)


def test_nested_batches_may_each_have_times_of_their_own():
    times = np.outer([0.3, 0.6, 1.0], TIMES)
    grid = jax.vmap(jax.vmap(swing, (0, None)), (None, 0))(STIFFNESSES[::4], times)
    expected = [[exact(stiffness, row) for stiffness in STIFFNESSES[::4]] for row in times]
    np.testing.assert_allclose(grid.sensors["x"], expected, rtol=0, atol=2e-9)


def test_runs_that_fail_say_so_and_leave_the_others_alone():
    stiffnesses = STIFFNESSES.copy()
    stiffnesses[[0, 7, 30]] = -1.0, np.nan, 1e12
    run = partial(swing, max_steps=5000)
    runs = jax.vmap(run)(stiffnesses)
    singly = jax.lax.map(run, stiffnesses)
    np.testing.assert_array_equal(np.flatnonzero(~runs.status.ok), [0, 7, 30])
    np.testing.assert_array_equal(runs.status.code, singly.status.code)
    np.testing.assert_allclose(runs.sensors["x"], singly.sensors["x"], atol=1e-9)


def test_a_batch_of_gradients_has_the_closed_form():
    stiffnesses = STIFFNESSES[: LANES + 1]
    nudge = 1e-4
    gradients = jax.vmap(jax.grad(lambda stiffness: swing(stiffness).sensors["x"][-1]))
    lowered = jax.jit(gradients).lower(stiffnesses)
    assert "x1x8xf64>" in lowered.as_text(), "the tangents were not put into lanes"
    slopes = lowered.compile()(stiffnesses)
    expected = (exact(stiffnesses + nudge, 0.5) - exact(stiffnesses - nudge, 0.5)) / (2 * nudge)
    np.testing.assert_allclose(slopes, expected, rtol=1e-6, atol=1e-11)


@pytest.mark.slow(quick_compilation=True)
def test_a_sweep_in_lanes_sees_the_same_impacts_as_single_runs(monkeypatch):
    sizes = np.linspace(2e-4, 6e-4, 2 * LANES + 5)
    pin = journal(dc.Hertz(stiffness=1e9, restitution=0.8), velocity=(0.1, 0.02))
    sweep = partial(
        dc.sweep, pin, {"joints.pin.clearance": sizes}, TIMES / 10, summaries=["peaks", "contacts"]
    )
    singly = sweep(progress=False)
    monkeypatch.setattr(batch, "_RUNS_THAT_PAY", 1)
    monkeypatch.setattr("diffclear.sweeps.runner.core_count", lambda: 2)
    monkeypatch.setattr(loop, "advance_together", spy := Mock(wraps=loop.advance_together))
    together = sweep(progress=False)
    assert spy.called, "the sweep was not put into lanes"
    assert together["ok"].all()
    for name in set(singly.data_vars) - {"status", "steps"}:
        np.testing.assert_allclose(
            together[name], singly[name], rtol=1e-5, atol=1e-12, equal_nan=False
        )


@given(st.integers(1, 20_000), st.integers(1, 64))
def test_batches_fill_the_lanes_and_waste_less_than_a_run_each(runs, threads):
    size = batch.lane_batch_size(runs, threads)
    batches = batch.in_batches(np.zeros((runs, 1)), size)
    assert size == 1 or size >= LANES
    assert np.isfinite(batches).sum() == runs
    assert np.isnan(batches).sum() < max(size, len(batches))


@pytest.mark.slow
def test_a_six_axis_arm_that_follows_measured_motion_runs_in_lanes():
    arm = dc.load(ROOT / "configs" / "six_axis.toml").mechanism
    wrist = dc.Revolute(parent=arm.joints["j6"].child, child="tool", axis="x", stiffness=1.0)
    tool = dc.Body(mass=1.0, inertia=0.01, center_of_mass=(0, 0, 0.1))
    arm = dc.Mechanism(
        bodies={**arm.bodies, "tool": tool},
        joints={**arm.joints, "wrist": wrist},
        gravity=arm.gravity,
    )

    def sway(stiffness):
        trial = arm.with_values({"joints.wrist.stiffness": stiffness})
        return dc.simulate(trial, TIMES, outputs=["joints.wrist.angle"])["joints.wrist.angle"]

    stiffnesses = np.linspace(5, 50, LANES + 3)
    singly = jax.lax.map(sway, stiffnesses)
    assert np.ptp(singly, axis=1).min() > 1e-3
    np.testing.assert_allclose(jax.vmap(sway)(stiffnesses), singly, atol=1e-7)
