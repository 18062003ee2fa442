"""Chains of blackjax's No-U-Turn sampler, each on a thread of its own.

The density is already whitened, so the warm-up tunes only the step size, by dual averaging. Both
methods are from Hoffman and Gelman (2014), arXiv:1111.4246. Each draw is one call from Python,
which lets the time limit and Ctrl-C stop a chain between draws.
"""

import itertools
import math
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from typing import NamedTuple, cast

import blackjax
import jax
import jax.numpy as jnp
import numpy as np
from blackjax.adaptation.step_size import DualAveragingAdaptationState, dual_averaging_adaptation
from blackjax.mcmc.hmc import HMCState
from blackjax.mcmc.nuts import NUTSInfo
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from ..._jax.devices import find_device
from ..assessment import TIGHTEST
from ..monitor import Monitor, OutOfTime
from .density import LogDensity

CHAINS = 4
WARM_UP = 100
"""The draws of each chain that are spent on its step size, and thrown away."""

_ACCEPTANCE = 0.8
"""The mean acceptance probability for which the step size is tuned."""
_DOUBLINGS = 8
"""A trajectory has at most 255 steps. A standard normal needs fewer than 10."""
_START_RADIUS = 2.0
"""Chains start up to this many deviations from the centre, so that R-hat can see them disagree."""
_SOLVER_ERROR = 0.2
"""The solver's error may shift a value by so many deviations, and roughen the log-density as much.

More roughness than that forces short steps, which cost more than a tighter solve.
"""

_begin_tuning, _tune, _tuned = dual_averaging_adaptation(_ACCEPTANCE)


class Draw(NamedTuple):
    """A position, and the sampler's statistics under the names that ArviZ gives them."""

    position: Float[Array, " coordinates"]
    lp: ArrayLike
    energy: ArrayLike
    diverging: ArrayLike
    acceptance_rate: ArrayLike
    step_size: ArrayLike
    n_steps: ArrayLike
    tree_depth: ArrayLike


class _Chain(NamedTuple):
    """All that one chain carries from a draw to the next."""

    key: PRNGKeyArray
    state: HMCState
    tuning: DualAveragingAdaptationState


@jax.jit
def _state_at(density: LogDensity, position: Array) -> HMCState:
    return blackjax.nuts.init(position, density)


@jax.jit
def _advance(density: LogDensity, chain: _Chain, is_warming: bool) -> tuple[_Chain, Draw]:
    """Take one draw. The step size is adapted only while the chain `is_warming`."""
    key, step_key = jax.random.split(chain.key)
    step_size = jnp.where(is_warming, jnp.exp(chain.tuning.log_step_size), _tuned(chain.tuning))
    nuts = blackjax.nuts(density, step_size, jnp.ones(density.size), max_num_doublings=_DOUBLINGS)
    state, info = cast(tuple[HMCState, NUTSInfo], nuts.step(step_key, chain.state))
    tuning = jax.tree.map(
        lambda new, old: jnp.where(is_warming, new, old),
        _tune(chain.tuning, info.acceptance_rate),
        chain.tuning,
    )
    return _Chain(key, state, tuning), Draw(
        position=cast(Array, state.position),
        lp=state.logdensity,
        energy=info.energy,
        diverging=info.is_divergent,
        acceptance_rate=info.acceptance_rate,
        step_size=step_size,
        n_steps=info.num_integration_steps,
        tree_depth=info.num_trajectory_expansions,
    )


def smooth_tolerance(
    density: LogDensity, tolerance: float, rng: np.random.Generator, monitor: Monitor
) -> float:
    """Return the first tolerance at which a tighter solve neither moves nor smooths the density."""
    positions = rng.standard_normal((8, density.size))
    decades = max(math.floor(math.log10(tolerance / TIGHTEST)), 0)
    trials = [tolerance / 10**decade for decade in range(decades + 1)]

    def evaluated(tolerance: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the log-density at each of the positions, and the mean of its gradients."""
        monitor.check()
        states = [_state_at(density._at_tolerance(tolerance), position) for position in positions]
        gradient = np.mean([state.logdensity_grad for state in states], axis=0)
        return np.array([state.logdensity for state in states]), gradient

    log_densities, gradient = evaluated(trials[0])
    for looser, tighter in itertools.pairwise(trials):
        tighter_densities, tighter_gradient = evaluated(tighter)
        with np.errstate(invalid="ignore"):
            # The linear part of the change moves the density, and the rest is its roughness.
            gradient_change = tighter_gradient - gradient
            roughness = np.std(tighter_densities - log_densities - positions @ gradient_change)
            errors = np.r_[roughness, density._shifts(gradient_change)]
        # A failed solve compares as false, and is left for the sampler to report.
        if not np.max(np.abs(errors)) > _SOLVER_ERROR:
            return looser
        log_densities = tighter_densities
        gradient = tighter_gradient
    return trials[-1]


def _start_chain(density: LogDensity, rng: np.random.Generator) -> _Chain:
    """Start a chain at a random position, moved towards the centre if the solve fails there."""
    position = rng.uniform(-_START_RADIUS, _START_RADIUS, density.size)
    for shrinkage in (1.0, 0.3, 0.1, 0.0):
        state = _state_at(density, shrinkage * position)
        if np.isfinite(state.logdensity) and np.isfinite(state.logdensity_grad).all():
            break
    # Arrays of a definite type, so that the second draw does not compile again.
    tuning = jax.tree.map(np.asarray, _begin_tuning(density.size**-0.25))
    return _Chain(jax.random.key(rng.integers(2**32)), state, tuning)


def draw(
    density: LogDensity, count: int, rng: np.random.Generator, monitor: Monitor
) -> list[list[Draw]]:
    """Return `count` draws from each chain after its warm-up, or as many as time allows.

    The chains are cut to the same length.
    """
    chains = [_start_chain(density, rng) for _ in range(CHAINS)]
    drawn = [[] for _ in range(CHAINS)]
    device = find_device(None)
    stop = threading.Event()
    total = CHAINS * (WARM_UP + count)
    _advance(density, chains[0], True)  # Compile once, before the threads start.

    def run(chain: _Chain, draws: list[Draw]) -> None:
        with jax.default_device(device):  # Each thread has a default of its own.
            while len(draws) < WARM_UP + count and not stop.is_set():
                chain, latest = _advance(density, chain, len(draws) < WARM_UP)
                draws.append(jax.device_get(latest))

    with ThreadPoolExecutor(CHAINS) as pool:
        try:
            running = [pool.submit(run, *pair) for pair in zip(chains, drawn, strict=True)]
            with suppress(OutOfTime):
                while wait(running, timeout=0.2).not_done:
                    done = sum(map(len, drawn))
                    monitor.report(f"sampling: {done} of {total} draws", done / total)
                    monitor.check()
        finally:
            stop.set()
    for future in running:
        future.result()
    return [draws[WARM_UP : min(map(len, drawn))] for draws in drawn]
