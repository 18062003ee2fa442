"""The switches of a function, read out of its trace: the places where it jumps, bends or peaks.

A step's error estimate sees the equations at a few stages only. It misses a pulse that falls
between them, and JAX gives a jump no derivative by its time. But a function is made of primitives,
and each of those is smooth and monotonic except at known values of its operands. So the operands
tell where to look. A switch's `outcome` numbers the stretch that it is in, and its `level` is a
smooth quantity that decides that.
"""

import contextlib
import enum
import functools
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, cast

import equinox
import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal
from jax.extend.source_info_util import user_context
from jax.interpreters.partial_eval import dce_jaxpr
from jaxtyping import Array, Bool, Float, PyTree

from .._fields import Real
from .._modules import call
from .jaxprs import Atom, apply_equation, open_jaxpr, scan_counts, with_constants

State = Float[Array, " state"]
PerSwitch = Float[Array, " switches"]

_LONGEST_UNROLLED = 64
"""The longest scan that is looked into. It is enough for a binary search of any table."""

_PACKAGES = sys.modules[__name__.partition(".")[0]], jax, equinox
_NOT_THE_USERS = (
    *(f"{Path(str(package.__file__)).parent}{os.sep}" for package in _PACKAGES),
    functools.__file__,
    contextlib.__file__,
    "<frozen ",
)
"""The beginnings of the other file names that are on the stack while the equations are traced."""


class Kind(enum.Enum):
    """What a function may do at a switch."""

    JUMP = enum.auto()
    CORNER = enum.auto()
    PEAK = enum.auto()
    """It is smooth, but turns back or is at its steepest, as in the middle of a narrow pulse."""
    WAVE = enum.auto()
    """The same, for a sine or a product, which is seldom a pulse."""


class Source(enum.Flag):
    """What a value depends on."""

    NOTHING = 0
    TIME = enum.auto()
    POSITION = enum.auto()
    OTHER = enum.auto()
    """Velocities and parts' states."""
    NETWORK = enum.auto()
    """A matrix product of the state. A network has too many smooth switches to visit each."""


class _Value(NamedTuple):
    array: Array
    source: Source


class _Switch(NamedTuple):
    """A primitive's switch, with the function that gives its result for a held outcome."""

    kind: Kind
    outcome: Array
    level: Array
    result_for: Callable[[Array], Array] | None = None


def _zero_of(kind: Kind, level: Array) -> _Switch:
    return _Switch(kind, level > 0, level)


def _switches_of(equation: JaxprEqn, inputs: Sequence[_Value], result: Array) -> list[_Switch]:
    """List the switches of one primitive, whose operands are real and do not all stay constant."""
    first = inputs[0].array
    last = inputs[-1].array
    match equation.primitive.name:
        case "lt" | "le" | "gt" | "ge" | "lt_to" | "le_to":
            return [_Switch(Kind.JUMP, result, first - last, lambda held: held)]
        case "sign" | "floor" | "ceil" | "round":
            return [_Switch(Kind.JUMP, result, first, lambda held: held)]
        case "convert_element_type" if jnp.issubdtype(result.dtype, jnp.integer):
            return [_Switch(Kind.JUMP, result, first, lambda held: held)]
        case "jit" if equation.params["name"] == "signbit":
            return [_Switch(Kind.JUMP, result, first, lambda held: held)]
        case "rem":
            count = jnp.round((first - result) / last)
            return [_Switch(Kind.JUMP, count, first / last, lambda held: first - held * last)]
        case "argmin" | "argmax" if first.shape[equation.params["axes"][0]] > 1:
            # The choice changes when the runner-up draws level with the best.
            axis = equation.params["axes"][0]
            sense = 1 if equation.primitive.name == "argmin" else -1
            best, second = jnp.moveaxis(jnp.sort(sense * first, axis), axis, 0)[:2]
            return [_Switch(Kind.JUMP, result, second - best, lambda held: held)]
        case "abs":
            return [_zero_of(Kind.CORNER, first)]
        case "max" | "min":
            return [_zero_of(Kind.CORNER, first - last)]
        case "clamp":
            return [_zero_of(Kind.CORNER, inputs[1].array - bound) for bound in (first, last)]
        case "reduce_max" | "reduce_min":
            margins = first - jnp.expand_dims(result, equation.params["axes"])
            return [_Switch(Kind.CORNER, margins == 0, margins)]
        case "square" | "integer_pow" | "pow" | "cosh":
            return [_zero_of(Kind.PEAK, first)]
        case "tanh" | "logistic" | "erf" | "erfc" | "atan":
            return [_zero_of(Kind.PEAK, first)]
        case "sin" | "cos":
            # Each quarter of a period is monotonic, and is a stretch of its own.
            return [_Switch(Kind.WAVE, jnp.floor(first / (np.pi / 2)), first)]
        case "mul" if equation.invars[0] is equation.invars[1]:
            return [_zero_of(Kind.PEAK, first)]
        case "mul" if all(value.source for value in inputs):
            return [_zero_of(Kind.WAVE, value.array) for value in inputs]
    return []


