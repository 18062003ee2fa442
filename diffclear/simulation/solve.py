"""One solve of a mechanism's motion, and the status that explains how it ended."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PyTree

from .. import _keys
from .._fields import Real
from .._jax.tangents import is_pushing_forward
from .._jax.vmapping import in_turn
from ..dynamics.assembly import Assembly, assemble
from ..dynamics.conflicts import descriptions, find_conflict
from ..dynamics.system import State, System
from ..mechanism.mechanism import Mechanism
from ..mechanism.signals import with_switches_apart
from .adaptive import AdaptiveSolve, Watcher, shortest_step
from .equations import traced_once
from .loop import Tape
from .precision import require_float64
from .rigid.mechanisms import MoreauStepper
from .rigid.time_stepping import SWITCH_MARGIN, step_length
from .solver import Solver
from .status import Outcome, Status, Termination, overruled

States = Float[Array, "times state"]
Summary = Float[Array, "4"]
"""A status as floats, as the rules for derivatives need it: its time, code, steps and part."""


class Restart(NamedTuple):
    """A state to begin from, and the most steps to spend on it, since it may be a wild guess."""

    state: State | None
    """None stands for the mechanism's initial state."""
    budget: Real


class RawSolution(NamedTuple):
    """A solve's result in the form that the rules for derivatives need, with a float status."""

    states: States
    summary: Summary
    seen: PyTree[Array]
    """What the watcher saw, or None without one."""
    tape: Tape | None


