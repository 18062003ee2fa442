"""Process-wide JAX settings, made on import without starting the backend."""

import os
import sys
import warnings

_OPTIONS = "--xla_backend_extra_options="
_WANTED = {
    "xla_cpu_small_while_loop_byte_threshold": "=1000000000",  # A whole loop is one kernel.
    "xla_cpu_use_multi_output_fusion": "",  # Within it, shared values stay in registers.
}


def with_single_kernel(flags: str) -> str:
    """`XLA_FLAGS` with the options that compile a whole loop as one tight CPU kernel."""
    option = ",".join(name + value for name, value in _WANTED.items() if name not in flags)
    if not option:
        return flags
    if _OPTIONS in flags:
        # XLA keeps only the last copy of a flag, so join the user's list.
        head, _, tail = flags.rpartition(_OPTIONS)
        return f"{head}{_OPTIONS}{option},{tail}"
    return f"{flags} {_OPTIONS}{option}".strip()


def _backend_has_started() -> bool:
    if "jax" not in sys.modules:
        return False
    # JAX has no public way to ask without starting it.
    from jax._src import xla_bridge

    return getattr(xla_bridge, "backends_are_initialized", lambda: False)()


def configure() -> None:
    """Switch on float64 and, unless the user opts out, the single-kernel CPU path."""
    if "jax" in sys.modules:
        sys.modules["jax"].config.update("jax_enable_x64", True)
    else:
        os.environ["JAX_ENABLE_X64"] = "1"  # Importing JAX just to say so would take a while.
    if os.environ.get("DIFFCLEAR_SINGLE_KERNEL") == "0":
        return
    flags = os.environ.get("XLA_FLAGS", "")
    wanted = with_single_kernel(flags)
    if wanted == flags:
        return
    if _backend_has_started():
        warnings.warn(
            "JAX had already started when diffclear was imported, so simulations on the CPU "
            "will be several times slower. Import diffclear before making any JAX array, or "
            "set DIFFCLEAR_SINGLE_KERNEL=0 to accept this.",
            stacklevel=3,
        )
    else:
        os.environ["XLA_FLAGS"] = wanted
