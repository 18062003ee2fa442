"""Steps that a diffrax solver takes itself: an implicit one, a wrapped one or a user's own."""

import dataclasses
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple, TypeVar

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, PyTree

from .._errors import InputError
from .._fields import Real
from .._jax.vmapping import closure_converted
from ..dynamics.system import State
from .method import Attempt, Rate, error_order, ode_term

_Module = TypeVar("_Module", bound=eqx.Module)

_LEAST_SIZE = 1e-6
"""A root finder weighs its error against the size of each state, and at least this, in SI units."""


class _DiffraxDenseOutput(eqx.Module):
    """The solver's interpolation within a step, rebuilt from the `info` that the step returned."""

    solver: diffrax.AbstractSolver = eqx.field(static=True)
    t0: Real
    t1: Real
    info: Mapping[str, PyTree[Array]]

    def __call__(self, share: Real) -> State:
        path = self.solver.interpolation_cls(t0=self.t0, t1=self.t1, **self.info)
        return path.evaluate(self.t0 + share * (self.t1 - self.t0))


class DiffraxSteps(NamedTuple):
    """A `Method` that calls the `step` of any adaptive diffrax solver.

    The solver begins afresh in each step. Loops are closed and impact speeds latched between steps,
    so whatever it remembered of the state would be out of date.
    """

    rate: Rate
    solver: diffrax.AbstractSolver
    tolerance: Real
    """The tolerance for a root finder that was given none."""
    is_differentiated: bool
    reversible: bool

    @property
    def order(self) -> Real:
        return error_order(self.solver, self.rate)

    def begin(self, y0: State) -> None:
        return None

    def step(
        self, t0: Real, t1: Real, y0: State, method_state: None, jumped: Array | bool
    ) -> Attempt[None]:
        if not (self.is_differentiated and isinstance(self.solver, diffrax.AbstractImplicitSolver)):
            return self._attempt(t0, t1, y0)
        # The derivative of a root that was not found raises an exception, so try the step first.
        attempt, constants = closure_converted(partial(self._attempt, t0, t1, y0))
        trial = attempt(jax.lax.stop_gradient(constants))
        return jax.lax.cond(jnp.all(jnp.isfinite(trial.error)), attempt, lambda _: trial, constants)

    def _attempt(self, t0: Real, t1: Real, y0: State) -> Attempt[None]:
        solver = self._configured(self.solver, t1 - t0, y0)
        term = ode_term(self.rate)
        solver_state = solver.init(term, t0, t1, y0, None)
        y1, error, info, _, result = solver.step(term, t0, t1, y0, None, solver_state, False)
        if error is None:
            raise InputError(
                f"{type(solver).__name__}.step returns no error estimate. Return one, or wrap "
                "the solver in diffrax.HalfSolver.",
                "solver.method",
            )
        error = jnp.where(diffrax.is_okay(result), error, jnp.inf)
        return Attempt(y1, error, _DiffraxDenseOutput(self.solver, t0, t1, info), None)

    def _configured(
        self, solver: diffrax.AbstractSolver, step: Real, y0: State
    ) -> diffrax.AbstractSolver:
        """Fill in the settings that the solver, and any within it, leaves to its caller."""
        for field in dataclasses.fields(solver):
            value = getattr(solver, field.name)
            if isinstance(value, diffrax.AbstractSolver):
                value = self._configured(value, step, y0)
            elif field.name == "scan_kind":
                # diffrax's default loop over the stages has no forward derivative.
                value = "bounded" if self.reversible else "lax"
            elif field.name == "root_finder":
                atol = self.tolerance * (jnp.abs(y0) + _LEAST_SIZE)
                # An error in a rate matters only by what it moves within the step.
                atol = atol / jnp.maximum(step, 1e-100) if _solves_for_rates(solver) else atol
                value = _with_tolerances(value, self.tolerance, jax.lax.stop_gradient(atol))
            else:
                continue
            solver = _with_field(solver, field.name, value)
        return solver


def _with_field(module: _Module, name: str, value: object) -> _Module:
    return eqx.tree_at(lambda tree: getattr(tree, name), module, value, is_leaf=lambda x: x is None)


def _solves_for_rates(solver: diffrax.AbstractSolver) -> bool:
    """Return whether the root of an implicit stage is a rate, and not a change of state."""
    return getattr(getattr(solver, "tableau", None), "fsal", False)


def _with_tolerances(root_finder: _Module, rtol: Real, atol: Real) -> _Module:
    """Fill in the settings that a root finder leaves to the step-size controller."""
    # The marker is known by its class, because a Dask worker has only a copy of it.
    marker = type(diffrax.Kvaerno3().root_finder.rtol)
    norm = diffrax.VeryChord(rtol=1.0, atol=1.0).norm
    for name, value in {"rtol": rtol, "atol": atol, "norm": norm}.items():
        if isinstance(getattr(root_finder, name), marker):
            root_finder = _with_field(root_finder, name, value)
    return root_finder
