"""XLA's options for a program that holds a mechanism."""

import os
from typing import Any

import jax
from jaxlib import xla_client

_BACKEND_OPTIONS = {
    "xla_cpu_small_while_loop_byte_threshold": "1000000000",  # A whole loop is one kernel.
    "xla_cpu_use_multi_output_fusion": "",  # A shared value is not copied into each of its users.
    "xla_cpu_disable_loop_unrolling": "",  # A loop over lanes is vectorised, and compiles quickly.
}

_UNWANTED_PASS = "cpu_multi_output_fusion"
"""The second of those options also starts this pass, which aborts on some programs."""

_OVERRIDES: dict[str, int | bool] = {"xla_cpu_prefer_vector_width": 512}
"""A processor without such wide vectors takes the widest that it has."""

if jax.__version_info__ < (0, 11, 1):  # Later versions have no such option.
    # The kernels outside the loops run once, and the newer emitter takes twice as long over them.
    _OVERRIDES["xla_cpu_use_fusion_emitters"] = False

_BUILD_OPTIONS = 3
_DEBUG_OPTIONS = 3
_EXTRA_OPTIONS = 500
_KEY = 1
_VALUE = 2
"""The numbers of the protocol buffer fields that lead to a backend option."""


def with_our_options(options: Any) -> Any:
    """Return a copy of jaxlib's `CompileOptions`, with ours added where the user has set none."""
    users = os.environ.get("XLA_FLAGS", "") + str(options.env_option_overrides)
    # Python cannot reach the backend's options. But messages that follow each other are merged.
    message = options.SerializeAsString()
    for name, value in _BACKEND_OPTIONS.items():
        if name not in users:
            entry = _field(_KEY, name.encode()) + _field(_VALUE, value.encode())
            message += _field(_BUILD_OPTIONS, _field(_DEBUG_OPTIONS, _field(_EXTRA_OPTIONS, entry)))
    ours = xla_client.CompileOptions.ParseFromString(message)
    ours.env_option_overrides += [item for item in _OVERRIDES.items() if item[0] not in users]
    debug = ours.executable_build_options.debug_options
    if not debug.xla_enable_hlo_passes_only:  # XLA aborts if it is given both lists.
        debug.xla_disable_hlo_passes = f"{debug.xla_disable_hlo_passes},{_UNWANTED_PASS}".strip(",")
    return ours


def _field(number: int, contents: bytes) -> bytes:
    """Encode a protocol buffer's field of variable length."""
    # The tag's lowest three bits are the wire type, of which 2 means that a length follows.
    tag = number << 3 | 2
    return _varint(tag) + _varint(len(contents)) + contents


def _varint(number: int) -> bytes:
    """Encode a number seven bits to a byte, lowest first. A set top bit means that more follow."""
    rest, lowest = divmod(number, 128)
    return bytes([lowest + 128]) + _varint(rest) if rest else bytes([lowest])
