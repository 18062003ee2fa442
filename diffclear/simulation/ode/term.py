"""The equations as a vector field, which does continuously what `simulate` does between steps."""

import inspect
from collections.abc import Callable, Mapping

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import stop_gradient
from jaxtyping import Array, PyTree

from ... import _keys
from ..._errors import InputError
from ..._fields import Real
from ..._jax.switches import Kind, Source, Switches
from ...dynamics.system import State, System
from ...laws.smooth import root
from ...mechanism.mechanism import Mechanism
from ...mechanism.signals import Pulses, Step
from ..equations import switches_of, traced_once
from .controller import OdeController

_FORGETTING = 4.0
"""An error in an impact speed shrinks as this power of the gap, while the gap closes."""

_LEAST_GAP = 1e-12
"""Within this distance (m) of a touch the impact speed is left alone, as rounding rules there."""

_CURE = "Pass stepsize_controller=ode.controller(rtol), which lands on them."


def continuous_rate(system: System, time: Real, state: State) -> State:
    """Return the system's rate, extended to close loops and latch impact speeds. A jam is NaN."""
    rate = system.rate(time, state)
    if system.gap_count:
        rate = _with_latching(system, time, state, rate)
    if system.loops:
        # The loops are pulled shut about as fast as the joints turn, which adds no stiffness.
        joint_rates, _ = system.unpack(rate)
        speeds = jax.tree.leaves([joint.position for joint in joint_rates.values()])
        gain = stop_gradient(jnp.max(jnp.abs(jnp.array(speeds))))
        closed, _ = system.closed(time, state)
        rate += gain * (closed - state)
    if system.jammable:
        _, auxiliary_rates = system.unpack(rate)
        rate += jnp.where(sum(auxiliary_rates.jams) > 0, jnp.nan, 0.0)
    return rate


def _with_latching(system: System, time: Real, state: State, rate: State) -> State:
    """Add rates that latch each impact speed, without a jump in the state or its rate.

    While a gap closes, the stored speed relaxes towards the one at which it would touch if its
    acceleration stayed as it is, and its friction's deflection relaxes towards zero. The gain grows
    as the gap shrinks, so they arrive by the touch, however short the flight was.
    """
    gap, change = jax.jvp(system.gaps, (time, state), (jnp.ones_like(time), rate))
    distance = jnp.maximum(-gap.overlap, 0.0)
    approach = jnp.maximum(gap.rate, 0.0)
    at_touch = root(approach**2 + 2 * change.rate * distance)
    gains = _FORGETTING * approach * distance / (distance**2 + _LEAST_GAP**2)
    joints, rates = system.unpack(rate)
    stored = system.unpack(state)[1]
    deflections = list(rates.deflections)
    for site, gain in enumerate(gains):
        pairs = zip(deflections[site], stored.deflections[site], strict=True)
        deflections[site] = tuple(growth - gain * deflection for growth, deflection in pairs)
    latching = list(gains * (at_touch - jnp.array(stored.impact_speeds)))
    rates = rates._replace(deflections=deflections, impact_speeds=latching)
    return system.pack(joints.values(), rates)


class VectorField(eqx.Module):
    """The rate as a pytree, which refuses a step-size controller that would get it wrong."""

    rate: Callable[[Array, State], State]
    timing: Array
    """A number that depends on each value by which the time of an impact or a jump may move."""
    has_pulses: bool = eqx.field(static=True)
    """Whether a step could pass over a load without feeling it."""
    state_has_events: bool = eqx.field(static=True)
    """Whether the state decides when a contact closes, or when the user's code may jump."""

    def __call__(self, time: Real, state: State, args: object) -> State:
        rate = self.rate(jnp.asarray(time, dtype=float), state)
        arguments = _arguments_of_diffeqsolve()
        if arguments is None:
            return rate
        inner = arguments["stepsize_controller"]
        is_clipped = isinstance(inner, diffrax.ClipStepSizeController)
        while isinstance(inner, diffrax.ClipStepSizeController):
            inner = inner.controller
        if isinstance(inner, OdeController):
            return rate
        name = type(inner).__name__
        is_adaptive = isinstance(inner, diffrax.AbstractAdaptiveStepSizeController)
        if self.has_pulses and is_adaptive and not is_clipped:
            problem = f"{name} can step over the jumps and pulses of this mechanism's loads."
            raise InputError(f"{problem} {_CURE}", "stepsize_controller")
        varied: list[PyTree] = [self.timing]
        # An implicit solver differentiates by the state for its own ends.
        is_implicit = isinstance(arguments["solver"], diffrax.AbstractImplicitSolver)
        if self.state_has_events:
            varied += [self.rate] if is_implicit else [rate]
        return rate + _zero_with_no_derivative(name, eqx.filter(varied, eqx.is_inexact_array))


def _arguments_of_diffeqsolve() -> Mapping[str, object] | None:
    """Return the arguments of the `diffeqsolve` that is being traced, or None outside one.

    diffrax tells a term nothing of the solve that it is in, so they are read from the stack.
    """
    frame = inspect.currentframe()
    while frame is not None:
        is_diffrax = frame.f_globals.get("__name__", "").startswith("diffrax.")
        if is_diffrax and frame.f_code.co_name == "diffeqsolve":
            return frame.f_locals
        frame = frame.f_back
    return None


def _zero_with_no_derivative(controller: str, values: PyTree[Array]) -> Array:
    """Return zero, and raise `InputError` if JAX comes to differentiate any of the `values`."""

    @jax.custom_jvp
    def zero(values: PyTree[Array]) -> Array:
        return jnp.zeros(())

    @zero.defjvp
    def refuse(primals: tuple[PyTree], tangents: tuple[PyTree]) -> tuple[Array, Array]:
        problem = f"with {controller}, derivatives through impacts and jumps are wrong."
        raise InputError(f"{problem} {_CURE}", "stepsize_controller")

    return zero(values)


def _timing(mechanism: Mechanism, *, state_has_events: bool) -> Array:
    """Return a number that depends on every value that can move an event."""
    values = jax.tree.leaves(mechanism) if state_has_events else []
    for _, signal, _ in _keys.walk(mechanism):
        if isinstance(signal, Step | Pulses) and getattr(signal, "rise_time", None) is None:
            values += [signal.start, signal.duration, getattr(signal, "period", None)]
    return sum((jnp.sum(value) for value in values if value is not None), jnp.zeros(()))


def _can_pulse(switches: Switches) -> bool:
    """Return whether the user's code may make a pulse in time, or a strip that a body crosses."""
    for kind, source in zip(switches.kinds, switches.sources, strict=True):
        if kind is Kind.JUMP and Source.OTHER not in source:
            return True
        if kind is not Kind.WAVE and source is Source.TIME:
            return True
    return False


@eqx.filter_jit
def vector_field(mechanism: Mechanism, hidden: frozenset[int]) -> VectorField:
    """Return the rate as a pytree, whose leaves are the constants of a run.

    Compiling this gives mechanisms of one structure the same trace, so `diffeqsolve` is reused.
    `hidden` only tells one trace from another: see `hidden_tracers`.
    """
    system = System(mechanism)
    example = jnp.zeros(()), jnp.zeros(system.layout.size)
    rate = eqx.filter_closure_convert(traced_once(system, continuous_rate, *example), *example)
    switches = switches_of(system, system.rate)
    has_pulses = system.has_breaks or (switches is not None and _can_pulse(switches))
    has_events = system.gap_count > 0 or (switches is not None and bool(np.any(switches.jumps)))
    return VectorField(
        rate, _timing(mechanism, state_has_events=has_events), has_pulses, has_events
    )
