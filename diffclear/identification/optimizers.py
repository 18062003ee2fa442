"""Any optax optimiser as a source of downhill directions.

The optimiser works in whitened coordinates, in which the Gauss-Newton model of the loss has unit
curvature in every direction. Most optimisers need many updates to find the way: they take small
steps, accumulate gradients, warm up or probe uphill first. Those updates and any line search are
answered from the model, and so cost no solve.
"""

import operator
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool

from .._errors import InputError
from .._fields import Real

_MOST_UPDATES = 20_000
"""How many updates an optimiser may take to find one direction."""

_DOWNHILL = 0.2
"""The cosine to the steepest descent above which a direction is of use."""

_STEEPEST = 0.999
"""The cosine above which it is good enough, and the optimiser is asked no further."""


class _Progress(NamedTuple):
    """Where an optimiser has got to on the quadratic model."""

    inner: optax.OptState
    position: Array
    slow: Array | None
    """The slow parameters of `optax.lookahead`."""
    best: Array
    """The position so far that lay most nearly downhill from the start."""
    updates: Array


class SearchDirections:
    """Asks an optax optimiser which way to go. One that cannot be used raises `InputError`."""

    def __init__(self, optimizer: optax.GradientTransformation) -> None:
        if isinstance(optimizer, type) or not all(
            callable(getattr(optimizer, method, None)) for method in ("init", "update")
        ):
            name = getattr(optimizer, "__name__", None) if callable(optimizer) else None
            shown = f"{name}, which has yet to be called" if name else f"{optimizer!r:.60}"
            problem = f"expected an optax optimiser, such as optax.adam(1e-2), not {shown}."
            raise InputError(problem, "optimizer")
        self._optimizer = optax.with_extra_args_support(optimizer)
        self._first = jax.jit(lambda gradient: self._update(self._start(gradient), gradient))
        self._further = jax.jit(self._until_steepest)

    def downhill(self, gradient: np.ndarray) -> np.ndarray | None:
        """Return the optimiser's direction for a whitened gradient, or None if none is downhill."""
        gradient = gradient / np.linalg.norm(gradient)
        progress = self._first(gradient)
        if not _cosine(progress.best, gradient) > _STEEPEST:
            progress = self._further(progress, gradient)
        best = np.asarray(progress.best)
        return best / np.abs(best).max() if _cosine(best, gradient) > _DOWNHILL else None

    def _start(self, gradient: Array) -> _Progress:
        def is_lookahead(part: object) -> bool:
            return isinstance(part, optax.LookaheadState)

        zeros = jnp.zeros_like(gradient)
        # Only its state shows that an optimiser looks ahead, and so wants its parameters in pairs.
        with suppress(Exception):
            state = self._optimizer.init(optax.LookaheadParams(zeros, zeros))
            if any(map(is_lookahead, jax.tree.leaves(state, is_leaf=is_lookahead))):
                return _Progress(state, zeros, zeros, zeros, jnp.array(0))
        with _blaming_the_optimizer():
            return _Progress(self._optimizer.init(zeros), zeros, None, zeros, jnp.array(0))

    def _until_steepest(self, progress: _Progress, gradient: Array) -> _Progress:
        def should_continue(progress: _Progress) -> Bool[Array, ""]:
            is_done = _cosine(progress.best, gradient) > _STEEPEST
            is_finite = jnp.isfinite(progress.position).all()
            return ~is_done & is_finite & (progress.updates < _MOST_UPDATES)

        with _blaming_the_optimizer():
            update = partial(self._update, gradient=gradient)
            return jax.lax.while_loop(should_continue, update, progress)

    def _update(self, progress: _Progress, gradient: Array) -> _Progress:
        """Make one update on the model, whose `gradient` at the start is a unit vector."""
        inner, position, slow, best, updates = progress

        # A line search hands its function every argument that it does not know.
        def value_fn(position: Array, grad_fn: object = None, obj_fn: object = None) -> Real:
            return jnp.sum((position + gradient) ** 2) / 2

        ask = partial(
            self._optimizer.update,
            gradient + position,
            inner,
            position if slow is None else optax.LookaheadParams(position, slow),
            grad_fn=lambda position, _: gradient + position,
        )
        with _blaming_the_optimizer():
            try:
                update, inner = ask(
                    value=value_fn(position),
                    grad=gradient + position,
                    value_fn=value_fn,
                    obj_fn=value_fn,
                )
            except TypeError as error:
                if "unexpected keyword argument" not in str(error):
                    raise
                update, inner = ask()  # `optax.contrib.sam` refuses what it does not use.
            if isinstance(update, optax.LookaheadParams):
                slow = jax.tree.map(operator.add, slow, update.slow)
                update = update.fast
            position = position + jnp.reshape(jnp.asarray(update), position.shape)
        is_better = _cosine(position, gradient) > _cosine(best, gradient)
        return _Progress(inner, position, slow, jnp.where(is_better, position, best), updates + 1)


@jax.jit
def _cosine(step: Array | np.ndarray, gradient: Array | np.ndarray) -> Array:
    """Return the cosine between `step` and the way down a unit gradient, or 0 for no step."""
    direction = step / jnp.max(jnp.abs(step))
    return jnp.nan_to_num(-(direction @ gradient) / jnp.linalg.norm(direction))


@contextmanager
def _blaming_the_optimizer() -> Iterator[None]:
    """Report any exception from a user's optimiser as an `InputError` that names the cure."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"cannot be used ({type(error).__name__}: {' '.join(str(error).split()):.200}). A fit "
            "gives it one vector of parameters, with the gradient and the value of one loss. "
            "Choose another, such as optax.adam(1e-2).",
            "optimizer",
        ) from error
