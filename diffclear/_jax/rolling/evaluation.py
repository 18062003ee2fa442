"""Evaluating a listing with a scan in place of each repeat."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, PyTree

from ..._fields import Real
from ..jaxprs import apply_equation
from ..scalars import STACK, UNSTACK
from .listing import Operation, list_operations
from .repeats import Repeat, find_repeats

_Result = TypeVar("_Result")

_MOST_SLICES = 6
"""Values that lie in more pieces than this are gathered by index instead."""


def rolled(function: Callable[..., _Result], *example: PyTree[Array]) -> Callable[..., _Result]:
    """Trace `function` for arguments like the `example`, and return it with its repeats as loops.

    Whatever does not depend on the arguments is worked out now, so call this outside any loop.
    """
    traced, shapes = jax.make_jaxpr(function, return_shape=True)(*example)
    listing = list_operations(traced)
    invariant = _Block(listing.invariant, find_repeats(listing.invariant))
    varying = _Block(listing.varying, find_repeats(listing.varying))
    prepared = _Values(listing.constants)
    prepared.run(invariant, {*listing.results, *varying.reads()})
    # The constants that a loop reads turn by turn are stacked now too, and not in each call.
    for repeat in varying.repeats:
        for column in repeat.inputs[:, ~repeat.is_internal].T.tolist():
            if all(map(prepared.has, column)) and len(set(column)) > 1:
                prepared.stack(column)

    # Its name marks the program, in place of those of the stacks that have been opened up.
    def diffclear_rolled(*arguments: PyTree[Array]) -> _Result:
        values = prepared.extended(
            dict(zip(listing.arguments, jax.tree.leaves(arguments), strict=True))
        )
        values.run(varying, set(listing.results))
        results = (jnp.asarray(values.get(number)) for number in listing.results)
        return jax.tree.structure(shapes).unflatten(results)

    return diffclear_rolled


class _Block(NamedTuple):
    """A straight run of operations, with the repeats that were found in it."""

    operations: Sequence[Operation]
    repeats: Sequence[Repeat]

    def reads(self) -> Iterator[int]:
        """Yield the values that are read from outside the loop, if any, that makes them."""
        position = 0
        for repeat in self.repeats:
            for operation in self.operations[position : repeat.start]:
                yield from operation.inputs
            first_made = self.operations[repeat.start].outputs.start
            yield from repeat.inputs[repeat.inputs < first_made].tolist()
            position = repeat.end
        for operation in self.operations[position:]:
            yield from operation.inputs


class _Values:
    """The values so far, by number. Each stays a row of its array until it is needed alone."""

    def __init__(self, alone: Mapping[int, Real]) -> None:
        self._alone = dict(alone)
        self._rows: dict[int, tuple[Array, int]] = {}
        self._stacks: dict[tuple[int, ...], Array] = {}

    def extended(self, more: dict[int, Array]) -> "_Values":
        """Return a copy that also has these values."""
        other = copy.copy(self)
        other._alone = self._alone | more
        other._rows = dict(self._rows)
        other._stacks = dict(self._stacks)
        return other

    def has(self, number: int) -> bool:
        return number in self._alone or number in self._rows

    def get(self, number: int) -> Real:
        if number not in self._alone:
            self._alone[number] = lax.index_in_dim(*self._rows[number], keepdims=False)
        return self._alone[number]

    def run(self, block: _Block, results: set[int]) -> None:
        """Evaluate a block. Of what its loops make, only `results` and what is read later stay."""
        wanted = results.union(block.reads())
        position = 0
        loops = {repeat.start: repeat for repeat in block.repeats}
        while position < len(block.operations):
            operation = block.operations[position]
            if position in loops:
                self._loop(block.operations, loops[position], wanted)
                position = loops[position].end
                continue
            if operation.name == UNSTACK:
                array = jnp.asarray(self.get(operation.inputs[0]))
                self._rows |= {n: (array, row) for row, n in enumerate(operation.outputs)}
            elif operation.name == STACK:
                self._alone[operation.outputs[0]] = self.stack(operation.inputs)
            else:
                inputs = [self.get(number) for number in operation.inputs]
                outputs = apply_equation(operation.equation, inputs)
                self._alone.update(zip(operation.outputs, outputs, strict=True))
            position += 1

    def _loop(self, operations: Sequence[Operation], repeat: Repeat, wanted: set[int]) -> None:
        """Evaluate one repeat as a scan, and keep the `wanted` values as rows of its results."""
        block = operations[repeat.start : repeat.start + repeat.period]
        turns = len(repeat.inputs)
        first = block[0].outputs.start
        stride = block[-1].outputs.stop - block[0].outputs.start
        # A slot reads the loop's own value at an offset from the turn's first, or else a column.
        columns = list(map(tuple, repeat.inputs.T.tolist()))
        sources = [
            column[0] - first if is_internal else column
            for column, is_internal in zip(columns, repeat.is_internal, strict=True)
        ]
        # A column that is the same in every turn is closed over, and the others are scanned.
        external = list(dict.fromkeys(source for source in sources if isinstance(source, tuple)))
        fixed = {source: self.get(source[0]) for source in external if len(set(source)) == 1}
        changing = [source for source in external if source not in fixed]
        # A negative offset is an earlier turn's value. It is carried through each turn between.
        earlier = (range(source, 0, stride) for source in sources if isinstance(source, int))
        carried = sorted({offset for offsets in earlier for offset in offsets})
        # For each offset, the number that the value has in every turn.
        made = [range(first + offset, first + turns * stride, stride) for offset in range(stride)]
        kept = [offset for offset in range(stride) if not wanted.isdisjoint(made[offset])]

        def turn(carry: list[Real], row: list[Array]) -> tuple[list[Real], list[Real]]:
            known: dict[int | tuple[int, ...], Real] = dict(fixed.items())
            known.update(zip(changing, row, strict=True))
            known.update(zip(carried, carry, strict=True))
            slots = iter(sources)
            for operation in block:
                outputs = apply_equation(
                    operation.equation, [known[next(slots)] for _ in operation.inputs]
                )
                known.update(zip((n - first for n in operation.outputs), outputs, strict=True))
            return [known[offset + stride] for offset in carried], [known[i] for i in kept]

        start = [self.get(first + offset) for offset in carried]
        stacks = [self.stack(column) for column in changing]
        _, arrays = lax.scan(turn, start, stacks, length=turns)
        for offset, rows in zip(kept, map(jnp.asarray, arrays), strict=True):
            self._rows |= {number: (rows, row) for row, number in enumerate(made[offset])}

    def stack(self, numbers: Sequence[int]) -> Array:
        """Stack these values along a new first axis, in few operations if most are rows already."""
        numbers = tuple(numbers)
        if numbers not in self._stacks:
            alone = [number for number in dict.fromkeys(numbers) if number not in self._rows]
            places = {number: self._rows[number] for number in numbers if number in self._rows}
            if alone:
                loose = _stacked([self._alone[number] for number in alone])
                places |= {number: (loose, row) for row, number in enumerate(alone)}
            self._stacks[numbers] = _rows_of([places[number] for number in numbers])
        return self._stacks[numbers]


def _stacked(values: list[Real]) -> Array:
    if all(isinstance(value, np.ndarray) for value in values):
        return jnp.asarray(np.stack(values))
    return jnp.stack(lax.optimization_barrier(values))


def _rows_of(places: Sequence[tuple[Array, int]]) -> Array:
    """Stack the given row of each array."""
    pieces: list[tuple[Array, list[int]]] = []
    for array, row in places:
        last_array, rows = pieces[-1] if pieces else (None, [])
        if last_array is array and _continues(rows, row):
            rows.append(row)
        else:
            pieces.append((array, [row]))
    if len(pieces) <= _MOST_SLICES:
        return lax.concatenate([_evenly_spaced(*piece) for piece in pieces], 0)
    arrays = {id(array): array for array, _ in pieces}
    starts = dict(zip(arrays, np.cumsum([0, *map(len, arrays.values())]), strict=False))
    indices = np.array([starts[id(array)] + row for array, row in places])
    return lax.concatenate(list(arrays.values()), 0).at[indices].get(mode="promise_in_bounds")


def _continues(rows: list[int], row: int) -> bool:
    """Return whether some evenly spaced rows stay so with one more, and are still one slice."""
    step = row - rows[-1]
    return step != 0 and (len(rows) == 1 or step == rows[1] - rows[0])


def _evenly_spaced(array: Array, rows: list[int]) -> Array:
    step = rows[1] - rows[0] if len(rows) > 1 else 1
    piece = lax.slice_in_dim(array, min(rows), max(rows) + 1, abs(step))
    return piece if step > 0 else lax.rev(piece, [0])
