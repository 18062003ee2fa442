"""The check that JAX still computes in float64, as importing diffclear told it to."""

import jax

from .._errors import InputError


def require_float64() -> None:
    """Raise `InputError` if something has switched JAX to float32."""
    if not jax.config.values["jax_enable_x64"]:
        raise InputError(
            "is off, so JAX computes in float32, which cannot resolve a contact or hold the "
            "solver's tolerance. Something switched it off after diffclear was imported. Call "
            'jax.config.update("jax_enable_x64", True), or work within jax.enable_x64(True).',
            "jax_enable_x64",
        )
