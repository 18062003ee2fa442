"""Reverse mode against forward mode, over many more steps than one checkpoint covers."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from models import ROOT, block

import diffclear as dc
from diffclear.simulation.loop import STRETCH


def gradient_function(mechanism, keys, times, **settings):
    def loss(values):
        trial = mechanism.with_values(dict(zip(keys, values, strict=True)))
        run = dc.simulate(trial, times, dc.Solver(**settings))
        return sum(jnp.mean(jnp.nan_to_num(x) ** 2) for x in run.sensors.values()), run.status

    return jax.grad(loss, has_aux=True)


@pytest.mark.slow(quick_compilation=True)
def test_a_batch_with_a_switch_a_delay_and_a_failure_has_the_forward_gradients():
    push = dc.Force(body="block", direction="x", value=dc.Step(amplitude=3.0, start=0.1234))
    mechanism = dataclasses.replace(
        block(stiffness=800.0, damping=0.5, initial={"position": 0.01}, forces={"push": push}),
        sensors={"x": dc.Encoder(joint="rail", delay=0.0)},
    )
    keys = ["joints.rail.stiffness", "joints.rail.initial.position"]
    keys += ["forces.push.value.start", "sensors.x.delay"]
    values = jnp.array([[stiffness, 0.01, 0.1234, 0.0101] for stiffness in (2e2, 8e2, 1e6)])
    times = np.linspace(0, 2, 401)
    settings = {"tolerance": 1e-11, "max_steps": 8 * STRETCH}
    functions = (
        gradient_function(mechanism, keys, times, gradients=mode, **settings)
        for mode in ("forward", "reverse")
    )
    (forward, _), (reverse, status) = (
        jax.jit(jax.vmap(function))(values) for function in functions
    )
    assert list(status.ok) == [True, True, False]
    assert status.steps.min() > STRETCH
    np.testing.assert_allclose(reverse[:2], forward[:2], rtol=1e-6)
    assert np.isfinite(reverse).all()


@pytest.mark.parametrize(
    ("name", "duration", "method"),
    [
        pytest.param("slider_crank", 0.02, "tsit5", marks=pytest.mark.slow),
        pytest.param("manipulator", 2.0, "dopri8", marks=pytest.mark.slow),
        pytest.param("worm", 0.3, "rodas4", marks=pytest.mark.study),
        pytest.param("four_bar", 0.01, "tsit5", marks=pytest.mark.study),
    ],
)
def test_rounding_does_not_lead_the_way_back_astray(name, duration, method):
    study = dc.load(ROOT / "configs" / f"{name}.toml", [])
    keys = [key for key in study.parameters if not key.startswith("sensors.")]
    times = np.linspace(0, duration, 201)
    values = jnp.array([study.mechanism.values()[key] for key in keys])
    forward, reverse = (
        jax.jit(
            gradient_function(
                study.mechanism, keys, times, gradients=mode, method=method, tolerance=1e-12
            )
        )
        for mode in ("forward", "reverse")
    )
    for nudge in (1.0, 1.001, 1.002):
        expected, _ = forward(values * nudge)
        found, status = reverse(values * nudge)
        assert status.ok
        assert status.steps > STRETCH
        scale = np.abs(expected * values).max()
        np.testing.assert_allclose(found * values, expected * values, atol=5e-3 * scale)
