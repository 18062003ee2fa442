"""The choice between the CPU and a GPU."""

from typing import Protocol

import jax

from .._errors import InputError, located
from .._fields import Text


class Device(Protocol):
    """The part of `jax.Device` that is used here. JAX gives that class no static type."""

    platform: str
    client: object

    def memory_stats(self) -> dict[str, int] | None: ...


def find_device(kind: str | None) -> Device:
    """Return the first "cpu" or "gpu" device, or for None the current default of JAX."""
    if kind is None:
        default = jax.config.values["jax_default_device"]
        return jax.devices(default)[0] if isinstance(default, str | None) else default
    with located("device"):
        Text(("cpu", "gpu")).convert(kind)
        try:
            return jax.devices(kind)[0]
        except RuntimeError:
            if kind == "gpu":
                cure = (
                    'Run pip install "diffclear[cuda]" on a machine with an NVIDIA GPU, or use '
                    '"cpu".'
                )
            else:
                cure = "Add cpu to JAX_PLATFORMS."
            raise InputError(f"JAX finds no {kind.upper()}. {cure}") from None
