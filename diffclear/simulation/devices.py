"""The choice between the CPU and a GPU."""

from typing import Any, Protocol

import jax

from .._errors import InputError, located
from .._fields import Text


class Device(Protocol):
    """What is used of `jax.Device`, which has no type of its own."""

    platform: str
    client: object

    def memory_stats(self) -> dict[str, int] | None: ...


def find_device(kind: str | None) -> Any:
    """The first "cpu" or "gpu", or else JAX's present default."""
    if kind is None:
        default: Any = jax.config.jax_default_device  # type: ignore
        return jax.devices(default)[0] if isinstance(default, str | None) else default
    with located("device"):
        Text(("cpu", "gpu")).convert(kind)
        try:
            return jax.devices(kind)[0]
        except RuntimeError:
            cure = (
                'Run pip install "diffclear[cuda]" on a machine with an NVIDIA GPU, or use "cpu".'
            )
            cure = cure if kind == "gpu" else "Add cpu to JAX_PLATFORMS."
            raise InputError(f"JAX finds no {kind.upper()}. {cure}") from None