class _LiveStack:
    """A blank traceback, under which JAX records the Python stack of each equation afresh.

    Within a rule for derivatives it would otherwise give them all that of the original call.
    """

    def __bool__(self) -> bool:
        return False

    def as_python_traceback(self) -> None:
        return None


def _is_users(equation: JaxprEqn) -> bool:
    """Return whether an equation was traced within a user's code, judging by the Python stack."""
    traceback = equation.source_info.traceback
    for code in traceback.raw_frames()[0] if traceback else ():
        # The frames run outwards. Those beyond this module's belong to whoever began the solve.
        if code.co_filename == __file__:
            break
        if code is call.__code__ or not code.co_filename.startswith(_NOT_THE_USERS):
            return True
    return False


class _Reader:
    """One evaluation of a trace, which collects its switches, and may hold some of them.

    Args:
        is_wanted: Says whether to collect a switch of this kind, and with this source.
        held: Whether each switch is held, and at what outcome.
    """

    def __init__(
        self, is_wanted: Callable[[Kind, Source], bool], held: tuple[Array, PerSwitch] | None
    ) -> None:
        self._is_wanted = is_wanted
        self._held = held
        self.outcomes: list[Array] = []
        self.levels: list[Array] = []
        self.kinds: list[Kind] = []
        self.sources: list[Source] = []

    def read(
        self, traced: ClosedJaxpr | Jaxpr, arguments: Sequence[_Value], *, whole: bool
    ) -> list[_Value]:
        """Evaluate a trace. Unless it is read `whole`, only the user's equations count."""
        constants = [_Value(constant, Source.NOTHING) for constant in getattr(traced, "consts", ())]
        jaxpr = open_jaxpr(traced)
        values = dict(zip((*jaxpr.constvars, *jaxpr.invars), (*constants, *arguments), strict=True))

        def value_of(atom: Atom) -> _Value:
            return _Value(atom.val, Source.NOTHING) if isinstance(atom, Literal) else values[atom]

        for equation in jaxpr.eqns:
            inputs = [value_of(atom) for atom in equation.invars]
            results = self._apply(equation, inputs, whole=whole)
            values.update(zip(equation.outvars, results, strict=True))
        return [value_of(atom) for atom in jaxpr.outvars]

    def _apply(self, equation: JaxprEqn, inputs: list[_Value], *, whole: bool) -> list[_Value]:
        source = functools.reduce(Source.__or__, (v.source for v in inputs), Source.NOTHING)
        if equation.primitive.name == "dot_general" and source & (Source.POSITION | Source.OTHER):
            source |= Source.NETWORK
        # An equation that depends on neither the time nor the state cannot switch during a run.
        counts = bool(source) and (whole or _is_users(equation))
        if counts:
            results = self._read_within(equation, inputs)
            if results is not None:
                return results
        arrays = list(apply_equation(equation, [value.array for value in inputs]))
        if counts and arrays and jnp.issubdtype(jnp.result_type(inputs[0].array), jnp.floating):
            operands = [_Value(jnp.asarray(value.array), value.source) for value in inputs]
            for switch in _switches_of(equation, operands, arrays[0]):
                arrays[0] = self._collect(switch, source, arrays[0])
        return [_Value(array, source) for array in arrays]

    def _read_within(self, equation: JaxprEqn, inputs: list[_Value]) -> list[_Value] | None:
        """Evaluate an equation that holds traces of its own. Return None for any other."""
        params = equation.params
        match equation.primitive.name:
            case "jit" | "remat2" if params.get("name") != "signbit":
                return self.read(params["jaxpr"], inputs, whole=True)
            case "call_hi_primitive" if type(params["_prim"]).__name__ == "SearchSorted":
                # Later versions of JAX keep its comparisons out of the trace until they lower it.
                lowered = functools.partial(cast(Any, equation.primitive).to_lojax, **params)
                traced = jax.make_jaxpr(lowered)(*(value.array for value in inputs))
                return self.read(traced, inputs, whole=True)
            case "cond":
                # Every branch is read, so that the list of switches is the same whichever is taken.
                index, *operands = inputs
                branches = [self.read(path, operands, whole=True) for path in params["branches"]]
                return [_selected(index, cases) for cases in zip(*branches, strict=True)]
            case "scan" if 0 < params["length"] <= _LONGEST_UNROLLED:
                return self._unrolled(equation, inputs)
            case "custom_jvp_call" | "custom_vjp_call":
                # It has a derivative of its own, so no jump within it is given another.
                first = len(self.kinds)
                held = self._held
                self._held = None
                self.read(params["call_jaxpr"], inputs, whole=True)
                self._held = held
                self.kinds[first:] = [
                    Kind.CORNER if kind is Kind.JUMP else kind for kind in self.kinds[first:]
                ]
        return None

    def _unrolled(self, scan: JaxprEqn, inputs: list[_Value]) -> list[_Value]:
        params = scan.params
        fixed, carried = scan_counts(scan)
        carry = inputs[fixed : fixed + carried]
        rows: dict[int, list[_Value]] = {}
        for index in sorted(range(params["length"]), reverse=params["reverse"]):
            sliced = [_Value(array[index], source) for array, source in inputs[fixed + carried :]]
            results = self.read(params["jaxpr"], [*inputs[:fixed], *carry, *sliced], whole=True)
            carry = results[:carried]
            rows[index] = results[carried:]
        columns = zip(*(rows[index] for index in sorted(rows)), strict=True)
        return [*carry, *(_joined(jnp.stack, column) for column in columns)]

    def _collect(self, switch: _Switch, source: Source, result: Array) -> Array:
        """Record a switch, and return its primitive's result, which is changed if it is held."""
        if not self._is_wanted(switch.kind, source):
            return result
        shape = jnp.shape(switch.outcome)
        slots = slice(len(self.kinds), len(self.kinds) + switch.outcome.size)
        self.outcomes.append(jnp.ravel(switch.outcome).astype(float))
        self.levels.append(jnp.ravel(jnp.broadcast_to(switch.level, shape)).astype(float))
        self.kinds += [switch.kind] * switch.outcome.size
        self.sources += [source] * switch.outcome.size
        if self._held is None or switch.result_for is None:
            return result
        is_held, outcome = (part[slots].reshape(shape) for part in self._held)
        return jnp.where(is_held, switch.result_for(outcome).astype(result.dtype), result)


