import jax
import jax.numpy as jnp
import numpy as np
import pytest
from models import block, damped_oscillation

import diffclear as dc

TIMES = np.linspace(0, 1, 11)
SPRING = block(stiffness=50.0, damping=1.0, initial={"position": 0.1})


def test_a_batch_keeps_its_good_runs_and_explains_its_bad_one():
    def run(stiffness):
        return dc.simulate(SPRING.with_values({"joints.rail.stiffness": stiffness}), TIMES)

    runs = jax.jit(jax.vmap(run))(jnp.array([50.0, -1.0, 80.0]))
    assert runs.status.ok.tolist() == [True, False, True]
    assert "1 of 3 runs failed" in runs.status.message
    assert "valid range" in runs.status.message
    assert np.isnan(runs.sensors["x"][1]).all()
    np.testing.assert_allclose(
        runs["bodies.block.position.x"][2], damped_oscillation(TIMES, 80, 1, 0.1), atol=1e-7
    )


def test_new_values_do_not_recompile():
    traces = []

    @jax.jit
    def run(mechanism):
        traces.append(None)
        return dc.simulate(mechanism, TIMES).sensors["x"]

    first = run(SPRING)
    second = run(SPRING.with_values({"bodies.block.mass": 3}))
    assert len(traces) == 1
    assert not np.allclose(first, second)


def test_running_out_of_steps_says_so_and_leaves_the_rest_empty():
    run = dc.simulate(SPRING, TIMES, dc.Solver(max_steps=25))
    assert not run.status.ok
    assert "max_steps" in str(run.status)
    assert np.array_equal(np.isfinite(run.sensors["x"]), run.status.time >= TIMES)
    assert 0 < run.status.time < 1


@pytest.mark.parametrize(
    ("load", "words"),
    [(lambda t: jnp.sqrt(0.5 - t), "not finite at t = 0.5"), (lambda t: (0.5 - t) ** -3, "shrank")],
)
def test_a_load_that_breaks_down_is_reported_with_its_time(load, words):
    run = dc.simulate(block(forces={"push": dc.JointForce(joint="rail", value=load)}), TIMES)
    assert words in run.status.message
    assert run.status.time == pytest.approx(0.5, abs=1e-8)


@pytest.mark.parametrize("times", [TIMES[::-1], TIMES - 1, np.where(TIMES > 0.5, np.nan, TIMES)])
def test_bad_times_fail_without_raising(times):
    assert "times must be" in dc.simulate(SPRING, times).status.message


def test_a_run_can_start_at_any_time_and_repeat_a_sample():
    times = np.sort(np.r_[TIMES[:-1], 0.5])
    run = dc.simulate(SPRING, 100 + times, start=100)
    np.testing.assert_allclose(run.sensors["x"], damped_oscillation(times, 50, 1, 0.1), atol=1e-7)


def test_a_narrow_spike_in_a_table_is_not_stepped_over():
    spike = dc.Table(times=[0.7, 0.7001, 0.7002], values=[0, 2e4, 0])
    run = dc.simulate(block(forces={"push": dc.JointForce(joint="rail", value=spike)}), TIMES)
    assert run["joints.rail.velocity"][-1] == pytest.approx(1.0, rel=1e-8)


def test_a_run_can_end_exactly_on_a_switch():
    push = dc.JointForce(joint="rail", value=dc.Step(amplitude=4.0, start=0.5, duration=0.5))
    run = dc.simulate(block(forces={"push": push}), TIMES)
    np.testing.assert_allclose(run.sensors["x"], np.maximum(TIMES - 0.5, 0) ** 2, atol=1e-12)


def test_an_unknown_output_gets_a_suggestion():
    with pytest.raises(dc.InputError, match=r"Did you mean 'joints\.rail\.velocity'"):
        dc.simulate(SPRING, TIMES)["joints.rail.velocty"]


def test_a_run_holds_only_the_outputs_that_were_asked_for():
    swing = block(stiffness=18.0, initial={"position": 1.0})
    times = np.linspace(0, 1, 11)
    run = dc.simulate(swing, times, outputs=["bodies.block.position.x"])
    assert list(run.outputs) == ["bodies.block.position"]
    for signal in (run["bodies.block.position.x"], run.sensors["x"]):
        np.testing.assert_allclose(signal, np.cos(3 * times), atol=1e-5)
    with pytest.raises(dc.InputError, match="left out of this run"):
        run["joints.rail.velocity"]
    with pytest.raises(dc.InputError, match=r"outputs: .* 'joints\.rail\.velocity'"):
        dc.simulate(swing, times, outputs=["joints.rail.velocty"])


@pytest.mark.parametrize("gradients", ["forward", "reverse"])
def test_a_prescribed_motion_takes_no_steps_and_has_its_derivatives(gradients):
    shaken = block(motion=dc.Sine(amplitude=0.1, frequency=2.0))
    times = np.linspace(0, 1, 11)

    def effort(amplitude):
        trial = shaken.with_values({"joints.rail.motion.amplitude": amplitude})
        run = dc.simulate(trial, times, dc.Solver(gradients=gradients))
        return run["joints.rail.drive_force"], run.status

    slopes, status = jax.jit(jax.jacrev(effort, has_aux=True))(0.1)
    assert (status.message, status.steps) == ("ok", 0)
    exact = -2.0 * (4 * np.pi) ** 2 * np.sin(4 * np.pi * times)
    np.testing.assert_allclose(slopes, exact, atol=1e-9)


@pytest.mark.parametrize("derivative", [jax.jacfwd, jax.jacrev])
def test_a_batch_of_prescribed_motions_keeps_its_good_runs_and_their_derivatives(derivative):
    shaken = block(motion=dc.Sine(amplitude=0.1, frequency=2.0), damping=1.0)

    def total_effort(damping):
        run = dc.simulate(shaken.with_values({"joints.rail.damping": damping}), TIMES)
        total = jnp.sum(run["joints.rail.drive_force"])
        return total, total

    slopes, totals = jax.vmap(derivative(total_effort, has_aux=True))(jnp.array([1.0, -1.0, 3.0]))
    phases = 4 * np.pi * TIMES
    speed = np.sum(0.4 * np.pi * np.cos(phases))
    inertia = np.sum(-0.2 * (4 * np.pi) ** 2 * np.sin(phases))
    np.testing.assert_allclose(totals, inertia + speed * np.array([1.0, np.nan, 3.0]), atol=1e-9)
    np.testing.assert_allclose(slopes, [speed, np.nan, speed], atol=1e-9)
