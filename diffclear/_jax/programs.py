"""`jax.jit` for functions that are slow to trace, and whose traces later processes can use.

A stored trace is StableHLO, which can be neither batched nor differentiated. So a call stays a
primitive, which notes each `vmap` that is applied to it and looks for that batch's own trace. A
derivative traces the function afresh, and finds any programs that the function's own rules call.
"""

import contextlib
import contextvars
import dataclasses
import functools
import gc
import io
import json
import pickle
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, TypeVar

import equinox as eqx
import jax
import jax.extend.backend
from jax.core import ShapedArray
from jax.extend.core import ClosedJaxpr, Primitive, jaxpr_as_fun
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array, PyTree

from . import store
from .devices import Device, find_device
from .references import is_users
from .tangents import is_pushing_forward
from .vmapping import are_nonzero, partial_jvp, selected

_Result = TypeVar("_Result")
_Value = TypeVar("_Value")

_traces_afresh = contextvars.ContextVar("traces_afresh", default=False)


class Program(Generic[_Result]):
    """A compiled function of pytrees, which returns arrays in plain tuples.

    Its trace is stored unless an argument holds a user's code, which could change unseen.
    """

    def __init__(self, function: Callable[..., _Result]) -> None:
        self.traceable: Callable[..., _Result] = jax.jit(_without_collections()(function))
        """The same function, which is never looked for in the store."""
        self._name = f"{function.__module__}.{function.__qualname__}"

        @functools.wraps(function)
        def stored(*arguments: PyTree[Array]) -> _Result:
            return self._through_store(*arguments)

        self._stored = jax.jit(stored)

    def __call__(self, *arguments: object) -> _Result:
        # Under `push_forward` the same function has another trace, which is about to be changed.
        is_open = (
            _traces_afresh.get() or is_pushing_forward() or jax.config.values["jax_disable_jit"]
        )
        if is_open or not store.folder():
            return self.traceable(*arguments)
        return self._stored(*arguments)

    def _through_store(self, *arguments: PyTree[Array]) -> _Result:
        leaves, structure = jax.tree.flatten(arguments)
        identity = _identity((self._name, structure))
        if identity is None:
            return self.traceable(*arguments)

        def flat(*leaves: Array) -> _Result:
            return self.traceable(*structure.unflatten(leaves))

        call = _Call(flat, identity, find_device(None), tuple(map(_type_of, leaves)))
        results = _primitive.bind(*leaves, call=call)
        return jax.tree.structure(call.results).unflatten(results)


@contextlib.contextmanager
def traced_afresh() -> Iterator[None]:
    """Use no stored trace, so that a program's text does not depend on whether there is a store."""
    token = _traces_afresh.set(True)
    try:
        yield
    finally:
        _traces_afresh.reset(token)


@contextlib.contextmanager
def _without_collections() -> Iterator[None]:
    """Pause Python's garbage collector, which would go over a trace's objects again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Static(eqx.Module, Generic[_Value]):
    """An argument of a program that is no array, and that decides its trace."""

    value: _Value = eqx.field(static=True)


class _HoldsUsersCodeError(Exception):
    pass


class _Describer(pickle.Pickler):
    """Writes out a pytree's structure. A `repr` would omit some. The bytes are only hashed."""

    def reducer_override(self, node: object) -> Any:
        if callable(node) and is_users(node):
            raise _HoldsUsersCodeError
        return NotImplemented


def _identity(structure: object) -> bytes | None:
    """Return bytes that tell one structure from any other, or None if none can."""
    buffer = io.BytesIO()
    describer = _Describer(buffer)
    describer.fast = True  # Equal parts are written alike, whether or not they are one object.
    try:
        describer.dump(structure)
    except (_HoldsUsersCodeError, pickle.PicklingError, AttributeError, TypeError, ValueError):
        return None
    return buffer.getvalue()


def _type_of(value: object) -> jax.ShapeDtypeStruct:
    kind = jax.typeof(value)
    return jax.ShapeDtypeStruct(kind.shape, kind.dtype, weak_type=kind.weak_type)


