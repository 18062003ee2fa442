"""Process-wide JAX settings, made on import without starting the backend."""

import os
import warnings
from importlib.metadata import version

import jax

_OPTIONS = "--xla_backend_extra_options="
_THRESHOLD = "xla_cpu_small_while_loop_byte_threshold"


def with_single_kernel(flags: str) -> str:
    """`XLA_FLAGS` with the option that compiles a whole loop as one CPU kernel."""
    if _THRESHOLD in flags:
        return flags
    option = f"{_THRESHOLD}=1000000000"
    if _OPTIONS in flags:
        # XLA keeps only the last copy of a flag, so join the user's list.
        head, _, tail = flags.rpartition(_OPTIONS)
        return f"{head}{_OPTIONS}{option},{tail}"
    return f"{flags} {_OPTIONS}{option}".strip()


def _backend_has_started() -> bool:
    # JAX has no public way to ask without starting it.
    from jax._src import xla_bridge

    return getattr(xla_bridge, "backends_are_initialized", lambda: False)()


def configure() -> None:
    """Switch on float64 and, unless the user opts out, the single-kernel CPU path."""
    jax.config.update("jax_enable_x64", True)
    jaxlib = tuple(int(part) for part in version("jaxlib").split(".")[:2])
    if os.environ.get("DIFFCLEAR_SINGLE_KERNEL") == "0" or jaxlib >= (0, 12):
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
