"""Derivatives of the manipulator's two gyros by three parameters, against the same run."""

import jax
import jax.numpy as jnp

import diffclear

from .common import STUDY, TRUTH, best_of, cores


def gyros(values, solver=None):
    mechanism = STUDY.mechanism.with_values(dict(zip(TRUTH, values, strict=True)))
    return jnp.stack(list(diffclear.simulate(mechanism, STUDY.times, solver).sensors.values()))


def main():
    adjoint = diffclear.Solver(gradients="reverse")
    functions = {
        "run": gyros,
        "jacfwd": jax.jacfwd(gyros),
        "grad": jax.grad(lambda values: jnp.sum(gyros(values) ** 2)),
        'grad, gradients = "reverse"': jax.grad(
            lambda values: jnp.sum(gyros(values, adjoint) ** 2)
        ),
    }
    values = jnp.array(list(TRUTH.values()))
    compiled = [jax.jit(function) for function in functions.values()]
    with cores(1):
        spans = best_of(40, *(lambda function=function: function(values) for function in compiled))
    for name, span in zip(functions, spans, strict=True):
        print(f"  {name}: {span * 1e3:.1f} ms, ratio {span / spans[0]:.1f}")
