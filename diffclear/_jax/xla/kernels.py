"""The last changes to a program, after XLA's own passes and before it makes the kernels."""

import functools
import threading
from collections.abc import Iterator

import jax
from jax.extend.xla import register_hlo_module_transformation
from jaxlib import _hlo  # pyright: ignore[reportAttributeAccessIssue]

from . import listing
from .listing import Computation, Instruction
from .merging import merged
from .simplifying import LARGEST, PREFIX
from .squeezing import squeezed

HAS_LEGACY_EMITTER = jax.__version_info__ < (0, 12, 1)
"""Whether XLA writes a loop's kernel with its older emitter.

That one takes a loop of any size, but cannot vectorise a fusion that has several results. The newer
one can, but XLA gives it only loops of up to 64 fusions on arrays, and calls the rest one by one.
"""

_LARGEST_MERGED = 1 if HAS_LEGACY_EMITTER else LARGEST

_AS_ONE_KERNEL = 'xla_cpu_small_call="true"'


_registering = threading.Lock()


def finish_prepared_programs() -> None:
    """Have XLA show each program to `_finished`. Doing so again, in any thread, changes nothing."""
    with _registering:
        _register()


@functools.cache
def _register() -> None:
    register_hlo_module_transformation(_finished, name="diffclear", platforms="cpu")


def _finished(serialized: bytes) -> bytes | None:
    """Return a prepared program with fewer fusions and kernels, and None for any other."""
    if PREFIX.encode() not in serialized[: len(PREFIX) + 8]:  # It begins with its name.
        return None
    printing = _hlo.HloPrintOptions()
    printing.print_large_constants = True
    printing.print_metadata = False
    text = _hlo.HloModule.from_serialized_hlo_module_proto(serialized).to_string(printing)
    heading, computations = listing.read(text)
    calls = [call for computation in computations for call in computation.instructions]
    fused = {call.callee("calls") for call in calls if call.opcode == "fusion"}
    # Each fusion's body is tidied first. Then fusions are merged, and last the loops are marked.
    computations = [squeezed(each) if each.name in fused else each for each in computations]
    callees = {computation.name: computation for computation in computations}
    kernels = {call.callee("to_apply") for call in calls if _AS_ONE_KERNEL in call.attributes}

    finished = []
    for computation in computations:
        if any(instruction.opcode == "fusion" for instruction in computation.instructions):
            *bodies, computation = merged(computation, callees, _LARGEST_MERGED)
            finished += bodies
        if HAS_LEGACY_EMITTER or computation.name in kernels:
            finished.append(computation)
        else:
            finished += _with_loops_as_kernels(computation)
    text = heading + "\n".join(map(str, finished))
    return _hlo.hlo_module_from_text(text).as_serialized_hlo_module_proto()


def _with_loops_as_kernels(computation: Computation) -> Iterator[Computation]:
    """Put each loop into a call that is marked to be one kernel, as XLA does with a small one.

    If a loop cannot be one, as when it calls LAPACK, the newer emitter ignores the mark.
    """
    instructions = []
    for instruction in computation.instructions:
        if instruction.opcode == "while":
            name = instruction.name
            kind = instruction.type
            state = Instruction(f"{name}.state", kind, "parameter", "0")
            loop = Instruction(f"{name}.loop", kind, "while", state.name, instruction.attributes)
            yield Computation(f"{name}.kernel", [state, loop._replace(is_root=True)])
            attributes = f", to_apply={name}.kernel, frontend_attributes={{{_AS_ONE_KERNEL}}}"
            instruction = instruction._replace(opcode="call", attributes=attributes)
        instructions.append(instruction)
    yield computation._replace(instructions=instructions)
