"""A training loop of one's own: scan, then preconditioned Adam on a growing horizon."""

from pathlib import Path

import jax
import jax.numpy as jnp
import optax

import diffclear

study = diffclear.load(Path(__file__).parents[2] / "configs" / "manipulator.toml")
objective = diffclear.Objective(study)
horizons = jnp.geomspace(0.04, 1, 8) * objective.duration
STEPS = 30
optimizer = optax.adam(optax.exponential_decay(0.3, STEPS, 0.02), b1=0.5)


@jax.jit
def step(point, state, horizon):
    loss, gradient, curvature = objective.linearize(point, horizon)
    # The curvatures span many orders of magnitude. Whitening makes the loss a round bowl.
    scales, axes = jnp.linalg.eigh(curvature)
    whiten = (axes / jnp.sqrt(scales + 1)) @ axes.T
    update, state = optimizer.update(whiten @ gradient, state)
    return jnp.clip(point + whiten @ update, 0, 1), state, loss


def train(point, horizon):
    state = optimizer.init(point)
    for _ in range(STEPS):
        point, state, loss = step(point, state, horizon)
    return float(loss), point


points, _ = objective.scan(512, horizons[0], seed=0)
points = points[:8]
for horizon in horizons:
    trained = sorted((train(point, horizon) for point in points), key=lambda pair: pair[0])
    points = [point for _, point in trained[: max(1, len(trained) // 4)]]
    print(f"horizon {horizon:5.3f} s   loss {trained[0][0]:.3f}")

for name, value in objective.values(points[0]).items():
    print(f"{name} = {value:.5g}")