def _joined(join: Callable[[list[Array]], Array], values: Sequence[_Value]) -> _Value:
    source = functools.reduce(Source.__or__, (value.source for value in values))
    return _Value(join([value.array for value in values]), source)


def _selected(index: _Value, cases: Sequence[_Value]) -> _Value:
    return _joined(lambda arrays: jax.lax.select_n(*arrays), [index, *cases])


def can_hide_a_pulse(kind: Kind, source: Source) -> bool:
    """Choose every jump, and any other switch that a body can coast past without feeling it."""
    return kind is Kind.JUMP or not source & (Source.OTHER | Source.NETWORK)


def can_spoil_a_derivative(kind: Kind, source: Source) -> bool:
    """Choose those too where friction may turn within a step, too briefly to harm the motion."""
    is_turn = kind is not Kind.WAVE and Source.NETWORK not in source
    return is_turn or can_hide_a_pulse(kind, source)


def may_be_rough(kind: Kind, source: Source) -> bool:
    """Choose the jumps and the corners, and the peaks, since a square's root has a corner."""
    return kind is not Kind.WAVE


def is_rough(kind: Kind, source: Source) -> bool:
    """Choose the jumps and the corners alone."""
    return kind in (Kind.JUMP, Kind.CORNER)


class Switches:
    """The switches of a function of the time and the state.

    Args:
        function: A function of the time and of a list of the state's entries.
        size: The number of those entries.
        positions: How many of the first entries are positions.
        is_wanted: Chooses among the switches.
        whole: Whether the switches of built-in code count, as well as those of the user's.
    """

    def __init__(
        self,
        function: Callable[..., PyTree],
        size: int,
        positions: int,
        is_wanted: Callable[[Kind, Source], bool] = can_hide_a_pulse,
        *,
        whole: bool = False,
    ) -> None:
        time = np.zeros(())
        state = np.zeros(size)
        self._is_wanted = is_wanted
        self._whole = whole
        with user_context(cast(Any, _LiveStack())):
            # A new lambda escapes JAX's cache of traces, whose stacks would be an earlier call's.
            self._traced = jax.make_jaxpr(lambda *given: function(*given))(time, [time] * size)
        self._inputs = [Source.TIME, *[Source.POSITION] * positions]
        self._inputs += [Source.OTHER] * (size - positions)
        self.kinds: list[Kind] = []
        self.sources: list[Source] = []

        def survey(time: Real, state: State) -> tuple[PerSwitch, PerSwitch]:
            reader, _ = self._read(time, state, None)
            self.kinds = reader.kinds
            self.sources = reader.sources
            return _vector(reader.outcomes), _vector(reader.levels)

        surveyed = jax.make_jaxpr(survey)(time, state)
        self.outcomes = _one_result(surveyed, 0)
        """The function from a time and a state to each switch's outcome."""
        self.levels = _one_result(surveyed, 1)
        """The same for the levels."""

    def __len__(self) -> int:
        return len(self.kinds)

    @property
    def jumps(self) -> np.ndarray:
        """Whether the function may jump at each switch."""
        return np.array([kind is Kind.JUMP for kind in self.kinds], bool)

    def holding(
        self, time: Real, state: State, is_held: Bool[Array, " switches"], outcomes: PerSwitch
    ) -> tuple[Array, PerSwitch]:
        """Evaluate the function with some of its jumps held at these `outcomes`.

        The second result is the outcome that each switch would then have if it alone were free.
        """
        reader, (result,) = self._read(time, state, (is_held, outcomes))
        return result.array, _vector(reader.outcomes)

    def _read(
        self, time: Real, state: State, held: tuple[Array, PerSwitch] | None
    ) -> tuple[_Reader, list[_Value]]:
        reader = _Reader(self._is_wanted, held)
        arrays = (cast(Array, time), *state)
        arguments = [_Value(*pair) for pair in zip(arrays, self._inputs, strict=True)]
        return reader, reader.read(self._traced, arguments, whole=self._whole)


def _vector(parts: Sequence[Array]) -> PerSwitch:
    """Join the switches' values. One that is not finite, as in a branch not taken, counts as 0."""
    joined = jnp.concatenate([jnp.zeros(0), *parts])
    return jnp.where(jnp.isfinite(joined), joined, 0.0)


def _one_result(traced: ClosedJaxpr, index: int) -> Callable[[Real, State], PerSwitch]:
    """Return the function for one of a trace's results, without the work that it does not need."""
    used = [other == index for other in range(len(traced.out_avals))]
    jaxpr, _ = dce_jaxpr(open_jaxpr(traced), used, instantiate=True)
    evaluate = jax.jit(with_constants(jaxpr, traced.consts))
    return lambda time, state: evaluate(jnp.asarray(time, float), state)[0]