class Solve:
    """A mechanism that is assembled at `start` and checked, ready to be run to the last of `times`.

    One that fails a check takes no real step, and has infinite states. A `reversible` one is for
    `replay`, and any other for `run`.
    """

    def __init__(
        self,
        mechanism: Mechanism,
        start: Real,
        times: Array,
        stop: Real,
        solver: Solver,
        restart: Restart | None = None,
        *,
        reversible: bool = False,
    ) -> None:
        require_float64()
        self._reversible = reversible
        self._mechanism = mechanism
        self._stop = stop
        self._solver = solver
        self._budget = jnp.inf if restart is None else restart.budget
        self._ordered = jnp.all(jnp.diff(times, prepend=start) >= 0) & jnp.isfinite(
            times[-1] - start
        )
        self._start = jnp.where(self._ordered, start, 0.0)
        if reversible or is_pushing_forward():
            mechanism = self._with_switches_apart(times)
        self._system = System(mechanism, rigid=solver.is_rigid)
        state = None if restart is None else restart.state

        # The compiler knows this function by its name, as one that runs only once: see `SET_UP`.
        def set_up(system: System) -> tuple[Array, Assembly, Array]:
            assembly = assemble(system, self._start) if state is None else Assembly.closed(state)
            # Soft contacts may start deep, so there this only explains a failure.
            buried = system.buried_site(self._start, assembly.state)
            # A beam's own values are not among those of its pieces.
            checked = mechanism.unshared() if mechanism.meshes else system.mechanism
            return _keys.is_valid(checked) & _keys.is_valid(solver), assembly, buried

        self._valid, self._assembly, self._buried = in_turn(traced_once(self._system, set_up))
        fits = (self._assembly.open_loop < 0) & ((self._buried < 0) | (not solver.is_rigid))
        self._runnable = self._ordered & self._valid & fits & self._assembly.is_seated
        self._times = jnp.where(self._runnable, times, self._start)

    def _with_switches_apart(self, times: Array) -> Mechanism:
        """Part the jumps of the signals for derivatives, since a step can move with only one."""
        if self._solver.is_rigid:
            resolution = SWITCH_MARGIN * step_length(self._solver, times[-1] - self._start)
        else:
            resolution = shortest_step(self._start, times)
        return with_switches_apart(self._mechanism, jnp.where(self._ordered, 4 * resolution, 0.0))

    def run(self, watcher: Watcher | None = None, *, taped: bool = False) -> RawSolution:
        """Find the states at the times. A `taped` run also records its steps, for `replay`."""
        if self._solver.is_rigid:
            stepper = MoreauStepper(self._system, self._solver)
            stepped = stepper.run(self._assembly.state, self._times, self._start)
            states = jnp.where(self._runnable, stepped.states, jnp.inf)
            return RawSolution(states, self._summary(stepped.termination), None, None)
        if self._system.is_prescribed and watcher is None:
            termination = Termination(jnp.array(Outcome.OK.value), self._times[-1], jnp.array(0))
            states = jnp.where(self._runnable, self._unchanging(), jnp.inf)
            return RawSolution(states, self._summary(termination), None, None)
        # A negative budget allows no step, so every sample stays infinite.
        budget = jnp.where(self._runnable, self._budget, -1)
        last, termination = self._adaptive(taped=taped).run(budget, watcher)
        return RawSolution(last.samples, self._summary(termination), last.seen, last.tape)

    def _summary(self, termination: Termination) -> Summary:
        """Put a failure down to its first cause, and find the part that is to blame."""
        system = self._system
        code = termination.code
        open_loop = self._assembly.open_loop
        stalled = code == Outcome.STEP_TOO_SMALL.value
        locked = code == Outcome.DRIVES_CONFLICT.value
        conflict = find_conflict(system, self._assembly, stalled, locked)
        end = jnp.where(open_loop >= 0, self._start, termination.time)
        is_buried = (self._buried >= 0) & ((code != Outcome.OK.value) | ~self._runnable)
        reasons = [
            (Outcome.BURIED, is_buried),
            (Outcome.UNSEATED, ~self._assembly.is_seated),
            (Outcome.OPEN_LOOP, open_loop >= 0),
            (Outcome.DRIVES_CONFLICT, conflict >= 0),
            (Outcome.INVALID_VALUE, ~self._valid),
            (Outcome.INVALID_TIMES, ~self._ordered),
        ]
        code = overruled(code, reasons)

        # Each index counts within its own list of names, and a status counts within all of them.
        part = jnp.array(0)
        parts = _parts(self._mechanism)
        for names, index in (
            (system.jammable, termination.jammed),
            (system.site_keys, self._buried),
            (system.loops, open_loop),
            (descriptions(self._mechanism), conflict),
        ):
            if names:
                places = [parts.index(name) for name in names]
                part = jnp.where(index >= 0, jnp.array(places)[index], part)
        return jax.lax.stop_gradient(jnp.array([end, code, termination.steps, part], dtype=float))

    def replay(self, tape: Tape | None) -> States:
        """Return zeros that stand for the states of a taped run, and have their gradient."""
        return self._unchanging() if tape is None else self._adaptive().replay(tape)

    def _unchanging(self) -> States:
        """Return the initial state at every time, as a wholly prescribed motion has it."""
        return jnp.tile(self._assembly.state, (len(self._times), 1))

    def _adaptive(self, *, taped: bool = False) -> AdaptiveSolve:
        return AdaptiveSolve(
            self._system,
            self._assembly.state,
            self._times,
            self._start,
            self._stop,
            self._solver,
            reversible=self._reversible,
            taped=taped,
        )


def has_succeeded(summary: Summary) -> Array:
    """Return whether a summary is that of a run which succeeded."""
    return summary[1] == Outcome.OK.value


def status_of(mechanism: Mechanism, summary: Summary) -> Status:
    """Turn a summary into the status that users read."""
    code, steps, part = summary[1:].astype(int)
    return status_from(mechanism, code, summary[0], steps, part)


def status_from(
    mechanism: Mechanism, code: Array, time: Array, steps: Array, part: Array
) -> Status:
    """Return the status whose leaves these are."""
    return Status(code, time, steps, part, _parts(mechanism))


def _parts(mechanism: Mechanism) -> tuple[str, ...]:
    """List all that a status can name: the joints, the interfaces and the loops' conflicts."""
    return (*mechanism.joints, *mechanism.interfaces(), *descriptions(mechanism))
