"""Parts that have states of their own, and the view of the mechanism that drives those states."""

from collections import OrderedDict
from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypeAlias

import jax
import numpy as np
from jaxtyping import Array, PyTree

from .._errors import InputError
from .._fields import Real, Reals
from .._part import Part
from .algebra import Mat, Vec, stacked
from .joints.motions import JointState
from .outputs import Output, OutputValue
from .points import Frames, Point

States: TypeAlias = Mapping[str, PyTree[Real]]
"""A part's states by name, in SI units. Each is a number, or a vector of numbers."""

AnyMechanism: TypeAlias = Any
"""The `Mechanism` that holds a part. It is built from the parts, so they cannot name its class."""


class Snapshot(Protocol):
    """A mechanism at one instant, as a force or a sensor sees it.

    `now.time` is in seconds. `now["joints.elbow.angle"]` is any output of a run, or a component
    of one. `now["sensors.gyro"]` is a sensor's reading, with its gain, bias and filter.
    """

    mechanism: AnyMechanism
    time: Real

    def __getitem__(self, key: str) -> Array:
        """Read an output, a component of one, or a sensor, in SI units.

        Raises:
            InputError: If the key is unknown, or if a force's `exert` reads what follows from the
                loads.
        """
        ...

    @property
    def frames(self) -> Frames:
        """The bodies' frames, whose `point(body, at)` gives the motion of any point."""
        ...

    def output(self, key: str) -> OutputValue:
        """Read an output as `now[key]` does, but with vectors and matrices as separate scalars."""
        ...

    def joint_state(self, joint: str) -> JointState:
        """Return a joint's coordinates and velocities, in the order of its motions."""
        ...

    def acceleration_of(self, point: Point) -> Vec:
        """Return a point's acceleration (m/s^2) in world axes. A load cannot read this."""
        ...

    def holding_effort(self, joint: str) -> Real:
        """Return the torque or force with which `joint` would hold the weight and the springs."""
        ...


def scalar_output(now: Snapshot, key: str) -> Real:
    """Read an output that is known to be one number, without making an array of it."""
    value = now.output(key)
    assert not isinstance(value, Sequence | Vec | Mat)
    return value


class AbstractStatefulPart(Part):
    """A part that may have states, which are integrated with the mechanism's motion."""

    state_scale = 1.0
    """The solver weighs a state's error against this, or less if the state stays far smaller."""

    def states(self) -> States:
        """Return the initial value of each state by name: a number, a tuple or a 1-D array."""
        return {}

    def rates(self, now: Snapshot, states: States) -> States:
        """Return the time derivative of each state, by name and in its shape.

        Args:
            now: The mechanism at this instant, with its accelerations and reactions.
            states: The present value of each of this part's states, by name.
        """
        return {}

    def states_at_start(self, now: Snapshot) -> States:
        """Return the initial states, where they depend on the mechanism's initial state."""
        return self.states()

    def _period(self) -> float | None:
        """Return the interval (s) at whose multiples the states jump, if the part is sampled."""
        return None

    def _sampled(self, now: Snapshot, states: States) -> States:
        """Return the states just after a sampling instant."""
        return states

    def _latches(self) -> bool:
        """Return whether the states can jump after any step."""
        return False

    def _latched(self, now: Snapshot, states: States) -> States:
        """Return the states after a step. No force may jump with them, and `now` has no forces."""
        return states

    def zero_states(self) -> States:
        """Return zeros in the shape of the states, after checking the form of `states`."""
        declared = self.states()
        if not isinstance(declared, Mapping) or not all(map(_is_state, declared.items())):
            raise InputError(
                "must return the initial values by name, such as {'integral': 0.0}. Each is a "
                f"number, a tuple or a 1-D array, and no name has a dot. It gave {declared!r}.",
                "states",
            )
        # JAX would sort the keys of a plain dict.
        return OrderedDict(
            (name, jax.tree.map(_zero, initial)) for name, initial in declared.items()
        )

    def checked_rates(self, now: Snapshot, states: States) -> States:
        """Call `rates`, check the result, and put it in the order and the form of `states`."""
        rates = self.rates(now, states) if states else {}
        wanted = _shapes(states)
        returned = _shapes(rates) if isinstance(rates, Mapping) else repr(rates)
        if returned != wanted:
            problem = (
                f"must return a rate for each state, with the shapes {wanted}, not {returned}."
            )
            raise InputError(problem, "rates")
        return OrderedDict((name, _like(state, rates[name])) for name, state in states.items())

    def state_outputs(self) -> dict[str, Output]:
        """List each state as an output without a unit, whose components are numbered."""
        outputs = {}
        for name, shape in _shapes(self.zero_states()).items():
            count = shape[0] if shape else 0
            outputs[name] = Output("", tuple(map(str, range(count))))
        return outputs


def _is_state(item: tuple[object, object]) -> bool:
    """Return whether a name and a value are fit to be a state."""
    name, value = item
    if not isinstance(name, str) or "." in name:
        return False
    if isinstance(value, tuple):
        return all(_is_numeric(entry, most_axes=0) for entry in value)
    return _is_numeric(value, most_axes=1)


def _is_numeric(value: object, most_axes: int) -> bool:
    return isinstance(value, int | float | np.ndarray | Array) and np.ndim(value) <= most_axes


def _shapes(states: States) -> dict[str, tuple[int, ...]]:
    return {name: _shape(value) for name, value in states.items()}


def _shape(value: Real | Reals | list[Real]) -> tuple[int, ...]:
    return (len(value),) if isinstance(value, tuple | list) else np.shape(value)


def _like(state: Real | Reals, rate: PyTree[Real]) -> Real | Reals:
    """Convert a vector's rate to a tuple or an array, whichever the state is."""
    if isinstance(state, tuple):
        return tuple(rate)
    return stacked(rate) if isinstance(rate, tuple | list) else rate


def _zero(value: Real) -> Real:
    return np.zeros(np.shape(value)) if np.ndim(value) else 0.0