@dataclasses.dataclass(frozen=True, eq=False)
class _Call:
    """The primitive's one parameter: a function of arrays, with all that decides its trace."""

    function: Callable[..., PyTree[Array]]
    identity: bytes
    device: Device
    arguments: tuple[jax.ShapeDtypeStruct, ...]

    def __call__(self, *arguments: Array) -> list[Array]:
        jaxpr, _ = self._traced
        return jaxpr_as_fun(jaxpr)(*arguments)

    @functools.cached_property
    def _traced(self) -> tuple[ClosedJaxpr, PyTree[jax.ShapeDtypeStruct]]:
        with jax.default_device(self.device), _without_collections():  # type: ignore
            return jax.make_jaxpr(self.function, return_shape=True)(*self.arguments)

    @property
    def platform(self) -> str:
        """The device's backend, such as "cuda" or "rocm". The device itself says only "gpu"."""
        backends = jax.extend.backend.backends().items()
        return next(name for name, client in backends if client is self.device.client)

    def _kept(self, part: str, make: Callable[[], bytes]) -> bytes:
        """Return one part of what is known of the call from the store, or else make and keep it."""
        path = store.entry(f"{part} {self.platform} {self.arguments}".encode() + self.identity)
        if path is None:
            return make()
        contents = store.read(path)
        if contents is None:
            contents = make()
            store.write(path, contents)
        return contents

    @functools.cached_property
    def results(self) -> PyTree[jax.ShapeDtypeStruct]:
        """The results' types. They are kept apart, since a call that is batched needs no more."""

        def described() -> bytes:
            _, shapes = self._traced
            return json.dumps(jax.tree.map(_as_json, shapes)).encode()

        return _from_json(json.loads(self._kept("results", described)))

    @functools.cached_property
    def trace(self) -> jax.export.Exported:
        def exported() -> bytes:
            export = jax.export.export(jax.jit(self.__call__), platforms=[self.platform])
            return bytes(export(*self.arguments).serialize())

        return jax.export.deserialize(bytearray(self._kept("trace", exported)))


def _as_json(result: jax.ShapeDtypeStruct) -> dict[str, Any]:
    return {"shape": result.shape, "dtype": str(result.dtype)}


def _from_json(node: list[Any] | dict[str, Any]) -> PyTree[jax.ShapeDtypeStruct]:
    return tuple(map(_from_json, node)) if isinstance(node, list) else jax.ShapeDtypeStruct(**node)


def _result_types(*_: ShapedArray, call: _Call) -> list[ShapedArray]:
    return [ShapedArray(result.shape, result.dtype) for result in jax.tree.leaves(call.results)]


def _lowered(context: mlir.LoweringRuleContext, *arguments: Any, call: _Call) -> Any:
    """Lower the stored trace, unless this is itself an export, as that of an outer program is."""
    module = context.module_context
    is_stored = tuple(module.platforms) == (call.platform,)
    is_stored &= not module.lowering_parameters.for_export
    return mlir.lower_fun(call.trace.call if is_stored else call)(context, *arguments)


def _batched(
    arguments: Sequence[Array], axes: Sequence[int | None], *, call: _Call
) -> tuple[list[Array], list[int]]:
    batch = _Call(
        jax.vmap(lambda *arrays: tuple(call(*arrays)), tuple(axes)),
        call.identity + f" vmap {axes}".encode(),
        call.device,
        tuple(map(_type_of, arguments)),
    )
    results = _primitive.bind(*arguments, call=batch)
    return results, [0] * len(results)


def _jvp(
    primals: Sequence[Array], tangents: Sequence[Array], *, call: _Call
) -> tuple[list[Array], list[Array]]:
    moves = are_nonzero(tangents)
    changes = selected([*tangents], moves)
    return partial_jvp(lambda arrays: call(*arrays), [*primals], moves, changes)


_primitive = Primitive("diffclear_program")
_primitive.multiple_results = True
_primitive.def_impl(lambda *arguments, call: call(*arguments))
_primitive.def_abstract_eval(_result_types)
mlir.register_lowering(_primitive, _lowered)
batching.primitive_batchers[_primitive] = _batched
ad.primitive_jvps[_primitive] = _jvp
