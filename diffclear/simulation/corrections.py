"""After each step, loops are closed, impact speeds latched and spent deflections forgotten."""

from typing import Any

import diffrax
import equinox as eqx
import jax.numpy as jnp

from .._fields import Real
from ..dynamics.system import State
from ..laws.smooth import root
from .equations import Equations


class CorrectedSolver(diffrax.AbstractAdaptiveSolver, diffrax.AbstractWrappedSolver):
    """A step that opens a loop by more than `most_open` is refused."""

    solver: diffrax.AbstractSolver
    equations: Equations = eqx.field(static=True)
    most_open: Real

    @property
    def term_structure(self) -> Any:
        return self.solver.term_structure

    @property
    def interpolation_cls(self) -> Any:
        return self.solver.interpolation_cls

    @property
    def scan_kind(self) -> Any:
        return getattr(self.solver, "scan_kind", None)

    def order(self, terms: Any) -> int | None:
        return self.solver.order(terms)

    def error_order(self, terms: Any) -> Any:
        return self.solver.error_order(terms)

    def init(self, terms: Any, t0: Any, t1: Any, y0: State, args: Any) -> Any:
        return self.solver.init(terms, t0, t1, y0, args)

    def func(self, terms: Any, t0: Any, y0: State, args: Any) -> State:
        return self.solver.func(terms, t0, y0, args)

    def step(
        self, terms: Any, t0: Any, t1: Any, y0: State, args: Any, solver_state: Any, made_jump: Any
    ) -> Any:
        y1, error, *rest = self.solver.step(terms, t0, t1, y0, args, solver_state, made_jump)
        if self.equations.system.loops:
            y1, opening = self.equations.closed(t1, y1)
            error = jnp.where(opening > self.most_open, 1e100, 0.0) + error  # type: ignore
        return (self._latched(t0, t1, y0, y1), error, *rest)

    def _latched(self, t0: Real, t1: Real, y0: State, y1: State) -> State:
        """In free flight, each impact speed becomes that at which the contact will next touch."""
        equations, first = self.equations, len(y1) - self.equations.system.gap_count
        duration = jnp.where(t1 > t0, t1 - t0, 1.0)
        speeds = []
        for before, after, held in zip(
            equations.gaps(t0, y0), equations.gaps(t1, y1), y1[first:], strict=True
        ):
            bend = (after.rate - before.rate) / duration
            at_touch = root(after.rate**2 - 2 * bend * after.overlap)
            # A step aimed at the touch may end just past it, and still counts as flight.
            in_flight = after.overlap < 0.1 * jnp.maximum(-before.overlap, 0.0)
            speeds.append(jnp.where(in_flight, at_touch, held))
        if equations.system.has_deflections:
            speeds = [*equations.kept_deflections(t1, y1), *equations.system.blank.jams, *speeds]
        tail = jnp.array(speeds)
        return jnp.concatenate([y1[: len(y1) - len(tail)], tail])
