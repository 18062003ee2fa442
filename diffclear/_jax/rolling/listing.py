"""A traced function as one straight list of operations, without any that are dead or doubled."""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal

from ..._fields import Real
from ..jaxprs import Atom, array_type, open_jaxpr
from ..scalars import STACK, UNSTACK

_TABLE = 256
"""An array with more entries than this is a table, such as a measured signal's."""


class Operation(NamedTuple):
    """An equation of the trace, on numbered values. Two of one `kind` differ only in those."""

    equation: JaxprEqn
    kind: int
    inputs: tuple[int, ...]
    outputs: range

    @property
    def name(self) -> str:
        """The name of the jitted function that it calls, or "" if it calls none."""
        return self.equation.params["name"] if _is_call(self.equation) else ""


class Listing(NamedTuple):
    """A flattened trace, on numbered values.

    The `constants` and `arguments` have negative numbers, and all others count up from zero.
    """

    constants: dict[int, Real]
    arguments: list[int]
    invariant: list[Operation]
    """The operations that do not depend on the arguments."""
    varying: list[Operation]
    results: list[int]


def list_operations(traced: ClosedJaxpr) -> Listing:
    """Flatten a trace. Calls are inlined, except for those that stack and unstack scalars."""
    inliner = _Inliner()
    arguments = [inliner.leaf() for _ in open_jaxpr(traced).invars]
    results = inliner.inline(traced, arguments)

    live = _live(inliner.operations, results)
    invariant, varying = _split_by_dependence(live, arguments)

    # Numbering the values again without gaps gives every turn of a repeat the same stride.
    numbers: dict[int, int] = {}

    def renumbered(operations: Iterable[Operation]) -> list[Operation]:
        changed = []
        for equation, kind, inputs, outputs in operations:
            fresh = range(len(numbers), len(numbers) + len(outputs))
            sources = tuple(numbers.get(value, value) for value in inputs)
            changed.append(Operation(equation, kind, sources, fresh))
            numbers.update(zip(outputs, fresh, strict=True))
        return changed

    invariant = renumbered(invariant)
    varying = renumbered(varying)
    results = [numbers.get(value, value) for value in results]
    return Listing(inliner.constants, arguments, invariant, varying, results)


def _live(operations: Sequence[Operation], results: Iterable[int]) -> list[Operation]:
    """Return the operations that have an effect, or that the `results` need."""
    live = []
    needed = set(results)
    for operation in reversed(operations):
        if operation.equation.effects or not needed.isdisjoint(operation.outputs):
            live.append(operation)
            needed.update(operation.inputs)
    return live[::-1]


def _split_by_dependence(
    operations: Iterable[Operation], arguments: Iterable[int]
) -> tuple[list[Operation], list[Operation]]:
    """Return the operations that can be done once beforehand, and those that each call needs."""
    invariant = []
    varying = []
    varies = set(arguments)
    for operation in operations:
        if operation.equation.effects or not varies.isdisjoint(operation.inputs):
            varying.append(operation)
            varies.update(operation.outputs)
        else:
            invariant.append(operation)
    return invariant, varying


class _Inliner:
    """A list of operations that grows as traces are inlined, with common subexpressions merged."""

    def __init__(self) -> None:
        self.operations: list[Operation] = []
        self.constants: dict[int, Real] = {}
        self._leaves = 0
        self._values = 0
        self._known: dict[Hashable, int] = {}
        self._kinds: dict[Hashable, int] = {}
        self._done: dict[tuple[int, tuple[int, ...]], range] = {}

    def leaf(self) -> int:
        """Return a new number for an argument or a constant."""
        self._leaves -= 1
        return self._leaves

    def _constant(self, value: Real, identity: Hashable) -> int:
        if identity not in self._known:
            self._known[identity] = self.leaf()
            self.constants[self._known[identity]] = value
        return self._known[identity]

    def inline(self, traced: ClosedJaxpr, arguments: Sequence[int]) -> list[int]:
        """Add a trace's operations on these arguments, and return the numbers of its results."""
        jaxpr = open_jaxpr(traced)
        numbers = dict(zip(jaxpr.invars, arguments, strict=True))
        for variable, value in zip(jaxpr.constvars, traced.consts, strict=True):
            numbers[variable] = self._constant(value, id(value))

        def number(atom: Atom) -> int:
            if not isinstance(atom, Literal):
                return numbers[atom]
            value = np.asarray(atom.val, array_type(atom).dtype)
            return self._constant(value, (value.dtype, value.shape, value.tobytes()))

        for equation in jaxpr.eqns:
            inputs = tuple(map(number, equation.invars))
            if _is_call(equation) and equation.params["name"] not in (STACK, UNSTACK):
                outputs = self.inline(equation.params["jaxpr"], inputs)
            else:
                outputs = self._add(equation, inputs)
            numbers.update(zip(equation.outvars, outputs, strict=True))
        return list(map(number, jaxpr.outvars))

    def _add(self, equation: JaxprEqn, inputs: tuple[int, ...]) -> range:
        types = tuple((aval.shape, aval.dtype) for aval in map(array_type, equation.invars))
        settings = tuple(map(_identity, equation.params.values()))
        # A loop over several tables would copy a whole one in each turn, only to look up an entry.
        sizes = (array_type(atom).size for atom in equation.invars)
        tables = tuple(value for value, size in zip(inputs, sizes, strict=True) if size > _TABLE)
        identity = equation.primitive, types, settings, tables
        kind = self._kinds.setdefault(identity, len(self._kinds))
        # An operation with an effect is done every time. Any other reuses its twin's results.
        if equation.effects or (kind, inputs) not in self._done:
            outputs = range(self._values, self._values + len(equation.outvars))
            self._values = outputs.stop
            self._done[kind, inputs] = outputs
            self.operations.append(Operation(equation, kind, inputs, outputs))
        return self._done[kind, inputs]


def _is_call(equation: JaxprEqn) -> bool:
    return equation.primitive.name == "jit"


def _identity(setting: object) -> Hashable:
    """Return a key that two parameters of a primitive share only if they must mean the same."""
    if isinstance(setting, Jaxpr | ClosedJaxpr) or not isinstance(setting, Hashable):
        return id(setting)
    return setting
