"""Tune the smooth worm's switching times for speed, and replay them on the rigid one."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax

import diffclear as dc

WORM = dc.load(Path(__file__).parents[2] / "configs" / "worm.toml").mechanism
MAGNETS = range(1, 5)


def speed(gait, solver):
    """Of the centre of mass over the third and fourth cycles, in mm/s."""
    period, values = jnp.exp(gait["log_period"]), {}
    for magnet, phase, share in zip(MAGNETS, gait["phases"], gait["shares"], strict=True):
        key = f"forces.magnet{magnet}.switching"
        values |= {
            f"{key}.period": period,
            f"{key}.start": phase * period,
            f"{key}.duration": share * period,
        }
    run = dc.simulate(WORM.with_values(values), period * jnp.array([2.0, 4.0]), solver)
    centre = sum(run.sensors.values()) / len(run.sensors)
    return 1e3 * (centre[1] - centre[0]) / (2 * period)


def within_reason(gait):
    limits = {"log_period": (np.log(0.05), 0.0), "phases": (0.01, 1.5), "shares": (0.05, 0.9)}
    return {name: jnp.clip(value, *limits[name]) for name, value in gait.items()}


start = {"log_period": np.log(1.0), "phases": 0.01 + np.arange(4) / 4, "shares": np.full(4, 0.5)}
optimizer = optax.chain(
    optax.clip_by_global_norm(100.0), optax.adam(optax.cosine_decay_schedule(0.06, 60))
)
speed_and_slope = jax.jit(jax.value_and_grad(lambda gait: speed(gait, dc.Solver(tolerance=1e-8))))
gait, state, best = start, optimizer.init(start), (-np.inf, start)
for step in range(60):
    value, slope = speed_and_slope(gait)
    best = max(best, (float(value), gait), key=lambda pair: pair[0])
    updates, state = optimizer.update(jax.tree.map(jnp.negative, slope), state)
    gait = within_reason(optax.apply_updates(gait, updates))
    if step % 10 == 0:
        print(f"step {step}: {value:.1f} mm/s", flush=True)

rigid = dc.Solver(method="moreau", step=5e-6)
for name, gait in (("start", start), ("tuned", best[1])):
    print(
        f"{name}: period {np.exp(gait['log_period']):.3f} s, phases {np.round(gait['phases'], 2)}, "
        f"shares {np.round(gait['shares'], 2)}; smooth {speed_and_slope(gait)[0]:.1f} mm/s, "
        f"rigid {speed(gait, rigid):.1f} mm/s"
    )
